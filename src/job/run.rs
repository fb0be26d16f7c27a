//! One run of a command: finds its job or starts one, and drives it to the end.

use std::path::PathBuf;
use std::sync::Arc;

use super::build::Host;
use super::command::Command;
use super::history::{Action, Attempt, Decision, Job, Sealed, Start, State, Step};
use super::outputs::{
    check_rejects_name, displaced, manifest_path, nothing_to_pay, part_path, publish_rejects,
};
use super::publish::{is_surely_unpublished, publish, recover};
use super::spool::Spool;
use super::{DocumentInfo, Input, Summary, operate};
use crate::document::Form;
use crate::error::{Cause, Count, Error, ErrorKind, Result};
use crate::ledger::{Catalog, Claim, ClaimedMessage};
use crate::pipeline::{
    Checkpoint, Header, Inputs, Made, Named, Opener, Pipeline, Target, Tools, asks_to_split,
};
use crate::settings::Repeats;
use crate::sort::Spill;
use crate::storage::{Background, Extent, parent};

/// A command with its work folder, and its inputs as files.
pub(super) struct Workshop<'a> {
    host: &'a Host,
    command: &'a Command,
    pub spill: Arc<Spill>,
    files: Vec<Named>,
    spools: Vec<Option<Extent>>,
}

/// A form, the header that gave it its "today", and the inputs bound to it.
type Bound<'a> = (&'a Form, &'a Header, Result<&'a Inputs<'a>, &'a Error>);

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
        if job.state().0 == State::NeedsReview && !job.is_doubted() && !command.once {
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
    let unfinished = latest.as_ref().filter(|job| job.is_unfinished());
    let result = Workshop::new(host, command, work_dir.clone(), inputs, unfinished.map(Job::attempt))
        .and_then(|workshop| {
            let resumed = latest.and_then(|job| workshop.go_on(job).transpose());
            // A job that was outrun has left no trace, and the next one counts the winner's payments.
            let is_outrun =
                |result: &Result<Summary>| result.as_ref().is_err_and(|error| error.cause() == Cause::Outrun);
            let mut results = resumed.into_iter().chain(std::iter::repeat_with(|| workshop.start(key)));
            results.find(|result| !is_outrun(result)).expect("there is no end of tries")
        });
    let may_resume = || state.latest(key).map_or(true, |job| job.is_some_and(|job| job.is_unfinished()));
    if result.is_ok() || !may_resume() {
        // Whatever stays behind is litter that `jobs clean` finds.
        let _ = state.disk.remove_dir(&work_dir);
    }
    result
}

impl<'a> Workshop<'a> {
    pub fn new(
        host: &'a Host,
        command: &'a Command,
        work_dir: PathBuf,
        inputs: Option<Vec<Input>>,
        earlier: Option<&Attempt>,
    ) -> Result<Self> {
        let disk = &host.state.disk;
        let spill = Arc::new(Spill::new(disk, work_dir, host.resources.disk.map(|size| size.0)));
        let copy = |dir: &std::path::Path, number| dir.join(Spool::name(number));
        let mut spools =
            earlier.map_or_else(|| vec![None; command.inputs.len()], |attempt| attempt.spools.clone());
        if let Some(earlier) = earlier.filter(|earlier| earlier.work_dir != spill.dir()) {
            for number in 0..spools.len() {
                if disk.exists(&copy(&earlier.work_dir, number))? {
                    disk.create_dirs(spill.dir())?;
                    disk.move_file(&copy(&earlier.work_dir, number), &copy(spill.dir(), number))?;
                }
            }
        }
        let spool = Spool { disk, spill: &spill, monitor: &host.monitor };
        for (number, input) in inputs.into_iter().flatten().enumerate() {
            spools[number] = input.spool(number, spools[number], &spool)?;
        }
        let files = command.inputs.iter().enumerate().map(|(number, origin)| Named {
            name: origin.name.clone(),
            path: origin.path.clone().unwrap_or_else(|| copy(spill.dir(), number)),
        });
        Ok(Self { host, command, files: files.collect(), spill, spools })
    }

    pub fn bind<'f>(&'f self, form: &'f Form) -> Result<Inputs<'f>> {
        let opener = Opener {
            form,
            settings: &self.command.settings,
            budget: self.host.budget,
            scratch: self.spill.dir().into(),
        };
        self.host.pool.install(|| Inputs::bind(&self.files, opener))
    }

