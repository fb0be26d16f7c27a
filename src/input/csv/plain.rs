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
    let after_spaces =
        |at: usize| at + text[at..].iter().take_while(|&&byte| byte == b' ' && byte != delimiter).count();
    let ends_cell = |at: usize| text.get(at).is_some_and(|byte| [delimiter, b'\n', b'\r'].contains(byte));
    let mut start = 0;
    loop {
        let opening = after_spaces(start);
        let closing = match text.get(opening) {
            Some(b'"') if opening == start => {
                Some(closing_quote(text, start, false).ok_or(Unfinished::InQuotes(start))?)
            }
            // People type `a, "b, c"`. Where such a quote does not enclose the cell, it is plain text.
            Some(b'"') => {
                closing_quote(text, opening, true).filter(|quote| ends_cell(after_spaces(quote + 1)))
            }
            _ => None,
        };
        let after_quotes = closing.map_or(start, |quote| after_spaces(quote + 1));
        let end = after_quotes
            + memchr3(delimiter, b'\n', b'\r', &text[after_quotes..]).ok_or(Unfinished::NoLineEnd)?;
        row.breaks += closing.map_or(0, |quote| lines::count(&text[opening..quote]));
        match closing {
            Some(quote) if end == after_quotes => each(Cell { range: opening + 1..quote, is_quoted: true }),
            _ => {
                row.misquoted = row.misquoted.or(closing.and(Some(row.cells)));
                each(Cell { range: start..end, is_quoted: false });
            }
        }
        row.cells += 1;
        if text[end] != delimiter {
            return Ok(Parsed { end, ..row });
        }
        start = end + 1;
    }
}

fn closing_quote(text: &[u8], opening: usize, on_same_line: bool) -> Option<usize> {
    let mut from = opening + 1;
    loop {
        let found = if on_same_line {
            memchr3(b'"', b'\n', b'\r', &text[from..])
        } else {
            memchr(b'"', &text[from..])
        };
        let quote = found.map(|offset| from + offset).filter(|&at| text[at] == b'"')?;
        if text.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

/// See [`lines::Grammar::empty_row`]. The cells of an empty row hold blanks at most, quoted or not.
#[inline]
pub(super) fn empty_row(text: &[u8], delimiter: u8) -> Option<usize> {
    // Nearly every row is told by its first byte.
    if text.first().is_some_and(|&first| first > b'"' && first != delimiter) {
        return None;
    }
    let (mut at_cell_start, mut in_quotes) = (true, false);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'"' if at_cell_start || in_quotes => in_quotes = !in_quotes,
            b'\n' | b'\r' if !in_quotes => return Some(at),
            b' ' | b'\t' => {}
            _ if byte == delimiter && !in_quotes => {}
            _ => return None,
        }
        at_cell_start = !in_quotes && (byte == delimiter || (at_cell_start && byte == b' '));
    }
    Some(text.len())
}
