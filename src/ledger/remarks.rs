//! The bank's own words on rejected payments. They can hold names, so they lie in the job's folder and
//! not in the ledger, which only points at them and does not depend on them.
//!
//! ```text
//! file = "paysort-remarks/1\n" (length:u32 crc:u32 text)*
//! ```

use std::path::Path;

use crate::error::Result;
use crate::storage::{Access, Disk, File};

const NAME: &str = "remarks";
const MAGIC: &[u8] = b"paysort-remarks/1\n";
const MAX_TEXT_BYTES: usize = 2000;
const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct RemarkWriter {
    /// `None` for a job that has lost its folder.
    file: Option<File>,
    written: u32,
    buffer: Vec<u8>,
    /// A text that is repeated in a row is kept once.
    last_text: String,
    last_place: u32,
}

impl RemarkWriter {
    /// Goes on after the `committed` bytes, and drops any others.
    pub fn open(disk: &Disk, job_dir: &Path, committed: u32) -> Result<Self> {
        let file =
            disk.exists(job_dir)?.then(|| disk.open(&job_dir.join(NAME), Access::Update)).transpose()?;
        file.iter().try_for_each(|file| file.set_len(committed.into()))?;
        Ok(Self { file, written: committed, buffer: Vec::new(), last_text: String::new(), last_place: 0 })
    }

    /// Gives the remark's place, or 0 if it is empty or past the 4 GiB that a job keeps.
    pub fn add(&mut self, text: &str) -> Result<u32> {
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        if text.is_empty() || self.file.is_none() || self.written > u32::MAX - 2 * BUFFER_BYTES as u32 {
            return Ok(0);
        }
        if text != self.last_text {
            if self.written == 0 && self.buffer.is_empty() {
                self.buffer.extend(MAGIC);
            }
            (self.last_text, self.last_place) = (text.into(), self.written + self.buffer.len() as u32);
            self.buffer.extend(bytemuck::bytes_of(&[text.len() as u32, crc32fast::hash(text.as_bytes())]));
            self.buffer.extend(text.as_bytes());
            if self.buffer.len() >= BUFFER_BYTES {
                self.flush()?;
            }
        }
        Ok(self.last_place)
    }

    /// Gives the file's length.
    pub fn flush(&mut self) -> Result<u32> {
        if let Some(file) = self.file.as_ref().filter(|_| !self.buffer.is_empty()) {
            file.write_at(&self.buffer, self.written.into())?;
        }
        self.written += self.buffer.drain(..).len() as u32;
        Ok(self.written)
    }

    pub fn sync(disk: &Disk, job_dir: &Path) -> Result<()> {
        disk.sync_with_name(&job_dir.join(NAME))
    }
}

pub(crate) struct Remarks(Option<File>);

impl Remarks {
    pub fn open(disk: &Disk, job_dir: &Path) -> Self {
        Self(disk.open(&job_dir.join(NAME), Access::Read).ok())
    }

    /// `None` if there is no remark, or it is lost.
    pub fn get(&self, remark: u32) -> Option<String> {
        let (file, mut head) = (self.0.as_ref().filter(|_| remark > 0)?, [0u32; 2]);
        file.read_at(bytemuck::bytes_of_mut(&mut head), remark.into()).ok()?;
        let mut text = vec![0; (head[0] as usize).min(MAX_TEXT_BYTES)];
        file.read_at(&mut text, u64::from(remark) + size_of_val(&head) as u64).ok()?;
        String::from_utf8(text)
            .ok()
            .filter(|text| !text.is_empty() && crc32fast::hash(text.as_bytes()) == head[1])
    }
}
