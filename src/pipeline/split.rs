//! Cuts the sorted payments into documents. A header states its totals, so the cuts are planned first.

use serde::{Deserialize, Serialize};

use super::fill::Content;
use super::{Pipeline, Target};
use crate::document::{Block, Form, Message, Renderer, Sum};
use crate::error::{Error, Result};
use crate::settings::{ByteSize, Settings};
use crate::sort::{Piece, Totals, records};

/// What each document costs in the plan, the journal and the summary.
const MEMORY_OF_A_PART: usize = 4 << 10;

/// One document.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Part {
    pub payments: u64,
    pub sum: Sum,
    /// Its first and last block, which may be parts of their groups. `None` if the job is not split.
    pub edges: Option<(Totals, Totals)>,
}

/// The tighter of the user's caps and the profile's.
#[derive(Clone, Copy)]
struct Caps {
    payments: u64,
    groups: u64,
    bytes: u64,
}

impl Caps {
    fn new(settings: &Settings, form: &Form) -> Self {
        let tighter = |user: Option<u64>, profile: Option<u64>| {
            user.into_iter().chain(profile).min().unwrap_or(u64::MAX)
        };
        Self {
            payments: tighter(settings.max_payments, form.max_payments()),
            groups: tighter(settings.max_groups, form.max_groups()),
            bytes: tighter(settings.max_bytes.map(|size| size.0), form.max_bytes()),
        }
    }
}

/// Whether the documents get numbered names even if there is only one, so that a script can rely on them.
pub(crate) fn asks_to_split(settings: &Settings) -> bool {
    settings.max_payments.or(settings.max_groups).is_some()
        || settings.max_bytes.is_some()
        || settings.split_by.is_some()
}

struct Planner<'a> {
    caps: Caps,
    most_parts: usize,
    renderer: &'a Renderer,
    /// The header of the whole job, which no part's is longer than.
    message: Message<'a>,
    parts: Vec<Part>,
    groups: u64,
    bytes: u64,
    head: Vec<u8>,
    block: Block,
    text: Vec<u8>,
}

impl Planner<'_> {
    fn add(&mut self, piece: &Piece) -> Result<()> {
        let mut opens_block = self.parts.is_empty() || piece.head != self.head;
        let mut opens_part = self.parts.is_empty();
        if opens_block {
            opens_part |= self.renderer.split_value(piece.head)
                != self.renderer.split_value(if opens_part { piece.head } else { &self.head });
            piece.head.clone_into(&mut self.head);
            self.renderer.block(piece.head, piece.key_len, &mut self.block);
        }
        for record in records(piece.records) {
            let payment = self.size(|renderer, block, out| {
                renderer.payment(block, 0, record.amount, record.body, out, |_| {})
            });
            let block = if opens_block { self.block_size() } else { 0 };
            if opens_part
                || self.parts[self.parts.len() - 1].payments == self.caps.payments
                || (opens_block && self.groups == self.caps.groups)
                || self.bytes + block + payment > self.caps.bytes
            {
                self.open_part(payment)?;
            } else if opens_block {
                self.groups += 1;
                self.bytes += block;
            }
            self.bytes += payment;
            let part = self.parts.last_mut().expect("one was opened");
            let (first, last) = part.edges.get_or_insert_default();
            if opens_block {
                *last = Totals::default();
            }
            *last += Totals::one(record.amount);
            if self.groups == 1 {
                *first = *last;
            }
            part.payments += 1;
            part.sum.add(&self.block, record.amount.into());
            (opens_block, opens_part) = (false, false);
        }
        Ok(())
    }

    fn open_part(&mut self, payment_bytes: u64) -> Result<()> {
        if self.parts.len() == self.most_parts {
            let needed = ByteSize((self.most_parts * MEMORY_OF_A_PART * 2) as u64);
            return Err(Error::memory(format!(
                "the job would make more than {} documents: allow larger ones, or give it --memory {needed} for twice as many",
                self.most_parts
            )));
        }
        let (message, head) = (self.message, self.head.clone());
        let frame = self.size(|renderer, _, out| {
            renderer.header(&message, &head, out);
            renderer.footer(out);
        });
        (self.groups, self.bytes) = (1, frame + self.block_size());
        if self.bytes + payment_bytes > self.caps.bytes {
            let needed = self.bytes + payment_bytes;
            return Err(Error::usage(format!(
                "a document of one payment takes up to {needed} bytes: raise --max-bytes"
            )));
        }
        self.parts.push(Part::default());
        Ok(())
    }

    /// The block's totals are not known yet, so room is left for the longest that they could be.
    fn block_size(&mut self) -> u64 {
        let payments = self.message.payments;
        self.size(|renderer, block, out| {
            renderer.open_block(block, &[b'0'; 35], payments, 10u128.pow(18) - 1, out);
            renderer.close_block(out);
        })
    }

    fn size(&mut self, render: impl FnOnce(&Renderer, &Block, &mut Vec<u8>)) -> u64 {
        self.text.clear();
        if self.caps.bytes != u64::MAX {
            render(self.renderer, &self.block, &mut self.text);
        }
        self.text.len() as u64
    }
}

impl Pipeline<'_> {
    pub(super) fn plan(&mut self) -> Result<Vec<Part>> {
        let (caps, tally) = (Caps::new(self.tools.settings, self.tools.form), &self.intake().tally);
        let whole = Part { payments: tally.payments, sum: Sum(tally.control_sum()), edges: None };
        let fits = whole.payments <= caps.payments.min(caps.groups) && caps.bytes == u64::MAX;
        if whole.payments == 0 || (fits && !asks_to_split(self.tools.settings)) {
            return Ok(vec![whole]);
        }
        let (renderer, id) = (self.renderer(), Target::part_id(&self.tools.header.message_id, 99_999));
        let message = Message {
            id: &id,
            created_at: &self.tools.header.created_at,
            payments: whole.payments,
            sum: whole.sum,
        };
        let (parts, head, block, text) = Default::default();
        let most_parts = self.budget.memory / MEMORY_OF_A_PART;
        let mut planner = Planner {
            caps,
            most_parts,
            renderer: &renderer,
            message,
            parts,
            groups: 0,
            bytes: 0,
            head,
            block,
            text,
        };
        self.scan(Content::Payments, |piece| planner.add(piece))?;
        if planner.parts.len() == 1 && !asks_to_split(self.tools.settings) {
            return Ok(vec![whole]);
        }
        let longest = Target::part_id(&self.tools.header.message_id, planner.parts.len() - 1);
        if self.tools.form.is_payments() && longest.len() > 35 {
            return Err(Error::usage(format!(
                "a part would have the id {longest}, of over 35 characters: shorten --message-id"
            )));
        }
        Ok(planner.parts)
    }
}
