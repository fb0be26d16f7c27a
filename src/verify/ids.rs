//! Finds repeated ids by their exact text, in fixed memory.

use std::os::unix::fs::PermissionsExt;

use rayon::ThreadPool;
use tempfile::TempDir;

use crate::document::read::Place;
use crate::error::{Error, Result};
use crate::pipeline::Budget;
use crate::settings::Resources;
use crate::sort::{Merge, Position, Record, Run, Sizes, Spill, Wave, compact, records};
use crate::storage::Disk;

/// The reader's window, and a decompressor before it.
const READER_BYTES: usize = 4 << 20;
/// A longer id or account is a fault of its own, and would not be bounded by a frame.
const MAX_KEY_BYTES: usize = 256;

/// What the documents of one call share.
pub(super) struct Workplace {
    pool: ThreadPool,
    sizes: Sizes,
    spill: Spill,
    _folder: TempDir,
}

impl Workplace {
    pub fn new(budget: &Budget, resources: &Resources) -> Result<Self> {
        let (disk, parent) = (Disk::system(), resources.work_dir.clone().unwrap_or_else(std::env::temp_dir));
        disk.create_dirs(&parent)?;
        let private = std::fs::Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("paysort-verify-").permissions(private).tempdir_in(&parent);
        let folder = folder.map_err(|error| Error::io("make a folder in", &parent, &error))?;
        let spill = Spill::new(&disk, folder.path().into(), resources.disk.map(|size| size.0));
        if spill.cap().is_some() {
            spill.start_compressing();
        }
        let pool = rayon::ThreadPoolBuilder::new().num_threads(budget.threads).build();
        let pool = pool.map_err(|error| Error::machine(format!("cannot start threads: {error}")))?;
        Ok(Self { pool, sizes: budget.without(READER_BYTES).sort, spill, _folder: folder })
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

pub(super) struct Ids<'a> {
    workplace: &'a Workplace,
    wave: Wave,
    runs: Vec<Run>,
    key: Vec<u8>,
    count: u64,
}

impl<'a> Ids<'a> {
    pub fn new(workplace: &'a Workplace) -> Result<Self> {
        workplace.spill.keep_only(&[workplace.sizes.label], [])?;
        let wave = Wave::new(&workplace.sizes, 1, 0)?;
        Ok(Self { workplace, wave, runs: Vec::new(), key: Vec::new(), count: 0 })
    }

    /// `scope` is what the id must be unique under.
    #[inline]
    pub fn push(&mut self, kind: IdKind, scope: &str, id: &str, place: Place) -> Result<()> {
        if id.is_empty() || scope.len() + id.len() > MAX_KEY_BYTES {
            return Ok(());
        }
        // XML holds no NUL. The id comes first because it tells keys apart soonest.
        self.key.clear();
        for part in [id.as_bytes(), &[0, kind as u8], scope.as_bytes(), &[0]] {
            self.key.extend_from_slice(part);
        }
        let body = [place.block, place.payment].map(|number| saturate(number).to_le_bytes());
        self.count += 1;
        let record = Record { line: saturate(self.count), amount: place.line, body: body.as_flattened() };
        let mut lane = self.wave.lanes().next().expect("it has one lane");
        lane.push(&self.key, self.key.len(), record)?;
        if self.count.is_multiple_of(64) && lane.is_full() {
            let Workplace { pool, sizes, spill, .. } = self.workplace;
            let is_worn = self.wave.is_worn();
            self.runs.extend(pool.install(|| self.wave.flush(Some(spill)))?);
            if is_worn {
                self.wave = Wave::new(sizes, 1, 0)?;
            }
        }
        Ok(())
    }

    /// Visits every use of an id but its first, in the order of the ids.
    pub fn repeats(self, mut each: impl FnMut(Repeat)) -> Result<()> {
        let Self { workplace: Workplace { pool, sizes, spill, .. }, mut wave, mut runs, .. } = self;
        let fits = runs.is_empty() && wave.bytes() <= sizes.in_memory_bytes;
        runs.extend(pool.install(|| wave.flush((!fits).then_some(spill)))?);
        drop(wave);
        while pool.install(|| compact(&mut runs, sizes.merge_bytes, spill, sizes))? {
            spill.keep_only(&[sizes.label], &runs)?;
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
            Ok(())
        })
    }
}

/// Past four billion ids, a repeat is still found, though its place may be named wrongly.
fn saturate(number: u64) -> u32 {
    u32::try_from(number).unwrap_or(u32::MAX)
}
