//! The fast path: packs a cell that is plainly good as it stands, and leaves every other to `cell`.
//!
//! It never finds fault, and what it accepts it packs exactly as the careful path would.

use wide::u8x16;

use super::amount::Decimal;
use super::date::{DateStyle, Order};
use super::field::Rule;
use super::identifiers::{MADE_UP_PREFIX, is_country};
use super::packing::{Packing, WITH_BRANCH};
use super::{Day, Field, Rules, currency_decimals, iban};

/// How many bytes a quick check may write: the longest text and its length, in whole vectors.
pub(super) const ROOM: usize = 192;

/// The quick check of one column.
#[derive(Clone, Copy, Debug)]
pub(super) enum Quick {
    Never,
    Text {
        most: u8,
    },
    Id {
        most: u8,
    },
    Iban,
    Bic,
    Currency,
    Country,
    /// `YYYY-MM-DD`, and perhaps `DD.MM.YYYY` and `DD/MM/YYYY`.
    Date {
        dotted: bool,
        slashed: bool,
    },
    Choice(Field),
}

impl Quick {
    pub fn new(rules: &Rules, field: Field, dates: &DateStyle) -> Self {
        match (field.rule(), dates.format.as_deref()) {
            _ if Packing::of(field) == Packing::Terminated => Self::Never,
            (Rule::Name, _) => Self::Text { most: rules.profile.text.name_length as u8 },
            (Rule::Text(most), _) => Self::Text { most: most as u8 },
            (Rule::Id(most), _) => Self::Id { most: most as u8 },
            (Rule::Iban, _) => Self::Iban,
            (Rule::Bic, _) => Self::Bic,
            (Rule::Currency, _) => Self::Currency,
            (Rule::Country, _) => Self::Country,
            (Rule::Choice(_), _) => Self::Choice(field),
            (Rule::Date, None) => Self::Date {
                dotted: matches!(dates.order, Order::DayFirst | Order::Unknown),
                slashed: dates.order == Order::DayFirst,
            },
            (Rule::Date, Some(format @ ("%Y-%m-%d" | "%d.%m.%Y" | "%d/%m/%Y"))) => {
                Self::Date { dotted: format.contains('.'), slashed: format.contains('/') }
            }
            _ => Self::Never,
        }
    }

    /// Packs the first `len` bytes of `padded`, which has 64 more, and gives the packed length.
    #[inline(always)]
    pub fn pack(self, padded: &[u8], len: usize, out: &mut [u8; ROOM]) -> Option<usize> {
        let window: &[u8; 64] = padded.first_chunk()?;
        match self {
            Self::Never => None,
            Self::Text { most } => text::<false>(padded, len, most, out),
            Self::Id { most } => {
                let start = window.first_chunk::<8>()?;
                let special = start == MADE_UP_PREFIX || start == b"NOTPROVI";
                if special || window[0] == b'/' || window[len.wrapping_sub(1) & 63] == b'/' {
                    return None;
                }
                text::<true>(padded, len, most, out)
            }
            Self::Iban => iban::check_and_pack(window, len, out.first_chunk_mut()?),
            Self::Bic => bic(window, len, out),
            Self::Currency => {
                out[..4].copy_from_slice(&window[..4]);
                (len == 3 && currency_decimals(*window.first_chunk()?).is_some()).then_some(3)
            }
            Self::Country => {
                out[..3].copy_from_slice(&[2, window[0], window[1]]);
                (len == 2 && is_country(&window[..2])).then_some(3)
            }
            Self::Date { dotted, slashed } => {
                let day = date(window, dotted, slashed).filter(|_| len == 10)?;
                out[..4].copy_from_slice(&(day.0 << 8).to_be_bytes());
                Some(3)
            }
            Self::Choice(field) => {
                let cell = window.get(..len).filter(|cell| !cell.is_empty())?;
                out[0] = (1..=4).find(|&choice| field.word(choice).as_bytes() == cell)?;
                Some(1)
            }
        }
    }
}

#[inline(always)]
fn load(bytes: &[u8], at: usize) -> u8x16 {
    bytemuck::pod_read_unaligned(&bytes[at..at + 16])
}

#[inline(always)]
fn within(bytes: u8x16, first: u8, last: u8) -> u8x16 {
    (bytes - u8x16::splat(first)).saturating_sub(u8x16::splat(last - first)).simd_eq(u8x16::splat(0))
}

