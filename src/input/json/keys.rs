//! The keys of a whole file. A key may first appear on the last line, so the file is read once for them.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use rayon::iter::{IntoParallelIterator, ParallelIterator};
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use super::plain::Parser;
use super::{Lines, flat};
use crate::error::Result;
use crate::input::Defect;
use crate::input::lines::{self, Cutter};
use crate::input::{CellKind, Chunk, MAX_ROW_BYTES};
use crate::vector::{self, BLOCK, Processor};

/// Every row costs time for each key of its file, and every thread holds them all.
const MAX_KEYS: usize = 4096;
/// More would only wait for the one that reads.
const MAX_THREADS: usize = 4;

/// The columns of a file.
#[derive(Default)]
pub(in crate::input) struct Keys {
    names: Vec<String>,
    columns: HashMap<Box<[u8]>, usize, Xxh3DefaultBuilder>,
    patterns: Vec<Option<Pattern>>,
    bytes: usize,
}

/// `"key":`, ready to be compared with a block.
pub(super) struct Pattern {
    pub bytes: [u8; BLOCK],
    pub mask: u64,
    pub length: usize,
}

impl Pattern {
    fn of(key: &str) -> Option<Self> {
        let (text, mut bytes) = (format!("\"{key}\":"), [0; BLOCK]);
        bytes.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
        let needs_escape = key.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..0x20));
        (!needs_escape).then(|| Self { bytes, mask: vector::first(text.len()), length: text.len() })
    }
}

/// Where one thread first saw a key. Sightings sort in the order of the file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Sighting {
    line: u64,
    place: usize,
    key: String,
}

impl Keys {
    /// The keys of all valid lines, in the order in which they first appear.
    pub fn gather(cutter: Cutter<Lines>, file: &str) -> Result<Self> {
        // Taken away at the first error, after which a cutter cannot go on.
        let cutter = Mutex::new(Some(cutter));
        let next_chunk = |chunk: &mut Chunk| {
            let mut cutter = cutter.lock().unwrap_or_else(PoisonError::into_inner);
            cutter
                .as_mut()
                .map_or(Ok(false), |cutter| cutter.next_chunk(chunk))
                .inspect_err(|_| *cutter = None)
        };
        let mut sightings = if rayon::current_thread_index().is_some() {
            let threads = (0..rayon::current_num_threads().min(MAX_THREADS)).into_par_iter();
            threads.map(|_| sight(next_chunk, file)).collect::<Result<Vec<_>>>()?.concat()
        } else {
            sight(next_chunk, file)?
        };
        sightings.sort_unstable();
        let mut keys = Self::default();
        for Sighting { line, key, .. } in &sightings {
            keys.add(key).map_err(|defect| defect.at(file, *line))?;
        }
        if keys.names.is_empty() {
            let cure = "write each object on one line, as jq -c does";
            return Err(Defect::new("json", "no line holds a whole JSON object with a key", cure).at(file, 1));
        }
        Ok(keys)
    }

    /// The keys that an earlier [`Keys::gather`] has found.
    pub fn known(names: &[String], file: &str) -> Result<Self> {
        let mut keys = Self::default();
        names.iter().try_for_each(|name| keys.add(name)).map_err(|defect| defect.at(file, 1))?;
        Ok(keys)
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub(super) fn column(&self, key: &[u8]) -> Option<usize> {
        self.columns.get(key).copied()
    }

    #[inline]
    pub(super) fn pattern(&self, column: usize) -> Option<&Pattern> {
        self.patterns.get(column)?.as_ref()
    }

    fn add(&mut self, key: &str) -> Result<(), Defect> {
        if self.column(key.as_bytes()).is_some() {
            return Ok(());
        }
        self.bytes += key.len();
        if self.names.len() == MAX_KEYS || self.bytes > MAX_ROW_BYTES / 4 {
            let problem = format!("the file has more than {MAX_KEYS} different keys, or very long ones");
            return Err(Defect::new("row_length", problem, "use the same few keys on every line"));
        }
        self.columns.insert(key.as_bytes().into(), self.names.len());
        self.patterns.push(Pattern::of(key));
        self.names.push(key.into());
        Ok(())
    }
}

/// One thread's share of [`Keys::gather`].
fn sight(next_chunk: impl Fn(&mut Chunk) -> Result<bool>, file: &str) -> Result<Vec<Sighting>> {
    let (mut keys, mut sightings) = (Keys::default(), Vec::new());
    let (mut chunk, mut parser, processor) = (Chunk::default(), Parser::default(), Processor::detect());
    while next_chunk(&mut chunk)? {
        let Chunk { buffer: text, ends, lines, spans, kinds, .. } = &mut chunk;
        for (line, (start, end)) in lines.clone().zip(lines::rows(text, ends)) {
            spans.resize(keys.names.len(), (0, 0));
            kinds.resize(keys.names.len(), CellKind::Text);
            if processor.run(flat::Split { text, start, end, keys: &keys, spans, kinds }).is_some() {
                continue;
            }
            // A bad line is reported when it is decoded, and its keys may be anything.
            let text = String::from_utf8_lossy(&text[start..end]);
            let mut new_keys = Vec::new();
            let parsed = parser.parse(&text, |key, _| {
                if keys.column(key.as_bytes()).is_none() && new_keys.len() <= MAX_KEYS {
                    new_keys.push(key.to_owned());
                }
            });
            for (place, key) in new_keys.into_iter().enumerate().filter(|_| parsed.is_ok()) {
                keys.add(&key).map_err(|defect| defect.at(file, line))?;
                sightings.push(Sighting { line, place, key });
            }
        }
    }
    Ok(sightings)
}
