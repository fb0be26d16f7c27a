//! What one worker does with a chunk of rows: it sifts them, and pushes their records into its lane.

use super::fill::{Content, Fill};
use super::ids::IdRecord;
use super::inputs::{Batch, Inputs};
use super::sift::{OnBad, Sifter};
use crate::error::Result;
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

impl Worker<'_> {
    pub fn work(&mut self, fill: &Fill, &Brief { inputs, on_bad, limits, surveys }: &Brief) -> Result<()> {
        let Desk { batch, sifter, id, charges, survey, overhang } = &mut *self.desk;
        let (input, Window { from, until }) = (batch.input, &fill.window);
        let is_windowed = surveys || until.is_some() || *from != Position::default();
        let mut push = |head: &[u8], key_len: usize, record: Record| {
            if is_windowed {
                if from.is_after(head, record.line) {
                    return Ok(());
                }
                if let Some(until) = until.as_ref().filter(|until| !until.is_after(head, record.line)) {
                    if head == until.head {
                        *overhang += Totals::one(record.amount);
                    }
                    return Ok(());
                }
                survey.note(head, record.line, record.body.len() + 16);
                if fill.overflowed {
                    return Ok(());
                }
            }
            self.lane.push(head, key_len, record)
        };
        match fill.content {
            Content::Payments => batch.rows(|line, row, verdict| {
                if !sifter.sift((inputs, input), (line, row, verdict), on_bad)? {
                    return Ok(());
                }
                let record = &sifter.record;
                if let Some(limits) = limits {
                    inputs.charge(limits, input, (line, row), record, charges);
                }
                push(
                    record.head(),
                    record.key_len(),
                    Record { line, amount: record.amount, body: record.body() },
                )
            }),
            Content::Ids => batch.rows(|line, row, _| match id.fill(&inputs.list[input].binding, row)? {
                Some((head, key_len)) => push(head, key_len, Record { line, amount: 0, body: &[] }),
                None => Ok(()),
            }),
        }?;
        limits.iter().for_each(|limits| limits.resolve(charges));
        Ok(())
    }
}
