//! XML names, and the namespaces that their prefixes stand for.

use super::walker::{malformed, past_limit};
use crate::error::Flaw;

const MAX_DECLARATIONS: usize = 64;

/// The first 15 bytes of a name and its length, for a comparison in one step.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct NameKey(u128);

impl NameKey {
    /// Longer names may share a key.
    pub const EXACT_BYTES: usize = 15;

    pub fn of(name: &str) -> Self {
        let (mut start, length) = ([0; 16], name.len().min(16));
        start[..length].copy_from_slice(&name.as_bytes()[..length]);
        Self::of_start(&start, length)
    }

    /// Of the name that is the first `length` of `bytes`.
    #[inline]
    pub fn of_start(bytes: &[u8; 16], length: usize) -> Self {
        let kept = (1 << (8 * length.min(Self::EXACT_BYTES))) - 1;
        Self(u128::from_le_bytes(*bytes) & kept | (length as u128) << 120)
    }
}

/// The length of the name of ASCII letters and digits at the start of `bytes`.
#[inline]
pub(super) fn plain_name_len(bytes: &[u8]) -> usize {
    static IS_PLAIN: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric();
            byte += 1;
        }
        table
    };
    if !bytes.first().is_some_and(u8::is_ascii_alphabetic) {
        return 0;
    }
    bytes.iter().position(|&byte| !IS_PLAIN[usize::from(byte)]).unwrap_or(bytes.len())
}

/// Whether this is a name, with at most one prefix.
pub(super) fn is_name(name: &str) -> bool {
    let is_part = |part: &str| part.starts_with(starts_a_name) && part.chars().all(continues_a_name);
    (!name.is_empty() && plain_name_len(name.as_bytes()) == name.len()) || name.splitn(2, ':').all(is_part)
}

fn starts_a_name(c: char) -> bool {
    matches!(c, 'A'..='Z' | '_' | 'a'..='z' | '\u{C0}'..='\u{D6}' | '\u{D8}'..='\u{F6}' | '\u{F8}'..='\u{2FF}'
        | '\u{370}'..='\u{37D}' | '\u{37F}'..='\u{1FFF}' | '\u{200C}'..='\u{200D}' | '\u{2070}'..='\u{218F}'
        | '\u{2C00}'..='\u{2FEF}' | '\u{3001}'..='\u{D7FF}' | '\u{F900}'..='\u{FDCF}' | '\u{FDF0}'..='\u{FFFD}'
        | '\u{10000}'..='\u{EFFFF}')
}

fn continues_a_name(c: char) -> bool {
    starts_a_name(c)
        || matches!(c, '-' | '.' | '0'..='9' | '\u{B7}' | '\u{300}'..='\u{36F}' | '\u{203F}' | '\u{2040}')
}

/// The declarations in force.
#[derive(Default)]
pub(super) struct Namespaces {
    declared: Vec<Declaration>,
    /// The namespace of the root element; empty for none.
    pub root: String,
    /// Whether the last opened element is in the root's namespace.
    pub is_in_root: bool,
    /// The same for any element with no prefix; `None` after a change.
    is_default_root: Option<bool>,
}

pub(super) struct Declaration {
    /// How many elements are open around the one that makes it.
    depth: usize,
    prefix: String,
    uri: String,
    is_root: bool,
}

impl Namespaces {
    pub fn declare(&mut self, depth: usize, prefix: &str, uri: &str) -> Result<(), Flaw> {
        if self.declared.len() == MAX_DECLARATIONS {
            return Err(past_limit(format!("over {MAX_DECLARATIONS} namespaces are declared at once")));
        }
        self.is_default_root = None;
        self.declared.push(Declaration {
            depth,
            prefix: prefix.into(),
            uri: uri.into(),
            is_root: uri == self.root,
        });
        Ok(())
    }

    /// `None` for a prefix that needs no declaration and has none.
    #[inline]
    pub fn find(&self, prefix: &str) -> Result<Option<&Declaration>, Flaw> {
        let is_it = |declared: &&Declaration| declared.prefix.bytes().eq(prefix.bytes());
        match self.declared.iter().rfind(is_it) {
            None if !matches!(prefix, "" | "xml") => {
                Err(malformed(format_args!("the prefix \"{prefix:.80}\" is not declared")))
            }
            found => Ok(found),
        }
    }

    /// Whether the root element has made all the declarations that are in force.
    #[inline]
    pub fn are_all_of_root(&self) -> bool {
        self.declared.last().is_none_or(|declared| declared.depth == 0)
    }

    /// Enters an element with no prefix, unless the default namespace has to be looked up again.
    #[inline]
    pub fn enter_unchanged(&mut self) -> bool {
        self.is_default_root.map(|known| self.is_in_root = known).is_some()
    }

    pub fn enter(&mut self, prefix: &str, is_root: bool) -> Result<(), Flaw> {
        if is_root {
            self.root = self.find(prefix)?.map(|found| found.uri.clone()).unwrap_or_default();
            self.declared.iter_mut().for_each(|declared| declared.is_root = declared.uri == self.root);
        }
        self.is_in_root = self.find(prefix)?.map_or(self.root.is_empty(), |found| found.is_root);
        if prefix.is_empty() {
            self.is_default_root = Some(self.is_in_root);
        }
        Ok(())
    }

    /// Forgets what was declared by an element that had `depth` others around it.
    #[inline]
    pub fn leave(&mut self, depth: usize) {
        while self.declared.pop_if(|declared| declared.depth >= depth).is_some() {
            self.is_default_root = None;
        }
    }
}
