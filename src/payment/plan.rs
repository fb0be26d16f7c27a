//! The plan for one input: it visits just the fields that have a source, in the order of a record's bytes.

use std::io::Write;
use std::sync::Arc;

use super::amount::{Decimal, NumberStyle};
use super::date::DateStyle;
use super::field::Rule;
use super::headers::split_currency;
use super::mapping::Mapping;
use super::quick::{self, Quick, ROOM};
use super::relations::{Findings, Judge};
use super::rules::{Constant, Origin};
use super::version::{Version, Versions};
use super::{Field, Flaw, Mode, Money, Record, Rules, Tally, Unpacker, cell, packing};
use super::{
    currency_decimals, defect_fault, find_column, is_own_column, no_such_column, unguarded, written_cells,
};
use crate::error::{Fault, Result};
use crate::input::{CellKind, OwnedRow, Row};

/// Holds every field at its longest, in characters of four bytes.
const RECORD_BYTES: usize = 8192;
/// The longest value of a column of `--group-by` or `--split-by`.
const MAX_GROUP_BYTES: usize = 1024;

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
pub(crate) enum Source {
    Field(Field),
    Column(usize),
}

struct Step {
    field: Field,
    /// How many fields without a source come just before this one.
    gap: u8,
    /// Without one, the field has a constant.
    column: Option<usize>,
    quick: Quick,
}

/// The steps for a key, for what a block shares, or for a body.
struct Section {
    steps: Vec<Step>,
    final_gap: usize,
}

/// [`Rules`] bound to the columns of one input.
pub(crate) struct Plan {
    rules: Arc<Rules>,
    file: String,
    pub(super) headers: Vec<String>,
    pub(super) mapping: Mapping,
    pub(super) numbers: NumberStyle,
    /// The currency that the amount's header names, or nothing.
    header_sign: String,
    /// The styles of the payment's date and of the mandate's.
    dates: [DateStyle; 2],
    sections: [Section; 3],
    split_by: Option<Source>,
    group_by: Vec<Source>,
    versions: Option<Versions>,
    /// Whether this is one of our files of rejected or exported rows.
    guarded: bool,
}

impl Plan {
    /// Maps the columns, and settles their styles from the first rows.
    pub fn new(rules: Arc<Rules>, file: &str, headers: &[String], sample: &[OwnedRow]) -> Result<Self> {
        let mapping = Mapping::new(&rules, file, headers, sample)?;
        mapping.demand_complete(&rules, file, headers)?;
        let cells =
            |field| mapping.column(field).into_iter().flat_map(|column| written_cells(sample, column));
        let numbers = match rules.mode {
            Mode::Convert => NumberStyle::settle(rules.settings.decimal, cells(Field::Amount)),
            Mode::Literal => NumberStyle::POINT,
        };
        let dates = [Field::Date, Field::MandateDate].map(|field| rules.date_style(cells(field)));
        let header_sign = mapping.column(Field::Amount).and_then(|column| split_currency(&headers[column]).1);
        let mut plan = Self {
            rules: Arc::clone(&rules),
            file: file.into(),
            headers: headers.to_vec(),
            mapping,
            numbers,
            header_sign: header_sign.unwrap_or_default().into(),
            dates,
            sections: [(); 3].map(|()| Section { steps: Vec::new(), final_gap: 0 }),
            split_by: None,
            group_by: Vec::new(),
            versions: None,
            guarded: headers.iter().any(|header| is_own_column(header)),
        };
        plan.sections =
            [Field::key(rules.debit), Field::SHARED, Field::BODY].map(|fields| plan.section(fields));

        let settings = &rules.settings;
        let find =
            |flag, name: &String| plan.source(name).ok_or_else(|| no_such_column(flag, file, headers, name));
        let split_by = settings.split_by.as_ref().map(|name| find("--split-by", name)).transpose()?;
        let group_by =
            settings.group_by.iter().map(|name| find("--group-by", name)).collect::<Result<_>>()?;
        (plan.split_by, plan.group_by) = (split_by, group_by);
        if let Some(name) = &settings.keep_latest {
            let column =
                plan.column(name).ok_or_else(|| no_such_column("--keep-latest", file, headers, name))?;
            plan.versions = Some(Versions::settle(&rules, column, sample));
        }
        Ok(plan)
    }

