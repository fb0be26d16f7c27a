//! Runs the same job through paysort and its peers, checks that they agree, and prints time, memory and
//! disk: `cargo bench --bench compare -- --help`. `docs/benchmark.md` has the method.

#[path = "../../tests/common/bank.rs"]
pub mod bank;
#[path = "../../tests/common/document.rs"]
pub mod document;
#[path = "../../tests/common/generator.rs"]
pub mod generator;

mod cases;
mod external_sort;
mod input;
mod layout;
mod measure;
mod peers;
mod race;
mod report;
mod staging;
mod tour;

use std::path::{self, PathBuf};
use std::process::ExitCode;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Parser, Subcommand, value_parser};

use crate::peers::{Job, Peer};
use crate::race::Race;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const PAYSORT: &str = env!("CARGO_BIN_EXE_paysort");

/// Times paysort and its peers on the same job, and checks that they agree
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench compare --")]
struct Options {
    /// Rows in each input
    #[arg(long, default_value_t = 5_000_000, value_parser = value_parser!(u64).range(1..))]
    rows: u64,
    /// The cases to run, or `all`
    #[arg(long, visible_alias = "shapes", value_delimiter = ',', default_values = cases::MAIN)]
    cases: Vec<String>,
    /// The peers to run; with no value, none [default: all that are installed]
    #[arg(long, value_delimiter = ',', num_args = 0..)]
    peers: Option<Vec<Peer>>,
    /// Timed rounds after the warm-up
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// Payments in the ledger, for the ledger cases [default: ten times --rows]
    #[arg(long)]
    earlier: Option<u64>,
    /// A folder on the disk to test, for inputs, work files and outputs
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    folder: PathBuf,
    /// More flags for `paysort build`, such as "--memory 32MiB --threads 1"
    #[arg(long, default_value = "", allow_hyphen_values = true)]
    flags: String,
    /// The program to time
    #[arg(long, default_value = PAYSORT, value_parser = program())]
    paysort: PathBuf,
    /// The Python that has the packages of benches/requirements.txt
    #[arg(long, default_value = "python3", value_parser = program())]
    python: PathBuf,
    /// A PostgreSQL database, as psql takes it
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
    /// A folder that holds pain.001.001.09.xsd, for xmllint
    #[arg(long, env = "PAYSORT_SCHEMAS", value_parser = PathBufValueParser::new().try_map(path::absolute))]
    schemas: Option<PathBuf>,
    /// Given by `cargo bench`, and not by `cargo test`
    #[arg(long, hide = true, global = true)]
    bench: bool,
    #[command(subcommand)]
    step: Option<Step>,
}

/// What it does instead of comparing. The hidden steps are what it runs in processes of their own.
#[derive(Subcommand)]
enum Step {
    /// Only write the input of a case
    Generate { case: String, rows: u64, path: PathBuf },
    /// Time every command and the library, with so many rows each
    Tour {
        #[arg(required = true, value_parser = value_parser!(u64).range(1..))]
        sizes: Vec<u64>,
        /// Only the lines whose titles hold this, or one of several texts with `|` between them
        #[arg(long, default_value = "")]
        only: String,
    },
    #[command(hide = true)]
    Peer { job: String },
    #[command(hide = true)]
    Library { way: String, rows: u64 },
    #[command(hide = true)]
    Answer,
}

impl Options {
    fn wants(&self, peer: &Peer) -> bool {
        self.peers.as_ref().is_none_or(|peers| peers.contains(peer))
    }

    fn scratch(&self) -> Result<tempfile::TempDir> {
        std::fs::create_dir_all(&self.folder)?;
        Ok(tempfile::TempDir::with_prefix_in("compare-", self.folder.canonicalize()?)?)
    }

    fn earlier(&self) -> u64 {
        self.earlier.unwrap_or(self.rows * 10)
    }
}

/// A name to look up on PATH, or a path that must still hold when the program runs in another folder.
fn program() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new()
        .try_map(|path| if path.iter().count() > 1 { path::absolute(path) } else { Ok(path) })
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this program too, with the test harness's arguments.
    let is_step = std::env::args().nth(1).is_some_and(|word| Step::has_subcommand(&word));
    if !is_step && !std::env::args().any(|word| word == "--bench") {
        return ExitCode::SUCCESS;
    }
    let options = Options::parse();
    let result = match &options.step {
        Some(step) => take(&options, step),
        None => compare(&options),
    };
    if let Err(error) = result {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn take(options: &Options, step: &Step) -> Result<()> {
    match step {
        Step::Generate { case, rows, path } => cases::named(case)?.input.write(*rows, path),
        Step::Tour { sizes, only } => tour::run(options, sizes, only),
        Step::Library { way, rows } => tour::library(way, *rows),
        Step::Answer => tour::answer(),
        Step::Peer { job } => serde_json::from_str::<Job>(job)?.run(),
    }
}

fn compare(options: &Options) -> Result<()> {
    let cases: Vec<_> = match options.cases.as_slice() {
        [word] if word == "all" => cases::CASES.iter().collect(),
        names => names.iter().map(|name| cases::named(name)).collect::<std::result::Result<_, _>>()?,
    };
    let folder = options.scratch()?;
    for case in cases {
        let race = Race { case, options, folder: folder.path() };
        report::print(case.name, &race.run().map_err(|error| format!("{}: {error}", case.name))?);
    }
    Ok(())
}
