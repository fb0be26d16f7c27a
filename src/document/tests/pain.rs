use super::*;

const PAYEE: &str = "creditor_name,creditor_iban,amount";
const SUPPLIES: &str = "Sample Supplies,DE80123456780000001001";

fn lines(toml: &str, text: &str) -> Vec<String> {
    build(&settings(toml), text).unwrap().lines().map(String::from).collect()
}

#[test]
fn a_plain_transfer_is_these_bytes() {
    let document = lines("", &format!("end_to_end_id,{PAYEE},remittance\nP-1,{SUPPLIES},0.05,Order 1"));
    let expected = [
        r#"<?xml version="1.0" encoding="UTF-8"?>"#,
        r#"<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.001.001.09"><CstmrCdtTrfInitn>"#,
        "<GrpHdr><MsgId>M-1</MsgId><CreDtTm>2031-03-03T08:00:00Z</CreDtTm><NbOfTxs>1</NbOfTxs>\
         <CtrlSum>0.05</CtrlSum><InitgPty><Nm>Example Works</Nm></InitgPty></GrpHdr>",
        "<PmtInf><PmtInfId>B-0</PmtInfId><PmtMtd>TRF</PmtMtd><NbOfTxs>1</NbOfTxs><CtrlSum>0.05</CtrlSum>\
         <PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl></PmtTpInf><ReqdExctnDt><Dt>2031-03-10</Dt></ReqdExctnDt>\
         <Dbtr><Nm>Example Works</Nm></Dbtr><DbtrAcct><Id><IBAN>DE89370400440532013000</IBAN></Id></DbtrAcct>\
         <DbtrAgt><FinInstnId><Othr><Id>NOTPROVIDED</Id></Othr></FinInstnId></DbtrAgt><ChrgBr>SLEV</ChrgBr>",
        "<CdtTrfTxInf><PmtId><EndToEndId>P-1</EndToEndId></PmtId><Amt><InstdAmt Ccy=\"EUR\">0.05</InstdAmt></Amt>\
         <Cdtr><Nm>Sample Supplies</Nm></Cdtr><CdtrAcct><Id><IBAN>DE80123456780000001001</IBAN></Id></CdtrAcct>\
         <RmtInf><Ustrd>Order 1</Ustrd></RmtInf></CdtTrfTxInf>",
        "</PmtInf>",
        "</CstmrCdtTrfInitn></Document>",
    ];
    assert_eq!(document, expected);
}

#[test]
fn every_field_of_a_transfer_has_its_place() {
    let text = "end_to_end_id,instruction_id,creditor_name,creditor_account,creditor_bic,amount,currency,remittance,\
        creditor_reference,purpose,category_purpose,batch_booking,priority,instant,charge_bearer,\
        ultimate_debtor_name,ultimate_creditor_name,creditor_street,creditor_building,creditor_postcode,\
        creditor_town,creditor_country,creditor_address_line,creditor_address_line_2,debtor_bic,debtor_town\n\
        P-1,I-1,Nuts & <Bolts>,12-345,EXMPKWKW,1.5,KWD,Text,rf18 5390 0754 7034,GDDS,SUPP,no,HIGH,yes,SHAR,\
        Up,Down,Way,7,01067,Town,KW,One,Two,COBADEFFXXX,Köln";
    let document =
        lines("format = 'pain.001.001.03'\nprofile = 'iso'\ninitiator = 'A & B'\ninitiator_id = 'X1'", text);
    assert!(
        document[2].ends_with(
            "<Nm>A &amp; B</Nm><Id><OrgId><Othr><Id>X1</Id></Othr></OrgId></Id></InitgPty></GrpHdr>"
        )
    );
    let block = "<PmtInf><PmtInfId>B-0</PmtInfId><PmtMtd>TRF</PmtMtd><BtchBookg>false</BtchBookg><NbOfTxs>1</NbOfTxs>\
        <CtrlSum>1.500</CtrlSum><PmtTpInf><InstrPrty>HIGH</InstrPrty><LclInstrm><Cd>INST</Cd></LclInstrm>\
        <CtgyPurp><Cd>SUPP</Cd></CtgyPurp></PmtTpInf><ReqdExctnDt>2031-03-10</ReqdExctnDt><Dbtr><Nm>Example Works</Nm>\
        <PstlAdr><TwnNm>Köln</TwnNm></PstlAdr></Dbtr><DbtrAcct><Id><IBAN>DE89370400440532013000</IBAN></Id></DbtrAcct>\
        <DbtrAgt><FinInstnId><BIC>COBADEFFXXX</BIC></FinInstnId></DbtrAgt><ChrgBr>SHAR</ChrgBr>";
    let payment = "<CdtTrfTxInf><PmtId><InstrId>I-1</InstrId><EndToEndId>P-1</EndToEndId></PmtId>\
        <Amt><InstdAmt Ccy=\"KWD\">1.500</InstdAmt></Amt><UltmtDbtr><Nm>Up</Nm></UltmtDbtr>\
        <CdtrAgt><FinInstnId><BIC>EXMPKWKW</BIC></FinInstnId></CdtrAgt><Cdtr><Nm>Nuts &amp; &lt;Bolts&gt;</Nm>\
        <PstlAdr><StrtNm>Way</StrtNm><BldgNb>7</BldgNb><PstCd>01067</PstCd><TwnNm>Town</TwnNm><Ctry>KW</Ctry>\
        <AdrLine>One</AdrLine><AdrLine>Two</AdrLine></PstlAdr></Cdtr>\
        <CdtrAcct><Id><Othr><Id>12-345</Id></Othr></Id></CdtrAcct><UltmtCdtr><Nm>Down</Nm></UltmtCdtr>\
        <Purp><Cd>GDDS</Cd></Purp><RmtInf><Ustrd>Text</Ustrd><Strd><CdtrRefInf><Tp><CdOrPrtry><Cd>SCOR</Cd>\
        </CdOrPrtry><Issr>ISO</Issr></Tp><Ref>RF18539007547034</Ref></CdtrRefInf></Strd></RmtInf></CdtTrfTxInf>";
    assert_eq!(document[3..5], [block, payment]);
}

