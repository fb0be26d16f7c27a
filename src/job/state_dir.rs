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
use crate::ledger::{Catalog, Claim, Ledger};
use crate::pipeline::{Checkpoint, Target};
use crate::settings::{Format, Resources};
use crate::storage::{Disk, Lock, parent};

const WORK_PREFIX: &str = "paysort-";

#[derive(Clone)]
pub(crate) struct StateDir {
    pub disk: Disk,
    pub root: PathBuf,
    pub ledger: Ledger,
}

/// Removed on drop. After a kill, its free lock tells `jobs clean` that it is litter.
pub(crate) struct PrivateFolder {
    dir: tempfile::TempDir,
    _lock: Lock,
}

impl PrivateFolder {
    const LOCK: &str = "lock";

    /// A folder in `root` for a command that is no job.
    pub fn new(disk: &Disk, root: &Path, command: &str) -> Result<Self> {
        disk.create_dirs(root)?;
        let (prefix, mode) =
            (format!("{WORK_PREFIX}{command}-"), std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let made = tempfile::Builder::new().prefix(&prefix).permissions(mode).tempdir_in(root);
        let dir = made.map_err(|error| Error::io("create a folder in", root, &error))?;
        // The lock gets its name only once it is held, so that `jobs clean` never finds it free.
        let (held, named) = (dir.path().join("lock.new"), dir.path().join(Self::LOCK));
        let lock = disk.lock(&held)?;
        disk.rename(&held, &named, true)?;
        Ok(Self { dir, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}

/// The key of the command that a job belongs to.
pub(crate) fn key_of(job: &str) -> &str {
    job.rsplit('-').next().unwrap_or(job)
}

/// Whether it is spelled like an id or a key. Then it is no path, and names one file even where case is ignored.
fn is_plain_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'-'))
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

    /// The ledger as it is now; an empty one where no job has ever been.
    pub fn catalog(&self) -> Result<Catalog> {
        if self.is_in_use()? { self.ledger.catalog() } else { Ok(Catalog::default()) }
    }

    pub fn claim(&self, id: &str) -> Result<Option<Claim>> {
        self.catalog()?.claim(id)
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

    /// The folders in `root` that [`PrivateFolder::new`] has made for a process that has died.
    pub fn abandoned_folders(&self, root: &Path) -> Result<Vec<PathBuf>> {
        let is_private =
            |name: &&String| name.strip_prefix(WORK_PREFIX).is_some_and(|rest| rest.contains('-'));
        let folders =
            self.disk.list(root)?.iter().filter(is_private).map(|name| root.join(name)).collect::<Vec<_>>();
        let is_abandoned = |dir: &PathBuf| {
            let lock = dir.join(PrivateFolder::LOCK);
            lock.exists() && self.disk.try_lock(&lock).is_ok_and(|lock| lock.is_some())
        };
        Ok(folders.into_iter().filter(is_abandoned).collect())
    }

    /// The keys that have ever been locked here and have a folder in `root`. Other state folders may share it.
    pub fn keys_with_work(&self, root: &Path) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        for key in self.disk.list(root)?.iter().filter_map(|name| name.strip_prefix(WORK_PREFIX)) {
            if is_plain_name(key) && self.disk.exists(&self.root.join("locks").join(key))? {
                keys.push(key.into());
            }
        }
        Ok(keys)
    }

    /// `None` if a live process has it.
    pub fn try_lock(&self, key: &str) -> Result<Option<Lock>> {
        self.disk.try_lock(&self.root.join("locks").join(key))
    }

    pub fn lock(&self, key: &str) -> Result<Lock> {
        self.try_lock(key)?.ok_or_else(|| {
            let job = self.latest_id(key).unwrap_or_default();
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

    /// Visits all ids in no order, and holds none.
    pub fn visit_ids(&self, each: impl FnMut(&str)) -> Result<()> {
        self.disk.visit_names(&self.root.join("jobs"), each)
    }

    /// The jobs of one command, from the oldest on.
    pub fn ids_of(&self, key: &str) -> Result<Vec<String>> {
        self.disk.list_where(&self.root.join("jobs"), |id| key_of(id) == key)
    }

    pub fn latest_id(&self, key: &str) -> Result<Option<String>> {
        Ok(self.ids_of(key)?.pop())
    }

    pub fn job_dir(&self, id: &str) -> PathBuf {
        self.root.join("jobs").join(id)
    }

    pub fn open(&self, id: &str) -> Result<Option<Job>> {
        Job::open(&self.disk, &self.job_dir(id), id)
    }

    /// Makes sure that an id is that of a job here, and so no path.
    pub fn known_id(&self, id: &str) -> Result<()> {
        if is_plain_name(id) && self.disk.exists(&self.job_dir(id))? { Ok(()) } else { Err(self.unknown(id)) }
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

    /// The last job of a command, fit to act on. Call it with the command's lock.
    pub fn latest(&self, key: &str) -> Result<Option<Job>> {
        for id in self.ids_of(key)?.iter().rev() {
            match self.open(id)? {
                Some(job) if job.is_discarded() => self.discard(job)?,
                Some(job) => return self.take_over(job).map(Some),
                None => self.disk.remove_dir(&self.job_dir(id))?,
            }
        }
        Ok(None)
    }

    /// Makes sure that what the journal says is durable, and is all that has happened.
    pub fn take_over(&self, job: Job) -> Result<Job> {
        job.secure(&self.disk)?;
        self.check_whole(&job).map(|()| job)
    }

    /// A journal that has lost whole records looks like that of a job which has not got far.
    /// The ledger tells them apart.
    pub fn check_whole(&self, job: &Job) -> Result<()> {
        let id = &job.id;
        if job.is_unfinished()
            && job.seals().next().is_none()
            && job.start().command.settings.format != Format::Xml
            && self.ledger.catalog()?.claim(id)?.is_some()
        {
            return Err(Job::unknown_fate(Error::damage(&job.dir, "its journal is cut short"), id));
        }
        Ok(())
    }

    /// Call it with the command's lock, and the id of its latest job.
    pub fn create_job(&self, key: &str, after: Option<&str>, start: Start, catalog: &Catalog) -> Result<Job> {
        // Ids of one command must ascend, also within a second and if the clock is set back.
        const TIME: &str = "%Y%m%d-%H%M%S";
        let last = after
            .and_then(|id| id.get(..15))
            .and_then(|time| Timestamp::strptime(format!("{TIME}%z"), format!("{time}+0000")).ok());
        let second = SignedDuration::from_secs(1);
        let mut time = Timestamp::now().max(last.map_or(Timestamp::MIN, |last| last + second));
        let id = loop {
            let id = format!("{}-{key}", time.strftime(TIME));
            if catalog.claim(&id)?.is_none() && !self.disk.exists(&self.job_dir(&id))? {
                break id;
            }
            time += second;
        };
        Job::create(&self.disk, &self.job_dir(&id), &id, start)
    }

    /// The files of a job that are of no use once it has ended.
    pub fn litter(&self, job: &Job) -> Result<Vec<PathBuf>> {
        let (staged, mut litter) = (Target::staged_prefix(&job.id), Vec::new());
        for dir in job.start().command.output_folders() {
            let names = self.disk.list_where(dir, |name| name.starts_with(&staged))?;
            litter.extend(names.iter().map(|name| dir.join(name)));
        }
        litter.dedup();
        litter.extend(self.unclaimed_files(job)?.iter().map(|name| self.ledger.dir().join(name)));
        Ok(litter)
    }

    /// The job's files in the ledger's folder that its claim does not name.
    fn unclaimed_files(&self, job: &Job) -> Result<Vec<String>> {
        let mut names = self.disk.list_where(self.ledger.dir(), |name| name.starts_with(&job.id))?;
        // This spares most jobs another reading of the catalog.
        if let Some(sealed) = job.sealed().filter(|_| job.is_done()) {
            let usage = sealed.usage.iter().map(|usage| &usage.name);
            let sealed: Vec<_> = sealed.indexes.iter().map(|index| &index.name).chain(usage).collect();
            names.retain(|name| !sealed.contains(&name));
        }
        if !names.is_empty()
            && let Some(claim) = self.ledger.catalog()?.claim(&job.id)?
        {
            names.retain(|name| claim.files().all(|claimed| claimed != name));
        }
        Ok(names)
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
            if job.is_discarded() { job.secure(&self.disk) } else { job.record(Step::Discarded) }?;
            self.ledger.update(|catalog| catalog.withdraw(&job.id))?;
        }
        self.forget(job)
    }

    /// Removes a job that has no claim, but for its latest work folder.
    pub fn forget(&self, job: Job) -> Result<()> {
        self.tidy(&job, Some(&job.attempt().work_dir))?;
        // Only the journal knows of those files, so they must not come back without it.
        let outputs = job.start().command.output_folders();
        // The work folder is found by the name of its lock.
        for dir in outputs.chain([self.ledger.dir(), &self.root.join("locks")]) {
            if self.disk.exists(dir)? {
                self.disk.sync_dir(dir)?;
            }
        }
        self.disk.remove_dir(&job.dir)
    }
}
