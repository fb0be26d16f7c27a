//! Files that must survive: the one place that writes, syncs and renames them.
//!
//! Everything goes through [`FileSystem`], so that the tests can fail or crash each call in turn.

mod background;
mod journal;
mod sealed;
#[cfg(test)]
pub(crate) mod simulated;
mod stream;
mod system;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use background::{Background, Promise};
pub(crate) use journal::Journal;
pub(crate) use sealed::{Stored, check_format};
pub(crate) use stream::{Buffers, StreamWriter};
pub(crate) use system::{has_writer, large_buffer, return_freed_memory};

use crate::error::{Cause, Error, Result};

/// How a file is opened. Whatever is created is private to its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// Read and write, from empty.
    Create,
    /// Read and write; made if it is missing.
    Update,
    /// Like `Update`, past the page cache if possible: writes must be aligned to [`BLOCK`].
    Direct,
    /// Read and write; never made.
    Patch,
}

/// The alignment that direct writes need, in memory and in the file.
pub(crate) const BLOCK: usize = 4096;

/// The page cache takes writes of this size, at multiples of it, a quarter faster than others. Much larger ones
/// make it ask for huge pages, which are seldom at hand.
pub(crate) const CACHED_WRITE_BYTES: usize = 128 << 10;

/// Held until it is dropped or the process ends.
pub(crate) type Lock = Box<dyn Send + Sync>;

/// The calls that paysort makes on files.
pub(crate) trait FileSystem: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn Handle>>;
    fn len(&self, path: &Path) -> io::Result<u64>;
    fn list(&self, dir: &Path, each: &mut dyn FnMut(&str)) -> io::Result<()>;
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    fn remove_dir(&self, dir: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Without `replace`, fails with `AlreadyExists` if `to` is taken.
    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()>;
    /// `None` if someone else holds the lock and `wait` is off.
    fn lock(&self, path: &Path, wait: bool) -> io::Result<Option<Lock>>;
    fn free_bytes(&self, dir: &Path) -> Option<u64>;
    /// A name that changes whenever unsynced writes under `dir` may have been lost; `None` if unknown.
    fn uptime_id(&self, dir: &Path) -> Option<String>;
}

/// An open file.
pub(crate) trait Handle: Send + Sync {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    fn set_len(&self, len: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn start_writing_back(&self) {}
}

/// The length and CRC-32 of the start of a file. Extents of neighbouring pieces combine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub bytes: u64,
    pub crc: u32,
}

impl Extent {
    pub fn of(bytes: &[u8]) -> Self {
        Self { bytes: bytes.len() as u64, crc: crc32fast::hash(bytes) }
    }

    pub fn append(&mut self, next: Self) {
        let mut crc = crc32fast::Hasher::new_with_initial_len(self.crc, self.bytes);
        crc.combine(&crc32fast::Hasher::new_with_initial_len(next.crc, next.bytes));
        *self = Self { bytes: self.bytes + next.bytes, crc: crc.finalize() };
    }
}

/// A [`FileSystem`] whose errors name the file.
#[derive(Clone)]
pub(crate) struct Disk(Arc<dyn FileSystem>);

