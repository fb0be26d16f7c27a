//! Excel workbooks (Office Open XML), streamed.
//!
//! A workbook is a zip archive of XML parts ([`package`]). Its list of sheets, its styles and its shared
//! texts are read first ([`workbook`], [`texts`], [`scratch`]), and a sheet and its header are chosen ([`table`]). Then
//! the sheet's XML is cut between rows ([`sheet`]), and parsed in parallel ([`cells`], [`value`]).

mod cells;
mod package;
mod scratch;
mod sheet;
mod styles;
mod table;
mod texts;
mod value;
mod workbook;
mod xml;

pub(super) use package::is_zip;
pub(super) use scratch::TextCache;
pub(super) use sheet::{Sheet, SheetCutter};
pub(super) use table::Table;
