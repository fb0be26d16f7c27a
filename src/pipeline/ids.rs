//! Settles, by the exact text of the ids, which rows share one and which version of a payment is newest.

use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3Default;

use super::suspects::Suspects;
use super::verdicts::{Verdict, VerdictWriter};
use crate::document::{Binding, Checked, Record, Tally};
use crate::error::{Error, Fault, Result};
use crate::input::Row;
use crate::settings::Settings;
use crate::sort::{Piece, records};

const CONTENT_BYTES: usize = 16;
/// Stands for a version that cannot be read, and sorts before all that can.
const UNREADABLE: u8 = 0;

/// Makes the head by which a row's id is sorted: the id, its version's scale, the version from the newest
/// down, and a hash of the row. So the first head of an id is the one to pay, and equal heads are equal rows.
#[derive(Default)]
pub(super) struct IdRecord {
    has_versions: bool,
    /// Whether bad rows are set aside while the rest is paid.
    sets_aside: bool,
    /// `None` if no id is repeated.
    suspects: Option<Arc<Suspects>>,
    head: Vec<u8>,
    record: Record,
    tally: Tally,
    faults: Vec<Fault>,
}

impl IdRecord {
    pub fn new(settings: &Settings, suspects: Option<Arc<Suspects>>) -> Self {
        let (has_versions, sets_aside) = (settings.keep_latest.is_some(), settings.rejects.is_some());
        Self { has_versions, sets_aside, suspects, ..Self::default() }
    }

    /// Whether even a row whose id is alone may stop the job here.
    pub fn must_see_all(&self) -> bool {
        self.has_versions && self.sets_aside
    }

    /// The head and the length of its key; `None` for a row that shares no id.
    pub fn fill(&mut self, binding: &Binding, row: &Row) -> Result<Option<(&[u8], usize)>> {
        self.head.clear();
        let has_id = binding.payment_id(row, &mut self.head).is_some();
        let is_suspect =
            has_id && self.suspects.as_ref().is_some_and(|suspects| suspects.include(&self.head));
        let key_len = self.head.len();
        if (self.has_versions && is_suspect) || self.must_see_all() {
            self.faults.clear();
            let checked = binding.check(row, &mut self.record, &mut self.tally, &mut self.faults);
            if let Some(fault) = self.fault_in_key(row).filter(|_| self.sets_aside) {
                let why = "With --keep-latest this row cannot be set aside: it may correct any payment, which would then be paid.";
                return Err(Error::from(fault.clone()).and(why));
            }
            if is_suspect {
                self.append_version(binding, row, checked);
            }
        }
        Ok(is_suspect.then_some((&self.head, key_len)))
    }

    /// The fault of a row whose cells may have slipped, or whose ordering account is mistyped.
    fn fault_in_key(&self, row: &Row) -> Option<&Fault> {
        let account = self.head.split(|&byte| byte == 0).next().filter(|_| !self.head.is_empty());
        self.faults.iter().find(|fault| match row.defect {
            Some(defect) => !defect.kind().starts_with("hidden"),
            None => account
                .is_some_and(|account| fault.value.replace(' ', "").as_bytes().eq_ignore_ascii_case(account)),
        })
    }

    fn append_version(&mut self, binding: &Binding, row: &Row, checked: Checked) {
        let Self { head, record, .. } = self;
        // A version that cannot be trusted might be the newest. Its row is bad, so none is paid.
        match binding.version(row).ok().filter(|_| row.defect.is_none()) {
            Some(version) => {
                head.push(UNREADABLE + 1 + version.scale as u8);
                head.extend(version.bytes.map(|byte| !byte));
            }
            None => head.push(UNREADABLE),
        }
        // The checked form, so that one payment from a workbook and from CSV is one row.
        let mut content = Xxh3Default::new();
        if checked == Checked::Good {
            [record.head(), &record.amount.to_le_bytes(), record.body()]
                .iter()
                .for_each(|part| content.update(part));
        } else {
            content.update(row.cells().collect::<Vec<_>>().join("\0").as_bytes());
        }
        head.extend(content.digest128().to_le_bytes());
    }
}

/// Reads the sorted ids, and gives a verdict on every row that shares its id.
pub(super) struct Judge<'a> {
    pub verdicts: VerdictWriter<'a>,
    has_versions: bool,
    /// The first row of the current id, and whether it has a verdict yet.
    first_head: Vec<u8>,
    first_line: u32,
    first_is_judged: bool,
}

impl<'a> Judge<'a> {
    pub fn new(verdicts: VerdictWriter<'a>, has_versions: bool) -> Self {
        Self { verdicts, has_versions, first_head: Vec::new(), first_line: 0, first_is_judged: false }
    }

    pub fn judge(&mut self, piece: &Piece) -> Result<()> {
        for record in records(piece.records) {
            if !self.first_head.starts_with(piece.key()) {
                piece.head.clone_into(&mut self.first_head);
                (self.first_line, self.first_is_judged) = (record.line, false);
                continue;
            }
            let version = |head: &'_ [u8]| head.len() - CONTENT_BYTES;
            let clash: fn(u32) -> Verdict = if !self.has_versions {
                |other_line| Verdict::RepeatedId { other_line }
            } else if ![UNREADABLE, piece.head[piece.key_len]].contains(&self.first_head[piece.key_len]) {
                |other_line| Verdict::OtherScale { other_line }
            } else if piece.head != self.first_head
                && piece.head[piece.key_len] != UNREADABLE
                && piece.head[..version(piece.head)] == self.first_head[..version(&self.first_head)]
            {
                |other_line| Verdict::Tie { other_line }
            } else {
                self.verdicts.push(record.line, &Verdict::Superseded)?;
                continue;
            };
            self.verdicts.push(record.line, &clash(self.first_line))?;
            if !std::mem::replace(&mut self.first_is_judged, true) {
                self.verdicts.push(self.first_line, &clash(record.line))?;
            }
        }
        Ok(())
    }
}
