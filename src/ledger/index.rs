//! A job's entries on disk, ordered so far that any range of fingerprints is a few reads away.
//!
//! ```text
//! file = "paysort-index/1", spaces and a line feed to make 64 bytes, slab*
//! slab = (end:u32 crc:u32){buckets} entry*
//! ```
//!
//! A slab holds the entries that were in memory at one time, grouped into buckets by the top bits of
//! their fingerprints. It is written once and never merged. A bucket's CRC also covers the file's name
//! and the bucket's place, so that nothing stale or moved passes.

mod writer;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::Path;

use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};

pub(crate) use writer::IndexWriter;

use super::{AccountTag, Entry};
use crate::error::{Error, Result};
use crate::storage::{Access, Disk, File};

/// Entries that lie 16 bytes past a page boundary are copied five times slower by some processors.
const MAGIC: &[u8] = b"paysort-index/1                                                \n";
const ENTRY_BYTES: u64 = size_of::<Entry>() as u64;
/// More ordering accounts than this are not listed.
const LISTED_ACCOUNTS: usize = 32;

/// What one must know to read an index file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Index {
    pub name: String,
    /// The number of entries in each slab.
    slabs: Vec<u32>,
    /// The first and the last date.
    days: Option<(u16, u16)>,
    /// All its ordering accounts, unless there are more than [`LISTED_ACCOUNTS`].
    accounts: BTreeSet<AccountTag>,
}

#[derive(Clone, Copy)]
struct Slab {
    offset: u64,
    entries: u32,
}

impl Slab {
    /// A bucket holds 64 to 128 entries: one small read, and long enough for a fast CRC.
    fn bits(self) -> u32 {
        (self.entries / 64).max(1).ilog2()
    }

    fn bucket(self, fingerprint: u64) -> usize {
        (fingerprint >> 32 >> (32 - self.bits())) as usize
    }

    fn buckets_in(self, range: &RangeInclusive<u64>) -> usize {
        self.bucket(*range.end()) - self.bucket(*range.start()) + 1
    }

    fn is_large_for(self, lookups: usize, range: &RangeInclusive<u64>) -> bool {
        lookups * 2 < self.buckets_in(range)
    }

    fn entry_offset(self, entry: u32) -> u64 {
        self.offset + (8 << self.bits()) + u64::from(entry) * ENTRY_BYTES
    }

    fn checksum(self, seed: u64, bucket: usize, start: u32) -> crc32fast::Hasher {
        let place = [self.offset, bucket as u64, start.into()];
        let place = xxhash_rust::xxh3::xxh3_64_with_seed(bytemuck::bytes_of(&place), seed);
        crc32fast::Hasher::new_with_initial(place as u32 | 1)
    }
}

impl Index {
    pub fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn entries(&self) -> u64 {
        self.slabs.iter().map(|&entries| u64::from(entries)).sum()
    }

    pub fn last_day(&self) -> Option<u16> {
        self.days.map(|(_, last)| last)
    }

    /// The dates that [`Self::may_overlap`] any of these indexes.
    pub fn days_near(indexes: &[Self], days: u16) -> RangeInclusive<i64> {
        let spans = indexes.iter().filter_map(|index| index.days);
        let (first, last) = spans.fold((u16::MAX, 0), |all, one| (all.0.min(one.0), all.1.max(one.1)));
        i64::from(first) - i64::from(days)..=i64::from(last) + i64::from(days)
    }

    /// `None` if there are too many to list.
    pub fn accounts(&self) -> Option<&BTreeSet<AccountTag>> {
        (self.accounts.len() <= LISTED_ACCOUNTS).then_some(&self.accounts)
    }

    /// Whether the two could hold the same payment.
    pub fn may_overlap(&self, other: &Self, days: u16) -> bool {
        let (Some(ours), Some(theirs)) = (self.days, other.days) else { return false };
        ours.0 <= theirs.1.saturating_add(days)
            && theirs.0 <= ours.1.saturating_add(days)
            && self.accounts().zip(other.accounts()).is_none_or(|(ours, theirs)| !ours.is_disjoint(theirs))
    }

    pub fn slab_count(&self) -> usize {
        self.slabs.len()
    }

