//! The flags of `build`, and how they go over a config file.

use std::path::PathBuf;

use clap::Args;
use paysort::{ByteSize, Config, Format, Repeats, Resources, Result};

use super::Common;

// No flag has a default here: it would beat the config file.
#[derive(Args, Clone)]
pub(super) struct JobFlags {
    /// A TOML file with any of these flags as keys; `paysort init` writes one
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// pain.001.001.09 (the default) or .03 for transfers, pain.008.001.08 or .02 for direct debits, or xml
    #[arg(long, help_heading = "The document")]
    format: Option<Format>,
    /// A bank's rules: sepa (the default), dk, swiss, iso, or a TOML file
    #[arg(long, value_name = "NAME|FILE", help_heading = "The document")]
    profile: Option<String>,
    /// The key of xml; for payments, more columns after the key that the standard needs
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "The document")]
    group_by: Vec<String>,
    /// The document's id [default: a unique one]
    #[arg(long, value_name = "ID", help_heading = "The document")]
    message_id: Option<String>,
    /// The time of creation in RFC 3339, which is also "today" for date rules [default: now]
    #[arg(long, value_name = "TIME", help_heading = "The document")]
    created_at: Option<String>,
    /// The initiating party [default: the first ordering party]
    #[arg(long, value_name = "NAME", help_heading = "The document")]
    initiator: Option<String>,
    /// The initiating party's id, for banks that want one
    #[arg(long, value_name = "ID", help_heading = "The document")]
    initiator_id: Option<String>,
    /// Replace a file at the output's name
    #[arg(long, help_heading = "The document")]
    overwrite: bool,

    /// The column that a field comes from, as in amount=Betrag
    #[arg(long, value_name = "FIELD=COLUMN", value_parser = pair, help_heading = "The input")]
    map: Vec<(String, String)>,
    /// One value for a field that has no column; a date may be `next`, the next day that the bank takes
    #[arg(long, value_name = "FIELD=VALUE", value_parser = pair, help_heading = "The input")]
    set: Vec<(String, String)>,
    /// The value of a column's empty cells
    #[arg(long, value_name = "FIELD=VALUE", value_parser = pair, help_heading = "The input")]
    default: Vec<(String, String)>,
    /// The encoding of text that is not UTF-8 and has no byte order mark, such as windows-1252
    #[arg(long, value_name = "LABEL", help_heading = "The input")]
    encoding: Option<String>,
    /// The character between cells, or `tab`
    #[arg(long, value_name = "C", value_parser = character, help_heading = "The input")]
    delimiter: Option<char>,
    /// The decimal mark of amounts: . or ,
    #[arg(long, value_name = "C", help_heading = "The input")]
    decimal: Option<char>,
    /// How dates are written, such as %d/%m/%Y
    #[arg(long, value_name = "F", help_heading = "The input")]
    date_format: Option<String>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME", help_heading = "The input")]
    sheet: Option<String>,

    /// Of rows with one payment id, keep the one with the greatest time or number in this column
    #[arg(long, value_name = "COLUMN", help_heading = "Which rows are paid")]
    keep_latest: Option<String>,
    /// Put bad rows in this file and build the rest
    #[arg(long, value_name = "FILE", help_heading = "Which rows are paid")]
    rejects: Option<PathBuf>,
    /// A CSV file of amount, count and funding limits
    #[arg(long, value_name = "FILE", help_heading = "Which rows are paid")]
    limits: Option<PathBuf>,
    /// This corrects a job whose document was never sent: void that job, and take its document's place
    #[arg(long, value_name = "JOB", help_heading = "Which rows are paid")]
    replace: Option<String>,
    /// Leave out the payments that earlier jobs hold
    #[arg(long, conflicts_with = "allow_repeats", help_heading = "Which rows are paid")]
    skip_repeats: bool,
    /// Pay again what earlier jobs hold: it is meant
    #[arg(long, help_heading = "Which rows are paid")]
    allow_repeats: bool,
    /// Payments whose dates are further apart than this are never the same [default: 5]
    #[arg(long, value_name = "N", help_heading = "Which rows are paid")]
    repeat_days: Option<u16>,

    /// The most payments in one document
    #[arg(long, value_name = "N", help_heading = SPLITTING)]
    max_payments: Option<u64>,
    /// The most groups in one document
    #[arg(long, value_name = "N", help_heading = SPLITTING)]
    max_groups: Option<u64>,
    /// The largest size of one document
    #[arg(long, value_name = "SIZE", help_heading = SPLITTING)]
    max_bytes: Option<ByteSize>,
    /// A document of its own for each value of this field or column
    #[arg(long, value_name = "FIELD", help_heading = SPLITTING)]
    split_by: Option<String>,

    #[command(flatten)]
    resources: ResourceFlags,
}

