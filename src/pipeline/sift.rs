//! Says what becomes of each row: paid, rejected, superseded or passed over.

use serde::{Deserialize, Serialize};

use super::inputs::{Input, Inputs, Mark};
use super::rejects::Rejects;
use super::verdicts::Verdict;
use crate::document::{Checked, Record, Tally};
use crate::error::{Cause, Error, ErrorKind, Fault, Faults, Result};
use crate::input::{Placed, Row};
use crate::ledger::{AccountTag, Entry, Index};
use crate::payment::Field;
use crate::storage::Extent;

/// The account of all rows: read = paid + rejected + superseded + skipped.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Intake {
    /// Counted on its own, so that the sum can be checked. Rows of totals are not rows.
    pub rows: u64,
    pub tally: Tally,
    pub rejected: u64,
    pub superseded: u64,
    /// Left out because an earlier job holds them.
    pub skipped: u64,
    /// The line of each row of totals, and the sum that it states.
    pub totals_rows: Vec<(u32, Option<u128>)>,
    pub faults: Faults,
    /// How much of the rejects file is written.
    pub rejects: Extent,
    /// The ids of the rejects, as long as they have not been compared with the others.
    #[serde(default)]
    pub rejected_ids: Option<Index>,
}

impl Intake {
    /// Adds the counts of other rows. Faults and rejects have an order, and are added apart.
    pub fn absorb(&mut self, other: Self) {
        self.rows += other.rows;
        self.tally.merge(&other.tally);
        self.rejected += other.rejected;
        self.superseded += other.superseded;
        self.skipped += other.skipped;
        self.totals_rows.extend(other.totals_rows);
    }
}

/// What a pass does on meeting a bad row.
#[derive(Clone, Copy)]
pub(super) enum OnBad<'a> {
    /// It stops the job, whose list of faults needs the ids settled first.
    Doubt,
    /// Word its faults, and set it aside.
    Report(&'a Reporting<'a>),
    /// Another pass reports it.
    Skip,
}

pub(super) struct Reporting<'a> {
    /// Of a pass that has seen every line that a verdict names.
    pub lines: Mark,
    pub rejects: Option<&'a Rejects<'a>>,
    pub is_debit: bool,
}

/// One worker's buffers and counts.
#[derive(Default)]
pub(super) struct Sifter {
    pub record: Record,
    pub intake: Intake,
    /// The rejects of the current chunk, and their ids.
    pub rejects: Vec<u8>,
    pub rejected_ids: Vec<Entry>,
    /// Whether earlier chunks have given all the faults that are kept.
    pub has_shown_enough: bool,
    faults: Vec<Fault>,
    reasons: String,
    id: Vec<u8>,
}

impl Sifter {
    /// Returns whether the row is to be paid. If so, it is in `record`.
    #[inline(always)]
    pub fn sift(
        &mut self,
        inputs: &Inputs,
        placed: Placed,
        verdict: Option<&Verdict>,
        on_bad: OnBad,
    ) -> Result<bool> {
        let Placed { input, line, row } = placed;
        let Self { record, intake, faults, .. } = self;
        let binding = &inputs.list[input].binding;
        intake.rows += 1;
        let checked = match verdict {
            None => binding.check(row, record, &mut intake.tally, faults),
            Some(Verdict::Superseded) => {
                intake.superseded += 1;
                return Ok(false);
            }
            Some(Verdict::AlreadyPaid) => {
                intake.skipped += 1;
                return Ok(false);
            }
            Some(_) => {
                binding.check(row, record, &mut Tally::default(), faults);
                Checked::Bad
            }
        };
        match checked {
            Checked::Good => return Ok(true),
            Checked::TotalsRow { amount } => {
                intake.rows -= 1;
                intake.totals_rows.push((line, amount));
            }
            Checked::Bad => self.reject(inputs, placed, verdict, on_bad)?,
        }
        Ok(false)
    }

