//! Each task screens one range of fingerprints, and reads one window back from the documents.

use serde::{Deserialize, Serialize};

use super::order::{Setup, Work};
use super::patch::Slot;
use super::{Crew, unique};
use crate::error::{Error, Result};
use crate::ledger::{Catalog, Claim, Findings, Index, Screening};
use crate::pipeline::Pipeline;
use crate::pipeline::fill::share_of;
use crate::storage::Extent;

#[derive(Serialize, Deserialize)]
pub(super) struct Inspection {
    drafts: String,
    /// What each window should hold.
    pub written: Vec<Vec<(Slot, Extent)>>,
    indexes: Vec<Index>,
    earlier: Vec<Claim>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resends: Option<String>,
    ids_are_distinct: bool,
    /// Makes it a new order in each run of the job, since the drafts may have suffered in between.
    run: Option<String>,
}

impl Pipeline<'_> {
    pub(super) fn screen_by_tasks(
        &self,
        setup: &Setup,
        drafts: &str,
        written: Vec<Vec<(Slot, Extent)>>,
        indexes: &[Index],
    ) -> Result<Findings> {
        let indexes = self.with_rejected_ids(indexes);
        let screening = self.screening(self.not_counted_off(self.tools.earlier)?, &indexes, true);
        let earlier = screening.overlapping().collect::<Result<_>>()?;
        let inspection = Inspection {
            drafts: drafts.into(),
            written,
            indexes,
            earlier,
            resends: self.progress.resends.clone(),
            ids_are_distinct: self.progress.is_careful,
            run: self.crew.is_some_and(Crew::waits).then(unique),
        };
        let mut findings = Findings::default();
        self.step(setup, Work::Screen(inspection))?.all()?.into_iter().for_each(|more| findings.absorb(more));
        Ok(findings)
    }

    pub(super) fn inspect(&self, inspection: &Inspection, task: usize) -> Result<Findings> {
        let Inspection { drafts, written, indexes, earlier, resends, ids_are_distinct, .. } = inspection;
        // Many hosts have written to the documents, and no checksum of theirs has seen the result.
        for (Slot { part, bytes, .. }, extent) in &written[task] {
            let draft = self.draft(drafts, *part);
            if self.tools.disk.extent_of(&draft, bytes.clone())? != *extent {
                return Err(Error::damage(&draft, format!("a checksum fails after byte {}", bytes.start)));
            }
        }
        let end = |tasks: usize| share_of(u64::MAX, tasks as u64, written.len() as u64);
        let within = end(task) + u64::from(task > 0)..=end(task + 1);
        let earlier = Catalog::of(earlier.clone());
        let earlier = earlier.live_claims([None; 2]);
        let screening = Screening {
            within,
            resends: resends.as_deref(),
            ..self.screening(earlier, indexes, *ids_are_distinct)
        };
        self.tools.pool.install(|| screening.run(&mut |_| Ok(())))
    }
}
