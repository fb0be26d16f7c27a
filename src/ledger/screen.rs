//! Looks for a job's payments among its own others, and among those of earlier jobs.
//!
//! It goes range by range of fingerprints, in parallel: the job's entries of one range make a small
//! hash table, and the same range of every earlier index streams past it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hashbrown::HashTable;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Basis, Claim, Entry, Index, Ledger};
use crate::error::Result;

/// A table of this many entries stays in a core's cache.
const CACHED_ENTRIES: u64 = 16 << 10;

pub(crate) struct Screening<'a> {
    pub ledger: &'a Ledger,
    /// The job's indexes, and their folder.
    pub own: (&'a [Index], &'a Path),
    pub earlier: &'a [&'a Claim],
    pub days: u16,
    /// The fingerprints to look at.
    pub within: RangeInclusive<u64>,
    /// Set once an exact pass has shown that no id is repeated: equal fingerprints are then chance.
    pub ids_are_distinct: bool,
    /// For each thread.
    pub memory: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    /// Two payments have the same fingerprint of their ids. If so, nothing else here is complete.
    pub id_may_repeat: bool,
    /// How many of the payments each earlier job holds.
    pub held: BTreeMap<String, u64>,
    /// The first lines of such payments, and the job that holds each.
    pub examples: BTreeMap<u32, String>,
}

impl Findings {
    /// Adds the findings of other fingerprints.
    pub fn absorb(&mut self, other: Self) {
        self.id_may_repeat |= other.id_may_repeat;
        other.held.into_iter().for_each(|(job, count)| *self.held.entry(job).or_default() += count);
        self.examples.extend(other.examples);
        self.examples = std::mem::take(&mut self.examples).into_iter().take(Screening::EXAMPLES).collect();
    }
}

/// Takes the line of a payment that an earlier job holds.
pub(crate) type OnHeld<'a> = &'a mut (dyn FnMut(u32) -> Result<()> + Send);

struct Slot<'a> {
    entry: Entry,
    held_by: Option<&'a Claim>,
}

/// The entries of one range share their top bits, and the lowest two are not random.
fn hash(entry: &Entry) -> u64 {
    (entry.fingerprint >> 2).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl<'a> Screening<'a> {
    const EXAMPLES: usize = 5;

    /// Runs on the current thread pool.
    pub fn run(&self, on_held: OnHeld) -> Result<Findings> {
        let overlaps = |index: &Index| self.own.0.iter().any(|own| own.may_overlap(index, self.days));
        let earlier =
            self.earlier.iter().flat_map(|&claim| claim.indexes.iter().map(move |index| (claim, index)));
        let earlier: Vec<_> = earlier.filter(|(_, index)| overlaps(index)).collect();

        // Each range reads from each slab, so many slabs call for fewer, larger ranges.
        let slabs =
            self.own.0.iter().chain(earlier.iter().map(|(_, index)| *index)).flat_map(Index::slabs).count();
        let most = (self.memory / (3 * size_of::<Slot>())).max(1) as u64;
        let range_entries = (slabs as u64 * 512).max(CACHED_ENTRIES).min(most);
        let entries: u64 = self.own.0.iter().map(Index::entries).sum();
        let bits = entries.div_ceil(range_entries).next_power_of_two().ilog2();

        let (id_may_repeat, findings) = (AtomicBool::new(false), Mutex::new((Findings::default(), on_held)));
        (0..1u64 << bits).into_par_iter().try_for_each_init(HashTable::new, |table, number| {
            let start = number << 32 << (32 - bits);
            let range = start.max(*self.within.start())..=(start | u64::MAX >> bits).min(*self.within.end());
            if range.is_empty() {
                return Ok(());
            }
            self.load(&range, table, &id_may_repeat)?;
            if id_may_repeat.load(Relaxed)
                || !self.mark_held(&range, table, &earlier).map_err(Ledger::unreadable)?
            {
                return Ok(());
            }
            let (findings, on_held) = &mut *findings.lock().expect("no holder panics");
            self.visit_own(&range, |entry| {
                let slot = table.find(hash(entry), |slot| slot.entry.is_twin(entry));
                let Some(claim) = slot.and_then(|slot| slot.held_by) else { return Ok(()) };
                match findings.held.get_mut(&claim.job) {
                    Some(count) => *count += 1,
                    None => drop(findings.held.insert(claim.job.clone(), 1)),
                }
                let examples = &mut findings.examples;
                if examples.keys().nth(Self::EXAMPLES - 1).is_none_or(|&last| entry.line < last) {
                    examples.insert(entry.line, claim.job.clone());
                    if examples.len() > Self::EXAMPLES {
                        examples.pop_last();
                    }
                }
                on_held(entry.line)
            })
        })?;
        let (findings, _) = findings.into_inner().expect("no holder panics");
        Ok(Findings { id_may_repeat: id_may_repeat.into_inner(), ..findings })
    }

    fn visit_own(
        &self,
        range: &RangeInclusive<u64>,
        mut each: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<()> {
        self.own.0.iter().filter(|index| index.entries() > 0).try_for_each(|index| {
            let mut reader = index.reader(&self.ledger.disk, self.own.1)?;
            reader.visit(range, |entry| if entry.is_of(Basis::InstructionId) { Ok(()) } else { each(entry) })
        })
    }

    /// Twins share one slot, so that a million equal rows take no more room than one.
    fn load(
        &self,
        range: &RangeInclusive<u64>,
        table: &mut HashTable<Slot>,
        repeat: &AtomicBool,
    ) -> Result<()> {
        table.clear();
        self.visit_own(range, |entry| {
            let must_differ = entry.is_of(Basis::EndToEndId) && !self.ids_are_distinct;
            let clashes = |slot: &Slot| {
                slot.entry.fingerprint == entry.fingerprint && (must_differ || slot.entry.is_twin(entry))
            };
            match table.entry(hash(entry), clashes, |slot| hash(&slot.entry)) {
                hashbrown::hash_table::Entry::Vacant(vacant) => {
                    drop(vacant.insert(Slot { entry: *entry, held_by: None }))
                }
                hashbrown::hash_table::Entry::Occupied(_) if must_differ => repeat.store(true, Relaxed),
                hashbrown::hash_table::Entry::Occupied(_) => {}
            }
            Ok(())
        })
    }

    /// Returns whether any is held.
    fn mark_held(
        &self,
        range: &RangeInclusive<u64>,
        table: &mut HashTable<Slot<'a>>,
        earlier: &[(&'a Claim, &Index)],
    ) -> Result<bool> {
        let mut any = false;
        for &(claim, index) in earlier {
            let mut reader = index.reader(&self.ledger.disk, self.ledger.dir())?;
            for slab in index.slabs() {
                // A small job looks its payments up one by one, and never reads a large slab.
                let wanted = if table.len() * 2 < slab.buckets_in(range) {
                    table.iter().map(|slot| slot.entry.fingerprint..=slot.entry.fingerprint).collect()
                } else {
                    vec![range.clone()]
                };
                for range in wanted {
                    reader.visit_slab(slab, &range, |theirs| {
                        for slot in table.iter_hash_mut(hash(theirs)) {
                            if slot.entry.is_same_payment(theirs, self.days) {
                                (slot.held_by, any) = (Some(claim), true);
                            }
                        }
                        Ok(())
                    })?;
                }
            }
        }
        Ok(any)
    }
}
