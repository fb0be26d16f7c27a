//! One run of a command: finds the job that it belongs to, or starts one.

use super::build::Host;
use super::command::Command;
use super::drive::drive;
use super::history::{Job, Start, Step};
use super::outputs::{check_rejects_name, displaced};
use super::publish::{is_surely_unpublished, recover};
use super::state::State;
use super::state_dir::key_of;
use super::workshop::{Bound, Workshop};
use super::{Input, Summary, operate, replace, standing};
use crate::document::Form;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::pipeline::{Checkpoint, Mark, asks_to_split};
use crate::sort::Spill;

/// Takes the command's lock and runs it.
pub(super) fn build(host: &Host, command: &Command, inputs: Vec<Input>) -> Result<Summary> {
    let (state, key) = (&host.state, command.key(&host.state.root));
    state.create()?;
    let _lock = state.lock(&key)?;
    let mut latest = state.latest(&key)?;
    if let Some(job) = latest.as_ref().filter(|job| command.once && !job.is_unfinished()) {
        return super::once::recall(host, job);
    }
    if let Some(job) = latest.as_mut().filter(|job| job.is_unfinished()) {
        // A watcher counts the failures itself.
        if job.state() == State::NeedsReview && !job.is_doubted() && !command.once {
            return Err(job.review_error());
        }
        recover(host, job, None)?;
    }
    proceed(host, command, &key, latest, Some(inputs))
}

/// Goes on from the command's latest job, which is locked and recovered. Without `inputs`, it reads the
/// files and the copies of an earlier run.
pub(super) fn proceed(
    host: &Host,
    command: &Command,
    key: &str,
    latest: Option<Job>,
    inputs: Option<Vec<Input>>,
) -> Result<Summary> {
    let (state, work_dir) = (&host.state, host.state.work_dir(&host.resources, key)?);
    let earlier = latest.as_ref().filter(|job| job.is_unfinished()).map(Job::attempt);
    let is_retry = inputs.is_none();
    let result = Workshop::new(host, command, work_dir.clone(), inputs, earlier)
        .and_then(|workshop| resume_or_start(&workshop, key, latest, is_retry));
    let may_resume = || state.latest(key).map_or(true, |job| job.is_some_and(|job| job.is_unfinished()));
    if result.is_ok() || !may_resume() {
        // Whatever stays behind is litter that `jobs clean` finds.
        let _ = state.disk.remove_dir(&work_dir);
    }
    result
}

fn resume_or_start(workshop: &Workshop, key: &str, latest: Option<Job>, is_retry: bool) -> Result<Summary> {
    let after = latest.as_ref().map(|job| job.id.clone());
    let start = || start(workshop, key, after.as_deref());
    let resumed = latest.and_then(|job| go_on(workshop, job, is_retry).transpose());
    let mut result = resumed.unwrap_or_else(start);
    // A job that was outrun has left no trace, and the next one sees the ledger as it is now.
    while let Err(error) = &result
        && error.cause() == Cause::Outrun
    {
        workshop.host.monitor.note(&format!("{}; starting over, as a new job", error.message()));
        result = start();
    }
    result
}

/// `after` is the id of the command's latest job.
fn start(workshop: &Workshop, key: &str, after: Option<&str>) -> Result<Summary> {
    let Workshop { host, command, .. } = *workshop;
    let header = command.header()?;
    let form = Form::new(&command.settings, header.today()?)?;
    let inputs = workshop.bind(&form)?;
    let catalog = workshop.catalog(&form)?;
    if command.settings.replace.is_some() {
        replace::check_unsent(&host.state, &command.settings, &host.state.catalog()?)?;
    }
    displaced(host, command, asks_to_split(&command.settings).then_some(1))?;
    check_rejects_name(host, command)?;
    let start = Start {
        command: command.clone(),
        header: header.clone(),
        rules: form.fingerprint(),
        attempt: workshop.attempt(),
    };
    let job = host.state.create_job(key, after, start, &catalog)?;
    drive(workshop, job, Bound { form: &form, header: &header, inputs: Ok(&inputs) }, &catalog, None)
}

