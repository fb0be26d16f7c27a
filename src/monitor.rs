//! How a caller follows a job, and stops it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Cause, Error, ErrorKind, Printable, Result};

/// What a job is busy with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Reading and checking rows; counted in bytes of input. A job may read its input more than once.
    Reading,
    /// Writing the document; counted in payments.
    Writing,
}

/// Something that a person may want to see while a job runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Comes often, from any thread.
    Progress {
        /// What is being done.
        stage: Stage,
        /// How much of it is done.
        done: u64,
        /// How much there is.
        total: u64,
    },
    /// A warning, or a word on a resume or a repair. It holds no control character.
    Note(&'a str),
}

pub(crate) type Listener = Arc<dyn Fn(Event<'_>) + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Monitor {
    pub listener: Option<Listener>,
    pub stop: Arc<AtomicBool>,
}

impl Monitor {
    pub fn progress(&self, stage: Stage, done: u64, total: u64) {
        if let Some(listener) = &self.listener {
            listener(Event::Progress { stage, done, total });
        }
    }

    pub fn note(&self, text: &str) {
        if let Some(listener) = &self.listener {
            listener(Event::Note(&Printable(text).to_string()));
        }
    }

    pub fn must_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    pub fn go_on(&self) -> Result<()> {
        if self.must_stop() {
            Err(Error::new(ErrorKind::Machine, Cause::Stopped, "stopped on request"))
        } else {
            Ok(())
        }
    }
}
