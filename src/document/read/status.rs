//! A bank's status report (pain.002) as plain events. What they mean for a job is the ledger's business.
//!
//! Real reports break their schema, so this goes by local names alone and passes over what it does not know.

use std::path::Path;

use super::content::count;
use super::walker::{SPACES, Step, Walker};
use crate::error::{Error, Flaw, Result};

/// The most that the reasons and counts of one status may hold, each entry counted as 64 bytes more.
const MAX_STATUS_BYTES: usize = 1 << 20;

/// In the order of the file: the report, its group, and each block followed by its payments.
/// Until the end is reached, the file may still turn out to be cut short.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StatusEvent {
    Report(Report),
    Group(Status),
    Block(Status),
    /// Of the last block; some banks name none.
    Payment(Status),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Report {
    pub line: u64,
    /// As written, with or without an offset.
    pub created_at: String,
    /// The message that it answers. Never empty.
    pub original_message_id: String,
    pub original_count: Option<u64>,
}

/// What the bank says of a whole message, a block or a payment. Text that it leaves out is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Status {
    pub line: u64,
    /// `OrgnlMsgId`, `OrgnlPmtInfId` or `OrgnlEndToEndId`; `NOTPROVIDED` stays as it is.
    pub original_id: String,
    pub original_instruction_id: String,
    /// Such as `ACCP` or `RJCT`, known or not.
    pub code: String,
    pub reasons: Vec<Reason>,
    pub counts: Vec<StatusCount>,
    pub original_count: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reason {
    pub code: String,
    pub proprietary: String,
    /// Each `AddtlInf`.
    pub details: Vec<String>,
}

/// One `NbOfTxsPerSts`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct StatusCount {
    pub code: String,
    pub count: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Group,
    Block,
    Payment,
}

/// Calls `each` for every event of the report at `path`.
pub(crate) fn read_status_report(path: &Path, each: impl FnMut(StatusEvent) -> Result<()>) -> Result<()> {
    let mut reader = StatusReader { walker: Walker::open(path)?, each, report: None, has_group: false };
    // Banks wrap the report in envelopes of their own.
    let mut found = false;
    while let Some(step) = reader.walker.step()? {
        if step == Step::Open && reader.walker.name() == "CstmrPmtStsRpt" {
            reader.report()?;
            found = true;
        }
    }
    let cure = "name a pain.002.001.03 or pain.002.001.10 file";
    let flaw = || Flaw::new("format", "this is no status report: it has no CstmrPmtStsRpt", cure);
    if found { Ok(()) } else { Err(flaw().at(reader.walker.file(), 1, "", "").into()) }
}

struct StatusReader<F> {
    walker: Walker,
    each: F,
    /// Until it is told, which is when its group has been read.
    report: Option<Report>,
    has_group: bool,
}

impl<F: FnMut(StatusEvent) -> Result<()>> StatusReader<F> {
    fn report(&mut self) -> Result<()> {
        self.report = Some(Report { line: self.walker.line(), ..Report::default() });
        self.has_group = false;
        while self.walker.step()? == Some(Step::Open) {
            match self.walker.name() {
                "GrpHdr" => self.header()?,
                "OrgnlGrpInfAndSts" => self.status(Level::Group)?,
                "OrgnlPmtInfAndSts" => self.status(Level::Block)?,
                "TxInfAndSts" => self.status(Level::Payment)?,
                _ => self.walker.skip()?,
            }
        }
        if self.has_group {
            Ok(())
        } else {
            Err(self.unusable("the report does not say which message it answers"))
        }
    }

    fn header(&mut self) -> Result<()> {
        let report = self.report.get_or_insert_default();
        leaves(&mut self.walker, |path, text| {
            if path == "GrpHdr/CreDtTm" {
                report.created_at = text.into();
            }
            Ok(())
        })
    }

