//! The parts of a zip archive, each checked against its size and checksum.

use std::cell::Cell;
use std::io::{self, BufReader, Read};
use std::ops::Range;

use rawzip::{CompressionMethod, ZipArchive, ZipLocator};

use crate::error::Result;
use crate::input::Defect;
use crate::input::file::InputFile;
use crate::input::foreign;
use crate::input::stream::{BUFFER_BYTES, Stream};

/// The XML of real sheets shrinks to between a fifth and a fiftieth.
const MAX_RATIO: u64 = 200;
/// So much may be unpacked at any ratio.
const HARMLESS_BYTES: u64 = 16 << 20;
const MAX_PARTS: usize = 20_000;

pub(in crate::input) fn is_zip(file: &InputFile) -> Result<bool> {
    let mut start = Vec::new();
    file.range(0..4).read_to_end(&mut start).map_err(|error| file.error(error, 1))?;
    Ok(start == b"PK\x03\x04")
}

pub(super) struct Package {
    archive: ZipArchive<InputFile>,
    /// What the parts not yet found may unpack to. Parts can overlap, so one limit for each is not enough.
    allowance: Cell<u64>,
}

/// Where a part lies in its file.
#[derive(Clone)]
pub(super) struct Part {
    file: InputFile,
    range: Range<u64>,
    is_deflated: bool,
    bytes: u64,
    checksum: u32,
}

impl Package {
    pub fn open(file: &InputFile) -> io::Result<Self> {
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let archive = ZipLocator::new().locate_in_reader(file.clone(), &mut buffer, file.length());
        let allowance = Cell::new(HARMLESS_BYTES.max(file.length().saturating_mul(MAX_RATIO)));
        Ok(Self { archive: archive.map_err(|(_, error)| from_zip(error))?, allowance })
    }

    /// Part names ignore letter case, and some writers put `\` in them.
    pub fn find(&self, name: &str) -> io::Result<Option<Part>> {
        let fold = |byte: &u8| if *byte == b'\\' { b'/' } else { byte.to_ascii_lowercase() };
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let mut entries = self.archive.entries(&mut buffer);
        for _ in 0..=MAX_PARTS {
            let Some(entry) = entries.next_entry().map_err(from_zip)? else { return Ok(None) };
            if !entry.file_path().as_bytes().iter().map(fold).eq(name.as_bytes().iter().map(fold)) {
                continue;
            }
            let is_deflated = entry.compression_method() == CompressionMethod::DEFLATE;
            if entry.flags().is_encrypted()
                || !(is_deflated || entry.compression_method() == CompressionMethod::STORE)
            {
                return Err(foreign::named("encrypted, or packed in an unusual way", foreign::SAVE_AS).into());
            }
            let (start, end) =
                self.archive.get_entry(entry.wayfinder()).map_err(from_zip)?.compressed_data_range();
            let (file, bytes) = (self.archive.get_ref().clone(), entry.uncompressed_size_hint());
            self.allowance.set(self.allowance.get().checked_sub(bytes).ok_or_else(|| {
                let problem =
                    format!("the file unpacks to more than {MAX_RATIO} times its size, like a zip bomb");
                Defect::new("file_size", problem, "if you trust it, save the sheet as CSV")
            })?);
            return Ok(Some(Part {
                file,
                range: start..end.max(start),
                is_deflated,
                bytes,
                checksum: entry.crc32(),
            }));
        }
        Err(foreign::named(&format!("an archive of more than {MAX_PARTS} files"), foreign::UNPACK).into())
    }

    /// A part that another part names.
    pub fn part(&self, name: &str) -> io::Result<Part> {
        self.find(name)?.ok_or_else(|| Defect::damaged(format_args!("{name} is missing")).into())
    }
}

impl Part {
    pub fn open(&self) -> Stream {
        let packed = self.file.range(self.range.clone());
        let reader: Box<dyn Read + Send> = if self.is_deflated {
            Box::new(flate2::bufread::DeflateDecoder::new(BufReader::with_capacity(BUFFER_BYTES, packed)))
        } else {
            Box::new(packed)
        };
        Stream::new(Checked {
            reader,
            hasher: crc32fast::Hasher::new(),
            left: self.bytes,
            checksum: self.checksum,
        })
    }
}

/// Fails at the end of a part that is not what the archive says, or as soon as it is longer.
struct Checked {
    reader: Box<dyn Read + Send>,
    hasher: crc32fast::Hasher,
    left: u64,
    checksum: u32,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        self.left =
            self.left.checked_sub(count as u64).ok_or_else(|| Defect::damaged("a part is too long"))?;
        if count == 0
            && !buffer.is_empty()
            && (self.left > 0 || self.hasher.clone().finalize() != self.checksum)
        {
            return Err(Defect::damaged("a part fails its checksum").into());
        }
        Ok(count)
    }
}

fn from_zip(error: rawzip::Error) -> io::Error {
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) => error,
        other => Defect::damaged(other).into(),
    }
}
