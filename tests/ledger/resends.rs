//! A rejected payment is sent again once, and nothing else is taken for one.

use super::*;

/// Builds an export with all its payments due on another day.
fn resend(sandbox: &Sandbox, export: &str, name: &str, day: &str, flags: &str) -> Outcome {
    let rows = sandbox.read(export).replace("2031-03-10", day).replace("2031-03-11", day);
    sandbox.write(&format!("{name}.csv"), rows);
    build_file(sandbox, &format!("{name}.csv"), name, &format!("{PAYER} {flags}"))
}

#[test]
fn a_rejected_payment_is_sent_again_once_at_any_date() {
    let sandbox = Sandbox::new();
    let job = Job::new(&sandbox, "out", &ROWS, "");
    job.confirm(job.report(1, "ACCP").block(&job.blocks[0], "").payment("B", "RJCT AC04")).exits(0);
    job.run("export --status rejected -o first.csv").exits(0);
    let again = Job::of(&sandbox, resend(&sandbox, "first.csv", "again", "2031-03-20", ""), 0);
    resend(&sandbox, "first.csv", "twice", "2031-04-10", "")
        .exits(4)
        .says(&again.id)
        .says("delete the column");
    sandbox.write(
        "summed.csv",
        sandbox.read("first.csv").replace("rejected_in", "Rejected_In") + ",,,,Total,,,2.00,,,\n",
    );
    sandbox.write("empty.csv", sandbox.read("first.csv").lines().next().unwrap());
    resend(&sandbox, "summed.csv", "twice", "2031-04-10", "empty.csv").exits(4).says(&again.id);
    let check = sandbox.run(&format!("check twice.csv --created-at {CREATED_AT} {PAYER}"));
    check.exits(4).says(&again.id);
    let tasks = format!("cluster twice.csv -o twice.xml --local --tasks 2 --created-at {CREATED_AT} {PAYER}");
    sandbox.run(&tasks).exits(4).says(&again.id);

    // The bank rejects another, so the next export has both.
    job.confirm(job.report(2, "PART").block(&job.blocks[1], "").payment("C", "RJCT AC04")).exits(0);
    job.run("export --status rejected -o both.csv").exits(0);
    resend(&sandbox, "both.csv", "rest", "2031-04-10", "--skip-repeats").exits(0);
    assert_eq!(ids(&sandbox, "rest.xml"), "C");

    // It is rejected once more, and sent a third time from the second job's export.
    again.confirm(again.report(3, "RJCT")).exits(0);
    again.run("export --status rejected -o second.csv").exits(0);
    sandbox.write("second.csv", sandbox.read("second.csv").replace("2031-03-20", "2031-03-10"));
    let third = Job::of(&sandbox, resend(&sandbox, "second.csv", "third", "2031-05-12", ""), 0);
    resend(&sandbox, "first.csv", "twice", "2031-06-10", "").exits(4).says(&third.id);

    // The first was paid after all.
    job.confirm(job.report(4, "PART").block(&job.blocks[0], "").payment("B", "ACSC"))
        .exits(4)
        .says(&third.id);
}

#[test]
fn a_resend_keeps_its_jobs_through_a_rejects_file_and_the_documents() {
    let sandbox = Sandbox::new();
    let job = Job::new(&sandbox, "out", &[ROWS[0], NO_ID], "");
    job.confirm(job.report(1, "RJCT")).exits(0);
    fs::remove_file(sandbox.path("out.csv")).unwrap();
    job.run("export --status rejected -o rows.csv").exits(0);
    sandbox.write("flawed.csv", sandbox.read("rows.csv").replace("9.00", "nine"));
    resend(&sandbox, "flawed.csv", "half", "2031-03-20", "--rejects bad.csv").exits(0);
    sandbox.write("mended.csv", sandbox.read("bad.csv").replace("nine", "9.00"));
    build_file(&sandbox, "mended.csv", "mended", PAYER).exits(0);
    resend(&sandbox, "rows.csv", "twice", "2031-04-10", "--skip-repeats").exits(1);
    assert!(!sandbox.has("twice.xml"));
}

#[test]
fn next_months_payments_are_not_taken_for_a_resend() {
    let sandbox = Sandbox::new();
    let job = Job::new(&sandbox, "out", &ROWS, "");
    job.confirm(job.report(1, "ACCP").block(&job.blocks[0], "").payment("B", "RJCT AC04")).exits(0);
    job.run("export --status rejected -o rows.csv").exits(0);
    let (export, usual) = (sandbox.read("rows.csv"), ROWS[0].replace("03-10", "04-10"));
    sandbox.write("april.csv", HEADER.to_owned() + &usual);
    let joined = build_file(&sandbox, "april.csv rows.csv", "joined", &format!("{PAYER} --skip-repeats"));
    assert_eq!(joined.exits(0).says("use their export only once").json()["payments"], 2);

    // Pasted below rejected payments, it is seen among the first rows, and is a bad row further down.
    let (header, rejected) = export.split_once('\n').unwrap();
    let pasted = |copies: usize, month: &str| {
        let rejected = (0..copies).map(|copy| rejected.replace(",B,", &format!(",B{month}{copy},")));
        let usual = usual.trim_end().replace("04-10", &format!("{month}-12"));
        sandbox.write("pasted.csv", format!("{header}\n{},,,,{usual},\n", String::from_iter(rejected)));
        build_file(&sandbox, "pasted.csv", month, &format!("{PAYER} --skip-repeats"))
    };
    assert_eq!(pasted(1, "05").exits(0).json()["payments"], 2);
    pasted(1500, "06").exits(1).says("put it in a file of its own");
}

#[test]
fn the_rejected_payments_of_two_months_are_both_paid() {
    let sandbox = Sandbox::new();
    for (name, month, rejected) in [("march", "-03-", "A"), ("april", "-04-", "B")] {
        let rows = [ROWS[0], ROWS[2]].map(|row| row.replace("-03-", month));
        let job = Job::new(&sandbox, name, &[&rows[0], &rows[1]], "");
        job.confirm(job.report(1, "ACCP").block(&job.blocks[0], "").payment(rejected, "RJCT AC04")).exits(0);
        job.run(&format!("export --status rejected -o {name}-again.csv")).exits(0);
    }
    build_file(&sandbox, "march-again.csv april-again.csv", "both", &format!("{PAYER} --skip-repeats"))
        .exits(0);
    assert_eq!(ids(&sandbox, "both.xml"), "AB");
}
