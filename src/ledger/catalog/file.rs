//! The catalog's one [stored record](crate::storage::Stored), read and written a claim at a time.
//!
//! ```text
//! <crc> paysort-ledger/1 {"claims":[{"job":"...",...},{"job":"...",...}]}\n
//! ```
//!
//! We write it with no spaces and each claim's job first, and JSON escapes every quote within a string.
//! So a search for bytes finds where a claim starts, and a few of its values, without parsing it.

use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crc32fast::Hasher;
use memchr::memmem::{self, Finder};

use crate::error::{Error, Result};
use crate::ledger::Claim;
use crate::storage::{Access, Disk, File, check_format};

const FORMAT: &str = "paysort-ledger/1";
/// The checksum and its space.
const CRC_BYTES: usize = 9;
const OPENING: &str = r#" {"claims":["#;
const CLOSING: &str = "]}";
const CLAIM_START: &[u8] = br#"{"job":""#;
/// Tests cut even one claim into several.
pub(super) const PIECE_BYTES: usize = if cfg!(test) { 200 } else { 256 << 10 };

static NEXT_CLAIM: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#",{"job":""#));
static CLAIMED_AT: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""claimed_at":"#));
static DAYS: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""days":["#));
static MESSAGE_ID: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""id":""#));
static USAGE: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""usage":{"#));

/// The catalog as it was when it was opened: a later one is another file under the same name.
pub(super) struct CatalogFile {
    path: PathBuf,
    backing: Backing,
    /// Where the claims are.
    list: Range<u64>,
    crc: u32,
}

enum Backing {
    /// A small one. On a network file system, an open file goes stale when another host replaces it.
    Held(Vec<u8>),
    Open(File),
}

impl Backing {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        match self {
            Self::Held(bytes) => buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]),
            Self::Open(file) => file.read_at(buffer, offset)?,
        }
        Ok(())
    }
}

fn wrong_checksum(path: &Path) -> Error {
    Error::damage(path, "its checksum is wrong")
}

impl CatalogFile {
    /// Checks all of it, so that nobody acts on a part of a damaged one.
    pub fn open(disk: &Disk, path: &Path) -> Result<Self> {
        let file = disk.open(path, Access::Read)?;
        let len = file.size()?;
        let mut first = vec![0; len.min(PIECE_BYTES as u64) as usize];
        file.read_at(&mut first, 0)?;
        let (stated, rest) = first.split_at_checked(CRC_BYTES).ok_or_else(|| wrong_checksum(path))?;
        let (mut crc, mut last) = (Hasher::new(), [0]);
        file.read_at(&mut last, len - 1)?;
        file.read_pieces(CRC_BYTES as u64..(len - 1).max(CRC_BYTES as u64), |piece| {
            crc.update(piece);
            Ok(())
        })?;
        let crc = crc.finalize();
        if last != *b"\n" || stated != format!("{crc:08x} ").as_bytes() {
            return Err(wrong_checksum(path));
        }
        let format = rest.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        check_format(&String::from_utf8_lossy(format), FORMAT, path)?;
        let claims = rest[FORMAT.len()..].strip_prefix(OPENING.as_bytes()).unwrap_or_default();
        if !claims.starts_with(CLAIM_START) && claims != format!("{CLOSING}\n").as_bytes() {
            return Err(Error::damage(path, "it is not as paysort writes it"));
        }
        let list = (first.len() - claims.len()) as u64..len - CLOSING.len() as u64 - 1;
        let backing = if first.len() as u64 == len { Backing::Held(first) } else { Backing::Open(file) };
        Ok(Self { path: path.into(), backing, list, crc })
    }

    pub fn bytes(&self) -> u64 {
        self.list.end - self.list.start
    }
}

/// Steps through the claims. It checks the checksum again, and fails before the last piece if that is wrong.
pub(super) struct ClaimCursor<'a> {
    file: Option<&'a CatalogFile>,
    buffer: Vec<u8>,
    /// The current claim's place in the buffer, and the start of the next.
    current: Range<usize>,
    next: usize,
    unread: Range<u64>,
    crc: Hasher,
}

impl<'a> ClaimCursor<'a> {
    pub fn new(file: Option<&'a CatalogFile>) -> Self {
        let (mut crc, unread) = (Hasher::new(), file.map_or(0..0, |file| file.list.clone()));
        [FORMAT, OPENING].iter().for_each(|text| crc.update(text.as_bytes()));
        Self { file, buffer: Vec::new(), current: 0..0, next: 0, unread, crc }
    }

