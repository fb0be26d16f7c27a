//! Reads the bank's status reports into the jobs that they answer.

use std::path::Path;

use serde::Serialize;

use super::{JobInfo, Jobs};
use crate::error::{Error, Result};

/// What [`Jobs::confirm`] has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Confirmed {
    /// How many reports were read.
    pub reports: u64,
    /// How many payments now have another status.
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
    /// recorded, and that a payment is now in two documents. After any other, nothing has changed.
    pub fn confirm(&self, reports: &[impl AsRef<Path>]) -> Result<Confirmed> {
        Err(Error::usage(format!("this release cannot read the {} status reports yet", reports.len())))
    }
}
