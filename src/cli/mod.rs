//! Flags in, messages and an exit status out. The work is the library's.

mod answers;
mod build;
mod cluster;
mod flags;
mod jobs;
mod manuals;
mod report;
mod terminal;
mod verify;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use paysort::{Resources, Result};

use terminal::Terminal;

const EXIT_STATUSES: &str = "\
Exit status:
  0  Done.
  1  The data is wrong. Nothing is published.
  2  The command or the config is wrong.
  3  The machine failed. The same command resumes.
  4  A person must decide: going on might pay twice or overwrite something.";

/// Turns payment rows of any size into one grouped XML document.
#[derive(Parser)]
#[command(version, after_help = EXIT_STATUSES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

/// The flags that every command takes.
#[derive(Args, Clone)]
#[command(next_help_heading = "For every command")]
struct Common {
    /// Where jobs and the ledger are kept [default: PAYSORT_STATE_DIR, or ~/.local/state/paysort]
    #[arg(long, global = true, value_name = "DIR", display_order = 900)]
    state_dir: Option<PathBuf>,
    /// Print the result as one JSON object
    #[arg(long, global = true, display_order = 901)]
    json: bool,
}

impl Common {
    fn resources(&self) -> Resources {
        let mut resources = Resources::default();
        resources.state_dir.clone_from(&self.state_dir);
        resources
    }

    /// A command for the user to paste. It keeps to this state folder, as another knows of no repeats.
    fn command_line<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> String {
        let state_dir = self.state_dir.as_ref().map(|dir| dir.display().to_string());
        let mut words = Vec::from_iter(words);
        words.extend(state_dir.iter().flat_map(|dir| ["--state-dir", dir]));
        format!("paysort {}", shlex::try_join(words).unwrap_or_default())
    }
}

#[derive(Subcommand)]
enum Command {
    /// Build a document from rows; after any failure, the same command resumes
    Build(build::Build),
    /// Make every check of `build`, but write no document and record nothing
    Check(build::Check),
    /// Print a commented config file for this kind of input
    Init(build::Init),
    /// Print a bank profile, with all that it inherits
    Profile(build::Profile),
    /// Check any pain.001 or pain.008 document: its XML, counts, sums, ids and every payment
    Verify(verify::Verify),
    /// Write a job's sign-off sheet: one HTML page to read, print and sign before the upload
    Report(report::Report),
    /// Build a document on a Slurm cluster, with the same bytes and checks as `build`
    Cluster(cluster::Cluster),
    /// Run one task of `cluster`; running it again does no harm
    Task(cluster::Task),
    /// Read the bank's status reports (pain.002) into the jobs that they answer
    Confirm(answers::Confirm),
    /// Write a job's payments of one status as rows that `build` reads, with the bank's reasons
    Export(answers::Export),
    /// See the jobs, and decide on them
    #[command(subcommand)]
    Jobs(jobs::Command),
    /// Build each file that arrives in a folder, and read the bank's reports that arrive there
    Watch(watch::Watch),
    /// Write the man pages and shell completions
    #[command(hide = true)]
    Manuals(manuals::Manuals),
}

pub fn main() -> ExitCode {
    let Cli { command, common } = Cli::parse();
    let terminal = Terminal::new(common.json);
    match run(command, &common, &terminal) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal.fail(&error);
            error.kind().exit_status().into()
        }
    }
}

fn run(command: Command, common: &Common, terminal: &Terminal) -> Result<()> {
    match command {
        Command::Build(build) => build.run(common, terminal),
        Command::Check(check) => check.run(common, terminal),
        Command::Init(init) => init.run(common, terminal),
        Command::Profile(profile) => profile.run(terminal),
        Command::Verify(verify) => verify.run(common, terminal),
        Command::Report(report) => report.run(common, terminal),
        Command::Watch(watch) => watch.run(common, terminal),
        Command::Manuals(manuals) => {
            manuals.run(terminal);
            Ok(())
        }
        Command::Cluster(cluster) => cluster.run(common, terminal),
        Command::Task(task) => task.run(),
        Command::Confirm(confirm) => confirm.run(common, terminal),
        Command::Export(export) => export.run(common, terminal),
        Command::Jobs(jobs) => jobs.run(common, terminal),
    }
}
