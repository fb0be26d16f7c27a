//! Streams the rendered batches into the documents, and their payments into the job's index.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::checkpoint::Durability;
use super::fill::{Content, Fill, share_of};
use super::render::{Batch, Rendered, Slicer, miscount};
use super::split::Part;
use super::{Pipeline, Target, room_needed};
use crate::error::{Error, Result};
use crate::ledger::{Index, IndexWriter};
use crate::monitor::Stage;
use crate::parallel::in_order;
use crate::sort::{Merge, Position, Run, Totals};
use crate::storage::{Background, Buffers, Disk, Extent, StreamWriter, parent};

/// How much of the documents is written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Written {
    /// Of the next payment in the sorted order.
    position: Position,
    slicer: Slicer,
    output: Output,
    pub index: Option<Index>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Output {
    finished: Vec<Extent>,
    /// The payments in the finished documents.
    totals: Totals,
    open: Extent,
    rendered: Rendered,
}

impl Written {
    pub fn payments(&self) -> u64 {
        self.slicer.place
    }

    pub fn groups(&self) -> u64 {
        self.slicer.groups
    }

    /// Of each document that was begun.
    pub fn extents(&self) -> Vec<Extent> {
        self.output
            .finished
            .iter()
            .copied()
            .chain(Some(self.output.open).filter(|open| open.bytes > 0))
            .collect()
    }

    fn bytes(&self) -> u64 {
        self.extents().iter().map(|extent| extent.bytes).sum()
    }
}

/// Takes the batches in order.
struct Sink<'a> {
    disk: &'a Disk,
    target: &'a Target,
    background: &'a Background,
    buffers: &'a Arc<Buffers>,
    stream: Option<StreamWriter<'a>>,
    index: Option<IndexWriter<'a>>,
}

impl Sink<'_> {
    fn take(&mut self, batch: &Batch, part: &Part, output: &mut Output) -> Result<()> {
        if self.target.writes_documents() {
            let stream = match &mut self.stream {
                Some(stream) => stream,
                None => {
                    let path = self.target.staged(batch.part);
                    if output.open.bytes == 0 && self.disk.exists(&path)? {
                        // A late task of a cluster may still hold the old file open.
                        self.disk.remove(&path)?;
                    }
                    self.stream.insert(StreamWriter::open(
                        self.disk,
                        &path,
                        output.open.bytes,
                        self.background,
                        self.buffers.clone(),
                    )?)
                }
            };
            stream.write(&batch.text)?;
        }
        self.index.iter_mut().try_for_each(|index| batch.enter(index))?;
        output.open.append(batch.extent);
        output.rendered.add(&batch.rendered);
        if batch.ends_part {
            output.totals += std::mem::take(&mut output.rendered).check(part)?;
            output.finished.push(std::mem::take(&mut output.open));
            self.stream.take().map(|mut stream| stream.sync()).transpose()?;
        }
        Ok(())
    }

    /// Queues the syncs of all that was taken. After the last, the index can be read.
    fn sync(&mut self, is_last: bool) -> Result<Option<Index>> {
        let flush = if is_last { IndexWriter::flush } else { IndexWriter::hand_over };
        let index = self.index.as_mut().map(|index| flush(index).cloned()).transpose()?;
        self.stream.as_mut().map(StreamWriter::sync).transpose()?;
        if self.target.writes_documents() {
            let (disk, folder) = (self.disk.clone(), parent(&self.target.output).to_owned());
            let index = index.as_ref().map(|index| self.target.index_dir.join(&index.name));
            self.background.submit(move || {
                index.iter().try_for_each(|path| disk.sync_with_name(path))?;
                disk.sync_dir(&folder)
            })?;
        }
        Ok(index)
    }
}

