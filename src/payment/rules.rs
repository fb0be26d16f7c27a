//! The rules of one job: its profile, its day, and the values that `--set` and `--default` give.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use super::amount::{Decimal, NumberStyle};
use super::calendar::Calendar;
use super::charset::Charset;
use super::date::DateStyle;
use super::field::Rule;
use super::headers::{did_you_mean, field_of, speaks_of_debits};
use super::identifiers::check_id;
use super::profile::{CurrencyCode, Profile};
use super::{Day, Field, Unpacker, packing, relations};
use crate::error::{Error, Flaw, Result};
use crate::input::CellKind;
use crate::settings::Settings;

/// What to do with a value that is not yet as a document states it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadMode {
    /// Convert it, as for people's files.
    Convert,
    /// Find fault with it, as for a finished document.
    Literal,
}

/// A value that stands in for a column, or for its empty cells.
pub(super) struct Constant {
    pub written: String,
    pub packed: Vec<u8>,
    pub converted: bool,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Set,
    Default,
    BuiltIn,
}

/// Everything that judges a payment and is the same for all inputs of a job.
pub(crate) struct Rules {
    pub profile: Profile,
    pub debit: bool,
    pub today: Day,
    pub settings: Settings,
    /// The fields and columns that the scopes of `--limits` name.
    pub limited: Vec<String>,
    pub(super) mode: ReadMode,
    pub(super) charset: Charset,
    pub(super) calendar: Calendar,
    /// The headers that `--map` names; an empty one says that the field has no column.
    pub(super) mapped: BTreeMap<Field, String>,
    pub(super) constants: [Option<Constant>; Field::COUNT],
}

impl Rules {
    /// Loads the profile and checks the settings, which must be those of a payment format.
    pub fn new(settings: &Settings, today: Date, mode: ReadMode) -> Result<Self> {
        let name = settings.profile.as_deref().unwrap_or("sepa");
        let profile = Profile::load(name)?;
        if !profile.formats.contains(&settings.format) {
            let formats: Vec<_> = profile.formats.iter().map(|format| format.name()).collect();
            let (wanted, formats) = (settings.format.name(), formats.join(", "));
            let problem = format!("profile {name} does not take {wanted}, only {formats}");
            return Err(Error::usage(problem).and("Choose another --format or --profile."));
        }
        let debit = settings.format.is_debit();
        let mut rules = Self {
            debit,
            today: today.into(),
            settings: settings.clone(),
            limited: Vec::new(),
            mode,
            charset: Charset::new(&profile.text),
            calendar: Calendar::new(&profile.dates, debit, today),
            mapped: by_field("--map", &settings.map, debit)?,
            constants: [const { None }; Field::COUNT],
            profile,
        };
        rules.check_flags()?;
        rules.add_constants()?;
        Ok(rules)
    }

    fn check_flags(&self) -> Result<()> {
        let settings = &self.settings;
        if !matches!(settings.decimal, None | Some('.' | ',')) {
            return Err(Error::usage("--decimal is . or ,"));
        }
        if let Some(format) = &settings.date_format {
            let sample = jiff::civil::date(2031, 3, 14);
            let mut parts = BrokenDownTime::from(sample.at(12, 0, 0, 0));
            parts.set_offset(Some(Offset::UTC));
            let read = |text| BrokenDownTime::parse(format, text)?.to_date();
            if parts.to_string(format).and_then(read).ok() != Some(sample) {
                return Err(Error::usage(format!(
                    "--date-format {format} names no whole date; write it like %d/%m/%Y"
                )));
            }
        }
        for (flag, id) in [("--message-id", &settings.message_id), ("--initiator-id", &settings.initiator_id)]
        {
            match id.as_deref() {
                Some("") => return Err(Error::usage(format!("{flag} is empty"))),
                Some(id) => check_id(id, 35).map_err(|flaw| wrong_flag(&format!("{flag} {id}"), flaw))?,
                None => {}
            }
        }
        self.initiator().map(drop)
    }

    /// `--initiator` in the profile's characters; empty without it.
    pub fn initiator(&self) -> Result<String> {
        let name = self.settings.initiator.as_deref().unwrap_or_default();
        self.normalise(Field::OwnName, name).map_err(|flaw| wrong_flag(&format!("--initiator {name}"), flaw))
    }

    fn add_constants(&mut self) -> Result<()> {
        let set = by_field("--set", &self.settings.set, self.debit)?;
        let defaults = by_field("--default", &self.settings.default, self.debit)?;
        if let Some(field) =
            set.keys().find(|field| self.mapped.get(field).is_some_and(|name| !name.is_empty()))
        {
            return Err(Error::usage(format!(
                "{} has both --set and --map; keep one",
                field.name(self.debit)
            )));
        }
        let built_in = [(Field::Currency, "EUR"), (Field::Scheme, "CORE"), (Field::SequenceType, "RCUR")];
        let built_in =
            built_in[..if self.debit { 3 } else { 1 }].iter().map(|&(field, text)| (field, text.into()));
        for (origin, values) in
            [(Origin::BuiltIn, built_in.collect()), (Origin::Default, defaults), (Origin::Set, set)]
        {
            for (field, written) in values {
                let flag = if origin == Origin::Set { "--set" } else { "--default" };
                let flag = format!("{flag} {}={written}", field.name(self.debit));
                let constant =
                    self.constant(field, written, origin).map_err(|flaw| wrong_flag(&flag, flaw))?;
                self.constants[field as usize] = Some(constant);
            }
        }
        Ok(())
    }

