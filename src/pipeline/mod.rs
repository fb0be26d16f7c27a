//! The way from rows to staged documents. It knows checkpoints, but no journal and no publishing.
//!
//! ```text
//! [decide] ──► gather ──► [plan] ──► write ──► screen
//!  verdicts    sorted     the cuts   documents  the index, against itself
//!  on rows     runs       of a split and index  and against the ledger
//! ```
//!
//! Most inputs are clean, so a job first goes the quick way, without `decide`. A repeated fingerprint, a
//! passed limit or a bad row that stops the job raises a *doubt*, and the job starts again the careful way.

mod aside;
mod cadence;
mod checkpoint;
mod decide;
mod desk;
mod fill;
mod findings;
mod gather;
mod ids;
mod inputs;
mod meter;
mod rejects;
mod render;
mod screen;
mod sift;
mod split;
mod spread;
mod suspects;
#[cfg(test)]
mod tests;
mod tools;
mod verdicts;
mod write;

use std::path::Path;
use std::sync::Arc;

pub(crate) use checkpoint::{Checkpoint, FREED_SKIPS, Progress};
pub(crate) use decide::Holders;
pub(crate) use inputs::{Inputs, Mark, Named, Opener};
pub(crate) use rejects::{Rejects, START as REJECTS_START};
pub(crate) use sift::Intake;
pub(crate) use split::asks_to_split;
pub(crate) use spread::{Call, Crew, cpu_time, run_task};
pub(crate) use tools::{Header, Target, Tools};

use crate::budget::Budget;
use crate::document::{Renderer, Sum};
use crate::error::{Cause, Error, Result};
use crate::ledger::{Findings, Index};
use crate::settings::{ByteSize, Repeats};
use crate::sort::{Position, Spill};
use crate::storage::Extent;

pub(crate) struct Pipeline<'a> {
    pub tools: Tools<'a>,
    budget: Budget,
    spill: Arc<Spill>,
    /// With a crew, its tasks do what they can of each stage.
    pub crew: Option<&'a dyn Crew>,
    pub holders: Option<&'a dyn Holders>,
    pub progress: Progress,
    saver: checkpoint::Saver,
    estimate: Option<fill::Estimate>,
    limits: Option<meter::Limiting>,
    /// While ids are sorted: those that need to be.
    suspects: Option<Arc<suspects::Suspects>>,
    /// Rows that an earlier run had taken in, and times that this one has read the input.
    pub resumed_rows: u64,
    pub passes: u64,
}

/// One staged document.
pub(crate) struct Staged {
    pub message_id: String,
    pub payments: u64,
    pub sum: Sum,
    pub extent: Extent,
}

/// What a pipeline has made, all of it synced.
pub(crate) struct Made {
    pub documents: Vec<Staged>,
    pub is_split: bool,
    pub groups: u64,
    pub indexes: Vec<Index>,
    /// Payments that earlier jobs hold, and that `--allow-repeats` has let through.
    pub repeats: Findings,
}

/// The documents as they were written, and what screening has found.
struct Outcome {
    extents: Vec<Extent>,
    groups: u64,
    indexes: Vec<Index>,
    repeats: Findings,
}

impl<'a> Pipeline<'a> {
    pub fn new(tools: Tools<'a>, budget: Budget, spill: Arc<Spill>) -> Self {
        // Uncompressed runs take up to as much as plain text does; of other inputs the size says little.
        if spill.cap().is_some_and(|cap| {
            tools
                .inputs
                .map_or(true, |inputs| !inputs.are_plain() || cap < spill.used_bytes() + inputs.bytes())
        }) {
            spill.start_compressing();
        }
        let (progress, saver) = Default::default();
        Self {
            tools,
            budget,
            spill,
            progress,
            saver,
            crew: None,
            holders: None,
            estimate: None,
            limits: None,
            suspects: None,
            resumed_rows: 0,
            passes: 0,
        }
    }

    /// Goes on from [`Pipeline::progress`] to the end.
    pub fn run(&mut self) -> Result<Made> {
        if let Ok(inputs) = self.tools.inputs {
            self.progress.columns.clone_from(&inputs.list[0].columns);
            self.progress.resends = inputs.resent_job().map(String::from);
        }
        self.progress.is_careful |=
            self.tools.settings.keep_latest.is_some() || self.tools.settings.repeats == Repeats::Skip;
        let mut repairs = 0;
        loop {
            let error = match self.attempt() {
                Ok(made) => return Ok(made),
                Err(error) => error,
            };
            // The checkpoints that are queued are progress, unless the disk has failed.
            let synced = self.tools.background.wait();
            match error.cause() {
                Cause::Doubt if self.progress.is_careful => return Err(self.report_faults()?),
                Cause::Doubt => {
                    self.progress.is_careful = true;
                    self.start_over()?;
                }
                Cause::Damage if repairs < 4 => {
                    self.repair(error)?;
                    repairs += 1;
                }
                // It may be the background's own failure, with the cure added.
                Cause::Io(_) => return Err(error),
                _ => return synced.and(Err(error)),
            }
        }
    }

