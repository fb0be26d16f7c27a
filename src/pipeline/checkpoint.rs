//! How far a job has come, and how that is saved.
//!
//! A *synced* checkpoint outlives a power cut. Between those, a *quick* one costs no sync and outlives a
//! kill: it is trusted only while the file system has stayed up.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Pipeline;
use super::cadence::Cadence;
use super::fill::Fill;
use super::inputs::Mark;
use super::sift::Intake;
use super::split::Part;
use super::write::Written;
use crate::error::{Cause, Count, Result};
use crate::ledger::Usage;
use crate::sort::Run;
use crate::storage::{Disk, Stored};

const SYNCED: &str = "checkpoint";
const QUICK: &str = "checkpoint.quick";

pub(crate) const FREED_SKIPS: &str = "payments that were to be skipped may be free by now";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// Set if equal payments with no id are left after `--skip-repeats`: a digest of the claims that were
    /// counted off. Against those, what is left would look like repeats again.
    #[serde(default)]
    pub counted_off: Option<u64>,
    /// The jobs whose payments the verdicts skip, each with its [`crate::ledger::Claim::freeing_mark`].
    #[serde(default)]
    pub skipped_for: BTreeMap<String, u64>,
    /// The furthest that any pass has read.
    pub read: Mark,
    /// The columns of the first input.
    pub columns: Vec<String>,
    /// See [`crate::ledger::Claim::resends`].
    #[serde(default)]
    pub resends: Option<String>,
    /// Whether the job must settle its verdicts before it sorts.
    pub is_careful: bool,
    /// `Some` once they are settled.
    pub(super) verdicts: Option<Vec<Run>>,
    pub(super) fill: Option<Fill>,
    /// `Some` once every row has been sifted.
    pub intake: Option<Intake>,
    /// `Some` once the payments are known to fit `--limits`, and what they use is stored.
    pub usage: Option<Usage>,
    pub(super) parts: Option<Vec<Part>>,
    pub(super) written: Written,
    pub has_spilled: bool,
}

impl Progress {
    pub(super) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.verdicts.iter().flatten().chain(self.fill.iter().flat_map(|fill| &fill.runs))
    }

    /// The account of the rows so far.
    fn taken_in(&self) -> Option<&Intake> {
        self.intake.as_ref().or(self.fill.as_ref().map(|fill| &fill.intake))
    }

    /// The rows that need not be taken in again.
    pub fn rows(&self) -> u64 {
        self.taken_in().map_or(0, |intake| intake.rows)
    }

    /// Grows whenever the job gets further.
    pub fn measure(&self) -> u64 {
        self.rows() + self.written.payments()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    serial: u64,
    work_dir: PathBuf,
    /// Of a quick checkpoint.
    uptime: Option<String>,
    pub progress: Progress,
}

impl Stored for Checkpoint {
    const NAME: &'static str = "paysort-checkpoint";
    /// Also covers the partition files, the encoding of rows, and where chunks end.
    const VERSION: u32 = 1;
}

impl Checkpoint {
    /// The latest that can be trusted. One that cannot be read costs only the work behind it.
    pub fn latest(disk: &Disk, job_dir: &Path, on_damage: impl Fn(&str)) -> Result<Option<Self>> {
        let synced = match Self::load(disk, &job_dir.join(SYNCED)) {
            Err(error) if !matches!(error.cause(), Cause::Io(_)) => {
                on_damage(error.message());
                None
            }
            loaded => loaded?,
        };
        let quick = Self::load(disk, &job_dir.join(QUICK)).ok().flatten();
        let quick =
            quick.filter(|quick| quick.uptime.is_some() && quick.uptime == disk.uptime_id(&quick.work_dir));
        Ok(synced.into_iter().chain(quick).max_by_key(|checkpoint| checkpoint.serial))
    }

