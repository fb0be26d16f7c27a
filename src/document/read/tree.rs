//! The open elements of a document, and the rules of well-formedness for the tags and text that come next.

use quick_xml::XmlVersion;
use quick_xml::events::BytesStart;

use super::names::{NameKey, Namespaces, is_name, plain_name_len};
use super::walker::{MAX_DEPTH, SPACES, Step, is_blank, malformed, past_limit};
use super::window::forbidden_in;
use crate::error::Flaw;

const MAX_ATTRIBUTES: usize = 64;

pub(super) struct Open {
    /// Where its name starts in [`Tree::names`].
    start: usize,
    /// Of its local name.
    pub key: NameKey,
}

/// What is known of the document so far.
#[derive(Default)]
pub(super) struct Tree {
    pub line: u64,
    /// The names of the open elements, end to end.
    names: Vec<u8>,
    pub open: Vec<Open>,
    pub namespaces: Namespaces,
    /// The first so many are the names and values of the last opened element; the rest are spare.
    pub attributes: Vec<(String, String)>,
    pub attribute_count: usize,
    pub text: String,
    pub has_root: bool,
    /// The last opened element was written `<a/>`.
    pub must_close: bool,
}

/// The length of a token, and the step that it makes, if any.
pub(super) type Token = Result<(usize, Option<Step>), Flaw>;

impl Tree {
    pub fn new() -> Self {
        Self { line: 1, ..Self::default() }
    }

    /// The name of the innermost open element, with its prefix.
    pub fn innermost(&self) -> Option<&str> {
        str::from_utf8(&self.names[self.open.last()?.start..]).ok()
    }

    /// Takes `<name>`, or the `</name>` that is due, if the name is short and has no prefix.
    #[inline(always)]
    pub fn bare_tag(&mut self, rest: &[u8]) -> Option<(usize, Option<Step>)> {
        let innermost = self.open.last()?;
        if let [_, b'/', after @ ..] = rest {
            let (after, length) = (after.first_chunk()?, self.names.len() - innermost.start);
            let is_due =
                after.get(length) == Some(&b'>') && NameKey::of_start(after, length) == innermost.key;
            return is_due.then(|| (length + 3, Some(self.close())));
        }
        let after = rest[1..].first_chunk()?;
        let length = plain_name_len(after);
        let fits = length > 0 && after.get(length) == Some(&b'>') && self.open.len() < MAX_DEPTH;
        (fits && self.namespaces.enter_unchanged()).then(|| {
            let start = self.names.len();
            self.open.push(Open { start, key: NameKey::of_start(after, length) });
            // A copy of fixed size needs no call.
            self.names.extend_from_slice(after);
            self.names.truncate(start + length);
            self.attribute_count = 0;
            (length + 2, Some(Step::Open))
        })
    }

    /// Takes text up to the next markup or line end.
    #[inline]
    pub fn plain_text(&mut self, rest: &str) -> Result<usize, Flaw> {
        static ENDS_A_RUN: [bool; 256] = {
            let mut table = [false; 256];
            (table[b'<' as usize], table[b'&' as usize], table[b']' as usize]) = (true, true, true);
            (table[b'\n' as usize], table[b'\r' as usize]) = (true, true);
            table
        };
        let start = match rest.as_bytes() {
            [b']', b']', b'>', ..] => return Err(malformed("text cannot hold \"]]>\"")),
            [b']', ..] => {
                self.add_text("]")?;
                1
            }
            bytes @ [b'\n' | b'\r', ..] => {
                self.line += 1;
                self.text.push('\n');
                1 + usize::from(bytes.starts_with(b"\r\n"))
            }
            _ => 0,
        };
        let run = rest.as_bytes()[start..].iter().position(|&byte| ENDS_A_RUN[usize::from(byte)]);
        let end = run.map_or(rest.len(), |run| start + run);
        match &rest[start..end] {
            text if self.open.is_empty() && is_blank(text) => {}
            text => self.add_text(text)?,
        }
        Ok(end)
    }

