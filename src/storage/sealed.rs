//! One stored record: a line that holds a checksum, its format's name and version, and JSON.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Disk;
use crate::error::{Error, Result};

/// A type that is kept on disk.
pub(crate) trait Stored: Serialize + DeserializeOwned {
    const NAME: &'static str;
    /// Raise it when an older release would misread the record, and keep reading the older ones.
    const VERSION: u32;

    /// `None` if there is no such file.
    fn load(disk: &Disk, path: &Path) -> Result<Option<Self>> {
        let Some(line) = disk.read(path)? else { return Ok(None) };
        unseal(&line, path)?.ok_or_else(|| Error::damage(path, "its checksum is wrong")).map(Some)
    }

    /// Replaces the file in one synced step.
    fn save(&self, disk: &Disk, path: &Path) -> Result<()> {
        disk.replace(path, &seal(self, path)?)
    }

    /// Writes the file in place with no sync, for a record whose loss costs only time.
    fn jot(&self, disk: &Disk, path: &Path) -> Result<()> {
        disk.open(path, super::Access::Create)?.write_at(&seal(self, path)?, 0)
    }
}

pub(super) fn seal<T: Stored>(record: &T, path: &Path) -> Result<Vec<u8>> {
    // The checksum goes in last.
    let mut line = format!("00000000 {}/{} ", T::NAME, T::VERSION).into_bytes();
    serde_json::to_writer(&mut line, record)
        .map_err(|error| Error::usage(format!("cannot write {}: {error}", path.display())))?;
    let crc = format!("{:08x}", crc32fast::hash(&line[9..]));
    line[..8].copy_from_slice(crc.as_bytes());
    line.push(b'\n');
    Ok(line)
}

/// `None` if the line is torn or damaged; an error if it is whole but not for this release to read.
pub(super) fn unseal<T: Stored>(line: &[u8], path: &Path) -> Result<Option<T>> {
    let checked = || {
        let (crc, body) = str::from_utf8(line).ok()?.strip_suffix('\n')?.split_once(' ')?;
        (crc == format!("{:08x}", crc32fast::hash(body.as_bytes()))).then(|| body.split_once(' '))?
    };
    let Some((format, json)) = checked() else { return Ok(None) };
    check_format(format, &format!("{}/{}", T::NAME, T::VERSION), path)?;
    serde_json::from_str(json).map(Some).map_err(|error| Error::damage(path, error))
}

/// Both are a name and a version, such as `paysort-job/1`.
pub(crate) fn check_format(found: &str, ours: &str, path: &Path) -> Result<()> {
    if found == ours {
        return Ok(());
    }
    Err(Error::machine(format!(
        "{} has the format {found}, and this release reads {ours}: use the release that wrote it, or a later one",
        path.display()
    )))
}
