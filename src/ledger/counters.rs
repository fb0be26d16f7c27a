//! How much of each limit is used, in memory. A counter is known by a hash alone.

use bytemuck::{Pod, Zeroable};
use hashbrown::HashTable;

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

/// The counters that one job's payments touch.
pub(crate) struct Counters {
    /// Those of days, and those of balances.
    pub(super) lists: [Vec<Counter>; 2],
    ids: HashTable<CounterId>,
    capacity: usize,
    /// The first and the last day that is counted.
    pub days: Option<(i32, i32)>,
}

/// The table goes by the lowest bits and the highest, and a key's lowest is not random.
#[inline]
fn hash(key: u64) -> u64 {
    key.rotate_right(16)
}

impl Counters {
    /// The most that one takes, with its share of a table that has just grown.
    pub const BYTES_EACH: usize = size_of::<Counter>() + 12;

    /// It takes memory as it grows, up to `bytes`.
    pub fn new(bytes: usize) -> Self {
        let capacity = (bytes / Self::BYTES_EACH).min(1 << 30);
        Self { lists: Default::default(), ids: HashTable::new(), capacity, days: None }
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    #[inline]
    pub fn find(&self, key: u64) -> Option<CounterId> {
        self.ids.find(hash(key), |&id| self[id].key == key).copied()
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
        if self.len() == self.ids.capacity() {
            self.grow();
        }
        let list = &mut self.lists[counter.key as usize & 1];
        let id = (list.len() as u32) << 1 | counter.key as u32 & 1;
        list.push(counter);
        self.ids.insert_unique(hash(counter.key), id, |_| unreachable!("there is room"));
        Some(id)
    }

    /// Filling a new table from the lists reads them in order, and needs no room for the old one.
    #[cold]
    fn grow(&mut self) {
        let wanted = 2 * std::mem::take(&mut self.ids).len().max(8);
        self.ids = HashTable::with_capacity(wanted);
        for (list, counters) in (0..).zip(&self.lists) {
            for (place, counter) in (0u32..).zip(counters) {
                self.ids
                    .insert_unique(hash(counter.key), place << 1 | list, |_| unreachable!("there is room"));
            }
        }
    }

    pub fn is_any_over(&self) -> bool {
        self.lists.iter().flatten().any(|it| it.amount > it.max_amount || it.count > it.max_count)
    }

    /// Sets all back to nothing used.
    pub fn reset(&mut self) {
        self.lists.iter_mut().flatten().for_each(|counter| (counter.amount, counter.count) = (0, 0));
    }
}

impl std::ops::Index<CounterId> for Counters {
    type Output = Counter;

    #[inline]
    fn index(&self, id: CounterId) -> &Counter {
        &self.lists[id as usize & 1][id as usize >> 1]
    }
}

impl std::ops::IndexMut<CounterId> for Counters {
    #[inline]
    fn index_mut(&mut self, id: CounterId) -> &mut Counter {
        &mut self.lists[id as usize & 1][id as usize >> 1]
    }
}
