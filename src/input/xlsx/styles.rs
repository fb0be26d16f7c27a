//! Number formats. They alone tell a date from a number, and francs from euros.

use std::collections::HashMap;
use std::io;

use super::xml;
use crate::input::stream::Stream;

/// Excel allows about 65,000.
const MAX_STYLES: usize = 1 << 18;
/// Excel allows about 250.
const MAX_FORMATS: usize = 1 << 16;

/// What a format makes of a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Style {
    #[default]
    Number,
    /// With zeros in front up to this many digits, as for postcodes.
    Padded(u8),
    /// With a currency, as [`crate::input::CellKind::Money`] has it.
    Money([u8; 3]),
    Date,
    Time,
}

/// The styles that cells refer to by their index. Only payments care for currencies.
pub(super) fn read(mut part: Stream, with_currencies: bool) -> io::Result<Vec<Style>> {
    let (mut formats, mut styles, mut list) = (HashMap::new(), Vec::new(), String::new());
    xml::walk(&mut part, |tag, _| {
        let id = || xml::number::<u32>(tag, "numFmtId").map(Option::unwrap_or_default);
        match (tag.local_name().as_ref(), list.as_str()) {
            (name @ ("numFmts" | "cellStyleXfs" | "cellXfs" | "dxfs" | "extLst"), _) => {
                name.clone_into(&mut list)
            }
            ("numFmt", "numFmts") => {
                let code = xml::attribute(tag, "formatCode")?.unwrap_or_default();
                let style = match Style::of_code(&code) {
                    Style::Number if with_currencies => currency(&code).map_or(Style::Number, Style::Money),
                    style => style,
                };
                formats.insert(id()?, style);
            }
            ("xf", "cellXfs") => {
                let id = id()?;
                styles.push(formats.get(&id).copied().unwrap_or_else(|| Style::built_in(id)));
            }
            _ => {}
        }
        if styles.len() > MAX_STYLES || formats.len() > MAX_FORMATS {
            return Err(xml::damaged("it has more styles than a spreadsheet allows"));
        }
        Ok(true)
    })?;
    Ok(styles)
}

impl Style {
    fn built_in(id: u32) -> Self {
        match id {
            // Those from 27 on are East Asian.
            14..=17 | 22 | 27..=31 | 36 | 50..=58 => Self::Date,
            18..=21 | 32..=35 | 45 | 47 => Self::Time,
            // The currency formats 5 to 8, 42 and 44 show the sign of whoever opens the workbook, so they
            // state none. Excel spells them out in `numFmts`, and then that code counts.
            _ => Self::Number,
        }
    }

    fn of_code(code: &str) -> Self {
        let Section { symbols, .. } = Section::of(code);
        let has = |letters: &str| symbols.contains(|symbol| letters.contains(symbol));
        if (2..=35).contains(&code.len()) && code.bytes().all(|byte| byte == b'0') {
            Self::Padded(code.len() as u8)
        } else if symbols.contains("general") || has("#?") || has("0") && !symbols.contains("s.0") {
            Self::Number
        } else if has("dy") || symbols.contains("mmm") {
            Self::Date
        } else if has("hs") {
            Self::Time
        } else {
            Self::Number
        }
    }
}

/// The first section of a format, which is that of positive numbers.
#[derive(Default)]
struct Section {
    /// In lower case, without literal text, colours and locales.
    symbols: String,
    /// With the literal text.
    shown: String,
    /// The currency in `[$CHF-807]`.
    declared: String,
}

impl Section {
    fn of(code: &str) -> Self {
        let (mut section, mut characters) = (Self::default(), code.chars());
        while let Some(character) = characters.next() {
            match character {
                ';' => break,
                '"' => section.shown.extend(characters.by_ref().take_while(|&next| next != '"')),
                '[' => {
                    let inside: String = characters.by_ref().take_while(|&next| next != ']').collect();
                    section.declared.extend(inside.strip_prefix('$').and_then(|rest| rest.split('-').next()));
                }
                '\\' => section.shown.extend(characters.next()),
                // These only leave room.
                '_' | '*' => drop(characters.next()),
                _ => {
                    section.shown.push(character);
                    section.symbols.push(character.to_ascii_lowercase());
                }
            }
        }
        section
    }
}

