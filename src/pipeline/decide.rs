//! The careful way: passes that settle the verdicts before anything is sorted for the document.
//!
//! Their order is fixed: ids, field rules, the ledger, limits. So a bad row keeps its id, only a good row
//! is looked for in the ledger, and only a row that is to be paid uses a limit.

use std::sync::Arc;

use super::Pipeline;
use super::fill::Content;
use super::ids::{IdRecord, Judge};
use super::inputs::{Batch, Mark, Pass};
use super::sift::{OnBad, Sifter};
use super::verdicts::{Verdict, VerdictReader, VerdictWriter};
use crate::document::{Block, Record};
use crate::error::Result;
use crate::input::Placed;
use crate::ledger::{AccountTag, Claim, Claims, Entry, Index, IndexWriter};
use crate::settings::Repeats;
use crate::sort::Run;

/// Knows the jobs behind the claims.
pub(crate) trait Holders: Sync {
    /// Fails unless a payment can be left out because this claim holds it.
    fn vouch_for(&self, claim: &Claim) -> Result<()>;
}

/// A worker of [`Pipeline::visit_rows`].
#[derive(Default)]
#[repr(align(128))]
struct Visitor<T> {
    batch: Batch,
    gathered: T,
}

impl<T> AsMut<Batch> for Visitor<T> {
    fn as_mut(&mut self) -> &mut Batch {
        &mut self.batch
    }
}

impl Pipeline<'_> {
    pub(super) fn decide(&mut self) -> Result<Vec<Run>> {
        let mut verdicts = Vec::new();
        if self.tools.form.is_payments() {
            self.judge_ids(&mut verdicts)?;
            // A payment that an earlier job holds must never be told as over a limit, to be paid later.
            let precedes_limits = self.limits.is_some() && self.tools.settings.repeats == Repeats::Stop;
            if (self.tools.settings.repeats == Repeats::Skip || precedes_limits)
                && !self.tools.earlier.is_empty()?
            {
                self.ask_ledger(&mut verdicts)?;
            }
            self.admit_payments(&mut verdicts)?;
        }
        Ok(verdicts)
    }

    /// Gives a verdict on each row that shares its id.
    fn judge_ids(&mut self, verdicts: &mut Vec<Run>) -> Result<()> {
        let (spill, settings) = (self.spill.clone(), self.tools.settings);
        self.suspects = self.find_suspects()?.map(Arc::new);
        let writer = VerdictWriter::new(&spill, self.budget.verdicts)?;
        let mut judge = Judge::new(writer, settings.keep_latest.is_some());
        if self.suspects.is_some() || IdRecord::new(settings, None).must_see_all() {
            self.scan(Content::Ids, |piece| judge.judge(piece))?;
        }
        self.suspects = None;
        self.drop_fill()?;
        judge.verdicts.finish(verdicts)
    }

    /// Gives a verdict on each payment that an earlier job holds, or stops the job.
    fn ask_ledger(&mut self, verdicts: &mut Vec<Run>) -> Result<()> {
        let (disk, spill, renderer) = (self.tools.disk, self.spill.clone(), self.renderer());
        let (dir, name) =
            (self.tools.target.index_dir.clone(), format!("{}.trial", self.tools.target.index_name));
        let mut index = IndexWriter::open(disk, &dir, Index::new(name.clone()), self.budget.slab_entries)?;
        let is_debit = self.tools.form.is_debit();
        self.visit_payments(
            verdicts,
            |(block, entries, accounts): &mut (Block, Vec<Entry>, Vec<AccountTag>),
             Placed { line, .. },
             record| {
                renderer.block(record.head(), record.key_len(), block);
                renderer.facts(block, record.body(), |facts| {
                    let account = AccountTag::of(facts.ordering_account, is_debit);
                    accounts.push(account);
                    Entry::push(
                        entries,
                        (account, &record.head()[..record.key_len()]),
                        facts,
                        record.amount,
                        line,
                        0,
                    );
                });
                Ok(())
            },
            |(_, entries, accounts)| {
                accounts.drain(..).for_each(|account| index.note_account(account));
                index.extend(entries.drain(..).as_slice())
            },
        )?;
        let trial = [index.flush()?.clone()];
        drop(index);
        let mut writer = VerdictWriter::new(&spill, self.budget.verdicts)?;
        let skips = self.tools.settings.repeats == Repeats::Skip;
        let mut on_held = |line| if skips { writer.push(line, &Verdict::AlreadyPaid) } else { Ok(()) };
        self.progress.counted_off = None;
        let findings = self.screen(self.tools.earlier, &trial, true, &mut on_held)?;
        disk.remove(&dir.join(name))?;
        if !skips && !findings.held.is_empty() {
            return Err(self.report_held(&findings));
        }
        self.progress.skipped_for.clear();
        for claim in self.tools.earlier.of_jobs(&findings.held) {
            let claim = claim?;
            self.holders.iter().try_for_each(|holders| holders.vouch_for(&claim))?;
            self.progress.skipped_for.insert(claim.job.clone(), claim.freeing_mark());
        }
        self.progress.counted_off = findings.has_surplus.then(|| self.tools.earlier.digest()).transpose()?;
        writer.finish(verdicts)
    }

    /// The claims whose payments `--skip-repeats` has not already counted off.
    pub(super) fn not_counted_off<'c>(&'c self, claims: Claims<'c>) -> Result<Claims<'c>> {
        Ok(match self.progress.counted_off {
            Some(digest) if digest == self.tools.earlier.digest()? => claims.since(&self.tools.earlier),
            _ => claims,
        })
    }

    /// Shows `visit` every row that `verdicts` and the field rules let through, on any thread, and then
    /// shows `commit` what it has gathered from each chunk, in input order.
    pub(super) fn visit_payments<T: Default + Send>(
        &mut self,
        verdicts: &[Run],
        visit: impl Fn(&mut T, Placed, &Record) -> Result<()> + Sync,
        mut commit: impl FnMut(&mut T) -> Result<()> + Send,
    ) -> Result<()> {
        let inputs = self.inputs()?;
        self.visit_rows(
            verdicts,
            |(sifter, gathered): &mut (Sifter, T), placed, verdict| {
                let is_good = sifter.sift(inputs, placed, verdict, OnBad::Skip)?;
                if is_good { visit(gathered, placed, &sifter.record) } else { Ok(()) }
            },
            |(_, gathered)| commit(gathered),
        )
    }

    /// The same for all rows, each with its verdict.
    pub(super) fn visit_rows<T: Default + Send>(
        &mut self,
        verdicts: &[Run],
        visit: impl Fn(&mut T, Placed, Option<&Verdict>) -> Result<()> + Sync,
        mut commit: impl FnMut(&mut T) -> Result<()> + Send,
    ) -> Result<()> {
        let (inputs, spill, monitor) = (self.inputs()?, self.spill.clone(), self.tools.monitor);
        let mut pass = Pass::new(inputs, Mark::default(), VerdictReader::new(&spill, verdicts)?, monitor);
        let mut workers: Vec<_> = (0..self.budget.threads).map(|_| Visitor::<T>::default()).collect();
        let work = |Visitor { batch, gathered }: &mut Visitor<T>| {
            batch.rows(|placed, verdict| visit(gathered, placed, verdict))
        };
        self.passes += 1;
        pass.read(
            self.tools.pool,
            &mut workers,
            |_, _| monitor.must_stop(),
            work,
            Some(&mut |worker| commit(&mut worker.gathered)),
        )?;
        monitor.go_on()?;
        self.note_pass(&pass.mark)
    }
}
