//! `paysort verify`, on our own documents and on those in another tool's layout.

pub mod common;

use std::io::Write;
use std::process::Stdio;

use common::{CREATED_AT, Running, Sandbox, Shape, wait_until};
use rustix::process::Signal;
use serde_json::json;

/// Indented, with the type of payment and the creditor id in each payment.
const DEBITS: &str = r#"<?xml version='1.0' encoding='UTF-8'?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.008.001.02"><CstmrDrctDbtInitn>
  <GrpHdr>
    <MsgId>RUN-1</MsgId><CreDtTm>2021-03-03T09:00:00</CreDtTm>
    <NbOfTxs>3</NbOfTxs><CtrlSum>30.6</CtrlSum><InitgPty><Nm>Sample Club</Nm></InitgPty>
  </GrpHdr>
BLOCKS</CstmrDrctDbtInitn></Document>"#;

fn block(number: u32, amounts: &[&str], sum: &str) -> String {
    let payment = |(index, amount)| {
        format!(
            r#"    <DrctDbtTxInf>
      <PmtId><InstrId>I{index}</InstrId><EndToEndId>E{number}{index}</EndToEndId></PmtId>
      <PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl><LclInstrm><Cd>CORE</Cd></LclInstrm><SeqTp>RCUR</SeqTp></PmtTpInf>
      <InstdAmt Ccy="EUR">{amount}</InstdAmt>
      <DrctDbtTx><MndtRltdInf><MndtId>M1</MndtId><DtOfSgntr>2020-01-01</DtOfSgntr></MndtRltdInf>
        <CdtrSchmeId><Id><PrvtId><Othr><Id>DE98ZZZ09999999999</Id></Othr></PrvtId></Id></CdtrSchmeId></DrctDbtTx>
      <DbtrAgt><FinInstnId><BIC>EXMPNL2A</BIC></FinInstnId></DbtrAgt><Dbtr><Nm>Sample Member</Nm></Dbtr>
      <DbtrAcct><Id><IBAN>NL35EXMP0000002002</IBAN></Id></DbtrAcct><RmtInf><Ustrd>Dues</Ustrd></RmtInf>
    </DrctDbtTxInf>
"#
        )
    };
    format!(
        "  <PmtInf><PmtInfId>B{number}</PmtInfId><PmtMtd>DD</PmtMtd><NbOfTxs>{}</NbOfTxs><CtrlSum>{sum}</CtrlSum>
    <ReqdColltnDt>2021-03-10</ReqdColltnDt><Cdtr><Nm>Sample Club</Nm></Cdtr>
    <CdtrAcct><Id><IBAN>DE89370400440532013000</IBAN></Id></CdtrAcct>
    <CdtrAgt><FinInstnId><BIC>EXMPDEFF</BIC></FinInstnId></CdtrAgt>
{}  </PmtInf>\n",
        amounts.len(),
        amounts.iter().enumerate().map(payment).collect::<String>()
    )
}

fn debits() -> String {
    DEBITS.replace("BLOCKS", &(block(1, &["10.10", "0.5"], "10.60") + &block(2, &["20"], "20.00")))
}

/// Each fault of a document as "line element kind".
fn faults(document: &str, flags: &str) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.write("in.xml", document);
    let answer = sandbox.run(&format!("verify in.xml --json {flags}")).exits(1).json();
    let shown =
        |fault: &serde_json::Value| format!("{} {} {}", fault["line"], fault["column"], fault["kind"]);
    answer["faults"]["first"].as_array().unwrap().iter().map(|fault| shown(fault).replace('"', "")).collect()
}

#[test]
fn passes_another_tools_layout_as_of_its_own_day() {
    let sandbox = Sandbox::new();
    sandbox.write("in.xml", debits());
    let expected = json!({"files": [{
        "path": "in.xml", "format": "pain.008.001.02", "message_id": "RUN-1", "payments": 3, "groups": 2,
        "control_sum": "30.60", "totals": {"EUR": "30.60"}, "warnings": [],
    }]});
    assert_eq!(sandbox.run("verify in.xml --json").exits(0).json(), expected);
    assert!(!sandbox.has("state"));
    let twice = sandbox.run("verify in.xml in.xml").exits(0).says("same message id");
    assert!(twice.stdout.contains("3 payments in 2 groups, 30.60 EUR"));
}

