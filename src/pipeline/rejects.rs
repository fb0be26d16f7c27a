//! Rows as they were, behind a few columns of our own, as CSV that a spreadsheet opens safely and that
//! `build` reads again. Amounts and dates are rewritten only where they could otherwise be misread.

use std::collections::{HashMap, HashSet};

use super::inputs::{Input, Inputs};
use crate::error::Fault;
use crate::input::{CellKind, Row};
use crate::payment::{Field, Plan};

/// The mark tells spreadsheets that the text is UTF-8.
pub(crate) const START: &str = "\u{FEFF}paysort_file";
const OWN_COLUMN_PREFIX: &str = "paysort_";

pub(crate) struct Rejects<'a> {
    delimiter: u8,
    /// The columns of all inputs, without any that an earlier run added.
    columns: Vec<String>,
    /// For each input: its name, its number of columns, and where it has each of `columns`.
    inputs: Vec<(String, usize, Vec<Option<usize>>)>,
    decimal: Option<char>,
    /// Of each input of payments.
    plans: Vec<&'a Plan>,
    /// For each of `columns`, its field if the inputs write that in different styles.
    restated: Vec<Option<Field>>,
}

/// What makes columns of several inputs one column.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Field(usize),
    /// Repeated names are told apart by their number.
    Name(String, u32),
}

fn keys(input: &Input) -> Vec<Key> {
    let (plan, mut seen) = (input.binding.plan(), HashMap::new());
    let key = |(column, name): (usize, &String)| {
        if let Some(field) = plan.and_then(|plan| plan.field_at(column)) {
            return Key::Field(field as usize);
        }
        let name = if plan.is_some() { name.trim().to_lowercase() } else { name.clone() };
        Key::Name(name.clone(), *seen.entry(name).and_modify(|n| *n += 1).or_insert(0))
    };
    input.columns.iter().enumerate().map(key).collect()
}

impl<'a> Rejects<'a> {
    pub fn new(inputs: &'a Inputs, decimal: Option<char>) -> Self {
        let own: Vec<_> = inputs.list.iter().map(keys).collect();
        let plans: Vec<_> = inputs.list.iter().filter_map(|input| input.binding.plan()).collect();
        let (mut seen, mut all, mut columns, mut restated) = (HashSet::new(), vec![], vec![], vec![]);
        for (input, keys) in inputs.list.iter().zip(&own) {
            for (column, (name, key)) in input.columns.iter().zip(keys).enumerate() {
                if !name.starts_with(OWN_COLUMN_PREFIX) && seen.insert(key) {
                    let field = input.binding.plan().and_then(|plan| plan.field_at(column));
                    all.push(key);
                    columns.push(
                        field.and_then(|field| Plan::common_header(&plans, field)).unwrap_or(name).into(),
                    );
                    restated.push(field.filter(|&field| Plan::styles_differ(&plans, field)));
                }
            }
        }
        let places =
            |own: &[Key]| all.iter().map(|&wanted| own.iter().position(|has| has == wanted)).collect();
        let delimiter = inputs.list.iter().find_map(|input| input.dialect.delimiter);
        Self {
            delimiter: delimiter.map_or(b',', |delimiter| delimiter as u8),
            columns,
            inputs: inputs
                .list
                .iter()
                .zip(&own)
                .map(|(input, own)| (input.name.clone(), own.len(), places(own)))
                .collect(),
            decimal,
            plans,
            restated,
        }
    }

    /// For rows with these columns, whichever of the named inputs they came from.
    pub fn with_columns(
        names: impl Iterator<Item = String>,
        columns: Vec<String>,
        delimiter: Option<char>,
    ) -> Self {
        let places: Vec<_> = (0..columns.len()).map(Some).collect();
        Self {
            delimiter: delimiter.map_or(b',', |delimiter| delimiter as u8),
            inputs: names.map(|name| (name, columns.len(), places.clone())).collect(),
            columns,
            decimal: None,
            plans: Vec::new(),
            restated: Vec::new(),
        }
    }

    /// `notes` are our columns after the file and the line.
    pub fn header(&self, notes: &[&str]) -> Vec<u8> {
        let mut out = START.as_bytes().to_vec();
        let names = std::iter::once("paysort_line").chain(notes.iter().copied());
        names.chain(self.columns.iter().map(String::as_str)).for_each(|name| self.next_cell(name, &mut out));
        out.extend(b"\r\n");
        out
    }

    pub fn row(&self, input: usize, row: &Row, faults: &[Fault], out: &mut Vec<u8>) {
        let reasons: Vec<_> = faults.iter().map(Fault::reason).collect();
        self.noted_row(input, row, &[&reasons.join(" / ")], out);
    }

    pub fn noted_row(&self, input: usize, row: &Row, notes: &[&str], out: &mut Vec<u8>) {
        let (name, width, places) = &self.inputs[input];
        self.cell(name, out);
        self.next_cell(itoa::Buffer::new().format(row.line), out);
        notes.iter().for_each(|note| self.next_cell(note, out));
        // Cells beyond the header stay, so that the row stays bad until someone has looked at it.
        for (at, place) in places.iter().copied().chain((*width..row.spans.len()).map(Some)).enumerate() {
            let field = self.restated.get(at).copied().flatten();
            if let Some(text) = field.and_then(|field| self.plans[input].restated(row, field)) {
                self.next_cell(&text, out);
                continue;
            }
            match place.map(|column| (row.cell(column), row.kind(column))) {
                Some((number, CellKind::Number)) if self.decimal == Some(',') => {
                    self.next_cell(&number.replace('.', ","), out)
                }
                // Without its currency, the row would pass when it is read again.
                Some((number, kind @ CellKind::Money(_))) => {
                    let mark = if self.decimal == Some(',') { "," } else { "." };
                    self.next_cell(&format!("{} {}", number.replace('.', mark), kind.sign()), out)
                }
                cell => self.next_cell(cell.map_or("", |(text, _)| text), out),
            }
        }
        out.extend(b"\r\n");
    }

    fn next_cell(&self, text: &str, out: &mut Vec<u8>) {
        out.push(self.delimiter);
        self.cell(text, out);
    }

    /// An apostrophe keeps a spreadsheet from running a cell as a formula. Reading takes it off again.
    fn cell(&self, text: &str, out: &mut Vec<u8>) {
        let quoted = text.bytes().any(|byte| byte == self.delimiter || b"\",;\t\r\n".contains(&byte));
        out.extend(quoted.then_some(b'"'));
        out.extend(
            text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r']).then_some(b'\''),
        );
        for piece in text.split_inclusive('"') {
            out.extend_from_slice(piece.as_bytes());
            out.extend(piece.ends_with('"').then_some(b'"'));
        }
        out.extend(quoted.then_some(b'"'));
    }
}
