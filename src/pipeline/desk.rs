//! What one worker does with a chunk of rows: it sifts them, and pushes their records into its lane.

use super::fill::{Content, Fill};
use super::ids::IdRecord;
use super::inputs::{Batch, Inputs};
use super::sift::{OnBad, Sifter};
use crate::error::Result;
use crate::input::Placed;
use crate::limits::{Charges, Limits};
use crate::sort::{Lane, Position, Record, Survey, Totals, Window};

/// What is the same for every chunk of a pass.
pub(super) struct Brief<'a> {
    pub inputs: &'a Inputs<'a>,
    pub on_bad: OnBad<'a>,
    /// The rules to charge payments to, in the pass that counts them.
    pub limits: Option<&'a Limits>,
    /// Whether the runs may pass a cap, so that a place to cut them may be needed.
    pub surveys: bool,
}

/// What one worker keeps from wave to wave. Aligned so that no two share a cache line.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Desk {
    pub batch: Batch,
    pub sifter: Sifter,
    pub id: IdRecord,
    pub charges: Charges,
    pub survey: Survey,
    pub overhang: Totals,
}

pub(super) struct Worker<'a> {
    pub desk: &'a mut Desk,
    pub lane: Lane<'a>,
}

impl AsMut<Batch> for Worker<'_> {
    fn as_mut(&mut self) -> &mut Batch {
        &mut self.desk.batch
    }
}

/// Lets through the records that lie in a fill's window, and surveys them.
struct Gate<'a> {
    fill: &'a Fill,
    survey: &'a mut Survey,
    overhang: &'a mut Totals,
}

impl Gate<'_> {
    fn admits(&mut self, head: &[u8], record: &Record) -> bool {
        let Window { from, until } = &self.fill.window;
        if from.is_after(head, record.line) {
            return false;
        }
        if let Some(until) = until.as_ref().filter(|until| !until.is_after(head, record.line)) {
            if head == until.head {
                *self.overhang += Totals::one(record.amount);
            }
            return false;
        }
        self.survey.note(head, record.line, record.body.len() + 16);
        !self.fill.overflowed
    }
}

impl Worker<'_> {
    pub fn work(&mut self, fill: &Fill, &Brief { inputs, on_bad, limits, surveys }: &Brief) -> Result<()> {
        let (Desk { batch, sifter, id, charges, survey, overhang }, lane) = (&mut *self.desk, &mut self.lane);
        let Window { from, until } = &fill.window;
        let is_windowed = surveys || until.is_some() || *from != Position::default();
        let mut gate = is_windowed.then_some(Gate { fill, survey, overhang });
        match fill.content {
            Content::Payments => batch.rows(
                #[inline(always)]
                |placed, verdict| {
                    if !sifter.sift(inputs, placed, verdict, on_bad)? {
                        return Ok(());
                    }
                    let checked = &sifter.record;
                    if let Some(limits) = limits {
                        inputs.charge(limits, placed, checked, charges);
                    }
                    let (head, record) = (
                        checked.head(),
                        Record { line: placed.line, amount: checked.amount, body: checked.body() },
                    );
                    if gate.as_mut().is_none_or(|gate| gate.admits(head, &record)) {
                        lane.push(head, checked.key_len(), record)?;
                    }
                    Ok(())
                },
            ),
            Content::Ids => batch.rows(|Placed { input, line, row }, _| {
                let record = Record { line, amount: 0, body: &[] };
                match id.fill(&inputs.list[input].binding, row)? {
                    Some((head, key_len)) if gate.as_mut().is_none_or(|gate| gate.admits(head, &record)) => {
                        lane.push(head, key_len, record)
                    }
                    _ => Ok(()),
                }
            }),
        }?;
        limits.iter().for_each(|limits| limits.resolve(charges));
        Ok(())
    }
}
