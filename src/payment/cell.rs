//! The careful reading of one cell: it gives the text that a document states, or words the fault.

use jiff::tz::Offset;

use super::date::DateStyle;
use super::field::Rule;
use super::identifiers::{self, check_id, is_country, is_qr_reference, is_rf_reference};
use super::{Day, Field, ReadMode, Rules, currency_decimals, iban, place_of_instruction_id};
use crate::error::Flaw;
use crate::input::CellKind;

const YES: [&str; 8] = ["TRUE", "YES", "Y", "1", "X", "JA", "J", "WAHR"];
const NO: [&str; 6] = ["FALSE", "NO", "N", "0", "NEIN", "FALSCH"];

impl Rules {
    /// Replaces `out` with the value of a cell of any field but the amount; with nothing if it is absent.
    pub(super) fn read_cell(
        &self,
        field: Field,
        cell: &str,
        kind: CellKind,
        dates: &DateStyle,
        out: &mut String,
    ) -> Result<(), Flaw> {
        out.clear();
        let (text, rule) = (cell.trim(), field.rule());
        match (kind, rule) {
            (CellKind::Unusable, _) => return Err(Flaw::unusable_cell()),
            (CellKind::RoundedNumber, _) => return Err(identifiers::digits_lost()),
            _ if text.is_empty() => return Ok(()),
            (_, Rule::Name) => return self.read_text(text, self.profile.text.name_length, out),
            (_, Rule::Text(most)) => return self.read_text(text, most, out),
            (CellKind::Date, Rule::Date) => return self.read_date(text, &DateStyle::default(), out),
            (_, Rule::Date) => return self.read_date(text, dates, out),
            (_, Rule::Choice(words)) => return read_choice(field, text, words, self.mode, out),
            (_, Rule::Id(most)) => {
                let id = if self.mode == ReadMode::Literal { cell } else { text };
                check_id(id, most)?;
                // An id that we made up for an earlier document would name another payment in this one.
                let made_up =
                    self.mode == ReadMode::Convert && place_of_instruction_id(id.as_bytes()).is_some();
                match field {
                    Field::EndToEndId if id == "NOTPROVIDED" => {}
                    Field::InstructionId if made_up => {}
                    _ => out.push_str(id),
                }
                return Ok(());
            }
            _ => self.read_code(rule, text, out)?,
        }
        if self.mode == ReadMode::Literal && !out.is_empty() && out != cell {
            return Err(misspelt(out));
        }
        Ok(())
    }

    fn read_text(&self, text: &str, most: usize, out: &mut String) -> Result<(), Flaw> {
        if self.mode == ReadMode::Convert {
            self.charset.convert(text, out)?;
            out.truncate(out.trim_end().len());
            if out.starts_with(char::is_whitespace) {
                out.drain(..out.len() - out.trim_start().len());
            }
        } else if let Some(c) = text.chars().find(|&c| !self.charset.contains(c)) {
            return Err(Flaw::new(
                "character",
                format!("the profile does not allow \"{c}\""),
                "replace it, or name with --profile the one that the document was built with",
            ));
        } else {
            out.push_str(text);
        }
        if out.len() > most && out.chars().count() > most {
            return Err(too_long(out.chars().count(), most, out != text));
        }
        Ok(())
    }

    fn read_date(&self, text: &str, dates: &DateStyle, out: &mut String) -> Result<(), Flaw> {
        let moment = dates.read(text)?;
        if self.mode == ReadMode::Convert && moment.offset == Some(Offset::UTC) && moment.time.hour() >= 21 {
            let problem = "at this time in UTC it is already the next day in parts of Europe";
            return Err(Flaw::new("ambiguous_date", problem, "write the date alone"));
        }
        out.extend(Day::from(moment.date).text().map(char::from));
        Ok(())
    }

