//! The peers, and the command that runs each.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::input::Source;
use crate::layout::Layout;
use crate::{Options, Result, external_sort, staging};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Peer {
    /// paysort itself on `even` with an empty ledger: shows what a case costs beyond the main job
    Even,
    Duckdb,
    Polars,
    Clickhouse,
    Sort,
    Sepaxml,
    Extsort,
    Sqlite,
    Postgres,
    Xmllint,
}

/// What a peer's process is told, as JSON. `peers.py` has the same type.
#[derive(Deserialize, Serialize)]
pub struct Job {
    pub peer: Peer,
    pub input: PathBuf,
    pub source: Source,
    pub columns: Vec<String>,
    pub text_columns: Vec<String>,
    pub has_bad_amounts: bool,
    pub layout: Layout,
    pub output: PathBuf,
    pub scratch: PathBuf,
    pub postgres: Option<String>,
}

impl Peer {
    pub fn title(self) -> &'static str {
        match self {
            Self::Even => "paysort on plain `even`",
            Self::Duckdb => "DuckDB",
            Self::Polars => "Polars",
            Self::Clickhouse => "ClickHouse",
            Self::Sort => "GNU sort and mawk",
            Self::Sepaxml => "sepaxml",
            Self::Extsort => "extsort crate",
            Self::Sqlite => "SQLite staging table",
            Self::Postgres => "PostgreSQL staging table",
            Self::Xmllint => "xmllint",
        }
    }

    /// What it needs for this kind of input and does not have here.
    pub fn lacks(self, source: Source, options: &Options) -> Option<&'static str> {
        let works = |command: &mut Command| {
            command.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
        };
        let python = |code| works(Command::new(&options.python).args(["-c", code]));
        let (present, need) = match (self, source) {
            (Self::Duckdb, Source::Xlsx) => {
                (python("import duckdb; duckdb.load_extension('excel')"), "duckdb with its excel extension")
            }
            (Self::Polars, Source::Xlsx) => (python("import polars, fastexcel"), "polars and fastexcel"),
            (Self::Duckdb, _) => (python("import duckdb"), "duckdb"),
            (Self::Polars, _) => (python("import polars"), "polars"),
            (Self::Clickhouse, _) => (python("import chdb"), "chdb"),
            (Self::Sepaxml, _) => (python("import sepaxml"), "sepaxml"),
            (Self::Sort, _) => (python("import shutil; assert shutil.which('mawk')"), "Python and mawk"),
            (Self::Postgres, _) => (options.postgres.is_some(), "--postgres"),
            (Self::Xmllint, _) => {
                let installed = works(Command::new("xmllint").arg("--version"));
                (installed && options.schemas.is_some(), "xmllint and --schemas")
            }
            (Self::Even | Self::Extsort | Self::Sqlite, _) => return None,
        };
        (!present).then_some(need)
    }
}

impl Job {
    pub fn command(&self, python: &Path) -> Result<Command> {
        let mut command;
        if matches!(self.peer, Peer::Extsort | Peer::Sqlite | Peer::Postgres) {
            command = Command::new(std::env::current_exe()?);
            command.arg("peer");
        } else {
            command = Command::new(python);
            command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers.py"));
        }
        command.arg(serde_json::to_string(self)?);
        Ok(command)
    }

    /// Does the job in this process, for the peers that are written in Rust.
    pub fn run(&self) -> Result<()> {
        match (self.peer, &self.postgres) {
            (Peer::Extsort, _) => external_sort::run(self)?,
            (Peer::Sqlite, _) => staging::sqlite(self)?,
            (Peer::Postgres, Some(server)) => staging::postgres(self, server)?,
            _ => return Err(format!("{} is not built in", self.peer.title()).into()),
        }
        Ok(File::open(&self.output)?.sync_all()?)
    }
}
