use jiff::ToSpan;
use jiff::civil::{Date, date};

use super::*;

#[test]
fn amounts_are_read_in_the_style_of_their_column() {
    #[rustfmt::skip]
    let columns: [&[_]; 6] = [
        &[("1.234,56", "1234.56"), ("0,5", "0.50"), ("4.000", "4000.00"), ("1 234,5 €", "1234.50"), ("12,-", "12.00")],
        &[("1,234.56", "1234.56"), ("1,234", "1234.00"), ("1'000.05", "1000.05"), ("EUR 7.500", "7.50"), (".5", "0.50")],
        &[("4.000", "!ambiguous_number"), ("1,234", "!ambiguous_number"), ("1 234", "1234.00"), ("7", "7.00")],
        &[("1.50", "1.50"), ("2.50", "2.50"), ("3,50", "!amount"), ("1,234", "!ambiguous_number")],
        &[("1.50", "1.50"), ("27.125", "!amount"), ("$5.00", "!amount"), ("5 CHF", "!amount"), ("", "!missing")],
        &[("999999999.99", "999999999.99"), ("1000000000", "!amount"), ("0.00", "!amount"), ("0.001", "!amount")],
    ];
    columns.iter().for_each(|column| assert_column("", "amount", column));
    let huge = "9".repeat(60);
    for bad in
        ["-5", "5-", "(5)", "−5", "1e3", "1,23,456.00", "12 34", "1..2", "5k", "5.", "١٢", "5 CR", &huge]
    {
        assert_column("decimal = '.'", "amount", &[(bad, "!amount")]);
    }
    assert_column("decimal = ','", "amount", &[("4.000", "4000.00"), ("4.50", "!amount")]);
}

#[test]
fn dates_are_read_in_the_style_of_their_column() {
    let tenth = "2031-03-10";
    #[rustfmt::skip]
    let columns: [&[_]; 7] = [
        &[("10.03.2031", tenth), ("10.3.31", tenth), ("2031/3/10", tenth), ("20310310", tenth), ("10 Mar 2031", tenth)],
        &[("2031-03-10 00:00:00", tenth), ("2031-03-10T23:30:00+01:00", tenth), ("2031-03-09T23:00:00Z", "!ambiguous_date")],
        &[("03/04/2031", "!ambiguous_date"), ("04/04/2031", "2031-04-04"), ("03/04/31", "!ambiguous_date")],
        &[("03/04/2031", "2031-04-03"), ("14/03/2031", "2031-03-14")],
        &[("03/04/2031", "2031-03-04"), ("3/14/31 12:00 AM", "2031-03-14")],
        &[("14/03/2031", "!ambiguous_date"), ("03/14/2031", "!ambiguous_date")],
        &[("2031-02-29", "!date"), ("2032-02-29", "2032-02-29"), ("47917", "!date"), ("2031-03-02", "!past_date")],
    ];
    columns.iter().for_each(|column| assert_column("", "execution_date", column));
    let stated =
        [("03/04/2031", "2031-03-04"), (tenth, tenth), ("14/03/2031", "!date"), ("03/04/31", "!date")];
    assert_column("date_format = '%m/%d/%Y'", "execution_date", &stated);
    assert_column("", "execution_date", &[("1999-01-01", "!past_date")]);
    assert_column("profile = 'dk'", "execution_date", &[("1999-01-01", "1999-01-01")]);
}

#[test]
fn a_day_has_the_number_and_text_of_its_date() {
    for day in date(1900, 1, 1).series(13.days()).take_while(|day| day.year() < 3000) {
        assert_eq!(Day::from(day).number(), (day - date(1970, 1, 1)).get_days());
        assert_eq!(Day::from(day).text(), day.to_string().as_bytes());
    }
}

#[test]
fn next_passes_over_weekends_and_target_holidays() {
    let profile = profile::Profile::load("sepa").unwrap();
    let next = |debit, today: Date| calendar::Calendar::new(&profile.dates, debit, today).next();
    // Each is the Thursday before Easter.
    for thursday in
        [date(2024, 3, 28), date(2027, 3, 25), date(2031, 4, 10), date(2038, 4, 22), date(2049, 4, 15)]
    {
        assert_eq!(next(false, thursday), thursday + 5.days());
    }
    assert_eq!(next(false, date(2031, 12, 24)), date(2031, 12, 29));
    assert_eq!(next(false, date(2031, 3, 8)), date(2031, 3, 10));
    assert_eq!(next(true, date(2031, 3, 8)), date(2031, 3, 11));
}

