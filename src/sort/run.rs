//! A run: the sorted pieces of one partition, as frames in memory or in a series of files.
//!
//! ```text
//! frame = len:u32 crc:u32 payload      the top bit of len says that the payload is zstd
//! ```
//!
//! The CRC also covers the run's random id, the file's number and the frame's offset, none of which
//! is in the file. So a stale, swapped or zeroed frame fails like a flipped bit.

mod cursor;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(super) use cursor::{Cursor, Unpacker};

use super::piece::Piece;
use super::{Sizes, Spill};
use crate::error::Result;
use crate::storage::{CACHED_WRITE_BYTES, File};

pub(super) const EXTENSION: &str = ".part";
const HEADER: usize = 8;
const COMPRESSED: u32 = 1 << 31;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    id: u64,
    label: char,
    pub partition: usize,
    /// The memory that reading it takes.
    pub(super) largest_frame: usize,
    /// The number of the first file that is left.
    first_segment: u32,
    /// The length of each file.
    segments: Vec<u64>,
    /// The only segment, if it is in no file.
    #[serde(skip)]
    held: Option<Arc<Vec<u8>>>,
}

impl Run {
    pub fn is_in_memory(&self) -> bool {
        self.held.is_some()
    }

    pub fn bytes(&self) -> u64 {
        self.segments.iter().sum()
    }

    /// The name and length of each of its files.
    pub fn files(&self) -> impl Iterator<Item = (String, u64)> {
        let on_disk = if self.is_in_memory() { &[] } else { &self.segments[..] };
        on_disk.iter().enumerate().map(|(index, &bytes)| (self.name(index), bytes))
    }

    /// What it takes in memory while it is merged.
    pub fn memory(&self) -> usize {
        self.largest_frame + self.held.as_ref().map_or(0, |frames| frames.len())
    }

    /// Whether one merge can read them all in `memory`.
    pub fn fit(runs: &[Self], memory: usize) -> bool {
        runs.len() <= 2 || runs.iter().map(|run| run.largest_frame).sum::<usize>() <= memory
    }

    /// Those of `files` that belong to none of `runs`.
    pub fn without<'a>(
        mut files: Vec<(String, u64)>,
        runs: impl IntoIterator<Item = &'a Self>,
    ) -> Vec<(String, u64)> {
        let kept: std::collections::HashSet<_> = runs.into_iter().flat_map(Self::files).collect();
        files.retain(|file| !kept.contains(file));
        files
    }

    /// Moves a run from memory into a file.
    pub fn persist(&mut self, spill: &Spill) -> Result<()> {
        if let Some(frames) = &self.held {
            spill.reserve(frames.len() as u64)?;
            spill.create(&self.name(0))?.write_at(frames, 0)?;
            self.held = None;
        }
        Ok(())
    }

    fn name(&self, index: usize) -> String {
        format!(
            "{}{:02}-{:016x}-{:04}{EXTENSION}",
            self.label,
            self.partition,
            self.id,
            self.first_segment as usize + index
        )
    }

    fn checksum(&self, index: usize, offset: u64, len: u32, payload: &[u8]) -> u32 {
        let place = [self.id, u64::from(self.first_segment) + index as u64, offset, len.into()];
        let mut crc = crc32fast::Hasher::new();
        crc.update(place.map(u64::to_le_bytes).as_flattened());
        crc.update(payload);
        crc.finalize()
    }
}

/// Takes pieces in order and makes a [`Run`] of them.
pub(super) struct RunWriter<'a> {
    /// `None` keeps the run in memory.
    spill: Option<&'a Spill>,
    run: Run,
    frame_bytes: usize,
    segment_bytes: u64,
    compressor: Option<(zstd::bulk::Compressor<'static>, Vec<u8>)>,
    file: Option<File>,
    /// The bytes of the current segment that have left `pending`.
    written: u64,
    /// Closed frames, then the open one from `frame_start`.
    pending: Vec<u8>,
    frame_start: usize,
}

