//! The records that are in memory, and how they become one sorted run for each partition.

use hashbrown::HashTable;
use memmap2::MmapMut;
use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::run::RunWriter;
use super::{Piece, Record, Run, Sizes, Spill, Totals};
use crate::error::{Error, Result};
use crate::storage::large_buffer;

/// A lane is tested for room between chunks, so it must take one more. Untouched, this costs nothing.
const SLACK_BYTES: usize = 32 << 20;
/// What a record and a group cost beside their bytes, while they wait and while they are sorted.
const RECORD_COST: usize = size_of::<Entry>() + 12;
const GROUP_COST: usize = size_of::<Group>() + size_of::<Ranked>() + 12;
/// Zeroing a huge page takes longer than a small job does.
const HUGE_PAGES_FROM_BYTES: u64 = 8 << 20;

pub(crate) struct Wave {
    sizes: Sizes,
    /// The encoded records; each lane has one stride of it.
    arena: MmapMut,
    stride: usize,
    lanes: Vec<LaneState>,
    scratch: Vec<Scratch>,
}

struct LaneState {
    share: usize,
    used: usize,
    most_used: usize,
    buckets: Vec<Bucket>,
}

/// What one lane holds of one partition.
#[derive(Default)]
struct Bucket {
    table: HashTable<u32>,
    groups: Vec<Group>,
    heads: Vec<u8>,
    entries: Vec<Entry>,
    most_group_bytes: usize,
    most_entries: usize,
}

#[repr(Rust, packed(4))]
struct Group {
    sum: u128,
    hash: u32,
    head_start: u32,
    head_len: u32,
    key_len: u32,
    /// The number of records; during a sort, the next slot for one.
    count: u32,
}

struct Entry {
    group: u32,
    line: u32,
    offset: u32,
}

/// A group during a sort, with eight bytes of its head.
#[derive(Clone, Copy)]
struct Ranked {
    word: u64,
    lane: u32,
    group: u32,
}

/// Kept from wave to wave, because fresh memory is slow to touch.
#[derive(Default)]
struct Scratch {
    ranked: Vec<Ranked>,
    /// The line of each record above its offset in the arena, in output order.
    slots: Vec<u64>,
    records: Vec<u8>,
}

/// One worker's way into a wave.
pub(crate) struct Lane<'a> {
    state: &'a mut LaneState,
    arena: &'a mut [u8],
    base: usize,
}

impl Wave {
    /// `expected_bytes` only decides whether huge pages pay.
    pub fn new(sizes: &Sizes, lanes: usize, expected_bytes: u64) -> Result<Self> {
        let share = sizes.wave_bytes / lanes;
        let stride = (share + SLACK_BYTES).next_multiple_of(2 << 20);
        assert!(u32::try_from(stride * lanes).is_ok(), "offsets in the arena have 32 bits");
        // Each lane may touch most of a huge page that it does not use.
        let huge_pages = expected_bytes >= HUGE_PAGES_FROM_BYTES && share >= 16 << 20;
        let buckets = || (0..sizes.partitions).map(|_| Bucket::default()).collect();
        Ok(Self {
            sizes: *sizes,
            arena: large_buffer(stride * lanes, huge_pages)?,
            stride,
            lanes: (0..lanes)
                .map(|_| LaneState { share, used: 0, most_used: 0, buckets: buckets() })
                .collect(),
            scratch: (0..sizes.partitions).map(|_| Scratch::default()).collect(),
        })
    }

