//! Appends markup and text to a buffer, in copies of a fixed size wherever it can.

use std::mem::MaybeUninit;

use crate::payment::{Money, Text};

/// The entity for a byte of an element's text or, with `in_quotes`, of an attribute's.
#[inline]
pub(super) fn entity(byte: u8, in_quotes: bool) -> Option<&'static [u8]> {
    Some(match byte {
        b'&' => b"&amp;",
        b'<' => b"&lt;",
        b'>' => b"&gt;",
        b'\n' => b"&#10;",
        b'\r' => b"&#13;",
        b'"' if in_quotes => b"&quot;",
        b'\t' if in_quotes => b"&#9;",
        _ => return None,
    })
}

/// A cursor in the spare capacity of a buffer. Every byte before it has been written.
pub(super) struct Writer<'a> {
    room: &'a mut [MaybeUninit<u8>],
    /// Whether text can hold a character that has an [`entity`].
    escapes: bool,
}

/// Lets `write` append at most `most` bytes to `out`.
#[inline(always)]
pub(super) fn append(out: &mut Vec<u8>, most: usize, escapes: bool, write: impl FnOnce(&mut Writer)) {
    out.reserve(most);
    let capacity = out.capacity();
    let mut writer = Writer { room: out.spare_capacity_mut(), escapes };
    write(&mut writer);
    let left = writer.room.len();
    // SAFETY: only `Writer::part` and `Writer::raw` shrink `room`, from its start, by bytes that they have
    // just written. So all of the buffer is initialised but for the last `left` bytes.
    unsafe { out.set_len(capacity - left) };
}

impl Writer<'_> {
    /// Writes the first `len` of these bytes.
    #[inline(always)]
    pub fn part<const N: usize>(&mut self, bytes: &[u8; N], len: usize) {
        let room = std::mem::take(&mut self.room);
        room[..N].write_copy_of_slice(bytes);
        self.room = &mut room[len.min(N)..];
    }

    /// Writes markup, or text that needs no escaping.
    #[inline(always)]
    pub fn raw(&mut self, bytes: impl AsRef<[u8]>) {
        let (written, room) = std::mem::take(&mut self.room).split_at_mut(bytes.as_ref().len());
        written.write_copy_of_slice(bytes.as_ref());
        self.room = room;
    }

    /// Writes text that needs no escaping, such as an id.
    #[inline(always)]
    pub fn plain(&mut self, text: Text) {
        match text.padded.first_chunk::<32>() {
            Some(window) if text.len <= 32 => self.part(window, text.len),
            _ => self.raw(text.bytes()),
        }
    }

    /// Writes a name or other free text.
    #[inline(always)]
    pub fn text(&mut self, text: Text) {
        if self.escapes
            && text.bytes().iter().fold(false, |any, byte| any | matches!(byte, b'&' | b'<' | b'>'))
        {
            for byte in text.bytes() {
                self.raw(entity(*byte, false).unwrap_or(std::slice::from_ref(byte)));
            }
        } else {
            self.plain(text);
        }
    }

    /// Writes text between two pieces of markup, or nothing if it is empty.
    #[inline(always)]
    pub fn optional(&mut self, before: &str, text: Text, after: &str) {
        if !text.is_empty() {
            self.raw(before);
            self.text(text);
            self.raw(after);
        }
    }

    /// The same for a code.
    #[inline(always)]
    pub fn code(&mut self, before: &str, code: &str, after: &str) {
        if !code.is_empty() {
            self.raw(before);
            match code.as_bytes().as_array::<4>() {
                Some(usual) => self.raw(usual),
                None => self.raw(code),
            }
            self.raw(after);
        }
    }

    #[inline(always)]
    pub fn number(&mut self, number: u64) {
        match u32::try_from(number) {
            Ok(small @ ..100_000_000) => {
                let (digits, zeros) = eight_digits(small, 1);
                self.part(&(digits >> (8 * zeros)).to_le_bytes(), 8 - zeros);
            }
            _ => self.raw(itoa::Buffer::new().format(number)),
        }
    }

    #[inline(always)]
    pub fn money(&mut self, money: Money) {
        if money.decimals == 2 && money.units < 100_000_000 {
            let (digits, zeros) = eight_digits(money.units as u32, 3);
            self.part(&(digits >> (8 * zeros)).to_le_bytes(), 6 - zeros);
            self.part(&(digits >> 48 << 8 | u64::from(b'.')).to_le_bytes(), 3);
        } else {
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(money.units).as_bytes();
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(money.decimals.into()));
            self.raw(if whole.is_empty() { b"0" } else { whole });
            if money.decimals > 0 {
                self.part(b".000", 1 + usize::from(money.decimals) - fraction.len());
                self.raw(fraction);
            }
        }
    }
}

/// The digits of a number below 10^8, the first in the lowest byte, and how many zeros lead all but `kept`.
#[inline(always)]
fn eight_digits(number: u32, kept: usize) -> (u64, usize) {
    // Each step halves every lane by a multiplication that stands for a division.
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x7F_0000_007F;
    let twos = hundreds | (fours - hundreds * 100) << 16;
    let tens = (twos * 103) >> 10 & 0x000F_000F_000F_000F;
    let digits = tens | (twos - tens * 10) << 8;
    (digits | u64::from_le_bytes([b'0'; 8]), (digits.trailing_zeros() as usize / 8).min(8 - kept))
}
