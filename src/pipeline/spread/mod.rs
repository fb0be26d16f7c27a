//! The stages of the pipeline, spread over the tasks of a cluster that shares a file system.
//!
//! ```text
//! scan ──► gather ──► count ──► measure ──► render ──► screen
//! lines in  a share   payments  bytes in    a window   a range of fingerprints,
//! a share   to runs   in each   each        to its     and a window read back
//!                     window    window      offset
//! ```
//!
//! The job's own process writes an [`order`] for each step, has a [`Crew`] run its tasks, and adds up their
//! reports. Where tasks cannot do a stage, that process does it as on one host, and so words every fault.
//!
//! A task may run twice, also at once or after the job has ended. So it makes files only under names of
//! its own, and writes into a document only the bytes that every attempt would.

mod gather;
mod order;
mod patch;
mod render;
mod scan;
mod screen;
mod task;
#[cfg(test)]
mod tests;
mod windows;

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

pub(crate) use task::{cpu_time, run_task};

use super::Pipeline;
use crate::error::Result;
use crate::monitor::Monitor;
use crate::storage::Stored;
use order::Setup;

/// Of the tasks' runs.
const LABEL: char = 'c';
/// Starts the names of all other files of the tasks.
const PREFIX: &str = "task-";

/// What gets tasks run: a scheduler.
pub(crate) trait Crew: Send + Sync {
    /// The most tasks of one step.
    fn tasks(&self) -> usize;

    /// Of each task.
    fn threads(&self) -> usize;

    /// Whether [`Crew::run`] waits for the tasks, and does not end the run of the job.
    fn waits(&self) -> bool {
        true
    }

    /// Returns when the tasks have ended, well or not: only their reports count.
    fn run(&self, call: &Call) -> Result<()>;
}

/// Tasks of one step that have not reported yet.
pub(crate) struct Call<'a> {
    pub job: &'a str,
    pub step: &'a str,
    pub order: &'a Path,
    pub tasks: &'a [usize],
    /// Whether all have reported by now.
    pub is_done: &'a dyn Fn() -> bool,
    pub monitor: &'a Monitor,
}

impl Call<'_> {
    /// Where what a task prints should go.
    pub fn log(&self, task: impl std::fmt::Display) -> PathBuf {
        self.order.with_extension(format!("{task}.log"))
    }
}

/// A name that no other attempt has.
fn unique() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}

impl Pipeline<'_> {
    /// What all orders have in common; `None` if this process must do all the work. The work of tasks
    /// that had another setup is thrown away.
    fn setup(&self) -> Result<Option<Setup>> {
        let (Some(crew), Ok(inputs), None) = (self.crew, self.tools.inputs, self.spill.cap()) else {
            return Ok(None);
        };
        let setup = Setup {
            release: env!("CARGO_PKG_VERSION").into(),
            tasks: crew.tasks(),
            job: self.tools.target.job.clone(),
            settings: self.tools.settings.clone(),
            header: self.tools.header.clone(),
            rules: self.tools.form.fingerprint(),
            inputs: inputs.listed()?,
            output: self.tools.target.output.clone(),
            ledger: self.tools.ledger.dir().into(),
        };
        let path = self.task_file("setup");
        let earlier = Setup::load(self.tools.disk, &path)?;
        if earlier.as_ref() != Some(&setup) {
            if earlier.is_some_and(|earlier| earlier.job == setup.job) {
                self.tools
                    .monitor
                    .note("the input or the number of tasks has changed; the tasks are starting over");
            }
            self.forget_tasks()?;
            self.tools.disk.create_dirs(self.spill.dir())?;
            setup.save(self.tools.disk, &path)?;
        }
        Ok(Some(setup))
    }

    fn task_file(&self, name: &str) -> PathBuf {
        self.spill.dir().join(format!("{PREFIX}{name}"))
    }

    /// Removes all that tasks have made, but for runs that this process has taken over.
    pub(super) fn forget_tasks(&self) -> Result<()> {
        if self.crew.is_none() {
            return Ok(());
        }
        self.remove_all(&self.task_file(""))?;
        self.remove_drafts()?;
        self.spill.keep_only(&[LABEL], self.progress.runs())
    }

    /// Removes the files whose paths start like this.
    fn remove_all(&self, start: &Path) -> Result<()> {
        let prefix = start.file_name().unwrap_or_default().to_string_lossy();
        let names = self.tools.disk.list(crate::storage::parent(start))?;
        let mut names = names.iter().filter(|name| name.starts_with(&*prefix));
        names.try_for_each(|name| self.tools.disk.remove(&start.with_file_name(name)))
    }

    fn note_alone(&self, why: &str) {
        self.tools.monitor.note(&format!("{why}, so this process reads all rows itself"));
    }
}
