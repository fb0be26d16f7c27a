//! The shared texts that do not fit in memory, in small blocks in a file with no name.
//!
//! Cells mostly use them in the order in which they were written, so a few cached blocks serve nearly every
//! lookup.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use crate::error::{Cause, Error, ErrorKind, Fault};
use crate::input::Defect;
use crate::input::Opening;

const BLOCK_BYTES: usize = 4096;
const CACHED_BLOCKS: usize = 8;
const SPARING: &str = "A workbook's texts go there if they pass an eighth of --memory: raising that, or saving the sheet as CSV, helps too.";

/// The texts of a block, one after the other.
#[derive(Default)]
struct List {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl List {
    fn get(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends.get(index)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.bytes.get(start as usize..end as usize)
    }
}

/// Where a [`List`] lies in the file: its bytes, then its ends.
struct Block {
    first_index: usize,
    offset: u64,
    bytes: u32,
    count: u32,
    checksum: u32,
}

pub(super) struct Scratch {
    file: File,
    folder: PathBuf,
    blocks: Vec<Block>,
    /// How many texts and bytes the blocks hold.
    count: usize,
    pub bytes: u64,
    /// The texts of the next block.
    unwritten: List,
}

/// The blocks that one thread has used last.
#[derive(Default)]
pub(in crate::input) struct TextCache {
    /// With their numbers, the latest first.
    blocks: Vec<(usize, List)>,
}

impl TextCache {
    /// The next chunk may be of another workbook.
    pub(super) fn forget(&mut self) {
        self.blocks.iter_mut().for_each(|(number, _)| *number = usize::MAX);
    }
}

/// Lets the error of the file pass through code that reads the input.
fn failed(action: &str, folder: &Path, error: &io::Error) -> io::Error {
    let error = Error::io(action, folder, error);
    io::Error::other(if error.cause().is_full_disk() { error.and(SPARING) } else { error })
}

impl Scratch {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        let file = made.and_then(|()| tempfile::tempfile_in(folder));
        let file = file.map_err(|error| failed("create a file in", folder, &error))?;
        let (blocks, count, bytes, unwritten) = Default::default();
        Ok(Self { file, folder: folder.into(), blocks, count, bytes, unwritten })
    }

    /// After the last text comes [`Self::write_block`].
    pub fn push(&mut self, text: &str, opening: &Opening<'_>) -> io::Result<()> {
        if self.unwritten.bytes.len() + size_of_val(&self.unwritten.ends[..]) >= BLOCK_BYTES {
            self.write_block(opening)?;
        }
        self.unwritten.bytes.extend_from_slice(text.as_bytes());
        self.unwritten.ends.push(self.unwritten.bytes.len() as u32);
        Ok(())
    }

    pub fn write_block(&mut self, opening: &Opening<'_>) -> io::Result<()> {
        if size_of_val(&self.blocks[..]) > opening.memory / 4 {
            let cure = "raise --memory, or save the sheet as CSV";
            return Err(Defect::new(
                Fault::MEMORY,
                "the workbook has too much text for the memory given",
                cure,
            )
            .into());
        }
        let List { bytes, ends } = &mut self.unwritten;
        let (text_bytes, count) = (bytes.len() as u32, ends.len() as u32);
        bytes.extend_from_slice(bytemuck::cast_slice(ends));
        let (first_index, offset, checksum) = (self.count, self.bytes, crc32fast::hash(bytes));
        (self.count, self.bytes) = (first_index + ends.len(), offset + bytes.len() as u64);
        if let Some(cap) = opening.scratch_cap.filter(|&cap| self.bytes > cap) {
            let message = format!(
                "a workbook needs more than the {cap} bytes that --disk leaves in the work folder: raise it"
            );
            return Err(io::Error::other(
                Error::new(ErrorKind::Machine, Cause::OverCap, message).and(SPARING),
            ));
        }
        self.file
            .write_all_at(bytes, offset)
            .map_err(|error| failed("write a file in", &self.folder, &error))?;
        self.blocks.push(Block { first_index, offset, bytes: text_bytes, count, checksum });
        bytes.clear();
        ends.clear();
        Ok(())
    }

    /// `index` counts from the first text in the file.
    pub fn get<'a>(&self, index: usize, cache: &'a mut TextCache) -> io::Result<Option<&'a str>> {
        let holds = |number: usize| {
            self.blocks
                .get(number)
                .is_some_and(|block| index.wrapping_sub(block.first_index) < block.count as usize)
        };
        let cached = &mut cache.blocks;
        if let Some(place) = cached.iter().position(|(number, _)| holds(*number)) {
            cached[..=place].rotate_right(1);
        } else {
            let number = self.blocks.partition_point(|block| block.first_index <= index).saturating_sub(1);
            cached.resize_with(CACHED_BLOCKS, || (usize::MAX, List::default()));
            cached.rotate_right(1);
            cached[0].0 = usize::MAX;
            self.load(&self.blocks[number], &mut cached[0].1)?;
            cached[0].0 = number;
        }
        let (number, list) = &cached[0];
        Ok(list
            .get(index - self.blocks[*number].first_index)
            .and_then(|text| simdutf8::basic::from_utf8(text).ok()))
    }

    fn load(&self, block: &Block, list: &mut List) -> io::Result<()> {
        list.bytes.resize(block.bytes as usize + 4 * block.count as usize, 0);
        let read = self.file.read_exact_at(&mut list.bytes, block.offset);
        read.map_err(|error| failed("read a file in", &self.folder, &error))?;
        if crc32fast::hash(&list.bytes) != block.checksum {
            return Err(io::Error::other(Error::damage(
                &self.folder,
                "a file of texts in it fails its checksum",
            )));
        }
        list.ends.clear();
        list.ends.extend(
            list.bytes[block.bytes as usize..].as_chunks().0.iter().map(|end| u32::from_ne_bytes(*end)),
        );
        Ok(())
    }
}
