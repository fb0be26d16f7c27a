//! Finds the places of the payments that a report names by their ids. Each must match exactly one.
//!
//! The ids are piled up by fingerprint, and joined with the job's index range by range.

use std::ops::{Range, RangeInclusive};
use std::path::Path;

use bytemuck::{Pod, Zeroable};
use fixedbitset::FixedBitSet;

use super::merging::{Level, Placements};
use super::{Reports, refusal};
use crate::document::read::{StatusEvent, read_status_report};
use crate::error::{Error, Result};
use crate::ledger::index::ranges;
use crate::ledger::pile::Pile;
use crate::ledger::{Claim, Ledger, Statement};
use crate::settings::ByteSize;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Mention {
    /// The places of its block, or else of its message.
    first: u32,
    count: u32,
    /// Among the payments of its file.
    number: u32,
    statement: Statement,
}

pub(super) struct Mentions<'a> {
    reports: &'a Reports<'a>,
    path: &'a Path,
    pile: Pile<Mention>,
}

impl<'a> Mentions<'a> {
    pub fn new(reports: &'a Reports<'a>, path: &'a Path) -> Result<Self> {
        Ok(Self { reports, path, pile: reports.pile("mentions", u64::MAX)? })
    }

    /// A payment has a fingerprint for each account that it may be under.
    pub fn push(
        &mut self,
        number: u64,
        mut fingerprints: impl Iterator<Item = u64>,
        places: Range<u64>,
        statement: Statement,
    ) -> Result<()> {
        // Matching takes two bits for each payment, and gets an eighth of the memory.
        let most = (self.reports.memory as u64 / 2).min(u32::MAX.into());
        if number >= most {
            return Err(Error::memory(format!(
                "{} lists more than {most} payments: give --memory {} for twice as many",
                self.path.display(),
                ByteSize(4 * most)
            )));
        }
        let (first, count) = (places.start as u32, (places.end - places.start) as u32);
        let mention = Mention { first, count, number: number as u32, statement };
        fingerprints.try_for_each(|fingerprint| self.pile.push(fingerprint, mention))
    }

    pub fn place(mut self, claim: &Claim, message_start: u64, placements: &mut Placements) -> Result<()> {
        let (total, capacity) = (self.pile.close()?, 2 * self.reports.stretch() as usize);
        let mut join = Join {
            mentions: &self,
            claim,
            message_start: message_start as u32,
            placements,
            table: Vec::new(),
            asked: FixedBitSet::new(),
            found: FixedBitSet::new(),
        };
        for range in ranges(total, self.reports.stretch()) {
            self.pile.visit(range.clone(), |fingerprint, mention| {
                join.asked.grow_and_insert(mention.number as usize);
                join.table.push((fingerprint, mention));
                if join.table.len() == capacity { join.run(&range) } else { Ok(()) }
            })?;
            join.run(&range)?;
            (self.reports.go_on)()?;
        }
        match join.asked.difference(&join.found).next() {
            Some(number) => {
                Err(self.refuse(number as u32, format!("job {} has no such payment there", claim.job)))
            }
            None => Ok(()),
        }
    }

    /// Reads the report again, for the line and the id of one payment.
    fn refuse(&self, number: u32, problem: String) -> Error {
        let (mut seen, mut found) = (0, Default::default());
        let _ = read_status_report(self.path, |event| {
            if let StatusEvent::Payment(status) = event {
                if seen == number {
                    found = status;
                    return Err(Error::data("no need to read on"));
                }
                seen += 1;
            }
            Ok(())
        });
        let ids = [found.original_id, found.original_instruction_id].join(" ");
        refusal(self.path, found.line, ids.trim(), problem, "ask the bank which payment it means")
    }
}

struct Join<'a> {
    mentions: &'a Mentions<'a>,
    claim: &'a Claim,
    message_start: u32,
    placements: &'a mut Placements,
    table: Vec<(u64, Mention)>,
    asked: FixedBitSet,
    found: FixedBitSet,
}

impl Join<'_> {
    /// Streams a range of the index past the table, and empties that.
    fn run(&mut self, range: &RangeInclusive<u64>) -> Result<()> {
        let Self { mentions, claim, message_start, placements, table, asked, found } = self;
        found.grow(asked.len());
        let key = |(fingerprint, mention): &(u64, Mention)| (*fingerprint, mention.first);
        table.sort_unstable_by_key(key);
        let Ledger { disk, dir } = mentions.reports.ledger;
        for index in claim.indexes.iter().filter(|_| !table.is_empty()) {
            let wanted = table.iter().map(|(fingerprint, _)| *fingerprint);
            let result = index.reader(disk, dir).and_then(|mut reader| {
                reader.look_up(range, reader.few(range, wanted), |entry| {
                    // Blocks do not overlap, so only the nearest one and the whole message can hold it.
                    let up_to =
                        |place| &table[..table.partition_point(|its| key(its) <= (entry.fingerprint, place))];
                    let nearest = up_to(entry.place);
                    let Some(last) = nearest.last().filter(|last| last.0 == entry.fingerprint) else {
                        return Ok(());
                    };
                    let outer = if last.1.first > *message_start { up_to(*message_start) } else { &[] };
                    let nearest = nearest.iter().rev().take_while(|its| key(its) == key(last));
                    let outer = outer.iter().rev().take_while(|its| its.0 == entry.fingerprint);
                    for (_, mention) in
                        nearest.chain(outer).filter(|(_, its)| entry.place - its.first < its.count)
                    {
                        if found.put(mention.number as usize) {
                            let problem = format!("this matches more than one payment of job {}", claim.job);
                            return Err(mentions.refuse(mention.number, problem));
                        }
                        let place = u64::from(entry.place);
                        placements.push(place..place + 1, Level::Payment, mention.statement)?;
                    }
                    Ok(())
                })
            });
            result.map_err(Ledger::unreadable)?;
        }
        table.clear();
        Ok(())
    }
}