    pub fn lanes(&mut self) -> impl Iterator<Item = Lane<'_>> {
        let stride = self.stride;
        let lanes = self.lanes.iter_mut().zip(self.arena.chunks_mut(stride)).enumerate();
        lanes.map(move |(index, (state, arena))| Lane { state, arena, base: index * stride })
    }

    /// The memory that its records take now.
    pub fn bytes(&self) -> usize {
        self.lanes.iter().map(LaneState::bytes).sum()
    }

    /// Whether buffers that earlier waves grew, for data of another shape, now crowd out records.
    pub fn is_worn(&self) -> bool {
        self.lanes.iter().any(LaneState::is_worn)
    }

    /// Sorts each partition into a run, in files if `spill` is given, and empties the wave.
    pub fn flush(&mut self, spill: Option<&Spill>) -> Result<Vec<Run>> {
        let mut partitions: Vec<Vec<&mut Bucket>> = self.scratch.iter().map(|_| Vec::new()).collect();
        for lane in &mut self.lanes {
            lane.most_used = lane.most_used.max(std::mem::take(&mut lane.used));
            partitions
                .iter_mut()
                .zip(&mut lane.buckets)
                .for_each(|(partition, bucket)| partition.push(bucket));
        }
        let mut tasks: Vec<_> = partitions.into_iter().zip(&mut self.scratch).enumerate().collect();
        // The largest goes first, so that the others fill the time that it takes.
        tasks.sort_by_key(|(_, (buckets, _))| {
            usize::MAX - buckets.iter().map(|b| b.entries.len()).sum::<usize>()
        });
        let runs = tasks.into_par_iter().with_max_len(1).map(|(partition, (mut buckets, scratch))| {
            let mut writer = RunWriter::new(spill, partition, &self.sizes);
            let written = scratch.write_sorted(&mut buckets, &self.arena, &mut writer);
            buckets.into_iter().for_each(Bucket::clear);
            written.and_then(|()| writer.finish())
        });
        runs.collect::<Vec<_>>().into_iter().filter_map(Result::transpose).collect()
    }
}

impl LaneState {
    fn bytes(&self) -> usize {
        self.used
            + self.buckets.iter().map(|b| b.group_bytes() + b.entries.len() * RECORD_COST).sum::<usize>()
    }

    fn is_worn(&self) -> bool {
        let touched = |b: &Bucket| {
            b.group_bytes().max(b.most_group_bytes) + b.entries.len().max(b.most_entries) * RECORD_COST
        };
        self.used.max(self.most_used) + self.buckets.iter().map(touched).sum::<usize>() > self.share / 8 * 9
    }
}

impl Lane<'_> {
    pub fn is_full(&self) -> bool {
        self.state.used > 0 && (self.state.bytes() >= self.state.share || self.state.is_worn())
    }

    /// The first `key_len` bytes of `head` are the key. No key may be the start of another.
    #[inline]
    pub fn push(&mut self, head: &[u8], key_len: usize, record: Record) -> Result<()> {
        let LaneState { used, buckets, .. } = &mut *self.state;
        let room = &mut self.arena[*used..];
        if room.len() < record.body.len() + Record::OVERHEAD {
            return Err(Error::data(
                "the rows grow too much when they are read: shorten the values of --set",
            ));
        }
        let (key, shared) = head.split_at(key_len);
        let key_hash = xxh3_64(key);
        let partition = ((key_hash >> 32) * buckets.len() as u64) >> 32;
        let bucket = &mut buckets[partition as usize];
        let offset = (self.base + *used) as u32;
        *used += record.encode(room);
        let group =
            bucket.add_to_group(head, key_len, xxh3_64_with_seed(shared, key_hash) as u32, record.amount);
        bucket.entries.push(Entry { group, line: record.line, offset });
        Ok(())
    }
}

impl Group {
    #[inline]
    fn head<'a>(&self, heads: &'a [u8]) -> &'a [u8] {
        &heads[self.head_start as usize..][..self.head_len as usize]
    }
}

impl Bucket {
    fn group_bytes(&self) -> usize {
        self.heads.len() + self.groups.len() * GROUP_COST
    }

    #[inline]
    fn add_to_group(&mut self, head: &[u8], key_len: usize, hash: u32, amount: u64) -> u32 {
        // The table takes its bucket from the low bits and its tag from the top ones.
        let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let Self { table, groups, heads, .. } = self;
        if let Some(&index) = table.find(spread(hash), |&index| groups[index as usize].head(heads) == head) {
            let group = &mut groups[index as usize];
            group.count += 1;
            group.sum += u128::from(amount);
            return index;
        }
        let index = groups.len() as u32;
        let (head_start, head_len, key_len) = (heads.len() as u32, head.len() as u32, key_len as u32);
        groups.push(Group { sum: amount.into(), hash, head_start, head_len, key_len, count: 1 });
        heads.extend_from_slice(head);
        table.insert_unique(spread(hash), index, |&index| spread(groups[index as usize].hash));
        index
    }

