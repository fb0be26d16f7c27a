//! The plan for one input: it visits just the fields that have a source, in the order of a record's bytes.

mod check;
mod restate;
mod values;

use std::borrow::Cow;
use std::sync::Arc;

use super::amount::NumberStyle;
use super::date::DateStyle;
use super::headers::{Likeness, field_of, split_currency};
use super::mapping::Mapping;
use super::quick::Quick;
use super::resend::Marks;
use super::rules::Constant;
use super::version::Versions;
use super::{Field, ReadMode, Rules, is_own_column, no_such_column, unguarded};
use crate::error::{Error, Result};
use crate::input::{CellKind, OwnedRow, Row};

/// What a row turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Checked {
    Good,
    Bad,
    /// No payment, but the sum of the rows above it, in ten-thousandths.
    TotalsRow {
        amount: Option<u128>,
    },
}

/// A value by which payments are grouped, split or limited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueSource {
    Field(Field),
    Column(usize),
}

/// [`Rules`] bound to the columns of one input.
pub(crate) struct Plan {
    rules: Arc<Rules>,
    pub(super) file: String,
    pub(super) headers: Vec<String>,
    pub(super) mapping: Mapping,
    pub(super) numbers: NumberStyle,
    /// The currency that the amount's header names, or nothing.
    header_sign: String,
    /// The styles of the payment's date and of the mandate's.
    dates: [DateStyle; 2],
    /// The fields that have a column or a constant.
    sourced: u64,
    quick: Quick,
    split_by: Option<ValueSource>,
    group_by: Vec<ValueSource>,
    versions: Option<Versions>,
    /// Whether a flag stands in for the other party's account, so that a row of totals could pass every rule.
    pays_without_account: bool,
    /// Whether this is one of our files of rejected or exported rows.
    guarded: bool,
    pub(super) marks: Option<Marks>,
}

impl Plan {
    /// Maps the columns, and settles their styles from the first rows.
    pub fn new(rules: Arc<Rules>, file: &str, headers: &[String], sample: &[OwnedRow]) -> Result<Self> {
        let mapping = Mapping::new(&rules, file, headers, sample)?;
        mapping.demand_complete(&rules, file, headers)?;
        let cells = |field| mapping.cells(sample, field);
        let guarded = headers.iter().any(|header| is_own_column(header));
        let numbers = match rules.mode {
            // Rows may have been rejected for their very style, so they prove nothing about each other.
            ReadMode::Convert if guarded && rules.settings.decimal.is_none() => {
                NumberStyle::settle(None, cells(Field::Amount)).doubted()
            }
            ReadMode::Convert => NumberStyle::settle(rules.settings.decimal, cells(Field::Amount)),
            ReadMode::Literal => NumberStyle::POINT,
        };
        let dates = [Field::Date, Field::MandateDate].map(|field| rules.date_style(cells(field)));
        let header_sign = mapping.column(Field::Amount).and_then(|column| split_currency(&headers[column]).1);
        let has_source =
            |&field: &Field| mapping.column(field).is_some() || rules.constants[field as usize].is_some();
        let mut plan = Self {
            sourced: Field::all(rules.debit).filter(has_source).fold(0, |all, field| all | field.bit()),
            quick: Quick::new(
                &rules,
                |field| mapping.column(field).filter(|_| !guarded && mapping.joined(field).is_none()),
                numbers,
                &dates,
            ),
            rules: Arc::clone(&rules),
            file: file.into(),
            headers: headers.to_vec(),
            mapping,
            numbers,
            header_sign: header_sign.unwrap_or_default(),
            dates,
            split_by: None,
            group_by: Vec::new(),
            versions: None,
            pays_without_account: [Field::OtherIban, Field::OtherAccount]
                .iter()
                .any(|&field| rules.constants[field as usize].is_some()),
            guarded,
            marks: None,
        };

        plan.marks = plan.read_marks(sample);

        let settings = &rules.settings;
        let find = |flag, name: &String| plan.demand_source(flag, name);
        let split_by = settings.split_by.as_ref().map(|name| find("--split-by", name)).transpose()?;
        let group_by =
            settings.group_by.iter().map(|name| find("--group-by", name)).collect::<Result<_>>()?;
        (plan.split_by, plan.group_by) = (split_by, group_by);
        if let Some(name) = &settings.keep_latest {
            let column =
                plan.column(name).ok_or_else(|| no_such_column("--keep-latest", file, headers, name))?;
            if plan.mapping.column(Field::EndToEndId).is_none() {
                let problem = format!(
                    "--keep-latest tells payments apart by end_to_end_id, and {file} has no such column"
                );
                return Err(Error::usage(problem).and("Name it with --map end_to_end_id=COLUMN."));
            }
            plan.versions = Some(Versions::settle(&rules, column, sample));
        }
        Ok(plan)
    }

