//! The settings in force, and their change while the watcher runs.
//!
//! Jobs read private copies of the profile and the limits, named by their content. So an edit never
//! reaches a job that has begun, and a broken file reaches none.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::folders::Folders;
use super::news::{News, WatchEvent};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::input::Stamp;
use crate::job::Build;
use crate::payment::{is_built_in_profile, profile_text};
use crate::settings::{Format, Resources, Settings};
use crate::storage::{Access, Disk, has_writer, parent};

pub(super) type Load = Box<dyn Fn() -> Result<Config> + Send>;

/// Files that keep changing hold up new jobs for this many quiet times.
const PATIENCE: u32 = 4;
const LIMITS_ENDING: &str = ".limits.csv";

/// All that the settings come from, at one moment.
#[derive(Clone, PartialEq)]
pub(super) struct Sources {
    pub config: Config,
    /// A file's text, with all that it inherits.
    profile: Option<String>,
    limits: Option<Stamp>,
}

impl Sources {
    pub fn look(load: &Load) -> Result<Self> {
        let config = load()?;
        let profile = config.settings.profile.as_deref().filter(|name| !is_built_in_profile(name));
        let profile =
            profile.filter(|_| config.settings.format != Format::Xml).map(profile_text).transpose()?;
        Ok(Self { profile, limits: config.settings.limits.as_deref().and_then(Stamp::of), config })
    }
}

/// Sources that differ from those last judged.
struct Change {
    first_seen: Instant,
    quiet_since: Instant,
}

pub(super) struct LiveSettings<'a> {
    load: Load,
    folders: &'a Folders,
    state_dir: &'a Path,
    resources: Resources,
    pub settings: Settings,
    seen: Result<Sources, String>,
    change: Option<Change>,
}

impl<'a> LiveSettings<'a> {
    pub fn new(load: Load, first: Sources, folders: &'a Folders, state_dir: &'a Path) -> Result<Self> {
        let (resources, settings) = (first.config.resources.clone(), Settings::default());
        let mut live =
            Self { load, folders, state_dir, resources, settings, seen: Ok(first.clone()), change: None };
        live.settings = live.admit(&first)?;
        Ok(live)
    }

    /// Whether new jobs should wait a moment for a change.
    pub fn are_changing(&self, quiet: Duration) -> bool {
        self.change
            .as_ref()
            .is_some_and(|change| change.first_seen.elapsed() < quiet.saturating_mul(PATIENCE))
    }

    /// Takes a change only once it has been quiet: half a file can be a valid one.
    pub fn refresh(&mut self, quiet: Duration, news: &News) {
        let (sources, now) = (Sources::look(&self.load).map_err(|error| error.to_string()), Instant::now());
        let limits = sources.as_ref().ok().and_then(|sources| sources.config.settings.limits.as_deref());
        if sources != self.seen || (self.change.is_some() && limits.and_then(has_writer) == Some(true)) {
            let first_seen = self.change.as_ref().map_or(now, |change| change.first_seen);
            (self.seen, self.change) = (sources, Some(Change { first_seen, quiet_since: now }));
            return;
        }
        if self.change.take_if(|change| change.quiet_since.elapsed() >= quiet).is_none() {
            return;
        }
        let (disk, reason) = (&self.folders.disk, self.folders.desk.join("config.reason.txt"));
        let admitted = sources.and_then(|sources| {
            let settings = self.admit(&sources).map_err(|error| error.to_string())?;
            Ok((settings, sources.config.resources != self.resources))
        });
        match admitted {
            Ok((settings, needs_restart)) => {
                self.settings = settings;
                let _ = disk.remove(&reason);
                news.tell(WatchEvent::Reloaded { needs_restart });
            }
            // The reason may quote a line with an account in it, so it is not for the log.
            Err(why) => {
                let _ = disk.replace(&reason, format!("{why}\n").as_bytes());
                news.tell(WatchEvent::ReloadRefused { reason });
            }
        }
        crate::storage::return_freed_memory();
    }

