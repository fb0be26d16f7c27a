//! The names of what a job publishes, and what may lie at them already.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::Summary;
use super::build::Host;
use super::command::Command;
use super::history::{Job, Sealed};
use crate::error::{Count, Error, Result};
use crate::pipeline::{REJECTS_START, Target};
use crate::storage::{Access, parent};

/// `OUT-0001.xml` for the first part of `OUT.xml`.
pub(crate) fn part_path(output: &Path, part: usize) -> PathBuf {
    with_suffix(output, &format!("-{:04}", part + 1))
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let name = format!("{}{suffix}", path.file_stem().unwrap_or_default().display());
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}

pub(crate) fn manifest_path(output: &Path) -> PathBuf {
    output.with_extension("manifest.json")
}

/// The files that make way for this job: those of the job that it replaces, and with `--overwrite` those
/// at its names. `parts` is `None` for a job that is not split.
pub(super) fn displaced(host: &Host, command: &Command, parts: Option<usize>) -> Result<Vec<PathBuf>> {
    let (disk, output) = (&host.state.disk, &command.output);
    check_folder(host, output)?;
    let mut displaced = Vec::new();
    let replaced = command.settings.replace.as_ref().map(|id| host.state.job(id)).transpose()?;
    if let Some(sealed) = replaced.as_ref().and_then(Job::sealed) {
        for (file, extent) in sealed.documents() {
            displaced.extend(disk.holds(&file.path, extent)?.then(|| file.path.clone()));
        }
        displaced.extend(sealed.summary.manifest.clone().filter(|_| !displaced.is_empty()));
    }
    let mut names = vec![if parts.is_some() { manifest_path(output) } else { output.clone() }];
    // A further part, left by a longer job, would be uploaded along with ours.
    while let Some(parts) = parts
        && (names.len() <= parts || disk.exists(&part_path(output, names.len() - 1))?)
    {
        names.push(part_path(output, names.len() - 1));
    }
    let replaced: HashSet<_> = displaced.iter().cloned().collect();
    for name in names {
        if !replaced.contains(&name) && disk.exists(&name)? {
            check_replaceable(host, &name)?;
            displaced.push(name);
        }
    }
    Ok(displaced)
}

/// Says what is about to make way for a job. A file that cannot be read only costs a note.
pub(super) fn tell_displaced(Host { state, monitor, .. }: &Host, job: &Job, sealed: &Sealed) {
    let mut paths: HashSet<_> = sealed.displaces.iter().collect();
    if let Some(old) = job.start().command.settings.replace.as_ref().and_then(|id| state.job(id).ok()) {
        let id = &old.id;
        monitor.note(&format!("job {id} is void: this job replaces it"));
        for (part, file) in old.sealed().iter().flat_map(|its| &its.summary.files).enumerate() {
            let path = file.path.display();
            if paths.remove(&file.path) {
                monitor.note(&format!("removing {path} of job {id}"));
            } else if part < old.published() {
                monitor.note(&format!(
                    "{path} of job {id} is already missing or changed: if it was sent, its payments may now be paid twice"
                ));
            }
        }
    }
    if paths.is_empty() || !job.attempt().overwrite {
        return;
    }
    let catalog = state.ledger.catalog().unwrap_or_default();
    let unaccepted = latest_first(|each| {
        let claims = catalog.live_claims([Some(&job.id), None]).all().map_while(Result::ok);
        claims.filter(|claim| !claim.accepted).map(|claim| claim.job).enumerate().for_each(each);
    });
    for (_, id) in unaccepted {
        let Ok(Some(old)) = state.open(&id) else { continue };
        let claim = std::cell::LazyCell::new(|| catalog.claim(&id).ok().flatten());
        let files = old.sealed().into_iter().flat_map(Sealed::documents);
        for (part, (file, extent)) in files.enumerate() {
            if paths.remove(&file.path)
                && claim.as_ref().is_some_and(|claim| !claim.answers.messages.contains(&part))
                && state.disk.holds(&file.path, extent).unwrap_or(false)
            {
                monitor.note(&format!(
                    "--overwrite destroys {}, whose payments job {id} still holds. If it was never sent, \
                     nobody pays them: run `paysort jobs void {id}` and build them again.",
                    file.path.display()
                ));
            }
        }
        if paths.is_empty() {
            break;
        }
    }
}

