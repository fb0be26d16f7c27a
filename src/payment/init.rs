//! The commented config file that `paysort init` prints for a kind of input.

use jiff::civil::Date;
use toml::Value;

use super::amount::NumberStyle;
use super::headers::speaks_of_debits;
use super::mapping::{Doubt, Mapping, meaning};
use super::{Field, ReadMode, Rules};
use crate::error::{Printable, Result};
use crate::input::OwnedRow;
use crate::settings::{Format, Settings};

/// A config for inputs like this one. `settings` holds the flags given, and the dialect that was found.
pub(crate) fn init_text(
    settings: &Settings,
    today: Date,
    file: &str,
    headers: &[String],
    sample: &[OwnedRow],
) -> Result<String> {
    let mut settings = settings.clone();
    let is_waived = settings
        .map
        .iter()
        .any(|(field, column)| column.is_empty() && Field::named(field, true) == Some(Field::MandateId));
    if headers.iter().any(|header| speaks_of_debits(header))
        && !is_waived
        && settings.format == Format::default()
    {
        settings.format = Format::Debit08;
    }
    let mut config = Config::default();
    config.comment(&format!("Settings for files like {file}. A flag wins over this file. Use it as:"));
    config.comment("  paysort build INPUT -o OUT.xml --config THIS.toml");
    config.gap();
    config.comment("pain.001.001.09 or .03 for transfers, pain.008.001.08 or .02 for direct debits, or xml.");
    config.key("format", settings.format.name());
    if settings.format == Format::Xml {
        config.dialect(&settings);
        config.gap();
        config.comment(&format!("The columns that make a group's key, of: {}", headers.join(", ")));
        config.key("group_by", settings.group_by.clone());
        config.other_keys(&settings, &["group_by"]);
        return Ok(config.0);
    }
    let rules = Rules::new(&settings, today, ReadMode::Convert)?;
    let mapping = Mapping::new(&rules, file, headers, sample)?;
    config.comment("Your bank's rules: sepa, dk, swiss, iso, or a file that extends one.");
    config.comment("sepa writes ü as u. German banks take dk, which keeps umlauts.");
    config.key("profile", settings.profile.as_deref().unwrap_or("sepa"));
    config.dialect(&settings);
    config.styles(&rules, &mapping, sample);
    config.other_keys(&settings, &[]);
    config.map(&rules, &mapping, headers);
    config.values(&rules, &mapping, headers);
    Ok(config.0)
}

/// Whether a required field is nearly always a column, and not one value for the whole file.
fn differs_by_row(field: &Field) -> bool {
    use Field::*;
    matches!(field, Amount | OtherName | OtherIban | MandateId | MandateDate)
}

#[derive(Default)]
struct Config(String);

impl Config {
    fn gap(&mut self) {
        self.0.push('\n');
    }

    fn comment(&mut self, text: &str) {
        self.0 += &format!("# {}\n", Printable(text));
    }

    fn key(&mut self, key: &str, value: impl Into<Value>) {
        self.0 += &format!("{key} = {}\n", value.into());
    }

    /// A key with its value, or else an example of it in a comment.
    fn optional(&mut self, key: &str, value: Option<String>, example: &str) {
        match value {
            Some(value) => self.key(key, value),
            None => self.comment(&format!("{key} = {}", Value::from(example))),
        }
    }

    fn dialect(&mut self, settings: &Settings) {
        self.gap();
        self.comment("How the file is written. What is left out is found anew in each file.");
        self.optional("encoding", settings.encoding.clone(), "windows-1252");
        self.optional("delimiter", settings.delimiter.map(String::from), ";");
        self.optional("sheet", settings.sheet.clone(), "Sheet1");
    }

