//! The ledger through the command: repeats, the bank's answers, and exports.

#[path = "../common/mod.rs"]
pub mod common;
mod resends;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use common::bank::{Report, texts};
use common::generator::{CREATED_AT, Shape};
use common::{Outcome, Running, Sandbox};
use paysort::{Build, Event, Input, Jobs, Repeats, Resources, Settings, Stage};
use serde_json::Value;

const HEADER: &str = "end_to_end_id,creditor_name,creditor_iban,amount,execution_date,cost_centre\n";
/// Two blocks: lines 2 and 4, then lines 3 and 5.
const ROWS: [&str; 4] = [
    "A,Sample Supplies,DE80123456780000001001,1.00,2031-03-10,north\n",
    "C,Pattern Print,NL35EXMP0000002002,3.00,2031-03-11,=south\n",
    "B,Pattern Print,NL35EXMP0000002002,2.00,2031-03-10,east\n",
    "D,Sample Supplies,DE80123456780000001001,4.00,2031-03-11,west\n",
];
const NO_ID: &str = ",Sample Supplies,DE80123456780000001001,9.00,2031-03-10,north\n";
const PAYER: &str = "--set debtor_name=Example --set debtor_iban=DE89370400440532013000";

/// A job whose document is `NAME.xml`.
struct Job<'a> {
    sandbox: &'a Sandbox,
    id: String,
    message: String,
    blocks: Vec<String>,
}

fn build_file(sandbox: &Sandbox, input: &str, name: &str, flags: &str) -> Outcome {
    sandbox.run(&format!("build {input} -o {name}.xml --json --created-at {CREATED_AT} {flags}"))
}

fn build(sandbox: &Sandbox, name: &str, rows: &[&str], flags: &str) -> Outcome {
    sandbox.write(&format!("{name}.csv"), HEADER.to_owned() + &rows.concat());
    build_file(sandbox, &format!("{name}.csv"), name, &format!("{PAYER} {flags}"))
}

fn ids(sandbox: &Sandbox, name: &str) -> String {
    sandbox.payments(name).into_iter().map(|payment| payment.id).collect()
}

fn confirm(sandbox: &Sandbox, reports: &[&Report], flags: &str) -> Outcome {
    let names: Vec<_> = (0..reports.len()).map(|number| format!("report-{number}.xml")).collect();
    names.iter().zip(reports).for_each(|(name, report)| sandbox.write(name, report.text()));
    sandbox.run(&format!("confirm {} {flags}", names.join(" ")))
}

impl<'a> Job<'a> {
    #[track_caller]
    fn new(sandbox: &'a Sandbox, name: &str, rows: &[&str], flags: &str) -> Self {
        Self::of(sandbox, build(sandbox, name, rows, flags), 0)
    }

    #[track_caller]
    fn of(sandbox: &'a Sandbox, outcome: Outcome, part: usize) -> Self {
        let (summary, text) = (outcome.exits(0).json(), |value: &Value| value.as_str().unwrap().to_owned());
        let document = sandbox.read(&text(&summary["files"][part]["path"]));
        let blocks = texts(&document, "PmtInfId").into_iter().map(String::from).collect();
        Self { sandbox, id: text(&summary["job"]), message: texts(&document, "MsgId")[0].into(), blocks }
    }

    fn report(&self, second: u32, group: &str) -> Report {
        Report::new(&self.message, second, group)
    }

    /// A report with no status for the group, open at one block.
    fn on_block(&self, second: u32, block: usize, status: &str) -> Report {
        self.report(second, "").block(&self.blocks[block], status)
    }

    fn confirm(&self, report: Report) -> Outcome {
        confirm(self.sandbox, &[&report], "")
    }

    fn run(&self, command: &str) -> Outcome {
        self.sandbox.run(&format!("{command} {}", self.id))
    }

    /// Such as "generated: 1 rejected, 3 unknown".
    fn standing(&self) -> String {
        let info = self.run("jobs show --json").exits(0).json();
        let statuses = info["statuses"].as_object().unwrap();
        assert_eq!(statuses.len(), 6);
        let counts =
            statuses.iter().filter(|(_, count)| **count != 0).map(|(name, count)| format!("{count} {name}"));
        format!("{}: {}", info["state"].as_str().unwrap(), counts.collect::<Vec<_>>().join(", "))
    }

