//! What makes two runs "the same command", and so the same job.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use jiff::fmt::temporal::Pieces;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::pipeline::Header;
use crate::settings::Settings;
use crate::storage::parent;

/// All paths in it are absolute, so that it can be run again from anywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Command {
    pub inputs: Vec<Origin>,
    pub output: PathBuf,
    pub settings: Settings,
    /// Whether it makes one document at most: see [`super::once`].
    #[serde(default)]
    pub once: bool,
}

/// Where an input came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// As the user gave it.
    pub name: String,
    /// `None` for what can be read only once.
    pub path: Option<PathBuf>,
}

/// The path with its folder resolved. The last part stays, since the file may not exist yet.
pub(crate) fn resolve(path: &Path) -> Result<PathBuf> {
    let resolved = match (parent(path).canonicalize(), path.file_name()) {
        (Ok(folder), Some(name)) => Ok(folder.join(name)),
        _ => std::path::absolute(path),
    };
    let resolved = resolved
        .map_err(|error| Error::usage(format!("cannot use the path \"{}\": {error}", path.display())))?;
    if resolved.to_str().is_none() {
        return Err(Error::usage(format!("the path {} is not UTF-8: rename it", resolved.display())));
    }
    Ok(resolved)
}

/// Those that are not at their defaults, in the order of their names.
pub(super) fn given_settings(settings: &Settings) -> Map<String, Value> {
    let (Value::Object(mut given), defaults) = (json!(settings), json!(Settings::default())) else {
        unreachable!("settings are a struct")
    };
    given.retain(|name, value| defaults[name] != *value);
    given.sort_keys();
    given
}

impl Command {
    pub fn new(inputs: Vec<Origin>, output: &Path, mut settings: Settings) -> Result<Self> {
        if inputs.is_empty() {
            return Err(Error::usage("name at least one input"));
        }
        if [settings.max_payments, settings.max_groups].contains(&Some(0)) {
            return Err(Error::usage("--max-payments and --max-groups must be 1 or more"));
        }
        for path in [&mut settings.rejects, &mut settings.limits].into_iter().flatten() {
            *path = resolve(path)?;
        }
        if let Some(profile) =
            settings.profile.as_mut().filter(|name| !crate::payment::is_built_in_profile(name))
            && Path::new(profile).exists()
        {
            *profile = resolve(Path::new(profile))?.to_string_lossy().into();
        }
        let command = Self { inputs, output: resolve(output)?, settings, once: false };

        let read = command.inputs.iter().filter_map(|input| input.path.as_ref());
        let mut seen = std::collections::HashSet::new();
        for path in
            read.chain([&command.output]).chain(&command.settings.rejects).chain(&command.settings.limits)
        {
            if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                return Err(Error::usage(format!(
                    "{} is named twice: each input and output must be another file",
                    path.display()
                )));
            }
        }
        Ok(command)
    }

    /// Where it stages and publishes files.
    pub fn output_folders(&self) -> impl Iterator<Item = &Path> {
        [&self.output].into_iter().chain(&self.settings.rejects).map(|path| parent(path))
    }

    /// Names the job's lock and work folder, and ends its id.
    pub fn key(&self, state_dir: &Path) -> String {
        // Settings at their defaults are left out, so that a release that adds one finds the old jobs.
        let settings = given_settings(&self.settings);
        let inputs: Vec<_> = self.inputs.iter().map(|input| &input.path).collect();
        let identity = json!([state_dir.to_string_lossy(), inputs, self.output, settings]).to_string();
        format!("{:012x}", xxhash_rust::xxh3::xxh3_64(identity.as_bytes()) >> 16)
    }

    /// The header of a job that starts now.
    pub fn header(&self) -> Result<Header> {
        let now = ZonedDateTime::now();
        let unique =
            || format!("PS{}{:012X}", now.strftime("%Y%m%d%H%M%S"), RandomState::new().hash_one(()) >> 16);
        let created_at = match &self.settings.created_at {
            Some(given) => schema_time(given)?,
            None => now.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string(),
        };
        Ok(Header { message_id: self.settings.message_id.clone().unwrap_or_else(unique), created_at })
    }
}

/// RFC 3339 allows a space and lower case, and the schemas do not.
fn schema_time(given: &str) -> Result<String> {
    let pieces = Pieces::parse(given).ok().filter(|pieces| {
        let offset = pieces.to_numeric_offset().map(|offset| offset.seconds());
        given.parse::<Timestamp>().is_ok()
            && pieces.date().year() > 0
            && pieces.time_zone_annotation().is_none()
            && offset.is_some_and(|seconds| seconds.abs() <= 14 * 3600 && seconds % 60 == 0)
    });
    pieces.map(|pieces| pieces.to_string()).ok_or_else(|| {
        Error::usage(format!(
            "--created-at {given} is no time with an offset: write it like 2031-03-03T08:00:00Z"
        ))
    })
}

impl Header {
    /// The date where the document was made, which need not be the date in UTC.
    pub(crate) fn today(&self) -> Result<Date> {
        let pieces = Pieces::parse(&self.created_at);
        pieces
            .map(|pieces| pieces.date())
            .map_err(|error| Error::usage(format!("the time of creation: {error}")))
    }
}
