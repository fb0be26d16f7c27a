//! `paysort watch`.

use std::fmt::Write;
use std::io::Write as _;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use paysort::{Printable, Result, WatchEvent, WatchOptions, Watched};
use serde_json::{Value, json};

use super::Common;
use super::flags::JobFlags;
use super::jobs::age;
use super::terminal::{Terminal, count};

const NOTES: &str = "\
Each input gets its own file of --rejects: with a folder, DIR/INPUT.rejects.csv; with bad.csv, INPUT.bad.csv.
A change to the config, the profile or the limits holds for the files that are taken after it.
The log goes to standard error, with --json as JSON Lines.

Exit status with --once:
  0  Every file that was taken is done.
  1  Some files are wrong, and are in the failed folder. The others are done.
  2  The command or the config is wrong.
  3  The machine failed, or a signal came. The same command resumes.
  4  Some files in the failed folder need a person's decision, or met a failure of the machine.";

#[derive(Args)]
#[command(after_help = NOTES)]
pub(super) struct Watch {
    /// The folder in which rows and the bank's pain.002 reports arrive
    inbox: PathBuf,
    /// Where the documents go
    #[arg(long, value_name = "DIR")]
    outbox: PathBuf,
    /// Drain the inbox and exit
    #[arg(long)]
    once: bool,
    /// Where inputs go once they are built [default: INBOX/done]
    #[arg(long, value_name = "DIR")]
    done: Option<PathBuf>,
    /// Where the others go, with the reason beside them [default: INBOX/failed]
    #[arg(long, value_name = "DIR")]
    failed: Option<PathBuf>,
    /// How long a file must stay unchanged before it is taken [default: 500ms]
    #[arg(long, value_name = "TIME", value_parser = age)]
    quiet: Option<Duration>,
    /// Take a file only when there is one of its name with this ending, such as .ready
    #[arg(long, value_name = "ENDING")]
    marker: Option<String>,
    /// The first of three pauses after a failure of the machine, each four times the last [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = age)]
    retry_after: Option<Duration>,
    /// Clean up work that has been idle this long, as `jobs clean` does [default: 7d]
    #[arg(long, value_name = "AGE", value_parser = age)]
    clean_after: Option<Duration>,
    /// Keep this file up to date for Prometheus's textfile collector
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
    #[command(flatten)]
    flags: JobFlags,
}

impl Watch {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<()> {
        let mut options = WatchOptions::new(self.inbox, self.outbox);
        (options.once, options.done, options.failed) = (self.once, self.done, self.failed);
        (options.marker, options.metrics) = (self.marker, self.metrics);
        options.quiet = self.quiet.unwrap_or(options.quiet);
        options.retry_after = self.retry_after.unwrap_or(options.retry_after);
        options.clean_after = self.clean_after.unwrap_or(options.clean_after);

        let (flags, common) = (self.flags, common.clone());
        let config = move || flags.clone().config(&common);
        terminal.use_json(config()?.json);
        let as_json = terminal.is_json();
        let watch = paysort::Watch::new(options, config).on_event(move |event| log(event, as_json));
        let watched = watch.stop_on(terminal.stop_flag()).run()?;
        let verdict = if self.once { watched.verdict() } else { Ok(()) };
        // Standard output holds one JSON object, and that of an error comes later.
        if verdict.is_ok() || !as_json {
            terminal.show(&watched, describe);
        }
        verdict
    }
}

/// Each line is one write, so that those of several lanes do not mix.
fn log(event: &WatchEvent, as_json: bool) {
    let Value::Object(mut fields) = json!(event) else { unreachable!("an event is a tagged struct") };
    fields.retain(|_, value| !value.is_null());
    let time = format!("{:.3}", jiff::Timestamp::now());
    let line = if as_json {
        fields.insert("time".into(), time.into());
        Value::Object(fields).to_string()
    } else {
        let name = fields.remove("event").unwrap_or_default();
        let mut line = format!("{time} {}", name.as_str().unwrap_or_default());
        for (key, value) in fields.remove_entry("file").into_iter().chain(fields) {
            let _ = write!(line, " {key}={}", Printable(&value.to_string()));
        }
        line
    };
    let _ = std::io::stderr().write_all((line + "\n").as_bytes());
}

fn describe(watched: &Watched) -> String {
    format!(
        "Built {} with {}, and read {}; {} failed, {} waiting.\n",
        count(watched.built, "file"),
        count(watched.payments, "row"),
        count(watched.confirmed, "report"),
        watched.failed,
        watched.waiting
    )
}
