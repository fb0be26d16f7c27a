//! Numbers as people write them, and money as documents state it.

use std::fmt;

use iso_currency::Currency;

use crate::error::Flaw;

/// An exact number: `digits` / 10^`decimals`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Decimal {
    pub digits: u128,
    pub decimals: u32,
}

impl Decimal {
    /// The number in units of 10^-`decimals`, if that takes no rounding.
    #[inline]
    pub fn scaled(self, decimals: u32) -> Option<u128> {
        match decimals.checked_sub(self.decimals) {
            Some(0) => Some(self.digits),
            Some(more) => self.digits.checked_mul(10u128.pow(more)),
            None => {
                let unit = 10u128.checked_pow(self.decimals - decimals)?;
                self.digits.is_multiple_of(unit).then(|| self.digits / unit)
            }
        }
    }
}

/// How a column writes its numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct NumberStyle {
    /// The decimal mark, if a flag or any cell tells.
    pub mark: Option<u8>,
    /// Whether nothing speaks against `mark`, so that it may decide what `1,234` means.
    certain: bool,
}

impl NumberStyle {
    pub const POINT: Self = Self { mark: Some(b'.'), certain: true };

    /// The style that `--decimal` states, or else the one that most cells prove.
    pub fn settle<'a>(stated: Option<char>, cells: impl Iterator<Item = &'a str>) -> Self {
        if let Some(mark) = stated {
            return Self { mark: Some(mark as u8), certain: true };
        }
        let (mut points, mut commas) = (0, 0);
        for number in cells.map(|cell| split_sign(cell).0) {
            match (read_with(number, b'.'), read_with(number, b',')) {
                (Some(_), None) => points += 1,
                (None, Some(_)) => commas += 1,
                _ => {}
            }
        }
        let mark = (points + commas > 0).then_some(if commas > points { b',' } else { b'.' });
        Self { mark, certain: (points == 0) != (commas == 0) }
    }

    /// The same style, but refusing what can be read in two ways.
    pub fn doubted(self) -> Self {
        Self { certain: false, ..self }
    }

    /// Reads a number that has no sign of any kind.
    pub fn read(self, text: &str) -> Result<Decimal, Flaw> {
        let mark = self.mark.unwrap_or(b'.');
        let number = read_with(text, mark);
        if let (Some(number), true) = (number, self.certain) {
            return Ok(number);
        }
        match (number, read_with(text, if mark == b'.' { b',' } else { b'.' })) {
            (Some(one), Some(other)) if one != other => Err(Flaw::new(
                "ambiguous_number",
                "the mark may set off thousands or decimals, and the column does not settle which",
                "name the decimal mark with --decimal . or --decimal ,",
            )),
            (Some(number), _) => Ok(number),
            (None, Some(number)) if self.mark.is_none() => Ok(number),
            (None, Some(_)) => Err(Flaw::new(
                "amount",
                format!("this does not fit the column's decimal mark, \"{}\"", char::from(mark)),
                "write the whole column in one style, or name the mark with --decimal",
            )),
            (None, None) => Err(Flaw::new("amount", "this is not a number", "write it like 1234.56")),
        }
    }

    /// Reads an amount, and the currency code or symbol beside it, if any.
    pub fn read_amount(self, text: &str) -> Result<(Decimal, &str), Flaw> {
        let (number, sign) = split_sign(text);
        let negative =
            || number.contains(|c: char| c.is_ascii_digit()) && number.contains(['-', '\u{2212}', '(']);
        self.read(number).map(|number| (number, sign)).map_err(|flaw| match negative() {
            true => Flaw::new("amount", "a payment cannot be negative", "take the row out, or net it off"),
            false => flaw,
        })
    }
}

/// Parts a number from the currency before or after it, and from the dash in `12,-`.
fn split_sign(text: &str) -> (&str, &str) {
    let is_digit = |c: char| c.is_ascii_digit();
    if (text.starts_with(is_digit) && text.ends_with(is_digit)) || !text.contains(is_digit) {
        return (text, "");
    }
    let of_sign = |c: char| c.is_alphabetic() || SYMBOLS.contains(c);
    let (after, before) = (text.trim_start_matches(of_sign), text.trim_end_matches(of_sign));
    let (number, sign) = match (&text[..text.len() - after.len()], &text[before.len()..]) {
        ("Fr" | "SFr", _) => (after.strip_prefix('.').unwrap_or(after), "CHF"),
        (sign, _) if is_currency_sign(sign) => (after, sign),
        (_, sign) if is_currency_sign(sign) => (before, sign),
        _ => (text, ""),
    };
    let number = number.trim();
    let whole = [",-", ".-", ",--", ".--", ",–", ".–"].iter().find_map(|dash| number.strip_suffix(dash));
    let number = whole.unwrap_or(number);
    (number.strip_prefix('+').unwrap_or(number), sign)
}

