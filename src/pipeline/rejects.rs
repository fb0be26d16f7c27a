//! Rows as they were, behind a few columns of our own, as CSV that a spreadsheet opens safely and that
//! `build` reads again. Amounts and dates are rewritten only where they could otherwise be misread.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::inputs::{Input, Inputs};
use crate::input::{CellKind, Row};
use crate::payment::{Field, Plan, REJECTED_IN};
use crate::vector::{self, AsciiSet, Kernel, Processor, Vector};

/// The mark tells spreadsheets that the text is UTF-8.
pub(crate) const START: &str = "\u{FEFF}paysort_file";
const OWN_COLUMN_PREFIX: &str = "paysort_";

pub(crate) struct Rejects<'a> {
    delimiter: u8,
    classes: [u8; 256],
    processor: Processor,
    /// The columns of all inputs, without any that an earlier run added.
    columns: Vec<String>,
    inputs: Vec<Origin>,
    decimal: Option<char>,
    /// Of each input of payments.
    plans: Vec<&'a Plan>,
    /// For each of `columns`, its field if the inputs write that in different styles.
    restated: Vec<Option<Field>>,
    /// The last cell of each row, if they are all payments that the bank has rejected.
    rejected_in: Option<String>,
}

/// One input.
struct Origin {
    name: String,
    /// Its number of columns, and where it has each column of the rejects.
    width: usize,
    places: Vec<Option<usize>>,
    /// Whether it has just those columns, in their order and style.
    is_in_order: bool,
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
    /// `keeps_marks` says whether rows keep what they have in the column [`REJECTED_IN`].
    pub fn new(inputs: &'a Inputs, decimal: Option<char>, keeps_marks: bool) -> Self {
        let is_kept =
            |name: &str| !name.starts_with(OWN_COLUMN_PREFIX) || (keeps_marks && name == REJECTED_IN);
        let own: Vec<_> = inputs.list.iter().map(keys).collect();
        let plans: Vec<_> = inputs.list.iter().filter_map(|input| input.binding.plan()).collect();
        let (mut seen, mut all, mut columns, mut restated) = (HashSet::new(), vec![], vec![], vec![]);
        for (input, keys) in inputs.list.iter().zip(&own) {
            for (column, (name, key)) in input.columns.iter().zip(keys).enumerate() {
                if is_kept(name) && seen.insert(key) {
                    let field = input.binding.plan().and_then(|plan| plan.field_at(column));
                    all.push(key);
                    columns.push(
                        field.and_then(|field| Plan::common_header(&plans, field)).unwrap_or(name).into(),
                    );
                    restated.push(field.filter(|&field| Plan::styles_differ(&plans, field)));
                }
            }
        }
        let origins = inputs.list.iter().zip(&own).map(|(input, own)| Origin {
            name: input.name.clone(),
            width: own.len(),
            places: all.iter().map(|&wanted| own.iter().position(|has| has == wanted)).collect(),
            is_in_order: all.iter().copied().eq(own) && restated.iter().all(Option::is_none),
        });
        let delimiter = inputs.list.iter().find_map(|input| input.dialect.delimiter);
        let layout = Self::with_columns(std::iter::empty(), columns, delimiter);
        Self { inputs: origins.collect(), decimal, plans, restated, ..layout }
    }

    /// For rows with these columns, whichever of the named inputs they came from.
    pub fn with_columns(
        names: impl Iterator<Item = String>,
        columns: Vec<String>,
        delimiter: Option<char>,
    ) -> Self {
        let places: Vec<_> = (0..columns.len()).map(Some).collect();
        let delimiter = delimiter.map_or(b',', |delimiter| delimiter as u8);
        Self {
            delimiter,
            classes: classes(delimiter),
            processor: Processor::detect(),
            inputs: names
                .map(|name| Origin { name, width: columns.len(), places: places.clone(), is_in_order: true })
                .collect(),
            columns,
            decimal: None,
            plans: Vec::new(),
            restated: Vec::new(),
            rejected_in: None,
        }
    }

    /// Marks every row as a payment that was first rejected in this job.
    pub fn rejected_in(self, job: Option<&str>) -> Self {
        Self { rejected_in: job.map(String::from), ..self }
    }

    /// `notes` are our columns after the file and the line.
    pub fn header(&self, notes: &[&str]) -> Vec<u8> {
        let mut out = START.as_bytes().to_vec();
        let names = std::iter::once("paysort_line").chain(notes.iter().copied());
        let last = self.rejected_in.as_ref().map(|_| REJECTED_IN);
        names
            .chain(self.columns.iter().map(String::as_str))
            .chain(last)
            .for_each(|name| self.next_cell(name, &mut out));
        out.extend(b"\r\n");
        out
    }

    /// `notes` are our cells after the file and the line.
    pub fn row(&self, input: usize, row: &Row, notes: &[&str], out: &mut Vec<u8>) {
        let Origin { name, width, places, is_in_order } = &self.inputs[input];
        self.cell(name, out);
        self.next_cell(itoa::Buffer::new().format(row.line), out);
        notes.iter().for_each(|note| self.next_cell(note, out));
        if *is_in_order && let Some(text) = self.verbatim(row) {
            out.push(self.delimiter);
            out.extend_from_slice(text);
        } else {
            // Cells beyond the header stay, so that the row stays bad until someone has looked at it.
            for (at, place) in places.iter().copied().chain((*width..row.spans.len()).map(Some)).enumerate() {
                let field = self.restated.get(at).copied().flatten();
                self.next_cell(&self.text(input, row, place, field), out);
            }
        }
        self.rejected_in.iter().for_each(|job| self.next_cell(job, out));
        out.extend(b"\r\n");
    }

