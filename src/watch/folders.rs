//! The watcher's folders, and the names that an input and its results get in them.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::WatchOptions;
use super::ticket::Ticket;
use crate::error::{Error, Result};
use crate::job::{manifest_path, part_path};
use crate::storage::{Disk, Lock, parent};

/// Leaves room for a number and `.summary.json.new` in a name of 255 bytes.
const MOST_STEM_BYTES: usize = 180;

/// All paths are absolute, since tickets hold them.
pub(super) struct Folders {
    pub disk: Disk,
    pub inbox: PathBuf,
    /// Tickets and their inputs. It is in the inbox, so that an input gets there by a rename.
    pub desk: PathBuf,
    pub outbox: PathBuf,
    pub done: PathBuf,
    pub failed: PathBuf,
    /// Held from choosing a free name to taking it.
    filing: Mutex<()>,
    _lock: Lock,
}

/// A file's name, cut where a number can go: `pay` and `.csv.gz`.
pub(super) struct Name {
    stem: String,
    pub ending: String,
}

impl Name {
    pub fn of(name: &OsStr) -> Self {
        let name = name.to_string_lossy();
        let unpacked = [".gz", ".zst"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
        let dot = unpacked.rfind('.').filter(|dot| (2..=6).contains(&(unpacked.len() - dot)));
        let (stem, ending) = name.split_at(dot.unwrap_or(unpacked.len()));
        Self { stem: stem[..stem.floor_char_boundary(MOST_STEM_BYTES)].into(), ending: ending.into() }
    }

    /// The first of `pay`, `pay.2`, `pay.3` and so on that is free.
    pub fn first_free(&self, mut is_free: impl FnMut(&str) -> Result<bool>) -> Result<String> {
        let (mut label, mut number) = (self.stem.clone(), 1);
        while !is_free(&label)? {
            number += 1;
            label = format!("{}.{number}", self.stem);
        }
        Ok(label)
    }
}

/// The names of one input's results.
pub(super) struct Outputs {
    pub document: PathBuf,
    pub rejects: Option<PathBuf>,
}

fn look_at(dir: &Path) -> Result<(PathBuf, std::fs::Metadata)> {
    let found = dir.canonicalize().and_then(|dir| Ok((dir.metadata()?, dir)));
    match found.ok().filter(|(metadata, dir)| metadata.is_dir() && dir.to_str().is_some()) {
        Some((metadata, dir)) => Ok((dir, metadata)),
        None => Err(Error::usage(format!("{} is no folder with a UTF-8 path: name one", dir.display()))),
    }
}

impl Folders {
    /// Makes all but the inbox, and becomes its only watcher.
    pub fn open(options: &WatchOptions) -> Result<Self> {
        let (disk, (inbox, inbox_metadata)) = (Disk::system(), look_at(&options.inbox)?);
        let make = |dir: &Path| {
            disk.create_dirs(dir)?;
            let (dir, metadata) = look_at(dir)?;
            if dir == inbox {
                let why = "what goes there would be taken again";
                return Err(Error::usage(format!("{} is the inbox, and {why}: name another", dir.display())));
            }
            Ok((dir, metadata))
        };
        let outbox = make(&options.outbox)?.0;
        let make_beside = |given: Option<&PathBuf>, name| match make(given.unwrap_or(&inbox.join(name)))? {
            (dir, metadata) if metadata.dev() == inbox_metadata.dev() && dir != outbox => Ok(dir),
            (dir, _) => Err(Error::usage(format!(
                "--{name} {} must be on the inbox's file system, and not be the outbox",
                dir.display()
            ))),
        };
        let done = make_beside(options.done.as_ref(), "done")?;
        let failed = make_beside(options.failed.as_ref(), "failed")?;

        // A ticket says where payments go, so those who merely send files must not be able to write one.
        let (desk, metadata) = make(&inbox.join(".paysort"))?;
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            let cure = "run the watcher as its owner";
            return Err(Error::usage(format!("{} belongs to another user: {cure}", desk.display())));
        }
        let lock = disk.try_lock(&desk.join("lock"))?;
        let _lock =
            lock.ok_or_else(|| Error::machine(format!("another process watches {}", inbox.display())))?;
        Ok(Self { disk, inbox, desk, outbox, done, failed, filing: Mutex::default(), _lock })
    }

