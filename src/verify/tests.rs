//! Random valid payments, in every format and profile, pass the schema and `verify`, and read back the same.

#[path = "../../tests/common/schema.rs"]
mod schema;

use std::collections::BTreeMap;
use std::path::Path;

use fastrand::Rng;

use crate::document::read::{PainEvent, PainReader};
use crate::job::{Build, Input};
use crate::payment::place_of_instruction_id;
use crate::settings::{Format, Resources, Settings};

/// The fields that have a value.
type Payment = BTreeMap<String, String>;

const BASIC: &str = "abcxyzABCXYZ0189/-?:().,'+ ";

struct Maker {
    rng: Rng,
    profile: &'static str,
    debit: bool,
    scheme: &'static str,
}

impl Maker {
    fn pick(&mut self, words: &[&str]) -> String {
        words[self.rng.usize(..words.len())].into()
    }

    /// Empty two times in three.
    fn maybe(&mut self, make: impl FnOnce(&mut Self) -> String) -> String {
        if self.rng.u8(..3) == 0 { make(self) } else { String::new() }
    }

    fn string(&mut self, alphabet: &str, length: usize) -> String {
        let alphabet: Vec<_> = alphabet.chars().collect();
        (0..length).map(|_| alphabet[self.rng.usize(..alphabet.len())]).collect()
    }

    fn digits(&mut self, length: usize) -> String {
        self.string("0123456789", length)
    }

    /// In the profile's own characters, so that nothing is converted, and often as long as is allowed.
    fn text(&mut self, most: usize) -> String {
        let extra = match self.profile {
            "dk" => "ÄÖÜäöüß&*$%",
            "swiss" => "&<>\"]éłȘ€_",
            "iso" => "&<>\"]éЩ中😀_",
            _ => "",
        };
        let length = if self.rng.bool() { most } else { self.rng.usize(2..most) };
        format!("N{}n", self.string(&format!("{BASIC}{extra}"), length - 2))
    }

    fn id(&mut self, number: usize) -> String {
        let length = self.rng.usize(..=31);
        format!("I{}{number:03}", self.string(&BASIC.replace('/', ""), length))
    }

    fn iban(&mut self, country: &str) -> String {
        let account = match country {
            "CH" => format!("00762{}", self.digits(12)),
            "GB" | "NL" => format!("TEST{}", self.digits(if country == "GB" { 14 } else { 10 })),
            "MT" => format!("TEST01100{}", self.string("0123456789ABCZ", 18)),
            _ => self.digits(18),
        };
        with_check_digits(country, "", &account)
    }

    fn creditor_id(&mut self) -> String {
        with_check_digits("DE", "ZZZ", &self.digits(11))
    }

    fn party(&mut self, side: &str, country: &str) -> Payment {
        let name_length = if self.profile == "iso" { 140 } else { 70 };
        let mut fields = vec![("name", self.text(name_length)), ("iban", self.iban(country))];
        fields.push(("bic", self.maybe(|maker| maker.pick(&["TESTDEFF", "TESTNL2AXXX"]))));
        // A bank outside the European Economic Area needs the debtor's address.
        if side == "debtor" || self.rng.bool() {
            fields.extend([("town", self.text(35)), ("country", country.into())]);
            for (field, most) in [("street", 70), ("building", 16), ("postcode", 16), ("address_line", 70)] {
                fields.push((field, self.maybe(|maker| maker.text(most))));
            }
            if fields.last().is_some_and(|(_, line)| !line.is_empty()) {
                fields.push(("address_line_2", self.maybe(|maker| maker.text(70))));
            }
        }
        fields.into_iter().map(|(field, value)| (format!("{side}_{field}"), value)).collect()
    }