    fn clear(&mut self) {
        self.most_group_bytes = self.most_group_bytes.max(self.group_bytes());
        self.most_entries = self.most_entries.max(self.entries.len());
        self.table.clear();
        self.groups.clear();
        self.heads.clear();
        self.entries.clear();
    }
}

impl Scratch {
    /// Only the groups are compared. Records reach their places by counting.
    fn write_sorted(
        &mut self,
        buckets: &mut [&mut Bucket],
        arena: &[u8],
        writer: &mut RunWriter,
    ) -> Result<()> {
        let Self { ranked, slots, records } = self;
        ranked.clear();
        for (lane, bucket) in (0..).zip(buckets.iter()) {
            ranked.extend((0..bucket.groups.len() as u32).map(|group| Ranked { word: 0, lane, group }));
        }
        sort_by_head(ranked, 0, &|r| look_up(buckets, r).1);

        let mut next_slot = 0;
        for r in ranked.iter() {
            let group = &mut buckets[r.lane as usize].groups[r.group as usize];
            (group.count, next_slot) = (next_slot, next_slot + group.count);
        }
        slots.resize(next_slot as usize, 0);
        for Bucket { entries, groups, .. } in buckets.iter_mut().map(|bucket| &mut **bucket) {
            for entry in entries {
                let group = &mut groups[entry.group as usize];
                slots[group.count as usize] = u64::from(entry.line) << 32 | u64::from(entry.offset);
                group.count += 1;
            }
        }

        let mut next = 0;
        for lanes in
            ranked.chunk_by(|a, b| a.lane != b.lane && look_up(buckets, a).1 == look_up(buckets, b).1)
        {
            let (last, head) = look_up(buckets, &lanes[lanes.len() - 1]);
            let end = last.count as usize;
            // Each lane's records are in order already, and the stable sort merges such stretches.
            slots[next..end].sort();
            let sum = lanes.iter().map(|r| look_up(buckets, r).0.sum).sum();
            let (key_len, group, start) =
                (last.key_len as usize, Totals { count: (end - next) as u64, sum }, next);
            while next < end {
                let (first, room) = (next, writer.room());
                records.clear();
                while next < end && (next == first || records.len() < room) {
                    if let Some(&ahead) = slots.get(next + 12) {
                        prefetch(&arena[ahead as u32 as usize..]);
                    }
                    let record = &arena[slots[next] as u32 as usize..];
                    let mut rest = record;
                    Record::decode(&mut rest);
                    records.extend_from_slice(&record[..record.len() - rest.len()]);
                    next += 1;
                }
                let piece = Piece { head, key_len, group, count: (next - first) as u64, records };
                writer.push(&piece, first > start)?;
            }
        }
        Ok(())
    }
}

#[inline]
fn look_up<'a>(buckets: &'a [&mut Bucket], ranked: &Ranked) -> (&'a Group, &'a [u8]) {
    let bucket = &buckets[ranked.lane as usize];
    let group = &bucket.groups[ranked.group as usize];
    (group, group.head(&bucket.heads))
}

/// Sorts heads that agree up to `depth`, eight bytes at a time, so that few comparisons leave the array.
fn sort_by_head<'a>(ranked: &mut [Ranked], depth: usize, head: &impl Fn(&Ranked) -> &'a [u8]) {
    if ranked.len() <= 4 || depth >= 256 {
        return ranked.sort_unstable_by_key(head);
    }
    for item in ranked.iter_mut() {
        let rest = head(item).get(depth..).unwrap_or_default();
        item.word = u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 8];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        }));
    }
    ranked.sort_unstable_by_key(|item| item.word);
    for tied in ranked.chunk_by_mut(|a, b| a.word == b.word).filter(|tied| tied.len() > 1) {
        sort_by_head(tied, depth + 8, head);
    }
}

/// Asks for the first two cache lines of a record that will be copied soon.
#[inline]
fn prefetch(record: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    for line in [0, 64] {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 has SSE, and a prefetch never faults, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(record.as_ptr().wrapping_add(line).cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = record;
}
