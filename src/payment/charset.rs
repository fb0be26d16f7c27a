//! The characters that a bank takes, and what stands in for the others.

use unicode_normalization::char::is_combining_mark;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::profile::Text;
use crate::error::Flaw;

/// The set that every bank takes, and the only one for identifiers.
pub(super) const fn is_basic(c: char) -> bool {
    matches!(c, 'a'..='z' | 'A'..='Z' | '+'..=':' | '\''..=')' | ' ' | '?')
}

/// A profile's characters.
pub(super) struct Charset {
    text: Text,
    /// What each Latin, Greek and Cyrillic character becomes; `None` where that takes a closer look.
    common: Vec<Option<Box<str>>>,
    /// Whether each ASCII character stays as it is.
    kept: [bool; 256],
}

impl Charset {
    pub fn new(text: &Text) -> Self {
        let mut charset = Self { text: text.clone(), common: Vec::new(), kept: [false; 256] };
        let entry = |c| {
            let mut out = String::new();
            (c != 'Ã' && charset.replace(c, &mut out).is_ok()).then(|| out.into_boxed_str())
        };
        let common: Vec<_> = ('\0'..'\u{460}').map(entry).collect();
        for byte in 0..128 {
            charset.kept[usize::from(byte)] =
                common[usize::from(byte)].as_deref().map(str::as_bytes) == Some(&[byte]);
        }
        Self { common, ..charset }
    }

    pub fn contains(&self, c: char) -> bool {
        Self::allows(&self.text, c)
    }

    pub fn allows(text: &Text, c: char) -> bool {
        let in_xml = matches!(c, '\t' | '\n' | '\r' | ' '..='\u{FFFD}' | '\u{10000}'..);
        let in_range = |&[first, last]: &[u32; 2]| (first..=last).contains(&c.into());
        is_basic(c) || in_xml && (text.extra_characters.contains(c) || text.extra_ranges.iter().any(in_range))
    }

    /// Appends `text` in the characters of this set.
    pub fn convert(&self, text: &str, out: &mut String) -> Result<(), Flaw> {
        // Nothing below U+0300, whose first byte is 0xCC, combines with its neighbour.
        if text.bytes().fold(0, u8::max) >= 0xCC && is_nfc_quick(text.chars()) != IsNormalized::Yes {
            return self.convert_composed(&text.nfc().collect::<String>(), out);
        }
        self.convert_composed(text, out)
    }

    fn convert_composed(&self, mut text: &str, out: &mut String) -> Result<(), Flaw> {
        loop {
            let (kept, rest) =
                text.split_at(text.bytes().take_while(|&byte| self.kept[usize::from(byte)]).count());
            out.push_str(kept);
            let mut chars = rest.chars();
            let Some(c) = chars.next() else { return Ok(()) };
            text = chars.as_str();
            match self.common.get(c as usize) {
                Some(Some(replacement)) => out.extend(replacement.chars()),
                // How UTF-8 looks once it has been read as Latin-1 and saved again.
                _ if c == 'Ã'
                    && text.starts_with(|c| matches!(c, '\u{80}'..='\u{BF}' | 'Ÿ' | 'œ' | '–' | '„')) =>
                {
                    return Err(garbled());
                }
                _ => self.replace(c, out)?,
            }
        }
    }

    fn replace(&self, c: char, out: &mut String) -> Result<(), Flaw> {
        match self.text.replace.get(&c) {
            Some(replacement) => out.push_str(replacement),
            None if c == char::REPLACEMENT_CHARACTER => return Err(garbled()),
            None if c.is_control() => out.push(' '),
            None if self.contains(c) => out.push(c),
            None if c.is_whitespace() => out.push(' '),
            None if is_combining_mark(c) => {}
            None => match stand_in(c) {
                Some(replacement) => out.push_str(replacement),
                None if c.is_alphanumeric() => romanise(c, out)?,
                None => out.push('.'),
            },
        }
        Ok(())
    }
}

fn stand_in(c: char) -> Option<&'static str> {
    Some(match c {
        '&' => "+",
        '@' => "(at)",
        '€' => "EUR",
        ';' => ",",
        '_' | '~' | '\u{2010}'..='\u{2015}' | '\u{2212}' => "-",
        '[' | '{' | '<' => "(",
        ']' | '}' | '>' => ")",
        '\\' | '|' => "/",
        '"' | '`' | '´' | '«' | '»' | '‹' | '›' | 'ʼ' | '\u{2018}'..='\u{201F}' => "'",
        '…' => "...",
        // Marks that have no width.
        '\u{AD}'
        | '\u{200B}'..='\u{200F}'
        | '\u{202A}'..='\u{202E}'
        | '\u{2060}'..='\u{2069}'
        | '\u{FEFF}' => "",
        _ => return None,
    })
}

/// Spells a Latin, Greek or Cyrillic letter in basic ones. Other scripts have no one spelling.
fn romanise(c: char, out: &mut String) -> Result<(), Flaw> {
    let small = c.to_lowercase().next().unwrap_or(c);
    // `deunicode` spells Greek as the ancients spoke it.
    let modern = match small {
        'β' => Some("v"),
        'η' | 'ή' => Some("i"),
        'υ' | 'ύ' | 'ϋ' | 'ΰ' => Some("y"),
        'φ' => Some("f"),
        'χ' => Some("ch"),
        'ξ' => Some("x"),
        'ə' => Some("e"),
        _ => None,
    };
    let known_script =
        matches!(c, '\0'..='\u{52F}' | '\u{1E00}'..='\u{218F}' | '\u{FB00}'..='\u{FB06}' | '！'..='ｚ');
    match (modern, deunicode::deunicode_char(c).filter(|_| known_script)) {
        (Some(spelling), _) if small != c => out.extend(spelling.chars().map(|c| c.to_ascii_uppercase())),
        (Some(spelling), _) => out.push_str(spelling),
        (None, Some(spelling)) if spelling.chars().all(is_basic) && spelling != "?" => {
            out.push_str(spelling.trim())
        }
        _ => {
            let problem = format!("the bank does not take \"{c}\", and no Latin letter stands for it");
            return Err(Flaw::new("character", problem, "write the text in Latin letters"));
        }
    }
    Ok(())
}

fn garbled() -> Flaw {
    let cure = "type it again, or export the file anew and name its encoding with --encoding";
    Flaw::new("character", "a letter was garbled by a wrong encoding", cure)
}
