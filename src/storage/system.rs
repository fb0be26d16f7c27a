//! The real file system. Every Linux-only call of the crate is in [`linux`], and has a portable twin.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;

use memmap2::MmapMut;

use super::{Access, FileSystem, Handle, Lock};
use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct System {
    /// Makes POSIX calls only, as on other systems.
    pub portable: bool,
}

fn options(access: Access) -> OpenOptions {
    let mut options = OpenOptions::new();
    let writes = access != Access::Read;
    options.read(true).write(writes).create(writes).truncate(access == Access::Create).mode(0o600);
    if writes {
        // A link that someone planted in a shared folder must not lead payments elsewhere.
        options.custom_flags(rustix::fs::OFlags::NOFOLLOW.bits() as i32);
    }
    options
}

impl FileSystem for System {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn Handle>> {
        let file = options(access).open(path)?;
        if access == Access::Direct && !self.portable {
            linux::bypass_cache(&file);
        }
        Ok(Box::new(file))
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        fs::metadata(path).or_else(|_| fs::symlink_metadata(path)).map(|metadata| metadata.len())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        File::open(dir)?.sync_all()
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        fs::remove_dir(dir)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        if replace {
            return fs::rename(from, to);
        }
        if !self.portable
            && let Some(result) = linux::rename_without_replace(from, to)
        {
            return result;
        }
        // Recovery takes a file at `from` as proof that `to` never was, so that name goes first.
        let leaving = from.with_added_extension("leaving");
        fs::rename(from, &leaving)?;
        match fs::hard_link(&leaving, to) {
            Ok(()) => fs::remove_file(leaving),
            Err(error) => fs::rename(leaving, from).and(Err(error)),
        }
    }

    fn lock(&self, path: &Path, wait: bool) -> io::Result<Option<Lock>> {
        let file = options(Access::Update).open(path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) if wait => file.lock()?,
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        Ok(Some(Box::new(file)))
    }

    fn free_bytes(&self, dir: &Path) -> Option<u64> {
        rustix::fs::statvfs(dir).ok().map(|stats| stats.f_bavail.saturating_mul(stats.f_frsize))
    }

    fn uptime_id(&self, dir: &Path) -> Option<String> {
        if self.portable { None } else { linux::uptime_id(dir) }
    }
}

impl Handle for File {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, buffer, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        FileExt::write_all_at(self, bytes, offset)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        File::set_len(self, len)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

/// Page-aligned zeros that take no memory until they are touched, and give it all back when dropped.
pub(crate) fn large_buffer(bytes: usize, huge_pages: bool) -> Result<MmapMut> {
    let map = MmapMut::map_anon(bytes)
        .map_err(|error| Error::machine(format!("cannot get {bytes} bytes of memory: {error}")))?;
    if huge_pages {
        linux::use_huge_pages(&map);
    }
    Ok(map)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{fs, io, path::Path};

    use rustix::fs::{AtFlags, CWD, OFlags, RenameFlags, StatxFlags};
    use rustix::io::Errno;

    /// A file system that refuses direct writes takes the same writes through the cache.
    pub fn bypass_cache(file: &fs::File) {
        let _ = rustix::fs::fcntl_setfl(file, OFlags::DIRECT);
    }

    /// `None` where the kernel or the file system lacks the call.
    pub fn rename_without_replace(from: &Path, to: &Path) -> Option<io::Result<()>> {
        match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => None,
            result => Some(result.map_err(Into::into)),
        }
    }

    /// The boot and the mount. Kernels before 6.8 ignore the request for a mount id that is never
    /// used again, and give one that may be.
    pub fn uptime_id(dir: &Path) -> Option<String> {
        const MNT_ID_UNIQUE: StatxFlags = StatxFlags::from_bits_retain(0x4000);
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let stat = rustix::fs::statx(CWD, dir, AtFlags::empty(), MNT_ID_UNIQUE).ok()?;
        Some(format!("{}/{}/{}:{}", boot.trim(), stat.stx_mnt_id, stat.stx_dev_major, stat.stx_dev_minor))
    }

    pub fn use_huge_pages(map: &memmap2::MmapMut) {
        let _ = map.advise(memmap2::Advice::HugePage);
    }
}

#[cfg(not(target_os = "linux"))]
mod linux {
    use std::{fs, io, path::Path};

    pub fn bypass_cache(_: &fs::File) {}

    pub fn rename_without_replace(_: &Path, _: &Path) -> Option<io::Result<()>> {
        None
    }

    pub fn uptime_id(_: &Path) -> Option<String> {
        None
    }

    pub fn use_huge_pages(_: &memmap2::MmapMut) {}
}
