//! What a watcher tells: events for a log, and counts. Neither holds anything from inside a file.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::Serialize;

use crate::error::{Cause, Count, Error, ErrorKind, Result};

/// One line of a watcher's log. It names files and jobs and counts rows, but holds no payment data.
/// `file` is an input's name in the inbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant tells of its fields")]
pub enum WatchEvent {
    /// The watcher has begun, with `resumed` inputs that an earlier run had begun on.
    Watching { inbox: PathBuf, lanes: usize, resumed: usize },
    /// The file is quiet, but a writer has it open.
    HeldOpen { file: String },
    /// It cannot be known whether a writer has this file open, so only the quiet time guards it. Told once.
    WritersUnknown { file: String },
    /// A lane has begun on the file.
    Started { file: String, lane: usize },
    /// The file changed or vanished during its job. Nothing was published, and it waits to be quiet again.
    Changed { file: String },
    /// The machine failed, and the job goes on after a pause.
    Retrying { file: String, retry: u32, after_ms: u64, error: Option<String> },
    /// `output`, a document or a manifest, is published, and the file is in the done folder.
    Built {
        file: String,
        job: String,
        output: PathBuf,
        payments: u64,
        rejected: u64,
        skipped: u64,
        warnings: usize,
    },
    /// The file was a status report. It is read, and in the done folder.
    Confirmed { file: String },
    /// The file is in the failed folder, beside `reason`. `job` is one that may have published a document.
    Failed { file: String, kind: ErrorKind, job: Option<String>, faults: u64, reason: PathBuf },
    /// A changed config is in force. New resources are not, until a restart.
    Reloaded { needs_restart: bool },
    /// A changed config is broken, and the old one stays in force. The file `reason` says why.
    ReloadRefused { reason: PathBuf },
    /// Old work was removed.
    Cleaned { jobs: usize, bytes: u64 },
    /// The watcher cannot do something of its own, and will try again.
    Trouble { cannot: String, error: Option<String> },
}

/// What one run of a watcher has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Watched {
    /// Inputs that became documents.
    pub built: u64,
    /// Status reports that were read.
    pub confirmed: u64,
    /// Files that went to the failed folder.
    pub failed: u64,
    /// Those of them that failed on something else than their content.
    pub for_review: u64,
    /// Rows written.
    pub payments: u64,
    /// Bad rows that were set aside.
    pub rejected: u64,
    /// Failures of the machine that were followed by another try.
    pub retries: u64,
    /// Files that are not finished: not yet whole, without their marker, or interrupted.
    pub waiting: u64,
    /// Whether it was stopped on request.
    pub stopped: bool,
    /// Whether the config on disk is broken, and an older one in force.
    pub config_is_broken: bool,
}

impl Watched {
    /// An error unless the inbox was drained and no file failed.
    pub fn verdict(&self) -> Result<()> {
        let failed =
            || format!("{} failed: see the reasons in the failed folder", Count(self.failed, "file"));
        match self {
            Self { for_review: 1.., .. } => Err(Error::decision(failed())),
            Self { stopped: true, .. } => Err(Error::machine("stopped on request; the same command resumes")),
            Self { failed: 1.., .. } => Err(Error::data(failed())),
            _ => Ok(()),
        }
    }
}

/// The message, if it is of a sort that holds only paths, sizes and the system's words.
pub(super) fn loggable(error: &Error) -> Option<String> {
    matches!(error.cause(), Cause::Io(_) | Cause::OverCap).then(|| error.message().lines().take(1).collect())
}

pub(super) type Listener = Box<dyn Fn(&WatchEvent) + Send + Sync>;

pub(super) struct News {
    listener: Listener,
    counts: Mutex<Watched>,
}

impl News {
    pub fn new(listener: Listener) -> Self {
        Self { listener, counts: Mutex::default() }
    }

    pub fn tell(&self, event: WatchEvent) {
        self.counts.lock().expect("no holder panics").count(&event);
        (self.listener)(&event);
    }

    pub fn trouble(&self, cannot: &str, error: &Error) {
        self.tell(WatchEvent::Trouble { cannot: cannot.into(), error: loggable(error) });
    }

    pub fn counts(&self) -> Watched {
        self.counts.lock().expect("no holder panics").clone()
    }
}

impl Watched {
    fn count(&mut self, event: &WatchEvent) {
        match event {
            WatchEvent::Built { payments, rejected, .. } => {
                self.built += 1;
                self.payments += payments;
                self.rejected += rejected;
            }
            WatchEvent::Failed { kind, .. } => {
                self.failed += 1;
                self.for_review += u64::from(matches!(kind, ErrorKind::Machine | ErrorKind::Decision));
            }
            WatchEvent::Confirmed { .. } => self.confirmed += 1,
            WatchEvent::Retrying { .. } => self.retries += 1,
            WatchEvent::Reloaded { .. } => self.config_is_broken = false,
            WatchEvent::ReloadRefused { .. } => self.config_is_broken = true,
            _ => {}
        }
    }

    /// Replaces the file in one step. Unlike our other files it is for another user to read.
    pub(super) fn write_metrics(&self, path: &Path, running: usize) -> Result<()> {
        let now = jiff::Timestamp::now().as_second() as u64;
        let mut text = String::new();
        for (name, value, help) in [
            ("built_total", self.built, "Inputs that became documents"),
            ("confirmed_total", self.confirmed, "Status reports that were read"),
            ("failed_total", self.failed, "Files that went to the failed folder"),
            ("for_review_total", self.for_review, "Files that failed on something else than their content"),
            ("payments_total", self.payments, "Rows written"),
            ("rejected_total", self.rejected, "Bad rows that were set aside"),
            ("retries_total", self.retries, "Tries after a failure of the machine"),
            ("waiting", self.waiting, "Files in the inbox that are not at work"),
            ("running", running as u64, "Files at work"),
            ("config_broken", self.config_is_broken.into(), "1 while an older config is in force"),
            ("heartbeat_timestamp_seconds", now, "When this file was written"),
        ] {
            let (kind, name) =
                (if name.ends_with("_total") { "counter" } else { "gauge" }, format!("paysort_watch_{name}"));
            let _ = writeln!(text, "# HELP {name} {help}.\n# TYPE {name} {kind}\n{name} {value}");
        }
        let staged = path.with_added_extension("new");
        let written = std::fs::write(&staged, text).and_then(|()| std::fs::rename(&staged, path));
        written.map_err(|error| Error::io("write", path, &error))
    }
}
