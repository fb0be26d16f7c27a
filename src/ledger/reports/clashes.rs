//! Finds payments that were freed and built again, and that the bank turns out to have after all.

use std::collections::BTreeMap;

use super::{Draft, Reports, SCRATCH_PREFIX};
use crate::error::Result;
use crate::ledger::{Basis, Catalog, Claim, Index, IndexWriter, Ledger, Screening};

impl Reports<'_> {
    /// Notes each such pair of jobs in both their claims.
    pub(super) fn find_clashes(&self, draft: &Draft, catalog: &mut Catalog) -> Result<()> {
        let job = &draft.before.job;
        let claim = &catalog.claim(job)?.expect("only claims have drafts");
        if !draft.revives(claim) {
            return Ok(());
        }
        let revived = [self.index_revived(&draft.before, claim)?];
        let mut held = BTreeMap::new();
        // One at a time, as a screening names only one holder of each payment.
        for other in catalog.live_claims([Some(job), None]).all() {
            let other = other?;
            let (days, other) = (other.repeat_days.max(claim.repeat_days), Catalog::of(vec![other]));
            let screening = Screening {
                ledger: self.ledger,
                own: (&revived, self.ledger.dir()),
                earlier: other.live_claims([None; 2]),
                days,
                resends: Some(claim.first_job()),
                within: 0..=u64::MAX,
                ids_are_distinct: true,
                memory: self.screen_bytes,
            };
            held.extend(screening.overlap()?);
        }
        for (other, payments) in held {
            for (one, with) in [(job, &other), (&other, job)] {
                *catalog
                    .claim_mut(one)?
                    .expect("it was screened")
                    .clashes
                    .entry(with.clone())
                    .or_default() += payments;
            }
        }
        Ok(())
    }

    /// An index of the payments that were freed before the batch and are not now.
    fn index_revived(&self, before: &Claim, after: &Claim) -> Result<Index> {
        let (Ledger { disk, dir }, index) = (self.ledger, Index::new(format!("{SCRATCH_PREFIX}revived")));
        let mut writer = IndexWriter::open(disk, dir, index, self.slab_entries)?;
        after.indexes.iter().for_each(|index| writer.note_accounts_of(index));
        let (mut was, mut is) =
            (self.ledger.statuses(before)?.for_scanning(), self.ledger.statuses(after)?.for_scanning());
        self.ledger.visit_entries(after, |entry| {
            let is_revived = !entry.is_of(Basis::InstructionId)
                && was.is_freed(entry.place)?
                && !is.is_freed(entry.place)?;
            if is_revived { writer.extend(&[*entry]) } else { Ok(()) }
        })?;
        writer.flush().cloned()
    }
}
