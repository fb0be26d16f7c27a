//! The rows below a sheet's header: cut into chunks, and decoded.

use std::io;
use std::sync::Arc;

use super::cells::{self, RowParser};
use super::package::Part;
use super::scratch::TextCache;
use super::workbook::Workbook;
use super::xml::Elements;
use crate::error::Result;
use crate::input::chunk::{CHUNK_ROWS, Cells, Chunk};
use crate::input::file::InputFile;
use crate::input::{Defect, MAX_ROW_BYTES, Row};

/// The table on one sheet.
#[derive(Clone)]
pub(in crate::input) struct Sheet {
    pub(super) file: InputFile,
    pub(super) workbook: Arc<Workbook>,
    pub(super) part: Part,
    pub(super) header_line: u64,
    pub(super) columns: usize,
    /// Whether cells to the right of the table are notes. A generic document must lose no cell.
    pub(super) ignores_notes: bool,
}

impl Sheet {
    pub fn fingerprint(&self) -> u128 {
        self.workbook.fingerprint
    }

    pub fn scratch_bytes(&self) -> u64 {
        self.workbook.texts.scratch_bytes()
    }

    pub fn decode(&self, chunk: &mut Chunk, mut each: impl FnMut(&Row<'_>) -> Result<()>) -> Result<()> {
        let Chunk { buffer, ends, lines, is_last, cells, texts, .. } = chunk;
        texts.forget();
        let mut parser = RowParser::new(&self.workbook, cells, texts);
        let xml_of = |row: usize| {
            &buffer[row.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[row] as usize]
        };
        let mut holds_something =
            |&row: &usize| !(parser.parse(xml_of(row)).is_ok() && self.is_empty(&parser));
        let last = is_last.then(|| (0..ends.len()).rfind(&mut holds_something)).flatten();
        let mut line = lines.start - 1;
        for row in 0..ends.len() {
            line = cells::row_number(xml_of(row), line).map_err(|error| self.file.error(error, line))?;
            let is_hidden = parser.parse(xml_of(row)).map_err(|error| self.file.error(error, line))?;
            if !self.is_empty(&parser) {
                let defect = self.defect(parser.cells, is_hidden);
                each(&Row {
                    is_last: last == Some(row),
                    ..parser.cells.finish(line, self.columns, defect.as_ref())
                })?;
            }
        }
        Ok(())
    }

    /// One stray cell beside the table is no payment. Several might be one that was pasted askew.
    fn is_empty(&self, row: &RowParser<'_>) -> bool {
        row.is_empty()
            || self.ignores_notes && row.cells.spans.len() > self.columns && {
                let mut filled = row.cells.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty());
                filled.next().is_some_and(|(column, _)| column >= self.columns) && filled.next().is_none()
            }
    }

    fn defect(&self, cells: &mut Cells, is_hidden: bool) -> Option<Defect> {
        if is_hidden {
            let cure = "show it (clear the filter) if it is meant, or delete it";
            return Some(Defect::new("hidden_row", "the row is hidden or filtered out", cure));
        }
        if self.ignores_notes && cells.iter().take(self.columns).any(|cell| !cell.trim().is_empty()) {
            cells.spans.truncate(self.columns);
        }
        cells.trim_to(self.columns)
    }
}

/// Steps through the XML of a sheet's rows.
pub(super) struct Rows {
    elements: Elements,
    /// The number of the current row, or of the last at the end.
    pub number: u64,
}

impl Rows {
    pub fn open(part: &Part) -> io::Result<Self> {
        let mut rows = Self { elements: Elements::open(part.open(), "sheetData", "row")?, number: 0 };
        rows.read_number()?;
        Ok(rows)
    }

    pub fn current(&self) -> Option<&[u8]> {
        self.elements.current()
    }

    pub fn advance(&mut self) -> io::Result<()> {
        self.elements.advance()?;
        self.read_number()
    }

    fn read_number(&mut self) -> io::Result<()> {
        if let Some(xml) = self.elements.current() {
            self.number = cells::row_number(xml, self.number)?;
        }
        Ok(())
    }
}

/// Fills chunks with the XML of whole rows.
pub(in crate::input) struct SheetCutter {
    sheet: Sheet,
    /// Stands at a row that is not empty, or at the end.
    rows: Rows,
    chunk_bytes: usize,
    cells: Cells,
    texts: TextCache,
}

impl SheetCutter {
    pub fn new(sheet: &Sheet, chunk_bytes: usize) -> Result<Self> {
        let rows = Rows::open(&sheet.part).map_err(|error| sheet.file.error(error, 1))?;
        let (chunk_bytes, cells, texts) =
            (chunk_bytes.clamp(1, MAX_ROW_BYTES), Cells::default(), TextCache::default());
        let mut cutter = Self { sheet: sheet.clone(), rows, chunk_bytes, cells, texts };
        cutter.find_next_row().map_err(|error| sheet.file.error(error, cutter.rows.number))?;
        Ok(cutter)
    }

    pub fn next_chunk(&mut self, chunk: &mut Chunk) -> Result<bool> {
        self.fill(chunk).map_err(|error| self.sheet.file.error(error, self.rows.number))
    }

    fn fill(&mut self, chunk: &mut Chunk) -> io::Result<bool> {
        chunk.ends.clear();
        chunk.lines.start = self.rows.number;
        let mut length = 0;
        while let Some(xml) = self.rows.current() {
            if chunk.ends.len() == CHUNK_ROWS || (length > 0 && length + xml.len() > self.chunk_bytes) {
                break;
            }
            chunk.reserve(self.chunk_bytes.max(xml.len()));
            chunk.buffer[length..][..xml.len()].copy_from_slice(xml);
            length += xml.len();
            chunk.ends.push(length as u32);
            chunk.lines.end = self.rows.number + 1;
            self.rows.advance()?;
        }
        chunk.truncate(length);
        self.find_next_row()?;
        chunk.is_last = self.rows.current().is_none();
        Ok(length > 0)
    }

    fn find_next_row(&mut self) -> io::Result<()> {
        let mut parser = RowParser::new(&self.sheet.workbook, &mut self.cells, &mut self.texts);
        while let Some(xml) = self.rows.current() {
            if self.rows.number > self.sheet.header_line {
                parser.parse(xml)?;
                if !self.sheet.is_empty(&parser) {
                    break;
                }
            }
            self.rows.advance()?;
        }
        Ok(())
    }
}