impl<'a> RunWriter<'a> {
    pub fn new(spill: Option<&'a Spill>, partition: usize, sizes: &Sizes) -> Self {
        let id = RandomState::new().hash_one(partition);
        let compressor = || (zstd::bulk::Compressor::new(1).expect("1 is a level"), Vec::new());
        Self {
            spill,
            run: Run {
                id,
                label: sizes.label,
                partition,
                largest_frame: 0,
                first_segment: 0,
                segments: vec![],
                held: None,
            },
            frame_bytes: sizes.frame_bytes,
            // Files grow with the job, so that their number does not.
            segment_bytes: (spill.map_or(0, Spill::used_bytes) / 256).max(sizes.segment_bytes as u64),
            compressor: spill.is_some_and(Spill::compresses).then(compressor),
            file: None,
            written: 0,
            pending: Vec::new(),
            frame_start: 0,
        }
    }

    /// How many bytes of records the next piece should have at most, to fill the frame.
    pub fn room(&self) -> usize {
        self.frame_bytes.saturating_sub(self.pending.len() - self.frame_start)
    }

    /// `same_head` says that the piece goes on with the group of the one before.
    pub fn push(&mut self, piece: &Piece, same_head: bool) -> Result<()> {
        // A piece that was cut for another run's frames must not make this frame twice as large.
        if piece.records.len() > self.room() + self.frame_bytes / 8 {
            self.close_frame()?;
        }
        let opens_frame = self.pending.len() == self.frame_start;
        if opens_frame {
            self.pending.extend([0; HEADER]);
        }
        piece.encode(same_head && !opens_frame, &mut self.pending);
        if self.room() == 0 { self.close_frame() } else { Ok(()) }
    }

    /// `None` if nothing was pushed.
    pub fn finish(mut self) -> Result<Option<Run>> {
        self.close_frame()?;
        if self.spill.is_some() {
            self.write(true)?;
        } else if !self.pending.is_empty() {
            self.run.segments.push(self.pending.len() as u64);
            self.run.held = Some(Arc::new(self.pending));
        }
        Ok((!self.run.segments.is_empty()).then_some(self.run))
    }

    fn close_frame(&mut self) -> Result<()> {
        let start = self.frame_start + HEADER;
        let Some(mut len) = self.pending.len().checked_sub(start).map(|len| len as u32) else {
            return Ok(());
        };
        self.run.largest_frame = self.run.largest_frame.max(len as usize);
        if let Some((compressor, packed)) = &mut self.compressor {
            packed.clear();
            packed.reserve(len as usize);
            // It fails only if the frame would grow, and then the frame stays as it is.
            if compressor.compress_to_buffer(&self.pending[start..], packed).is_ok_and(|n| n < len as usize) {
                self.pending.truncate(start);
                self.pending.extend_from_slice(packed);
                len = packed.len() as u32 | COMPRESSED;
            }
        }
        let offset = self.written + self.frame_start as u64;
        let crc = self.run.checksum(self.run.segments.len(), offset, len, &self.pending[start..]);
        self.pending[self.frame_start..start]
            .copy_from_slice([len, crc].map(u32::to_le_bytes).as_flattened());
        self.frame_start = self.pending.len();
        let segment_is_full = self.written + self.pending.len() as u64 >= self.segment_bytes;
        if segment_is_full || self.pending.len() >= CACHED_WRITE_BYTES {
            self.write(segment_is_full)
        } else {
            Ok(())
        }
    }

    fn write(&mut self, ends_segment: bool) -> Result<()> {
        let Some(spill) = self.spill else { return Ok(()) };
        let left = if ends_segment { 0 } else { self.pending.len() % CACHED_WRITE_BYTES };
        let bytes = self.pending.len() - left;
        if bytes > 0 {
            spill.reserve(bytes as u64)?;
            let file = match self.file.take() {
                Some(file) => file,
                None => spill.create(&self.run.name(self.run.segments.len()))?,
            };
            self.file.insert(file).write_at(&self.pending[..bytes], self.written)?;
            self.written += bytes as u64;
            self.pending.drain(..bytes);
            self.frame_start = left;
        }
        if ends_segment && self.file.take().is_some() {
            self.run.segments.push(std::mem::take(&mut self.written));
        }
        Ok(())
    }
}
