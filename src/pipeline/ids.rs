//! Settles, by the exact text of the ids, which rows share one and which version of a payment is newest.

use xxhash_rust::xxh3::Xxh3Default;

use super::verdicts::{Verdict, VerdictWriter};
use crate::document::{Binding, Checked, Record, Tally};
use crate::error::{Fault, Result};
use crate::input::Row;
use crate::sort::{Piece, records};

const CONTENT_BYTES: usize = 16;

/// Makes the head by which a row's id is sorted: the id, then its version from the newest down, then a
/// hash of the row. So the first head of an id is the one to pay, and equal heads are equal rows.
#[derive(Default)]
pub(super) struct IdRecord {
    pub has_versions: bool,
    head: Vec<u8>,
    record: Record,
    tally: Tally,
    faults: Vec<Fault>,
}

impl IdRecord {
    /// The head and the length of its key; `None` for a row with no id.
    pub fn fill(&mut self, binding: &Binding, row: &Row) -> Option<(&[u8], usize)> {
        let Self { head, record, .. } = self;
        head.clear();
        binding.payment_id(row, head)?;
        let key_len = head.len();
        if self.has_versions {
            // A version that cannot be read might be the newest. Its row is bad, so none is paid.
            match binding.version(row) {
                Ok(version) => head.extend([1].into_iter().chain(version.map(|byte| !byte))),
                Err(_) => head.push(0),
            }
            // The checked form, so that one payment from a workbook and from CSV is one row.
            let mut content = Xxh3Default::new();
            if matches!(binding.check(row, record, &mut self.tally, &mut self.faults), Checked::Good) {
                [record.head(), &record.amount.to_le_bytes(), record.body()]
                    .iter()
                    .for_each(|part| content.update(part));
            } else {
                content.update(row.cells().collect::<Vec<_>>().join("\0").as_bytes());
            }
            self.faults.clear();
            head.extend(content.digest128().to_le_bytes());
        }
        Some((head, key_len))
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
            } else if piece.head != self.first_head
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
