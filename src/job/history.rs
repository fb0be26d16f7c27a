//! A job's journal, and the state that follows from it.
//!
//! ```text
//! Started ─► Sealed ─► (the ledger's claim) ─► Intent ─► (rename) ─► Published ... ─► Done
//! ```

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::command::Command;
use super::state::Condition;
use super::{Action, Decision, DocumentInfo, State, Summary};
use crate::error::{Advice, Cause, Error, Result};
use crate::ledger::{Index, Usage};
use crate::pipeline::{Header, Mark};
use crate::settings::Resources;
use crate::storage::{Disk, Extent, Journal, Stored, parent};

/// After this many failures in a row with no progress, trying again is a person's decision.
const MOST_FAILURES: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Start {
    pub command: Command,
    pub header: Header,
    /// Of the content of the profile and the limits.
    pub rules: u128,
    pub attempt: Attempt,
}

/// What may differ from run to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub resources: Resources,
    pub overwrite: bool,
    pub work_dir: PathBuf,
    /// For each input, the copy that was made of it, if any.
    pub spools: Vec<Option<Extent>>,
}

/// All documents are staged and synced.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sealed {
    pub summary: Summary,
    /// Of each of the summary's files.
    pub extents: Vec<Extent>,
    /// Files that this job may replace or must remove, lest two documents hold its payments.
    pub displaces: Vec<PathBuf>,
    pub indexes: Vec<Index>,
    pub usage: Option<Usage>,
    /// Of the rejects file, which people mend in place.
    pub rejects: Extent,
    pub read: Mark,
    /// As in the pipeline's progress.
    #[serde(default)]
    pub counted_off: Option<u64>,
    /// As in the pipeline's progress.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub skipped_for: BTreeMap<String, u64>,
    /// As in its claim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resends: Option<String>,
    pub uptime: Option<String>,
    pub decisions: Vec<Decision>,
}

impl Sealed {
    /// Each document, with what it must hold.
    pub fn documents(&self) -> impl Iterator<Item = (&DocumentInfo, Extent)> {
        self.summary.files.iter().zip(self.extents.iter().copied())
    }

