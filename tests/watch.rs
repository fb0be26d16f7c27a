//! `paysort watch`, from the command and the library.

pub mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use common::{CREATED_AT, Outcome, Running, Sandbox, Shape, generator};
use paysort::{ByteSize, Config, Watch, WatchEvent, WatchOptions};
use rustix::process::{Pid, Signal, kill_process};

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
    kill_process(Pid::from_child(&running.child), Signal::TERM).unwrap();
    running.wait()
}

/// The plain files that are not hidden.
fn names(sandbox: &Sandbox, dir: &str) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path(dir)).into_iter().flatten().map(Result::unwrap);
    let files = entries.filter(|entry| entry.path().is_file());
    let names = files.map(|entry| entry.file_name().to_string_lossy().into_owned());
    names.filter(|name| !name.starts_with('.')).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The path of a file in the watcher's own folder.
fn on_desk(sandbox: &Sandbox, ending: &str) -> Option<std::path::PathBuf> {
    let entries = fs::read_dir(sandbox.path("in/.paysort")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).find(|path| path.to_string_lossy().ends_with(ending))
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Takes documents away as soon as they appear, and keeps each in `sent`.
fn with_uploader(sandbox: &Sandbox, work: impl FnOnce()) {
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    fs::create_dir(sandbox.path("sent")).unwrap();
    let (finished, mut taken) = (AtomicBool::new(false), 0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut is_last = false;
            while !is_last {
                is_last = finished.load(Ordering::Relaxed);
                for name in names(sandbox, "out") {
                    taken += 1;
                    let to = sandbox.path(&format!("sent/{taken}-{name}"));
                    fs::rename(sandbox.path(&format!("out/{name}")), to).unwrap();
                }
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        let _finish = Finish(&finished);
        work();
    });
}

/// How often each document was sent.
fn sent(sandbox: &Sandbox) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for name in names(sandbox, "sent") {
        *counts.entry(name.split_once('-').unwrap().1.to_owned()).or_default() += 1;
    }
    counts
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

#[test]
fn files_each_input_and_logs_no_payment() {
    let sandbox = sandbox();
    sandbox.write("in/good.csv", rows(0..5));
    sandbox.write("in/bad.csv", rows(5..8).replace(",EUR,", ",SECRET,"));
    sandbox.write("in/notes.xml", "<notes>SECRET</notes>");
    for name in [".hidden.csv", "next.csv.part", "next.TMP", "~$book.xlsx"] {
        sandbox.write(&format!("in/{name}"), rows(8..9));
    }
    let outcome = drain(&sandbox, "--json --metrics watch.prom").exits(1);

    assert_eq!(names(&sandbox, "out"), ["good.xml"]);
    assert_eq!(sandbox.payments("out/good.xml").len(), 5);
    assert_eq!(names(&sandbox, "in"), ["next.TMP", "next.csv.part", "~$book.xlsx"]);
    assert_eq!(names(&sandbox, "in/done"), ["good.csv", "good.csv.summary.json"]);
    assert_eq!(
        names(&sandbox, "in/failed"),
        ["bad.csv", "bad.csv.reason.txt", "notes.xml", "notes.xml.reason.txt"]
    );
    assert_eq!(names(&sandbox, "in/.paysort"), ["lock"]);
    let reason = sandbox.read("in/failed/bad.csv.reason.txt");
    assert!(reason.contains("bad.csv, line 2") && reason.contains("SECRET"), "{reason}");

    let metrics = sandbox.read("watch.prom");
    for line in ["built_total 1", "failed_total 2", "payments_total 5", "retries_total 0"] {
        assert!(metrics.contains(&format!("\npaysort_watch_{line}\n")), "{metrics}");
    }
    let log = outcome.stderr.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    assert_eq!(log.filter(|line| line["event"] == "built" && line["file"] == "good.csv").count(), 1);
    let told = format!("{}{}{metrics}", outcome.stdout, outcome.stderr);
    for row in generator::transfers(Shape::Even, 0..8, 1) {
        for value in [&row[0], &row[2], &row[7], &row[8], "SECRET"] {
            assert!(!told.contains(value), "{value} is in {told}");
        }
    }
}

#[test]
fn a_later_file_of_the_same_name_overwrites_nothing() {
    let sandbox = sandbox();
    for count in 1..=3 {
        sandbox.write("in/pay.csv", rows(count * 10..count * 11));
        drain(&sandbox, "").exits(0);
    }
    assert_eq!(
        ["pay", "pay.2", "pay.3"].map(|name| sandbox.payments(&format!("out/{name}.xml")).len()),
        [1, 2, 3]
    );
    assert_eq!(sandbox.read("in/done/pay.2.csv"), rows(20..22));

    // Once nothing recalls the name, it is a new job all the same.
    ["out", "in/done"].iter().for_each(|dir| fs::remove_dir_all(sandbox.path(dir)).unwrap());
    sandbox.write("in/pay.csv", rows(40..44));
    drain(&sandbox, "").exits(0);
    assert_eq!(sandbox.payments("out/pay.xml").len(), 4);

    for _ in 0..2 {
        sandbox.write("in/pay.csv", rows(40..44));
        drain(&sandbox, "").exits(4);
    }
    assert_eq!(names(&sandbox, "out"), ["pay.xml"]);
    assert_eq!(
        names(&sandbox, "in/failed"),
        ["pay.2.csv", "pay.2.csv.reason.txt", "pay.csv", "pay.csv.reason.txt"]
    );
}

#[test]
fn each_input_has_its_own_rejects_and_parts() {
    let sandbox = sandbox();
    sandbox.write("in/a.csv", rows(0..4).replacen(",EUR,", ",AAA,", 1));
    sandbox.write("in/b.csv", rows(4..6).replacen(",EUR,", ",BBB,", 1));
    sandbox.write("in/c.csv", rows(6..7));
    drain(&sandbox, "--rejects bad --max-payments 2").exits(0);
    assert_eq!(names(&sandbox, "bad"), ["a.rejects.csv", "b.rejects.csv"]);
    assert!(sandbox.read("bad/b.rejects.csv").contains("BBB"));
    assert_eq!(names(&sandbox, "out")[..3], ["a-0001.xml", "a-0002.xml", "a.manifest.json"]);
}

#[test]
fn reads_the_banks_report_into_its_job() {
    let sandbox = sandbox();
    sandbox.write("in/pay.csv", rows(0..3));
    drain(&sandbox, "").exits(0);
    let note: serde_json::Value =
        serde_json::from_str(&sandbox.read("in/done/pay.csv.summary.json")).unwrap();
    let (job, message) = (&note["summary"]["job"], &note["summary"]["files"][0]["message_id"]);
    for (name, message) in [("answer.xml", message.as_str().unwrap()), ("stray.xml", "NOT-OURS")] {
        let report = format!(
            "\u{FEFF}<Document xmlns='urn:iso:std:iso:20022:tech:xsd:pain.002.001.10'><CstmrPmtStsRpt>\
             <GrpHdr><MsgId>{name}</MsgId><CreDtTm>2031-03-04T08:00:00Z</CreDtTm></GrpHdr>\
             <OrgnlGrpInfAndSts><OrgnlMsgId>{message}</OrgnlMsgId><OrgnlMsgNmId>pain.001.001.09</OrgnlMsgNmId>\
             <GrpSts>ACSC</GrpSts></OrgnlGrpInfAndSts></CstmrPmtStsRpt></Document>"
        );
        sandbox.write(&format!("in/{name}"), report);
    }
    drain(&sandbox, "").exits(1).says("confirmed file=\"answer.xml\"");
    let shown = sandbox.run(&format!("jobs show {} --json", job.as_str().unwrap())).exits(0).json();
    assert_eq!((&shown["state"], &shown["statuses"]["settled"]), (&"confirmed".into(), &3.into()));
    assert!(sandbox.has("in/done/answer.xml"));
    assert!(sandbox.read("in/failed/stray.xml.reason.txt").contains("NOT-OURS"));
    assert_eq!(names(&sandbox, "out"), ["pay.xml"]);
}

#[test]
fn refuses_what_cannot_work_before_it_takes_a_file() {
    let sandbox = sandbox();
    sandbox.write("in/pay.csv", rows(0..1));
    for (flags, words) in [
        ("--overwrite", "--overwrite"),
        ("--message-id M1", "same id"),
        ("--rejects in/bad.csv", "in the inbox"),
        ("--metrics in/watch.prom", "in the inbox"),
        ("--done in", "is the inbox"),
        ("--failed out", "outbox"),
        ("--profile none.toml", "none.toml"),
        ("--limits none.csv", "none.csv"),
        ("--encoding klingon", "klingon"),
        ("--memory 8MiB", "32MiB"),
    ] {
        drain(&sandbox, flags).exits(2).says(words);
    }
    sandbox.run("watch nowhere --outbox out --once").exits(2).says("nowhere");
    assert_eq!(names(&sandbox, "in"), ["pay.csv"]);
}

#[test]
fn an_inbox_has_one_watcher() {
    let sandbox = sandbox();
    let first = start(&sandbox, "--metrics watch.prom");
    wait_until(|| sandbox.has("watch.prom"));
    drain(&sandbox, "--state-dir other").exits(3).says("another process watches");
    terminate(first).exits(0);
}

#[test]
fn waits_for_a_marker() {
    let sandbox = sandbox();
    sandbox.write("in/pay.csv", rows(0..2));
    assert_eq!(drain(&sandbox, "--marker .ready --json").exits(0).json()["waiting"], 1);
    sandbox.write("in/pay.csv.ready", "");
    assert_eq!(drain(&sandbox, "--marker .ready --json").exits(0).json()["built"], 1);
    assert!(names(&sandbox, "in").is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn waits_for_a_writer_to_close() {
    let (sandbox, text) = (sandbox(), rows(0..6));
    let (head, tail) = text.split_at(rows(0..3).len());
    let mut writer = File::create(sandbox.path("in/pay.csv")).unwrap();
    writer.write_all(head.as_bytes()).unwrap();
    drain(&sandbox, "").exits(0).says("held_open");
    assert!(names(&sandbox, "out").is_empty());

    let running = start(&sandbox, "");
    writer.write_all(tail.as_bytes()).unwrap();
    drop(writer);
    wait_until(|| sandbox.has("in/done/pay.csv"));
    terminate(running).exits(0);
    assert_eq!(sandbox.payments("out/pay.xml").len(), 6);
}

#[test]
fn a_file_that_grows_during_its_job_is_built_whole() {
    let sandbox = sandbox();
    sandbox.write("in/pay.csv", rows(0..8000));
    let running = start(&sandbox, "--once");
    // A staged document shows that the job has read to the end.
    wait_until(|| fs::read_dir(sandbox.path("out")).is_ok_and(|mut staged| staged.next().is_some()));
    let watcher = Pid::from_child(&running.child);
    kill_process(watcher, Signal::STOP).unwrap();
    let more = rows(8000..8001);
    let file = File::options().append(true).open(sandbox.path("in/pay.csv"));
    let has_grown =
        file.and_then(|mut file| file.write_all(more.split_once('\n').unwrap().1.as_bytes())).is_ok();
    kill_process(watcher, Signal::CONT).unwrap();
    assert_eq!(running.wait().exits(0).stderr.contains(" changed "), has_grown);
    assert_eq!(names(&sandbox, "out"), ["pay.xml"]);
    assert_eq!(sandbox.payments("out/pay.xml").len(), 8000 + usize::from(has_grown));
}

#[test]
fn a_small_file_passes_a_large_one() {
    let sandbox = sandbox();
    sandbox.write("in/large.csv", rows(100..10_000));
    let inbox = sandbox.path("in");
    // The large file's lane stands still until a small file that came later is done.
    let events = drain_with(&sandbox, 32 << 20, move |event| {
        if matches!(event, WatchEvent::Started { file, .. } if file == "large.csv") {
            fs::write(inbox.join("small.csv"), rows(0..3)).unwrap();
            wait_until(|| inbox.join("done/small.csv").exists());
        }
    });
    assert_eq!(events.iter().filter(|event| matches!(event, WatchEvent::Built { .. })).count(), 2);
    assert_eq!(sandbox.payments("out/large.xml").len(), 9900);
}

#[test]
fn tries_three_more_times_when_the_machine_fails() {
    for mended_at in [3, 4] {
        let sandbox = sandbox();
        sandbox.write("in/pay.csv", rows(0..3));
        let outbox = sandbox.path("out");
        let events = drain_with(&sandbox, 64 << 20, move |event| match event {
            // Nothing can be written below a plain file.
            WatchEvent::Started { .. } => {
                let ledger = outbox.with_file_name("state/ledger");
                fs::rename(&ledger, ledger.with_extension("away")).unwrap();
                fs::write(ledger, "").unwrap();
            }
            WatchEvent::Retrying { retry, .. } if *retry == mended_at => {
                let ledger = outbox.with_file_name("state/ledger");
                fs::remove_file(&ledger).unwrap();
                fs::rename(ledger.with_extension("away"), ledger).unwrap();
            }
            _ => {}
        });
        let pauses = events.iter().filter_map(|event| match event {
            WatchEvent::Retrying { after_ms, .. } => Some(*after_ms),
            _ => None,
        });
        assert_eq!(pauses.collect::<Vec<_>>(), [1, 4, 16]);
        assert_eq!(sandbox.has("out/pay.xml"), mended_at == 3);
        assert_eq!(sandbox.has("in/failed/pay.csv.reason.txt"), mended_at == 4);
    }
}

#[test]
fn takes_a_changed_config_and_keeps_the_old_for_a_broken_one() {
    let sandbox = sandbox();
    sandbox.write("watch.toml", "initiator = 'First'");
    let running = start(&sandbox, "--config watch.toml --metrics watch.prom");
    wait_until(|| sandbox.has("watch.prom"));
    for (number, config, initiator) in [
        (0, "initiator = 'Second'", "Second"),
        (1, "initiator = SECRET", "Second"),
        (2, "initiator = 'Third'\nprofile = 'none.toml'", "Second"),
        (3, "initiator = 'Fourth'", "Fourth"),
    ] {
        sandbox.write("watch.toml", config);
        sandbox.write(&format!("in/{number}.csv"), rows(number..number + 1));
        wait_until(|| sandbox.has(&format!("in/done/{number}.csv")));
        assert!(sandbox.read(&format!("out/{number}.xml")).contains(&format!("<Nm>{initiator}</Nm>")));
        assert_eq!(sandbox.has("in/.paysort/config.reason.txt"), matches!(number, 1 | 2));
    }
    assert!(!terminate(running).exits(0).says("reload_refused").stderr.contains("SECRET"));
}

#[test]
fn takes_changed_limits_and_keeps_the_old_for_broken_ones() {
    let sandbox = sandbox();
    let limits = |count: &str| format!("scope,per,currency,max_amount,max_count\n,total,EUR,,{count}\n");
    sandbox.write("limits.csv", limits("1"));
    let running = start(&sandbox, "--limits limits.csv --metrics watch.prom");
    wait_until(|| sandbox.has("watch.prom"));
    // What earlier jobs have used runs on through each change.
    for (number, count, folder) in
        [(0, "1", "done"), (1, "2", "done"), (2, "many", "failed"), (3, "3", "done")]
    {
        sandbox.write("limits.csv", limits(count));
        sandbox.write(&format!("in/{number}.csv"), rows(number..number + 1));
        wait_until(|| {
            ["done", "failed"].iter().any(|folder| sandbox.has(&format!("in/{folder}/{number}.csv")))
        });
        assert!(sandbox.has(&format!("in/{folder}/{number}.csv")), "file {number}");
    }
    assert!(sandbox.read("in/failed/2.csv.reason.txt").contains("2.csv, line 2"));
    terminate(running).exits(0).says("reload_refused");
}

#[test]
fn a_job_that_outgrows_its_lane_gets_a_larger_one() {
    let sandbox = sandbox();
    let rules: String =
        (0..120_000).map(|number| format!("end_to_end_id=X{number},payment,EUR,1.00,\n")).collect();
    sandbox.write("limits.csv", format!("scope,per,currency,max_amount,max_count\n{rules}"));
    sandbox.write("in/pay.csv", rows(0..2));
    drain(&sandbox, "--limits limits.csv --memory 48MiB").exits(0).says("lane=0").says("lane=1");
    assert_eq!(sandbox.payments("out/pay.xml").len(), 2);
}

#[test]
fn a_stopped_job_resumes_with_the_settings_that_it_began_with() {
    let sandbox = sandbox();
    sandbox.write("in/pay.csv", rows(0..20_000));
    let running = start(&sandbox, "--initiator First");
    wait_until(|| on_desk(&sandbox, ".ticket").is_some());
    terminate(running).exits(0);
    drain(&sandbox, "--initiator Second --memory 32MiB").exits(0);
    assert_eq!(names(&sandbox, "out"), ["pay.xml"]);
    assert!(sandbox.read("out/pay.xml").contains("<Nm>First</Nm>"));
}

#[test]
fn a_document_that_has_left_is_not_built_again() {
    for flags in [XML, "--allow-repeats"] {
        let sandbox = sandbox();
        sandbox.write("in/pay.csv", rows(0..3));
        // With a dead link for its done folder, the watcher stops just before it files the input.
        let running = start(&sandbox, &format!("{flags} --marker .ready"));
        wait_until(|| sandbox.has("in/.paysort/lock"));
        fs::remove_dir(sandbox.path("in/done")).unwrap();
        std::os::unix::fs::symlink("nowhere", sandbox.path("in/done")).unwrap();
        sandbox.write("in/pay.csv.ready", "");
        wait_until(|| sandbox.has("out/pay.xml"));
        terminate(running).exits(0);
        ["in/done", "out/pay.xml"].iter().for_each(|name| fs::remove_file(sandbox.path(name)).unwrap());

        sandbox.run("jobs clean --older-than 0s").exits(0);
        sandbox.write("in/pay.csv", rows(3..4));
        drain(&sandbox, "--initiator Other").exits(0);
        assert_eq!(names(&sandbox, "out"), ["pay.2.xml"]);
        assert_eq!(
            [sandbox.read("in/done/pay.csv"), sandbox.read("in/done/pay.2.csv")],
            [rows(0..3), rows(3..4)]
        );
    }
}

/// Where the uploader has taken a document between its rename and its record, a person is asked.
fn assert_one_document_each(sandbox: &Sandbox, inputs: usize) -> usize {
    let sent = sent(sandbox);
    assert_eq!((sent.len(), sent.values().max()), (inputs, Some(&1)), "{sent:?}");
    let reasons: Vec<_> =
        names(sandbox, "in/failed").into_iter().filter(|name| name.ends_with(".txt")).collect();
    for name in &reasons {
        let reason = sandbox.read(&format!("in/failed/{name}"));
        assert!(reason.contains("An uploader may have taken it"), "{reason}");
    }
    assert_eq!(names(sandbox, "in/done").len(), 2 * (inputs - reasons.len()));
    assert!(names(sandbox, "in").is_empty());
    assert_eq!(names(sandbox, "in/.paysort"), ["lock"]);
    reasons.len()
}

#[test]
fn kills_at_random_moments_leave_one_document_for_each_input() {
    const INPUTS: u64 = 60;
    for flags in [XML, ""] {
        let (sandbox, mut random) = (sandbox(), fastrand::Rng::with_seed(7));
        (0..INPUTS)
            .for_each(|number| sandbox.write(&format!("in/{number}.csv"), rows(number * 3..number * 3 + 3)));
        with_uploader(&sandbox, || {
            for round in 0..25 {
                let left = names(&sandbox, "in").len();
                let running = start(&sandbox, &format!("{flags} --initiator Round{round}"));
                wait_until(|| left == 0 || names(&sandbox, "in").len() < left);
                std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
                drop(running);
            }
            drain(&sandbox, flags);
        });
        assert_one_document_each(&sandbox, INPUTS as usize);
    }
}

/// `cargo test --release --test watch -- --ignored --nocapture`
#[cfg(target_os = "linux")]
#[test]
#[ignore = "writes 2 GB, and needs a release build"]
fn a_thousand_small_files_and_three_large_ones_under_128_mib_with_kills() {
    const LARGE: u64 = 1_000_000;
    let (sandbox, mut random) = (sandbox(), fastrand::Rng::with_seed(7));
    for number in 0..3 {
        let file = File::create(sandbox.path(&format!("in/large{number}.csv"))).unwrap();
        generator::write_csv(file, Shape::Even, number * LARGE..(number + 1) * LARGE, 1).unwrap();
    }
    for number in 0..1000 {
        let first = 3 * LARGE + number * 20;
        sandbox.write(&format!("in/small{number}.csv"), rows(first..first + 20));
    }
    let (began, mut peak_kib, mut kills) = (Instant::now(), 0, 0);
    let mut small_before_first_large = None;
    with_uploader(&sandbox, || {
        loop {
            let mut running = start(&sandbox, "--once --memory 128MiB");
            let life = if kills < 20 { Duration::from_millis(random.u64(100..1500)) } else { Duration::MAX };
            let born = Instant::now();
            // The kernel's own high-water mark. That of `wait4` would count this process, from before the exec.
            while born.elapsed() < life && running.child.try_wait().unwrap().is_none() {
                let status =
                    fs::read_to_string(format!("/proc/{}/status", running.child.id())).unwrap_or_default();
                let peak = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
                peak_kib = peak_kib.max(peak.map_or(0, |kib| kib.parse::<u64>().unwrap()));
                if small_before_first_large.is_none() && sandbox.has("in/done/large0.csv") {
                    small_before_first_large = Some(names(&sandbox, "in/done").len() / 2 - 1);
                }
                std::thread::sleep(Duration::from_millis(5));
            }
            if running.child.try_wait().unwrap().is_some() {
                break;
            }
            kills += 1;
        }
    });
    let seconds = began.elapsed().as_secs_f64();
    let for_review = assert_one_document_each(&sandbox, 1003);
    let mut ids = std::collections::HashSet::new();
    for name in names(&sandbox, "sent") {
        let path = sandbox.path(&format!("sent/{name}"));
        common::document::each_payment(&path, |payment| assert!(ids.insert(payment.id.clone()))).unwrap();
    }
    assert_eq!(ids.len() as u64, 3 * LARGE + 20_000);
    println!(
        "{seconds:.1} s, {kills} kills, peak {:.1} MiB, {for_review} for review, \
         {small_before_first_large:?} small files done before the first large one",
        peak_kib as f64 / 1024.0
    );
    assert!(peak_kib <= 128 << 10);
}
