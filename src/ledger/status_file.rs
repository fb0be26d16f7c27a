//! The [`Standing`] of each payment of a job, by place.
//!
//! ```text
//! file = "paysort-status/1" page*
//! page = standing{32} crc:u32
//! ```
//!
//! A page's CRC also covers the file's name and the page's number. Once the catalog names a file it
//! never changes: the next batch of reports makes a new one.

use std::path::Path;

use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::status::{Standing, Statement, Status};
use super::{Basis, Claim, Entry, Ledger};
use crate::error::{Cause, Error, Result};
use crate::storage::{Access, Disk, File};

const MAGIC: &[u8] = b"paysort-status/1";
/// Small, because screening reads single places.
pub(super) const PAGE_PLACES: usize = 32;
/// Enough for the places of the largest slab of an index.
const REMEMBERED_PAGES: usize = 16 << 10;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Page {
    pub standings: [Standing; PAGE_PLACES],
    crc: u32,
}

pub(super) struct StatusFile {
    pub file: File,
    seed: u64,
}

impl StatusFile {
    pub fn open(disk: &Disk, dir: &Path, name: &str, access: Access) -> Result<Self> {
        let file = disk.open(&dir.join(name), access)?;
        if access == Access::Create {
            file.write_at(MAGIC, 0)?;
        }
        Ok(Self { file, seed: xxh3_64_with_seed(name.as_bytes(), xxh3_64(MAGIC)) })
    }

    fn checksum(&self, number: u64, page: &Page) -> u32 {
        let start = xxh3_64_with_seed(&number.to_le_bytes(), self.seed) as u32 | 1;
        let mut crc = crc32fast::Hasher::new_with_initial(start);
        crc.update(bytemuck::bytes_of(&page.standings));
        crc.finalize()
    }

    fn offset(page: u64) -> u64 {
        MAGIC.len() as u64 + page * size_of::<Page>() as u64
    }

    pub fn read(&self, first: u64, pages: &mut [Page]) -> Result<()> {
        self.file.read_at(bytemuck::cast_slice_mut(pages), Self::offset(first))?;
        if (first..).zip(&*pages).any(|(number, page)| page.crc != self.checksum(number, page)) {
            return Err(Error::damage(self.file.path(), "a checksum is wrong"));
        }
        Ok(())
    }

    pub fn write(&self, first: u64, pages: &mut [Page]) -> Result<()> {
        (first..).zip(&mut *pages).for_each(|(number, page)| page.crc = self.checksum(number, page));
        self.file.write_at(bytemuck::cast_slice(pages), Self::offset(first))
    }
}

/// Reads the statuses of one claim. Neighbouring places share a read.
pub(crate) struct Statuses {
    file: Option<StatusFile>,
    /// The number of the page that was read last.
    loaded: Option<u64>,
    page: Page,
    /// The statuses of some pages, each under its number. See [`Statuses::for_scanning`].
    remembered: Vec<Option<(u32, [Status; PAGE_PLACES])>>,
    released: bool,
    accepted: bool,
}

impl Statuses {
    /// The bank's statement that counts, for its reason and its remark.
    pub fn statement(&mut self, place: u32) -> Result<Statement> {
        let Self { file: Some(file), loaded, page, .. } = self else {
            return Ok(Statement::default());
        };
        let number = u64::from(place) / PAGE_PLACES as u64;
        if *loaded != Some(number) {
            *loaded = None;
            file.read(number, std::slice::from_mut(page)).map_err(Ledger::unreadable)?;
            *loaded = Some(number);
        }
        Ok(page.standings[place as usize % PAGE_PLACES].current())
    }

    pub fn status(&mut self, place: u32) -> Result<Status> {
        let (number, within) = (place / PAGE_PLACES as u32, place as usize % PAGE_PLACES);
        let slot = number as usize % REMEMBERED_PAGES;
        let status = match self.remembered.get(slot) {
            None => self.statement(place)?.status(),
            Some(Some((known, statuses))) if *known == number => statuses[within],
            Some(_) => {
                let status = self.statement(place)?.status();
                self.remembered[slot] = Some((number, self.page.standings.map(|one| one.current().status())));
                status
            }
        };
        Ok(overruled(status, self.accepted))
    }

    /// For a walk through a whole index. The places of one slab are neighbours, but come in no order.
    pub(super) fn for_scanning(mut self) -> Self {
        if self.file.is_some() {
            self.remembered = vec![None; REMEMBERED_PAGES];
        }
        self
    }

    /// Whether the payment may be built again: its job is void, or it is rejected and not held.
    pub fn is_freed(&mut self, place: u32) -> Result<bool> {
        Ok(self.released || self.status(place)? == Status::Rejected)
    }
}

/// A person's word that the bank has taken a job counts wherever the bank has left the outcome open.
pub(super) fn overruled(status: Status, accepted: bool) -> Status {
    match status {
        Status::Unknown | Status::Pending | Status::Held if accepted => Status::Accepted,
        _ => status,
    }
}

impl Ledger {
    /// If reports have replaced the claim's file since its catalog was read, this gives the newer statuses.
    pub fn statuses(&self, claim: &Claim) -> Result<Statuses> {
        let open = |name| StatusFile::open(&self.disk, &self.dir, name, Access::Read);
        match claim.answers.file.as_deref().map(open).transpose() {
            Ok(file) => Ok(Statuses {
                file,
                loaded: None,
                page: Page::default(),
                remembered: Vec::new(),
                released: claim.released,
                accepted: claim.accepted,
            }),
            Err(error) if error.cause() == Cause::Damage => match self.catalog()?.claim(&claim.job)? {
                Some(now) if now.answers.file == claim.answers.file => Err(Self::unreadable(error)),
                Some(now) => self.statuses(&now),
                None => self.statuses(&Claim { answers: Default::default(), ..claim.clone() }),
            },
            Err(error) => Err(error),
        }
    }

    /// Visits each payment of a claim once, in no order. Act on what was seen only after `Ok`.
    pub fn visit_payments(
        &self,
        claim: &Claim,
        mut each: impl FnMut(&Entry, Status) -> Result<()>,
    ) -> Result<()> {
        let (mut statuses, counts) = (self.statuses(claim)?.for_scanning(), claim.counts());
        let of_all = Status::ALL.into_iter().find(|&status| counts[status] == counts.total());
        self.visit_entries(claim, |entry| match of_all {
            _ if entry.is_of(Basis::InstructionId) => Ok(()),
            Some(status) => each(entry, status),
            None => each(entry, statuses.status(entry.place)?),
        })
    }

    pub(super) fn visit_entries(
        &self,
        claim: &Claim,
        mut each: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<()> {
        let mut indexes = claim.indexes.iter().filter(|index| index.entries() > 0);
        indexes
            .try_for_each(|index| index.reader(&self.disk, &self.dir)?.visit(&(0..=u64::MAX), &mut each))
            .map_err(Self::unreadable)
    }
}
