//! The main job through the command: sameness, memory, disk, several inputs, and lists of faults.

pub mod common;

use std::io::Write;
use std::process::{Command, Stdio};

use common::{CREATED_AT, Running, Sandbox, Shape, schema};

const HEADER: &str =
    "end_to_end_id,debtor_name,debtor_iban,execution_date,creditor_name,creditor_iban,amount\n";

fn row(id: &str, amount: &str) -> String {
    format!(
        "{id},Example Works,DE40123456780000000072,2031-03-10,Sample Supplies,NL35EXMP0000002002,{amount}\n"
    )
}

/// A build into `NAME.xml` with a state folder of its own and a fixed header.
fn build(name: &str, rest: &str) -> String {
    format!(
        "build -o {name}.xml --state-dir {name}-state --message-id M --created-at {CREATED_AT} --json {rest}"
    )
}

#[test]
fn the_bytes_do_not_depend_on_the_resources() {
    let sandbox = Sandbox::new();
    sandbox.generate("in.csv", Shape::Messy, 150_000);
    assert_eq!(sandbox.run(&build("roomy", "in.csv")).exits(0).json()["mode"], "in_memory");
    let expected = sandbox.read("roomy.xml");
    schema::validate(&sandbox.path("roomy.xml"), "pain.001.001.09", "sepa");
    let input_bytes = sandbox.path("in.csv").metadata().unwrap().len();
    for (name, flags, percent) in
        [("one", "--threads 1", 60), ("packed", "--disk 35%", 35), ("passes", "--disk 5%", 5)]
    {
        let cap = input_bytes * percent / 100;
        let flags = flags.replace(&format!("{percent}%"), &cap.to_string());
        let summary = sandbox.run(&build(name, &format!("in.csv --memory 32MiB {flags}"))).exits(0).json();
        assert_eq!(summary["mode"], "spilled");
        assert!(summary["peak_work_bytes"].as_u64().unwrap() <= cap, "{summary}");
        assert_eq!(summary["passes"] == 1, percent > 5, "{summary}");
        assert!(sandbox.read(&format!("{name}.xml")) == expected, "{name}");
    }
}

/// Builds `in.csv` in 32 MiB and 32 descriptors, and gives the summary. A debug build is several megabytes
/// larger than a release, which the kernel counts; so this measures the memory that is not the program's file.
#[cfg(target_os = "linux")]
fn build_in_32_mib(sandbox: &Sandbox, flags: &str) -> serde_json::Value {
    let line = format!("ulimit -n 32; exec \"$0\" {} {flags}", build("out", "in.csv --memory 32MiB"));
    let mut shell = Command::new("sh");
    let mut running = Running::start(
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_paysort")]).current_dir(sandbox.path("")),
    );
    let peak_kib = running.peak_anonymous_kib();
    assert!((8 << 10..27 << 10).contains(&peak_kib), "{peak_kib} KiB");
    running.wait().exits(0).json()
}

#[cfg(target_os = "linux")]
#[test]
fn a_zstd_window_counts_once_though_a_footer_has_the_file_read_again() {
    let (sandbox, mut packed) = (Sandbox::new(), zstd::Encoder::new(Vec::new(), 1).unwrap());
    let rows = String::from_iter((0..100_000).map(|number| row(&format!("E{number}"), "1.00")));
    let footer = "Total,,,,,,100000.00\n".to_owned() + &"A note,,,,,,\n".repeat(5000);
    packed.window_log(23).and_then(|()| write!(packed, "{HEADER}{rows}{footer}")).unwrap();
    sandbox.write("in.csv", packed.finish().unwrap());
    assert_eq!(build_in_32_mib(&sandbox, "")["payments"], 100_000);
}