    fn slabs(&self) -> impl Iterator<Item = Slab> {
        self.slabs.iter().scan(MAGIC.len() as u64, |offset, &entries| {
            let slab = Slab { offset: *offset, entries };
            *offset = slab.entry_offset(entries);
            Some(slab)
        })
    }

    fn bytes(&self) -> u64 {
        self.slabs().last().map_or(0, |slab| slab.entry_offset(slab.entries))
    }

    /// What ties its checksums to its name.
    fn seed(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.name.as_bytes())
    }

    pub fn reader<'a>(&'a self, disk: &Disk, dir: &Path) -> Result<IndexReader<'a>> {
        let file = disk.open(&dir.join(&self.name), Access::Read)?;
        Ok(IndexReader { index: self, file, directory: Vec::new(), first_bucket: 0, entries: Vec::new() })
    }
}

/// Cuts all fingerprints into equal ranges, so that each has at most about `most` of `entries`.
pub(super) fn ranges(entries: u64, most: u64) -> Vec<RangeInclusive<u64>> {
    let bits = entries.div_ceil(most).next_power_of_two().ilog2();
    let starts = (0..1u64 << bits).map(|number| number << 32 << (32 - bits));
    starts.map(|start| start..=start | u64::MAX >> bits).collect()
}

pub(crate) struct IndexReader<'a> {
    index: &'a Index,
    file: File,
    /// The ends and checksums of one slab's buckets, from `first_bucket` on.
    directory: Vec<[u32; 2]>,
    first_bucket: usize,
    entries: Vec<Entry>,
}

