//! What `--replace` asks of the job that it makes void. A wrong id there would free payments that are
//! with the bank, or destroy a document that nothing takes the place of.

use super::standing::check_voidable;
use super::state_dir::StateDir;
use crate::error::{Count, Error, Result};
use crate::ledger::{Catalog, Claim, Index, Status};
use crate::pipeline::Pipeline;
use crate::settings::{Format, Settings};

/// The claim of the job that is replaced, if it still holds any payment.
fn at_stake(claim: Option<Claim>) -> Option<Claim> {
    claim.filter(|claim| claim.freed() < claim.payments())
}

/// The job must never have been sent, or the bank must have rejected all of it.
pub(super) fn check_unsent(state: &StateDir, settings: &Settings, catalog: &Catalog) -> Result<()> {
    let Some(id) = &settings.replace else { return Ok(()) };
    let claim = catalog.claim(id)?;
    check_voidable(&state.disk, &state.job(id)?, claim.as_ref())?;
    match at_stake(claim) {
        Some(claim) if !claim.answers.messages.is_empty() => {
            let open = Count(claim.payments() - claim.counts()[Status::Rejected], "payment");
            Err(Error::decision(format!(
                "job {id} was sent, so it cannot be replaced: the bank has answered it, and may still pay {open} of it. \
                 Its rejected payments can be built again without --replace. \
                 If the bank has told you that it will pay none, run `paysort jobs void {id}` first."
            )))
        }
        Some(_) if settings.format == Format::Xml => Err(unrelated(id)),
        _ => Ok(()),
    }
}

/// A correction has at least one payment of the job that it corrects. `indexes` are the correction's.
pub(super) fn check_related(
    settings: &Settings,
    catalog: &Catalog,
    pipeline: &Pipeline,
    indexes: &[Index],
) -> Result<()> {
    let Some(id) = &settings.replace else { return Ok(()) };
    let Some(old) = at_stake(catalog.claim(id)?) else { return Ok(()) };
    let shared = pipeline.screen_against(Catalog::of(vec![old]).live_claims([None; 2]), indexes)?.held;
    if shared.is_empty() { Err(unrelated(id)) } else { Ok(()) }
}

fn unrelated(id: &str) -> Error {
    Error::decision(format!(
        "nothing is published: job {id} shares no payment with this one, so it may be the wrong job to replace. \
         If it is the right one and was never sent, run `paysort jobs void {id}`, and then this command again."
    ))
}
