//! A row to a record: the loop that every payment goes through.

use super::{Checked, Plan, trimmed};
use crate::error::{Fault, Flaw};
use crate::input::{CellKind, Row};
use crate::payment::amount::{Decimal, NumberStyle, signs_agree};
use crate::payment::field::Rule;
use crate::payment::identifiers::digits_lost;
use crate::payment::quick::{Cells, ROOM};
use crate::payment::record::Notes;
use crate::payment::relations::{self, Findings};
use crate::payment::rules::Origin;
use crate::payment::{Field, Iban, Money, ReadMode, Record, Tally, packing};
use crate::vector::{Kernel, Vector};

/// Holds every field at its longest, in characters of four bytes.
const RECORD_BYTES: usize = 8192;

/// Packs the fields of one row, one after another.
struct Packer<'a, V> {
    vector: V,
    plan: &'a Plan,
    row: &'a Row<'a>,
    cells: Cells<'a>,
    bytes: &'a mut [u8; RECORD_BYTES + ROOM],
    starts: &'a mut [u16; Field::COUNT],
    notes: &'a mut Notes,
    cursor: Cursor,
}

#[derive(Clone, Copy, Default)]
struct Cursor {
    at: usize,
    /// The end of the last field that has a value.
    end: usize,
    present: u64,
}

impl<V: Vector> Packer<'_, V> {
    #[inline(always)]
    fn field(&mut self, field: Field) {
        // The remainder changes nothing, but spares a check of bounds.
        let at = self.cursor.at % RECORD_BYTES;
        self.starts[field as usize] = at as u16;
        let room = self.bytes[at..].first_chunk_mut().expect("room after any start");
        let length = match self.plan.quick.pack(self.vector, field, self.cells, room) {
            None if self.plan.sourced & field.bit() != 0 => {
                self.plan.pack_carefully(field, self.row, self.notes, &mut self.bytes[at..])
            }
            packed => packed,
        };
        if let Some(length @ 1..) = length {
            self.cursor =
                Cursor { at: at + length, end: at + length, present: self.cursor.present | field.bit() };
        } else {
            self.bytes[at] = 0;
            self.cursor.at = at + 1;
        }
    }

    /// Lets `pack` pack a set of fields that most inputs lack, out of the usual path's way.
    #[inline(always)]
    fn rare(&mut self, set: u64, pack: impl FnOnce(&mut Packer<V>)) {
        if self.plan.sourced & set == 0 {
            self.bytes[self.cursor.at % RECORD_BYTES..][..32].fill(0);
            self.cursor.at += set.count_ones() as usize;
        } else {
            // A copy, so that this one can stay in registers.
            let Self { vector, plan, row, cells, cursor, .. } = *self;
            let (bytes, starts, notes) = (&mut *self.bytes, &mut *self.starts, &mut *self.notes);
            let mut copy = Packer { vector, plan, row, cells, bytes, starts, notes, cursor };
            self.cursor = vector.apart(
                #[inline(always)]
                move || {
                    pack(&mut copy);
                    copy.cursor
                },
            );
        }
    }

    /// Ends a part of the record after its last value, and starts the next there.
    #[inline(always)]
    fn trim(&mut self) -> usize {
        self.cursor.at = self.cursor.end;
        self.cursor.end
    }
}

/// Packs a list of fields, each by code made for it: first the places of the usual ones, then of the rare.
macro_rules! pack {
    ($packer:ident, $fields:expr, [$($usual:literal)*], [$($rare:literal)*]) => {{
        const { assert!($fields.len() == <[usize]>::len(&[$($usual,)* $($rare,)*])) };
        $($packer.field(const { $fields[$usual] });)*
        $packer.rare(const { Field::set(&[$($fields[$rare]),*]) }, #[inline(always)] |packer| {
            $(packer.field(const { $fields[$rare] });)*
        });
    }};
}

struct Check<'a> {
    plan: &'a Plan,
    row: &'a Row<'a>,
    record: &'a mut Record,
    tally: &'a mut Tally,
    faults: &'a mut Vec<Fault>,
}

