//! What a finished job tells its caller.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::State;
use crate::error::{Count, Faults};
use crate::pipeline::{Inputs, Made, Pipeline};

/// Where the rows were sorted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// They all fitted in memory.
    #[default]
    InMemory,
    /// They went through partition files.
    Spilled,
}

/// One document of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DocumentInfo {
    /// Its final name.
    pub path: PathBuf,
    /// Its `MsgId`.
    pub message_id: String,
    /// Its `NbOfTxs`.
    pub payments: u64,
    /// Its `CtrlSum`.
    pub control_sum: String,
    /// Its size.
    pub bytes: u64,
}

/// The result of a build or a check. `rows` is `payments + rejected + superseded + skipped`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The job's id; `None` for a check.
    pub job: Option<String>,
    /// `None` for a check.
    pub state: Option<State>,
    /// Where the rows were sorted.
    pub mode: Mode,
    /// Rows read, without empty rows and rows of totals.
    pub rows: u64,
    /// Rows written.
    pub payments: u64,
    /// Bad rows that were set aside.
    pub rejected: u64,
    /// Rows that a later version replaces.
    pub superseded: u64,
    /// Rows that were left out because an earlier job holds them.
    pub skipped: u64,
    /// Blocks written.
    pub groups: u64,
    /// The exact sum of each currency.
    pub totals: BTreeMap<String, String>,
    /// Names and other texts that were changed to fit the profile's characters.
    pub converted_texts: u64,
    /// Rows that an earlier run had already taken in.
    pub resumed_rows: u64,
    /// How often this run read the input.
    pub passes: u64,
    /// The most bytes of work files at one time.
    pub peak_work_bytes: u64,
    /// The documents, in order.
    pub files: Vec<DocumentInfo>,
    /// The list of a split job's documents.
    pub manifest: Option<PathBuf>,
    /// The file of rejected rows.
    pub rejects: Option<PathBuf>,
    /// Why rows were rejected.
    pub faults: Faults,
    /// What a bank may not like, and what was passed over in the input.
    pub warnings: Vec<String>,
    /// The job had finished before, and this run wrote nothing.
    pub already_done: bool,
}

impl Summary {
    /// All but the job and the files.
    pub(super) fn of(pipeline: &Pipeline, made: &Made, inputs: Option<&Inputs>) -> Self {
        let intake = pipeline.intake();
        let mut warnings = inputs.map(input_warnings).unwrap_or_default();
        warnings.extend(intake.totals_rows.iter().map(|&(line, _)| {
            let (input, line) = pipeline.progress.read.locate(line);
            let name = inputs.map_or("the input", |inputs| &inputs.list[input].name);
            format!("{name}: line {line} is a row of totals: it is not paid, and the table ends there")
        }));
        warnings.extend(intake.tally.warnings());
        warnings.extend(pipeline.limits_warning());
        Self {
            mode: if pipeline.progress.has_spilled { Mode::Spilled } else { Mode::InMemory },
            rows: intake.rows,
            payments: intake.tally.payments,
            rejected: intake.rejected,
            superseded: intake.superseded,
            skipped: intake.skipped,
            groups: made.groups,
            totals: intake.tally.totals(),
            converted_texts: intake.tally.converted_texts,
            resumed_rows: pipeline.resumed_rows,
            passes: pipeline.passes,
            faults: intake.faults.clone(),
            warnings,
            ..Self::default()
        }
    }
}

fn input_warnings(inputs: &Inputs) -> Vec<String> {
    let mut warnings = Vec::new();
    for input in &inputs.list {
        let (name, dialect, unused) = (&input.name, &input.dialect, input.binding.unused_columns());
        if !unused.is_empty() {
            warnings.push(format!("{name}: these columns are not used: {}", unused.join(", ")));
            let header = input.binding.plan().and_then(|plan| plan.vague_amount());
            warnings
                .extend(header.map(|header| format!("{name}: the amounts are those of the column {header}")));
        }
        if dialect.title_rows > 0 {
            let rows = Count(dialect.title_rows as u64, "row");
            warnings
                .push(format!("{name}: passed over {rows} above the header on line {}", dialect.header_line));
        }
        if let Some(sheet) = dialect.sheet.as_ref().filter(|_| !dialect.other_sheets.is_empty()) {
            warnings
                .push(format!("{name}: read the sheet {sheet}, and not {}", dialect.other_sheets.join(", ")));
        }
    }
    if inputs.resent_jobs().len() > 1 {
        warnings.push(
            "rejected payments are built along with others, so the ledger will not know another resend of them at a \
             distant date: use their export only once. Built on its own, an export is known at any date"
                .into(),
        );
    }
    warnings
}
