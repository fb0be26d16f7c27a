//! `paysort watch`, from the command and the library.

#[path = "../common/mod.rs"]
pub mod common;

mod arrivals;
mod failures;
mod filing;
mod kills;
mod settings;

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use common::{CREATED_AT, Outcome, Running, Sandbox, Shape, generator, wait_until};
use paysort::{ByteSize, Config, Watch, WatchEvent, WatchOptions};
use rustix::process::Signal;

const XML: &str = "--format xml --group-by debtor_iban";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("in")).unwrap();
    sandbox
}

/// Transfers that differ from those of any other range.
fn rows(range: std::ops::Range<u64>) -> String {
    let mut text = Vec::new();
    generator::write_csv(&mut text, Shape::Even, range, 1).unwrap();
    String::from_utf8(text).unwrap()
}

fn command(sandbox: &Sandbox, flags: &str) -> std::process::Command {
    let line = format!("watch in --outbox out --quiet 20ms --created-at {CREATED_AT} {flags}");
    let mut command = sandbox.command();
    command.args(line.split_whitespace());
    command
}

fn start(sandbox: &Sandbox, flags: &str) -> Running {
    Running::start(&mut command(sandbox, flags))
}

fn drain(sandbox: &Sandbox, flags: &str) -> Outcome {
    start(sandbox, &format!("--once {flags}")).wait()
}

fn terminate(running: Running) -> Outcome {
    running.signal(Signal::TERM);
    running.wait()
}

/// The plain files that are not hidden.
fn names(sandbox: &Sandbox, dir: &str) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path(dir)).into_iter().flatten().map(Result::unwrap);
    let files = entries.filter(|entry| entry.path().is_file());
    let names = files.map(|entry| entry.file_name().to_string_lossy().into_owned());
    names.filter(|name| !name.starts_with('.')).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Drains the inbox through the library, and lets `listener` act at each event.
fn drain_with(
    sandbox: &Sandbox,
    memory: u64,
    listener: impl Fn(&WatchEvent) + Send + Sync + 'static,
) -> Vec<WatchEvent> {
    let mut config = Config::default();
    config.settings.created_at = Some(CREATED_AT.into());
    (config.resources.state_dir, config.resources.memory) =
        (Some(sandbox.path("state")), Some(ByteSize(memory)));
    let mut options = WatchOptions::new(sandbox.path("in"), sandbox.path("out"));
    (options.once, options.quiet, options.retry_after) =
        (true, Duration::from_millis(20), Duration::from_millis(1));
    let events = Arc::new(Mutex::new(Vec::new()));
    let heard = events.clone();
    let watch = Watch::new(options, move || Ok(config.clone())).on_event(move |event| {
        heard.lock().unwrap().push(event.clone());
        listener(event);
    });
    watch.run().unwrap();
    events.lock().unwrap().clone()
}