    /// The summary of a run that finds all the work done.
    pub fn resumed_summary(&self) -> Summary {
        Summary { resumed_rows: self.summary.rows, passes: 0, ..self.summary.clone() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    Started(Box<Start>),
    Resumed(Attempt),
    Failed {
        message: String,
        progress: u64,
    },
    Sealed(Box<Sealed>),
    /// A staged document was lost before it left, and is built again.
    Unsealed,
    /// From here on the next unpublished document may have left.
    Intent {
        uptime: Option<String>,
    },
    /// One more document has its final name.
    Published,
    Done,
    /// Only a person can say how to go on.
    Doubted {
        why: String,
    },
    Decided(Decision),
    /// It never published anything, and its folder is about to go.
    Discarded,
}

#[derive(Serialize, Deserialize)]
struct Record {
    /// In seconds since 1970.
    at: i64,
    step: Step,
}

impl Stored for Record {
    const NAME: &'static str = "paysort-job";
    const VERSION: u32 = 1;
}

pub(crate) struct Job {
    pub id: String,
    pub dir: PathBuf,
    journal: Journal<Record>,
}

impl Job {
    const JOURNAL: &str = "journal";

    /// `None` if the job never got as far as its first record.
    pub fn open(disk: &Disk, dir: &Path, id: &str) -> Result<Option<Self>> {
        let journal = Journal::open(disk, &dir.join(Self::JOURNAL)).map_err(|error| match error.cause() {
            Cause::Damage => Self::unknown_fate(error, id),
            _ => error,
        })?;
        let mut job = Self { id: id.into(), dir: dir.into(), journal };
        if !matches!(job.steps().next(), Some(Step::Started(_))) {
            return Ok(None);
        }
        // What cannot be read may have been the intent, or the news that a document has left.
        if let Some(sealed) = job.sealed().filter(|_| job.journal.is_torn() && !job.is_done()) {
            let uptime = job.intent().unwrap_or(&sealed.uptime).clone();
            job.journal.assume(Record { at: job.changed_at(), step: Step::Intent { uptime } });
        }
        Ok(Some(job))
    }

    /// Turns damage to a journal into the question for a person.
    pub fn unknown_fate(damage: Error, id: &str) -> Error {
        damage.with_kind(crate::error::ErrorKind::Decision).and(format!(
            "Whether job {id} published a document is not known. If the bank has none of it, run `paysort jobs void {id}`."
        ))
    }

    pub fn create(disk: &Disk, dir: &Path, id: &str, start: Start) -> Result<Self> {
        disk.create_dirs(dir)?;
        let mut job =
            Self { id: id.into(), dir: dir.into(), journal: Journal::open(disk, &dir.join(Self::JOURNAL))? };
        job.record(Step::Started(Box::new(start)))?;
        Ok(job)
    }

    /// Call it before acting on the journal: its writer may have died before it was synced.
    pub fn secure(&self, disk: &Disk) -> Result<()> {
        self.journal.sync()?;
        disk.sync_dir(parent(&self.dir))
    }

    /// Durable on return.
    pub fn record(&mut self, step: Step) -> Result<()> {
        self.journal.append(Record { at: Timestamp::now().as_second(), step })
    }

    fn steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.journal.records().iter().map(|record| &record.step)
    }

    pub fn start(&self) -> &Start {
        let Some(Step::Started(start)) = self.steps().next() else { unreachable!("`open` has checked it") };
        start
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.steps().filter_map(|step| match step {
            Step::Started(start) => Some(&start.attempt),
            Step::Resumed(attempt) => Some(attempt),
            _ => None,
        })
    }

    pub fn attempt(&self) -> &Attempt {
        self.attempts().last().expect("the start has one")
    }

    pub fn started_at(&self) -> i64 {
        self.journal.records()[0].at
    }

    pub fn changed_at(&self) -> i64 {
        self.journal.records().last().map_or(0, |record| record.at)
    }

    /// Every time that it was sealed.
    pub fn seals(&self) -> impl Iterator<Item = &Sealed> {
        self.steps().filter_map(|step| if let Step::Sealed(sealed) = step { Some(&**sealed) } else { None })
    }

    /// The steps since it was last unsealed, from the latest back.
    fn recent(&self) -> impl Iterator<Item = &Step> {
        self.steps().rev().take_while(|step| !matches!(step, Step::Unsealed))
    }

    pub fn sealed(&self) -> Option<&Sealed> {
        self.recent().find_map(|step| if let Step::Sealed(sealed) = step { Some(&**sealed) } else { None })
    }

    /// The uptime of the latest intent, if there is one.
    pub fn intent(&self) -> Option<&Option<String>> {
        self.recent().find_map(|step| if let Step::Intent { uptime } = step { Some(uptime) } else { None })
    }

    /// How many documents are known to have their final names.
    pub fn published(&self) -> usize {
        match self.sealed().filter(|_| self.is_done()) {
            Some(sealed) => sealed.extents.len(),
            None => self.steps().filter(|step| matches!(step, Step::Published)).count(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.steps().any(|step| matches!(step, Step::Done))
    }

    /// Neither done nor void.
    pub fn is_unfinished(&self) -> bool {
        !self.is_done() && self.state() != State::Void
    }

    pub fn is_discarded(&self) -> bool {
        self.steps().any(|step| matches!(step, Step::Discarded))
    }

    pub fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.steps().flat_map(|step| match step {
            Step::Sealed(sealed) => &sealed.decisions[..],
            Step::Decided(decision) => std::slice::from_ref(decision),
            _ => &[],
        })
    }

    fn has_decided(&self, action: Action) -> bool {
        self.decisions().any(|decision| decision.action == action)
    }

    /// The state as far as the journal knows it.
    pub fn state(&self) -> State {
        self.condition().state
    }

    pub fn condition(&self) -> Condition {
        if self.is_discarded() || self.has_decided(Action::Void) {
            return State::Void.into();
        }
        if self.is_done() {
            return if self.has_decided(Action::Accept) { State::Confirmed } else { State::Generated }.into();
        }
        let mut troubles = self.steps().rev().filter(|step| !matches!(step, Step::Resumed(_)));
        match troubles.next() {
            Some(Step::Doubted { why }) => State::NeedsReview.because(why),
            Some(Step::Failed { message, progress }) => {
                let is_no_further = |step: &&Step| matches!(step, Step::Failed { progress: earlier, .. } if earlier >= progress);
                let is_stuck = 1 + troubles.take_while(is_no_further).count() >= MOST_FAILURES;
                if is_stuck { State::NeedsReview } else { State::Failed }.because(message)
            }
            _ => State::Running.into(),
        }
    }

    /// Names the documents that are known to have their final names, if any have.
    pub fn published_parts(&self) -> Option<String> {
        match self.seals().last()?.summary.files.get(..self.published())? {
            [] => None,
            [only] => Some(only.path.display().to_string()),
            [first, .., last] => Some(format!("{} to {}", first.path.display(), last.path.display())),
        }
    }

    /// The error that asks a person to decide on this job.
    pub fn review_error(&self) -> Error {
        let (id, why) = (&self.id, self.condition().trouble.unwrap_or_default());
        let question = match self.steps().next_back() {
            Some(Step::Doubted { .. }) => format!(
                "job {id} needs review: {why}\n\
                 Ask whoever uploads, or the bank, whether it has that message. Then:\n\
                 - it has: run `paysort jobs accept {id}`\n\
                 - it has not: run "
            ),
            _ => format!(
                "job {id} needs review: it failed {MOST_FAILURES} times in a row with no progress: {why}\n\
                 Mend the cause and run "
            ),
        };
        let retry = format!("`paysort jobs retry {id}` to publish it");
        match self.published_parts() {
            Some(parts) => Error::decision(question + &retry)
                .and(format!("The job has published {parts} already, so do not build its input anew.")),
            None => Error::decision(question).advising(
                Advice::RetryOrVoid,
                &format!("{retry}, or `paysort jobs void {id}` to give it up"),
            ),
        }
    }

    /// Whether the last step is a doubt about a document, which finding the document can still clear.
    pub fn is_doubted(&self) -> bool {
        matches!(self.steps().next_back(), Some(Step::Doubted { .. }))
    }
}
