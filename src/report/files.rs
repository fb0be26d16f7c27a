//! The files that a sheet vouches for, and their digests.

use std::path::{Path, PathBuf};

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::job::Finder;
use crate::storage::{Access, Disk, Extent};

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

/// The file to sign for. If it has the document's name, it is for [`HashedFile::read`] to say whether it is that.
pub(super) fn find_document(finder: &Finder, original: &Path, extent: Extent) -> Result<PathBuf> {
    let offered =
        finder.by_name(original).map_or_else(|| finder.by_content(extent, &[]), |path| Ok(Some(path)))?;
    offered.or_else(|| original.is_file().then(|| original.into())).ok_or_else(|| {
        Error::usage(format!("{} is gone: name its new place with --from", original.display()))
    })
}

impl HashedFile {
    /// Fails if the file is not the one `expected`.
    pub(super) fn read(disk: &Disk, path: &Path, expected: Option<Extent>) -> Result<Self> {
        let (mut digest, mut crc) = (Sha256::new(), crc32fast::Hasher::new());
        let bytes = disk.len(path)?.unwrap_or(0);
        disk.open(path, Access::Read)?.read_pieces(0..bytes, |piece| {
            digest.update(piece);
            crc.update(piece);
            Ok(())
        })?;
        if expected.is_some_and(|expected| expected != Extent { bytes, crc: crc.finalize() }) {
            return Err(Error::data(format!(
                "{} is not what the job wrote: do not upload it",
                path.display()
            )));
        }
        let sha256 = digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Self { path: path.into(), bytes, sha256 })
    }
}
