//! What is timed: one row for each case.

use crate::generator::Shape;
use crate::input::{Edit, Input, Source};
use crate::peers::Peer::{self, *};

pub struct Case {
    pub name: &'static str,
    pub input: Input,
    /// A lower `--rows` lowers it.
    pub max_rows: u64,
    pub task: Task,
    /// paysort's flags beyond the defaults.
    pub flags: &'static str,
    /// The peers' document in `layouts.toml`.
    pub layout: &'static str,
    pub peers: &'static [Peer],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Build,
    /// Build, with `--earlier` other payments in the ledger.
    BuildAfterOthers,
    /// Build, under a limit for each merchant.
    BuildWithLimits,
    /// Check the document that paysort built.
    Verify,
}

const ALL: &[Peer] = &[Duckdb, Polars, Clickhouse, Sort, Extsort, Sqlite, Postgres];
const ENGINES: &[Peer] = &[Duckdb, Polars, Clickhouse];
const ENGINES_AND_EVEN: &[Peer] = &[Even, Duckdb, Polars, Clickhouse];
const GENERIC: &str = "--format xml --group-by debtor_name,execution_date";

pub const EVEN: Case = shaped("even", Shape::Even, ALL);

/// The cases that run unless others are named.
pub const MAIN: [&str; 5] = ["even", "hot", "single", "tiny", "messy"];

pub const CASES: &[Case] = &[
    EVEN,
    shaped("hot", Shape::Hot, ALL),
    shaped("single", Shape::Single, ALL),
    shaped("tiny", Shape::Tiny, ALL),
    shaped("messy", Shape::Messy, &[Even, Duckdb, Polars, Clickhouse, Extsort, Sqlite, Postgres]),
    Case { max_rows: 100, ..shaped("small", Shape::Single, &[Sepaxml, Duckdb, Polars, Sort, Sqlite]) },
    Case { max_rows: 100_000, ..saved("xlsx", Source::Xlsx, &[Duckdb, Polars]) },
    saved("jsonl", Source::Jsonl, ENGINES),
    saved("gzip", Source::Gzip, ENGINES),
    saved("semicolons", Source::Semicolons, ENGINES_AND_EVEN),
    saved("quoted", Source::Quoted, ENGINES),
    edited("wide", Edit::Wide, ENGINES),
    edited("greek", Edit::Greek, ENGINES),
    edited("sorted", Edit::Sorted, ENGINES),
    edited("reversed", Edit::Reversed, ENGINES),
    Case { flags: "--rejects rejects.csv", ..edited("half-bad", Edit::HalfBad, ENGINES) },
    Case {
        flags: "--format pain.008.001.08",
        layout: "debits",
        ..edited("debits", Edit::Debits, ENGINES_AND_EVEN)
    },
    Case { layout: "full", ..edited("full", Edit::Full, ENGINES_AND_EVEN) },
    Case { flags: GENERIC, layout: "generic", ..shaped("generic", Shape::Even, ENGINES) },
    Case { flags: GENERIC, layout: "generic", ..edited("long-keys", Edit::LongKeys, ENGINES) },
    Case { task: Task::BuildAfterOthers, ..shaped("ledger", Shape::Even, &[Even]) },
    Case { task: Task::BuildAfterOthers, max_rows: 100, ..shaped("ledger-small", Shape::Even, &[Even]) },
    Case { task: Task::BuildWithLimits, ..edited("limits", Edit::Merchants, &[Even]) },
    Case { task: Task::Verify, ..shaped("verify", Shape::Even, &[Xmllint]) },
];

const fn shaped(name: &'static str, shape: Shape, peers: &'static [Peer]) -> Case {
    let input = Input { shape, edit: Edit::None, source: Source::Csv };
    Case { name, input, max_rows: u64::MAX, task: Task::Build, flags: "", layout: "transfers", peers }
}

const fn saved(name: &'static str, source: Source, peers: &'static [Peer]) -> Case {
    let even = shaped(name, Shape::Even, peers);
    Case { input: Input { source, ..even.input }, ..even }
}

const fn edited(name: &'static str, edit: Edit, peers: &'static [Peer]) -> Case {
    let even = shaped(name, Shape::Even, peers);
    Case { input: Input { edit, ..even.input }, ..even }
}

pub fn named(name: &str) -> Result<&'static Case, String> {
    CASES.iter().find(|case| case.name == name).ok_or_else(|| {
        let names: Vec<_> = CASES.iter().map(|case| case.name).collect();
        format!("no case {name}: take `all`, or some of {}", names.join(", "))
    })
}
