//! Gathers entries into slabs, and writes each in the order of its buckets.

use std::path::Path;
use std::sync::Arc;

use memmap2::MmapMut;

use super::{Index, MAGIC, Slab};
use crate::error::Result;
use crate::ledger::{AccountTag, Entry};
use crate::sort::prefetch;
use crate::storage::{Access, Background, CACHED_WRITE_BYTES, Disk, File, Promise, large_buffer};

pub(crate) struct IndexWriter<'a> {
    index: Index,
    file: Arc<File>,
    slab_entries: usize,
    huge_pages: bool,
    /// `None` until an entry comes that needs it.
    filling: Option<Tray>,
    background: Option<&'a Background>,
    /// The tray that the background is writing.
    away: Option<Promise<Tray>>,
}

/// The entries of one slab, as they came.
struct Tray {
    memory: MmapMut,
    count: usize,
    /// Their numbers in bucket order. It is kept because fresh memory is slow to touch.
    order: Vec<u32>,
}

impl<'a> IndexWriter<'a> {
    /// The size of slab for a writer with this much memory, which may have two trays.
    pub fn entries_in(bytes: usize) -> usize {
        (bytes / (2 * (size_of::<Entry>() + size_of::<u32>()))).max(1)
    }

    /// Goes on after the slabs that `index` lists, and drops any others.
    pub fn open(disk: &Disk, dir: &Path, index: Index, slab_entries: usize) -> Result<Self> {
        let file = Arc::new(disk.open(&dir.join(&index.name), Access::Update)?);
        file.set_len(index.bytes())?;
        Ok(Self { index, file, slab_entries, huge_pages: false, filling: None, background: None, away: None })
    }

    /// Lets the background write each slab while the next is filled.
    pub fn behind(self, background: &'a Background, huge_pages: bool) -> Self {
        Self { background: Some(background), huge_pages, ..self }
    }

    pub fn note_account(&mut self, account: AccountTag) {
        if self.index.accounts().is_some() {
            self.index.accounts.insert(account);
        }
    }

    pub fn note_accounts_of(&mut self, other: &Index) {
        other.accounts.iter().for_each(|&account| self.note_account(account));
    }

    pub fn extend(&mut self, mut entries: &[Entry]) -> Result<()> {
        while !entries.is_empty() {
            let tray = match &mut self.filling {
                Some(tray) => tray,
                None => {
                    let memory = large_buffer(self.slab_entries * size_of::<Entry>(), self.huge_pages)?;
                    self.filling.insert(Tray { memory, count: 0, order: Vec::new() })
                }
            };
            let (now, later) = entries.split_at(entries.len().min(self.slab_entries - tray.count));
            bytemuck::cast_slice_mut(&mut tray.memory)[tray.count..][..now.len()].copy_from_slice(now);
            tray.count += now.len();
            let widen = |(first, last): (u16, u16), day| (first.min(day), last.max(day));
            self.index.days =
                Some(now.iter().map(Entry::day).fold(self.index.days.unwrap_or((u16::MAX, 0)), widen));
            entries = later;
            if tray.count == self.slab_entries {
                self.hand_over()?;
            }
        }
        Ok(())
    }

    /// Ends the slab. A task that the background is given after this finds it in the file.
    pub fn hand_over(&mut self) -> Result<&Index> {
        if let Some(write) = self.end_slab() {
            self.filling = match self.background {
                Some(background) => {
                    let before = self.away.replace(background.promise(write)?);
                    before.map(|promise| background.redeem(promise)).transpose()?
                }
                None => Some(write()?),
            };
        }
        Ok(&self.index)
    }

    /// Ends the slab, and returns when all slabs are in the file. The file is not synced.
    pub fn flush(&mut self) -> Result<&Index> {
        self.filling = self.end_slab().map(|write| write()).transpose()?;
        self.background
            .zip(self.away.take())
            .map(|(background, away)| background.redeem(away))
            .transpose()?;
        Ok(&self.index)
    }

    /// Lists the slab, unless it is empty, and gives the step that writes it and returns its tray.
    fn end_slab(&mut self) -> Option<impl FnOnce() -> Result<Tray> + use<>> {
        let mut tray = self.filling.take_if(|tray| tray.count > 0)?;
        let slab = Slab { offset: self.index.bytes().max(MAGIC.len() as u64), entries: tray.count as u32 };
        let (file, seed) = (self.file.clone(), self.index.seed());
        self.index.slabs.push(slab.entries);
        Some(move || tray.empty_into(&file, slab, seed).map(|()| tray))
    }
}

impl Tray {
    fn empty_into(&mut self, file: &File, slab: Slab, seed: u64) -> Result<()> {
        let entries: &[Entry] = &bytemuck::cast_slice(&self.memory)[..std::mem::take(&mut self.count)];
        let mut ends = vec![0u32; 1 << slab.bits()];
        entries.iter().for_each(|entry| ends[slab.bucket(entry.fingerprint)] += 1);
        ends.iter_mut().fold(0, |start, slot| start + std::mem::replace(slot, start));
        self.order.resize(entries.len(), 0);
        for (number, entry) in (0..).zip(entries) {
            let slot = &mut ends[slab.bucket(entry.fingerprint)];
            self.order[*slot as usize] = number;
            *slot += 1;
        }

        // Entries are checksummed and written while they are still in the core's cache.
        let (mut ordered, mut directory) = (Vec::<Entry>::new(), Vec::with_capacity(ends.len()));
        let (mut start, mut written) = (0, 0);
        for (bucket, &end) in ends.iter().enumerate() {
            let ahead = &self.order[end as usize..ends.get(bucket + 1).map_or(end, |&end| end) as usize];
            ahead.iter().for_each(|&number| prefetch(entries.as_ptr().wrapping_add(number as usize)));
            let (mut crc, from) = (slab.checksum(seed, bucket, start), ordered.len());
            ordered.extend(
                self.order[start as usize..end as usize].iter().map(|&number| entries[number as usize]),
            );
            crc.update(bytemuck::cast_slice(&ordered[from..]));
            directory.push([end, crc.finalize()]);
            start = end;
            let beyond = slab.entry_offset(end) as usize % CACHED_WRITE_BYTES / size_of::<Entry>();
            let count =
                if end == slab.entries { ordered.len() } else { ordered.len().saturating_sub(beyond) };
            if count > 0 {
                file.write_at(bytemuck::cast_slice(&ordered[..count]), slab.entry_offset(written))?;
                ordered.drain(..count);
                written += count as u32;
            }
        }
        if slab.offset == MAGIC.len() as u64 {
            file.write_at(MAGIC, 0)?;
        }
        file.write_at(bytemuck::cast_slice(&directory), slab.offset)
    }
}