impl Kernel for Check<'_> {
    type Output = Checked;

    #[inline(always)]
    fn run(self, vector: impl Vector) -> Checked {
        self.plan.check_with(vector, self.row, self.record, self.tally, self.faults)
    }
}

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
        self.quick.processor.run(Check { plan: self, row, record, tally, faults })
    }

    #[inline(always)]
    fn check_with(
        &self,
        vector: impl Vector,
        row: &Row,
        record: &mut Record,
        tally: &mut Tally,
        faults: &mut Vec<Fault>,
    ) -> Checked {
        if row.defect.is_some() {
            // Its cells may have slipped, so that faults found in them would mislead.
            faults.extend(row.fault(&self.file, &self.headers));
            return Checked::Bad;
        }
        if (row.is_last | self.pays_without_account)
            && let Some(checked) = self.check_totals(row, faults)
        {
            return checked;
        }
        let cells = Cells::of(row);
        self.pack(vector, row, cells, record);
        let amount = match self.quick.amount(cells) {
            Some(number) => Some((number, self.header_sign.as_str())),
            None => self.amount(row).unwrap_or_else(|flaw| {
                record.notes.flaws.push((Field::Amount, flaw));
                None
            }),
        };
        let usual = match (&self.quick.usual, amount) {
            (Some(usual), Some(amount)) => usual.pass(&self.rules, record, amount),
            _ => None,
        };
        let found = match usual {
            Some(found) => found,
            None => relations::judge(&self.rules, record, amount),
        };
        if !record.notes.flaws.is_empty() || (self.versions.is_some() && self.version_fault(row).is_some()) {
            self.report(row, &mut record.notes, faults);
            return Checked::Bad;
        }
        if self.marks.is_some()
            && let Some(fault) = self.stranger_fault(row)
        {
            faults.push(fault);
            return Checked::Bad;
        }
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

    #[inline(always)]
    fn pack(&self, vector: impl Vector, row: &Row, cells: Cells, record: &mut Record) {
        if record.bytes.len() < RECORD_BYTES + ROOM {
            record.bytes.resize(RECORD_BYTES + ROOM, 0);
        }
        record.notes.converted_texts = 0;
        let bytes = record.bytes.first_chunk_mut().expect("just made so long");
        let (starts, notes) = (&mut record.starts, &mut record.notes);
        let mut packer =
            Packer { vector, plan: self, row, cells, bytes, starts, notes, cursor: Cursor::default() };
        if self.rules.debit {
            pack!(packer, Field::DEBIT_KEY, [0 1 2 3], [4 5 6 7 8 9 10]);
        } else {
            pack!(packer, Field::TRANSFER_KEY, [0 1 2 3], [4 5 6 7 8 9]);
        }
        packer.cursor.end = packer.cursor.at;
        record.key_len = packer.trim();
        pack!(packer, Field::SHARED, [0 1], [2 3 4 5 6 7 8]);
        record.head_len = packer.trim();
        pack!(packer, Field::BODY, [0 1 2 3 4 5 6], [7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23]);
        record.len = packer.trim();
        record.present = packer.cursor.present;
    }

    #[inline]
    fn cell_of<'r>(&self, row: &Row<'r>, field: Field) -> (&'r str, CellKind) {
        self.mapping
            .column(field)
            .map_or(("", CellKind::Text), |column| (self.cell(row, column), row.kind(column)))
    }

    /// Gives the packed length, or `None` for a field that is absent or has a flaw.
    #[inline(never)]
    fn pack_carefully(&self, field: Field, row: &Row, notes: &mut Notes, out: &mut [u8]) -> Option<usize> {
        let joined = self.joined(row, field);
        let (cell, kind) =
            joined.as_ref().map_or_else(|| self.cell_of(row, field), |(text, kind)| (text, *kind));
        let text = trimmed(cell);
        if text.is_empty() && kind != CellKind::Unusable {
            let constant = self.constant(field)?;
            // Beside other currencies, an empty cell is no sign of euros.
            if field == Field::Currency
                && self.mapping.column(field).is_some()
                && constant.origin == Origin::BuiltIn
                && self.rules.takes_several_currencies()
            {
                return None;
            }
            out[..constant.packed.len()].copy_from_slice(&constant.packed);
            notes.converted_texts += u64::from(constant.converted);
            return (constant.packed[0] != 0).then_some(constant.packed.len());
        }
        if let Err(flaw) = self.rules.read_cell(field, cell, kind, self.date_style(field), &mut notes.scratch)
        {
            notes.flaws.push((field, flaw));
            return None;
        }
        notes.converted_texts +=
            u64::from(matches!(field.rule(), Rule::Name | Rule::Text(_)) && notes.scratch != text);
        (!notes.scratch.is_empty()).then(|| packing::pack(field, &notes.scratch, out))
    }

    /// The row's amount, and the currency that is named beside it or above it.
    #[inline(never)]
    pub(in crate::payment) fn amount<'a>(
        &'a self,
        row: &Row<'a>,
    ) -> Result<Option<(Decimal, &'a str)>, Flaw> {
        let (cell, kind) = self.cell_of(row, Field::Amount);
        let cell = trimmed(cell);
        let is_plain_number = || cell.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
        let (number, sign) = match (kind, self.constant(Field::Amount)) {
            (CellKind::Unusable, _) => return Err(Flaw::unusable_cell()),
            (CellKind::RoundedNumber, _) => return Err(digits_lost()),
            (_, Some(constant)) if cell.is_empty() => self.rules.constant_amount(&constant.written)?,
            (_, None) if cell.is_empty() => return Ok(None),
            _ if self.rules.mode == ReadMode::Literal && !is_plain_number() => {
                return Err(Flaw::new(
                    "amount",
                    "a document states an amount in digits and a point",
                    "write it like 1234.56",
                ));
            }
            (CellKind::Number, _) => NumberStyle::POINT.read_amount(cell)?,
            (CellKind::Money(_), _) => {
                let sign = self.mapping.column(Field::Amount).map_or("", |column| row.kinds[column].sign());
                (NumberStyle::POINT.read_amount(cell)?.0, sign)
            }
            _ => self.numbers.read_amount(cell)?,
        };
        if !sign.is_empty() && !self.header_sign.is_empty() && !signs_agree(sign, &self.header_sign) {
            let problem = format!("the amount is in {sign}, but its header says {}", self.header_sign);
            return Err(Flaw::new("amount", problem, "state the right currency"));
        }
        Ok(Some((number, if sign.is_empty() { &self.header_sign } else { sign })))
    }

    #[cold]
    fn report(&self, row: &Row, notes: &mut Notes, faults: &mut Vec<Fault>) {
        let Notes { flaws, spare_faults, .. } = notes;
        if !self.names_account(row) {
            if self.check_totals(row, faults).is_some() {
                return flaws.clear();
            }
            if let Some(fault) = self.note_fault(row) {
                faults.push(fault);
                return flaws.clear();
            }
        }
        flaws.sort_by_key(|(field, _)| self.mapping.column(*field).unwrap_or(usize::MAX));
        faults.extend(flaws.drain(..).map(|(field, flaw)| {
            let (column, value) = self.written_in_full(row, field);
            flaw.over(spare_faults.pop().unwrap_or_default(), &self.file, row.line, column, &value)
        }));
        faults.extend(self.version_fault(row).map(|fault| *fault));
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
}

#[cold]
fn has_one_account(record: &Record) -> bool {
    let iban = |field| record.packed(field).map(|packed| &packed[..Iban::take(packed).1]);
    iban(Field::OwnIban).is_some_and(|own| Some(own) == iban(Field::OtherIban))
}

#[inline(always)]
fn count(record: &Record, found: &Findings, tally: &mut Tally) {
    tally.payments += 1;
    tally.converted_texts += record.notes.converted_texts;
    tally.add_money(found.currency, Money { units: found.amount.into(), decimals: found.decimals });
    tally.add_warnings(found.warnings);
    // Two accounts nearly always differ in their first bytes, which hold the check digits.
    let start = |field| record.packed(field).and_then(<[u8]>::first_chunk::<8>);
    if start(Field::OwnIban) == start(Field::OtherIban) {
        tally.to_same_account += u64::from(has_one_account(record));
    }
    if let Some(scheme) = record.packed(Field::Scheme) {
        tally.schemes |= 1 << scheme[0];
    }
    if let Some(bic) = record.packed(Field::OwnBic).and_then(|bic| bic.first_chunk()) {
        tally.add_bank(*bic);
    }
}
