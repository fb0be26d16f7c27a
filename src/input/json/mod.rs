//! JSON Lines: one object on each line, whose keys are the columns.
//!
//! Lines without escapes or nested values are split in place by [`flat`]. The others go through
//! [`plain`], which defines what a line means.

mod decode;
mod flat;
mod keys;
mod plain;

pub(super) use keys::Keys;

use super::lines::{FindLines, Found, Grammar, Watch, Window};
use crate::input::Defect;
use crate::vector::{BLOCK, Processor, Vector};

/// Comment lines on top do not hide the kind of file, so that they are reported as the bad JSON they are.
pub(super) fn is_json_lines(head: &[u8]) -> bool {
    let mut text = head.trim_ascii_start();
    while let ([b'#' | b'/' | b'`', ..], Some(end)) = (text, memchr::memchr(b'\n', text)) {
        text = text[end..].trim_ascii_start();
    }
    starts_with_object(text)
}

pub(super) fn starts_with_object(text: &[u8]) -> bool {
    let inside = text.trim_ascii_start().strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    matches!(inside, Some([b'"' | b'}', ..]))
}

/// Every line is a row, since JSON has no line break inside a string.
pub(super) struct Lines;

impl Grammar for Lines {
    fn find_rows(&self, window: &Window<'_>, found: &mut Found<'_>) -> Result<(), Defect> {
        Processor::detect().run(FindLines { window, found, watch: Self });
        Ok(())
    }

    fn empty_row(&self, text: &[u8]) -> Option<usize> {
        let Some(end) = memchr::memchr2(b'\n', b'\r', text) else { return Some(text.len()) };
        plain::is_empty(&text[..end]).then_some(end)
    }
}

impl Watch for Lines {
    #[inline(always)]
    fn stops(&mut self, _: impl Vector, _: &[u8; BLOCK], _: u64) -> u64 {
        0
    }
}