    #[cold]
    #[inline(never)]
    fn reject(
        &mut self,
        inputs: &Inputs,
        placed: Placed,
        verdict: Option<&Verdict>,
        on_bad: OnBad,
    ) -> Result<()> {
        let Placed { input, row, .. } = placed;
        self.intake.rejected += 1;
        match on_bad {
            OnBad::Doubt => return Err(doubt()),
            OnBad::Skip => self.faults.clear(),
            OnBad::Report(Reporting { lines, rejects, is_debit }) => {
                if let Some(fault) =
                    verdict.and_then(|verdict| word(verdict, row, &inputs.list[input], inputs, lines))
                {
                    self.faults.insert(0, fault);
                }
                if let Some(rejects) = rejects {
                    self.reasons.clear();
                    for fault in &self.faults {
                        self.reasons.push_str(if self.reasons.is_empty() { "" } else { " / " });
                        fault.write_reason(&mut self.reasons);
                    }
                    rejects.row(input, row, &[&self.reasons], &mut self.rejects);
                    self.note_id(inputs, placed, *is_debit);
                }
                for fault in self.faults.drain(..) {
                    if self.has_shown_enough {
                        self.intake.faults.count(&fault.kind);
                        self.record.recycle(fault);
                    } else {
                        self.intake.faults.add(fault);
                    }
                }
            }
        }
        Ok(())
    }

    /// The entry has the fingerprint that the row would have if it were good.
    fn note_id(&mut self, inputs: &Inputs, Placed { input, line, row }: Placed, is_debit: bool) {
        self.id.clear();
        inputs.list[input].binding.payment_id(row, &mut self.id);
        if let Some(end) = memchr::memchr(0, &self.id) {
            let (account, id) = (&self.id[..end], &self.id[end + 1..self.id.len() - 1]);
            self.rejected_ids.push(Entry::of_id(AccountTag::of(account, is_debit), id, line));
        }
    }
}

/// Sends the job back to take the careful way.
pub(super) fn doubt() -> Error {
    Error::new(ErrorKind::Data, Cause::Doubt, "the rows need a closer look")
}

/// "line 7", with the file's name if there are several.
pub(super) fn describe(line: u32, inputs: &Inputs, lines: &Mark) -> String {
    match lines.locate(line) {
        (_, line) if inputs.list.len() == 1 => format!("line {line}"),
        (input, line) => format!("line {line} of {}", inputs.list[input].name),
    }
}

fn word(verdict: &Verdict, row: &Row, input: &Input, inputs: &Inputs, lines: &Mark) -> Option<Fault> {
    let (kind, problem, cure) = match verdict {
        Verdict::Superseded | Verdict::AlreadyPaid => return None,
        Verdict::RepeatedId { other_line } => (
            "repeated_id",
            format!("{} has the same id under the same account", describe(*other_line, inputs, lines)),
            "give each payment an id of its own, or name the column of versions with --keep-latest",
        ),
        Verdict::OverLimit(why) => {
            ("limit", why.to_string(), "lower the amount, pay it later, or have the limit raised")
        }
        Verdict::OtherScale { other_line } => (
            "version",
            format!("its version cannot be compared with that of {}", describe(*other_line, inputs, lines)),
            "use numbers, or times with an offset, or times with none",
        ),
        Verdict::Tie { other_line } => (
            "tie",
            format!(
                "{} is another version of this payment, and just as new",
                describe(*other_line, inputs, lines)
            ),
            "remove one, or give the right one a later version",
        ),
    };
    let (column, value) = match verdict {
        Verdict::OverLimit(_) => input.binding.plan().map(|plan| plan.written(row, Field::Amount)),
        _ => input.binding.payment_id(row, &mut Vec::new()),
    }
    .unwrap_or_default();
    let (file, column, value) = (input.name.clone(), column.into(), value.into());
    Some(Fault { file, line: row.line, column, value, kind: kind.into(), problem, cure: cure.into() })
}
