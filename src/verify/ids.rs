//! Finds repeated ids by their exact text, in fixed memory.

use std::sync::mpsc;

use rayon::ThreadPool;
use rayon::prelude::*;

use crate::budget::Budget;
use crate::document::read::Place;
use crate::error::{Error, Result};
use crate::job::PrivateFolder;
use crate::monitor::Monitor;
use crate::settings::Resources;
use crate::sort::{Merge, Position, Record, Run, Sizes, Spill, Wave, compact, records};
use crate::storage::Disk;

/// The reader's windows and shapes, and the batches that wait.
const READER_BYTES: usize = 8 << 20;
/// A longer id or account is a fault of its own, and would not be bounded by a frame.
const MAX_KEY_BYTES: usize = 256;
/// Half for its keys, and half for their places.
const BATCH_BYTES: usize = 64 << 10;
const BATCH_IDS: usize = BATCH_BYTES / 2 / size_of::<(usize, Place)>();
/// So many always may wait for the sorter.
const WAITING_BATCHES: usize = 32;
/// In a larger wave, most steps miss the processor's cache.
const MAX_WAVE_BYTES: usize = 24 << 20;

/// What the documents of one call share.
pub(super) struct Workplace {
    /// The threads beside the reader's; or one that works only while the reader waits.
    pool: ThreadPool,
    budget: Budget,
    spill: Spill,
    pub monitor: Monitor,
    _folder: PrivateFolder,
}

impl Workplace {
    pub fn new(resources: &Resources, monitor: Monitor) -> Result<Self> {
        let budget = Budget::new(resources)?;
        let (disk, parent) = (Disk::system(), resources.work_dir.clone().unwrap_or_else(std::env::temp_dir));
        let folder = PrivateFolder::new(&disk, &parent, "verify")?;
        let spill = Spill::new(&disk, folder.path().into(), resources.disk.map(|size| size.0));
        if spill.cap().is_some() {
            spill.start_compressing();
        }
        let pool = crate::parallel::pool((budget.threads - 1).max(1))?;
        Ok(Self { pool, budget, spill, monitor, _folder: folder })
    }

    pub fn has_threads(&self) -> bool {
        self.budget.threads > 1
    }

    /// Equal ids share a partition. So each is merged on its own, which is quicker than a merge of all.
    fn has_repeats(&self, pool: &ThreadPool, runs: &[Run], partitions: usize) -> Result<bool> {
        let search = |partition| {
            let runs: Vec<_> = runs.iter().filter(|run| run.partition == partition).cloned().collect();
            let mut found = false;
            Merge::new(&self.spill, &runs, &Position::default())?.for_each(|piece| {
                found |= piece.group.count > 1;
                self.monitor.go_on()
            })?;
            Ok(found)
        };
        pool.install(|| (0..partitions).into_par_iter().map(search).try_reduce(|| false, |a, b| Ok(a | b)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IdKind {
    /// Unique in the document.
    Block,
    /// Unique under the ordering account.
    EndToEnd,
    /// Unique in its block.
    Instruction,
}

impl IdKind {
    const ALL: [Self; 3] = [Self::Block, Self::EndToEnd, Self::Instruction];
}

/// An id that an earlier block or payment has too.
pub(super) struct Repeat<'a> {
    pub kind: IdKind,
    pub id: &'a str,
    pub place: Place,
    pub first: Place,
}

/// Keys end to end, and where each ends and was found.
struct Batch {
    keys: Vec<u8>,
    entries: Vec<(usize, Place)>,
}

impl Default for Batch {
    fn default() -> Self {
        Self { keys: Vec::with_capacity(BATCH_BYTES / 2), entries: Vec::with_capacity(BATCH_IDS) }
    }
}

/// The reader's way into a [`Sorter`].
pub(super) struct Ids<'a> {
    batch: Batch,
    hand_over: &'a mut dyn FnMut(Batch) -> Result<()>,
}

impl Ids<'_> {
    /// `scope` is what the id must be unique under.
    #[inline]
    pub fn push(&mut self, kind: IdKind, scope: &str, id: &str, place: Place) -> Result<()> {
        if id.is_empty() || scope.len() + id.len() > MAX_KEY_BYTES {
            return Ok(());
        }
        let Batch { keys, entries } = &mut self.batch;
        // XML holds no NUL. The id comes first because it tells keys apart soonest.
        keys.extend_from_slice(id.as_bytes());
        keys.extend_from_slice(&[0, kind as u8]);
        keys.extend_from_slice(scope.as_bytes());
        keys.push(0);
        entries.push((keys.len(), place));
        let has_room = entries.len() < BATCH_IDS && keys.len() + MAX_KEY_BYTES + 3 <= BATCH_BYTES / 2;
        if has_room { Ok(()) } else { (self.hand_over)(std::mem::take(&mut self.batch)) }
    }
}

pub(super) struct Sorter<'a> {
    workplace: &'a Workplace,
    sizes: Sizes,
    waiting_batches: usize,
    wave: Wave,
    runs: Vec<Run>,
    count: u64,
}

