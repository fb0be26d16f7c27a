//! One pass over all rows of a job's inputs, and the mark of how far it has come.

use rayon::ThreadPool;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::footer::Footers;
use super::{Input, Inputs, Share, changed};
use crate::error::{Error, Result};
use crate::input::{Chunk, Decoder, Placed, Row, Source};
use crate::monitor::{Monitor, Stage};
use crate::parallel::{Commit, in_order};
use crate::pipeline::verdicts::{Verdict, VerdictReader};
use crate::storage::return_freed_memory;

/// How far the inputs have been read, and what they held up to there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(super) input: usize,
    /// Of that input. Where chunks end depends on the content alone.
    pub(super) chunks: u64,
    /// The sum of a hash of each chunk, seeded with its place, so that threads can add in any order.
    pub digest: u128,
    /// A job counts lines through all its inputs. This is the count before each input.
    pub(super) line_bases: Vec<u32>,
    pub(super) next_line: u32,
    pub is_complete: bool,
    /// What each task has read, if the tasks of a cluster have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) shares: Vec<Share>,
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
    /// The line of the row of totals that ends its file's table. No row of the chunk below it may be a payment.
    table_end: Option<u64>,
}

impl Batch {
    /// Gives each row with its verdict.
    #[inline]
    pub fn rows(&mut self, mut each: impl FnMut(Placed, Option<&Verdict>) -> Result<()>) -> Result<()> {
        let (mut verdicts, input, line_base) = (&self.verdicts[..], self.input, self.line_base);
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
                each(Placed { input, line, row }, verdict)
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
    /// A large workbook has ended. All workers must let go of it before the next input is opened.
    must_close: bool,
    footers: Footers,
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
        Self {
            inputs,
            mark: from,
            source: None,
            must_close: false,
            footers: Footers::default(),
            verdicts,
            monitor,
            bytes_before,
        }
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
        mut commit: Option<Commit<'_, W>>,
    ) -> Result<()> {
        let hash_and_work = |worker: &mut W| {
            let batch = worker.as_mut();
            batch.digest = batch.digest.wrapping_add(xxh3_128_with_seed(batch.chunk.bytes(), batch.seed));
            work(worker)
        };
        loop {
            let take = |worker: &mut W| Ok(!pause(worker, &self.mark) && self.fill(worker.as_mut())?);
            in_order(pool, workers, take, hash_and_work, commit.as_mut().map(|commit| &mut **commit as _))?;
            for batch in workers.iter_mut().map(W::as_mut) {
                self.mark.digest = self.mark.digest.wrapping_add(std::mem::take(&mut batch.digest));
                batch.decoder = None;
            }
            if !std::mem::take(&mut self.must_close) {
                return Ok(());
            }
            return_freed_memory();
        }
    }

    fn fill(&mut self, batch: &mut Batch) -> Result<bool> {
        while let Some(input) = self.inputs.list.get(self.mark.input) {
            if self.source.is_none() {
                // It would keep the last workbook open beside the next.
                batch.decoder = None;
                self.open(input, &mut batch.chunk)?;
            }
            let (source, mark) = (self.source.as_mut().expect("it was just opened"), &mut self.mark);
            let is_filled = source.next_chunk(&mut batch.chunk)?;
            mark.next_line = u32::try_from(u64::from(mark.line_bases[mark.input]) + source.next_line())
                .map_err(|_| Error::data("a job takes at most 4,294,967,294 lines: make two jobs of it"))?;
            if !is_filled {
                (mark.input, mark.chunks, self.source) = (mark.input + 1, 0, None);
                self.bytes_before += input.bytes();
                self.must_close = input.scratch_bytes > 0 && mark.input < self.inputs.list.len();
                if self.must_close {
                    return Ok(false);
                }
                continue;
            }
            mark.chunks += 1;
            let put_back = |source: &mut Source| seek(input, source, mark.chunks, &mut Chunk::default());
            batch.table_end =
                self.footers.table_end(input, source, &mut batch.chunk, self.monitor, put_back)?;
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

    fn open(&mut self, input: &Input, chunk: &mut Chunk) -> Result<()> {
        let spare = self.inputs.spare.lock().expect("no holder panics").take();
        let keys = input.stretch.map(|_| &input.columns[..]);
        let mut source =
            spare.map_or_else(|| self.inputs.opener.open_with_keys(&input.path, &input.name, keys), Ok)?;
        if source.columns() != input.columns {
            return Err(changed(&input.name));
        }
        let mark = &mut self.mark;
        if mark.chunks == 0 {
            mark.line_bases.push(input.stretch.map_or(mark.next_line, |stretch| stretch.line_base));
        }
        seek(input, &mut source, mark.chunks, chunk)?;
        self.source = Some(source);
        Ok(())
    }
}

/// Takes a source from its file's first row past the first `chunks` of an input, by reading them again.
fn seek(input: &Input, source: &mut Source, chunks: u64, chunk: &mut Chunk) -> Result<()> {
    input.stretch.map(|stretch| source.narrow(stretch.span)).transpose()?;
    (0..chunks).try_for_each(|_| source.next_chunk(chunk).map(drop))
}