/// Resumes a job, or finds it finished. `None` if the command needs a new one.
fn go_on(workshop: &Workshop, mut job: Job, is_retry: bool) -> Result<Option<Summary>> {
    let Workshop { host, command, .. } = *workshop;
    let (state, work_dir) = (&host.state, Some(workshop.spill.dir()));
    if job.state() == State::Void {
        return operate::finish_void(state, &job, work_dir).map(|()| None);
    }
    if job.is_done() {
        state.tidy(&job, work_dir)?;
        if !is_in_place(host, &job)? {
            return Ok(None);
        }
    }

    let header = job.start().header.clone();
    let form = Form::new(&command.settings, header.today()?)?;
    let gone = workshop.find_gone()?;
    let inputs = gone.clone().map_or_else(|| workshop.bind(&form), Err);
    let bound = Bound { form: &form, header: &header, inputs: inputs.as_ref() };
    // A seal outdates the checkpoints before it.
    let (checkpoint, seen) = match job.seals().last() {
        Some(sealed) => (None, Some(sealed.read.clone())),
        None => {
            let on_damage = |damage: &str| host.monitor.note(&format!("{damage}; starting over"));
            let checkpoint = Checkpoint::latest(&state.disk, &job.dir, on_damage)?;
            let seen = checkpoint.as_ref().map(|checkpoint| checkpoint.progress.read.clone());
            (checkpoint, seen)
        }
    };
    let is_same =
        form.fingerprint() == job.start().rules && (gone.is_some() || is_unchanged(host, bound, seen)?);

    if let Some(sealed) = job.sealed().filter(|_| job.is_done()) {
        let claim = workshop.catalog(&form)?.claim(&job.id)?;
        standing::check_unclashed(&claim)?;
        let state = Some(standing::state_of(&job, claim.as_ref()).state);
        return is_same
            .then(|| standing::recalled(host, sealed, Summary { state, ..sealed.resumed_summary() }))
            .transpose();
    }
    if !is_same && is_surely_unpublished(&state.disk, &job)? {
        let id = &job.id;
        host.monitor
            .note(&format!("the input or the rules have changed since job {id} began; starting over"));
        return state.discard(job).map(|()| None);
    }
    if !is_same && job.sealed().is_none() {
        return Err(Error::decision(format!(
            "job {} has published a part, and its input has changed: put the old input back to finish it",
            job.id
        )));
    }
    let finishes_only = is_retry || command.once;
    if !is_same && !finishes_only && job.sealed().is_some_and(|sealed| job.published() < sealed.extents.len())
    {
        let id = &job.id;
        return Err(Error::decision(format!(
            "the input or the rules have changed since job {id} published {}. Its other parts are as they were built, \
             without the change: to publish them so, run `paysort jobs retry {id}`.",
            job.published_parts().unwrap_or_default()
        )));
    }
    if *job.attempt() != workshop.attempt() {
        record_resumption(host, &mut job, Step::Resumed(workshop.attempt()))?;
    }
    let summary = drive(workshop, job, bound, &workshop.catalog(&form)?, checkpoint)?;
    // A job that has published all its parts is finished first, and then the changed input gets its own.
    Ok((is_same || finishes_only).then_some(summary))
}

/// Records a step that a resumed job starts with. If its own work files have filled the disk and it is now
/// to keep them elsewhere or smaller, they make way for the record: the input gives them again.
pub(super) fn record_resumption(host: &Host, job: &mut Job, step: Step) -> Result<()> {
    let Err(error) = job.record(step.clone()) else { return Ok(()) };
    let (earlier, work_dir) = (job.attempt(), host.state.work_dir(&host.resources, key_of(&job.id))?);
    let gives_way = earlier.work_dir != work_dir || earlier.resources.disk != host.resources.disk;
    let has_inputs =
        job.start().command.inputs.iter().flat_map(|input| &input.path).all(|path| path.exists());
    if !(error.cause().is_full_disk() && gives_way && has_inputs) {
        return Err(error);
    }
    host.monitor.note("the disk is full; removing this job's work files to make room");
    let labels = [host.budget.sort.label, host.budget.verdicts.label];
    Spill::new(&host.state.disk, earlier.work_dir.clone(), None).keep_only(&labels, [])?;
    let cure = format!("To give the job up instead, run `paysort jobs void {}`.", job.id);
    job.record(step).map_err(|error| if error.cause().is_full_disk() { error.and(cure) } else { error })
}

/// Whether the inputs still hold what the job has `seen` of them.
fn is_unchanged(host: &Host, Bound { inputs, .. }: Bound, seen: Option<Mark>) -> Result<bool> {
    match inputs {
        Ok(inputs) => seen.map_or(Ok(true), |seen| inputs.still_reach(&seen, &host.pool, &host.monitor)),
        Err(error) if error.kind() == ErrorKind::Machine => Err(error.clone()),
        Err(_) => Ok(false),
    }
}

fn is_in_place(host: &Host, job: &Job) -> Result<bool> {
    let (Some(sealed), disk) = (job.sealed(), &host.state.disk) else { return Ok(false) };
    for (file, extent) in sealed.documents() {
        if !disk.holds(&file.path, extent)? {
            return Ok(false);
        }
    }
    Ok(true)
}
