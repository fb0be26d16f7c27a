//! Finds a job's files where they are now, and hashes them.

use std::path::{Path, PathBuf};

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::storage::{Access, Disk, Extent, parent};

/// A file and the digest of its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HashedFile {
    /// Where it was read.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// As `sha256sum` prints it.
    pub sha256: String,
}

pub(super) struct Finder<'a> {
    disk: &'a Disk,
    /// The files that the user has named, and those in the folders that they have named.
    offered: Vec<PathBuf>,
}

fn files_in(disk: &Disk, folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(disk.list(folder)?.iter().map(|name| folder.join(name)).filter(|path| path.is_file()).collect())
}

fn altered(path: &Path) -> Error {
    Error::data(format!("{} is not what the job wrote: do not upload it", path.display()))
}

impl<'a> Finder<'a> {
    pub fn new(disk: &'a Disk, from: &[PathBuf]) -> Result<Self> {
        let mut offered = Vec::new();
        for path in from {
            match (path.is_dir(), path.is_file()) {
                (true, _) => offered.extend(files_in(disk, path)?),
                (_, true) => offered.push(path.clone()),
                _ => {
                    return Err(Error::usage(format!(
                        "--from: there is no file or folder {}",
                        path.display()
                    )));
                }
            }
        }
        Ok(Self { disk, offered })
    }

    /// An offered file of the same name, or else the file at its old place.
    pub fn by_name(&self, original: &Path) -> Option<PathBuf> {
        let offered = self.offered.iter().find(|path| path.file_name() == original.file_name());
        offered.cloned().or_else(|| original.is_file().then(|| original.into()))
    }

    pub fn offered(&self) -> &[PathBuf] {
        &self.offered
    }

    fn by_content(&self, candidates: &[PathBuf], extent: Extent) -> Result<Option<PathBuf>> {
        for path in candidates {
            if self.disk.holds(path, extent)? {
                return Ok(Some(path.clone()));
            }
        }
        Ok(None)
    }

    /// The file to sign for. If it has the document's name, it is for [`Finder::hash`] to say whether it is that.
    pub fn document(&self, original: &Path, extent: Extent) -> Result<PathBuf> {
        let named = self.by_name(original);
        let is_offered = named.as_ref().is_some_and(|path| self.offered.contains(path));
        let renamed = if is_offered { None } else { self.by_content(&self.offered, extent)? };
        renamed.or(named).ok_or_else(|| {
            Error::usage(format!("{} is gone: name its new place with --from", original.display()))
        })
    }

    /// A later job gives a rejects file a number, and a person may have mended the rows in it.
    pub fn rejects(&self, original: &Path, extent: Extent) -> Result<Option<PathBuf>> {
        self.by_content(&[self.offered.clone(), files_in(self.disk, parent(original))?].concat(), extent)
    }

    /// Fails if the file is not the one `expected`.
    pub fn hash(&self, path: &Path, expected: Option<Extent>) -> Result<HashedFile> {
        let (mut digest, mut crc) = (Sha256::new(), crc32fast::Hasher::new());
        let bytes = self.disk.len(path)?.unwrap_or(0);
        self.disk.open(path, Access::Read)?.read_pieces(0..bytes, |piece| {
            digest.update(piece);
            crc.update(piece);
            Ok(())
        })?;
        if expected.is_some_and(|expected| expected != Extent { bytes, crc: crc.finalize() }) {
            return Err(altered(path));
        }
        let sha256 = digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(HashedFile { path: path.into(), bytes, sha256 })
    }
}