    fn actions(&self) -> Vec<String> {
        let info = self.run("jobs show --json").exits(0).json();
        info["decisions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|its| its["action"].as_str().unwrap().into())
            .collect()
    }
}

#[test]
fn a_repeat_stops_in_any_guise() {
    let sandbox = Sandbox::new();
    let first = Job::new(&sandbox, "first", &[&ROWS[..], &[NO_ID]].concat(), "");
    let repeats = [
        ROWS[0].replace("1.00", "1.10"),
        ROWS[0].replace("DE80123456780000001001", "nl35 exmp 0000 0020 02"),
        ROWS[0].replace("03-10", "03-15"),
        NO_ID.replace("Sample Supplies", "Sample Supplies Ltd"),
    ];
    for row in &repeats {
        let fresh = ROWS[1].replace("C,", "E,");
        build(&sandbox, "again", &[&fresh, row], "")
            .exits(4)
            .says(&first.id)
            .says("line 3")
            .says("1 payment ");
        assert!(!sandbox.has("again.xml"));
    }
    sandbox.run(&format!("check again.csv --created-at {CREATED_AT} {PAYER}")).exits(4);
    let others = [ROWS[0].replace("03-10", "03-16"), NO_ID.replace("9.00", "9.01")];
    build(&sandbox, "other", &[&others[0], &others[1]], "").exits(0);
    for entry in fs::read_dir(sandbox.path("state/ledger")).unwrap() {
        let content = String::from_utf8_lossy(&fs::read(entry.unwrap().path()).unwrap()).into_owned();
        assert!(["Sample", "Example", "0000001001", "0532013000"].iter().all(|text| !content.contains(text)));
    }
}

#[test]
fn each_way_on_is_recorded() {
    let sandbox = Sandbox::new();
    let first = Job::new(&sandbox, "first", &ROWS[..2], "");
    let skipped = Job::new(&sandbox, "skipped", &ROWS[..3], "--skip-repeats");
    assert_eq!((ids(&sandbox, "skipped.xml"), skipped.actions()), ("B".into(), vec!["skip_repeats".into()]));
    // It may replace one job, but not also take another's payment.
    build(&sandbox, "first", &ROWS, &format!("--replace {}", first.id)).exits(4).says(&skipped.id);
    assert_eq!((first.standing(), ids(&sandbox, "first.xml")), ("generated: 2 unknown".into(), "AC".into()));
    let fixed = Job::new(&sandbox, "first", &[ROWS[0], ROWS[3]], &format!("--replace {}", first.id));
    assert_eq!((first.standing(), fixed.actions()), ("void: 2 unknown".into(), vec!["replace".into()]));
    assert_eq!(Job::new(&sandbox, "twice", &ROWS, "--allow-repeats").actions(), ["allow_repeats"]);
}

#[test]
fn of_racing_builds_one_wins() {
    let sandbox = Sandbox::new();
    sandbox.generate("in.csv", Shape::Even, 3000);
    let start = |number| {
        let line = format!("build in.csv -o {number}.xml --created-at {CREATED_AT}");
        Running::start(sandbox.command().args(line.split(' ')))
    };
    let mut exits = [0, 1, 2, 3].map(start).map(|running| running.wait().exit.unwrap());
    exits.sort_unstable();
    assert_eq!(exits, [0, 4, 4, 4]);
}

#[test]
fn damage_to_any_file_of_the_ledger_stops_a_build() {
    let sandbox = Sandbox::new();
    let job = Job::new(&sandbox, "first", &ROWS, "");
    job.confirm(job.on_block(1, 1, "RJCT AM04")).exits(0);
    let paths = fs::read_dir(sandbox.path("state/ledger")).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths.filter(|path| !path.ends_with("lock")).collect();
    assert_eq!(paths.len(), 3, "{paths:?}");
    for path in paths {
        let whole = fs::read(&path).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        for content in [Some(flipped), Some(vec![0; whole.len()]), Some(whole[..20].to_vec()), None] {
            content.map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content)).unwrap();
            let outcome = build(&sandbox, "again", &[ROWS[1]], "");
            assert!(matches!(outcome.exit, Some(3 | 4)), "{outcome:?}");
            outcome.says("damaged");
            sandbox.run("jobs clean --older-than 0s");
        }
        fs::write(&path, whole).unwrap();
    }
}

