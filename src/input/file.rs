//! An open input file, which several readers can share.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rawzip::{RangeReader, ReaderAt};

use super::flaw::Flaw;
use crate::error::{Error, Result};

#[derive(Clone)]
pub(crate) struct InputFile(Arc<Shared>);

struct Shared {
    file: File,
    path: PathBuf,
    name: String,
    length: u64,
    /// Where the latest read ended.
    reached: AtomicU64,
}

impl InputFile {
    pub fn open(path: &Path, name: &str) -> Result<Self> {
        let unusable = |error| Error::usage(format!("cannot open {name}: {error}"));
        let file = File::open(path).map_err(unusable)?;
        let metadata = file.metadata().map_err(unusable)?;
        if metadata.is_dir() {
            return Err(Error::usage(format!("{name} is a folder; name the files in it")));
        }
        let (path, name, length) = (path.into(), name.into(), metadata.len());
        Ok(Self(Arc::new(Shared { file, path, name, length, reached: AtomicU64::new(0) })))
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

    /// Tells a failure of the machine from bytes that cannot be decoded.
    pub fn error(&self, error: io::Error, line: u64) -> Error {
        if error.raw_os_error().is_some() {
            return Error::io("read", &self.0.path, &error);
        }
        match error.downcast::<Error>() {
            Ok(error) => error,
            Err(error) => error.downcast::<Flaw>().unwrap_or_else(Flaw::damaged).at(self.name(), line),
        }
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