impl<'a> Sorter<'a> {
    /// The reader of its document needs `unpacking_bytes` more than any does.
    pub fn new(workplace: &'a Workplace, unpacking_bytes: usize) -> Result<Self> {
        let sizes = workplace.budget.without(READER_BYTES + unpacking_bytes).sort;
        let wave_bytes = sizes.wave_bytes.min(MAX_WAVE_BYTES);
        // What the wave leaves of its share lets the reader go on while that is sorted.
        let waiting_batches =
            WAITING_BATCHES + (sizes.wave_bytes - wave_bytes).min(wave_bytes / 2) / BATCH_BYTES;
        let sizes = Sizes { wave_bytes, ..sizes };
        workplace.spill.keep_only(&[sizes.label], [])?;
        Ok(Self {
            workplace,
            sizes,
            waiting_batches,
            wave: Wave::new(&sizes, 1, 0)?,
            runs: Vec::new(),
            count: 0,
        })
    }

    /// Takes the ids that `read` pushes, on another thread if one is allowed.
    pub fn gather(&mut self, read: impl FnOnce(&mut Ids) -> Result<()>) -> Result<()> {
        let read = |hand_over: &mut dyn FnMut(Batch) -> Result<()>| {
            let mut ids = Ids { batch: Batch::default(), hand_over };
            read(&mut ids)?;
            (ids.hand_over)(ids.batch)
        };
        let workplace = self.workplace;
        if !workplace.has_threads() {
            return read(&mut |batch| self.take(&batch));
        }
        let (sender, batches) = mpsc::sync_channel(self.waiting_batches);
        let mut sorted = Ok(());
        let read = workplace.pool.in_place_scope(|scope| {
            scope.spawn(|_| sorted = batches.into_iter().try_for_each(|batch| self.take(&batch)));
            read(&mut move |batch| sender.send(batch).map_err(|_| Error::machine("the sorter has stopped")))
        });
        sorted.and(read)
    }

    fn take(&mut self, batch: &Batch) -> Result<()> {
        let (mut lane, mut start) = (self.wave.lanes().next().expect("it has one lane"), 0);
        for &(end, place) in &batch.entries {
            let body = [place.block, place.payment].map(|number| saturate(number).to_le_bytes());
            self.count += 1;
            let record = Record { line: saturate(self.count), amount: place.line, body: body.as_flattened() };
            lane.push(&batch.keys[start..end], end - start, record)?;
            start = end;
        }
        if lane.is_full() {
            let Workplace { pool, spill, .. } = self.workplace;
            let is_worn = self.wave.is_worn();
            self.runs.extend(pool.install(|| self.wave.flush(Some(spill)))?);
            if is_worn {
                self.wave = Wave::new(&self.sizes, 1, 0)?;
            }
        }
        Ok(())
    }

    /// Visits every use of an id but its first, in the order of the ids.
    pub fn repeats(self, mut each: impl FnMut(Repeat)) -> Result<()> {
        let Self { workplace, ref sizes, mut wave, mut runs, .. } = self;
        let Workplace { budget, spill, monitor, .. } = workplace;
        // The reader is done, so all threads can work.
        let pool = budget.pool()?;
        let fits = runs.is_empty() && wave.bytes() <= sizes.in_memory_bytes;
        runs.extend(pool.install(|| wave.flush((!fits).then_some(spill)))?);
        drop(wave);
        if Run::fit(&runs, sizes.merge_bytes) && !workplace.has_repeats(&pool, &runs, sizes.partitions)? {
            return Ok(());
        }
        while pool.install(|| compact(&mut runs, sizes.merge_bytes, spill, sizes))? {
            spill.keep_only(&[sizes.label], &runs)?;
            monitor.go_on()?;
        }
        let (mut key, mut first) = (Vec::new(), Place::default());
        Merge::new(spill, &runs, &Position::default())?.for_each(|piece| {
            for record in records(piece.records).take_while(|_| piece.group.count > 1) {
                let number = |index: usize| u32::from_le_bytes(record.body.as_chunks().0[index]).into();
                let place = Place { block: number(0), payment: number(1), line: record.amount };
                if key != piece.head {
                    (key, first) = (piece.head.to_vec(), place);
                    continue;
                }
                let end = memchr::memchr(0, &key).expect("a NUL ends the id");
                let (id, kind) =
                    (String::from_utf8_lossy(&key[..end]), IdKind::ALL[usize::from(key[end + 1])]);
                each(Repeat { kind, id: &id, place, first });
            }
            monitor.go_on()
        })
    }
}

/// Past four billion ids, a repeat is still found, though its place may be named wrongly.
fn saturate(number: u64) -> u32 {
    u32::try_from(number).unwrap_or(u32::MAX)
}
