//! Commands that stand for one arrival of a file, and so make one document at most.
//!
//! A person who repeats a finished command after its document has left means to build it again.
//! A watcher that repeats one after a crash does not.

use std::sync::Arc;

use super::Summary;
use super::build::Host;
use super::command::Command;
use super::history::Job;
use super::publish::is_surely_unpublished;
use crate::error::{Error, Result};

/// Has the last word on a job whose input is read to the end, before anything can be published.
pub(crate) type Gate = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// The result of a job that is done or void, wherever its documents are now.
pub(super) fn recall(host: &Host, job: &Job) -> Result<Summary> {
    let Some(sealed) = job.sealed().filter(|_| job.is_done()) else {
        super::operate::finish_void(&host.state, job, None)?;
        return Err(Error::decision(format!("job {} was made void before it finished", job.id)));
    };
    host.state.tidy(job, None)?;
    super::standing::recalled(host, sealed, Summary { state: Some(job.state()), ..sealed.summary.clone() })
}

/// Removes the command's job and work files, unless it may have published. Then it gives the job's id.
pub(super) fn abandon(host: &Host, command: &Command) -> Result<Option<String>> {
    let (state, key) = (&host.state, command.key(&host.state.root));
    state.create()?;
    let _lock = state.lock(&key)?;
    match state.latest(&key)? {
        Some(job) if job.is_done() || !is_surely_unpublished(&state.disk, &job)? => return Ok(Some(job.id)),
        Some(job) if job.is_unfinished() => {
            let work_dir = job.attempt().work_dir.clone();
            state.discard(job)?;
            state.disk.remove_dir(&work_dir)?;
        }
        _ => {}
    }
    state.disk.remove_dir(&state.work_dir(&host.resources, &key)?).map(|()| None)
}
