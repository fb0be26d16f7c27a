//! Time, memory and disk of one process, and the least time that the disk allows.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use wait4::Wait4;
use walkdir::WalkDir;

use crate::Result;

const DISK_POLL: Duration = Duration::from_millis(10);

pub struct Usage {
    pub time: Duration,
    pub memory_bytes: u64,
    pub disk_bytes: u64,
}

/// Runs a command, which must succeed, on a disk with nothing left to write. If `watched` names a folder,
/// finds its greatest growth; that takes processor time, so the run's time is then of no use.
pub fn run(command: &mut Command, log: &Path, watched: Option<&Path>) -> Result<Usage> {
    let messages = File::create(log)?;
    command.stdin(Stdio::null()).stdout(messages.try_clone()?).stderr(messages);
    let before = watched.map_or(0, |folder| bytes_in(folder, None));
    rustix::fs::sync();

    let start = Instant::now();
    let program = command.get_program().display().to_string();
    let mut child = command.spawn().map_err(|error| format!("cannot start {program}: {error}"))?;
    let mut peak = before;
    let end = loop {
        let Some(folder) = watched else { break child.wait4()? };
        let end = child.try_wait4()?;
        peak = peak.max(bytes_in(folder, Some(child.id())));
        match end {
            Some(end) => break end,
            None => std::thread::sleep(DISK_POLL),
        }
    };
    let time = start.elapsed();
    if !end.status.success() {
        return Err(format!("{program} ended with {}:\n{}", end.status, fs::read_to_string(log)?).into());
    }
    Ok(Usage { time, memory_bytes: end.rusage.maxrss, disk_bytes: peak - before })
}

/// Disk space in use under a folder, with the deleted files there that a process still holds open.
fn bytes_in(folder: &Path, process: Option<u32>) -> u64 {
    let named = WalkDir::new(folder).into_iter().flatten().map(|entry| entry.into_path());
    let open = process.into_iter().flat_map(|id| fs::read_dir(format!("/proc/{id}/fd"))).flatten().flatten();
    let is_inside = |link: &PathBuf| fs::read_link(link).is_ok_and(|target| target.starts_with(folder));
    let paths = named.chain(open.map(|entry| entry.path()).filter(is_inside));
    let files = paths.flat_map(fs::metadata).filter(fs::Metadata::is_file);
    files.map(|file| (file.ino(), file.blocks() * 512)).collect::<HashMap<_, _>>().values().sum()
}

/// The time to write and sync this many bytes, past the page cache where the file system allows.
pub fn write_floor(path: &Path, bytes: u64) -> Result<Duration> {
    const PAGE: usize = 4096;
    // A map is aligned, as direct writes need. Random bytes keep a clever disk from skipping them.
    let mut buffer = memmap2::MmapMut::map_anon(4 << 20)?;
    #[cfg(target_os = "linux")]
    let _ = buffer.advise(memmap2::Advice::HugePage);
    fastrand::fill(&mut buffer);
    let mut left = (bytes as usize).next_multiple_of(PAGE);
    rustix::fs::sync();

    let start = Instant::now();
    let mut file = File::create_new(path)?;
    #[cfg(target_os = "linux")]
    {
        let _ = rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::DIRECT);
        let _ = rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, left as u64);
    }
    while left > 0 {
        let length = left.min(buffer.len());
        file.write_all(&buffer[..length])?;
        left -= length;
    }
    file.sync_all()?;
    Ok(start.elapsed())
}
