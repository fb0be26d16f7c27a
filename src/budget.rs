//! Turns `--memory` and `--threads` into the size of every large buffer.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::input::CHUNK_BYTES;
use crate::ledger::IndexWriter;
use crate::settings::{ByteSize, Resources};
use crate::sort::Sizes;
use crate::storage::{BLOCK, Buffers};

const MIB: usize = 1 << 20;
/// The program, its stacks and all small things.
const FIXED_BYTES: usize = 7 * MIB;
/// A chunk of input or a batch of output, and the frames of one run.
const THREAD_BYTES: usize = 2 * MIB;
/// A chunk of bad rows, each with a kilobyte of reasons.
const REJECTS_BYTES: usize = 4 * MIB;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub memory: usize,
    pub threads: usize,
    /// What [`Budget::without`] has given to something else; `None` if a test has set the sizes.
    taken: Option<usize>,
    /// What a workbook or a compressed input may hold.
    pub source_bytes: usize,
    pub chunk_bytes: usize,
    pub sort: Sizes,
    /// A second, small sorter that runs beside the first.
    pub verdicts: Sizes,
    /// The text that a worker renders at a time.
    pub batch_bytes: usize,
    /// One for each thread, and spare ones to go on with while a batch waits for its turn.
    pub batches: usize,
    pub stream_buffer_bytes: usize,
    /// What the merge and the text that waits for the disk may hold together.
    pub writing_bytes: usize,
    pub slab_entries: usize,
    /// The most work that a power cut can undo.
    pub checkpoint_interval: Duration,
    /// The least growth of a document that is worth a checkpoint.
    pub checkpoint_bytes: u64,
    /// Whether the disk is waited for on a thread of its own.
    pub background: bool,
}

impl Budget {
    pub const LEAST_MEMORY: ByteSize = ByteSize(32 << 20);
    pub const DEFAULT_MEMORY: ByteSize = ByteSize(256 << 20);

    pub fn new(resources: &Resources) -> Result<Self> {
        let memory = resources.memory.unwrap_or(Self::DEFAULT_MEMORY);
        if memory < Self::LEAST_MEMORY {
            return Err(Error::usage(format!("--memory is {memory}, and must be 32MiB or more")));
        }
        let threads = match resources.threads {
            Some(0) => return Err(Error::usage("--threads must be 1 or more")),
            Some(threads) => threads,
            None => std::thread::available_parallelism().map_or(1, usize::from),
        };
        let memory = usize::try_from(memory.0).unwrap_or(usize::MAX);
        Ok(Self::share(memory, threads.min(memory / (16 * MIB)).min(32), 0))
    }

    /// What the jobs of one process can divide among them.
    pub fn divisible_bytes(&self) -> usize {
        self.memory - FIXED_BYTES
    }

    /// For one of several jobs in a process, which gets `bytes` of [`Budget::divisible_bytes`].
    pub fn part(bytes: usize, threads: usize) -> Self {
        Self::share(bytes + FIXED_BYTES, threads.min(bytes / (12 * MIB)).max(1), 0)
    }

    /// What is left when `bytes` go to something else.
    pub fn without(&self, bytes: usize) -> Self {
        self.taken.map_or(*self, |taken| Self::share(self.memory, self.threads, taken + bytes))
    }

    /// What the large buffers divide among them.
    pub fn free_bytes(&self) -> usize {
        self.memory.saturating_sub(FIXED_BYTES + self.threads * THREAD_BYTES + self.taken.unwrap_or(0))
    }

    pub fn pool(&self) -> Result<rayon::ThreadPool> {
        crate::parallel::pool(self.threads)
    }

    /// What each thread may hold of an index. Runs that never spilled are still in memory then.
    pub fn screen_bytes(&self) -> usize {
        self.sort.merge_bytes / 2 / self.threads
    }

    /// What it takes to compress work files, and to survey where a window should end.
    pub fn packing_bytes(&self) -> usize {
        (1 + self.threads) * MIB / 2
    }

