//! The values gathered for a header, a block or a payment, and where each was found.

use super::layout::{Layout, NodeId, Role};
use super::paths::Note;
use crate::error::{Fault, Flaw};
use crate::input::Row;
use crate::payment::Field;

/// Where something stands in a document. Places sort in the document's order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    /// From 1; 0 in the header.
    pub block: u64,
    /// From 1 in each block; 0 before the first.
    pub payment: u64,
    pub line: u64,
}

/// The element that a value was read from.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin {
    pub node: NodeId,
    pub line: u64,
}

/// A block's values, with those of one of its payments laid over them.
pub(super) struct Values {
    text: String,
    spans: Vec<(u32, u32)>,
    origins: Vec<Origin>,
    /// A bit for each slot that holds a value.
    filled: u64,
    /// A bit for each slot whose value the reader has already found fault with.
    flawed: u64,
    /// What `text.len()` and `filled` were before the payment.
    of_block: (usize, u64),
    /// An element that is allowed, but has no slot left: a second `Ustrd`, a third `AdrLine`.
    surplus: Option<Origin>,
    /// The header, block or payment that they belong to.
    pub node: NodeId,
    pub place: Place,
}

impl Values {
    pub fn new(layout: &Layout) -> Self {
        let slots = layout.slot_count();
        assert!(slots <= 64, "each slot has a bit");
        Self {
            text: String::new(),
            spans: vec![(0, 0); slots],
            origins: vec![Origin::default(); slots],
            filled: 0,
            flawed: 0,
            of_block: (0, 0),
            surplus: None,
            node: 0,
            place: Place::default(),
        }
    }

    pub fn clear(&mut self) {
        self.of_block = (0, 0);
        self.drop_payment();
    }

    #[inline]
    pub fn start_payment(&mut self) {
        self.of_block = (self.text.len(), self.filled);
    }

    #[inline]
    pub fn drop_payment(&mut self) {
        self.restart_part();
        (self.of_block, self.surplus) = ((0, 0), None);
    }

    /// Drops the values that a part has had since its start tag.
    #[inline]
    pub fn restart_part(&mut self) {
        let (length, kept) = self.of_block;
        let mut dropped = self.filled & !kept;
        while dropped != 0 {
            self.spans[dropped.trailing_zeros() as usize] = (0, 0);
            dropped &= dropped - 1;
        }
        self.text.truncate(length);
        (self.filled, self.flawed) = (kept, self.flawed & kept);
    }

    #[inline]
    pub fn has(&self, slot: usize) -> bool {
        self.filled >> slot & 1 != 0
    }

    /// A bit for each slot that holds a value.
    #[inline]
    pub fn filled(&self) -> u64 {
        self.filled
    }

    pub fn origin(&self, slot: usize) -> Origin {
        self.origins[slot]
    }

    #[inline]
    pub fn has_surplus(&self) -> bool {
        self.surplus.is_some()
    }

    /// Whether the value came from the block around the current payment.
    pub fn is_inherited(&self, slot: usize) -> bool {
        self.of_block.1 >> slot & 1 != 0
    }

    #[inline]
    pub fn set(&mut self, slot: usize, value: &str, origin: Origin, is_flawed: bool) {
        let start = self.text.len() as u32;
        self.text.push_str(value);
        self.spans[slot] = (start, self.text.len() as u32);
        self.origins[slot] = origin;
        self.filled |= 1 << slot;
        self.flawed |= u64::from(is_flawed) << slot;
    }

    pub fn note_surplus(&mut self, origin: Origin) {
        self.surplus.get_or_insert(origin);
    }

    /// Makes the text fit for a [`Row`].
    #[inline]
    pub fn pad(&mut self) {
        const PADDING: &str = match str::from_utf8(&[b' '; Row::PADDING]) {
            Ok(spaces) => spaces,
            Err(_) => unreachable!(),
        };
        self.text.push_str(PADDING);
    }

    #[inline]
    pub fn get(&self, slot: usize) -> &str {
        let (start, end) = self.spans[slot];
        &self.text[start as usize..end as usize]
    }
}

/// A header, a block or a payment. A payment also has the values of its block. What is absent is empty.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub(super) file: &'a str,
    pub(super) layout: &'a Layout,
    pub(super) values: &'a Values,
}