#[cfg(target_os = "linux")]
#[test]
fn any_shape_fits_in_32_mib_and_32_descriptors() {
    for shape in [Shape::Single, Shape::Tiny] {
        let sandbox = Sandbox::new();
        sandbox.generate("in.csv", shape, 300_000);
        assert_eq!(build_in_32_mib(&sandbox, "")["payments"], 300_000);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_of_many_passes_fits_in_32_mib() {
    let sandbox = Sandbox::new();
    let rows: String = (0..300_000).map(|number| row(&format!("A-{}", number % 200_000), "1.00")).collect();
    sandbox.write("in.csv", [HEADER, &rows].concat());
    let summary = build_in_32_mib(&sandbox, "--keep-latest execution_date --disk 4MiB");
    assert_eq!((&summary["payments"], &summary["superseded"]), (&200_000.into(), &100_000.into()));
}

#[cfg(target_os = "linux")]
#[test]
fn rows_with_many_faults_are_set_aside_in_32_mib() {
    let sandbox = Sandbox::new();
    let good: String = (0..300_000).map(|id| row(&format!("A-{id}"), "1.00")).collect();
    sandbox.write("in.csv", [HEADER, &good, &"/,,DE41,x,,DE81,x\n".repeat(20_000)].concat());
    assert_eq!(build_in_32_mib(&sandbox, "--rejects bad.csv")["rejected"], 20_000);
}

#[test]
fn several_inputs_of_any_kind_are_one_list_of_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("all.csv", [HEADER, &row("A", "1.10"), &row("", "2.20"), &row("C", "3.30")].concat());
    sandbox
        .write("first.csv", format!("Payments of March\n\n{HEADER}{}", row("A", "1.10")).replace(',', ";"));
    let json = r#"{"amount":3.30,"end_to_end_id":"C","debtor_name":"Example Works","debtor_iban":"DE40123456780000000072",
        "execution_date":"2031-03-10","creditor_name":"Sample Supplies","creditor_iban":"NL35EXMP0000002002"}"#;
    sandbox.write("third.jsonl", json.replace('\n', ""));
    sandbox.run(&build("one", "all.csv")).exits(0);
    let mut command = sandbox.command();
    let mut running = Running::start(
        command.args(build("three", "first.csv - third.jsonl").split(' ')).stdin(Stdio::piped()),
    );
    running.child.stdin.as_mut().unwrap().write_all([HEADER, &row("", "2.20")].concat().as_bytes()).unwrap();
    assert_eq!(running.wait().exits(0).json()["totals"]["EUR"], "6.60");
    assert_eq!(sandbox.read("three.xml"), sandbox.read("one.xml"));
    sandbox.run(&build("twice", "all.csv ./all.csv")).exits(2).says("named twice");
}

#[test]
fn faults_come_in_input_order_with_a_total() {
    let sandbox = Sandbox::new();
    let rows = (0..20_000)
        .map(|number| row(&format!("P-{number}"), if number % 100 == 7 { "free" } else { "1.00" }));
    sandbox.write("a.csv", HEADER.to_owned() + &rows.collect::<String>());
    sandbox.write("b.csv", [HEADER, &row("P-3", "5.00")].concat());
    for command in ["build -o out.xml", "check"] {
        let outcome =
            sandbox.run(&format!("{command} a.csv b.csv --created-at {CREATED_AT} --json")).exits(1);
        let faults =
            &outcome.says("a.csv, line 5").says("line 2 of b.csv").says("202 faults").json()["faults"];
        assert_eq!(faults["by_kind"], serde_json::json!({"amount": 200, "repeated_id": 2}));
        let lines: Vec<_> =
            faults["first"].as_array().unwrap().iter().map(|fault| fault["line"].as_u64().unwrap()).collect();
        assert_eq!(lines, [5].into_iter().chain((0..99).map(|number| number * 100 + 9)).collect::<Vec<_>>());
    }
    assert!(!sandbox.has("out.xml"));
    assert_eq!(sandbox.run("jobs list --json").exits(0).json()["jobs"], serde_json::json!([]));
}

#[test]
fn rejects_are_safe_to_open_and_ready_to_build() {
    let sandbox = Sandbox::new();
    let header = HEADER.replace('\n', ",remittance\n");
    let with_text = |row: String, text: &str| row.replace('\n', &format!(",{text}\n"));
    sandbox.write("in.csv", header + &with_text(row("A", "1.00"), "x") + &with_text(row("B", "two"), "+cmd"));
    let summary = sandbox
        .run(&format!("build in.csv -o a.xml --rejects bad.csv --created-at {CREATED_AT} --json"))
        .exits(0)
        .json();
    assert_eq!([&summary["rows"], &summary["payments"], &summary["rejected"]], [2, 1, 1]);
    let rejects = sandbox.read("bad.csv");
    assert!(rejects.contains("in.csv,3,") && rejects.contains(",two,'+cmd"), "{rejects}");
    sandbox.write("fixed.csv", rejects.replace(",two,", ",2.00,"));
    sandbox.run(&format!("build fixed.csv -o b.xml --created-at {CREATED_AT}")).exits(0);
    assert!(sandbox.read("b.xml").contains("<Ustrd>+cmd</Ustrd>"));
}

