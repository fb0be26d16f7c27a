//! Documents in: any tool's pain.001 or pain.008, and the bank's pain.002.
//!
//! `window` and `walker` turn a file into the elements of well-formed XML. For `pain`, a `descent`
//! follows them through the standard's `layout`, and gathers the values that `paths` names; `shapes` spares
//! it the markup that it has seen before. `status` reads a bank's report.

mod content;
mod descent;
mod layout;
mod names;
mod pain;
mod paths;
mod shapes;
mod status;
mod tree;
mod values;
mod walker;
mod window;

#[cfg(test)]
mod tests;

pub(crate) use content::{count, decimal};
pub(crate) use pain::{EMPTY_ELEMENT, PainEvent, PainReader};
pub(crate) use paths::Note;
pub(crate) use status::{Reason, Report, Status, StatusEvent, read_status_report};
pub(crate) use values::{Locator, Part, Place};
pub(super) use window::forbidden_in;
