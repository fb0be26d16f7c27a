//! Which files of the inbox are whole.
//!
//! It is scanned on a timer. Notifications fail on network file systems, and none says that a file is whole.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::WatchOptions;
use super::news::{News, WatchEvent};
use crate::error::{Error, Result};
use crate::input::Stamp;
use crate::storage::has_writer;

/// Further files are noticed as these leave, so that a flood takes no memory.
const MOST_NOTICED: usize = 4000;
/// What programs call a file until it is whole.
const UNFINISHED: [&str; 5] = [".part", ".tmp", ".partial", ".filepart", ".crdownload"];
/// About how much larger the rows of a compressed file are.
const EXPANSION: u64 = 8;

/// What a file's first bytes say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    Text,
    /// A workbook, gzip or zstd.
    Packed,
    /// The only XML that paysort takes in is a bank's status report.
    Report,
}

impl Content {
    /// A file that cannot be read is text, so that its job finds the error and words it.
    fn of(path: &Path) -> Self {
        let mut head = [0; 64];
        let read = fs::File::open(path).and_then(|mut file| std::io::Read::read(&mut file, &mut head));
        let head = &head[..read.unwrap_or(0)];
        if crate::input::is_packed(head) {
            Self::Packed
        } else if encoding_rs::UTF_8.decode(head).0.trim_start().starts_with('<') {
            Self::Report
        } else {
            Self::Text
        }
    }
}

/// A file that has been quiet.
#[derive(Clone, Debug)]
pub(super) struct Arrival {
    pub name: OsString,
    pub stamp: Stamp,
    pub content: Content,
    /// About how many bytes of text it is.
    pub weight: u64,
}

struct Sighting {
    stamp: Stamp,
    since: Instant,
    /// Once it has been quiet.
    arrival: Option<Arrival>,
    has_writer: bool,
}

pub(super) struct Inbox<'a> {
    dir: &'a Path,
    quiet: Duration,
    marker: Option<&'a str>,
    news: &'a News,
    sightings: HashMap<OsString, Sighting>,
    /// Files of the last scan that lack their marker.
    unmarked: usize,
    has_warned: bool,
}

/// The marker of the file at `path`.
pub(super) fn marker_path(path: &Path, ending: &str) -> PathBuf {
    let mut marker = path.as_os_str().to_owned();
    marker.push(ending);
    marker.into()
}

/// `~$` starts the lock file of a workbook that is open in Excel.
fn is_left_alone(name: &OsStr, marker: Option<&str>) -> bool {
    let name = name.to_string_lossy();
    name.starts_with('.')
        || name.starts_with("~$")
        || marker.is_some_and(|marker| name.ends_with(marker))
        || UNFINISHED.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending))
}

impl<'a> Inbox<'a> {
    pub fn new(dir: &'a Path, options: &'a WatchOptions, news: &'a News) -> Self {
        let (quiet, marker) = (options.quiet, options.marker.as_deref());
        Self { dir, quiet, marker, news, sightings: HashMap::new(), unmarked: 0, has_warned: false }
    }

    /// Looks at every plain file that has no ticket.
    pub fn scan(&mut self, has_ticket: impl Fn(&OsStr) -> bool) -> Result<()> {
        let failed = |error| Error::io("list", self.dir, &error);
        let mut earlier = std::mem::take(&mut self.sightings);
        self.unmarked = 0;
        // One time for the whole scan, so that its files are ordered by age and not by the listing.
        let now = Instant::now();
        for entry in fs::read_dir(self.dir).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let name = entry.file_name();
            let is_one_too_many =
                earlier.len() + self.sightings.len() >= MOST_NOTICED && !earlier.contains_key(&name);
            if is_one_too_many || is_left_alone(&name, self.marker) || has_ticket(&name) {
                continue;
            }
            let Some(file) = entry.metadata().ok().filter(Metadata::is_file) else { continue };
            if self.marker.is_some_and(|ending| !marker_path(&entry.path(), ending).exists()) {
                self.unmarked += 1;
                continue;
            }
            let stamp = Stamp::new(&file);
            let mut sighting = earlier.remove(&name).filter(|seen| seen.stamp == stamp).unwrap_or(Sighting {
                stamp,
                since: now,
                arrival: None,
                has_writer: false,
            });
            if sighting.arrival.is_none() && sighting.since.elapsed() >= self.quiet {
                self.inspect(&name, &mut sighting);
            }
            self.sightings.insert(name, sighting);
        }
        Ok(())
    }

    fn inspect(&mut self, name: &OsStr, sighting: &mut Sighting) {
        let (path, file) = (self.dir.join(name), || name.to_string_lossy().into_owned());
        match has_writer(&path) {
            Some(true) => {
                if !std::mem::replace(&mut sighting.has_writer, true) {
                    self.news.tell(WatchEvent::HeldOpen { file: file() });
                }
                return;
            }
            None if self.marker.is_none() && !std::mem::replace(&mut self.has_warned, true) => {
                self.news.tell(WatchEvent::WritersUnknown { file: file() });
            }
            _ => sighting.has_writer = false,
        }
        let (stamp, content) = (sighting.stamp, Content::of(&path));
        let weight = stamp.bytes.saturating_mul(if content == Content::Packed { EXPANSION } else { 1 });
        sighting.arrival = Some(Arrival { name: name.into(), stamp, content, weight });
    }

    /// Of the arrivals that `fit`, the one that has waited longest.
    pub fn next(&mut self, fit: impl Fn(&Arrival) -> bool) -> Option<Arrival> {
        let fitting = self.sightings.iter().filter(|(_, seen)| seen.arrival.as_ref().is_some_and(&fit));
        let name = fitting.min_by_key(|&(name, seen)| (seen.since, seen.stamp.modified, name))?.0.clone();
        self.sightings.remove(&name)?.arrival
    }

    /// Puts a file back in the queue, with a weight that it was found to have.
    pub fn put_back(&mut self, arrival: Arrival) {
        let (name, stamp, arrival) = (arrival.name.clone(), arrival.stamp, Some(arrival));
        self.sightings.insert(name, Sighting { stamp, since: Instant::now(), arrival, has_writer: false });
    }

    /// Files that only time or a free lane keeps from being taken.
    pub fn coming(&self) -> usize {
        self.sightings.values().filter(|seen| seen.arrival.is_some() || !seen.has_writer).count()
    }

    /// All files that are there and not taken.
    pub fn waiting(&self) -> usize {
        self.sightings.len() + self.unmarked
    }
}
