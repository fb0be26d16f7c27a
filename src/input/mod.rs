//! Rows from files.

mod row;

pub(crate) use row::{CellKind, Defect, OwnedRow, Row};
