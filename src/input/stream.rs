//! The bytes of a file, decompressed and converted to UTF-8, with room to look ahead.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{DecoderResult, Encoding, UTF_8};

use super::Defect;
use super::file::InputFile;

pub(super) const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which parallel compressors start.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// Whether a file that starts so is gzip, zstd or a workbook.
pub(crate) fn is_packed(start: &[u8]) -> bool {
    Compression::of(start).is_some() || start.starts_with(b"PK")
}

/// A reader that can look ahead and take bytes back.
pub(crate) struct Stream {
    reader: Box<dyn Read + Send>,
    /// `ahead[taken..]` comes before what `reader` has left.
    ahead: Vec<u8>,
    taken: usize,
    pub compression: Option<Compression>,
}

impl Stream {
    pub fn new(reader: impl Read + Send + 'static) -> Self {
        Self { reader: Box::new(reader), ahead: Vec::new(), taken: 0, compression: None }
    }

    /// The text of a file, without its byte order mark, and the encoding that it was in.
    pub fn text(
        file: &InputFile,
        named: &'static Encoding,
        memory: usize,
    ) -> io::Result<(Self, &'static Encoding)> {
        Self::new(file.range(0..u64::MAX)).decompressed(memory)?.decoded(named)
    }

    /// As UTF-8. A byte order mark goes before the `named` encoding.
    pub fn decoded(self, named: &'static Encoding) -> io::Result<(Self, &'static Encoding)> {
        let mut stream = self;
        let (encoding, mark) = Encoding::for_bom(stream.peek(3)?).unwrap_or((named, 0));
        stream.skip(mark as u64)?;
        if encoding != UTF_8 {
            let decoder = encoding.new_decoder_without_bom_handling();
            let compression = stream.compression;
            let reader = BufReader::with_capacity(BUFFER_BYTES, stream);
            let transcoder = Transcoder { reader, decoder, state: DecoderResult::OutputFull };
            // The buffer lets the transcoder count on room for a whole character.
            stream = Self { compression, ..Self::new(BufReader::with_capacity(1024, transcoder)) };
        }
        Ok((stream, encoding))
    }

    pub fn decompressed(mut self, memory: usize) -> io::Result<Self> {
        let compression = Compression::of(self.peek(4)?);
        let unpacked = match compression {
            Some(Compression::Gzip) => {
                Self::new(flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(BUFFER_BYTES, self)))
            }
            Some(Compression::Zstd) => {
                // Each reading of a file has its own window, and those of earlier ones must not stay.
                crate::storage::return_freed_memory();
                let mut decoder = zstd::Decoder::new(self)?;
                decoder.window_log_max(memory.ilog2().clamp(10, 30))?;
                Self::new(Zstd(decoder))
            }
            None => return Ok(self),
        };
        Ok(Self { compression, ..unpacked })
    }

    /// At least the next `wanted` bytes, or all that are left.
    pub fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        let missing = wanted.saturating_sub(self.ahead.len() - self.taken);
        if missing > 0 {
            self.ahead.drain(..self.taken);
            self.taken = 0;
            let missing = missing.max(4096);
            self.ahead.reserve_exact(missing);
            self.reader.by_ref().take(missing as u64).read_to_end(&mut self.ahead)?;
        }
        Ok(self.ahead())
    }

    /// What has been looked at but not read.
    pub fn ahead(&self) -> &[u8] {
        &self.ahead[self.taken..]
    }

    pub fn skip(&mut self, bytes: u64) -> io::Result<()> {
        if bytes <= self.ahead().len() as u64 {
            self.taken += bytes as usize;
            return Ok(());
        }
        io::copy(&mut self.take(bytes), &mut io::sink()).map(drop)
    }

    /// Reads on into `buffer[*filled..]`, until that is full or the stream ends.
    pub fn fill(&mut self, buffer: &mut [u8], filled: &mut usize) -> io::Result<()> {
        while *filled < buffer.len() {
            match self.read(&mut buffer[*filled..]) {
                Ok(0) => break,
                Ok(count) => *filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Puts `bytes` before what is left.
    pub fn unread(&mut self, bytes: &[u8]) {
        if let Some(start) = self.taken.checked_sub(bytes.len()) {
            self.ahead[start..self.taken].copy_from_slice(bytes);
            self.taken = start;
        } else {
            self.ahead.splice(..self.taken, bytes.iter().copied());
            self.taken = 0;
        }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ahead().is_empty() {
            return self.reader.read(buffer);
        }
        let count = self.ahead().read(buffer)?;
        self.taken += count;
        Ok(count)
    }
}

impl BufRead for Stream {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1)
    }

    fn consume(&mut self, bytes: usize) {
        self.taken += bytes;
    }
}

/// Gives the refusal of a large window its cure.
struct Zstd<R>(R);

impl<R: Read> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            // The crate passes on only the text of the library's error code.
            if !error.to_string().contains("too much memory") {
                return error;
            }
            let problem = "the file was compressed with a window that is too large for the memory given";
            Defect::new(crate::error::Fault::MEMORY, problem, "raise --memory, or unpack the file first")
                .into()
        })
    }
}

/// Converts to UTF-8, and fails at the first byte that the encoding does not allow.
struct Transcoder {
    reader: BufReader<Stream>,
    decoder: encoding_rs::Decoder,
    /// `OutputFull` until the text has ended or gone wrong.
    state: DecoderResult,
}

impl Read for Transcoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.state == DecoderResult::OutputFull {
            let input = self.reader.fill_buf()?;
            let is_last = input.is_empty();
            let (state, read, written) =
                self.decoder.decode_to_utf8_without_replacement(input, buffer, is_last);
            self.reader.consume(read);
            if is_last || state != DecoderResult::InputEmpty {
                self.state = state;
            }
            if written > 0 {
                return Ok(written);
            }
        }
        if self.state == DecoderResult::InputEmpty {
            return Ok(0);
        }
        let problem = format!("the text is not {}", self.decoder.encoding().name());
        Err(Defect::new("encoding", problem, "name the right one with --encoding, or save the file as UTF-8")
            .into())
    }
}
