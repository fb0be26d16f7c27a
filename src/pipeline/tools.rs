//! What a job hands to its pipeline.

use std::path::{Path, PathBuf};

use rayon::ThreadPool;
use serde::{Deserialize, Serialize};

use super::Inputs;
use crate::document::Form;
use crate::error::{Error, Result};
use crate::ledger::{Claims, Ledger};
use crate::monitor::Monitor;
use crate::settings::Settings;
use crate::storage::{Background, Disk};

/// What a job fixes before it starts, so that a resumed run writes the same bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Header {
    pub message_id: String,
    pub created_at: String,
}

/// Where the pipeline puts what it makes.
pub(crate) struct Target {
    /// Where checkpoints go. Without one, it is a check: no document is written.
    pub job_dir: Option<PathBuf>,
    /// The document's final name. It is staged beside that.
    pub output: PathBuf,
    /// Tells this job's staged files from another's.
    pub job: String,
    /// The staged rejects file.
    pub rejects: Option<PathBuf>,
    pub index_dir: PathBuf,
    pub index_name: String,
}

impl Target {
    /// The file, beside an index, that holds the ids of the rows that were set aside.
    pub fn rejected_ids_name(index_name: &str) -> String {
        format!("{index_name}.aside")
    }

    /// How the names of all staged files start.
    pub const STAGED: &str = ".paysort-";

    pub(super) fn writes_documents(&self) -> bool {
        self.job_dir.is_some()
    }

    /// How the names of a job's staged files start. They are hidden and do not end in `.xml`, so that
    /// no uploader takes them.
    pub fn staged_prefix(job: &str) -> String {
        format!("{}{job}-", Self::STAGED)
    }

    pub fn stage(beside: &Path, job: &str, what: impl std::fmt::Display) -> PathBuf {
        beside.with_file_name(format!("{}{what}.tmp", Self::staged_prefix(job)))
    }

    pub fn staged(&self, part: usize) -> PathBuf {
        Self::stage(&self.output, &self.job, part + 1)
    }

    pub fn part_id(message_id: &str, part: usize) -> String {
        format!("{message_id}-{:04}", part + 1)
    }
}

/// What the pipeline works with and never changes.
#[derive(Clone, Copy)]
pub(crate) struct Tools<'a> {
    pub disk: &'a Disk,
    pub pool: &'a ThreadPool,
    pub background: &'a Background,
    pub monitor: &'a Monitor,
    pub settings: &'a Settings,
    pub form: &'a Form,
    pub header: &'a Header,
    pub target: &'a Target,
    /// A job whose rows are all sorted can finish without them.
    pub inputs: Result<&'a Inputs<'a>, &'a Error>,
    pub ledger: &'a Ledger,
    /// The claims that this job's payments must not be among.
    pub earlier: Claims<'a>,
}
