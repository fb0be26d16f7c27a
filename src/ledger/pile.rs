//! Small records put in the order of a number, in fixed memory.
//!
//! An [index](super::index) already finds any range of 64-bit keys in a few reads, so a pile is a
//! throwaway index whose keys are spread over that range.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};

use super::{Entry, Index, IndexWriter};
use crate::error::Result;
use crate::storage::Disk;

const KEY_BYTES: usize = size_of::<u64>();

/// Its file goes when it is dropped.
pub(crate) struct Pile<T> {
    disk: Disk,
    dir: PathBuf,
    index: Index,
    writer: Option<IndexWriter<'static>>,
    spread: u64,
    item: PhantomData<T>,
}

impl<T: Pod> Pile<T> {
    /// Keys should be spread evenly up to `last_key`.
    pub fn new(disk: &Disk, dir: &Path, name: String, last_key: u64, slab_entries: usize) -> Result<Self> {
        const { assert!(KEY_BYTES + size_of::<T>() <= size_of::<Entry>()) };
        let index = Index::new(name);
        let writer = Some(IndexWriter::open(disk, dir, index.clone(), slab_entries)?);
        let spread = u64::MAX / last_key.max(1);
        Ok(Self { disk: disk.clone(), dir: dir.into(), index, writer, spread, item: PhantomData })
    }

    pub fn push(&mut self, key: u64, item: T) -> Result<()> {
        let mut entry = Entry::zeroed();
        entry.fingerprint = key * self.spread;
        bytemuck::bytes_of_mut(&mut entry)[KEY_BYTES..][..size_of::<T>()]
            .copy_from_slice(bytemuck::bytes_of(&item));
        self.writer.as_mut().expect("nothing is pushed after the end").extend(&[entry])
    }

    /// Ends the pushing, and gives the number of items.
    pub fn close(&mut self) -> Result<u64> {
        if let Some(mut writer) = self.writer.take() {
            self.index = writer.flush()?.clone();
        }
        Ok(self.index.entries())
    }

    /// Visits the items of some keys, in no order. Act on what was seen only after `Ok`.
    pub fn visit(&self, keys: RangeInclusive<u64>, mut each: impl FnMut(u64, T) -> Result<()>) -> Result<()> {
        let range = keys.start().saturating_mul(self.spread)..=keys.end().saturating_mul(self.spread);
        self.index.reader(&self.disk, &self.dir)?.visit(&range, |entry| {
            let item =
                bytemuck::pod_read_unaligned(&bytemuck::bytes_of(entry)[KEY_BYTES..][..size_of::<T>()]);
            each(entry.fingerprint / self.spread, item)
        })
    }
}

impl<T> Drop for Pile<T> {
    fn drop(&mut self) {
        // One that stays behind is swept up later.
        let _ = self.disk.remove(&self.dir.join(&self.index.name));
    }
}
