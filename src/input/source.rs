//! Opens any input, and tells its kind by its content.

mod span;

use std::path::Path;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

pub(crate) use span::Span;

use super::Compression;
use super::csv::{Csv, Layout};
use super::file::InputFile;
use super::json::{self, Keys, Lines};
use super::lines::{Cutter, Found, after_break};
use super::text::Text;
use super::xlsx::{self, Sheet, SheetCutter, Table};
use super::{CHUNK_BYTES, Chunk, OwnedRow, Row, foreign};
use crate::error::Result;
use crate::settings::Settings;

const SAMPLE_ROWS: usize = 1000;
/// The same rows take more bytes as JSON or as a sheet's XML than as CSV, and should give the same sample.
const SAMPLE_CHUNKS: usize = 8;
/// Counts what the sample's rows take in memory.
const SAMPLE_BYTES: usize = 384 << 10;

/// What a source needs to know of its job.
#[derive(Clone, Copy)]
pub(crate) struct Opening<'a> {
    pub settings: &'a Settings,
    /// The bytes that a source may hold, for a zstd window or a workbook's texts: 8 MiB or more.
    pub memory: usize,
    /// A private folder for what does not fit in `memory`; it is made when needed.
    pub scratch: &'a Path,
    /// What `--disk` leaves for that.
    pub scratch_cap: Option<u64>,
    /// [`CHUNK_BYTES`], except in tests.
    pub chunk_bytes: usize,
    /// Whether a cell is a header that the job looks for.
    pub is_known_header: &'a (dyn Fn(&str) -> bool + Sync),
}

/// The kind of file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Csv,
    JsonLines,
    Workbook,
}

/// What was found out about a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub kind: Kind,
    /// Of a CSV file.
    pub delimiter: Option<char>,
    /// The name of the text's encoding, unless that is UTF-8.
    pub encoding: Option<&'static str>,
    /// Whether the text is in gzip or zstd.
    pub compression: Option<Compression>,
    /// Of a workbook.
    pub sheet: Option<String>,
    /// The sheets that hold something and are not read.
    pub other_sheets: Vec<String>,
    /// The line or the sheet's row of the header; 0 for JSON Lines, which has none.
    pub header_line: u64,
    /// The rows above the header that hold something, and are passed over.
    pub title_rows: usize,
}

/// One input file.
pub(crate) struct Source {
    file: InputFile,
    columns: Vec<String>,
    sample: Vec<OwnedRow>,
    dialect: Dialect,
    decoder: Decoder,
    chunks: Chunks,
    /// Starts the chunks from the first row.
    cut: Box<dyn Fn() -> Result<Chunks> + Send + Sync>,
    /// A hash of all that gives the bytes of a chunk their meaning.
    context: u128,
    /// Of a text: the offset and the line of its first row.
    body: Option<(u64, u64)>,
    /// Whether the file has rows after those of this source.
    ends_early: bool,
    next_line: u64,
}

enum Chunks {
    Csv(Cutter<Csv>),
    Json(Cutter<Lines>),
    Sheet(Box<SheetCutter>),
}

impl Chunks {
    fn next(&mut self, chunk: &mut Chunk) -> Result<bool> {
        match self {
            Self::Csv(cutter) => cutter.next_chunk(chunk),
            Self::Json(cutter) => cutter.next_chunk(chunk),
            Self::Sheet(cutter) => cutter.next_chunk(chunk),
        }
    }
}

/// Turns the chunks of one source into rows.
#[derive(Clone)]
pub(crate) struct Decoder {
    file: Arc<str>,
    format: Format,
}

#[derive(Clone)]
enum Format {
    Csv(Csv),
    Json(Arc<Keys>),
    Sheet(Sheet),
}

impl Decoder {
    /// Calls `each` for every row that is not empty, in order, until it fails.
    pub fn decode(&self, chunk: &mut Chunk, each: impl FnMut(&Row<'_>) -> Result<()>) -> Result<()> {
        match &self.format {
            Format::Csv(csv) => csv.decode(&self.file, chunk, each),
            Format::Json(keys) => keys.decode(&self.file, chunk, each),
            Format::Sheet(sheet) => sheet.decode(chunk, each),
        }
    }

    /// Makes a chunk of another's last `count` rows, empty ones too. Their lines come out too low.
    pub fn copy_last_rows(&self, chunk: &Chunk, count: usize, copy: &mut Chunk) {
        let (before, last) = chunk.ends.split_at(chunk.ends.len().saturating_sub(count));
        let start = before.last().map_or(0, |&end| match self.format {
            Format::Sheet(_) => end as usize,
            _ => after_break(&chunk.buffer, (end & !Found::MARK) as usize),
        });
        let rows = &chunk.buffer[start..chunk.length];
        copy.truncate(rows.len());
        copy.buffer[..rows.len()].copy_from_slice(rows);
        copy.ends.clear();
        copy.ends.extend(last.iter().map(|end| end - start as u32));
        copy.lines = chunk.lines();
    }
}

impl Source {
    /// Opens a regular file, which messages call `name`.
    ///
    /// JSON Lines are read once here, for their keys: in parallel, if this is called in a rayon pool.
    pub fn open(path: &Path, name: &str, opening: &Opening<'_>) -> Result<Self> {
        Self::open_with_keys(path, name, opening, None)
    }

