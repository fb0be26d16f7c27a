//! Parses one row, cell by cell.

use std::ops::Range;

use memchr::{memchr, memchr3};

use crate::input::lines;

/// A cell's text, without the quotes around it.
pub(super) struct Cell {
    range: Range<usize>,
    is_quoted: bool,
}

impl Cell {
    pub fn write(&self, text: &str, out: &mut String) {
        let mut rest = &text[self.range.clone()];
        while let Some(quote) = memchr(b'"', rest.as_bytes()).filter(|_| self.is_quoted) {
            out.push_str(&rest[..=quote]);
            rest = &rest[quote + 2..];
        }
        out.push_str(rest);
    }
}

/// A whole row.
#[derive(Default)]
pub(super) struct Parsed {
    /// Where its line end starts.
    pub end: usize,
    pub cells: usize,
    /// Line breaks inside its cells.
    pub breaks: u64,
    /// The first cell that goes on after its closing quote. It is given as it stands, with its quotes.
    pub misquoted: Option<usize>,
}

/// Why the text ends before the row does.
#[derive(Debug, PartialEq)]
pub(super) enum Unfinished {
    /// The quote at this position is still open.
    InQuotes(usize),
    NoLineEnd,
}

/// Parses the row that `text` starts with. A quote means something only at the start of a cell.
pub(super) fn parse(text: &[u8], delimiter: u8, mut each: impl FnMut(Cell)) -> Result<Parsed, Unfinished> {
    let mut row = Parsed::default();
    let mut start = 0;
    loop {
        let is_quoted = text.get(start) == Some(&b'"');
        let mut after_quotes = start;
        if is_quoted {
            after_quotes = closing_quote(text, start).ok_or(Unfinished::InQuotes(start))? + 1;
            row.breaks += lines::count(&text[start..after_quotes]);
        }
        let rest = memchr3(delimiter, b'\n', b'\r', &text[after_quotes..]).ok_or(Unfinished::NoLineEnd)?;
        let end = after_quotes + rest;
        if is_quoted && rest == 0 {
            each(Cell { range: start + 1..end - 1, is_quoted });
        } else {
            row.misquoted = row.misquoted.or(is_quoted.then_some(row.cells));
            each(Cell { range: start..end, is_quoted: false });
        }
        row.cells += 1;
        if text[end] != delimiter {
            return Ok(Parsed { end, ..row });
        }
        start = end + 1;
    }
}

fn closing_quote(text: &[u8], opening: usize) -> Option<usize> {
    let mut from = opening + 1;
    loop {
        let quote = from + memchr(b'"', &text[from..])?;
        if text.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

/// See [`lines::Grammar::empty_row`]. The cells of an empty row hold blanks at most, quoted or not.
#[inline]
pub(super) fn empty_row(text: &[u8], delimiter: u8) -> Option<usize> {
    let (mut at_cell_start, mut in_quotes) = (true, false);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'"' if at_cell_start || in_quotes => in_quotes = !in_quotes,
            b'\n' | b'\r' if !in_quotes => return Some(at),
            b' ' | b'\t' => {}
            _ if byte == delimiter && !in_quotes => {}
            _ => return None,
        }
        at_cell_start = byte == delimiter && !in_quotes;
    }
    Some(text.len())
}
