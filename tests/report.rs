//! `paysort report`.

pub mod common;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use common::{CREATED_AT, Sandbox, Shape, generator};
use sha2::{Digest, Sha256};

const ROWS: &str = "\
end_to_end_id;debtor_name;debtor_iban;execution_date;creditor_name;creditor_iban;amount;remittance;<b>note
A-1;Example Works;DE40123456780000000072;2031-03-10;Sämple Supplies;DE80123456780000001001;1250,00;<script>alert(1)</script>;
A-2;Example Works;DE40123456780000000072;2031-03-10;Pattern Print;NL35EXMP0000002002;0,29;Brochures;
A-3;Example Works;DE40123456780000000072;2031-03-11;Pattern Print;NL35EXMP0000002002;7000,10;Posters;
A-4;Example Works;DE40123456780000000072;2031-03-11;Fictive Foods;NL00<img src=x>;5,00;Canteen;
";

fn build(sandbox: &Sandbox, flags: &str) -> String {
    let summary = sandbox.run(&format!("build in.csv -o out.xml --created-at {CREATED_AT} --json {flags}"));
    summary.exits(0).json()["job"].as_str().unwrap().into()
}

fn small_job() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", ROWS);
    let job = build(&sandbox, "--rejects bad.csv");
    (sandbox, job)
}

/// What a reader sees, with `|` between the cells of a table.
fn sheet(sandbox: &Sandbox, job: &str, flags: &str) -> String {
    sandbox.run(&format!("report {job} -o sheet.html {flags}")).exits(0);
    let page = sandbox.read("sheet.html").split_once("<body>").unwrap().1.replace("<td", "|<td");
    page.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect()
}

