//! Tells a row of totals, as many sheets have, and the text below it, from a payment.

use super::amount::currency_sign;
use super::{Checked, Field, Plan};
use crate::error::{Fault, Flaw};
use crate::input::{CellKind, Row, SHORTEST_IBAN, has_shape_of_iban};

#[rustfmt::skip]
const LABELS: [&str; 20] = [
    "total", "totals", "grandtotal", "totalamount", "subtotal", "sum", "summe", "summen", "gesamt", "gesamtsumme",
    "gesamtbetrag", "insgesamt", "ergebnis", "gesamtergebnis", "totaal", "totale", "zwischensumme", "endsumme",
    "teilergebnis", "monatssumme",
];

/// Words that say which total it is, and that make no name of a label.
const QUALIFIERS: &str = "grand sub amount betrag net netto gross brutto for für q kw \
    january february march april may june july august september october november december \
    januar februar märz mai juni juli oktober dezember jan feb mar mär apr jun jul aug sep oct okt nov dec dez";

/// A lone cell with one of these may be a whole row that was saved with another separator.
const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

#[derive(Clone, Copy, PartialEq)]
enum Look {
    /// "Summe Januar", or a bare sum.
    Sure,
    /// "Total North", which might also be a payee whose account is missing.
    Likely,
}

/// How some rows end.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Ending {
    /// That of a row of totals with only notes below it, such as "Page 1 of 1". Its sum vouches for the rows
    /// above, so if these are a file's last rows, its table ends there.
    pub line: Option<u64>,
    /// Whether one of the rows is no note, so that those above them do not matter.
    pub is_settled: bool,
}

impl Ending {
    pub const GOES_ON: Self = Self { line: None, is_settled: true };
}

impl Plan {
    /// Adds the next row to an `ending`.
    pub(crate) fn follow_ending(&self, row: &Row, ending: &mut Ending) {
        let is_note = self.is_note(row);
        ending.is_settled |= !is_note;
        if ending.line.is_none() || !is_note {
            let is_totals = row.defect.is_none()
                && matches!(self.look_of_totals(row), Some((Look::Sure, _)))
                && matches!(self.amount(row), Ok(Some(_)));
            ending.line = is_totals.then_some(row.line);
        }
    }

    /// Whether a row is text that has neither an amount nor an account, and so cannot be paid.
    fn is_note(&self, row: &Row) -> bool {
        let filled = || row.cells().filter(|cell| !cell.trim().is_empty());
        let is_empty = |column| row.cell(column).trim().is_empty() && row.kind(column) == CellKind::Text;
        let needs_cell =
            |field: Field| self.mapping.column(field).is_some() && self.constant(field).is_none();
        // A short row's cells may have slipped, so only a lone one is trusted.
        row.defect.is_none_or(|defect| {
            defect.kind() == "cell_count" && filled().count() == 1 && !row.cell(0).contains(DELIMITERS)
        }) && [Field::Amount, Field::OtherIban, Field::OtherAccount].into_iter().any(needs_cell)
            && self.mapping.column(Field::Amount).is_none_or(is_empty)
            && !self.names_account(row)
            && !row.cells().any(may_hold_account)
    }

    /// One fault for a row of a word or two, in place of one for each field that it lacks.
    pub(super) fn note_fault(&self, row: &Row) -> Option<Fault> {
        let mut filled = (0..self.headers.len()).filter(|&column| !row.cell(column).trim().is_empty());
        let column = filled.next().filter(|_| filled.count() <= 1 && self.is_note(row))?;
        let flaw =
            Flaw::new("missing", "this row has no amount and no account", "fill it in, or take it out");
        Some(flaw.at(&self.file, row.line, &self.headers[column], row.cell(column).trim()))
    }

    /// A count of rows may stand there, but nothing as long as an IBAN, however mistyped.
    pub(super) fn names_account(&self, row: &Row) -> bool {
        let cell = |field| self.mapping.column(field).map_or("", |column| row.cell(column));
        let digits = |field| cell(field).bytes().filter(u8::is_ascii_digit);
        digits(Field::OtherIban).nth(4).is_some() || digits(Field::OtherAccount).next().is_some()
    }

    /// `None` for a row that does not look like totals. Only a file's last row is passed over, and only if
    /// it can be nothing else; any other is a bad row.
    #[cold]
    pub(super) fn check_totals(&self, row: &Row, faults: &mut Vec<Fault>) -> Option<Checked> {
        let (look, column) = self.look_of_totals(row)?;
        if row.is_last && look == Look::Sure {
            let amount = self.amount(row).ok().flatten();
            return Some(Checked::TotalsRow { amount: amount.and_then(|(number, _)| number.scaled(4)) });
        }
        let problem = match look {
            Look::Sure => "this looks like a row of totals, but it is not the last row",
            Look::Likely => "this looks like a row of totals",
        };
        let flaw = Flaw::new(
            "totals_row",
            problem,
            "take it out, or if it is a payment, write its account in the row",
        );
        faults.push(flaw.at(&self.file, row.line, &self.headers[column], row.cell(column).trim()));
        Some(Checked::Bad)
    }

    /// Such a row names no account to pay, and has only sums, or a label as its first other cell. Also gives
    /// that cell's column.
    fn look_of_totals(&self, row: &Row) -> Option<(Look, usize)> {
        let cell = |field| self.mapping.column(field).map(|column| row.cell(column));
        if self.names_account(row) {
            return None;
        }
        let money = [Field::Amount, Field::Currency].map(|field| self.mapping.column(field));
        let filled = (0..self.headers.len()).filter(|&column| !row.cell(column).trim().is_empty());
        let mut others = filled.filter(|&column| !money.contains(&Some(column)));
        let is_other_sum = |column| {
            self.mapping.unused.contains(&column) && self.numbers.read_amount(row.cell(column).trim()).is_ok()
        };
        let lacks_account = cell(Field::OtherIban).or(cell(Field::OtherAccount)).is_some();
        // Where no row has an account, a number before the label may just count the payments.
        let mut labels = others.clone().filter(|&column| !(lacks_account && is_other_sum(column)));
        if let Some(column) = labels.next()
            && let Some(look) = look_of_label(row.cell(column), lacks_account)
        {
            return Some((look, column));
        }
        // Where flags give the whole other party, a bare amount is a payment.
        let lacks_party = lacks_account || cell(Field::OtherName).is_some();
        (lacks_party && others.all(is_other_sum)).then_some((Look::Sure, money[0].unwrap_or_default()))
    }
}

/// Whether a cell has the start of an IBAN, or a long number. A payment's cells may have slipped, or been
/// pasted into one.
fn may_hold_account(cell: &str) -> bool {
    let compact: Vec<u8> = cell.bytes().filter(|&byte| byte != b' ').collect();
    compact.windows(SHORTEST_IBAN).any(|text| has_shape_of_iban(text, 7))
        || cell.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() >= 10)
}

fn look_of_label(cell: &str, lacks_account: bool) -> Option<Look> {
    let mut words = cell.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let is_label = |word: &str| LABELS.iter().any(|label| label.eq_ignore_ascii_case(word));
    let label = words.clone().find(|word| is_label(word))?;
    let qualifies = |word: &str| {
        let word = word.to_lowercase();
        QUALIFIERS.split(' ').any(|known| known == word) || currency_sign(&word).is_some()
    };
    if words.all(|word| is_label(word) || qualifies(word)) {
        return Some(Look::Sure);
    }
    // Where no row has an account, the word alone must tell, and firms are called "Total".
    (lacks_account || label.to_ascii_lowercase().ends_with("summe")).then_some(Look::Likely)
}
