use super::*;

const SWISS: &str = "profile = 'swiss'\n[default]\ndebtor_bic = 'COBADEFF'";

/// The faults of each row, which pays 1 to "A". `cells` are under `headers`.
#[track_caller]
fn assert_rows(toml: &str, headers: &str, rows: &[(&str, &str)]) {
    let name = if toml.contains("pain.008") { "debtor_name" } else { "creditor_name" };
    let text: String = rows.iter().map(|(cells, _)| format!("\nA;1;{cells}")).collect();
    let found = outcomes(toml, ReadMode::Convert, &format!("{name};amount;{headers}{text}"), name);
    let found: Vec<_> = rows
        .iter()
        .zip(&found)
        .map(|((cells, _), faults)| (*cells, faults.trim_start_matches('A')))
        .collect();
    assert_eq!(found, rows);
}

fn tally(toml: &str, text: &str) -> Tally {
    let (plan, rows) = plan(toml, ReadMode::Convert, text).unwrap();
    let mut whole = Tally::default();
    for row in &rows {
        let mut part = Tally::default();
        plan.check(&row.row(), &mut Record::default(), &mut part, &mut Vec::new());
        whole.merge(&serde_json::from_str(&serde_json::to_string(&part).unwrap()).unwrap());
    }
    whole
}

#[test]
fn sepa_reaches_only_its_own_accounts() {
    #[rustfmt::skip]
    assert_rows("", "creditor_iban;creditor_account;charge_bearer;debtor_town;debtor_country", &[
        ("BR1800360305000010009795493C1;;;;", "!account"),
        (";12345;;;", "!account"),
        (";;;;", "!missing"),
        ("NL35EXMP0000002002;;SHAR;;", "!code"),
        ("CH4008999000000005005;;;;", "!address"),
        ("CH4008999000000005005;;SLEV;Bonn;DE", ""),
        ("CH6731999000000006006;;;Bonn;DE", "!account"),
    ]);
}

#[test]
fn an_address_needs_its_town_and_country() {
    let headers = "creditor_iban;creditor_street;creditor_town;creditor_country;creditor_address_line";
    for (profile, free_lines) in [("profile = 'sepa'", ""), ("profile = 'dk'", "!address")] {
        #[rustfmt::skip]
        assert_rows(profile, headers, &[
            ("NL35EXMP0000002002;;Delft;NL;Weg 1", ""),
            ("NL35EXMP0000002002;Weg;;NL;", "!address"),
            ("NL35EXMP0000002002;;Delft;;", "!address"),
            ("NL35EXMP0000002002;;;NL;", "!address"),
            ("NL35EXMP0000002002;;Delft;Holland;", "!country"),
            ("NL35EXMP0000002002;;;NL;Weg 1 Delft", free_lines),
        ]);
    }
}

#[test]
fn swiss_rules_follow_the_type_of_payment() {
    let long = "n".repeat(71);
    #[rustfmt::skip]
    assert_rows(SWISS, "creditor_iban;currency;creditor_reference;remittance;instant;ultimate_creditor_name", &[
        ("CH6731999000000006006;CHF;203103000000000000000047111;Text;yes;", ""),
        ("CH6731999000000006006;CHF;203103000000000000000047112;;;", "!reference"),
        ("CH6731999000000006006;CHF;;;;", "!reference"),
        ("CH6731999000000006006;USD;203103000000000000000047111;;;", "!account"),
        ("CH4008999000000005005;CHF;203103000000000000000047111;;;", "!reference"),
        ("CH4008999000000005005;EUR;;;yes;", "!code"),
        ("NL35EXMP0000002002;EUR;RF18539007547034;Text;;", "!reference"),
        (&format!("NL35EXMP0000002002;EUR;;;;{long}"), "!too_long"),
        (&format!("NL35EXMP0000002002;USD;;;;{long}"), ""),
    ]);
    assert_rows("profile = 'swiss'", "creditor_iban", &[("NL35EXMP0000002002", "!missing")]);
}

