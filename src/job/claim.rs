//! Enters a sealed job's payments in the ledger, before any of them can leave.

use std::collections::{BTreeMap, HashMap};

use super::build::Host;
use super::history::{Job, Step};
use super::state::{Action, Decision};
use super::{operate, replace, standing};
use crate::error::{Cause, Count, Error, ErrorKind, Result};
use crate::ledger::{Claim, ClaimedMessage};
use crate::pipeline::Pipeline;
use crate::settings::{Repeats, Settings};

/// Claims that came or changed since those `screened` are screened under the ledger's lock, so of two
/// racing jobs the second sees the first.
pub(super) fn claim(
    Host { state, monitor, .. }: &Host,
    settings: &Settings,
    job: &mut Job,
    pipeline: &Pipeline,
    screened: &[&Claim],
) -> Result<()> {
    let id = job.id.clone();
    let sealed = job.sealed().expect("only a sealed job claims").clone();
    let has_left = job.intent().is_some() || job.published() > 0;
    let screened: HashMap<_, _> = screened.iter().map(|&claim| (&claim.job, claim)).collect();
    state.ledger.update(|catalog| {
        let mut unseen = catalog.live_claims(&[Some(&id), settings.replace.as_deref()]);
        let is_unseen = |claim: &&Claim| screened.get(&claim.job) != Some(claim);
        // How often a rejected payment may be built again depends on all claims together.
        if !unseen.iter().copied().filter(is_unseen).any(|claim| claim.freed() > 0) {
            unseen.retain(is_unseen);
        }
        standing::check_unclashed([id.as_str()], catalog)?;
        if let Some(own) = catalog.claim(&id).filter(|_| has_left) {
            // Others have been screened against it since.
            unseen.clear();
            if own.indexes == sealed.indexes {
                return Ok(());
            }
        }
        let repeats = pipeline.screen_against(&unseen, &sealed.indexes)?;
        if !repeats.held.is_empty() && settings.repeats != Repeats::Allow {
            return Err(pipeline.report_held(&repeats));
        }
        if let Some(usage) =
            sealed.usage.as_ref().filter(|_| unseen.iter().any(|claim| claim.usage.is_some()))
        {
            let earlier = catalog.live_claims(&[Some(&id), settings.replace.as_deref()]);
            if !state.ledger.admits(usage, &earlier)? {
                let message = "another job has just used the same limits";
                return Err(Error::new(ErrorKind::Data, Cause::Outrun, message));
            }
        }
        allowed_repeats(&repeats.held).map(|decision| job.record(Step::Decided(decision))).transpose()?;
        if let Some(replaced) = &settings.replace {
            replace::check_unsent(state, settings, catalog)?;
            replace::check_related(settings, catalog, pipeline, &sealed.indexes)?;
            operate::record_void(state, replaced, catalog, format!("replaced by job {id}"))?;
            catalog.release(replaced);
        }
        let messages = sealed
            .summary
            .files
            .iter()
            .map(|file| ClaimedMessage { id: file.message_id.clone(), payments: file.payments });
        let mut claim = Claim::new(id.clone(), messages.collect(), sealed.indexes.clone());
        claim.usage.clone_from(&sealed.usage);
        claim.repeat_days = settings.repeat_days();
        if let Some(warning) = standing::reused_message_id(&claim, catalog) {
            monitor.note(&warning);
        }
        catalog.enter(claim);
        Ok(())
    })
}

pub(super) fn allowed_repeats(held: &BTreeMap<String, u64>) -> Option<Decision> {
    let jobs: Vec<_> =
        held.iter().map(|(job, &count)| format!("{} of job {job}", Count(count, "payment"))).collect();
    (!jobs.is_empty()).then(|| Decision::now(Action::AllowRepeats, jobs.join(", ")))
}