/// The distinct items that `visit` shows, from the greatest down. It holds one page, and visits anew for the next.
fn latest_first<T: Ord + Clone>(visit: impl Fn(&mut dyn FnMut(T))) -> impl Iterator<Item = T> {
    const PAGE: usize = if cfg!(test) { 2 } else { 8192 };
    let (mut page, mut last, mut has_more) = (BTreeSet::new(), None, true);
    std::iter::from_fn(move || {
        if page.is_empty() && std::mem::take(&mut has_more) {
            visit(&mut |item| {
                if last.as_ref().is_none_or(|last| item < *last) && page.insert(item) && page.len() > PAGE {
                    page.pop_first();
                    has_more = true;
                }
            });
        }
        last = page.pop_last();
        last.clone()
    })
}

fn check_folder(host: &Host, path: &Path) -> Result<()> {
    if !host.state.disk.exists(parent(path))? {
        return Err(Error::usage(format!("there is no folder {}: make it first", parent(path).display())));
    }
    Ok(())
}

fn check_replaceable(host: &Host, path: &Path) -> Result<()> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(Error::usage(format!("{} is not a plain file: name one", path.display())));
    }
    if host.overwrite { Ok(()) } else { Err(taken(host, path)) }
}

/// The error for a name that is taken. It says whose document that is, if it is one of ours.
pub(super) fn taken(host: &Host, path: &Path) -> Error {
    let error = Error::decision(format!(
        "{} exists: move it away, choose another name, or add --overwrite",
        path.display()
    ));
    let wrote_it = |job: &Job| {
        let summary = job.sealed().filter(|_| job.is_done()).map(|sealed| &sealed.summary);
        summary.is_some_and(|summary| {
            summary.files.iter().map(|file| &file.path).chain(&summary.manifest).any(|its| its == path)
        })
    };
    let ids = latest_first(|each| _ = host.state.visit_ids(|id| each(id.to_owned())));
    match ids.filter_map(|id| host.state.open(&id).ok().flatten()).find(wrote_it) {
        Some(Job { id, .. }) => error.and(format!(
            "Job {id} wrote it. If it was never sent and this is its correction, add --replace {id}."
        )),
        None => error,
    }
}

/// Whether the file holds anything, if it is a rejects file of ours.
fn read_rejects(host: &Host, path: &Path) -> Result<Option<bool>> {
    let mut start = vec![0; host.state.disk.len(path)?.unwrap_or(0).min(1 << 20) as usize];
    if start.is_empty() || path.is_dir() {
        return Ok(None);
    }
    host.state.disk.open(path, Access::Read)?.read_at(&mut start, 0)?;
    let has_rows = start.trim_ascii_end().contains(&b'\n') || start.len() == 1 << 20;
    Ok(start.starts_with(REJECTS_START.as_bytes()).then_some(has_rows))
}

pub(super) fn check_rejects_name(host: &Host, command: &Command) -> Result<()> {
    let Some(path) = &command.settings.rejects else { return Ok(()) };
    check_folder(host, path)?;
    if host.state.disk.exists(path)? && read_rejects(host, path)?.is_none() {
        check_replaceable(host, path)
    } else {
        Ok(())
    }
}

/// Gives the staged rejects file its name, unless an earlier run has. Rows that another job rejected
/// are still unpaid, so their file is kept under a numbered name.
pub(super) fn publish_rejects(host: &Host, command: &Command, target: &Target) -> Result<()> {
    let (disk, Some((path, staged))) =
        (&host.state.disk, command.settings.rejects.as_ref().zip(target.rejects.as_ref()))
    else {
        return Ok(());
    };
    if disk.exists(staged)? {
        disk.open(staged, Access::Read)?.sync()?;
        check_rejects_name(host, command)?;
        if read_rejects(host, path)? == Some(true) && disk.read_extent(path)? != disk.read_extent(staged)? {
            let mut names = (1..).map(|number| with_suffix(path, &format!(".{number}")));
            let aside = names.find(|name| !disk.exists(name).unwrap_or(false)).expect("numbers do not end");
            disk.rename(path, &aside, false)?;
            host.monitor.note(&format!("the earlier {} is now {}", path.display(), aside.display()));
        }
        disk.rename(staged, path, true)?;
    }
    disk.sync_dir(parent(path))
}

/// A document needs at least one payment.
pub(super) fn nothing_to_pay(summary: &Summary) -> Error {
    let Summary { rows, rejected, skipped, .. } = *summary;
    let message = match &summary.rejects {
        _ if rows == 0 => "nothing is published: the input has no rows".into(),
        Some(path) if rejected > 0 => {
            format!(
                "nothing is published: of {}, none is left; {rejected} are in {}",
                Count(rows, "row"),
                path.display()
            )
        }
        _ => format!(
            "nothing is published: of {}, none is left; earlier jobs hold {skipped}",
            Count(rows, "row")
        ),
    };
    Error::data(message).with_faults(summary.faults.clone())
}
