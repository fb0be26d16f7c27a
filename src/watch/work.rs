//! One lane's work on one ticket: build or confirm the input, try again if the machine fails, and file it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::WatchOptions;
use super::folders::Folders;
use super::inbox::Content;
use super::lanes::JobLane;
use super::news::{News, WatchEvent, loggable};
use super::reason::reason;
use super::ticket::Ticket;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::job::{Build, Input, Jobs};
use crate::parallel::contain;

const RETRIES: u32 = 3;

/// What became of a ticket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// Its input is filed, or will arrive anew.
    Closed,
    /// It is closed, and its input needs a larger lane.
    Outgrown,
    /// It stays open for the next run.
    Stopped,
}

#[derive(Clone, Copy)]
pub(super) struct Worker<'a> {
    pub options: &'a WatchOptions,
    pub folders: &'a Folders,
    pub news: &'a News,
    pub lane: &'a JobLane,
    pub stop: &'a Arc<AtomicBool>,
}

/// A success, as the done folder and the log tell it.
struct Success {
    summary: Value,
    event: WatchEvent,
}

fn changed() -> Error {
    Error::data("the file changed after it was taken")
}

/// A failed call after a document has its name is a decision, but trying again still finishes the job.
fn is_machines(error: &Error) -> bool {
    error.kind() == ErrorKind::Machine || matches!(error.cause(), Cause::Io(_))
}

impl Worker<'_> {
    /// After an error the ticket is still open, and this can be called again.
    pub fn work(&self, ticket: &Ticket) -> Result<Ending> {
        contain(|| {
            ticket.issue(self.folders)?;
            if !self.folders.disk.exists(&ticket.input)? {
                return ticket.end(&self.folders.disk).map(|()| Ending::Closed);
            }
            self.news.tell(WatchEvent::Started { file: ticket.file(), lane: ticket.lane });
            match self.persist(ticket) {
                Ok(success) if ticket.take_unchanged(&self.folders.disk)? => self.succeed(ticket, success),
                Ok(_) => self.give_up(ticket, changed()),
                Err(_) if self.must_stop() => Ok(Ending::Stopped),
                Err(error) => self.give_up(ticket, error),
            }
        })
    }

    /// Removes old work.
    pub fn clean(&self) {
        match contain(|| self.jobs()?.clean(self.options.clean_after, false)) {
            Ok(cleaned) if cleaned.jobs.is_empty() && cleaned.paths.is_empty() => {}
            Ok(cleaned) => {
                self.news.tell(WatchEvent::Cleaned { jobs: cleaned.jobs.len(), bytes: cleaned.bytes })
            }
            Err(error) => self.news.trouble("clean up", &error),
        }
    }

    fn must_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// The lane waits out each pause. Its share of the disk is still in use, and a machine that is
    /// failing should not be fed the whole inbox.
    fn persist(&self, ticket: &Ticket) -> Result<Success> {
        let mut retry = 0;
        loop {
            let error = match contain(|| self.attempt(ticket)) {
                Err(error) if is_machines(&error) && retry < RETRIES => error,
                result => return result,
            };
            if self.must_stop() || !ticket.is_unchanged() || self.is_outgrown(ticket, &error) {
                return Err(error);
            }
            let (pause, start) = (self.options.retry_after.saturating_mul(4u32.pow(retry)), Instant::now());
            retry += 1;
            let (file, after_ms) = (ticket.file(), pause.as_millis() as u64);
            self.news.tell(WatchEvent::Retrying { file, retry, after_ms, error: loggable(&error) });
            while start.elapsed() < pause {
                if self.must_stop() {
                    return Err(error);
                }
                std::thread::sleep(pause.min(Duration::from_millis(20)));
            }
        }
    }

    fn attempt(&self, ticket: &Ticket) -> Result<Success> {
        if !ticket.is_unchanged() {
            return Err(changed());
        }
        let file = ticket.file();
        if ticket.content == Content::Report {
            let answers = self.jobs()?.confirm(&[&ticket.input])?;
            return Ok(Success { summary: json!(answers), event: WatchEvent::Confirmed { file } });
        }
        let mut summary = self.build(ticket).run(&ticket.output)?;
        if let Some(empty) = summary.rejects.take_if(|_| summary.rejected == 0) {
            self.folders.disk.remove(&empty)?;
        }
        let event = WatchEvent::Built {
            file,
            job: summary.job.clone().unwrap_or_default(),
            output: summary.manifest.as_ref().unwrap_or(&ticket.output).clone(),
            payments: summary.payments,
            rejected: summary.rejected,
            skipped: summary.skipped,
            warnings: summary.warnings.len(),
        };
        Ok(Success { summary: json!(summary), event })
    }

    fn build(&self, ticket: &Ticket) -> Build<'static> {
        let mut build = Build::new(ticket.settings.clone())
            .input(Input::file(&ticket.input).called(ticket.file()))
            .resources(self.lane.resources.clone())
            .stop_on(self.stop.clone());
        let (ticket, disk) = (ticket.clone(), self.folders.disk.clone());
        build.gate = Some(Arc::new(move || ticket.take_unchanged(&disk)?.then_some(()).ok_or_else(changed)));
        build.budget = Some(self.lane.budget);
        build
    }

    fn jobs(&self) -> Result<Jobs> {
        let mut jobs = Jobs::open(self.lane.resources.clone())?.stop_on(self.stop.clone());
        jobs.budget = Some(self.lane.budget);
        Ok(jobs)
    }

    fn is_outgrown(&self, ticket: &Ticket, error: &Error) -> bool {
        !self.lane.is_largest() && !ticket.is_held() && error.lacks_room()
    }

    fn succeed(&self, ticket: &Ticket, Success { summary, event }: Success) -> Result<Ending> {
        let note = format!("{:#}\n", json!({"ticket": ticket.id, "summary": summary}));
        self.folders.file(ticket, &self.folders.done, ".summary.json", |_| note)?;
        self.news.tell(event);
        Ok(Ending::Closed)
    }

    fn give_up(&self, ticket: &Ticket, error: Error) -> Result<Ending> {
        let (folders, file) = (self.folders, ticket.file());
        // The job that stays, because a document of it may have left.
        let job =
            match (ticket.content != Content::Report).then(|| self.build(ticket).abandon(&ticket.output)) {
                Some(Err(damage)) if damage.kind() == ErrorKind::Decision => Some("unknown".into()),
                job => job.transpose()?.flatten(),
            };
        if job.is_none() && self.is_outgrown(ticket, &error) {
            return folders.release(ticket).map(|()| Ending::Outgrown);
        }
        let is_unchanged = ticket.take_unchanged(&folders.disk)?;
        if !is_unchanged && (job.is_none() || !ticket.take(&folders.disk)?) {
            folders.release(ticket)?;
            self.news.tell(WatchEvent::Changed { file });
            return Ok(Ending::Closed);
        }
        let kind = if job.is_some() { ErrorKind::Decision } else { error.kind() };
        let note = |filed: &Path| reason(ticket, &error, job.as_deref(), filed);
        let reason = folders.file(ticket, &folders.failed, ".reason.txt", note)?;
        self.news.tell(WatchEvent::Failed { file, kind, job, faults: error.faults().total, reason });
        Ok(Ending::Closed)
    }
}