#[test]
fn a_debit_needs_notice_and_a_signed_mandate() {
    let toml = "format = 'pain.008.001.08'\n[set]\ncreditor_name = 'B'\ncreditor_iban = 'DE89370400440532013000'\n\
        debtor_iban = 'NL35EXMP0000002002'";
    #[rustfmt::skip]
    assert_rows(toml, "collection_date;mandate_id;mandate_date;creditor_id", &[
        ("2031-03-04;M;2031-03-03;de98 abc 09999999999", ""),
        ("2031-03-03;M;2031-03-03;DE98ZZZ09999999999", "!past_date"),
        ("2031-03-10;M;2031-03-04;DE98ZZZ09999999999", "!mandate_date"),
        ("2031-03-10;;;DE97ZZZ09999999999", "!missing!missing!creditor_id"),
    ]);
}

#[test]
fn the_tally_counts_good_rows_only() {
    let toml = "profile = 'iso'";
    let text =
        format!("{PAYEE};currency\n{SUPPLIES};0.10;EUR\n{SUPPLIES};7;JPY\n{SUPPLIES};0.20;EUR\nA;DE00;5;EUR");
    let tally = tally(toml, &text);
    assert_eq!(tally.totals(), [("EUR".into(), "0.30".into()), ("JPY".into(), "7".into())].into());
    assert_eq!((tally.payments, tally.raw_sum(), tally.control_sum().to_string()), (3, 37, "7.30".into()));
}

#[test]
fn warnings_and_conversions_are_counted() {
    let toml = "[set]\ndebtor_name = 'A'\ndebtor_iban = 'DE89370400440532013000'\ncreditor_iban = 'NL35EXMP0000002002'";
    let text = "creditor_name;amount;execution_date;debtor_bic;instant\nÄ;1;2031-03-08;COBADEFF;\n\
        B;1;2031-04-11;COBADEBBXXX;\nÖ;1;2031-03-08;COBADEFF;yes";
    let found = tally(toml, text);
    assert_eq!((found.converted_texts, found.warnings().len()), (2, 1));
    assert!(found.warnings()[0].starts_with("2 payments: banks are closed"));
    assert!(tally(toml, &text.replace("COBADEBB", "EXMPDEBB")).warnings()[1].contains("several banks"));
    let (plan, rows) = plan(toml, ReadMode::Convert, text).unwrap();
    assert_eq!(plan.conversions(&rows[0].row()), [["creditor_name", "Ä", "A"]]);
}

#[test]
fn core_and_b2b_mix_only_when_split() {
    let row = "A;NL35EXMP0000002002;1;M;2031-01-01";
    let text = format!("debtor_name;debtor_iban;amount;mandate_id;mandate_date;scheme\n{row};\n{row};b2b");
    for (split, allowed) in
        [("", false), ("split_by = 'Scheme'", true), ("split_by = 'Lastschriftart'", true)]
    {
        let toml = format!("format = 'pain.008.001.08'\n{split}");
        let text =
            if split.contains("Last") { text.replace("scheme", "Lastschriftart") } else { text.clone() };
        assert_eq!(tally(&toml, &text).check_whole(&settings(&toml)).is_ok(), allowed, "{split}");
    }
}

#[test]
fn a_profile_file_extends_another_key_by_key() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    write("base.toml", "extends = 'sepa'\nmax_groups = 1\n[text.replace]\n'ü' = 'ue'");
    let path = write("bank.toml", "extends = 'base.toml'\n[types.sepa]\nmax_amount = '100'");
    let text = format!("{PAYEE}\nMühle;NL35EXMP0000002002;100.00\nA;NL35EXMP0000002002;100.01");
    assert_eq!(
        outcomes(&format!("profile = '{path}'"), ReadMode::Convert, &text, "creditor_name"),
        ["Muehle", "!amount"]
    );

    let fingerprint = |name: &str| profile::Profile::load(name).unwrap().fingerprint;
    for name in [&path, "sepa", "dk", "swiss", "iso"] {
        assert_eq!(fingerprint(&write("printed.toml", &profile_text(name).unwrap())), fingerprint(name));
    }
    assert_ne!(fingerprint(&path), fingerprint("sepa"));

    for (text, words) in [
        ("extends = 'sepa'\nmax_payment = 1", "max_payment"),
        ("extends = 'wrong.toml'", "circle"),
        ("max_payments = 1", "extends = \"sepa\""),
        ("extends = 'sepa'\n[text.replace]\n'ü' = '<'", "replacement"),
        ("extends = 'sepa'\n[types.sepa]\ncountries = ['ZZ']", "ZZ"),
    ] {
        let error = profile_text(&write("wrong.toml", text)).unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && error.message().contains(words), "{error}");
    }
}
