use super::*;
use crate::input::CellKind;
use crate::settings::Settings;

#[track_caller]
fn assert_refused(toml: &str, text: &str, kind: ErrorKind, words: &str) {
    let error = plan(toml, ReadMode::Convert, text).err().expect("an error");
    assert!(error.kind() == kind && error.message().contains(words), "{error:?}");
}

#[test]
fn usual_headers_name_their_fields() {
    #[rustfmt::skip]
    let transfers = [
        ("Empfänger", "creditor_name"), ("Name des Empfaengers", "creditor_name"), ("Payee Name", "creditor_name"),
        ("IBAN", "creditor_iban"), ("IBAN Auftraggeber", "debtor_iban"), ("BIC/SWIFT", "creditor_bic"),
        ("Betrag (EUR)", "amount"), ("Amount in €", "amount"), ("WÄHRUNG", "currency"), ("Due date", "execution_date"),
        ("Verwendungszweck", "remittance"), ("End-To-End-Id", "end_to_end_id"), ("Empfänger PLZ", "creditor_postcode"),
        ("Zahltag", "execution_date"), ("Amount in cents", ""), ("Ort", ""), ("Invoice date", ""), ("", ""),
    ];
    let debits =
        [("Zahlungspflichtiger", "debtor_name"), ("IBAN", "debtor_iban"), ("Gläubiger-ID", "creditor_id")];
    for (debit, cases) in [(false, &transfers[..]), (true, &debits)] {
        for (header, name) in cases {
            assert_eq!(
                headers::field_of(header, debit).map_or("", |(field, _)| field.name(debit)),
                *name,
                "{header}"
            );
        }
    }
}

#[test]
fn an_amounts_header_names_its_currency() {
    for (header, sign) in [
        ("Betrag$", "$"),
        ("Betrag/CHF", "CHF"),
        ("amount_usd", "USD"),
        ("AmountGBP", "GBP"),
        ("CHF-Betrag", "CHF"),
        ("Betrag in Euro", "EUR"),
    ] {
        assert_eq!(headers::split_currency(header).1.as_deref(), Some(sign), "{header}");
        assert_eq!(headers::field_of(header, false).map(|(field, _)| field), Some(Field::Amount), "{header}");
    }
    assert_eq!(headers::split_currency("Sum of all items").1, None);
}

#[test]
fn a_vague_header_gives_way() {
    let (plan, _) =
        plan("", ReadMode::Convert, "Name;Empfänger;IBAN;Betrag;Datum;debtor_id;paysort_line").unwrap();
    assert_eq!(plan.column("creditor_name"), Some(1));
    assert_eq!(plan.unused_columns(), ["Name", "Datum", "debtor_id"]);
}

#[test]
fn no_column_is_misread_or_overlooked_in_silence() {
    use ErrorKind::{Data, Usage};
    assert_refused("", &format!("{PAYEE};Amount"), Data, "both stand for amount");
    for sums in ["Netto;Überweisung", "Summe;Nettolohn", "Betrag;Auszahlung (EUR)"] {
        let text = format!("creditor_name;creditor_iban;{sums}\n{SUPPLIES};20;15");
        assert_refused("", &text, Data, "both stand for amount");
    }
    let ticked = format!("creditor_name;creditor_iban;Betrag;Überweisung\n{SUPPLIES};20;ja");
    assert_eq!(plan("", ReadMode::Convert, &ticked).unwrap().0.unused_columns(), ["Überweisung"]);
    assert_refused("", &format!("{PAYEE};remitance"), Data, "did you mean remittance?");
    assert_refused("", &format!("{PAYEE};unit\n{SUPPLIES};1;USD"), Data, "holds currency codes");
    assert_refused(
        "",
        "creditor_name;creditor_iban;net_amount",
        Data,
        "amount; did you mean \"net_amount\"?",
    );
    assert_refused("", "debtor;amount;mandate_id", Usage, "debtor_name is given by --set");
    assert_refused("[set]", "amount;mandate_id", Data, "--format pain.008.001.08");
    assert_refused("[map]\namount = 'Betrg'", "Betrag", Usage, "did you mean \"Betrag\"?");
    assert_refused("[map]\namont = 'A'", PAYEE, Usage, "did you mean \"amount\"?");
    assert_refused("group_by = ['desk']", PAYEE, Usage, "no column \"desk\"");
    assert!(plan("[map]\nremittance = ''", ReadMode::Convert, &format!("{PAYEE};remitance")).is_ok());
    let in_dollars = format!("creditor_name;creditor_iban;Amount (USD)\n{SUPPLIES};1.00");
    assert_eq!(outcomes("", ReadMode::Convert, &in_dollars, "amount"), ["!amount"]);
}