    fn payment(&mut self, number: usize, ordering: &Payment) -> Payment {
        let (is_sepa, other) =
            (matches!(self.profile, "sepa" | "dk"), if self.debit { "debtor" } else { "creditor" });
        let country = self.pick(&["DE", "NL", "MT", "GB", "CH"]);
        let mut payment = self.party(other, &country);
        payment.extend(ordering.clone());
        let currency = if is_sepa { "EUR".into() } else { self.pick(&["EUR", "CHF", "JPY", "KWD"]) };
        let (whole, decimals) =
            (self.rng.usize(..9), [("JPY", 0), ("KWD", 3)].into_iter().find(|(code, _)| *code == currency));
        let amount = format!(
            "{}{}.{}",
            self.rng.u8(1..10),
            self.digits(whole),
            self.digits(decimals.map_or(2, |found| found.1))
        );
        let mut fields = vec![
            ("amount", amount.trim_end_matches('.').to_owned()),
            ("end_to_end_id", if self.rng.u8(..5) == 0 { String::new() } else { self.id(number) }),
            ("instruction_id", self.maybe(|maker| maker.id(number))),
            ("purpose", self.maybe(|maker| maker.pick(&["SALA", "GDDS"]))),
            ("category_purpose", self.maybe(|maker| maker.pick(&["SALA", "SUPP"]))),
            ("batch_booking", self.maybe(|maker| maker.pick(&["true", "false"]))),
            ("ultimate_debtor_name", self.maybe(|maker| maker.text(70))),
            ("ultimate_creditor_name", self.maybe(|maker| maker.text(70))),
        ];

        let is_qr_bill = self.profile == "swiss" && country == "CH" && currency == "CHF" && self.rng.bool();
        let reference = if is_qr_bill {
            fields.push(("creditor_iban", with_check_digits("CH", "", &format!("31999{}", self.digits(12)))));
            "210000000003139471430009017".into()
        } else {
            self.maybe(|maker| {
                if maker.rng.bool() {
                    with_check_digits("RF", "", &maker.digits(21))
                } else {
                    maker.digits(12)
                }
            })
        };
        if (reference.is_empty() || is_qr_bill || self.profile == "iso") && self.rng.u8(..4) > 0 {
            fields.push(("remittance", self.text(140)));
        }
        if matches!(currency.as_str(), "JPY" | "KWD") && self.rng.bool() {
            payment.remove(&format!("{other}_iban"));
            payment.insert(format!("{other}_account"), self.digits(34));
        }
        let date = self.pick(&["2031-03-10", "2031-03-11"]);
        if self.debit {
            fields.extend([
                ("collection_date", date),
                ("scheme", self.scheme.into()),
                ("sequence_type", self.pick(&["FRST", "RCUR", "FNAL", "OOFF"])),
                ("mandate_id", self.id(number)),
                ("mandate_date", self.pick(&["2028-02-29", "2031-03-03"])),
                ("original_mandate_id", self.maybe(|maker| maker.id(number))),
                ("original_creditor_id", self.maybe(Self::creditor_id)),
                ("original_creditor_name", self.maybe(|maker| maker.text(70))),
                ("original_debtor_iban", self.maybe(|_| "SMNDA".into())),
            ]);
        } else {
            let may_be_instant = self.profile != "swiss" || (country == "CH" && currency == "CHF");
            let bearers: &[_] = if is_sepa { &["SLEV"] } else { &["SLEV", "SHAR", "DEBT", "CRED"] };
            fields.extend([
                ("execution_date", date),
                ("priority", self.maybe(|maker| maker.pick(&["HIGH", "NORM"]))),
                ("instant", self.maybe(|_| if may_be_instant { "true" } else { "" }.into())),
                ("charge_bearer", self.pick(bearers)),
            ]);
        }
        fields.extend([("currency", currency), ("creditor_reference", reference)]);
        payment.extend(fields.into_iter().map(|(field, value)| (field.into(), value)));
        payment.retain(|_, value| !value.is_empty());
        payment
    }

    fn payments(&mut self, count: usize) -> Vec<Payment> {
        let (side, country) = (
            if self.debit { "creditor" } else { "debtor" },
            if self.profile == "swiss" { "CH" } else { "DE" },
        );
        let mut ordering = [(); 3].map(|()| self.party(side, country));
        for party in ordering.iter_mut().filter(|_| self.debit) {
            party.insert("creditor_id".into(), with_check_digits("DE", "ZZZ", "09999999999"));
        }
        (0..count).map(|number| self.payment(number, &ordering[number % ordering.len()])).collect()
    }
}