    /// The text of a row whose cells stand in it just as they would be written one by one.
    fn verbatim<'r>(&self, row: &Row<'r>) -> Option<&'r [u8]> {
        let text = row.text.as_bytes();
        let (start, end) = (row.spans.first()?.0 as usize, row.spans.last()?.1 as usize);
        let is_harmless = |at: u32| self.classes[usize::from(text[at as usize])] & (FORMULA | GUARD) == 0;
        let follows = |pair: &[(u32, u32)]| {
            pair[1].0 == pair[0].1 + 1 && text[pair[0].1 as usize] == self.delimiter && is_harmless(pair[1].0)
        };
        if !(row.kinds.is_empty() && is_harmless(start as u32) && row.spans.windows(2).all(follows)) {
            return None;
        }
        // The delimiters between the cells must be all that calls for quotes.
        let marks = self.processor.run(CountMarks { padded: &text[start..], len: end - start });
        let is_usual = matches!(self.delimiter, b',' | b';' | b'\t');
        (is_usual && marks + 1 == row.spans.len()).then(|| &text[start..end])
    }

    /// A cell as it must be written to be read again as it was.
    fn text<'r>(
        &self,
        input: usize,
        row: &Row<'r>,
        column: Option<usize>,
        restated: Option<Field>,
    ) -> Cow<'r, str> {
        if let Some(text) = restated.and_then(|field| self.plans[input].restated(row, field)) {
            return text.into();
        }
        let mark = if self.decimal == Some(',') { "," } else { "." };
        match column.map(|column| (row.cell(column), row.kind(column))) {
            Some((number, CellKind::Number)) => number.replace('.', mark).into(),
            // Without its currency, the row would pass when it is read again.
            Some((number, kind @ CellKind::Money(_))) => {
                format!("{} {}", number.replace('.', mark), kind.sign()).into()
            }
            cell => cell.map_or("", |(text, _)| text).into(),
        }
    }

    fn next_cell(&self, text: &str, out: &mut Vec<u8>) {
        out.push(self.delimiter);
        self.cell(text, out);
    }

    /// An apostrophe keeps a spreadsheet from running a cell as a formula. Reading takes it off again.
    fn cell(&self, text: &str, out: &mut Vec<u8>) {
        let (bytes, class) = (text.as_bytes(), |byte: &u8| self.classes[usize::from(*byte)]);
        let quoted = bytes.iter().any(|byte| class(byte) & QUOTED != 0);
        out.extend(quoted.then_some(b'"'));
        if bytes.iter().find(|byte| class(byte) & GUARD == 0).is_some_and(|first| class(first) & FORMULA != 0)
        {
            out.push(b'\'');
        }
        // Each quote ends one piece and starts the next, and so is doubled.
        let mut start = 0;
        for quote in quoted.then(|| memchr::memchr_iter(b'"', bytes)).into_iter().flatten() {
            out.extend_from_slice(&bytes[std::mem::replace(&mut start, quote)..=quote]);
        }
        out.extend_from_slice(&bytes[start..]);
        out.extend(quoted.then_some(b'"'));
    }
}

/// Counts the bytes that would put a cell in quotes, and a few more.
struct CountMarks<'a> {
    padded: &'a [u8],
    len: usize,
}

impl Kernel for CountMarks<'_> {
    type Output = usize;

    #[inline(always)]
    fn run(self, vector: impl Vector) -> usize {
        const MARKS: AsciiSet = AsciiSet::of(&[(b'\t', b'\r'), (b'"', b'"'), (b',', b','), (b';', b';')]);
        let mut count = 0;
        for at in (0..self.len).step_by(32) {
            let marks = vector.members(self.padded[at..].first_chunk().expect("a row is padded"), &MARKS);
            count += (u64::from(marks) & vector::first(self.len - at)).count_ones() as usize;
        }
        count
    }
}

/// A byte that puts its cell in quotes, one that starts a formula, and the one that guards against that.
const QUOTED: u8 = 1;
const FORMULA: u8 = 2;
const GUARD: u8 = 4;

fn classes(delimiter: u8) -> [u8; 256] {
    let mut classes = [0; 256];
    for (class, bytes) in
        [(QUOTED, &b"\",;\t\r\n"[..]), (QUOTED, &[delimiter]), (FORMULA, b"=+-@\t\r"), (GUARD, b"'")]
    {
        bytes.iter().for_each(|&byte| classes[usize::from(byte)] |= class);
    }
    classes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_copied_whole_only_as_its_cells_would_be_written() {
        let (mut random, mut copied) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let [ours, theirs] = [(); 2].map(|()| random.choice([',', ',', ',', ';', '\t', '|']).unwrap());
            let (mut text, mut spans) = (String::new(), Vec::new());
            for _ in 0..random.usize(1..5) {
                let (start, len) = (text.len() as u32, random.usize(..40));
                text.extend(
                    (0..len).map(|_| if random.u8(..9) == 0 { char::from(random.u8(..)) } else { 'a' }),
                );
                spans.push((start, text.len() as u32));
                text.push(theirs);
            }
            text.push_str(&",".repeat(Row::PADDING));
            let row = Row { line: 2, text: &text, spans: &spans, kinds: &[], defect: None, is_last: false };
            let layout = Rejects::with_columns(std::iter::empty(), Vec::new(), Some(ours));
            if let Some(whole) = layout.verbatim(&row) {
                let mut plain = Vec::new();
                row.cells().for_each(|cell| layout.next_cell(cell, &mut plain));
                assert_eq!(whole, &plain[1..], "{text:?}");
                copied += 1;
            }
        }
        assert!(copied > 3000, "{copied}");
    }
}