    pub fn pipeline<'p>(
        &'p self,
        (form, header, inputs): Bound<'p>,
        target: &'p Target,
        background: &'p Background,
        earlier: &'p [&'p Claim],
    ) -> Pipeline<'p> {
        let (Host { state, pool, monitor, budget, .. }, settings) = (self.host, &self.command.settings);
        let (disk, ledger) = (&state.disk, &state.ledger);
        let tools = Tools {
            disk,
            pool,
            background,
            monitor,
            settings,
            form,
            header,
            target,
            inputs,
            ledger,
            earlier,
        };
        let budget =
            budget.without(if inputs.is_ok_and(Inputs::are_plain) { 0 } else { budget.source_bytes });
        Pipeline::new(tools, budget, self.spill.clone())
    }

    fn attempt(&self) -> Attempt {
        let Host { resources, overwrite, .. } = self.host;
        Attempt {
            resources: resources.clone(),
            overwrite: *overwrite,
            work_dir: self.spill.dir().into(),
            spools: self.spools.clone(),
        }
    }

    /// The ledger as it is now; an empty one for generic XML.
    fn catalog(&self, form: &Form) -> Result<Catalog> {
        if form.is_payments() { self.host.state.ledger.catalog() } else { Ok(Catalog::default()) }
    }

    fn start(&self, key: &str) -> Result<Summary> {
        let (command, header) = (self.command, self.command.header()?);
        let form = Form::new(&command.settings, header.today()?)?;
        let inputs = self.bind(&form)?;
        let catalog = self.catalog(&form)?;
        if let Some(id) = &command.settings.replace {
            operate::check_voidable(&self.host.state.job(id)?, &catalog)?;
        }
        displaced(self.host, command, asks_to_split(&command.settings).then_some(1))?;
        check_rejects_name(self.host, command)?;
        let start = Start {
            command: command.clone(),
            header: header.clone(),
            rules: form.fingerprint(),
            attempt: self.attempt(),
        };
        let job = self.host.state.create_job(key, start, |id| catalog.claim(id).is_some())?;
        self.drive(job, (&form, &header, Ok(&inputs)), &catalog, None)
    }

    /// Resumes a job, or finds it finished. `None` if the command needs a new one.
    fn go_on(&self, mut job: Job) -> Result<Option<Summary>> {
        let (Host { state, monitor, pool, .. }, disk) = (self.host, &self.host.state.disk);
        if job.state().0 == State::Void {
            return operate::finish_void(state, &job, Some(self.spill.dir())).map(|()| None);
        }
        if job.is_done() && !self.is_in_place(&job)? {
            return state.tidy(&job, Some(self.spill.dir())).map(|()| None);
        }
        let header = job.start().header.clone();
        let form = Form::new(&self.command.settings, header.today()?)?;
        let checkpoint =
            Checkpoint::latest(disk, &job.dir, |damage| monitor.note(&format!("{damage}; starting over")))?;
        let gone = self.find_gone()?;
        let inputs = gone.clone().map_or_else(|| self.bind(&form), Err);
        let seen = job
            .seals()
            .last()
            .map(|sealed| &sealed.read)
            .or(checkpoint.as_ref().map(|saved| &saved.progress.read));
        let is_same = form.fingerprint() == job.start().rules
            && match &inputs {
                Ok(inputs) => seen.map_or(Ok(true), |seen| inputs.still_reach(seen, pool, monitor))?,
                Err(_) if gone.is_some() => true,
                Err(error) if error.kind() == ErrorKind::Machine => return Err(error.clone()),
                Err(_) => false,
            };

        if job.is_done() {
            // The last run may have ended before its last record was safe.
            disk.open(&job.dir.join(Job::JOURNAL), crate::storage::Access::Read)?.sync()?;
            state.tidy(&job, Some(self.spill.dir()))?;
            let state = operate::state_of(&job, &self.catalog(&form)?).0;
            let summary = job.sealed().filter(|_| is_same).map(|sealed| sealed.summary.clone());
            return Ok(summary.map(|summary| Summary {
                state: Some(state),
                already_done: true,
                resumed_rows: summary.rows,
                passes: 0,
                ..summary
            }));
        }
        if !is_same && is_surely_unpublished(disk, &job)? {
            monitor.note(&format!(
                "the input or the rules have changed since job {} began; starting over",
                job.id
            ));
            return state.discard(job).map(|()| None);
        }
        if !is_same && job.sealed().is_none() {
            let message = format!(
                "job {} has published a part, and its input has changed: put the old input back to finish it",
                job.id
            );
            return Err(Error::decision(message));
        }
        if *job.attempt() != self.attempt() {
            job.record(Step::Resumed(self.attempt()))?;
        }
        let checkpoint = checkpoint.filter(|_| job.seals().next().is_none());
        let summary =
            self.drive(job, (&form, &header, inputs.as_ref()), &self.catalog(&form)?, checkpoint)?;
        Ok((is_same || self.command.once).then_some(summary))
    }

    fn is_in_place(&self, job: &Job) -> Result<bool> {
        let (Some(sealed), disk) = (job.sealed(), &self.host.state.disk) else { return Ok(false) };
        for (file, &extent) in sealed.summary.files.iter().zip(&sealed.extents) {
            if !disk.holds(&file.path, extent)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The error for an input that is no longer there, or whose copy is no longer whole.
    fn find_gone(&self) -> Result<Option<Error>> {
        for (file, spool) in self.files.iter().zip(&self.spools) {
            match spool {
                Some(extent) if !self.host.state.disk.holds(&file.path, *extent)? => {
                    let what =
                        format!("the copy of {} in {} is damaged or gone", file.name, file.path.display());
                    return Ok(Some(Error::machine(format!("{what}: give the input again"))));
                }
                None if !file.path.exists() => {
                    return Ok(Some(Error::machine(format!("{} is gone: put it back", file.path.display()))));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Runs the job, and records how it ended.
    fn drive(
        &self,
        mut job: Job,
        bound: Bound,
        catalog: &Catalog,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Summary> {
        let (state, settings) = (&self.host.state, &self.command.settings);
        let target = Target {
            job_dir: Some(job.dir.clone()),
            output: self.command.output.clone(),
            job: job.id.clone(),
            rejects: settings.rejects.as_ref().map(|path| Target::stage(path, &job.id, "rejects")),
            index_dir: state.ledger.dir().into(),
            // A claim may still name the index of an earlier seal.
            index_name: format!("{}.{}.index", job.id, job.seals().count()),
        };
        let (background, earlier) = (
            Background::new(self.host.budget.background),
            catalog.live_claims(&[Some(&target.job), settings.replace.as_deref()]),
        );
        let mut pipeline = self.pipeline(bound, &target, &background, &earlier);
        let result = self.advance(&mut job, &mut pipeline, (bound, &target, &earlier), checkpoint);
        let _ = background.wait();
        let error = match result {
            Ok(summary) => {
                // The job is done, whatever stays behind.
                let _ = state.tidy(&job, Some(self.spill.dir()));
                return Ok(summary);
            }
            Err(error) => error,
        };
        if error.kind() != ErrorKind::Machine {
            if is_surely_unpublished(&state.disk, &job).unwrap_or(false) {
                state.discard(job)?;
            }
            return Err(error);
        }
        if error.cause() != Cause::Stopped {
            // On a full disk this fails too, and the job stays as it is.
            let _ = job.record(Step::Failed {
                message: error.message().into(),
                progress: pipeline.progress.measure(),
            });
        }
        Err(match job.state().0 {
            State::NeedsReview => error.and(format!("That is the third failure with no progress. Mend the cause, then run `paysort jobs retry {}`.", job.id)),
            _ => error.and(format!("The same command resumes job {}.", job.id)),
        })
    }

    fn advance(
        &self,
        job: &mut Job,
        pipeline: &mut Pipeline,
        ((form, _, inputs), target, earlier): (Bound, &Target, &[&Claim]),
        checkpoint: Option<Checkpoint>,
    ) -> Result<Summary> {
        let (mut summary, screened) = match job.sealed() {
            Some(sealed) => {
                (Summary { resumed_rows: sealed.summary.rows, passes: 0, ..sealed.summary.clone() }, &[][..])
            }
            None => {
                checkpoint.map(|checkpoint| pipeline.resume(checkpoint)).transpose()?;
                let made = pipeline.run();
                // A flipped bit in a copy can pass for good data or for bad.
                if let Some(damage) =
                    self.find_gone()?.filter(|_| inputs.is_ok() && self.spools.iter().any(Option::is_some))
                {
                    pipeline.start_over()?;
                    return Err(damage);
                }
                let made = made?;
                self.host.gate.iter().try_for_each(|gate| gate())?;
                let summary = Summary::of(pipeline, &made, inputs.ok());
                (self.seal(job, pipeline, target, made, summary)?, earlier)
            }
        };
        if form.is_payments() {
            self.claim(job, pipeline, screened)?;
        } else if let Some(id) = &self.command.settings.replace {
            operate::record_void(
                &self.host.state,
                id,
                &Catalog::default(),
                format!("replaced by job {}", job.id),
            )?;
        }
        publish_rejects(self.host, self.command, target)?;
        publish(self.host, job)?;
        summary.warnings.iter().for_each(|warning| self.host.monitor.note(warning));
        summary.state = Some(job.state().0);
        Ok(summary)
    }

    fn seal(
        &self,
        job: &mut Job,
        pipeline: &Pipeline,
        target: &Target,
        made: Made,
        mut summary: Summary,
    ) -> Result<Summary> {
        let (Command { output, settings, .. }, disk) = (self.command, &self.host.state.disk);
        (summary.job, summary.rejects) = (Some(job.id.clone()), settings.rejects.clone());
        if made.documents.is_empty() {
            publish_rejects(self.host, self.command, target)?;
            return Err(nothing_to_pay(&summary));
        }
        summary.peak_work_bytes = self.spill.peak_bytes();
        summary.manifest = made.is_split.then(|| manifest_path(output));
        summary.files.extend(made.documents.iter().enumerate().map(|(part, document)| DocumentInfo {
            path: if made.is_split { part_path(output, part) } else { output.clone() },
            message_id: document.message_id.clone(),
            payments: document.payments,
            control_sum: document.sum.to_string(),
            bytes: document.extent.bytes,
        }));
        let extents: Vec<_> = made.documents.iter().map(|document| document.extent).collect();
        let displaces = match job.seals().last().filter(|_| job.published() > 0) {
            Some(before) if before.extents != extents => {
                return Err(Error::decision(format!(
                    "job {} has published a part, and the rest no longer fits it",
                    job.id
                )));
            }
            Some(before) => before.displaces.clone(),
            None => displaced(self.host, self.command, made.is_split.then_some(extents.len()))?,
        };
        target.rejects.iter().try_for_each(|path| disk.open(path, crate::storage::Access::Read)?.sync())?;

        let mut decisions = Vec::from_iter(
            settings.replace.as_ref().map(|id| Decision::now(Action::Replace, format!("job {id}"))),
        );
        if summary.skipped > 0 {
            decisions.push(Decision::now(Action::SkipRepeats, Count(summary.skipped, "payment").to_string()));
        }
        decisions.extend(allowed_repeats(&made.repeats.held));
        // The journal outlives the job, so it keeps the counts of faults and none of their values.
        let mut stored = summary.clone();
        stored.faults.first.clear();
        let (read, uptime) = (pipeline.progress.read.clone(), disk.uptime_id(parent(output)));
        job.record(Step::Sealed(Box::new(Sealed {
            summary: stored,
            extents,
            displaces,
            indexes: made.indexes,
            usage: pipeline.progress.usage.clone(),
            rejects: pipeline.intake().rejects,
            read,
            uptime,
            decisions,
        })))?;
        Ok(summary)
    }

    /// Enters the job's payments in the ledger. Claims that came or changed since those `screened` are
    /// screened under the ledger's lock, so of two racing jobs the second sees the first.
    fn claim(&self, job: &mut Job, pipeline: &Pipeline, screened: &[&Claim]) -> Result<()> {
        let (state, settings, id) = (&self.host.state, &self.command.settings, job.id.clone());
        let sealed = job.sealed().expect("only a sealed job claims").clone();
        let has_left = job.intent().is_some() || job.published() > 0;
        let screened: std::collections::HashMap<_, _> =
            screened.iter().map(|&claim| (&claim.job, claim)).collect();
        state.ledger.update(|catalog| {
            let mut unseen = catalog.live_claims(&[Some(&id), settings.replace.as_deref()]);
            unseen.retain(|&claim| screened.get(&claim.job) != Some(&claim));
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
            catalog.enter(claim);
            Ok(())
        })
    }
}

fn allowed_repeats(held: &std::collections::BTreeMap<String, u64>) -> Option<Decision> {
    let jobs: Vec<_> =
        held.iter().map(|(job, &count)| format!("{} of job {job}", Count(count, "payment"))).collect();
    (!jobs.is_empty()).then(|| Decision::now(Action::AllowRepeats, jobs.join(", ")))
}