/// The currency that a format shows, as in `[$CHF-807]`, `"£"` or `\$`.
fn currency(code: &str) -> Option<[u8; 3]> {
    let Section { shown, declared, .. } = Section::of(code);
    let known = |text: &str| {
        let symbol = text.chars().find(|c| matches!(c, '$' | '£' | '¥' | '\u{20A0}'..='\u{20CF}'));
        symbol.map(String::from).or_else(|| {
            text.split(|c: char| !c.is_alphabetic()).find_map(|word| match word {
                "Euro" | "EURO" => Some("EUR".into()),
                "Fr" | "fr" | "SFr" | "sFr" => Some("CHF".into()),
                "kr" | "zł" | "Kč" | "Ft" | "lei" => Some(word.into()),
                _ => iso_currency::Currency::from_code(word).map(|_| word.into()),
            })
        })
    };
    // What a format declares to be a currency is one, even if we cannot tell which.
    let unknown = || (!declared.trim().is_empty()).then(|| "¤".into());
    let sign: String = known(&declared).or_else(unknown).or_else(|| known(&shown))?;
    Some(std::array::from_fn(|at| sign.as_bytes().get(at).copied().unwrap_or(b' ')))
}

#[cfg(test)]
mod tests {
    use super::{Style, currency};

    #[test]
    fn a_format_names_its_currency() {
        for (code, sign) in [
            ("#,##0.00\\ [$CHF-807]", "CHF"),
            ("[$$-409]#,##0.00", "$"),
            ("\"£\"#,##0.00", "£"),
            ("0.00\\ \\U\\S\\D", "USD"),
            ("\"Fr.\" 0.00", "CHF"),
            ("0.00 [$zł-415]", "zł"),
            ("0.00 [$лв.-402]", "¤"),
            ("_-* #,##0.00\\ [$€-407]_-", "€"),
            ("#,##0.00\\ _€", ""),
            ("[$-407][Red]0.00 \"days\"", ""),
            ("General", ""),
        ] {
            let kind = currency(code).map(crate::input::CellKind::Money).unwrap_or_default();
            assert_eq!(kind.sign(), sign, "{code}");
        }
    }

    #[test]
    fn a_built_in_currency_format_has_only_the_sign_that_the_workbook_spells_out() {
        let xml = r#"<styleSheet><numFmts><numFmt numFmtId="44" formatCode="_(&quot;$&quot;* #,##0.00_)"/></numFmts>
            <cellXfs><xf numFmtId="44"/><xf numFmtId="7"/><xf numFmtId="42"/></cellXfs></styleSheet>"#;
        let styles = super::read(super::Stream::new(xml.as_bytes()), true).unwrap();
        assert_eq!(styles, [Style::Money(*b"$  "), Style::Number, Style::Number]);
    }

    #[test]
    fn formats_are_told_apart() {
        let numbers = [
            "General",
            "0",
            "@",
            "0.00 USD",
            "#,##0.00\\ \"days\"",
            "[Red]0.0;[Blue]-0.0",
            "_-* #,##0.00\\ [$€-407]_-",
        ];
        let dates = [
            "dd\\.mm\\.yyyy;@",
            "[$-F800]dddd\\,\\ mmmm\\ dd",
            "YYYY-MM-DD",
            "yyyy-mm-dd hh:mm:ss.000",
            "mmm",
        ];
        let others = [("h:mm", Style::Time), ("00000", Style::Padded(5))];
        let cases = numbers
            .map(|code| (code, Style::Number))
            .into_iter()
            .chain(dates.map(|code| (code, Style::Date)));
        for (code, style) in cases.chain(others) {
            assert_eq!(Style::of_code(code), style, "{code}");
        }
    }
}