    fn attempt(&mut self) -> Result<Made> {
        self.prepare_limits()?;
        self.spill.keep_only(&[self.budget.sort.label, self.budget.verdicts.label], self.progress.runs())?;
        if self.progress.is_careful && self.progress.verdicts.is_none() {
            self.progress.verdicts = Some(self.decide()?);
            self.save_verdicts()?;
        }
        let samples = if self.progress.intake.is_none() { self.gather_by_tasks()? } else { None };
        if self.progress.intake.is_none() {
            self.fill(fill::Content::Payments, &Position::default())?;
        }
        if !self.settle_limits()? {
            return self.attempt();
        }
        let intake = self.intake();
        if intake.rows != intake.tally.payments + intake.rejected + intake.superseded + intake.skipped {
            return Err(render::miscount("not every row is accounted for"));
        }
        // With nothing to write, nothing would screen the ids of the rejects.
        let lacks_screening = intake.tally.payments == 0 && intake.rejected_ids.is_some();
        if lacks_screening || (intake.rejected > 0 && self.tools.settings.rejects.is_none()) {
            return Err(sift::doubt());
        }
        intake.tally.check_whole(self.tools.settings).map_err(|error| self.or_doubt(error))?;
        self.check_totals_rows()?;
        if intake.tally.payments == 0 && (self.tools.form.is_payments() || intake.rows > 0) {
            self.tools.background.wait()?;
            let (documents, indexes, repeats) = Default::default();
            return Ok(Made { documents, is_split: false, groups: 0, indexes, repeats });
        }
        if self.progress.parts.is_none() {
            self.progress.parts = Some(self.plan().map_err(|error| self.or_doubt(error))?);
        }
        let parts = self.progress.parts.clone().unwrap_or_default();
        let Outcome { extents, groups, indexes, repeats } = match self.write_by_tasks(&parts, samples)? {
            Some(outcome) => outcome,
            None => self.write_and_screen(&parts)?,
        };
        if repeats.id_may_repeat {
            return Err(sift::doubt());
        }
        if let Some(lines) = repeats.repeated_instruction {
            return Err(self.report_repeated_instruction(lines)?);
        }
        if !repeats.held.is_empty() && self.tools.settings.repeats != Repeats::Allow {
            return Err(self.report_held(&repeats));
        }
        self.tools
            .background
            .wait()
            .map_err(|error| self.lacks_room_to_write(error, &self.progress.written))?;
        self.tools.inputs.map_or(Ok(()), Inputs::check_untouched)?;

        let is_split = parts[0].edges.is_some();
        let documents = parts.iter().zip(extents).enumerate().map(|(number, (part, extent))| {
            let id = &self.tools.header.message_id;
            let message_id = if is_split { Target::part_id(id, number) } else { id.clone() };
            Staged { message_id, payments: part.payments, sum: part.sum, extent }
        });
        Ok(Made { documents: documents.collect(), is_split, groups, indexes, repeats })
    }

    fn write_and_screen(&mut self, parts: &[split::Part]) -> Result<Outcome> {
        let written = self.write(parts)?;
        // The disk is busy with the last syncs, and the cores are free.
        let indexes = Vec::from_iter(written.index.clone());
        let repeats = self.screen(
            self.tools.earlier,
            &self.with_rejected_ids(&indexes),
            self.progress.is_careful,
            &mut |_| Ok(()),
        )?;
        Ok(Outcome { extents: written.extents(), groups: written.groups(), indexes, repeats })
    }

    /// Gives up what a damaged work file belongs to. The document so far is kept if it can be.
    fn repair(&mut self, damage: Error) -> Result<()> {
        if damage.cause() != Cause::Damage {
            return Err(damage);
        }
        if let Err(gone) = self.tools.inputs {
            return Err(damage.and(format!("It cannot be rebuilt: {}", gone.message())));
        }
        self.tools.monitor.note(&format!("{}; rebuilding that part from the input", damage.message()));
        self.resumed_rows = 0;
        if damage.path().is_some_and(|path| self.spill.holds(self.budget.sort.label, path)) {
            self.drop_fill()
        } else {
            self.start_over()
        }
    }

    /// Adds to a full disk's error how much room `what` needs, and how to get it.
    fn lacks_room(&self, error: Error, dir: &Path, (bytes, what): (u64, &str)) -> Error {
        if !error.cause().is_full_disk() {
            return error;
        }
        let room = self.tools.disk.free_bytes(dir).unwrap_or(0).saturating_add(self.spill.used_bytes());
        let (mut cure, cap_mib) = (String::from("Free that much."), room >> 21);
        if dir == self.spill.dir() {
            cure += " --work-dir moves them.";
            if cap_mib > 0 && self.spill.cap().is_none_or(|cap| cap_mib << 20 < cap) {
                cure += &format!(" --disk {cap_mib}MiB caps them.");
            }
        } else if room >= bytes {
            cure += " If the work files are on that disk, --disk caps them and --work-dir moves them.";
        }
        if self.tools.target.job_dir.is_some() {
            cure += &format!(
                " To build on another disk, first run `paysort jobs void {}`.",
                self.tools.target.job
            );
        }
        error.and(format!("{} {cure}", room_needed(dir, (bytes, what))))
    }

    fn inputs(&self) -> Result<&'a Inputs<'a>> {
        self.tools.inputs.map_err(Error::clone)
    }

    pub fn intake(&self) -> &Intake {
        self.progress.intake.as_ref().expect("all rows have been sifted")
    }

    fn renderer(&self) -> Renderer {
        self.tools.form.renderer(&self.progress.columns)
    }
}

fn room_needed(dir: &Path, (bytes, what): (u64, &str)) -> String {
    format!("About {bytes} bytes ({}) are needed in {} for {what}.", ByteSize(bytes), dir.display())
}
