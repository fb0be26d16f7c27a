//! Tells the row of totals that ends many sheets from a payment.

use super::headers::loose;
use super::{Field, Plan};
use crate::input::Row;

#[rustfmt::skip]
const LABELS: [&str; 16] = [
    "total", "totals", "grandtotal", "totalamount", "subtotal", "sum", "summe", "summen", "gesamt", "gesamtsumme",
    "gesamtbetrag", "insgesamt", "ergebnis", "gesamtergebnis", "totaal", "totale",
];

impl Plan {
    /// Whether a last row names no account to pay, and either starts with a word for "total" or is a bare sum.
    #[cold]
    pub(super) fn is_totals_row(&self, row: &Row) -> bool {
        let cells_of = |fields: &'static [Field]| {
            fields
                .iter()
                .filter_map(|&field| self.mapping.column(field))
                .map(|column| row.cell(column).trim())
        };
        // A count of rows may stand there, but nothing as long as an account, however mistyped.
        let is_account = |cell: &str| cell.bytes().filter(u8::is_ascii_digit).count() >= 5;
        if row.defect.is_some() || cells_of(&[Field::OtherIban]).any(is_account) {
            return false;
        }
        if cells_of(&[Field::OtherAccount]).any(|cell| cell.contains(|c: char| c.is_ascii_digit())) {
            return false;
        }
        let money = [Field::Amount, Field::Currency].map(|field| self.mapping.column(field));
        let filled = (0..self.headers.len()).filter(|&column| !row.cell(column).trim().is_empty());
        let mut others = filled.filter(|&column| !money.contains(&Some(column)));
        let is_label = |column| LABELS.contains(&loose(row.cell(column)).as_str());
        let is_other_sum = |column| {
            self.mapping.unused.contains(&column) && self.numbers.read_amount(row.cell(column).trim()).is_ok()
        };
        // Where flags give the whole other party, a bare amount is a payment.
        let lacks_a_party =
            cells_of(&[Field::OtherName, Field::OtherIban, Field::OtherAccount]).next().is_some();
        others.clone().next().is_some_and(is_label) || (lacks_a_party && others.all(is_other_sum))
    }
}
