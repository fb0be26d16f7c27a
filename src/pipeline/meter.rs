//! Counts a job's payments against `--limits`.
//!
//! The pass that sorts the payments also adds them up, and earlier jobs' use is added at its end. Only if
//! a limit is then passed does the careful way admit the payments one by one.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::verdicts::{Verdict, VerdictWriter};
use super::{Pipeline, render::miscount, sift::doubt};
use crate::document::Record;
use crate::error::{Cause, Error, Result};
use crate::input::Placed;
use crate::ledger::{CounterId, Counters, UsageWriter};
use crate::limits::{Charge, Charged, Charges, Limits};
use crate::settings::ByteSize;
use crate::sort::Run;

/// The share of the free memory that rules and counters may take. The sorter does as well with the rest.
const PERCENT: usize = 75;
/// The smallest keys of this many counters tell how many there are, to a few percent.
const SAMPLED_KEYS: usize = 2048;

/// A job's rules, and what is known of its use of them.
pub(super) struct Limiting {
    pub rules: Arc<Limits>,
    counter_bytes: usize,
    /// Of a pass that has seen every payment.
    pub meter: Option<Meter>,
    /// Whether this run has admitted the payments one by one.
    has_admitted: bool,
}

/// Adds up payments, which come in input order.
pub(super) struct Meter {
    counters: Counters,
    usage: Option<UsageWriter>,
    /// A payment is over a limit on its own.
    has_refused: bool,
    /// The smallest keys for which there was no room.
    left_out: BTreeSet<u64>,
    ids: Vec<CounterId>,
}

impl Meter {
    /// Counts a chunk's payments whether they fit or not, and empties it.
    pub fn count(&mut self, charges: &mut Charges) -> Result<()> {
        self.counters.prefetch(charges.counters());
        for (payment, its) in charges.iter() {
            self.ids.clear();
            for charge in its {
                self.count_one(payment, charge);
            }
            if let Some(usage) = &mut self.usage {
                usage.push(payment.line, payment.amount, &self.ids)?;
            }
        }
        charges.clear();
        Ok(())
    }

    #[inline]
    fn count_one(&mut self, payment: &Charged, charge: &Charge) {
        let Some(key) = charge.counter else { return self.has_refused = true };
        let Some(id) = self.counters.open(key) else { return self.leave_out(key) };
        if key & 1 == 0 {
            let (first, last) = self.counters.days.unwrap_or((payment.day, payment.day));
            self.counters.days = Some((first.min(payment.day), last.max(payment.day)));
        }
        let (counter, (max_amount, max_count)) = (&mut self.counters[id], charge.most());
        (counter.max_amount, counter.max_count) =
            (counter.max_amount.min(max_amount), counter.max_count.min(max_count));
        if self.ids.last() != Some(&id) {
            counter.add(payment.amount, 1);
            self.ids.push(id);
        }
    }

    #[cold]
    fn leave_out(&mut self, key: u64) {
        if self.left_out.len() < SAMPLED_KEYS {
            self.left_out.insert(key);
        } else if self.left_out.last() > Some(&key) && self.left_out.insert(key) {
            self.left_out.pop_last();
        }
    }

    /// How many counters there would be with room for all, rather more than less.
    fn needed(&self) -> usize {
        let left_out = match self.left_out.last().filter(|_| self.left_out.len() == SAMPLED_KEYS) {
            Some(&last) => (u64::MAX / (last / SAMPLED_KEYS as u64).max(1)) as usize / 10 * 11,
            None => self.left_out.len(),
        };
        self.counters.len() + left_out
    }

    /// Counts a payment if it passes every rule, or says which it does not pass.
    fn admit(
        &mut self,
        limits: &Limits,
        all: &Charges,
        (payment, its): (&Charged, &[Charge]),
    ) -> Result<Option<String>> {
        self.ids.clear();
        for charge in its {
            let unknown = || super::inputs::changed("the input");
            let id = charge.counter.map(|key| self.counters.find(key).ok_or_else(unknown)).transpose()?;
            let used = id.map_or((0, 0), |id| (self.counters[id].amount, self.counters[id].count));
            if !charge.admits(payment.amount, used) {
                return Ok(Some(limits.refusal(all, (payment, charge), used)));
            }
            self.ids.extend(id);
        }
        self.ids.dedup();
        self.ids.iter().for_each(|&id| self.counters[id].add(payment.amount, 1));
        Ok(None)
    }
}

