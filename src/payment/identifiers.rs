//! The checks of ids, BICs, countries and references.

use std::sync::LazyLock;

use super::charset::is_basic;
use super::iban::country_index;
use crate::error::Flaw;

/// A set of countries, by their two capitals.
#[derive(Clone, Debug, Default)]
pub(super) struct Countries([u32; 32]);

impl Countries {
    pub fn insert(&mut self, country: [u8; 2]) {
        self.0[country_index(country) >> 5] |= 1 << (country_index(country) & 31);
    }

    #[inline]
    pub fn contains(&self, country: [u8; 2]) -> bool {
        self.0[country_index(country) >> 5] >> (country_index(country) & 31) & 1 == 1
    }
}

/// Those of ISO 3166, and Kosovo, which has banks but no code there.
pub(super) static ALL_COUNTRIES: LazyLock<Countries> = LazyLock::new(|| {
    let mut all = Countries::default();
    let is_country = |code: &str| code == "XK" || code.parse::<iso_currency::Country>().is_ok();
    let codes = (b'A'..=b'Z').flat_map(|first| (b'A'..=b'Z').map(move |second| [first, second]));
    codes.filter(|code| str::from_utf8(code).is_ok_and(is_country)).for_each(|code| all.insert(code));
    all
});

pub(super) fn is_country(code: &[u8]) -> bool {
    matches!(*code, [first @ b'A'..=b'Z', second @ b'A'..=b'Z'] if ALL_COUNTRIES.contains([first, second]))
}

/// Checks an id by which the bank will answer.
pub(super) fn check_id(id: &str, most: usize) -> Result<(), Flaw> {
    let cure =
        "change it where it is kept: an id is never converted or cut, because the bank answers with it";
    let problem = if let Some(c) = id.chars().find(|&c| !is_basic(c)) {
        format!("an id cannot hold \"{c}\", only letters a-z and A-Z, digits, spaces and / - ? : ( ) . , ' +")
    } else if id.len() > most {
        format!("this has {} characters, and at most {most} are allowed", id.len())
    } else if id.starts_with(['/', ' ']) || id.ends_with('/') || id.contains("//") {
        "an id cannot start with a space, start or end with /, or hold //".into()
    } else if is_in_scientific_notation(id) {
        return Err(digits_lost());
    } else {
        return Ok(());
    };
    Err(Flaw::new("id", problem, cure))
}

/// Whether this is how a spreadsheet saves a long number, as in `1.23457E+15`.
fn is_in_scientific_notation(id: &str) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    matches!(id.as_bytes(), [b'1'..=b'9', b'.' | b',', .., b'E', b'+', _, _])
        && id.len() > 6
        && digits(&id[2..id.len() - 4])
        && digits(&id[id.len() - 2..])
}

pub(super) fn digits_lost() -> Flaw {
    let cure = "format the column as text and enter the value again";
    Flaw::new("id", "a spreadsheet took this for a number and lost digits", cure)
}

/// Checks a BIC in capitals. The schemas of 2009 have a stricter pattern than later ones.
pub(super) fn check_bic(bic: &str, pattern_of_2009: bool) -> Result<(), Flaw> {
    let bic = bic.as_bytes();
    let problem = if !matches!(bic.len(), 8 | 11) || !bic.iter().all(u8::is_ascii_alphanumeric) {
        "a BIC has 8 or 11 letters and digits"
    } else if !is_country(&bic[4..6]) {
        "the fifth and sixth characters of a BIC name a country"
    } else if pattern_of_2009
        && (!bic[..4].iter().all(u8::is_ascii_alphabetic) || bic[6] < b'2' || bic[7] == b'O')
    {
        "the schema of this older format does not take this BIC"
    } else {
        return Ok(());
    };
    Err(Flaw::new("bic", problem, "correct it, or leave it empty where the IBAN is enough"))
}

/// The check of ISO 7064 over `rest` and then `start`, with A as 10. Other characters do not count.
#[inline]
pub(super) fn passes_mod_97(start: &[u8], rest: &[u8]) -> bool {
    let add = |sum: u64, byte: &u8| {
        let sum = match byte {
            b'0'..=b'9' => sum * 10 + u64::from(byte - b'0'),
            b'A'..=b'Z' => sum * 100 + u64::from(byte - b'A' + 10),
            _ => sum,
        };
        if sum < 1 << 56 { sum } else { sum % 97 }
    };
    let check_digits =
        matches!(start[2..], [b'0', b'2'..=b'9'] | [b'1'..=b'8', b'0'..=b'9'] | [b'9', b'0'..=b'8']);
    check_digits && start.iter().fold(rest.iter().fold(0, add), add) % 97 == 1
}

/// Checks a SEPA creditor identifier in capitals.
pub(super) fn check_creditor_id(id: &str) -> Result<(), Flaw> {
    let bytes = id.as_bytes();
    let well_formed = (8..=35).contains(&id.len())
        && id.chars().all(is_basic)
        && is_country(&bytes[..2])
        && bytes[2..4].iter().all(u8::is_ascii_digit)
        && bytes[4..7].iter().all(u8::is_ascii_alphanumeric);
    let problem = match well_formed {
        true if passes_mod_97(&bytes[..4], &bytes[7..]) => return Ok(()),
        true => "the creditor id's check digits do not fit, so a character is mistyped",
        false => "a creditor id looks like DE98ZZZ09999999999",
    };
    Err(Flaw::new("creditor_id", problem, "compare it with the letter that assigned it"))
}

/// Whether a reference claims to be one of ISO 11649.
pub(crate) fn is_rf_reference(reference: &[u8]) -> bool {
    matches!(reference, [b'R', b'F', b'0'..=b'9', b'0'..=b'9', ..])
}

pub(super) fn check_rf_reference(reference: &str) -> Result<(), Flaw> {
    let well_formed =
        (5..=25).contains(&reference.len()) && reference.bytes().all(|b| b.is_ascii_alphanumeric());
    let problem = match well_formed {
        true if passes_mod_97(&reference.as_bytes()[..4], &reference.as_bytes()[4..]) => return Ok(()),
        true => "the RF reference's check digits do not fit, so a character is mistyped",
        false => "an RF reference has 1 to 21 letters or digits after its check digits",
    };
    Err(Flaw::new("reference", problem, "compare it with the invoice"))
}

/// Whether this is the reference of a Swiss QR bill, with the right check digit.
pub(super) fn is_qr_reference(reference: &[u8]) -> bool {
    let carry =
        |carry: u8, digit: &u8| [0, 9, 4, 6, 8, 2, 7, 1, 3, 5][usize::from(carry + digit - b'0') % 10];
    reference.len() == 27
        && reference.iter().all(u8::is_ascii_digit)
        && (10 - reference[..26].iter().fold(0, carry)) % 10 == reference[26] - b'0'
}

pub(super) const MADE_UP_PREFIX: &[u8; 8] = b"PAYSORT-";

/// The `InstrId` of a payment that has no id of its own, from its place in the job's output.
#[inline]
pub(crate) fn made_up_instruction_id(place: u32) -> [u8; 18] {
    let mut id = *b"PAYSORT-0000000000";
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(place).as_bytes();
    id[18 - digits.len()..].copy_from_slice(digits);
    id
}

/// The inverse of [`made_up_instruction_id`].
pub(crate) fn place_of_instruction_id(id: &[u8]) -> Option<u32> {
    let digits = id.strip_prefix(MADE_UP_PREFIX).filter(|digits| digits.len() == 10 && digits[0] != b'+')?;
    str::from_utf8(digits).ok()?.parse().ok()
}
