//! The fast path: packs a cell that is plainly good as it stands, and leaves every other to `cell`.
//!
//! It never finds fault, and what it accepts it packs exactly as the careful path would.

use super::amount::{Decimal, NumberStyle};
use super::date::{DateStyle, Order};
use super::field::Rule;
use super::identifiers::{ALL_COUNTRIES, Countries, MADE_UP_PREFIX, passes_mod_97};
use super::packing::{Packing, WITH_BRANCH};
use super::usual::Usual;
use super::{Day, Field, ReadMode, Rules, currency_decimals, iban};
use crate::input::{CellKind, Row};
use crate::vector::{AsciiSet, Processor, Vector, within};

/// How many bytes a quick check may write: the longest text and its length, in whole vectors.
pub(super) const ROOM: usize = 192;

/// The cells of a row that may be taken as they stand.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    text: &'a [u8],
    spans: &'a [(u32, u32)],
    kinds: &'a [CellKind],
}

impl<'a> Cells<'a> {
    /// None at all if any cell means something else than its text.
    #[inline(always)]
    pub fn of(row: &Row<'a>) -> Self {
        let plain = row.kinds.iter().all(|kind| {
            matches!(kind, CellKind::Text | CellKind::Number | CellKind::Money(_) | CellKind::Date)
        });
        Self { text: row.text.as_bytes(), spans: if plain { row.spans } else { &[] }, kinds: row.kinds }
    }

    /// The first 64 bytes from a cell's start, and where it starts and how long it is.
    #[inline(always)]
    fn get(self, column: u32) -> Option<(&'a [u8; 64], usize, usize)> {
        let &(start, end) = self.spans.get(column as usize)?;
        let start = start as usize;
        Some((self.text.get(start..start + 64)?.as_array()?, start, end as usize - start))
    }
}

/// The quick checks of one input.
pub(super) struct Quick {
    /// Each field's column, or a number past any.
    columns: [u32; Field::COUNT],
    name_length: usize,
    decimal_mark: u8,
    /// Whether thousands may be set apart.
    grouped: bool,
    /// For the payment's date and the mandate's.
    dates: [DateForms; 2],
    countries: Countries,
    pub usual: Option<Usual>,
    pub processor: Processor,
}

/// Which of `YYYY-MM-DD`, `DD.MM.YYYY` and `DD/MM/YYYY` a column may hold.
#[derive(Clone, Copy)]
struct DateForms {
    iso: bool,
    dotted: bool,
    slashed: bool,
}

impl DateForms {
    fn of(style: &DateStyle) -> Self {
        match (style.format.as_deref(), style.order) {
            (None, order) => Self {
                iso: true,
                dotted: matches!(order, Order::DayFirst | Order::Unknown),
                slashed: order == Order::DayFirst,
            },
            (Some(format), _) => Self {
                iso: format == "%Y-%m-%d",
                dotted: format == "%d.%m.%Y",
                slashed: format == "%d/%m/%Y",
            },
        }
    }
}

impl Quick {
    pub fn new(
        rules: &Rules,
        column: impl Fn(Field) -> Option<usize>,
        numbers: NumberStyle,
        dates: &[DateStyle; 2],
    ) -> Self {
        let mut columns = [u32::MAX; Field::COUNT];
        for field in Field::all(rules.debit) {
            columns[field as usize] = column(field).map_or(u32::MAX, |column| column as u32);
        }
        Self {
            columns,
            name_length: rules.profile.text.name_length,
            decimal_mark: numbers.mark.unwrap_or(b'.'),
            grouped: rules.mode == ReadMode::Convert,
            dates: dates.each_ref().map(DateForms::of),
            countries: ALL_COUNTRIES.clone(),
            usual: column(Field::Amount).and_then(|_| Usual::new(rules)),
            processor: Processor::detect(),
        }
    }

