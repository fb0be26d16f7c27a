//! IBANs: the check against the registry, its fast twin for SEPA countries, and a packed form.
//!
//! A packed IBAN is its start as text, then the digits that end every IBAN of its country, two to a byte.
//! It sorts as its text does. Outside SEPA it is the text and a zero.

use bytemuck::cast;
use iban_validation_rs::{ValidationError, validate_iban_str};
use wide::{i16x8, u8x16};

use crate::error::Flaw;
use crate::vector::{Portable, Scale, Vector};

/// What follows the check digits in each SEPA country: so many digits (n), letters (a) or either (c).
#[rustfmt::skip]
const FORMATS: [&str; 42] = [
    "AD8n12c", "AL8n16c", "AT16n", "BE12n", "BG4a6n8c", "CH5n12c", "CY8n16c", "CZ20n", "DE18n", "DK14n", "EE16n",
    "ES20n", "FI14n", "FR10n11c2n", "GB4a14n", "GI4a15c", "GR7n16c", "HR17n", "HU24n", "IE4a14n", "IS22n",
    "IT1a10n12c", "LI5n12c", "LT16n", "LU3n13c", "LV4a13c", "MC10n11c2n", "MD20c", "ME18n", "MK3n10c2n",
    "MT4a5n18c", "NL4a10n", "NO11n", "PL24n", "PT21n", "RO4a16c", "RS18n", "SE20n", "SI15n", "SK20n",
    "SM1a10n12c", "VA18n",
];

/// The countries of SEPA.
pub(super) fn sepa_countries() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().map(|format| &format[..2])
}

/// Whether an account of this country is in SEPA but outside the European Economic Area.
#[inline]
pub(super) fn is_outside_eea(country: [u8; 2]) -> bool {
    layout(country).is_some_and(|layout| layout.outside_eea)
}

/// One country's IBANs, taking a digit wherever a letter or a digit may stand.
#[derive(Clone, Copy)]
struct Layout {
    /// The characters of each place, and what one more there adds to the remainder by 97.
    scale: Scale,
    /// The remainder of the IBAN with the least character in every place.
    remainder: u32,
    length: u8,
    text: u8,
    outside_eea: bool,
}

impl Layout {
    const fn new(format: &[u8]) -> Self {
        let mut classes = [b'n'; 32];
        (classes[0], classes[1]) = (b'a', b'a');
        let (mut length, mut count, mut at) = (4, 0, 2);
        while at < format.len() {
            if format[at].is_ascii_digit() {
                count = count * 10 + format[at] - b'0';
            }
            while !format[at].is_ascii_digit() && count > 0 {
                classes[length] = format[at];
                (length, count) = (length + 1, count - 1);
            }
            at += 1;
        }
        let mut text = length;
        while classes[text - 1] == b'n' && classes[text - 2] == b'n' {
            text -= 2;
        }
        let (mut least, mut span, mut weights) = ([0; 32], [255; 32], [0; 32]);
        let (mut weight, mut remainder, mut step) = (1, 0, 0);
        while step < length {
            // From the right, once the first four characters are moved to the end.
            let place = (length + 3 - step) % length;
            let letter = classes[place] == b'a';
            (least[place], span[place]) = if letter { (b'A', 25) } else { (b'0', 9) };
            weights[place] = weight as u8;
            remainder += if letter { 10 * weight } else { 0 };
            weight = weight * if letter { 100 } else { 10 } % 97;
            step += 1;
        }
        let outside_eea = matches!(
            &[format[0], format[1]],
            b"AD" | b"AL" | b"CH" | b"GB" | b"GI" | b"MC" | b"MD" | b"ME" | b"MK" | b"RS" | b"SM" | b"VA"
        );
        Self {
            scale: Scale { least, span, weights },
            remainder,
            length: length as u8,
            text: text as u8,
            outside_eea,
        }
    }
}

/// A number below 1024 for two capitals.
#[inline]
pub(super) const fn country_index(country: [u8; 2]) -> usize {
    (country[0] as usize & 31) << 5 | country[1] as usize & 31
}

/// What unpacking needs of a country, in one load. The lengths are zero outside SEPA.
#[derive(Clone, Copy)]
#[repr(align(4))]
struct Sizes {
    length: u8,
    /// How many characters stay text when packed.
    text: u8,
    packed: u8,
    /// The place of the country's [`Layout`].
    layout: u8,
}

static COUNTRIES: ([Sizes; 1024], [Layout; FORMATS.len()]) = {
    let mut sizes = [Sizes { length: 0, text: 0, packed: 0, layout: u8::MAX }; 1024];
    let (mut layouts, mut index) = ([Layout::new(b"DE18n"); FORMATS.len()], 0);
    while index < FORMATS.len() {
        let format = FORMATS[index].as_bytes();
        layouts[index] = Layout::new(format);
        let Layout { length, text, .. } = layouts[index];
        sizes[country_index([format[0], format[1]])] =
            Sizes { length, text, packed: (length + text) / 2, layout: index as u8 };
        index += 1;
    }
    (sizes, layouts)
};

