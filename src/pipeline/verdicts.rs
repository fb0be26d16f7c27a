//! Decisions on rows that depend on other rows or on earlier jobs.
//!
//! They are made in any order and there may be one for every row, so they go through the sorter, by
//! line, and later passes read them alongside the input.

use std::collections::VecDeque;

use crate::error::Result;
use crate::sort::{Merge, Position, Record, Run, Sizes, Spill, Wave, compact, records};

/// The sorter groups this many bits of lines, and the reader orders them.
const PAGE_BITS: u32 = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// A later version of the payment stands elsewhere.
    Superseded,
    /// An earlier job holds the payment, and the user has asked to leave such out.
    AlreadyPaid,
    RepeatedId {
        other_line: u32,
    },
    /// Another row is as new and differs.
    Tie {
        other_line: u32,
    },
    /// Another row has a version of this payment that is a number where this is a time, or the like.
    OtherScale {
        other_line: u32,
    },
    /// Which rule of `--limits` it does not pass, and what was left of that.
    OverLimit(Box<str>),
}

impl Verdict {
    fn encode(&self) -> (u64, &[u8]) {
        let (kind, line, text): (u64, u32, &[u8]) = match self {
            Self::Superseded => (0, 0, &[]),
            Self::AlreadyPaid => (1, 0, &[]),
            Self::RepeatedId { other_line } => (2, *other_line, &[]),
            Self::Tie { other_line } => (3, *other_line, &[]),
            Self::OverLimit(why) => (4, 0, why.as_bytes()),
            Self::OtherScale { other_line } => (5, *other_line, &[]),
        };
        (u64::from(line) << 3 | kind, text)
    }

    fn decode(record: &Record) -> Self {
        let other_line = (record.amount >> 3) as u32;
        match record.amount & 7 {
            0 => Self::Superseded,
            1 => Self::AlreadyPaid,
            2 => Self::RepeatedId { other_line },
            3 => Self::Tie { other_line },
            5 => Self::OtherScale { other_line },
            _ => Self::OverLimit(String::from_utf8_lossy(record.body).into()),
        }
    }
}

/// Takes at most one verdict for each line.
pub(crate) struct VerdictWriter<'a> {
    spill: &'a Spill,
    sizes: Sizes,
    wave: Wave,
    runs: Vec<Run>,
    until_test: u32,
}

impl<'a> VerdictWriter<'a> {
    pub fn new(spill: &'a Spill, sizes: Sizes) -> Result<Self> {
        Ok(Self { spill, sizes, wave: Wave::new(&sizes, 1, 0)?, runs: Vec::new(), until_test: 0 })
    }

    pub fn push(&mut self, line: u32, verdict: &Verdict) -> Result<()> {
        let (amount, body) = verdict.encode();
        let mut lane = self.wave.lanes().next().expect("it has one lane");
        lane.push(&(line >> PAGE_BITS).to_be_bytes(), 4, Record { line, amount, body })?;
        self.until_test = (self.until_test + 1) % 16;
        if self.until_test == 0 && lane.is_full() {
            self.runs.extend(self.wave.flush(Some(self.spill))?);
        }
        Ok(())
    }

    /// Adds the new verdicts to `earlier`.
    pub fn finish(mut self, earlier: &mut Vec<Run>) -> Result<()> {
        let spill = (!self.runs.is_empty()).then_some(self.spill);
        earlier.extend(self.wave.flush(spill)?.into_iter().chain(self.runs));
        drop(self.wave);
        loop {
            let before: Vec<_> = earlier.iter().flat_map(Run::files).collect();
            if !compact(earlier, self.sizes.merge_bytes, self.spill, &self.sizes)? {
                return Ok(());
            }
            self.spill.remove(Run::without(before, &*earlier))?;
        }
    }
}

pub(crate) struct VerdictReader<'a> {
    merge: Merge<'a>,
    page: VecDeque<(u32, Verdict)>,
}

impl<'a> VerdictReader<'a> {
    /// `None` if there are no verdicts.
    pub fn new(spill: &'a Spill, runs: &[Run]) -> Result<Option<Self>> {
        let merge = Merge::new(spill, runs, &Position::default())?;
        Ok((!runs.is_empty()).then(|| Self { merge, page: VecDeque::new() }))
    }

    /// Passes over those before `lines`, and puts those within into `out`, in order.
    pub fn take(&mut self, lines: std::ops::Range<u32>, out: &mut Vec<(u32, Verdict)>) -> Result<()> {
        out.clear();
        loop {
            while let Some(next) = self.page.pop_front_if(|(line, _)| *line < lines.end) {
                out.extend(lines.contains(&next.0).then_some(next));
            }
            let Some(first) = self.merge.piece().filter(|_| self.page.is_empty()) else { return Ok(()) };
            let page = first.first_line() >> PAGE_BITS;
            while let Some(piece) = self.merge.piece().filter(|piece| piece.first_line() >> PAGE_BITS == page)
            {
                self.page
                    .extend(records(piece.records).map(|record| (record.line, Verdict::decode(&record))));
                self.merge.advance(piece.count)?;
            }
            self.page.make_contiguous().sort_by_key(|(line, _)| *line);
        }
    }
}