    /// Reads what people write in any letter case and with spaces anywhere.
    fn read_code(&self, rule: Rule, text: &str, out: &mut String) -> Result<(), Flaw> {
        compact(text, out);
        let demand = |met: bool, kind, problem: &'static str, cure: &'static str| match met {
            true => Ok(()),
            false => Err(Flaw::new(kind, problem, cure)),
        };
        match rule {
            Rule::Iban => iban::check(out),
            Rule::Bic if out == "NOTPROVIDED" && self.mode == ReadMode::Convert => {
                out.clear();
                Ok(())
            }
            Rule::Bic if out == "NOTPROVIDED" => {
                demand(false, "bic", "this is no BIC", "state it in Othr/Id")
            }
            Rule::Bic => identifiers::check_bic(out, self.settings.format.is_of_2009()),
            Rule::CreditorId => identifiers::check_creditor_id(out),
            Rule::Country => {
                demand(is_country(out.as_bytes()), "country", "this is no country code", "write it like DE")
            }
            Rule::Currency => {
                if matches!(out.as_str(), "€" | "EURO") {
                    out.replace_range(.., "EUR");
                }
                let known = out.as_bytes().try_into().ok().and_then(currency_decimals).is_some();
                demand(known, "currency", "this is not the code of a currency in use", "write it like EUR")
            }
            Rule::Reference if is_rf_reference(out.as_bytes()) => identifiers::check_rf_reference(out),
            Rule::Reference if is_qr_reference(out.as_bytes()) => Ok(()),
            Rule::Reference => {
                out.replace_range(.., text);
                check_id(text, 35).map_err(|flaw| Flaw { kind: "reference", ..flaw })
            }
            _ => demand(
                out.len() == 4 && out.bytes().all(|byte| byte.is_ascii_alphanumeric()),
                "code",
                "this is no purpose code",
                "write four letters like SALA or SUPP; free text belongs in remittance",
            ),
        }
    }
}

/// Appends `text` in capitals and without spaces.
pub(super) fn compact(text: &str, out: &mut String) {
    let start = out.len();
    if text.bytes().fold(true, |plain, byte| plain & byte.is_ascii_graphic()) {
        out.push_str(text);
    } else {
        out.extend(
            text.chars()
                .filter(|&c| !c.is_whitespace() && !matches!(c, '\u{200B}'..='\u{200F}' | '\u{FEFF}')),
        );
    }
    out[start..].make_ascii_uppercase();
}

fn read_choice(
    field: Field,
    text: &str,
    words: &[&str],
    mode: ReadMode,
    out: &mut String,
) -> Result<(), Flaw> {
    compact(text, out);
    let is_flag = words.contains(&"true");
    let word = match out.as_str() {
        given if is_flag && YES.contains(&given) => "true",
        given if is_flag && NO.contains(&given) => words.iter().find(|&&word| word == "false").unwrap_or(&""),
        given if field == Field::OriginalDebtorIban && given != "SMNDA" => {
            iban::check(given).map(|()| "SMNDA")?
        }
        given => match words.iter().find(|&&word| word == given) {
            Some(word) if mode == ReadMode::Literal && *word != text => return Err(misspelt(word)),
            Some(word) => word,
            None => {
                let cure =
                    if is_flag { "true or false".into() } else { format!("one of {}", words.join(", ")) };
                return Err(Flaw::new(
                    "code",
                    "this is not one of the field's values",
                    format!("write {cure}"),
                ));
            }
        },
    };
    out.replace_range(.., word);
    Ok(())
}

fn misspelt(right: &str) -> Flaw {
    Flaw::new("spelling", "a document states this in capitals and without spaces", format!("write {right}"))
}

pub(super) fn too_long(length: usize, most: usize, converted: bool) -> Flaw {
    let when = if converted { " once converted" } else { "" };
    let problem = format!("this has {length} characters{when}, and at most {most} are allowed");
    Flaw::new("too_long", problem, "shorten it: nothing is cut for you")
}
