//! Dates as people write them.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::error::Flaw;

/// A date as one number that sorts like it: year, month and day in 15, 4 and 5 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Day(pub(super) u32);

impl Day {
    /// What German online banking reads as "as soon as possible".
    pub const AS_SOON_AS_POSSIBLE: Self = Self::new(1999, 1, 1);
    pub(super) const YEARS: std::ops::RangeInclusive<u32> = 1900..=2999;

    pub(super) const fn new(year: u32, month: u32, day: u32) -> Self {
        Self(year << 9 | month << 5 | day)
    }

    /// `None` for numbers that are no date, such as the 31st of April.
    #[inline]
    pub(super) fn date(self) -> Option<Date> {
        Date::new((self.0 >> 9) as i16, (self.0 >> 5 & 15) as i8, (self.0 & 31) as i8).ok()
    }

    /// Days since 1970-01-01.
    #[inline]
    pub fn number(self) -> i32 {
        // With years that start in March, a leap day is the last of its year.
        let (year, month, day) = (self.0 >> 9, self.0 >> 5 & 15, self.0 & 31);
        let (year, month) = if month <= 2 { (year.saturating_sub(1), month + 9) } else { (year, month - 3) };
        (year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day) as i32 - 719_469
    }

    /// `YYYY-MM-DD`.
    #[inline]
    pub fn text(self) -> [u8; 10] {
        let pair = |number: u32| [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8];
        let year = self.0 >> 9;
        let ([a, b], [c, d]) = (pair(year / 100), pair(year % 100));
        let ([e, f], [g, h]) = (pair(self.0 >> 5 & 15), pair(self.0 & 31));
        [a, b, c, d, b'-', e, f, b'-', g, h]
    }
}

impl From<Date> for Day {
    fn from(date: Date) -> Self {
        Self::new(date.year().max(0) as u32, date.month() as u32, date.day() as u32)
    }
}

/// Which comes first in a date that ends with its year.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Order {
    /// No cell tells. Dots then mean that the day is first, as they do wherever they are used.
    #[default]
    Unknown,
    DayFirst,
    MonthFirst,
    /// Some cells prove one order and some the other.
    Mixed,
}

/// How a column writes its dates.
#[derive(Clone, Debug, Default)]
pub(super) struct DateStyle {
    pub format: Option<String>,
    pub order: Order,
}

/// All that a cell says about a point in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Moment {
    pub date: Date,
    pub time: Time,
    pub offset: Option<Offset>,
}

const WITH_MONTH_NAME: [&str; 6] =
    ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%d. %B %Y"];

impl DateStyle {
    /// The style that `--date-format` states, or else the one that the cells prove.
    pub fn settle<'a>(format: Option<&str>, cells: impl Iterator<Item = &'a str>) -> Self {
        let (mut day_first, mut month_first) = (false, false);
        for ([first, second, _], ..) in cells.filter_map(numbers).filter(|parts| parts.0[0].len() <= 2) {
            let [first, second] = [first, second].map(|part| part.parse().unwrap_or(0u8));
            day_first |= (13..=31).contains(&first) && second <= 12;
            month_first |= (13..=31).contains(&second) && first <= 12;
        }
        let order = match (day_first, month_first) {
            (false, false) => Order::Unknown,
            (true, false) => Order::DayFirst,
            (false, true) => Order::MonthFirst,
            (true, true) => Order::Mixed,
        };
        Self { format: format.map(String::from), order }
    }

    pub fn read(&self, text: &str) -> Result<Moment, Flaw> {
        let moment = match &self.format {
            Some(format) => read_stated(format, text)?,
            None => read_iso(text).map_or_else(|| self.read_usual(text), Ok)?,
        };
        match Day::YEARS.contains(&(moment.date.year() as u32)) {
            true => Ok(moment),
            false => Err(Flaw::new("date", "this year cannot be meant", "write it with four digits")),
        }
    }

    pub(super) fn read_usual(&self, text: &str) -> Result<Moment, Flaw> {
        let Some(([first, second, third], separator, rest)) = numbers(text) else {
            let formats = if text.len() == 8 { &["%Y%m%d"][..] } else { &WITH_MONTH_NAME };
            return formats.iter().find_map(|format| by_format(format, text)).ok_or_else(no_date);
        };
        let number = |part: &str| part.parse::<i16>().map_err(|_| no_date());
        let (a, b, c) = (number(first)?, number(second)?, number(third)?);
        let (year, month, day) = match (first.len(), third.len()) {
            (4, ..=2) => (a, b, c),
            (..=2, 4) => {
                self.day_first(a, b, separator).map(|yes| if yes { (c, b, a) } else { (c, a, b) })?
            }
            (..=2, 2) if self.order == Order::MonthFirst => (2000 + c, a, b),
            (..=2, 2) if separator == '.' && self.order != Order::Mixed => (2000 + c, b, a),
            (..=2, 2) => return Err(ambiguous("with two digits, the year may be first or last", "%y")),
            _ => return Err(no_date()),
        };
        let date = Date::new(year, month.min(99) as i8, day.min(99) as i8).map_err(|_| {
            let cure = "correct it, and keep day and month in one order in the whole column";
            Flaw::new("date", format!("there is no day {day} in month {month} of {year}"), cure)
        })?;
        with_time(date, rest).ok_or_else(no_date)
    }

    fn day_first(&self, first: i16, second: i16, separator: char) -> Result<bool, Flaw> {
        match self.order {
            Order::DayFirst => Ok(true),
            Order::MonthFirst => Ok(false),
            Order::Unknown if separator == '.' || first > 12 || first == second => Ok(true),
            Order::Unknown if second > 12 => Ok(false),
            Order::Unknown => Err(ambiguous("the day or the month may be first", "%Y")),
            Order::Mixed => Err(ambiguous("this column has dates of both day first and month first", "%Y")),
        }
    }
}

