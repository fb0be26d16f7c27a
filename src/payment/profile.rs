//! A bank's rules as data: the built-in profiles, and a user's file that extends one.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use jiff::civil::Date;
use serde::{Deserialize, Deserializer, de};
use toml::{Table, Value};

use super::amount::NumberStyle;
use super::charset::{Charset, is_basic};
use super::identifiers::{Countries, is_country};
use super::{Field, Money, currency_decimals, iban};
use crate::error::{Error, Result};
use crate::settings::{ByteSize, Format};

const BUILT_IN: [(&str, &str); 4] = [
    ("sepa", include_str!("profiles/sepa.toml")),
    ("dk", include_str!("profiles/dk.toml")),
    ("swiss", include_str!("profiles/swiss.toml")),
    ("iso", include_str!("profiles/iso.toml")),
];
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_EXTENDS: usize = 8;

/// The keys are explained in `profiles/sepa.toml` and `docs/profiles.md`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Profile {
    pub formats: Vec<Format>,
    pub max_payments: Option<u64>,
    pub max_groups: Option<u64>,
    pub max_bytes: Option<ByteSize>,
    pub(super) text: Text,
    #[serde(default)]
    pub accounts: Accounts,
    #[serde(default)]
    pub(super) addresses: Addresses,
    #[serde(default)]
    pub(super) dates: Dates,
    /// In the order of their names, which is also the order of their blocks.
    #[serde(deserialize_with = "values")]
    pub types: Vec<PaymentType>,
    /// A hash of all the keys.
    #[serde(skip)]
    pub fingerprint: u128,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Text {
    #[serde(default)]
    pub extra_characters: String,
    #[serde(default)]
    pub extra_ranges: Vec<[u32; 2]>,
    pub name_length: usize,
    #[serde(default)]
    pub replace: BTreeMap<char, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Accounts {
    pub(super) ordering_countries: Option<Countries>,
    pub missing_bic: MissingBic,
    pub debtor_id: bool,
}

/// What stands for the ordering bank when it has no BIC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MissingBic {
    #[default]
    NotProvided,
    SwissClearing,
    Refuse,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stance {
    #[default]
    Allow,
    Warn,
    Refuse,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Addresses {
    pub structured: Stance,
    pub unstructured: Stance,
    pub without_town_or_country: Stance,
    pub no_debtor_address_outside_eea: Stance,
    pub no_bic_outside_eea: Stance,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Dates {
    pub closed_days: Stance,
    pub target_holidays: bool,
    #[serde(deserialize_with = "dates")]
    pub holidays: Vec<Date>,
    pub debit_lead_days: u8,
    pub debit_horizon_days: Option<u16>,
    pub max_days_ahead: Option<u16>,
    pub as_soon_as_possible: bool,
}

/// A kind of payment with rules and blocks of its own. A list that is absent allows anything.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PaymentType {
    pub(super) currencies: Option<Vec<CurrencyCode>>,
    /// Of the other side's IBAN. With a list, both accounts must be IBANs.
    pub(super) countries: Option<Countries>,
    pub(super) charge_bearers: Option<Vec<ChargeBearer>>,
    pub(super) default_charge_bearer: Option<ChargeBearer>,
    pub(super) max_amount: Option<MaxAmount>,
    pub(super) name_length: Option<usize>,
    pub(super) instant_currencies: Option<Vec<CurrencyCode>>,
    pub(super) no_address: Stance,
    pub(super) qr_references: bool,
    pub service_level: String,
    pub both_remittances: BothRemittances,
}

/// Where text goes when a payment also has a creditor reference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BothRemittances {
    #[default]
    Refuse,
    /// In `Ustrd`, beside `Strd`.
    Unstructured,
    /// In `Strd/AddtlRmtInf`.
    Additional,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct CurrencyCode(pub [u8; 3]);

impl TryFrom<String> for CurrencyCode {
    type Error = String;

    fn try_from(code: String) -> Result<Self, String> {
        let known = code.as_bytes().try_into().ok().filter(|&code| currency_decimals(code).is_some());
        known.map(Self).ok_or(format!("\"{code}\" is no currency code"))
    }
}

/// A choice of [`Field::ChargeBearer`], as a record holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct ChargeBearer(pub u8);

impl TryFrom<String> for ChargeBearer {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        let choice = (1..=4).find(|&choice| Field::ChargeBearer.word(choice) == word);
        choice.map(Self).ok_or("the charge bearers are CRED, DEBT, SHAR and SLEV")
    }
}

/// An amount in the units of a currency with each possible number of decimals.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct MaxAmount(pub [u64; Money::MAX_DECIMALS as usize + 1]);

impl TryFrom<String> for MaxAmount {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let finest = NumberStyle::POINT.read(&text).ok().and_then(|number| number.scaled(4));
        let finest = finest.ok_or("write an amount like \"999999999.99\"")?;
        Ok(Self([10_000, 1_000, 100, 10, 1].map(|per| (finest / per).min(Money::MAX_UNITS.into()) as u64)))
    }
}

