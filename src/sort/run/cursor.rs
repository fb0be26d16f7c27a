//! Reads a run piece by piece, and checks each frame.

mod seek;

use std::cmp::Ordering;

use super::{COMPRESSED, HEADER, Run};
use crate::error::{Error, Result};
use crate::sort::bucket::prefetch_record;
use crate::sort::piece::{Piece, PieceAt, first_line};
use crate::sort::{Spill, padded_start};

/// What the cursors of one merge share.
#[derive(Default)]
pub(in crate::sort) struct Unpacker {
    decompressor: Option<zstd::bulk::Decompressor<'static>>,
    packed: Vec<u8>,
}

/// Stands on one piece of a run. It keeps no file open, so a merge needs one descriptor in all.
pub(in crate::sort) struct Cursor {
    run: Run,
    segment: usize,
    /// Where the next frame starts, and its header, which is read along with the frame before.
    offset: u64,
    header: [u8; HEADER],
    frame: Vec<u8>,
    frame_len: usize,
    at: PieceAt,
    /// The start of the head, which settles most comparisons without a look at the frame.
    words: [u128; 2],
}

impl Cursor {
    /// Call [`Cursor::advance`] to reach the first piece.
    pub fn new(run: Run) -> Self {
        let (header, frame, at) = Default::default();
        Self { run, segment: 0, offset: 0, header, frame, frame_len: 0, at, words: [0; 2] }
    }

    #[inline]
    pub fn head(&self) -> &[u8] {
        &self.frame[self.at.head.clone()]
    }

    #[inline]
    pub fn line(&self) -> u32 {
        first_line(&self.frame[self.at.records.start..])
    }

    #[inline]
    pub fn piece(&self) -> Piece<'_> {
        let PieceAt { key_len, group, count, .. } = self.at;
        Piece { head: self.head(), key_len, group, count, records: &self.frame[self.at.records.clone()] }
    }

    /// The files from the current piece on.
    pub fn rest(&self) -> Run {
        let segments = self.run.segments[self.segment..].to_vec();
        Run { first_segment: self.run.first_segment + self.segment as u32, segments, ..self.run.clone() }
    }

    /// Moves past `count` records of the piece. Returns false at the end of the run.
    pub fn advance(&mut self, count: u64, spill: &Spill, unpacker: &mut Unpacker) -> Result<bool> {
        if count < self.at.count {
            self.at.records.start += self.piece().first(count).records.len();
            self.at.count -= count;
            return Ok(true);
        }
        let mut next = self.at.records.end;
        if next == self.frame_len {
            if self.offset == self.run.segments[self.segment] {
                (self.segment, self.offset) = (self.segment + 1, 0);
                if self.segment == self.run.segments.len() {
                    return Ok(false);
                }
            }
            self.load_frame(spill, unpacker)?;
            next = 0;
        }
        self.at.decode(&self.frame[..self.frame_len], next);
        // With many runs, a frame has left the cache by its next turn.
        prefetch_record(self.frame.as_ptr().wrapping_add(self.at.records.end));
        self.words =
            bytemuck::cast::<_, [[u8; 16]; 2]>(padded_start::<32>(self.head())).map(u128::from_be_bytes);
        Ok(true)
    }

    fn load_frame(&mut self, spill: &Spill, unpacker: &mut Unpacker) -> Result<()> {
        let (run, offset) = (&self.run, self.offset);
        let name = run.name(self.segment);
        let damaged =
            || Error::damage(&spill.dir().join(&name), format!("a checksum fails at byte {offset}"));
        let file = if run.is_in_memory() { None } else { Some(spill.open(&name)?) };
        let read = |buffer: &mut [u8], offset: u64| match (&file, &run.held) {
            (Some(file), _) => file.read_at(buffer, offset),
            (None, held) => {
                buffer.copy_from_slice(
                    &held.as_ref().expect("it is in memory")[offset as usize..][..buffer.len()],
                );
                Ok(())
            }
        };
        if offset == 0 {
            read(&mut self.header, 0)?;
        }
        let header = u64::from_le_bytes(self.header);
        let (flagged_len, crc) = (header as u32, (header >> 32) as u32);
        let len = (flagged_len & !COMPRESSED) as usize;
        let end = offset + (HEADER + len) as u64;
        if len > run.largest_frame || end > run.segments[self.segment] {
            return Err(damaged());
        }
        self.frame.resize(run.largest_frame + HEADER, 0);
        let stored = if flagged_len & COMPRESSED == 0 {
            &mut self.frame
        } else {
            unpacker.packed.resize(len + HEADER, 0);
            &mut unpacker.packed
        };
        let next_header = if end < run.segments[self.segment] { HEADER } else { 0 };
        read(&mut stored[..len + next_header], offset + HEADER as u64)?;
        self.header.copy_from_slice(&stored[len..len + HEADER]);
        if run.checksum(self.segment, offset, flagged_len, &stored[..len]) != crc {
            return Err(damaged());
        }
        self.frame_len = len;
        if flagged_len & COMPRESSED != 0 {
            let decompressor = unpacker.decompressor.get_or_insert_default();
            let unpacked = decompressor.decompress_to_buffer(&unpacker.packed[..len], &mut self.frame[..]);
            self.frame_len = unpacked.map_err(|_| damaged())?;
        }
        self.offset = end;
        Ok(())
    }
}

/// The cursor with the least head is the greatest, as a heap wants it.
impl Ord for Cursor {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let ([a, b], [c, d]) = (self.words, other.words);
        if (a == c) & (b == d) {
            return other.head().cmp(self.head());
        }
        // Which is less is pure chance, so it is found without a branch.
        if (c < a) | (c == a) & (d < b) { Ordering::Less } else { Ordering::Greater }
    }
}

impl PartialOrd for Cursor {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.words == other.words && self.head() == other.head()
    }
}

impl Eq for Cursor {}
