//! Records that a job's documents are whole. From then on it needs neither its input nor its work files.

use super::claim::allowed_repeats;
use super::command::Command;
use super::history::{Job, Sealed, Step};
use super::outputs::{displaced, manifest_path, nothing_to_pay, part_path, publish_rejects};
use super::state::{Action, Decision};
use super::workshop::Workshop;
use super::{DocumentInfo, Summary};
use crate::error::{Count, Error, Result};
use crate::pipeline::{Made, Pipeline, Target};
use crate::storage::{Access, parent};

/// Returns the summary with the job and its files.
pub(super) fn seal(
    workshop: &Workshop,
    job: &mut Job,
    pipeline: &Pipeline,
    target: &Target,
    made: Made,
    mut summary: Summary,
) -> Result<Summary> {
    let Workshop { host, command, .. } = *workshop;
    let (Command { output, settings, .. }, disk) = (command, &host.state.disk);
    (summary.job, summary.rejects) = (Some(job.id.clone()), settings.rejects.clone());
    if made.documents.is_empty() {
        publish_rejects(host, command, target)?;
        return Err(nothing_to_pay(&summary));
    }
    summary.peak_work_bytes = workshop.spill.peak_bytes();
    summary.manifest = made.is_split.then(|| manifest_path(output));
    summary.files.extend(made.documents.iter().enumerate().map(|(part, document)| DocumentInfo {
        path: if made.is_split { part_path(output, part) } else { output.clone() },
        message_id: document.message_id.clone(),
        payments: document.payments,
        control_sum: document.sum.to_string(),
        bytes: document.extent.bytes,
    }));
    let extents: Vec<_> = made.documents.iter().map(|document| document.extent).collect();
    let displaces = match job.seals().last().filter(|_| job.published() > 0) {
        Some(before) if before.extents != extents => {
            return Err(Error::decision(format!(
                "job {} has published a part, and the rest no longer fits it",
                job.id
            )));
        }
        Some(before) => before.displaces.clone(),
        None => displaced(host, command, made.is_split.then_some(extents.len()))?,
    };
    target.rejects.iter().try_for_each(|path| disk.open(path, Access::Read)?.sync())?;

    let mut decisions = Vec::from_iter(
        settings.replace.as_ref().map(|id| Decision::now(Action::Replace, format!("job {id}"))),
    );
    if summary.skipped > 0 {
        decisions.push(Decision::now(Action::SkipRepeats, Count(summary.skipped, "payment").to_string()));
    }
    decisions.extend(allowed_repeats(&made.repeats.held));
    // The journal outlives the job, so it keeps the counts of faults and none of their values.
    let mut stored = summary.clone();
    stored.faults.first.clear();
    let (read, uptime) = (pipeline.progress.read.clone(), disk.uptime_id(parent(output)));
    job.record(Step::Sealed(Box::new(Sealed {
        summary: stored,
        extents,
        displaces,
        rejects: pipeline.intake().rejects,
        indexes: made.indexes,
        usage: pipeline.progress.usage.clone(),
        read,
        counted_off: pipeline.progress.counted_off,
        skipped_for: pipeline.progress.skipped_for.clone(),
        resends: pipeline.progress.resends.clone(),
        uptime,
        decisions,
    })))?;
    Ok(summary)
}
