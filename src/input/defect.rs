//! Why text cannot be read as a row: a wrong number of cells, a stray quote, a damaged file.

use super::{MAX_COLUMNS, MAX_ROW_BYTES};
use crate::error::{Error, Fault, Flaw, Words};

/// A flaw and the text that shows it. It goes with its row, or becomes an [`Error`] if it spoils the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Defect(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    flaw: Flaw,
    column: Option<usize>,
    value: String,
}

impl Defect {
    pub fn new(kind: &'static str, problem: impl Into<Words>, cure: impl Into<Words>) -> Self {
        Self(Box::new(Details { flaw: Flaw::new(kind, problem, cure), column: None, value: String::new() }))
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

    pub fn in_column(mut self, column: Option<usize>) -> Self {
        self.0.column = column;
        self
    }

    pub fn kind(&self) -> &'static str {
        self.0.flaw.kind
    }

    pub fn into_fault(self, file: &str, line: u64, columns: &[String]) -> Fault {
        let Details { flaw, column, value } = *self.0;
        flaw.at(file, line, column.and_then(|column| columns.get(column)).map_or("", String::as_str), &value)
    }

    /// The error of a file that cannot be read on from `line`.
    pub fn at(self, file: &str, line: u64) -> Error {
        self.into_fault(file, line, &[]).into()
    }
}

/// A defect can travel through a chain of readers.
impl From<Defect> for std::io::Error {
    fn from(defect: Defect) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, defect)
    }
}

impl std::fmt::Display for Defect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.flaw.problem)
    }
}

impl std::error::Error for Defect {}
