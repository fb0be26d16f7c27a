//! A file's text through a window of fixed size, in UTF-8 and with only the characters that XML allows.

use encoding_rs::{Encoding, UTF_8};
use memmap2::MmapMut;
use quick_xml::events::Event;

use super::walker::AHEAD_BYTES;
use crate::error::{Error, Flaw, Result};
use crate::input::{Stream, read_error};
use crate::parallel::Refiller;
use crate::storage::large_buffer;

const READ_BYTES: usize = 256 << 10;
/// AMD's processors copy several times slower to a place in a page that is just after that of the source.
/// Files and texts start near the start of a page, so the buffer between them starts in the middle of one.
const SKEW_BYTES: usize = 2048;
/// What unpacking a compressed file may take.
const UNPACKING_BYTES: usize = 8 << 20;

/// A stretch of the text. It starts with the last [`AHEAD_BYTES`] of the one before.
#[derive(Default)]
pub(super) struct Window {
    pub text: String,
    /// Where it ends in the text of the whole file.
    pub end: u64,
    /// Nothing follows `text`: the file ends there, or else `flaw` does.
    pub is_last: bool,
    /// What is wrong with the bytes after `text`. It is told once the reader gets there and knows the line.
    pub flaw: Option<Flaw>,
}

struct Decoder {
    name: String,
    stream: Stream,
    encoding: &'static Encoding,
    /// Bytes are read to [`SKEW_BYTES`] into it.
    buffer: MmapMut,
    /// How many bytes of a character the last read has cut off.
    carried: usize,
    /// What the next window starts with, and where that ends.
    overlap: String,
    end: u64,
}

/// How a file's bytes hold its text.
#[derive(Clone, Copy)]
pub(crate) struct Packing {
    pub encoding: &'static Encoding,
    /// The memory that it may take to unpack them.
    pub unpacking_bytes: usize,
}

/// What fills a window with one stretch after another.
pub(super) fn windows(name: &str, bytes: Stream) -> Result<(Refiller<Window>, Packing)> {
    let decoded = bytes.decompressed(UNPACKING_BYTES).and_then(|mut stream| {
        let declared = declared_encoding(stream.peek(256)?);
        stream.decoded(declared.unwrap_or(UTF_8))
    });
    let (stream, encoding) = decoded.map_err(|error| read_error(name, error, 1))?;
    let (name, buffer, overlap) = (name.into(), large_buffer(SKEW_BYTES + READ_BYTES, false)?, String::new());
    let packing =
        Packing { encoding, unpacking_bytes: if stream.compression.is_some() { UNPACKING_BYTES } else { 0 } };
    let mut decoder = Decoder { name, stream, encoding, buffer, carried: 0, overlap, end: 0 };
    Ok((Refiller::new(move |window| decoder.fill(window).map(|()| !window.is_last)), packing))
}

impl Decoder {
    fn fill(&mut self, window: &mut Window) -> Result<()> {
        let (raw, mut filled, mut flaw) = (&mut self.buffer[SKEW_BYTES..], self.carried, None);
        let undecodable = || {
            let problem = format!("the file is damaged here, or is not {}", self.encoding.name());
            Flaw::new("encoding", problem, "have it written again, in UTF-8")
        };
        match self.stream.fill(raw, &mut filled) {
            Err(error) if error.raw_os_error().is_some() => {
                return Err(Error::io("read", self.name.as_ref(), &error));
            }
            Err(_) => flaw = Some(undecodable()),
            Ok(()) => {}
        }
        let is_last = filled < READ_BYTES;
        let mut good = match simdutf8::compat::from_utf8(&raw[..filled]) {
            Ok(text) => text,
            Err(error) => {
                if error.error_len().is_some() || is_last {
                    flaw = Some(undecodable());
                }
                simdutf8::basic::from_utf8(&raw[..error.valid_up_to()]).unwrap_or_default()
            }
        };
        if let Some((place, forbidden)) = forbidden_in(good) {
            (good, flaw) = (&good[..place], Some(forbidden));
        }
        let text = &mut window.text;
        text.clear();
        text.reserve_exact(self.overlap.len() + good.len());
        text.extend([&self.overlap, good]);
        text[text.floor_char_boundary(text.len().saturating_sub(AHEAD_BYTES))..]
            .clone_into(&mut self.overlap);
        let taken = good.len();
        raw.copy_within(taken..filled, 0);
        (self.carried, self.end) = (filled - taken, self.end + taken as u64);
        (window.end, window.is_last, window.flaw) = (self.end, is_last || flaw.is_some(), flaw);
        Ok(())
    }
}

/// The encoding in the XML declaration, if this is one in which the declaration could be read.
fn declared_encoding(start: &[u8]) -> Option<&'static Encoding> {
    let Ok(Event::Decl(declaration)) = quick_xml::Reader::from_reader(start).read_event() else {
        return None;
    };
    Encoding::for_label(declaration.encoding()?.ok()?.as_bytes()).filter(|found| found.is_ascii_compatible())
}

fn is_xml_char(c: char) -> bool {
    !matches!(c, '\0'..='\x08' | '\x0B' | '\x0C' | '\x0E'..='\x1F' | '\u{FFFE}' | '\u{FFFF}')
}

/// The place and the flaw of the first character that XML cannot hold.
pub(in crate::document) fn forbidden_in(text: &str) -> Option<(usize, Flaw)> {
    // With no branch and no early exit, this compiles to vector code. 0xEF starts U+FFFE and U+FFFF.
    let is_suspect = |b: u8| (b < b' ') & (b != b'\t') & (b != b'\n') & (b != b'\r') | (b == 0xEF);
    if !text.bytes().fold(false, |any, byte| any | is_suspect(byte)) {
        return None;
    }
    let (place, c) = text.char_indices().find(|&(_, c)| !is_xml_char(c))?;
    Some((
        place,
        Flaw::new("xml", format!("XML cannot hold the character U+{:04X}", u32::from(c)), "take it out"),
    ))
}
