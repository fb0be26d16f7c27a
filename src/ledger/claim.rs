//! One job's entry in the catalog.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Counts, Index, Status, Usage, status_file};

/// A claim is dropped this long after the job was built and its last payment was due.
const RETENTION_DAYS: i64 = 400;
const SECONDS_A_DAY: i64 = 86_400;

/// One job's hold on its payments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// It must stay the first field: the catalog is cut into claims by it.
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
    /// The job whose rejected payments it sends again, if it has no others. That is never a resend itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resends: Option<String>,
}

/// Every job copies the whole catalog, so what is usual is left out of it.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What the bank's reports have said of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Answers {
    /// Its status file, and how many it has had.
    pub(super) file: Option<String>,
    pub(super) generation: u64,
    /// Only if there is a file.
    pub(super) counts: Counts,
    /// Payments that the bank has accepted, and not rejected since.
    pub(super) taken: u64,
    /// The numbers of the messages that it has answered.
    pub messages: BTreeSet<usize>,
    /// The length of the job's remarks.
    pub(super) remark_bytes: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClaimedMessage {
    pub id: String,
    pub payments: u64,
}

impl Claim {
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
            resends: None,
        }
    }

    /// The job that first had its payments.
    pub fn first_job(&self) -> &str {
        self.resends.as_deref().unwrap_or(&self.job)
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

    /// While this stays the same, the bank has rejected no further payment of it.
    pub fn freeing_mark(&self) -> u64 {
        if self.freed() == 0 { 0 } else { self.answers.generation }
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

    /// No claim that was made since this second has expired by `now`.
    pub(super) fn retained_since(now: i64) -> i64 {
        now - RETENTION_DAYS * SECONDS_A_DAY
    }

    pub(super) fn has_expired(&self, now: i64) -> bool {
        // What is spent of a funding balance stays spent.
        if self.usage.as_ref().is_some_and(Usage::has_balances) && self.freed() < self.payments() {
            return false;
        }
        let last_day = self.indexes.iter().filter_map(Index::last_day).max().map_or(0, i64::from);
        last_day.max(self.claimed_at / SECONDS_A_DAY) + RETENTION_DAYS < now / SECONDS_A_DAY
    }
}