    /// Like [`Source::open`]; but if the file is JSON Lines and its `keys` are known, it is not read for them.
    pub fn open_with_keys(
        path: &Path,
        name: &str,
        opening: &Opening<'_>,
        keys: Option<&[String]>,
    ) -> Result<Self> {
        let file = InputFile::open(path, name)?;
        if xlsx::is_zip(&file)? {
            let Table { sheet, columns, dialect } = Table::find(&file, opening)?;
            return Self::start(
                &file,
                columns,
                dialect,
                Format::Sheet(sheet.clone()),
                opening,
                move |_, chunk_bytes| Ok(Chunks::Sheet(Box::new(SheetCutter::new(&sheet, chunk_bytes)?))),
            );
        }
        let (text, head) = Text::open(&file, opening)?;
        foreign::refuse(&head).map_err(|defect| defect.at(name, 1))?;
        let dialect =
            Dialect { encoding: text.encoding(), compression: text.compression, ..Dialect::default() };
        if json::is_json_lines(&head) {
            let cutter = move |file: &InputFile, chunk_bytes| {
                Ok(Cutter::new(file, text.from(0)?, Lines, 1, chunk_bytes))
            };
            let keys = match keys {
                Some(keys) => Keys::known(keys, name)?,
                None => Keys::gather(cutter(&file, CHUNK_BYTES)?, name)?,
            };
            let (columns, dialect) = (keys.names().to_vec(), Dialect { kind: Kind::JsonLines, ..dialect });
            let chunks = move |file: &InputFile, chunk_bytes| cutter(file, chunk_bytes).map(Chunks::Json);
            let source = Self::start(&file, columns, dialect, Format::Json(Arc::new(keys)), opening, chunks)?;
            return Ok(Self { body: Some((0, 1)), ..source });
        }
        let Layout { csv, columns, header_line, title_rows, body } = Layout::find(&head, name, opening)?;
        let dialect = Dialect { delimiter: Some(csv.delimiter.into()), header_line, title_rows, ..dialect };
        let source =
            Self::start(&file, columns, dialect, Format::Csv(csv), opening, move |file, chunk_bytes| {
                Ok(Chunks::Csv(Cutter::new(file, text.from(body.0)?, csv, body.1, chunk_bytes)))
            })?;
        Ok(Self { body: Some(body), ..source })
    }

    /// Reads the start of the rows for the sample, then starts over.
    fn start(
        file: &InputFile,
        columns: Vec<String>,
        dialect: Dialect,
        format: Format,
        opening: &Opening<'_>,
        chunks: impl Fn(&InputFile, usize) -> Result<Chunks> + Send + Sync + 'static,
    ) -> Result<Self> {
        let of_format = match &format {
            Format::Csv(csv) => u128::from(csv.delimiter) | (csv.width as u128) << 8,
            Format::Json(_) => 0,
            Format::Sheet(sheet) => sheet.fingerprint(),
        };
        let context = columns
            .iter()
            .fold(of_format, |hash, name| xxh3_128(&[&hash.to_le_bytes(), name.as_bytes()].concat()));
        let decoder = Decoder { file: file.name().into(), format };
        let sample = sample(chunks(file, CHUNK_BYTES)?, &decoder)?;
        let (whole, chunk_bytes) = (file.clone(), opening.chunk_bytes);
        let cut = Box::new(move || chunks(&whole, chunk_bytes));
        let (body, ends_early, next_line) = Default::default();
        Ok(Self {
            file: file.clone(),
            columns,
            sample,
            dialect,
            decoder,
            chunks: cut()?,
            cut,
            context,
            body,
            ends_early,
            next_line,
        })
    }

    /// The headers; for JSON Lines, the keys of the whole file in the order in which they first appear.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The first rows that have no defect. They come in chunks as well.
    pub fn sample(&self) -> &[OwnedRow] {
        &self.sample
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect.clone()
    }

    pub fn decoder(&self) -> Decoder {
        self.decoder.clone()
    }

    /// Fills `chunk` with the next rows, or gives `false` at the end. Where chunks end depends only on
    /// the content and on [`Opening::chunk_bytes`].
    pub fn next_chunk(&mut self, chunk: &mut Chunk) -> Result<bool> {
        let is_filled = self.chunks.next(chunk)?;
        if is_filled {
            chunk.is_last &= !self.ends_early;
            chunk.seal(self.context);
            self.next_line = chunk.lines.end;
        }
        Ok(is_filled)
    }

    /// Starts again at the first row of the whole file.
    pub fn rewind(&mut self) -> Result<()> {
        (self.chunks, self.ends_early, self.next_line) = ((self.cut)()?, false, 0);
        Ok(())
    }

    /// The bytes that it keeps in [`Opening::scratch`].
    pub fn scratch_bytes(&self) -> u64 {
        match &self.decoder.format {
            Format::Sheet(sheet) => sheet.scratch_bytes(),
            _ => 0,
        }
    }

    /// The line after all that was read. At the end of a text it does not depend on where chunks ended.
    pub fn next_line(&self) -> u64 {
        match &self.chunks {
            Chunks::Csv(cutter) => cutter.line(),
            Chunks::Json(cutter) => cutter.line(),
            Chunks::Sheet(_) => self.next_line,
        }
    }

    /// How far the file on disk has been read.
    pub fn bytes_read(&self) -> u64 {
        self.file.reached()
    }
}

fn sample(mut chunks: Chunks, decoder: &Decoder) -> Result<Vec<OwnedRow>> {
    let (mut chunk, mut rows, mut bytes) = (Chunk::default(), Vec::new(), 0);
    let has_room = |rows: &Vec<_>, bytes| rows.len() < SAMPLE_ROWS && bytes < SAMPLE_BYTES;
    for _ in 0..SAMPLE_CHUNKS {
        if !has_room(&rows, bytes) || !chunks.next(&mut chunk)? {
            break;
        }
        decoder.decode(&mut chunk, |row| {
            if row.defect.is_none() && has_room(&rows, bytes) {
                bytes += row.cells().map(str::len).sum::<usize>() + size_of_val(row.spans);
                rows.push(OwnedRow::from(row));
            }
            Ok(())
        })?;
    }
    Ok(rows)
}