    /// Packs a field's cell, and gives the packed length, or 0 if it says that the field is absent.
    #[inline(always)]
    pub fn pack(
        &self,
        vector: impl Vector,
        field: Field,
        cells: Cells,
        out: &mut [u8; ROOM],
    ) -> Option<usize> {
        let (window, start, len) = cells.get(self.columns[field as usize])?;
        let padded = &cells.text[start..];
        match field.rule() {
            Rule::Name => text::<false>(vector, window, padded, len, self.name_length, out),
            Rule::Text(most) => text::<false>(vector, window, padded, len, most, out),
            Rule::Id(_) if Packing::of(field) == Packing::Terminated => None,
            Rule::Id(most) => {
                let first = window.first_chunk::<8>()?;
                let special =
                    first == b"NOTPROVI" || (field == Field::InstructionId && first == MADE_UP_PREFIX);
                if special || window[0] == b'/' || window[len.wrapping_sub(1) & 63] == b'/' {
                    return None;
                }
                text::<true>(vector, window, padded, len, most, out)
            }
            Rule::Iban => iban::check_and_pack(vector, window, len, out.first_chunk_mut()?),
            Rule::Bic => bic(window, len, &self.countries, out),
            Rule::Currency => {
                out[..4].copy_from_slice(&window[..4]);
                (len == 3 && currency_decimals(*window.first_chunk()?).is_some()).then_some(3)
            }
            Rule::Country => {
                let code = [window[0], window[1]];
                out[..3].copy_from_slice(&[2, code[0], code[1]]);
                (len == 2 && code.iter().all(u8::is_ascii_uppercase) && self.countries.contains(code))
                    .then_some(3)
            }
            Rule::Code => {
                (len == 4 && is_compact(vector, window, len)).then(|| short(field, window, len, out))
            }
            Rule::CreditorId => {
                let good = (8..=32).contains(&len)
                    && is_compact(vector, window, len)
                    && window[..2].iter().all(u8::is_ascii_uppercase)
                    && self.countries.contains([window[0], window[1]])
                    && passes_mod_97(&window[..4], &window[7..len]);
                good.then(|| short(field, window, len, out))
            }
            Rule::Reference => {
                let good = (5..=25).contains(&len)
                    && is_compact(vector, window, len)
                    && window.starts_with(b"RF")
                    && passes_mod_97(&window[..4], &window[4..len]);
                good.then(|| short(field, window, len, out))
            }
            Rule::Date => {
                let day = date(window, self.dates[usize::from(field == Field::MandateDate)])
                    .filter(|_| len == 10)?;
                out[..4].copy_from_slice(&(day.0 << 8).to_be_bytes());
                Some(3)
            }
            Rule::Choice(_) if field == Field::Instant && window[..len.min(6)] == *b"false" => Some(0),
            Rule::Choice(words) => {
                let is_cell =
                    |word: &&str| word.len() == len && word.bytes().zip(window).all(|(a, b)| a == *b);
                out[0] = words.iter().position(is_cell)? as u8 + 1;
                Some(1)
            }
            Rule::Amount => None,
        }
    }

    /// An amount with at most two decimals, which no style reads otherwise.
    #[inline(always)]
    pub fn amount(&self, cells: Cells) -> Option<Decimal> {
        let column = self.columns[Field::Amount as usize];
        let (window, _, len) = cells.get(column)?;
        let mark = match cells.kinds.get(column as usize) {
            None | Some(CellKind::Text) => self.decimal_mark,
            Some(CellKind::Number) => b'.',
            Some(_) => return None,
        };
        let cents =
            short_amount(window, len, mark).or_else(|| any_amount(window.get(..len)?, mark, self.grouped))?;
        Some(Decimal { digits: cents.into(), decimals: 2 })
    }
}

