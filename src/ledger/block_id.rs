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
            for (index, digit) in text[field].iter_mut().rev().enumerate() {
                *digit = b"0123456789ABCDEF"[(number >> (4 * index)) as usize & 15];
            }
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

#[cfg(test)]
mod tests {
    use super::*;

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
