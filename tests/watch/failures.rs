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
