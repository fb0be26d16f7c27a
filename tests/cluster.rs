//! `paysort cluster` with processes on this host. The ignored tests need Slurm: see `.ci/run`.

pub mod common;

use std::process::Command;

use common::{CREATED_AT, Outcome, Running, Sandbox, Shape, generator, testdata};

fn flags(name: &str) -> String {
    format!("-o {name}.xml --state-dir {name}-state --message-id M --created-at {CREATED_AT} --json")
}

fn cluster(sandbox: &Sandbox, words: &str) -> Outcome {
    sandbox.run(&format!("cluster {words} {}", flags("spread")))
}

/// Checks `spread.xml` against a build of the same `words`, and that the tasks have left nothing behind.
#[track_caller]
fn assert_as_built(sandbox: &Sandbox, words: &str) {
    sandbox.run(&format!("build {words} {}", flags("alone"))).exits(0);
    assert!(sandbox.read("spread.xml") == sandbox.read("alone.xml"), "the bytes differ for {words}");
    let files = walkdir::WalkDir::new(sandbox.path("")).into_iter().map(|entry| entry.unwrap().into_path());
    let litter = files.filter(|path| path.extension().is_some_and(|end| end == "tmp" || end == "part"));
    assert_eq!(Vec::from_iter(litter), Vec::<std::path::PathBuf>::new());
}

fn shell(command: &str) -> Running {
    Running::start(Command::new("sh").args(["-c", command]))
}

#[test]
fn every_shape_gives_the_bytes_of_build() {
    for shape in [Shape::Even, Shape::Hot, Shape::Single, Shape::Tiny, Shape::Messy] {
        let sandbox = Sandbox::new();
        sandbox.generate("in.csv", shape, 3000);
        let outcome = cluster(&sandbox, "in.csv --tasks 4 --local").exits(0);
        assert_eq!(outcome.says("gather: 4 tasks").says("render: 4 tasks").json()["payments"], 3000);
        assert_as_built(&sandbox, "in.csv");
    }
}

#[test]
fn debits_and_tables_do_too_with_more_tasks_than_rows() {
    for words in [
        "debits.csv --format pain.008.001.08 --set collection_date=next",
        "debits.csv --format xml --group-by amount",
    ] {
        let sandbox = Sandbox::new();
        sandbox.copy(&testdata("debits.csv"));
        cluster(&sandbox, &format!("{words} --tasks 50 --local")).exits(0).says("render: 10 tasks");
        assert_as_built(&sandbox, words);
    }
}

#[test]
fn inputs_of_every_kind_go_together() {
    let sandbox = Sandbox::new();
    sandbox.generate("in.csv", Shape::Even, 500);
    let object = |row: generator::Transfer| {
        let pairs = generator::COLUMNS.into_iter().map(String::from).zip(row.map(Into::into));
        format!("{}\n", serde_json::Value::Object(pairs.collect()))
    };
    sandbox
        .write("in.jsonl", String::from_iter(generator::transfers(Shape::Messy, 500..1000, 2).map(object)));
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet().write_row(0, 0, generator::COLUMNS).unwrap();
    sheet.write_row_matrix(1, 0, generator::transfers(Shape::Even, 1000..1100, 3)).unwrap();
    book.save(sandbox.path("in.xlsx")).unwrap();

    let words = "in.jsonl in.xlsx in.csv";
    cluster(&sandbox, &format!("{words} --tasks 5 --threads 2 --local")).exits(0).says("gather: 5 tasks");
    assert_as_built(&sandbox, words);
    assert_eq!(
        cluster(&sandbox, &format!("{words} --tasks 2 --local")).exits(0).json()["already_done"],
        true
    );
}

#[test]
fn the_ledger_is_that_of_build() {
    let sandbox = Sandbox::new();
    sandbox.generate("a.csv", Shape::Even, 600);
    sandbox.generate("b.csv", Shape::Even, 700);
    let run = |words: &str| sandbox.run(&format!("{words} --created-at {CREATED_AT} --json"));
    run("cluster a.csv -o a.xml --tasks 3 --local").exits(0);
    let refused = run("cluster b.csv -o b.xml --tasks 4 --local").exits(4).json();
    assert_eq!(refused["faults"]["total"], 600);
    assert_eq!(refused, run("build b.csv -o b.xml").exits(4).json());
    assert_eq!(
        run("cluster b.csv -o b.xml --tasks 4 --local --skip-repeats").exits(0).json()["payments"],
        100
    );
    assert_eq!(run("build b.csv -o c.xml").exits(4).json()["faults"]["total"], 700);
}

