//! What a new user does: the `paysort` commands of the README, in order and as they are written, and the
//! commands and configs that the program itself suggests.

pub mod common;

use common::bank::{Report, texts};
use common::{Outcome, Running, Sandbox, testdata};

fn with_testdata() -> Sandbox {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(testdata(""), sandbox.path("testdata")).unwrap();
    sandbox
}

/// Runs the words that a shell would make of `line`.
fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    Running::start(sandbox.command().args(shlex::split(line).unwrap())).wait()
}

/// Runs the first command that `outcome` suggests.
fn follow(sandbox: &Sandbox, outcome: &Outcome) -> Outcome {
    run(sandbox, outcome.stdout.lines().find_map(|line| line.split_once(": paysort ")).unwrap().1)
}

/// Writes `status.xml`, in which the bank rejects the first payment of a document.
fn reject_first(sandbox: &Sandbox, name: &str) {
    let document = sandbox.read(name);
    let first = |element| texts(&document, element).first().copied().unwrap_or_default();
    let report = Report::new(first("MsgId"), 0, "PART").block(first("PmtInfId"), "PART");
    sandbox
        .write("status.xml", report.instruction(first("InstrId"), first("EndToEndId"), "RJCT AC04").text());
}

#[test]
fn the_commands_of_the_readme_work() {
    let (sandbox, readme) = (with_testdata(), include_str!("../README.md").replace("\\\n", ""));
    let blocks = readme.split("```sh\n").skip(1);
    let lines = blocks.flat_map(|block| block.lines().take_while(|line| *line != "```"));
    let mut commands = lines
        .filter_map(|line| line.strip_prefix("paysort ").or(line.strip_prefix("cargo run --release -- ")));
    run(&sandbox, commands.next().unwrap()).exits(0);
    let jobs = sandbox.run("jobs list --json").exits(0).json();
    reject_first(&sandbox, "out.xml");
    for command in commands {
        run(&sandbox, &command.replace("JOB", jobs["jobs"][0]["job"].as_str().unwrap())).exits(0);
    }
    assert_eq!(["out.xml", "again.xml"].map(|name| sandbox.payments(name).len()), [10, 1]);
    let payroll = sandbox.read("payroll.xml");
    assert_eq!(texts(&payroll, "CtrlSum"), ["4326.17"; 2]);
    assert_eq!(texts(&payroll, "Nm")[2..], ["Muster, Jürgen", "Änne Beispiel-Groß"]);
    assert!(["debits.xml", "table.xml", "sheet.html"].iter().all(|name| sandbox.has(name)));
}

#[test]
fn the_suggested_commands_send_a_rejected_payment_again() {
    let sandbox = with_testdata();
    let build = "build testdata/payroll.csv -o out.xml --encoding windows-1252 --state-dir 'our state'";
    run(&sandbox, build).exits(1).says("debtor_iban (your own account)").says("paysort init");
    let flags = "--profile dk --message-id M --max-bytes 1MB --group-by Pers.-Nr. --set execution_date=next \
                 --set \"debtor_name=Müller's Works\" --set debtor_iban=DE89370400440532013000";
    let summary = run(&sandbox, &format!("{build} {flags} --json")).exits(0).json();
    reject_first(&sandbox, summary["files"][0]["path"].as_str().unwrap());
    let confirmed = run(&sandbox, "confirm status.xml --state-dir 'our state'").exits(0);
    assert!(confirmed.stdout.contains("jobs accept"), "{confirmed:?}");
    let exported = follow(&sandbox, &confirmed).exits(0);
    sandbox.write(
        "rejected.csv",
        sandbox.read("rejected.csv").replace("DE65 1234 5678 0000 0100 01", "NL35EXMP0000002002"),
    );
    let built = follow(&sandbox, &exported).exits(0);
    let name = built.stdout.split_whitespace().find(|word| word.ends_with(".xml")).unwrap();
    let document = sandbox.read(name);
    assert_eq!(texts(&document, "Nm")[1..], ["Müller's Works", "Muster, Jürgen"]);
    assert_eq!(
        (texts(&document, "IBAN")[1], texts(&document, "CtrlSum")[0]),
        ("NL35EXMP0000002002", "2345.67")
    );
    assert!(!texts(&document, "MsgId")[0].starts_with('M') && !sandbox.has("state"));
}

#[test]
fn a_club_needs_only_to_fill_in_what_init_prints() {
    let sandbox = Sandbox::new();
    let header = "Vorname;Nachname;IBAN;Jahresgeld;Mandatsreferenz;Mandatsdatum";
    sandbox
        .write("club.csv", format!("{header}\nEva;Beispiel;DE65123456780000010001;60,00;M-1;01.03.2019\n"));
    let as_transfers = sandbox.run("check club.csv").exits(1).says("--format pain.008.001.08");
    assert!(!as_transfers.stderr.contains("debtor"), "{as_transfers:?}");
    let mut config = sandbox.run("init club.csv").exits(0).stdout;
    for (key, value) in [
        ("debtor_name", ""),
        ("collection_date", ""),
        ("amount", "Jahresgeld"),
        ("creditor_name", "Example Club"),
        ("creditor_iban", "DE83123456780000000074"),
        ("creditor_id", "DE98ZZZ09999999999"),
        ("remittance", "Beitrag"),
    ] {
        config = config.replace(&format!("# {key} = \""), &format!("{key} = \"{value}"));
    }
    sandbox.write("club.toml", config);
    sandbox.run("build club.csv --config club.toml -o club.xml").exits(0);
    let document = sandbox.read("club.xml");
    let first = ["CtrlSum", "Ustrd"].map(|element| texts(&document, element)[0]);
    assert_eq!((first, texts(&document, "Nm")[2]), (["60.00", "Beitrag"], "Eva Beispiel"));
}

#[test]
fn a_document_is_no_input_even_without_its_declaration() {
    let sandbox = Sandbox::new();
    sandbox.write("status.xml", Report::new("M", 0, "ACCP").text().split_once('\n').unwrap().1);
    sandbox.run("check status.xml").exits(1).says("an XML document");
}
