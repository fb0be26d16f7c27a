//! Each test writes a file and reads it as a job would.

mod csv;
mod json;
mod text;
mod xlsx;

use super::chunk::CHUNK_ROWS;
use super::*;
use crate::error::{ErrorKind, Fault, Result};
use crate::settings::{Format, Settings};

const KNOWN_HEADERS: [&str; 4] = ["id", "name", "iban", "amount"];

/// How a test opens its file.
#[derive(Clone)]
struct Reader {
    settings: Settings,
    chunk_bytes: usize,
    memory: usize,
}

#[derive(Clone, Debug, PartialEq)]
struct ReadRow {
    line: u64,
    cells: Vec<String>,
    kinds: Vec<CellKind>,
    defect: Option<Defect>,
}

#[derive(Debug, PartialEq)]
struct Table {
    columns: Vec<String>,
    dialect: Dialect,
    rows: Vec<ReadRow>,
}

impl Table {
    /// Each row as `line: cell|cell`, with `!kind` after a defective one.
    fn shown(&self) -> Vec<String> {
        let show = |row: &ReadRow| {
            let defect = row.defect.as_ref().map(|defect| format!(" !{}", defect.kind())).unwrap_or_default();
            format!("{}: {}{defect}", row.line, row.cells.join("|"))
        };
        self.rows.iter().map(show).collect()
    }
}

impl Reader {
    fn new() -> Self {
        Self { settings: Settings::default(), chunk_bytes: CHUNK_BYTES, memory: 8 << 20 }
    }

    fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let mut reader = Self::new();
        change(&mut reader.settings);
        reader
    }

    fn chunks_of(&self, chunk_bytes: usize) -> Self {
        Self { chunk_bytes, ..self.clone() }
    }

    fn read(&self, content: impl AsRef<[u8]>) -> Result<Table> {
        self.with_source(content.as_ref(), read_all)
    }

    /// The bytes of all chunks, which a job hashes.
    fn identity(&self, content: impl AsRef<[u8]>) -> Vec<u8> {
        let (mut chunk, mut bytes) = (Chunk::default(), Vec::new());
        let gathered = self.with_source(content.as_ref(), |mut source| {
            while source.next_chunk(&mut chunk)? {
                bytes.extend_from_slice(chunk.bytes());
            }
            Ok(bytes)
        });
        gathered.unwrap()
    }

    fn with_source<T>(&self, content: &[u8], then: impl FnOnce(Source) -> Result<T>) -> Result<T> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("input");
        std::fs::write(&path, content).unwrap();
        let opening = Opening {
            settings: &self.settings,
            memory: self.memory,
            scratch: &folder.path().join("scratch"),
            scratch_cap: None,
            chunk_bytes: self.chunk_bytes,
            is_known_header: &|cell| KNOWN_HEADERS.contains(&cell),
        };
        then(Source::open(&path, "input", &opening)?)
    }

    /// Reads with chunks of many sizes, which must all agree.
    fn table(&self, content: impl AsRef<[u8]>) -> Table {
        let table = self.read(&content).unwrap();
        for chunk_bytes in [1, 7, 64, 200] {
            assert_eq!(self.chunks_of(chunk_bytes).read(&content).unwrap(), table);
        }
        table
    }

    /// The fault that stops the file.
    fn fault(&self, content: impl AsRef<[u8]>) -> Fault {
        let error = self.read(&content).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Data, "{error}");
        assert_eq!(self.chunks_of(16).read(&content).unwrap_err().faults(), error.faults());
        error.faults().first[0].clone()
    }

    fn stops(&self, content: impl AsRef<[u8]>) -> (u64, String) {
        let fault = self.fault(content);
        (fault.line, fault.kind)
    }
}

/// Also checks what every source promises.
fn read_all(mut source: Source) -> Result<Table> {
    let (decoder, columns) = (source.decoder(), source.columns().to_vec());
    let (mut chunk, mut rows, mut last_flags, mut next_line) = (Chunk::default(), Vec::new(), Vec::new(), 0);
    while source.next_chunk(&mut chunk)? {
        let (lines, before) = (chunk.lines(), rows.len());
        assert!(lines.start >= next_line && !chunk.bytes().is_empty());
        next_line = lines.end;
        decoder.decode(&mut chunk, |row| {
            assert!(lines.contains(&row.line));
            assert!(
                row.spans.len() == columns.len() || row.defect.is_some() && row.spans.len() > columns.len()
            );
            assert!(row.spans.iter().all(|span| span.1 as usize + Row::PADDING <= row.text.len()));
            last_flags.push(row.is_last);
            rows.push(ReadRow::from(row));
            Ok(())
        })?;
        assert!(rows.len() - before <= CHUNK_ROWS);
    }
    assert!(!source.next_chunk(&mut chunk)?);
    assert!(last_flags.iter().rev().enumerate().all(|(from_end, &is_last)| is_last == (from_end == 0)));
    let good = rows.iter().filter(|row| row.defect.is_none());
    assert!(source.sample().iter().zip(good).all(|(sampled, row)| ReadRow::from(&sampled.row()) == *row));
    Ok(Table { columns, dialect: source.dialect(), rows })
}

impl From<&Row<'_>> for ReadRow {
    fn from(row: &Row<'_>) -> Self {
        let kinds = (0..row.spans.len()).map(|column| row.kind(column)).collect();
        Self {
            line: row.line,
            cells: row.cells().map(String::from).collect(),
            kinds,
            defect: row.defect.cloned(),
        }
    }
}

/// Up to `most` pieces in a row.
fn random_text(random: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

/// Changes, drops, repeats or inserts a few bytes.
fn mutated(random: &mut fastrand::Rng, text: &str, pieces: &[&str]) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let range = start..bytes.len().min(start + random.usize(..6));
        let new = match random.u8(..8) {
            0 => vec![random.u8(..)],
            1 => bytes[range.clone()].repeat(2),
            _ => random_text(random, pieces, 1).into_bytes(),
        };
        bytes.splice(range, new);
    }
    bytes
}
