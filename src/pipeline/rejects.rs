//! Rows as they were, behind a few columns of our own, as CSV that a spreadsheet opens safely and that
//! `build` reads again.

use super::inputs::Inputs;
use crate::error::Fault;
use crate::input::{CellKind, Row};

/// The mark tells spreadsheets that the text is UTF-8.
pub(crate) const START: &str = "\u{FEFF}paysort_file";
const OWN_COLUMN_PREFIX: &str = "paysort_";

pub(crate) struct Rejects {
    delimiter: u8,
    /// The columns of all inputs, without any that an earlier run added.
    columns: Vec<String>,
    /// For each input: its name, its number of columns, and where it has each of `columns`.
    inputs: Vec<(String, usize, Vec<Option<usize>>)>,
    decimal: Option<char>,
}

impl Rejects {
    pub fn new(inputs: &Inputs, decimal: Option<char>) -> Self {
        // Repeated names are told apart by their number.
        let numbered = |columns: &[String]| {
            let mut seen = std::collections::HashMap::new();
            let number = |name: &String| {
                (name.clone(), *seen.entry(name.clone()).and_modify(|n| *n += 1).or_insert(0))
            };
            columns.iter().map(number).collect::<Vec<(String, u32)>>()
        };
        let own: Vec<_> = inputs.list.iter().map(|input| numbered(&input.columns)).collect();
        let mut seen = std::collections::HashSet::new();
        let all = own
            .iter()
            .flatten()
            .filter(|column| !column.0.starts_with(OWN_COLUMN_PREFIX) && seen.insert(*column));
        let all: Vec<_> = all.collect();
        let places = |own: &[(String, u32)]| {
            all.iter().map(|&wanted| own.iter().position(|has| has == wanted)).collect()
        };
        let delimiter = inputs.list.iter().find_map(|input| input.dialect.delimiter);
        Self {
            delimiter: delimiter.map_or(b',', |delimiter| delimiter as u8),
            columns: all.iter().map(|(name, _)| name.clone()).collect(),
            inputs: inputs
                .list
                .iter()
                .zip(&own)
                .map(|(input, own)| (input.name.clone(), own.len(), places(own)))
                .collect(),
            decimal,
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
        for place in places.iter().copied().chain((*width..row.spans.len()).map(Some)) {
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
