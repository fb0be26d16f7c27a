//! What is wrong in an input: a [`Flaw`] becomes a [`Fault`] once its place is known.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Count, Printable};

pub(crate) type Words = Cow<'static, str>;

/// What is wrong, before it is known where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Flaw {
    pub kind: &'static str,
    pub problem: Words,
    pub cure: Words,
}

impl Flaw {
    #[cold]
    pub fn new(kind: &'static str, problem: impl Into<Words>, cure: impl Into<Words>) -> Self {
        Self { kind, problem: problem.into(), cure: cure.into() }
    }

    /// The flaw of a cell that holds no value at all.
    pub fn unusable_cell() -> Self {
        Self::new("cell", "this is a formula's error or a nested value", "put a plain value there")
    }

    pub fn at(self, file: &str, line: u64, column: &str, value: &str) -> Fault {
        self.over(Fault::default(), file, line, column, value)
    }

    /// As [`Flaw::at`], in the strings of an earlier fault.
    pub fn over(self, mut fault: Fault, file: &str, line: u64, column: &str, value: &str) -> Fault {
        file.clone_into(&mut fault.file);
        column.clone_into(&mut fault.column);
        value.clone_into(&mut fault.value);
        self.kind.clone_into(&mut fault.kind);
        (*self.problem).clone_into(&mut fault.problem);
        (*self.cure).clone_into(&mut fault.cure);
        Fault { line, ..fault }
    }
}

/// One thing that is wrong at one place of an input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    /// The input, as it was named.
    pub file: String,
    /// The line on which the row starts, or the row of a sheet; the first is 1.
    pub line: u64,
    /// The column's header, or empty if the whole row is meant. In a document, the element's XPath.
    pub column: String,
    /// What the cell holds.
    pub value: String,
    /// A fixed word to count and filter by, such as `iban` or `repeated_id`.
    pub kind: String,
    /// What is wrong.
    pub problem: String,
    /// How to put it right.
    pub cure: String,
}

impl Fault {
    /// The kind of a file that needs more `--memory`.
    pub(crate) const MEMORY: &str = "memory";
    /// A longer value is shown by its start.
    const SHOWN_CHARS: usize = 160;

    /// A hundred cells of a megabyte each would break the memory budget.
    pub(crate) fn shorten(&mut self) {
        self.value.truncate(self.value.floor_char_boundary(1024));
        self.value.shrink_to_fit();
    }

    /// Appends the fault without its file and line. Half the rows of a file may need this.
    pub(crate) fn write_reason(&self, text: &mut String) {
        if !self.column.is_empty() {
            text.extend([
                if self.column.starts_with("//") { "element " } else { "column " },
                &self.column,
                ": ",
            ]);
        }
        if !self.value.is_empty() {
            let (shown, more) = match self.value.char_indices().nth(Self::SHOWN_CHARS) {
                Some((end, _)) => (&self.value[..end], "..."),
                None => (&*self.value, ""),
            };
            text.extend(["\"", shown, more, "\": "]);
        }
        text.extend([&self.problem, "; ", &self.cure]);
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut reason = String::new();
        self.write_reason(&mut reason);
        write!(f, "{}, line {}: {}", Printable(&self.file), self.line, Printable(&reason))
    }
}

/// The first faults in input order, and a count of all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Faults {
    /// How many there are.
    pub total: u64,
    /// How many there are of each [`Fault::kind`].
    pub by_kind: BTreeMap<String, u64>,
    /// The first 100.
    pub first: Vec<Fault>,
}

impl Faults {
    pub(crate) const KEPT: usize = 100;

    /// Counts a fault that is not among the first.
    pub(crate) fn count(&mut self, kind: &str) {
        self.total += 1;
        match self.by_kind.get_mut(kind) {
            Some(count) => *count += 1,
            None => drop(self.by_kind.insert(kind.into(), 1)),
        }
    }

    /// Counts a fault, and keeps it if it is among the first. Callers add them in input order.
    pub(crate) fn add(&mut self, mut fault: Fault) {
        self.count(&fault.kind);
        if self.first.len() < Self::KEPT {
            fault.shorten();
            self.first.push(fault);
        }
    }

    /// Adds the faults of a later part of the input.
    pub(crate) fn append(&mut self, later: Self) {
        self.total += later.total;
        for (kind, count) in later.by_kind {
            *self.by_kind.entry(kind).or_default() += count;
        }
        let room = Self::KEPT - self.first.len();
        self.first.extend(later.first.into_iter().take(room));
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for fault in &self.first {
            writeln!(f, "  {fault}")?;
        }
        let kinds: Vec<_> = self.by_kind.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        write!(f, "{} in all: {}", Count(self.total, "fault"), kinds.join(", "))?;
        if self.total > self.first.len() as u64 {
            write!(f, " (the first {} are shown)", self.first.len())?;
        }
        Ok(())
    }
}
