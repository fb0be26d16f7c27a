//! A job's input files, bound to its fields.

mod footer;
mod pass;
mod share;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use rayon::ThreadPool;
use serde::{Deserialize, Serialize};

pub(crate) use pass::{Batch, Mark, Pass};
pub(super) use share::{Listed, Share, Stretch};

use crate::budget::Budget;
use crate::document::{Binding, Form, Record};
use crate::error::{Error, Result};
use crate::input::{Compression, Dialect, Kind, Opening, Placed, Source, Stamp};
use crate::limits::{Charges, Limits};
use crate::monitor::Monitor;
use crate::payment::Plan;
use crate::settings::Settings;

/// A regular file, and what messages call it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Named {
    pub name: String,
    pub path: PathBuf,
}

pub(crate) struct Input {
    pub name: String,
    path: PathBuf,
    pub binding: Binding,
    pub columns: Vec<String>,
    pub dialect: Dialect,
    stamp: Option<Stamp>,
    /// All that a task reads of it.
    stretch: Option<Stretch>,
    /// The line of the row of totals above its footer, once the whole file has been searched for that.
    table_end: OnceLock<Option<u64>>,
    /// What it keeps in [`Opener::scratch`] while it is open.
    scratch_bytes: u64,
}

pub(crate) struct Inputs<'a> {
    pub list: Vec<Input>,
    opener: Opener<'a>,
    /// The only input, still open from binding, as opening a workbook is slow.
    spare: Mutex<Option<Source>>,
}

/// Opens sources for one job.
#[derive(Clone)]
pub(crate) struct Opener<'a> {
    pub form: &'a Form,
    pub settings: &'a Settings,
    pub budget: Budget,
    pub scratch: PathBuf,
    /// See [`Opening::scratch_cap`].
    pub scratch_cap: Option<u64>,
}

impl Opener<'_> {
    pub fn open(&self, path: &Path, name: &str) -> Result<Source> {
        self.open_with_keys(path, name, None)
    }

    /// See [`Source::open_with_keys`].
    pub fn open_with_keys(&self, path: &Path, name: &str, keys: Option<&[String]>) -> Result<Source> {
        let opening = Opening {
            settings: self.settings,
            memory: self.budget.source_bytes,
            scratch: &self.scratch,
            scratch_cap: self.scratch_cap,
            chunk_bytes: self.budget.chunk_bytes,
            is_known_header: &|cell| self.form.is_known_header(cell),
        };
        Source::open_with_keys(path, name, &opening, keys)
    }
}

impl<'a> Inputs<'a> {
    /// Binds every input before any is read, so that a missing column in the last is found at once.
    pub fn bind(files: &[Named], opener: Opener<'a>) -> Result<Self> {
        let (mut list, mut spare) = (Vec::<Input>::new(), None);
        for file @ Named { name, path } in files {
            let (stamp, source) = (Stamp::of(path), opener.open(path, name)?);
            let first_columns = list.first().map_or(source.columns(), |first| &first.columns);
            let binding = opener.form.bind_like(first_columns, name, source.columns(), source.sample())?;
            list.push(Input::new(file, stamp, &source, binding));
            spare = (files.len() == 1).then_some(source);
        }
        demand_one_scale(&list)?;
        Ok(Self { list, opener, spare: Mutex::new(spare) })
    }

    /// The size of the files on disk.
    pub fn bytes(&self) -> u64 {
        self.list.iter().map(Input::bytes).sum()
    }

    /// The most that they keep in [`Opener::scratch`] at one time. A [`Pass`] closes each such input
    /// before it opens the next.
    pub fn scratch_bytes(&self) -> u64 {
        self.list.iter().map(|input| input.scratch_bytes).max().unwrap_or(0)
    }

    /// Whether all are uncompressed text, which is read with no memory to speak of.
    pub fn are_plain(&self) -> bool {
        self.list.iter().all(Input::is_plain)
    }

    /// The jobs whose rejected payments they hold, and `None` if they hold others.
    pub fn resent_jobs(&self) -> BTreeSet<Option<&str>> {
        self.list.iter().filter_map(|input| input.binding.plan()).flat_map(Plan::resent_jobs).collect()
    }

    /// The one job whose rejected payments are all that they hold.
    pub fn resent_job(&self) -> Option<&str> {
        let jobs = self.resent_jobs();
        jobs.first().copied().flatten().filter(|_| jobs.len() == 1)
    }

