//! Reads the bank's status reports into the jobs that they answer.

use std::path::Path;

use serde::Serialize;

use super::standing::check_unclashed;
use super::{JobInfo, Jobs};
use crate::error::{Error, ErrorKind, Result};
use crate::ledger::Reports;

/// What [`Jobs::confirm`] has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Confirmed {
    /// How many reports were read.
    pub reports: u64,
    /// How often a report has changed a payment's status.
    pub changed: u64,
    /// The jobs that were answered, as they stand now.
    pub jobs: Vec<JobInfo>,
    /// What the reports say that is no status.
    pub warnings: Vec<String>,
}

impl Jobs {
    /// Reads pain.002 files, in any order, and records all of them or none.
    ///
    /// An error of the kind [`Decision`](crate::ErrorKind::Decision) means that the reports *are*
    /// recorded, and that a payment is now in two documents. It is safe to read a report again.
    pub fn confirm(&self, reports: &[impl AsRef<Path>]) -> Result<Confirmed> {
        self.record_reports(reports, None)
    }

    /// Like [`Jobs::confirm`], for reports that all answer one job. It is for a message id that
    /// several jobs have used.
    pub fn confirm_job(&self, job: &str, reports: &[impl AsRef<Path>]) -> Result<Confirmed> {
        self.state.known_id(job)?;
        self.record_reports(reports, Some(job))
    }

    fn record_reports(&self, paths: &[impl AsRef<Path>], job: Option<&str>) -> Result<Confirmed> {
        let (host, state) = (self.host()?, &self.state);
        if !state.is_in_use()? {
            let root = state.root.display();
            return Err(Error::data(format!(
                "there is no job in {root} for a report to answer: check --state-dir"
            )));
        }
        let reports = Reports {
            ledger: &state.ledger,
            job,
            job_dir: &|id| state.job_dir(id),
            go_on: &|| host.monitor.go_on(),
            memory: host.budget.memory,
            slab_entries: host.budget.slab_entries,
            screen_bytes: host.budget.screen_bytes(),
        };
        let paths: Vec<_> = paths.iter().map(AsRef::as_ref).collect();
        let recorded = host.pool.install(|| reports.record(&paths)).map_err(|error| match error.kind() {
            ErrorKind::Data if error.faults().total > 0 => {
                Error::data("no report is recorded").with_faults(error.faults().clone())
            }
            _ => error,
        })?;

        let claims = self.state.catalog()?.claims_of(recorded.jobs())?;
        check_unclashed(claims.values()).map_err(|error| error.and("The reports are recorded."))?;
        let jobs = recorded.jobs().filter_map(|id| self.describe(id, claims.get(id)).transpose());
        let warnings = recorded.warnings.iter().map(|(warning, &times)| match times {
            1 => warning.clone(),
            _ => format!("{warning} ({times} times)"),
        });
        Ok(Confirmed {
            reports: recorded.reports,
            changed: recorded.changed,
            jobs: jobs.collect::<Result<_>>()?,
            warnings: warnings.collect(),
        })
    }
}