#[test]
fn wrong_flags_are_refused_before_any_row() {
    for (toml, words) in [
        ("[set]\nexecution_date = '2031-03-02'", "before today"),
        ("[set]\ndebtor_iban = 'DE00'", "--set debtor_iban=DE00"),
        ("[default]\ncurrency = 'USD'", "does not take this currency"),
        ("message_id = 'a_b'", "--message-id"),
        ("initiator = '山田'", "--initiator"),
        ("decimal = ';'", "--decimal"),
        ("date_format = 'dd/mm/yyyy'", "--date-format"),
        ("profile = 'swiss'\nformat = 'pain.008.001.08'", "does not take pain.008.001.08"),
    ] {
        assert_refused(toml, PAYEE, ErrorKind::Usage, words);
    }
}

#[test]
fn only_our_own_files_lose_a_guarding_apostrophe() {
    for (extra, expected) in [("paysort_reason", ["-5 off", "'t Hoekje"]), ("note", ["'-5 off", "'t Hoekje"])]
    {
        let text = format!("{PAYEE};remittance;{extra}\n{SUPPLIES};1;'-5 off;\n{SUPPLIES};1;'t Hoekje;");
        assert_eq!(outcomes("", ReadMode::Convert, &text, "remittance"), expected);
    }
}

#[test]
fn rejected_rows_do_not_settle_each_other() {
    let text = format!("{PAYEE};paysort_reason\n{SUPPLIES};12,50;\n{SUPPLIES};27.125;");
    assert_eq!(outcomes("", ReadMode::Convert, &text, "amount"), ["12.50", "!ambiguous_number"]);
}

#[test]
fn a_last_row_of_totals_is_no_payment() {
    let totals = Checked::TotalsRow { amount: Some(305_000) };
    for (last, expected) in [
        ("Summe:;;30,50", totals),
        ("Summe März 2031;;30,50", totals),
        ("Total Sample Oil;;30,50", Checked::Bad),
        (";;30,50", totals),
        (";Total;30,50", totals),
        ("Total;;", Checked::TotalsRow { amount: None }),
        ("Total;DE80123456780000001001;30,50", Checked::Good),
        ("Total;DE80123456780000001002;30,50", Checked::Bad),
        ("Sample Supplies;;30,50", Checked::Bad),
    ] {
        let (plan, rows) = plan("", ReadMode::Convert, &format!("{PAYEE}\n{last}")).unwrap();
        let check = |is_last| {
            plan.check(
                &Row { is_last, ..rows[0].row() },
                &mut Record::default(),
                &mut Tally::default(),
                &mut vec![],
            )
        };
        assert_eq!(check(true), expected, "{last}");
        assert!(matches!(check(false), Checked::Good | Checked::Bad));
    }
}