    /// `false` behind the last claim.
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            let (start, rest) = (self.next, &self.buffer[self.next..]);
            if let Some(length) = NEXT_CLAIM.find(rest) {
                (self.current, self.next) = (start..start + length, start + length + 1);
                return Ok(true);
            }
            let Some(file) = self.file.filter(|_| !self.unread.is_empty()) else {
                (self.current, self.next) = (start..self.buffer.len(), self.buffer.len());
                return Ok(!self.current.is_empty());
            };
            self.read_on(file)?;
        }
    }

    fn read_on(&mut self, file: &CatalogFile) -> Result<()> {
        let kept = self.buffer.len() - self.next;
        let more = (self.unread.end - self.unread.start).min(PIECE_BYTES as u64);
        self.buffer.copy_within(std::mem::take(&mut self.next).., 0);
        self.buffer.resize(kept + more as usize, 0);
        file.backing.read_at(&mut self.buffer[kept..], self.unread.start)?;
        self.crc.update(&self.buffer[kept..]);
        self.unread.start += more;
        if self.unread.is_empty() {
            self.crc.update(CLOSING.as_bytes());
            if self.crc.clone().finalize() != file.crc {
                return Err(wrong_checksum(&file.path));
            }
        }
        Ok(())
    }

    pub fn current(&self) -> ClaimText<'_> {
        ClaimText(&self.buffer[self.current.clone()])
    }

    pub fn parse(&self) -> Result<Claim> {
        let path = self.file.map_or(Path::new(""), |file| &file.path);
        serde_json::from_slice(self.current().0).map_err(|error| Error::damage(path, error))
    }
}

/// The text of one claim. A `may` is false only where that is sure, and rules a claim out far sooner
/// than parsing would.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ClaimText<'a>(&'a [u8]);

/// The bytes before the next quote.
fn up_to_quote(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(b'"', text).unwrap_or(0)]
}

/// The digits at the start as a number, and what follows the byte behind them.
fn leading_number(text: &[u8]) -> Option<(i64, &[u8])> {
    let digits = text.iter().take(18).take_while(|byte| byte.is_ascii_digit()).count();
    let number = text[..digits].iter().fold(0, |number, digit| 10 * number + i64::from(digit - b'0'));
    Some((number, text.get(digits + 1..).filter(|_| digits > 0)?))
}

impl<'a> ClaimText<'a> {
    /// What follows each key of one name.
    fn values(self, key: &'static Finder) -> impl Iterator<Item = &'a [u8]> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            rest = &rest[key.find(rest)? + key.needle().len()..];
            Some(rest)
        })
    }

    /// A job's id has nothing that JSON escapes.
    pub fn job(self) -> &'a [u8] {
        up_to_quote(self.0.get(CLAIM_START.len()..).unwrap_or_default())
    }

    pub fn may_name_job(self, job: &str) -> bool {
        memmem::find(self.0, job.as_bytes()).is_some()
    }

    pub(super) fn may_be_claimed_before(self, second: i64) -> bool {
        self.values(&CLAIMED_AT).next().and_then(leading_number).is_none_or(|(at, _)| at < second)
    }

    /// Whether an index of it, or its usage, may have one of these days.
    pub fn may_have_days(self, days: &RangeInclusive<i64>) -> bool {
        self.values(&DAYS).any(|text| {
            let span = leading_number(text).and_then(|(first, rest)| Some((first, leading_number(rest)?.0)));
            span.is_none_or(|(first, last)| first <= *days.end() && *days.start() <= last)
        })
    }

    pub fn may_have_message(self, is_wanted: impl Fn(&[u8]) -> bool) -> bool {
        self.values(&MESSAGE_ID).map(up_to_quote).any(|id| id.contains(&b'\\') || is_wanted(id))
    }

    pub fn has_usage(self) -> bool {
        self.values(&USAGE).next().is_some()
    }
}

pub(super) struct CatalogWriter<'a> {
    file: &'a File,
    buffer: Vec<u8>,
    written: u64,
    crc: Hasher,
    separator: &'static [u8],
}

impl<'a> CatalogWriter<'a> {
    pub fn new(file: &'a File) -> Self {
        let buffer = [FORMAT, OPENING].concat().into();
        Self { file, buffer, written: CRC_BYTES as u64, crc: Hasher::new(), separator: b"" }
    }

    pub fn copy(&mut self, ClaimText(text): ClaimText) -> Result<()> {
        if self.buffer.len() + text.len() >= PIECE_BYTES {
            self.flush()?;
        }
        self.buffer.extend_from_slice(std::mem::replace(&mut self.separator, b","));
        self.buffer.extend_from_slice(text);
        Ok(())
    }

    pub fn push(&mut self, claim: &Claim) -> Result<()> {
        self.copy(ClaimText(&serde_json::to_vec(claim).expect("a claim is plain data")))
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_at(&self.buffer, self.written)?;
        self.crc.update(&self.buffer);
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.buffer.extend_from_slice(CLOSING.as_bytes());
        self.crc.update(&self.buffer);
        self.buffer.push(b'\n');
        self.file.write_at(&self.buffer, self.written)?;
        self.file.write_at(format!("{:08x} ", self.crc.finalize()).as_bytes(), 0)
    }
}
