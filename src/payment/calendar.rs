//! Which days a bank takes payments for.

use jiff::ToSpan;
use jiff::civil::{Date, Weekday};

use super::Day;
use super::profile::Dates;
use crate::error::Flaw;

/// What a bank makes of a requested date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Verdict {
    /// Past, too soon or too far ahead.
    pub refused: bool,
    pub closed: bool,
    /// Further ahead than a debit may be sent.
    pub early: bool,
}

/// The date rules of one job.
pub(super) struct Calendar {
    dates: Dates,
    debit: bool,
    today: Date,
    earliest: Date,
    /// The verdict for each [`Day`] of the coming years, from today on.
    verdicts: Vec<Verdict>,
    first: Day,
}

impl Calendar {
    const TABLED_DAYS: u32 = 8 << 9;

    pub fn new(dates: &Dates, debit: bool, today: Date) -> Self {
        let first = Day::from(today);
        let mut calendar =
            Self { dates: dates.clone(), debit, today, earliest: today, verdicts: vec![], first };
        if debit {
            // A closed day after the last day of notice will do: the bank moves it on.
            let last_notice = (1..dates.debit_lead_days).fold(today, |day, _| calendar.open_day_after(day));
            calendar.earliest = last_notice.saturating_add(1.day());
        }
        calendar.verdicts =
            (0..Self::TABLED_DAYS).map(|ahead| calendar.judge(Day(first.0 + ahead))).collect();
        calendar
    }

    #[inline]
    pub fn verdict(&self, day: Day) -> Verdict {
        self.tabled(day).unwrap_or_else(|| self.judge(day))
    }

    /// The verdict for a day of the coming years.
    #[inline]
    pub fn tabled(&self, day: Day) -> Option<Verdict> {
        self.verdicts.get(day.0.wrapping_sub(self.first.0) as usize).copied()
    }

    fn judge(&self, day: Day) -> Verdict {
        if day == Day::AS_SOON_AS_POSSIBLE && self.dates.as_soon_as_possible && !self.debit {
            return Verdict::default();
        }
        let Some(date) = day.date() else { return Verdict { refused: true, ..Verdict::default() } };
        let ahead = date.duration_since(self.today).as_hours() / 24;
        Verdict {
            refused: date < self.earliest
                || self.dates.max_days_ahead.is_some_and(|most| ahead > most.into()),
            closed: self.is_closed(date),
            early: self.debit && self.dates.debit_horizon_days.is_some_and(|most| ahead > most.into()),
        }
    }

    /// Why a day is refused.
    pub fn refusal(&self, day: Day) -> Flaw {
        let cure = format!("the next day that the bank takes is {}", self.next());
        match day {
            _ if day < self.first => {
                Flaw::new("past_date", format!("this is before today, {}", self.today), cure)
            }
            _ if day < self.earliest.into() => Flaw::new("past_date", "this is too soon for a debit", cure),
            _ => Flaw::new("date", "this is further ahead than the profile allows", "send the payment later"),
        }
    }

    /// What `next` means: the first open day after today that leaves a debit its notice.
    pub fn next(&self) -> Date {
        if !self.debit {
            return self.open_day_after(self.today);
        }
        let handed_in = if self.is_closed(self.today) { self.open_day_after(self.today) } else { self.today };
        (0..self.dates.debit_lead_days.max(1)).fold(handed_in, |day, _| self.open_day_after(day))
    }

    fn open_day_after(&self, day: Date) -> Date {
        day.series(1.day()).skip(1).find(|&day| !self.is_closed(day)).unwrap_or(day)
    }

    fn is_closed(&self, date: Date) -> bool {
        matches!(date.weekday(), Weekday::Saturday | Weekday::Sunday)
            || self.dates.holidays.contains(&date)
            || (self.dates.target_holidays && is_target_holiday(date))
    }
}

fn is_target_holiday(date: Date) -> bool {
    match (date.month(), date.day()) {
        (1 | 5, 1) | (12, 25 | 26) => true,
        (month @ (3 | 4), day) => {
            let day_of_march = i32::from(day) + 31 * i32::from(month - 3);
            matches!(day_of_march - easter_in_march(date.year().into()), -2 | 1)
        }
        _ => false,
    }
}

/// Easter Sunday as a day of March, so that 32 is 1 April, by Lichtenberg's form of Gauss's rule.
fn easter_in_march(year: i32) -> i32 {
    let century = year / 100;
    let moon_shift = 15 + (3 * century + 3) / 4 - (8 * century + 13) / 25;
    let sun_shift = 2 - (3 * century + 3) / 4;
    let seed = (19 * (year % 19) + moon_shift) % 30;
    let full_moon = 21 + seed - (seed + year % 19 / 11) / 29;
    let first_sunday = 7 - (year + year / 4 + sun_shift) % 7;
    full_moon + 7 - (full_moon - first_sunday) % 7
}
