//! A text file, which is read more than once: for its layout, for its sample and for its rows.

use encoding_rs::{Encoding, UTF_8};

use super::Compression;
use super::file::InputFile;
use super::stream::Stream;
use super::{Opening, lines};
use crate::error::{Error, Result};
use crate::settings::Settings;

/// The header of a text file ends within this many bytes.
const HEAD_BYTES: usize = 256 << 10;

pub(super) struct Text {
    file: InputFile,
    encoding: &'static Encoding,
    memory: usize,
    pub compression: Option<Compression>,
}

impl Text {
    /// Also gives its first whole lines, or the start of a first line that is longer.
    pub fn open(file: &InputFile, opening: &Opening<'_>) -> Result<(Self, Vec<u8>)> {
        let opened = Stream::text(file, named_encoding(opening.settings)?, opening.memory);
        let (mut stream, encoding) = opened.map_err(|error| file.error(error, 1))?;
        let mut head = match stream.peek(HEAD_BYTES) {
            Ok(head) => head.to_vec(),
            Err(error) => return Err(file.error(error, 1 + lines::count(stream.ahead()))),
        };
        if head.len() < HEAD_BYTES {
            if !head.ends_with(b"\n") {
                head.push(b'\n');
            }
        } else if let Some(end) = memchr::memrchr2(b'\n', b'\r', &head[..head.len() - 1]) {
            head.truncate(lines::after_break(&head, end));
        }
        Ok((
            Self { file: file.clone(), encoding, memory: opening.memory, compression: stream.compression },
            head,
        ))
    }

    /// The name of its encoding, unless that is UTF-8.
    pub fn encoding(&self) -> Option<&'static str> {
        (self.encoding != UTF_8).then(|| self.encoding.name())
    }

    /// Its UTF-8 from `offset` on.
    pub fn from(&self, offset: u64) -> Result<Stream> {
        let opened = Stream::text(&self.file, self.encoding, self.memory);
        let skipped = opened.and_then(|(mut stream, _)| stream.skip(offset).map(|()| stream));
        skipped.map_err(|error| self.file.error(error, 1))
    }
}

pub(crate) fn named_encoding(settings: &Settings) -> Result<&'static Encoding> {
    let Some(label) = &settings.encoding else { return Ok(UTF_8) };
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        let known = "utf-8, utf-16le, windows-1252, windows-1250, iso-8859-15 or macintosh";
        Error::usage(format!("--encoding {label} is not known; use a name such as {known}"))
    })
}
