//! Divides `--memory`, `--disk` and `--threads` among lanes, each of which runs one job at a time.
//!
//! The shares are fixed, so that no job ever waits for memory or has to give any back. Only the last
//! lane takes files of any size, which keeps the others free for small ones.

use super::inbox::{Arrival, Content};
use crate::budget::Budget;
use crate::error::Result;
use crate::settings::{ByteSize, Resources};

const MIB: usize = 1 << 20;
/// The list of the inbox, and the threads of the lanes.
const WATCHER_BYTES: usize = 2 * MIB;
/// Enough for a small file of any kind. Half of it is enough for plain text.
const SMALL_SHARE: usize = 16 * MIB;
const SMALL_FILE: u64 = 1 << 20;
const MEDIUM_FILE: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub(super) struct JobLane {
    /// The greatest [`Arrival::weight`] that it takes.
    pub heaviest: u64,
    pub memory: usize,
    pub budget: Budget,
    pub resources: Resources,
}

impl JobLane {
    /// From the smallest on.
    pub fn divide(resources: &Resources) -> Result<Vec<Self>> {
        let whole = Budget::new(resources)?;
        let all = whole.divisible_bytes() - WATCHER_BYTES;
        let small = if all < 3 * SMALL_SHARE { SMALL_SHARE / 2 } else { SMALL_SHARE };
        let mut shares = vec![(SMALL_FILE, small); (all / (7 * SMALL_SHARE)).clamp(1, 4)];
        if all / 4 >= SMALL_SHARE {
            shares.push((MEDIUM_FILE, (all / 4).min(128 * MIB)));
        }
        shares.push((u64::MAX, all - shares.iter().map(|(_, memory)| memory).sum::<usize>()));

        let lanes = shares.into_iter().map(|(heaviest, memory)| {
            let threads = if heaviest == u64::MAX { whole.threads } else { 1 };
            let disk =
                resources.disk.map(|cap| ByteSize((cap.0 as u128 * memory as u128 / all as u128) as u64));
            let (budget, resources) =
                (Budget::part(memory, threads), Resources { disk, ..resources.clone() });
            Self { heaviest, memory, budget, resources }
        });
        Ok(lanes.collect())
    }

    pub fn is_largest(&self) -> bool {
        self.heaviest == u64::MAX
    }

    pub fn takes(&self, arrival: &Arrival) -> bool {
        let can_unpack = arrival.content != Content::Packed || self.memory >= SMALL_SHARE;
        self.is_largest() || (arrival.weight <= self.heaviest && can_unpack)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_stay_within_the_whole() {
        for mib in (32..600).chain([4096, 65536]) {
            let (memory, disk) = (Some(ByteSize(mib << 20)), Some(ByteSize(1_000_003)));
            let resources = Resources { memory, disk, ..Resources::default() };
            let lanes = JobLane::divide(&resources).unwrap();
            let all = Budget::new(&resources).unwrap().divisible_bytes();
            assert_eq!(lanes.iter().map(|lane| lane.memory).sum::<usize>() + WATCHER_BYTES, all);
            assert!(lanes.iter().map(|lane| lane.resources.disk.unwrap().0).sum::<u64>() <= 1_000_003);
            assert!(lanes.len() >= 2 && lanes.is_sorted_by_key(|lane| (lane.heaviest, lane.memory)));
            assert!(lanes.is_sorted_by_key(|lane| lane.memory), "{mib} MiB");
        }
    }
}
