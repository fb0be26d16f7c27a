//! A checked row, in the form that the sorter carries.

use super::{Day, Field};
use crate::error::{Fault, Flaw};

/// A head that all rows of a group share, an amount and a body. Its buffers are reused for each row.
pub(crate) struct Record {
    /// In the minor units of its currency; 0 for generic XML.
    pub amount: u64,
    pub(super) currency: [u8; 3],
    pub(super) day: Day,
    /// The head and then the body. Whatever follows is spare room.
    pub(super) bytes: Vec<u8>,
    pub(super) key_len: usize,
    pub(super) head_len: usize,
    pub(super) len: usize,
    /// Takes the head's place where `--split-by` or `--group-by` adds to the key.
    pub(super) longer_head: Vec<u8>,
    /// The fields that have a value, and where each of those starts in `bytes`.
    pub(super) present: u64,
    pub(super) starts: [u16; Field::COUNT],
    pub(super) notes: Notes,
}

/// What the careful path has found in a row so far.
#[derive(Default)]
pub(super) struct Notes {
    pub converted_texts: u64,
    pub flaws: Vec<(Field, Flaw)>,
    pub scratch: String,
    /// Faults that have been told, whose strings can take the next.
    pub spare_faults: Vec<Fault>,
}

impl Default for Record {
    fn default() -> Self {
        Self {
            amount: 0,
            currency: [0; 3],
            day: Day::default(),
            bytes: Vec::new(),
            key_len: 0,
            head_len: 0,
            len: 0,
            longer_head: Vec::new(),
            present: 0,
            starts: [0; Field::COUNT],
            notes: Notes::default(),
        }
    }
}

impl Record {
    /// The key, then what its block states once. Heads sort as their groups do.
    #[inline]
    pub fn head(&self) -> &[u8] {
        if self.longer_head.is_empty() { &self.bytes[..self.head_len] } else { &self.longer_head }
    }

    #[inline]
    pub fn key_len(&self) -> usize {
        self.key_len
    }

    /// Equal for two rows of a group exactly if they differ in nothing but their amounts.
    #[inline]
    pub fn body(&self) -> &[u8] {
        &self.bytes[self.head_len..self.len]
    }

    pub fn currency(&self) -> [u8; 3] {
        self.currency
    }

    /// The day of payment, in days since 1970-01-01.
    pub fn day(&self) -> i32 {
        self.day.number()
    }

    /// Makes this a record with no amount. `write` appends a key and then a body, and gives the key's length.
    #[inline]
    pub fn fill(&mut self, write: impl FnOnce(&mut Vec<u8>) -> usize) {
        self.bytes.clear();
        self.longer_head.clear();
        self.key_len = write(&mut self.bytes);
        (self.head_len, self.len, self.amount) = (self.key_len, self.bytes.len(), 0);
    }

    /// Takes back a fault that has been told. Half the rows of a file may have one.
    pub fn recycle(&mut self, fault: Fault) {
        if self.notes.spare_faults.len() < 8 {
            self.notes.spare_faults.push(fault);
        }
    }

    /// The bytes from the start of a field's value on.
    #[inline]
    pub(super) fn packed(&self, field: Field) -> Option<&[u8]> {
        (self.present & field.bit() != 0).then(|| &self.bytes[usize::from(self.starts[field as usize])..])
    }
}
