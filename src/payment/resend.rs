//! Knows a file of payments that the bank has rejected, by the column that `export` gives it.
//!
//! Such a payment gets a new date each time that it is built, so the ledger compares it with the jobs of
//! that column, and with their other resends, at any date. No other payment may be taken for one: next
//! month's could look just like it.

use std::collections::BTreeSet;

use super::Plan;
use crate::error::{Fault, Flaw};
use crate::input::{OwnedRow, Row};

/// Holds the ids of the jobs in which the payment was rejected, with spaces between them.
pub(crate) const REJECTED_IN: &str = "paysort_rejected_in";

pub(super) struct Resend {
    column: usize,
    jobs: BTreeSet<String>,
}

impl Resend {
    /// More than are ever joined into one file. The ledger keeps them all.
    const MOST_JOBS: usize = 100;

    /// `None` unless each of the first rows names a job.
    pub fn of(headers: &[String], sample: &[OwnedRow]) -> Option<Self> {
        let (column, mut jobs) = (headers.iter().position(|header| header == REJECTED_IN)?, BTreeSet::new());
        for row in sample.iter().map(OwnedRow::row).filter(|row| row.defect.is_none()) {
            let mut ids = job_ids(row.cells().nth(column)?).peekable();
            ids.peek()?;
            jobs.extend(ids.map(String::from));
        }
        (1..=Self::MOST_JOBS).contains(&jobs.len()).then_some(Self { column, jobs })
    }
}

fn job_ids(cell: &str) -> impl Iterator<Item = &str> {
    let is_id = |word: &&str| {
        (16..=64).contains(&word.len())
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    cell.split_whitespace().filter(is_id)
}

impl Plan {
    /// The jobs whose rejected payments are all that this input has.
    pub fn resent_jobs(&self) -> Option<&BTreeSet<String>> {
        self.resend.as_ref().map(|resend| &resend.jobs)
    }

    /// The fault of a row far down in such a file that is no rejected payment.
    #[cold]
    pub(super) fn stranger_fault(&self, row: &Row) -> Option<Fault> {
        let cell = row.cell(self.resend.as_ref()?.column);
        job_ids(cell).next().is_none().then(|| {
            let problem = "this row was added to a file of rejected payments";
            let flaw = Flaw::new("missing", problem, "put new payments in a file of their own");
            flaw.at(&self.file, row.line, REJECTED_IN, cell)
        })
    }
}
