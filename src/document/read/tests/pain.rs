use super::super::layout::Layout;
use super::super::{Note, PainEvent, PainReader, decimal, paths};
use super::{fault_of, file};
use crate::settings::Format;

const DEBITS: &str = r#"<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.008.001.02"><CstmrDrctDbtInitn>
<GrpHdr><MsgId>M</MsgId><CreDtTm>2031-03-03T09:00:00</CreDtTm><NbOfTxs>2</NbOfTxs><InitgPty><Nm>I</Nm></InitgPty></GrpHdr>
<PmtInf><PmtInfId>B</PmtInfId><PmtMtd>DD</PmtMtd><BtchBookg>1</BtchBookg><CtrlSum> 3.5 </CtrlSum>
<PmtTpInf><LclInstrm><Cd>B2B</Cd></LclInstrm></PmtTpInf><ReqdColltnDt>2031-03-10+01:00</ReqdColltnDt>
<Cdtr><Nm>C</Nm></Cdtr><CdtrAcct><Id><IBAN>CI</IBAN></Id></CdtrAcct><CdtrAgt><FinInstnId><BIC>CB</BIC></FinInstnId></CdtrAgt>
<DrctDbtTxInf><PmtId><EndToEndId>E1</EndToEndId></PmtId><PmtTpInf><SeqTp>FRST</SeqTp></PmtTpInf>
<InstdAmt Ccy="EUR">1</InstdAmt><DbtrAgt><FinInstnId><BIC>DB</BIC></FinInstnId></DbtrAgt>
<Dbtr><Nm>A &amp; B</Nm><PstlAdr><AdrLine>L1</AdrLine><AdrLine>L2</AdrLine></PstlAdr></Dbtr>
<DbtrAcct><Id><IBAN>DI</IBAN></Id></DbtrAcct></DrctDbtTxInf>
<DrctDbtTxInf><PmtId><EndToEndId>E2</EndToEndId></PmtId><InstdAmt Ccy="CHF">2.50</InstdAmt>
<DbtrAgt><FinInstnId><Othr><Id>NOTPROVIDED</Id></Othr></FinInstnId></DbtrAgt><Dbtr><Nm>D</Nm></Dbtr>
<DbtrAcct><Id><Othr><Id>77</Id></Othr></Id></DbtrAcct></DrctDbtTxInf>
</PmtInf></CstmrDrctDbtInitn></Document>"#;

/// The events and the faults, as text.
fn read(xml: &str) -> (Vec<String>, Vec<String>) {
    let file = file(xml);
    let mut reader = PainReader::open(file.path()).unwrap();
    let (columns, mut events, mut faults) = (reader.columns(), Vec::new(), Vec::new());
    let each = |event: PainEvent| {
        match event {
            PainEvent::Header(part) => {
                events.push(format!("{} of {}", part.note(Note::MessageId), part.note(Note::Count)))
            }
            PainEvent::Block(part) => {
                events.push(format!("{} of {}", part.note(Note::BlockId), part.note(Note::Sum)))
            }
            PainEvent::BlockEnd(part) => events.push(format!("end of {}", part.note(Note::BlockId))),
            PainEvent::Payment(part) => {
                let row = part.row();
                let cells = columns.iter().zip(row.cells()).filter(|(_, cell)| !cell.is_empty());
                let cells: Vec<_> = cells.map(|(column, cell)| format!("{column}={cell}")).collect();
                events.push(format!("{}: {}", row.line, cells.join(" ")));
            }
            PainEvent::Fault(_, fault) => {
                faults.push(format!("{} {}: {}", fault.line, fault.column, fault.problem))
            }
        }
        Ok(())
    };
    reader.for_each(each).unwrap();
    assert_eq!(reader.bytes(), xml.len() as u64);
    (events, faults)
}

#[test]
fn a_payment_has_its_own_values_and_those_of_its_block() {
    let expected = [
        "M of 2",
        "B of 3.5",
        "6: amount=1 currency=EUR collection_date=2031-03-10 end_to_end_id=E1 creditor_name=C creditor_iban=CI \
         creditor_bic=CB debtor_name=A & B debtor_iban=DI debtor_bic=DB debtor_address_line=L1 \
         debtor_address_line_2=L2 batch_booking=true scheme=B2B sequence_type=FRST",
        "10: amount=2.50 currency=CHF collection_date=2031-03-10 end_to_end_id=E2 creditor_name=C creditor_iban=CI \
         creditor_bic=CB debtor_name=D debtor_account=77 batch_booking=true scheme=B2B",
        "end of B",
    ];
    let prefixed = DEBITS.replace('<', "  <p:").replace("  <p:/", "</p:").replace("xmlns", "xmlns:p");
    for xml in [DEBITS, &prefixed, &DEBITS.replace('\n', "\r\n")] {
        assert_eq!(read(xml), (expected.map(String::from).to_vec(), vec![]));
    }
}