#[test]
fn says_where_each_fault_is() {
    let (first, second) = ("//PmtInf[1]/DrctDbtTxInf[1]", "//PmtInf[1]/DrctDbtTxInf[2]");
    let amended = "</DtOfSgntr><AmdmntInd>true</AmdmntInd>";
    for (from, to, expected) in [
        ("<NbOfTxs>3", "<NbOfTxs>4", "5 //GrpHdr/NbOfTxs count".into()),
        ("<NbOfTxs>2", "<NbOfTxs>1", "7 //PmtInf[1]/NbOfTxs count".into()),
        ("30.6<", "30.61<", "5 //GrpHdr/CtrlSum control_sum".into()),
        ("30.6<", "30.599999999999998<", "5 //GrpHdr/CtrlSum value".into()),
        ("<CtrlSum>20.00", "<CtrlSum>2.000", "30 //PmtInf[2]/CtrlSum control_sum".into()),
        ("<CtrlSum>20.00</CtrlSum>", "", "30 //PmtInf[2]/CtrlSum missing".into()),
        ("RUN-1", "RUN_1", "4 //GrpHdr/MsgId id".into()),
        (">B2<", ">B1<", "30 //PmtInf[2]/PmtInfId repeated_id".into()),
        (">E20<", ">E11<", "35 //PmtInf[2]/DrctDbtTxInf[1]/PmtId/EndToEndId repeated_id".into()),
        (">I1<", ">I0<", format!("21 {second}/PmtId/InstrId repeated_id")),
        (">0.5<", ">0,5<", format!("23 {second}/InstdAmt value")),
        ("\"EUR\"", "\"USD\"", format!("14 {first}/InstdAmt currency")),
        ("NL35", "NL36", format!("18 {first}/DbtrAcct/Id/IBAN iban")),
        ("NL35", "nl35", format!("18 {first}/DbtrAcct/Id/IBAN spelling")),
        ("Sample Member", "Sample Müller", format!("17 {first}/Dbtr/Nm character")),
        ("<Nm>Sample Member</Nm>", "<CtryOfRes>NL</CtryOfRes>", format!("11 {first}/Dbtr/Nm missing")),
        ("<Ustrd>Dues", "<Ustrd>A</Ustrd><Ustrd>B", format!("18 {first}/RmtInf/Ustrd structure")),
        ("<RmtInf>", "<Note/><RmtInf>", format!("18 {first}/Note structure")),
        ("</DtOfSgntr>", amended, format!("15 {first}/DrctDbtTx/MndtRltdInf/AmdmntInd amendment")),
        ("<Cd>SEPA", "<Cd>NURG", format!("13 {first}/PmtTpInf/SvcLvl/Cd code")),
        ("<SeqTp>RCUR</SeqTp>", "", "11 //PmtInf[1]/PmtTpInf/SeqTp missing".into()),
        // A block's fault is told once, not for each of its payments.
        ("DE89", "DE88", "9 //PmtInf[1]/CdtrAcct/Id/IBAN iban".into()),
        ("2021-03-10", "2021-03-02", "8 //PmtInf[1]/ReqdColltnDt past_date".into()),
        ("</Document>", "", "44  xml".into()),
        ("<Document", "<!DOCTYPE a [<!ENTITY e 'x'>]><Document", "2  doctype".into()),
    ] {
        assert_eq!(faults(&debits().replacen(from, to, 1), ""), [expected], "{from} to {to}");
    }
}

#[test]
fn core_and_b2b_never_share_a_file() {
    let mixed = debits().replacen("CORE", "B2B", 2);
    assert_eq!(faults(&mixed, ""), ["36 //PmtInf[2]/DrctDbtTxInf[1]/PmtTpInf/LclInstrm/Cd scheme"]);
}

#[test]
fn an_id_may_repeat_under_another_account_and_notprovided_is_no_id() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.xml",
        debits().replace(">E20<", ">E10<").replacen("DE89370400440532013000", "DE80123456780000001001", 1),
    );
    sandbox.write("b.xml", debits().replace("E10", "NOTPROVIDED").replace("E11", "NOTPROVIDED"));
    sandbox.run("verify a.xml b.xml").exits(0);
}