/// The fast path for what machines write: `2031-03-10`, with `T08:00:00` and more or without.
pub(super) fn read_iso(text: &str) -> Option<Moment> {
    let fits = match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _] => true,
        [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _, rest @ ..] => {
            let digits = |fraction: &[u8]| fraction.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let zone = rest.strip_prefix(b".").map_or(rest, |fraction| &fraction[digits(fraction)..]);
            matches!(zone, [] | [b'Z'] | [b'+' | b'-', _, _, b':', _, _])
        }
        _ => false,
    };
    let pieces = fits.then(|| Pieces::parse(text).ok())??;
    Some(Moment {
        date: pieces.date(),
        time: pieces.time().unwrap_or_default(),
        offset: pieces.to_numeric_offset(),
    })
}

/// Reads by `--date-format`. A date that starts with its year is understood beside any other format.
fn read_stated(format: &str, text: &str) -> Result<Moment, Flaw> {
    let year_first = !format.starts_with("%Y") && numbers(text).is_some_and(|parts| parts.0[0].len() == 4);
    let with_time_of_day = || {
        let (parts, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        with_time(parts.to_date().ok()?, text.get(length..)?)
    };
    by_format(format, text)
        .or_else(with_time_of_day)
        .or_else(|| year_first.then(|| DateStyle::default().read_usual(text).ok())?)
        .ok_or_else(|| {
            Flaw::new("date", format!("this is no date like {format}"), "correct it or --date-format")
        })
}

fn by_format(format: &str, text: &str) -> Option<Moment> {
    let parts = BrokenDownTime::parse(format, text).ok()?;
    let time = parts.to_time().unwrap_or_default();
    Some(Moment { date: parts.to_date().ok()?, time, offset: parts.offset() })
}

/// The three numbers of a date, what is between them, and what follows.
fn numbers(text: &str) -> Option<([&str; 3], char, &str)> {
    fn digits(text: &str) -> Option<(&str, &str)> {
        let length = text.bytes().take_while(u8::is_ascii_digit).count();
        (1..=4).contains(&length).then(|| text.split_at(length))
    }
    let (first, rest) = digits(text)?;
    let separator = rest.chars().next().filter(|c| matches!(c, '-' | '.' | '/'))?;
    let (second, rest) = digits(rest[1..].trim_start())?;
    let (third, rest) = digits(rest.strip_prefix(separator)?.trim_start())?;
    Some(([first, second, third], separator, rest))
}

/// Adds the time of day and the offset that may follow a date.
fn with_time(date: Date, rest: &str) -> Option<Moment> {
    let rest = rest.trim_start_matches(['T', 't', ' ', ',']);
    let (clock, zone) = rest.split_at(rest.find(['Z', 'z', 'U', '+', '-']).unwrap_or(rest.len()));
    let offset = match zone {
        "" => None,
        "Z" | "z" | "UTC" => Some(Offset::UTC),
        _ => ["%:z", "%z", "%:::z"]
            .iter()
            .find_map(|format| BrokenDownTime::parse(format, zone).ok())?
            .offset(),
    };
    let time = match clock.trim_end() {
        "" => Time::midnight(),
        clock => clock.parse().ok().filter(|_| clock.contains(':')).or_else(|| {
            let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
            formats.iter().find_map(|format| Time::strptime(format, clock).ok())
        })?,
    };
    Some(Moment { date, time, offset })
}

fn no_date() -> Flaw {
    Flaw::new("date", "this is not a date", "write it like 2031-03-10, or name its style with --date-format")
}

fn ambiguous(problem: &'static str, year: &str) -> Flaw {
    let cure = format!("name the style, as in --date-format %d/%m/{year} or --date-format %m/%d/{year}");
    Flaw::new("ambiguous_date", problem, cure)
}
