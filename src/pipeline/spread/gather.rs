//! Each task checks and sorts one share of the inputs, the quick way.

use serde::{Deserialize, Serialize};

use super::LABEL;
use super::order::{Setback, Work};
use super::windows::Samples;
use crate::error::Result;
use crate::pipeline::fill::{Content, Fill};
use crate::pipeline::inputs::changed;
use crate::pipeline::{Intake, Mark, Pipeline};
use crate::sort::{Position, Run, compact};

#[derive(Serialize, Deserialize)]
pub(super) struct Gathered {
    runs: Vec<Run>,
    mark: Mark,
    intake: Intake,
    samples: Samples,
}

impl Pipeline<'_> {
    /// Has the tasks sort all rows. `None` if that is left to this process.
    pub(in crate::pipeline) fn gather_by_tasks(&mut self) -> Result<Option<Samples>> {
        let Some(setup) = self.setup()? else {
            if self.crew.is_some() && self.spill.cap().is_some() {
                self.note_alone("tasks cannot share the cap of --disk");
            }
            return Ok(None);
        };
        if self.progress.is_careful || self.progress.fill.is_some() {
            self.note_alone(if self.progress.is_careful {
                "rows must be compared with each other"
            } else {
                "one host has begun this job"
            });
            return Ok(None);
        }
        let at_fault = "a task could not read its part of the input";
        let Some(shares) = self.find_shares(&setup)? else {
            self.note_alone(at_fault);
            return Ok(None);
        };
        let reports = self.step::<Gathered>(&setup, Work::Gather(shares.clone()))?;
        let (mut runs, mut marks, mut intake, mut samples) =
            (Vec::new(), Vec::new(), Intake::default(), Samples::default());
        self.resumed_rows = 0;
        for (task, outcome) in reports.outcomes.into_iter().enumerate() {
            let gathered = match outcome {
                Err(Setback::Data(_)) => {
                    self.note_alone(at_fault);
                    return Ok(None);
                }
                outcome => outcome?,
            };
            if !reports.started.contains(&task) {
                self.resumed_rows += gathered.intake.rows;
            }
            runs.extend(gathered.runs);
            marks.push(gathered.mark);
            intake.absorb(gathered.intake);
            samples.absorb(gathered.samples);
        }
        let mark = Mark::join(shares, marks.iter()).ok_or_else(|| changed("the input"))?;
        self.spill.keep_only(&[LABEL], &runs)?;
        self.adopt(runs, mark, intake)?;
        Ok(Some(samples))
    }

    /// Leaves so few runs that `merge_bytes` can read them, and samples enough for so many `windows`.
    pub(super) fn gather_share(&mut self, merge_bytes: usize, windows: usize) -> Result<Gathered> {
        let Fill { mut runs, mark, .. } = self.fill(Content::Payments, &Position::default())?.clone();
        let (spill, sizes) = (&*self.spill, &self.budget.sort);
        loop {
            let before = runs.iter().flat_map(Run::files).collect();
            if !self.tools.pool.install(|| compact(&mut runs, merge_bytes, spill, sizes))? {
                break;
            }
            spill.remove(Run::without(before, &runs))?;
        }
        let samples = self.sample(&runs, windows, mark.digest as u64)?;
        spill.sync(&Vec::from_iter(runs.iter().flat_map(Run::files).map(|(name, _)| name)))?;
        Ok(Gathered { runs, mark, intake: self.intake().clone(), samples })
    }
}
