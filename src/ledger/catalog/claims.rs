//! The claims that a job is set against.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::Xxh3Default;

use super::file::{ClaimCursor, PIECE_BYTES};
use super::{Catalog, Claim, ClaimText};
use crate::error::Result;

/// Some of a catalog's claims that hold payments. They are read anew for each use.
#[derive(Clone, Copy)]
pub(crate) struct Claims<'a> {
    catalog: &'a Catalog,
    except: [Option<&'a str>; 2],
    with_changes: bool,
    seen: Option<&'a Claims<'a>>,
}

impl<'a> Claims<'a> {
    pub(super) fn new(catalog: &'a Catalog, except: [Option<&'a str>; 2]) -> Self {
        Self { catalog, except, with_changes: true, seen: None }
    }

    /// As they were before the update that is under way.
    pub fn unchanged(self) -> Self {
        Self { with_changes: false, ..self }
    }

    /// Without those that are exactly as in the file of an earlier catalog's claims.
    pub fn since(self, seen: &'a Claims<'a>) -> Self {
        Self { seen: Some(seen), ..self }
    }

    fn leaves_out(&self, job: &[u8]) -> bool {
        self.except.iter().flatten().any(|left_out| left_out.as_bytes() == job)
    }

    /// As [`Catalog::select`].
    pub fn select(self, wanted: impl Fn(ClaimText) -> bool) -> impl Iterator<Item = Result<Claim>> {
        let mut seen = self.seen.map(|seen| (seen, ClaimCursor::new(seen.catalog.file.as_ref())));
        // Claims keep their order and new ones come last, so one walk through both pairs them. A claim
        // that it failed to pair would only be looked at again.
        let mut is_seen = move |text: ClaimText| -> Result<bool> {
            let Some((seen, cursor)) = &mut seen else { return Ok(false) };
            while cursor.advance()? {
                if cursor.current() == text {
                    return Ok(!seen.leaves_out(text.job()));
                } else if cursor.current().job() == text.job() {
                    break;
                }
            }
            Ok(false)
        };
        let is_live = move |claim: &Claim| !claim.released && !self.leaves_out(claim.job.as_bytes());
        let claims = self.catalog.walk(self.with_changes, move |text| Ok(wanted(text) && !is_seen(text)?));
        claims.filter(move |claim| claim.as_ref().map_or(true, is_live))
    }

    pub fn all(self) -> impl Iterator<Item = Result<Claim>> {
        self.select(|_| true)
    }

    /// Those of the jobs that are the map's keys.
    pub fn of_jobs<T>(self, jobs: &BTreeMap<String, T>) -> impl Iterator<Item = Result<Claim>> {
        self.select(|text| str::from_utf8(text.job()).is_ok_and(|job| jobs.contains_key(job)))
            .filter(|claim| claim.as_ref().map_or(true, |claim| jobs.contains_key(&claim.job)))
    }

    /// The jobs that may have freed a payment since they had these [`Claim::freeing_mark`]s.
    pub fn freed_since(self, marks: &BTreeMap<String, u64>) -> Result<Vec<String>> {
        let mut changed = marks.clone();
        for claim in self.of_jobs(marks).take(marks.len()) {
            let claim = claim?;
            if marks[&claim.job] == claim.freeing_mark() {
                changed.remove(&claim.job);
            }
        }
        Ok(changed.into_keys().collect())
    }

    pub fn is_empty(self) -> Result<bool> {
        Ok(self.all().next().transpose()?.is_none())
    }

    /// About the most that screening holds of them: a few pieces of the file, and the claims of one.
    pub fn memory(self) -> usize {
        6 * self.catalog.file.as_ref().map_or(0, |file| file.bytes().min(PIECE_BYTES as u64)) as usize
    }

    /// The hash of them as one JSON list with sorted keys. Checkpoints and journals store it.
    pub fn digest(self) -> Result<u64> {
        let mut hash = Xxh3Default::new();
        hash.update(b"[");
        for (number, claim) in self.all().enumerate() {
            hash.update(if number == 0 { b"" } else { b"," });
            hash.update(serde_json::json!(claim?).to_string().as_bytes());
        }
        hash.update(b"]");
        Ok(hash.digest())
    }
}
