//! An open input file, which several readers can share, and whether a file has changed.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rawzip::{RangeReader, ReaderAt};
use serde::{Deserialize, Serialize};

use super::Defect;
use crate::error::{Error, Result};

/// Changes when a file is written to or replaced, and not when it is renamed. A watcher's tickets store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
    inode: u64,
    pub bytes: u64,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::new)
    }

    pub fn new(file: &Metadata) -> Self {
        Self { modified: (file.mtime(), file.mtime_nsec()), inode: file.ino(), bytes: file.len() }
    }
}

#[derive(Clone)]
pub(crate) struct InputFile(Arc<Shared>);

struct Shared {
    file: File,
    name: String,
    length: u64,
    /// Where the latest read ended.
    reached: AtomicU64,
}

impl InputFile {
    pub fn open(path: &Path, name: &str) -> Result<Self> {
        let unusable = |error| Error::usage(format!("cannot open {name}: {error}"));
        if is_pipe(path) {
            return Err(Error::usage(format!(
                "{name} is a pipe, and is read more than once: save it as a file"
            )));
        }
        let file = File::open(path).map_err(unusable)?;
        let metadata = file.metadata().map_err(unusable)?;
        if metadata.is_dir() {
            return Err(Error::usage(format!("{name} is a folder; name the files in it")));
        }
        let (name, length) = (name.into(), metadata.len());
        Ok(Self(Arc::new(Shared { file, name, length, reached: AtomicU64::new(0) })))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// As it was when the file was opened.
    pub fn length(&self) -> u64 {
        self.0.length
    }

    pub fn reached(&self) -> u64 {
        self.0.reached.load(Ordering::Relaxed)
    }

    pub fn range(&self, range: Range<u64>) -> RangeReader<Self> {
        RangeReader::new(self.clone(), range)
    }

    pub fn error(&self, error: io::Error, line: u64) -> Error {
        read_error(self.name(), error, line)
    }
}

pub(crate) fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.file_type().is_fifo())
}

/// Tells a failure of the machine from bytes that cannot be decoded.
pub(crate) fn read_error(name: &str, error: io::Error, line: u64) -> Error {
    if error.raw_os_error().is_some() {
        return Error::io("read", name.as_ref(), &error);
    }
    match error.downcast::<Error>() {
        Ok(error) => error,
        Err(error) => error.downcast::<Defect>().unwrap_or_else(Defect::damaged).at(name, line),
    }
}

impl ReaderAt for InputFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        // A damaged archive can name an offset that the system would call a wrong argument.
        if offset > u64::MAX >> 2 {
            return Ok(0);
        }
        let count = FileExt::read_at(&self.0.file, buffer, offset)?;
        self.0.reached.store(offset + count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
