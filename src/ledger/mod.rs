//! What earlier jobs have paid, so that nothing is paid twice.
//!
//! The ledger is a folder: an index file for each job, a status file once the bank has answered, and a
//! small catalog of the jobs' claims. The catalog is replaced whole, under a lock, and that one rename
//! commits every change. `screen` asks it about a new job, and `reports` takes in the bank's answers.

mod block_id;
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

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use block_id::{BlockId, MessageTag};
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
use crate::storage::{Disk, Lock, Stored};

/// A claim is dropped this long after the job was built and its last payment was due.
const RETENTION_DAYS: i64 = 400;
const SECONDS_A_DAY: i64 = 86_400;

/// One job's hold on its payments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub job: String,
    /// In seconds since 1970.
    pub claimed_at: i64,
    /// Its documents, in the order of their payments' places.
    pub messages: Vec<ClaimedMessage>,
    pub indexes: Vec<Index>,
    /// What it has used of the limits, if it was built with any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// The job is void. The claim stays, because the bank may yet say that it has paid.
    #[serde(default, skip_serializing_if = "is_default")]
    pub released: bool,
    /// A person has said that the bank took the job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accepted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub answers: Answers,
    /// The job's own setting of how far apart the dates of one payment can be.
    pub repeat_days: u16,
    /// The jobs with which it has come to share payments that nobody has decided on, and how many.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clashes: BTreeMap<String, u64>,
}

/// Every job reads and writes the whole catalog, so what is usual is left out of it.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What the bank's reports have said of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Answers {
    /// Its status file, and how many it has had.
    file: Option<String>,
    generation: u64,
    /// Only if there is a file.
    counts: Counts,
    /// Payments that the bank has accepted, and not rejected since.
    taken: u64,
    /// The numbers of the messages that it has answered.
    pub messages: BTreeSet<usize>,
    /// The length of the job's remarks.
    remark_bytes: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClaimedMessage {
    pub id: String,
    pub payments: u64,
}

impl Claim {
    /// About what one takes in memory.
    pub const BYTES: usize = 1024;

    pub fn new(job: String, messages: Vec<ClaimedMessage>, indexes: Vec<Index>) -> Self {
        Self {
            job,
            claimed_at: Timestamp::now().as_second(),
            messages,
            indexes,
            usage: None,
            released: false,
            accepted: false,
            answers: Answers::default(),
            repeat_days: 0,
            clashes: BTreeMap::new(),
        }
    }

    pub fn payments(&self) -> u64 {
        self.messages.iter().map(|message| message.payments).sum()
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for status in Status::ALL {
            counts[status_file::overruled(status, self.accepted)] += self.answers.counts[status];
        }
        counts[status_file::overruled(Status::Unknown, self.accepted)] += self.payments() - counts.total();
        counts
    }

    /// How many of its payments may be built again.
    pub fn freed(&self) -> u64 {
        if self.released { self.payments() } else { self.answers.counts[Status::Rejected] }
    }

    /// Whether the bank has any of its payments, by its own word or a person's.
    pub fn is_taken(&self) -> bool {
        self.answers.taken > 0 || self.counts()[Status::Accepted] > 0
    }

    /// How many of its payments the bank has without having taken or freed them: pending or held ones, and
    /// those that it has passed over in its answer to their message.
    pub fn undecided(&self) -> u64 {
        let answered: u64 = self.answers.messages.iter().map(|&number| self.messages[number].payments).sum();
        let decided = [Status::Rejected, Status::Accepted, Status::Settled].map(|it| self.answers.counts[it]);
        answered.saturating_sub(decided.iter().sum())
    }

    /// Whether it holds payments that the bank is known to have had, and has not rejected.
    pub fn is_with_bank(&self) -> bool {
        !self.released && (self.is_taken() || self.undecided() > 0)
    }