    /// This plan without its fast path.
    #[cfg(test)]
    pub(super) fn careful(self) -> Self {
        Self { quick: Quick::new(&self.rules, |_| None, self.numbers, &self.dates), ..self }
    }

    /// This plan as it runs on a processor without AVX2.
    #[cfg(test)]
    pub(super) fn portable(mut self) -> Self {
        self.quick.processor = crate::vector::Processor::Portable;
        self
    }

    fn date_style(&self, field: Field) -> &DateStyle {
        &self.dates[usize::from(field == Field::MandateDate)]
    }

    #[inline]
    pub(super) fn constant(&self, field: Field) -> Option<&Constant> {
        self.rules.constants[field as usize].as_ref()
    }

    #[inline]
    fn cell<'r>(&self, row: &Row<'r>, column: usize) -> &'r str {
        if self.guarded { unguarded(row.cell(column)) } else { row.cell(column) }
    }

    /// A field as it was written in the row or a flag, and the name to call it by.
    #[inline]
    pub fn written<'a>(&'a self, row: &Row<'a>, field: Field) -> (&'a str, &'a str) {
        let (name, cell) = match self.mapping.column(field) {
            Some(column) => (self.headers[column].as_str(), trimmed(self.cell(row, column))),
            None => (field.name(self.rules.debit), ""),
        };
        (
            name,
            if cell.is_empty() {
                self.constant(field).map_or("", |constant| constant.written.trim())
            } else {
                cell
            },
        )
    }

    /// The text of a field that is made of several columns, unless all are empty.
    fn joined(&self, row: &Row, field: Field) -> Option<(String, CellKind)> {
        let columns = self.mapping.joined(field)?;
        let mut kinds = columns.iter().map(|&column| row.kind(column));
        let kind = kinds.find(|kind| matches!(kind, CellKind::Unusable | CellKind::RoundedNumber));
        let cells = columns.iter().map(|&column| trimmed(self.cell(row, column)));
        let text = cells.filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join(" ");
        (!text.is_empty()).then_some((text, kind.unwrap_or_default()))
    }

    /// As [`Plan::written`], with joined columns in full.
    fn written_in_full<'a>(&'a self, row: &Row<'a>, field: Field) -> (&'a str, Cow<'a, str>) {
        let (column, text) = self.written(row, field);
        self.joined(row, field)
            .map_or((column, text.into()), |(text, _)| (&self.rules.mapped[&field], text.into()))
    }

    /// The header of the amounts, if it was taken for want of a clearer one.
    pub fn vague_amount(&self) -> Option<&str> {
        let header = &self.headers[self.mapping.column(Field::Amount)?];
        let is_vague = field_of(header, self.rules.debit)?.1 == Likeness::Vague;
        (is_vague && !self.rules.mapped.contains_key(&Field::Amount)).then_some(header)
    }

    pub fn unused_columns(&self) -> Vec<String> {
        let headers = self.mapping.unused.iter().map(|&column| self.headers[column].clone());
        headers.filter(|header| !header.trim().is_empty()).collect()
    }
}

#[inline(always)]
fn trimmed(cell: &str) -> &str {
    match cell.as_bytes() {
        [] | [b'!'..=b'~', .., b'!'..=b'~'] => cell,
        _ => cell.trim(),
    }
}