#[test]
fn statuses_are_inherited() {
    type Case = (fn(&Job) -> Report, &'static str);
    let cases: [Case; 17] = [
        (|job| job.report(1, "ACTC"), "generated: 4 pending"),
        (|job| job.report(1, "ACSC"), "confirmed: 4 settled"),
        (|job| job.report(1, "RJCT AM10"), "rejected: 4 rejected"),
        (|job| job.report(1, "RJCT DU01"), "rejected: 4 held"),
        (|job| job.report(1, "PART"), "generated: 4 unknown"),
        (|job| job.on_block(1, 0, "ACCP"), "generated: 2 accepted, 2 unknown"),
        (|job| job.report(1, "ACTC").block(&job.blocks[1], "RJCT"), "generated: 2 pending, 2 rejected"),
        (
            |job| job.report(1, "ACCP").block(&job.blocks[0], "").payment("B", "RJCT"),
            "partly_rejected: 3 accepted, 1 rejected",
        ),
        (
            |job| job.report(1, "ACCP").block(&job.blocks[0], "PART").payment("B", "RJCT"),
            "generated: 2 accepted, 1 rejected, 1 unknown",
        ),
        (
            |job| job.report(1, "RJCT DU01").block(&job.blocks[0], "RJCT").payment("B", "RJCT NARR"),
            "rejected: 4 held",
        ),
        (
            |job| job.report(1, "RVMC").block(&job.blocks[0], "RVMC").payment("NOTPROVIDED", "RVNM"),
            "generated: 4 unknown",
        ),
        (
            |job| job.on_block(1, 0, "PART").count("ACSP", 1).count("RJCT", 1).payment("A", "RJCT"),
            "generated: 1 accepted, 1 rejected, 2 unknown",
        ),
        (
            |job| job.on_block(1, 0, "PART").count("ACSP", 2).count("RJCT", 1).payment("A", "RJCT"),
            "generated: 1 rejected, 3 unknown",
        ),
        (|job| job.on_block(1, 0, "RJCT").count("ACSP", 1).count("RJCT", 1), "generated: 4 unknown"),
        (
            |job| {
                job.report(1, "PART")
                    .count("ACCP", 3)
                    .count("RJCT", 1)
                    .block(&job.blocks[1], "PART")
                    .payment("D", "RJCT")
            },
            "partly_rejected: 3 accepted, 1 rejected",
        ),
        (
            |job| job.report(1, "ACCP").block("THEIR-OWN", "RJCT").payment("C", ""),
            "generated: 1 rejected, 3 unknown",
        ),
        (|job| job.on_block(1, 1, "RJCT").payment("NOTPROVIDED", "RJCT"), "generated: 2 rejected, 2 unknown"),
    ];
    for (number, (report, standing)) in cases.into_iter().enumerate() {
        let sandbox = Sandbox::new();
        let job = Job::new(&sandbox, "out", &ROWS, "");
        job.confirm(report(&job)).exits(0);
        assert_eq!(job.standing(), standing, "case {number}");
    }
}

#[test]
fn the_latest_report_wins_in_any_order() {
    let cases: [(&[&str], &str); 5] = [
        (&["ACTC", "ACCP", "ACSC"], "confirmed: 4 settled"),
        (&["ACTC", "ACCP", "RJCT AM04"], "rejected: 4 rejected"),
        (&["ACCP", "ACTC", "RJCT DU01"], "confirmed: 4 accepted"),
        (&["ACCP", "RJCT AM04", "RJCT AM05"], "rejected: 4 held"),
        (&["RJCT AM05", "RJCT AM04", "PDNG"], "generated: 4 pending"),
    ];
    for (statuses, standing) in cases {
        for order in [[0, 1, 2, 1], [2, 1, 0, 0], [1, 2, 0, 2]] {
            let sandbox = Sandbox::new();
            let job = Job::new(&sandbox, "out", &ROWS, "");
            let [a, b, c, d] = order.map(|second| job.report(second, statuses[second as usize]));
            job.confirm(a).exits(0);
            confirm(&sandbox, &[&b, &c, &d], "").exits(0);
            assert_eq!(job.standing(), standing, "{statuses:?} in the order {order:?}");
        }
    }
}

#[test]
fn a_report_that_does_not_fit_changes_nothing() {
    let sandbox = Sandbox::new();
    confirm(&sandbox, &[&Report::new("M", 1, "ACCP")], "").exits(1).says("--state-dir");
    let job = Job::new(
        &sandbox,
        "out",
        &ROWS,
        "--map instruction_id=creditor_iban --map creditor_iban=creditor_iban",
    );
    let misfits = [
        (Report::new("OTHER", 2, "ACCP"), "no job"),
        (job.on_block(2, 0, "PART").payment("A", "RJCT").payment("C", "RJCT"), "line 7: \"C\""),
        (job.on_block(2, 0, "PART").payment("NOTPROVIDED", "RJCT"), "matches 2 payments"),
        (
            job.report(2, "").block("NOTPROVIDED", "").instruction("NL35EXMP0000002002", "", "RJCT"),
            "more than one payment",
        ),
        (job.report(2, "").block("THEIR-OWN", "RJCT"), "no block"),
        (job.report(60 * 60, "RJCT"), "CreDtTm"),
    ];
    for (misfit, words) in misfits {
        confirm(&sandbox, &[&job.report(1, "ACCP"), &misfit], "").exits(1).says(words).says("report-1.xml");
    }
    sandbox.write("cut.xml", job.report(1, "ACCP").text().replace("</Document>", ""));
    sandbox.run("confirm cut.xml").exits(1);
    sandbox.run("confirm out.xml").exits(1).says("no status report");
    assert_eq!(job.standing(), "generated: 4 unknown");
    assert_eq!(fs::read_dir(sandbox.path("state/ledger")).unwrap().count(), 3);
}

#[test]
fn a_message_id_of_two_jobs_is_never_guessed() {
    let sandbox = Sandbox::new();
    let first = Job::new(&sandbox, "first", &ROWS[..2], "--message-id M");
    let second =
        Job::of(&sandbox, build(&sandbox, "second", &ROWS[2..], "--message-id M").says(&first.id), 0);
    first.confirm(first.report(1, "RJCT")).exits(1).says(&first.id).says(&second.id).says("--job");
    confirm(&sandbox, &[&first.report(1, "RJCT")], &format!("--job {}", first.id)).exits(0);
    // That it is void now does not make its report the other's.
    first.run("jobs void").exits(0);
    first.confirm(first.report(1, "RJCT")).exits(1);
    assert_eq!(second.standing(), "generated: 2 unknown");

    let typo = Job::new(&sandbox, "third", &ROWS[..2], "--message-id N");
    let fixed = Job::new(&sandbox, "third", &ROWS[..2], &format!("--message-id N --replace {}", typo.id));
    fixed.confirm(fixed.report(1, "ACCP")).exits(0);
    assert_eq!([typo.standing(), fixed.standing()], ["void: 2 unknown", "confirmed: 2 accepted"]);
}

#[test]
fn each_part_of_a_split_job_has_its_own_answer() {
    let sandbox = Sandbox::new();
    let job = Job::of(&sandbox, build(&sandbox, "out", &ROWS, "--max-payments 3"), 1);
    job.confirm(job.report(1, "RJCT FF01")).exits(0);
    assert_eq!(job.standing(), "generated: 1 rejected, 3 unknown");
    fs::remove_file(sandbox.path("out.csv")).unwrap();
    job.run("export --status rejected -o rows.csv").exits(0);
    build_file(&sandbox, "rows.csv", "again", PAYER).exits(0);
    assert_eq!(ids(&sandbox, "again.xml"), "D");
}

#[test]
fn of_equal_payments_only_as_many_are_freed_as_were_rejected() {
    let sandbox = Sandbox::new();
    let job = Job::new(&sandbox, "out", &[NO_ID; 3], "");
    let document = sandbox.read("out.xml");
    let reject = |number: usize| {
        job.on_block(1, 0, "PART").instruction(
            texts(&document, "InstrId")[number],
            "NOTPROVIDED",
            "RJCT AM04",
        )
    };
    job.confirm(reject(1)).exits(0);
    build(&sandbox, "two", &[NO_ID; 2], "").exits(4).says("1 payment ");
    build(&sandbox, "one", &[NO_ID], "").exits(0);
    build(&sandbox, "more", &[NO_ID], "").exits(4);
    job.confirm(reject(2)).exits(0);
    assert_eq!(build(&sandbox, "rest", &[NO_ID; 3], "--skip-repeats").exits(0).json()["payments"], 1);
}

#[test]
fn what_the_bank_or_a_person_has_accepted_cannot_be_void() {
    let sandbox = Sandbox::new();
    let job = Job::new(&sandbox, "out", &ROWS, "");
    job.confirm(job.on_block(1, 0, "PART").payment("A", "ACCP").payment("B", "RJCT")).exits(0);
    job.run("jobs void").exits(4).says("has taken");
    build(&sandbox, "again", &ROWS, &format!("--replace {}", job.id)).exits(4).says("has taken");
    job.confirm(job.on_block(2, 1, "RJCT AM05")).exits(0);
    build(&sandbox, "again", &[ROWS[1]], "").exits(4);
    job.run("jobs accept").exits(0);
    assert_eq!(job.standing(), "partly_rejected: 3 accepted, 1 rejected");
    job.confirm(job.on_block(3, 1, "RJCT AM04")).exits(0);
    assert_eq!(job.standing(), "partly_rejected: 1 accepted, 3 rejected");
}

#[test]
fn accepting_what_was_built_again_needs_review() {
    for is_void in [false, true] {
        let sandbox = Sandbox::new();
        let first = Job::new(&sandbox, "first", &ROWS, "");
        if is_void { first.run("jobs void") } else { first.confirm(first.on_block(1, 0, "RJCT")) }.exits(0);
        let second = Job::new(&sandbox, "second", &[ROWS[0]], "");
        for _ in 0..2 {
            first.confirm(first.report(2, "ACCP")).exits(4).says(&first.id).says(&second.id);
        }
        assert_eq!(
            [first.standing(), second.standing()],
            ["needs_review: 4 accepted", "needs_review: 1 unknown"]
        );
        build(&sandbox, "second", &[ROWS[0]], "").exits(4).says("needs review");
        build(&sandbox, "third", &[ROWS[2]], "").exits(4).says(&first.id);
        if is_void {
            first.run("jobs accept").exits(0);
            assert_eq!(second.standing(), "needs_review: 1 unknown");
            second.run("jobs accept").exits(0);
            assert_eq!(
                (second.standing(), second.actions()),
                ("confirmed: 1 accepted".into(), vec!["accept".into()])
            );
        } else {
            second.run("jobs void").exits(0);
        }
        first.confirm(first.report(3, "ACSC")).exits(0);
        assert_eq!(first.standing(), "confirmed: 4 settled");
    }
}

#[test]
fn an_export_keeps_every_column_and_builds_again() {
    let sandbox = Sandbox::new();
    let job = Job::new(&sandbox, "out", &ROWS, "");
    let report =
        job.report(1, "ACCP").block(&job.blocks[0], "").payment("B", "RJCT NARR Pattern Print is barred");
    job.confirm(report.block(&job.blocks[1], "").payment("C", "RJCT AC04")).exits(0);
    let expected = format!(
        "\u{FEFF}paysort_file,paysort_line,paysort_status,paysort_reason,{},paysort_rejected_in\n\
         out.csv,3,rejected,AC04: the account is closed,{},{id}\n\
         out.csv,4,rejected,NARR: the bank says: Pattern Print is barred,{},{id}\n",
        HEADER.trim_end(),
        ROWS[1].replace('=', "'=").trim_end(),
        ROWS[2].trim_end(),
        id = job.id
    );
    for _ in 0..2 {
        job.run("export --status rejected -o rows.csv").exits(0);
    }
    assert_eq!(sandbox.read("rows.csv"), expected.replace('\n', "\r\n"));
    assert_eq!(fs::metadata(sandbox.path("rows.csv")).unwrap().permissions().mode() & 0o777, 0o600);
    job.run("export --status accepted -o rows.csv").exits(4).says("--overwrite");
    job.run("export -o out.csv --overwrite").exits(2);

    sandbox.write("archive/out.csv", sandbox.read("out.csv"));
    sandbox.write("out.csv", sandbox.read("out.csv").replace("3.00", "8.00"));
    fs::remove_file(sandbox.path("out.xml")).unwrap();
    job.run("export --status rejected -o moved.csv").exits(1).says("--from");
    assert!(!sandbox.has("moved.csv"));
    for from in ["archive", "archive/out.csv"] {
        job.run(&format!("export --status rejected -o moved.csv --from {from}")).exits(0);
        assert_eq!(sandbox.read("moved.csv"), sandbox.read("rows.csv"));
    }

    build(&sandbox, "all", &ROWS, "").exits(4).says("2 payments");
    build_file(&sandbox, "rows.csv", "again", PAYER).exits(0);
    assert_eq!(ids(&sandbox, "again.xml"), "BC");
    build_file(&sandbox, "rows.csv", "once-more", PAYER).exits(4);
}

#[test]
fn an_export_builds_with_the_flags_of_its_job() {
    let flags = format!(
        "{PAYER} --encoding windows-1252 --delimiter ; --decimal , --date-format %Y%m%d --map amount=Wieviel \
         --map execution_date=Wann --keep-latest Stand --group-by Filiale --profile dk"
    );
    let input = b"end_to_end_id;creditor_name;creditor_iban;Wieviel;Wann;Stand;Filiale\n\
                  A;M\xFCster;DE80123456780000001001;1.000;20310310;1;x\n\
                  A;M\xFCster;DE80123456780000001001;1.234;20310310;2;x\n";
    for source in ["", "--from sent.xml"] {
        let sandbox = Sandbox::new();
        sandbox.write("in.csv", input);
        let job = Job::of(&sandbox, build_file(&sandbox, "in.csv", "out", &flags), 0);
        job.confirm(job.report(1, "RJCT")).exits(0);
        fs::rename(sandbox.path("out.xml"), sandbox.path("sent.xml")).unwrap();
        if !source.is_empty() {
            fs::remove_file(sandbox.path("in.csv")).unwrap();
        }
        let exported = job.run(&format!("export --json -o rows.csv {source}")).exits(0).json();
        assert_eq!(exported["from_input"], source.is_empty());
        assert!(sandbox.read("rows.csv").contains("\nin.csv;3;rejected;"));
        build_file(&sandbox, "rows.csv", "again", &format!("{flags} --message-id {}", job.message)).exits(0);
        assert_eq!(sandbox.read("again.xml"), sandbox.read("sent.xml"));
    }
}

#[test]
fn inputs_of_different_styles_keep_their_meaning_in_one_file() {
    let sandbox = Sandbox::new();
    let to = "Sample,DE80123456780000001001";
    let header = "end_to_end_id,creditor_name,creditor_iban";
    let a = format!("A,{to},1.000,03/04/2031\nB,{to},\"2,50\",15/04/2031\nX,Sample,DE00,2.000,05/04/2031\n");
    sandbox.write("a.csv", format!("{header},amount,execution_date\n{a}"));
    let b = format!("C,{to},10.00,04/15/2031\nY,Sample,DE00,\"3,000\",04/06/2031\n");
    sandbox.write("b.csv", format!("{header},Amount,Execution Date\n{b}"));
    sandbox.write("c.csv", format!("{header},Betrag,execution_date\nZ,{to},7,04/07/2031\n"));
    let flags = format!("{PAYER} --message-id M");
    let outcome = build_file(&sandbox, "a.csv b.csv c.csv", "out", &format!("{flags} --rejects bad.csv"));
    let job = Job::of(&sandbox, outcome, 0);
    let bad = sandbox.read("bad.csv");
    let ends = [
        "creditor_iban,amount,execution_date",
        ",2000.00,2031-04-05",
        ",3000.00,2031-04-06",
        ",7.00,04/07/2031 ?",
    ];
    assert!(
        bad.lines().count() == 4 && bad.lines().zip(ends).all(|(line, end)| line.ends_with(end)),
        "{bad}"
    );
    job.confirm(job.report(1, "RJCT")).exits(0);
    job.run("export -o rows.csv").exits(0);
    build_file(&sandbox, "rows.csv", "again", &flags).exits(0);
    assert_eq!(sandbox.read("again.xml"), sandbox.read("out.xml"));
}

#[test]
fn a_void_job_that_the_bank_holds_needs_review() {
    for status in ["PDNG", "RJCT AM05"] {
        let sandbox = Sandbox::new();
        let first = Job::new(&sandbox, "first", &ROWS, "");
        let second = Job::new(&sandbox, "second", &ROWS, &format!("--replace {}", first.id));
        first.confirm(first.report(1, status)).exits(4).says(&second.id);
        assert!([&first, &second].iter().all(|job| job.standing().starts_with("needs_review")));
        second.run("jobs void").exits(0);
        // Its own command does not free it again.
        build(&sandbox, "first", &ROWS, "").exits(4).says(&first.id);
        build(&sandbox, "third", &ROWS, &format!("--replace {}", first.id)).exits(4).says("was sent");
        first.run("jobs void").exits(0).says("frees 4 payments");
        first.confirm(first.report(1, status)).exits(0);
        build(&sandbox, "third", &ROWS, "").exits(0);
    }
}

#[test]
fn only_as_many_equal_payments_are_skipped_as_are_live() {
    let sandbox = Sandbox::new();
    Job::new(&sandbox, "first", &[NO_ID, ROWS[0]], "");
    let skip = |name, rows: &[&str]| build(&sandbox, name, rows, "--skip-repeats");
    assert_eq!(skip("second", &[NO_ID, NO_ID, NO_ID, ROWS[0]]).exits(0).json()["payments"], 2);
    skip("third", &[NO_ID; 3]).exits(1).says("earlier jobs hold 3");
    let later = NO_ID.replace("03-10", "03-11");
    assert_eq!(skip("fourth", &[NO_ID, NO_ID, &later, &later]).exits(0).json()["payments"], 1);
    sandbox.write("many.csv", HEADER.to_owned() + &NO_ID.repeat(6));
    let line = format!(
        "cluster many.csv --tasks 2 --local -o many.xml --json --skip-repeats --created-at {CREATED_AT} {PAYER}"
    );
    assert_eq!(sandbox.run(&line).exits(0).json()["payments"], 2);
}

#[test]
fn what_makes_way_is_told() {
    let sandbox = Sandbox::new();
    let first = Job::new(&sandbox, "out", &ROWS, "--max-payments 2");
    fs::remove_file(sandbox.path("out-0001.xml")).unwrap();
    let outcome = build(&sandbox, "out", &ROWS[..2], &format!("--replace {}", first.id))
        .says(&format!("job {} is void", first.id))
        .says(&format!("out-0001.xml of job {} is already missing", first.id))
        .says("removing");
    let second = Job::of(&sandbox, outcome, 0);
    build(&sandbox, "out", &ROWS[2..], "--overwrite")
        .exits(0)
        .says(&format!("paysort jobs void {}", second.id));
}

#[test]
fn an_export_finds_the_input_of_a_cluster_and_of_a_watcher() {
    let sandbox = Sandbox::new();
    sandbox.generate("spread.csv", Shape::Even, 300);
    sandbox.write("in/pay.csv", HEADER.to_owned() + &ROWS.concat());
    sandbox.write("out/.keep", "");
    sandbox
        .run(&format!("cluster spread.csv --tasks 3 --local -o spread.xml --created-at {CREATED_AT}"))
        .exits(0);
    sandbox
        .run(&format!("watch in --outbox out --quiet 20ms --created-at {CREATED_AT} --once {PAYER}"))
        .exits(0);
    let jobs = sandbox.run("jobs list --json").exits(0).json();
    assert_eq!(jobs["jobs"].as_array().unwrap().len(), 2);
    for job in jobs["jobs"].as_array().unwrap().iter().map(|job| job["job"].as_str().unwrap()) {
        let exported =
            sandbox.run(&format!("export {job} --json -o {job}.csv --from in/done")).exits(0).json();
        assert_eq!(exported["from_input"], true);
    }
}

/// `check` and `build` both refuse to replace `job` with these rows, and leave it as it was.
#[track_caller]
fn assert_not_replaced(job: &Job, rows: &[&str], why: &str) {
    let (sandbox, before, flag) = (job.sandbox, job.standing(), format!("--replace {}", job.id));
    build(sandbox, "new", rows, &flag).exits(4).says(why).says(&format!("jobs void {}", job.id));
    sandbox.run(&format!("check new.csv --created-at {CREATED_AT} {PAYER} {flag}")).exits(4).says(why);
    assert_eq!((job.standing(), sandbox.has("old.xml"), sandbox.has("new.xml")), (before, true, false));
}

#[test]
fn a_job_that_was_sent_is_replaced_only_if_all_of_it_is_rejected() {
    let sandbox = Sandbox::new();
    let old = Job::new(&sandbox, "old", &ROWS, "");
    old.confirm(old.report(1, "PART")).exits(0);
    assert_not_replaced(&old, &ROWS, "was sent");
    old.confirm(old.on_block(2, 0, "RJCT AM04")).exits(0);
    assert_not_replaced(&old, &ROWS, "2 payments");
    old.confirm(old.on_block(3, 1, "RJCT AM04")).exits(0);
    Job::new(&sandbox, "new", &ROWS, &format!("--replace {}", old.id));
    assert_eq!(old.standing(), "void: 4 rejected");
}

#[test]
fn a_job_is_replaced_only_by_one_that_shares_a_payment() {
    let sandbox = Sandbox::new();
    let old = Job::new(&sandbox, "old", &ROWS[..2], "");
    assert_not_replaced(&old, &ROWS[2..], "shares no payment");
    let as_table = format!("--format xml --group-by cost_centre --replace {}", old.id);
    build_file(&sandbox, "old.csv", "table", &as_table).exits(4).says("shares no payment");
    sandbox.run(&format!("check old.csv --created-at {CREATED_AT} {PAYER} --replace nobody")).exits(2);
    sandbox.run(&format!("check old.csv --created-at {CREATED_AT} {PAYER} --replace {}", old.id)).exits(0);
    old.run("jobs void").exits(0);
    Job::new(&sandbox, "new", &ROWS[2..], &format!("--replace {}", old.id));
    assert!(!sandbox.has("old.xml"));
}

#[test]
fn a_partial_rejection_shows_that_a_void_job_was_sent() {
    let sandbox = Sandbox::new();
    let old = Job::new(&sandbox, "old", &ROWS, "");
    let new = Job::new(&sandbox, "new", &ROWS, &format!("--replace {}", old.id));
    old.confirm(old.on_block(1, 0, "RJCT AM04")).exits(4).says(&format!("2 payments with job {}", new.id));
    // A person has the last word, and the same report does not undo it.
    old.run("jobs void").exits(0).says("frees 2 payments");
    old.confirm(old.on_block(1, 0, "RJCT AM04")).exits(0);
    assert_eq!(new.standing(), "generated: 4 unknown");
}

#[test]
fn clean_finds_each_kind_of_litter_of_a_finished_job() {
    let sandbox = Sandbox::new();
    let id = Job::new(&sandbox, "out", &ROWS, "--work-dir work").id;
    let litter = [
        format!(".paysort-{id}-1.tmp"),
        format!("state/ledger/{id}.7.index"),
        format!("state/jobs/{id}/checkpoint"),
        format!("work/paysort-{}/left.part", id.rsplit('-').next().unwrap()),
    ];
    for name in litter {
        sandbox.write(&name, "left behind");
        sandbox.run("jobs clean --older-than 0s").exits(0);
        assert!(!sandbox.has(&name), "{name}");
    }
    build(&sandbox, "again", &ROWS, "").exits(4).says(&id);
}

/// Puts the claims of many more jobs before that of the only one. They all name its index.
fn multiply(sandbox: &Sandbox, job: &Job, copies: u32) {
    let catalog = sandbox.read("state/ledger/catalog");
    let claim = &catalog[catalog.find('[').unwrap() + 1..catalog.rfind(']').unwrap()];
    let claims = (0..copies).map(|copy| claim.replacen(&job.id, &format!("20260101-000000-{copy:012x}"), 1));
    let claims: String = claims.map(|claim| claim.replace(&job.message, "EARLIER") + ",").collect();
    let record = format!(r#"paysort-ledger/1 {{"claims":[{claims}{claim}]}}"#);
    sandbox.write("state/ledger/catalog", format!("{:08x} {record}\n", crc32fast::hash(record.as_bytes())));
}

#[test]
#[cfg(target_os = "linux")]
fn memory_does_not_grow_with_the_jobs_in_the_ledger() {
    let sandbox = Sandbox::new();
    let first = Job::new(&sandbox, "first", &ROWS[..1], "");
    multiply(&sandbox, &first, 40_000);
    sandbox.write("report.xml", first.report(1, "ACCP").text());
    sandbox.write("new.csv", HEADER.to_owned() + ROWS[1]);
    sandbox.write("inbox/watched.csv", HEADER.to_owned() + ROWS[2]);
    for line in [
        format!("build new.csv -o new.xml --created-at {CREATED_AT} {PAYER}"),
        format!("watch inbox --outbox outbox --once --quiet 0s {PAYER}"),
        "confirm report.xml".into(),
    ] {
        let mut running = Running::start(sandbox.command().args(line.split(' ')).args(["--memory", "32MiB"]));
        let peak_kib = running.peak_anonymous_kib();
        running.wait().exits(0);
        assert!(peak_kib < 12 << 10, "{line}: {peak_kib} KiB");
    }
    build(&sandbox, "again", &ROWS[..1], "").exits(4).says(&first.id);
}

#[test]
fn a_void_while_a_job_skips_starts_it_again_unless_it_has_the_only_copy() {
    for is_piped in [false, true] {
        let sandbox = Sandbox::new();
        let holder = Job::new(&sandbox, "first", &ROWS[..3], "").id;
        let rows = HEADER.to_owned() + &ROWS.concat();
        sandbox.write("all.csv", &rows);
        let (mut settings, mut resources) = (Settings::default(), Resources::default());
        let payer = [("debtor_name", "Example"), ("debtor_iban", "DE89370400440532013000")];
        settings.set.extend(payer.map(|(field, value)| (field.into(), value.into())));
        (settings.repeats, settings.created_at) = (Repeats::Skip, Some(CREATED_AT.into()));
        resources.state_dir = Some(sandbox.path("state"));
        let (state, id, once) = (resources.clone(), holder.clone(), std::sync::Once::new());
        let void = move |event: Event| {
            if matches!(event, Event::Progress { stage: Stage::Writing, .. }) {
                once.call_once(|| drop(Jobs::open(state.clone()).unwrap().void(&id).unwrap()));
            }
        };
        let input = if is_piped {
            Input::reader("rows", rows.as_bytes())
        } else {
            Input::file(sandbox.path("all.csv"))
        };
        let build = Build::new(settings).resources(resources).input(input).on_event(void);
        let summary = build.run(sandbox.path("all.xml")).unwrap();
        assert_eq!(ids(&sandbox, "all.xml"), if is_piped { "D" } else { "ABCD" });
        assert_eq!(summary.warnings.iter().any(|warning| warning.contains(&holder)), is_piped);
    }
}
