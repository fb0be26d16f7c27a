//! The elements of a well-formed XML file, one step at a time, in fixed memory.
//!
//! Bare tags and plain text, which are nearly all of a document, are matched in place. Every other token
//! goes through `quick-xml`, one at a time, and then through the checks that it leaves to its callers.

use std::path::Path;

use encoding_rs::Encoding;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesDecl, BytesRef, Event};

use super::names::{NameKey, Namespaces, is_name};
use super::tree::{Token, Tree};
use super::window::{Packing, Window, forbidden_in, windows};
use crate::error::{Error, Flaw, Result};
use crate::input::{InputFile, Stream};
use crate::parallel::Refiller;

/// The longest tag or comment, and the most text between two tags. No value of a payment passes 2,048.
pub(super) const MAX_TOKEN_BYTES: usize = 64 << 10;
/// The window always holds a whole token, and enough beyond it to tell one that is too long.
pub(super) const AHEAD_BYTES: usize = MAX_TOKEN_BYTES + 16;
pub(super) const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Open,
    Close,
}

/// A place between two tokens.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    /// In the text of the whole file.
    pub offset: u64,
    pub line: u64,
}

pub(super) struct Walker {
    file: String,
    pub packing: Packing,
    windows: Refiller<Window>,
    window: Window,
    /// Where the next token starts in the window.
    position: usize,
    tree: Tree,
}

impl Walker {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        Self::new(&name, Stream::new(InputFile::open(path, &name)?.range(0..u64::MAX)))
    }

    /// Messages call the bytes `name`.
    pub fn new(name: &str, bytes: Stream) -> Result<Self> {
        let (windows, packing) = windows(name, bytes)?;
        Ok(Self {
            file: name.into(),
            packing,
            windows,
            window: Window::default(),
            position: 0,
            tree: Tree::new(),
        })
    }

    /// The next start or end of an element; `None` at the end of a whole document.
    #[inline]
    pub fn step(&mut self) -> Result<Option<Step>> {
        self.tree.text.clear();
        if std::mem::take(&mut self.tree.must_close) {
            return Ok(Some(self.tree.close()));
        }
        loop {
            if self.window.text.len() - self.position < AHEAD_BYTES && !self.window.is_last {
                self.slide()?;
            }
            let rest = &self.window.text[self.position..];
            let token = match rest.as_bytes() {
                [] => return self.end().map(|()| None),
                [b'<', ..] => match self.tree.bare_tag(rest.as_bytes()) {
                    Some(token) => Ok(token),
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

    #[inline]
    pub fn spot(&self) -> Spot {
        let unread = self.window.text.len() - self.position;
        Spot { offset: self.window.end - unread as u64, line: self.tree.line }
    }

    /// What has been read since `spot`, if the window still holds it.
    pub fn since(&self, spot: Spot) -> Option<&[u8]> {
        let start = self.position.checked_sub(usize::try_from(self.spot().offset - spot.offset).ok()?)?;
        Some(&self.window.text.as_bytes()[start..self.position])
    }

    /// After [`Step::Open`]: some of the text to come, too little to pass a limit. `None` if the element is
    /// empty, or if the same text may mean something else in another place.
    #[inline]
    pub fn ahead(&self) -> Option<&str> {
        let rest = &self.window.text[self.position..];
        let is_alike = !self.tree.must_close && self.tree.namespaces.are_all_of_root();
        is_alike.then(|| &rest[..rest.floor_char_boundary(MAX_TOKEN_BYTES)])
    }

    /// Passes over a start of [`Self::ahead`] that is known to be whole, well-formed elements.
    #[inline]
    pub fn pass(&mut self, bytes: usize, lines: u64) {
        self.position += bytes;
        self.tree.line += lines;
    }

    pub fn read_ahead(&mut self) {
        self.windows.work_ahead();
    }

    /// The local name of the innermost open element.
    #[inline]
    pub fn name(&self) -> &str {
        let name = self.tree.innermost().unwrap_or_default();
        name.split_once(':').map_or(name, |(_, local)| local)
    }

    /// The key of [`Self::name`].
    #[inline]
    pub fn name_key(&self) -> NameKey {
        self.tree.open.last().map(|open| open.key).unwrap_or_default()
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

    /// The length of the text, once it has all been read.
    pub fn bytes(&self) -> u64 {
        self.window.end
    }

    /// A fault at the current line, after which reading cannot go on.
    #[cold]
    pub fn error(&self, flaw: Flaw) -> Error {
        flaw.at(self.file(), self.tree.line, "", "").into()
    }

    #[cold]
    fn slide(&mut self) -> Result<()> {
        let Spot { offset, .. } = self.spot();
        self.windows.refill(&mut self.window)?;
        self.position = self.window.text.len() - (self.window.end - offset) as usize;
        Ok(())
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
        let is_first = rest.len() as u64 == window.end;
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

fn resolve(reference: &BytesRef) -> Result<char, Flaw> {
    match reference.resolve_char_ref().map_err(malformed)? {
        Some(c) => forbidden_in(c.encode_utf8(&mut [0; 4])).map_or(Ok(c), |(_, flaw)| Err(flaw)),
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
        Some(label) if Encoding::for_label(label.as_bytes()).is_none() => {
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
