//! The operator's view of the jobs, and decisions on them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;
use serde::Serialize;

use super::build::Host;
use super::history::{Job, Step};
use super::publish::{Fate, fate, is_surely_unpublished, recover};
use super::standing::{check_unclashed, check_untaken, check_voidable, state_of, statuses_of};
use super::state::{Action, Condition, Decision, State};
use super::state_dir::{StateDir, key_of};
use super::{DocumentInfo, Summary};
use crate::budget::Budget;
use crate::error::{Cause, Count, Error, Result};
use crate::ledger::{Catalog, Claim};
use crate::monitor::{Event, Monitor};
use crate::settings::{Format, Resources};
use crate::storage::Disk;

/// A job as `paysort jobs show` describes it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JobInfo {
    /// Its id.
    pub job: String,
    /// Where it stands.
    pub state: State,
    /// Why it has failed or needs review.
    pub trouble: Option<String>,
    /// When it began, in RFC 3339. `None`, like the rest, if its journal is damaged.
    pub started_at: Option<String>,
    /// The kind of its documents.
    pub format: Option<Format>,
    /// Its inputs, as they were named.
    pub inputs: Vec<String>,
    /// The name that its document was to get.
    pub output: Option<PathBuf>,
    /// Its payments, once its documents are written.
    pub payments: u64,
    /// The exact sum of each currency.
    pub totals: BTreeMap<String, String>,
    /// Its documents.
    pub files: Vec<DocumentInfo>,
    /// How many payments have each status.
    pub statuses: BTreeMap<String, u64>,
    /// What people have decided on it.
    pub decisions: Vec<Decision>,
}

/// The jobs of one state folder.
pub struct Jobs {
    pub(crate) state: StateDir,
    pub(super) resources: Resources,
    pub(super) monitor: Monitor,
    pub(crate) budget: Option<Budget>,
}

/// Writes the decision into a job's journal. The caller then releases its claim.
pub(super) fn record_void(state: &StateDir, id: &str, catalog: &Catalog, detail: String) -> Result<()> {
    let _lock = state.lock(key_of(id))?;
    let mut job = state.job(id)?;
    let claim = catalog.claim(id)?;
    check_voidable(&state.disk, &job, claim.as_ref())?;
    match job.state() {
        State::Void if !claim.is_some_and(|claim| claim.is_with_bank()) => job.secure(&state.disk)?,
        _ => job.record(Step::Decided(Decision::now(Action::Void, detail)))?,
    }
    // The work folder belongs to the command, and a later job of it may be using it.
    let is_latest = state.latest_id(key_of(id))?.is_some_and(|latest| latest == id);
    if is_latest && !job.is_done() { state.tidy(&job, None) } else { Ok(()) }
}

/// Makes good a crash between a void's record and the rest of it.
pub(super) fn finish_void(state: &StateDir, job: &Job, keep: Option<&Path>) -> Result<()> {
    let must_release = |catalog: &Catalog| {
        Ok::<_, Error>(catalog.claim(&job.id)?.is_some_and(|claim| !claim.released && !claim.is_with_bank()))
    };
    if job.start().command.settings.format != Format::Xml && must_release(&state.ledger.catalog()?)? {
        state
            .ledger
            .update(|catalog| if must_release(catalog)? { catalog.release(&job.id) } else { Ok(()) })?;
    }
    state.tidy(job, keep)
}

impl Jobs {
    /// `resources` name the state folder. Whatever else they set goes before a retried job's own.
    pub fn open(resources: Resources) -> Result<Self> {
        Self::on(&Disk::system(), resources)
    }

    pub(crate) fn on(disk: &Disk, resources: Resources) -> Result<Self> {
        Ok(Self {
            state: StateDir::locate(disk, &resources)?,
            resources,
            monitor: Monitor::default(),
            budget: None,
        })
    }

    /// As [`Build::on_event`](crate::Build::on_event).
    #[must_use]
    pub fn on_event(mut self, listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        self.monitor.listener = Some(Arc::new(listener));
        self
    }

    /// As [`Build::stop_on`](crate::Build::stop_on).
    #[must_use]
    pub fn stop_on(mut self, flag: Arc<AtomicBool>) -> Self {
        self.monitor.stop = flag;
        self
    }

    /// What a command that builds nothing works with.
    pub(super) fn host(&self) -> Result<Host> {
        Host::new(&self.state.disk, self.resources.clone(), self.budget, self.monitor.clone(), false)
    }

