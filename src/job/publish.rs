//! Gives a sealed job's documents their final names, each at most once.
//!
//! The order is: intent, rename, sync the folder, record. An uploader may take a document the moment
//! that it has its name, so a run that finds an intent with no record behind it must prove what happened.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use serde_json::json;

use super::build::Host;
use super::history::{Job, Sealed, Step};
use super::outputs::{taken, tell_displaced};
use super::state_dir::StateDir;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::pipeline::Target;
use crate::storage::{Access, Disk, parent};

/// What became of the first document that is not recorded as published.
#[derive(PartialEq, Eq)]
pub(super) enum Fate {
    NeverLeft,
    /// It is at its final name.
    Arrived,
    Unknown,
}

pub(super) fn fate(disk: &Disk, job: &Job) -> Result<Fate> {
    let (output, part) = (&job.start().command.output, job.published());
    let Some(sealed) = job.sealed().filter(|sealed| part < sealed.extents.len()) else {
        return Ok(Fate::NeverLeft);
    };
    // A power cut can undo a rename that others have seen, so a staged file proves nothing after one.
    let stayed_up = job.intent().is_none_or(|then| then.is_some() && *then == disk.uptime_id(parent(output)));
    Ok(if stayed_up && disk.exists(&Target::stage(output, &job.id, part + 1))? {
        Fate::NeverLeft
    } else if disk.holds(&sealed.summary.files[part].path, sealed.extents[part])? {
        Fate::Arrived
    } else {
        Fate::Unknown
    })
}

pub(super) fn is_surely_unpublished(disk: &Disk, job: &Job) -> Result<bool> {
    Ok(job.published() == 0 && fate(disk, job)? == Fate::NeverLeft)
}

/// Settles what an earlier run left open, so that the job's next document is known not to have left.
/// `verdict` is a person's word, for where the files cannot tell.
pub(super) fn recover(host: &Host, job: &mut Job, verdict: Option<Fate>) -> Result<()> {
    let (disk, output) = (&host.state.disk, job.start().command.output.clone());
    let Some(sealed) = job.sealed().cloned() else { return Ok(()) };
    let found = match fate(disk, job)? {
        Fate::Unknown => verdict.unwrap_or(Fate::Unknown),
        known => known,
    };
    match found {
        Fate::NeverLeft => {}
        Fate::Arrived => {
            disk.sync_dir(parent(&output))?;
            job.record(Step::Published)?;
        }
        Fate::Unknown => {
            let file = &sealed.summary.files[job.published()];
            let why = format!(
                "it stopped while publishing {} (message {}), and that file is not there now. An uploader may have taken it.",
                file.path.display(),
                file.message_id
            );
            if !job.is_doubted() {
                job.record(Step::Doubted { why })?;
            }
            return Err(job.review_error());
        }
    }
    match check_staged(host, job, &sealed) {
        Err(error) if error.cause() == Cause::Damage => {
            host.monitor.note(&format!("{}; rebuilding it", error.message()));
            job.record(Step::Unsealed)
        }
        checked => checked,
    }
}

/// Fails with damage unless all that the job has yet to publish or claim is as it was sealed.
fn check_staged(host: &Host, job: &Job, sealed: &Sealed) -> Result<()> {
    let (StateDir { disk, ledger, .. }, command) = (&host.state, &job.start().command);
    if job.published() == sealed.extents.len() {
        return Ok(());
    }
    let check = |path: &Path, extent| match disk.holds(path, extent)? {
        true => Ok(()),
        false => Err(Error::damage(path, "it is not what was written")),
    };
    for (part, &extent) in sealed.extents.iter().enumerate().skip(job.published()) {
        check(&Target::stage(&command.output, &job.id, part + 1), extent)?;
    }
    // The rejects file has its name before the first intent, and from then on it is the user's.
    if let Some(path) = &command.settings.rejects {
        let (staged, extent) = (Target::stage(path, &job.id, "rejects"), sealed.rejects);
        if disk.exists(&staged)? || (job.intent().is_none() && !disk.holds(path, extent)?) {
            check(&staged, extent)?;
        }
    }
    for index in &sealed.indexes {
        index.reader(disk, ledger.dir())?.visit(&(0..=u64::MAX), |_| Ok(()))?;
    }
    sealed.usage.iter().try_for_each(|usage| ledger.check_usage(usage))
}

