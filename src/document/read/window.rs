//! A file's text through a window of fixed size, in UTF-8 and with only the characters that XML allows.

use encoding_rs::{Encoding, UTF_8};
use quick_xml::events::Event;

use crate::error::{Error, Result};
use crate::input::{Stream, read_error};
use crate::payment::Flaw;

const READ_BYTES: usize = 256 << 10;
/// What unpacking a compressed file may take.
const UNPACKING_BYTES: usize = 8 << 20;

pub(super) struct Window {
    pub text: String,
    pub encoding: &'static Encoding,
    /// All that has been read so far, as UTF-8.
    pub bytes: u64,
    /// Nothing follows `text`: the file ends there, or else `flaw` does.
    pub is_last: bool,
    /// What is wrong with the bytes after `text`. It is told once the reader gets there and knows the line.
    pub flaw: Option<Flaw>,
    stream: Stream,
    raw: Vec<u8>,
    /// How much of `raw` is the start of a character that the last read cut.
    carried: usize,
    pub name: String,
}

impl Window {
    pub fn new(name: &str, bytes: Stream) -> Result<Self> {
        let decoded = bytes.decompressed(UNPACKING_BYTES).and_then(|mut stream| {
            let declared = declared_encoding(stream.peek(256)?);
            stream.decoded(declared.unwrap_or(UTF_8))
        });
        let (stream, encoding) = decoded.map_err(|error| read_error(name, error, 1))?;
        let (text, raw, name) = (String::new(), vec![0; READ_BYTES], name.into());
        Ok(Self { text, encoding, bytes: 0, is_last: false, flaw: None, stream, raw, carried: 0, name })
    }

    /// Drops the first `used` bytes of the text, and reads on.
    #[cold]
    pub fn slide(&mut self, used: usize) -> Result<()> {
        self.text.drain(..used);
        let mut filled = self.carried;
        match self.stream.fill(&mut self.raw, &mut filled) {
            Err(error) if error.raw_os_error().is_some() => {
                return Err(Error::io("read", self.name.as_ref(), &error));
            }
            Err(_) => self.flaw = Some(self.undecodable()),
            Ok(()) => {}
        }
        self.is_last = filled < READ_BYTES;
        let mut good = match simdutf8::compat::from_utf8(&self.raw[..filled]) {
            Ok(text) => text,
            Err(error) => {
                if error.error_len().is_some() || self.is_last {
                    self.flaw = Some(self.undecodable());
                }
                simdutf8::basic::from_utf8(&self.raw[..error.valid_up_to()]).unwrap_or_default()
            }
        };
        if let Some((place, flaw)) = forbidden_in(good) {
            good = &good[..place];
            self.flaw = Some(flaw);
        }
        self.text.push_str(good);
        let taken = good.len();
        self.raw.copy_within(taken..filled, 0);
        self.carried = filled - taken;
        self.bytes += taken as u64;
        self.is_last |= self.flaw.is_some();
        Ok(())
    }

    fn undecodable(&self) -> Flaw {
        let problem = format!("the file is damaged here, or is not {}", self.encoding.name());
        Flaw::new("encoding", problem, "have it written again, in UTF-8")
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
