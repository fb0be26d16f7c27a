//! What is wrong with a row or a file, before it is known where.

use super::{Defect, MAX_COLUMNS, MAX_ROW_BYTES};
use crate::error::{Error, Fault};

/// Becomes an [`Error`] if it spoils the file, or a [`Defect`] if it spoils one row.
#[derive(Debug)]
pub(super) struct Flaw(Box<Defect>);

impl Flaw {
    pub fn new(kind: &'static str, problem: impl Into<String>, cure: impl Into<String>) -> Self {
        let (problem, cure) = (problem.into(), cure.into());
        Self(Box::new(Defect { kind, column: None, value: String::new(), problem, cure }))
    }

    pub fn long_row() -> Self {
        let problem = format!("the row is longer than {} MiB", MAX_ROW_BYTES >> 20);
        Self::new("row_length", problem, "check that the file is a table, with one row on each line")
    }

    pub fn wide_row() -> Self {
        let problem = format!("there are more than {MAX_COLUMNS} columns");
        Self::new("row_length", problem, "export only the columns that are needed")
    }

    pub fn damaged(detail: impl std::fmt::Display) -> Self {
        let problem = format!("the file is damaged or cut short ({detail})");
        Self::new("damaged_file", problem, "copy or export it again")
    }

    pub fn no_header() -> Self {
        Self::new("no_header", "the file is empty", "give a table with a header and rows")
    }

    /// Shows the start of `text`, up to its first line break.
    pub fn showing(mut self, text: &[u8]) -> Self {
        let text = &text[..text.len().min(1024)];
        let end = memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len());
        self.0.value = String::from_utf8_lossy(&text[..end]).into_owned();
        self
    }

    pub fn of_row(self, column: Option<usize>) -> Defect {
        Defect { column, ..*self.0 }
    }

    pub fn at(self, file: &str, line: u64) -> Error {
        let Defect { kind, value, problem, cure, .. } = *self.0;
        Fault { file: file.into(), line, column: String::new(), value, kind: kind.into(), problem, cure }
            .into()
    }
}

/// A flaw can travel through a chain of readers.
impl From<Flaw> for std::io::Error {
    fn from(flaw: Flaw) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, flaw)
    }
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.problem)
    }
}

impl std::error::Error for Flaw {}
