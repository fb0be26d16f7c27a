//! When a file is taken, and by which lane.

use std::fs::File;
use std::io::Write;

use super::*;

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
    running.signal(Signal::STOP);
    let more = rows(8000..8001);
    let file = File::options().append(true).open(sandbox.path("in/pay.csv"));
    let has_grown =
        file.and_then(|mut file| file.write_all(more.split_once('\n').unwrap().1.as_bytes())).is_ok();
    running.signal(Signal::CONT);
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
fn a_job_that_outgrows_its_lane_gets_a_larger_one() {
    let sandbox = sandbox();
    let rules: String =
        (0..120_000).map(|number| format!("end_to_end_id=X{number},payment,EUR,1.00,\n")).collect();
    sandbox.write("limits.csv", format!("scope,per,currency,max_amount,max_count\n{rules}"));
    sandbox.write("in/pay.csv", rows(0..2));
    drain(&sandbox, "--limits limits.csv --memory 48MiB").exits(0).says("lane=0").says("lane=1");
    assert_eq!(sandbox.payments("out/pay.xml").len(), 2);
}