#[test]
fn the_answer_of_the_bank_finds_its_rows() {
    let sandbox = Sandbox::new();
    for (name, rows) in [("a.csv", 0..300), ("b.csv", 300..600)] {
        let mut text = Vec::new();
        generator::write_csv(&mut text, Shape::Hot, rows, 1).unwrap();
        sandbox.write(name, [text, b"\n\n".into()].concat());
    }
    let job = cluster(&sandbox, "a.csv b.csv --tasks 5 --local").exits(0).json()["job"].clone();
    let rejected = [7, 299, 300, 555]
        .map(|row| generator::transfers(Shape::Hot, row..row + 1, 1).next().unwrap()[0].clone());
    let answer = |id| {
        let reason = "<StsRsnInf><Rsn><Cd>AC01</Cd></Rsn></StsRsnInf>";
        let document = sandbox.read("spread.xml");
        let (_, block) = document.split_once(id).unwrap().0.rsplit_once("<PmtInfId>").unwrap();
        format!(
            "<OrgnlPmtInfAndSts><OrgnlPmtInfId>{}</OrgnlPmtInfId><TxInfAndSts>\
             <OrgnlEndToEndId>{id}</OrgnlEndToEndId><TxSts>RJCT</TxSts>{reason}</TxInfAndSts></OrgnlPmtInfAndSts>",
            block.split_once('<').unwrap().0
        )
    };
    let report = format!(
        "<Document xmlns=\"urn:iso:std:iso:20022:tech:xsd:pain.002.001.10\"><CstmrPmtStsRpt>\
         <GrpHdr><MsgId>R</MsgId><CreDtTm>{CREATED_AT}</CreDtTm></GrpHdr><OrgnlGrpInfAndSts>\
         <OrgnlMsgId>M</OrgnlMsgId><OrgnlMsgNmId>pain.001.001.09</OrgnlMsgNmId></OrgnlGrpInfAndSts>\
         {}</CstmrPmtStsRpt></Document>",
        String::from_iter(rejected.iter().map(|id| answer(id.as_str())))
    );
    sandbox.write("status.xml", report);
    sandbox.run("confirm status.xml --state-dir spread-state").exits(0);
    sandbox
        .run(&format!(
            "export {} --status rejected -o rows.csv --state-dir spread-state",
            job.as_str().unwrap()
        ))
        .exits(0);
    let rows = sandbox.read("rows.csv");
    assert_eq!(Vec::from_iter(rows.split(',').filter(|cell| cell.starts_with("E2E-"))), rejected);
    assert!(rows.lines().last().unwrap().starts_with("b.csv,257,"), "{rows}");
}

#[test]
fn limits_count_the_rows_of_all_tasks() {
    let sandbox = Sandbox::new();
    sandbox.generate("in.csv", Shape::Even, 400);
    sandbox.write("limits.csv", "scope,per,currency,max_amount,max_count\n,total,EUR,,399\n");
    cluster(&sandbox, "in.csv --limits limits.csv --tasks 4 --local").exits(1).says("line 401");
    sandbox.write("limits.csv", "scope,per,currency,max_amount,max_count\n,total,EUR,,400\n");
    cluster(&sandbox, "in.csv --limits limits.csv --tasks 4 --local").exits(0).says("render: 4 tasks");
    assert_as_built(&sandbox, "in.csv");
}

#[test]
fn listed_tasks_may_be_killed_doubled_and_late() {
    let (sandbox, mut all) = (Sandbox::new(), Vec::new());
    sandbox.generate("it's.csv", Shape::Hot, 4000);
    let words = "it's.csv --tasks 3 --list-tasks todo --work-dir a'$b";
    while cluster(&sandbox, words).exit == Some(3) {
        let commands = Vec::from_iter(sandbox.read("todo").lines().map(|line| format!("exec {line}")));
        assert!(!commands.is_empty() && !sandbox.has("spread.xml") && all.len() < 20);
        for (number, command) in commands.iter().enumerate() {
            let killed = shell(command);
            std::thread::sleep(std::time::Duration::from_millis(15 * number as u64));
            drop(killed);
            [shell(command), shell(command)].into_iter().for_each(|attempt| drop(attempt.wait().exits(0)));
        }
        all.extend(commands);
    }
    assert_eq!((all.len(), sandbox.read("todo").len()), (2 + 5 * 3, 0));
    all.iter().for_each(|command| drop(shell(command).wait().exits(2).says("no longer needs it")));
    assert_as_built(&sandbox, "it's.csv");
}

