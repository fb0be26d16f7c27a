//! Sorted records to XML, for either kind of document. Every method appends whole lines.

use super::{Facts, Message, pain, table};

/// The head of a group, decoded once for all its payments. Its buffers are reused.
#[derive(Default)]
pub(crate) struct Block {
    pub(super) head: Vec<u8>,
    pub(super) payments: pain::Common,
    /// The values of a table's key columns, each as the text of an element and 32 bytes more.
    pub(super) key_cells: Vec<Vec<u8>>,
}

/// Writes the pieces of a document.
pub(crate) enum Renderer {
    Payments(pain::Renderer),
    Table(table::Renderer),
}

impl Renderer {
    /// `first_head` names the initiating party unless a flag does.
    pub fn header(&self, message: &Message, first_head: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(b"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
        match self {
            Self::Payments(pain) => pain.header(message, first_head, out),
            Self::Table(_) => out.extend_from_slice(b"<Document>\n"),
        }
    }

    /// Decodes a head into `block`.
    #[inline]
    pub fn block(&self, head: &[u8], key_len: usize, block: &mut Block) {
        match self {
            Self::Payments(pain) => pain.block(head, key_len, block),
            Self::Table(table) => table.block(head, block),
        }
    }

    /// `id` is of the basic character set, and `sum` in the minor units of the block's currency.
    #[inline]
    pub fn open_block(&self, block: &Block, id: &[u8], payments: u64, sum: u128, out: &mut Vec<u8>) {
        match self {
            Self::Payments(pain) => pain.open_block(block, id, payments, sum, out),
            Self::Table(table) => table.open_block(block, out),
        }
    }

    /// `place` counts the payments before this one in the job's output. Generic XML has no `facts`.
    #[inline]
    pub fn payment(
        &self,
        block: &Block,
        place: u32,
        amount: u64,
        body: &[u8],
        out: &mut Vec<u8>,
        facts: impl FnOnce(&Facts),
    ) {
        match self {
            Self::Payments(pain) => pain.payment(block, place, amount, body, out, facts),
            Self::Table(table) => table.row(block, body, out),
        }
    }

    /// The facts of a payment, without rendering it.
    #[inline]
    pub fn facts(&self, block: &Block, body: &[u8], facts: impl FnOnce(&Facts)) {
        if let Self::Payments(_) = self {
            pain::facts_of(block, body, facts);
        }
    }

    #[inline]
    pub fn close_block(&self, out: &mut Vec<u8>) {
        match self {
            Self::Payments(_) => out.extend_from_slice(b"</PmtInf>\n"),
            Self::Table(_) => out.extend_from_slice(b"</PaymentGroup>\n"),
        }
    }

    pub fn footer(&self, out: &mut Vec<u8>) {
        if let Self::Payments(pain) = self {
            pain.footer(out);
        }
        out.extend_from_slice(b"</Document>\n");
    }

    /// The value of `--split-by`; empty without it.
    #[inline]
    pub fn split_value<'h>(&self, head: &'h [u8]) -> &'h [u8] {
        let splits = match self {
            Self::Payments(pain) => pain.splits,
            Self::Table(table) => table.splits,
        };
        if splits { head.split(|&byte| byte == 0).next().unwrap_or_default() } else { &[] }
    }

    /// The first field in which two heads of one key differ, and its value in each.
    pub fn disagreement(&self, head: &[u8], other: &[u8]) -> (String, String, String) {
        match self {
            Self::Payments(pain) => pain.disagreement(head, other),
            Self::Table(_) => Default::default(),
        }
    }
}
