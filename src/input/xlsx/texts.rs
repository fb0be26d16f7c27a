//! The shared strings: every text of a workbook once, to which cells refer by index.
//!
//! The first texts stay in memory, and the most used are among them. The rest go to a [`Scratch`].

use std::io;

use quick_xml::Reader;
use quick_xml::events::Event;
use xxhash_rust::xxh3::Xxh3Default;

use super::scratch::{Scratch, TextCache};
use super::xml::{self, Elements};
use crate::input::Opening;
use crate::input::stream::Stream;

/// A cell holds 32,767 characters at most.
const MAX_TEXT_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Texts {
    resident: String,
    /// Where each resident text starts, and where the last ends.
    bounds: Vec<u32>,
    scratch: Option<Scratch>,
}

impl Texts {
    pub fn read(part: Stream, opening: &Opening<'_>, hasher: &mut Xxh3Default) -> io::Result<Self> {
        let mut elements = Elements::open(part, "sst", "si")?;
        let (mut resident, mut bounds, mut scratch) = (String::new(), vec![0], None::<Scratch>);
        let resident_bytes = (opening.memory / 2).min(1 << 31);
        let (mut text, mut escaped) = (String::new(), String::new());
        while let Some(element) = elements.current() {
            text.clear();
            parse(element, &mut escaped, &mut text)?;
            hasher.update(text.as_bytes());
            hasher.update(&[0xFF]);
            if scratch.is_none() && resident.len() + size_of_val(&bounds[..]) >= resident_bytes {
                scratch = Some(Scratch::new(opening.scratch)?);
            }
            if let Some(scratch) = &mut scratch {
                scratch.push(&text, opening)?;
            } else {
                resident.push_str(&text);
                bounds.push(resident.len() as u32);
            }
            elements.advance()?;
        }
        scratch.iter_mut().try_for_each(|scratch| scratch.write_block(opening))?;
        Ok(Self { resident, bounds, scratch })
    }

    pub fn scratch_bytes(&self) -> u64 {
        self.scratch.as_ref().map_or(0, |scratch| scratch.bytes)
    }

    #[inline]
    pub fn get<'a>(&'a self, index: usize, cache: &'a mut TextCache) -> io::Result<&'a str> {
        if let Some(&[start, end, ..]) = self.bounds.get(index..) {
            return Ok(&self.resident[start as usize..end as usize]);
        }
        let text = self.scratch.as_ref().map(|scratch| scratch.get(index - (self.bounds.len() - 1), cache));
        text.transpose()?.flatten().ok_or_else(|| xml::damaged("a cell refers to a text that is missing"))
    }
}

fn parse(element: &[u8], escaped: &mut String, text: &mut String) -> io::Result<()> {
    let element = simdutf8::basic::from_utf8(element).map_err(xml::damaged)?;
    if let Some((simple, "</si>")) = element.strip_prefix("<si>").and_then(xml::simple_text) {
        xml::append_unescaped(simple, text);
    } else {
        let mut reader = Reader::from_str(element);
        escaped.clear();
        if let Event::Start(_) = reader.read_event().map_err(xml::from_xml)? {
            xml::append_rich_text(&mut reader, escaped)?;
        }
        // A text hidden here under another prefix would shift the index of all that follow.
        if !element[reader.buffer_position() as usize..].trim().is_empty() && !element.contains("extLst") {
            return Err(xml::damaged("something stands between two texts"));
        }
        xml::append_unescaped(escaped, text);
    }
    if text.len() > MAX_TEXT_BYTES {
        Err(xml::damaged("a text is longer than a cell can be"))
    } else {
        Ok(())
    }
}