#[test]
fn a_resume_keeps_finished_tasks_unless_the_input_has_changed() {
    for changes in [false, true] {
        let sandbox = Sandbox::new();
        sandbox.generate("in.csv", Shape::Even, 1000);
        for step in ["scan", "gather", "count"] {
            cluster(&sandbox, "in.csv --tasks 3 --list-tasks todo").exits(3).says(step);
            shell(&sandbox.read("todo")).wait().exits(0);
        }
        if changes {
            let modified = sandbox.path("in.csv").metadata().unwrap().modified().unwrap();
            sandbox.write("in.csv", sandbox.read("in.csv").replacen("Invoice", "Voucher", 900));
            std::fs::File::open(sandbox.path("in.csv")).unwrap().set_modified(modified).unwrap();
        }
        let outcome = cluster(&sandbox, "in.csv --tasks 3 --local").exits(0);
        assert_eq!(outcome.json()["resumed_rows"], if changes { 0 } else { 1000 });
        assert_eq!(outcome.stderr.contains("starting over"), changes);
        assert_as_built(&sandbox, "in.csv");
    }
}

#[test]
fn build_finishes_what_tasks_have_begun() {
    let sandbox = Sandbox::new();
    sandbox.generate("in.csv", Shape::Even, 1000);
    while !cluster(&sandbox, "in.csv --tasks 2 --list-tasks todo").exits(3).stderr.contains("screen") {
        shell(&sandbox.read("todo")).wait().exits(0);
    }
    sandbox.run(&format!("build in.csv {}", flags("spread"))).exits(0);
    assert_as_built(&sandbox, "in.csv");
}

#[test]
fn a_wrong_command_starts_no_job() {
    let sandbox = Sandbox::new();
    sandbox.generate("in.csv", Shape::Even, 10);
    let words = ["cluster", "in.csv", "-o", "out.xml", "--tasks", "2"];
    Running::start(sandbox.command().args(words).env("PATH", "")).wait().exits(2).says("no sbatch");
    for tasks in [0, 1001] {
        sandbox.run(&format!("cluster in.csv -o out.xml --local --tasks {tasks}")).exits(2).says("1000");
    }
    assert!(!sandbox.has("state"));
}

/// Sees to it that no test reaches a cluster that is in real use.
fn slurm_sandbox() -> Sandbox {
    let config = std::fs::read_to_string(std::env::var("SLURM_CONF").unwrap_or_default()).unwrap_or_default();
    assert!(config.starts_with("ClusterName=test\n"), "run this under .ci/with-slurm.sh");
    let sandbox = Sandbox::new();
    sandbox.generate("in.csv", Shape::Hot, 5000);
    sandbox
}

#[test]
#[ignore = "needs Slurm"]
fn slurm_gives_the_bytes_of_build() {
    let sandbox = slurm_sandbox();
    cluster(&sandbox, "in.csv --tasks 4 --sbatch=--partition=none").exits(3).says("invalid partition");
    cluster(&sandbox, "in.csv --tasks 4 --work-dir 100%a's").exits(0).says("screen: 4 tasks");
    assert_as_built(&sandbox, "in.csv");
}

#[test]
#[ignore = "needs Slurm"]
fn slurm_jobs_that_are_cancelled_or_stopped_are_resumed() {
    let sandbox = slurm_sandbox();
    let queue = || shell("squeue --noheader --states=PENDING --format=%F,%k").wait().exits(0).stdout;
    let held = || queue().lines().find_map(|line| line.strip_suffix(",held").map(String::from));
    let wait_for = |other_than: &str| {
        let mut polls = (0..1200).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(100)));
        polls.find_map(|_| held().filter(|id| id != other_than)).expect("an array is submitted")
    };
    let words =
        format!("cluster in.csv --tasks 3 --sbatch=--hold --sbatch=--comment=held {}", flags("spread"));
    let running = Running::start(sandbox.command().args(words.split(' ')));

    // For an array that never began, `sbatch --wait` reports success.
    let first = wait_for("");
    shell(&format!("scancel {first}")).wait().exits(0);
    wait_for(&first);
    shell(&format!("kill {}", running.child.id())).wait().exits(0);
    running.wait().exits(3).says("trying again").says("stopped");
    assert_eq!((held(), sandbox.has("spread.xml")), (None, false));

    cluster(&sandbox, "in.csv --tasks 3").exits(0);
    assert_as_built(&sandbox, "in.csv");
}
