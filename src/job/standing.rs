//! Where a job stands, by its journal and the ledger together.

use std::collections::{BTreeMap, BTreeSet};

use super::Summary;
use super::build::Host;
use super::history::{Job, Sealed};
use super::state::{Condition, State};
use crate::error::{Count, Error, Result};
use crate::ledger::{Catalog, Claim, Claims, Counts, Status};
use crate::storage::Disk;

pub(super) fn state_of(job: &Job, claim: Option<&Claim>) -> Condition {
    let (journal, id) = (job.condition(), &job.id);
    let is_void = journal.state == State::Void;
    match claim {
        Some(claim) if !claim.clashes.is_empty() => State::NeedsReview.because(describe_clashes(claim)),
        Some(claim) if is_void && claim.is_with_bank() => {
            answered_state(claim.counts()).because("it was made void, but the bank has payments of it")
        }
        Some(claim) if !is_void && job.is_done() => {
            let counts = claim.counts();
            let trouble = (counts[Status::Held] > 0).then(|| {
                format!(
                    "the bank has rejected {} as duplicates, so an earlier copy may have been paid. \
                     If so, run `paysort jobs accept {id}`; if not, build again with --allow-repeats.",
                    Count(counts[Status::Held], "payment")
                )
            });
            Condition { state: answered_state(counts), trouble }
        }
        _ => journal,
    }
}

fn answered_state(counts: Counts) -> State {
    match counts[Status::Rejected] + counts[Status::Held] {
        _ if counts[Status::Unknown] + counts[Status::Pending] > 0 => State::Generated,
        0 => State::Confirmed,
        refused if refused == counts.total() => State::Rejected,
        _ => State::PartlyRejected,
    }
}

/// A count for each status. A job with no claim has only its state to go by.
pub(super) fn statuses_of(claim: Option<&Claim>, state: State, payments: u64) -> BTreeMap<String, u64> {
    let of_all = if state == State::Confirmed { Status::Accepted } else { Status::Unknown };
    claim.map_or(Counts::of(of_all, payments), Claim::counts).by_name()
}

fn describe_clashes(claim: &Claim) -> String {
    let others =
        claim.clashes.iter().map(|(job, &count)| format!("{} with job {job}", Count(count, "payment")));
    format!(
        "it shares {}: what was freed and built again has turned out to be with the bank",
        others.collect::<Vec<_>>().join(", ")
    )
}

/// Fails if one of these jobs shares payments with another, and nobody has decided on that.
pub(super) fn check_unclashed<'a>(claims: impl IntoIterator<Item = &'a Claim>) -> Result<()> {
    let claims = claims.into_iter().filter(|claim| !claim.clashes.is_empty());
    let lines: Vec<_> =
        claims.map(|claim| format!("job {} needs review: {}", claim.job, describe_clashes(claim))).collect();
    if lines.is_empty() {
        return Ok(());
    }
    Err(Error::decision(lines.join("\n")).and(
        "These may be paid twice. Stop the newer document if you still can. Then:\n\
         - it was never sent: run `paysort jobs void JOB` for its job\n\
         - both were sent: ask the bank to recall one payment, and run `paysort jobs accept JOB` for each job",
    ))
}

/// Fails unless the payments that a job holds can be left to it.
pub(super) fn check_reliable(job: &Job, claim: &Claim) -> Result<()> {
    let id = &job.id;
    let cure = match job.state() {
        State::Void if !claim.is_with_bank() => format!("Finish giving it up with `paysort jobs void {id}`"),
        _ if job.is_unfinished() => {
            format!("Finish it with `paysort jobs retry {id}`, or give it up with `paysort jobs void {id}`")
        }
        _ => return Ok(()),
    };
    Err(Error::decision(format!(
        "nothing is published: job {id} is interrupted, so the payments that it holds may never be paid, \
         and cannot be skipped. {cure}. Then run this command again."
    )))
}

/// Who gives up an unfinished job thinks of the parts that are missing, not of those that have left.
fn check_parts_in_place(disk: &Disk, job: &Job) -> Result<()> {
    let Some(sealed) = job.seals().last().filter(|_| job.is_unfinished()) else { return Ok(()) };
    for (file, extent) in sealed.documents().take(job.published()) {
        if !disk.holds(&file.path, extent)? {
            let (id, path) = (&job.id, file.path.display());
            return Err(Error::decision(format!(
                "job {id} cannot be void: it has published {path}, which is no longer in place and may be with the bank. \
                 Finish the job with `paysort jobs retry {id}`. If no part was ever sent, put the published ones back first."
            )));
        }
    }
    Ok(())
}

pub(super) fn check_voidable(disk: &Disk, job: &Job, claim: Option<&Claim>) -> Result<()> {
    check_parts_in_place(disk, job)?;
    match claim {
        None if job.state() == State::Confirmed => Err(taken(&job.id)),
        _ => check_untaken(claim),
    }
}

pub(super) fn check_untaken(claim: Option<&Claim>) -> Result<()> {
    claim.filter(|claim| claim.is_taken()).map_or(Ok(()), |claim| Err(taken(&claim.job)))
}

fn taken(job: &str) -> Error {
    Error::decision(format!(
        "the bank has taken payments of job {job}, so it cannot be void. Its rejected payments are free already; \
         to pay the others again, build with --allow-repeats."
    ))
}

/// The warning for a claim with a message id that the bank may have had already.
pub(super) fn reused_message_id(claim: &Claim, catalog: &Catalog) -> Result<Option<String>> {
    let ours: BTreeSet<_> = claim.messages.iter().map(|message| message.id.as_bytes()).collect();
    let others = catalog.live_claims([Some(&claim.job), None]);
    for other in others.select(|text| text.may_have_message(|id| ours.contains(id))) {
        let Claim { job, messages, .. } = other?;
        if let Some(id) = messages.iter().map(|message| &message.id).find(|id| ours.contains(id.as_bytes())) {
            return Ok(Some(format!(
                "job {job} has the message id {id} too, and a bank rejects one that it has had"
            )));
        }
    }
    Ok(None)
}

/// The warning for a job that has skipped payments which their holders may have freed since.
pub(super) fn freed_skips(sealed: &Sealed, others: Claims) -> Result<Option<String>> {
    let jobs = others.freed_since(&sealed.skipped_for)?;
    Ok((!jobs.is_empty()).then(|| {
        format!(
            "job {} may no longer hold all that was skipped for it. To pay what is free, build the same rows with \
             --skip-repeats and another -o",
            jobs.join(" or ")
        )
    }))
}

/// The summary of a job that was done before, with what the ledger has to say of it now.
pub(super) fn recalled(host: &Host, sealed: &Sealed, mut summary: Summary) -> Result<Summary> {
    if !sealed.skipped_for.is_empty() {
        let warning = freed_skips(sealed, host.state.ledger.catalog()?.live_claims([None; 2]))?;
        summary.warnings.extend(warning.inspect(|warning| host.monitor.note(warning)));
    }
    Ok(Summary { already_done: true, ..summary })
}
