//! What earlier jobs have paid, so that nothing is paid twice.
//!
//! The ledger is a folder: an index file for each job, a status file once the bank has answered, and a
//! catalog of the jobs' claims. The catalog is replaced whole, under a lock, and that one rename
//! commits every change. `screen` asks it about a new job, and `reports` takes in the bank's answers.

mod block_id;
mod catalog;
mod claim;
mod codes;
mod counters;
mod entry;
mod index;
mod pile;
mod remarks;
mod reports;
mod screen;
mod status;
mod status_file;
mod usage;

use std::path::{Path, PathBuf};

use jiff::Timestamp;

pub(crate) use block_id::{BlockId, MessageTag};
pub(crate) use catalog::{Catalog, Claims, Names};
pub(crate) use claim::{Answers, Claim, ClaimedMessage};
pub(crate) use codes::reason_in_words;
pub(crate) use counters::{CounterId, Counters};
pub(crate) use entry::{AccountTag, Basis, Entry};
pub(crate) use index::{Index, IndexWriter};
pub(crate) use pile::Pile;
pub(crate) use remarks::Remarks;
pub(crate) use reports::Reports;
pub(crate) use screen::{Findings, OnHeld, Screening};
pub use status::Status;
pub(crate) use status::{Counts, Statement};
pub(crate) use status_file::Statuses;
pub(crate) use usage::{Usage, UsageWriter};

use crate::error::{Error, Result};
use crate::storage::{Disk, Lock};

#[derive(Clone)]
pub(crate) struct Ledger {
    disk: Disk,
    dir: PathBuf,
}

impl Ledger {
    pub fn new(disk: &Disk, dir: PathBuf) -> Self {
        Self { disk: disk.clone(), dir }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    fn catalog_path(&self) -> PathBuf {
        self.dir.join("catalog")
    }

    fn lock(&self) -> Result<Lock> {
        self.disk.lock(&self.dir.join("lock"))
    }

    /// Starts an empty ledger, unless another process just did.
    pub fn create(&self) -> Result<()> {
        self.disk.create_dirs(&self.dir)?;
        let _lock = self.lock()?;
        if self.disk.exists(&self.catalog_path())? {
            return self.disk.sync_dir(&self.dir);
        }
        Catalog::default().save(&self.disk, &self.catalog_path(), |_| {})
    }

    /// A missing catalog is damage, never an empty ledger.
    pub fn catalog(&self) -> Result<Catalog> {
        Catalog::open(&self.disk, &self.catalog_path(), None)
    }

    /// Adds what to do about it to an error in reading the ledger.
    pub fn unreadable(error: Error) -> Error {
        if error.cause() != crate::error::Cause::Damage {
            return error;
        }
        Error::machine(error.message()).and(
            "Without it a payment could be paid twice. Restore the state folder from a backup, \
             or start a new one with --state-dir and check for repeats by hand.",
        )
    }

    /// Changes the catalog in one step. No other process changes it between the reading and the writing.
    pub fn update<T>(&self, change: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        let _lock = self.lock()?;
        let path = self.catalog_path();
        let mut catalog = Catalog::open(&self.disk, &path, Some(Timestamp::now().as_second()))?;
        let result = change(&mut catalog)?;
        // A file that stays behind only takes room.
        catalog.save(&self.disk, &path, |spent| _ = self.disk.remove(&self.dir.join(spent)))?;
        Ok(result)
    }
}
