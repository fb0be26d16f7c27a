//! One arrival of a file, from when it is chosen until it is filed.
//!
//! A ticket fixes all that makes the job's key, so a restart finds the same job whatever has become of
//! the config. Its input has a path that no other ticket ever has, so a later file of the same name is
//! another job. And a job that is done is never built again, wherever its document is (`job::once`).
//!
//! ```text
//! <id>.ticket   the record, synced before the job starts
//! <id>.input    first a link to the file in the inbox, so that the job sees any change to it;
//!               then the file itself, renamed over the link before anything can be published
//! ```
//!
//! So a file that is still in the inbox has not been published, and one that has been published is out
//! of its sender's reach. A ticket without an input has been filed.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folders::{Folders, Outputs};
use super::inbox::{Arrival, Content, marker_path};
use crate::error::{Error, Result};
use crate::input::Stamp;
use crate::settings::Settings;
use crate::storage::{Disk, Stored, has_writer, parent};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ticket {
    pub id: String,
    /// In the inbox.
    pub name: OsString,
    pub stamp: Stamp,
    pub content: Content,
    marker: Option<String>,
    /// Its work files count against this lane's share of the disk, also after a restart.
    pub lane: usize,
    /// That lane's memory, which tells whether the lanes are still the same.
    pub lane_bytes: usize,
    pub state_dir: PathBuf,
    pub input: PathBuf,
    pub output: PathBuf,
    pub settings: Settings,
}

impl Stored for Ticket {
    const NAME: &'static str = "paysort-ticket";
    const VERSION: u32 = 1;
}

/// What a new ticket takes from its watcher.
pub(super) struct Terms<'a> {
    pub desk: &'a Path,
    pub state_dir: &'a Path,
    pub marker: Option<&'a str>,
    pub settings: &'a Settings,
    pub lane: usize,
    pub lane_bytes: usize,
}

impl Ticket {
    /// Touches nothing.
    pub fn new(Arrival { name, stamp, content, .. }: Arrival, outputs: Outputs, terms: Terms) -> Self {
        let now = jiff::Timestamp::now().strftime("%Y%m%d%H%M%S");
        let id = format!("{now}{:016x}", RandomState::new().hash_one(()));
        Self {
            input: terms.desk.join(format!("{id}.input")),
            id,
            name,
            stamp,
            content,
            marker: terms.marker.map(String::from),
            lane: terms.lane,
            lane_bytes: terms.lane_bytes,
            state_dir: terms.state_dir.into(),
            output: outputs.document,
            settings: Settings { rejects: outputs.rejects, ..terms.settings.clone() },
        }
    }

    /// The tickets that an earlier run has left open, from the oldest on. Clears away what it left half done.
    pub fn recover(Folders { disk, desk, .. }: &Folders, state_dir: &Path) -> Result<Vec<Self>> {
        let with_ending = |ending| {
            let names = disk.list(desk)?.into_iter().filter(move |name| name.ends_with(ending));
            Ok::<_, Error>(names.map(|name| desk.join(name)))
        };
        // The portable rename goes by this name, and by a second link.
        for path in with_ending(".input.leaving")? {
            if path.metadata().is_ok_and(|file| file.nlink() > 1) {
                disk.remove(&path)?;
            } else {
                disk.rename(&path, &path.with_extension(""), true)?;
            }
        }
        let mut tickets = Vec::new();
        for input in with_ending(".input")? {
            match Self::load(disk, &input.with_extension("ticket")) {
                Ok(Some(ticket)) if ticket.input == input && ticket.state_dir == state_dir => {
                    tickets.push(ticket)
                }
                Ok(Some(ticket)) => {
                    return Err(Error::usage(format!(
                        "work was begun as {} with --state-dir {}: finish it with the folders as they were",
                        ticket.input.display(),
                        ticket.state_dir.display()
                    )));
                }
                Ok(None) if input.is_symlink() => disk.remove(&input)?,
                Err(error) if error.cause() != crate::error::Cause::Damage => return Err(error),
                _ => {
                    return Err(Error::decision(format!(
                        "the ticket of {} is damaged or gone. See in `paysort jobs list` whether it was built, and move it away.",
                        input.display()
                    )));
                }
            }
        }
        for path in with_ending(".ticket")?.chain(with_ending(".new")?) {
            if !tickets.iter().any(|ticket| ticket.path() == path) {
                disk.remove(&path)?;
            }
        }
        Ok(tickets)
    }

    fn path(&self) -> PathBuf {
        self.input.with_extension("ticket")
    }

    /// What logs call the input.
    pub fn file(&self) -> String {
        self.name.to_string_lossy().into()
    }

    /// Makes it durable, unless it is.
    pub fn issue(&self, Folders { disk, inbox, desk, .. }: &Folders) -> Result<()> {
        if disk.exists(&self.path())? {
            return disk.sync_dir(desk);
        }
        if !disk.exists(&self.input)? {
            std::os::unix::fs::symlink(inbox.join(&self.name), &self.input)
                .map_err(|error| Error::io("create the link", &self.input, &error))?;
        }
        self.save(disk, &self.path())
    }

    /// Whether the file has left the inbox.
    pub fn is_held(&self) -> bool {
        self.input.symlink_metadata().is_ok_and(|file| file.is_file())
    }

    /// Whether the input is as it was when it was chosen, with no writer.
    pub fn is_unchanged(&self) -> bool {
        has_writer(&self.input) != Some(true) && Stamp::of(&self.input) == Some(self.stamp)
    }

    /// Takes the file out of the inbox if it is unchanged, and says whether it is. The second look is the
    /// one that counts: from then on, no writer can find the file.
    pub fn take_unchanged(&self, disk: &Disk) -> Result<bool> {
        Ok(self.is_unchanged() && self.take(disk)? && self.is_unchanged())
    }

    /// Takes the file out of the inbox as it is. `false` if there is none.
    pub fn take(&self, disk: &Disk) -> Result<bool> {
        if let Ok(path) = self.input.read_link() {
            if !path.is_file() {
                return Ok(false);
            }
            // The marker goes first, or it could vouch for the next file of this name.
            self.marker.iter().try_for_each(|ending| disk.remove(&marker_path(&path, ending)))?;
            disk.rename(&path, &self.input, true)?;
        }
        // Also for a held file: the run that renamed it may have ended before these.
        let desk = parent(&self.input);
        disk.sync_dir(desk)?;
        disk.sync_dir(parent(desk))?;
        Ok(self.is_held())
    }

    /// Call it when the input has been moved on, or was never held.
    pub fn end(&self, disk: &Disk) -> Result<()> {
        if self.input.is_symlink() {
            disk.remove(&self.input)?;
        }
        disk.remove(&self.path())
    }
}
