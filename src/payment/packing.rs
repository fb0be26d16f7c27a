//! The bytes of a record: how each field is packed, and the payment that they unpack to.
//!
//! Fields follow each other in the orders that [`Field`] lists. One that is absent is a zero byte, or nothing
//! at all at the end. The packed fields of a key sort as their text does.

use super::field::Rule;
use super::iban::{self, Iban, padded};
use super::{Day, Field};

/// Stands for a length that takes the next two bytes.
const LONG: u8 = 255;
/// Set in the first byte of a BIC of 11 characters.
pub(super) const WITH_BRANCH: u8 = 0x80;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Packing {
    /// Text and a zero, for keys.
    Terminated,
    /// A length and text.
    Counted,
    Iban,
    Bic,
    /// Three bytes of a [`Day`], the highest first.
    Day,
    Currency,
    /// One more than the word's place among the choices.
    Choice,
}

impl Packing {
    #[inline(always)]
    pub const fn of(field: Field) -> Self {
        match (field, field.rule()) {
            (Field::OwnAccount | Field::CreditorId | Field::CategoryPurpose, _) => Self::Terminated,
            (_, Rule::Iban) => Self::Iban,
            (_, Rule::Bic) => Self::Bic,
            (_, Rule::Date) => Self::Day,
            (_, Rule::Currency) => Self::Currency,
            (_, Rule::Choice(_)) => Self::Choice,
            _ => Self::Counted,
        }
    }
}

/// Packs the checked text of a field, and gives the packed length. `out` has room to spare.
pub(super) fn pack(field: Field, text: &str, out: &mut [u8]) -> usize {
    let bytes = text.as_bytes();
    let mut put = |before: &[u8], bytes: &[u8]| {
        before.iter().zip(&mut *out).for_each(|(from, to)| *to = *from);
        let end = before.len() + bytes.len();
        out[before.len()..end].copy_from_slice(bytes);
        out[end] = 0;
        end
    };
    match Packing::of(field) {
        _ if text.is_empty() => put(&[0], &[]),
        Packing::Terminated => put(&[], bytes) + 1,
        Packing::Counted if bytes.len() < LONG.into() => put(&[bytes.len() as u8], bytes),
        Packing::Counted => put(&[LONG, (bytes.len() >> 8) as u8, bytes.len() as u8], bytes),
        Packing::Bic => put(&[bytes[0] | if bytes.len() == 11 { WITH_BRANCH } else { 0 }], &bytes[1..]),
        Packing::Currency => put(&[], bytes),
        Packing::Choice => put(&[(1..=4).find(|&choice| field.word(choice) == text).unwrap_or(0)], &[]),
        Packing::Day => {
            let number =
                |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
            put(
                &Day::new(number(&bytes[..4]), number(&bytes[5..7]), number(&bytes[8..])).0.to_be_bytes()
                    [1..],
                &[],
            )
        }
        Packing::Iban => iban::pack(bytes, out.first_chunk_mut().expect("room to spare")),
    }
}

/// A piece of text, and whatever follows it in its record, so that it can be copied in whole vectors.
#[derive(Clone, Copy, Default)]
pub(crate) struct Text<'a> {
    pub padded: &'a [u8],
    pub len: usize,
}

impl<'a> Text<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        &self.padded[..self.len]
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }
}

impl<'a> From<&'a [u8]> for Text<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self { padded: bytes, len: bytes.len() }
    }
}

/// A BIC, or none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bic {
    pub padded: [u8; 16],
    pub len: usize,
}

/// Reads packed fields in turn. Past the end, every field is absent.
pub(crate) struct Unpacker<'a>(pub &'a [u8]);

impl<'a> Unpacker<'a> {
    #[inline(always)]
    fn skip(&mut self, count: usize) {
        self.0 = self.0.get(count..).unwrap_or_default();
    }