    /// Checks the settings, and points them at the copies.
    fn admit(&self, Sources { config, profile, limits }: &Sources) -> Result<Settings> {
        let (disk, mut settings) = (&self.folders.disk, config.settings.clone());
        for (is_given, flag, why) in [
            (config.overwrite, "--overwrite", "a document whose name is taken gets a number"),
            (settings.replace.is_some(), "--replace", "use `paysort jobs void`, and send the file again"),
            (
                settings.message_id.is_some() && settings.format != Format::Xml,
                "--message-id",
                "a bank refuses a second document with the same id",
            ),
        ] {
            if is_given {
                return Err(Error::usage(format!("a watcher takes no {flag}: {why}")));
            }
        }
        settings.rejects = settings.rejects.map(|given| self.rejects_pattern(&given)).transpose()?;
        Build::check_settings(&settings)?;

        if let Some(text) = profile {
            // In the state folder, since a job's report and export need it for as long as the job is kept.
            let hash = xxhash_rust::xxh3::xxh3_128(text.as_bytes());
            let copy = self.state_dir.join(format!("profiles/{hash:032x}.toml"));
            disk.create_dirs(parent(&copy))?;
            disk.replace(&copy, text.as_bytes())?;
            settings.profile = Some(copy.to_string_lossy().into());
        }
        if let Some(path) = &settings.limits {
            if limits.is_none() {
                return Err(Error::usage(format!("there is no limits file {}", path.display())));
            }
            let copy = copy_limits(disk, path, &self.folders.desk)?;
            if Stamp::of(path) != *limits {
                return Err(Error::machine(format!("{} changed while it was being read", path.display())));
            }
            settings.limits = Some(copy);
        }
        Ok(settings)
    }

    /// An input's rejects go beside this path, with the input's name before its own.
    fn rejects_pattern(&self, given: &Path) -> Result<PathBuf> {
        let is_folder = given.is_dir() || given.extension().is_none();
        let pattern = if is_folder { given.join("rejects.csv") } else { given.into() };
        self.folders.disk.create_dirs(parent(&pattern))?;
        let dir = parent(&pattern).canonicalize().map_err(|error| Error::io("look at", given, &error))?;
        if dir == self.folders.inbox {
            return Err(Error::usage(
                "--rejects is in the inbox, and would be taken as input: name another folder",
            ));
        }
        Ok(dir.join(pattern.file_name().unwrap_or_default()))
    }

    /// Removes the copies of limits that have been out of force for `age`. Call it when no ticket is open.
    pub fn forget_old_limits(&self, age: Duration) -> Result<()> {
        let Folders { disk, desk, .. } = self.folders;
        let made_at = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let names = disk.list(desk)?.into_iter().filter(|name| name.ends_with(LIMITS_ENDING));
        let mut copies: Vec<_> = names.map(|name| desk.join(name)).collect();
        copies.sort_by_cached_key(|path| made_at(path));
        for [copy, successor] in copies.array_windows() {
            let is_old =
                made_at(successor).and_then(|time| time.elapsed().ok()).is_some_and(|since| since > age);
            if is_old && Some(copy) != self.settings.limits.as_ref() {
                disk.remove(copy)?;
            }
        }
        Ok(())
    }
}

fn copy_limits(disk: &Disk, path: &Path, desk: &Path) -> Result<PathBuf> {
    let (staged, mut hash, mut offset) = (desk.join("limits.new"), xxhash_rust::xxh3::Xxh3::new(), 0);
    let file = disk.open(&staged, Access::Create)?;
    disk.open(path, Access::Read)?.read_pieces(0..disk.len(path)?.unwrap_or(0), |piece| {
        hash.update(piece);
        offset += piece.len() as u64;
        file.write_at(piece, offset - piece.len() as u64)
    })?;
    file.sync()?;
    let copy = desk.join(format!("{:032x}{LIMITS_ENDING}", hash.digest128()));
    disk.rename(&staged, &copy, true)?;
    disk.sync_dir(desk)?;
    Ok(copy)
}
