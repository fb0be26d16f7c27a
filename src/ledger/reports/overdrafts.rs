//! Finds limits that are passed because a share that came back, and was spent again, is used after all.

use std::collections::BTreeSet;

use super::Recorded;
use crate::error::{Count, Result};
use crate::ledger::counters::{Counter, CounterId};
use crate::ledger::{Catalog, Ledger, Usage};

impl Ledger {
    /// A warning for each job whose revived payments pass a limit.
    pub(super) fn find_overdrafts(&self, catalog: &Catalog, recorded: &Recorded) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for draft in recorded.drafts.values() {
            let claim = catalog.claim(&draft.before.job)?.expect("only claims have drafts");
            if let Some(usage) = claim.usage.as_ref().filter(|_| draft.revives(&claim)) {
                warnings.extend(self.find_overdraft(&claim.job, usage, catalog)?);
            }
        }
        Ok(warnings)
    }

    fn find_overdraft(&self, job: &str, usage: &Usage, catalog: &Catalog) -> Result<Option<String>> {
        let (mut counters, live) = (self.load_counters(usage)?, catalog.live_claims([None; 2]));
        // A limit may have been raised or lowered since, and the latest job to use it knows it best.
        for claim in Self::sharers(live, &counters) {
            self.visit_shared(&claim?, &mut counters, |_, ours, theirs| {
                (ours.max_amount, ours.max_count) = (theirs.max_amount, theirs.max_count);
            })?;
        }
        counters.reset();
        self.add_usage(live, &mut counters)?;
        let over: Vec<Counter> = counters.over().copied().collect();
        if over.is_empty() {
            return Ok(None);
        }

        counters.reset();
        self.add_usage(live.unchanged(), &mut counters)?;
        let has_grown = |now: &Counter| {
            counters
                .find(now.key)
                .filter(|&id| now.amount > counters[id].amount || now.count > counters[id].count)
        };
        let passed: BTreeSet<CounterId> = over.iter().filter_map(has_grown).collect();
        let mut latest = None;
        for claim in Self::sharers(catalog.live_claims([Some(job), None]), &counters) {
            let claim = claim?;
            self.visit_shared(&claim, &mut counters, |ids, _, _| {
                if passed.contains(&ids.ours) {
                    latest = Some(claim.job.clone());
                }
            })?;
        }
        Ok(latest.map(|other| {
            format!(
                "freed payments of job {job} are with the bank after all, and their share of --limits was spent again: \
                 that passes {}, last used by job {other}. Stop its document if you still can, or see that the funds are there.",
                Count(passed.len() as u64, "limit")
            )
        }))
    }
}
