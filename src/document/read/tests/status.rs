use super::super::status::StatusCount;
use super::super::{Reason, Report, Status, StatusEvent, read_status_report};
use super::{fault_of, file};
use crate::error::Result;

fn read(xml: &str) -> Result<Vec<StatusEvent>> {
    let mut events = Vec::new();
    read_status_report(file(xml).path(), |event| {
        events.push(event);
        Ok(())
    })?;
    Ok(events)
}

fn status(line: u64, id: &str, code: &str) -> Status {
    Status { line, original_id: id.into(), code: code.into(), ..Status::default() }
}

const REPORT: &str = r#"<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.002.001.10">
<CstmrPmtStsRpt>
  <GrpHdr><MsgId>ANSWER-1</MsgId><CreDtTm>2031-03-10T09:00:00Z</CreDtTm><InitgPty><Nm>x</Nm></InitgPty></GrpHdr>
  <OrgnlGrpInfAndSts><OrgnlMsgId> RUN-1 </OrgnlMsgId><OrgnlMsgNmId>PAIN.001</OrgnlMsgNmId>
    <OrgnlNbOfTxs>4</OrgnlNbOfTxs><OrgnlCtrlSum>5.0400</OrgnlCtrlSum><GrpSts>ACTC</GrpSts></OrgnlGrpInfAndSts>
  <OrgnlPmtInfAndSts><OrgnlPmtInfId>B1</OrgnlPmtInfId><PmtInfSts>PART</PmtInfSts>
    <NbOfTxsPerSts><DtldNbOfTxs>2</DtldNbOfTxs><DtldSts>ACSP</DtldSts></NbOfTxsPerSts>
    <NbOfTxsPerSts><DtldNbOfTxs>1</DtldNbOfTxs><DtldSts>RJCT</DtldSts><DtldCtrlSum>1</DtldCtrlSum></NbOfTxsPerSts>
    <TxInfAndSts><OrgnlInstrId>I1</OrgnlInstrId><OrgnlEndToEndId>E1</OrgnlEndToEndId><TxSts>RJCT</TxSts>
      <StsRsnInf><Orgtr><Nm>y</Nm></Orgtr><Rsn><Cd>AC01</Cd></Rsn>
        <AddtlInf><![CDATA[a < b]]></AddtlInf><AddtlInf>c</AddtlInf></StsRsnInf>
      <StsRsnInf><Rsn><Prtry>77</Prtry></Rsn></StsRsnInf>
      <OrgnlTxRef><Amt><InstdAmt Ccy="EUR">1.00</InstdAmt></Amt></OrgnlTxRef></TxInfAndSts>
    <TxInfAndSts><OrgnlEndToEndId>NOTPROVIDED</OrgnlEndToEndId></TxInfAndSts>
  </OrgnlPmtInfAndSts>
  <OrgnlPmtInfAndSts><OrgnlPmtInfId>B2</OrgnlPmtInfId><PmtInfSts>RVMC</PmtInfSts></OrgnlPmtInfAndSts>
</CstmrPmtStsRpt></Document>"#;

#[test]
fn yields_each_level_with_what_the_ledger_needs() {
    let expected = [
        StatusEvent::Report(Report {
            line: 2,
            created_at: "2031-03-10T09:00:00Z".into(),
            original_message_id: "RUN-1".into(),
            original_count: Some(4),
        }),
        StatusEvent::Group(Status { original_count: Some(4), ..status(4, "RUN-1", "ACTC") }),
        StatusEvent::Block(Status {
            counts: vec![
                StatusCount { code: "ACSP".into(), count: 2 },
                StatusCount { code: "RJCT".into(), count: 1 },
            ],
            ..status(6, "B1", "PART")
        }),
        StatusEvent::Payment(Status {
            original_instruction_id: "I1".into(),
            reasons: vec![
                Reason {
                    code: "AC01".into(),
                    details: vec!["a < b".into(), "c".into()],
                    ..Reason::default()
                },
                Reason { proprietary: "77".into(), ..Reason::default() },
            ],
            ..status(9, "E1", "RJCT")
        }),
        StatusEvent::Payment(status(14, "NOTPROVIDED", "")),
        StatusEvent::Block(status(16, "B2", "RVMC")),
    ];
    assert_eq!(read(REPORT).unwrap(), expected);
    assert_eq!(read(&REPORT.replace("xmlns", "Xmlns")).unwrap(), expected);
    assert_eq!(read(&format!("<Envelope><Hdr><MsgId>z</MsgId></Hdr>{REPORT}</Envelope>")).unwrap(), expected);
}

#[test]
fn refuses_a_report_that_could_be_misread() {
    let late = "</TxInfAndSts><PmtInfSts>ACCP</PmtInfSts>\n  </Orgnl";
    for (from, to, kind) in [
        (" RUN-1 ", "", "status_report"),
        ("<TxSts>RJCT</TxSts>", "<TxSts>RJCT</TxSts><TxSts>ACCP</TxSts>", "status_report"),
        ("</TxInfAndSts>\n  </Orgnl", late, "status_report"),
        ("<DtldNbOfTxs>2", "<DtldNbOfTxs>two", "status_report"),
        ("<AddtlInf>c</AddtlInf>", &"<AddtlInf>c</AddtlInf>".repeat(20_000), "xml_limit"),
        ("CstmrPmtStsRpt", "CstmrCdtTrfInitn", "format"),
        ("</Document>", "", "xml"),
    ] {
        assert_eq!(fault_of(read(&REPORT.replace(from, to)).expect_err(from)).kind, kind, "{from}");
    }
}