#[test]
fn a_row_of_totals_is_never_paid_and_must_be_right() {
    let sandbox = Sandbox::new();
    let rows = [HEADER, &row("A", "1.10"), &row("B", "2.20")].concat();
    sandbox.write("right.csv", format!("{rows}Total,,,,,,3.30\n"));
    sandbox.write("wrong.csv", format!("{rows}Total,,,,,,4.40\n"));
    assert_eq!(
        sandbox.run(&build("right", "right.csv")).exits(0).says("row of totals").json()["payments"],
        2
    );
    sandbox.run(&build("wrong", "wrong.csv")).exits(1).says("line 4").says("3.30");
}

#[test]
fn a_split_lists_its_parts_and_leaves_no_stale_one() {
    let sandbox = Sandbox::new();
    sandbox.generate("in.csv", Shape::Single, 25);
    let summary = sandbox.run(&build("out", "in.csv --max-payments 10")).exits(0).json();
    let manifest: serde_json::Value = serde_json::from_str(&sandbox.read("out.manifest.json")).unwrap();
    assert_eq!(manifest["files"], summary["files"]);
    assert_eq!(
        [&summary["files"][2]["path"], &summary["files"][2]["message_id"]],
        ["out-0003.xml", "M-0003"]
    );
    assert_eq!(sandbox.payments("out-0003.xml").len(), 5);
    let job = summary["job"].as_str().unwrap();
    sandbox.run(&build("out", "in.csv --max-payments 20")).exits(4).says(job);
    sandbox.run(&build("out", &format!("in.csv --max-payments 20 --replace {job}"))).exits(0);
    assert_eq!((sandbox.payments("out-0001.xml").len(), sandbox.has("out-0003.xml")), (20, false));
}

#[test]
fn a_flag_wins_over_the_config_that_init_writes() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "Empfänger;IBAN;Betrag\nSample Supplies;NL35EXMP0000002002;1.234,56\n");
    let config = sandbox.run("init in.csv --set debtor_name=Works --set debtor_iban=DE40123456780000000072 --set execution_date=2031-03-10");
    sandbox.write("monthly.toml", config.exits(0).stdout);
    sandbox.run(&build("out", "in.csv --config monthly.toml --set execution_date=2031-03-11")).exits(0);
    assert!(
        ["<Dt>2031-03-11<", ">1234.56<", "<Nm>Works<"]
            .iter()
            .all(|text| sandbox.read("out.xml").contains(text))
    );
}

#[test]
fn an_instruction_id_is_unique_in_its_block() {
    let sandbox = Sandbox::new();
    let with_id = |row: String, id: &str| format!("{id},{row}");
    let rows = with_id(HEADER.into(), "instruction_id")
        + &with_id(row("A", "1.00"), "I-1")
        + &with_id(row("B", "2.00"), "I-2");
    sandbox.write("apart.csv", rows.clone() + &with_id(row("C", "3.00").replace("03-10", "03-11"), "I-1"));
    sandbox.write("together.csv", rows + &with_id(row("C", "3.00"), "I-1"));
    sandbox.run(&build("apart", "apart.csv")).exits(0);
    sandbox.run(&build("together", "together.csv")).exits(1).says("line 4: column instruction_id: line 2");
}