impl Pipeline<'_> {
    /// Returns with the last syncs queued, so that the caller can use the time that they take.
    pub(super) fn write(&mut self, parts: &[Part]) -> Result<Written> {
        loop {
            let mut written = self.progress.written.clone();
            if written.slicer.part < parts.len() {
                let fill = self.fill(Content::Payments, &written.position)?.clone();
                let result =
                    self.tools.background.wait().and_then(|()| self.write_window(&fill, parts, &mut written));
                result.map_err(|error| self.lacks_room_to_write(error, &written))?;
            }
            if written.slicer.part == parts.len() {
                return self.check_written(written.output.totals).map(|()| written);
            }
        }
    }

    pub(super) fn check_written(&self, totals: Totals) -> Result<()> {
        let tally = &self.intake().tally;
        if totals != (Totals { count: tally.payments, sum: tally.raw_sum() }) {
            return Err(miscount("the payments that were written are not those that were read"));
        }
        Ok(())
    }

    pub(super) fn lacks_room_to_write(&self, mut error: Error, written: &Written) -> Error {
        let ledger = &self.tools.target.index_dir;
        // On one disk it is chance which of the two is refused first, so the document's need is told too.
        if error.cause().is_full_disk() && error.path().is_some_and(|path| path.starts_with(ledger)) {
            let needed = self.intake().tally.payments * size_of::<crate::ledger::Entry>() as u64;
            error = error.and(room_needed(ledger, (needed, "the ledger's index")));
        }
        let needed = self.expected_bytes(written).saturating_sub(self.progress.written.bytes());
        self.lacks_room(error, parent(&self.tools.target.output), (needed, "the rest of the document"))
    }

    /// The size of all documents, judged by what is written.
    fn expected_bytes(&self, written: &Written) -> u64 {
        let payments = self.intake().tally.payments;
        let done = written.output.totals.count + written.output.rendered.payments.count;
        if done == 0 { payments * 400 } else { share_of(written.bytes(), payments, done) }
    }

    fn write_window(&mut self, fill: &Fill, parts: &[Part], written: &mut Written) -> Result<()> {
        let (budget, target, spill, background) =
            (self.budget, self.tools.target, self.spill.clone(), self.tools.background);
        let (renderer, header, monitor, is_debit) =
            (self.renderer(), self.tools.header, self.tools.monitor, self.tools.form.is_debit());
        let payments = self.intake().tally.payments;
        let is_large = self.expected_bytes(written) > 64 << 20;
        let huge_pages = is_large && budget.stream_buffer_bytes >= 4 << 20;
        let backlog = budget.writing_bytes.saturating_sub(fill.runs.iter().map(Run::memory).sum());
        let buffers = Arc::new(Buffers::new(budget.stream_buffer_bytes, backlog, is_large));
        let index = self.tools.form.is_payments().then(|| {
            let index = written.index.clone().unwrap_or_else(|| Index::new(target.index_name.clone()));
            IndexWriter::open(self.tools.disk, &target.index_dir, index, budget.slab_entries)
                .map(|writer| writer.behind(background, huge_pages))
        });
        let mut sink = Sink {
            disk: self.tools.disk,
            target,
            background,
            buffers: &buffers,
            stream: None,
            index: index.transpose()?,
        };
        let mut merge = Merge::new(&spill, &fill.runs, &written.position)?;
        let mut batches: Vec<_> = (0..budget.batches).map(|_| Batch::default()).collect();
        loop {
            let (started, first_place) = (Instant::now(), written.slicer.place);
            let last_place = first_place + self.payments_to_checkpoint(written, &buffers)?;
            let Written { slicer, output, .. } = written;
            let take = |batch: &mut Batch| {
                let is_due = slicer.place >= last_place || started.elapsed() >= budget.checkpoint_interval;
                if slicer.place > first_place && (is_due || monitor.must_stop()) {
                    return Ok(false);
                }
                monitor.progress(Stage::Writing, slicer.place, payments);
                slicer.fill(batch, &mut merge, (fill, parts), budget.batch_bytes)
            };
            let render = |batch: &mut Batch| {
                batch.render(&renderer, header, parts, is_debit);
                Ok(())
            };
            in_order(
                self.tools.pool,
                &mut batches,
                take,
                render,
                Some(&mut |batch| sink.take(batch, &parts[batch.part], output)),
            )?;
            let is_last = written.slicer.part == parts.len() && merge.piece().is_none();
            written.index = sink.sync(is_last)?;
            if is_last {
                return Ok(());
            }

            let next = merge.position().or(fill.window.until.clone());
            written.position = next.ok_or_else(|| miscount("fewer payments were sorted than were read"))?;
            self.progress.written = written.clone();
            let current = self.current();
            (current.runs, current.window.from) = (merge.rest(), written.position.clone());
            self.save(if monitor.must_stop() { Durability::Full } else { Durability::Synced })?;
            monitor.go_on()?;
            if merge.piece().is_none() {
                return Ok(());
            }
        }
    }

    /// Work files go only behind a checkpoint, so a tight disk calls for many. Else a few let them shrink,
    /// spaced so that one's sync builds up a backlog that lasts until the next.
    fn payments_to_checkpoint(&self, written: &Written, buffers: &Buffers) -> Result<u64> {
        let (expected, payments) = (self.expected_bytes(written), self.intake().tally.payments);
        let spacing = (buffers.backlog_bytes() as u64).max(128 << 20) >> u32::from(written.payments() == 0);
        let holds_files = !self.progress.runs().all(Run::is_in_memory);
        let mut bytes =
            if holds_files { spacing.min(expected / 4).max(self.budget.checkpoint_bytes) } else { u64::MAX };
        let free = || self.tools.disk.free_bytes(parent(&self.tools.target.output)).unwrap_or(u64::MAX);
        let unwritten =
            expected.saturating_sub(written.bytes()) + written.bytes().min(self.budget.writing_bytes as u64);
        if free() < unwritten.saturating_mul(2) {
            self.tools.background.wait()?;
            bytes = bytes.min((free() / 4).max(self.budget.checkpoint_bytes / 64));
        }
        Ok(share_of(payments, bytes, expected).min(payments))
    }
}
