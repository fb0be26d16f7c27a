//! An append-only list of records. Each is synced before the next, so only the last can be torn.

use std::path::{Path, PathBuf};

use super::sealed::{Stored, seal, unseal};
use super::{Access, Disk, parent};
use crate::error::{Error, Result};

pub(crate) struct Journal<T> {
    disk: Disk,
    path: PathBuf,
    records: Vec<T>,
    /// The length of the good records.
    bytes: u64,
    torn: bool,
    /// Whether this process has made the file durable. What it merely read may sit in the cache
    /// behind another's failed sync.
    trusted: bool,
}

impl<T: Stored> Journal<T> {
    /// A missing file is an empty journal.
    pub fn open(disk: &Disk, path: &Path) -> Result<Self> {
        let content = disk.read(path)?.unwrap_or_default();
        let (mut records, mut bytes, mut torn) = (Vec::new(), 0, false);
        for line in content.split_inclusive(|&byte| byte == b'\n') {
            match unseal(line, path)? {
                Some(_) if torn => {
                    return Err(Error::damage(path, format!("record {} is not whole", records.len() + 1)));
                }
                Some(record) => {
                    records.push(record);
                    bytes += line.len() as u64;
                }
                None => torn = true,
            }
        }
        // One torn append cannot hold the starts of two records.
        let name = format!(" {}/", T::NAME);
        if memchr::memmem::find_iter(&content[bytes as usize..], &name).count() > 1 {
            return Err(Error::damage(path, "its last records are not whole"));
        }
        Ok(Self { disk: disk.clone(), path: path.into(), records, bytes, torn, trusted: false })
    }

    pub fn records(&self) -> &[T] {
        &self.records
    }

    /// Whether something unreadable follows the records.
    pub fn is_torn(&self) -> bool {
        self.torn
    }

    /// Puts `record` in the place of a torn one, for readers and for the next append.
    pub fn assume(&mut self, record: T) {
        self.records.push(record);
        self.torn = false;
    }

    /// Makes the records durable that were only read.
    pub fn sync(&self) -> Result<()> {
        self.disk.sync_with_name(&self.path)
    }

    /// Durable on return.
    pub fn append(&mut self, record: T) -> Result<()> {
        let line = seal(&record, &self.path)?;
        let trusted = std::mem::take(&mut self.trusted);
        if trusted || self.records.is_empty() {
            let file = self.disk.open(&self.path, if trusted { Access::Update } else { Access::Create })?;
            if let Err(error) = file.write_at(&line, self.bytes).and_then(|()| file.sync()) {
                // Half a record could be taken for one that mattered, and a whole one for durable.
                let _ = file.set_len(self.bytes);
                return Err(error);
            }
            if !trusted {
                self.disk.sync_dir(parent(&self.path))?;
            }
            self.bytes += line.len() as u64;
        } else {
            let earlier = self.records.iter().map(|record| seal(record, &self.path));
            let content = earlier.chain([Ok(line)]).collect::<Result<Vec<_>>>()?.concat();
            self.disk.replace(&self.path, &content)?;
            self.bytes = content.len() as u64;
        }
        self.records.push(record);
        (self.trusted, self.torn) = (true, false);
        Ok(())
    }
}