/// Reads digits in groups of three, or in no groups, with decimals after `mark`.
fn read_with(text: &str, mark: u8) -> Option<Decimal> {
    if text.as_bytes().first()?.is_ascii_alphabetic() {
        return None;
    }
    let at = text.bytes().position(|byte| byte == mark);
    let (whole, fraction) = at.map_or((text, ""), |at| (&text[..at], &text[at + 1..]));
    if text.ends_with(char::from(mark)) {
        return None;
    }
    let (mut digits, mut in_group, mut separator) = (0u128, 0, None);
    let push = |digits: u128, c: char| digits.checked_mul(10)?.checked_add(c.to_digit(10)?.into());
    for c in whole.chars() {
        if matches!(c, '.' | ',' | ' ' | '\'' | '’' | '\u{A0}' | '\u{202F}' | '\u{2009}') {
            let fits = match separator.replace(c) {
                None => (1..=3).contains(&in_group) && !whole.starts_with('0'),
                Some(earlier) => earlier == c && in_group == 3,
            };
            in_group = fits.then_some(0)?;
        } else {
            (digits, in_group) = (push(digits, c)?, in_group + 1);
        }
    }
    if separator.is_some() && in_group != 3 {
        return None;
    }
    let fraction = fraction.trim_end_matches('0');
    Some(Decimal { digits: fraction.chars().try_fold(digits, push)?, decimals: fraction.len() as u32 })
}

const SYMBOLS: &str = "€$£¥";

/// The code or the symbol that a word stands for, in any letter case.
pub(super) fn currency_sign(word: &str) -> Option<String> {
    match word.to_ascii_uppercase() {
        word if matches!(word.as_str(), "EURO" | "EUROS") => Some("EUR".into()),
        word => is_currency_sign(&word).then_some(word),
    }
}

/// Whether two codes or symbols can mean one currency.
pub(super) fn signs_agree(one: &str, other: &str) -> bool {
    let fits = |sign, code: &str| code.as_bytes().try_into().is_ok_and(|code| sign_fits(sign, code));
    one == other || fits(one, other) || fits(other, one)
}

fn is_currency_sign(sign: &str) -> bool {
    (sign.chars().count() == 1 && SYMBOLS.contains(sign)) || Currency::from_code(sign).is_some()
}

/// Whether a code or a symbol beside an amount can mean this currency.
pub(crate) fn sign_fits(sign: &str, currency: [u8; 3]) -> bool {
    let by_symbol = |currency: Currency| {
        let symbol = currency.symbol().symbol;
        symbol.trim_end_matches('.') == sign || (SYMBOLS.contains(sign) && symbol.contains(sign))
    };
    sign.as_bytes() == currency
        || (sign, &currency) == ("€", b"EUR")
        || known(currency).is_some_and(by_symbol)
}

fn known(code: [u8; 3]) -> Option<Currency> {
    Currency::from_code(str::from_utf8(&code).ok()?)
}

/// The decimals of a currency in which one can pay today.
#[inline(always)]
pub(crate) fn currency_decimals(code: [u8; 3]) -> Option<u8> {
    if code == *b"EUR" { Some(2) } else { look_up_decimals(code) }
}

fn look_up_decimals(code: [u8; 3]) -> Option<u8> {
    Some(known(code).filter(|currency| currency.is_superseded().is_none())?.exponent()? as u8)
}

/// An amount as a document states it: `units` / 10^`decimals`, with every decimal written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Money {
    pub units: u128,
    pub decimals: u8,
}

impl Money {
    /// No currency has more decimals.
    pub const MAX_DECIMALS: u8 = 4;
    /// The schemas allow 18 digits.
    pub const MAX_UNITS: u64 = 999_999_999_999_999_999;

    /// The sum, with the decimals of the finer of the two.
    #[inline]
    pub fn plus(self, other: Self) -> Self {
        let decimals = self.decimals.max(other.decimals);
        Self { units: self.in_units_of(decimals) + other.in_units_of(decimals), decimals }
    }

    /// The amount in units of 10^-`decimals`, which must be as fine as its own.
    #[inline]
    pub fn in_units_of(self, decimals: u8) -> u128 {
        self.units * [1, 10, 100, 1_000, 10_000][usize::from(decimals - self.decimals)]
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (one, width) = (10u128.pow(self.decimals.into()), usize::from(self.decimals));
        match width {
            0 => write!(f, "{}", self.units),
            _ => write!(f, "{}.{:0width$}", self.units / one, self.units % one),
        }
    }
}
