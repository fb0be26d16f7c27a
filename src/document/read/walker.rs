//! The elements of a well-formed XML file, one step at a time, in fixed memory.
//!
//! Bare tags and plain text, which are nearly all of a document, are matched in place. Every other token
//! goes through `quick-xml`, one at a time, and then through the checks that it leaves to its callers.

use std::path::Path;

use quick_xml::XmlVersion;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesDecl, BytesRef, BytesStart, Event};

use super::names::{Namespaces, is_name, plain_name_len};
use super::window::{Window, forbidden, is_xml_char};
use crate::error::{Error, Result};
use crate::payment::Flaw;

/// The longest tag or comment, and the most text between two tags. No value of a payment passes 2,048.
pub(super) const MAX_TOKEN_BYTES: usize = 64 << 10;
pub(super) const MAX_DEPTH: usize = 64;
const MAX_ATTRIBUTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Open,
    Close,
}

pub(super) struct Walker {
    file: String,
    window: Window,
    /// Where the next token starts in the window.
    position: usize,
    tree: Tree,
}

/// What is known of the document so far.
#[derive(Default)]
struct Tree {
    line: u64,
    /// The names of the open elements, end to end.
    names: String,
    /// Where each starts in `names`, and where its local part does.
    open: Vec<(usize, usize)>,
    namespaces: Namespaces,
    /// The first so many are the names and values of the last opened element; the rest are spare.
    attributes: Vec<(String, String)>,
    attribute_count: usize,
    text: String,
    has_root: bool,
    /// The last opened element was written `<a/>`.
    must_close: bool,
}

impl Walker {
    pub fn open(path: &Path) -> Result<Self> {
        let file = path.display().to_string();
        let window = Window::open(path, &file)?;
        Ok(Self { file, window, position: 0, tree: Tree { line: 1, ..Tree::default() } })
    }

    /// The next start or end of an element; `None` at the end of a whole document.
    #[inline]
    pub fn step(&mut self) -> Result<Option<Step>> {
        self.tree.text.clear();
        if std::mem::take(&mut self.tree.must_close) {
            return Ok(Some(self.tree.close()));
        }
        loop {
            // The window always holds a whole token, and enough beyond it to tell one that is too long.
            if self.window.text.len() - self.position < MAX_TOKEN_BYTES + 16 && !self.window.is_last {
                self.window.slide(std::mem::take(&mut self.position))?;
            }
            let rest = &self.window.text[self.position..];
            let token = match rest.as_bytes() {
                [] => return self.end().map(|()| None),
                [b'<', ..] => match self.tree.bare_tag(rest) {
                    Some(token) => token,
                    None => self.markup(),
                },
                [b'&', ..] => self.markup(),
                _ => self.tree.plain_text(rest).map(|length| (length, None)),
            };
            let (length, step) = token.map_err(|flaw| self.error(flaw))?;
            if length.max(self.tree.text.len()) > MAX_TOKEN_BYTES {
                return Err(self.error(too_long()));
            }
            self.position += length;
            if step.is_some() {
                return Ok(step);
            }
        }
    }

    /// After [`Step::Open`]: passes over all that the element holds, and its end.
    pub fn skip(&mut self) -> Result<()> {
        let depth = self.tree.open.len();
        while self.tree.open.len() >= depth && self.step()?.is_some() {}
        Ok(())
    }

    /// The local name of the innermost open element.
    #[inline]
    pub fn name(&self) -> &str {
        self.tree.open.last().map_or("", |&(_, local)| &self.tree.names[local..])
    }

    /// The text between the last two tags.
    #[inline]
    pub fn text(&self) -> &str {
        &self.tree.text
    }

