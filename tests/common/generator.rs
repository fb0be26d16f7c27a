//! Seeded, made-up transfers. The benchmark includes this file too, so its figures depend on these bytes.

use std::io::{self, Write};
use std::ops::Range;

/// A time shortly before the payments' dates, which are 10 to 14 March 2031.
pub const CREATED_AT: &str = "2031-03-03T08:00:00Z";

/// The names of a [`Transfer`]'s cells.
pub const COLUMNS: [&str; 11] = [
    "end_to_end_id",
    "debtor_name",
    "debtor_iban",
    "debtor_bic",
    "execution_date",
    "currency",
    "amount",
    "creditor_name",
    "creditor_iban",
    "creditor_bic",
    "remittance",
];

/// One row.
pub type Transfer = [String; COLUMNS.len()];

/// How the rows fall into groups, and how they are spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// 10,000 groups of about one size: 2,000 accounts on five days.
    Even,
    /// One group holds 80% of the rows.
    Hot,
    /// One group holds every row.
    Single,
    /// About one row in each group.
    Tiny,
    /// Like `Even`, with quotes, accents and CRLF.
    Messy,
}

/// Writes the header and [`transfers`].
pub fn write_csv(out: impl Write, shape: Shape, rows: Range<u64>, seed: u64) -> io::Result<()> {
    let line_end = if shape == Shape::Messy { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
    let mut out = csv::WriterBuilder::new().terminator(line_end).from_writer(out);
    out.write_record(COLUMNS)?;
    transfers(shape, rows, seed).try_for_each(|row| out.write_record(row))?;
    out.flush()
}

/// A transfer for each number in `rows`. The id follows from the number: separate ranges share none.
pub fn transfers(shape: Shape, rows: Range<u64>, seed: u64) -> impl Iterator<Item = Transfer> {
    let mut random = SplitMix(seed);
    let count = rows.end - rows.start;
    rows.map(move |row| {
        let (account, day) = match shape {
            Shape::Single => (7, 0),
            Shape::Hot if random.below(10) < 8 => (7, 0),
            Shape::Tiny => (random.below(count * 4), random.below(5)),
            _ => (random.below(2000), random.below(5)),
        };
        let (creditor_iban, creditor_bic) = creditor_account(&mut random);
        let creditor_name = creditor_name(&mut random, shape);
        let (debtor_iban, debtor_name) = debtor(account);
        let cents = 1 + random.below(500_000);
        [
            format!("E2E-{:012}", (row * 7_919 + 104_729) % 999_999_999_989),
            debtor_name,
            debtor_iban,
            "COBADEFFXXX".to_owned(),
            date(day),
            "EUR".to_owned(),
            format!("{}.{:02}", cents / 100, cents % 100),
            creditor_name,
            creditor_iban,
            creditor_bic.to_owned(),
            format!("Invoice {} customer {}", random.below(100_000_000), random.below(1_000_000)),
        ]
    })
}

/// The IBAN and name of an ordering party.
pub fn debtor(number: u64) -> (String, String) {
    (iban("DE", &format!("37040044{number:010}")), format!("Company {number} GmbH"))
}

/// One of the five execution dates, from 0.
pub fn date(day: u64) -> String {
    format!("2031-03-{}", 10 + day)
}

/// The IBAN of a national account number, with its check digits.
pub fn iban(country: &str, account: &str) -> String {
    let rest = account.bytes().chain(country.bytes()).chain(*b"00").fold(0, |rest, byte| match byte {
        b'0'..=b'9' => (rest * 10 + u32::from(byte - b'0')) % 97,
        _ => (rest * 100 + u32::from(byte - b'A') + 10) % 97,
    });
    format!("{country}{:02}{account}", 98 - rest)
}

fn creditor_account(random: &mut SplitMix) -> (String, &'static str) {
    match random.below(3) {
        0 => (iban("DE", &format!("50010517{:010}", random.below(10_000_000_000))), "INGDDEFFXXX"),
        1 => (iban("NL", &format!("RABO{:010}", random.below(10_000_000_000))), "RABONL2U"),
        _ => (iban("AT", &format!("19043{:011}", random.below(100_000_000_000))), "BKAUATWW"),
    }
}

#[rustfmt::skip]
const FIRST_NAMES: &[&str] = &[
    "Anna", "Jonas", "Marie", "Pieter", "Sofia", "Lukas", "Elena", "Tomas", "Ingrid", "Marco", "Charlotte",
    "Maximilian",
];
#[rustfmt::skip]
const LAST_NAMES: &[&str] = &[
    "Weber", "de Vries", "Rossi", "Novak", "Lindqvist", "Dubois", "Schneider", "Kowalski", "Fernandez",
    "van der Berg",
];
const ACCENTED_NAMES: &[&str] = &["Müller", "Lefèvre", "Nuñez", "Dvořák", "Sørensen", "Wałęsa"];

fn creditor_name(random: &mut SplitMix, shape: Shape) -> String {
    let (first, last) = (random.pick(FIRST_NAMES), random.pick(LAST_NAMES));
    match (shape, random.below(10)) {
        (Shape::Messy, 0..=2) => format!("{first} {}", random.pick(ACCENTED_NAMES)),
        (Shape::Messy, 3..=5) => format!("{last}, {first}"),
        _ => format!("{first} {last}"),
    }
}

/// SplitMix64, written out so that no update of a crate can change the benchmark's input.
struct SplitMix(u64);

impl SplitMix {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mut mixed = self.0;
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        (mixed ^ (mixed >> 31)) % bound
    }

    fn pick(&mut self, names: &[&'static str]) -> &'static str {
        names[self.below(names.len() as u64) as usize]
    }
}
