//! Removes old jobs and work files.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::Jobs;
use super::command::Command;
use super::history::Job;
use super::publish::is_surely_unpublished;
use super::state_dir::{StateDir, key_of};
use crate::error::{ErrorKind, Result};
use crate::ledger::Names;
use crate::pipeline::{Checkpoint, Target};

/// What [`Jobs::clean`] removed, or would remove.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cleaned {
    /// Jobs that never finished, and finished ones that the ledger does not know.
    pub jobs: Vec<String>,
    /// Staged documents and work folders.
    pub paths: Vec<PathBuf>,
    /// The size of all that.
    pub bytes: u64,
    /// Unfinished jobs that stay, with their files, only because they are younger than the age.
    pub recent_jobs: Vec<String>,
}

impl Jobs {
    /// Removes jobs and work files that nothing has touched for `age`. It spares a job that is at work,
    /// that may have published something and is not finished, or that the ledger knows.
    pub fn clean(&self, age: Duration, dry_run: bool) -> Result<Cleaned> {
        let state = &self.state;
        let before = Timestamp::now().as_second().saturating_sub_unsigned(age.as_secs());
        let claimed = &state.catalog()?.names()?;
        let mut sweep = Sweep { state, before, dry_run, claimed, cleaned: Cleaned::default() };

        let mut keys = BTreeSet::from_iter(state.keys_with_work(&state.work_root(&self.resources)?)?);
        let mut survey = Survey::new(state, claimed)?;
        state.visit_ids(|id| {
            // Whatever cannot be read here gets the closer look.
            if !(claimed.has(id) && survey.is_tidy(id).unwrap_or(false)) {
                keys.insert(key_of(id).into());
            }
        })?;
        for key in keys {
            let Some(_lock) = state.try_lock(&key)? else { continue };
            sweep.command(&key, state.work_dir(&self.resources, &key)?)?;
        }
        for root in BTreeSet::from([state.work_root(&self.resources)?, state.root.join("work")]) {
            state.abandoned_folders(&root)?.iter().try_for_each(|dir| sweep.folder(dir))?;
        }
        Ok(sweep.cleaned)
    }
}

/// Rules out the jobs that have left nothing behind, as most have. It lists each folder once, where a
/// [`Sweep`] lists them anew under each command's lock.
struct Survey<'a> {
    state: &'a StateDir,
    /// The sorted names in the ledger's folder that no claim has.
    strays: Vec<String>,
    /// Those of the staged files in some output folders.
    staged: HashMap<PathBuf, Vec<String>>,
}

impl<'a> Survey<'a> {
    /// Each job may have an output folder of its own.
    const MOST_FOLDERS: usize = 1000;

    fn new(state: &'a StateDir, claimed: &Names) -> Result<Self> {
        let strays = state.disk.list_where(state.ledger.dir(), |name| !claimed.has(name))?;
        Ok(Self { state, strays, staged: HashMap::new() })
    }

    fn is_tidy(&mut self, id: &str) -> Result<bool> {
        let (state, staged) = (self.state, Target::staged_prefix(id));
        let Some(job) = state.open(id)?.filter(|job| !job.is_unfinished() && !job.is_discarded()) else {
            return Ok(false);
        };
        let mut has_litter = has_prefix(&self.strays, id) || Checkpoint::exists(&state.disk, &job.dir)?;
        for dir in job.start().command.output_folders() {
            has_litter |= has_prefix(self.staged_in(dir)?, &staged);
        }
        for attempt in job.attempts() {
            has_litter |= state.disk.exists(&attempt.work_dir)?;
        }
        Ok(!has_litter)
    }

    fn staged_in(&mut self, dir: &Path) -> Result<&[String]> {
        if self.staged.len() > Self::MOST_FOLDERS {
            self.staged.clear();
        }
        Ok(match self.staged.entry(dir.into()) {
            Entry::Occupied(listed) => listed.into_mut(),
            Entry::Vacant(unlisted) => {
                unlisted.insert(self.state.disk.list_where(dir, |name| name.starts_with(Target::STAGED))?)
            }
        })
    }
}