#[inline(always)]
fn sizes(country: [u8; 2]) -> Sizes {
    COUNTRIES.0[country_index(country)]
}

#[inline(always)]
fn layout(country: [u8; 2]) -> Option<&'static Layout> {
    COUNTRIES.1.get(usize::from(sizes(country).layout))
}

/// Checks an IBAN in capitals and without spaces.
pub(super) fn check(iban: &str) -> Result<(), Flaw> {
    let problem = match validate_iban_str(iban) {
        Ok(true) => return Ok(()),
        Err(ValidationError::MissingCountry | ValidationError::InvalidCountry) => {
            "an IBAN starts with the code of a country that has IBANs"
        }
        Err(ValidationError::InvalidSizeForCountry) => "the IBAN is too long or too short for its country",
        Err(ValidationError::StructureIncorrectForCountry) => {
            "the IBAN has a character that cannot stand there"
        }
        _ => "the IBAN's check digits do not fit, so a character is mistyped",
    };
    Err(Flaw::new("iban", problem, "compare it with the account holder's own papers"))
}

/// Packs the first `length` bytes of `window` if they are plainly an IBAN, and gives the packed length.
#[inline(always)]
pub(super) fn check_and_pack(
    vector: impl Vector,
    window: &[u8; 64],
    length: usize,
    out: &mut [u8; 64],
) -> Option<usize> {
    let country = *window.first_chunk()?;
    let layout = layout(country)?;
    let sum = vector.weigh(window.first_chunk()?, &layout.scale)?;
    let check_digits = u16::from_be_bytes([window[2], window[3]]);
    let good = length == usize::from(sizes(country).length)
        && (sum + layout.remainder + 96).is_multiple_of(97)
        && (u16::from_be_bytes(*b"02")..=u16::from_be_bytes(*b"98")).contains(&check_digits);
    if good { Some(pack_by(vector, sizes(country), window, out)) } else { None }
}

#[inline(always)]
fn pack_by(vector: impl Vector, sizes: Sizes, window: &[u8; 64], out: &mut [u8; 64]) -> usize {
    let text = usize::from(sizes.text) & 31;
    let digits = vector.nibbles(window[text..].first_chunk().expect("half the window is left"));
    out[..32].copy_from_slice(&window[..32]);
    out[text..text + 16].copy_from_slice(&digits);
    sizes.packed.into()
}

/// Packs an IBAN that has passed [`check`], and gives the packed length.
pub(super) fn pack(iban: &[u8], out: &mut [u8; 64]) -> usize {
    let window = padded(iban);
    match sizes([iban[0], iban[1]]) {
        Sizes { length: 0, .. } => {
            *out = window;
            iban.len() + 1
        }
        sizes => pack_by(Portable, sizes, &window, out),
    }
}

/// The first `N` bytes, with zeros where there are fewer.
#[inline(always)]
pub(super) fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut window = [0; N];
        window[..bytes.len()].copy_from_slice(bytes);
        window
    })
}

/// A packed IBAN, or none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Iban<'a> {
    /// From its first byte to the end of its record, so that it can be read in whole vectors.
    packed: &'a [u8],
    text: u8,
    length: u8,
}

impl<'a> Iban<'a> {
    /// Takes an IBAN from the start of `packed`, and gives the number of bytes that it filled.
    #[inline(always)]
    pub(super) fn take(packed: &'a [u8]) -> (Self, usize) {
        let &[first @ 1..=255, second, ..] = packed else { return (Self::default(), 1) };
        match sizes([first, second]) {
            Sizes { length: 0, .. } => {
                let length = memchr::memchr(0, packed).unwrap_or(0);
                (Self { packed, text: length as u8, length: length as u8 }, length + 1)
            }
            Sizes { length, text, packed: taken, .. } => (Self { packed, text, length }, taken.into()),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.length == 0
    }

    /// Writes the text to the start of `out`, and gives its length.
    #[inline(always)]
    pub fn unpack(self, out: &mut [u8; 64]) -> usize {
        let (text, length) = (usize::from(self.text), usize::from(self.length));
        if text >= 32 {
            out[..length].copy_from_slice(&self.packed[..length]);
            return length;
        }
        let pairs = u8x16::from_array(padded(&self.packed[text..]));
        let digit = |nibbles: u8x16| nibbles & u8x16::splat(15) | u8x16::splat(b'0');
        let (first, second) = (digit(cast(cast::<_, i16x8>(pairs) >> 4)), digit(pairs));
        let digits: [u8; 32] = cast([first.interleave_low(second), first.interleave_high(second)]);
        out[..32].copy_from_slice(&padded::<32>(self.packed));
        out[text..text + 32].copy_from_slice(&digits);
        length
    }
}

/// Whether a Swiss IBAN, packed or not, is one for QR bills.
#[inline]
pub(crate) fn is_qr_iban(iban: &[u8]) -> bool {
    iban.first_chunk()
        .is_some_and(|&[a, b, _, _, c, d]| matches!(&[a, b, c, d], b"CH30" | b"CH31" | b"LI30" | b"LI31"))
}
