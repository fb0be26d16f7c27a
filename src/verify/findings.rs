//! One document's faults, which are found in any order and told in the document's.

use std::collections::BTreeMap;

use crate::document::read::Place;
use crate::error::{Count, Fault, Faults};

#[derive(Default)]
pub(super) struct Findings {
    total: u64,
    by_kind: BTreeMap<String, u64>,
    /// The earliest, with the order in which they were found to tell those of one place apart.
    first: BTreeMap<(Place, u64), Fault>,
    /// For each problem that is only a warning: how often it came, and its first case.
    warnings: BTreeMap<String, (u64, Fault)>,
}

impl Findings {
    pub fn add(&mut self, place: Place, mut fault: Fault) {
        self.total += 1;
        *self.by_kind.entry(fault.kind.clone()).or_default() += 1;
        fault.shorten();
        self.first.insert((Place { line: fault.line, ..place }, self.total), fault);
        if self.first.len() > Faults::KEPT {
            self.first.pop_last();
        }
    }

    /// The problem must be one of a few fixed sentences.
    pub fn warn(&mut self, fault: Fault) {
        self.warnings.entry(fault.problem.clone()).or_insert((0, fault)).0 += 1;
    }

    /// The warnings, if there is no fault.
    pub fn verdict(self) -> Result<Vec<String>, Faults> {
        let Self { total, by_kind, first, warnings } = self;
        if total > 0 {
            return Err(Faults { total, by_kind, first: first.into_values().collect() });
        }
        let sentence = |(count, Fault { line, column, problem, cure, .. })| {
            format!("{}, first on line {line} at {column}: {problem}; {cure}", Count(count, "element"))
        };
        Ok(warnings.into_values().map(sentence).collect())
    }
}
