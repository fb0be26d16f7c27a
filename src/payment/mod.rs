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
mod resend;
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
pub(crate) use plan::{Checked, Plan, ValueSource};
pub(crate) use profile::{BothRemittances, MissingBic, is_built_in_profile, profile_text};
pub(crate) use record::Record;
pub(crate) use resend::REJECTED_IN;
pub(crate) use rules::{ReadMode, Rules};
pub(crate) use tally::Tally;
pub(crate) use totals_row::Ending;
pub(crate) use version::Version;

use crate::input::CellKind;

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
