//! What one lane holds of one partition: its distinct heads, and which of them each record has.

use bytemuck::{Pod, Zeroable};

/// What a record and a group cost beside their bytes, while they wait and while they are sorted.
const RECORD_COST: usize = size_of::<Entry>() + 12;
const GROUP_COST: usize = 16 + 3 * size_of::<Slot>();

/// Stands before each head in [`Bucket::groups`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Group {
    pub sum: u128,
    /// The number of records; during a sort, the next slot for one.
    pub count: u32,
    pub key_len: u32,
    head_len: u32,
}

pub(super) struct Entry {
    /// Where its group starts.
    pub group: u32,
    pub line: u32,
    /// Where the record starts in the wave's arena.
    pub offset: u32,
}

/// A head's hash above where the head starts, which is never 0. An empty slot is 0.
type Slot = u64;

/// The table is our own because its look-ups miss the cache, and a caller must be able to ask for the
/// memory of the next few ahead of time.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Bucket {
    /// Linear probing; a power of two long, and at most half full.
    table: Vec<Slot>,
    groups: Vec<u8>,
    group_count: usize,
    pub entries: Vec<Entry>,
    most_group_bytes: usize,
    most_entries: usize,
}

impl Bucket {
    fn group_bytes(&self) -> usize {
        self.groups.len() + self.group_count * GROUP_COST
    }

    pub fn bytes(&self) -> usize {
        self.group_bytes() + self.entries.len() * RECORD_COST
    }

    /// Counts the buffers as large as they have ever been.
    pub fn touched_bytes(&self) -> usize {
        self.group_bytes().max(self.most_group_bytes)
            + self.entries.len().max(self.most_entries) * RECORD_COST
    }

    #[inline]
    pub fn group(&self, start: u32) -> (Group, &[u8]) {
        let (group, rest) = self.groups[start as usize..].split_at(size_of::<Group>());
        let group: Group = bytemuck::pod_read_unaligned(group);
        (group, &rest[..group.head_len as usize])
    }

    #[inline]
    pub fn group_mut(&mut self, start: u32) -> &mut Group {
        bytemuck::from_bytes_mut(&mut self.groups[start as usize..][..size_of::<Group>()])
    }

    /// Where each group starts.
    pub fn starts(&self) -> impl Iterator<Item = u32> {
        let next = |&start: &u32| Some(start + (size_of::<Group>() + self.group(start).1.len()) as u32);
        let within = |start: &u32| (*start as usize) < self.groups.len();
        std::iter::successors(Some(0).filter(within), move |start| next(start).filter(within))
    }

    #[inline]
    fn first_slot(&self, hash: u32) -> usize {
        hash as usize & self.table.len().wrapping_sub(1)
    }

    #[inline]
    fn start_of(slot: Slot) -> u32 {
        slot as u32 - size_of::<Group>() as u32
    }

    #[inline]
    pub fn prefetch_slot(&self, hash: u32) {
        prefetch(self.table.as_ptr().wrapping_add(self.first_slot(hash)));
    }

    #[inline]
    pub fn prefetch_group(&self, start: u32) {
        prefetch_record(self.groups.as_ptr().wrapping_add(start as usize));
    }

    /// Asks for the group that a head of this hash most likely has.
    #[inline]
    pub fn prefetch_match(&self, hash: u32) {
        let mut slots = self.table.iter().skip(self.first_slot(hash)).take_while(|&&slot| slot != 0);
        if let Some(&slot) = slots.find(|&&slot| (slot >> 32) as u32 == hash) {
            self.prefetch_group(Self::start_of(slot));
        }
    }

    /// Counts a record into its group, and returns where that starts.
    #[inline]
    pub fn add(&mut self, head: &[u8], key_len: u32, hash: u32, amount: u64) -> u32 {
        if self.group_count * 2 >= self.table.len() {
            self.grow();
        }
        let mut index = self.first_slot(hash);
        while self.table[index] != 0 {
            let start = Self::start_of(self.table[index]);
            if (self.table[index] >> 32) as u32 == hash && self.group(start).1 == head {
                let group = self.group_mut(start);
                group.count += 1;
                group.sum += u128::from(amount);
                return start;
            }
            index = (index + 1) & (self.table.len() - 1);
        }
        let start = self.groups.len() as u32;
        let group = Group { sum: amount.into(), count: 1, key_len, head_len: head.len() as u32 };
        self.groups.extend_from_slice(bytemuck::bytes_of(&group));
        self.table[index] = u64::from(hash) << 32 | self.groups.len() as u64;
        self.groups.extend_from_slice(head);
        self.group_count += 1;
        start
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![0; (self.table.len() * 2).max(16)];
        for slot in std::mem::replace(&mut self.table, larger).into_iter().filter(|&slot| slot != 0) {
            let mut index = self.first_slot((slot >> 32) as u32);
            while self.table[index] != 0 {
                index = (index + 1) & (self.table.len() - 1);
            }
            self.table[index] = slot;
        }
    }

    pub fn clear(&mut self) {
        self.most_group_bytes = self.most_group_bytes.max(self.group_bytes());
        self.most_entries = self.most_entries.max(self.entries.len());
        self.table.fill(0);
        self.groups.clear();
        self.group_count = 0;
        self.entries.clear();
    }
}

/// Asks for a cache line that will be read soon.
#[inline]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Asks for the lines that a usual record or group lies in.
#[inline]
pub(super) fn prefetch_record(address: *const u8) {
    [0, 64, 96].into_iter().for_each(|offset| prefetch(address.wrapping_add(offset)));
}
