//! Lays the statements of one report over a job's statuses, a stretch of places at a time.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Draft, Reports};
use crate::error::{Error, Result};
use crate::ledger::pile::Pile;
use crate::ledger::status_file::{PAGE_PLACES, Page, StatusFile};
use crate::ledger::{Claim, Counts, Ledger, Statement, Status};
use crate::storage::Access;

/// Who has spoken of a place. The greater has the say; 0 is nobody.
#[derive(Clone, Copy)]
pub(super) enum Level {
    Block = 1,
    Payment = 2,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Placement {
    places: u32,
    level: u32,
    statement: Statement,
}

/// Statements by their first place. None reaches into the next stretch.
pub(super) struct Placements {
    pile: Pile<Placement>,
    stretch: u64,
}

impl Placements {
    pub fn new(reports: &Reports, claim: &Claim) -> Result<Self> {
        Ok(Self { pile: reports.pile("placements", claim.payments())?, stretch: reports.stretch() })
    }

    pub fn push(&mut self, mut places: Range<u64>, level: Level, statement: Statement) -> Result<()> {
        while !places.is_empty() {
            let end = places.end.min((places.start + 1).next_multiple_of(self.stretch));
            let placement = Placement { places: (end - places.start) as u32, level: level as u32, statement };
            self.pile.push(places.start, placement)?;
            places.start = end;
        }
        Ok(())
    }

    pub fn close(&mut self) -> Result<()> {
        self.pile.close().map(drop)
    }
}

/// What the group says of the payments that are left.
#[derive(Clone, Copy)]
pub(super) enum Rest {
    /// For those of which neither they nor their block have spoken.
    Inherited(Statement),
    /// For all that have no status, as the counts leave only this one.
    Inferred(Statement),
}

/// All that one report says.
pub(super) struct Statements {
    pub job: String,
    pub message: usize,
    /// Those of the message.
    pub places: Range<u64>,
    pub placements: Placements,
    pub rest: Rest,
    pub remark_bytes: u32,
    /// The error for a payment that is listed twice, if that matters.
    pub on_repeat: Option<Error>,
}

impl Statements {
    /// What is said of each place of a stretch.
    fn resolve(&self, stretch: &Range<u64>, said: &mut Vec<Placement>) -> Result<()> {
        said.clear();
        said.resize((stretch.end - stretch.start) as usize, Placement::default());
        self.placements.pile.visit(stretch.start..=stretch.end - 1, |first, new| {
            for old in said[(first - stretch.start) as usize..].iter_mut().take(new.places as usize) {
                if new.level > old.level {
                    *old = new;
                } else if new.level == old.level {
                    if let Some(error) =
                        self.on_repeat.as_ref().filter(|_| new.level == Level::Payment as u32)
                    {
                        return Err(error.clone());
                    }
                    old.statement = old.statement.or_later(new.statement);
                }
            }
            Ok(())
        })?;
        for (_, said) in stretch.clone().zip(said).filter(|(place, _)| self.places.contains(place)) {
            match self.rest {
                Rest::Inherited(statement) if said.level == 0 => said.statement = statement,
                Rest::Inferred(statement) if said.statement.status() == Status::Unknown => {
                    said.statement = statement
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Reports<'_> {
    /// Returns how many payments have got another status. The first report of a batch copies the
    /// claim's status file, and later ones change that copy.
    pub(super) fn merge(&self, report: &Statements, claim: &mut Claim, draft: &mut Draft) -> Result<u64> {
        let (Ledger { disk, dir }, name, payments) = (self.ledger, draft.file_name(), claim.payments());
        let answers = &mut claim.answers;
        let is_copy = answers.file.as_ref() != Some(&name);
        let source = answers.file.as_ref().map(|name| StatusFile::open(disk, dir, name, Access::Read));
        let source = source.transpose().map_err(Ledger::unreadable)?;
        let target =
            StatusFile::open(disk, dir, &name, if is_copy { Access::Create } else { Access::Update })?;
        if source.is_none() {
            answers.counts = Counts::of(Status::Unknown, payments);
        }
        let (mut said, mut pages, mut changed) = (Vec::new(), Vec::new(), 0);
        for start in (0..payments).step_by(self.stretch() as usize) {
            (self.go_on)()?;
            report.resolve(&(start..payments.min(start + self.stretch())), &mut said)?;
            if !is_copy && said.iter().all(|said| said.statement.status() == Status::Unknown) {
                continue;
            }
            let first_page = start / PAGE_PLACES as u64;
            pages.clear();
            pages.resize(said.len().div_ceil(PAGE_PLACES), Page::default());
            source
                .iter()
                .try_for_each(|source| source.read(first_page, &mut pages))
                .map_err(Ledger::unreadable)?;
            for (standing, said) in pages.iter_mut().flat_map(|page| &mut page.standings).zip(&said) {
                let before = *standing;
                standing.hear(said.statement);
                let (old, new) = (before.current().status(), standing.current().status());
                answers.counts[old] -= 1;
                answers.counts[new] += 1;
                answers.taken = answers.taken + u64::from(standing.is_taken()) - u64::from(before.is_taken());
                changed += u64::from(old != new);
                draft.is_changed |= before != *standing;
                draft.has_reversal |= old == Status::Rejected && new != old;
                draft.has_sighting |= new != Status::Rejected && before.current() != standing.current();
            }
            target.write(first_page, &mut pages)?;
        }
        (answers.file, answers.generation) = (Some(name), draft.before.answers.generation + 1);
        answers.remark_bytes = report.remark_bytes;
        answers.messages.insert(report.message);
        Ok(changed)
    }
}
