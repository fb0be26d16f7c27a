//! What a bank accepts: rows are mapped to fields, checked against a profile, and packed into records.
//!
//! [`Rules`] holds what is the same for a whole job, and makes a [`Plan`] for each input. A plan takes
//! each cell through `quick`, which only knows plainly good cells, or else through `cell`, which converts
//! it or words the fault. `relations` then judges the fields together, unless `usual` sees that
//! none of its rules can apply.

mod amount;
mod calendar;
mod cell;
mod charset;
mod date;
mod field;
mod headers;
mod iban;
mod identifiers;
mod init;
mod mapping;
mod packing;
mod plan;
mod profile;
mod quick;
mod record;
mod relations;
mod rules;
mod tally;
#[cfg(test)]
mod tests;
mod totals_row;
mod usual;
mod version;

pub(crate) use amount::{Money, NumberStyle, currency_decimals, sign_fits};
pub(crate) use date::Day;
pub(crate) use field::Field;
pub(crate) use headers::{find_column, is_own_column, loose, no_such_column, unguarded};
pub(crate) use iban::{Iban, is_qr_iban};
pub(crate) use identifiers::{is_rf_reference, made_up_instruction_id, place_of_instruction_id};
pub(crate) use init::init_text;
pub(crate) use packing::{Address, Bic, Extras, Payment, Terms, Text, Unpacker};
pub(crate) use plan::{Checked, Plan, Source};
pub(crate) use profile::{BothRemittances, MissingBic, is_built_in_profile, profile_text};
pub(crate) use record::Record;
pub(crate) use rules::{Mode, Rules};
pub(crate) use tally::Tally;
pub(crate) use totals_row::Ending;
pub(crate) use version::Version;

use crate::error::Fault;
use crate::input::{CellKind, Row};

type Words = std::borrow::Cow<'static, str>;

/// What is wrong with a value, before it is known where the value stands.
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

    /// The flaw of a cell of [`CellKind::Unusable`].
    pub fn unusable_cell() -> Self {
        Self::new("cell", "this is a formula's error or a nested value", "put a plain value there")
    }

    pub fn at(self, file: &str, line: u64, column: &str, value: &str) -> Fault {
        self.over(Fault::default(), file, line, column, value)
    }

    /// As [`Flaw::at`], in the strings of an earlier fault.
    fn over(self, mut fault: Fault, file: &str, line: u64, column: &str, value: &str) -> Fault {
        file.clone_into(&mut fault.file);
        column.clone_into(&mut fault.column);
        value.clone_into(&mut fault.value);
        self.kind.clone_into(&mut fault.kind);
        (*self.problem).clone_into(&mut fault.problem);
        (*self.cure).clone_into(&mut fault.cure);
        Fault { line, ..fault }
    }
}

/// The fault of a row that its source could not read whole.
pub(crate) fn defect_fault(file: &str, columns: &[String], row: &Row) -> Option<Fault> {
    let defect = row.defect?;
    let column = defect.column.and_then(|column| columns.get(column)).map_or("", String::as_str);
    Some(Flaw::new(defect.kind, defect.problem.clone(), defect.cure.clone()).at(
        file,
        row.line,
        column,
        &defect.value,
    ))
}

/// The cells of a sample's column that say something about how its text is written.
pub(crate) fn written_cells(
    sample: &[crate::input::OwnedRow],
    column: usize,
) -> impl Iterator<Item = &str> + Clone {
    let rows = sample.iter().map(|row| row.row());
    rows.filter(move |row| column < row.spans.len() && row.kind(column) == CellKind::Text)
        .map(move |row| row.cell(column).trim())
        .filter(|cell| !cell.is_empty())
}