    /// After [`Step::Open`]: the attributes that have no prefix and declare no namespace.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tree.attributes[..self.tree.attribute_count].iter().map(|(name, value)| (&name[..], &value[..]))
    }

    #[inline]
    pub fn has_attributes(&self) -> bool {
        self.tree.attribute_count > 0
    }

    pub fn namespaces(&self) -> &Namespaces {
        &self.tree.namespaces
    }

    /// The line on which the last tag ends.
    #[inline]
    pub fn line(&self) -> u64 {
        self.tree.line
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    pub fn encoding(&self) -> &'static str {
        self.window.encoding.name()
    }

    /// The length of the text, once it has all been read.
    pub fn bytes(&self) -> u64 {
        self.window.bytes
    }

    /// A fault at the current line, after which reading cannot go on.
    #[cold]
    pub fn error(&self, flaw: Flaw) -> Error {
        flaw.at(&self.file, self.tree.line, "", "").into()
    }

    fn end(&mut self) -> Result<()> {
        let flaw = match (self.window.flaw.take(), self.name()) {
            (Some(flaw), _) => flaw,
            (None, "") if self.tree.has_root => return Ok(()),
            (None, "") => Flaw::new("xml", "the file holds no element", "name an XML document"),
            (None, name) => Flaw::new("xml", format!("the file ends inside <{name}>"), "get the whole file"),
        };
        Err(self.error(flaw))
    }

    /// Takes any one token that starts with `<` or `&`.
    fn markup(&mut self) -> Token {
        let Self { window, tree, .. } = self;
        let rest = &window.text[self.position..];
        let is_first = rest.len() as u64 == window.bytes;
        // Refused by its first bytes, so that none of its declarations is even parsed.
        if rest.get(..9).is_some_and(|start| start.eq_ignore_ascii_case("<!DOCTYPE")) {
            return Err(Flaw::new(
                "doctype",
                "a DOCTYPE is never read, and no bank takes one",
                "take it out",
            ));
        }
        let mut reader = quick_xml::Reader::from_str(rest);
        reader.config_mut().check_comments = true;
        reader.config_mut().allow_unmatched_ends = true;
        let event = reader.read_event();
        let token = rest.get(..reader.buffer_position() as usize).unwrap_or(rest);
        if token.len() > MAX_TOKEN_BYTES {
            return Err(too_long());
        }
        let step = match event {
            Err(error) => match window.flaw.take().filter(|_| token.len() == rest.len()) {
                Some(flaw) => {
                    tree.count_lines(token);
                    return Err(flaw);
                }
                None => return Err(malformed(error)),
            },
            Ok(Event::Start(tag)) => Some(tree.open_tag(&tag)?),
            Ok(Event::Empty(tag)) => {
                tree.must_close = true;
                Some(tree.open_tag(&tag)?)
            }
            Ok(Event::End(tag)) => Some(tree.close_tag(tag.name().as_ref())?),
            Ok(Event::CData(data)) => tree.add_text(&data.xml10_content()).map(|()| None)?,
            Ok(Event::GeneralRef(reference)) => {
                tree.add_text(resolve(&reference)?.encode_utf8(&mut [0; 4])).map(|()| None)?
            }
            Ok(Event::Comment(_)) => None,
            Ok(Event::PI(pi)) if is_name(pi.target()) && !pi.target().eq_ignore_ascii_case("xml") => None,
            Ok(Event::Decl(declaration)) if is_first => check_declaration(&declaration).map(|()| None)?,
            Ok(Event::Decl(_)) => return Err(malformed("nothing may stand before <?xml ...?>")),
            Ok(_) => return Err(malformed("this is no markup of XML")),
        };
        tree.count_lines(token);
        Ok((token.len(), step))
    }
}

/// The length of a token, and the step that it makes, if any.
type Token = Result<(usize, Option<Step>), Flaw>;

impl Tree {
    /// Takes `<name>`, or the `</name>` that is due.
    #[inline]
    fn bare_tag(&mut self, rest: &str) -> Option<Token> {
        if let [_, b'/', after @ ..] = rest.as_bytes() {
            let name = &self.names.as_bytes()[self.open.last()?.0..];
            let length = name.len();
            let is_due = after.get(length) == Some(&b'>') && after.iter().zip(name).all(|(a, b)| a == b);
            return is_due.then(|| Ok((length + 3, Some(self.close()))));
        }
        let length = plain_name_len(&rest.as_bytes()[1..]);
        (length > 0 && rest.as_bytes().get(length + 1) == Some(&b'>')).then(|| {
            self.attribute_count = 0;
            self.enter(&rest[1..=length], 0).map(|step| (length + 2, Some(step)))
        })
    }

