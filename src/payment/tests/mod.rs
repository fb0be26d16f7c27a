//! Rows against the rules. The documents that they become are tested in `document`.

mod cells;
mod columns;
mod fast_path;
mod rules;

use std::sync::Arc;

use super::*;
use crate::document::tests::{TODAY, build, settings, table, texts};
use crate::error::{ErrorKind, Result};
use crate::input::{OwnedRow, Row};

const PAYEE: &str = "creditor_name;creditor_iban;amount";
const SUPPLIES: &str = "Sample Supplies;DE80123456780000001001";

/// A plan for a table with semicolons, and its rows.
fn plan(toml: &str, mode: ReadMode, text: &str) -> Result<(Plan, Vec<OwnedRow>)> {
    let (headers, rows) = table(text, b';');
    let rules = Rules::new(&settings(toml), TODAY, mode)?;
    Ok((Plan::new(Arc::new(rules), "in.csv", &headers, &rows)?, rows))
}

/// For each row the value of a field, or else the kinds of its faults after a `!`.
fn outcomes(toml: &str, mode: ReadMode, text: &str, field: &str) -> Vec<String> {
    let (plan, rows) = plan(toml, mode, text).unwrap();
    let outcome = |row: &OwnedRow| {
        let (mut record, mut faults, mut value) = (Record::default(), Vec::new(), Vec::new());
        if plan.check(&row.row(), &mut record, &mut Tally::default(), &mut faults) == Checked::Good {
            plan.value(plan.source(field).unwrap(), &row.row(), &record, &mut value);
        }
        String::from_utf8(value).unwrap()
            + &faults.iter().map(|fault| format!("!{}", fault.kind)).collect::<String>()
    };
    rows.iter().map(outcome).collect()
}

/// Asserts what each cell of one column becomes, where every other field is set.
#[track_caller]
fn assert_column(toml: &str, field: &str, cells: &[(&str, &str)]) {
    let mut all = settings(toml);
    let other = [("creditor_name", "Sample"), ("creditor_iban", "DE80123456780000001001"), ("amount", "1")];
    all.set.extend(other.map(|(name, value)| (name.into(), value.into())));
    all.set.remove(field);
    let rows: String = cells.iter().map(|(cell, _)| format!("\n\"{}\"", cell.replace('"', "\"\""))).collect();
    let found =
        outcomes(&toml::to_string(&all).unwrap(), ReadMode::Convert, &format!("{field}{rows}"), field);
    let found: Vec<_> = cells.iter().zip(&found).map(|((cell, _), value)| (*cell, value.as_str())).collect();
    assert_eq!(found, cells);
}