/// Treats "not found" as `None`.
fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The folder that holds `path`.
pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Disk {
    pub fn new(file_system: Arc<dyn FileSystem>) -> Self {
        Self(file_system)
    }

    pub fn system() -> Self {
        Self::new(Arc::new(system::System::default()))
    }

    /// Only files that we stored are read this way, so a missing one is damage.
    pub fn open(&self, path: &Path, access: Access) -> Result<File> {
        match self.0.open(path, access) {
            Ok(handle) => Ok(File { handle, path: path.into() }),
            Err(error) if !matches!(access, Access::Read | Access::Patch) => {
                Err(Error::io("create", path, &error))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(Error::damage(path, "it is missing"))
            }
            Err(error) => Err(Error::io("open", path, &error)),
        }
    }

    /// `None` if nothing has that name.
    pub fn len(&self, path: &Path) -> Result<Option<u64>> {
        found(self.0.len(path)).map_err(|error| Error::io("look at", path, &error))
    }

    pub fn exists(&self, path: &Path) -> Result<bool> {
        Ok(self.len(path)?.is_some())
    }

    /// A whole small file, or `None` if there is none.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        // Another process may replace the file between the two calls; the open handle decides.
        let Some(handle) = found(self.0.open(path, Access::Read)).map_err(|e| Error::io("open", path, &e))?
        else {
            return Ok(None);
        };
        let file = File { handle, path: path.into() };
        let mut bytes = vec![0; file.size()? as usize];
        file.read_at(&mut bytes, 0)?;
        Ok(Some(bytes))
    }

    /// Whether the file starts with exactly these bytes.
    pub fn starts_with(&self, path: &Path, expected: Extent) -> Result<bool> {
        Ok(self.len(path)?.is_some_and(|len| len >= expected.bytes)
            && self.extent_of(path, 0..expected.bytes)? == expected)
    }

    pub fn read_extent(&self, path: &Path) -> Result<Extent> {
        self.extent_of(path, 0..self.len(path)?.unwrap_or(0))
    }

    pub fn extent_of(&self, path: &Path, range: std::ops::Range<u64>) -> Result<Extent> {
        let (mut crc, bytes) = (crc32fast::Hasher::new(), range.end - range.start);
        self.open(path, Access::Read)?.read_pieces(range, |piece| {
            crc.update(piece);
            Ok(())
        })?;
        Ok(Extent { bytes, crc: crc.finalize() })
    }

    /// Whether the file holds exactly these bytes.
    pub fn holds(&self, path: &Path, expected: Extent) -> Result<bool> {
        Ok(self.len(path)? == Some(expected.bytes) && self.starts_with(path, expected)?)
    }

    /// Replaces a small file in one step: after a crash it holds the old bytes or the new.
    pub fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.replace_with(path, |file| file.write_at(bytes, 0))
    }

    /// Like [`Self::replace`], with what `write` puts into an empty file.
    pub fn replace_with(&self, path: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        let staged = path.with_added_extension("new");
        let file = self.open(&staged, Access::Create)?;
        write(&file)?;
        file.sync()?;
        self.rename(&staged, path, true)?;
        self.sync_dir(parent(path))
    }

    /// The names in a folder, sorted; none if there is no such folder.
    pub fn list(&self, dir: &Path) -> Result<Vec<String>> {
        self.list_where(dir, |_| true)
    }

    /// Like [`Self::list`], for a folder of any size.
    pub fn list_where(&self, dir: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.visit_names(dir, |name| names.extend(is_wanted(name).then(|| name.to_owned())))?;
        names.sort_unstable();
        Ok(names)
    }

    /// Visits the names in a folder, in no order.
    pub fn visit_names(&self, dir: &Path, mut each: impl FnMut(&str)) -> Result<()> {
        found(self.0.list(dir, &mut each)).map(drop).map_err(|error| Error::io("list", dir, &error))
    }

    /// Makes a folder and its missing parents, and syncs each new name.
    pub fn create_dirs(&self, dir: &Path) -> Result<()> {
        if self.exists(dir)? {
            return Ok(());
        }
        self.create_dirs(parent(dir))?;
        match self.0.create_dir(dir) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                Err(Error::io("create", dir, &error))
            }
            _ => self.sync_dir(parent(dir)),
        }
    }

    pub fn sync_dir(&self, dir: &Path) -> Result<()> {
        self.0.sync_dir(dir).map_err(|error| Error::io("sync", dir, &error))
    }

    /// Makes a file durable, and its name.
    pub fn sync_with_name(&self, path: &Path) -> Result<()> {
        self.open(path, Access::Read)?.sync()?;
        self.sync_dir(parent(path))
    }

    /// Removes a file if it is there.
    pub fn remove(&self, path: &Path) -> Result<()> {
        found(self.0.remove_file(path)).map(drop).map_err(|error| Error::io("remove", path, &error))
    }

    /// Removes a folder of plain files if it is there, so that no power cut brings it back.
    pub fn remove_dir(&self, dir: &Path) -> Result<()> {
        self.list(dir)?.iter().try_for_each(|name| self.remove(&dir.join(name)))?;
        let removed = found(self.0.remove_dir(dir)).map_err(|error| Error::io("remove", dir, &error))?;
        removed.map_or(Ok(()), |()| self.sync_dir(parent(dir)))
    }

    pub fn rename(&self, from: &Path, to: &Path, replace: bool) -> Result<()> {
        let action = || format!("rename {} to", from.display());
        self.0.rename(from, to, replace).map_err(|error| Error::io(&action(), to, &error))
    }

    /// Moves a file, to another file system if need be.
    pub fn move_file(&self, from: &Path, to: &Path) -> Result<()> {
        match self.rename(from, to, true) {
            Err(error) if error.cause() == Cause::Io(io::ErrorKind::CrossesDevices) => {
                let (copy, mut offset) = (self.open(to, Access::Create)?, 0);
                self.open(from, Access::Read)?.read_pieces(0..self.len(from)?.unwrap_or(0), |piece| {
                    offset += piece.len() as u64;
                    copy.write_at(piece, offset - piece.len() as u64)
                })?;
                copy.sync()?;
                self.sync_dir(parent(to))?;
                self.remove(from)
            }
            other => other,
        }
    }

    /// `None` if someone else holds the lock.
    pub fn try_lock(&self, path: &Path) -> Result<Option<Lock>> {
        self.0.lock(path, false).map_err(|error| Error::io("lock", path, &error))
    }

    pub fn lock(&self, path: &Path) -> Result<Lock> {
        let lock = self.0.lock(path, true).and_then(|lock| lock.ok_or(io::ErrorKind::WouldBlock.into()));
        lock.map_err(|error| Error::io("lock", path, &error))
    }

    pub fn free_bytes(&self, dir: &Path) -> Option<u64> {
        self.0.free_bytes(dir)
    }

    /// See [`FileSystem::uptime_id`].
    pub fn uptime_id(&self, dir: &Path) -> Option<String> {
        self.0.uptime_id(dir)
    }
}

