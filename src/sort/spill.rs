//! A job's work folder: names its files, and keeps their total size under the cap.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::Run;
use super::run::EXTENSION;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::settings::ByteSize;
use crate::storage::{Access, Disk, File};

pub(crate) struct Spill {
    disk: Disk,
    dir: PathBuf,
    cap: Option<u64>,
    /// Other processes write to the folder too.
    is_shared: bool,
    compress: AtomicBool,
    dir_made: AtomicBool,
    used: AtomicU64,
    peak: AtomicU64,
    /// The part of `used` that no listing of the folder shows.
    nameless: AtomicU64,
}

impl Spill {
    /// The folder is made when the first file is.
    pub fn new(disk: &Disk, dir: PathBuf, cap: Option<u64>) -> Self {
        let (compress, dir_made, used, peak, nameless) = Default::default();
        Self { disk: disk.clone(), dir, cap, is_shared: false, compress, dir_made, used, peak, nameless }
    }

    /// For a folder that is another process's: it is never made or swept.
    pub fn shared(disk: &Disk, dir: PathBuf) -> Self {
        Self { is_shared: true, dir_made: true.into(), ..Self::new(disk, dir, None) }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn cap(&self) -> Option<u64> {
        self.cap
    }

    pub fn used_bytes(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn peak_bytes(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    pub fn compresses(&self) -> bool {
        self.compress.load(Relaxed)
    }

    pub fn start_compressing(&self) {
        self.compress.store(true, Relaxed);
    }

    /// Counts bytes before they are written, so that the cap is never passed.
    pub fn reserve(&self, bytes: u64) -> Result<()> {
        let cap = self.cap.unwrap_or(u64::MAX);
        let before =
            self.used.fetch_update(Relaxed, Relaxed, |used| Some(used + bytes).filter(|&sum| sum <= cap));
        let before = before.map_err(|used| self.over_cap(used + bytes))?;
        self.peak.fetch_max(before + bytes, Relaxed);
        Ok(())
    }

    /// From now on counts `bytes` for the folder's files that have no name, in place of an earlier count.
    pub fn count_nameless(&self, bytes: u64) -> Result<()> {
        if bytes > self.cap.unwrap_or(u64::MAX) {
            return Err(self.over_cap(bytes));
        }
        // Runs that pass the cap now are for a resume to drop.
        let used = self.used_bytes() - self.nameless.swap(bytes, Relaxed) + bytes;
        self.set_used(used);
        Ok(())
    }

    fn set_used(&self, used: u64) {
        self.used.store(used, Relaxed);
        self.peak.fetch_max(used.min(self.cap.unwrap_or(used)), Relaxed);
    }

    pub fn over_cap(&self, needed: u64) -> Error {
        let cap = ByteSize(self.cap.unwrap_or(0));
        let message =
            format!("the work files need at least {needed} bytes, and --disk allows {cap}: raise it");
        Error::new(ErrorKind::Machine, Cause::OverCap, message)
    }

    pub fn create(&self, name: &str) -> Result<File> {
        if !self.dir_made.load(Relaxed) {
            self.disk.create_dirs(&self.dir)?;
            self.dir_made.store(true, Relaxed);
        }
        self.disk.open(&self.dir.join(name), Access::Create)
    }

    pub fn open(&self, name: &str) -> Result<File> {
        self.disk.open(&self.dir.join(name), Access::Read)
    }

    /// Whether this is a file of the sorter with that label.
    pub fn holds(&self, label: char, path: &Path) -> bool {
        path.strip_prefix(&self.dir).is_ok_and(|name| name.to_string_lossy().starts_with(label))
    }

    /// Makes these files and their names durable.
    pub fn sync(&self, names: &[String]) -> Result<()> {
        // One by one, each would wait for the disk to empty its cache.
        names.iter().try_for_each(|name| self.open(name).map(|file| file.start_writing_back()))?;
        names.iter().try_for_each(|name| self.open(name)?.sync())?;
        if names.is_empty() { Ok(()) } else { self.disk.sync_dir(&self.dir) }
    }

    pub fn remove(&self, files: impl IntoIterator<Item = (String, u64)>) -> Result<()> {
        for (name, bytes) in files {
            self.disk.remove(&self.dir.join(name))?;
            self.used.fetch_sub(bytes, Relaxed);
        }
        Ok(())
    }

    /// Removes all other files of the sorters with these labels, and counts anew what the folder holds.
    pub fn keep_only<'a>(&self, labels: &[char], runs: impl IntoIterator<Item = &'a Run>) -> Result<()> {
        if self.is_shared {
            return Ok(());
        }
        let kept: HashSet<_> = runs.into_iter().flat_map(Run::files).map(|(name, _)| name).collect();
        let mut used = self.nameless.load(Relaxed);
        for name in self.disk.list(&self.dir)? {
            let path = self.dir.join(&name);
            if name.starts_with(labels) && name.ends_with(EXTENSION) && !kept.contains(&name) {
                self.disk.remove(&path)?;
            } else {
                used += self.disk.len(&path)?.unwrap_or(0);
            }
        }
        self.set_used(used);
        Ok(())
    }

    /// Fails with damage if a file of the run is missing or has another length.
    pub fn check_lengths(&self, run: &Run) -> Result<()> {
        run.files().try_for_each(|(name, bytes)| {
            let path = self.dir.join(name);
            match self.disk.len(&path)? {
                Some(len) if len == bytes => Ok(()),
                Some(len) => Err(Error::damage(&path, format!("it has {len} bytes, not {bytes}"))),
                None => Err(Error::damage(&path, "it is missing")),
            }
        })
    }
}
