//! The library's way in.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rayon::ThreadPool;

use super::command::{Command, Origin};
use super::once::Gate;
use super::state_dir::StateDir;
use super::{Input, Summary};
use crate::budget::Budget;
use crate::error::Result;
use crate::monitor::{Event, Monitor};
use crate::pipeline::Crew;
use crate::settings::{Resources, Settings};
use crate::storage::{Disk, return_freed_memory};

/// One build or check. See the [crate's documentation](crate) for an example.
#[must_use]
pub struct Build<'a> {
    inputs: Vec<Input<'a>>,
    settings: Settings,
    pub(crate) resources: Resources,
    overwrite: bool,
    pub(crate) monitor: Monitor,
    pub(crate) disk: Disk,
    /// Takes the place of the budget that follows from the resources.
    pub(crate) budget: Option<Budget>,
    /// Makes it a command that is built [once](super::once).
    pub(crate) gate: Option<Gate>,
    /// Runs the tasks of a cluster.
    pub(crate) crew: Option<Arc<dyn Crew>>,
}

/// What one run works with.
pub(super) struct Host {
    pub state: StateDir,
    pub resources: Resources,
    pub overwrite: bool,
    pub budget: Budget,
    pub pool: ThreadPool,
    pub monitor: Monitor,
    pub gate: Option<Gate>,
    pub crew: Option<Arc<dyn Crew>>,
}

impl Host {
    pub fn new(
        disk: &Disk,
        resources: Resources,
        budget: Option<Budget>,
        monitor: Monitor,
        overwrite: bool,
    ) -> Result<Self> {
        let budget = budget.map_or_else(|| Budget::new(&resources), Ok)?;
        // Else the blocks that one stage has freed would stay in the heaps beside the next.
        return_freed_memory();
        let pool = budget.pool()?;
        Ok(Self {
            state: StateDir::locate(disk, &resources)?,
            resources,
            overwrite,
            budget,
            pool,
            monitor,
            crew: None,
            gate: None,
        })
    }
}

impl<'a> Build<'a> {
    /// A build with no input yet.
    pub fn new(settings: Settings) -> Self {
        let (inputs, resources, monitor) = Default::default();
        Self {
            inputs,
            settings,
            resources,
            overwrite: false,
            monitor,
            disk: Disk::system(),
            budget: None,
            crew: None,
            gate: None,
        }
    }

    /// Adds an input. Their order is the order of the rows.
    pub fn input(mut self, input: Input<'a>) -> Self {
        self.inputs.push(input);
        self
    }

    /// Sets the memory, disk, threads and folders.
    pub fn resources(mut self, resources: Resources) -> Self {
        self.resources = resources;
        self
    }

    /// Whether to replace a file at the output's name. By default that is an error.
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.overwrite = overwrite;
        self
    }

    /// Calls `listener` with progress and notes.
    pub fn on_event(mut self, listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        self.monitor.listener = Some(Arc::new(listener));
        self
    }

    /// Once `flag` is set, the job saves a checkpoint and ends with an error. It can be resumed.
    pub fn stop_on(mut self, flag: Arc<AtomicBool>) -> Self {
        self.monitor.stop = flag;
        self
    }

    /// Builds the document, or resumes the job that the same call has left unfinished.
    ///
    /// On success the document is whole, synced and at its final name.
    pub fn run(self, output: impl AsRef<Path>) -> Result<Summary> {
        let output = output.as_ref();
        let (host, command, inputs) = self.prepare(output)?;
        let mut summary = super::run::build(&host, &command, inputs)?;
        for path in summary.files.iter_mut().map(|file| &mut file.path).chain(&mut summary.manifest) {
            *path = output.with_file_name(path.file_name().unwrap_or_default());
        }
        Ok(summary)
    }

    /// Makes every check of [`Build::run`], but writes no document and records nothing.
    pub fn check(self) -> Result<Summary> {
        let (host, command, inputs) = self.prepare(Path::new(".paysort-check"))?;
        super::check::check(&host, &command, inputs)
    }

    /// The checks of the settings that need no input.
    pub(crate) fn check_settings(settings: &Settings) -> Result<()> {
        crate::input::named_encoding(settings)?;
        crate::limits::validate(settings)?;
        let no_file = Origin { name: String::new(), path: None };
        let command = Command::new(vec![no_file], Path::new(".paysort-check"), settings.clone())?;
        crate::document::Form::new(settings, command.header()?.today()?).map(drop)
    }

    /// Gives up the job that this call has left unfinished. One that may have published stays: this is its id.
    pub(crate) fn abandon(self, output: &Path) -> Result<Option<String>> {
        let (host, command, _) = self.prepare(output)?;
        super::once::abandon(&host, &command)
    }

    fn prepare(mut self, output: &Path) -> Result<(Host, Command, Vec<Input<'a>>)> {
        let host = Host::new(&self.disk, self.resources, self.budget, self.monitor, self.overwrite)?;
        let origins = self.inputs.iter_mut().map(Input::settle).collect::<Result<_>>()?;
        let command = Command { once: self.gate.is_some(), ..Command::new(origins, output, self.settings)? };
        Ok((Host { gate: self.gate, crew: self.crew, ..host }, command, self.inputs))
    }
}
