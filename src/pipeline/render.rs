//! Cuts the merge into batches, which is serial and cheap, and renders a batch, which is neither.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::fill::Fill;
use super::sift::doubt;
use super::split::Part;
use super::{Header, Target};
use crate::document::{Block, Message, Renderer, Sum};
use crate::error::{Error, Result};
use crate::ledger::{AccountTag, BlockId, Entry, IndexWriter, MessageTag};
use crate::sort::{Merge, Position, Totals, Window, records};
use crate::storage::Extent;

/// Where the next payment goes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Slicer {
    /// The payments before it in the job, and in its document.
    pub place: u64,
    in_part: u64,
    pub part: usize,
    /// The payments that the open block still lacks.
    block_lacks: u64,
    head: Vec<u8>,
    pub groups: u64,
    /// Where to stop, though the merge goes on.
    #[serde(skip)]
    until: Option<Position>,
    /// The open block was opened by another slicer, so its end shows only when it comes.
    #[serde(skip)]
    inherits: bool,
}

/// Payments of one block.
struct Slice {
    head: Range<usize>,
    key_len: usize,
    records: Range<usize>,
    /// What the block states, if it starts here.
    opens: Option<Totals>,
    closes: bool,
}

/// What was rendered of a document, added up from the payments themselves.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Rendered {
    pub payments: Totals,
    /// What its blocks state.
    pub stated: Totals,
    pub sum: Sum,
}

impl Rendered {
    pub fn add(&mut self, later: &Self) {
        self.payments += later.payments;
        self.stated += later.stated;
        self.sum.merge(later.sum);
    }

    /// Checks that it is all of the document, and gives the totals of its payments.
    pub fn check(self, part: &Part) -> Result<Totals> {
        if (self.payments.count, self.payments, self.sum) != (part.payments, self.stated, part.sum) {
            return Err(miscount("a document's payments do not add up to what it states"));
        }
        Ok(self.payments)
    }
}

/// A stretch of one document. Aligned so that no two workers share a cache line.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Batch {
    pub part: usize,
    starts_part: bool,
    pub ends_part: bool,
    first_place: u64,
    bytes: Vec<u8>,
    slices: Vec<Slice>,
    block: Block,
    pub text: Vec<u8>,
    pub extent: Extent,
    pub entries: Vec<Entry>,
    pub accounts: Vec<AccountTag>,
    pub rendered: Rendered,
}

pub(super) fn miscount(what: &str) -> Error {
    Error::machine(format!("{what}; nothing is published. This is a fault of the machine or of paysort"))
}

impl Slicer {
    /// For one window of a merge of all runs that stands at the window's start. Unless `place` is 0, the
    /// payment before the window must have the head of that start.
    pub fn of_window(window: &Window, place: u64, parts: &[Part], merge: &Merge) -> Self {
        let (mut part, mut in_part) = (0, place);
        while in_part > 0 && in_part >= parts[part].payments {
            (part, in_part) = (part + 1, in_part - parts[part].payments);
        }
        let (head, until) = (window.from.head.clone(), window.until.clone());
        let inherits = in_part > 0 && merge.piece().is_some_and(|piece| piece.head == head);
        let block_lacks = if inherits { parts[part].payments - in_part } else { 0 };
        Self { place, in_part, part, block_lacks, head, groups: 0, until, inherits }
    }