    /// Names that no file and no open ticket has. Those in `done` count, since their documents may have left.
    pub fn outputs(
        &self,
        name: &OsStr,
        rejects: Option<&Path>,
        is_promised: impl Fn(&Path) -> bool,
    ) -> Result<Outputs> {
        let name = Name::of(name);
        let outputs = |label: &str| Outputs {
            document: self.outbox.join(format!("{label}.xml")),
            rejects: rejects.map(|pattern| {
                pattern
                    .with_file_name(format!("{label}.{}", pattern.file_name().unwrap_or_default().display()))
            }),
        };
        let label = name.first_free(|label| {
            let Outputs { document, rejects } = outputs(label);
            let filed = self.done.join(format!("{label}{}", name.ending));
            for path in [&filed, &document, &manifest_path(&document), &part_path(&document, 0)] {
                if self.disk.exists(path)? {
                    return Ok(false);
                }
            }
            Ok(!is_promised(&document) && !rejects.map_or(Ok(false), |path| self.disk.exists(&path))?)
        })?;
        Ok(outputs(&label))
    }

    /// Moves a held input into `dir` with a note beside it, and ends its ticket. Gives the note's path.
    ///
    /// `note` gets the input's new path. Its text must hold the ticket's id, by which a run after a crash
    /// knows it for its own.
    pub fn file(
        &self,
        ticket: &Ticket,
        dir: &Path,
        note_ending: &str,
        note: impl FnOnce(&Path) -> String,
    ) -> Result<PathBuf> {
        let (disk, name) = (&self.disk, Name::of(&ticket.name));
        let paths =
            |label: &str| ["", note_ending].map(|more| dir.join(format!("{label}{}{more}", name.ending)));
        let _filing = self.filing.lock();
        disk.create_dirs(dir)?;
        let [input_path, note_path] = paths(&name.first_free(|label| {
            let [input_path, note_path] = paths(label);
            let is_ours = |note: Vec<u8>| memchr::memmem::find(&note, ticket.id.as_bytes()).is_some();
            Ok(!disk.exists(&input_path)? && disk.read(&note_path)?.is_none_or(is_ours))
        })?);
        disk.replace(&note_path, note(&input_path).as_bytes())?;
        self.hand_over(ticket, &input_path)?;
        Ok(note_path)
    }

    /// Ends a ticket whose job has left no trace, so that its input arrives anew.
    pub fn release(&self, ticket: &Ticket) -> Result<()> {
        if !ticket.is_held() {
            return ticket.end(&self.disk);
        }
        let name = Name::of(&ticket.name);
        let path = |label: &str| self.inbox.join(format!("{label}{}", name.ending));
        self.hand_over(ticket, &path(&name.first_free(|label| Ok(!self.disk.exists(&path(label))?))?))
    }

    fn hand_over(&self, ticket: &Ticket, to: &Path) -> Result<()> {
        self.disk.rename(&ticket.input, to, false)?;
        self.disk.sync_dir(parent(to))?;
        self.disk.sync_dir(&self.desk)?;
        ticket.end(&self.disk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_a_name_before_its_kind() {
        let long = "ä".repeat(125);
        for (name, stem, ending) in [
            ("pay.csv", "pay", ".csv"),
            ("pay.2031.03.jsonl.zst", "pay.2031.03", ".jsonl.zst"),
            ("pay", "pay", ""),
            ("pay.gz", "pay", ".gz"),
            ("pay.march-wages", "pay.march-wages", ""),
            (&format!("{long}.csv"), &long[..180], ".csv"),
        ] {
            let cut = Name::of(name.as_ref());
            assert_eq!((&*cut.stem, &*cut.ending), (stem, ending));
        }
    }
}
