//! Turns the events of one report into statements on places.
//!
//! A payment takes its own status, else its block's, else the group's. A code that is no status, such as
//! `PART`, is not handed down and hides the one above it.

use std::ops::Range;
use std::path::Path;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::matching::Mentions;
use super::merging::{Level, Placements, Rest, Statements};
use super::{Recorded, Reports, refusal};
use crate::document::place_of_instruction_id;
use crate::document::read::{Reason, Report, Status as Stated};
use crate::error::{Error, Result};
use crate::ledger::codes::{is_duplicate, status_of, warning_for};
use crate::ledger::remarks::RemarkWriter;
use crate::ledger::{AccountTag, Basis, BlockId, Claim, Counts, MessageTag, Statement, Status};

const ASK_THE_BANK: &str = "ask the bank which payment it means";

/// The group, a block or a payment, with what it has inherited.
#[derive(Default)]
struct Scope {
    statement: Statement,
    reasons: Vec<Reason>,
    /// Its `NbOfTxsPerSts`, and the statuses that the report has given to payments in it.
    stated: Counts,
    given: Counts,
}

struct Block {
    scope: Scope,
    /// `None` if its id is not one that we wrote.
    id: Option<BlockId>,
    /// If so: the error for its saying something of its own, until it lists a payment that this can mean.
    stray: Option<Error>,
}

pub(super) struct Reading<'a> {
    path: &'a Path,
    claim: Claim,
    message: usize,
    tag: MessageTag,
    places: Range<u64>,
    at: Timestamp,
    group: Scope,
    block: Option<Block>,
    names_blocks: bool,
    /// Which payments the group's status is for cannot be known.
    group_is_blurred: bool,
    has_inferred: bool,
    placements: Placements,
    mentions: Mentions<'a>,
    remarks: RemarkWriter,
}

/// A time with no offset counts as UTC. Only the order among one bank's reports matters.
fn report_time(text: &str) -> Option<Timestamp> {
    let pieces = Pieces::parse(text).ok()?;
    let time = DateTime::from_parts(pieces.date(), pieces.time().unwrap_or_default());
    pieces.to_numeric_offset().unwrap_or(Offset::UTC).to_timestamp(time).ok()
}

/// Counts tell no duplicate from another rejection.
fn as_counted(status: Status) -> Status {
    if status == Status::Held { Status::Rejected } else { status }
}

impl Scope {
    /// The status of the payments that have got none, if the counts leave only one.
    fn remainder(&self, payments: u64) -> Option<Status> {
        let mut open = Status::ALL.into_iter().filter(|&status| self.stated[status] != self.given[status]);
        let only = open.next().filter(|&status| self.stated[status] > self.given[status])?;
        let adds_up = self.stated.total() == payments && self.stated[Status::Unknown] == 0;
        (adds_up && open.next().is_none()).then_some(only)
    }
}

/// The statement of a status for some reasons. The bank's own words are kept only of a rejection.
fn statement(
    at: Timestamp,
    status: Status,
    reasons: &[Reason],
    remarks: &mut RemarkWriter,
) -> Result<Statement> {
    let mut codes = reasons.iter().flat_map(|reason| [&reason.code, &reason.proprietary]);
    let duplicate = codes.find(|code| is_duplicate(code)).filter(|_| as_counted(status) == Status::Rejected);
    let first = reasons.iter().map(|reason| &reason.code).find(|code| !code.is_empty());
    let code = duplicate.or(first).map_or("", String::as_str);
    match status {
        Status::Unknown => Ok(Statement::default()),
        Status::Rejected | Status::Held => {
            let words = reasons.iter().flat_map(|reason| {
                let other_code = Some(&reason.code).filter(|other| *other != code || code.len() != 4);
                other_code.into_iter().chain([&reason.proprietary]).chain(&reason.details)
            });
            let words: Vec<_> = words.map(String::as_str).filter(|text| !text.is_empty()).collect();
            let status = if duplicate.is_some() { Status::Held } else { Status::Rejected };
            Ok(Statement::new(at, status, code, remarks.add(&words.join(" "))?))
        }
        _ => Ok(Statement::new(at, status, code, 0)),
    }
}

