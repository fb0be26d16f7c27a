//! Opens any input, and tells its kind by its content.

use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use super::csv::{Csv, Layout};
use super::flaw::Flaw;
use super::lines::{self, Cutter};
use super::stream::{InputFile, Stream};
use super::{CHUNK_BYTES, Chunk, OwnedRow, Row};
use crate::error::{Error, Result};
use crate::settings::Settings;

/// The header of a text file ends within this many bytes.
const HEAD_BYTES: usize = 256 << 10;
const SAMPLE_ROWS: usize = 1000;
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
}

enum Chunks {
    Csv(Cutter<Csv>),
}

impl Chunks {
    fn next(&mut self, chunk: &mut Chunk) -> Result<bool> {
        match self {
            Self::Csv(cutter) => cutter.next_chunk(chunk),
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
}

impl Decoder {
    /// Calls `each` for every row that is not empty, in order, until it fails.
    pub fn decode(&self, chunk: &mut Chunk, each: impl FnMut(&Row<'_>) -> Result<()>) -> Result<()> {
        match &self.format {
            Format::Csv(csv) => csv.decode(&self.file, chunk, each),
        }
    }
}

impl Source {
    /// Opens a regular file, which messages call `name`.
    pub fn open(path: &Path, name: &str, opening: &Opening<'_>) -> Result<Self> {
        let file = InputFile::open(path, name)?;
        let text = Text { file: &file, encoding: named_encoding(opening.settings)?, memory: opening.memory };
        let (head, encoding) = text.head()?;
        let dialect =
            Dialect { encoding: (encoding != UTF_8).then(|| encoding.name()), ..Dialect::default() };
        let Layout { csv, columns, header_line, title_rows, body } = Layout::find(&head, name, opening)?;
        let dialect = Dialect { delimiter: Some(csv.delimiter.into()), header_line, title_rows, ..dialect };
        Self::start(&file, columns, dialect, Format::Csv(csv), opening, |chunk_bytes| {
            Ok(Chunks::Csv(Cutter::new(&file, text.from(body.0)?, csv, body.1, chunk_bytes)))
        })
    }

    /// Reads the start of the rows for the sample, then starts over.
    fn start(
        file: &InputFile,
        columns: Vec<String>,
        dialect: Dialect,
        format: Format,
        opening: &Opening<'_>,
        chunks: impl Fn(usize) -> Result<Chunks>,
    ) -> Result<Self> {
        let decoder = Decoder { file: file.name().into(), format };
        let sample = sample(chunks(CHUNK_BYTES)?, &decoder)?;
        Ok(Self {
            file: file.clone(),
            columns,
            sample,
            dialect,
            decoder,
            chunks: chunks(opening.chunk_bytes)?,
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
        self.chunks.next(chunk)
    }

    /// How far the file on disk has been read.
    pub fn bytes_read(&self) -> u64 {
        self.file.reached()
    }
}

fn sample(mut chunks: Chunks, decoder: &Decoder) -> Result<Vec<OwnedRow>> {
    let (mut chunk, mut rows, mut bytes) = (Chunk::default(), Vec::new(), 0);
    if chunks.next(&mut chunk)? {
        decoder.decode(&mut chunk, |row| {
            if row.defect.is_none() && rows.len() < SAMPLE_ROWS && bytes < SAMPLE_BYTES {
                bytes += row.cells().map(str::len).sum::<usize>() + size_of_val(row.spans);
                rows.push(OwnedRow::from(row));
            }
            Ok(())
        })?;
    }
    Ok(rows)
}

fn named_encoding(settings: &Settings) -> Result<&'static Encoding> {
    let Some(label) = &settings.encoding else { return Ok(UTF_8) };
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        let known = "utf-8, utf-16le, windows-1252, windows-1250, iso-8859-15 or macintosh";
        Error::usage(format!("--encoding {label} is not known; use a name such as {known}"))
    })
}

/// A text file, which can be read more than once.
struct Text<'a> {
    file: &'a InputFile,
    encoding: &'static Encoding,
    memory: usize,
}

impl Text<'_> {
    /// Its UTF-8 from `offset` on.
    fn from(&self, offset: u64) -> Result<Stream> {
        let opened = Stream::text(self.file, self.encoding, self.memory);
        let skipped = opened.and_then(|(mut stream, _)| stream.skip(offset).map(|()| stream));
        skipped.map_err(|error| self.file.error(error, 1))
    }

    /// Its first whole lines, and the encoding that they were in.
    fn head(&self) -> Result<(Vec<u8>, &'static Encoding)> {
        let opened = Stream::text(self.file, self.encoding, self.memory);
        let (mut stream, encoding) = opened.map_err(|error| self.file.error(error, 1))?;
        let mut head = match stream.peek(HEAD_BYTES) {
            Ok(head) => head.to_vec(),
            Err(error) => return Err(self.file.error(error, 1 + lines::count(stream.ahead()))),
        };
        if head.len() < HEAD_BYTES {
            if !head.ends_with(b"\n") {
                head.push(b'\n');
            }
        } else {
            let end = memchr::memrchr2(b'\n', b'\r', &head[..head.len() - 1]);
            let end = end.ok_or_else(|| Flaw::long_row().showing(&head).at(self.file.name(), 1))?;
            head.truncate(lines::after_break(&head, end));
        }
        Ok((head, encoding))
    }
}
