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
    options
        .read(true)
        .write(writes)
        .create(writes && access != Access::Patch)
        .truncate(access == Access::Create)
        .mode(0o600);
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

    fn list(&self, dir: &Path, each: &mut dyn FnMut(&str)) -> io::Result<()> {
        fs::read_dir(dir)?.try_for_each(|entry| entry.map(|entry| each(&entry.file_name().to_string_lossy())))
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

    fn start_writing_back(&self) {
        linux::start_writing_back(self);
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

/// Whether any process of this host has the file open for writing; `None` if that cannot be known.
pub(crate) fn has_writer(path: &Path) -> Option<bool> {
    // Without this flag, opening a pipe, or a file on which Samba holds a lease, would wait.
    match options(Access::Read).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32).open(path) {
        Ok(file) => linux::has_writer(&file),
        Err(error) => (error.kind() == io::ErrorKind::WouldBlock).then_some(true),
    }
}

/// Makes the allocator give what has been freed back to the system, now and from now on.
pub(crate) fn return_freed_memory() {
    linux::return_freed_memory();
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

    /// With this flag alone the call takes no error of the writes, so the sync still reports it.
    pub fn start_writing_back(file: &fs::File) {
        // SAFETY: the descriptor is open, and the call touches no memory.
        unsafe {
            libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(file), 0, 0, libc::SYNC_FILE_RANGE_WRITE)
        };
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

    /// A read lease is refused while there is a writer. It takes the file's owner, or `CAP_LEASE`.
    pub fn has_writer(file: &fs::File) -> Option<bool> {
        const F_SETSIG: libc::c_int = 10;
        // NFS and SMB clients also refuse a lease when the server has granted them none.
        const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xFF53_4D42, 0xFE53_4D42];
        if NETWORK_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(file).ok()?.f_type as u32)) {
            return None;
        }
        let control = |command, argument: libc::c_int| {
            // SAFETY: the descriptor is open, and these commands take an integer and touch no memory.
            let status = unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), command, argument) };
            if status == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
        };
        // A writer that comes during the lease raises SIGIO, which would end us. SIGURG is ignored.
        control(F_SETSIG, libc::SIGURG).ok()?;
        match control(libc::F_SETLEASE, libc::F_RDLCK) {
            Ok(()) => control(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|()| false),
            Err(error) => (error.kind() == io::ErrorKind::WouldBlock).then_some(true),
        }
    }

    /// Left alone, glibc raises its thresholds with each large block that is freed, and then keeps
    /// such blocks in the heap of every thread.
    pub fn return_freed_memory() {
        #[cfg(target_env = "gnu")]
        {
            static THRESHOLDS: std::sync::Once = std::sync::Once::new();
            // SAFETY: this only sets a number of the allocator's, under its lock.
            THRESHOLDS.call_once(|| _ = unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10) });
            // SAFETY: it takes the allocator's locks, and touches free blocks alone.
            unsafe { libc::malloc_trim(0) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod linux {
    use std::{fs, io, path::Path};

    pub fn bypass_cache(_: &fs::File) {}

    pub fn start_writing_back(_: &fs::File) {}

    pub fn rename_without_replace(_: &Path, _: &Path) -> Option<io::Result<()>> {
        None
    }

    pub fn uptime_id(_: &Path) -> Option<String> {
        None
    }

    pub fn use_huge_pages(_: &memmap2::MmapMut) {}

    pub fn has_writer(_: &fs::File) -> Option<bool> {
        None
    }

    pub fn return_freed_memory() {}
}