    fn section(&self, fields: &[Field]) -> Section {
        let (mut steps, mut gap) = (Vec::new(), 0);
        for &field in fields {
            let column = self.mapping.column(field);
            if column.is_none() && self.constant(field).is_none() {
                gap += 1;
                continue;
            }
            let quick = if self.guarded {
                Quick::Never
            } else {
                Quick::new(&self.rules, field, self.date_style(field))
            };
            steps.push(Step { field, gap: std::mem::take(&mut gap), column, quick });
        }
        Section { steps, final_gap: gap.into() }
    }

    /// This plan without its fast path.
    #[cfg(test)]
    pub(super) fn careful(mut self) -> Self {
        self.sections
            .iter_mut()
            .flat_map(|section| &mut section.steps)
            .for_each(|step| step.quick = Quick::Never);
        Self { guarded: true, ..self }
    }

    fn date_style(&self, field: Field) -> &DateStyle {
        &self.dates[usize::from(field == Field::MandateDate)]
    }

    #[inline]
    fn constant(&self, field: Field) -> Option<&Constant> {
        self.rules.constants[field as usize].as_ref()
    }

    #[inline]
    fn cell<'r>(&self, row: &Row<'r>, column: usize) -> &'r str {
        if self.guarded { unguarded(row.cell(column)) } else { row.cell(column) }
    }

    /// A field as it was written in the row or a flag, and the name to call it by.
    #[inline]
    fn written<'a>(&'a self, row: &Row<'a>, field: Field) -> (&'a str, &'a str) {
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

    /// Makes `record` of a good row and counts it, or pushes every fault of a bad one.
    #[inline]
    pub fn check(
        &self,
        row: &Row,
        record: &mut Record,
        tally: &mut Tally,
        faults: &mut Vec<Fault>,
    ) -> Checked {
        if row.defect.is_some() {
            // Its cells may have slipped, so that faults found in them would mislead.
            faults.extend(defect_fault(&self.file, &self.headers, row));
            return Checked::Bad;
        }
        if row.is_last && self.is_totals_row(row) {
            let amount = self.amount(row).ok().flatten();
            return Checked::TotalsRow { amount: amount.and_then(|(number, _)| number.scaled(4)) };
        }
        if record.bytes.len() < RECORD_BYTES {
            record.bytes.resize(RECORD_BYTES, 0);
        }
        (record.present, record.converted_texts) = (0, 0);
        let [key, shared, body] = &self.sections;
        let (at, _) = self.pack(key, row, record, 0);
        record.bytes[at..at + 16].fill(0);
        record.key_len = at + key.final_gap;
        record.head_len = self.pack(shared, row, record, record.key_len).1;
        record.len = self.pack(body, row, record, record.head_len).1;

        let mut flaws = std::mem::take(&mut record.flaws);
        let amount = self.amount(row).unwrap_or_else(|flaw| {
            flaws.push((Field::Amount, flaw));
            None
        });
        record.present |= if amount.is_some() { Field::Amount.bit() } else { 0 };
        let found = Judge::run(&self.rules, record, amount, &mut flaws);
        if !flaws.is_empty() {
            self.report(row, &mut flaws, faults);
            record.flaws = flaws;
            return Checked::Bad;
        }
        record.flaws = flaws;
        complete(record, &found);
        record.longer_head.clear();
        if (self.split_by.is_some() || !self.group_by.is_empty())
            && let Err(fault) = self.lengthen_key(row, record)
        {
            faults.push(*fault);
            return Checked::Bad;
        }
        count(record, &found, tally);
        Checked::Good
    }

    /// Packs a section from `at` on. Gives its end, and the end of its last field that has a value.
    #[inline(always)]
    fn pack(&self, section: &Section, row: &Row, record: &mut Record, mut at: usize) -> (usize, usize) {
        let (text, mut end, mut present) = (row.text.as_bytes(), at, 0);
        for step in &section.steps {
            if step.gap > 0 {
                record.bytes[at..at + 32].fill(0);
                at += usize::from(step.gap);
            }
            record.starts[step.field as usize] = at as u16;
            let quick = step.column.filter(|&column| is_plain(row.kind(column))).and_then(|column| {
                let (start, stop) = row.spans[column];
                let room = record.bytes[at..].first_chunk_mut::<ROOM>()?;
                step.quick.pack(&text[start as usize..], (stop - start) as usize, room)
            });
            if let Some(length) = quick.or_else(|| self.pack_carefully(step, row, record, at)) {
                at += length;
                (end, present) = (at, present | step.field.bit());
            } else {
                record.bytes[at] = 0;
                at += 1;
            }
        }
        record.present |= present;
        (at, end)
    }

    /// Gives the packed length, or `None` for a field that is absent or has a flaw.
    #[inline(never)]
    fn pack_carefully(&self, step: &Step, row: &Row, record: &mut Record, at: usize) -> Option<usize> {
        let field = step.field;
        let (cell, kind) =
            step.column.map_or(("", CellKind::Text), |column| (self.cell(row, column), row.kind(column)));
        let text = trimmed(cell);
        if text.is_empty() && kind != CellKind::Unusable {
            let constant = self.constant(field)?;
            // Beside other currencies, an empty cell is no sign of euros.
            if field == Field::Currency
                && step.column.is_some()
                && constant.origin == Origin::BuiltIn
                && self.rules.takes_several_currencies()
            {
                return None;
            }
            record.bytes[at..at + constant.packed.len()].copy_from_slice(&constant.packed);
            record.converted_texts += u64::from(constant.converted);
            return (constant.packed[0] != 0).then_some(constant.packed.len());
        }
        if let Err(flaw) =
            self.rules.read_cell(field, cell, kind, self.date_style(field), &mut record.scratch)
        {
            record.flaws.push((field, flaw));
            return None;
        }
        record.converted_texts +=
            u64::from(matches!(field.rule(), Rule::Name | Rule::Text(_)) && record.scratch != text);
        (!record.scratch.is_empty()).then(|| packing::pack(field, &record.scratch, &mut record.bytes[at..]))
    }

    /// The row's amount, and the currency that is named beside it or above it.
    #[inline(always)]
    fn amount<'a>(&'a self, row: &Row<'a>) -> Result<Option<(Decimal, &'a str)>, Flaw> {
        let column = self.mapping.column(Field::Amount);
        if let Some(column) = column.filter(|_| !self.guarded) {
            let mark = match row.kind(column) {
                CellKind::Text => self.numbers.mark.or(Some(b'.')),
                kind => (kind == CellKind::Number).then_some(b'.'),
            };
            let (start, end) = row.spans[column];
            if let Some(number) =
                mark.and_then(|mark| quick::amount(&row.text.as_bytes()[start as usize..end as usize], mark))
            {
                return Ok(Some((number, &self.header_sign)));
            }
        }
        self.amount_carefully(
            column.map_or(("", CellKind::Text), |column| (self.cell(row, column).trim(), row.kind(column))),
        )
    }

    #[inline(never)]
    fn amount_carefully<'a>(
        &'a self,
        (cell, kind): (&'a str, CellKind),
    ) -> Result<Option<(Decimal, &'a str)>, Flaw> {
        let is_plain_number = || cell.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
        let (number, sign) = match (kind, self.constant(Field::Amount)) {
            (CellKind::Unusable, _) => return Err(Flaw::unusable_cell()),
            (CellKind::RoundedNumber, _) => return Err(super::identifiers::digits_lost()),
            (_, Some(constant)) if cell.is_empty() => self.rules.constant_amount(&constant.written)?,
            (_, None) if cell.is_empty() => return Ok(None),
            _ if self.rules.mode == Mode::Literal && !is_plain_number() => {
                return Err(Flaw::new(
                    "amount",
                    "a document states an amount in digits and a point",
                    "write it like 1234.56",
                ));
            }
            (CellKind::Number, _) => NumberStyle::POINT.read_amount(cell)?,
            _ => self.numbers.read_amount(cell)?,
        };
        Ok(Some((number, if sign.is_empty() { &self.header_sign } else { sign })))
    }

    #[cold]
    fn report(&self, row: &Row, flaws: &mut Vec<(Field, Flaw)>, faults: &mut Vec<Fault>) {
        flaws.sort_by_key(|(field, _)| self.mapping.column(*field).unwrap_or(usize::MAX));
        faults.extend(flaws.drain(..).map(|(field, flaw)| {
            let (column, value) = self.written(row, field);
            flaw.at(&self.file, row.line, column, value)
        }));
    }

    /// Puts the value of `--split-by` before the key, and those of `--group-by` after it.
    fn lengthen_key(&self, row: &Row, record: &mut Record) -> Result<(), Box<Fault>> {
        let mut head = std::mem::take(&mut record.longer_head);
        let add = |source: &Source, head: &mut Vec<u8>| {
            let start = head.len();
            self.value(*source, row, record, head);
            if let Source::Column(column) = *source {
                let value = &head[start..];
                let flaw = if row.kind(column) == CellKind::Unusable {
                    Some(Flaw::unusable_cell())
                } else {
                    let problem = "a value to group by has at most 1024 bytes, and no NUL";
                    (value.len() > MAX_GROUP_BYTES || value.contains(&0))
                        .then(|| Flaw::new("too_long", problem, "shorten it"))
                };
                if let Some(flaw) = flaw {
                    return Err(Box::new(flaw.at(
                        &self.file,
                        row.line,
                        &self.headers[column],
                        row.cell(column),
                    )));
                }
            }
            head.push(0);
            Ok(())
        };
        self.split_by.iter().try_for_each(|source| add(source, &mut head))?;
        head.extend_from_slice(&record.bytes[..record.key_len]);
        self.group_by.iter().try_for_each(|source| add(source, &mut head))?;
        let key_len = head.len();
        head.extend_from_slice(&record.bytes[record.key_len..record.head_len]);
        (record.longer_head, record.key_len) = (head, key_len);
        Ok(())
    }

    /// Appends the ordering account and the end-to-end id, each with a zero, and gives the id's column and text.
    #[inline]
    pub fn payment_id<'a>(&'a self, row: &Row<'a>, out: &mut Vec<u8>) -> Option<(&'a str, &'a str)> {
        let (column, id) = self.written(row, Field::EndToEndId);
        if id.is_empty() || id == "NOTPROVIDED" {
            return None;
        }
        let in_row = self.mapping.column(Field::OwnIban).and_then(|column| {
            let (start, end) = row.spans[column];
            let (window, len) =
                (row.text.as_bytes()[start as usize..].first_chunk()?, (end - start) as usize);
            (len > 0 && quick::compact_run(window) >= len).then_some((window, len))
        });
        if let Some((window, len)) = in_row {
            out.extend_from_slice(window);
            out.truncate(out.len() - window.len() + len);
        } else {
            self.append_account(row, out);
        }
        out.push(0);
        out.extend_from_slice(id.as_bytes());
        out.push(0);
        Some((column, id))
    }

    fn append_account(&self, row: &Row, out: &mut Vec<u8>) {
        match self.written(row, Field::OwnIban).1 {
            "" => out.extend_from_slice(self.written(row, Field::OwnAccount).1.as_bytes()),
            iban if iban
                .bytes()
                .fold(true, |plain, byte| plain & matches!(byte, b'0'..=b'9' | b'A'..=b'Z')) =>
            {
                out.extend_from_slice(iban.as_bytes());
            }
            iban => {
                let mut text = String::new();
                cell::compact(iban, &mut text);
                out.extend_from_slice(text.as_bytes());
            }
        }
    }

    /// The column of this header, or else of the field of this name.
    pub fn column(&self, name: &str) -> Option<usize> {
        let by_header = find_column(&self.file, &self.headers, name).ok().flatten();
        by_header.or_else(|| self.mapping.column(self.rules.field(name)?))
    }

    /// The field of this name if it has a source, or else the column. A field's column stands for the field.
    pub fn source(&self, name: &str) -> Option<Source> {
        let has_source =
            |&field: &Field| self.mapping.column(field).is_some() || self.constant(field).is_some();
        self.rules.field(name).filter(has_source).map(Source::Field).or_else(|| {
            let column = self.column(name)?;
            let field =
                Field::all(self.rules.debit).find(|&field| self.mapping.column(field) == Some(column));
            Some(field.map_or(Source::Column(column), Source::Field))
        })
    }

    /// Appends a good row's value: a field as the document states it, a column without spaces around it.
    pub fn value(&self, source: Source, row: &Row, record: &Record, out: &mut Vec<u8>) {
        match source {
            Source::Column(column) => out.extend_from_slice(trimmed(self.cell(row, column)).as_bytes()),
            Source::Field(Field::Amount) => {
                let decimals = currency_decimals(record.currency).unwrap_or_default();
                let _ = write!(out, "{}", Money { units: record.amount.into(), decimals });
            }
            Source::Field(field) => {
                if let Some(packed) = record.packed(field) {
                    Unpacker(packed).any(field, out);
                }
            }
        }
    }

    /// The row's cell of `--keep-latest`; the same for all rows without that flag.
    pub fn version(&self, row: &Row) -> Result<Version, Box<Fault>> {
        let Some(versions) = &self.versions else { return Ok(Version::default()) };
        let (column, cell) = (versions.column, self.cell(row, versions.column));
        let fault = |flaw: Flaw| Box::new(flaw.at(&self.file, row.line, &self.headers[column], cell));
        versions.read(cell, row.kind(column)).map_err(fault)
    }

    /// Each text of a row that conversion changes: its column, and the text before and after.
    pub fn conversions(&self, row: &Row) -> Vec<[String; 3]> {
        let texts =
            Field::all(self.rules.debit).filter(|field| matches!(field.rule(), Rule::Name | Rule::Text(_)));
        let conversion = |field| {
            let (column, before) = self.written(row, field);
            let after = self.rules.normalise(field, before).ok().filter(|after| after != before)?;
            Some([column.into(), before.into(), after])
        };
        texts.filter_map(conversion).collect()
    }

    pub fn unused_columns(&self) -> Vec<String> {
        let headers = self.mapping.unused.iter().map(|&column| self.headers[column].clone());
        headers.filter(|header| !header.trim().is_empty()).collect()
    }
}

