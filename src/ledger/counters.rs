//! How much of each limit is used, in memory. A counter is known by a hash alone.

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

use crate::error::Result;
use crate::sort::prefetch;
use crate::storage::large_buffer;

/// One scope's use on one day, or in all if the key is odd, and the tightest limits on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Counter {
    pub key: u64,
    /// In minor units.
    pub amount: u64,
    pub max_amount: u64,
    pub count: u32,
    pub max_count: u32,
}

impl Counter {
    #[inline]
    pub fn add(&mut self, amount: u64, count: u32) {
        (self.amount, self.count) = (self.amount.saturating_add(amount), self.count.saturating_add(count));
    }
}

/// A counter's place in its list, above the bit that tells the list.
pub(crate) type CounterId = u32;

/// The counters that one job's payments touch. Their memory is taken only as they come.
pub(crate) struct Counters {
    /// Those of days, and those of balances.
    lists: [MmapMut; 2],
    lengths: [usize; 2],
    capacity: usize,
    /// Open addressing over the first `width` slots, which can be asked for ahead of time. A slot that is
    /// not 0 holds an id under `id_mask`, and above that some bits of its key.
    slots: MmapMut,
    width: usize,
    id_mask: u32,
    /// The first and the last day that is counted.
    pub days: Option<(i32, i32)>,
}

impl Counters {
    /// The table is at most half full, and grows to no more than two slots for each.
    pub const BYTES_EACH: usize = size_of::<Counter>() + 2 * size_of::<u32>();

    pub fn new(capacity: usize) -> Result<Self> {
        let capacity = capacity.clamp(1, 1 << 29);
        // A huge page is taken whole, which only a large budget can afford.
        let buffer = |bytes_each| large_buffer(capacity * bytes_each, capacity > 2 << 20);
        Ok(Self {
            lists: [buffer(size_of::<Counter>())?, buffer(size_of::<Counter>())?],
            lengths: [0; 2],
            capacity,
            slots: buffer(2 * size_of::<u32>())?,
            width: (2 * capacity).min(1024),
            id_mask: (2 * capacity as u32).next_power_of_two() - 1,
            days: None,
        })
    }

    pub fn len(&self) -> usize {
        self.lengths[0] + self.lengths[1]
    }

    #[inline]
    pub(super) fn list(&self, list: usize) -> &[Counter] {
        &bytemuck::cast_slice(&self.lists[list])[..self.lengths[list]]
    }

    #[inline]
    fn slots(&self) -> &[u32] {
        &bytemuck::cast_slice(&self.slots)[..self.width]
    }

    #[inline]
    fn home(&self, key: u64) -> usize {
        (((key >> 32) * self.width as u64) >> 32) as usize
    }

    #[inline]
    fn tag(&self, key: u64) -> u32 {
        (key as u32 | 1 << 31) & !self.id_mask
    }

    /// The first id with the key's tag that `is_it`, or else the empty slot where the key belongs.
    #[inline]
    fn search(&self, key: u64, is_it: impl Fn(CounterId) -> bool) -> Result<CounterId, usize> {
        let (slots, tag, mut at) = (self.slots(), self.tag(key), self.home(key));
        while slots[at] != 0 {
            if slots[at] & !self.id_mask == tag && is_it(slots[at] & self.id_mask) {
                return Ok(slots[at] & self.id_mask);
            }
            at = if at + 1 == slots.len() { 0 } else { at + 1 };
        }
        Err(at)
    }

    /// Brings a few thousand counters into the cache, far sooner than using them one by one would.
    pub fn prefetch(&self, keys: impl Iterator<Item = u64> + Clone) {
        keys.clone().for_each(|key| prefetch(&self.slots()[self.home(key)]));
        keys.filter_map(|key| self.search(key, |_| true).ok()).for_each(|id| prefetch(&self[id]));
    }

    #[inline]
    pub fn find(&self, key: u64) -> Option<CounterId> {
        self.search(key, |id| self[id].key == key).ok()
    }

    /// Finds a counter or starts one. `None` if there is no room for it.
    #[inline]
    pub fn open(&mut self, key: u64) -> Option<CounterId> {
        self.find(key).or_else(|| {
            self.insert(Counter { key, amount: 0, max_amount: u64::MAX, count: 0, max_count: u32::MAX })
        })
    }

    pub(super) fn insert(&mut self, counter: Counter) -> Option<CounterId> {
        if self.len() == self.capacity {
            return None;
        }
        if 2 * self.len() >= self.width {
            self.grow();
        }
        let list = counter.key as usize & 1;
        let id = (self.lengths[list] << 1 | list) as CounterId;
        self.lengths[list] += 1;
        self[id] = counter;
        self.enter(counter.key, id);
        Some(id)
    }

    #[inline]
    fn enter(&mut self, key: u64, id: CounterId) {
        let (at, slot) = (self.search(key, |_| false).unwrap_err(), self.tag(key) | id);
        bytemuck::cast_slice_mut(&mut self.slots)[at] = slot;
    }

    #[cold]
    fn grow(&mut self) {
        const AHEAD: usize = 16;
        self.slots[..self.width * size_of::<u32>()].fill(0);
        self.width = (4 * self.width).min(2 * self.capacity);
        for list in 0..2 {
            for place in 0..self.lengths[list] {
                if let Some(ahead) = self.list(list).get(place + AHEAD) {
                    prefetch(&self.slots()[self.home(ahead.key)]);
                }
                self.enter(self.list(list)[place].key, (place << 1 | list) as CounterId);
            }
        }
    }

    pub(super) fn over(&self) -> impl Iterator<Item = &Counter> {
        let all = (0..2).flat_map(|list| self.list(list));
        all.filter(|it| it.amount > it.max_amount || it.count > it.max_count)
    }

    pub fn is_any_over(&self) -> bool {
        self.over().next().is_some()
    }

    /// Sets all back to nothing used.
    pub fn reset(&mut self) {
        for (list, &length) in self.lists.iter_mut().zip(&self.lengths) {
            let counters: &mut [Counter] = &mut bytemuck::cast_slice_mut(list)[..length];
            counters.iter_mut().for_each(|counter| (counter.amount, counter.count) = (0, 0));
        }
    }
}

impl std::ops::Index<CounterId> for Counters {
    type Output = Counter;

    #[inline]
    fn index(&self, id: CounterId) -> &Counter {
        &bytemuck::cast_slice(&self.lists[id as usize & 1])[id as usize >> 1]
    }
}

impl std::ops::IndexMut<CounterId> for Counters {
    #[inline]
    fn index_mut(&mut self, id: CounterId) -> &mut Counter {
        &mut bytemuck::cast_slice_mut(&mut self.lists[id as usize & 1])[id as usize >> 1]
    }
}
