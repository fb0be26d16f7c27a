//! Parts of a plain text file, so that several hosts can read it side by side.

use serde::{Deserialize, Serialize};

use super::{Chunks, Source};
use crate::error::{Error, ErrorKind, Result};
use crate::input::lines::after_break;
use crate::input::{Chunk, MAX_ROW_BYTES, Stream};

/// The line ends after which a row is looked for.
const GUESSES: usize = 64;

/// The rows between two offsets of a file, both at the start of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Span {
    /// 0 stands for the first row, wherever the header ends.
    pub start: u64,
    pub end: u64,
    /// The line at `start`, unless that is 0.
    pub line: u64,
}

impl Span {
    pub const WHOLE: Self = Self { start: 0, end: u64::MAX, line: 0 };
}

impl Source {
    /// From now on, gives the rows of `span` alone. A span that ends inside a quoted cell ends in an error.
    pub fn narrow(&mut self, span: Span) -> Result<()> {
        if span == Span::WHOLE {
            return Ok(());
        }
        let no_text = || Error::data(format!("{} is no plain text any more", self.file.name()));
        let body = self.body_in_file()?.ok_or_else(no_text)?;
        let (start, line) = if span.start == 0 { body } else { (span.start, span.line) };
        let bytes = start..span.end.max(start);
        match &mut self.chunks {
            Chunks::Csv(cutter) => cutter.restart(bytes, line),
            Chunks::Json(cutter) => cutter.restart(bytes, line),
            Chunks::Sheet(_) => return Err(no_text()),
        }
        self.ends_early = span.end != u64::MAX;
        Ok(())
    }

    /// The first line after `offset` from which good rows follow. It is a guess, since a line inside a
    /// quoted cell may look like that too: only reading up to there proves it. Leaves the source anywhere.
    pub fn guess_row_after(&mut self, offset: u64) -> Result<Option<u64>> {
        let Some((body, _)) = self.body_in_file()? else { return Ok(None) };
        let offset = offset.max(body);
        let (mut stream, mut chunk) = (Stream::new(self.file.range(offset..u64::MAX)), Chunk::default());
        for wanted in [4096, MAX_ROW_BYTES] {
            let text = stream.peek(wanted).map_err(|error| self.file.error(error, 1))?;
            // The last byte may be half of a CRLF.
            let ends = memchr::memchr2_iter(b'\n', b'\r', &text[..text.len().saturating_sub(1)]);
            for end in ends.take(GUESSES) {
                let start = offset + after_break(text, end) as u64;
                match self.has_good_rows_at(start, &mut chunk) {
                    Ok(true) => return Ok(Some(start)),
                    Err(error) if error.kind() != ErrorKind::Data => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(None)
    }

    fn has_good_rows_at(&mut self, start: u64, chunk: &mut Chunk) -> Result<bool> {
        self.narrow(Span { start, end: u64::MAX, line: 1 })?;
        let (mut good, mut bad) = (0, 0);
        if self.next_chunk(chunk)? {
            self.decoder.decode(chunk, |row| {
                *(if row.defect.is_none() { &mut good } else { &mut bad }) += 1;
                Ok(())
            })?;
        }
        Ok(good > 0 && bad == 0)
    }

    /// The offset and line of the first row; `None` unless the bytes of the file are the text itself.
    fn body_in_file(&self) -> Result<Option<(u64, u64)>> {
        let is_verbatim = self.dialect.encoding.is_none() && self.dialect.compression.is_none();
        let Some((offset, line)) = self.body.filter(|_| is_verbatim) else { return Ok(None) };
        let mut start = Stream::new(self.file.range(0..3));
        let start = start.peek(3).map_err(|error| self.file.error(error, 1))?;
        let mark = encoding_rs::Encoding::for_bom(start).map_or(0, |(_, bytes)| bytes as u64);
        Ok(Some((offset + mark, line)))
    }
}
