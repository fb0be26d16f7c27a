//! A row to a record: the loop that every payment goes through.

use super::{Checked, Plan, Section, Step, trimmed};
use crate::error::Fault;
use crate::input::{CellKind, Row};
use crate::payment::amount::{Decimal, NumberStyle};
use crate::payment::field::Rule;
use crate::payment::identifiers::digits_lost;
use crate::payment::quick::{self, ROOM};
use crate::payment::relations::{Findings, Judge};
use crate::payment::rules::Origin;
use crate::payment::{Field, Flaw, Mode, Money, Record, Tally, defect_fault, packing};

/// Holds every field at its longest, in characters of four bytes.
const RECORD_BYTES: usize = 8192;

impl Plan {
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
            (CellKind::RoundedNumber, _) => return Err(digits_lost()),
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
}

/// Whether the text of such a cell means what it would in a CSV file.
#[inline(always)]
fn is_plain(kind: CellKind) -> bool {
    matches!(kind, CellKind::Text | CellKind::Number | CellKind::Date)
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