    /// What the filter of repeated ids may hold beside both sorters.
    pub fn suspects_bytes(&self) -> usize {
        self.verdicts.wave_bytes / 2
    }

    /// The size of a buffer of the rejects file, and of all together: what a wave and the verdicts leave.
    pub fn rejects_buffers(&self) -> (usize, usize) {
        let left = self.free_bytes().saturating_sub(self.sort.wave_bytes + self.verdicts.wave_bytes) / 2;
        let bytes = if left >= 8 * MIB { 2 * MIB } else { 256 << 10 };
        (bytes.min(self.stream_buffer_bytes), left)
    }

    /// The sorter of a pass that sets rows aside. Its wave makes room for their text, as far as it can
    /// without changing which jobs stay in memory.
    pub fn sort_beside_rejects(&self) -> Sizes {
        let left = self.sort.wave_bytes.saturating_sub(self.threads * REJECTS_BYTES);
        Sizes { wave_bytes: left.max(self.sort.in_memory_bytes.min(self.sort.wave_bytes)), ..self.sort }
    }

    fn share(memory: usize, threads: usize, taken: usize) -> Self {
        // Offsets into a wave have 32 bits.
        let free =
            memory.saturating_sub(FIXED_BYTES + threads * THREAD_BYTES + taken).clamp(4 * MIB, 4096 * MIB);
        let percent = |share: usize| free / 100 * share;
        // A job that stays in memory holds its wave and its runs at once.
        let in_memory_bytes = percent(44);
        let wave_bytes = in_memory_bytes.max(percent(80).min(64 * MIB));
        let sort = Sizes {
            label: 'p',
            wave_bytes,
            in_memory_bytes,
            partitions: (wave_bytes / (8 * MIB)).min(2 * threads).clamp(2, 16),
            frame_bytes: (free / 2048).clamp(12 << 10, 64 << 10),
            segment_bytes: MIB,
            merge_bytes: percent(50),
        };
        let side = percent(8).min(32 * MIB);
        let verdicts = Sizes {
            label: 'v',
            wave_bytes: side,
            partitions: 1,
            frame_bytes: 8 << 10,
            merge_bytes: side,
            ..sort
        };
        Self {
            memory,
            threads,
            taken: Some(taken),
            source_bytes: (memory / 4).clamp(8 * MIB, 1024 * MIB),
            chunk_bytes: CHUNK_BYTES,
            sort,
            verdicts,
            batch_bytes: 320 << 10,
            // Writing leaves a fifth of the memory unused.
            batches: threads + threads.min(free / (32 * MIB)),
            // A buffer of whole huge pages reaches the disk as one request, which can double the speed.
            stream_buffer_bytes: match percent(20) / Buffers::LEAST {
                bytes if bytes < 2 * MIB => bytes.next_multiple_of(BLOCK),
                bytes if bytes < 8 * MIB => 2 * MIB,
                _ => 4 * MIB,
            },
            writing_bytes: percent(58),
            slab_entries: IndexWriter::entries_in(percent(20).min(32 * MIB)),
            checkpoint_interval: Duration::from_secs(2),
            checkpoint_bytes: 32 << 20,
            background: true,
        }
    }

    /// Buffers so small that a few dozen rows take every path.
    #[cfg(test)]
    pub fn tiny(threads: usize) -> Self {
        let sort = Sizes {
            label: 'p',
            wave_bytes: 2500 * threads,
            in_memory_bytes: 1500,
            partitions: 2,
            frame_bytes: 400,
            segment_bytes: 700,
            merge_bytes: 4000,
        };
        Self {
            taken: None,
            chunk_bytes: 600,
            sort,
            verdicts: Sizes {
                label: 'v',
                wave_bytes: 400,
                partitions: 1,
                frame_bytes: 60,
                merge_bytes: 400,
                ..sort
            },
            batch_bytes: 1500,
            stream_buffer_bytes: 2 * BLOCK,
            slab_entries: 16,
            checkpoint_interval: Duration::from_secs(3600),
            checkpoint_bytes: 4000,
            background: threads > 1,
            ..Self::share(256 * MIB, threads, 0)
        }
    }
}
