//! Takes a batch of status reports into the catalog.
//!
//! ```text
//! reading ──► matching ──► merging ──► clashes, overdrafts
//! events to   ids to       statements  payments that are freed no more, while another
//! statements  places       to a file   job holds them or their share of a limit
//! ```
//!
//! All of it happens under the ledger's lock, in new files that count only once the catalog names them.

mod clashes;
mod matching;
mod merging;
mod overdrafts;
mod reading;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytemuck::Pod;

use super::pile::Pile;
use super::remarks::RemarkWriter;
use super::status_file::{PAGE_PLACES, StatusFile};
use super::{Catalog, Claim, Ledger};
use crate::document::read::{Report, StatusEvent, read_status_report};
use crate::error::{Error, Fault, Result};
use crate::storage::Access;
use reading::Reading;

/// No job's id starts like these, so a job's tidying leaves them alone.
const STATUS_PREFIX: &str = "status.";
const SCRATCH_PREFIX: &str = "scratch.";
const MOST_WARNINGS: usize = 100;
const MOST_JOBS_NAMED: usize = 10;

pub(crate) struct Reports<'a> {
    pub ledger: &'a Ledger,
    /// The job that they answer, by a person's word.
    pub job: Option<&'a str>,
    pub job_dir: &'a (dyn Fn(&str) -> PathBuf + Sync),
    /// Fails if the caller wants to stop.
    pub go_on: &'a (dyn Fn() -> Result<()> + Sync),
    pub memory: usize,
    pub slab_entries: usize,
    /// For each thread.
    pub screen_bytes: usize,
}

#[derive(Default)]
pub(crate) struct Recorded {
    pub reports: u64,
    pub changed: u64,
    /// How often each was given.
    pub warnings: BTreeMap<String, u64>,
    drafts: BTreeMap<String, Draft>,
}

/// What the batch has done to one claim.
struct Draft {
    before: Claim,
    is_changed: bool,
    /// A payment that was rejected no longer is.
    has_reversal: bool,
    /// The bank has said anew that it has a payment.
    has_sighting: bool,
}

impl Recorded {
    pub fn jobs(&self) -> impl Iterator<Item = &str> {
        self.drafts.keys().map(String::as_str)
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MOST_WARNINGS || self.warnings.contains_key(&warning) {
            *self.warnings.entry(warning).or_default() += 1;
        }
    }
}

/// The error for a report that cannot be used.
fn refusal(path: &Path, line: u64, value: &str, problem: String, cure: impl Into<String>) -> Error {
    let (file, kind) = (path.display().to_string(), "status_report".into());
    Fault { file, line, value: value.into(), kind, problem, cure: cure.into(), ..Fault::default() }.into()
}

