//! Groups records by key in fixed memory. It knows keys, lines and bytes, and nothing of payments.
//!
//! Workers push records into the lanes of a [`Wave`], hashed by key into partitions. When the wave is
//! full, each partition is sorted and grouped, in parallel, into a [`Run`] of checksummed frames.
//! A [`Merge`] of the runs yields the groups in key order, in pieces.
//!
//! A record's *head* is its key followed by what its group shares; it is stored once for each piece.

mod bucket;
mod merge;
mod order;
mod piece;
mod run;
mod spill;
mod wave;
mod window;

#[cfg(test)]
mod tests;

pub(crate) use bucket::prefetch;
pub(crate) use merge::{Merge, compact};
pub(crate) use piece::{Piece, Record, Totals, records};
pub(crate) use run::Run;
pub(crate) use spill::Spill;
pub(crate) use wave::{Lane, Wave};
pub(crate) use window::{Position, Survey, Window};

/// The sizes of a sorter's buffers and files.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    /// Starts the names of its files, so that two sorters can share a folder.
    pub label: char,
    /// Records and their bookkeeping, in all lanes together.
    pub wave_bytes: usize,
    /// A job whose only wave is no larger than this touches no work file.
    pub in_memory_bytes: usize,
    pub partitions: usize,
    pub frame_bytes: usize,
    /// The least size of a work file. A run is cut into several, so that it can shrink as it is read.
    pub segment_bytes: usize,
    /// One frame of each run must fit in this.
    pub merge_bytes: usize,
}

/// The first bytes of a head, filled up with zeros. Where two differ, they order as their heads do.
#[inline]
fn padded_start<const N: usize>(head: &[u8]) -> [u8; N] {
    head.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; N];
        padded[..head.len()].copy_from_slice(head);
        padded
    })
}
