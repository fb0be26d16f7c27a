//! Orders and reports: the files through which a job and its tasks speak.
//!
//! An order is named by a hash of what it asks for, and each of its tasks has one report, which is never
//! replaced. So a job that is run again arrives at the same orders, and finds what was done.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::Call;
use super::render::Layout;
use super::screen::Inspection;
use crate::error::{Cause, Count, Error, ErrorKind, Result};
use crate::pipeline::inputs::{Listed, Share};
use crate::pipeline::sift::doubt;
use crate::pipeline::{Header, Pipeline};
use crate::settings::Settings;
use crate::sort::{Run, Window};
use crate::storage::Stored;

/// How often one run of a job starts a task that does not report.
const ATTEMPTS: usize = 3;

/// What a task must know of its job.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Setup {
    pub release: String,
    pub tasks: usize,
    pub job: String,
    pub settings: Settings,
    pub header: Header,
    /// The fingerprint of the form.
    pub rules: u128,
    pub inputs: Vec<Listed>,
    pub output: PathBuf,
    pub ledger: PathBuf,
}

impl Stored for Setup {
    const NAME: &'static str = "paysort-task-setup";
    const VERSION: u32 = 1;
}

/// One step. Each task takes the share or the window of its number.
#[derive(Serialize, Deserialize)]
pub(super) enum Work {
    Scan(Vec<Share>),
    Gather(Vec<Share>),
    Count(Vec<Run>, Vec<Window>),
    Measure(Layout),
    /// With the name of the drafts.
    Render(Layout, String),
    Screen(Inspection),
}

impl Work {
    pub fn name_and_tasks(&self) -> (&'static str, usize) {
        match self {
            Self::Scan(shares) => ("scan", shares.len()),
            Self::Gather(shares) => ("gather", shares.len()),
            Self::Count(_, windows) => ("count", windows.len()),
            Self::Measure(layout) => ("measure", layout.windows.len()),
            Self::Render(layout, _) => ("render", layout.windows.len()),
            Self::Screen(inspection) => ("screen", inspection.written.len()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub setup: Setup,
    pub work: Work,
    pub memory: usize,
    pub threads: usize,
    /// What one merge of all runs may take.
    pub merge_bytes: usize,
}

impl Stored for Order {
    const NAME: &'static str = "paysort-task-order";
    const VERSION: u32 = 1;
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report<T> {
    pub cpu: Duration,
    pub outcome: Result<T, Setback>,
}

impl<T: Serialize + DeserializeOwned> Stored for Report<T> {
    const NAME: &'static str = "paysort-task-report";
    const VERSION: u32 = 1;
}

/// An error that another attempt would meet as well.
#[derive(Serialize, Deserialize)]
pub(super) enum Setback {
    Doubt,
    Data(String),
    Damage(String),
}

impl Setback {
    /// Gives back an error that is worth another attempt.
    pub fn of(error: Error) -> Result<Self> {
        match (error.cause(), error.kind()) {
            (Cause::Doubt, _) => Ok(Self::Doubt),
            (Cause::Damage, _) => Ok(Self::Damage(error.message().into())),
            (_, ErrorKind::Data) => Ok(Self::Data(error.message().into())),
            _ => Err(error),
        }
    }
}

impl From<Setback> for Error {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Doubt => doubt(),
            Setback::Data(message) => Self::data(message),
            Setback::Damage(message) => Self::new(ErrorKind::Machine, Cause::Damage, message),
        }
    }
}

pub(super) fn report_path(order: &Path, task: usize) -> PathBuf {
    order.with_extension(format!("{task}.report"))
}

pub(super) fn name_of(content: &impl Serialize) -> Result<String> {
    let json = serde_json::to_vec(content).map_err(|error| Error::machine(error.to_string()))?;
    Ok(format!("{:032x}", xxh3_128(&json)))
}

/// The reports of one step.
pub(super) struct Reports<T> {
    pub outcomes: Vec<Result<T, Setback>>,
    /// The tasks that this run of the job had to start.
    pub started: Vec<usize>,
}

impl<T> Reports<T> {
    pub fn all(self) -> Result<Vec<T>> {
        self.outcomes.into_iter().map(|outcome| Ok(outcome?)).collect()
    }
}

impl Pipeline<'_> {
    /// Has the crew run the tasks of a step that have not reported yet.
    pub(super) fn step<T: Serialize + DeserializeOwned>(
        &self,
        setup: &Setup,
        work: Work,
    ) -> Result<Reports<T>> {
        let (crew, disk) = (self.crew.expect("only a job with a crew has a setup"), self.tools.disk);
        let (step, tasks) = work.name_and_tasks();
        let path = self.task_file(&format!("{step}-{}.order", name_of(&(setup, &work))?));
        let (memory, merge_bytes) = (self.budget.memory, self.budget.sort.merge_bytes);
        let order = Order { setup: setup.clone(), work, memory, threads: crew.threads(), merge_bytes };
        let has_reported = |task: &usize| disk.exists(&report_path(&path, *task)).unwrap_or(false);
        let (mut missing, mut started) = (Vec::from_iter(0..tasks), Vec::new());
        for attempt in 0.. {
            // Writing to the folder also makes a network file system look at it anew.
            order.save(disk, &path)?;
            missing.retain(|task| !has_reported(task));
            let Some(&first) = missing.first() else { break };
            let is_done = || missing.iter().all(has_reported);
            let (job, monitor) = (&*setup.job, self.tools.monitor);
            let call = Call { job, step, order: &path, tasks: &missing, is_done: &is_done, monitor };
            let failed =
                || format!("{step}: {} of {} did not finish", missing.len(), Count(tasks as u64, "task"));
            match attempt {
                0 => started.clone_from(&missing),
                ATTEMPTS => {
                    let log = disk.read(&call.log(first)).ok().flatten().unwrap_or_default();
                    let log = String::from_utf8_lossy(&log);
                    return Err(Error::machine(format!("{} in {ATTEMPTS} attempts", failed())).and(format!(
                        "The log of task {first}, {}, ends with: {}",
                        call.log(first).display(),
                        log.lines().last().unwrap_or("nothing; does every host share this folder?")
                    )));
                }
                _ => monitor.note(&format!("{}; trying again", failed())),
            }
            crew.run(&call)?;
            monitor.go_on()?;
        }

        let (mut outcomes, mut cpu) = (Vec::new(), Vec::new());
        for path in (0..tasks).map(|task| report_path(&path, task)) {
            let report = Report::load(disk, &path)?.ok_or_else(|| Error::damage(&path, "it is missing"))?;
            outcomes.push(report.outcome);
            cpu.push(report.cpu.as_secs_f64());
        }
        if !started.is_empty() {
            let (all, most) = (cpu.iter().sum::<f64>(), cpu.iter().copied().fold(0.0, f64::max));
            let tasks = Count(tasks as u64, "task");
            self.tools
                .monitor
                .note(&format!("{step}: {tasks} took {all:.3} s of CPU time, the longest {most:.3} s"));
        }
        Ok(Reports { outcomes, started })
    }
}
