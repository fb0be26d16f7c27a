//! Rows from files: CSV, JSON Lines and Excel workbooks.
//!
//! A [`Source`] cuts its file into [`Chunk`]s of whole rows. That is serial, so it does as little as it
//! can. A [`Decoder`] turns a chunk into [`Row`]s, on any thread.

mod chunk;
mod csv;
mod decimal;
mod defect;
mod file;
mod foreign;
mod header;
mod json;
mod lines;
mod row;
mod source;
mod stream;
#[cfg(test)]
mod tests;
mod text;
mod xlsx;

pub(crate) use chunk::{CHUNK_BYTES, CHUNK_ROWS, Chunk};
pub(crate) use defect::Defect;
pub(crate) use file::{InputFile, Stamp, is_pipe, read_error};
pub(crate) use header::{SHORTEST_IBAN, has_shape_of_iban};
pub(crate) use row::{CellKind, OwnedRow, Placed, Row};
pub(crate) use source::{Decoder, Dialect, Kind, Opening, Source, Span};
pub(crate) use stream::{Compression, Stream, is_packed};
pub(crate) use text::named_encoding;

/// The longest row, as UTF-8 text.
const MAX_ROW_BYTES: usize = 1 << 20;
/// The most cells in a row: as many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;
