//! One job on many hosts. The steps are those of [`crate::pipeline`]; this module gets their tasks run.

mod local;
mod slurm;

use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::Arc;
use std::time::Duration;

use crate::error::{Cause, Count, Error, ErrorKind, Result};
use crate::job::{Build, Summary};
use crate::pipeline::{Call, Crew, cpu_time, run_task};
use crate::storage::Disk;

/// Slurm's default for the size of an array.
const MOST_TASKS: usize = 1000;
/// How often a wait looks at its processes, and at the flag that stops it.
const POLL: Duration = Duration::from_millis(10);

/// Who runs the tasks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Scheduler {
    /// Each step is a job array. These options of `sbatch`, such as `--partition=fast`, follow our own.
    Slurm(Vec<String>),
    /// Processes on this host, as many at a time as it has cores for.
    Local,
    /// You do. A run goes as far as it can, then writes the commands of the next tasks to this file, one
    /// on each line, and ends with an error. The file is empty after any other end.
    List(PathBuf),
}

/// Runs a [`Build`] as tasks on hosts that share its inputs, its output's folder and its state and work
/// folders, all under the same paths. The document has the same bytes as on one host.
#[derive(Clone, Debug)]
pub struct Cluster {
    program: PathBuf,
    tasks: usize,
    scheduler: Scheduler,
    threads: usize,
}

impl Cluster {
    /// Each step gets up to `tasks` tasks, which are run as `PROGRAM task ORDER NUMBER`. `program` is the
    /// `paysort` command, or one that passes those two on to [`Cluster::run_task`].
    pub fn new(program: impl Into<PathBuf>, tasks: usize, scheduler: Scheduler) -> Self {
        Self { program: program.into(), tasks, scheduler, threads: 1 }
    }

    /// Like [`Build::run`]. The memory and the threads of the build are those of each task; a task has one
    /// thread by default.
    pub fn run(self, mut build: Build<'_>, output: impl AsRef<Path>) -> Result<Summary> {
        if !(1..=MOST_TASKS).contains(&self.tasks) {
            return Err(Error::usage(format!("--tasks must be from 1 to {MOST_TASKS}")));
        }
        match &self.scheduler {
            Scheduler::Slurm(_) => slurm::check_installed()?,
            Scheduler::Local => {}
            Scheduler::List(path) => {
                write_list(path, "").map_err(|error| error.with_kind(ErrorKind::Usage))?
            }
        }
        let (monitor, started) = (build.monitor.clone(), cpu_time());
        build.crew = Some(Arc::new(Self { threads: build.resources.threads.unwrap_or(1), ..self }));
        let summary = build.run(output)?;
        monitor.note(&format!("this process took {:.3} s of CPU time", (cpu_time() - started).as_secs_f64()));
        Ok(summary)
    }

    /// Runs one task of the step that the file `order` describes. It may be run any number of times.
    pub fn run_task(order: impl AsRef<Path>, number: usize) -> Result<()> {
        run_task(&Disk::system(), order.as_ref(), number, None)
    }

    /// The command of a task for a POSIX shell, up to its number.
    fn shell_command(&self, call: &Call) -> Result<String> {
        let words = [&self.program, Path::new("task"), call.order].map(Path::to_string_lossy);
        shlex::try_join(words.iter().map(|word| &**word)).map_err(|error| Error::usage(error.to_string()))
    }

    fn list(&self, path: &Path, call: &Call) -> Result<()> {
        let command = self.shell_command(call)?;
        write_list(path, &String::from_iter(call.tasks.iter().map(|task| format!("{command} {task}\n"))))?;
        let tasks = Count(call.tasks.len() as u64, "task");
        let message =
            format!("{}: run the {tasks} in {}, in any order or all at once", call.step, path.display());
        Err(Error::new(ErrorKind::Machine, Cause::Stopped, message))
    }
}

impl Crew for Cluster {
    fn tasks(&self) -> usize {
        self.tasks
    }

    fn threads(&self) -> usize {
        self.threads
    }

    fn waits(&self) -> bool {
        !matches!(self.scheduler, Scheduler::List(_))
    }

    fn run(&self, call: &Call) -> Result<()> {
        match &self.scheduler {
            Scheduler::Slurm(options) => slurm::run(self, options, call),
            Scheduler::Local => local::run(self, call),
            Scheduler::List(path) => self.list(path, call),
        }
    }
}

fn write_list(path: &Path, commands: &str) -> Result<()> {
    std::fs::write(path, commands).map_err(|error| Error::io("write", path, &error))
}

/// A process that does not outlive the wait for it.
struct Process(Child);

impl Process {
    fn has_ended(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
