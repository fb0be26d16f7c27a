//! A block's `PmtInfId`. It says which payments the block holds, so the ledger needs no list of blocks.

use std::ops::Range;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::AccountTag;

/// Written in hexadecimal as `ACCOUNT-FIRST-COUNT-CHECK`. The check binds it to its message, which
/// also makes it unique among documents, as some banks demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockId {
    pub account: AccountTag,
    pub first_place: u32,
    pub payments: u32,
}

/// A message id, hashed once for all its blocks.
#[derive(Clone, Copy)]
pub(crate) struct MessageTag(u64);

impl MessageTag {
    pub fn of(message_id: &str) -> Self {
        Self(xxh3_64(message_id.as_bytes()))
    }
}

const FIELDS: [Range<usize>; 4] = [0..10, 11..19, 20..28, 29..35];

impl BlockId {
    pub fn places(&self) -> Range<u64> {
        self.first_place.into()..u64::from(self.first_place) + u64::from(self.payments)
    }

    #[inline]
    pub fn text(&self, message: MessageTag) -> [u8; 35] {
        let stated = [self.account.0, self.first_place.into(), self.payments.into()];
        let check = xxh3_64_with_seed(bytemuck::bytes_of(&stated), message.0);
        let mut text = [b'-'; 35];
        for (field, number) in FIELDS.into_iter().zip(stated.into_iter().chain([check])) {
            let digits = [eight_hex_digits((number >> 32) as u32), eight_hex_digits(number as u32)];
            text[field.clone()].copy_from_slice(&digits.as_flattened()[16 - field.len()..]);
        }
        text
    }

    /// `None` unless we wrote this id into this message.
    pub fn parse(text: &str, message: MessageTag) -> Option<Self> {
        let number = |index: usize| u64::from_str_radix(text.get(FIELDS[index].clone())?, 16).ok();
        let id = Self {
            account: AccountTag(number(0)?),
            first_place: number(1)? as u32,
            payments: number(2)? as u32,
        };
        id.text(message).eq_ignore_ascii_case(text.as_bytes()).then_some(id)
    }
}

/// All at once, since a job may have a block for each payment.
#[inline]
fn eight_hex_digits(number: u32) -> [u8; 8] {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let halves = (u64::from(number) << 16 | u64::from(number)) & 0x0000_FFFF_0000_FFFF;
    let bytes = (halves << 8 | halves) & 0x00FF_00FF_00FF_00FF;
    let values = (bytes << 4 | bytes) & (15 * ONES);
    let is_letter = (values + 6 * ONES) >> 4 & ONES;
    (values + u64::from(b'0') * ONES + is_letter * u64::from(b'A' - b'9' - 1)).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hex_digits_are_those_of_the_formatter() {
        let mut random = fastrand::Rng::with_seed(1);
        for number in (0..1000).map(|_| random.u32(..)).chain([0, u32::MAX]) {
            assert_eq!(eight_hex_digits(number), format!("{number:08X}").as_bytes());
        }
    }

    #[test]
    fn reads_back_only_under_its_own_message() {
        let id = BlockId {
            account: AccountTag::of(b"DE89370400440532013000", false),
            first_place: 70,
            payments: 3,
        };
        let text = id.text(MessageTag::of("M-1"));
        let text = str::from_utf8(&text).unwrap();
        assert_eq!(&text[10..29], "-00000046-00000003-");
        assert_eq!(BlockId::parse(text, MessageTag::of("M-1")), Some(id));
        assert_eq!(BlockId::parse(text, MessageTag::of("M-2")), None);
    }
}
