//! The XML plumbing that the parts of a workbook share.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};
use std::str::FromStr;

use memchr::memmem::Finder;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::input::Defect;
use crate::input::MAX_ROW_BYTES;
use crate::input::stream::Stream;

/// The most XML that is walked: a list of sheets or styles, or what stands before a sheet's rows.
const MAX_WALKED_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 64;
const READ_AHEAD_BYTES: usize = 128 << 10;

pub(super) fn damaged(detail: impl std::fmt::Display) -> io::Error {
    Defect::damaged(detail).into()
}

pub(super) fn from_xml(error: impl Into<quick_xml::Error>) -> io::Error {
    match error.into() {
        quick_xml::Error::Io(error) => std::sync::Arc::try_unwrap(error).unwrap_or_else(damaged),
        other => damaged(other),
    }
}

/// The value of an attribute, whatever its prefix.
pub(super) fn attribute<'a>(tag: &'a BytesStart<'_>, name: &str) -> io::Result<Option<Cow<'a, str>>> {
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute.map_err(from_xml)?;
        if attribute.key.local_name().as_ref() == name && attribute.key.as_namespace_binding().is_none() {
            return attribute.normalized_value(XmlVersion::Implicit1_0).map(Some).map_err(from_xml);
        }
    }
    Ok(None)
}

pub(super) fn number<T: FromStr>(tag: &BytesStart<'_>, name: &str) -> io::Result<Option<T>> {
    let parse =
        |text: Cow<'_, str>| text.trim().parse().map_err(|_| damaged(format_args!("{name} is no number")));
    attribute(tag, name)?.map(parse).transpose()
}

pub(super) fn flag(tag: &BytesStart<'_>, name: &str) -> io::Result<bool> {
    Ok(matches!(attribute(tag, name)?.as_deref().map(str::trim), Some("1" | "true")))
}

