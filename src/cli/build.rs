//! `build`, `check`, `init` and `profile`.

use std::path::PathBuf;

use clap::Args;
use paysort::{ByteSize, Format, Input, Result, Summary};
use serde_json::json;

use super::Common;
use super::flags::JobFlags;
use super::terminal::{Terminal, count, detail};

#[derive(Args)]
#[command(after_help = super::EXIT_STATUSES)]
pub(super) struct Build {
    /// The document to write
    #[arg(short, long, value_name = "OUT.xml", value_parser = file_name)]
    output: PathBuf,
    #[command(flatten)]
    job: Job,
}

#[derive(Args)]
pub(super) struct Check {
    /// Has no effect, so that a build's flags can stay as they are
    #[arg(short, long, hide = true)]
    output: Option<PathBuf>,
    #[command(flatten)]
    job: Job,
}

#[derive(Args)]
pub(super) struct Init {
    /// A sample of the input
    #[arg(value_parser = file_name)]
    input: PathBuf,
    #[command(flatten)]
    flags: JobFlags,
}

#[derive(Args)]
pub(super) struct Profile {
    /// sepa, dk, swiss, iso, or a TOML file
    #[arg(default_value = "sepa", value_name = "NAME|FILE")]
    name: String,
}

#[derive(Args)]
pub(super) struct Job {
    /// CSV, JSON Lines (either also in gzip or zstd) or .xlsx files; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    flags: JobFlags,
}

fn file_name(text: &str) -> Result<PathBuf, &'static str> {
    if text == "-" { Err("this must be a file, not a standard stream") } else { Ok(text.into()) }
}

impl Job {
    pub fn prepare(self, common: &Common, terminal: &Terminal) -> Result<(paysort::Build<'static>, Format)> {
        let config = self.flags.config(common)?;
        terminal.use_json(config.json);
        let format = config.settings.format;
        let build =
            paysort::Build::new(config.settings).resources(config.resources).overwrite(config.overwrite);
        let build = build.on_event(terminal.listener()).stop_on(terminal.stop_flag());
        let input = |path: PathBuf| {
            if path.as_os_str() == "-" {
                Input::reader("standard input", std::io::stdin())
            } else {
                Input::file(path)
            }
        };
        Ok((self.inputs.into_iter().map(input).fold(build, paysort::Build::input), format))
    }
}

impl Build {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<()> {
        let (build, format) = self.job.prepare(common, terminal)?;
        show_summary(&build.run(self.output)?, format, terminal);
        Ok(())
    }
}

impl Check {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<()> {
        let (build, format) = self.job.prepare(common, terminal)?;
        show_summary(&build.check()?, format, terminal);
        Ok(())
    }
}

impl Init {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<()> {
        let text = paysort::sample_config(&self.input, &self.flags.config(common)?.settings)?;
        terminal.show(&json!({"config": text}), |_| text.clone());
        Ok(())
    }
}

impl Profile {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        let text = paysort::profile_text(&self.name)?;
        terminal.show(&json!({"profile": text}), |_| text.clone());
        Ok(())
    }
}

pub(super) fn show_summary(summary: &Summary, format: Format, terminal: &Terminal) {
    if summary.faults.total > 0 {
        terminal.warn(&format!("note: these rows are set aside:\n{}", summary.faults));
    }
    let noun = match format {
        Format::Xml => "row",
        Format::Debit08 | Format::Debit02 => "direct debit",
        Format::Transfer09 | Format::Transfer03 => "transfer",
    };
    terminal.show(summary, |summary| describe(summary, noun));
}

fn describe(summary: &Summary, noun: &str) -> String {
    const LISTED_FILES: usize = 12;
    let mut text = match &summary.job {
        Some(job) if summary.already_done => {
            format!("Job {job} has built this before. Nothing was written.\n")
        }
        Some(job) => format!("Job {job} is done.\n"),
        None => "All checks have passed. No document was written.\n".into(),
    };
    let mut line = |label: &str, value: String| text += &detail(label, &value);
    for file in summary.files.iter().take(LISTED_FILES) {
        let id = if noun == "row" { String::new() } else { format!(", message {}", file.message_id) };
        line(
            "document",
            format!("{} ({}, {}{id})", file.path.display(), count(file.payments, noun), ByteSize(file.bytes)),
        );
    }
    if let Some(manifest) = &summary.manifest {
        line(
            "manifest",
            format!("{} ({})", manifest.display(), count(summary.files.len() as u64, "document")),
        );
    }
    let others = [
        (summary.rejected, "rejected"),
        (summary.superseded, "superseded"),
        (summary.skipped, "already paid"),
    ];
    let others = others
        .iter()
        .filter(|(rows, _)| *rows > 0)
        .map(|(rows, fate)| format!(" + {} {fate}", indicatif::HumanCount(*rows)));
    let (read, good) = (indicatif::HumanCount(summary.rows), indicatif::HumanCount(summary.payments));
    let fate = if summary.job.is_some() { "written" } else { "good" };
    line(
        "rows",
        format!(
            "{read} read = {good} {fate}{}, in {}",
            others.collect::<String>(),
            count(summary.groups, "group")
        ),
    );
    for (currency, total) in &summary.totals {
        line("total", format!("{total} {currency}"));
    }
    if let Some(rejects) = summary.rejects.as_ref().filter(|_| summary.rejected > 0) {
        line("rejects", rejects.display().to_string());
    }
    if summary.converted_texts > 0 {
        line("converted", format!("{} to the bank's characters", count(summary.converted_texts, "text")));
    }
    if summary.peak_work_bytes > 0 && !summary.already_done {
        line(
            "work files",
            format!(
                "{} at most, reading the input {}",
                ByteSize(summary.peak_work_bytes),
                count(summary.passes, "time")
            ),
        );
    }
    text
}