#[inline(always)]
fn equal(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(byte))
}

/// Text of the basic set with no space at either end. An id also has no `//` and, to be plain, no `+`.
#[inline(always)]
fn text<const ID: bool>(padded: &[u8], len: usize, most: u8, out: &mut [u8; ROOM]) -> Option<usize> {
    if len == 0 || len > most.into() || padded[0] == b' ' || padded[len - 1] == b' ' {
        return None;
    }
    let mut at = 0;
    loop {
        let window: &[u8; 33] = padded[at..].first_chunk()?;
        let plain = |at| {
            let bytes = load(window, at);
            let basic = within(bytes | u8x16::splat(0x20), b'a', b'z')
                | within(bytes, if ID { b',' } else { b'+' }, b':')
                | within(bytes, b'\'', b')')
                | equal(bytes, b' ')
                | equal(bytes, b'?');
            let doubled =
                if ID { (equal(bytes, b'/') & equal(load(window, at + 1), b'/')).to_bitmask() } else { 0 };
            basic.to_bitmask() & !doubled
        };
        let good = (plain(0) | plain(16) << 16).trailing_ones() as usize;
        out.get_mut(at + 1..at + 33)?.copy_from_slice(&window[..32]);
        if at + good >= len {
            out[0] = len as u8;
            return Some(len + 1);
        }
        if good < 32 {
            return None;
        }
        at += 32;
    }
}

/// A BIC that the schemas of every year take.
#[inline(always)]
fn bic(window: &[u8; 64], len: usize, out: &mut [u8; ROOM]) -> Option<usize> {
    let bytes = load(window, 0);
    let (capitals, digits) = (within(bytes, b'A', b'Z').to_bitmask(), within(bytes, b'0', b'9').to_bitmask());
    // `len` is 8 or 11 as if by chance, so no branch may ask which.
    let good = len < 16
        && (1u32 << 8 | 1 << 11) >> len & 1 == 1
        && (capitals | digits & !0b11_1111).trailing_ones() as usize >= len
        && window[6] >= b'2'
        && window[7] != b'O'
        && is_country(&window[4..6])
        && !window.starts_with(b"NOTPROVI");
    out[..16].copy_from_slice(&window[..16]);
    out[0] = window[0] | ((len as u8 & 1) * WITH_BRANCH);
    good.then_some(len)
}

#[inline(always)]
fn date(window: &[u8; 64], dotted: bool, slashed: bool) -> Option<Day> {
    let digits = within(load(window, 0), b'0', b'9').to_bitmask() & 0x3FF;
    let pair = |at: usize| u32::from(window[at] & 15) * 10 + u32::from(window[at + 1] & 15);
    let local = |separator| window[2] == separator && window[5] == separator;
    let (year, month, day) = match digits {
        0b11_0110_1111 if window[4] == b'-' && window[7] == b'-' => {
            (pair(0) * 100 + pair(2), pair(5), pair(8))
        }
        0b11_1101_1011 if (dotted && local(b'.')) || (slashed && local(b'/')) => {
            (pair(6) * 100 + pair(8), pair(3), pair(0))
        }
        _ => return None,
    };
    let packed = Day::new(year, month, day);
    (Day::YEARS.contains(&year) && month <= 12 && day <= 31 && packed.date().is_some()).then_some(packed)
}

/// Digits with at most two decimals after `mark`, which no style reads otherwise. Zeros at the end may stay.
#[inline(always)]
pub(super) fn amount(cell: &[u8], mark: u8) -> Option<Decimal> {
    let (whole, cents) = match *cell {
        [ref whole @ .., point, tens, ones] if point == mark => (whole, [tens, ones]),
        [ref whole @ .., point, tens] if point == mark => (whole, [tens, b'0']),
        _ => (cell, *b"00"),
    };
    if whole.is_empty() || whole.len() > 16 {
        return None;
    }
    let push = |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    let digits = cents.iter().try_fold(whole.iter().try_fold(0, push)?, push)?;
    Some(Decimal { digits: digits.into(), decimals: 2 })
}

/// The length of the run of capitals and digits that starts `window`, up to 32.
#[inline(always)]
pub(super) fn compact_run(window: &[u8; 32]) -> usize {
    let mask =
        |at| (within(load(window, at), b'A', b'Z') | within(load(window, at), b'0', b'9')).to_bitmask();
    (mask(0) | mask(16) << 16).trailing_ones() as usize
}
