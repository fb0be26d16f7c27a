//! The bytes of records and pieces.
//!
//! ```text
//! record = line:u32 amount:varint len:varint body
//! piece  = (0 | head_len+1:varint head key_len:varint group_count:varint group_sum:varint)
//!          count:varint len:varint record*
//! ```
//!
//! A piece that starts with 0 has the head of the piece before it in the same frame. The decoders
//! trust their input: it is ours, and has passed its checksum.

use serde::{Deserialize, Serialize};

/// A count of records and the sum of their amounts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub count: u64,
    pub sum: u128,
}

impl Totals {
    pub fn one(amount: u64) -> Self {
        Self { count: 1, sum: amount.into() }
    }
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Record<'a> {
    /// Orders the records of a group.
    pub line: u32,
    pub amount: u64,
    pub body: &'a [u8],
}

impl<'a> Record<'a> {
    /// The most bytes that a record takes beside its body.
    pub(super) const OVERHEAD: usize = 4 + 10 + 5;

    /// Returns the bytes used.
    #[inline]
    pub(super) fn encode(&self, out: &mut [u8]) -> usize {
        out[..4].copy_from_slice(&self.line.to_le_bytes());
        let mut len = 4;
        for mut number in [self.amount, self.body.len() as u64] {
            // As `write_varint`, in 64 bits: this runs for every row.
            while number >= 0x80 {
                out[len] = number as u8 | 0x80;
                (number, len) = (number >> 7, len + 1);
            }
            out[len] = number as u8;
            len += 1;
        }
        out[len..len + self.body.len()].copy_from_slice(self.body);
        len + self.body.len()
    }

    /// The encoded record at the start of `bytes`.
    #[inline]
    pub(super) fn first_of(bytes: &'a [u8]) -> &'a [u8] {
        let mut rest = bytes;
        Self::decode(&mut rest);
        &bytes[..bytes.len() - rest.len()]
    }

    /// Takes one record off the start of `bytes`.
    #[inline]
    pub(super) fn decode(bytes: &mut &'a [u8]) -> Self {
        let line = first_line(bytes);
        *bytes = &bytes[4..];
        let amount = read_varint(bytes) as u64;
        let len = read_varint(bytes) as usize;
        let (body, rest) = bytes.split_at(len);
        *bytes = rest;
        Self { line, amount, body }
    }
}

#[inline]
pub(super) fn first_line(records: &[u8]) -> u32 {
    u32::from_le_bytes(*records.first_chunk().expect("a record starts with its line"))
}

/// The records in [`Piece::records`].
pub(crate) fn records(mut bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || (!bytes.is_empty()).then(|| Record::decode(&mut bytes)))
}

/// Some consecutive records of one group.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece<'a> {
    pub head: &'a [u8],
    pub key_len: usize,
    /// Of the whole group. Only right if the merge started before the group did.
    pub group: Totals,
    pub count: u64,
    pub records: &'a [u8],
}

impl<'a> Piece<'a> {
    pub fn key(&self) -> &'a [u8] {
        &self.head[..self.key_len]
    }

    pub fn first_line(&self) -> u32 {
        first_line(self.records)
    }

    /// The first `count` records alone.
    pub fn first(mut self, count: u64) -> Self {
        if count < self.count {
            let mut rest = self.records;
            for _ in 0..count {
                Record::decode(&mut rest);
            }
            (self.count, self.records) = (count, &self.records[..self.records.len() - rest.len()]);
        }
        self
    }

    /// The records before `until` alone, if there are any.
    pub fn before(self, until: &super::Position) -> Option<Self> {
        let count = match self.head.cmp(&until.head) {
            std::cmp::Ordering::Less => self.count,
            std::cmp::Ordering::Equal => {
                records(self.records).take_while(|record| record.line < until.line).count() as u64
            }
            std::cmp::Ordering::Greater => 0,
        };
        (count > 0).then(|| self.first(count))
    }

    pub(super) fn encode(&self, same_head: bool, out: &mut Vec<u8>) {
        let number = |number: u128, out: &mut Vec<u8>| write_varint(number, |byte| out.push(byte));
        if same_head {
            out.push(0);
        } else {
            number(self.head.len() as u128 + 1, out);
            out.extend_from_slice(self.head);
            number(self.key_len as u128, out);
            number(self.group.count.into(), out);
            number(self.group.sum, out);
        }
        number(self.count.into(), out);
        number(self.records.len() as u128, out);
        out.extend_from_slice(self.records);
    }
}

/// A [`Piece`] as offsets into its frame.
#[derive(Default)]
pub(super) struct PieceAt {
    pub head: std::ops::Range<usize>,
    pub key_len: usize,
    pub group: Totals,
    pub count: u64,
    pub records: std::ops::Range<usize>,
}

impl PieceAt {
    /// Becomes the piece that starts at `offset`.
    #[inline]
    pub fn decode(&mut self, frame: &[u8], offset: usize) {
        let mut rest = &frame[offset..];
        let here = |rest: &[u8]| frame.len() - rest.len();
        if let Some(head_len) = (read_varint(&mut rest) as usize).checked_sub(1) {
            self.head = here(rest)..here(rest) + head_len;
            rest = &rest[head_len..];
            self.key_len = read_varint(&mut rest) as usize;
            self.group = Totals { count: read_varint(&mut rest) as u64, sum: read_varint(&mut rest) };
        }
        self.count = read_varint(&mut rest) as u64;
        let len = read_varint(&mut rest) as usize;
        self.records = here(rest)..here(rest) + len;
    }
}

#[inline]
fn write_varint(mut number: u128, mut push: impl FnMut(u8)) {
    while number >= 0x80 {
        push(number as u8 | 0x80);
        number >>= 7;
    }
    push(number as u8);
}

#[inline]
fn read_varint(bytes: &mut &[u8]) -> u128 {
    // Nearly all numbers are short, and 64-bit shifts are much cheaper.
    let mut short = 0u64;
    for (index, &byte) in bytes.iter().take(9).enumerate() {
        short |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return short.into();
        }
    }
    read_long_varint(bytes)
}

#[cold]
fn read_long_varint(bytes: &mut &[u8]) -> u128 {
    let len = 1 + bytes.iter().position(|&byte| byte < 0x80).expect("a varint ends");
    let (digits, rest) = bytes.split_at(len);
    *bytes = rest;
    digits.iter().rev().fold(0, |number, byte| number << 7 | u128::from(byte & 0x7f))
}
