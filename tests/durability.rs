//! The real program on a real disk: kills, signals, damage and little room.
//!
//! The simulator in `src/job/tests` reaches every call; `.ci/faults` adds what takes root.

pub mod common;

use std::fmt::Write;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use common::{CREATED_AT, Outcome, Running, Sandbox, Shape};
use rustix::process::{Pid, Signal, kill_process};

const ROWS: u64 = 9000;
const BUILD: &str = "build in.csv -o out.xml --format xml --group-by key --json";
const PIPED: &str = "build - -o out.xml --format xml --group-by key --json --memory 32MiB";
const SMALL: &str = "--memory 32MiB";

/// Few, wide rows: the quickest way to spill in an unoptimised build.
static INPUT: LazyLock<String> = LazyLock::new(|| {
    let (mut csv, mut rng) = (String::from("key,number,text\n"), fastrand::Rng::with_seed(1));
    let noise: String = (0..1 << 20).map(|_| rng.alphanumeric()).collect();
    for row in 0..ROWS {
        let _ = writeln!(csv, "{},{row},{}", rng.u8(..50), &noise[rng.usize(..noise.len() - 2000)..][..2000]);
    }
    csv
});

/// From an unbroken run in memory.
static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    let sandbox = with_input();
    assert_eq!(sandbox.run(BUILD).exits(0).json()["mode"], "in_memory");
    sandbox.read("out.xml")
});

fn with_input() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", &*INPUT);
    sandbox
}

/// Runs the command in a shell, after `setup` and with `line` as its arguments and redirections.
fn in_shell(sandbox: &Sandbox, setup: &str, line: &str) -> Outcome {
    let mut shell = Command::new("bash");
    shell.arg("-c").arg(format!("{setup}; exec \"$0\" {line}")).arg(sandbox.command().get_program());
    shell.current_dir(sandbox.path("")).env("PAYSORT_STATE_DIR", sandbox.path("state")).stdin(Stdio::null());
    Running::start(&mut shell).wait()
}

/// Lets work files be written, but no document.
const NO_LARGE_FILE: &str = "ulimit -f 2048";

/// A job that has sorted all its rows and then failed.
fn sorted_and_failed() -> Sandbox {
    let sandbox = with_input();
    in_shell(&sandbox, NO_LARGE_FILE, &format!("{BUILD} {SMALL}")).exits(3).says("the same command resumes");
    assert!(!sandbox.has("out.xml"));
    sandbox
}

/// The files below a folder whose names end so.
fn files(sandbox: &Sandbox, dir: &str, end: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(sandbox.path(dir)).sort_by_file_name().into_iter().flatten();
    let paths = entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
    paths.filter(|path| path.to_str().unwrap().ends_with(end)).collect()
}

fn start(sandbox: &Sandbox, line: &str) -> Running {
    Running::start(sandbox.command().args(line.split_whitespace()).stdin(Stdio::piped()))
}