impl IndexReader<'_> {
    /// Visits the entries whose fingerprints are in the range, in no order.
    ///
    /// An entry may be visited before its bucket's checksum fails, so act on it only after `Ok`.
    pub fn visit(
        &mut self,
        range: &RangeInclusive<u64>,
        mut each: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<()> {
        self.index.slabs().try_for_each(|slab| self.visit_slab(slab, range, &mut each))
    }

    /// The fingerprints, if they are so few that looking each up beats reading the range.
    pub fn few(
        &self,
        range: &RangeInclusive<u64>,
        wanted: impl ExactSizeIterator<Item = u64>,
    ) -> Option<BTreeSet<u64>> {
        self.index.slabs().any(|slab| slab.is_large_for(wanted.len(), range)).then(|| wanted.collect())
    }

    /// Like [`Self::visit`], but may leave out entries whose fingerprints are not among the `few`.
    pub fn look_up(
        &mut self,
        range: &RangeInclusive<u64>,
        few: Option<BTreeSet<u64>>,
        mut each: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<()> {
        /// Reading this many more places of the directory costs about as much as another call.
        const BUCKETS_A_CALL: usize = 256;
        self.index.slabs().try_for_each(|slab| {
            let Some(few) = few.as_ref().filter(|few| slab.is_large_for(few.len(), range)) else {
                return self.visit_slab(slab, range, &mut each);
            };
            if slab.buckets_in(range) > few.len() * BUCKETS_A_CALL {
                return few.iter().try_for_each(|&one| self.visit_slab(slab, &(one..=one), &mut each));
            }
            self.read_directory(slab, range)?;
            few.range(range.clone()).try_for_each(|&one| self.visit_buckets(slab, &(one..=one), &mut each))
        })
    }

    fn visit_slab(
        &mut self,
        slab: Slab,
        range: &RangeInclusive<u64>,
        each: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<()> {
        self.read_directory(slab, range)?;
        self.visit_buckets(slab, range, each)
    }

    fn read_directory(&mut self, slab: Slab, range: &RangeInclusive<u64>) -> Result<()> {
        // A bucket starts where the one before it ends.
        self.first_bucket = slab.bucket(*range.start()).saturating_sub(1);
        self.directory.resize(slab.bucket(*range.end()) + 1 - self.first_bucket, [0; 2]);
        let offset = slab.offset + 8 * self.first_bucket as u64;
        self.file.read_at(bytemuck::cast_slice_mut(&mut self.directory), offset)
    }

    /// The range must lie within that of the directory which was read last.
    fn visit_buckets(
        &mut self,
        slab: Slab,
        range: &RangeInclusive<u64>,
        mut each: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<()> {
        const READ_ENTRIES: u32 = 4096;
        let Self { index, file, directory, first_bucket, entries } = self;
        let damaged = || Error::damage(file.path(), "a checksum is wrong");
        let first = slab.bucket(*range.start());
        let before = first.min(1);
        let directory = &directory[first - before - *first_bucket..][..before + slab.buckets_in(range)];
        let mut next = if before == 0 { 0 } else { directory[0][0] };
        let last_end = directory[directory.len() - 1][0];
        let (seed, mut loaded) = (index.seed(), next..next);
        for (bucket, &[end, stated_crc]) in (first..).zip(&directory[before..]) {
            if next > end || end > last_end || last_end > slab.entries {
                return Err(damaged());
            }
            let mut crc = slab.checksum(seed, bucket, next);
            while next < end {
                if next == loaded.end {
                    loaded = next..last_end.min(next + READ_ENTRIES);
                    entries.resize(entries.len().max(loaded.len()), Entry::zeroed());
                    file.read_at(
                        bytemuck::cast_slice_mut(&mut entries[..loaded.len()]),
                        slab.entry_offset(next),
                    )?;
                }
                let some =
                    &entries[(next - loaded.start) as usize..(end.min(loaded.end) - loaded.start) as usize];
                crc.update(bytemuck::cast_slice(some));
                some.iter().filter(|entry| range.contains(&entry.fingerprint)).try_for_each(&mut each)?;
                next += some.len() as u32;
            }
            if crc.finalize() != stated_crc {
                return Err(damaged());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::{Background, simulated::Simulated};

    #[test]
    fn slabs_that_the_background_writes_hold_every_entry() {
        let (disk, dir, background) =
            (Simulated::new(1, &["/s"]).disk(), Path::new("/s"), Background::new(true));
        // One fingerprint has more entries than one write takes.
        let entry = |line: u32| {
            let mut entry = Entry::zeroed();
            (entry.fingerprint, entry.line) =
                (xxhash_rust::xxh3::xxh3_64(&line.max(9000).to_le_bytes()), line);
            entry
        };
        let entries: Vec<_> = (0..70_000).map(entry).collect();
        let writer = IndexWriter::open(&disk, dir, Index::new("index".into()), 20_001).unwrap();
        let mut writer = writer.behind(&background, false);
        for some in entries.chunks(30_000) {
            writer.extend(some).unwrap();
            writer.hand_over().unwrap();
        }
        writer.extend(&[entry(70_000)]).unwrap();
        let (mut reader, mut found) = (writer.flush().unwrap().reader(&disk, dir).unwrap(), Vec::new());
        let note = |entry: &Entry| {
            found.push(*entry);
            Ok(())
        };
        reader.visit(&(0..=u64::MAX), note).unwrap();
        found.sort_by_key(|entry| entry.line);
        assert!(found == Vec::from_iter((0..=70_000).map(entry)));
    }

    #[test]
    fn a_look_up_finds_what_a_plain_search_does() {
        let (mut rng, disk, dir) =
            (fastrand::Rng::with_seed(1), Simulated::new(1, &["/s"]).disk(), Path::new("/s"));
        let entry = |line| {
            let mut entry = Entry::zeroed();
            (entry.fingerprint, entry.line) = (xxhash_rust::xxh3::xxh3_64(&u32::to_le_bytes(line / 2)), line);
            entry
        };
        let entries: Vec<_> = (0..75_000).map(entry).collect();
        let mut writer = IndexWriter::open(&disk, dir, Index::new("index".into()), 70_001).unwrap();
        writer.extend(&entries).unwrap();
        let mut reader = writer.flush().unwrap().reader(&disk, dir).unwrap();
        // The large slab is read with a call for each place of its directory, with one for all, and whole.
        for (count, cuts) in [(1, 1), (3, 1), (20, 1), (20, 4), (900, 2)] {
            let wanted: BTreeSet<_> = (0..count).map(|_| entry(rng.u32(..80_000)).fingerprint).collect();
            let mut found = BTreeSet::new();
            for range in ranges(cuts, 1) {
                let few = Some(wanted.range(range.clone()).copied().collect());
                let note = |entry: &Entry| {
                    assert!(!wanted.contains(&entry.fingerprint) || found.insert(entry.line), "found twice");
                    Ok(())
                };
                reader.look_up(&range, few, note).unwrap();
            }
            let plain = entries.iter().filter(|entry| wanted.contains(&entry.fingerprint));
            assert_eq!(found, plain.map(|entry| entry.line).collect());
        }
    }
}
