//! Finds where rows end, and refuses quotes that would merge them.

use super::Csv;
use super::plain::{self, Parsed, Unfinished};
use crate::input::Defect;
use crate::input::lines::{FindLines, Found, Grammar, Watch, Window};
use crate::vector::{self, BLOCK, Vector};

const QUOTE_CURE: &str = "close or remove the quote; inside a quoted cell, write a quote twice";

impl Grammar for Csv {
    fn find_rows(&self, window: &Window<'_>, found: &mut Found<'_>) -> Result<(), Defect> {
        if !self.processor.run(FindLines { window, found, watch: AnyQuote }) {
            return Ok(());
        }
        while self.processor.run(FindLines { window, found, watch: IrregularQuote::new(self.delimiter) }) {
            let start = found.next_start(window.padded);
            let text = &window.padded[start..window.length];
            let row = match plain::parse(text, self.delimiter, drop) {
                Ok(row) => row,
                Err(Unfinished::InQuotes(quote)) if window.is_final => {
                    let defect = Defect::new("quote", "this quote is not closed", QUOTE_CURE);
                    return Err(defect.showing(&text[quote..]));
                }
                Err(_) => break,
            };
            if row.breaks > 0 && self.merges_rows(&text[..row.end], &row) {
                let problem = "a quote is not closed on this line, and would swallow the rows after it";
                return Err(Defect::new("quote", problem, QUOTE_CURE).showing(text));
            }
            found.ends.push((start + row.end) as u32 | Found::MARK);
            found.inner_breaks += row.breaks;
        }
        Ok(())
    }

    fn empty_row(&self, text: &[u8]) -> Option<usize> {
        plain::empty_row(text, self.delimiter)
    }
}

impl Csv {
    /// Whether a row of several lines may really be several rows, joined by stray quotes.
    fn merges_rows(&self, text: &[u8], row: &Parsed) -> bool {
        if row.misquoted.is_some() || row.cells != self.width {
            return true;
        }
        if self.allows_rows_in_cells || self.width == 1 {
            return false;
        }
        let is_whole_row = |line: &[u8]| memchr::memchr_iter(self.delimiter, line).count() + 1 >= self.width;
        let mut lines = text.split(|byte| matches!(byte, b'\n' | b'\r'));
        // One of the outer lines is whole in any row whose first or last cell has the break.
        let outer = [lines.next(), lines.next_back()];
        outer.into_iter().flatten().all(is_whole_row) || lines.any(is_whole_row)
    }
}

/// Many files have no quote at all, and need no more than this.
struct AnyQuote;

impl Watch for AnyQuote {
    #[inline(always)]
    fn stops(&mut self, vector: impl Vector, block: &[u8; BLOCK], _: u64) -> u64 {
        vector.equal(block, b'"')
    }
}

/// Stops at a quote that is not at the edge of a cell, and at a line break inside quotes.
struct IrregularQuote {
    delimiter: u8,
    /// What the last byte of the block before was.
    in_quotes: u64,
    may_open: u64,
    closed: u64,
}

impl IrregularQuote {
    fn new(delimiter: u8) -> Self {
        Self { delimiter, in_quotes: 0, may_open: 1, closed: 0 }
    }
}

impl Watch for IrregularQuote {
    #[inline(always)]
    fn stops(&mut self, vector: impl Vector, block: &[u8; BLOCK], breaks: u64) -> u64 {
        let quotes = vector.equal(block, b'"');
        // A doubled quote reads as one that closes and one that opens.
        let edges = vector.equal(block, self.delimiter) | breaks | quotes;
        let in_quotes = vector::between(quotes) ^ self.in_quotes;
        let (opening, closing) = (quotes & in_quotes, quotes & !in_quotes);
        let opens_inside_cell = opening & !(edges << 1 | self.may_open);
        let goes_on_after_closing = (closing << 1 | self.closed) & !edges;
        (self.in_quotes, self.may_open, self.closed) =
            (vector::carried(in_quotes), edges >> 63, closing >> 63);
        opens_inside_cell | goes_on_after_closing | (breaks & in_quotes)
    }
}
