//! Turns payment rows of any size into one grouped XML document.

mod document;
mod error;
mod input;
mod parallel;
mod payment;
mod settings;
mod sort;
mod storage;

pub use error::{Error, ErrorKind, Fault, Faults, Result};
pub use settings::{ByteSize, Format, Repeats, Resources, Settings};
