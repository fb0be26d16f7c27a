//! `cluster`, and the `task` that it starts.

use std::path::PathBuf;

use clap::Args;
use paysort::{Result, Scheduler};

use super::Common;
use super::build::{Job, show_summary};
use super::terminal::Terminal;

#[derive(Args)]
#[command(after_help = super::EXIT_STATUSES)]
pub(super) struct Cluster {
    /// The document to write
    #[arg(short, long, value_name = "OUT.xml")]
    output: PathBuf,
    /// The tasks of each step, up to 1000; each gets --memory, and --threads or else one thread
    #[arg(long, value_name = "N")]
    tasks: usize,
    /// An option for sbatch, as in --sbatch=--partition=fast; repeats
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true, group = "scheduler")]
    sbatch: Vec<String>,
    /// Run the tasks as processes on this host, without Slurm
    #[arg(long, group = "scheduler")]
    local: bool,
    /// For another scheduler: write the commands of the next tasks to this file and exit 3
    #[arg(long, value_name = "FILE", group = "scheduler")]
    list_tasks: Option<PathBuf>,
    #[command(flatten)]
    job: Job,
}

#[derive(Args)]
pub(super) struct Task {
    /// The file in which `cluster` has described the step
    order: PathBuf,
    /// Which of the step's tasks, from 0
    number: usize,
}

impl Cluster {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<()> {
        let scheduler = match self.list_tasks {
            Some(path) => Scheduler::List(path),
            None if self.local => Scheduler::Local,
            None => Scheduler::Slurm(self.sbatch),
        };
        let program = std::env::current_exe().unwrap_or_else(|_| "paysort".into());
        let (build, format) = self.job.prepare(common, terminal)?;
        let summary = paysort::Cluster::new(program, self.tasks, scheduler).run(build, self.output)?;
        show_summary(&summary, format, terminal);
        Ok(())
    }
}

impl Task {
    pub fn run(self) -> Result<()> {
        paysort::Cluster::run_task(self.order, self.number)
    }
}
