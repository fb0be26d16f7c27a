//! A job's input files, bound to its fields, and one pass over all their rows.

mod share;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rayon::ThreadPool;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128_with_seed;

pub(super) use share::{Listed, Share, Stretch};

use super::verdicts::{Verdict, VerdictReader};
use super::{Budget, Monitor, Stage};
use crate::document::{Binding, Form, Record};
use crate::error::{Error, Result};
use crate::input::{Chunk, Decoder, Dialect, Kind, Opening, Row, Source, Stamp};
use crate::limits::{Charges, Limits};
use crate::parallel::{Commit, in_order};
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
        for Named { name, path } in files {
            let stamp = Stamp::of(path);
            let source = opener.open(path, name)?;
            let columns = source.columns().to_vec();
            let first_columns = list.first().map_or(&columns, |first| &first.columns);
            let binding = opener.form.bind_like(first_columns, name, &columns, source.sample())?;
            list.push(Input {
                name: name.clone(),
                path: path.clone(),
                binding,
                columns,
                dialect: source.dialect(),
                stamp,
                stretch: None,
            });
            spare = (files.len() == 1).then_some(source);
        }
        demand_one_scale(&list)?;
        Ok(Self { list, opener, spare: Mutex::new(spare) })
    }

    /// The size of the files on disk.
    pub fn bytes(&self) -> u64 {
        self.list.iter().map(Input::bytes).sum()
    }

    /// Whether all are uncompressed text, which is read with no memory to speak of.
    pub fn are_plain(&self) -> bool {
        self.list.iter().all(Input::is_plain)
    }

    /// Shows a good row of an input to the rules of `--limits`.
    #[inline]
    pub fn charge(
        &self,
        limits: &Limits,
        input: usize,
        row: (u32, &Row),
        record: &Record,
        out: &mut Charges,
    ) {
        if let Some(plan) = self.list[input].binding.plan() {
            limits.note((input, plan), row, record, out);
        }
    }

    /// Fails if a file was written to since it was bound: what we read of it may be half of each.
    pub fn check_untouched(&self) -> Result<()> {
        let touched =
            self.list.iter().find(|input| Stamp::of(&input.path).is_some_and(|now| Some(now) != input.stamp));
        touched.map_or(Ok(()), |input| Err(changed(&input.name)))
    }

    /// Gives every row in order, with its input and its line in the job. Returns the digest of all.
    pub fn visit_rows(
        &self,
        pool: &ThreadPool,
        monitor: &Monitor,
        each: impl FnMut(usize, u32, &Row) -> Result<()> + Send,
    ) -> Result<u128> {
        let (mut pass, each) = (Pass::new(self, Mark::default(), None, monitor), Mutex::new(each));
        let work = |batch: &mut Batch| {
            let (input, mut each) = (batch.input, each.lock().expect("no holder panics"));
            batch.rows(|line, row, _| each(input, line, row))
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
    /// A chunk that cannot be decoded has none, and tells its fault when it is read.
    fn table_end(&self, source: &Source, chunk: &mut Chunk) -> Option<u64> {
        let (plan, mut end) = (self.binding.plan().filter(|_| chunk.is_last)?, None);
        let decoded = source.decoder().decode(chunk, |row| {
            plan.find_end(row, &mut end);
            Ok(())
        });
        decoded.ok().and(end)
    }

    fn is_plain(&self) -> bool {
        self.dialect.kind != Kind::Workbook && !self.dialect.is_compressed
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

/// How far the inputs have been read, and what they held up to there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    input: usize,
    /// Of that input. Where chunks end depends on the content alone.
    chunks: u64,
    /// The sum of a hash of each chunk, seeded with its place, so that threads can add in any order.
    pub digest: u128,
    /// A job counts lines through all its inputs. This is the count before each input.
    line_bases: Vec<u32>,
    next_line: u32,
    pub is_complete: bool,
    /// What each task has read, if the tasks of a cluster have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shares: Vec<Share>,
}

impl Mark {
    pub fn is_beyond(&self, other: &Self) -> bool {
        (self.input, self.chunks) > (other.input, other.chunks)
    }

    /// No line that was read is greater.
    pub fn lines(&self) -> u32 {
        self.next_line
    }

    /// The input and the line in it.
    pub fn locate(&self, line: u32) -> (usize, u64) {
        let input = self.line_bases.partition_point(|&base| base < line).saturating_sub(1);
        (input, (line - self.line_bases[input]).into())
    }
}

/// One worker's chunk, and what has been decided about its rows.
#[derive(Default)]
pub(crate) struct Batch {
    chunk: Chunk,
    decoder: Option<Decoder>,
    pub input: usize,
    line_base: u32,
    seed: u64,
    digest: u128,
    verdicts: Vec<(u32, Verdict)>,
    /// The line of the row of totals that ends its file's table, if the chunk has one.
    table_end: Option<u64>,
}

impl Batch {
    /// Gives each row with its line in the job and its verdict.
    #[inline]
    pub fn rows(&mut self, mut each: impl FnMut(u32, &Row, Option<&Verdict>) -> Result<()>) -> Result<()> {
        let (mut verdicts, line_base) = (&self.verdicts[..], self.line_base);
        self.decoder.as_ref().expect("a batch is filled before it is read").decode(
            &mut self.chunk,
            #[inline(always)]
            |row| {
                let totals;
                let row = match self.table_end {
                    Some(end) if row.line > end => return Ok(()),
                    Some(end) if row.line == end => {
                        totals = Row { is_last: true, ..*row };
                        &totals
                    }
                    _ => row,
                };
                let (line, mut verdict) = (line_base + row.line as u32, None);
                while let [(its, next), later @ ..] = verdicts
                    && *its <= line
                {
                    (verdict, verdicts) = ((*its == line).then_some(next), later);
                }
                each(line, row, verdict)
            },
        )
    }
}

impl AsMut<Batch> for Batch {
    fn as_mut(&mut self) -> &mut Batch {
        self
    }
}

/// Reads all inputs once, in stretches.
pub(crate) struct Pass<'a> {
    inputs: &'a Inputs<'a>,
    pub mark: Mark,
    source: Option<Source>,
    verdicts: Option<VerdictReader<'a>>,
    monitor: &'a Monitor,
    bytes_before: u64,
}

impl<'a> Pass<'a> {
    pub fn new(
        inputs: &'a Inputs<'a>,
        from: Mark,
        verdicts: Option<VerdictReader<'a>>,
        monitor: &'a Monitor,
    ) -> Self {
        let bytes_before = inputs.list[..from.input].iter().map(Input::bytes).sum();
        Self { inputs, mark: from, source: None, verdicts, monitor, bytes_before }
    }

    /// How much of the files on disk lies behind.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_before + self.source.as_ref().map_or(0, Source::bytes_read)
    }

    /// Reads until the inputs end, or `pause` says so for one worker.
    pub fn read<W: AsMut<Batch> + Send>(
        &mut self,
        pool: &ThreadPool,
        workers: &mut [W],
        pause: impl Fn(&W, &Mark) -> bool + Sync,
        work: impl Fn(&mut W) -> Result<()> + Sync,
        commit: Option<Commit<'_, W>>,
    ) -> Result<()> {
        let take = |worker: &mut W| Ok(!pause(worker, &self.mark) && self.fill(worker.as_mut())?);
        let hash_and_work = |worker: &mut W| {
            let batch = worker.as_mut();
            batch.digest = batch.digest.wrapping_add(xxh3_128_with_seed(batch.chunk.bytes(), batch.seed));
            work(worker)
        };
        in_order(pool, workers, take, hash_and_work, commit)?;
        for worker in workers {
            self.mark.digest = self.mark.digest.wrapping_add(std::mem::take(&mut worker.as_mut().digest));
        }
        Ok(())
    }

    fn fill(&mut self, batch: &mut Batch) -> Result<bool> {
        while let Some(input) = self.inputs.list.get(self.mark.input) {
            if self.source.is_none() {
                self.open(input, &mut batch.chunk)?;
            }
            let (source, mark) = (self.source.as_mut().expect("it was just opened"), &mut self.mark);
            let is_filled = source.next_chunk(&mut batch.chunk)?;
            mark.next_line = u32::try_from(u64::from(mark.line_bases[mark.input]) + source.next_line())
                .map_err(|_| Error::data("a job takes at most 4,294,967,294 lines: make two jobs of it"))?;
            if !is_filled {
                (mark.input, mark.chunks, self.source) = (mark.input + 1, 0, None);
                self.bytes_before += input.bytes();
                continue;
            }
            mark.chunks += 1;
            batch.table_end = input.table_end(source, &mut batch.chunk);
            batch.decoder = Some(source.decoder());
            (batch.input, batch.line_base) = (mark.input, mark.line_bases[mark.input]);
            batch.seed = (mark.input as u64) << 40 | mark.chunks;
            if let Some(verdicts) = &mut self.verdicts {
                let first_line = batch.line_base + batch.chunk.lines().start as u32;
                verdicts.take(first_line..mark.next_line, &mut batch.verdicts)?;
            }
            self.monitor.progress(Stage::Reading, self.bytes_read(), self.inputs.bytes());
            return Ok(true);
        }
        self.mark.is_complete = true;
        Ok(false)
    }

    /// Sources cannot seek, so one that was read in part is read up to there again.
    fn open(&mut self, input: &Input, chunk: &mut Chunk) -> Result<()> {
        let spare = self.inputs.spare.lock().expect("no holder panics").take();
        let keys = input.stretch.map(|_| &input.columns[..]);
        let mut source =
            spare.map_or_else(|| self.inputs.opener.open_with_keys(&input.path, &input.name, keys), Ok)?;
        if source.columns() != input.columns {
            return Err(changed(&input.name));
        }
        input.stretch.map(|stretch| source.narrow(stretch.span)).transpose()?;
        let mark = &mut self.mark;
        if mark.chunks == 0 {
            mark.line_bases.push(input.stretch.map_or(mark.next_line, |stretch| stretch.line_base));
        }
        for _ in 0..mark.chunks {
            source.next_chunk(chunk)?;
        }
        self.source = Some(source);
        Ok(())
    }
}
