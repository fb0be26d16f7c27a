//! Enters a sealed job's payments in the ledger, before any of them can leave.

use std::collections::BTreeMap;

use super::build::Host;
use super::history::{Job, Sealed, Step};
use super::publish::is_surely_unpublished;
use super::state::{Action, Decision};
use super::{operate, replace, standing};
use crate::error::{Cause, Count, Error, ErrorKind, Result};
use crate::ledger::{Claim, ClaimedMessage, Claims, Findings};
use crate::pipeline::Pipeline;
use crate::settings::{Repeats, Settings};

/// What there is among the claims that a job has not been set against.
#[derive(Default)]
struct Unseen {
    has_claims: bool,
    has_freed: bool,
    has_usage: bool,
}

impl Unseen {
    fn of(unseen: Claims) -> Result<Self> {
        unseen.all().try_fold(Self::default(), |found, claim| {
            claim.map(|claim| Self {
                has_claims: true,
                has_freed: found.has_freed || claim.freed() > 0,
                has_usage: found.has_usage || claim.usage.is_some(),
            })
        })
    }
}

/// Claims that came or changed since those `screened` are screened under the ledger's lock, so of two
/// racing jobs the second sees the first. Returns a warning for the summary, if there is one.
pub(super) fn claim(
    Host { state, monitor, .. }: &Host,
    settings: &Settings,
    job: &mut Job,
    pipeline: &Pipeline,
    screened: Option<&Claims>,
) -> Result<Option<String>> {
    let id = job.id.clone();
    let sealed = job.sealed().expect("only a sealed job claims").clone();
    let has_left = job.intent().is_some() || job.published() > 0;
    state.ledger.update(|catalog| {
        let own = catalog.claim_mut(&id)?.cloned();
        standing::check_unclashed(&own)?;
        let earlier = catalog.live_claims([Some(&id), settings.replace.as_deref()]);
        let can_restart = || Ok(pipeline.tools.inputs.is_ok() && is_surely_unpublished(&state.disk, job)?);
        let warning = check_skips(&sealed, earlier, can_restart)?;
        // Once a document may have left, others have been screened against this job's claim.
        let standing_claim = own.filter(|_| has_left);
        if standing_claim.as_ref().is_some_and(|own| own.indexes == sealed.indexes) {
            return Ok(warning);
        }
        let unseen = screened.map_or(earlier, |screened| earlier.since(screened));
        let found = if standing_claim.is_some() { Unseen::default() } else { Unseen::of(unseen)? };
        let repeats = match found {
            Unseen { has_claims: false, .. } => Findings::default(),
            // How often a rejected payment may be built again depends on all claims together.
            Unseen { has_freed: true, .. } => pipeline.screen_against(earlier, &sealed.indexes)?,
            _ => pipeline.screen_against(unseen, &sealed.indexes)?,
        };
        if !repeats.held.is_empty() && settings.repeats != Repeats::Allow {
            return Err(pipeline.report_held(&repeats));
        }
        if let Some(usage) = sealed.usage.as_ref().filter(|_| found.has_usage || found.has_freed)
            && !state.ledger.admits(usage, earlier)?
        {
            let message = "another job has just used the same limits";
            return Err(Error::new(ErrorKind::Data, Cause::Outrun, message));
        }
        allowed_repeats(&repeats.held).map(|decision| job.record(Step::Decided(decision))).transpose()?;
        if let Some(replaced) = &settings.replace {
            replace::check_unsent(state, settings, catalog)?;
            replace::check_related(settings, catalog, pipeline, &sealed.indexes)?;
            operate::record_void(state, replaced, catalog, format!("replaced by job {id}"))?;
            catalog.release(replaced)?;
        }
        let messages = sealed
            .summary
            .files
            .iter()
            .map(|file| ClaimedMessage { id: file.message_id.clone(), payments: file.payments });
        let mut claim = Claim::new(id.clone(), messages.collect(), sealed.indexes.clone());
        claim.usage.clone_from(&sealed.usage);
        claim.repeat_days = settings.repeat_days();
        if let Some(warning) = standing::reused_message_id(&claim, catalog)? {
            monitor.note(&warning);
        }
        catalog.enter(claim).map(|()| warning)
    })
}

/// A payment that was skipped, and that its holder has freed since, is paid by nobody. So the job starts
/// again if it can. If not, its documents are still right, and the warning tells how to pay the rest.
fn check_skips(
    sealed: &Sealed,
    earlier: Claims,
    can_restart: impl FnOnce() -> Result<bool>,
) -> Result<Option<String>> {
    let jobs = earlier.freed_since(&sealed.skipped_for)?;
    if jobs.is_empty() {
        return Ok(None);
    }
    let message = format!("job {} may no longer hold all that was skipped for it", jobs.join(" or "));
    if can_restart()? {
        return Err(Error::new(ErrorKind::Data, Cause::Outrun, message));
    }
    Ok(Some(format!("{message}: to pay what is free, build the same rows again with --skip-repeats")))
}

pub(super) fn allowed_repeats(held: &BTreeMap<String, u64>) -> Option<Decision> {
    let jobs: Vec<_> =
        held.iter().map(|(job, &count)| format!("{} of job {job}", Count(count, "payment"))).collect();
    (!jobs.is_empty()).then(|| Decision::now(Action::AllowRepeats, jobs.join(", ")))
}