    /// Takes text up to the next markup or line end.
    #[inline]
    fn plain_text(&mut self, rest: &str) -> Result<usize, Flaw> {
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
    fn add_text(&mut self, text: &str) -> Result<(), Flaw> {
        if self.open.is_empty() {
            return Err(Flaw::new("xml", "there is text outside the root element", "name an XML document"));
        }
        self.text.push_str(text);
        Ok(())
    }

    fn open_tag(&mut self, tag: &BytesStart) -> Result<Step, Flaw> {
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
            if let Some(c) = value.chars().find(|&c| !is_xml_char(c)) {
                return Err(forbidden(c));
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
        self.open.push((self.names.len(), self.names.len() + local));
        self.names.push_str(name);
        Ok(Step::Open)
    }

    fn close_tag(&mut self, name: &str) -> Result<Step, Flaw> {
        match self.open.last().map(|&(start, _)| &self.names[start..]) {
            Some(due) if due == name => Ok(self.close()),
            Some(due) => Err(malformed(format_args!("<{due:.80}> is closed by </{name:.80}>"))),
            None => Err(malformed(format_args!("</{name:.80}> closes nothing"))),
        }
    }

    #[inline]
    fn close(&mut self) -> Step {
        let (start, _) = self.open.pop().expect("only an open element is closed");
        self.names.truncate(start);
        self.namespaces.leave(self.open.len());
        Step::Close
    }

    fn count_lines(&mut self, token: &str) {
        let bytes = token.as_bytes();
        let ends_a_line = |&place: &usize| !bytes[place..].starts_with(b"\r\n");
        self.line += memchr::memchr2_iter(b'\n', b'\r', bytes).filter(ends_a_line).count() as u64;
    }
}

fn resolve(reference: &BytesRef) -> Result<char, Flaw> {
    match reference.resolve_char_ref().map_err(malformed)? {
        Some(c) if is_xml_char(c) => Ok(c),
        Some(c) => Err(forbidden(c)),
        None => resolve_xml_entity(reference).and_then(|text| text.chars().next()).ok_or_else(|| {
            let problem = format!("&{:.40}; is not known, and no entity is expanded", &**reference);
            Flaw::new("entity", problem, "write the character itself, and & as &amp;")
        }),
    }
}

fn check_declaration(declaration: &BytesDecl) -> Result<(), Flaw> {
    if declaration.version().map_err(malformed)? != "1.0" {
        return Err(malformed("only version 1.0 of XML is read"));
    }
    match declaration.encoding().transpose().map_err(malformed)? {
        Some(label) if encoding_rs::Encoding::for_label(label.as_bytes()).is_none() => {
            Err(Flaw::new("encoding", format!("\"{label:.40}\" is no known encoding"), "write UTF-8"))
        }
        _ => Ok(()),
    }
}

/// What XML counts as white space.
pub(super) const SPACES: [char; 4] = [' ', '\t', '\n', '\r'];

#[inline]
pub(super) fn is_blank(text: &str) -> bool {
    text.bytes().all(|byte| byte <= b' ')
}

#[cold]
pub(super) fn malformed(problem: impl std::fmt::Display) -> Flaw {
    Flaw::new("xml", format!("this is not well-formed XML: {problem}"), "have the file written again")
}

#[cold]
pub(super) fn past_limit(problem: String) -> Flaw {
    Flaw::new("xml_limit", problem, "no payment document needs that: check what wrote the file")
}

fn too_long() -> Flaw {
    past_limit(format!("a tag, a comment or a text is longer than {} KiB", MAX_TOKEN_BYTES >> 10))
}