impl<'a> Reading<'a> {
    pub fn new(
        reports: &'a Reports<'a>,
        path: &'a Path,
        report: &Report,
        claim: &Claim,
        message: usize,
    ) -> Result<Self> {
        let at = report_time(&report.created_at).ok_or_else(|| {
            let problem = "CreDtTm is no time, so the report cannot be put in order with others".into();
            refusal(path, report.line, &report.created_at, problem, "ask the bank for the report again")
        })?;
        let first: u64 = claim.messages[..message].iter().map(|message| message.payments).sum();
        let job_dir = (reports.job_dir)(&claim.job);
        Ok(Self {
            path,
            claim: claim.clone(),
            message,
            tag: MessageTag::of(&report.original_message_id),
            places: first..first + claim.messages[message].payments,
            at,
            group: Scope::default(),
            block: None,
            names_blocks: false,
            group_is_blurred: false,
            has_inferred: false,
            placements: Placements::new(reports, claim)?,
            mentions: Mentions::new(reports, path)?,
            remarks: RemarkWriter::open(&reports.ledger.disk, &job_dir, claim.answers.remark_bytes)?,
        })
    }

    /// What a part of the report says, under the open block or else the group.
    fn scope(&mut self, stated: &mut Stated, recorded: &mut Recorded) -> Result<Scope> {
        if let Some(warning) = warning_for(&stated.code) {
            recorded.warn(format!("a report on job {} says {warning}", self.claim.job));
        }
        let above = self.block.as_ref().map_or(&self.group, |block| &block.scope);
        let mut status =
            if stated.code.is_empty() { above.statement.status() } else { status_of(&stated.code) };
        let mut counts = Counts::default();
        for count in &stated.counts {
            // No job has more, and the sum of all must not overflow.
            counts[status_of(&count.code)] += count.count.min(1 << 32);
        }
        if counts.total() > counts[as_counted(status)] {
            status = Status::Unknown;
        }
        let mut reasons = std::mem::take(&mut stated.reasons);
        if !matches!(above.statement.status(), Status::Pending | Status::Accepted | Status::Settled) {
            let is_bare = reasons.is_empty();
            let counts_here =
                |reason: &&Reason| is_bare || is_duplicate(&reason.code) || is_duplicate(&reason.proprietary);
            reasons.extend(above.reasons.iter().filter(counts_here).cloned());
        }
        let statement = statement(self.at, status, &reasons, &mut self.remarks)?;
        Ok(Scope { statement, reasons, stated: counts, given: Counts::default() })
    }

    pub fn group(&mut self, mut stated: Stated, recorded: &mut Recorded) -> Result<()> {
        self.group = self.scope(&mut stated, recorded)?;
        Ok(())
    }

    pub fn block(&mut self, mut stated: Stated, recorded: &mut Recorded) -> Result<()> {
        self.close_block()?;
        self.names_blocks = true;
        let scope = self.scope(&mut stated, recorded)?;
        let id = BlockId::parse(&stated.original_id, self.tag).filter(|id| {
            let places = id.places();
            self.places.start <= places.start && places.end <= self.places.end
        });
        let is_stray = id.is_none() && scope.statement.status() != self.group.statement.status();
        self.group_is_blurred |= is_stray;
        let stray = (is_stray && scope.statement.status() != Status::Unknown).then(|| {
            let problem = format!("job {} has no block with this id", self.claim.job);
            refusal(self.path, stated.line, &stated.original_id, problem, "ask the bank which block it means")
        });
        if is_stray {
            let job = &self.claim.job;
            recorded
                .warn(format!("a report names a block that job {job} lacks; only its listed payments count"));
        }
        self.block = Some(Block { scope, id, stray });
        Ok(())
    }

    fn close_block(&mut self) -> Result<()> {
        let Some(Block { scope, id, stray }) = self.block.take() else { return Ok(()) };
        let Some(id) = id else { return stray.map_or(Ok(()), Err) };
        let rest = self.inferred(&scope, id.payments.into())?.unwrap_or(scope.statement);
        if rest.status() != Status::Unknown {
            self.group.given[as_counted(rest.status())] +=
                u64::from(id.payments).saturating_sub(scope.given.total());
        }
        self.placements.push(id.places(), Level::Block, rest)
    }

