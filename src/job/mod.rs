//! A job's life: its lock and journal, resuming, claiming its payments, and publishing once.

mod build;
mod check;
mod command;
mod confirm;
mod history;
mod once;
mod operate;
mod outputs;
mod publish;
mod run;
mod spool;
mod state_dir;
mod summary;

pub use build::Build;
pub use confirm::Confirmed;
pub use history::{Action, Decision, State};
pub(crate) use history::{Sealed, Start};
pub use operate::{Cleaned, JobInfo, Jobs};
pub(crate) use outputs::{manifest_path, part_path};
pub use spool::{Input, RowWriter};
pub use summary::{DocumentInfo, Mode, Summary};