#[test]
fn clean_removes_what_a_killed_check_has_left() {
    let sandbox = Sandbox::new();
    let mut check =
        Running::start(sandbox.command().args(["check", "-", "--work-dir", "work"]).stdin(Stdio::piped()));
    check.child.stdin.as_mut().unwrap().write_all(HEADER.as_bytes()).unwrap();
    let folders =
        || std::fs::read_dir(sandbox.path("work")).into_iter().flatten().map(|entry| entry.unwrap().path());
    while !folders().any(|folder| folder.join("input-1.copy").exists()) {
        assert!(check.child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    sandbox.run("jobs clean --work-dir work").exits(0);
    assert_eq!(folders().count(), 1);
    drop(check);
    sandbox.run("jobs clean --work-dir work").exits(0);
    assert_eq!(folders().count(), 0);
}

#[test]
fn a_garbled_correction_never_lets_the_old_version_through() {
    let sandbox = Sandbox::new();
    let versioned = |row: String, version: &str| row.replace('\n', &format!(",{version}\n"));
    let start = versioned(HEADER.into(), "v")
        + &versioned(row("A", "10.00"), "1")
        + &versioned(row("B", "5.00"), "1");
    for correction in [row("A", "20,00"), row("A", "20.00").replace("DE40", "DE41")] {
        sandbox.write("in.csv", start.clone() + &versioned(correction, "2"));
        for flags in ["", " --rejects bad.csv"] {
            sandbox.run(&build("out", &format!("in.csv --keep-latest v{flags}"))).exits(1).says("line 4");
        }
    }
}

#[test]
fn a_rejected_month_first_date_keeps_its_meaning() {
    let sandbox = Sandbox::new();
    let dated = |row: String, date: &str| row.replace("2031-03-10", date);
    sandbox.write(
        "in.csv",
        HEADER.to_owned() + &dated(row("A", "1.00"), "03.25.2031") + &dated(row("B", "two"), "04.03.2031"),
    );
    sandbox.run(&build("out", "in.csv --rejects bad.csv")).exits(0);
    assert!(sandbox.read("bad.csv").contains(",2031-04-03,"));
}

#[test]
fn versions_of_different_scales_are_never_compared() {
    let sandbox = Sandbox::new();
    let (header, versioned) = (HEADER.replace('\n', ",version\n"), |id, amount, version| {
        row(id, amount).replace('\n', &format!(",{version}\n"))
    });
    // Rows with no id need no version, so these settle no scale.
    let start = header.clone() + &versioned("", "1.00", "").repeat(5000);
    let (time, number) = (versioned("A", "2.00", "2031-03-03T08:00:00Z"), versioned("A", "3.00", "7"));
    sandbox.write("times.csv", [&*start, &time].concat());
    sandbox.write("numbers.csv", header + &number);
    sandbox.write("both.csv", [&*start, &time, &number].concat());
    for inputs in ["times.csv numbers.csv", "numbers.csv times.csv", "both.csv"] {
        let line = build("out", &format!("{inputs} --keep-latest version"));
        sandbox.run(&line).exits(1).says("cannot be compared").says("line 5002");
    }
    let summary =
        sandbox.run(&build("out", "both.csv --keep-latest version --rejects bad.csv")).exits(0).json();
    assert_eq!((&summary["rejected"], &summary["totals"]["EUR"]), (&2.into(), &"5000.00".into()));
}

#[test]
fn text_below_a_row_of_totals_is_passed_over() {
    let sandbox = Sandbox::new();
    let rows = [HEADER, &row("A", "1.10"), &row("B", "2.20")].concat();
    let check = |end: &str| {
        sandbox.write("in.csv", format!("{rows}{end}"));
        sandbox.run(&format!("check in.csv --created-at {CREATED_AT} --json"))
    };
    for footer in [
        "Made on 3 March,,,,,,\n",
        "Printed 2031-03-03 10:00:00\n",
        "\nPage 1 of 1\n",
        "Signed:,Sample,,,,,\n\nChecked:,,,,,,",
    ] {
        assert_eq!(check(&format!("Total,,,,,,3.30\n{footer}")).exits(0).says("line 4").json()["rows"], 2);
        check(&format!("Total,,,,,,4.40\n{footer}")).exits(1).says("add up to 3.30");
    }
    // Whatever has an amount or an account may be a payment.
    for late in
        [&*row("C", "1.00"), "Sample Supplies,,,,,,1.00\n", &row("C", ""), "C,1.00,NL35EXMP0000002002\n"]
    {
        check(&format!("Total,,,,,,3.30\n{late}Page 1,,,,,,\n")).exits(1).says("not the last row");
    }
    for slipped in
        [",,,NL35EXMP0000002002,1.00,,", "C Sample nl35 exmp 0000 0020 02 1.00", "C,0000002002,1.00,,,,"]
    {
        check(&format!("Total,,,,,,3.30\n{slipped}\n")).exits(1).says("not the last row");
    }
    // With no totals to vouch for the rows above, a lone name is a payment that is not filled in.
    assert_eq!(check(",,,,Sample Supplies,,\n").exits(1).says("line 4").json()["faults"]["total"], 1);
}

#[test]
fn a_row_that_shares_its_id_with_a_bad_one_stops_no_job() {
    let sandbox = Sandbox::new();
    let debit = |id, amount, scheme| row(id, amount).replace('\n', &format!(",{scheme}\n"));
    let header = HEADER.replace("execution", "collection").replace('\n', ",scheme\n");
    let flags = "in.csv --format pain.008.001.08 --rejects bad.csv --set creditor_id=DE98ZZZ09999999999 \
                 --set mandate_id=M-1 --set mandate_date=2020-01-15";
    let rows = [header, debit("A", "1.00", "CORE"), debit("B", "2.00", "B2B")].concat();
    sandbox.write("in.csv", rows.clone() + &debit("C", "x", "CORE"));
    sandbox.run(&build("mixed", flags)).exits(1).says("both CORE and B2B");
    sandbox.write("in.csv", rows + &debit("B", "x", "CORE"));
    let summary = sandbox.run(&build("out", flags)).exits(0).json();
    assert_eq!((&summary["rejected"], &summary["totals"]["EUR"]), (&2.into(), &"1.00".into()));
}
