//! A watched folder: each file that arrives becomes a job, or goes to `confirm`.
//!
//! ```text
//! inbox ──► dispatch ──► ticket ──► work ──────► folders
//! which are  gives each   fixes its  builds or    files it under
//! whole      a lane       settings   confirms it  done or failed
//! ```
//!
//! `lanes` divides memory and disk, `live` keeps the config in force, `news` tells what happens, and
//! `reason` why a file has failed. Why each input gives exactly one document is told in `ticket`.

mod dispatch;
mod folders;
mod inbox;
mod lanes;
mod live;
mod news;
mod reason;
mod ticket;
mod work;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use news::{WatchEvent, Watched};

use crate::config::Config;
use crate::error::Result;

/// Where a [`Watch`] looks, and how long it waits. Each field is a flag of `paysort watch`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WatchOptions {
    /// Where files arrive.
    pub inbox: PathBuf,
    /// Where documents go.
    pub outbox: PathBuf,
    /// Where inputs go once they are built; `done` in the inbox by default.
    pub done: Option<PathBuf>,
    /// Where the others go, with the reason beside them; `failed` in the inbox by default.
    pub failed: Option<PathBuf>,
    /// How long a file must stay unchanged before it is taken; 500 ms by default.
    pub quiet: Duration,
    /// Take a file only when there is one of its name with this ending, such as `.ready`.
    pub marker: Option<String>,
    /// The pause after a failure of the machine, which grows fourfold each time; 1 s by default.
    pub retry_after: Duration,
    /// Old work is cleaned up when it has been idle this long; 7 days by default.
    pub clean_after: Duration,
    /// A file to keep up to date, in Prometheus's text format.
    pub metrics: Option<PathBuf>,
    /// Return when no file is left to take.
    pub once: bool,
}

impl WatchOptions {
    /// The defaults for these two folders.
    pub fn new(inbox: impl Into<PathBuf>, outbox: impl Into<PathBuf>) -> Self {
        Self {
            inbox: inbox.into(),
            outbox: outbox.into(),
            done: None,
            failed: None,
            quiet: Duration::from_millis(500),
            marker: None,
            retry_after: Duration::from_secs(1),
            clean_after: Duration::from_secs(7 * 24 * 3600),
            metrics: None,
            once: false,
        }
    }
}

/// Builds each file that arrives in a folder, side by side under one budget of memory and disk.
///
/// ```
/// use paysort::{Config, Format, Watch, WatchOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// # std::fs::create_dir(folder.join("inbox"))?;
/// std::fs::write(folder.join("inbox/sales.csv"), "region,amount\nnorth,12.50\n")?;
///
/// let mut config = Config::default();
/// config.settings.format = Format::Xml;
/// config.settings.group_by = vec!["region".into()];
/// config.resources.state_dir = Some(folder.join("state"));
///
/// let mut options = WatchOptions::new(folder.join("inbox"), folder.join("outbox"));
/// options.once = true;
/// let watched = Watch::new(options, move || Ok(config.clone())).run()?;
/// assert_eq!(watched.built, 1);
/// assert!(folder.join("outbox/sales.xml").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Watch {
    options: WatchOptions,
    config: live::Load,
    listener: news::Listener,
    stop: Arc<AtomicBool>,
}

impl Watch {
    /// `config` is asked several times a second. New settings hold for the files that are taken from
    /// then on; the resources stay those of its first answer.
    pub fn new(options: WatchOptions, config: impl Fn() -> Result<Config> + Send + 'static) -> Self {
        Self { options, config: Box::new(config), listener: Box::new(|_| {}), stop: Arc::default() }
    }

    /// Calls `listener`, from any thread, with each line for a log.
    pub fn on_event(mut self, listener: impl Fn(&WatchEvent) + Send + Sync + 'static) -> Self {
        self.listener = Box::new(listener);
        self
    }

    /// Once `flag` is set, the jobs save their checkpoints and [`Watch::run`] returns. The next run
    /// resumes them.
    pub fn stop_on(mut self, flag: Arc<AtomicBool>) -> Self {
        self.stop = flag;
        self
    }

    /// Watches until it is stopped or, with [`WatchOptions::once`], until the inbox is drained.
    /// An input that fails is no error here: [`Watched::verdict`] makes it one.
    ///
    /// With glibc, this sets the allocator of the whole process to give large freed blocks back at once.
    pub fn run(self) -> Result<Watched> {
        dispatch::run(self)
    }
}
