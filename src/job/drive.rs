//! Takes a job from where it stands to its end: make and seal, claim, publish.

use super::claim::claim;
use super::history::{Job, Step};
use super::outputs::publish_rejects;
use super::publish::{is_surely_unpublished, publish};
use super::seal::seal;
use super::state::State;
use super::state_dir::StateDir;
use super::workshop::{Bound, Workshop};
use super::{Summary, operate};
use crate::error::{Advice, Cause, Error, ErrorKind, Result};
use crate::ledger::Catalog;
use crate::pipeline::{Checkpoint, Made, Pipeline, Target, Tools};
use crate::storage::Background;

/// Runs the job, and records how it ended.
pub(super) fn drive(
    workshop: &Workshop,
    mut job: Job,
    bound: Bound,
    catalog: &Catalog,
    checkpoint: Option<Checkpoint>,
) -> Result<Summary> {
    let Workshop { host, command, .. } = *workshop;
    let (state, settings) = (&host.state, &command.settings);
    let target = Target {
        job_dir: Some(job.dir.clone()),
        output: command.output.clone(),
        job: job.id.clone(),
        rejects: settings.rejects.as_ref().map(|path| Target::stage(path, &job.id, "rejects")),
        index_dir: state.ledger.dir().into(),
        // A claim may still name the index of an earlier seal.
        index_name: index_name(&job, job.seals().count()),
    };
    let background = Background::new(host.budget.background);
    let earlier = catalog.live_claims([Some(&target.job), settings.replace.as_deref()]);
    let mut pipeline = workshop.pipeline(bound, &target, &background, earlier);
    let result = advance(workshop, &mut job, &mut pipeline, checkpoint);
    let _ = background.wait();
    match result {
        Ok(summary) => {
            // The job is done, whatever stays behind.
            let _ = state.tidy(&job, Some(workshop.spill.dir()));
            Ok(summary)
        }
        Err(error) if error.kind() == ErrorKind::Machine => {
            Err(record_failure(&mut job, error, pipeline.progress.measure()))
        }
        Err(error) => give_up(state, job).and(Err(error)),
    }
}

fn index_name(job: &Job, seal: usize) -> String {
    format!("{}.{seal}.index", job.id)
}

fn advance(
    workshop: &Workshop,
    job: &mut Job,
    pipeline: &mut Pipeline,
    checkpoint: Option<Checkpoint>,
) -> Result<Summary> {
    let Workshop { host, command, .. } = *workshop;
    let Tools { form, inputs, target, earlier, .. } = pipeline.tools;
    // Which claims an earlier run has screened against is not known.
    let (mut summary, screened) = match job.sealed() {
        Some(sealed) => {
            pipeline.progress.counted_off = sealed.counted_off;
            pipeline.progress.resends.clone_from(&sealed.resends);
            (sealed.resumed_summary(), None)
        }
        None => {
            checkpoint.map(|checkpoint| pipeline.resume(checkpoint)).transpose()?;
            let made = make(workshop, pipeline, inputs.is_ok())?;
            let summary = Summary::of(pipeline, &made, inputs.ok());
            (seal(workshop, job, pipeline, target, made, summary)?, Some(&earlier))
        }
    };
    if form.is_payments() {
        // The rejects' ids go before the claim, whose sync of the folder keeps them from coming back.
        for seal in (0..job.seals().count()).filter(|_| target.rejects.is_some()) {
            host.state
                .disk
                .remove(&target.index_dir.join(Target::rejected_ids_name(&index_name(job, seal))))?;
        }
        summary.warnings.extend(claim(workshop, job, pipeline, screened)?);
    } else if let Some(id) = &command.settings.replace {
        let detail = format!("replaced by job {}", job.id);
        host.state.ledger.update(|catalog| {
            operate::record_void(&host.state, id, catalog, detail)?;
            catalog.release(id)
        })?;
    }
    publish_rejects(host, command, target)?;
    publish(host, job)?;
    summary.warnings.iter().for_each(|warning| host.monitor.note(warning));
    Ok(Summary { state: Some(job.state()), ..summary })
}

/// Runs the pipeline, and makes sure that what it has read was the input.
fn make(workshop: &Workshop, pipeline: &mut Pipeline, reads_inputs: bool) -> Result<Made> {
    let made = pipeline.run();
    // A flipped bit in a copy can pass for good data or for bad.
    if reads_inputs
        && workshop.has_copies()
        && let Some(damage) = workshop.find_gone()?
    {
        pipeline.start_over()?;
        return Err(damage);
    }
    let made = made?;
    workshop.host.gate.iter().try_for_each(|gate| gate())?;
    Ok(made)
}

/// Running the job again would not help, so it goes, unless it may have published.
fn give_up(state: &StateDir, job: Job) -> Result<()> {
    if is_surely_unpublished(&state.disk, &job).unwrap_or(false) { state.discard(job) } else { Ok(()) }
}

/// Returns the error with the way to go on.
fn record_failure(job: &mut Job, error: Error, progress: u64) -> Error {
    if error.cause() != Cause::Stopped {
        // On a full disk this fails too, and the job stays as it is.
        let _ = job.record(Step::Failed { message: error.message().into(), progress });
    }
    let id = &job.id;
    let line = match job.state() {
        State::NeedsReview => format!(
            "That is the third failure with no progress. Mend the cause, then run `paysort jobs retry {id}`."
        ),
        _ => format!("The same command resumes job {id}."),
    };
    error.advising(Advice::Resume, &format!("\n{line}"))
}