impl Reports<'_> {
    /// Records all of them or none. Runs on the current thread pool.
    pub fn record(&self, paths: &[&Path]) -> Result<Recorded> {
        let result = self.ledger.update(|catalog| {
            let mut recorded = Recorded::default();
            let result = paths.iter().try_for_each(|path| self.take_file(path, catalog, &mut recorded));
            if let Err(error) = result.and_then(|()| self.conclude(catalog, &mut recorded)) {
                for draft in recorded.drafts.values() {
                    let _ = self.ledger.disk.remove(&self.ledger.dir.join(draft.file_name()));
                }
                return Err(error);
            }
            Ok(recorded)
        })?;
        // The reports are recorded, whatever stays behind.
        let _ = self.sweep();
        Ok(result)
    }

    fn take_file(&self, path: &Path, catalog: &mut Catalog, recorded: &mut Recorded) -> Result<()> {
        let (mut open, mut payments) = (None::<Reading>, 0);
        read_status_report(path, |event| {
            match (event, &mut open) {
                (StatusEvent::Report(report), _) => {
                    open.take().map_or(Ok(()), |reading| self.take_report(reading, catalog, recorded))?;
                    let (claim, message) = self.answered(path, &report, catalog, recorded)?;
                    open = Some(Reading::new(self, path, &report, &claim, message)?);
                    catalog.hold(claim);
                }
                (StatusEvent::Group(status), Some(reading)) => reading.group(status, recorded)?,
                (StatusEvent::Block(status), Some(reading)) => reading.block(status, recorded)?,
                (StatusEvent::Payment(status), Some(reading)) => {
                    reading.payment(status, payments, recorded)?;
                    payments += 1;
                }
                (_, None) => unreachable!("the reader tells of a report before its parts"),
            }
            (self.go_on)()
        })?;
        open.map_or(Ok(()), |reading| self.take_report(reading, catalog, recorded))
    }

    /// The claim that a report answers, and the number of the message in it.
    fn answered(
        &self,
        path: &Path,
        report: &Report,
        catalog: &Catalog,
        recorded: &mut Recorded,
    ) -> Result<(Claim, usize)> {
        let id = &report.original_message_id;
        let has_count = |(claim, message): &(Claim, usize)| {
            report.original_count.is_none_or(|count| count == claim.messages[*message].payments)
        };
        // The claims that fit best: first by their count, then by whether they may have been sent.
        let (mut found, mut best_fit, mut with_id) = (Vec::new(), (false, false), 0);
        for claim in catalog.select(|text| text.may_have_message(|its| its == id.as_bytes())) {
            let claim = claim?;
            let message = claim.messages.iter().position(|message| message.id == *id);
            let Some(message) = message.filter(|_| self.job.is_none_or(|job| claim.job == job)) else {
                continue;
            };
            let may_be_sent = !claim.released || claim.answers.file.is_some();
            let candidate = (claim, message);
            let fit = (has_count(&candidate), may_be_sent);
            if fit > best_fit {
                (found, best_fit) = (Vec::new(), fit);
            }
            found.extend((fit == best_fit && found.len() < MOST_JOBS_NAMED).then_some(candidate));
            with_id += 1;
        }
        let refuse = |problem, cure| Err(refusal(path, report.line, id, problem, cure));
        match (&found[..], self.job) {
            ([(claim, message)], _) => {
                if with_id > 1 {
                    let job = &claim.job;
                    recorded
                        .warn(format!("several jobs have the message id {id}; the report fits job {job}"));
                }
                if let Some(count) = report.original_count.filter(|_| !has_count(&found[0])) {
                    let ours = claim.messages[*message].payments;
                    recorded
                        .warn(format!("a report counts {count} payments in message {id}, which has {ours}"));
                }
                Ok(found.remove(0))
            }
            ([], Some(job)) => refuse(format!("job {job} has no message with this id"), "check --job"),
            ([], None) => refuse(
                "the report answers a message that no job in the ledger has".into(),
                "check --state-dir, or leave this report out",
            ),
            _ => {
                let jobs: Vec<_> = found.iter().map(|(claim, _)| claim.job.as_str()).collect();
                let problem = format!("several jobs have this message id: {}", jobs.join(", "));
                refuse(problem, "say which one the report answers with --job")
            }
        }
    }

    fn take_report(&self, reading: Reading, catalog: &mut Catalog, recorded: &mut Recorded) -> Result<()> {
        let report = reading.finish()?;
        let claim = catalog.claim_mut(&report.job)?.expect("the report was matched with it");
        let draft = recorded.drafts.entry(report.job.clone()).or_insert_with(|| Draft {
            before: claim.clone(),
            is_changed: false,
            has_reversal: false,
            has_sighting: false,
        });
        recorded.changed += self.merge(&report, claim, draft)?;
        recorded.reports += 1;
        Ok(())
    }

    /// Makes the new files durable, and draws what follows from them.
    fn conclude(&self, catalog: &mut Catalog, recorded: &mut Recorded) -> Result<()> {
        let Ledger { disk, dir } = self.ledger;
        for (job, draft) in &recorded.drafts {
            let claim = catalog.claim_mut(job)?.expect("only claims have drafts");
            if draft.is_changed {
                StatusFile::open(disk, dir, &draft.file_name(), Access::Read)?.file.sync()?;
            } else {
                let messages = std::mem::take(&mut claim.answers.messages);
                claim.answers = super::Answers { messages, ..draft.before.answers.clone() };
            }
            if claim.answers.remark_bytes > draft.before.answers.remark_bytes {
                RemarkWriter::sync(disk, &(self.job_dir)(job))?;
            }
            // A void job of which the bank turns out to have anything was sent after all.
            let is_sighted = draft.has_sighting || claim.answers.messages != draft.before.answers.messages;
            claim.released &= claim.answers.taken == 0 && !(is_sighted && claim.undecided() > 0);
        }
        disk.sync_dir(dir)?;
        recorded.drafts.values().try_for_each(|draft| self.find_clashes(draft, catalog))?;
        let overdrafts = self.ledger.find_overdrafts(catalog, recorded).map_err(Ledger::unreadable)?;
        recorded.warnings.extend(overdrafts.into_iter().map(|warning| (warning, 1)));
        Ok(())
    }

    /// Removes what unchanged drafts and interrupted batches have left.
    fn sweep(&self) -> Result<()> {
        let (Ledger { disk, dir }, _lock) = (self.ledger, self.ledger.lock()?);
        // The catalog that we read must be the one that a power cut leaves.
        disk.sync_dir(dir)?;
        let kept = self.ledger.catalog()?.names()?;
        let is_ours = |name: &str| name.starts_with(STATUS_PREFIX) || name.starts_with(SCRATCH_PREFIX);
        let litter = disk.list_where(dir, |name| is_ours(name) && !kept.has(name))?;
        litter.iter().try_for_each(|name| disk.remove(&dir.join(name)))
    }

    fn pile<T: Pod>(&self, name: &str, last_key: u64) -> Result<Pile<T>> {
        let Ledger { disk, dir } = self.ledger;
        Pile::new(disk, dir, format!("{SCRATCH_PREFIX}{name}"), last_key, self.slab_entries)
    }

    /// How many places are worked on at a time.
    fn stretch(&self) -> u64 {
        self.slab_entries.min(1 << 16).next_multiple_of(PAGE_PLACES) as u64
    }
}

impl Draft {
    /// Whether the claim, as it is `now`, holds payments that were free before the batch.
    fn revives(&self, now: &Claim) -> bool {
        !now.released && (self.has_reversal || self.before.released)
    }

    fn file_name(&self) -> String {
        format!("{STATUS_PREFIX}{}.{}", self.before.job, self.before.answers.generation + 1)
    }
}
