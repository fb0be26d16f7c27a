//! A job's life: its lock and journal, resuming, claiming its payments, and publishing once.
//!
//! ```text
//! run ──► workshop ──► drive: the pipeline ──► seal ──► claim ──► publish
//! ```
//!
//! `history` is the journal that each step writes to, and `state_dir` the folder of all jobs.

mod build;
mod check;
mod claim;
mod clean;
mod command;
mod confirm;
mod drive;
mod export;
mod finder;
mod history;
mod once;
mod operate;
mod outputs;
mod publish;
mod replace;
mod run;
mod seal;
mod spool;
mod standing;
mod state;
mod state_dir;
mod summary;
#[cfg(test)]
mod tests;
mod workshop;

pub use build::Build;
pub use clean::Cleaned;
pub use confirm::Confirmed;
pub use export::{Export, Exported};
pub(crate) use finder::Finder;
pub(crate) use history::{Sealed, Start};
pub use operate::{JobInfo, Jobs};
pub(crate) use outputs::{manifest_path, part_path};
pub use spool::{Input, RowWriter};
pub use state::{Action, Decision, State};
pub(crate) use state_dir::PrivateFolder;
pub use summary::{DocumentInfo, Mode, Summary};
