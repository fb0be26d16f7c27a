use fastrand::Rng;

use super::*;
use crate::vector::Portable;

/// An IBAN of this country with the right check digits, whatever `rest` is.
fn with_check_digits(country: &str, rest: &str) -> String {
    let values =
        format!("{rest}{country}00").chars().map(|c| c.to_digit(36).unwrap().to_string()).collect::<String>();
    let remainder = values.bytes().fold(0, |sum, digit| (sum * 10 + u32::from(digit - b'0')) % 97);
    format!("{country}{:02}{rest}", 98 - remainder)
}

#[test]
fn ibans_pack_as_the_registry_says_and_sort_as_their_text() {
    let (mut random, mut all) = (Rng::with_seed(3), Vec::new());
    for country in iban::sepa_countries().chain(["BR", "LC", "RU", "XK", "ZZ"]) {
        let mut quick = 0;
        // Every length, with letters at the start, as some countries have, and then one anywhere.
        for (length, letters, stray) in (11..=29)
            .flat_map(|n| [0, 1, 4].map(|k| (n, k)))
            .flat_map(|(n, k)| (0..=n).map(move |at| (n, k, at)))
        {
            let character =
                |at| if at < letters || at == stray { random.uppercase() } else { random.digit(10) };
            let text = with_check_digits(country, &(0..length).map(character).collect::<String>());
            let (mut fast, mut plain, mut unpacked) = ([0; 64], [0; 64], [0; 64]);
            let packed =
                iban::check_and_pack(Portable, &iban::padded(text.as_bytes()), text.len(), &mut fast);
            if iban::check(&text).is_err() {
                assert_eq!(packed, None, "{text}");
                continue;
            }
            let size = iban::pack(text.as_bytes(), &mut plain);
            assert!(packed.is_none_or(|packed| fast[..packed] == plain[..size]), "{text}");
            let length = Unpacker(&plain[..size]).iban().unpack(&mut unpacked);
            assert_eq!(&unpacked[..length], text.as_bytes());
            quick += usize::from(packed.is_some());
            all.push((text, plain[..size].to_vec()));
        }
        assert_eq!(quick > 0, iban::sepa_countries().any(|sepa| sepa == country), "{country}");
    }
    all.sort();
    assert!(all.is_sorted_by_key(|(_, packed)| packed));
    // These leave the same remainder as 97 and 98 would.
    for (right, wrong) in [("97", "00"), ("98", "01"), ("02", "99")] {
        let mut ibans = (0..).map(|account| with_check_digits("DE", &format!("{account:018}")));
        let text = ibans.find(|text| text[2..4] == *right).unwrap().replacen(right, wrong, 1);
        assert_eq!(iban::check_and_pack(Portable, &iban::padded(text.as_bytes()), 22, &mut [0; 64]), None);
    }
}

/// Good cells of a field.
fn samples(field: Field) -> &'static [&'static str] {
    use field::Rule::*;
    match field.rule() {
        Amount => &["1.50", "0.01", "12345.67", "123456.7", "7", "1,234.50", "999999999.99"],
        Currency => &["EUR", "EUR", "EUR", "EUR", "CHF"],
        Date if field == Field::MandateDate => &["2030-12-31", "28.02.2031", "2031-03-03"],
        Date => &["2031-03-10", "2031-03-08", "14.04.2031", "2032-02-28", "2055-01-31"],
        Name | Text(70..) => {
            &["A", "O'Sample (Supplies) + Co", "Thirty-two bytes, to the letter.", LONG_TEXT]
        }
        Text(_) => &["12a", "Sixteen letters."],
        Id(_) => &["1", "A/B-7", "NOTPROVIDED", "PAYSORT-0000000001", "RUN-2031-03-000000000000000000/001"],
        Iban => {
            &["DE80123456780000001001", "NL35EXMP0000002002", "AT111234500000003003", "LI21088100002324013AA"]
        }
        Bic => &["COBADEFFXXX", "RABONL2U"],
        Country => &["DE", "NL"],
        CreditorId => &["DE98ZZZ09999999999"],
        Reference => &["RF18539007547034"],
        Code => &["SALA"],
        Choice(_) if field == Field::Instant => &["true", "false"],
        Choice(_) if field == Field::ChargeBearer => &["SLEV"],
        Choice(words) => words,
    }
}

const LONG_TEXT: &str = "Order 4471 of week ten, order 4472 of week eleven, and order 4473 too.";