/// Publishes the documents that are left. The job's payments must be claimed.
pub(super) fn publish(host: &Host, job: &mut Job) -> Result<()> {
    let (disk, output) = (&host.state.disk, job.start().command.output.clone());
    let sealed = job.sealed().expect("only a sealed job is published").clone();
    if job.published() == 0 {
        tell_displaced(host, job, &sealed);
        make_way(disk, job, &sealed)?;
    }
    job.record(Step::Intent { uptime: disk.uptime_id(parent(&output)) })?;
    let mut renamed = job.published();
    let result = rename_all(host, job, &sealed, &mut renamed);
    result.map_err(|error| match &sealed.summary.files[..renamed] {
        // Exit 3 would promise that nothing is published.
        [.., last] if error.kind() == ErrorKind::Machine => error.with_kind(ErrorKind::Decision).and(format!(
            "{} IS published, but job {} is not finished. Leave the file where it is, and run the same command again.",
            last.path.display(),
            job.id
        )),
        _ => error,
    })
}

/// Removes the displaced files, but for those that `--overwrite` replaces in one step. A void job's
/// documents all go first: if a power cut undid our rename, one of them would be back.
fn make_way(disk: &Disk, job: &Job, sealed: &Sealed) -> Result<()> {
    let voids = job.start().command.settings.replace.is_some();
    let ours: HashSet<_> = sealed.summary.files.iter().map(|file| &file.path).collect();
    for path in sealed.displaces.iter().filter(|path| voids || !ours.contains(path)) {
        disk.remove(path)?;
        disk.sync_dir(parent(path))?;
    }
    Ok(())
}

fn rename_all(host: &Host, job: &mut Job, sealed: &Sealed, renamed: &mut usize) -> Result<()> {
    let (disk, output, summary) = (&host.state.disk, job.start().command.output.clone(), &sealed.summary);
    let displaces: HashSet<_> = sealed.displaces.iter().collect();
    for (part, file) in summary.files.iter().enumerate().skip(*renamed) {
        let staged = Target::stage(&output, &job.id, part + 1);
        let result = disk.rename(&staged, &file.path, host.overwrite || displaces.contains(&file.path));
        // A call that reports a failure may still have acted.
        if result.is_ok() || !disk.exists(&staged).unwrap_or(true) {
            *renamed += 1;
        }
        result.map_err(|error| match error.cause() {
            Cause::Io(io::ErrorKind::AlreadyExists) => taken(host, &file.path),
            _ => error,
        })?;
        disk.sync_dir(parent(&output))?;
        if summary.manifest.is_some() {
            job.record(Step::Published)?;
        }
    }
    if let Some(path) = &summary.manifest {
        let staged = Target::stage(&output, &job.id, "manifest");
        let file = disk.open(&staged, Access::Create)?;
        file.write_at(manifest(job, sealed)?.as_bytes(), 0)?;
        file.sync()?;
        disk.rename(&staged, path, true)?;
        disk.sync_dir(parent(path))?;
    }
    job.record(Step::Done)
}

/// The parts by their bare names, so that the folder can be moved.
fn manifest(job: &Job, Sealed { summary, .. }: &Sealed) -> Result<String> {
    let mut files = summary.files.clone();
    files.iter_mut().for_each(|file| file.path = file.path.file_name().unwrap_or_default().into());
    let manifest = json!({
        "version": 1, "job": job.id, "format": job.start().command.settings.format,
        "payments": summary.payments, "totals": summary.totals, "files": files,
    });
    Ok(serde_json::to_string_pretty(&manifest).map_err(|error| Error::machine(error.to_string()))? + "\n")
}
