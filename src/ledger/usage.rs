//! What one job has used of the limits, on disk. The file never changes once a claim names it.
//!
//! ```text
//! file    = "paysort-usage/1\n" payment* counter* counter*     the counters of days, then of balances
//! payment = line:u32 amount:u64 count:u32 counter_id:u32{count}
//! counter = key:u64 amount:u64 max_amount:u64 count:u32 max_count:u32
//! ```
//!
//! Later jobs read the counters. The payments are read only to take out those that the bank has rejected.
//! The claim holds the length and the CRC of each part.

use std::path::Path;

use fixedbitset::FixedBitSet;
use serde::{Deserialize, Serialize};

use super::counters::{Counter, CounterId, Counters};
use super::{Claim, Claims, Ledger, Status};
use crate::error::{Error, Result};
use crate::storage::{Access, Disk, Extent, File};

const MAGIC: &[u8] = b"paysort-usage/1\n";
const BUFFER_BYTES: usize = 256 << 10;
/// The words of a payment before its counters.
const HEAD_WORDS: usize = 4;
/// Rejected payments are looked up for this many lines at a time, in a megabyte of bits.
const WINDOW_LINES: u32 = 8 << 20;

/// What one must know to read a usage file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub name: String,
    /// The payments with the magic, the counters of days, and those of balances.
    parts: [Extent; 3],
    days: Option<(i32, i32)>,
}

pub(crate) struct UsageWriter {
    file: File,
    written: Extent,
    buffer: Vec<u8>,
}

impl UsageWriter {
    pub fn create(disk: &Disk, path: &Path) -> Result<Self> {
        Ok(Self { file: disk.open(path, Access::Create)?, written: Extent::default(), buffer: MAGIC.into() })
    }

    /// Payments come in the order of their lines.
    #[inline]
    pub fn push(&mut self, line: u32, amount: u64, counters: &[CounterId]) -> Result<()> {
        let head: [u32; HEAD_WORDS] = [line, amount as u32, (amount >> 32) as u32, counters.len() as u32];
        self.buffer.extend_from_slice(bytemuck::bytes_of(&head));
        self.buffer.extend_from_slice(bytemuck::cast_slice(counters));
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_at(&self.buffer, self.written.bytes)?;
        self.written.append(Extent::of(&self.buffer));
        self.buffer.clear();
        Ok(())
    }

    /// Returns the file too, which is not synced.
    pub fn finish(mut self, counters: &Counters) -> Result<(Usage, File)> {
        self.flush()?;
        let [days, balances] = [0, 1].map(|list| bytemuck::cast_slice(counters.list(list)));
        let parts = [self.written, Extent::of(days), Extent::of(balances)];
        self.file.write_at(days, parts[0].bytes)?;
        self.file.write_at(balances, parts[0].bytes + parts[1].bytes)?;
        let name = self.file.path().file_name().unwrap_or_default().to_string_lossy().into();
        Ok((Usage { name, parts, days: counters.days }, self.file))
    }
}

impl Usage {
    pub(super) fn has_balances(&self) -> bool {
        self.parts[2].bytes > 0
    }

    /// Act on what was seen only after `Ok`.
    fn read(&self, file: &File, part: usize, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (start, mut seen) = (self.parts[..part].iter().map(|part| part.bytes).sum(), Extent::default());
        file.read_pieces(start..start + self.parts[part].bytes, |piece| {
            seen.append(Extent::of(piece));
            each(piece)
        })?;
        if seen == self.parts[part] { Ok(()) } else { Err(Error::damage(file.path(), "a checksum is wrong")) }
    }

    fn visit_counters(
        &self,
        file: &File,
        list: usize,
        mut each: impl FnMut(CounterId, Counter),
    ) -> Result<()> {
        let mut ids = (list as CounterId..).step_by(2);
        self.read(file, 1 + list, |piece| {
            let counters = piece.chunks_exact(size_of::<Counter>()).map(bytemuck::pod_read_unaligned);
            counters.zip(&mut ids).for_each(|(counter, id)| each(id, counter));
            Ok(())
        })
    }

    fn visit_payments(
        &self,
        file: &File,
        mut each: impl FnMut(u32, u64, &[CounterId]) -> Result<()>,
    ) -> Result<()> {
        // A flipped bit in a count must not be taken for a payment of gigabytes.
        self.read(file, 0, |_| Ok(()))?;
        let (mut words, mut skipped) = (Vec::new(), MAGIC.len());
        self.read(file, 0, |piece| {
            let new = piece[std::mem::take(&mut skipped)..].as_chunks().0;
            words.extend(new.iter().map(|&word| u32::from_le_bytes(word)));
            let mut rest = &words[..];
            while let Some((&[line, low, high, count], after)) = rest.split_first_chunk::<HEAD_WORDS>()
                && let Some((counters, after)) = after.split_at_checked(count as usize)
            {
                each(line, u64::from(high) << 32 | u64::from(low), counters)?;
                rest = after;
            }
            words.drain(..words.len() - rest.len());
            Ok(())
        })
    }
}

/// One counter's id in a claim's file, and among those in memory.
pub(super) struct SharedIds {
    theirs: CounterId,
    pub ours: CounterId,
}