#[test]
fn text_is_converted_and_never_cut() {
    let (longest, grows) = ("é".repeat(70), format!("{}ß", "a".repeat(69)));
    #[rustfmt::skip]
    assert_column("", "creditor_name", &[
        (" Mühle & Söhne\u{A0}", "Muhle + Sohne"), ("Straße_1;\n„A“ – B", "Strasse-1, 'A' - B"),
        ("Χρήστος Ξένος", "CHristos Xenos"), ("Пример Щ", "Primer Shch"), ("Łódź Nguyễn", "Lodz Nguyen"),
        ("e\u{301}\u{200B}x", "ex"), ("SÃO", "SAO"), ("a@b 5€ 😀", "a(at)b 5EUR ."),
        ("山田", "!character"), ("MÃ¼hle", "!character"), ("M\u{FFFD}hle", "!character"), ("\u{200B}", "!missing"),
        (&longest, &"e".repeat(70)), (&grows, "!too_long"),
    ]);
    assert_column("profile = 'dk'", "creditor_name", &[("Mu\u{308}hle & Café", "Mühle & Cafe")]);
    assert_column(
        "profile = 'swiss'\n[default]\ndebtor_bic = 'COBADEFF'",
        "creditor_name",
        &[("Łódź\u{AD} Я", "Łódź Ia")],
    );
    assert_column("profile = 'iso'", "creditor_name", &[("山田\t<&>\u{FFFF}", "山田 <&>.")]);
}

#[test]
fn identifiers_are_checked_and_never_converted() {
    #[rustfmt::skip]
    assert_column("", "end_to_end_id", &[
        (" A/1+2 ", "A/1+2"), ("NOTPROVIDED", ""), ("A_1", "!id"), ("Ä", "!id"), ("/A", "!id"), ("A/", "!id"),
        ("A//B", "!id"), ("1.23457E+15", "!id"),
    ]);
    assert_column("", "instruction_id", &[("PAYSORT-0000000007", ""), ("PAYSORT-7", "PAYSORT-7")]);
    let bics = [("coba de ff", "COBADEFF"), ("NOTPROVIDED", ""), ("COBAZZFF", "!bic"), ("COBADEFFX", "!bic")];
    assert_column("", "creditor_bic", &bics);
    assert_column("", "creditor_bic", &[("1234DEFF", "1234DEFF")]);
    assert_column("format = 'pain.001.001.03'", "creditor_bic", &[("1234DEFF", "!bic")]);
    #[rustfmt::skip]
    assert_column("", "creditor_reference", &[
        ("rf18 5390 0754 7034", "RF18539007547034"), ("RF19539007547034", "!reference"), ("12 345", "12 345"),
    ]);
    assert_column("", "instant", &[("Ja", "true"), ("0", ""), ("maybe", "!code")]);
    assert_column(
        "profile = 'iso'",
        "currency",
        &[("usd", "USD"), ("HRK", "!currency"), ("XAU", "!currency"), ("", "!missing")],
    );
    assert_column("", "currency", &[("", "EUR"), ("€", "EUR")]);
}

#[test]
fn a_finished_document_is_taken_literally() {
    let text = "creditor_name;creditor_iban;amount\nA;DE80123456780000001001;1.500\nÄ;DE80123456780000001001;1\n\
        A;de80123456780000001001;1\nA;DE80123456780000001001;1,000.00\n;DE80123456780000001001;1";
    assert_eq!(
        outcomes("", ReadMode::Literal, text, "amount"),
        ["1.50", "!character", "!spelling", "!amount", "!missing"]
    );
}

#[test]
fn versions_sort_as_what_they_mean() {
    let versions = |cells: &[&str]| {
        let rows: String = cells.iter().map(|cell| format!("\n{SUPPLIES};1;P;{cell}")).collect();
        let (plan, rows) =
            plan("keep_latest = 'V'", ReadMode::Convert, &format!("{PAYEE};end_to_end_id;v{rows}")).unwrap();
        assert!(plan.unused_columns().is_empty());
        rows.iter().map(|row| plan.version(&row.row()).ok()).collect::<Vec<_>>()
    };
    let rising: [&[_]; 3] = [
        &["0", "2", "9", "9.5", "10", "1930000000000000000000"],
        &[
            "2031-03-03T09:00:00+02:00",
            "2031-03-03 08:00:00Z",
            "2031-03-03T08:00:00.001Z",
            "2031-03-03T04:00-0500",
        ],
        &["28.02.2031 23:59", "01.03.2031", "01.03.2031 9:05:00", "01.03.2031 10:00"],
    ];
    for cells in rising {
        assert!(versions(cells).is_sorted_by(|a, b| a.is_some() && a < b), "{cells:?}");
    }
    assert_eq!(versions(&["2031-03-03T08:00:00Z", "2031-03-03T09:00:00", "7", "", "new"])[1..], [None; 4]);
}