#[test]
fn an_amended_debit_without_ids_gets_one_made_up() {
    let text = "debtor_name,debtor_iban,amount,mandate_id,mandate_date,original_mandate_id,original_creditor_id,\
        original_creditor_name,original_debtor_iban\n\
        Sample Supplies,DE80123456780000001001,10,M-1,2031-02-04,OLD,DE76ZZZ00000654321,Former,NL35EXMP0000002002";
    let document = lines("format = 'pain.008.001.08'", text);
    assert!(document[3].contains("<LclInstrm><Cd>CORE</Cd></LclInstrm><SeqTp>RCUR</SeqTp>"));
    let payment = "<DrctDbtTxInf><PmtId><InstrId>PAYSORT-0000000000</InstrId><EndToEndId>NOTPROVIDED</EndToEndId></PmtId>\
        <InstdAmt Ccy=\"EUR\">10.00</InstdAmt><DrctDbtTx><MndtRltdInf><MndtId>M-1</MndtId><DtOfSgntr>2031-02-04</DtOfSgntr>\
        <AmdmntInd>true</AmdmntInd><AmdmntInfDtls><OrgnlMndtId>OLD</OrgnlMndtId><OrgnlCdtrSchmeId><Nm>Former</Nm>\
        <Id><PrvtId><Othr><Id>DE76ZZZ00000654321</Id><SchmeNm><Prtry>SEPA</Prtry></SchmeNm></Othr></PrvtId></Id>\
        </OrgnlCdtrSchmeId><OrgnlDbtrAcct><Id><Othr><Id>SMNDA</Id></Othr></Id></OrgnlDbtrAcct></AmdmntInfDtls>\
        </MndtRltdInf></DrctDbtTx><DbtrAgt><FinInstnId><Othr><Id>NOTPROVIDED</Id></Othr></FinInstnId></DbtrAgt>\
        <Dbtr><Nm>Sample Supplies</Nm></Dbtr><DbtrAcct><Id><IBAN>DE80123456780000001001</IBAN></Id></DbtrAcct>\
        </DrctDbtTxInf>";
    assert_eq!(document[4], payment);
    for place in [0, 7, 1_000_000_000, u32::MAX] {
        assert_eq!(place_of_instruction_id(&crate::payment::made_up_instruction_id(place)), Some(place));
    }
}

#[test]
fn swiss_types_have_blocks_of_their_own() {
    let toml = "profile = 'swiss'\n[set]\ndebtor_name = 'Example'\ndebtor_iban = 'CH9808999000000000081'\n\
        execution_date = '2031-03-10'\ncreditor_name = 'Sample'\namount = '1'";
    let text = "creditor_iban,currency,creditor_reference,remittance\nBR1800360305000010009795493C1,EUR,,\n\
        DE80123456780000001001,EUR,,\nCH6731999000000006006,EUR,20 31030 00000 00000 00000 47111,Text";
    let document = lines(toml, text);
    assert!(document[3].contains("<ClrSysId><Cd>CHBCC</Cd></ClrSysId><MmbId>08999</MmbId>"));
    let qr = "<Prtry>QRR</Prtry></CdOrPrtry></Tp><Ref>203103000000000000000047111</Ref></CdtrRefInf><AddtlRmtInf>Text<";
    assert!(document[4].contains(qr));
    assert_eq!([3, 6, 9].map(|line| document[line].contains("SEPA")), [false, true, false]);
    assert!(document[10].contains("<IBAN>BR1800360305000010009795493C1</IBAN>"));
}

