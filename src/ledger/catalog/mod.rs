//! The list of all claims: a file that is never held whole, and the few changes to it that are.

mod claims;
mod file;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

pub(crate) use claims::Claims;
use file::{CatalogFile, CatalogWriter, ClaimCursor, ClaimText};
use xxhash_rust::xxh3::xxh3_64;

use super::{Claim, Ledger};
use crate::error::Result;
use crate::storage::Disk;

/// Each question to it reads the file once, so ask about many jobs at a time.
#[derive(Default)]
pub(crate) struct Catalog {
    file: Option<CatalogFile>,
    /// What stands for these jobs in the file's place.
    changed: BTreeMap<Vec<u8>, Option<Claim>>,
    /// The files that those had before.
    former_files: Vec<String>,
    /// They follow the file's claims.
    added: Vec<Claim>,
    /// The time of an update, which neither sees nor keeps the claims that have expired by then.
    now: Option<i64>,
}

/// The ids of a catalog's jobs and the names of their files, in 8 bytes each. Once in 2^64 times it takes
/// another name for one of them, so use it only to spare things.
pub(crate) struct Names(Vec<u64>);

impl Names {
    pub fn has(&self, name: &str) -> bool {
        self.0.binary_search(&xxh3_64(name.as_bytes())).is_ok()
    }
}

impl Catalog {
    pub(super) fn open(disk: &Disk, path: &Path, now: Option<i64>) -> Result<Self> {
        let file = CatalogFile::open(disk, path).map_err(Ledger::unreadable)?;
        Ok(Self { file: Some(file), now, ..Self::default() })
    }

    /// One that is in no file.
    pub fn of(claims: Vec<Claim>) -> Self {
        Self { added: claims, ..Self::default() }
    }

    /// The claims that hold payments, but for those of some jobs.
    pub fn live_claims<'a>(&'a self, except: [Option<&'a str>; 2]) -> Claims<'a> {
        Claims::new(self, except)
    }

    pub fn all(&self) -> impl Iterator<Item = Result<Claim>> {
        self.select(|_| true)
    }

    /// The claims in their order, but for some or all of those whose text is not `wanted`.
    pub fn select(&self, wanted: impl Fn(ClaimText) -> bool) -> impl Iterator<Item = Result<Claim>> {
        self.walk(true, move |text| Ok(wanted(text)))
    }

    fn walk(
        &self,
        with_changes: bool,
        mut wanted: impl FnMut(ClaimText) -> Result<bool>,
    ) -> impl Iterator<Item = Result<Claim>> {
        let mut cursor = ClaimCursor::new(self.file.as_ref());
        let mut next = move || {
            while cursor.advance()? {
                let text = cursor.current();
                match self.change_to(text).filter(|_| with_changes) {
                    Some(Some(claim)) => return Ok(Some(claim.clone())),
                    None if wanted(text)? && !self.is_expired(&cursor)? => return cursor.parse().map(Some),
                    _ => {}
                }
            }
            Ok(None)
        };
        let added = self.added.iter().filter(move |_| with_changes).cloned();
        std::iter::from_fn(move || next().map_err(Ledger::unreadable).transpose()).chain(added.map(Ok))
    }

    fn change_to(&self, text: ClaimText) -> Option<&Option<Claim>> {
        if self.changed.is_empty() { None } else { self.changed.get(text.job()) }
    }

    fn is_expired(&self, cursor: &ClaimCursor) -> Result<bool> {
        match self.now {
            Some(now) if cursor.current().may_be_claimed_before(Claim::retained_since(now)) => {
                Ok(cursor.parse()?.has_expired(now))
            }
            _ => Ok(false),
        }
    }

    pub fn claim(&self, job: &str) -> Result<Option<Claim>> {
        match (self.added.iter().find(|claim| claim.job == job), self.changed.get(job.as_bytes())) {
            (Some(added), _) => Ok(Some(added.clone())),
            (None, Some(changed)) => Ok(changed.clone()),
            (None, None) => Ok(self.claims_of([job])?.remove(job)),
        }
    }

    pub fn claims_of<'a>(&self, jobs: impl IntoIterator<Item = &'a str>) -> Result<BTreeMap<String, Claim>> {
        let jobs: std::collections::BTreeSet<_> = jobs.into_iter().map(str::as_bytes).collect();
        let mut found = BTreeMap::new();
        for claim in self.select(|text| jobs.contains(text.job())) {
            let claim = claim?;
            if jobs.contains(claim.job.as_bytes()) {
                found.insert(claim.job.clone(), claim);
            }
        }
        Ok(found)
    }