/// The basic set, but for the rare `?`. An id has no `+` here, as it may be a spreadsheet's exponent.
const TEXT: AsciiSet = AsciiSet::of(&[(b' ', b' '), (b'\'', b')'), (b'+', b':'), (b'A', b'Z'), (b'a', b'z')]);
const ID: AsciiSet = AsciiSet::of(&[(b' ', b' '), (b',', b':'), (b'A', b'Z'), (b'a', b'z')]);
const SLASH: AsciiSet = AsciiSet::of(&[(b'/', b'/')]);
const COMPACT: AsciiSet = AsciiSet::of(&[(b'0', b'9'), (b'A', b'Z')]);

/// The first `N` bytes of a window.
#[inline(always)]
fn start_of<const N: usize>(window: &[u8; 64]) -> &[u8; N] {
    window.first_chunk().expect("it lies within the window")
}

/// Text of the basic set with no space at either end. `window` is the start of `padded`.
#[inline(always)]
fn text<const IS_ID: bool>(
    vector: impl Vector,
    window: &[u8; 64],
    padded: &[u8],
    len: usize,
    most: usize,
    out: &mut [u8; ROOM],
) -> Option<usize> {
    let last = len.wrapping_sub(1);
    if last >= most || window[0] == b' ' {
        return None;
    }
    out[0] = len as u8;
    out[1..33].copy_from_slice(&window[..32]);
    let run = plain_run::<IS_ID>(vector, window);
    let good = if last < 32 {
        run > last && window[last] != b' '
    } else {
        run == 32 && long_text::<IS_ID>(vector, padded, len, out)
    };
    good.then_some(len + 1)
}

/// Checks and copies what follows the first 32 bytes.
#[inline(always)]
fn long_text<const IS_ID: bool>(
    vector: impl Vector,
    padded: &[u8],
    len: usize,
    out: &mut [u8; ROOM],
) -> bool {
    let mut at = 32;
    while at < len {
        let Some(window) = padded[at..].first_chunk::<64>() else { return false };
        out[at + 1..at + 33].copy_from_slice(&window[..32]);
        if plain_run::<IS_ID>(vector, window) < (len - at).min(32) {
            return false;
        }
        at += 32;
    }
    padded[len - 1] != b' '
}

/// How many of the first 32 bytes are plain. In an id, `//` is not.
#[inline(always)]
fn plain_run<const IS_ID: bool>(vector: impl Vector, window: &[u8; 64]) -> usize {
    let plain = if IS_ID {
        let slashes = vector.members(start_of(window), &SLASH);
        let doubled = slashes & (slashes >> 1 | u32::from(window[32] == b'/') << 31);
        vector.members(start_of(window), &ID) & !doubled
    } else {
        vector.members(start_of(window), &TEXT)
    };
    plain.trailing_ones() as usize
}

/// A BIC that the schemas of every year take.
#[inline(always)]
fn bic(window: &[u8; 64], len: usize, countries: &Countries, out: &mut [u8; ROOM]) -> Option<usize> {
    let (capitals, digits) = (within(start_of(window), b'A', b'Z'), within(start_of(window), b'0', b'9'));
    // `len` is 8 or 11 as if by chance, so no branch may ask which.
    let good = len < 16
        && (1u32 << 8 | 1 << 11) >> len & 1 == 1
        && (capitals | digits & !0b11_1111).trailing_ones() as usize >= len
        && window[6] >= b'2'
        && window[7] != b'O'
        && countries.contains([window[4], window[5]])
        && !window.starts_with(b"NOTPROVI");
    out[..16].copy_from_slice(&window[..16]);
    out[0] = window[0] | ((len as u8 & 1) * WITH_BRANCH);
    good.then_some(len)
}

#[inline(always)]
fn word(window: &[u8; 64], at: usize) -> u64 {
    u64::from_le_bytes(bytemuck::pod_read_unaligned(&window[at..at + 8]))
}

/// For digits in the bytes of a word: each byte becomes the number that its digit and the next one make.
#[inline(always)]
fn pairs(digits: u64) -> [u32; 8] {
    let values = digits & 0x0F0F_0F0F_0F0F_0F0F;
    (values * 10 + (values >> 8)).to_le_bytes().map(u32::from)
}

