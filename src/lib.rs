//! Turns payment rows of any size into one grouped XML document, ISO 20022 or generic, in fixed memory
//! and with no database.
//!
//! A [`Build`] takes [`Settings`] and [`Input`]s: files, readers, or rows that you push.
//!
//! ```
//! use paysort::{Build, Input, Resources, Settings};
//!
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path();
//! let mut settings = Settings::default();
//! settings.set.insert("debtor_name".into(), "Example Works".into());
//! settings.set.insert("debtor_iban".into(), "DE89370400440532013000".into());
//! settings.set.insert("execution_date".into(), "next".into());
//!
//! let mut resources = Resources::default();
//! resources.state_dir = Some(folder.join("state"));
//!
//! let rows = Input::rows("invoices", |rows| {
//!     rows.push(["end_to_end_id", "creditor_name", "creditor_iban", "amount"])?;
//!     rows.push(["INV-1", "Sample Supplies", "DE80123456780000001001", "16.08"])?;
//!     rows.push(["INV-2", "Pattern Print", "NL35EXMP0000002002", "0.29"])
//! });
//! let summary = Build::new(settings).resources(resources).input(rows).run(folder.join("out.xml"))?;
//! assert_eq!(summary.totals["EUR"], "16.37");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every build is a job in a state folder. The same call resumes it after a failure, and the folder's
//! ledger refuses payments that an earlier job holds. [`Jobs`] lists the jobs and records decisions on
//! them. An [`Error`]'s [kind](ErrorKind) says who has to act. The library never prints. To keep within its memory,
//! it has glibc give blocks of 128 KiB or more back to the system when they are freed, in the whole process.
//!
//! | to | use |
//! | --- | --- |
//! | read the bank's answer, and get the rejected rows | [`Jobs::confirm`], [`Jobs::export`] |
//! | write the sign-off sheet | [`Jobs::report`] |
//! | check any tool's document | [`verify()`], [`Verify`] |
//! | build what arrives in a folder | [`Watch`] |
//! | build on many hosts | [`Cluster`] |
//! | read or write a config file | [`Config::load`], [`sample_config`], [`profile_text`] |

mod budget;
mod cluster;
mod config;
mod document;
mod error;
mod init;
mod input;
mod job;
mod ledger;
mod limits;
mod monitor;
mod parallel;
mod payment;
mod pipeline;
mod report;
mod settings;
mod sort;
mod storage;
mod vector;
mod verify;
mod watch;

pub use cluster::{Cluster, Scheduler};
pub use config::Config;
pub use error::{Error, ErrorKind, Fault, Faults, Printable, Result};
pub use init::{profile_text, sample_config};
pub use job::{
    Action, Build, Cleaned, Confirmed, Decision, DocumentInfo, Export, Exported, Input, JobInfo, Jobs, Mode,
    RowWriter, State, Summary,
};
pub use ledger::Status;
pub use monitor::{Event, Stage};
pub use report::{HashedFile, Sheet};
pub use settings::{ByteSize, Format, Repeats, Resources, Settings};
pub use verify::{Verified, Verify, verify};
pub use watch::{Watch, WatchEvent, WatchOptions, Watched};
