//! `paysort jobs`.

use std::fmt::Write;
use std::time::Duration;

use clap::Subcommand;
use jiff::{Span, SpanRelativeTo};
use paysort::{ByteSize, Cleaned, JobInfo, Jobs, Result};

use super::Common;
use super::build::show_summary;
use super::flags::ResourceFlags;
use super::terminal::{Terminal, count, detail};

#[derive(Subcommand)]
pub(super) enum Command {
    /// List all jobs, from the oldest on
    List,
    /// Show one job
    Show {
        /// The job's id
        job: String,
    },
    /// Go on with a job that failed; for one that needs review, say that its document has not left
    Retry {
        /// The job's id
        job: String,
        #[command(flatten)]
        resources: ResourceFlags,
    },
    /// Record that the bank has taken a job's document and sends no report
    Accept {
        /// The job's id
        job: String,
    },
    /// Record that a job's document was never sent, so that its payments may be built again
    Void {
        /// The job's id
        job: String,
    },
    /// Remove old work; never a live job, one that may have published, or the ledger
    Clean {
        /// Only what has been idle this long, such as 12h, 30d or 0s
        #[arg(long, value_name = "AGE", default_value = "7d", value_parser = age)]
        older_than: Duration,
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        resources: ResourceFlags,
    },
}

pub(super) fn age(text: &str) -> Result<Duration, String> {
    let span = if text == "0" { Ok(Span::new()) } else { text.parse::<Span>() };
    let duration = span
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .and_then(Duration::try_from);
    duration.map_err(|_| "write a time like 500ms, 90s, 12h or 30d".into())
}

impl Command {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<()> {
        let resources = match &self {
            Self::Retry { resources, .. } | Self::Clean { resources, .. } => {
                resources.clone().over(common.resources())
            }
            _ => common.resources(),
        };
        let jobs = Jobs::open(resources)?.on_event(terminal.listener());
        match self {
            Self::List => terminal.show_list("jobs", &jobs.list()?, table),
            Self::Show { job } => terminal.show(&jobs.show(&job)?, describe),
            Self::Retry { job, .. } => {
                let format = jobs.show(&job)?.format.unwrap_or_default();
                show_summary(&jobs.stop_on(terminal.stop_flag()).retry(&job)?, format, terminal);
            }
            Self::Accept { job } => terminal.show(&jobs.accept(&job)?, describe),
            Self::Void { job } => {
                let info = jobs.void(&job)?;
                for file in info.files.iter().filter(|file| file.path.exists()) {
                    terminal.warn(&format!(
                        "note: {} is still there: see that nobody sends it",
                        file.path.display()
                    ));
                }
                terminal.show(&info, describe);
            }
            Self::Clean { older_than, dry_run, .. } => {
                terminal.show(&jobs.clean(older_than, dry_run)?, |cleaned| removed(cleaned, dry_run))
            }
        }
        Ok(())
    }
}

fn totals(info: &JobInfo) -> String {
    info.totals.iter().map(|(currency, total)| format!("{total} {currency}")).collect::<Vec<_>>().join(", ")
}

pub(super) fn statuses(info: &JobInfo) -> String {
    let statuses = info.statuses.iter().filter(|(_, payments)| **payments > 0);
    statuses.map(|(status, payments)| format!("{payments} {status}")).collect::<Vec<_>>().join(", ")
}

fn table(jobs: &[JobInfo]) -> String {
    let mut text = format!("{:<28}  {:<15}  {:>10}  {:>20}  OUTPUT\n", "JOB", "STATE", "PAYMENTS", "TOTAL");
    for info in jobs {
        let (state, output) = (info.state.to_string(), info.output.clone().unwrap_or_default());
        let _ = writeln!(
            text,
            "{:<28}  {state:<15}  {:>10}  {:>20}  {}",
            info.job,
            info.payments,
            totals(info),
            output.display()
        );
    }
    text
}

fn describe(info: &JobInfo) -> String {
    let mut text = format!("Job {} is {}.\n", info.job, info.state);
    let mut line = |label: &str, value: &str| text += &detail(label, value);
    line("trouble", info.trouble.as_deref().unwrap_or_default());
    line("started", info.started_at.as_deref().unwrap_or_default());
    line("format", info.format.map_or("", |format| format.name()));
    line("input", &info.inputs.join(", "));
    for file in &info.files {
        line(
            "document",
            &format!(
                "{} ({}, message {})",
                file.path.display(),
                count(file.payments, "payment"),
                file.message_id
            ),
        );
    }
    line("total", &totals(info));
    line("statuses", &statuses(info));
    for decision in &info.decisions {
        let about = if decision.detail.is_empty() { String::new() } else { format!(": {}", decision.detail) };
        line("decision", &format!("{} by {} at {}{about}", decision.action, decision.user, decision.at));
    }
    text
}

fn removed(cleaned: &Cleaned, dry_run: bool) -> String {
    let verb = if dry_run { "Would remove" } else { "Removed" };
    let (jobs, bytes) = (count(cleaned.jobs.len() as u64, "job"), ByteSize(cleaned.bytes));
    let mut text = format!("{verb} {jobs} and {bytes} of work files.\n");
    text.extend(cleaned.jobs.iter().map(|job| format!("  job {job}\n")));
    text.extend(cleaned.paths.iter().map(|path| format!("  {}\n", path.display())));
    if !cleaned.recent_jobs.is_empty() {
        text += "These unfinished jobs are too recent. To give them up and free their room, add --older-than 0s:\n";
        text.extend(cleaned.recent_jobs.iter().map(|job| format!("  job {job}\n")));
    }
    text
}
