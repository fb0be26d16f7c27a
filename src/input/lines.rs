//! Cuts text into chunks of whole rows. CSV and JSON Lines share this; a line ends in LF, CRLF or CR.

use std::io;

use super::Defect;
use super::MAX_ROW_BYTES;
use super::chunk::{CHUNK_ROWS, Chunk};
use super::file::InputFile;
use super::stream::Stream;
use crate::error::Result;
use crate::vector::{self, BLOCK, Kernel, Vector};

/// Twice the rows of a sheet. Without a limit, a small compressed file could keep a job busy for hours.
const MAX_EMPTY_ROWS: usize = 1 << 21;
/// A longer empty row counts as several.
const EMPTY_ROW_COST: usize = 128;

/// How a format's rows lie on its lines.
pub(super) trait Grammar {
    /// Adds the whole rows that `window` starts with. A defect concerns the row after those added.
    fn find_rows(&self, window: &Window<'_>, found: &mut Found<'_>) -> Result<(), Defect>;

    /// The length of the empty row that `text` starts with, without its line end; `text.len()` if
    /// `text` may be the start of one; `None` if the row holds something.
    fn empty_row(&self, text: &[u8]) -> Option<usize>;
}

/// Text that starts with a row.
pub(super) struct Window<'a> {
    /// A block of anything follows `length`.
    pub padded: &'a [u8],
    /// Never falls between the two bytes of a CRLF.
    pub length: usize,
    /// Whether no larger window will be tried. At the end of the file, the text ends in a line break.
    pub is_final: bool,
}

/// The rows found so far in a window.
pub(super) struct Found<'a> {
    /// Where each row's line end starts. Grammars may set [`Found::MARK`] on it.
    pub ends: &'a mut Vec<u32>,
    /// Line breaks inside rows.
    pub inner_breaks: u64,
}

impl Found<'_> {
    pub const MARK: u32 = 1 << 31;

    pub fn is_full(&self) -> bool {
        self.ends.len() >= CHUNK_ROWS
    }

    /// Where the next row starts.
    pub fn next_start(&self, text: &[u8]) -> usize {
        self.ends.last().map_or(0, |end| after_break(text, (end & !Self::MARK) as usize))
    }

    fn lines(&self) -> u64 {
        self.ends.len() as u64 + self.inner_breaks
    }
}

/// Where the line starts that follows the line end at `end`.
#[inline]
pub(super) fn after_break(text: &[u8], end: usize) -> usize {
    end + 1 + usize::from(text.get(end..end + 2) == Some(b"\r\n"))
}

/// The number of line ends.
pub(super) fn count(text: &[u8]) -> u64 {
    memchr::memchr2_iter(b'\n', b'\r', text).filter(|&end| after_break(text, end) == end + 1).count() as u64
}

/// Where each row of a chunk starts and ends, if no end is marked.
pub(super) fn rows(text: &[u8], ends: &[u32]) -> impl Iterator<Item = (usize, usize)> {
    ends.iter()
        .scan(0, |next, &end| Some((std::mem::replace(next, after_break(text, end as usize)), end as usize)))
}

/// Where the last row of a chunk starts that is not empty.
pub(super) fn last_row(text: &[u8], ends: &[u32], is_empty: impl Fn(usize) -> bool) -> Option<usize> {
    let starts = ends.iter().rev().skip(1).map(|end| after_break(text, (end & !Found::MARK) as usize));
    starts.chain([0]).find(|&start| !is_empty(start))
}

/// Looks at each block of a [`FindLines`].
pub(super) trait Watch {
    /// The bytes at which a line can no longer be taken for a row. `breaks` are the block's CRs and LFs.
    fn stops(&mut self, vector: impl Vector, block: &[u8; BLOCK], breaks: u64) -> u64;
}

/// Adds lines as rows, and gives `true` if the watch stopped it inside the next.
pub(super) struct FindLines<'a, 'f, W> {
    pub window: &'a Window<'a>,
    pub found: &'a mut Found<'f>,
    pub watch: W,
}

impl<W: Watch> Kernel for FindLines<'_, '_, W> {
    type Output = bool;

    #[inline(always)]
    fn run(mut self, vector: impl Vector) -> bool {
        /// Ends are gathered here, where adding none or one takes no branch.
        const BATCH: usize = 128;
        let (text, length) = (self.window.padded, self.window.length);
        let mut at = self.found.next_start(text);
        let (mut batch, mut count) = ([0; 2 * BATCH], 0);
        let (mut after_cr, mut stops) = (0, 0);
        while at < length && stops == 0 {
            let block = vector::block_at(text, at);
            let (cr, lf) = (vector.equal(block, b'\r'), vector.equal(block, b'\n'));
            let mut ends = cr | (lf & !(cr << 1 | after_cr));
            after_cr = cr >> 63;
            stops = self.watch.stops(vector, block, cr | lf);
            if stops != 0 || length - at < BLOCK {
                stops &= vector::first(length - at);
                ends &= vector::first((length - at).min(stops.trailing_zeros() as usize));
            }
            loop {
                batch[count % batch.len()] = at as u32 + ends.trailing_zeros();
                count += usize::from(ends != 0);
                ends &= ends.wrapping_sub(1);
                if ends == 0 {
                    break;
                }
            }
            if count >= BATCH {
                self.found.ends.extend_from_slice(&batch[..count]);
                count = 0;
                if self.found.is_full() {
                    break;
                }
            }
            at += BLOCK;
        }
        self.found.ends.extend_from_slice(&batch[..count]);
        self.found.ends.truncate(CHUNK_ROWS);
        stops != 0 && !self.found.is_full()
    }
}

