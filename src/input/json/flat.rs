//! Splits a line that has only known keys, and no escape, exponent or nested value.

use super::Keys;
use crate::input::CellKind;
use crate::vector::{self, BLOCK, Kernel, Vector};

/// Fills `spans` and `kinds`. Gives `None` for any other line, valid or not.
pub(super) struct Split<'a> {
    /// A line end and a block of padding follow `end`.
    pub text: &'a [u8],
    pub start: usize,
    pub end: usize,
    pub keys: &'a Keys,
    pub spans: &'a mut [(u32, u32)],
    pub kinds: &'a mut [CellKind],
}

impl Kernel for Split<'_> {
    /// The bytes in all values.
    type Output = Option<usize>;

    #[inline(always)]
    fn run(self, vector: impl Vector) -> Option<usize> {
        let Self { text, start, end, keys, spans, kinds } = self;
        let after_space = |at: usize| if text[at] == b' ' { at + 1 } else { at };
        spans.fill((0, 0));
        kinds.fill(CellKind::Text);
        let (mut at, mut column, mut bytes) = (start, 0, 0);
        if text[at] != b'{' {
            return None;
        }
        loop {
            at = after_space(at + 1);
            // Most lines have their keys in one order.
            match keys.pattern(column) {
                Some(key) if !vector.same(vector::block_at(text, at), &key.bytes) & key.mask == 0 => {
                    at += key.length
                }
                _ => {
                    let close = string_end(vector, text, at)?;
                    column = keys.column(&text[at + 1..close]).filter(|_| text[close + 1] == b':')?;
                    at = close + 2;
                }
            }
            at = after_space(at);
            let (value, next) = match text[at] {
                b'"' => {
                    let close = string_end(vector, text, at)?;
                    (at + 1..close, close + 1)
                }
                b'n' if text[at..].starts_with(b"null") => (at..at, at + 4),
                b't' if text[at..].starts_with(b"true") => (at..at + 4, at + 4),
                b'f' if text[at..].starts_with(b"false") => (at..at + 5, at + 5),
                _ => {
                    kinds[column] = CellKind::Number;
                    let end = number_end(text, at)?;
                    (at..end, end)
                }
            };
            let is_repeated = spans[column].0 != 0;
            spans[column] = (value.start as u32, value.end as u32);
            (at, column, bytes) = (next, column + 1, bytes + value.len());
            if is_repeated || text[at] != b',' {
                return (!is_repeated && text[at] == b'}' && at + 1 == end).then_some(bytes);
            }
        }
    }
}

/// Where the string at `open` has its closing quote.
#[inline(always)]
fn string_end(vector: impl Vector, text: &[u8], open: usize) -> Option<usize> {
    if text[open] != b'"' {
        return None;
    }
    let mut at = open + 1;
    loop {
        let block = vector::block_at(text, at);
        let stops = vector.equal(block, b'"') | vector.equal(block, b'\\') | vector.controls(block);
        if stops != 0 {
            at += stops.trailing_zeros() as usize;
            return (text[at] == b'"').then_some(at);
        }
        at += BLOCK;
    }
}

#[inline(always)]
fn number_end(text: &[u8], start: usize) -> Option<usize> {
    let after_digits = |at: usize| {
        text[at..]
            .iter()
            .position(|byte| !byte.is_ascii_digit())
            .filter(|&count| count > 0)
            .map(|count| at + count)
    };
    let first = start + usize::from(text[start] == b'-');
    let end = if text[first] == b'0' { first + 1 } else { after_digits(first)? };
    if text[end] == b'.' { after_digits(end + 1) } else { Some(end) }
}
