//! Where inputs and their results go, and what the log tells.

use super::common::bank::Report;
use super::*;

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
        let report = format!("\u{FEFF}{}", Report::new(message, 0, "ACSC").text());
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
fn a_cell_that_names_a_flag_is_only_bad_data() {
    let sandbox = sandbox();
    sandbox.write("in/pay.csv", rows(0..1).replace(",EUR,", ",--memory,"));
    assert_eq!(drain(&sandbox, "").exits(1).stderr.matches(" started ").count(), 1);
    assert!(!sandbox.read("in/failed/pay.csv.reason.txt").contains("a share of"));
}
