//! When what a job has read is made durable.
//!
//! A short job never syncs its partition files: reading the input again is quicker. A long one starts early
//! and goes in small steps, while the disk is idle, so that the document does not wait behind them.

use std::time::Duration;

#[derive(Clone, Copy)]
pub(super) struct Cadence {
    /// About the most work that a power cut may undo.
    pub interval: Duration,
    /// The work that it would undo now.
    pub at_risk: Duration,
    pub has_synced: bool,
}

impl Cadence {
    fn step(self) -> Duration {
        self.interval / 4
    }

    /// The first sync has all the job's files to write, so a job that is nearly done gets some grace.
    fn most_at_risk(self) -> Duration {
        if self.has_synced { self.interval } else { self.interval.saturating_add(self.step()) }
    }

    /// Whether reading must pause for a sync.
    pub fn is_overdue(self) -> bool {
        self.at_risk >= self.most_at_risk()
    }

    /// Whether to sync in a pause that has come anyway.
    pub fn is_due(self, still_to_read: Duration) -> bool {
        let is_long = self.has_synced || self.at_risk.saturating_add(still_to_read) >= self.most_at_risk();
        is_long && self.is_worth_saving()
    }

    pub fn is_worth_saving(self) -> bool {
        self.at_risk >= self.step()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times, in tenths of a second, at which a pass of this length syncs, if it pauses at each tenth.
    fn syncs(tenths: u32) -> Vec<u32> {
        let (tenth, mut times) = (Duration::from_millis(100), Vec::new());
        for now in 1..=tenths {
            let at_risk = tenth * (now - times.last().unwrap_or(&0));
            let cadence = Cadence { interval: tenth * 20, at_risk, has_synced: !times.is_empty() };
            assert!(!cadence.is_overdue());
            times.extend(cadence.is_due(tenth * (tenths - now)).then_some(now));
        }
        times
    }

    #[test]
    fn a_short_pass_never_syncs_and_a_long_one_starts_early() {
        assert_eq!(syncs(24), [0; 0]);
        assert_eq!(syncs(26), [5, 10, 15, 20, 25]);
    }

    #[test]
    fn a_pass_that_is_slower_than_foreseen_is_stopped_for_a_sync() {
        let after = |millis, has_synced| Cadence {
            interval: Duration::from_secs(2),
            at_risk: Duration::from_millis(millis),
            has_synced,
        };
        assert!(after(2500, false).is_overdue() && after(2500, false).is_due(Duration::ZERO));
        assert!(after(2000, true).is_overdue() && !after(2000, false).is_overdue());
    }
}
