//! What an element may hold, in the spellings of XML Schema.

use super::walker::{SPACES, is_blank};
use crate::error::Flaw;
use crate::payment::Money;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    /// Its children, in order.
    Sequence,
    /// One of its children.
    Choice,
    /// Not looked into.
    Any,
    /// From one to so many characters.
    Text(usize),
    /// One of these words, which are joined by commas.
    Word(&'static str),
    /// A decimal with a currency.
    Amount,
    Decimal,
    Count,
    Date,
    Time,
    Flag,
}

impl Content {
    #[inline]
    pub fn has_children(self) -> bool {
        matches!(self, Self::Sequence | Self::Choice)
    }

    /// The value in its plainest spelling.
    #[inline]
    pub fn read(self, text: &str) -> Result<&str, Flaw> {
        if is_blank(text) {
            return Err(Flaw::new("blank", "the element is empty", "give it a value, or leave it out"));
        }
        let trimmed = || text.trim_matches(SPACES);
        let (value, what) = match self {
            Self::Text(most) if text.len() > most && text.chars().count() > most => {
                let problem =
                    format!("this has {} characters, and at most {most} are allowed", text.chars().count());
                return Err(Flaw::new("length", problem, "shorten it"));
            }
            Self::Text(_) | Self::Sequence | Self::Choice | Self::Any => return Ok(text),
            Self::Word(words) if words.split(',').any(|word| word == text) => return Ok(text),
            Self::Word(words) => {
                let cure = format!("write {}", words.trim_end_matches(',').replace(',', " or "));
                return Err(Flaw::new("value", "the standard has no such code here", cure));
            }
            Self::Amount | Self::Decimal => {
                let number = Some(trimmed()).filter(|number| decimal(number).is_some());
                (number, "a number like 1234.56, of at most 18 digits and 4 decimals")
            }
            Self::Count => (count(text).map(|_| text), "a count of at most 15 digits"),
            Self::Date => (date(trimmed()), "a date like 2031-03-10"),
            Self::Time => (time(trimmed()), "a time like 2031-03-10T09:30:00"),
            Self::Flag => match trimmed() {
                "true" | "1" => return Ok("true"),
                "false" | "0" => return Ok("false"),
                _ => (None, "true or false"),
            },
        };
        value.ok_or_else(|| Flaw::new("value", "the standard does not allow this", format!("write {what}")))
    }
}

pub(crate) fn count(text: &str) -> Option<u64> {
    (text.len() <= 15 && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

/// An amount or a sum, with the decimals that are written, less any zeros past those that money has.
#[inline]
pub(crate) fn decimal(text: &str) -> Option<Money> {
    let bytes = text.strip_prefix('+').unwrap_or(text).as_bytes();
    let (whole, fraction) = match bytes.iter().position(|&byte| byte == b'.') {
        Some(point) => (&bytes[..point], &bytes[point + 1..]),
        None => (bytes, &[][..]),
    };
    let (fraction, beyond) = fraction.split_at(fraction.len().min(Money::MAX_DECIMALS.into()));
    if whole.len() + fraction.len() == 0 || beyond.iter().any(|&byte| byte != b'0') {
        return None;
    }
    let units = whole.iter().chain(fraction).try_fold(0u128, |units, byte| {
        (byte.is_ascii_digit() && units < 1 << 100).then(|| units * 10 + u128::from(byte - b'0'))
    })?;
    // The schemas do not count zeros at the end of the fraction among their 18 digits.
    let zeros = fraction.iter().rev().take_while(|&&byte| byte == b'0').count() as u32;
    (units < (u128::from(Money::MAX_UNITS) + 1) * 10u128.pow(zeros))
        .then_some(Money { units, decimals: fraction.len() as u8 })
}

/// The day, without the zone that may follow it.
fn date(text: &str) -> Option<&str> {
    let (day, zone) = text.split_at_checked(10)?;
    (is_day(day) && is_zone(zone)).then_some(day)
}

fn time(text: &str) -> Option<&str> {
    let (day, rest) = text.split_at_checked(10)?;
    let (clock, mut zone) = rest.split_at_checked(9)?;
    if let Some(fraction) =
        zone.strip_prefix('.').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    {
        zone = fraction.trim_start_matches(|c: char| c.is_ascii_digit());
    }
    let is_clock =
        fits(clock, "T00:00:00") && &clock[1..3] < "24" && &clock[4..6] < "60" && &clock[7..] < "60";
    (is_day(day) && is_clock && is_zone(zone)).then_some(text)
}

fn is_day(day: &str) -> bool {
    fits(day, "0000-00-00") && day.parse::<jiff::civil::Date>().is_ok()
}

fn is_zone(zone: &str) -> bool {
    let is_offset = |offset: &str| fits(offset, "00:00") && offset <= "14:00" && &offset[3..] < "60";
    matches!(zone, "" | "Z") || zone.strip_prefix(['+', '-']).is_some_and(is_offset)
}

/// Whether `text` is like `pattern`, in which 0 stands for any digit.
fn fits(text: &str, pattern: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| byte == wanted || (wanted == b'0' && byte.is_ascii_digit());
    text.len() == pattern.len() && text.bytes().zip(pattern.bytes()).all(fits)
}