    /// All jobs, from the oldest on.
    pub fn list(&self) -> Result<Vec<JobInfo>> {
        let (catalog, ids) = (self.state.catalog()?, self.state.ids()?);
        let mut claims = catalog.claims_of(ids.iter().map(String::as_str))?;
        ids.iter().filter_map(|id| self.describe(id, claims.remove(id).as_ref()).transpose()).collect()
    }

    /// One job.
    pub fn show(&self, id: &str) -> Result<JobInfo> {
        self.state.known_id(id)?;
        self.describe(id, self.state.claim(id)?.as_ref())?
            .ok_or_else(|| Error::usage(format!("job {id} never began")))
    }

    pub(super) fn describe(&self, id: &str, claim: Option<&Claim>) -> Result<Option<JobInfo>> {
        let (inputs, totals, files, decisions) = Default::default();
        let mut info = JobInfo {
            job: id.into(),
            state: State::NeedsReview,
            trouble: None,
            started_at: None,
            format: None,
            inputs,
            output: None,
            payments: 0,
            totals,
            files,
            statuses: statuses_of(claim, State::NeedsReview, 0),
            decisions,
        };
        let job = match self.state.open(id) {
            Ok(Some(job)) => job,
            Ok(None) => return Ok(None),
            Err(error) if error.cause() == Cause::Damage => {
                return Ok(Some(JobInfo { trouble: Some(error.message().into()), ..info }));
            }
            Err(error) => return Err(error),
        };
        let command = &job.start().command;
        Condition { state: info.state, trouble: info.trouble } = state_of(&job, claim);
        info.started_at = Timestamp::from_second(job.started_at()).ok().map(|time| time.to_string());
        (info.format, info.output) = (Some(command.settings.format), Some(command.output.clone()));
        info.inputs = command.inputs.iter().map(|input| input.name.clone()).collect();
        info.decisions = job.decisions().cloned().collect();
        if let Some(Summary { payments, totals, files, .. }) =
            job.sealed().map(|sealed| sealed.summary.clone())
        {
            (info.payments, info.totals, info.files) = (payments, totals, files);
        }
        info.statuses = statuses_of(claim, info.state, info.payments);
        Ok(Some(info))
    }

    /// Goes on with a job that failed or was interrupted. For one that needs review, this is the
    /// decision that the document in doubt has *not* left.
    pub fn retry(&self, id: &str) -> Result<Summary> {
        let _lock = self.lock(id)?;
        let job = self.state.take_over(self.state.job(id)?)?;
        if !job.is_unfinished() {
            return Err(Error::usage(format!(
                "job {id} is {}: there is nothing to retry",
                self.show(id)?.state
            )));
        }
        let claim = self.state.claim(id)?;
        if job.is_doubted() && claim.is_some_and(|its| its.answers.messages.contains(&job.published())) {
            return Err(Error::decision(format!(
                "the bank has answered the document of job {id}, so it has left: run `paysort jobs accept {id}`"
            )));
        }
        self.resume(job, Action::Retry, Fate::NeverLeft)
    }

    /// Records that the bank has taken the job's payments and sends no report. Rejected ones stay rejected.
    ///
    /// For a job that needs review, this is the decision that the document in doubt *has* left, and any later
    /// parts are published; or that it stands although another job has some of its payments.
    pub fn accept(&self, id: &str) -> Result<JobInfo> {
        let _lock = self.lock(id)?;
        let (mut job, claim) = (self.state.take_over(self.state.job(id)?)?, self.state.claim(id)?);
        let (state, was_void) = (state_of(&job, claim.as_ref()).state, job.state() == State::Void);
        if state == State::Void || (!was_void && is_surely_unpublished(&self.state.disk, &job)?) {
            return Err(Error::usage(format!("job {id} is {state}: the bank cannot have it")));
        }
        if !job.is_unfinished() {
            self.decide(&mut job, Action::Accept)?;
            return self.show(id);
        }
        if check_unclashed(&claim).is_err() {
            self.decide(&mut job, Action::Retry)?;
        }
        // Parts that are published only now have not been taken, so the job as a whole is not accepted.
        let left = job.published() + usize::from(fate(&self.state.disk, &job)? != Fate::NeverLeft);
        let is_last = job.sealed().is_some_and(|sealed| left >= sealed.extents.len());
        self.resume(job, if is_last { Action::Accept } else { Action::Retry }, Fate::Arrived)?;
        if is_last {
            self.state.ledger.update(|catalog| catalog.uphold(id, true))?;
        } else {
            self.monitor.note(&format!(
                "job {id} is not accepted: its parts from number {} on are published only now",
                left + 1
            ));
        }
        self.show(id)
    }