#[test]
fn a_label_of_totals_may_follow_other_sums() {
    let (plan, rows) = plan("", ReadMode::Convert, &format!("Brutto;{PAYEE}\n40,00;Summe;;30,50")).unwrap();
    let (row, mut record) = (Row { is_last: true, ..rows[0].row() }, Record::default());
    let checked = plan.check(&row, &mut record, &mut Tally::default(), &mut vec![]);
    assert_eq!(checked, Checked::TotalsRow { amount: Some(305_000) });

    let mut one_payee = settings("");
    let payee = [("creditor_name", "Sample"), ("creditor_iban", "DE80123456780000001001")];
    one_payee.set.extend(payee.map(|(name, value)| (name.into(), value.into())));
    let (toml, text) = (toml::to_string(&one_payee).unwrap(), "Nr;remittance;amount\n2;Gesamtbetrag;5,00");
    assert_eq!(outcomes(&toml, ReadMode::Convert, text, "amount"), ["5.00"]);
}

#[test]
fn typed_cells_need_no_style_and_lost_digits_are_refused() {
    let text = format!("{PAYEE};end_to_end_id");
    let (plan, _) = plan("decimal = ','", ReadMode::Convert, &text).unwrap();
    let check = |amount, id| {
        let (mut row, mut record) = (OwnedRow::default(), Record::default());
        row.fill(2, [("A", CellKind::Text), ("NL35EXMP0000002002", CellKind::Text), amount, id]);
        let checked = plan.check(&row.row(), &mut record, &mut Tally::default(), &mut vec![]);
        (checked == Checked::Good).then_some(record.amount)
    };
    let id = ("4711", CellKind::Number);
    assert_eq!(check(("1234.5", CellKind::Number), id), Some(123_450));
    assert_eq!(check(("1.234", CellKind::Number), id), None);
    assert_eq!(check(("1234.5", CellKind::Money(*b"\xE2\x82\xAC")), id), Some(123_450));
    assert_eq!(check(("1234.5", CellKind::Money(*b"CHF")), id), None);
    assert_eq!(check(("1", CellKind::Number), ("1234567890123450000", CellKind::RoundedNumber)), None);
    assert_eq!(check(("1", CellKind::Number), ("", CellKind::Unusable)), None);
}

#[test]
fn an_id_is_the_same_however_its_row_is_written() {
    let text = "debtor_iban;end_to_end_id;amount\nDE89370400440532013000;A;1\nde89 3704 0044 0532 0130 00; A ;x\n;A;1\n;;1";
    let toml = "[set]\ndebtor_name = 'A'\ncreditor_name = 'B'\ncreditor_iban = 'NL35EXMP0000002002'\n\
        execution_date = 'next'\n[default]\ndebtor_iban = 'DE89 37040044 0532013000'";
    let (plan, rows) = plan(toml, ReadMode::Convert, text).unwrap();
    let ids = rows.iter().map(|row| {
        let mut id = Vec::new();
        plan.payment_id(&row.row(), &mut id).map(|_| id)
    });
    let same = Some(b"DE89370400440532013000\0A\0".to_vec());
    assert_eq!(ids.collect::<Vec<_>>(), [same.clone(), same.clone(), same, None]);
}

#[test]
fn init_writes_a_config_that_builds_once_it_is_filled_in() {
    let text = "Empfänger;IBAN;Betrag;Termin;\"Kosten\nstelle\"\nMühle;DE80123456780000001001;1.234,50;14/03/2031;K4";
    let (headers, rows) = table(text, b';');
    let given = Settings { delimiter: Some(';'), ..Settings::default() };
    let config = init_text(&given, TODAY, "in.csv", &headers, &rows).unwrap();
    let filled = config
        .replace("# debtor_name = \"\"", "debtor_name = 'Example Works'")
        .replace("# debtor_iban = \"\"", "debtor_iban = 'DE89370400440532013000'");
    let next_month = text.replace("1.234,50;14/03", "2.000;03/04");
    let document = build(&toml::from_str(&filled).unwrap(), &next_month).unwrap();
    assert_eq!([texts(&document, "InstdAmt"), texts(&document, "Dt")], [["2000.00"], ["2031-04-03"]]);
}
