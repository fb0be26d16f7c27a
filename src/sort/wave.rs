//! The records that are in memory, and how they become one sorted run for each partition.

use memmap2::MmapMut;
use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::bucket::{Bucket, Entry};
use super::order::Orderer;
use super::run::RunWriter;
use super::{Record, Run, Sizes, Spill};
use crate::error::{Error, Result};
use crate::storage::large_buffer;

/// A lane is tested for room between chunks, so it must take one more. Untouched, this costs nothing.
const SLACK_BYTES: usize = 32 << 20;
/// Zeroing a huge page takes longer than a small job does.
const HUGE_PAGES_FROM_BYTES: u64 = 8 << 20;
/// Records find their groups in batches of this many, so that their cache misses overlap.
const WAITING_RECORDS: usize = 32;

pub(crate) struct Wave {
    sizes: Sizes,
    /// The encoded records; each lane has one stride of it.
    arena: MmapMut,
    stride: usize,
    lanes: Vec<LaneState>,
    orderers: Vec<Orderer>,
}

/// Aligned so that two threads never write to one cache line.
#[derive(Default)]
#[repr(align(128))]
struct LaneState {
    share: usize,
    used: usize,
    most_used: usize,
    buckets: Vec<Bucket>,
    waiting: Vec<Waiting>,
    waiting_heads: Vec<u8>,
}

/// A record that is in the arena and in no group yet.
struct Waiting {
    partition: u32,
    hash: u32,
    head_len: u32,
    key_len: u32,
    line: u32,
    offset: u32,
    amount: u64,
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
                .map(|_| LaneState { share, buckets: buckets(), ..LaneState::default() })
                .collect(),
            orderers: (0..sizes.partitions).map(|_| Orderer::default()).collect(),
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
        let mut partitions: Vec<Vec<&mut Bucket>> = self.orderers.iter().map(|_| Vec::new()).collect();
        for lane in &mut self.lanes {
            lane.group_waiting();
            lane.most_used = lane.most_used.max(std::mem::take(&mut lane.used));
            partitions
                .iter_mut()
                .zip(&mut lane.buckets)
                .for_each(|(partition, bucket)| partition.push(bucket));
        }
        let count =
            |buckets: &[&mut Bucket]| buckets.iter().map(|bucket| bucket.entries.len()).sum::<usize>();
        let total: usize = partitions.iter().map(|buckets| count(buckets)).sum();
        let threads = rayon::current_num_threads().min(self.sizes.partitions);
        let tasks = partitions.into_par_iter().zip(&mut self.orderers).enumerate().with_max_len(1);
        let runs = tasks.flat_map_iter(|(partition, (mut buckets, orderer))| {
            orderer.sort(&mut buckets);
            // A partition with a hot key is written as several runs, so that no thread is left idle.
            let records = count(&buckets);
            let shares = ((records * threads + total / 2) / total.max(1)).max(1);
            let written = (0..shares).into_par_iter().map(|share| {
                let mut writer = RunWriter::new(spill, partition, &self.sizes);
                let range = records * share / shares..records * (share + 1) / shares;
                orderer.write(&buckets, &self.arena, range, &mut writer).and_then(|()| writer.finish())
            });
            let written: Vec<_> = written.collect();
            buckets.into_iter().for_each(Bucket::clear);
            written
        });
        runs.collect::<Vec<_>>().into_iter().filter_map(Result::transpose).collect()
    }
}

impl LaneState {
    fn bytes(&self) -> usize {
        self.used + self.waiting_heads.len() + self.buckets.iter().map(Bucket::bytes).sum::<usize>()
    }

    fn is_worn(&self) -> bool {
        self.used.max(self.most_used) + self.buckets.iter().map(Bucket::touched_bytes).sum::<usize>()
            > self.share / 8 * 9
    }

    #[inline(never)]
    fn group_waiting(&mut self) {
        let mut heads = &self.waiting_heads[..];
        for record in &mut self.waiting {
            let head = heads.split_off(..record.head_len as usize).expect("each has its head");
            let (key, shared) = head.split_at(record.key_len as usize);
            let key_hash = xxh3_64(key);
            record.partition = (((key_hash >> 32) * self.buckets.len() as u64) >> 32) as u32;
            record.hash = xxh3_64_with_seed(shared, key_hash) as u32;
            self.buckets[record.partition as usize].prefetch_slot(record.hash);
        }
        for record in &self.waiting {
            self.buckets[record.partition as usize].prefetch_match(record.hash);
        }
        let mut heads = &self.waiting_heads[..];
        for Waiting { partition, hash, head_len, key_len, line, offset, amount } in self.waiting.drain(..) {
            let head = heads.split_off(..head_len as usize).expect("each has its head");
            let bucket = &mut self.buckets[partition as usize];
            let group = bucket.add(head, key_len, hash, amount);
            bucket.entries.push(Entry { group, line, offset });
        }
        self.waiting_heads.clear();
    }
}

impl Lane<'_> {
    pub fn is_full(&self) -> bool {
        self.state.used > 0 && (self.state.bytes() >= self.state.share || self.state.is_worn())
    }

    /// The first `key_len` bytes of `head` are the key. No key may be the start of another.
    #[inline(always)]
    pub fn push(&mut self, head: &[u8], key_len: usize, record: Record) -> Result<()> {
        let state = &mut *self.state;
        let room = &mut self.arena[state.used..];
        if room.len() < record.body.len() + Record::OVERHEAD {
            return Err(Error::data(
                "the rows grow too much when they are read: shorten the values of --set",
            ));
        }
        let offset = (self.base + state.used) as u32;
        state.used += record.encode(room);
        let (head_len, key_len, Record { line, amount, .. }) = (head.len() as u32, key_len as u32, record);
        state.waiting.push(Waiting { partition: 0, hash: 0, head_len, key_len, line, offset, amount });
        state.waiting_heads.extend_from_slice(head);
        if state.waiting.len() == WAITING_RECORDS || state.waiting_heads.len() > state.share / 256 {
            state.group_waiting();
        }
        Ok(())
    }
}
