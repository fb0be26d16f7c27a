//! Sets a job's index against itself and against the ledger.

use super::Pipeline;
use crate::error::Result;
use crate::ledger::{Claim, Findings, Index, OnHeld, Screening};

impl Pipeline<'_> {
    /// Looks for the payments of a finished run among more claims.
    pub fn screen_against(&self, earlier: &[&Claim], indexes: &[Index]) -> Result<Findings> {
        if earlier.is_empty() {
            Ok(Findings::default())
        } else {
            self.screen(earlier, indexes, true, &mut |_| Ok(()))
        }
    }

    pub(super) fn screen(
        &self,
        earlier: &[&Claim],
        indexes: &[Index],
        ids_are_distinct: bool,
        on_held: OnHeld,
    ) -> Result<Findings> {
        let earlier = self.not_counted_off(earlier);
        let screening = self.screening(&earlier, indexes, ids_are_distinct);
        self.tools.pool.install(|| screening.run(on_held))
    }

    pub(super) fn screening<'s>(
        &'s self,
        earlier: &'s [&'s Claim],
        indexes: &'s [Index],
        ids_are_distinct: bool,
    ) -> Screening<'s> {
        Screening {
            ledger: self.tools.ledger,
            own: (indexes, &self.tools.target.index_dir),
            earlier,
            days: self.tools.settings.repeat_days(),
            ids_are_distinct,
            within: 0..=u64::MAX,
            memory: self.budget.screen_bytes(),
        }
    }
}