impl Ledger {
    /// Fails with damage unless a job's whole usage is still as it was written.
    pub fn check_usage(&self, usage: &Usage) -> Result<()> {
        let file = self.open_usage(usage)?;
        (0..usage.parts.len()).try_for_each(|part| usage.read(&file, part, |_| Ok(())))
    }

    /// Whether a job's usage is whole, and stays within its limits on top of `earlier`.
    pub fn admits(&self, usage: &Usage, earlier: Claims) -> Result<bool> {
        usage.read(&self.open_usage(usage)?, 0, |_| Ok(()))?;
        let mut counters = self.load_counters(usage)?;
        self.add_usage(earlier, &mut counters)?;
        Ok(!counters.is_any_over())
    }

    fn open_usage(&self, usage: &Usage) -> Result<File> {
        self.disk.open(&self.dir.join(&usage.name), Access::Read)
    }

    /// The counters of one job, with its own use of them.
    pub(super) fn load_counters(&self, usage: &Usage) -> Result<Counters> {
        let count = (usage.parts[1].bytes + usage.parts[2].bytes) as usize / size_of::<Counter>();
        let (file, mut counters) = (self.open_usage(usage)?, Counters::new(count)?);
        counters.days = usage.days;
        for list in 0..2 {
            usage.visit_counters(&file, list, |_, counter| _ = counters.insert(counter))?;
        }
        Ok(counters)
    }

    /// Adds to `counters` what the claims have used of them. It starts no new ones.
    pub fn add_usage(&self, claims: Claims, counters: &mut Counters) -> Result<()> {
        for claim in Self::sharers(claims, counters) {
            let claim = claim?;
            if claim.freed() < claim.payments() {
                self.add_claim(&claim, counters).map_err(Self::unreadable)?;
            }
        }
        Ok(())
    }

    /// At least those of the claims that have used any of `counters`.
    pub(super) fn sharers<'a>(
        claims: Claims<'a>,
        counters: &Counters,
    ) -> impl Iterator<Item = Result<Claim>> + use<'a> {
        let has_balances = !counters.list(1).is_empty();
        let days = counters.days.map(|(first, last)| first.into()..=last.into());
        claims.select(move |text| {
            text.has_usage() && (has_balances || days.as_ref().is_some_and(|days| text.may_have_days(days)))
        })
    }

    /// Shows `each` those of `counters` that the claim has used too.
    pub(super) fn visit_shared(
        &self,
        claim: &Claim,
        counters: &mut Counters,
        mut each: impl FnMut(SharedIds, &mut Counter, Counter),
    ) -> Result<()> {
        let Some(usage) = &claim.usage else { return Ok(()) };
        let shares_days = usage.days.zip(counters.days).is_some_and(|(a, b)| a.0 <= b.1 && b.0 <= a.1);
        let is_wanted = [shares_days, usage.has_balances() && !counters.list(1).is_empty()];
        for list in (0..2).filter(|&list| is_wanted[list]) {
            usage.visit_counters(&self.open_usage(usage)?, list, |theirs, counter| {
                if let Some(ours) = counters.find(counter.key) {
                    each(SharedIds { theirs, ours }, &mut counters[ours], counter);
                }
            })?;
        }
        Ok(())
    }

    fn add_claim(&self, claim: &Claim, counters: &mut Counters) -> Result<()> {
        // The counters that may get something back.
        let (mut shared, gives_back) = (Vec::new(), claim.freed() > 0);
        self.visit_shared(claim, counters, |ids, ours, theirs| {
            ours.add(theirs.amount, theirs.count);
            shared.extend(gives_back.then_some(ids));
        })?;
        let Some(usage) = claim.usage.as_ref().filter(|_| !shared.is_empty()) else { return Ok(()) };
        shared.sort_unstable_by_key(|ids| ids.theirs);
        let mut rejected = RejectedLines::default();
        usage.visit_payments(&self.open_usage(usage)?, |line, amount, their_ids| {
            if rejected.contains(self, claim, line)? {
                for place in
                    their_ids.iter().filter_map(|id| shared.binary_search_by_key(id, |ids| ids.theirs).ok())
                {
                    let counter = &mut counters[shared[place].ours];
                    counter.amount = counter.amount.saturating_sub(amount);
                    counter.count = counter.count.saturating_sub(1);
                }
            }
            Ok(())
        })
    }
}

/// Which of a claim's lines the bank has rejected, for lines that are asked for in order.
#[derive(Default)]
struct RejectedLines {
    window: Option<u32>,
    bits: FixedBitSet,
}

impl RejectedLines {
    fn contains(&mut self, ledger: &Ledger, claim: &Claim, line: u32) -> Result<bool> {
        let place = |line: u32| (line % WINDOW_LINES) as usize;
        let window = line / WINDOW_LINES;
        if self.window.replace(window) != Some(window) {
            self.bits = FixedBitSet::with_capacity(WINDOW_LINES as usize);
            ledger.visit_payments(claim, |entry, status| {
                if status == Status::Rejected && entry.line / WINDOW_LINES == window {
                    self.bits.insert(place(entry.line));
                }
                Ok(())
            })?;
        }
        Ok(self.bits.contains(place(line)))
    }
}