fn sha256(sandbox: &Sandbox, name: &str) -> String {
    Sha256::digest(sandbox.read(name)).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[track_caller]
fn shows(sheet: &str, all: &[&str]) {
    all.iter().for_each(|words| assert!(sheet.contains(words), "the sheet lacks {words:?}:\n{sheet}"));
}

#[test]
fn the_sheet_tells_what_is_paid_and_what_was_changed() {
    let (sandbox, job) = small_job();
    let text = sheet(&sandbox, &job, "");
    shows(
        &text,
        &[
            &job,
            "4 rows read: 3 written, 1 rejected",
            "|DE40123456780000000072|Example Works|2031-03-10|2|1,250.29 EUR",
            "|Total|3|8,250.39 EUR",
            "|2031-03-11||1|7,000.10 EUR",
            "|5|column creditor_iban",
            "|2|creditor_name|Sämple Supplies|Sa",
            "these columns are not used: &lt;b&gt;note",
        ],
    );
    assert!(text.find("PostersA-3") < text.find("BrochuresA-2") && text.contains("PostersA-3"));
    ["out.xml", "in.csv", "bad.csv"].iter().for_each(|name| shows(&text, &[&sha256(&sandbox, name)]));

    let page = sandbox.read("sheet.html");
    for foreign in
        ["<script", "<img", "<b>note", "href", "url(", "@import", sandbox.path("").to_str().unwrap()]
    {
        assert!(!page.contains(foreign), "{foreign}");
    }
    assert_eq!(sandbox.path("sheet.html").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_document_that_is_not_what_the_job_wrote_is_refused() {
    let (sandbox, job) = small_job();
    let (document, report) = (sandbox.read("out.xml"), format!("report {job} -o sheet.html"));
    for altered in [document.replace("Pattern Print", "Pattern Paint"), document[..500].into()] {
        sandbox.write("out.xml", altered);
        sandbox.run(&report).exits(1).says("out.xml is not what the job wrote");
    }
    std::fs::remove_file(sandbox.path("out.xml")).unwrap();
    sandbox.run(&report).exits(2).says("--from");
    assert!(!sandbox.has("sheet.html"));

    sandbox.write("sent/renamed.xml", document);
    for from in ["sent", "sent/renamed.xml"] {
        shows(&sheet(&sandbox, &job, &format!("--from {from}")), &["renamed.xml", "8,250.39"]);
    }
}

#[test]
fn an_edited_input_or_rejects_file_is_not_quoted() {
    let (sandbox, job) = small_job();
    sandbox.write("in.csv", ROWS.replace("Sämple", "Exämple"));
    sandbox.write("bad.csv", sandbox.read("bad.csv").replace("Fictive", "Factual"));
    let text = sheet(&sandbox, &job, "");
    shows(&text, &["has been edited", "no longer at hand", "iban (1)"]);
    assert!(!text.contains("Exämple") && !text.contains("Factual"));
    sandbox.write("done/old.csv", ROWS);
    shows(&sheet(&sandbox, &job, "--from done"), &["Sämple Supplies"]);
}

#[test]
fn a_watchers_input_is_found_among_many_by_its_name() {
    let sandbox = Sandbox::new();
    sandbox.write("in/pay.csv", ROWS);
    sandbox
        .run(&format!("watch in --outbox out --once --quiet 1ms --rejects bad --created-at {CREATED_AT}"))
        .exits(0);
    (0..5).for_each(|number| sandbox.write(&format!("in/done/{number}.csv"), ""));
    let job = sandbox.run("jobs list --json").json()["jobs"][0]["job"].take();
    shows(&sheet(&sandbox, job.as_str().unwrap(), "--from in/done"), &["Sämple Supplies"]);
}

#[test]
fn the_sheet_replaces_nothing_but_a_sheet() {
    let (sandbox, job) = small_job();
    sandbox.run(&format!("report {job} -o out.xml")).exits(4);
    assert_eq!(sandbox.payments("out.xml").len(), 3);
    sandbox.run("report nothing -o sheet.html").exits(2).says("no job");
}

#[test]
fn a_job_that_must_not_be_uploaded_says_so() {
    let (sandbox, job) = small_job();
    sandbox.run(&format!("jobs void {job}")).exits(0);
    let text = sheet(&sandbox, &job, "");
    shows(&text, &["This job is void", "|void|"]);
    assert!(!text.contains("signature"));
    let (sandbox, job) = small_job();
    sandbox.run(&format!("jobs accept {job}")).exits(0);
    shows(&sheet(&sandbox, &job, ""), &["Do not upload it again", "|Accepted||3"]);
}

#[test]
fn of_many_groups_the_largest_are_shown_exactly() {
    for (shape, flags) in [(Shape::Tiny, ""), (Shape::Even, "--split-by creditor_bic")] {
        let sandbox = Sandbox::new();
        sandbox.generate("in.csv", shape, 6000);
        let text = sheet(&sandbox, &build(&sandbox, flags), "").replace(',', "");
        assert!(sandbox.read("sheet.html").len() < 40_000);

        let mut totals = BTreeMap::<String, (u64, u64)>::new();
        for [_, name, account, _, date, _, amount, ..] in generator::transfers(shape, 0..6000, 1) {
            let total = totals.entry(format!("|{account}|{name}|{date}|")).or_default();
            *total = (total.0 + amount.replace('.', "").parse::<u64>().unwrap(), total.1 + 1);
        }
        let figures = |(cents, count): (u64, u64)| format!("{count}|{}.{:02} EUR", cents / 100, cents % 100);
        let (shown, hidden): (Vec<_>, Vec<_>) = totals.into_iter().partition(|(key, _)| text.contains(key));
        assert_eq!(shown.len(), 24);
        shown.iter().for_each(|(key, total)| shows(&text, &[&format!("{key}{}", figures(*total))]));
        let rest = hidden.iter().fold((0, 0), |sum, (_, total)| (sum.0 + total.0, sum.1 + total.1));
        shows(&text, &[&format!("All other accounts and dates|{}", figures(rest))]);
        let least_shown = shown.iter().map(|(_, total)| total.0).min().unwrap();
        assert!(!flags.is_empty() || hidden.iter().all(|(_, total)| total.0 <= least_shown));
    }
}

#[test]
fn currencies_stay_apart_and_many_dates_become_months() {
    let sandbox = Sandbox::new();
    let rows = (10..30).map(|day| format!("2031-03-{day},JPY,1000\n2031-04-01,CHF,0.05\n"));
    sandbox.write("in.csv", format!("execution_date,currency,amount\n{}", String::from_iter(rows)));
    let parties = "--set debtor_name=A --set debtor_iban=DE40123456780000000072 --set creditor_name=B \
                   --set creditor_iban=NL35EXMP0000002002";
    let text = sheet(&sandbox, &build(&sandbox, &format!("--profile iso {parties}")), "");
    shows(
        &text,
        &["|2031-03||20|20,000 JPY", "|2031-04-01||20|1.00 CHF", "40 payments for 1.00 CHF and 20,000 JPY"],
    );
}

#[test]
fn debits_and_generic_xml_have_their_own_words() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", std::fs::read(common::testdata("debits.csv")).unwrap());
    let job = build(&sandbox, "--format pain.008.001.08 --set collection_date=next");
    shows(&sheet(&sandbox, &job, ""), &["Direct debits", "Collecting account", "Largest debits"]);

    let job = build(&sandbox, "--format xml --group-by amount --overwrite");
    let text = sheet(&sandbox, &job, "");
    shows(&text, &["XML document", "release 10 rows", &sha256(&sandbox, "out.xml")]);
    assert!(!text.contains("Totals"));
}