/// An IBAN, a creditor id or an RF reference. The check digits do not cover `uncounted`.
fn with_check_digits(start: &str, uncounted: &str, rest: &str) -> String {
    let digits = format!("{rest}{start}00");
    let values = digits.chars().map(|c| c.to_digit(36).unwrap());
    let remainder =
        values.fold(0, |remainder, value| (remainder * if value < 10 { 10 } else { 100 } + value) % 97);
    format!("{start}{:02}{uncounted}{rest}", 98 - remainder)
}

fn as_csv(payments: &[Payment]) -> Vec<u8> {
    let columns: std::collections::BTreeSet<_> = payments.iter().flat_map(Payment::keys).collect();
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(&columns).unwrap();
    for payment in payments {
        csv.write_record(columns.iter().map(|&column| payment.get(column).map_or("", String::as_str)))
            .unwrap();
    }
    csv.into_inner().unwrap()
}

/// Without what a document states in place of an absent id.
fn read_back(document: &Path) -> Vec<Payment> {
    let mut reader = PainReader::open(document).unwrap();
    let (columns, mut payments) = (reader.columns(), Vec::new());
    let is_given = |cell: &str| {
        !matches!(cell, "" | "NOTPROVIDED") && place_of_instruction_id(cell.as_bytes()).is_none()
    };
    let each = |event: PainEvent| {
        if let PainEvent::Payment(payment) = event {
            let row = payment.row();
            let cells = columns.iter().zip(row.cells()).filter(|(_, cell)| is_given(cell));
            payments.push(cells.map(|(column, cell)| (column.clone(), cell.into())).collect());
        }
        Ok(())
    };
    reader.for_each(each).unwrap();
    payments
}

fn round_trip(format: Format, profile: &'static str, seed: u64) {
    let case = format!("{} under {profile}, seed {seed}", format.name());
    let debit = format.is_debit();
    let scheme = if seed.is_multiple_of(2) { "CORE" } else { "B2B" };
    let mut payments = Maker { rng: Rng::with_seed(seed), profile, debit, scheme }.payments(150);

    let folder = tempfile::tempdir().unwrap();
    let document = folder.path().join("out.xml");
    let (profile_name, created_at) = (Some(profile.into()), Some("2031-03-03T08:00:00Z".into()));
    let settings = Settings { format, profile: profile_name, created_at, ..Settings::default() };
    let resources = Resources { state_dir: Some(folder.path().join("state")), ..Resources::default() };
    let input = Input::reader("in.csv", std::io::Cursor::new(as_csv(&payments)));
    let summary = Build::new(settings).resources(resources).input(input).run(&document);
    let summary = summary.unwrap_or_else(|error| panic!("{case}: {error}"));

    schema::validate(&document, format.name(), profile);
    let verified = super::verify(&[&document], Some(profile), &Resources::default());
    let verified = verified.unwrap_or_else(|error| panic!("{case}: {error}")).remove(0);
    assert_eq!((verified.payments, verified.groups, verified.totals), (150, summary.groups, summary.totals));
    let mut read = read_back(&document);
    if debit {
        // No debit above names who bears the charges.
        read.iter_mut().for_each(|payment| drop(payment.remove("charge_bearer")));
    }
    read.sort();
    payments.sort();
    assert_eq!(read.len(), payments.len(), "{case}");
    read.iter().zip(&payments).for_each(|(read, written)| assert_eq!(read, written, "{case}"));
}

#[test]
fn random_payments_survive_every_format_and_profile() {
    use Format::{Debit02, Debit08, Transfer03, Transfer09};
    let all = [Transfer09, Transfer03, Debit08, Debit02];
    for (profile, formats) in [("sepa", &all[..]), ("dk", &all), ("iso", &all), ("swiss", &all[..2])] {
        for &format in formats {
            (0..2).for_each(|seed| round_trip(format, profile, seed));
        }
    }
}
