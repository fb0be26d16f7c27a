//! The settings: refused at the start, and changed while the watcher runs.

use super::*;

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
