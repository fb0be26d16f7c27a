//! What a stored value means: the text and the kind of its cell.

use std::fmt::Write;
use std::io;

use jiff::civil::{Date, DateTime, Time, date};
use jiff::{SignedDuration, Span};

use super::scratch::TextCache;
use super::styles::Style;
use super::workbook::Workbook;
use super::xml;
use crate::input::CellKind;
use crate::input::decimal::Decimal;

/// What a spreadsheet keeps of a number, and shows. Further digits are the noise of binary fractions.
const SIGNIFICANT_DIGITS: i32 = 15;
const SECONDS_IN_A_DAY: i64 = 86_400;

/// A cell as its XML has it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Stored<'a> {
    /// The attribute `t`.
    pub kind: &'a str,
    pub style: usize,
    /// The element `v` or `is`.
    pub value: Option<&'a str>,
    pub formula: Option<&'a str>,
}

impl Workbook {
    #[inline]
    pub fn write_value(
        &self,
        cell: Stored<'_>,
        cache: &mut TextCache,
        out: &mut String,
    ) -> io::Result<CellKind> {
        let is_text = matches!(cell.kind, "str" | "inlineStr");
        let Some(value) = cell.value.filter(|value| is_text || !value.is_empty()) else {
            // A program wrote the formula, and no spreadsheet has worked it out yet.
            out.extend(cell.formula.into_iter().flat_map(|formula| ["=", formula]));
            return Ok(CellKind::Unusable);
        };
        match cell.kind {
            "s" => out.push_str(self.texts.get(value.trim_ascii().parse().map_err(xml::damaged)?, cache)?),
            "" | "n" => return Ok(self.write_number(value.trim_ascii(), cell.style, out)),
            "b" => out.push_str(if matches!(value.trim_ascii(), "0" | "false") { "false" } else { "true" }),
            "d" => match value.trim_ascii().trim_end_matches('Z').parse() {
                Ok(moment) => return Ok(write_moment(moment, out)),
                Err(_) => out.push_str(value),
            },
            _ if is_text => xml::append_unescaped(value, out),
            _ => return Ok(unusable(value, out)),
        }
        Ok(CellKind::Text)
    }

    fn write_number(&self, stored: &str, style: usize, out: &mut String) -> CellKind {
        let style = self.styles.get(style).copied().unwrap_or_default();
        if matches!(style, Style::Date | Style::Time) {
            // Ten million days are beyond any calendar, and far from any overflow.
            let days = stored.parse().ok().filter(|days| (0.0..1e7).contains(days));
            match days.map(|days: f64| (days * SECONDS_IN_A_DAY as f64).round() as i64) {
                Some(seconds @ ..SECONDS_IN_A_DAY) if style == Style::Time => {
                    let _ = write!(out, "{}", Time::midnight() + SignedDuration::from_secs(seconds));
                    return CellKind::Text;
                }
                Some(seconds) => {
                    if let Some(day) = self.day(seconds / SECONDS_IN_A_DAY) {
                        let time = Time::midnight() + SignedDuration::from_secs(seconds % SECONDS_IN_A_DAY);
                        return write_moment(day.to_datetime(time), out);
                    }
                }
                None => {}
            }
        }
        let whole_digits = if let Style::Padded(digits) = style { digits.into() } else { 1 };
        let kind = if let Style::Money(sign) = style { CellKind::Money(sign) } else { CellKind::Number };
        if whole_digits == 1 && is_clean(stored.as_bytes()) {
            out.push_str(stored);
            return kind;
        }
        let Some(number) = Decimal::parse(stored) else { return unusable(stored, out) };
        if number.magnitude() > SIGNIFICANT_DIGITS {
            number.rounded(0).write(whole_digits, out);
            return CellKind::RoundedNumber;
        }
        without_noise(number).write(whole_digits, out);
        kind
    }

    fn day(&self, serial: i64) -> Option<Date> {
        let epoch = match serial {
            _ if self.counts_from_1904 => date(1904, 1, 1),
            // Spreadsheets count a 29 February 1900, which never was.
            0 | 60 => return None,
            ..60 => date(1899, 12, 31),
            _ => date(1899, 12, 30),
        };
        epoch.checked_add(Span::new().try_days(serial).ok()?).ok()
    }
}

/// Whether a number is short, and already written as [`Decimal::write`] would write it.
fn is_clean(stored: &[u8]) -> bool {
    let point = stored.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(stored.len());
    let has_clean_fraction = match &stored[point..] {
        [] => true,
        [b'.', digits @ .., b'1'..=b'9'] => digits.len() < 4 && digits.iter().all(u8::is_ascii_digit),
        _ => false,
    };
    stored.len() <= SIGNIFICANT_DIGITS as usize
        && has_clean_fraction
        && (point == 1 || point > 1 && stored[0] != b'0')
}

/// A difference such as 1000.10 - 987.80 has noise well within 15 digits. So a number that has only zeros
/// or nines from its fifth to its eighth decimal is taken to end at the fourth.
fn without_noise(number: Decimal) -> Decimal {
    let short = number.rounded(4);
    if !short.is_zero() && number.rounded(8) == short && number.magnitude() < SIGNIFICANT_DIGITS - 4 {
        return short;
    }
    number.rounded(SIGNIFICANT_DIGITS - number.magnitude())
}

fn write_moment(moment: DateTime, out: &mut String) -> CellKind {
    let _ = match moment.time() == Time::midnight() {
        true => write!(out, "{}", moment.date()),
        false => write!(out, "{moment:.0}"),
    };
    CellKind::Date
}

fn unusable(value: &str, out: &mut String) -> CellKind {
    out.push_str(value);
    CellKind::Unusable
}
