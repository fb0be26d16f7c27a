//! CSV as RFC 4180 has it, with any separator and line end.
//!
//! Nearly every row is *regular*: one line, with quotes only around whole cells. Those are found and
//! split 64 bytes at a time. The others go through [`plain`], which defines what a row means.

mod cut;
mod decode;
mod layout;
mod plain;

pub(super) use layout::Layout;

use crate::vector::Processor;

/// The shape of the rows of one file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Csv {
    pub delimiter: u8,
    /// The cells that each row has.
    pub width: usize,
    /// Fewer than `width` where every line ends in separators with nothing between them.
    columns: usize,
    /// Whether a quoted cell may hold lines that look like rows. In payments, that is two stray quotes.
    allows_rows_in_cells: bool,
    processor: Processor,
}
