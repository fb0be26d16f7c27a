//! The column of `--keep-latest`, as bytes that sort like the number or the instant that a cell means.

use jiff::civil::DateTime;

use super::amount::NumberStyle;
use super::date::DateStyle;
use super::{Rules, written_cells};
use crate::error::Flaw;
use crate::input::{CellKind, OwnedRow};

/// Of two on one scale, the later is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    pub scale: Scale,
    pub bytes: [u8; 16],
}

/// Versions of different scales cannot be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scale {
    #[default]
    Number,
    /// A time with no offset from UTC.
    LocalTime,
    Instant,
}

impl Scale {
    pub fn words(self) -> &'static str {
        match self {
            Self::Number => "numbers",
            Self::LocalTime => "times with no offset",
            Self::Instant => "times with an offset",
        }
    }
}

/// How one input writes its versions.
pub(super) struct Versions {
    pub column: usize,
    numbers: NumberStyle,
    dates: DateStyle,
    pub scale: Option<Scale>,
}

impl Versions {
    pub fn settle(rules: &Rules, column: usize, sample: &[OwnedRow]) -> Self {
        let cells = written_cells(sample, column);
        // `--decimal` is about amounts: a counter beside them may still be written 1.5.
        let proven = NumberStyle::settle(None, cells.clone());
        let numbers = if proven.mark.is_some() {
            proven
        } else {
            NumberStyle::settle(rules.settings.decimal, cells.clone())
        };
        let unsettled = Self { column, numbers, dates: rules.date_style(cells), scale: None };
        let mut rows = sample.iter().map(OwnedRow::row).filter(|row| column < row.spans.len());
        let scale = rows.find_map(|row| Some(unsettled.measure(row.cell(column), row.kind(column)).ok()?.0));
        Self { scale, ..unsettled }
    }

    pub fn read(&self, cell: &str, kind: CellKind) -> Result<Version, Flaw> {
        let (scale, billionths) = self.measure(cell, kind)?;
        if self.scale.is_some_and(|settled| settled != scale) {
            let problem = "this cannot be compared with the column's first value";
            return Err(Flaw::new(
                "version",
                problem,
                "use numbers, or times with an offset, or times with none",
            ));
        }
        Ok(Version { scale, bytes: (billionths ^ i128::MIN).to_be_bytes() })
    }

    fn measure(&self, cell: &str, kind: CellKind) -> Result<(Scale, i128), Flaw> {
        let text = cell.trim();
        let unreadable = || {
            let cure = "--keep-latest needs a number or a time like 2031-03-10T08:00:00Z in every row that has an id";
            Flaw::new("version", "this is neither a number nor a time", cure)
        };
        let number = match kind {
            CellKind::Unusable => return Err(Flaw::unusable_cell()),
            CellKind::RoundedNumber => return Err(super::identifiers::digits_lost()),
            CellKind::Number | CellKind::Money(_) => NumberStyle::POINT.read(text),
            // No number has these, and most times do.
            _ if text.bytes().any(|byte| matches!(byte, b'-' | b':')) => Err(unreadable()),
            CellKind::Text | CellKind::Date => self.numbers.read(text),
        };
        match number {
            Ok(number) => {
                let billionths = number.scaled(9).and_then(|scaled| i128::try_from(scaled).ok());
                return billionths.map(|billionths| (Scale::Number, billionths)).ok_or_else(unreadable);
            }
            Err(flaw) if flaw.kind == "ambiguous_number" => return Err(flaw),
            Err(_) => {}
        }
        let moment =
            if kind == CellKind::Date { DateStyle::default().read(text) } else { self.dates.read(text) };
        let moment =
            moment.map_err(|flaw| if flaw.kind == "ambiguous_date" { flaw } else { unreadable() })?;
        let local = moment.date.to_datetime(moment.time).duration_since(DateTime::ZERO).as_nanos();
        Ok(match moment.offset {
            Some(offset) => (Scale::Instant, local - i128::from(offset.seconds()) * 1_000_000_000),
            None => (Scale::LocalTime, local),
        })
    }
}