    /// Returns false if the merge has nothing left.
    pub fn fill(
        &mut self,
        batch: &mut Batch,
        merge: &mut Merge,
        (fill, parts): (&Fill, &[Part]),
        text_bytes: usize,
    ) -> Result<bool> {
        let lost = || miscount("the sorted payments are not those that were read");
        let Some(part) = parts.get(self.part) else {
            return if merge.piece().is_none() { Ok(false) } else { Err(lost()) };
        };
        // How much a record grows depends on the format and the data, so the last batch is the guide.
        let wanted = batch.bytes.len() * text_bytes / batch.text.len().max(batch.bytes.len()).max(1);
        batch.bytes.clear();
        batch.slices.clear();
        (batch.part, batch.starts_part, batch.first_place) = (self.part, self.in_part == 0, self.place);
        while self.in_part < part.payments && batch.bytes.len() <= wanted {
            let Some(mut piece) = merge.piece() else { break };
            if let Some(until) = &self.until {
                let Some(before) = piece.before(until) else { break };
                piece = before;
            }
            let mut opens = None;
            if self.block_lacks == 0 {
                if self.place > 0 && self.head.starts_with(piece.key()) && self.head != piece.head {
                    return Err(doubt());
                }
                piece.head.clone_into(&mut self.head);
                let mut group = piece.group;
                if fill.window.until.as_ref().is_some_and(|until| until.head == piece.head) {
                    group += fill.overhang;
                }
                let block = match part.edges {
                    Some((first, _)) if self.in_part == 0 => first,
                    Some((_, last)) if group.count >= part.payments - self.in_part => last,
                    _ => group,
                };
                (opens, self.block_lacks) = (Some(block), block.count);
                self.groups += 1;
            } else if self.head != piece.head {
                return Err(lost());
            }
            let piece = piece.first(self.block_lacks);
            self.block_lacks -= piece.count;
            self.in_part += piece.count;
            self.place += piece.count;
            let mut keep = |bytes: &[u8]| {
                batch.bytes.extend_from_slice(bytes);
                batch.bytes.len() - bytes.len()..batch.bytes.len()
            };
            let (head, records) = (keep(piece.head), keep(piece.records));
            let key_len = piece.key_len;
            merge.advance(piece.count)?;
            if self.inherits
                && (self.block_lacks == 0 || merge.piece().is_none_or(|next| next.head != self.head))
            {
                (self.inherits, self.block_lacks) = (false, 0);
            }
            batch.slices.push(Slice { head, key_len, records, opens, closes: self.block_lacks == 0 });
        }
        batch.ends_part = self.in_part >= part.payments;
        if batch.ends_part {
            (self.part, self.in_part) = (self.part + 1, 0);
        }
        Ok(batch.ends_part || !batch.slices.is_empty())
    }
}

impl Batch {
    /// Adds its payments to an index.
    pub fn enter(&self, index: &mut IndexWriter) -> Result<()> {
        self.accounts.iter().for_each(|&account| index.note_account(account));
        index.extend(&self.entries)
    }

    pub fn render(&mut self, renderer: &Renderer, header: &Header, parts: &[Part], is_debit: bool) {
        let Self { bytes, slices, block, text, entries, accounts, rendered, .. } = self;
        let part = &parts[self.part];
        let id = if part.edges.is_some() {
            Target::part_id(&header.message_id, self.part)
        } else {
            header.message_id.clone()
        };
        let message_tag = MessageTag::of(&id);
        text.clear();
        entries.clear();
        accounts.clear();
        *rendered = Rendered::default();
        if self.starts_part {
            let message =
                Message { id: &id, created_at: &header.created_at, payments: part.payments, sum: part.sum };
            renderer.header(&message, slices.first().map_or(&[], |first| &bytes[first.head.clone()]), text);
        }
        let (mut place, mut account) = (self.first_place as u32, AccountTag::default());
        for (index, slice) in slices.iter().enumerate() {
            if index == 0 || slice.opens.is_some() {
                renderer.block(&bytes[slice.head.clone()], slice.key_len, block);
                account = AccountTag::of(block.ordering_account(), is_debit);
            }
            if let Some(totals) = slice.opens {
                let id = BlockId { account, first_place: place, payments: totals.count as u32 };
                renderer.open_block(block, &id.text(message_tag), totals.count, totals.sum, text);
                rendered.stated += totals;
                accounts.push(account);
            }
            let (key, mut totals) = (&bytes[slice.head.clone()][..slice.key_len], Totals::default());
            for record in records(&bytes[slice.records.clone()]) {
                renderer.payment(block, place, record.amount, record.body, text, |facts| {
                    Entry::push(entries, (account, key), facts, record.amount, record.line, place);
                });
                totals += Totals::one(record.amount);
                place += 1;
            }
            rendered.payments += totals;
            rendered.sum.add(block, totals.sum);
            if slice.closes {
                renderer.close_block(text);
            }
        }
        if self.ends_part {
            renderer.footer(text);
        }
        self.extent = Extent::of(text);
    }
}
