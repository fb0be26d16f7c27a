//! Writes a large file from a few reused, aligned buffers, past the page cache and in the background.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use memmap2::MmapMut;

use super::{Access, BLOCK, Background, Disk, File, large_buffer};
use crate::error::Result;

/// The buffers that the streams of one job share.
///
/// A few are enough while writes flow. But a disk that is syncing takes none, so then more are made,
/// and the work goes on into a backlog that keeps the disk busy afterwards. The work rests while the backlog
/// drains: writing takes processor time too, and the next sync leaves enough of that.
pub(crate) struct Buffers {
    bytes: usize,
    most: usize,
    huge_pages: bool,
    pool: Mutex<Pool>,
    home: mpsc::Sender<MmapMut>,
}

struct Pool {
    returning: mpsc::Receiver<MmapMut>,
    free: Vec<MmapMut>,
    made: usize,
    /// Whether none has come back for a while.
    is_stalled: bool,
}

impl Buffers {
    /// One is filled while the other is written.
    pub const LEAST: usize = 2;
    /// So many may be out while writes flow.
    const USUAL: usize = 4;
    /// Longer than one write takes.
    const PATIENCE: Duration = Duration::from_millis(6);

    /// Each holds `bytes`, a multiple of [`BLOCK`] and at least two of them.
    pub fn new(bytes: usize, backlog_bytes: usize, huge_pages: bool) -> Self {
        let (home, returning) = mpsc::channel();
        let pool = Mutex::new(Pool { returning, free: Vec::new(), made: 0, is_stalled: false });
        Self { bytes, most: Self::LEAST.max(backlog_bytes / bytes), huge_pages, pool, home }
    }

    /// How much text can wait for the disk.
    pub fn backlog_bytes(&self) -> usize {
        self.bytes * (self.most - 1)
    }

    fn take(&self) -> Result<Lent> {
        let pool = &mut *self.pool.lock().expect("no taker panics");
        let buffer = loop {
            let before = pool.free.len();
            pool.free.extend(pool.returning.try_iter());
            pool.is_stalled &= pool.free.len() == before;
            if pool.is_stalled || pool.made - pool.free.len() < Self::USUAL {
                if let Some(buffer) = pool.free.pop() {
                    break buffer;
                } else if pool.made < self.most {
                    pool.made += 1;
                    break large_buffer(self.bytes, self.huge_pages)?;
                }
            }
            let returned =
                pool.returning.recv_timeout(if pool.is_stalled { Duration::MAX } else { Self::PATIENCE });
            pool.is_stalled = returned.is_err();
            pool.free.extend(returned);
        };
        Ok(Lent { buffer: Some(buffer), home: self.home.clone() })
    }
}

/// Goes home when dropped, also if its write never ran.
struct Lent {
    buffer: Option<MmapMut>,
    home: mpsc::Sender<MmapMut>,
}

impl Lent {
    fn bytes(&mut self) -> &mut [u8] {
        self.buffer.as_mut().expect("it leaves only in drop")
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            let _ = self.home.send(buffer);
        }
    }
}

pub(crate) struct StreamWriter<'a> {
    file: Arc<File>,
    background: &'a Background,
    buffers: Arc<Buffers>,
    buffer: Lent,
    /// What the buffer holds of the file's end, from the start of a block. Each buffer stands for an aligned
    /// stretch of the file, also after a sync in its middle: disks take a third less time for such writes.
    held: Range<usize>,
    len: u64,
}

impl<'a> StreamWriter<'a> {
    /// Goes on after the first `keep` bytes of the file, and drops the rest.
    pub fn open(
        disk: &Disk,
        path: &Path,
        keep: u64,
        background: &'a Background,
        buffers: Arc<Buffers>,
    ) -> Result<Self> {
        let mut buffer = buffers.take()?;
        let end = (keep % buffers.bytes as u64) as usize;
        let held = end - end % BLOCK..end;
        if !held.is_empty() {
            let offset = keep - held.len() as u64;
            disk.open(path, Access::Read)?.read_at(&mut buffer.bytes()[held.clone()], offset)?;
        }
        let file = disk.open(path, Access::Direct)?;
        file.set_len(keep)?;
        Ok(Self { file: Arc::new(file), background, buffers, buffer, held, len: keep })
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let room = &mut self.buffer.bytes()[self.held.end..];
            let (now, later) = bytes.split_at(room.len().min(bytes.len()));
            room[..now.len()].copy_from_slice(now);
            let full = now.len() == room.len();
            self.held.end += now.len();
            self.len += now.len() as u64;
            bytes = later;
            if full {
                self.hand_over()?;
            }
        }
        Ok(())
    }

    /// Queues a sync of all that was written so far.
    pub fn sync(&mut self) -> Result<()> {
        self.hand_over()?;
        let (file, len) = (self.file.clone(), self.len);
        self.background.submit_write(move || file.set_len(len))?;
        let file = self.file.clone();
        self.background.submit(move || file.sync())
    }

    /// Queues what the buffer holds, padded to whole blocks. A last, partial block is written again with the next.
    fn hand_over(&mut self) -> Result<()> {
        let (whole, padded) = (self.held.end - self.held.end % BLOCK, self.held.end.next_multiple_of(BLOCK));
        let mut full = std::mem::replace(&mut self.buffer, self.buffers.take()?);
        self.buffer.bytes()[whole..self.held.end].copy_from_slice(&full.bytes()[whole..self.held.end]);
        full.bytes()[self.held.end..padded].fill(0);
        let (file, start) = (self.file.clone(), self.held.start);
        let offset = self.len - self.held.len() as u64;
        self.held = if whole == self.buffers.bytes { 0..0 } else { whole..self.held.end };
        self.background.submit_write(move || file.write_at(&full.bytes()[start..padded], offset))
    }
}
