//! Sets a job's index against itself and against the ledger.

use super::Pipeline;
use crate::error::Result;
use crate::ledger::{Claims, Findings, Index, OnHeld, Screening};

impl Pipeline<'_> {
    /// Looks for the payments of a finished run among more claims.
    pub fn screen_against(&self, earlier: Claims, indexes: &[Index]) -> Result<Findings> {
        let screening = self.screening(self.not_counted_off(earlier)?, indexes, true);
        self.tools.pool.install(|| screening.run_again())
    }

    pub(super) fn screen(
        &self,
        earlier: Claims,
        indexes: &[Index],
        ids_are_distinct: bool,
        on_held: OnHeld,
    ) -> Result<Findings> {
        let screening = self.screening(self.not_counted_off(earlier)?, indexes, ids_are_distinct);
        self.tools.pool.install(|| screening.run(on_held))
    }

    pub(super) fn screening<'s>(
        &'s self,
        earlier: Claims<'s>,
        indexes: &'s [Index],
        ids_are_distinct: bool,
    ) -> Screening<'s> {
        Screening {
            ledger: self.tools.ledger,
            own: (indexes, &self.tools.target.index_dir),
            earlier,
            days: self.tools.settings.repeat_days(),
            resends: self.progress.resends.as_deref(),
            ids_are_distinct,
            within: 0..=u64::MAX,
            memory: self.budget.screen_bytes(),
        }
    }
}
