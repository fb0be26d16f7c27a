//! Writes one task's bytes into a document that other hosts write to as well.
//!
//! A network file system may write a whole page back where a part of it has changed. So a task writes
//! only pages that are all its own. What it has of a shared page is a *seam*, which the job writes.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::pipeline::render::miscount;
use crate::storage::{Access, Disk, Extent, File};

/// The largest page of common processors.
const PAGE: u64 = if cfg!(test) { 512 } else { 64 << 10 };

/// The bytes that one window has of one document.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Slot {
    pub part: usize,
    pub bytes: Range<u64>,
    pub ends_part: bool,
}

impl Slot {
    /// What lies before and after the pages that are all its own.
    pub fn seams(&self) -> [Range<u64>; 2] {
        let Range { start, end } = self.bytes;
        let first = start.next_multiple_of(PAGE).min(end);
        [start..first, if self.ends_part { end } else { (end - end % PAGE).max(first) }..end]
    }
}

pub(super) struct Patch {
    file: File,
    /// The pages of its own that are not written yet, and the end of the slot.
    own: Range<u64>,
    end: u64,
    /// Where the next byte belongs.
    offset: u64,
    pending: Vec<u8>,
    extent: Extent,
}

impl Patch {
    pub fn open(disk: &Disk, path: &Path, slot: &Slot) -> Result<Self> {
        let ([before, after], (pending, extent)) = (slot.seams(), Default::default());
        let file = disk.open(path, Access::Patch)?;
        Ok(Self { file, own: before.end..after.start, end: after.end, offset: before.start, pending, extent })
    }

    /// Appends to `seams` what it does not write.
    pub fn write(&mut self, text: &[u8], extent: Extent, seams: &mut Vec<u8>) -> Result<()> {
        if self.offset + extent.bytes > self.end {
            return Err(miscount("a part of the document is longer than it was measured"));
        }
        let index = |offset: u64| offset.saturating_sub(self.offset).min(extent.bytes) as usize;
        let (first, last) = (index(self.own.start), index(self.own.end));
        seams.extend_from_slice(&text[..first]);
        self.pending.extend_from_slice(&text[first..last]);
        seams.extend_from_slice(&text[last..]);
        self.offset += extent.bytes;
        self.extent.append(extent);

        let held = self.pending.len() as u64;
        let ready = if self.offset >= self.own.end { held } else { held - held % PAGE };
        self.file.write_at(&self.pending[..ready as usize], self.own.start)?;
        self.pending.drain(..ready as usize);
        self.own.start += ready;
        Ok(())
    }

    /// Syncs, and gives the extent of the whole slot.
    pub fn finish(self) -> Result<Extent> {
        if self.offset != self.end {
            return Err(miscount("a part of the document is shorter than it was measured"));
        }
        self.file.sync().map(|()| self.extent)
    }
}
