//! Enters a sealed job's payments in the ledger, before any of them can leave.

use std::collections::BTreeMap;

use super::build::Host;
use super::history::{Job, Step};
use super::publish::is_surely_unpublished;
use super::state::{Action, Decision};
use super::workshop::Workshop;
use super::{operate, replace, standing};
use crate::error::{Cause, Count, Error, ErrorKind, Result};
use crate::ledger::{Claim, ClaimedMessage, Claims, Findings};
use crate::pipeline::{FREED_SKIPS, Pipeline};
use crate::settings::Repeats;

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
    workshop: &Workshop,
    job: &mut Job,
    pipeline: &Pipeline,
    screened: Option<&Claims>,
) -> Result<Option<String>> {
    let (Host { state, monitor, .. }, settings, id) =
        (workshop.host, &workshop.command.settings, job.id.clone());
    let sealed = job.sealed().expect("only a sealed job claims").clone();
    let has_left = job.intent().is_some() || job.published() > 0;
    state.ledger.update(|catalog| {
        let own = catalog.claim_mut(&id)?.cloned();
        standing::check_unclashed(&own)?;
        let earlier = catalog.live_claims([Some(&id), settings.replace.as_deref()]);
        // A payment that was skipped and has been freed since is paid by nobody, so the job starts again. But a
        // new start can fail, and must not take the only copy of an input along.
        let warning = standing::freed_skips(&sealed, earlier)?;
        if warning.is_some()
            && pipeline.tools.inputs.is_ok()
            && !workshop.has_copies()
            && is_surely_unpublished(&state.disk, job)?
        {
            return Err(Error::new(ErrorKind::Data, Cause::Outrun, FREED_SKIPS));
        }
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
        claim.resends.clone_from(&sealed.resends);
        claim.repeat_days = settings.repeat_days();
        if let Some(warning) = standing::reused_message_id(&claim, catalog)? {
            monitor.note(&warning);
        }
        catalog.enter(claim).map(|()| warning)
    })
}

pub(super) fn allowed_repeats(held: &BTreeMap<String, u64>) -> Option<Decision> {
    let jobs: Vec<_> =
        held.iter().map(|(job, &count)| format!("{} of job {job}", Count(count, "payment"))).collect();
    (!jobs.is_empty()).then(|| Decision::now(Action::AllowRepeats, jobs.join(", ")))
}