    #[inline]
    pub fn add_text(&mut self, text: &str) -> Result<(), Flaw> {
        if self.open.is_empty() {
            return Err(Flaw::new("xml", "there is text outside the root element", "name an XML document"));
        }
        self.text.push_str(text);
        Ok(())
    }

    pub fn open_tag(&mut self, tag: &BytesStart) -> Result<Step, Flaw> {
        self.attribute_count = 0;
        let mut prefixes = Vec::new();
        for (index, attribute) in tag.attributes().enumerate() {
            let attribute = attribute.map_err(malformed)?;
            let name = attribute.key.into_inner();
            if index == MAX_ATTRIBUTES {
                return Err(past_limit(format!("an element has over {MAX_ATTRIBUTES} attributes")));
            }
            let offset = name.as_ptr().addr() - tag.as_ptr().addr();
            if !is_name(name) || !tag[..offset].ends_with(SPACES) || attribute.value.contains('<') {
                return Err(malformed("an attribute is not written as name=\"value\", after a space"));
            }
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(malformed)?;
            if let Some((_, flaw)) = forbidden_in(&value) {
                return Err(flaw);
            }
            match name.split_once(':') {
                None if name == "xmlns" => self.namespaces.declare(self.open.len(), "", &value)?,
                Some(("xmlns", prefix)) => self.namespaces.declare(self.open.len(), prefix, &value)?,
                Some((prefix, _)) => prefixes.push(prefix),
                None => self.keep_attribute(name, &value),
            }
        }
        prefixes.into_iter().try_for_each(|prefix| self.namespaces.find(prefix).map(drop))?;
        let name = tag.name().into_inner();
        if !is_name(name) {
            return Err(malformed("\"<\" is followed by no name; in text it is written &lt;"));
        }
        self.enter(name, name.find(':').map_or(0, |colon| colon + 1))
    }

    fn keep_attribute(&mut self, name: &str, value: &str) {
        self.attribute_count += 1;
        self.attributes.resize(self.attribute_count, Default::default());
        let kept = &mut self.attributes[self.attribute_count - 1];
        name.clone_into(&mut kept.0);
        value.clone_into(&mut kept.1);
    }

    /// The local part of `name` starts at `local`.
    #[inline]
    fn enter(&mut self, name: &str, local: usize) -> Result<Step, Flaw> {
        if self.open.len() == MAX_DEPTH {
            return Err(past_limit(format!("elements are nested over {MAX_DEPTH} deep")));
        }
        if self.open.is_empty() && std::mem::replace(&mut self.has_root, true) {
            return Err(Flaw::new("xml", "a second document starts here", "give each a file of its own"));
        }
        self.namespaces.enter(&name[..local.saturating_sub(1)], self.open.is_empty())?;
        self.open.push(Open { start: self.names.len(), key: NameKey::of(&name[local..]) });
        self.names.extend_from_slice(name.as_bytes());
        Ok(Step::Open)
    }

    pub fn close_tag(&mut self, name: &str) -> Result<Step, Flaw> {
        match self.innermost() {
            Some(due) if due == name => Ok(self.close()),
            Some(due) => Err(malformed(format_args!("<{due:.80}> is closed by </{name:.80}>"))),
            None => Err(malformed(format_args!("</{name:.80}> closes nothing"))),
        }
    }

    #[inline(always)]
    pub fn close(&mut self) -> Step {
        let Open { start, .. } = self.open.pop().expect("only an open element is closed");
        self.names.truncate(start);
        self.namespaces.leave(self.open.len());
        Step::Close
    }

    pub fn count_lines(&mut self, token: &str) {
        let bytes = token.as_bytes();
        let ends_a_line = |&place: &usize| !bytes[place..].starts_with(b"\r\n");
        self.line += memchr::memchr2_iter(b'\n', b'\r', bytes).filter(ends_a_line).count() as u64;
    }
}