#[test]
fn amounts_keep_the_decimals_of_their_currency() {
    let amounts =
        [("0.0007", "CLF"), ("0.01", "EUR"), ("999999.99", "EUR"), ("1000000.00", "EUR"), ("120", "JPY")];
    let rows: String =
        amounts.iter().map(|(amount, currency)| format!("\n{SUPPLIES},{amount},{currency}")).collect();
    let document = build(&settings("profile = 'iso'"), &format!("{PAYEE},currency{rows}")).unwrap();
    assert_eq!(texts(&document, "InstdAmt"), amounts.map(|(amount, _)| amount));
    assert_eq!(texts(&document, "CtrlSum"), ["2000120.0007", "0.0007", "2000000.00", "120"]);
}

#[test]
fn numbers_are_written_as_the_standard_library_does() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let (number, decimals) = (random.u64(..) >> random.u32(..64), random.u8(..=4));
        let (money, mut out) = (crate::payment::Money { units: number.into(), decimals }, Vec::new());
        markup::append(&mut out, 64, false, |w| {
            w.number(number);
            w.raw(" ");
            w.money(money);
        });
        assert_eq!(String::from_utf8(out).unwrap(), format!("{number} {money}"));
    }
}

#[test]
fn the_longest_texts_come_through_whole() {
    for (profile, character) in [("iso", "𝔸"), ("iso", "&"), ("sepa", "a")] {
        let name = if profile == "iso" { 140 } else { 70 };
        let mut fields = vec![("remittance".to_owned(), 140)];
        for party in ["debtor", "creditor"] {
            let parts =
                [("street", 70), ("building", 16), ("postcode", 16), ("town", 35), ("address_line", 70)];
            let parts = parts.into_iter().chain([("address_line_2", 70), ("name", name)]);
            fields.extend(parts.map(|(part, most)| (format!("{party}_{part}"), most)));
            fields.push((format!("ultimate_{party}_name"), name));
        }
        let (headers, cells): (Vec<_>, Vec<_>) =
            fields.into_iter().map(|(name, most)| (name, character.repeat(most))).unzip();
        let toml = format!(
            "profile = '{profile}'\n[set]\namount = '1'\nexecution_date = 'next'\ndebtor_country = 'DE'\n\
             creditor_country = 'DE'\ndebtor_iban = 'DE89370400440532013000'\ncreditor_iban = 'NL35EXMP0000002002'"
        );
        let document =
            build(&settings(&toml), &format!("{}\n{}", headers.join(","), cells.join(","))).unwrap();
        assert_eq!(texts(&document, "Nm"), vec![character.repeat(name); 5]);
        assert_eq!(texts(&document, "AdrLine"), vec![character.repeat(70); 4]);
        assert_eq!(texts(&document, "Ustrd"), [character.repeat(140)]);
    }
}

#[test]
fn heads_tell_their_split_value_their_facts_and_their_difference() {
    let settings = settings("split_by = 'creditor_iban'\ngroup_by = ['desk']");
    let (headers, rows) = table(
        &format!(
            "{PAYEE},desk,debtor_bic,remittance\nA,nl35 exmp 0000 0020 02,1,7,COBADEFF,Für\nA,NL35EXMP0000002002,1, 7,,"
        ),
        b',',
    );
    let form = Form::new(&settings, TODAY).unwrap();
    let (binding, renderer) = (form.bind("in.csv", &headers, &rows).unwrap(), form.renderer(&headers));
    let [one, other] = [0, 1].map(|index| {
        let mut record = Record::default();
        assert_eq!(
            binding.check(&rows[index].row(), &mut record, &mut Tally::default(), &mut Vec::new()),
            Checked::Good
        );
        record
    });
    assert_eq!(one.head()[..one.key_len()], other.head()[..other.key_len()]);
    assert_eq!(renderer.split_value(one.head()), b"NL35EXMP0000002002");
    assert_eq!(
        renderer.disagreement(one.head(), other.head()),
        ("debtor_bic".into(), "COBADEFF".into(), String::new())
    );

    let (mut block, mut seen) = (Block::default(), Vec::new());
    renderer.block(one.head(), one.key_len(), &mut block);
    let mut note = |facts: &Facts| {
        let texts = [
            facts.ordering_account,
            facts.other_account,
            facts.end_to_end_id,
            facts.remittance,
            &facts.currency,
        ];
        seen.push(format!("{} {}", String::from_utf8_lossy(&texts.join(&b'|')), facts.day));
    };
    renderer.facts(&block, one.body(), &mut note);
    renderer.payment(&block, 0, one.amount, one.body(), &mut Vec::new(), &mut note);
    assert_eq!(seen, ["DE89370400440532013000|NL35EXMP0000002002||Fur|EUR 22348"; 2]);
}
