//! The shared strings: every text of a workbook once, to which cells refer by index.
//!
//! The first texts stay in memory, and the most used are among them. The rest go to a scratch file in
//! small blocks. Cells mostly use those in the order in which they were written, so a few cached blocks
//! serve nearly every lookup.

use std::fs::{DirBuilder, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use quick_xml::Reader;
use quick_xml::events::Event;
use xxhash_rust::xxh3::Xxh3Default;

use super::xml::{self, Elements};
use crate::error::Error;
use crate::input::Opening;
use crate::input::flaw::Flaw;
use crate::input::stream::{BUFFER_BYTES, Stream};

/// A cell holds 32,767 characters at most.
const MAX_TEXT_BYTES: usize = 128 << 10;
const BLOCK_BYTES: usize = 4096;
const CACHED_BLOCKS: usize = 8;

/// Texts, one after the other.
#[derive(Default)]
struct List {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl List {
    fn push(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.ends.push(self.bytes.len() as u32);
    }

    fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }

    fn get(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends.get(index)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.bytes.get(start as usize..end as usize)
    }
}

/// Where a [`List`] lies in the scratch file: its bytes, then its ends.
struct Block {
    first_index: usize,
    offset: u64,
    bytes: u32,
    count: u32,
    checksum: u32,
}

#[derive(Default)]
pub(super) struct Texts {
    resident: String,
    /// Where each resident text starts, and where the last ends.
    bounds: Vec<u32>,
    scratch: Option<Scratch>,
}

struct Scratch {
    file: File,
    folder: PathBuf,
    blocks: Vec<Block>,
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

impl Texts {
    pub fn read(part: Stream, opening: &Opening<'_>, hasher: &mut Xxh3Default) -> io::Result<Self> {
        let mut elements = Elements::open(part, "sst", "si")?;
        let mut texts = Self { bounds: vec![0], ..Self::default() };
        let resident_bytes = (opening.memory / 2).min(1 << 31);
        let (mut text, mut escaped) = (String::new(), String::new());
        let mut spill: Option<Spill> = None;
        while let Some(element) = elements.current() {
            text.clear();
            parse(element, &mut escaped, &mut text)?;
            hasher.update(text.as_bytes());
            hasher.update(&[0xFF]);
            if spill.is_none() && texts.resident.len() + size_of_val(&texts.bounds[..]) < resident_bytes {
                texts.resident.push_str(&text);
                texts.bounds.push(texts.resident.len() as u32);
            } else {
                let spill = match &mut spill {
                    Some(spill) => spill,
                    None => spill.insert(Spill::new(opening.scratch, texts.bounds.len() - 1)?),
                };
                spill.push(&text)?;
                if size_of_val(&spill.blocks[..]) > opening.memory / 4 {
                    let cure = "raise --memory, or save the sheet as CSV";
                    return Err(Flaw::new(
                        crate::error::Fault::MEMORY,
                        "the workbook has too much text for the memory given",
                        cure,
                    )
                    .into());
                }
            }
            elements.advance()?;
        }
        Ok(Self { scratch: spill.map(Spill::finish).transpose()?, ..texts })
    }

    #[inline]
    pub fn get<'a>(&'a self, index: usize, cache: &'a mut TextCache) -> io::Result<&'a str> {
        if let Some(&[start, end, ..]) = self.bounds.get(index..) {
            return Ok(&self.resident[start as usize..end as usize]);
        }
        let text = self.scratch.as_ref().map(|scratch| scratch.get(index, cache)).transpose()?.flatten();
        text.ok_or_else(|| xml::damaged("a cell refers to a text that is missing"))
    }
}

fn parse(element: &[u8], escaped: &mut String, text: &mut String) -> io::Result<()> {
    let element = simdutf8::basic::from_utf8(element).map_err(xml::damaged)?;
    if let Some((simple, "</si>")) = element.strip_prefix("<si>").and_then(xml::simple_text) {
        xml::append_unescaped(simple, text);
    } else {
        let mut reader = Reader::from_str(element);
        escaped.clear();
        if let Event::Start(_) = reader.read_event().map_err(xml::from_xml)? {
            xml::append_rich_text(&mut reader, escaped)?;
        }
        // A text hidden here under another prefix would shift the index of all that follow.
        if !element[reader.buffer_position() as usize..].trim().is_empty() && !element.contains("extLst") {
            return Err(xml::damaged("something stands between two texts"));
        }
        xml::append_unescaped(escaped, text);
    }
    if text.len() > MAX_TEXT_BYTES {
        Err(xml::damaged("a text is longer than a cell can be"))
    } else {
        Ok(())
    }
}

/// Lets the error of a scratch file pass through code that reads the input.
fn failed(action: &str, folder: &Path, error: &io::Error) -> io::Error {
    io::Error::other(Error::io(action, folder, error))
}

impl Scratch {
    fn get<'a>(&self, index: usize, cache: &'a mut TextCache) -> io::Result<Option<&'a str>> {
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

/// Writes a [`Scratch`].
struct Spill {
    writer: BufWriter<File>,
    folder: PathBuf,
    blocks: Vec<Block>,
    /// The texts of the next block, and where that will start.
    list: List,
    first_index: usize,
    offset: u64,
}

impl Spill {
    fn new(folder: &Path, first_index: usize) -> io::Result<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        let file = made.and_then(|()| tempfile::tempfile_in(folder));
        let file = file.map_err(|error| failed("create a file in", folder, &error))?;
        let writer = BufWriter::with_capacity(BUFFER_BYTES, file);
        Ok(Self {
            writer,
            folder: folder.into(),
            blocks: Vec::new(),
            list: List::default(),
            first_index,
            offset: 0,
        })
    }

    fn push(&mut self, text: &str) -> io::Result<()> {
        if self.list.size() >= BLOCK_BYTES {
            self.write_block()?;
        }
        self.list.push(text);
        Ok(())
    }

    fn write_block(&mut self) -> io::Result<()> {
        let List { bytes, ends } = &mut self.list;
        let (text_bytes, count) = (bytes.len() as u32, ends.len() as u32);
        bytes.extend_from_slice(bytemuck::cast_slice(ends));
        self.writer.write_all(bytes).map_err(|error| failed("write a file in", &self.folder, &error))?;
        let (first_index, offset, checksum) = (self.first_index, self.offset, crc32fast::hash(bytes));
        self.blocks.push(Block { first_index, offset, bytes: text_bytes, count, checksum });
        self.first_index += ends.len();
        self.offset += bytes.len() as u64;
        bytes.clear();
        ends.clear();
        Ok(())
    }

    fn finish(mut self) -> io::Result<Scratch> {
        self.write_block()?;
        let file = self
            .writer
            .into_inner()
            .map_err(|error| failed("write a file in", &self.folder, error.error()))?;
        Ok(Scratch { file, folder: self.folder, blocks: self.blocks })
    }
}
