//! A machine that fails, and a watcher that is stopped.

use super::*;

/// The path of a file in the watcher's own folder.
fn on_desk(sandbox: &Sandbox, ending: &str) -> Option<std::path::PathBuf> {
    let entries = fs::read_dir(sandbox.path("in/.paysort")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).find(|path| path.to_string_lossy().ends_with(ending))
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

#[test]
fn the_reason_tells_how_to_finish_a_split_job_that_has_lost_its_parts() {
    let sandbox = sandbox();
    drain(&sandbox, "").exits(0);
    sandbox.write("in/it's due.csv", rows(0..3));
    // While the job waits for the ledger, a stranger takes the name of its second part.
    let ledger = fs::File::open(sandbox.path("state/ledger/lock")).unwrap();
    ledger.lock().unwrap();
    let running = start(&sandbox, "--once --max-payments 1");
    let paths = |dir| fs::read_dir(sandbox.path(dir)).unwrap().map(|entry| entry.unwrap().path());
    let is_sealed = |job: std::path::PathBuf| {
        fs::read_to_string(job.join("journal")).is_ok_and(|journal| journal.contains("\"sealed\""))
    };
    wait_until(|| paths("state/jobs").any(is_sealed));
    sandbox.write("out/it's due-0002.xml", "");
    drop(ledger);
    running.wait().exits(4);
    paths("out").for_each(|path| fs::remove_file(path).unwrap());

    let job = sandbox.run("jobs list --json").json()["jobs"][0]["job"].take();
    let retry = format!("jobs retry {}", job.as_str().unwrap());
    sandbox.run(&retry).exits(4).says("needs review");
    sandbox.run(&retry).exits(3).says("is gone").says("failed folder");
    let reason = sandbox.read("in/failed/it's due.csv.reason.txt");
    let link = reason.lines().find(|line| line.trim().starts_with("ln -s")).expect(&reason);
    Running::start(std::process::Command::new("sh").args(["-c", link])).wait().exits(0);
    sandbox.run(&retry).exits(0);
    assert_eq!(names(&sandbox, "out"), ["it's due-0002.xml", "it's due-0003.xml", "it's due.manifest.json"]);
    drain(&sandbox, "").exits(0);
    assert!(on_desk(&sandbox, ".input").is_none() && sandbox.has("in/failed/it's due.csv"));
}