/// An open file whose errors name it.
pub(crate) struct File {
    handle: Box<dyn Handle>,
    path: PathBuf,
}

impl File {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> Result<u64> {
        self.handle.size().map_err(|error| Error::io("look at", &self.path, &error))
    }

    /// We read only what we know that we wrote, so an early end is damage.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.handle.read_exact_at(buffer, offset).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::damage(&self.path, "it is cut short"),
            _ => Error::io("read", &self.path, &error),
        })
    }

    /// Reads a range of any size in pieces of 256 KiB.
    pub fn read_pieces(
        &self,
        range: std::ops::Range<u64>,
        mut each: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        const PIECE: u64 = 256 << 10;
        // A `Vec` would start 16 bytes into a page, to where AMD's processors copy four times slower.
        let mut buffer = large_buffer(PIECE as usize, false)?;
        for offset in range.clone().step_by(PIECE as usize) {
            let piece = &mut buffer[..PIECE.min(range.end - offset) as usize];
            self.read_at(piece, offset)?;
            each(piece)?;
        }
        Ok(())
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.handle.write_all_at(bytes, offset).map_err(|error| Error::io("write", &self.path, &error))
    }

    pub fn set_len(&self, len: u64) -> Result<()> {
        self.handle.set_len(len).map_err(|error| Error::io("resize", &self.path, &error))
    }

    /// Sends what was written on its way to the disk, for a sync that follows. It promises nothing.
    pub fn start_writing_back(&self) {
        self.handle.start_writing_back();
    }

    /// Never call this again after a failure: the kernel may have dropped the data and report success.
    pub fn sync(&self) -> Result<()> {
        self.handle.sync().map_err(|error| Error::io("sync", &self.path, &error))
    }
}
