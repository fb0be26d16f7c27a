//! Texts that a user saves and edits: a config for a kind of input, and a bank profile.

use std::path::Path;

use crate::budget::Budget;
use crate::document::Form;
use crate::error::Result;
use crate::pipeline::Opener;
use crate::settings::{Format, Resources, Settings};

/// A commented config file for inputs like this one: its dialect, where each field comes from, and what
/// is missing. What `settings` say is kept.
pub fn sample_config(input: impl AsRef<Path>, settings: &Settings) -> Result<String> {
    let (path, today) = (input.as_ref(), jiff::ZonedDateTime::now().date());
    let name = path.display().to_string();
    // Generic XML needs a key, and finding one is what the config is for.
    let form = if settings.format == Format::Xml {
        Form::new(&Settings::default(), today)
    } else {
        Form::new(settings, today)
    }?;
    let opener = Opener {
        form: &form,
        settings,
        budget: Budget::new(&Resources::default())?,
        scratch: std::env::temp_dir(),
        scratch_cap: None,
    };
    let source = opener.open(path, &name)?;
    let (mut found, dialect) = (settings.clone(), source.dialect());
    found.delimiter = dialect.delimiter;
    found.sheet = dialect.sheet.filter(|_| settings.sheet.is_some() || !dialect.other_sheets.is_empty());
    crate::payment::init_text(&found, today, &name, source.columns(), source.sample())
}

/// A built-in profile, or one from a file, as TOML that holds all that it inherits.
pub fn profile_text(name_or_path: &str) -> Result<String> {
    crate::payment::profile_text(name_or_path)
}