#[test]
fn tells_where_an_element_is_wrong_and_reads_on() {
    let first = "//PmtInf[1]/DrctDbtTxInf[1]";
    for (from, to, expected) in [
        (
            "<BIC>DB</BIC>",
            "<BICFI>DB</BICFI>",
            format!("7 {first}/DbtrAgt/FinInstnId/BICFI: this version has no"),
        ),
        ("<BIC>DB</BIC>", "", format!("7 {first}/DbtrAgt/FinInstnId: some banks refuse")),
        ("<PmtMtd>DD</PmtMtd>", "", "13 //PmtInf[1]: this lacks PmtMtd".into()),
        ("<PmtMtd>DD", "<PmtMtd>TRF", "3 //PmtInf[1]/PmtMtd: the standard has no such code".into()),
        (
            "</CtrlSum>",
            "</CtrlSum><NbOfTxs>2</NbOfTxs>",
            "3 //PmtInf[1]/NbOfTxs: this belongs before CtrlSum".into(),
        ),
        ("<Nm>C</Nm>", "<Nm>C</Nm><Nm>C</Nm>", "5 //PmtInf[1]/Cdtr/Nm: at most 1".into()),
        ("<IBAN>DI</IBAN>", "", format!("9 {first}/DbtrAcct/Id: this lacks IBAN or Othr")),
        (
            "DI</IBAN>",
            "DI</IBAN><Othr><Id>1</Id></Othr>",
            format!("9 {first}/DbtrAcct/Id/Othr: this cannot stand"),
        ),
        (
            "<SeqTp>",
            "<LclInstrm><Cd>B2B</Cd></LclInstrm><SeqTp>",
            format!("6 {first}/PmtTpInf/LclInstrm/Cd: the block"),
        ),
        (" Ccy=\"EUR\"", "", format!("7 {first}/InstdAmt: the amount has no currency")),
        (">1</InstdAmt>", ">1,00</InstdAmt>", format!("7 {first}/InstdAmt: the standard does not allow")),
        ("03-10+", "02-30+", "4 //PmtInf[1]/ReqdColltnDt: the standard does not allow".into()),
        ("T09", " 09", "2 //GrpHdr/CreDtTm: the standard does not allow".into()),
        ("<Nm>I", "<Nm> ", "2 //GrpHdr/InitgPty/Nm: the element is empty".into()),
        ("<Nm>I", "I<Nm>I", "2 //GrpHdr/InitgPty: there is text".into()),
        ("<MsgId>", "<MsgId xmlns=''>", "2 //GrpHdr/MsgId: this is not in the document's namespace".into()),
        ("<MsgId>", "<MsgId a=''>", "2 //GrpHdr/MsgId: the attribute a".into()),
    ] {
        let (events, faults) = read(&DEBITS.replace(from, to));
        assert!(faults.len() == 1 && faults[0].starts_with(&expected), "{to}: {faults:?}");
        assert_eq!(events.len(), 5);
    }
}

#[test]
fn names_a_document_of_another_kind() {
    let other = file(DEBITS.replace("pain.008.001.02", "pain.002.001.10"));
    assert!(fault_of(PainReader::open(other.path()).err().unwrap()).cure.contains("paysort confirm"));
}

#[test]
fn every_field_has_an_element_in_every_version() {
    for format in [Format::Transfer09, Format::Transfer03, Format::Debit08, Format::Debit02] {
        let layout = Layout::new(format);
        for field in layout.fields.iter().filter(|field| !paths::IMPLIED.contains(field)) {
            assert!(layout.nodes.iter().any(|node| node.field == Some(*field)), "{field:?} in {format:?}");
        }
    }
}

#[test]
fn decimals_are_read_exactly() {
    let read = |text| decimal(text).map(|money| money.to_string());
    for (text, exact) in [
        ("+.5", "0.5"),
        ("007.", "7"),
        ("1.230000", "1.2300"),
        ("999999999999999999.0", "999999999999999999.0"),
    ] {
        assert_eq!(read(text).unwrap(), exact);
    }
    for text in ["", ".", "-1", "1e2", "1.2.3", "0.30000000000000004", "1000000000000000000", &"9".repeat(60)]
    {
        assert_eq!(read(text), None, "{text}");
    }
}