impl<'de> Deserialize<'de> for Countries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let names = Vec::<String>::deserialize(deserializer)?;
        let sepa = iban::sepa_countries().filter(|_| names.iter().any(|name| name == "SEPA"));
        let mut countries = Self::default();
        for code in
            names.iter().map(String::as_str).filter(|&name| name != "SEPA").chain(sepa.map(|c| c as &str))
        {
            match *code.as_bytes() {
                [first, second] if is_country(code.as_bytes()) => countries.insert([first, second]),
                _ => return Err(de::Error::custom(format!("\"{code}\" is no country code"))),
            }
        }
        Ok(countries)
    }
}

fn values<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PaymentType>, D::Error> {
    Ok(BTreeMap::<String, _>::deserialize(deserializer)?.into_values().collect())
}

fn dates<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Date>, D::Error> {
    let texts = Vec::<String>::deserialize(deserializer)?;
    texts.iter().map(|text| text.parse().map_err(de::Error::custom)).collect()
}

impl Profile {
    /// Loads a built-in profile by its name, or else a file.
    pub(super) fn load(name: &str) -> Result<Self> {
        let table = resolve(name, Path::new(""), 0)?;
        let fingerprint = xxhash_rust::xxh3::xxh3_128(table.to_string().as_bytes());
        let profile: Self = table.try_into().map_err(|error: toml::de::Error| {
            let lacks_a_base = error.message().starts_with("missing field");
            let hint = if lacks_a_base { "\nStart the file with extends = \"sepa\"." } else { "" };
            Error::usage(format!("profile {name}: {}{hint}", error.to_string().trim_end()))
        })?;
        profile.check().map_err(|problem| Error::usage(format!("profile {name}: {problem}")))?;
        Ok(Self { fingerprint, ..profile })
    }

    fn check(&self) -> Result<(), &'static str> {
        let is_code = |code: &str| code.len() <= 4 && code.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_allowed = |c: char| !c.is_control() && Charset::allows(&self.text, c);
        let caps = [self.max_payments, self.max_groups, self.max_bytes.map(|size| size.0)];
        let demands = [
            ((1..=140).contains(&self.text.name_length), "name_length must be from 1 to 140"),
            ((1..=64).contains(&self.types.len()), "there must be from 1 to 64 types"),
            (
                self.types.iter().all(|kind| is_code(&kind.service_level)),
                "a service_level is a code like SEPA",
            ),
            (!caps.contains(&Some(0)), "a cap must be above 0"),
            (!self.text.replace.keys().any(|&c| is_basic(c)), "a basic character cannot be replaced"),
            (
                self.text.replace.values().all(|text| text.len() <= 32 && text.chars().all(is_allowed)),
                "a replacement must be short, and of the profile's own characters",
            ),
        ];
        demands.into_iter().find(|(met, _)| !met).map_or(Ok(()), |(_, problem)| Err(problem))
    }
}

pub(crate) fn is_built_in_profile(name: &str) -> bool {
    built_in(name).is_some()
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, text)| *text)
}

/// The keys of a profile on top of those that it extends. A path starts from `folder`.
fn resolve(name: &str, folder: &Path, depth: usize) -> Result<Table> {
    let wrong = |problem: &dyn std::fmt::Display| Error::usage(format!("profile {name}: {problem}"));
    let path = folder.join(name);
    let mut text = built_in(name).unwrap_or_default().to_owned();
    if text.is_empty() {
        let read = File::open(&path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
        let length =
            read.map_err(|error| wrong(&error).and("Name a TOML file, or sepa, dk, swiss or iso."))?;
        if length as u64 > MAX_FILE_BYTES {
            return Err(wrong(&"the file is larger than 1 MiB"));
        }
    }
    let mut table: Table = text.parse().map_err(|error| wrong(&error))?;
    match table.remove("extends") {
        None => Ok(table),
        Some(Value::String(_)) if depth == MAX_EXTENDS => {
            Err(wrong(&"extends goes in a circle, or over 8 deep"))
        }
        Some(Value::String(base)) => {
            let mut base = resolve(&base, path.parent().unwrap_or(folder), depth + 1)?;
            overlay(&mut base, table);
            Ok(base)
        }
        Some(_) => Err(wrong(&"extends names one profile, in quotes")),
    }
}

fn overlay(base: &mut Table, top: Table) {
    for (key, value) in top {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(top)) => overlay(base, top),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// A profile as a TOML file that stands alone.
pub(crate) fn profile_text(name_or_path: &str) -> Result<String> {
    Profile::load(name_or_path)?;
    match built_in(name_or_path) {
        Some(commented) if !commented.contains("\nextends") => Ok(commented.into()),
        _ => Ok(resolve(name_or_path, Path::new(""), 0)?.to_string()),
    }
}
