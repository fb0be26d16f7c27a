//! Looks for a job's payments among its own others, and among those of earlier jobs.
//!
//! It goes range by range of fingerprints, in parallel: the job's entries of one range make a small
//! hash table, and the same range of every earlier index streams past it.
//!
//! A payment that the bank has rejected holds nothing. Equal payments with no id cannot be told apart, so
//! they are counted: as many may be live as any one earlier job had, and each live one holds one at most.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hashbrown::HashTable;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::index::ranges;
use super::{Basis, Claim, Claims, Entry, Index, Ledger};
use crate::error::{Cause, Result};

/// A table of this many entries stays in a core's cache.
const CACHED_ENTRIES: u64 = 16 << 10;
/// If more claims than this may share payments with the job, each range reads them from the catalog.
const MOST_KEPT_CLAIMS: usize = if cfg!(test) { 2 } else { 1024 };

pub(crate) struct Screening<'a> {
    pub ledger: &'a Ledger,
    /// The job's indexes, and their folder.
    pub own: (&'a [Index], &'a Path),
    pub earlier: Claims<'a>,
    pub days: u16,
    /// Claims with this [`Claim::first_job`] are compared at any date.
    pub resends: Option<&'a str>,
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
    /// The first line that repeats an `InstrId` of its group, and the line that it repeats.
    pub repeated_instruction: Option<(u32, u32)>,
    /// How many of the payments each earlier job holds.
    pub held: BTreeMap<String, u64>,
    /// A payment with no id is there more often than earlier jobs hold it.
    #[serde(default)]
    pub has_surplus: bool,
    /// The first lines of such payments, and the job that holds each.
    pub examples: BTreeMap<u32, String>,
}

impl Findings {
    /// Adds the findings of other fingerprints.
    pub fn absorb(&mut self, other: Self) {
        self.id_may_repeat |= other.id_may_repeat;
        self.has_surplus |= other.has_surplus;
        self.note_instruction(other.repeated_instruction);
        other.held.into_iter().for_each(|(job, count)| *self.held.entry(job).or_default() += count);
        self.examples.extend(other.examples);
        self.examples = std::mem::take(&mut self.examples).into_iter().take(Screening::EXAMPLES).collect();
    }

    fn note_instruction(&mut self, lines: Option<(u32, u32)>) {
        self.repeated_instruction = self.repeated_instruction.into_iter().chain(lines).min();
    }
}

/// Takes the line of a payment that an earlier job holds.
pub(crate) type OnHeld<'a> = &'a mut (dyn FnMut(u32) -> Result<()> + Send);

struct Slot {
    entry: Entry,
    /// Its place among the [`Hold`]s, if an earlier job has had this payment.
    hold: Option<u32>,
}

/// How often earlier jobs have one payment.
#[derive(Default)]
struct Hold {
    /// The latest job in which it is live, and how often it is live in all.
    by: Option<Rc<str>>,
    live: u32,
    /// The live ones that no payment of ours has been set against, and a hash of which ones were live.
    unmatched: u32,
    members: u64,
    /// The number of the job that is being read, how often that has it, and the most that any one has.
    reading: u32,
    in_this: u32,
    in_one: u32,
}

/// An earlier job, and its number in the order of reading, from 1 on.
struct Holder {
    job: Rc<str>,
    number: u32,
}

impl Hold {
    fn add(&mut self, Holder { job, number }: &Holder, place: u32, is_live: bool) {
        let is_same = std::mem::replace(&mut self.reading, *number) == *number;
        self.in_this = if is_same { self.in_this + 1 } else { 1 };
        self.in_one = self.in_one.max(self.in_this);
        if is_live {
            (self.by, self.live) = (Some(job.clone()), self.live.saturating_add(1));
            self.unmatched = self.live;
            self.members = self.members.wrapping_add(xxh3_64_with_seed(job.as_bytes(), place.into()));
        }
    }
}