impl<'a> Part<'a> {
    /// Of its start tag.
    #[inline]
    pub fn place(&self) -> Place {
        self.values.place
    }

    /// Of the element of a field that has a value.
    #[inline]
    pub fn place_of(&self, field: Field) -> Place {
        Place { line: self.values.origins[self.layout.slot(field)].line, ..self.values.place }
    }

    #[inline]
    pub fn field(&self, field: Field) -> &'a str {
        self.values.get(self.layout.slot(field))
    }

    #[inline]
    pub fn note(&self, note: Note) -> &'a str {
        self.values.get(note as usize)
    }

    /// A payment, under the columns of [`super::PainReader::columns`].
    #[inline]
    pub fn row(&self) -> Row<'a> {
        let Values { text, spans, place, .. } = self.values;
        let spans = &spans[Note::COUNT..][..self.layout.fields.len()];
        Row { line: place.line, text, spans, kinds: &[], defect: None, is_last: false }
    }

    /// A bit for each column of [`Self::row`] whose element is there.
    #[inline]
    pub fn stated_columns(&self) -> u64 {
        self.values.filled >> Note::COUNT
    }

    /// The field that a column of [`Self::row`] is named after.
    pub fn field_named(&self, column: &str) -> Option<Field> {
        self.layout.fields.iter().copied().find(|field| field.name(self.layout.debit) == column)
    }

    /// Whether one of its faults lies inside it, and not in the block around it.
    pub fn contains(&self, fault: &Fault) -> bool {
        let Place { block, payment, .. } = self.values.place;
        fault.column.starts_with(&self.layout.path(self.values.node, block, payment))
    }

    /// Whether a [`super::PainEvent::Fault`] has told of this value.
    pub fn is_flawed(&self, field: Field) -> bool {
        self.values.flawed >> self.layout.slot(field) & 1 != 0
    }

    /// A note, unless it is absent or a [`super::PainEvent::Fault`] has told of it.
    pub fn sound_note(&self, note: Note) -> Option<&'a str> {
        Some(self.note(note)).filter(|text| !text.is_empty() && self.values.flawed >> note as usize & 1 == 0)
    }

    /// Whether the row lacks something, because a field's element is repeated.
    #[inline]
    pub fn has_surplus(&self) -> bool {
        self.values.has_surplus()
    }

    pub fn fault(&self, flaw: Flaw) -> Fault {
        self.fault_at(None, "", flaw)
    }

    pub fn field_fault(&self, field: Field, flaw: Flaw) -> Fault {
        self.slot_fault(self.layout.slot(field), flaw)
    }

    pub fn note_fault(&self, note: Note, flaw: Flaw) -> Fault {
        self.slot_fault(note as usize, flaw)
    }

    pub fn surplus_fault(&self, flaw: Flaw) -> Fault {
        self.fault_at(self.values.surplus, "", flaw)
    }

    /// A value that is absent is missed at the first element that could hold it.
    fn slot_fault(&self, slot: usize, flaw: Flaw) -> Fault {
        let Self { layout, values, .. } = self;
        let origin = match values.has(slot) {
            true => Some(values.origins[slot]),
            false => layout.holder(slot, values.node).map(|node| Origin { node, line: values.place.line }),
        };
        self.fault_at(origin, values.get(slot), flaw)
    }

    fn fault_at(&self, origin: Option<Origin>, value: &str, flaw: Flaw) -> Fault {
        let Place { block, payment, line } = self.values.place;
        let Origin { node, line } = origin.unwrap_or(Origin { node: self.values.node, line });
        flaw.at(self.file, line, &self.layout.path(node, block, payment), value)
    }
}

/// Names the elements of blocks and payments that have gone by.
pub(crate) struct Locator<'a> {
    pub file: &'a str,
    pub(super) layout: &'a Layout,
}

impl Locator<'_> {
    pub fn field(&self, field: Field, place: Place) -> String {
        self.path(self.layout.slot(field), place)
    }

    pub fn note(&self, note: Note, place: Place) -> String {
        self.path(note as usize, place)
    }

    fn path(&self, slot: usize, place: Place) -> String {
        let payment = self.layout.with_role(Role::Payment);
        self.layout.path(self.layout.holder(slot, payment).unwrap_or(payment), place.block, place.payment)
    }
}
