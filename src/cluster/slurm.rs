//! Tasks as a job array of Slurm.
//!
//! Steps are not chained by dependencies, and no exit status is believed: Slurm counts a job that it has
//! forgotten as met, and one that was cancelled before it began as a success.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};

use super::{Cluster, POLL, Process};
use crate::error::{Error, Result};
use crate::pipeline::Call;
use crate::storage::parent;

pub(super) fn check_installed() -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    if std::env::split_paths(&path).any(|dir| dir.join("sbatch").is_file()) {
        return Ok(());
    }
    Err(Error::usage("there is no sbatch on the PATH: run this on a host of a Slurm cluster")
        .and("Or add --local to run the tasks on this host, or --list-tasks FILE for another scheduler."))
}

pub(super) fn run(cluster: &Cluster, options: &[String], call: &Call) -> Result<()> {
    let dir = parent(call.order);
    let scratch = || tempfile::tempfile().and_then(|file| Ok((file.try_clone()?, file)));
    let failed = |error| Error::machine(format!("cannot run sbatch: {error}"));
    let ((stdout, job_id), (stderr, complaint)) = (scratch().map_err(failed)?, scratch().map_err(failed)?);
    // In the name of a log, Slurm puts the task's number for %a, and % for %%.
    let log = call.log("\0").to_string_lossy().replace('%', "%%").replace('\0', "%a");
    let name = format!("--job-name=paysort-{}-{}", call.step, call.job);
    let mut sbatch = Command::new("sbatch");
    sbatch.args(["--parsable", "--wait", "--requeue", "--ntasks=1"]);
    sbatch.arg(format!("--cpus-per-task={}", cluster.threads)).arg(format!("--output={log}"));
    sbatch.arg(format!("--chdir={}", dir.display())).args(options).arg(&name);
    sbatch.arg(format!("--array={}", array(call.tasks)));
    sbatch.arg(format!("--wrap=exec {} \"$SLURM_ARRAY_TASK_ID\"", cluster.shell_command(call)?));
    let mut sbatch =
        Process(sbatch.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn().map_err(failed)?);
    call.monitor.note(&format!("{}: waiting for Slurm", call.step));

    // `sbatch --wait` may take half a minute to notice the end.
    while !sbatch.has_ended() && !call.monitor.must_stop() {
        if (call.is_done)() {
            return Ok(());
        }
        std::thread::sleep(10 * POLL);
    }
    drop(sbatch);
    if call.monitor.must_stop() {
        // Tasks that stay do no harm.
        let _ = Command::new("scancel").arg(name.replace("--job-name", "--name")).output();
    } else if text_of(job_id).is_empty() {
        return Err(Error::machine(format!("Slurm did not take the job:\n{}", text_of(complaint))));
    }
    Ok(())
}

fn text_of(mut file: File) -> String {
    let mut text = String::new();
    let _ = file.rewind().and_then(|()| file.read_to_string(&mut text));
    text.trim().into()
}

/// Ascending numbers as Slurm writes them: `0-3,7-7`.
fn array(tasks: &[usize]) -> String {
    let ranges = tasks.chunk_by(|a, b| a + 1 == *b);
    Vec::from_iter(ranges.map(|range| format!("{}-{}", range[0], range[range.len() - 1]))).join(",")
}
