//! `confirm` and `export`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use paysort::{Confirmed, Exported, JobInfo, Jobs, Result, Status};

use super::Common;
use super::flags::ResourceFlags;
use super::jobs::statuses;
use super::terminal::{Terminal, count};

#[derive(Args)]
#[command(mut_arg("disk", |arg| arg.hide(true)), mut_arg("work_dir", |arg| arg.hide(true)))]
pub(super) struct Confirm {
    /// pain.002 files, in any order; all are recorded, or none
    #[arg(required = true, value_name = "STATUS.xml")]
    reports: Vec<PathBuf>,
    /// The job that they answer, if several jobs have their message id
    #[arg(long)]
    job: Option<String>,
    #[command(flatten)]
    resources: ResourceFlags,
}

#[derive(Args)]
#[command(mut_arg("disk", |arg| arg.hide(true)))]
pub(super) struct Export {
    /// The job's id
    job: String,
    /// Which payments [default: all]
    #[arg(long, value_delimiter = ',', value_parser = status())]
    status: Vec<Status>,
    /// The CSV file to write
    #[arg(short, long, value_name = "ROWS.csv")]
    output: PathBuf,
    /// Where the job's inputs or documents are now: each file, or their folder
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    /// Replace a file at the output's name
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    resources: ResourceFlags,
}

fn status() -> impl TypedValueParser<Value = Status> {
    PossibleValuesParser::new(Status::ALL.map(Status::name))
        .try_map(|name| Status::ALL.into_iter().find(|status| status.name() == name).ok_or("no such status"))
}

fn open(resources: ResourceFlags, common: &Common, terminal: &Terminal) -> Result<Jobs> {
    Ok(Jobs::open(resources.over(common.resources()))?
        .on_event(terminal.listener())
        .stop_on(terminal.stop_flag()))
}

impl Confirm {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<()> {
        let jobs = open(self.resources, common, terminal)?;
        let confirmed = match &self.job {
            Some(job) => jobs.confirm_job(job, &self.reports)?,
            None => jobs.confirm(&self.reports)?,
        };
        confirmed.warnings.iter().for_each(|warning| terminal.warn(&format!("note: {warning}")));
        terminal.show(&confirmed, |Confirmed { reports, changed, jobs, .. }| {
            let news = if *changed == 0 { ", with no new status" } else { "" };
            format!(
                "Read {}{news}.\n{}",
                count(*reports, "report"),
                jobs.iter().map(|job| describe(job, common)).collect::<String>()
            )
        });
        Ok(())
    }
}

fn describe(info: &JobInfo, common: &Common) -> String {
    let (job, has) = (info.job.as_str(), |status: Status| info.statuses[status.name()] > 0);
    let mut text = format!("Job {job} is {}: {}.\n", info.state, statuses(info));
    text.extend(info.trouble.iter().map(|trouble| format!("  Note that {trouble}\n")));
    if has(Status::Rejected) {
        let export = common.command_line(["export", job, "--status", "rejected", "-o", "rejected.csv"]);
        text += &format!("  To fix and build again: {export}\n");
    }
    if has(Status::Unknown) && info.files.len() == 1 {
        let accept = common.command_line(["jobs", "accept", job]);
        text +=
            &format!("  If the bank reports only what it rejects, record that it took the rest: {accept}\n");
    }
    text
}

impl Export {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<()> {
        let mut export = paysort::Export::default();
        (export.statuses, export.from, export.overwrite) = (self.status, self.from, self.overwrite);
        let exported = open(self.resources, common, terminal)?.export(&self.job, &export, &self.output)?;
        terminal.show(&exported, |Exported { payments, path, flags, .. }| {
            let mut text = format!("Wrote {} to {}.\n", count(*payments, "payment"), path.display());
            if *payments > 0 && export.statuses == [Status::Rejected] {
                let [rows, output] = [path, &path.with_extension("xml")].map(|it| it.display().to_string());
                let words =
                    ["build", &rows, "-o", &output].into_iter().chain(flags.iter().map(String::as_str));
                text += &format!(
                    "Fix its rows, and any date that has passed. Then: {}\n",
                    common.command_line(words)
                );
            }
            text
        });
        Ok(())
    }
}
