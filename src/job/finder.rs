//! Finds a finished job's files where they are now, with the help of `--from`.

use std::path::{Path, PathBuf};

use super::command::{Command, Origin};
use crate::error::{Error, Result};
use crate::pipeline::Named;
use crate::storage::{Disk, Extent};

/// An input is told by reading it, so only this many files are tried whatever their names.
const MOST_GUESSES: usize = 4;

pub(crate) struct Finder<'a> {
    pub disk: &'a Disk,
    from: &'a [PathBuf],
    /// The files of `from`, and those in its folders.
    offered: Vec<PathBuf>,
}

impl<'a> Finder<'a> {
    pub fn new(disk: &'a Disk, from: &'a [PathBuf]) -> Result<Self> {
        let mut finder = Self { disk, from, offered: Vec::new() };
        for path in from {
            if path.is_dir() {
                finder.offered.extend(finder.files_in(path)?);
            } else if path.is_file() {
                finder.offered.push(path.clone());
            } else {
                return Err(Error::usage(format!("--from: there is no file or folder {}", path.display())));
            }
        }
        Ok(finder)
    }

    pub fn files_in(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        Ok(self
            .disk
            .list(folder)?
            .iter()
            .map(|name| folder.join(name))
            .filter(|path| path.is_file())
            .collect())
    }

    /// An offered file with the name of `original`.
    pub fn by_name(&self, original: &Path) -> Option<PathBuf> {
        self.offered.iter().find(|path| path.file_name() == original.file_name()).cloned()
    }

    /// The first file with these bytes, among the offered ones and then `others`.
    pub fn by_content(&self, extent: Extent, others: &[PathBuf]) -> Result<Option<PathBuf>> {
        for path in self.offered.iter().chain(others) {
            if path.is_file() && self.disk.holds(path, extent)? {
                return Ok(Some(path.clone()));
            }
        }
        Ok(None)
    }

    /// Each set of files that may be the command's inputs, from the likeliest on.
    pub fn inputs(&self, Command { inputs, .. }: &Command) -> Vec<Vec<Named>> {
        let find = |Origin { name, path }: &Origin| {
            // A watcher reads a file under a name of its own, and files it under the given one.
            let offered =
                path.as_deref().and_then(|path| self.by_name(path).or_else(|| self.by_name(name.as_ref())));
            offered.or_else(|| path.clone().filter(|path| path.is_file()))
        };
        let one_each = self.from.len() == inputs.len() && self.from == self.offered;
        let mut sets = Vec::from_iter(one_each.then(|| self.offered.clone()));
        sets.extend(inputs.iter().map(find).collect::<Option<Vec<_>>>());
        if inputs.len() == 1 && self.offered.len() <= MOST_GUESSES && !one_each {
            sets.extend(self.offered.iter().map(|path| vec![path.clone()]));
        }
        sets.dedup();
        let named = |(origin, path): (&Origin, PathBuf)| Named { name: origin.name.clone(), path };
        sets.into_iter().map(|paths| inputs.iter().zip(paths).map(named).collect()).collect()
    }
}