    /// Records that a job stands, whatever other jobs hold.
    fn decide(&self, job: &mut Job, action: Action) -> Result<()> {
        self.state.ledger.update(|catalog| {
            let others = catalog.claim_mut(&job.id)?.into_iter().flat_map(|claim| claim.clashes.keys());
            let others: Vec<_> =
                others.map(|other| format!("although job {other} has some of its payments")).collect();
            job.record(Step::Decided(Decision::now(action, others.join(", "))))?;
            catalog.uphold(&job.id, action == Action::Accept)
        })
    }

    fn resume(&self, mut job: Job, action: Action, verdict: Fate) -> Result<Summary> {
        let (ours, attempt) = (&self.resources, job.attempt());
        let resources = Resources {
            memory: ours.memory.or(attempt.resources.memory),
            disk: ours.disk.or(attempt.resources.disk),
            threads: ours.threads.or(attempt.resources.threads),
            state_dir: Some(self.state.root.clone()),
            work_dir: ours.work_dir.clone().or(attempt.work_dir.parent().map(PathBuf::from)),
        };
        let host =
            Host::new(&self.state.disk, resources, self.budget, self.monitor.clone(), attempt.overwrite)?;
        // Only a job that has asked for a verdict gets one: a retry by habit must not publish twice.
        let verdict = (job.is_doubted() || verdict == Fate::Arrived).then_some(verdict);
        let detail = match (&verdict, fate(&self.state.disk, &job)?) {
            (Some(Fate::Arrived), Fate::Unknown) => format!("document {} has left", job.published() + 1),
            (Some(_), Fate::Unknown) => format!("document {} has not left", job.published() + 1),
            _ => String::new(),
        };
        recover(&host, &mut job, verdict)?;
        super::run::record_resumption(&host, &mut job, Step::Decided(Decision::now(action, detail)))?;
        let (command, key) = (job.start().command.clone(), key_of(&job.id).to_owned());
        super::run::proceed(&host, &command, &key, Some(job), None)
    }

    /// Records that the job's document was never sent, so that its payments may be built again.
    /// A published document stays where it is: remove it before an uploader finds it.
    pub fn void(&self, id: &str) -> Result<JobInfo> {
        let is_claimed = self.state.claim(id)?.is_some();
        if !is_claimed {
            self.state.known_id(id)?;
        }
        let before = self.describe(id, None)?;
        let is_readable = before.as_ref().is_some_and(|info| info.started_at.is_some());
        let release = |catalog: &mut Catalog| {
            let claim = catalog.claim_mut(id)?.cloned();
            check_untaken(claim.as_ref())?;
            if is_readable {
                record_void(&self.state, id, catalog, String::new())?;
            }
            catalog.release(id)?;
            Ok(claim.filter(|claim| !claim.released).map_or(0, |claim| claim.undecided()))
        };
        let undecided = match self.state.ledger.update(release) {
            Err(error) if error.cause().is_full_disk() && self.drop_work(id)? => {
                self.state.ledger.update(release)
            }
            result => result,
        }?;
        if undecided > 0 {
            self.monitor.note(&format!(
                "this frees {} that the bank has had and may still pay: build them again only if it will not pay them",
                Count(undecided, "payment")
            ));
        }
        if is_readable {
            return self.show(id);
        }
        // Nothing can be added to a damaged journal, so the job goes.
        self.state.disk.remove_dir(&self.state.job_dir(id))?;
        before.map(|info| JobInfo { state: State::Void, trouble: None, ..info }).ok_or_else(|| {
            Error::usage(format!("job {id} has no journal; the ledger has released its payments"))
        })
    }

    /// Removes the files of a job that never had a whole document, and returns whether it is such a job.
    /// They may be what leaves no room to record that it is void.
    fn drop_work(&self, id: &str) -> Result<bool> {
        let _lock = self.lock(id)?;
        let job = self.state.job(id)?;
        if !job.is_unfinished() || job.seals().next().is_some() {
            return Ok(false);
        }
        self.state.check_whole(&job)?;
        self.state.tidy(&job, None).map(|()| true)
    }

    fn lock(&self, id: &str) -> Result<crate::storage::Lock> {
        self.state.known_id(id)?;
        self.state.lock(key_of(id))
    }
}