    pub fn names(&self) -> Result<Names> {
        let mut hashes = Vec::new();
        for claim in self.all() {
            let claim = claim?;
            hashes.extend(claim.files().chain([&*claim.job]).map(|name| xxh3_64(name.as_bytes())));
        }
        hashes.sort_unstable();
        Ok(Names(hashes))
    }

    /// Takes a claim, as this catalog has given it, into memory.
    pub(super) fn hold(&mut self, claim: Claim) {
        if !self.holds(&claim.job) {
            self.former_files.extend(claim.files().map(String::from));
            self.changed.insert(claim.job.clone().into(), Some(claim));
        }
    }

    fn holds(&self, job: &str) -> bool {
        self.changed.contains_key(job.as_bytes()) || self.added.iter().any(|claim| claim.job == job)
    }

    fn held_mut(&mut self) -> impl Iterator<Item = &mut Claim> {
        self.changed.values_mut().flatten().chain(&mut self.added)
    }

    /// Later questions about this job need no reading.
    pub fn claim_mut(&mut self, job: &str) -> Result<Option<&mut Claim>> {
        if !self.holds(job) {
            match self.claim(job)? {
                Some(claim) => self.hold(claim),
                None => drop(self.changed.insert(job.into(), None)),
            }
        }
        Ok(self.held_mut().find(|claim| claim.job == job))
    }

    fn remove(&mut self, job: &str) -> Result<Option<Claim>> {
        let removed = self.claim_mut(job)?.cloned();
        self.changed.insert(job.into(), None);
        self.added.retain(|claim| claim.job != job);
        Ok(removed)
    }

    /// Adds a claim, in the place of an earlier one of its job. What the bank has said of the same
    /// documents stays.
    pub fn enter(&mut self, mut claim: Claim) -> Result<()> {
        if let Some(earlier) = self.remove(&claim.job)?.filter(|earlier| earlier.messages == claim.messages) {
            (claim.answers, claim.clashes) = (earlier.answers, earlier.clashes);
        }
        self.added.push(claim);
        Ok(())
    }

    /// Lets the job's payments be built again, unless the bank has taken any.
    pub fn release(&mut self, job: &str) -> Result<()> {
        let Some(claim) = self.claim_mut(job)?.filter(|claim| !claim.is_taken()) else { return Ok(()) };
        claim.released = true;
        self.end_clashes(job)
    }

    /// Notes a person's word that the job stands whatever others hold, and perhaps that the bank has taken it.
    pub fn uphold(&mut self, job: &str, is_accepted: bool) -> Result<()> {
        if let Some(claim) = self.claim_mut(job)? {
            claim.accepted |= is_accepted;
            claim.clashes.clear();
        }
        Ok(())
    }

    /// Forgets a job that never published anything.
    pub fn withdraw(&mut self, job: &str) -> Result<()> {
        self.remove(job)?;
        self.end_clashes(job)
    }

    fn end_clashes(&mut self, job: &str) -> Result<()> {
        let concerned: Vec<_> = self.select(|text| text.may_name_job(job)).collect::<Result<_>>()?;
        concerned.into_iter().for_each(|claim| self.hold(claim));
        for claim in self.held_mut() {
            claim.clashes.retain(|other, _| claim.job != job && other != job);
        }
        Ok(())
    }

    /// Replaces the file in one synced step, and then shows `spent` each file that no claim names any more.
    pub(super) fn save(&self, disk: &Disk, path: &Path, mut spent: impl FnMut(&str)) -> Result<()> {
        let mut has_expired = false;
        disk.replace_with(path, |file| {
            let (mut cursor, mut writer) = (ClaimCursor::new(self.file.as_ref()), CatalogWriter::new(file));
            while cursor.advance().map_err(Ledger::unreadable)? {
                let is_expired = self.is_expired(&cursor).map_err(Ledger::unreadable)?;
                has_expired |= is_expired;
                match self.change_to(cursor.current()) {
                    Some(change) => change.iter().try_for_each(|claim| writer.push(claim))?,
                    None if is_expired => {}
                    None => writer.copy(cursor.current())?,
                }
            }
            self.added.iter().try_for_each(|claim| writer.push(claim))?;
            writer.finish()
        })?;

        let kept: HashSet<_> =
            self.changed.values().flatten().chain(&self.added).flat_map(Claim::files).collect();
        let mut unless_kept = |name: &str| _ = (!kept.contains(name)).then(|| spent(name));
        self.former_files.iter().for_each(|name| unless_kept(name));
        // The change is made. A file that a failed read leaves behind only takes room.
        let mut cursor = ClaimCursor::new(self.file.as_ref().filter(|_| has_expired));
        while cursor.advance().unwrap_or(false) {
            if self.is_expired(&cursor).unwrap_or(false) {
                cursor.parse().iter().flat_map(Claim::files).for_each(&mut unless_kept);
            }
        }
        Ok(())
    }
}
