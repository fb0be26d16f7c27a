//! Sorts and groups one partition of a wave.

use std::ops::Range;

use super::bucket::{Bucket, Group, prefetch, prefetch_record};
use super::run::RunWriter;
use super::{Piece, Record, Totals};
use crate::error::Result;

/// How many steps ahead memory is asked for.
const AHEAD: usize = 16;

/// A group during a sort, with eight bytes of its head.
#[derive(Clone, Copy)]
struct Ranked {
    word: u64,
    lane: u32,
    start: u32,
}

/// Kept from wave to wave, because fresh memory is slow to touch.
#[derive(Default)]
pub(super) struct Orderer {
    ranked: Vec<Ranked>,
    /// The line of each record above its offset in the arena, in output order.
    slots: Vec<u64>,
}

impl Orderer {
    /// Only the groups are compared. Records reach their places by counting.
    pub fn sort(&mut self, buckets: &mut [&mut Bucket]) {
        self.ranked.clear();
        for (lane, bucket) in (0..).zip(buckets.iter()) {
            self.ranked.extend(bucket.starts().map(|start| Ranked { word: 0, lane, start }));
        }
        sort_by_head(&mut self.ranked, 0, buckets);
        self.place_records(buckets);
        let end_of = |groups: &[Ranked]| groups.last().map_or(0, |r| group_of(buckets, r).0.count as usize);
        let mut done = 0;
        for lanes in groups(&self.ranked, buckets) {
            // Each lane's records are in order already, and the stable sort merges such stretches.
            if lanes.len() > 1 {
                self.slots[end_of(&self.ranked[..done])..end_of(lanes)].sort();
            }
            done += lanes.len();
        }
    }

    /// Afterwards each group's count is where its slots end.
    fn place_records(&mut self, buckets: &mut [&mut Bucket]) {
        let mut next_slot = 0;
        for (index, r) in self.ranked.iter().enumerate() {
            prefetch_group(buckets, self.ranked.get(index + AHEAD));
            let group = buckets[r.lane as usize].group_mut(r.start);
            (group.count, next_slot) = (next_slot, next_slot + group.count);
        }
        self.slots.resize(next_slot as usize, 0);
        for bucket in buckets {
            let entries = std::mem::take(&mut bucket.entries);
            for (index, entry) in entries.iter().enumerate() {
                if let Some(ahead) = entries.get(index + AHEAD) {
                    prefetch(self.slots.as_ptr().wrapping_add(bucket.group(ahead.group).0.count as usize));
                }
                let group = bucket.group_mut(entry.group);
                self.slots[group.count as usize] = u64::from(entry.line) << 32 | u64::from(entry.offset);
                group.count += 1;
            }
            bucket.entries = entries;
        }
    }

    /// Writes a range of the sorted records. A group's totals go with its first record.
    pub fn write(
        &self,
        buckets: &[&mut Bucket],
        arena: &[u8],
        range: Range<usize>,
        writer: &mut RunWriter,
    ) -> Result<()> {
        let (Self { ranked, slots }, mut records) = (self, Vec::new());
        let (mut start, mut groups_done) = (0, 0);
        for lanes in groups(ranked, buckets) {
            groups_done += lanes.len();
            prefetch_group(buckets, ranked.get(groups_done + AHEAD));
            let (last, head) = group_of(buckets, &lanes[lanes.len() - 1]);
            let whole = std::mem::replace(&mut start, last.count as usize)..start;
            let ours = whole.start.max(range.start)..whole.end.min(range.end);
            let mut group = Totals::default();
            if ours.start == whole.start {
                group = Totals {
                    count: whole.len() as u64,
                    sum: lanes.iter().map(|r| group_of(buckets, r).0.sum).sum(),
                };
            }
            let mut next = ours.start;
            while next < ours.end {
                let (first, room) = (next, writer.room());
                records.clear();
                while next < ours.end && (next == first || records.len() < room) {
                    if let Some(&ahead) = slots.get(next + AHEAD) {
                        prefetch_record(arena.as_ptr().wrapping_add(ahead as u32 as usize));
                    }
                    records.extend_from_slice(Record::first_of(&arena[slots[next] as u32 as usize..]));
                    next += 1;
                }
                let (key_len, count) = (last.key_len as usize, (next - first) as u64);
                writer.push(&Piece { head, key_len, group, count, records: &records }, first > ours.start)?;
            }
        }
        Ok(())
    }
}

#[inline]
fn group_of<'a>(buckets: &'a [&mut Bucket], ranked: &Ranked) -> (Group, &'a [u8]) {
    buckets[ranked.lane as usize].group(ranked.start)
}

#[inline]
fn prefetch_group(buckets: &[&mut Bucket], ranked: Option<&Ranked>) {
    ranked.iter().for_each(|r| buckets[r.lane as usize].prefetch_group(r.start));
}

/// Each group, as the lanes that have records of it.
fn groups<'a>(ranked: &'a [Ranked], buckets: &[&mut Bucket]) -> impl Iterator<Item = &'a [Ranked]> {
    ranked.chunk_by(|a, b| {
        a.lane != b.lane && a.word == b.word && group_of(buckets, a).1 == group_of(buckets, b).1
    })
}

/// Sorts heads that agree up to `depth`, eight bytes at a time, so that few comparisons leave the array.
/// Equal heads end up with equal words.
fn sort_by_head(ranked: &mut [Ranked], depth: usize, buckets: &[&mut Bucket]) {
    let head = |r: &Ranked| group_of(buckets, r).1;
    if ranked.len() <= 2 || depth >= 256 {
        return ranked.sort_unstable_by_key(head);
    }
    for index in 0..ranked.len() {
        prefetch_group(buckets, ranked.get(index + AHEAD));
        let rest = head(&ranked[index]).get(depth..).unwrap_or_default();
        ranked[index].word = u64::from_be_bytes(super::padded_start(rest));
    }
    ranked.sort_unstable_by_key(|item| item.word);
    for tied in ranked.chunk_by_mut(|a, b| a.word == b.word).filter(|tied| tied.len() > 1) {
        sort_by_head(tied, depth + 8, buckets);
    }
}
