//! Tasks as processes on this host.

use std::fs::File;
use std::process::{Command, Stdio};

use super::{Cluster, POLL, Process};
use crate::error::{Error, Result};
use crate::pipeline::Call;

pub(super) fn run(cluster: &Cluster, call: &Call) -> Result<()> {
    let at_once = (std::thread::available_parallelism().map_or(1, usize::from) / cluster.threads).max(1);
    let (mut waiting, mut running) = (call.tasks.iter(), Vec::new());
    loop {
        running.retain_mut(|process: &mut Process| !process.has_ended());
        for &task in waiting.by_ref().take(at_once - running.len()) {
            running.push(start(cluster, call, task)?);
        }
        if running.is_empty() {
            return Ok(());
        }
        std::thread::sleep(POLL);
        call.monitor.go_on()?;
    }
}

fn start(cluster: &Cluster, call: &Call, task: usize) -> Result<Process> {
    let log = call.log(task);
    let log = File::create(&log).map_err(|error| Error::io("create", &log, &error))?;
    let mut command = Command::new(&cluster.program);
    command.arg("task").arg(call.order).arg(task.to_string());
    let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn();
    child.map(Process).map_err(|error| Error::io("run", &cluster.program, &error))
}