/// Whether the text of such a cell means what it would in a CSV file.
#[inline(always)]
fn is_plain(kind: CellKind) -> bool {
    matches!(kind, CellKind::Text | CellKind::Number | CellKind::Date)
}

#[inline(always)]
fn trimmed(cell: &str) -> &str {
    match cell.as_bytes() {
        [] | [b'!'..=b'~', .., b'!'..=b'~'] => cell,
        _ => cell.trim(),
    }
}

/// Writes what the rules worked out into the key, which has had zeros in those places.
#[inline(always)]
fn complete(record: &mut Record, found: &Findings) {
    (record.amount, record.currency, record.day) = (found.amount, found.currency, found.day);
    // In every key the type follows the currency, and the charge bearer is the last byte but one.
    let bearer_at = record.key_len - 2;
    record.bytes[usize::from(record.starts[Field::Currency as usize]) + 3] = found.kind;
    record.bytes[bearer_at] = found.charge_bearer;
    record.starts[Field::ChargeBearer as usize] = bearer_at as u16;
    record.present |= Field::ChargeBearer.bit();
}

#[inline(always)]
fn count(record: &Record, found: &Findings, tally: &mut Tally) {
    tally.payments += 1;
    tally.converted_texts += record.converted_texts;
    tally.add_money(found.currency, Money { units: found.amount.into(), decimals: found.decimals });
    tally.add_warnings(found.warnings);
    if let Some(scheme) = record.packed(Field::Scheme) {
        tally.schemes |= 1 << scheme[0];
    }
    if let Some(bic) = record.packed(Field::OwnBic).and_then(|bic| bic.first_chunk()) {
        tally.add_bank(*bic);
    }
}
