//! One row of any source, borrowed from the buffers of its chunk.

use super::Defect;
use crate::error::Fault;

/// What a source knows about a cell beyond its text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum CellKind {
    /// Text as a person or a program wrote it, in any local style.
    #[default]
    Text,
    /// A typed number, written with a decimal point and neither grouping nor exponent.
    Number,
    /// Such a number, whose format shows this currency code or symbol: UTF-8, filled up with spaces.
    Money([u8; 3]),
    /// A typed whole number with more digits than a spreadsheet keeps: useless as an id.
    RoundedNumber,
    /// A typed date, written `YYYY-MM-DD`, with `THH:MM:SS` if it has a time of day.
    Date,
    /// No value at all: a formula's error such as `#REF!`, or a nested JSON value.
    Unusable,
}

impl CellKind {
    /// The currency that the cell's format shows, or nothing.
    pub fn sign(&self) -> &str {
        match self {
            Self::Money(sign) => str::from_utf8(sign).unwrap_or_default().trim_end(),
            _ => "",
        }
    }
}

/// A row that is not empty. It has at least one cell for each column, even if it has a defect.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row<'a> {
    /// The line of its file on which it starts, or its row in a sheet; the first is 1.
    pub line: u64,
    /// Holds every cell, and [`Row::PADDING`] more bytes after the end of any.
    pub text: &'a str,
    /// Where each cell starts and ends in `text`, without its quotes.
    pub spans: &'a [(u32, u32)],
    /// Empty where all cells are text.
    pub kinds: &'a [CellKind],
    pub defect: Option<&'a Defect>,
    /// Whether only empty rows follow in its file, so that it may be a row of totals.
    pub is_last: bool,
}

impl<'a> Row<'a> {
    /// Lets a check load a whole vector from a cell's start without a bounds dance.
    pub const PADDING: usize = 64;

    #[inline]
    pub fn cell(&self, column: usize) -> &'a str {
        let (start, end) = self.spans[column];
        &self.text[start as usize..end as usize]
    }

    #[inline]
    pub fn kind(&self, column: usize) -> CellKind {
        self.kinds.get(column).copied().unwrap_or_default()
    }

    /// The fault of a row that its source could not read whole.
    pub fn fault(&self, file: &str, columns: &[String]) -> Option<Fault> {
        self.defect.map(|defect| defect.clone().into_fault(file, self.line, columns))
    }

    pub fn cells(&self) -> impl Iterator<Item = &'a str> {
        let row = *self;
        (0..row.spans.len()).map(move |column| row.cell(column))
    }
}

/// A row and where it stands in a job.
#[derive(Clone, Copy)]
pub(crate) struct Placed<'a> {
    /// The number of its file among the job's inputs.
    pub input: usize,
    /// Counted through all inputs.
    pub line: u32,
    pub row: &'a Row<'a>,
}

/// A row that owns its cells: a file's sample, or a payment read back from a document.
#[derive(Clone, Debug, Default)]
pub(crate) struct OwnedRow {
    line: u64,
    text: String,
    spans: Vec<(u32, u32)>,
    kinds: Vec<CellKind>,
    is_last: bool,
}

impl From<&Row<'_>> for OwnedRow {
    fn from(row: &Row<'_>) -> Self {
        let bytes = row.cells().map(str::len).sum::<usize>() + Row::PADDING;
        let mut owned = Self { text: String::with_capacity(bytes), ..Self::default() };
        owned.fill(row.line, row.cells().enumerate().map(|(column, cell)| (cell, row.kind(column))));
        Self { is_last: row.is_last, ..owned }
    }
}

impl OwnedRow {
    /// Replaces the content, keeping the buffers.
    pub fn fill<'c>(&mut self, line: u64, cells: impl IntoIterator<Item = (&'c str, CellKind)>) {
        self.line = line;
        self.is_last = false;
        self.text.clear();
        self.spans.clear();
        self.kinds.clear();
        for (cell, kind) in cells {
            let start = self.text.len() as u32;
            self.text.push_str(cell);
            self.spans.push((start, self.text.len() as u32));
            self.kinds.push(kind);
        }
        self.text.extend(std::iter::repeat_n(' ', Row::PADDING));
    }

    pub fn row(&self) -> Row<'_> {
        let Self { line, text, spans, kinds, is_last } = self;
        Row { line: *line, text, spans, kinds, defect: None, is_last: *is_last }
    }
}
