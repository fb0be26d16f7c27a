//! One attempt at one task: a pipeline of its own, which does a part of one stage and reports.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::order::{Order, Report, Setback, Work, report_path};
use super::{LABEL, unique};
use crate::budget::Budget;
use crate::document::Form;
use crate::error::{Cause, Error, Result};
use crate::ledger::{Catalog, Ledger};
use crate::monitor::Monitor;
use crate::pipeline::{Inputs, Opener, Pipeline, Target, Tools};
use crate::settings::{ByteSize, Resources};
use crate::sort::Spill;
use crate::storage::{Access, Background, Disk, Stored, parent, return_freed_memory};

/// Of this process so far, in all its threads.
pub(crate) fn cpu_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.try_into().unwrap_or_default()
}

/// Does nothing if the task has reported before. `budget` takes the place of the order's.
pub(crate) fn run_task(disk: &Disk, path: &Path, task: usize, budget: Option<Budget>) -> Result<()> {
    let Order { setup, work, memory, threads, merge_bytes } = Order::load(disk, path)?.ok_or_else(|| {
        let why = "its job no longer needs it, or this host does not share that folder";
        Error::usage(format!("there is no order {}: {why}", path.display()))
    })?;
    let (step, tasks) = work.name_and_tasks();
    if task >= tasks {
        return Err(Error::usage(format!(
            "there is no task {task}: this {step} has {tasks}, counted from 0"
        )));
    }
    let report = &report_path(path, task);
    if disk.exists(report)? {
        return Ok(());
    }
    let form = &Form::new(&setup.settings, setup.header.today()?)?;
    if (&*setup.release, setup.rules) != (env!("CARGO_PKG_VERSION"), form.fingerprint()) {
        return Err(Error::usage(
            "this host has another release of paysort, or another profile, than the job",
        ));
    }
    let resources =
        Resources { memory: Some(ByteSize(memory as u64)), threads: Some(threads), ..Resources::default() };
    let mut budget = budget.map_or_else(|| Budget::new(&resources), Ok)?;
    let pool = &budget.pool()?;

    let dir = parent(path);
    let opener = Opener { form, settings: &setup.settings, budget, scratch: dir.into(), scratch_cap: None };
    let inputs = match &work {
        Work::Gather(shares) => {
            pool.install(|| Inputs::of_share(&setup.inputs, &shares[task], opener.clone()))
        }
        _ => Err(Error::machine("this step reads no rows")),
    };
    budget = budget.without(inputs.as_ref().map_or(0, Inputs::memory));
    return_freed_memory();
    // All runs go to files, and a task that is cut short starts again.
    (budget.sort.label, budget.sort.in_memory_bytes, budget.checkpoint_interval) = (LABEL, 0, Duration::MAX);
    let target = &Target {
        job_dir: None,
        output: setup.output.clone(),
        job: setup.job.clone(),
        rejects: None,
        index_dir: setup.ledger.clone(),
        index_name: format!("{}.{}.index", setup.job, unique()),
    };
    let no_claims = Catalog::default();
    let tools = Tools {
        disk,
        pool,
        background: &Background::new(false),
        monitor: &Monitor::default(),
        settings: &setup.settings,
        form,
        header: &setup.header,
        target,
        inputs: inputs.as_ref(),
        ledger: &Ledger::new(disk, setup.ledger.clone()),
        earlier: no_claims.live_claims([None; 2]),
    };
    let mut pipeline = Pipeline::new(tools, budget, Arc::new(Spill::shared(disk, dir.into())));
    pipeline.progress.columns.clone_from(&setup.inputs[0].columns);
    let is_first = match &work {
        Work::Scan(shares) => {
            commit(disk, report, pool.install(|| super::scan::scan(&setup, &shares[task], &opener)))
        }
        Work::Gather(_) => {
            commit(disk, report, pipeline.gather_share(merge_bytes / tasks, setup.tasks.div_ceil(tasks)))
        }
        Work::Count(runs, windows) => commit(disk, report, pipeline.count_window(runs, &windows[task])),
        Work::Measure(layout) => commit(disk, report, pipeline.measure_window(layout, task)),
        Work::Render(layout, drafts) => commit(disk, report, pipeline.render_window(layout, task, drafts)),
        Work::Screen(inspection) => commit(disk, report, pipeline.inspect(inspection, task)),
    };
    // The job sweeps its work folder, but may have ended by now. After an error the report may be ours.
    if is_first
        .as_ref()
        .map_or_else(|_| disk.exists(report).is_ok_and(|exists| !exists), |is_first| !is_first)
    {
        disk.remove(&target.index_dir.join(&target.index_name))?;
    }
    is_first.map(drop)
}

/// The one step by which an attempt counts. Returns false if another has come first.
fn commit<T: Serialize + DeserializeOwned>(disk: &Disk, path: &Path, result: Result<T>) -> Result<bool> {
    let outcome = match result {
        Ok(done) => Ok(done),
        Err(error) => Err(Setback::of(error)?),
    };
    let staged = path.with_added_extension(unique());
    Report { cpu: cpu_time(), outcome }.jot(disk, &staged)?;
    disk.open(&staged, Access::Read)?.sync()?;
    match disk.rename(&staged, path, false) {
        // A network file system may say so of a call that it has repeated.
        Err(error) if error.cause() == Cause::Io(io::ErrorKind::AlreadyExists) => {
            Ok(disk.read(&staged)? == disk.read(path)?)
        }
        renamed => renamed.and_then(|()| disk.sync_dir(parent(path))).map(|()| true),
    }
}
