//! The one error type, and the faults of bad rows that it can carry.

mod fault;

use std::fmt::{self, Write};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use fault::{Fault, Faults};
pub(crate) use fault::{Flaw, Words};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Who has to act on an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The data is wrong. Nothing is published.
    Data,
    /// The command or the config is wrong.
    Usage,
    /// The machine failed. The same call resumes the job.
    Machine,
    /// A person must decide: going on might pay twice or overwrite something.
    Decision,
}

impl ErrorKind {
    /// The exit status of the `paysort` command for this kind.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Data => 1,
            Self::Usage => 2,
            Self::Machine => 3,
            Self::Decision => 4,
        }
    }
}

/// What the job's own recovery needs to know about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Other,
    /// A stored file is missing or fails its checksum.
    Damage,
    /// A write would pass `--disk`.
    OverCap,
    /// `--memory` is too small for this input.
    Memory,
    /// The quick way through a job has met something that only the careful way can judge.
    Doubt,
    /// What a job counted on in the ledger has changed: another has used its limits, or what it skips is free.
    Outrun,
    /// The caller asked the job to stop.
    Stopped,
    Io(io::ErrorKind),
}

impl Cause {
    pub fn is_full_disk(self) -> bool {
        matches!(self, Self::Io(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }
}

/// Words of a message that are for a person who can run the job's command again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Advice {
    /// A line on how to go on with the job after a failure.
    Resume,
    /// The choice for a job that has published nothing. It completes "run ...".
    RetryOrVoid,
}

/// Why a call failed: a kind, a message with the cure, and the bad rows if there are any.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    cause: Cause,
    message: String,
    /// Which bytes of the message they are.
    advice: Option<(Advice, Range<usize>)>,
    faults: Faults,
    /// The file that is damaged, or on which a system call has failed.
    path: Option<PathBuf>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, cause: Cause, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            cause,
            message: message.into(),
            advice: None,
            faults: Faults::default(),
            path: None,
        }))
    }

    pub(crate) fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, Cause::Other, message)
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, Cause::Other, message)
    }

    pub(crate) fn machine(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Machine, Cause::Other, message)
    }

    pub(crate) fn decision(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Decision, Cause::Other, message)
    }

    /// The message names `--memory` as the cure.
    pub(crate) fn memory(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, Cause::Memory, message)
    }

    /// A failed system call. `action` completes "cannot ...", as in "read".
    pub(crate) fn io(action: &str, path: &Path, error: &io::Error) -> Self {
        let cause = Cause::Io(error.kind());
        let cure = if cause.is_full_disk() { "; free some room on that disk, and try again" } else { "" };
        Self::new(ErrorKind::Machine, cause, format!("cannot {action} {}: {error}{cure}", path.display()))
            .about(path)
    }

    pub(crate) fn damage(path: &Path, what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Machine, Cause::Damage, format!("{} is damaged: {what}", path.display()))
            .about(path)
    }

    fn about(mut self, path: &Path) -> Self {
        self.0.path = Some(path.into());
        self
    }

    /// The file that is damaged, or on which a system call has failed.
    pub(crate) fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    pub(crate) fn with_faults(mut self, faults: Faults) -> Self {
        self.0.faults = faults;
        self
    }

    /// Adds a sentence, such as the cure that only a higher layer knows.
    pub(crate) fn and(mut self, sentence: impl fmt::Display) -> Self {
        let _ = write!(self.0.message, "\n{sentence}");
        self
    }

    /// Appends the words as they are, and marks them for [`Self::restated`].
    pub(crate) fn advising(mut self, advice: Advice, words: &str) -> Self {
        let start = self.0.message.len();
        self.0.message.push_str(words);
        self.0.advice = Some((advice, start..self.0.message.len()));
        self
    }

    /// The same error with other words in the place of this advice, if it has any.
    pub(crate) fn restated(mut self, advice: Advice, words: &str) -> Self {
        if let Some((_, place)) = self.0.advice.take_if(|(its, _)| *its == advice) {
            self.0.message.replace_range(place, words);
        }
        self
    }

    /// Whether more `--memory` or `--disk` would cure it.
    pub(crate) fn lacks_room(&self) -> bool {
        matches!(self.0.cause, Cause::Memory | Cause::OverCap)
            || self.0.faults.by_kind.contains_key(Fault::MEMORY)
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn cause(&self) -> Cause {
        self.0.cause
    }

    /// Who has to act.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What happened and what to do about it, without the list of faults.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The bad rows behind this error; empty if it is not about rows.
    pub fn faults(&self) -> &Faults {
        &self.0.faults
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let mut faults = Faults::default();
        faults.add(fault);
        Self::data("the input cannot be used as it is").with_faults(faults)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.message.lines().enumerate().try_for_each(|(index, line)| {
            write!(f, "{}{}", if index == 0 { "" } else { "\n" }, Printable(line))
        })?;
        if self.0.faults.total > 0 {
            write!(f, "\n{}", self.0.faults)?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// Users' text, shown so that it cannot drive a terminal or reorder a line.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            if c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}') {
                write!(f, "{}", c.escape_default())
            } else {
                f.write_char(c)
            }
        })
    }
}

/// A number and a noun that takes an `s`: "1 row", "2 rows".
pub(crate) struct Count(pub u64, pub &'static str);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}
