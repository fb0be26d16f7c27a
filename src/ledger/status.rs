//! Where a payment stands with the bank, and the rule by which reports combine.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Index, IndexMut};

use bytemuck::{Pod, Zeroable};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What the bank has said of a payment.
// Of two statements with the same time the greater counts, so that a tie never frees a payment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The bank has not answered.
    Unknown,
    /// The bank has it, and has not decided.
    Pending,
    /// It is not paid, and may be built again.
    Rejected,
    /// It was rejected as a duplicate, so an earlier copy may have been paid.
    Held,
    /// The bank has taken it.
    Accepted,
    /// The money has moved.
    Settled,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 6] =
        [Self::Unknown, Self::Pending, Self::Rejected, Self::Held, Self::Accepted, Self::Settled];

    /// As commands and JSON spell it.
    pub fn name(self) -> &'static str {
        ["unknown", "pending", "rejected", "held", "accepted", "settled"][self as usize]
    }

    pub(crate) fn is_taken(self) -> bool {
        self >= Self::Accepted
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How many payments have each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Counts([u64; 6]);

impl Counts {
    pub fn of(status: Status, payments: u64) -> Self {
        let mut counts = Self::default();
        counts[status] = payments;
        counts
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    pub fn by_name(&self) -> BTreeMap<String, u64> {
        Status::ALL.into_iter().map(|status| (status.to_string(), self[status])).collect()
    }
}

impl Index<Status> for Counts {
    type Output = u64;

    fn index(&self, status: Status) -> &u64 {
        &self.0[status as usize]
    }
}

impl IndexMut<Status> for Counts {
    fn index_mut(&mut self, status: Status) -> &mut u64 {
        &mut self.0[status as usize]
    }
}

/// What one report says of one payment. The default says nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Statement {
    /// 40 bits of the report's time in hundredths of a second, 3 of the status, and 21 of the reason's
    /// code in base 36. So the later statement is the greater number.
    word: u64,
    /// Where the bank's own words are in the job's remarks; 0 if there are none.
    pub remark: u32,
}

impl Statement {
    /// A `reason` that is not four letters or digits is dropped.
    pub fn new(at: Timestamp, status: Status, reason: &str, remark: u32) -> Self {
        let time = (at.as_millisecond() / 10).clamp(0, (1 << 40) - 1) as u64;
        let is_code = reason.len() == 4 && reason.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let code = u64::from_str_radix(reason, 36).ok().filter(|_| is_code).unwrap_or(0);
        Self { word: time << 24 | (status as u64) << 21 | code, remark }
    }

    pub fn status(self) -> Status {
        Status::ALL.get((self.word >> 21 & 7) as usize).copied().unwrap_or(Status::Unknown)
    }

    /// Such as `AC04`.
    pub fn reason(self) -> Option<String> {
        let code = (self.word & 0x1F_FFFF) as u32;
        let digit =
            |power| char::from_digit(code / 36u32.pow(power) % 36, 36).map(|c| c.to_ascii_uppercase());
        (code != 0).then(|| (0..4).rev().filter_map(digit).collect())
    }

    pub fn or_later(self, other: Self) -> Self {
        if other.word > self.word { other } else { self }
    }
}

/// All that must be kept of a payment's statements for their order of arrival not to matter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Standing {
    /// The latest that is accepted, settled or rejected.
    outcome: Statement,
    /// The latest that is pending or held.
    notice: Statement,
}

impl Standing {
    pub fn hear(&mut self, statement: Statement) {
        match statement.status() {
            Status::Unknown => {}
            Status::Pending | Status::Held => self.notice = self.notice.or_later(statement),
            _ => self.outcome = self.outcome.or_later(statement),
        }
    }

    /// Whether the bank has accepted the payment, and not rejected it since.
    pub fn is_taken(&self) -> bool {
        self.outcome.status().is_taken()
    }

    /// The latest statement, except that a rejection as a duplicate never undoes an acceptance.
    pub fn current(&self) -> Statement {
        if self.is_taken() && self.notice.status() == Status::Held {
            self.outcome
        } else {
            self.outcome.or_later(self.notice)
        }
    }
}
