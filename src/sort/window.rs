//! Ranges of the sorted order, for sorting more than there is room for: one range at a time.

use serde::{Deserialize, Serialize};

/// A place in the sorted order. It may lie inside a group. The default is before everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub head: Vec<u8>,
    pub line: u32,
}

impl Position {
    #[inline]
    pub fn is_after(&self, head: &[u8], line: u32) -> bool {
        (&self.head[..], self.line) > (head, line)
    }
}

/// From one position up to, and without, another; or to the end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Window {
    pub from: Position,
    pub until: Option<Position>,
}

/// A bounded sample of positions, each of which stands for the same number of bytes.
#[derive(Clone, Debug)]
pub(crate) struct Survey {
    samples: Vec<Position>,
    sample_bytes: usize,
    /// The bytes that one sample stands for; a power of two.
    step: u64,
    unsampled: u64,
}

impl Default for Survey {
    fn default() -> Self {
        Self { samples: Vec::new(), sample_bytes: 0, step: 1, unsampled: 0 }
    }
}

impl Survey {
    const MEMORY_BYTES: usize = 384 << 10;
    /// Kept even if their heads are huge.
    const LEAST_SAMPLES: usize = 8;

    #[inline]
    pub fn note(&mut self, head: &[u8], line: u32, bytes: usize) {
        self.unsampled += bytes as u64;
        if self.unsampled >= self.step {
            self.take_sample(head, line);
        }
    }

    fn take_sample(&mut self, head: &[u8], line: u32) {
        // The first record sets the scale, so that one sample never stands for less than a record.
        while self.unsampled >= 2 * self.step {
            self.thin();
        }
        if self.unsampled >= self.step {
            self.unsampled -= self.step;
            self.sample_bytes += head.len() + 2 * size_of::<Position>();
            self.samples.push(Position { head: head.to_vec(), line });
        }
        if self.sample_bytes > Self::MEMORY_BYTES && self.samples.len() > Self::LEAST_SAMPLES {
            self.thin();
        }
    }

    /// Keeps every second sample in sorted order, which keeps the quantiles.
    fn thin(&mut self) {
        self.samples.sort_unstable();
        self.samples = std::mem::take(&mut self.samples).into_iter().step_by(2).collect();
        self.sample_bytes /= 2;
        self.step *= 2;
    }

    pub fn absorb(&mut self, mut other: Self) {
        while self.step != other.step {
            if self.step < other.step { self.thin() } else { other.thin() }
        }
        self.samples.append(&mut other.samples);
        self.sample_bytes += other.sample_bytes;
        self.samples.sort_unstable();
    }

    /// About how many bytes were noted.
    pub fn bytes(&self) -> u64 {
        self.samples.len() as u64 * self.step
    }

    /// The position about `bytes` after `from`, and at least one sample after it; `None` past the last.
    /// Only for a survey that has absorbed others, as that sorts it.
    pub fn cut(&self, from: &Position, bytes: u64) -> Option<&Position> {
        let first = self.samples.partition_point(|sample| sample <= from);
        self.samples.get(first.saturating_add((bytes / self.step).saturating_sub(1) as usize))
    }
}
