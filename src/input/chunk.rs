//! A run of whole rows, and the buffers that one worker reuses to decode it.

use std::io::Write;
use std::ops::Range;

use super::{CellKind, Defect, Row};

/// The size that chunks aim at: large enough to hide a lock, small enough to stay in a core's cache.
pub(crate) const CHUNK_BYTES: usize = 256 << 10;
/// The most rows in a chunk.
pub(crate) const CHUNK_ROWS: usize = 4096;

/// Whole rows as they stand in their file, after decompression and conversion to UTF-8.
#[derive(Default)]
pub(crate) struct Chunk {
    /// Never shrinks, so that reading into it needs no zeroing. Padding follows `length`.
    pub(super) buffer: Vec<u8>,
    pub(super) length: usize,
    /// Where each row ends in `buffer`.
    pub(super) ends: Vec<u32>,
    pub(super) lines: Range<u64>,
    /// Whether only empty rows follow in the file.
    pub is_last: bool,
    /// The cells of a row that is borrowed from `buffer`.
    pub(super) spans: Vec<(u32, u32)>,
    pub(super) kinds: Vec<CellKind>,
    pub(super) cells: Cells,
    pub(super) texts: super::xlsx::TextCache,
}

impl Chunk {
    /// Equal bytes mean equal rows: they cover the line numbers, the header and a workbook's texts too.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length + Row::PADDING]
    }

    /// Covers the lines of all its rows.
    pub fn lines(&self) -> Range<u64> {
        self.lines.clone()
    }

    /// Keeps the first `length` bytes, and pads them.
    pub(super) fn truncate(&mut self, length: usize) {
        self.length = length;
        self.reserve(length);
        self.buffer[length..length + Row::PADDING].fill(b' ');
    }

    /// Writes into the padding what else its rows depend on.
    pub(super) fn seal(&mut self, context: u128) {
        let mut padding = &mut self.buffer[self.length..][..Row::PADDING];
        let written = write!(padding, "{context:032x} {} {}", self.lines.start, self.is_last);
        written.expect("the padding has room for it");
    }

    /// Makes room for `length` bytes, a line end and the padding.
    pub(super) fn reserve(&mut self, length: usize) {
        let needed = length + 2 + Row::PADDING;
        if self.buffer.len() < needed {
            self.buffer.reserve_exact(needed - self.buffer.len());
            self.buffer.resize(needed, 0);
        }
    }
}

/// Checks text that starts on `first_line`.
pub(super) fn as_utf8(bytes: &[u8], first_line: u64) -> Result<&str, (u64, Defect)> {
    simdutf8::compat::from_utf8(bytes).map_err(|error| {
        let (good, bad) = bytes.split_at(error.valid_up_to());
        let line_start = memchr::memrchr2(b'\n', b'\r', good).map_or(0, |end| end + 1);
        let shown = &bytes[line_start.max(good.len().saturating_sub(20))..=good.len()];
        let defect = Defect::new(
            "encoding",
            format!("the byte 0x{:02X} is not UTF-8", bad[0]),
            "name the file's encoding, as in --encoding windows-1252, or save it as UTF-8",
        );
        (first_line + super::lines::count(good), defect.showing(shown))
    })
}

/// The cells of a row that cannot be borrowed from its chunk as they stand.
#[derive(Default)]
pub(super) struct Cells {
    pub text: String,
    pub spans: Vec<(u32, u32)>,
    pub kinds: Vec<CellKind>,
}

impl Cells {
    pub fn clear(&mut self) {
        self.text.clear();
        self.spans.clear();
        self.kinds.clear();
    }

    /// Adds a cell of the text that `write` appends.
    pub fn push(&mut self, write: impl FnOnce(&mut String)) {
        let start = self.text.len() as u32;
        write(&mut self.text);
        self.spans.push((start, self.text.len() as u32));
    }

    /// Sets a cell of any column to the text that `write` appends, and to the kind that it gives.
    pub fn set<E>(
        &mut self,
        column: usize,
        write: impl FnOnce(&mut String) -> Result<CellKind, E>,
    ) -> Result<(), E> {
        let start = self.text.len();
        let kind = write(&mut self.text)?;
        if self.text.len() > start {
            self.spans.resize(self.spans.len().max(column + 1), (0, 0));
            self.kinds.resize(self.spans.len(), CellKind::Text);
            (self.spans[column], self.kinds[column]) = ((start as u32, self.text.len() as u32), kind);
        }
        Ok(())
    }

    pub fn cell(&self, column: usize) -> &str {
        self.spans.get(column).map_or("", |&(start, end)| &self.text[start as usize..end as usize])
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.spans.len()).map(|column| self.cell(column))
    }

    /// Drops the cells beyond `columns`, unless one of them holds something.
    pub fn trim_to(&mut self, columns: usize) -> Option<Defect> {
        let Some(stray) = (columns..self.spans.len()).find(|&column| !self.cell(column).trim().is_empty())
        else {
            self.spans.truncate(columns);
            return None;
        };
        let problem = format!("cell {} has no header above it", stray + 1);
        let defect = Defect::new("cell_count", problem, "give its column a header, or empty the cell");
        Some(defect.showing(self.cell(stray).as_bytes()))
    }

    /// Pads the text, and adds empty cells up to `columns`.
    pub fn finish<'a>(&'a mut self, line: u64, columns: usize, defect: Option<&'a Defect>) -> Row<'a> {
        const PADDING: &str = match str::from_utf8(&[b' '; Row::PADDING]) {
            Ok(spaces) => spaces,
            Err(_) => unreachable!(),
        };
        self.text.push_str(PADDING);
        self.spans.resize(self.spans.len().max(columns), (0, 0));
        Row { line, text: &self.text, spans: &self.spans, kinds: &self.kinds, defect, is_last: false }
    }
}
