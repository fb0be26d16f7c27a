//! Cuts the sorted order into windows of about as many payments. A cut may fall inside a group.

use serde::{Deserialize, Serialize};

use super::order::{Setup, Work};
use crate::error::Result;
use crate::pipeline::Pipeline;
use crate::pipeline::fill::share_of;
use crate::pipeline::render::miscount;
use crate::sort::{Merge, Position, Run, Window, records};

const SAMPLES_OF_A_WINDOW: u64 = 64;
/// No cut is made in a group with a longer head, so that samples stay small.
const LONGEST_HEAD: usize = 2048;

/// Positions just after a payment, each with the number of payments that it stands for.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::pipeline) struct Samples(Vec<(Position, u64)>);

impl Samples {
    pub(super) fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    fn windows(mut self, count: u64) -> Vec<Window> {
        self.0.sort_unstable();
        let total = self.0.iter().map(|(_, payments)| payments).sum();
        let (mut windows, mut from, mut passed) = (Vec::new(), Position::default(), 0);
        for (position, payments) in self.0 {
            passed += payments;
            if passed < total
                && passed >= share_of(total, windows.len() as u64 + 1, count)
                && (windows.len() as u64) < count - 1
            {
                windows.push(Window {
                    from: std::mem::replace(&mut from, position.clone()),
                    until: Some(position),
                });
            }
        }
        windows.push(Window { from, until: None });
        windows
    }
}

impl Pipeline<'_> {
    /// Takes every so many payments. Tasks give another `phase` each, so that their samples interleave.
    pub(super) fn sample(&self, runs: &[Run], windows: usize, phase: u64) -> Result<Samples> {
        let step = self.intake().tally.payments.div_ceil(SAMPLES_OF_A_WINDOW * windows as u64).max(1);
        let (mut samples, mut skip) = (Vec::new(), phase % step);
        Merge::new(&self.spill, runs, &Position::default())?.for_each(|piece| {
            while skip < piece.count {
                let record =
                    records(piece.records).nth(skip as usize).filter(|_| piece.head.len() <= LONGEST_HEAD);
                samples.extend(
                    record
                        .map(|record| (Position { head: piece.head.to_vec(), line: record.line + 1 }, step)),
                );
                skip += step;
            }
            skip -= piece.count;
            self.tools.monitor.go_on()
        })?;
        Ok(Samples(samples))
    }

    /// The windows, each with the place of its first payment.
    pub(super) fn find_windows(
        &self,
        setup: &Setup,
        runs: &[Run],
        samples: Samples,
    ) -> Result<Vec<(Window, u64)>> {
        let windows = samples.windows(setup.tasks as u64);
        let counts = self.step::<u64>(setup, Work::Count(runs.to_vec(), windows.clone()))?.all()?;
        if counts.iter().sum::<u64>() != self.intake().tally.payments {
            return Err(miscount("the sorted payments are not those that were read"));
        }
        let places = counts.iter().scan(0, |place, count| Some(std::mem::replace(place, *place + count)));
        Ok(windows.into_iter().zip(places).collect())
    }

    pub(super) fn count_window(&self, runs: &[Run], window: &Window) -> Result<u64> {
        let (mut merge, mut count) = (Merge::new(&self.spill, runs, &window.from)?, 0);
        while let Some(piece) = merge
            .piece()
            .and_then(|piece| window.until.as_ref().map_or(Some(piece), |until| piece.before(until)))
        {
            count += piece.count;
            merge.advance(piece.count)?;
        }
        Ok(count)
    }
}
