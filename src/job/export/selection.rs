//! The payments to export, in the order in which their rows will come.

use bytemuck::{Pod, Zeroable};

use super::Exporter;
use crate::error::Result;
use crate::ledger::{Pile, Remarks, Statement, Status, Statuses, reason_in_words};

pub(super) enum Order {
    Line,
    Place,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Position {
    line: u32,
    place: u32,
}

pub(super) struct Selected<'a> {
    /// Counted through all inputs.
    pub line: u32,
    pub status: Status,
    pub reason: &'a str,
}

pub(super) struct Selection {
    pub payments: u64,
    pile: Pile<Position>,
    /// The keys from `first` on, as many as fit.
    window: Vec<Option<Position>>,
    first: Option<u32>,
    statuses: Statuses,
    remarks: Remarks,
    /// The last statement that was worded, and its words.
    worded: Statement,
    reason: String,
}

impl Selection {
    pub fn new(
        Exporter { host, job, sealed, claim, export, scratch, .. }: &Exporter,
        order: Order,
    ) -> Result<Self> {
        let (disk, ledger, slab_entries) = (&host.state.disk, &host.state.ledger, host.budget.slab_entries);
        let last_key = match order {
            Order::Line => sealed.read.lines().into(),
            Order::Place => claim.payments(),
        };
        let mut pile = Pile::new(disk, scratch.path(), "selection".into(), last_key, slab_entries)?;
        // Opened first, so that a report that comes meanwhile cannot take the file away.
        let statuses = ledger.statuses(claim)?;
        ledger.visit_payments(claim, |entry, status| {
            if !export.statuses.is_empty() && !export.statuses.contains(&status) {
                return Ok(());
            }
            let key = if matches!(order, Order::Line) { entry.line } else { entry.place };
            pile.push(key.into(), Position { line: entry.line, place: entry.place })
        })?;
        Ok(Self {
            payments: pile.close()?,
            pile,
            window: vec![None; slab_entries.min(last_key as usize + 1)],
            first: None,
            statuses,
            remarks: Remarks::open(disk, &job.dir),
            worded: Statement::default(),
            reason: String::new(),
        })
    }

    /// The payment at a line or a place, if it is to be exported. Keys must ascend.
    pub fn take(&mut self, key: u32) -> Result<Option<Selected<'_>>> {
        let Self { pile, window, first, .. } = self;
        if first.is_none_or(|first| (key - first) as usize >= window.len()) {
            window.fill(None);
            let start = u64::from(*first.insert(key));
            pile.visit(start..=start + window.len() as u64 - 1, |key, position| {
                window[(key - start) as usize] = Some(position);
                Ok(())
            })?;
        }
        let Some(Position { line, place }) = window[(key - first.unwrap_or(key)) as usize] else {
            return Ok(None);
        };
        let (status, statement) = (self.statuses.status(place)?, self.statuses.statement(place)?);
        if statement != self.worded {
            (self.worded, self.reason) = (statement, word(statement, &self.remarks));
        }
        Ok(Some(Selected { line, status, reason: &self.reason }))
    }
}

/// Such as "AC04: the account is closed; the bank says: ...".
fn word(statement: Statement, remarks: &Remarks) -> String {
    let remark = remarks.get(statement.remark).map(|remark| format!("the bank says: {remark}"));
    let code = statement.reason();
    let words: Vec<_> =
        code.as_deref().and_then(reason_in_words).into_iter().chain(remark.as_deref()).collect();
    match (code, words.join("; ")) {
        (Some(code), words) if words.is_empty() => format!("{code}: ask the bank what this code means"),
        (Some(code), words) => format!("{code}: {words}"),
        (None, words) if words.is_empty() && statement.status() == Status::Rejected => {
            "the bank gives no reason".into()
        }
        (None, words) => words,
    }
}