const SPLITTING: &str = "Splitting into OUT-0001.xml, OUT-0002.xml, ... and OUT.manifest.json";

#[derive(Args, Clone)]
#[command(next_help_heading = "Resources")]
pub(super) struct ResourceFlags {
    /// Peak memory of the whole process; 32MiB or more [default: 256MiB]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// The most bytes of work files at one time; less disk costs more passes [default: no cap]
    #[arg(long, value_name = "SIZE")]
    disk: Option<ByteSize>,
    /// The most threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Where work files go [default: inside the state folder]
    #[arg(long, value_name = "DIR")]
    work_dir: Option<PathBuf>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (field, value) = text.split_once('=').ok_or("write it as FIELD=VALUE")?;
    Ok((field.trim().into(), value.into()))
}

fn character(text: &str) -> Result<char, &'static str> {
    if matches!(text, "tab" | "\\t") {
        Ok('\t')
    } else {
        text.parse().map_err(|_| "give one character, or tab")
    }
}

/// Sets each field of `$into` for which `$flags` has a value.
macro_rules! overlay {
    ($flags:expr, $into:expr, $($field:ident),+) => {
        $($into.$field = $flags.$field.or($into.$field.take());)+
    };
}

impl ResourceFlags {
    pub fn over(self, mut resources: Resources) -> Resources {
        overlay!(self, resources, memory, disk, threads, work_dir);
        resources
    }
}

impl JobFlags {
    /// The config file with these flags over it.
    pub fn config(self, common: &Common) -> Result<Config> {
        let mut config = self.config.map(Config::load).transpose()?.unwrap_or_default();
        let settings = &mut config.settings;
        overlay!(self, settings, profile, message_id, created_at, initiator, initiator_id);
        overlay!(self, settings, encoding, delimiter, decimal, date_format, sheet);
        overlay!(self, settings, keep_latest, rejects, limits, replace, repeat_days);
        overlay!(self, settings, max_payments, max_groups, max_bytes, split_by);
        settings.format = self.format.unwrap_or(settings.format);
        if !self.group_by.is_empty() {
            settings.group_by = self.group_by;
        }
        if self.skip_repeats || self.allow_repeats {
            settings.repeats = if self.skip_repeats { Repeats::Skip } else { Repeats::Allow };
        }
        // A field has one source, so a flag that names it overrules the file's of either kind.
        let same =
            |a: &str, b: &str| a.replace(['-', ' '], "_").eq_ignore_ascii_case(&b.replace(['-', ' '], "_"));
        for sources in [&mut settings.map, &mut settings.set] {
            sources.retain(|field, _| !self.map.iter().chain(&self.set).any(|(named, _)| same(named, field)));
        }
        settings.default.retain(|field, _| !self.default.iter().any(|(named, _)| same(named, field)));
        settings.map.extend(self.map);
        settings.set.extend(self.set);
        settings.default.extend(self.default);

        config.resources = self.resources.over(config.resources);
        overlay!(common.clone(), config.resources, state_dir);
        config.overwrite |= self.overwrite;
        Ok(config)
    }
}
