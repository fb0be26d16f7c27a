//! A job's states, and the decisions that people make on it.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// At work, or interrupted. The same command resumes it.
    Running,
    /// The machine failed. The same command resumes it.
    Failed,
    /// The document is published, and the bank has not answered for every payment.
    Generated,
    /// The bank has taken every payment.
    Confirmed,
    /// The bank has answered for every payment, and rejected some.
    PartlyRejected,
    /// The bank has rejected every payment.
    Rejected,
    /// It cannot be known whether the document left, or the job cannot go on.
    NeedsReview,
    /// Its payments may be built again.
    Void,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A state, and what is wrong if anything is.
pub(crate) struct Condition {
    pub state: State,
    pub trouble: Option<String>,
}

impl From<State> for Condition {
    fn from(state: State) -> Self {
        Self { state, trouble: None }
    }
}

impl State {
    pub(super) fn because(self, trouble: impl Into<String>) -> Condition {
        Condition { state: self, trouble: Some(trouble.into()) }
    }
}

/// What a person can decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Go on: what was in doubt has not left.
    Retry,
    /// The bank has taken the document.
    Accept,
    /// The document was never sent.
    Void,
    /// Void an earlier job, and take its place.
    Replace,
    /// Leave out payments that earlier jobs hold.
    SkipRepeats,
    /// Pay again what earlier jobs hold.
    AllowRepeats,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A person's decision, as it is recorded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// What was decided.
    pub action: Action,
    /// The login name and the user id of the process.
    pub user: String,
    /// When, in RFC 3339.
    pub at: String,
    /// Which jobs or how many payments it concerned.
    pub detail: String,
}

impl Decision {
    pub(crate) fn now(action: Action, detail: impl Into<String>) -> Self {
        let name = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        let user =
            format!("{} (uid {})", name.as_deref().unwrap_or("unknown"), rustix::process::getuid().as_raw());
        Self { action, user, at: format!("{:.0}", Timestamp::now()), detail: detail.into() }
    }
}