    fn inferred(&mut self, scope: &Scope, payments: u64) -> Result<Option<Statement>> {
        let status = scope.remainder(payments).filter(|_| scope.statement.status() == Status::Unknown);
        self.has_inferred |= status.is_some();
        let reasons = if status == Some(Status::Rejected) { &scope.reasons[..] } else { &[] };
        status.map(|status| statement(self.at, status, reasons, &mut self.remarks)).transpose()
    }

    /// `number` counts the payments of the file.
    pub fn payment(&mut self, mut stated: Stated, number: u64, recorded: &mut Recorded) -> Result<()> {
        let statement = self.scope(&mut stated, recorded)?.statement;
        let (above, block_id) = match &mut self.block {
            Some(block) => {
                block.stray = None;
                (&mut block.scope, block.id)
            }
            None => (&mut self.group, None),
        };
        let is_as_above = statement.status() == above.statement.status();
        if is_as_above && stated.code.is_empty() && statement.status() == Status::Unknown {
            return Ok(());
        }
        let places = block_id.map_or(self.places.clone(), |id| id.places());
        let given = |id: &'_ str| !id.is_empty() && !id.eq_ignore_ascii_case("NOTPROVIDED");
        let ids = [
            (Basis::EndToEndId, &stated.original_id),
            (Basis::InstructionId, &stated.original_instruction_id),
        ];
        let id = ids.into_iter().find(|(_, id)| given(id));
        let made_up = place_of_instruction_id(stated.original_instruction_id.as_bytes()).map(u64::from);
        let refuse = |value, problem| Err(refusal(self.path, stated.line, value, problem, ASK_THE_BANK));
        match (made_up, id) {
            _ if is_as_above && statement.status() == Status::Unknown => {}
            (Some(place), _) if places.contains(&place) => {
                self.placements.push(place..place + 1, Level::Payment, statement)?;
            }
            (_, Some((basis, id))) => {
                let Some(accounts) = accounts(&self.claim, block_id) else {
                    return refuse(
                        id,
                        "the payment is in no known block, and the job has many accounts".into(),
                    );
                };
                let fingerprints =
                    accounts.into_iter().map(|account| basis.fingerprint(account, id.as_bytes()));
                self.mentions.push(number, fingerprints, places, statement)?;
            }
            _ if places.end - places.start == 1 => self.placements.push(places, Level::Payment, statement)?,
            // Whichever it is, it gets this status anyway.
            _ if is_as_above && (block_id.is_some() || !self.group_is_blurred) => return Ok(()),
            _ => {
                let problem = format!("with no id, this matches {} payments", places.end - places.start);
                return refuse(&stated.original_id, problem);
            }
        }
        let scopes = self.block.as_mut().map(|block| &mut block.scope).into_iter().chain([&mut self.group]);
        scopes.for_each(|scope| scope.given[as_counted(statement.status())] += 1);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Statements> {
        self.close_block()?;
        let group = std::mem::take(&mut self.group);
        let rest = match self.inferred(&group, self.places.end - self.places.start)? {
            Some(statement) => Rest::Inferred(statement),
            None if self.group_is_blurred => Rest::Inherited(Statement::default()),
            // The receipt over one block's report is no news of the others, which may have their own.
            None if self.names_blocks && group.statement.status() == Status::Pending => {
                Rest::Inherited(Statement::new(Timestamp::UNIX_EPOCH, Status::Pending, "", 0))
            }
            None => Rest::Inherited(group.statement),
        };
        self.mentions.place(&self.claim, self.places.start, &mut self.placements)?;
        self.placements.close()?;
        let problem = "it lists a payment twice, so its counts cannot be trusted".into();
        Ok(Statements {
            remark_bytes: self.remarks.flush()?,
            on_repeat: self
                .has_inferred
                .then(|| refusal(self.path, 1, "", problem, "ask the bank for the report again")),
            job: self.claim.job,
            message: self.message,
            places: self.places,
            placements: self.placements,
            rest,
        })
    }
}

/// The ordering accounts that a payment can be under; `None` if there are too many to try.
fn accounts(claim: &Claim, block: Option<BlockId>) -> Option<Vec<AccountTag>> {
    if let Some(block) = block {
        return Some(vec![block.account]);
    }
    let mut all = std::collections::BTreeSet::new();
    for index in &claim.indexes {
        all.extend(index.accounts()?);
    }
    Some(all.into_iter().collect())
}