/// The entries of one range share their top bits, and the lowest two are not random.
fn hash(entry: &Entry) -> u64 {
    (entry.fingerprint >> 2).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl Screening<'_> {
    const EXAMPLES: usize = 5;

    /// Runs on the current thread pool.
    pub fn run(&self, on_held: OnHeld) -> Result<Findings> {
        self.screen(self.kept_claims()?.as_deref(), true, on_held)
    }

    /// Like [`Self::run`], for payments that have been screened among themselves.
    pub fn run_again(&self) -> Result<Findings> {
        self.screen_if_overlapping(true)
    }

    /// How many of the payments each earlier job has live, whatever else the bank has rejected.
    pub(super) fn overlap(&self) -> Result<BTreeMap<String, u64>> {
        self.screen_if_overlapping(false).map(|findings| findings.held)
    }

    fn screen_if_overlapping(&self, counts_twins: bool) -> Result<Findings> {
        match self.kept_claims()?.as_deref() {
            Some([]) => Ok(Findings::default()),
            kept => self.screen(kept, counts_twins, &mut |_| Ok(())),
        }
    }

    /// The earlier claims that may share payments with the job, with only what screening needs of them.
    pub fn overlapping(&self) -> impl Iterator<Item = Result<Claim>> {
        let days = Index::days_near(self.own.0, self.days);
        let narrow = |mut claim: Claim| {
            let days = self.days_for(&claim);
            claim.indexes.retain(|index| self.own.0.iter().any(|own| own.may_overlap(index, days)));
            claim.messages = Vec::new();
            (!claim.indexes.is_empty()).then_some(claim)
        };
        let near = self.earlier.select(move |text| {
            text.may_have_days(&days) || self.resends.is_some_and(|job| text.may_name_job(job))
        });
        near.filter_map(move |claim| claim.map(narrow).transpose())
    }

    /// How far apart the dates of one payment can be, here and in an earlier job.
    fn days_for(&self, claim: &Claim) -> u16 {
        if self.resends == Some(claim.first_job()) { u16::MAX } else { self.days }
    }

    /// `None` if there are too many.
    fn kept_claims(&self) -> Result<Option<Vec<Claim>>> {
        let claims: Vec<_> = self.overlapping().take(MOST_KEPT_CLAIMS + 1).collect::<Result<_>>()?;
        Ok((claims.len() <= MOST_KEPT_CLAIMS).then_some(claims))
    }

    fn screen(&self, kept: Option<&[Claim]>, counts_twins: bool, on_held: OnHeld) -> Result<Findings> {
        // Each range reads from each slab, so many slabs call for fewer, larger ranges.
        let indexes = self.own.0.iter().chain(kept.into_iter().flatten().flat_map(|claim| &claim.indexes));
        let slabs = indexes.map(Index::slab_count).sum::<usize>() + kept.map_or(MOST_KEPT_CLAIMS, |_| 0);
        let most = (self.memory / (3 * size_of::<Slot>() + size_of::<Hold>())).max(1) as u64;
        let range_entries = (slabs as u64 * 512).max(CACHED_ENTRIES).min(most);
        // A small job's time goes into looking its payments up in each slab, so all threads take some.
        let entries: u64 = self.own.0.iter().map(Index::entries).sum();
        let has_large =
            kept.into_iter().flatten().flat_map(|claim| &claim.indexes).any(|it| it.slab_count() > 1);
        let sharers = if has_large { rayon::current_num_threads() as u64 } else { 1 };
        let ranges = ranges(entries, range_entries.min(entries.div_ceil(sharers).max(1)));

        let (id_may_repeat, findings) = (AtomicBool::new(false), Mutex::new((Findings::default(), on_held)));
        ranges.par_iter().try_for_each_init(<(HashTable<_>, Vec<_>)>::default, |(table, holds), range| {
            let range = &(*range.start().max(self.within.start())..=*range.end().min(self.within.end()));
            if range.is_empty() {
                return Ok(());
            }
            if let Some(lines) = self.load(range, table, &id_may_repeat)? {
                findings.lock().expect("no holder panics").0.note_instruction(Some(lines));
            }
            if id_may_repeat.load(Relaxed) {
                return Ok(());
            }
            holds.clear();
            let mut number = 0;
            let mut count = |claim: &Claim| {
                number += 1;
                self.count_claim(
                    range,
                    (table, holds),
                    claim,
                    &Holder { job: claim.job.as_str().into(), number },
                )
            };
            match kept {
                Some(claims) => claims.iter().try_for_each(count)?,
                None => self.overlapping().try_for_each(|claim| count(&claim?))?,
            }
            if holds.iter().all(|hold| hold.live == 0) {
                return Ok(());
            }
            let (findings, on_held) = &mut *findings.lock().expect("no holder panics");
            self.visit_own(range, |entry| {
                let slot = table.find(hash(entry), |slot| slot.entry.is_twin(entry));
                let Some(hold) = slot.and_then(|slot| slot.hold).map(|hold| &holds[hold as usize]) else {
                    return Ok(());
                };
                let Some(job) = hold.by.clone() else { return Ok(()) };
                let near = if self.resends.is_none() { self.days.saturating_mul(2) } else { u16::MAX };
                let rivals =
                    table.iter_hash(hash(entry)).filter(|slot| slot.entry.is_same_payment(entry, near));
                let rivals = rivals.filter_map(|slot| slot.hold).map(|hold| hold as usize);
                if counts_twins && hold.live < hold.in_one {
                    // It takes the place of a rejected one, which no payment of a near date can then take.
                    rivals.for_each(|rival| holds[rival].live += 1);
                    return Ok(());
                }
                if counts_twins && entry.is_of(Basis::Content) {
                    if hold.unmatched == 0 {
                        findings.has_surplus = true;
                        return Ok(());
                    }
                    let (members, unmatched) = (hold.members, hold.unmatched - 1);
                    for rival in rivals {
                        if holds[rival].members == members {
                            holds[rival].unmatched = unmatched;
                        }
                    }
                }
                match findings.held.get_mut(&*job) {
                    Some(count) => *count += 1,
                    None => drop(findings.held.insert(job.to_string(), 1)),
                }
                let examples = &mut findings.examples;
                if examples.keys().nth(Self::EXAMPLES - 1).is_none_or(|&last| entry.line < last) {
                    examples.insert(entry.line, job.to_string());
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
            reader.visit(range, &mut each)
        })
    }

    /// Twins share one slot, so that a million equal rows take no more room than one. An `InstrId` gets
    /// none; if one is repeated, the lines of that are returned.
    fn load(
        &self,
        range: &RangeInclusive<u64>,
        table: &mut HashTable<Slot>,
        repeat: &AtomicBool,
    ) -> Result<Option<(u32, u32)>> {
        table.clear();
        let (mut instructions, mut findings) = (HashTable::<Entry>::new(), Findings::default());
        self.visit_own(range, |entry| {
            if entry.is_of(Basis::InstructionId) {
                let first = instructions.entry(
                    entry.instruction_hash(),
                    |seen| seen.shares_instruction(entry),
                    Entry::instruction_hash,
                );
                let first = &mut first.or_insert(*entry).into_mut().line;
                findings.note_instruction(
                    (*first != entry.line).then(|| (entry.line.max(*first), entry.line.min(*first))),
                );
                *first = entry.line.min(*first);
                return Ok(());
            }
            let must_differ = entry.is_of(Basis::EndToEndId) && !self.ids_are_distinct;
            let clashes = |slot: &Slot| {
                slot.entry.fingerprint == entry.fingerprint && (must_differ || slot.entry.is_twin(entry))
            };
            match table.entry(hash(entry), clashes, |slot| hash(&slot.entry)) {
                hashbrown::hash_table::Entry::Vacant(vacant) => {
                    vacant.insert(Slot { entry: *entry, hold: None });
                }
                hashbrown::hash_table::Entry::Occupied(_) if must_differ => repeat.store(true, Relaxed),
                hashbrown::hash_table::Entry::Occupied(_) => {}
            }
            Ok(())
        })?;
        Ok(findings.repeated_instruction)
    }

    fn count_claim(
        &self,
        range: &RangeInclusive<u64>,
        (table, holds): (&mut HashTable<Slot>, &mut Vec<Hold>),
        claim: &Claim,
        holder: &Holder,
    ) -> Result<()> {
        for index in &claim.indexes {
            let Err(error) = self.count_index(range, (table, holds), (claim, index), holder) else {
                continue;
            };
            // A job that is given up takes its index along, even while others are being built.
            let names_it = |now: Claim| now.files().any(|name| name == index.name);
            if error.cause() != Cause::Damage
                || self.ledger.catalog()?.claim(&claim.job)?.is_some_and(names_it)
            {
                return Err(Ledger::unreadable(error));
            }
        }
        Ok(())
    }

    fn count_index(
        &self,
        range: &RangeInclusive<u64>,
        (table, holds): (&mut HashTable<Slot>, &mut Vec<Hold>),
        (claim, index): (&Claim, &Index),
        holder: &Holder,
    ) -> Result<()> {
        let mut statuses = (claim.freed() > 0).then(|| self.ledger.statuses(claim)).transpose()?;
        let mut reader = index.reader(&self.ledger.disk, self.ledger.dir())?;
        let (days, wanted) =
            (self.days_for(claim), reader.few(range, table.iter().map(|slot| slot.entry.fingerprint)));
        reader.look_up(range, wanted, |theirs| {
            for slot in table.iter_hash_mut(hash(theirs)) {
                if slot.entry.is_same_payment(theirs, days) {
                    let is_freed = statuses.as_mut().map_or(Ok(false), |its| its.is_freed(theirs.place))?;
                    let hold = *slot.hold.get_or_insert_with(|| {
                        holds.push(Hold::default());
                        holds.len() as u32 - 1
                    });
                    holds[hold as usize].add(holder, theirs.place, !is_freed);
                }
            }
            Ok(())
        })
    }
}