fn wait_for(running: &mut Running, condition: impl Fn() -> bool) {
    while !condition() {
        assert!(running.child.try_wait().unwrap().is_none(), "the command has ended too soon");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn signal(running: &Running, signal: Signal) {
    kill_process(Pid::from_child(&running.child), signal).unwrap();
}

fn job(sandbox: &Sandbox) -> serde_json::Value {
    sandbox.run("jobs list --json").exits(0).json()["jobs"][0].take()
}

/// Checks the document and that no litter is left, and gives the rows that were resumed.
#[track_caller]
fn finished(sandbox: &Sandbox, outcome: Outcome) -> u64 {
    let summary = outcome.exits(0).json();
    assert!(sandbox.read("out.xml") == *DOCUMENT, "the document differs from that of an unbroken run");
    for end in [".part", ".copy", ".tmp", ".new", "checkpoint", ".quick"] {
        assert_eq!(files(sandbox, "", end), [] as [PathBuf; 0]);
    }
    summary["resumed_rows"].as_u64().unwrap()
}

#[test]
fn a_killed_job_resumes_with_its_rows() {
    let (sandbox, line) = (with_input(), format!("{BUILD} {SMALL}"));
    let has_bytes =
        |end| files(&sandbox, "", end).iter().any(|path| path.metadata().is_ok_and(|it| it.len() > 0));
    for signs in [&["/checkpoint", "/checkpoint.quick"][..], &[".tmp"]] {
        let mut running = start(&sandbox, &line);
        wait_for(&mut running, || signs.iter().any(|&sign| has_bytes(sign)));
        signal(&running, Signal::KILL);
        assert_eq!(running.wait().exit, None);
        assert_eq!(job(&sandbox)["state"], "running");
    }
    assert_eq!(finished(&sandbox, sandbox.run(&line).says("resuming")), ROWS);
    assert_eq!(sandbox.run(&line).exits(0).json()["already_done"], true);
}

#[test]
fn a_signal_saves_a_checkpoint() {
    for stop in [Signal::TERM, Signal::INT] {
        let (sandbox, line) = (with_input(), format!("{BUILD} {SMALL}"));
        let mut running = start(&sandbox, &line);
        wait_for(&mut running, || !files(&sandbox, "state", ".part").is_empty());
        signal(&running, stop);
        running.wait().exits(3).says("the same command resumes");
        assert_eq!(files(&sandbox, "state", "/checkpoint").len(), 1);
        assert!(finished(&sandbox, sandbox.run(&line)) > 0);
    }
}

#[test]
fn a_job_resumes_with_other_resources() {
    for resources in ["--memory 200MiB --threads 1", "--memory 32MiB --work-dir elsewhere --disk 100MB"] {
        let sandbox = sorted_and_failed();
        assert_eq!(finished(&sandbox, sandbox.run(&format!("{BUILD} {resources}"))), ROWS);
    }
}

#[test]
fn a_changed_input_is_noticed_by_its_content() {
    let sandbox = sorted_and_failed();
    let input = File::options().write(true).open(sandbox.path("in.csv")).unwrap();
    let modified = input.metadata().unwrap().modified().unwrap();
    input.write_all_at(b"!", INPUT.len() as u64 - 2).unwrap();
    input.set_modified(modified).unwrap();
    assert_eq!(sandbox.run(BUILD).exits(0).says("starting over").json()["resumed_rows"], 0);
    assert!(sandbox.read("out.xml").contains("!</text>"));
}

#[test]
fn a_damaged_work_file_is_rebuilt_or_named() {
    fn open(path: &PathBuf) -> File {
        File::options().write(true).open(path).unwrap()
    }
    let harms: [fn(&[PathBuf]); 5] = [
        |parts| open(&parts[0]).write_all_at(&[fs::read(&parts[0]).unwrap()[5000] ^ 1], 5000).unwrap(),
        |parts| open(&parts[0]).write_all_at(&[0; 4096], 4096).unwrap(),
        |parts| open(&parts[0]).set_len(parts[0].metadata().unwrap().len() - 7).unwrap(),
        |parts| open(&parts[0]).write_all_at(&fs::read(&parts[1]).unwrap()[..100_000], 0).unwrap(),
        |parts| fs::remove_file(&parts[0]).unwrap(),
    ];
    for harm in harms {
        let (sandbox, line) = (sorted_and_failed(), format!("{BUILD} {SMALL}"));
        let parts = files(&sandbox, "state", ".part");
        let name = parts[0].to_str().unwrap();
        harm(&parts);
        fs::rename(sandbox.path("in.csv"), sandbox.path("away.csv")).unwrap();
        sandbox.run(&line).exits(3).says(name).says("in.csv is gone");
        fs::rename(sandbox.path("away.csv"), sandbox.path("in.csv")).unwrap();
        finished(&sandbox, sandbox.run(&line).says(name).says("rebuilding"));
    }
}

#[test]
fn a_sorted_job_needs_no_input() {
    let sandbox = sorted_and_failed();
    fs::remove_file(sandbox.path("in.csv")).unwrap();
    assert_eq!(finished(&sandbox, sandbox.run(BUILD)), ROWS);
}

/// A job that has taken in all of standard input, and was then stopped.
fn piped_and_stopped() -> Sandbox {
    let sandbox = with_input();
    let input = File::open(sandbox.path("in.csv")).unwrap();
    let mut running = Running::start(sandbox.command().args(PIPED.split_whitespace()).stdin(input));
    wait_for(&mut running, || !files(&sandbox, "state", ".part").is_empty());
    signal(&running, Signal::TERM);
    running.wait().exits(3);
    sandbox
}

#[test]
fn standard_input_resumes_from_its_copy() {
    let sandbox = piped_and_stopped();
    assert!(finished(&sandbox, sandbox.run(PIPED)) > 0);
}

#[test]
fn a_damaged_copy_of_standard_input_must_be_given_again() {
    let sandbox = piped_and_stopped();
    let copy = &files(&sandbox, "state", ".copy")[0];
    File::options().write(true).open(copy).unwrap().write_all_at(b"!", INPUT.len() as u64 - 2).unwrap();
    sandbox.run(PIPED).exits(3).says(copy.to_str().unwrap()).says("give the input again");
    finished(&sandbox, in_shell(&sandbox, "true", &format!("{PIPED} <in.csv")));
}

#[test]
fn standard_input_that_passes_the_cap_is_refused() {
    let sandbox = with_input();
    in_shell(&sandbox, "true", &format!("{PIPED} --disk 1MB <in.csv"))
        .exits(3)
        .says("--disk")
        .says("kept whole");
    assert!(files(&sandbox, "state/work", "").is_empty() && !sandbox.has("out.xml"));
}

#[test]
fn half_of_standard_input_is_never_taken_for_all() {
    let sandbox = with_input();
    let mut running = start(&sandbox, PIPED);
    let half = &INPUT[..=INPUT[..1 << 20].rfind('\n').unwrap()];
    std::io::Write::write_all(running.child.stdin.as_mut().unwrap(), half.as_bytes()).unwrap();

    sandbox.run(PIPED).exits(3).says("another process holds");
    sandbox.run("jobs clean --older-than 0s").exits(0);
    assert_eq!(files(&sandbox, "state", ".copy").len(), 1, "clean spares a live job");

    signal(&running, Signal::KILL);
    running.wait();
    assert_ne!(sandbox.run(PIPED).exit, Some(0));
    assert!(!sandbox.has("out.xml"));
}

#[test]
fn of_two_jobs_with_the_same_payments_one_publishes() {
    let sandbox = Sandbox::new();
    sandbox.generate("in.csv", Shape::Even, 500);
    let run = |name| start(&sandbox, &format!("build in.csv -o {name} --created-at {CREATED_AT}"));
    let mut exits = [run("a.xml"), run("b.xml")].map(|running| running.wait().exit);
    exits.sort();
    assert_eq!(exits, [Some(0), Some(4)]);
    assert_eq!((files(&sandbox, "", ".xml").len(), files(&sandbox, "", ".tmp").len()), (1, 0));
}

#[test]
fn few_descriptors_are_enough() {
    let sandbox = with_input();
    finished(&sandbox, in_shell(&sandbox, "ulimit -n 32", &format!("{BUILD} {SMALL}")));
}

#[test]
fn the_cap_on_work_files_is_never_passed() {
    const CAP: u64 = 4_000_000;
    let sandbox = with_input();
    let (mut running, mut peak) = (start(&sandbox, &format!("{BUILD} {SMALL} --disk {CAP}")), 0);
    let held =
        || files(&sandbox, "state/work", "").iter().flat_map(fs::metadata).map(|it| it.len()).sum::<u64>();
    while running.child.try_wait().unwrap().is_none() {
        // One look can add files that were never there together.
        peak = peak.max(held().min(held()).min(held()));
        std::thread::sleep(Duration::from_millis(3));
    }
    let outcome = running.wait().exits(0);
    let summary = outcome.json();
    assert!(peak.max(summary["peak_work_bytes"].as_u64().unwrap()) <= CAP, "{peak} {summary}");
    assert!(summary["passes"].as_u64().unwrap() > 2, "{summary}");
    finished(&sandbox, outcome);
}

#[test]
fn three_failures_with_no_progress_call_for_a_person() {
    let (sandbox, line) = (sorted_and_failed(), format!("{BUILD} {SMALL}"));
    assert_eq!(job(&sandbox)["state"], "failed");
    in_shell(&sandbox, NO_LARGE_FILE, &line).exits(3);
    in_shell(&sandbox, NO_LARGE_FILE, &line).exits(3).says("third failure");
    let retry = format!("jobs retry {}", job(&sandbox)["job"].as_str().unwrap());
    sandbox.run(&line).exits(4).says(&retry);
    assert_eq!(finished(&sandbox, sandbox.run(&format!("{retry} --json"))), ROWS);
}

#[test]
fn clean_removes_old_work_and_spares_the_ledger() {
    let sandbox = sorted_and_failed();
    sandbox.generate("pay.csv", Shape::Even, 10);
    let pay = |name| sandbox.run(&format!("build pay.csv -o {name} --created-at {CREATED_AT}"));
    pay("a.xml").exits(0);
    let before = files(&sandbox, "", "");

    assert_eq!(sandbox.run("jobs clean --json").exits(0).json()["bytes"], 0);
    let planned = sandbox.run("jobs clean --older-than 0s --dry-run --json").exits(0).json();
    assert!(planned["bytes"].as_u64().unwrap() > INPUT.len() as u64 / 2);
    assert_eq!(files(&sandbox, "", ""), before);

    assert_eq!(sandbox.run("jobs clean --older-than 0s --json").exits(0).json(), planned);
    assert!(files(&sandbox, "", ".part").is_empty() && files(&sandbox, "", ".tmp").is_empty());
    assert_eq!(job(&sandbox)["state"], "generated");
    pay("b.xml").exits(4);
}

#[test]
fn all_that_a_job_writes_is_private() {
    let sandbox = with_input();
    sandbox.generate("pay.csv", Shape::Even, 10);
    in_shell(&sandbox, &format!("umask 0; {NO_LARGE_FILE}"), &format!("{BUILD} {SMALL}")).exits(3);
    let pay = format!("build pay.csv -o a.xml --rejects bad.txt --max-payments 6 --created-at {CREATED_AT}");
    in_shell(&sandbox, "umask 0", &pay).exits(0);
    for entry in walkdir::WalkDir::new(sandbox.path("")).min_depth(1).into_iter().map(Result::unwrap) {
        let mode = entry.path().metadata().unwrap().permissions().mode() & 0o777;
        let is_private = mode == if entry.file_type().is_dir() { 0o700 } else { 0o600 };
        assert!(
            is_private || entry.path().extension().is_some_and(|end| end == "csv"),
            "{entry:?} has {mode:o}"
        );
    }
}
