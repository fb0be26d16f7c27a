//! Writes a large file from a few reused, aligned buffers, past the page cache and in the background.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use memmap2::MmapMut;

use super::{Access, BLOCK, Background, Disk, Extent, File, large_buffer};
use crate::error::Result;

/// The buffers that the streams of one job share.
///
/// A few are enough while writes flow. But a disk that is syncing takes none, so then more are made,
/// and the work goes on into a backlog that keeps the disk busy afterwards.
pub(crate) struct Buffers {
    bytes: usize,
    most: usize,
    huge_pages: bool,
    pool: Mutex<Pool>,
    home: mpsc::Sender<MmapMut>,
}

struct Pool {
    free: mpsc::Receiver<MmapMut>,
    made: usize,
    /// Whether none has come back for a while.
    is_stalled: bool,
}

impl Buffers {
    /// One is filled while the other is written.
    pub const LEAST: usize = 2;
    /// So many are made without waiting, if there is room for them.
    const USUAL: usize = 4;
    /// Longer than one write takes.
    const PATIENCE: Duration = Duration::from_millis(6);

    /// Each holds `bytes`, a multiple of [`BLOCK`] and at least two of them.
    pub fn new(bytes: usize, backlog_bytes: usize, huge_pages: bool) -> Self {
        let (home, free) = mpsc::channel();
        let pool = Mutex::new(Pool { free, made: 0, is_stalled: false });
        Self { bytes, most: Self::LEAST.max(backlog_bytes / bytes), huge_pages, pool, home }
    }

    fn take(&self) -> Result<Lent> {
        let pool = &mut *self.pool.lock().expect("no taker panics");
        let patience = match pool.made {
            made if made == self.most => Duration::MAX,
            made if made < Self::USUAL || pool.is_stalled => Duration::ZERO,
            _ => Self::PATIENCE,
        };
        let returned = pool.free.recv_timeout(patience).ok();
        pool.is_stalled = returned.is_none() && pool.made >= Self::USUAL;
        pool.made += usize::from(returned.is_none());
        let buffer = returned.map_or_else(|| large_buffer(self.bytes, self.huge_pages), Ok)?;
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

pub(crate) struct Stream<'a> {
    file: Arc<File>,
    background: &'a Background,
    buffers: &'a Buffers,
    buffer: Lent,
    filled: usize,
    extent: Extent,
    /// Where the buffer starts in the file; always a multiple of [`BLOCK`].
    offset: u64,
}

impl<'a> Stream<'a> {
    /// Goes on after the first `keep` bytes of the file, and drops the rest.
    pub fn open(
        disk: &Disk,
        path: &Path,
        keep: Extent,
        background: &'a Background,
        buffers: &'a Buffers,
    ) -> Result<Self> {
        let mut buffer = buffers.take()?;
        let filled = keep.bytes as usize % BLOCK;
        let offset = keep.bytes - filled as u64;
        if filled > 0 {
            disk.open(path, Access::Read)?.read_at(&mut buffer.bytes()[..filled], offset)?;
        }
        let file = disk.open(path, Access::Direct)?;
        file.set_len(keep.bytes)?;
        Ok(Self { file: Arc::new(file), background, buffers, buffer, filled, extent: keep, offset })
    }

    /// `extent` is that of `bytes`, which the caller computes outside its turn at the file.
    pub fn write(&mut self, mut bytes: &[u8], extent: Extent) -> Result<()> {
        self.extent.append(extent);
        while !bytes.is_empty() {
            let room = &mut self.buffer.bytes()[self.filled..];
            let (now, later) = bytes.split_at(room.len().min(bytes.len()));
            room[..now.len()].copy_from_slice(now);
            let full = now.len() == room.len();
            self.filled += now.len();
            bytes = later;
            if full {
                self.hand_over()?;
            }
        }
        Ok(())
    }

    /// Queues a sync of all that was written so far.
    pub fn sync(&mut self) -> Result<Extent> {
        self.hand_over()?;
        let (file, len) = (self.file.clone(), self.extent.bytes);
        self.background.submit(move || file.set_len(len).and_then(|()| file.sync()))?;
        Ok(self.extent)
    }

    /// Queues the buffer, padded to whole blocks. A last, partial block is written again with the next.
    fn hand_over(&mut self) -> Result<()> {
        let (whole, padded) = (self.filled - self.filled % BLOCK, self.filled.next_multiple_of(BLOCK));
        let mut full = std::mem::replace(&mut self.buffer, self.buffers.take()?);
        self.buffer.bytes()[..self.filled - whole].copy_from_slice(&full.bytes()[whole..self.filled]);
        full.bytes()[self.filled..padded].fill(0);
        let (file, offset) = (self.file.clone(), self.offset);
        self.offset += whole as u64;
        self.filled -= whole;
        self.background.submit(move || file.write_at(&full.bytes()[..padded], offset))
    }
}
