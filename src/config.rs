//! The TOML file of `--config`: the flags of `build`, as keys.

use std::path::Path;

use toml::{Table, Value};

use crate::error::{Error, Result};
use crate::settings::{Resources, Settings};

const RESOURCE_KEYS: [&str; 5] = ["memory", "disk", "threads", "state_dir", "work_dir"];
const PATH_KEYS: [&str; 5] = ["rejects", "limits", "state_dir", "work_dir", "profile"];

/// What a config file holds.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// What to make.
    pub settings: Settings,
    /// What to make it with.
    pub resources: Resources,
    /// Whether to replace a file at the output's name.
    pub overwrite: bool,
    /// Whether the command prints its result as JSON.
    pub json: bool,
}

impl Config {
    /// Reads a file whose keys are the flags' names. A relative path in it starts at the file's folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let wrong = |error: &dyn std::fmt::Display| {
            Error::usage(format!("the config {}: {}", path.display(), error.to_string().trim_end()))
        };
        let text = std::fs::read_to_string(path).map_err(|error| wrong(&error))?;
        Self::parse(&text, path.parent().unwrap_or(path)).map_err(|error| wrong(&error))
    }

    fn parse(text: &str, folder: &Path) -> Result<Self, toml::de::Error> {
        let (mut settings, mut resources) = (Table::new(), Table::new());
        for (key, mut value) in text.parse::<Table>()? {
            let key = key.replace('-', "_");
            match (key.as_str(), &mut value) {
                ("map" | "set" | "default", Value::Table(fields)) => {
                    fields.iter_mut().for_each(|(_, value)| make_text(value))
                }
                ("created_at" | "message_id" | "initiator_id" | "sheet", value) => make_text(value),
                ("delimiter", Value::String(text)) if matches!(&**text, "tab" | "\\t") => *text = "\t".into(),
                ("format", Value::String(name)) => name.make_ascii_lowercase(),
                ("group_by", Value::String(list)) => {
                    value = list.split(',').map(str::trim).collect::<Vec<_>>().into()
                }
                (key, Value::String(path))
                    if PATH_KEYS.contains(&key)
                        && !(key == "profile" && crate::payment::is_built_in_profile(path)) =>
                {
                    *path = folder.join(&*path).to_string_lossy().into();
                }
                _ => {}
            }
            let table = if RESOURCE_KEYS.contains(&key.as_str()) { &mut resources } else { &mut settings };
            table.insert(key, value);
        }
        let mut switch = |key| settings.remove(key).map_or(Ok(false), Value::try_into);
        let (overwrite, json) = (switch("overwrite")?, switch("json")?);
        Ok(Self { settings: settings.try_into()?, resources: resources.try_into()?, overwrite, json })
    }
}

/// Dates, whole numbers and truth values need no quotes. A float stays an error: money is never one.
fn make_text(value: &mut Value) {
    if matches!(value, Value::Datetime(_) | Value::Integer(_) | Value::Boolean(_)) {
        *value = Value::String(value.to_string());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ByteSize, Format};

    #[test]
    fn takes_keys_as_people_write_them() {
        let text = "format = 'xml'\ngroup-by = 'a, b'\nmemory = '64MiB'\nrejects = 'bad.csv'\nprofile = 'dk'\noverwrite = true\n\
                    created_at = 2031-03-03T08:00:00Z\n[set]\nexecution_date = 2031-03-10\nbatch_booking = false";
        let Config { settings, resources, overwrite, .. } = Config::parse(text, Path::new("jobs")).unwrap();
        assert_eq!(
            (settings.format, settings.group_by, overwrite),
            (Format::Xml, vec!["a".into(), "b".into()], true)
        );
        assert_eq!(
            (resources.memory, settings.rejects),
            (Some(ByteSize(64 << 20)), Some("jobs/bad.csv".into()))
        );
        assert_eq!(
            (settings.profile.unwrap(), settings.created_at.unwrap()),
            ("dk".into(), "2031-03-03T08:00:00Z".into())
        );
        assert_eq!(
            (&*settings.set["execution_date"], &*settings.set["batch_booking"]),
            ("2031-03-10", "false")
        );
    }

    #[test]
    fn takes_values_as_their_flags_do() {
        let text = "delimiter = 'tab'\nformat = 'PAIN.008.001.02'\nsheet = 2031";
        let Settings { delimiter, format, sheet, .. } = Config::parse(text, Path::new("")).unwrap().settings;
        assert_eq!((delimiter, format, sheet.as_deref()), (Some('\t'), Format::Debit02, Some("2031")));
    }

    #[test]
    fn refuses_unknown_keys_and_floats() {
        assert!(Config::parse("memroy = '1G'", Path::new("")).unwrap_err().to_string().contains("memroy"));
        assert!(Config::parse("[set]\namount = 12.30", Path::new("")).is_err());
    }
}