    pub fn remove(disk: &Disk, job_dir: &Path) -> Result<()> {
        let mut names = disk.list(job_dir)?;
        names.retain(|name| name.starts_with(SYNCED));
        names.iter().try_for_each(|name| disk.remove(&job_dir.join(name)))?;
        // They hold cells of rows, so a power cut must not bring them back.
        if names.is_empty() { Ok(()) } else { disk.sync_dir(job_dir) }
    }

    pub fn exists(disk: &Disk, job_dir: &Path) -> Result<bool> {
        Ok(disk.list(job_dir)?.iter().any(|name| name.starts_with(SYNCED)))
    }
}

/// What this process has saved so far.
pub(super) struct Saver {
    serial: u64,
    synced_files: HashSet<String>,
    /// Since when reading has not been made durable.
    unsynced_since: Instant,
    /// Set by the first [`Durability::Full`] checkpoint.
    syncs_partitions: bool,
    /// The files of the last checkpoint, and any made since; those that fall away are removed.
    known_files: Vec<(String, u64)>,
}

impl Default for Saver {
    fn default() -> Self {
        let (synced_files, known_files) = Default::default();
        Self { serial: 0, synced_files, unsynced_since: Instant::now(), syncs_partitions: false, known_files }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Durability {
    Quick,
    /// All but the partition files of a short job.
    Synced,
    Full,
}

impl Pipeline<'_> {
    pub(super) fn cadence(&self) -> Cadence {
        Cadence {
            interval: self.budget.checkpoint_interval,
            at_risk: self.saver.unsynced_since.elapsed(),
            has_synced: self.saver.syncs_partitions,
        }
    }

    /// The verdicts are all that the passes so far have left, so the next pass starts with nothing at risk.
    pub(super) fn save_verdicts(&mut self) -> Result<()> {
        // Under a cap they may not fit, though the job does in memory.
        if self.cadence().is_worth_saving() && self.spill.cap().is_none() {
            self.save(Durability::Full)?;
            self.saver.syncs_partitions = false;
        }
        Ok(())
    }

    /// Notes the files of `progress`, so that the next checkpoint removes those that it no longer needs.
    pub(super) fn note_files(&mut self) {
        let known = &mut self.saver.known_files;
        known.extend(self.progress.runs().flat_map(Run::files));
        known.sort_unstable();
        known.dedup();
    }

    /// Queues a checkpoint behind the syncs that it rests on, and the removal of spent files behind that.
    pub(super) fn save(&mut self, durability: Durability) -> Result<()> {
        let (disk, spill) = (self.tools.disk.clone(), self.spill.clone());
        let spent = match durability {
            Durability::Quick => Vec::new(),
            _ => Run::without(std::mem::take(&mut self.saver.known_files), self.progress.runs()),
        };
        let Some(job_dir) = self.tools.target.job_dir.clone() else {
            self.note_files();
            self.saver.unsynced_since = Instant::now();
            return spill.remove(spent);
        };
        self.progress.verdicts.iter_mut().flatten().try_for_each(|run| run.persist(&spill))?;
        self.note_files();
        let mut progress = self.progress.clone();
        progress.fill.take_if(|fill| fill.runs.iter().any(Run::is_in_memory));

        let saver = &mut self.saver;
        saver.serial += 1;
        if durability == Durability::Full {
            (saver.syncs_partitions, saver.unsynced_since) = (true, Instant::now());
        }
        let to_sync: Vec<_> = match durability {
            Durability::Quick => Vec::new(),
            _ if saver.syncs_partitions => progress.runs().collect(),
            _ => progress.verdicts.iter().flatten().collect(),
        };
        let names = to_sync.into_iter().flat_map(Run::files).map(|(name, _)| name);
        let names: Vec<_> = names.filter(|name| saver.synced_files.insert(name.clone())).collect();
        spent.iter().for_each(|(name, _)| _ = saver.synced_files.remove(name));
        let rejected_ids = progress.taken_in().and_then(|intake| intake.rejected_ids.as_ref());
        let rejected_ids = rejected_ids.map(|index| self.tools.target.index_dir.join(&index.name));

        let uptime = (durability == Durability::Quick).then(|| disk.uptime_id(spill.dir())).flatten();
        let checkpoint = Checkpoint { serial: saver.serial, work_dir: spill.dir().into(), uptime, progress };
        self.tools.background.submit(move || {
            if durability == Durability::Quick {
                return checkpoint.jot(&disk, &job_dir.join(QUICK));
            }
            rejected_ids.iter().try_for_each(|path| disk.sync_with_name(path))?;
            spill.sync(&names)?;
            checkpoint.save(&disk, &job_dir.join(SYNCED))
        })?;
        let spill = self.spill.clone();
        self.tools.background.submit_chore(move || spill.remove(spent))
    }

    /// Gives up the partition files, for good and at once.
    pub(super) fn drop_fill(&mut self) -> Result<()> {
        let had_files =
            self.progress.fill.take().is_some_and(|fill| fill.runs.iter().any(|run| !run.is_in_memory()));
        if had_files && self.saver.serial > 0 {
            self.save(Durability::Synced)?;
        }
        self.tools.background.wait()?;
        self.saver.known_files.clear();
        Ok(())
    }

    /// Takes over what an earlier run has left, as far as it is whole.
    pub fn resume(&mut self, checkpoint: Checkpoint) -> Result<()> {
        let Checkpoint { serial, work_dir, progress, .. } = checkpoint;
        (self.saver.serial, self.progress) = (serial, progress);
        let bytes: u64 = self.progress.runs().map(Run::bytes).sum();
        if self.spill.cap().is_some_and(|cap| self.spill.used_bytes().max(bytes) > cap) {
            self.progress.fill = None;
        }
        if work_dir != self.spill.dir() {
            self.tools.disk.create_dirs(self.spill.dir())?;
            for (name, _) in self.progress.runs().flat_map(Run::files) {
                if self.tools.disk.exists(&work_dir.join(&name))? {
                    self.tools.disk.move_file(&work_dir.join(&name), &self.spill.dir().join(&name))?;
                }
            }
        }
        if self.tools.inputs.is_ok()
            && !self.tools.earlier.freed_since(&self.progress.skipped_for)?.is_empty()
        {
            self.tools.monitor.note(&format!("{FREED_SKIPS}; starting over"));
            return self.start_over();
        }
        let rows = self.progress.rows();
        self.tools.monitor.note(&format!("resuming after {}", Count(rows, "row")));
        self.check_outputs()?;
        let checked = self.progress.runs().try_for_each(|run| self.spill.check_lengths(run));
        if let Err(error) = checked {
            self.repair(error)?;
        }
        self.resumed_rows = self.progress.rows();
        self.note_files();
        Ok(())
    }

    /// Forgets the unfinished outputs that no longer hold what was written to them.
    fn check_outputs(&mut self) -> Result<()> {
        let intake = self.progress.taken_in();
        if let Some((path, extent)) =
            self.tools.target.rejects.as_ref().zip(intake.map(|intake| intake.rejects))
            && extent.bytes > 0
            && !self.tools.disk.starts_with(path, extent)?
        {
            self.tools.monitor.note(&format!("{} is damaged; starting over", path.display()));
            return self.start_over();
        }
        for (part, extent) in self.progress.written.extents().into_iter().enumerate() {
            let path = self.tools.target.staged(part);
            if extent.bytes > 0 && !self.tools.disk.starts_with(&path, extent)? {
                self.tools.monitor.note(&format!("{} is damaged; rebuilding it", path.display()));
                self.progress.written = Written::default();
                break;
            }
        }
        Ok(())
    }

    /// Forgets all but what the inputs held.
    pub fn start_over(&mut self) -> Result<()> {
        let Progress { read, columns, resends, is_careful, .. } = std::mem::take(&mut self.progress);
        self.progress = Progress { read, columns, resends, is_careful, ..Progress::default() };
        if self.saver.serial > 0 {
            self.save(Durability::Synced)?;
        }
        self.saver.known_files.clear();
        self.tools.background.wait()?;
        self.forget_tasks()
    }
}