/// Any day but 29 February.
#[inline(always)]
fn date(window: &[u8; 64], forms: DateForms) -> Option<Day> {
    const DAYS: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let digits = within(start_of(window), b'0', b'9') & 0x3FF;
    let (first, last) = (pairs(word(window, 0)), pairs(word(window, 2)));
    let local = |separator| window[2] == separator && window[5] == separator;
    let (year, month, day) = match digits {
        0b11_0110_1111 if forms.iso && window[4] == b'-' && window[7] == b'-' => {
            (first[0] * 100 + first[2], first[5], last[6])
        }
        0b11_1101_1011 if (forms.dotted && local(b'.')) || (forms.slashed && local(b'/')) => {
            (last[4] * 100 + last[6], first[3], first[0])
        }
        _ => return None,
    };
    let days = u32::from(*DAYS.get(month as usize)?);
    (Day::YEARS.contains(&year) && day.wrapping_sub(1) < days).then_some(Day::new(year, month, day))
}

#[inline(always)]
fn short_amount(window: &[u8; 64], len: usize, mark: u8) -> Option<u64> {
    if !(4..=8).contains(&len) || window[len - 3] != mark {
        return None;
    }
    // The digits' values, moved to the end of the word, and then closed up over the mark.
    let values = (word(window, 0) ^ u64::from_le_bytes([b'0'; 8])) << (64 - 8 * len);
    let values = values & 0xFFFF << 48 | (values & 0xFF_FFFF_FFFF) << 8;
    if (values | values.wrapping_add(0x0606_0606_0606_0606)) & 0xF0F0_F0F0_F0F0_F0F0 != 0 {
        return None;
    }
    let twos = (values * 10 + (values >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_FFFF_0000_FFFF;
    Some((fours & 0xFFFF) * 10_000 + (fours >> 32))
}

#[inline(never)]
fn any_amount(cell: &[u8], mark: u8, grouped: bool) -> Option<u64> {
    let (whole, cents) = match *cell {
        [ref whole @ .., point, tens, ones] if point == mark => (whole, [tens, ones]),
        [ref whole @ .., point, tens] if point == mark => (whole, [tens, b'0']),
        _ => (cell, *b"00"),
    };
    if whole.is_empty() || whole.len() > 16 {
        return None;
    }
    let push = |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    let (mut first, mut groups, separator) = (whole, &[][..], if mark == b'.' { b',' } else { b'.' });
    // Thousands set apart are plain only where decimals follow.
    if grouped
        && whole.len() < cell.len()
        && whole.len() > 4
        && whole[whole.len() - 4] == separator
        && whole[0] != b'0'
    {
        (first, groups) = whole.as_rchunks::<4>();
    }
    let push_group = |sum, [before, digits @ ..]: &[u8; 4]| {
        digits.iter().try_fold(sum, push).filter(|_| *before == separator && !first.is_empty())
    };
    let units = groups.iter().try_fold(first.iter().try_fold(0, push)?, push_group)?;
    cents.iter().try_fold(units, push)
}

/// Whether a cell is up to 32 capitals and digits.
#[inline(always)]
pub(super) fn is_compact(vector: impl Vector, window: &[u8; 64], len: usize) -> bool {
    vector.members(start_of(window), &COMPACT).trailing_ones() as usize >= len
}

/// Packs up to 32 bytes of text that have been checked.
#[inline(always)]
fn short(field: Field, window: &[u8; 64], len: usize, out: &mut [u8; ROOM]) -> usize {
    if Packing::of(field) == Packing::Terminated {
        out[..32].copy_from_slice(&window[..32]);
        out[len] = 0;
    } else {
        out[0] = len as u8;
        out[1..33].copy_from_slice(&window[..32]);
    }
    len + 1
}
