//! The rules by their keys, in a table whose places can be asked for ahead of time.

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

use crate::error::Result;
use crate::sort::prefetch;
use crate::storage::large_buffer;

/// The most that is allowed, and the lines that say so. No limit is the type's greatest number.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Rule {
    /// Never 0, which marks an empty place.
    pub key: u64,
    pub max_amount: u64,
    pub max_count: u64,
    pub amount_line: u32,
    pub count_line: u32,
}

/// Open addressing, at most half full.
pub(super) struct RuleTable {
    places: MmapMut,
    room: usize,
}

impl RuleTable {
    pub fn bytes_for(rules: usize) -> usize {
        (2 * rules + 16) * size_of::<Rule>()
    }

    pub fn new(room: usize) -> Result<Self> {
        let bytes = Self::bytes_for(room);
        Ok(Self { places: large_buffer(bytes, bytes > 4 << 20)?, room })
    }

    #[inline]
    fn places(&self) -> &[Rule] {
        bytemuck::cast_slice(&self.places)
    }

    #[inline]
    fn home(&self, key: u64) -> usize {
        (((key >> 32) * self.places().len() as u64) >> 32) as usize
    }

    /// The place that holds the key, or else the empty one where it belongs.
    #[inline]
    fn place(&self, key: u64) -> usize {
        let (places, mut at) = (self.places(), self.home(key));
        while places[at].key != key && places[at].key != 0 {
            at = if at + 1 == places.len() { 0 } else { at + 1 };
        }
        at
    }

    #[inline]
    pub fn prefetch(&self, key: u64) {
        let home = self.places().as_ptr().wrapping_add(self.home(key));
        prefetch(home);
        prefetch(home.wrapping_add(1));
    }

    #[inline]
    pub fn get(&self, key: u64) -> Option<&Rule> {
        Some(&self.places()[self.place(key)]).filter(|rule| rule.key == key)
    }

    /// A payment must pass both of two rules with one key, so they become one. `false` if there is no room.
    pub fn add(&mut self, rule: Rule) -> bool {
        let Some(room) = self.room.checked_sub(1) else { return false };
        let at = self.place(rule.key);
        let known: &mut Rule = &mut bytemuck::cast_slice_mut(&mut self.places)[at];
        if known.key == 0 {
            *known = rule;
        }
        (known.max_amount, known.amount_line) =
            (known.max_amount, known.amount_line).min((rule.max_amount, rule.amount_line));
        (known.max_count, known.count_line) =
            (known.max_count, known.count_line).min((rule.max_count, rule.count_line));
        self.room = room;
        true
    }
}
