//! The state folder.
//!
//! ```text
//! jobs/<time>-<key>/   a journal, and checkpoints while the job runs
//! ledger/              the catalog and the indexes
//! locks/<key>          empty, and never removed: a new file of that name would lock freely
//! work/paysort-<key>/  partition files and copies of standard input, unless --work-dir is given
//! ```

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};

use super::history::{Job, Start, Step};
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::pipeline::{Checkpoint, Target};
use crate::settings::Resources;
use crate::storage::{Disk, Lock, parent};

const WORK_PREFIX: &str = "paysort-";

#[derive(Clone)]
pub(crate) struct StateDir {
    pub disk: Disk,
    pub root: PathBuf,
    pub ledger: Ledger,
}

/// The key of the command that a job belongs to.
pub(crate) fn key_of(job: &str) -> &str {
    job.rsplit('-').next().unwrap_or(job)
}

fn default_root() -> Option<PathBuf> {
    let named = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let in_home = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
    let platform = || named("XDG_STATE_HOME").or_else(|| Some(std::env::home_dir()?.join(in_home)));
    named("PAYSORT_STATE_DIR").or_else(|| Some(platform()?.join("paysort")))
}

impl StateDir {
    /// Touches nothing.
    pub fn locate(disk: &Disk, resources: &Resources) -> Result<Self> {
        let root = resources.state_dir.clone().or_else(default_root);
        let root = super::command::resolve(
            &root.ok_or_else(|| Error::usage("there is no home folder: give --state-dir"))?,
        )?;
        Ok(Self { disk: disk.clone(), ledger: Ledger::new(disk, root.join("ledger")), root })
    }

    /// Whether a job has ever been started here.
    pub fn is_in_use(&self) -> Result<bool> {
        self.disk.exists(&self.root.join("jobs"))
    }

    /// The ledger comes before the jobs, so that jobs without a ledger are plainly damage.
    /// The locks come last, so that a crash on the way is made good by the next run.
    pub fn create(&self) -> Result<()> {
        if self.disk.exists(&self.root.join("locks"))? && self.is_in_use()? {
            return Ok(());
        }
        if !self.is_in_use()? {
            self.ledger.create()?;
        }
        self.disk.sync_dir(parent(&self.root))?;
        self.disk.sync_dir(&self.root)?;
        self.disk.create_dirs(&self.root.join("jobs"))?;
        self.disk.create_dirs(&self.root.join("locks"))
    }

    pub fn work_root(&self, resources: &Resources) -> Result<PathBuf> {
        resources.work_dir.as_deref().map_or_else(|| Ok(self.root.join("work")), super::command::resolve)
    }

    pub fn work_dir(&self, resources: &Resources, key: &str) -> Result<PathBuf> {
        Ok(self.work_root(resources)?.join(format!("{WORK_PREFIX}{key}")))
    }

    /// The keys that have ever been locked here and have a folder in `root`. Other state folders may share it.
    pub fn keys_with_work(&self, root: &Path) -> Result<Vec<String>> {
        let ours = self.disk.list(&self.root.join("locks"))?;
        let names = self.disk.list(root)?;
        let keys = names.iter().filter_map(|name| name.strip_prefix(WORK_PREFIX)).map(String::from);
        Ok(keys.filter(|key| ours.binary_search(key).is_ok()).collect())
    }

    /// `None` if a live process has it.
    pub fn try_lock(&self, key: &str) -> Result<Option<Lock>> {
        self.disk.try_lock(&self.root.join("locks").join(key))
    }

    pub fn lock(&self, key: &str) -> Result<Lock> {
        self.try_lock(key)?.ok_or_else(|| {
            let job = self.ids().unwrap_or_default().into_iter().rfind(|id| key_of(id) == key);
            Error::machine(format!(
                "another process holds job {}: wait for it to end",
                job.as_deref().unwrap_or(key)
            ))
        })
    }

    /// From the oldest on.
    pub fn ids(&self) -> Result<Vec<String>> {
        self.disk.list(&self.root.join("jobs"))
    }

    pub fn job_dir(&self, id: &str) -> PathBuf {
        self.root.join("jobs").join(id)
    }

    pub fn open(&self, id: &str) -> Result<Option<Job>> {
        Job::open(&self.disk, &self.job_dir(id), id)
    }