/// A good cell, now and then with a character changed, added or dropped.
fn cell(field: Field, random: &mut Rng) -> String {
    let mut chars: Vec<_> = random.choice(samples(field)).unwrap().chars().collect();
    if random.u8(..12) == 0 {
        let likely = random.choice("0129 /.,+AOé".chars().collect::<Vec<_>>()).unwrap();
        let (at, c) =
            (random.usize(..chars.len()), if random.bool() { likely } else { random.u8(..128).into() });
        match random.u8(..4) {
            0 => chars.insert(at + random.usize(..2), c),
            1 => drop(chars.remove(at)),
            _ => chars[at] = c,
        }
    }
    chars.into_iter().collect()
}

#[test]
fn the_fast_path_gives_what_the_careful_one_does() {
    let (mut random, mut good) = (Rng::with_seed(4), 0);
    for _ in 0..120 {
        let profile = random.choice(["sepa", "dk", "iso", "swiss"]).unwrap();
        let debit = profile != "swiss" && random.bool();
        let format =
            random.choice(if debit { ["8.001.08", "8.001.02"] } else { ["1.001.09", "1.001.03"] }).unwrap();
        let mode = if random.u8(..5) == 0 { ReadMode::Literal } else { ReadMode::Convert };
        let (toml, rarity) =
            (format!("profile = '{profile}'\nformat = 'pain.00{format}'\n[set]"), random.u8(2..20));
        let fields = Field::all(debit)
            .filter(|field| mapping::required(debit) & field.bit() != 0 || random.u8(..rarity) == 0);
        let fields: Vec<_> = fields.collect();
        let headers = fields.iter().map(|field| field.name(debit)).collect::<Vec<_>>().join(";");
        let [fast, careful] = [(); 2].map(|()| plan(&toml, mode, &headers).unwrap().0);
        let fast = if random.u8(..4) == 0 { fast.portable() } else { fast };
        let mut paths = [fast, careful.careful()].map(|plan| (plan, Record::default()));
        for _ in 0..400 {
            let cells: Vec<_> = fields.iter().map(|&field| cell(field, &mut random)).collect();
            let mut row = OwnedRow::default();
            row.fill(2, cells.iter().map(|cell| (cell.as_str(), CellKind::Text)));
            let [fast, careful] = paths.each_mut().map(|(plan, record)| {
                let (mut tally, mut faults) = (Tally::default(), Vec::new());
                let good = plan.check(&row.row(), record, &mut tally, &mut faults) == Checked::Good;
                let packed = good
                    .then(|| (record.head(), record.key_len(), record.body(), record.amount, record.day()));
                (packed, tally, faults)
            });
            assert_eq!(fast, careful, "{toml}\n{headers}\n{cells:?}");
            good += usize::from(fast.0.is_some());
        }
    }
    assert!(good > 5_000, "only {good} rows were good");
}

#[test]
fn a_quick_amount_is_the_careful_one_in_any_style() {
    let mut random = Rng::with_seed(5);
    for (toml, sample) in [("", "1"), ("", "1,50"), ("", "1.50"), ("decimal = ','", "1")] {
        let [fast, careful] = [(); 2]
            .map(|()| plan(toml, ReadMode::Convert, &format!("{PAYEE}\n{SUPPLIES};{sample}")).unwrap().0);
        let plans = [fast, careful.careful()];
        let (mut record, mut row) = (Record::default(), OwnedRow::default());
        for _ in 0..10_000 {
            let amount: String = (0..random.usize(..12))
                .map(|_| random.choice(b"00011223789..,,:").unwrap())
                .map(|&byte| char::from(byte))
                .collect();
            let kind = if random.u8(..8) == 0 { CellKind::Number } else { CellKind::Text };
            row.fill(2, [("A", CellKind::Text), ("NL35EXMP0000002002", CellKind::Text), (&*amount, kind)]);
            let [fast, careful] = plans.each_ref().map(|plan| {
                (plan.check(&row.row(), &mut record, &mut Tally::default(), &mut vec![]) == Checked::Good)
                    .then_some(record.amount)
            });
            assert_eq!(fast, careful, "{amount}");
        }
    }
}

#[test]
fn a_time_that_is_read_quickly_is_read_as_usual() {
    const TIMES: [&str; 4] =
        ["2032-02-29", "2031-03-10T08:00:59Z", "2031-12-31 23:59:00.250", "2031-03-10T08:10:00.5-09:30"];
    let (mut random, mut quick) = (Rng::with_seed(6), 0);
    for _ in 0..20_000 {
        let mut text = random.choice(TIMES).unwrap().as_bytes().to_vec();
        for _ in 0..random.usize(..3) {
            let at = random.usize(..text.len());
            text[at] = *random.choice(b"0001234569-+:.,TZ [").unwrap();
        }
        let text = str::from_utf8(&text).unwrap();
        if let Some(moment) = date::read_iso(text) {
            assert_eq!(date::DateStyle::default().read_usual(text), Ok(moment), "{text}");
            quick += 1;
        }
    }
    assert!(quick > 8_000, "{quick}");
}