/// Whether one of the sorted names starts with `prefix`.
fn has_prefix(names: &[String], prefix: &str) -> bool {
    let first = names.partition_point(|name| name.as_str() < prefix);
    names.get(first).is_some_and(|name| name.starts_with(prefix))
}

struct Sweep<'a> {
    state: &'a StateDir,
    /// A job that has changed since then stays. In seconds since 1970.
    before: i64,
    dry_run: bool,
    /// The jobs that the ledger knew when the sweep began.
    claimed: &'a Names,
    cleaned: Cleaned,
}

impl Sweep<'_> {
    /// Sweeps the jobs of a locked command, and its work folders unless one of them can go on.
    fn command(&mut self, key: &str, work_dir: PathBuf) -> Result<()> {
        let (mut work_dirs, mut needs_work) = (BTreeSet::from([work_dir]), false);
        for id in &self.state.ids_of(key)? {
            match self.state.open(id) {
                Ok(Some(job)) if self.spares(&job)? => needs_work |= job.is_unfinished(),
                Ok(Some(job)) if job.is_unfinished() && job.changed_at() > self.before => {
                    self.cleaned.recent_jobs.push(job.id);
                    needs_work = true;
                }
                Ok(Some(job)) => {
                    work_dirs.extend(job.attempts().map(|attempt| attempt.work_dir.clone()));
                    self.job(job)?;
                }
                Ok(None) if self.dry_run => {}
                Ok(None) => self.state.disk.remove_dir(&self.state.job_dir(id))?,
                // Its journal is damaged, or of a later release.
                Err(_) => needs_work = true,
            }
        }
        work_dirs.iter().filter(|_| !needs_work).try_for_each(|dir| self.folder(dir))
    }

    fn folder(&mut self, dir: &Path) -> Result<()> {
        self.note(dir, &self.state.disk.list(dir)?)?;
        if self.dry_run { Ok(()) } else { self.state.disk.remove_dir(dir) }
    }

    /// Whether a job stays, but for an unfinished one that is merely recent.
    fn spares(&self, job: &Job) -> Result<bool> {
        if job.is_unfinished() {
            return match self.state.check_whole(job) {
                Err(error) if error.kind() == ErrorKind::Decision => Ok(true),
                checked => checked.and_then(|()| Ok(!is_surely_unpublished(&self.state.disk, job)?)),
            };
        }
        // Until a watcher has filed the input, this job is its only proof that the input is built.
        let Command { once, inputs, .. } = &job.start().command;
        Ok(job.changed_at() > self.before
            || *once && inputs.iter().flat_map(|input| &input.path).any(|path| path.exists()))
    }

    fn job(&mut self, job: Job) -> Result<()> {
        let state = self.state;
        let never_published = job.is_unfinished() || job.is_discarded();
        // A job may have ended since the sweep began.
        let stays = !never_published
            && (self.claimed.has(&job.id) || state.ledger.catalog()?.claim(&job.id)?.is_some());
        state.litter(&job)?.iter().try_for_each(|path| self.note(path, &[]))?;
        self.cleaned.jobs.extend((!stays).then(|| job.id.clone()));
        if self.dry_run {
            Ok(())
        } else if stays {
            state.tidy(&job, Some(&job.attempt().work_dir))
        } else if never_published {
            state.discard(job)
        } else {
            state.forget(job)
        }
    }

    /// Counts a file, or a folder with the files of these `names`.
    fn note(&mut self, path: &Path, names: &[String]) -> Result<()> {
        let disk = &self.state.disk;
        let Some(bytes) = disk.len(path)? else { return Ok(()) };
        self.cleaned.paths.push(path.into());
        self.cleaned.bytes += if path.is_dir() { 0 } else { bytes };
        for name in names {
            self.cleaned.bytes += disk.len(&path.join(name))?.unwrap_or(0);
        }
        Ok(())
    }
}