/// Calls `each` with every tag that opens an element, and whether it is empty, until that gives `false`.
pub(super) fn walk(
    stream: &mut Stream,
    mut each: impl FnMut(&BytesStart<'_>, bool) -> io::Result<bool>,
) -> io::Result<()> {
    let mut reader = Reader::from_reader(stream.take(0));
    let (mut buffer, mut open_names) = (Vec::new(), Vec::new());
    // The reader holds the names of all open elements.
    let are_few =
        |lengths: &[usize]| lengths.len() <= MAX_DEPTH && lengths.iter().sum::<usize>() <= MAX_ROW_BYTES;
    while reader.buffer_position() < MAX_WALKED_BYTES && are_few(&open_names) {
        buffer.clear();
        reader.get_mut().set_limit(MAX_ROW_BYTES as u64);
        let goes_on = match reader.read_event_into(&mut buffer).map_err(from_xml)? {
            Event::Start(tag) => {
                open_names.push(tag.name().as_ref().len());
                each(&tag, false)?
            }
            Event::End(_) => open_names.pop().is_some(),
            Event::Empty(tag) => each(&tag, true)?,
            Event::Eof => false,
            _ => true,
        };
        if reader.get_ref().limit() == 0 {
            break;
        }
        if !goes_on {
            return Ok(());
        }
    }
    let problem = "the workbook has too much besides its cells";
    Err(Defect::new("file_size", problem, "save the sheet as CSV, or copy its values into a new workbook")
        .into())
}

/// Appends the text of the element that `reader` has just entered, and leaves that element.
pub(super) fn append_text(reader: &mut Reader<&[u8]>, out: &mut String) -> io::Result<()> {
    loop {
        match reader.read_event().map_err(from_xml)? {
            Event::Text(text) => out.push_str(&text.xml10_content()),
            Event::CData(text) => out.push_str(&text.xml10_content()),
            Event::GeneralRef(name) => match name.resolve_char_ref().map_err(from_xml)? {
                Some(character) => out.push(character),
                None => out.push_str(
                    quick_xml::escape::resolve_xml_entity(&name)
                        .ok_or_else(|| damaged("an unknown entity"))?,
                ),
            },
            Event::End(_) => return Ok(()),
            Event::Comment(_) | Event::PI(_) => {}
            _ => return Err(damaged("a text is not closed")),
        }
    }
}

/// Like [`append_text`] for a text that may have runs of several fonts, and a guide to pronouncing it.
pub(super) fn append_rich_text(reader: &mut Reader<&[u8]>, out: &mut String) -> io::Result<()> {
    let mut depth = 0;
    loop {
        match reader.read_event().map_err(from_xml)? {
            Event::Start(tag) => match tag.local_name().as_ref() {
                "t" => append_text(reader, out)?,
                "rPh" => _ = reader.read_to_end(tag.name()).map_err(from_xml)?,
                _ => depth += 1,
            },
            Event::End(_) if depth == 0 => return Ok(()),
            Event::End(_) => depth -= 1,
            Event::Eof => return Err(damaged("a text is not closed")),
            _ => {}
        }
    }
}

/// Splits `<t>text</t>rest` if the text stands as it is meant, with no entity or carriage return.
#[inline]
pub(super) fn simple_text(xml: &str) -> Option<(&str, &str)> {
    let inside = xml.strip_prefix("<t>").or_else(|| xml.strip_prefix("<t xml:space=\"preserve\">"))?;
    let (text, rest) = inside.split_at(memchr::memchr3(b'<', b'&', b'\r', inside.as_bytes())?);
    Some((text, rest.strip_prefix("</t>")?))
}

/// Appends a text in which `_x000D_` and the like stand for characters that XML cannot hold.
pub(super) fn append_unescaped(mut text: &str, out: &mut String) {
    while let Some(at) = memchr::memchr(b'_', text.as_bytes()) {
        let code = text[at..].strip_prefix("_x").and_then(|rest| rest.get(..5)?.strip_suffix('_'));
        let code =
            code.filter(|code| !code.starts_with('+')).and_then(|code| u32::from_str_radix(code, 16).ok());
        let (character, length) = code.and_then(char::from_u32).map_or(('_', 1), |character| (character, 7));
        out.push_str(&text[..at]);
        out.push(character);
        text = &text[at + length..];
    }
    out.push_str(text);
}

/// Cuts a long list of elements apart without parsing it: the rows of a sheet, or the shared texts.
///
/// A tag inside a comment would mislead it, but then the parser refuses the piece before the cut.
pub(super) struct Elements {
    stream: Stream,
    /// Such as `<row`, with the prefix that the file uses.
    opening: Finder<'static>,
    /// The start of the tag that closes the list.
    closing: Finder<'static>,
    /// The bytes of the element at which the stream stands, up to the next; 0 at the end.
    length: usize,
}

impl Elements {
    /// Stands at the first `element` in the first `list` of a part.
    pub fn open(mut stream: Stream, list: &str, element: &str) -> io::Result<Self> {
        let mut found = None;
        walk(&mut stream, |tag, is_empty| {
            found = tag
                .name()
                .as_ref()
                .strip_suffix(list)
                .filter(|_| tag.local_name().as_ref() == list)
                .map(|prefix| (prefix.to_owned(), is_empty));
            Ok(found.is_none())
        })?;
        let (prefix, is_empty) = found.ok_or_else(|| damaged(format_args!("a part has no {list}")))?;
        let finder = |text: String| Finder::new(&text).into_owned();
        let (opening, closing) = (finder(format!("<{prefix}{element}")), finder(format!("</{prefix}{list}")));
        let mut elements = Self { stream, opening, closing, length: 0 };
        if !is_empty {
            elements.length = elements.find_next(0)?;
            // Anything but space here would be elements under another prefix, which must not be lost.
            if !elements.stream.ahead()[..elements.length].trim_ascii().is_empty() {
                return Err(damaged(format_args!("{list} does not start with {element}")));
            }
            elements.advance()?;
        }
        Ok(elements)
    }

    pub fn current(&self) -> Option<&[u8]> {
        (self.length > 0).then(|| &self.stream.ahead()[..self.length])
    }

    pub fn advance(&mut self) -> io::Result<()> {
        self.stream.consume(std::mem::take(&mut self.length));
        if self.stream.ahead().starts_with(self.closing.needle()) {
            // The part's checksum comes after its last byte.
            return self.stream.skip(u64::MAX);
        }
        self.length = self.find_next(1)?;
        Ok(())
    }

    /// Where the next element starts or the list ends.
    fn find_next(&mut self, from: usize) -> io::Result<usize> {
        loop {
            let text = self.stream.ahead();
            let name_ends = |at: &usize| {
                text.get(at + self.opening.needle().len()).is_some_and(|byte| b"> /\t\r\n".contains(byte))
            };
            let next = self.opening.find_iter(&text[from..]).map(|at| from + at).find(name_ends);
            if let Some(next) = next.or_else(|| self.closing.find(text)).filter(|&next| next <= MAX_ROW_BYTES)
            {
                return Ok(next);
            }
            let known = text.len();
            if known > MAX_ROW_BYTES + READ_AHEAD_BYTES {
                return Err(Defect::long_row().into());
            }
            if self.stream.peek(known + READ_AHEAD_BYTES)?.len() == known {
                return Err(if known > MAX_ROW_BYTES {
                    Defect::long_row().into()
                } else {
                    damaged("a list is not closed")
                });
            }
        }
    }
}