    /// Its files in the ledger's folder.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let usage = self.usage.iter().map(|usage| usage.name.as_str());
        self.indexes.iter().map(|index| index.name.as_str()).chain(usage).chain(self.answers.file.as_deref())
    }

    fn has_expired(&self, now: i64) -> bool {
        // What is spent of a funding balance stays spent.
        if self.usage.as_ref().is_some_and(Usage::has_balances) && self.freed() < self.payments() {
            return false;
        }
        let last_day = self.indexes.iter().filter_map(Index::last_day).max().map_or(0, i64::from);
        last_day.max(self.claimed_at / SECONDS_A_DAY) + RETENTION_DAYS < now / SECONDS_A_DAY
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Catalog {
    pub claims: Vec<Claim>,
}

impl Stored for Catalog {
    const NAME: &'static str = "paysort-ledger";
    const VERSION: u32 = 1;
}

impl Catalog {
    pub fn claim(&self, job: &str) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.job == job)
    }

    /// The claims that hold payments, but for those of some jobs.
    pub fn live_claims(&self, except: &[Option<&str>]) -> Vec<&Claim> {
        self.claims.iter().filter(|claim| !claim.released && !except.contains(&Some(&claim.job))).collect()
    }

    fn claim_mut(&mut self, job: &str) -> Option<&mut Claim> {
        self.claims.iter_mut().find(|claim| claim.job == job)
    }

    fn names(&self, file: &str) -> bool {
        self.claims.iter().flat_map(Claim::files).any(|name| name == file)
    }

    /// Adds a claim, in the place of an earlier one of its job. What the bank has said of the same
    /// documents stays.
    pub fn enter(&mut self, mut claim: Claim) {
        if let Some(earlier) = self.claim(&claim.job).filter(|earlier| earlier.messages == claim.messages) {
            (claim.answers, claim.clashes) = (earlier.answers.clone(), earlier.clashes.clone());
        }
        self.claims.retain(|earlier| earlier.job != claim.job);
        self.claims.push(claim);
    }

    /// Lets the job's payments be built again, unless the bank has taken any.
    pub fn release(&mut self, job: &str) {
        if let Some(claim) = self.claim_mut(job).filter(|claim| !claim.is_taken()) {
            claim.released = true;
            self.end_clashes(job);
        }
    }

    /// Notes a person's word that the job stands whatever others hold, and perhaps that the bank has taken it.
    pub fn uphold(&mut self, job: &str, is_accepted: bool) {
        if let Some(claim) = self.claim_mut(job) {
            claim.accepted |= is_accepted;
            claim.clashes.clear();
        }
    }

    /// Forgets a job that never published anything.
    pub fn withdraw(&mut self, job: &str) {
        self.claims.retain(|claim| claim.job != job);
        self.end_clashes(job);
    }

    fn end_clashes(&mut self, job: &str) {
        for claim in &mut self.claims {
            claim.clashes.retain(|other, _| claim.job != job && other != job);
        }
    }
}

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
        Catalog::default().save(&self.disk, &self.catalog_path())
    }

    /// A missing catalog is damage, never an empty ledger.
    pub fn catalog(&self) -> Result<Catalog> {
        let path = self.catalog_path();
        let catalog = Catalog::load(&self.disk, &path);
        catalog
            .and_then(|found| found.ok_or_else(|| Error::damage(&path, "it is missing")))
            .map_err(Self::unreadable)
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
        let (mut catalog, now) = (self.catalog()?, Timestamp::now().as_second());
        let before: Vec<_> = catalog.claims.iter().flat_map(Claim::files).map(String::from).collect();
        catalog.claims.retain(|claim| !claim.has_expired(now));
        let result = change(&mut catalog)?;
        catalog.save(&self.disk, &self.catalog_path())?;
        let kept: std::collections::HashSet<_> = catalog.claims.iter().flat_map(Claim::files).collect();
        for name in before.iter().filter(|name| !kept.contains(name.as_str())) {
            // The change is made. A file that stays behind only takes room.
            let _ = self.disk.remove(&self.dir.join(name));
        }
        Ok(result)
    }
}