    #[inline(always)]
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn counted(&mut self) -> Text<'a> {
        let len = match self.byte() {
            LONG => u16::from_be_bytes([self.byte(), self.byte()]).into(),
            len => len.into(),
        };
        let text = Text { padded: self.0, len };
        self.0 = &self.0[len..];
        text
    }

    #[inline(always)]
    pub fn terminated(&mut self) -> Text<'a> {
        let text = Text { padded: self.0, len: self.0.iter().take_while(|&&byte| byte != 0).count() };
        self.skip(text.len + 1);
        text
    }

    #[inline(always)]
    pub fn iban(&mut self) -> Iban<'a> {
        let (iban, length) = Iban::take(self.0);
        self.skip(length);
        iban
    }

    #[inline(always)]
    pub fn bic(&mut self) -> Bic {
        let word = u128::from_le_bytes(padded(self.0));
        let len = if word as u8 == 0 { 0 } else { 8 + 3 * usize::from(word as u8 / WITH_BRANCH) };
        self.skip(len.max(1));
        Bic { padded: (word & !u128::from(WITH_BRANCH)).to_le_bytes(), len }
    }

    #[inline(always)]
    pub fn day(&mut self) -> Option<Day> {
        let high = self.byte();
        (high != 0).then(|| Day(u32::from_be_bytes([0, high, self.byte(), self.byte()])))
    }

    #[inline(always)]
    pub fn currency(&mut self) -> [u8; 3] {
        let code = padded(self.0);
        self.skip(3);
        code
    }

    #[inline(always)]
    fn word(&mut self, field: Field) -> &'static str {
        field.word(self.byte())
    }

    /// Appends the next field as a document would state it.
    pub fn any(&mut self, field: Field, out: &mut Vec<u8>) {
        match Packing::of(field) {
            Packing::Terminated => out.extend(self.terminated().bytes()),
            Packing::Counted => out.extend(self.counted().bytes()),
            Packing::Day => out.extend(self.day().into_iter().flat_map(Day::text)),
            Packing::Currency => out.extend(self.currency()),
            Packing::Choice => out.extend(self.word(field).as_bytes()),
            Packing::Bic => {
                let bic = self.bic();
                out.extend(&bic.padded[..bic.len]);
            }
            Packing::Iban => {
                let mut text = [0; 64];
                let length = self.iban().unpack(&mut text);
                out.extend(&text[..length]);
            }
        }
    }

    /// Reads a key.
    #[inline(always)]
    pub fn terms(&mut self, debit: bool) -> Terms<'a> {
        let (iban, account) = (self.iban(), self.terminated());
        let (day, currency) = (self.day().unwrap_or_default(), self.currency());
        let mut terms = Terms { iban, account, day, currency, kind: self.byte().into(), ..Terms::default() };
        if debit {
            terms.creditor_id = self.terminated();
            terms.local_instrument = self.word(Field::Scheme);
            terms.sequence_type = self.word(Field::SequenceType);
        } else {
            terms.local_instrument = if self.byte() == 0 { "" } else { "INST" };
            terms.priority = self.word(Field::Priority);
        }
        terms.category_purpose = self.terminated();
        terms.charge_bearer = self.word(Field::ChargeBearer);
        terms.batch_booking = self.word(Field::BatchBooking);
        terms
    }

    /// Reads [`Field::SHARED`]: a name, a BIC and an address.
    #[inline(always)]
    pub fn ordering_party(&mut self) -> (Text<'a>, Bic, Option<Address<'a>>) {
        (self.counted(), self.bic(), self.address())
    }

    #[inline(always)]
    fn address(&mut self) -> Option<Address<'a>> {
        if self.0.is_empty() || self.0.starts_with(&[0; 7]) {
            self.skip(7);
            return None;
        }
        let mut next = || self.counted();
        Some(Address([next(), next(), next(), next(), next(), next(), next()]))
    }

    /// Reads the start of [`Field::BODY`].
    #[inline(always)]
    pub fn payment(&mut self) -> Payment<'a> {
        let (end_to_end_id, name, iban) = (self.counted(), self.counted(), self.iban());
        Payment { end_to_end_id, name, iban, bic: self.bic(), remittance: self.counted() }
    }

    /// Reads the rest of [`Field::BODY`].
    #[inline(always)]
    pub fn extras(&mut self) -> Extras<'a> {
        Extras {
            mandate_id: self.counted(),
            mandate_date: self.day().unwrap_or_default(),
            instruction_id: self.counted(),
            reference: self.counted(),
            account: self.counted(),
            address: self.address(),
            purpose: self.counted(),
            ultimate_debtor: self.counted(),
            ultimate_creditor: self.counted(),
            original_mandate_id: self.counted(),
            original_creditor_id: self.counted(),
            original_creditor_name: self.counted(),
            new_debtor_account: self.byte() != 0,
        }
    }
}

/// What all payments of a block have in common, beside the ordering party.
#[derive(Default)]
pub(crate) struct Terms<'a> {
    pub iban: Iban<'a>,
    pub account: Text<'a>,
    pub day: Day,
    pub currency: [u8; 3],
    /// The place of its type among the profile's.
    pub kind: usize,
    pub creditor_id: Text<'a>,
    pub local_instrument: &'static str,
    pub sequence_type: &'static str,
    pub priority: &'static str,
    pub category_purpose: Text<'a>,
    pub charge_bearer: &'static str,
    pub batch_booking: &'static str,
}

/// Street, building, postcode, town, country and two free lines.
pub(crate) struct Address<'a>(pub [Text<'a>; 7]);

/// What nearly every payment has. The party is the one that is not ordering.
pub(crate) struct Payment<'a> {
    pub end_to_end_id: Text<'a>,
    pub name: Text<'a>,
    pub iban: Iban<'a>,
    pub bic: Bic,
    pub remittance: Text<'a>,
}

/// What a plain transfer does without.
#[derive(Default)]
pub(crate) struct Extras<'a> {
    pub mandate_id: Text<'a>,
    pub mandate_date: Day,
    pub instruction_id: Text<'a>,
    pub reference: Text<'a>,
    pub account: Text<'a>,
    pub address: Option<Address<'a>>,
    pub purpose: Text<'a>,
    pub ultimate_debtor: Text<'a>,
    pub ultimate_creditor: Text<'a>,
    pub original_mandate_id: Text<'a>,
    pub original_creditor_id: Text<'a>,
    pub original_creditor_name: Text<'a>,
    pub new_debtor_account: bool,
}