    /// The memory that reading them takes.
    pub fn memory(&self) -> usize {
        /// Beside its window, which may take all that a source is given.
        const ZSTD_BYTES: usize = 3 << 20;
        let has_zstd = self.list.iter().any(|input| input.dialect.compression == Some(Compression::Zstd));
        if self.are_plain() {
            0
        } else {
            self.opener.budget.source_bytes + usize::from(has_zstd) * ZSTD_BYTES
        }
    }

    /// Shows a good row of an input to the rules of `--limits`.
    #[inline]
    pub fn charge(&self, limits: &Limits, placed: Placed, record: &Record, out: &mut Charges) {
        if let Some(plan) = self.list[placed.input].binding.plan() {
            limits.note(plan, placed, record, out);
        }
    }

    /// Fails if a file was written to since it was bound: what we read of it may be half of each.
    pub fn check_untouched(&self) -> Result<()> {
        let touched =
            self.list.iter().find(|input| Stamp::of(&input.path).is_some_and(|now| Some(now) != input.stamp));
        touched.map_or(Ok(()), |input| Err(changed(&input.name)))
    }

    /// Gives every row in order. Returns the digest of all.
    pub fn visit_rows(
        &self,
        pool: &ThreadPool,
        monitor: &Monitor,
        each: impl FnMut(Placed) -> Result<()> + Send,
    ) -> Result<u128> {
        let (mut pass, each) = (Pass::new(self, Mark::default(), None, monitor), Mutex::new(each));
        let work = |batch: &mut Batch| {
            let mut each = each.lock().expect("no holder panics");
            batch.rows(|placed, _| each(placed))
        };
        pass.read(pool, &mut [Batch::default()], |_, _| monitor.must_stop(), work, None)?;
        monitor.go_on().map(|()| pass.mark.digest)
    }

    /// Whether the inputs still start with what `mark` has seen.
    pub fn still_reach(&self, mark: &Mark, pool: &ThreadPool, monitor: &Monitor) -> Result<bool> {
        if mark.is_joined() {
            return self.still_have_shares(mark, pool, monitor);
        }
        let mut pass = Pass::new(self, Mark::default(), None, monitor);
        let mut batches: Vec<_> = (0..pool.current_num_threads()).map(|_| Batch::default()).collect();
        let reached = |now: &Mark| !mark.is_complete && (now.input, now.chunks) >= (mark.input, mark.chunks);
        match pass.read(pool, &mut batches, |_, now| reached(now) || monitor.must_stop(), |_| Ok(()), None) {
            Err(error) if error.kind() == crate::error::ErrorKind::Data => Ok(false),
            result => result.and(monitor.go_on()).map(|()| pass.mark.digest == mark.digest),
        }
    }
}

impl Input {
    fn new(Named { name, path }: &Named, stamp: Option<Stamp>, source: &Source, binding: Binding) -> Self {
        Self {
            name: name.clone(),
            path: path.clone(),
            binding,
            columns: source.columns().to_vec(),
            dialect: source.dialect(),
            stamp,
            stretch: None,
            table_end: OnceLock::new(),
            scratch_bytes: source.scratch_bytes(),
        }
    }

    fn is_plain(&self) -> bool {
        self.dialect.kind != Kind::Workbook && self.dialect.compression.is_none()
    }

    fn bytes(&self) -> u64 {
        self.stamp.map_or(0, |stamp| stamp.bytes)
    }
}

/// Versions of one payment may stand in different inputs, so all must be comparable.
fn demand_one_scale(inputs: &[Input]) -> Result<()> {
    let mut scales =
        inputs.iter().filter_map(|input| Some((&input.name, input.binding.plan()?.version_scale()?)));
    let Some((first, scale)) = scales.next() else { return Ok(()) };
    let Some((other, its_scale)) = scales.find(|(_, other)| *other != scale) else { return Ok(()) };
    let (these, those) = (scale.words(), its_scale.words());
    Err(Error::data(format!(
        "--keep-latest cannot compare the {these} of {first} with the {those} of {other}"
    ))
    .and("Write the versions of all inputs in one way."))
}

pub(super) fn changed(name: &str) -> Error {
    Error::machine(format!("{name} changed while it was being read: wait until it is whole"))
}