impl Pipeline<'_> {
    /// Loads the rules, if there are any, and sets their memory aside.
    fn load_limits(&mut self) -> Result<()> {
        let (Some(path), Some(rules), Some(outline)) =
            (&self.tools.settings.limits, self.tools.form.rules(), self.tools.form.limits()?)
        else {
            return Ok(());
        };
        let inputs = self.inputs()?;
        let (rule_bytes, allowed) =
            (Limits::bytes_for(outline.rules), self.budget.free_bytes() / 100 * PERCENT);
        if rule_bytes > allowed {
            return Err(self.lacks_memory(rule_bytes - allowed, "rules"));
        }
        let plans: Vec<_> = inputs.list.iter().filter_map(|input| input.binding.plan()).collect();
        let rules = Arc::new(Limits::load(path, outline, rules, &plans)?);
        let rule_bytes = rule_bytes + self.budget.threads * rules.chunk_bytes();
        let spare = allowed
            .checked_sub(rule_bytes)
            .ok_or_else(|| self.lacks_memory(rule_bytes - allowed, "rules"))?;
        let counter_bytes = if rules.has_counters() { spare } else { 0 };
        self.budget = self.budget.without(rule_bytes + counter_bytes);
        self.limits = Some(Limiting { rules, counter_bytes, meter: None, has_admitted: false });
        Ok(())
    }

    fn lacks_memory(&self, bytes: usize, what: &str) -> Error {
        let needed = (self.budget.memory + bytes / PERCENT * 100).div_ceil(16 << 20) * 17;
        let memory = ByteSize(self.budget.memory as u64);
        Error::memory(format!(
            "the {what} of --limits do not fit in {memory}: this job needs --memory {needed}MiB"
        ))
    }

    /// Makes ready for an attempt. What an earlier run has counted stands if it is whole and still fits.
    pub(super) fn prepare_limits(&mut self) -> Result<()> {
        if let Some(usage) = &self.progress.usage {
            match self.tools.ledger.admits(usage, self.tools.earlier) {
                Ok(true) if self.tools.inputs.is_err() => return Ok(()),
                Ok(true) => {}
                Err(error) if error.cause() != Cause::Damage => return Err(error),
                _ => {
                    self.progress.usage = None;
                    // No checkpoint may name the file while it is written again.
                    self.save(super::checkpoint::Durability::Synced)?;
                    self.tools.background.wait()?;
                }
            }
        }
        if self.limits.is_none() { self.load_limits() } else { Ok(()) }
    }

    /// `None` without limits. With `records`, it writes the job's usage file.
    pub(super) fn new_meter(&mut self, records: bool) -> Result<Option<Meter>> {
        let Some(limits) = &mut self.limits else { return Ok(None) };
        limits.meter = None;
        let path = self.tools.target.index_dir.join(&self.tools.target.index_name).with_extension("usage");
        let records = records && self.tools.target.writes_documents();
        let usage = records.then(|| UsageWriter::create(self.tools.disk, &path)).transpose()?;
        let (counters, (left_out, ids)) =
            (Counters::new(limits.counter_bytes / Counters::BYTES_EACH)?, Default::default());
        Ok(Some(Meter { counters, usage, has_refused: false, left_out, ids }))
    }

    /// A pass that does nothing but match the payments to the rules.
    fn visit_charges(
        &mut self,
        limits: &Limits,
        verdicts: &[Run],
        mut commit: impl FnMut(&mut Charges) -> Result<()> + Send,
    ) -> Result<()> {
        let inputs = self.inputs()?;
        let charge = |charges: &mut Charges, placed: Placed, record: &Record| {
            inputs.charge(limits, placed, record, charges);
            Ok(())
        };
        self.visit_payments(verdicts, charge, |charges| {
            limits.resolve(charges);
            commit(charges)
        })
    }

    /// Counts the payments, unless the pass that sorted them has.
    fn full_meter(&mut self, verdicts: &[Run], records: bool) -> Result<Meter> {
        let limits = self.limits.as_mut().expect("the caller has limits");
        let (rules, counted, bytes) = (limits.rules.clone(), limits.meter.take(), limits.counter_bytes);
        let meter = match counted {
            Some(meter) => meter,
            None => {
                let mut meter = self.new_meter(records)?.expect("the caller has limits");
                self.visit_charges(&rules, verdicts, |charges| meter.count(charges))?;
                meter
            }
        };
        if meter.left_out.is_empty() {
            return Ok(meter);
        }
        Err(self.lacks_memory((meter.needed() * Counters::BYTES_EACH).saturating_sub(bytes), "counters"))
    }

    /// Stores what the sorted payments use. Fails with a doubt, or gives `false` to ask for another
    /// attempt, if they do not all fit.
    pub(super) fn settle_limits(&mut self) -> Result<bool> {
        let Some(limits) = self.limits.as_ref().filter(|_| self.progress.usage.is_none()) else {
            return Ok(true);
        };
        let (has_admitted, verdicts) =
            (limits.has_admitted, self.progress.verdicts.clone().unwrap_or_default());
        let Meter { mut counters, usage, has_refused, .. } = self.full_meter(&verdicts, true)?;
        let usage = usage.map(|usage| usage.finish(&counters)).transpose()?;
        self.tools.ledger.add_usage(self.tools.earlier, &mut counters)?;
        if has_refused || counters.is_any_over() {
            return match (self.progress.is_careful, has_admitted) {
                (false, _) => Err(doubt()),
                // Other jobs have come since the verdicts were given.
                (true, false) => self.start_over().map(|()| false),
                (true, true) => Err(miscount("the payments that were admitted are over a limit")),
            };
        }
        if let Some((usage, file)) = usage {
            let (disk, dir) = (self.tools.disk.clone(), self.tools.target.index_dir.clone());
            self.tools.background.submit(move || file.sync().and_then(|()| disk.sync_dir(&dir)))?;
            self.progress.usage = Some(usage);
        }
        Ok(true)
    }

    /// Gives a verdict on each payment that is over a limit, after those before it and earlier jobs.
    pub(super) fn admit_payments(&mut self, verdicts: &mut Vec<Run>) -> Result<()> {
        let Some(limits) = &mut self.limits else { return Ok(()) };
        (limits.meter, limits.has_admitted) = (None, true);
        let (rules, spill) = (limits.rules.clone(), self.spill.clone());
        // A first pass finds the counters, so that no others need to be held of earlier jobs.
        let mut meter = self.full_meter(verdicts, false)?;
        meter.counters.reset();
        self.tools.ledger.add_usage(self.tools.earlier, &mut meter.counters)?;
        let mut writer = VerdictWriter::new(&spill, self.budget.verdicts)?;
        self.visit_charges(&rules, verdicts, |charges| {
            meter.counters.prefetch(charges.counters());
            for (payment, its) in charges.iter() {
                if let Some(why) = meter.admit(&rules, charges, (payment, its))? {
                    writer.push(payment.line, &Verdict::OverLimit(why.into()))?;
                }
            }
            charges.clear();
            Ok(())
        })?;
        writer.finish(verdicts)
    }

    /// Says so if jobs whose payments are yet to come were built without limits.
    pub fn limits_warning(&self) -> Option<String> {
        let today = self.tools.form.rules()?.today.number();
        self.limits.as_ref().filter(|limits| limits.rules.has_counters())?;
        let is_due =
            |index: &crate::ledger::Index| index.last_day().is_some_and(|day| i32::from(day) >= today);
        let days = today.into()..=i64::MAX;
        let maybe_uncounted =
            self.tools.earlier.select(|text| !text.has_usage() && text.may_have_days(&days));
        // If the catalog cannot be read, the claim fails on that.
        let uncounted = maybe_uncounted.map_while(Result::ok);
        let uncounted = uncounted.filter(|claim| claim.usage.is_none() && claim.indexes.iter().any(is_due));
        let (others, last) = uncounted.map(|claim| claim.job).enumerate().last()?;
        let others = if others == 0 { String::new() } else { format!(" and {others} more") };
        Some(format!("the limits do not count job {last}{others}, built without --limits"))
    }
}