    /// Makes sure that an id is that of a job here, and so no path.
    pub fn known_id(&self, id: &str) -> Result<()> {
        if self.ids()?.iter().any(|known| known == id) { Ok(()) } else { Err(self.unknown(id)) }
    }

    /// The job that a person has named.
    pub fn job(&self, id: &str) -> Result<Job> {
        self.known_id(id)?;
        self.open(id)?.ok_or_else(|| self.unknown(id))
    }

    fn unknown(&self, id: &str) -> Error {
        Error::usage(format!(
            "there is no job {id} in {}: `paysort jobs list` shows them",
            self.root.display()
        ))
    }

    /// The last job of a command. Call it with the command's lock.
    pub fn latest(&self, key: &str) -> Result<Option<Job>> {
        for id in self.ids()?.iter().rev().filter(|id| key_of(id) == key) {
            match self.open(id)? {
                Some(job) if job.is_discarded() => self.discard(job)?,
                Some(job) => return self.disk.sync_dir(parent(&job.dir)).map(|()| Some(job)),
                None => self.disk.remove_dir(&self.job_dir(id))?,
            }
        }
        Ok(None)
    }

    /// Call it with the command's lock.
    pub fn create_job(&self, key: &str, start: Start, is_claimed: impl Fn(&str) -> bool) -> Result<Job> {
        // Ids of one command must ascend, also within a second and if the clock is set back.
        const TIME: &str = "%Y%m%d-%H%M%S";
        let last = self.ids()?.into_iter().rfind(|id| key_of(id) == key).unwrap_or_default();
        let last = last
            .get(..15)
            .and_then(|time| Timestamp::strptime(format!("{TIME}%z"), format!("{time}+0000")).ok());
        let second = SignedDuration::from_secs(1);
        let first = Timestamp::now().max(last.map_or(Timestamp::MIN, |last| last + second));
        let mut ids =
            first.series(jiff::Span::new().seconds(1)).map(|time| format!("{}-{key}", time.strftime(TIME)));
        let id = ids.find(|id| !is_claimed(id)).expect("time goes on");
        Job::create(&self.disk, &self.job_dir(&id), &id, start)
    }

    /// The files of a job that are of no use once it has ended.
    pub fn litter(&self, job: &Job) -> Result<Vec<PathBuf>> {
        let (command, mut litter) = (&job.start().command, Vec::new());
        let mut add = |dir: &Path, is_litter: &dyn Fn(&str) -> bool| {
            litter.extend(
                self.disk.list(dir)?.iter().filter(|name| is_litter(name)).map(|name| dir.join(name)),
            );
            Ok::<_, Error>(())
        };
        let staged = Target::staged_prefix(&job.id);
        for output in [&command.output].into_iter().chain(&command.settings.rejects) {
            add(parent(output), &|name| name.starts_with(&staged))?;
        }
        let is_kept = |name: &str| {
            job.seals().any(|sealed| {
                sealed.indexes.iter().any(|index| index.name == name)
                    || sealed.usage.iter().any(|usage| usage.name == name)
            })
        };
        add(self.ledger.dir(), &|name| name.starts_with(&job.id) && (job.is_discarded() || !is_kept(name)))?;
        litter.dedup();
        Ok(litter)
    }

    /// Removes what an ended job no longer needs. `keep` is a work folder that is in use again.
    pub fn tidy(&self, job: &Job, keep: Option<&Path>) -> Result<()> {
        Checkpoint::remove(&self.disk, &job.dir)?;
        self.litter(job)?.iter().try_for_each(|path| self.disk.remove(path))?;
        let folders = job.attempts().map(|attempt| &*attempt.work_dir);
        folders.filter(|&dir| Some(dir) != keep).try_for_each(|dir| self.disk.remove_dir(dir))
    }

    /// Removes every trace of a job that never published anything, but for its latest work folder.
    pub fn discard(&self, mut job: Job) -> Result<()> {
        if job.seals().next().is_some() {
            if !job.is_discarded() {
                job.record(Step::Discarded)?;
            }
            self.ledger.update(|catalog| {
                catalog.withdraw(&job.id);
                Ok(())
            })?;
        }
        self.tidy(&job, Some(&job.attempt().work_dir))?;
        self.disk.remove_dir(&job.dir)
    }
}