    /// Reads an open group, block or payment to its end.
    fn status(&mut self, level: Level) -> Result<()> {
        let mut status = Some(Status { line: self.walker.line(), ..Status::default() });
        let mut bytes = 0;
        while self.walker.step()? == Some(Step::Open) {
            // A block is told before its payments, of which there may be millions.
            if level == Level::Block && self.walker.name() == "TxInfAndSts" {
                status.take().map_or(Ok(()), |status| self.tell(level, status))?;
                self.status(Level::Payment)?;
                continue;
            }
            let Some(status) = &mut status else {
                if matches!(self.walker.name(), "OrgnlPmtInfId" | "PmtInfSts" | "StsRsnInf" | "NbOfTxsPerSts")
                {
                    return Err(self.unusable("a block's status stands after its payments"));
                }
                self.walker.skip()?;
                continue;
            };
            match self.walker.name() {
                "StsRsnInf" => status.reasons.push(Reason::default()),
                "NbOfTxsPerSts" => status.counts.push(StatusCount::default()),
                _ => {}
            }
            leaves(&mut self.walker, |path, text| {
                bytes += text.len() + 64;
                if bytes > MAX_STATUS_BYTES {
                    return Err(super::walker::past_limit("one status holds more than 1 MiB".into()));
                }
                status.take_in(level, path, text)
            })?;
        }
        status.map_or(Ok(()), |status| self.tell(level, status))
    }

    fn tell(&mut self, level: Level, status: Status) -> Result<()> {
        match (level, self.has_group) {
            (Level::Group, true) => Err(self.unusable("the report answers more than one message")),
            (Level::Group, false) if !status.original_id.is_empty() => {
                self.has_group = true;
                (self.each)(StatusEvent::Report(Report {
                    original_message_id: status.original_id.clone(),
                    original_count: status.original_count,
                    ..self.report.take().unwrap_or_default()
                }))?;
                (self.each)(StatusEvent::Group(status))
            }
            (_, false) => {
                Err(self.unusable("the report does not start with the id of the message that it answers"))
            }
            (Level::Block, true) => (self.each)(StatusEvent::Block(status)),
            (Level::Payment, true) => (self.each)(StatusEvent::Payment(status)),
        }
    }

    fn unusable(&self, problem: &str) -> Error {
        self.walker.error(unusable(problem))
    }
}

impl Status {
    fn take_in(&mut self, level: Level, path: &str, text: &str) -> Result<(), Flaw> {
        let once = |place: &mut String| match std::mem::replace(place, text.into()) {
            earlier if earlier.is_empty() || earlier == text => Ok(()),
            _ => Err(unusable(format!("{path} is stated twice, and the two differ"))),
        };
        let count = || count(text).ok_or_else(|| unusable(format!("{path} is \"{text:.40}\", not a count")));
        match (level, path, self.reasons.last_mut(), self.counts.last_mut()) {
            _ if text.is_empty() => {}
            (Level::Group, "OrgnlMsgId", ..)
            | (Level::Block, "OrgnlPmtInfId", ..)
            | (Level::Payment, "OrgnlEndToEndId", ..) => once(&mut self.original_id)?,
            (Level::Group, "GrpSts", ..)
            | (Level::Block, "PmtInfSts", ..)
            | (Level::Payment, "TxSts", ..) => {
                once(&mut self.code)?;
            }
            (_, "OrgnlInstrId", ..) => once(&mut self.original_instruction_id)?,
            (_, "OrgnlNbOfTxs", ..) => self.original_count = Some(count()?),
            (_, "StsRsnInf/Rsn/Cd", Some(reason), _) => once(&mut reason.code)?,
            (_, "StsRsnInf/Rsn/Prtry", Some(reason), _) => once(&mut reason.proprietary)?,
            (_, "StsRsnInf/AddtlInf", Some(reason), _) => reason.details.push(text.into()),
            (_, "NbOfTxsPerSts/DtldSts", _, Some(entry)) => once(&mut entry.code)?,
            (_, "NbOfTxsPerSts/DtldNbOfTxs", _, Some(entry)) => entry.count = count()?,
            _ => {}
        }
        Ok(())
    }
}

fn unusable(problem: impl Into<String>) -> Flaw {
    Flaw::new("status_report", problem.into(), "ask the bank for the report again")
}

/// Reads the open element to its end. `each` gets the path, from that element on, of all that holds
/// no other, and its text without the space around it.
fn leaves(walker: &mut Walker, mut each: impl FnMut(&str, &str) -> Result<(), Flaw>) -> Result<()> {
    let (mut path, mut step, mut is_leaf) = (String::new(), Some(Step::Open), false);
    loop {
        if step == Some(Step::Open) {
            path.extend([if path.is_empty() { "" } else { "/" }, walker.name()]);
        } else {
            if is_leaf {
                each(&path, walker.text().trim_matches(SPACES)).map_err(|flaw| walker.error(flaw))?;
            }
            let Some(parent) = path.rfind('/') else { return Ok(()) };
            path.truncate(parent);
        }
        is_leaf = step == Some(Step::Open);
        step = walker.step()?;
    }
}
