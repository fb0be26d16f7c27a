//! Knows a file of payments that the bank has rejected, by the column that `export` gives it.
//!
//! Such a payment gets a new date each time that it is built, so the ledger compares it with the job in
//! that column, and with the job's other resends, at any date. No other payment may be compared so, not even
//! one that another job has had rejected: next month's could look just like it.

use std::collections::BTreeSet;

use super::Plan;
use crate::error::{Fault, Flaw};
use crate::input::{OwnedRow, Row};

/// Holds the id of the job in which the payment was first rejected.
pub(crate) const REJECTED_IN: &str = "paysort_rejected_in";

/// That column of one input.
pub(super) struct Marks {
    column: usize,
    /// What the first rows have there. `None` stands for any other payment.
    jobs: BTreeSet<Option<String>>,
}

impl Plan {
    pub(super) fn read_marks(&self, sample: &[OwnedRow]) -> Option<Marks> {
        let column = self.headers.iter().position(|header| header.eq_ignore_ascii_case(REJECTED_IN))?;
        let rows =
            sample.iter().map(OwnedRow::row).filter(|row| row.defect.is_none() && column < row.spans.len());
        // A note or a row of totals is no other payment.
        let payments = rows.filter(|row| self.names_account(row) || job_in(row, column).is_some());
        Some(Marks { column, jobs: payments.map(|row| job_in(&row, column).map(String::from)).collect() })
    }

    /// The jobs whose rejected payments this input has, and `None` if it has others.
    pub fn resent_jobs(&self) -> Vec<Option<&str>> {
        self.marks.as_ref().map_or(vec![None], |marks| marks.jobs.iter().map(Option::as_deref).collect())
    }

    /// The fault of a row that the first rows of a file have not led one to expect.
    #[cold]
    pub(super) fn stranger_fault(&self, row: &Row) -> Option<Fault> {
        let Marks { column, jobs } = self.marks.as_ref()?;
        let is_one_jobs = jobs.len() <= 1 && !jobs.contains(&None);
        let is_stranger = jobs.first().is_none_or(|job| job.as_deref() != job_in(row, *column));
        (is_one_jobs && is_stranger).then(|| {
            let problem = "this row was added to the rejected payments of one job";
            let flaw = Flaw::new("missing", problem, "put it in a file of its own");
            flaw.at(&self.file, row.line, REJECTED_IN, row.cell(*column))
        })
    }
}

fn job_in<'a>(row: &Row<'a>, column: usize) -> Option<&'a str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    Some(row.cell(column).trim()).filter(|id| (16..=64).contains(&id.len()) && id.bytes().all(is_plain))
}
