//! What a job makes ([`Settings`]) and what it may use to make it ([`Resources`]).

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};

/// Everything that decides the bytes of the document. Each field is a flag of `paysort build`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The kind of document.
    pub format: Format,
    /// A bank's rules: `sepa` (the default), `dk`, `swiss`, `iso`, or the path of a TOML file.
    pub profile: Option<String>,
    /// The key of [`Format::Xml`]; for payments, more columns after the key that the standard needs.
    pub group_by: Vec<String>,
    /// The column that each field comes from, where its name does not tell.
    pub map: BTreeMap<String, String>,
    /// One value for each field that has no column.
    pub set: BTreeMap<String, String>,
    /// The value of a field's empty cells.
    pub default: BTreeMap<String, String>,
    /// The encoding of text that is not UTF-8 and has no byte order mark, such as `windows-1252`.
    pub encoding: Option<String>,
    /// The character between the cells of a CSV file.
    pub delimiter: Option<char>,
    /// The decimal mark of amounts: `.` or `,`.
    pub decimal: Option<char>,
    /// How dates are written, in the notation of `strftime`.
    pub date_format: Option<String>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// Of rows with one payment id, keep the one with the greatest time or number in this column.
    pub keep_latest: Option<String>,
    /// Put bad rows in this file and build the rest.
    pub rejects: Option<PathBuf>,
    /// A CSV file of amount, count and funding limits.
    pub limits: Option<PathBuf>,
    /// The most payments in one document.
    pub max_payments: Option<u64>,
    /// The most groups in one document.
    pub max_groups: Option<u64>,
    /// The most bytes in one document.
    pub max_bytes: Option<ByteSize>,
    /// Start a new document for each value of this field or column.
    pub split_by: Option<String>,
    /// The id of the document; a unique one is made by default.
    pub message_id: Option<String>,
    /// The time of creation in RFC 3339, which is also "today" for date rules; now by default.
    pub created_at: Option<String>,
    /// The name of the initiating party; the first ordering party by default.
    pub initiator: Option<String>,
    /// The id of the initiating party, for banks that want one.
    pub initiator_id: Option<String>,
    /// What to do with payments that an earlier job holds.
    pub repeats: Repeats,
    /// Payments whose dates are further apart than this are never the same; 5 by default.
    pub repeat_days: Option<u16>,
    /// An earlier job that was never sent: void it, and take the place of its document.
    pub replace: Option<String>,
}

impl Settings {
    pub(crate) fn repeat_days(&self) -> u16 {
        self.repeat_days.unwrap_or(5)
    }
}

/// What a job may use. None of it changes the document, so a job can resume with other values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Resources {
    /// Peak resident memory: 32MiB or more, 256MiB by default.
    pub memory: Option<ByteSize>,
    /// The most bytes of work files at one time; no cap by default.
    pub disk: Option<ByteSize>,
    /// The most threads; all cores by default.
    pub threads: Option<usize>,
    /// Where jobs and the ledger are kept; `PAYSORT_STATE_DIR` or the platform's state folder by default.
    pub state_dir: Option<PathBuf>,
    /// Where partition files go; inside the state folder by default.
    pub work_dir: Option<PathBuf>,
}

/// The kind of document.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// Credit transfers, the 2019 version.
    #[default]
    #[serde(rename = "pain.001.001.09")]
    Transfer09,
    /// Credit transfers, the 2009 version.
    #[serde(rename = "pain.001.001.03")]
    Transfer03,
    /// Direct debits, the 2019 version.
    #[serde(rename = "pain.008.001.08")]
    Debit08,
    /// Direct debits, the 2009 version.
    #[serde(rename = "pain.008.001.02")]
    Debit02,
    /// Any table as generic XML, with no payment rules and no ledger.
    #[serde(rename = "xml")]
    Xml,
}

impl Format {
    pub(crate) const PAYMENTS: [Self; 4] = [Self::Transfer09, Self::Transfer03, Self::Debit08, Self::Debit02];
    const ALL: [Self; 5] = [Self::Transfer09, Self::Transfer03, Self::Debit08, Self::Debit02, Self::Xml];

    /// The name that `--format` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Transfer09 => "pain.001.001.09",
            Self::Transfer03 => "pain.001.001.03",
            Self::Debit08 => "pain.008.001.08",
            Self::Debit02 => "pain.008.001.02",
            Self::Xml => "xml",
        }
    }

    pub(crate) fn is_debit(self) -> bool {
        matches!(self, Self::Debit08 | Self::Debit02)
    }

    /// Whether it is the older of its two versions.
    pub(crate) fn is_of_2009(self) -> bool {
        matches!(self, Self::Transfer03 | Self::Debit02)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(text));
        found.ok_or_else(|| format!("the formats are {}", Self::ALL.map(Self::name).join(", ")))
    }
}

/// What to do with payments that an earlier job holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Repeats {
    /// Publish nothing, and ask for a decision.
    #[default]
    Stop,
    /// Leave them out and build the rest.
    Skip,
    /// They are meant: pay them again.
    Allow,
}

/// A number of bytes, written like `4096`, `500MB` or `256MiB`. `K`, `M` and `G` alone are binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ByteSize(pub u64);

impl FromStr for ByteSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare_prefix = text.ends_with(['k', 'K', 'm', 'M', 'g', 'G', 't', 'T']);
        let size = format!("{text}{}", if bare_prefix { "iB" } else { "" }).parse::<bytesize::ByteSize>();
        size.map(|size| Self(size.0)).map_err(|_| "write a size like 500MB or 256MiB".into())
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0).fmt(f)
    }
}

impl<'de> Deserialize<'de> for ByteSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a size like \"256MiB\"")]
        enum Written {
            Bytes(u64),
            Text(String),
        }
        match Written::deserialize(deserializer)? {
            Written::Bytes(bytes) => Ok(Self(bytes)),
            Written::Text(text) => text.parse().map_err(serde::de::Error::custom),
        }
    }
}