#[test]
fn the_profile_decides() {
    let sandbox = Sandbox::new();
    sandbox.write("in.xml", debits().replace("Member", "Müller &amp; Co"));
    sandbox
        .run("verify in.xml")
        .exits(1)
        .says("in.xml, line 17: element //PmtInf[1]/DrctDbtTxInf[1]/Dbtr/Nm");
    sandbox.run("verify in.xml --profile dk").exits(0);
    sandbox.run("verify in.xml --profile swiss").exits(1).says("does not take pain.008.001.02");
    sandbox.write("bank.toml", "extends = \"dk\"\nmax_payments = 2");
    sandbox.run("verify in.xml --profile bank.toml").exits(1).says("the profile allows 2");
    sandbox.run("verify in.xml --profile no-such").exits(2);
}

#[test]
fn every_file_is_checked() {
    let sandbox = Sandbox::new();
    sandbox.write("good.xml", debits());
    sandbox.write("cut.xml", &debits()[..900]);
    sandbox.write("rows.csv", "amount\n1\n");
    sandbox
        .run("verify cut.xml good.xml rows.csv")
        .exits(1)
        .says("2 files of 3")
        .says("cut.xml")
        .says("rows.csv");
    sandbox.run("verify absent.xml").exits(2);
}

/// Starts the command, and gives it `bytes` through a pipe that stays open.
fn feed(sandbox: &Sandbox, line: &str, bytes: &[u8]) -> Running {
    let mut running = Running::start(sandbox.command().args(line.split(' ')).stdin(Stdio::piped()));
    // A command that refuses the pipe may have closed it.
    let _ = running.child.stdin.as_mut().unwrap().write_all(bytes);
    running
}

#[test]
fn reads_standard_input_and_pipes() {
    let sandbox = Sandbox::new();
    let declared = debits().replace("UTF-8", "ISO-8859-1").replace("Member", "Müller");
    let latin = zstd::encode_all(&*encoding_rs::WINDOWS_1252.encode(&declared).0, 1).unwrap();
    for (given, name) in [("-", "standard input"), ("/dev/stdin", "/dev/stdin")] {
        let answer =
            feed(&sandbox, &format!("verify {given} --profile dk --json"), &latin).wait().exits(0).json();
        assert_eq!([&answer["files"][0]["path"], &answer["files"][0]["control_sum"]], [name, "30.60"]);
        feed(&sandbox, &format!("verify {given}"), &latin).wait().exits(1).says(&format!("{name}, line 17"));
    }
    sandbox.run("verify -").exits(1).says("holds no element");
    feed(&sandbox, "init /dev/stdin", b"amount\n1\n").wait().exits(2).says("save it as a file");
}

#[test]
fn a_signal_leaves_no_work_files() {
    let sandbox = Sandbox::new();
    let left = || std::fs::read_dir(sandbox.path("work")).map_or(0, Iterator::count);
    let running = feed(&sandbox, "verify - --work-dir work", &debits().as_bytes()[..900]);
    wait_until(|| left() == 1);
    running.signal(Signal::TERM);
    running.wait().exits(3).says("stopped");
    assert_eq!(left(), 0);
}

#[test]
fn finds_a_repeat_among_ids_that_do_not_fit_in_memory() {
    let sandbox = Sandbox::new();
    sandbox.generate("in.csv", Shape::Single, 100_000);
    let built =
        sandbox.run(&format!("build in.csv -o out.xml --created-at {CREATED_AT} --json")).exits(0).json();
    let flags = "--memory 32MiB --work-dir work";
    assert_eq!(
        sandbox.run(&format!("verify out.xml {flags} --json")).exits(0).json()["files"][0]["totals"],
        built["totals"]
    );
    // Only work files can pass the cap.
    sandbox.run(&format!("verify out.xml {flags} --disk 1KiB")).exits(3);

    let payments = sandbox.payments("out.xml");
    sandbox.write("twice.xml", sandbox.read("out.xml").replace(&payments[99_999].id, &payments[0].id));
    let twice = sandbox.run(&format!("verify twice.xml {flags} --threads 1")).exits(1);
    twice.says("CdtTrfTxInf[100000]/PmtId/EndToEndId").says("payment 1 of block 1").says("1 fault in all");
    assert_eq!(std::fs::read_dir(sandbox.path("work")).unwrap().count(), 0);
}