    fn constant(&self, field: Field, mut written: String, origin: Origin) -> Result<Constant, Flaw> {
        if field == Field::Date && written.trim().eq_ignore_ascii_case("next") {
            written = self.calendar.next().to_string();
        }
        if field == Field::Amount {
            self.constant_amount(&written)?;
            return Ok(Constant { written, packed: Vec::new(), converted: false, origin });
        }
        let text = self.normalise(field, &written)?;
        let mut packed = vec![0; text.len() + 64];
        let length = packing::pack(field, &text, &mut packed);
        packed.truncate(length);
        match field {
            Field::Date | Field::Currency if text.is_empty() => return Err(relations::missing(self, field)),
            Field::Date => {
                let day = Unpacker(&packed).day().unwrap_or_default();
                if self.calendar.verdict(day).refused {
                    return Err(self.calendar.refusal(day));
                }
            }
            Field::Currency if origin != Origin::BuiltIn => {
                relations::check_currency(self, Unpacker(&packed).currency())?;
            }
            _ => {}
        }
        let converted = matches!(field.rule(), Rule::Name | Rule::Text(_)) && text != written.trim();
        Ok(Constant { written, packed, converted, origin })
    }

    pub(super) fn constant_amount<'t>(&self, written: &'t str) -> Result<(Decimal, &'t str), Flaw> {
        NumberStyle::settle(self.settings.decimal, std::iter::empty()).read_amount(written.trim())
    }

    /// A value that stands alone, such as a flag's, as a document would state it.
    pub fn normalise(&self, field: Field, written: &str) -> Result<String, Flaw> {
        let (mut text, dates) = (String::new(), self.date_style(std::iter::empty()));
        self.read_cell(field, written, CellKind::Text, &dates, &mut text).map(|()| text)
    }

    pub(super) fn date_style<'a>(&self, cells: impl Iterator<Item = &'a str>) -> DateStyle {
        match self.mode {
            ReadMode::Convert => DateStyle::settle(self.settings.date_format.as_deref(), cells),
            ReadMode::Literal => DateStyle::settle(Some("%Y-%m-%d"), std::iter::empty()),
        }
    }

    pub(super) fn takes_several_currencies(&self) -> bool {
        self.profile.types.iter().any(|kind| kind.currencies.as_deref() != Some(&[CurrencyCode(*b"EUR")]))
    }

    /// Whether text can hold any of these characters.
    pub fn allows_any(&self, characters: impl IntoIterator<Item = char>) -> bool {
        characters.into_iter().any(|c| self.charset.contains(c))
    }

    /// The field of this name.
    pub fn field(&self, name: &str) -> Option<Field> {
        Field::named(name, self.debit)
    }

    /// Whether a cell would name a field, or a column that the settings ask for, if it were a header.
    pub fn is_known_header(&self, cell: &str) -> bool {
        let header = [cell.to_owned()];
        let whole = self.mapped.values().chain(&self.settings.group_by).chain(&self.settings.keep_latest);
        let mut asked_for =
            whole.map(String::as_str).chain(self.mapped.values().flat_map(|name| name.split('+')));
        cell.len() <= 200
            && (field_of(cell, self.debit).is_some()
                || speaks_of_debits(cell)
                || asked_for.any(|name| {
                    !name.is_empty() && matches!(super::find_column("", &header, name), Ok(Some(_)))
                }))
    }
}

fn wrong_flag(flag: &str, flaw: Flaw) -> Error {
    Error::usage(format!("{flag}: {}; {}", flaw.problem, flaw.cure))
}

fn by_field(flag: &str, values: &BTreeMap<String, String>, debit: bool) -> Result<BTreeMap<Field, String>> {
    let mut fields = BTreeMap::new();
    for (name, value) in values {
        // In transfers, `--map mandate_id=` says that the file's mandates are beside the point.
        let waived = Field::named(name, true)
            .filter(|&it| it == Field::MandateId && flag == "--map" && value.is_empty());
        let Some(field) = Field::named(name, debit).or(waived) else {
            let hint = match (Field::named(name, !debit), debit) {
                (Some(_), true) => " in direct debits".into(),
                (Some(_), false) => " in transfers; for direct debits add --format pain.008.001.08".into(),
                (None, _) => did_you_mean(name, Field::all(debit).map(|field| field.name(debit))),
            };
            return Err(Error::usage(format!("{flag}: there is no field \"{name}\"{hint}")));
        };
        if fields.insert(field, value.clone()).is_some() {
            return Err(Error::usage(format!("{flag} names {} twice, in two spellings", field.name(debit))));
        }
    }
    Ok(fields)
}
