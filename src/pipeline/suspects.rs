//! Finds the ids that may occur more than once, so that only those need be sorted.
//!
//! Two Bloom filters do it. They may suspect an id that is alone, which costs time, and never miss one that
//! is not.

use memmap2::MmapMut;
use xxhash_rust::xxh3::xxh3_64;

use super::Pipeline;
use crate::error::Result;
use crate::input::Placed;
use crate::sort::prefetch;
use crate::storage::large_buffer;

/// A filter of this share of an input's text suspects about one id in a hundred.
const TEXT_PER_BYTE: u64 = 64;
/// A guess at how much text a byte of a compressed input holds.
const PACKING: u64 = 8;
/// So many bits of a word may be set, for about one wrong suspect in a thousand.
const SPARSE_BITS: usize = 8;
/// How many ids ahead memory is asked for.
const AHEAD: usize = 16;

/// All bits of one hash lie in one word, so that it costs one cache miss.
struct Filter {
    memory: MmapMut,
    /// Of the words in use.
    len: usize,
}

impl Filter {
    fn new(bytes: usize) -> Result<Self> {
        let len = (bytes / size_of::<u64>()).max(1);
        Ok(Self { memory: large_buffer(len * size_of::<u64>(), bytes >= 4 << 20)?, len })
    }

    #[inline]
    fn words(&self) -> &[u64] {
        &bytemuck::cast_slice(&self.memory)[..self.len]
    }

    /// Halves it as long as it stays sparse, so that it fits a cache. Neighbouring words fall together.
    fn shrink(&mut self) {
        let set: usize = self.words().iter().map(|word| word.count_ones() as usize).sum();
        let words: &mut [u64] = bytemuck::cast_slice_mut(&mut self.memory);
        while self.len.is_multiple_of(2) && self.len / 2 * SPARSE_BITS >= set {
            self.len /= 2;
            (0..self.len).for_each(|word| words[word] = words[2 * word] | words[2 * word + 1]);
        }
    }

    /// The word of a hash, and its bits there.
    #[inline]
    fn place(&self, hash: u64) -> (usize, u64) {
        let word = (u128::from(hash) * self.len as u128) >> 64;
        (word as usize, [0, 6, 12, 18].iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63)))
    }

    #[inline]
    fn may_hold(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        self.words()[word] & bits == bits
    }

    #[inline]
    fn insert(&mut self, hash: u64) {
        let (word, bits) = self.place(hash);
        bytemuck::cast_slice_mut::<_, u64>(&mut self.memory)[word] |= bits;
    }
}

/// Holds every id that two rows share, and a few others.
pub(super) struct Suspects(Filter);

impl Suspects {
    #[inline]
    pub fn include(&self, id: &[u8]) -> bool {
        self.0.may_hold(xxh3_64(id))
    }
}

struct Census {
    seen: Filter,
    seen_again: Filter,
}

impl Census {
    fn new(seen_bytes: usize, suspects_bytes: usize) -> Result<Self> {
        Ok(Self {
            seen: Filter::new(seen_bytes)?,
            seen_again: Filter::new(1 << suspects_bytes.max(1).ilog2())?,
        })
    }

    fn count(&mut self, hashes: &[u64]) {
        for (index, &hash) in hashes.iter().enumerate() {
            if let Some(&ahead) = hashes.get(index + AHEAD) {
                prefetch(&self.seen.words()[self.seen.place(ahead).0]);
            }
            if self.seen.may_hold(hash) {
                self.seen_again.insert(hash);
            }
            self.seen.insert(hash);
        }
    }

    fn suspects(mut self) -> Option<Suspects> {
        self.seen_again.shrink();
        self.seen_again.words().iter().any(|&word| word != 0).then_some(Suspects(self.seen_again))
    }
}

impl Pipeline<'_> {
    /// Reads the ids alone. `None` if no two rows can share one.
    pub(super) fn find_suspects(&mut self) -> Result<Option<Suspects>> {
        let (inputs, budget) = (self.inputs()?, self.budget);
        let text_bytes = inputs.bytes().saturating_mul(if inputs.are_plain() { 1 } else { PACKING });
        // The sorter is idle, and lends its memory. The suspects stay while it works.
        let seen_bytes = (text_bytes / TEXT_PER_BYTE).min(budget.sort.wave_bytes as u64) as usize;
        let mut census = Census::new(seen_bytes, (seen_bytes / 4).min(budget.suspects_bytes()))?;
        self.visit_rows(
            &[],
            |(id, hashes): &mut (Vec<u8>, Vec<u64>), Placed { input, row, .. }, _| {
                id.clear();
                if inputs.list[input].binding.payment_id(row, id).is_some() {
                    hashes.push(xxh3_64(id));
                }
                Ok(())
            },
            |(_, hashes)| {
                census.count(hashes.drain(..).as_slice());
                Ok(())
            },
        )?;
        Ok(census.suspects())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// The suspects among random ids, and how often each id came.
    fn census(seen_bytes: usize, ids: usize) -> (Option<Suspects>, HashMap<[u8; 4], u32>) {
        let (mut random, mut counts) = (fastrand::Rng::with_seed(ids as u64), HashMap::new());
        let mut census = Census::new(seen_bytes, seen_bytes / 4).unwrap();
        let ids: Vec<_> = (0..ids).map(|_| random.u32(..10 * ids as u32).to_le_bytes()).collect();
        for chunk in ids.chunks(100) {
            census.count(&Vec::from_iter(chunk.iter().map(|id| xxh3_64(id))));
            chunk.iter().for_each(|id| *counts.entry(*id).or_insert(0) += 1);
        }
        (census.suspects(), counts)
    }

    #[test]
    fn no_repeated_id_is_missed_whatever_the_memory() {
        for seen_bytes in [0, 8, 100, 4096, 1 << 20] {
            let (suspects, counts) = census(seen_bytes, 20_000);
            let suspects = suspects.unwrap();
            assert!(counts.iter().all(|(id, &count)| count == 1 || suspects.include(id)), "{seen_bytes}");
        }
    }

    #[test]
    fn few_ids_that_are_alone_are_suspected() {
        let (suspects, counts) = census(20_000 * 170 / TEXT_PER_BYTE as usize, 20_000);
        let suspects = suspects.unwrap();
        let wrongly = counts.iter().filter(|(id, count)| **count == 1 && suspects.include(*id)).count();
        assert!(wrongly < 200, "{wrongly}");
        assert!(census(4096, 1).0.is_none());
    }
}