    fn styles(&mut self, rules: &Rules, mapping: &Mapping, sample: &[OwnedRow]) {
        let cells = |field| mapping.cells(sample, field);
        let numbers = NumberStyle::settle(rules.settings.decimal, cells(Field::Amount));
        let is_open =
            |cell: &&str| numbers.read_amount(cell).is_err_and(|flaw| flaw.kind == "ambiguous_number");
        let open = cells(Field::Amount).find(is_open);
        if let Some(cell) = open {
            self.comment(&format!("NEEDED: the amount {cell} can be read in two ways."));
        }
        self.optional(
            "decimal",
            numbers.mark.filter(|_| open.is_none()).map(|mark| char::from(mark).into()),
            ",",
        );

        let dates = || cells(Field::Date).chain(cells(Field::MandateDate));
        let style = rules.date_style(dates());
        if let Some(cell) =
            dates().find(|cell| style.read(cell).is_err_and(|flaw| flaw.kind == "ambiguous_date"))
        {
            self.comment(&format!("NEEDED: the date {cell} can be read in two ways."));
        }
        // Next month's file may have no day above 12 to prove the order.
        let fits = |format: &&str| {
            dates().next().is_some()
                && dates().all(|cell| {
                    Date::strptime(format, cell)
                        .is_ok_and(|date| style.read(cell).is_ok_and(|moment| moment.date == date))
                })
        };
        let mut proven =
            ["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"].into_iter().filter(fits);
        let proven = proven.next().filter(|_| proven.next().is_none()).map(String::from);
        self.optional("date_format", rules.settings.date_format.clone().or(proven), "%d/%m/%Y");
    }

    /// The flags that were given and have no place of their own above.
    fn other_keys(&mut self, settings: &Settings, written: &[&str]) {
        let own_place = ["format", "profile", "encoding", "delimiter", "sheet", "decimal", "date_format"];
        let for_one_run = ["message_id", "created_at", "replace", "repeats"];
        for (key, value) in toml::Table::try_from(settings).unwrap_or_default() {
            let skipped = own_place.iter().chain(&for_one_run).chain(written).any(|&name| name == key);
            if !skipped && !value.is_table() && !value.as_array().is_some_and(Vec::is_empty) {
                self.key(&key, value);
            }
        }
    }

    fn map(&mut self, rules: &Rules, mapping: &Mapping, headers: &[String]) {
        self.0 += "\n# The column that each field comes from.\n[map]\n";
        for field in Field::all(rules.debit).chain((!rules.debit).then_some(Field::MandateId)) {
            // To write a doubted column down would settle the doubt.
            let column = mapping
                .column(field)
                .filter(|_| !mapping.is_doubted(field) && mapping.joined(field).is_none());
            if let Some(header) = column.map(|column| &headers[column]).or(rules.mapped.get(&field)) {
                self.key(field.name(rules.debit), header.as_str());
            }
        }
        for Doubt { words, likely } in &mapping.doubts {
            self.comment(&format!("NEEDED: {words}"));
            likely.iter().for_each(|(field, column)| self.optional(field.name(rules.debit), None, column));
        }
        for &field in mapping.missing.iter().filter(|field| differs_by_row(field)) {
            self.needed(
                field,
                rules,
                "Name its column here",
                &mapping.hint(field.name(rules.debit), headers),
            );
        }
        let unused: Vec<_> = mapping.unused.iter().map(|&column| headers[column].as_str()).collect();
        if !unused.is_empty() {
            self.comment(&format!("Columns that no field uses: {}", unused.join(", ")));
        }
    }

    fn needed(&mut self, field: Field, rules: &Rules, cure: &str, hint: &str) {
        let name = field.name(rules.debit);
        self.comment(&format!("NEEDED: {name}{} is missing. {cure}{hint}", meaning(field, rules.debit)));
        self.optional(name, None, if field == Field::Date { "next" } else { "" });
    }

    fn values(&mut self, rules: &Rules, mapping: &Mapping, headers: &[String]) {
        let given = |config: &mut Self, values: &std::collections::BTreeMap<String, String>| {
            for (name, value) in values {
                config.key(rules.field(name).map_or(name, |field| field.name(rules.debit)), value.as_str());
            }
        };
        self.0 += "\n# One value for each field that has no column.\n[set]\n";
        given(self, &rules.settings.set);
        for &field in mapping.missing.iter().filter(|field| !differs_by_row(field)) {
            let hint = mapping.hint(field.name(rules.debit), headers);
            self.needed(field, rules, "Fill it in here, or name its column under [map]", &hint);
        }
        if [Field::Remittance, Field::Reference].iter().all(|&field| !mapping.has_source(rules, field)) {
            self.comment("What the other party reads on its statement:");
            self.optional("remittance", None, "");
        }
        self.0 += "\n# The value of a column's empty cells.\n[default]\n";
        given(self, &rules.settings.default);
    }
}
