//! Reads runs side by side, and yields their pieces in the order of (head, line).

use std::collections::BinaryHeap;

use rayon::prelude::*;

use super::run::{Cursor, RunWriter, Unpacker};
use super::{Piece, Position, Run, Sizes, Spill, Totals};
use crate::error::Result;

pub(crate) struct Merge<'a> {
    spill: &'a Spill,
    unpacker: Unpacker,
    /// Cursors at later groups. They are boxed because the heap moves them all the time.
    waiting: BinaryHeap<Box<Cursor>>,
    /// Cursors in the current group; the last has the earliest line.
    #[expect(clippy::vec_box, reason = "they move to and from the heap")]
    active: Vec<Box<Cursor>>,
    head: Vec<u8>,
    group: Totals,
    starts_group: bool,
}

impl<'a> Merge<'a> {
    /// Skips what lies before `from`.
    pub fn new(spill: &'a Spill, runs: &[Run], from: &Position) -> Result<Self> {
        let (unpacker, waiting, active, head, group) = Default::default();
        let mut merge = Self { spill, unpacker, waiting, active, head, group, starts_group: true };
        for run in runs {
            let (mut cursor, mut skip) =
                (Box::new(Cursor::near(run.clone(), from, spill, &mut merge.unpacker)?), 0);
            while cursor.advance(skip, spill, &mut merge.unpacker)? {
                skip = cursor.piece().before(from).map_or(0, |piece| piece.count);
                if skip == 0 {
                    merge.waiting.push(cursor);
                    break;
                }
            }
        }
        merge.open_group();
        Ok(merge)
    }

    /// `None` at the end.
    #[inline]
    pub fn piece(&self) -> Option<Piece<'_>> {
        self.active.last().map(|cursor| Piece { group: self.group, ..cursor.piece() })
    }

    /// Where the merge stands; `None` at the end.
    pub fn position(&self) -> Option<Position> {
        self.piece().map(|piece| Position { head: piece.head.to_vec(), line: piece.first_line() })
    }

    /// Moves past the first `count` records of the current piece.
    pub fn advance(&mut self, count: u64) -> Result<()> {
        let Some(mut cursor) = self.active.pop() else { return Ok(()) };
        if cursor.advance(count, self.spill, &mut self.unpacker)? {
            if cursor.head() == self.head {
                let place = self.active.partition_point(|other| other.line() > cursor.line());
                self.active.insert(place, cursor);
            } else {
                self.waiting.push(cursor);
            }
        }
        self.starts_group = self.active.is_empty();
        if self.starts_group {
            self.open_group();
        }
        Ok(())
    }

    /// Visits all pieces that are left.
    pub fn for_each(mut self, mut each: impl FnMut(&Piece) -> Result<()>) -> Result<()> {
        while let Some(piece) = self.piece() {
            each(&piece)?;
            self.advance(piece.count)?;
        }
        Ok(())
    }

    /// The runs without the files that lie wholly behind the merge.
    pub fn rest(&self) -> Vec<Run> {
        self.active.iter().chain(&self.waiting).map(|cursor| cursor.rest()).collect()
    }

    fn open_group(&mut self) {
        let Some(first) = self.waiting.pop() else { return };
        self.head.clear();
        self.head.extend_from_slice(first.head());
        self.group = first.piece().group;
        self.active.push(first);
        while self.waiting.peek().is_some_and(|next| *next == self.active[0]) {
            let next = self.waiting.pop().expect("it was just seen");
            self.group += next.piece().group;
            self.active.push(next);
        }
        self.active.sort_unstable_by_key(|cursor| std::cmp::Reverse(cursor.line()));
    }
}

/// One step towards a merge that fits in `memory`: joins the smallest runs of a few partitions, in
/// parallel. Returns false if the runs fit as they are. The caller removes the files that fall away.
pub(crate) fn compact(runs: &mut Vec<Run>, memory: usize, spill: &Spill, sizes: &Sizes) -> Result<bool> {
    /// Old and new files lie side by side during a step, so steps are kept small.
    const FAN_IN: usize = 12;
    if Run::fit(runs, memory) {
        return Ok(false);
    }
    let needed: usize = runs.iter().map(|run| run.largest_frame).sum();
    let mut left = runs.clone();
    left.sort_by_key(Run::bytes);
    let (mut batches, mut reading) = (Vec::new(), 0);
    while batches.len() < rayon::current_num_threads().min(sizes.partitions)
        && reading < sizes.merge_bytes.min(needed - memory)
        && left.len() >= 2
    {
        // Runs of one partition share their groups; but any runs can be joined, and at last must be.
        let partition = left[0].partition;
        let has_sibling = left[1..].iter().any(|run| run.partition == partition);
        let mut size = 0;
        let batch = left.extract_if(.., |run| {
            let fits = size < 2 || (size < FAN_IN && reading + run.largest_frame <= sizes.merge_bytes);
            let taken = fits && (run.partition == partition || !has_sibling);
            if taken {
                size += 1;
                reading += run.largest_frame;
            }
            taken
        });
        batches.push(batch.collect::<Vec<_>>());
    }
    let joined = batches.par_iter().map(|batch| {
        let mut writer = RunWriter::new(Some(spill), batch[0].partition, sizes);
        let mut merge = Merge::new(spill, batch, &Position::default())?;
        while let Some(piece) = merge.piece() {
            writer.push(&piece, !merge.starts_group)?;
            merge.advance(piece.count)?;
        }
        writer.finish()
    });
    left.extend(joined.collect::<Result<Vec<_>>>()?.into_iter().flatten());
    *runs = left;
    Ok(true)
}