/// Fills chunks from a stream that stands at the start of a row.
pub(super) struct Cutter<G> {
    file: InputFile,
    stream: Stream,
    grammar: G,
    /// The line at which the stream stands.
    line: u64,
    chunk_bytes: usize,
    /// Less than `chunk_bytes` where rows are so short that most of that would have to be put back.
    window_bytes: usize,
}

impl<G: Grammar> Cutter<G> {
    pub fn new(file: &InputFile, stream: Stream, grammar: G, line: u64, chunk_bytes: usize) -> Self {
        let chunk_bytes = chunk_bytes.clamp(1, MAX_ROW_BYTES);
        Self { file: file.clone(), stream, grammar, line, chunk_bytes, window_bytes: chunk_bytes }
    }

    /// Goes on with these bytes of the file, which start with a row on `line`.
    pub fn restart(&mut self, bytes: std::ops::Range<u64>, line: u64) {
        (self.stream, self.line) = (Stream::new(self.file.range(bytes)), line);
        self.window_bytes = self.chunk_bytes;
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn next_chunk(&mut self, chunk: &mut Chunk) -> Result<bool> {
        if !self.find_next_row()? {
            return Ok(false);
        }
        let (mut wanted, mut filled) = (self.window_bytes, 0);
        loop {
            chunk.reserve(wanted);
            let read = self.stream.fill(&mut chunk.buffer[..wanted], &mut filled);
            read.map_err(|error| self.file.error(error, self.line + count(&chunk.buffer[..filled])))?;
            let at_end = filled < wanted;
            let length = match chunk.buffer[..filled] {
                [.., b'\r'] if !at_end => filled - 1,
                [.., b'\r' | b'\n'] => filled,
                _ if at_end => {
                    chunk.buffer[filled] = b'\n';
                    filled += 1;
                    filled
                }
                _ => filled,
            };
            // What an earlier chunk left here must not pass for the second half of a CRLF.
            chunk.buffer[filled] = b' ';
            let window = Window { padded: &chunk.buffer, length, is_final: at_end || wanted > MAX_ROW_BYTES };
            chunk.ends.clear();
            let mut found = Found { ends: &mut chunk.ends, inner_breaks: 0 };
            let outcome = self.grammar.find_rows(&window, &mut found);
            let next_line = self.line + found.lines();
            if found.ends.is_empty() {
                outcome.map_err(|defect| defect.at(self.file.name(), self.line))?;
                if window.is_final {
                    return Err(Defect::long_row()
                        .showing(&chunk.buffer[..length])
                        .at(self.file.name(), self.line));
                }
                wanted = (wanted * 2).min(MAX_ROW_BYTES + 2);
                continue;
            }
            // A defect after good rows comes up again, at the start of the next chunk.
            let end = found.next_start(&chunk.buffer);
            self.window_bytes =
                self.chunk_bytes.min(if found.is_full() { end + end / 8 } else { wanted * 2 });
            self.stream.unread(&chunk.buffer[end..filled]);
            chunk.truncate(end);
            chunk.lines = self.line..next_line;
            self.line = next_line;
            chunk.is_last = !self.find_next_row()?;
            return Ok(true);
        }
    }

    /// Passes over empty rows, and tells whether another row follows.
    fn find_next_row(&mut self) -> Result<bool> {
        self.skip_empty_rows().map_err(|error| self.file.error(error, self.line + count(self.stream.ahead())))
    }

    fn skip_empty_rows(&mut self) -> io::Result<bool> {
        let (mut wanted, mut skipped) = (2, 0);
        loop {
            let text = self.stream.peek(wanted)?;
            let Some(end) = self.grammar.empty_row(text) else { return Ok(true) };
            if end > MAX_ROW_BYTES {
                return Err(Defect::long_row().into());
            }
            if end + 2 > text.len() && text.len() >= wanted {
                wanted = text.len() * 2;
            } else if end == text.len() {
                // The last row has no line end. It is judged with one, as it would be cut.
                return Ok(self.grammar.empty_row(&[text, b"\n"].concat()).is_none());
            } else {
                let next = after_break(text, end);
                self.stream.skip(next as u64)?;
                self.line += 1;
                wanted = 2;
                skipped += next.max(EMPTY_ROW_COST);
                if skipped > MAX_EMPTY_ROWS * EMPTY_ROW_COST {
                    let problem = "there are too many empty rows in a run";
                    return Err(Defect::new("row_length", problem, "delete the empty rows").into());
                }
            }
        }
    }
}
