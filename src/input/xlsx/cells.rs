//! Parses the XML of one row.
//!
//! Spreadsheets write nearly every row in one simple way, which [`RowParser::simple`] matches directly.
//! Any other row goes through `quick-xml` in [`RowParser::general`], which defines what a row means.

use std::io;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::scratch::TextCache;
use super::value::Stored;
use super::workbook::Workbook;
use super::xml;
use crate::input::Defect;
use crate::input::chunk::Cells;
use crate::input::{MAX_COLUMNS, MAX_ROW_BYTES};

/// The number of the row that `xml` starts with. One that states none follows `previous`.
pub(super) fn row_number(xml: &[u8], previous: u64) -> io::Result<u64> {
    let simple =
        xml.strip_prefix(b"<row r=\"").and_then(leading_number).filter(|(_, rest)| rest.starts_with(b"\""));
    let stated = match simple {
        Some((number, _)) => Some(number as u32),
        None => match Reader::from_reader(xml).read_event().map_err(xml::from_xml)? {
            Event::Start(tag) | Event::Empty(tag) => xml::number::<u32>(&tag, "r")?,
            _ => None,
        },
    };
    let number = stated.map_or(previous + 1, u64::from);
    if number > previous { Ok(number) } else { Err(xml::damaged("its rows are out of order")) }
}

/// Up to nine digits, and what follows them.
#[inline]
fn leading_number(text: &[u8]) -> Option<(usize, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count());
    (!digits.is_empty())
        .then(|| (digits.iter().fold(0, |sum, digit| sum * 10 + usize::from(digit - b'0')), rest))
}

/// The column of a reference such as `AB12`, counted from 0, and what follows its letters.
#[inline]
fn leading_column(text: &[u8]) -> Option<(usize, &[u8])> {
    let (letters, rest) =
        text.split_at(text.iter().take(4).take_while(|byte| byte.is_ascii_uppercase()).count());
    let column = letters.iter().fold(0, |sum, letter| sum * 26 + usize::from(letter - b'A') + 1);
    Some((column.checked_sub(1)?, rest))
}

pub(super) struct RowParser<'a> {
    workbook: &'a Workbook,
    pub cells: &'a mut Cells,
    cache: &'a mut TextCache,
    /// The first column that the next cell may have.
    next_column: usize,
}

impl<'a> RowParser<'a> {
    pub fn new(workbook: &'a Workbook, cells: &'a mut Cells, cache: &'a mut TextCache) -> Self {
        Self { workbook, cells, cache, next_column: 0 }
    }

    /// Fills `cells` up to the last that holds something, and tells whether the row is hidden.
    pub fn parse(&mut self, xml: &[u8]) -> io::Result<bool> {
        let xml = simdutf8::basic::from_utf8(xml).map_err(xml::damaged)?;
        self.start_over();
        if self.simple(xml).is_some() {
            return Ok(false);
        }
        self.start_over();
        self.general(xml)
    }

    pub fn is_empty(&self) -> bool {
        self.cells.text.trim_start().is_empty()
    }

    fn start_over(&mut self) {
        self.cells.clear();
        self.next_column = 0;
    }

    #[inline]
    fn add(&mut self, column: usize, cell: Stored<'_>) -> io::Result<()> {
        if column < self.next_column || column >= MAX_COLUMNS {
            return Err(xml::damaged("the cells of a row are out of order"));
        }
        self.next_column = column + 1;
        self.cells.set(column, |out| self.workbook.write_value(cell, self.cache, out))?;
        if self.cells.text.len() > MAX_ROW_BYTES { Err(Defect::long_row().into()) } else { Ok(()) }
    }

    /// Gives `None` for a row that is hidden, faulty or written in another way.
    fn simple(&mut self, xml: &str) -> Option<()> {
        let mut rest = xml.as_bytes().strip_prefix(b"<row")?;
        // The text at which `rest` stands.
        let text = |rest: &[u8]| &xml[xml.len() - rest.len()..];
        while let [b' ', attribute @ ..] = rest {
            let (name, value) =
                attribute.split_at(attribute.iter().position(|byte| b"= /\t\r\n>".contains(byte))?);
            let value = value.strip_prefix(b"=\"")?;
            let (value, after) = value.split_at(value.iter().position(|&byte| byte == b'"')?);
            match (name, value) {
                (b"hidden", b"0" | b"false") | (b"ht", [b'1'..=b'9', ..]) => {}
                _ if name.ends_with(b"hidden") || name == b"ht" => return None,
                _ => {}
            }
            rest = &after[1..];
        }
        if rest == b"/>" {
            return Some(());
        }
        rest = rest.strip_prefix(b">")?;
        while let Some(inside) = rest.strip_prefix(b"<c") {
            let (mut cell, mut column) = (Stored::default(), self.next_column);
            rest = inside;
            while let [b' ', name, b'=', b'"', value @ ..] = rest {
                rest = match name {
                    b'r' => {
                        (column, rest) = leading_column(value)?;
                        leading_number(rest)?.1
                    }
                    b's' => {
                        (cell.style, rest) = leading_number(value)?;
                        rest
                    }
                    b't' => {
                        let length = value.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
                        cell.kind = &text(value)[..length];
                        &value[length..]
                    }
                    _ => return None,
                }
                .strip_prefix(b"\"")?;
            }
            if let Some(after) = rest.strip_prefix(b"/>").or_else(|| rest.strip_prefix(b" />")) {
                rest = after;
            } else {
                rest = rest.strip_prefix(b">")?;
                if rest.starts_with(b"<f") {
                    rest = after_formula(rest)
                        .filter(|after| after.starts_with(b"<v>") && !after.starts_with(b"<v><"))?;
                }
                if let Some(value) = rest.strip_prefix(b"<v>") {
                    let length = value.iter().position(|byte| matches!(byte, b'<' | b'&' | b'\r'))?;
                    cell.value = Some(&text(value)[..length]);
                    rest = value[length..].strip_prefix(b"</v>")?;
                } else if let Some(value) = rest.strip_prefix(b"<is>") {
                    let (value, after) = xml::simple_text(text(value))?;
                    cell.value = Some(value);
                    rest = after.as_bytes().strip_prefix(b"</is>")?;
                }
                rest = rest.strip_prefix(b"</c>")?;
            }
            self.add(column, cell).ok()?;
        }
        (rest.trim_ascii_end() == b"</row>").then_some(())
    }

    fn general(&mut self, xml: &str) -> io::Result<bool> {
        let mut reader = Reader::from_str(xml);
        reader.config_mut().expand_empty_elements = true;
        let Event::Start(row) = reader.read_event().map_err(xml::from_xml)? else { return Err(unexpected()) };
        let is_hidden = xml::flag(&row, "hidden")?
            || xml::attribute(&row, "ht")?.is_some_and(|height| height.parse() == Ok(0.0));
        let (mut value, mut formula) = (String::new(), String::new());
        while let Some(tag) = next_child(&mut reader)? {
            if tag.local_name().as_ref() != "c" {
                reader.read_to_end(tag.name()).map_err(xml::from_xml)?;
                continue;
            }
            let column = match xml::attribute(&tag, "r")? {
                Some(reference) => leading_column(reference.as_bytes()).ok_or_else(unexpected)?.0,
                None => self.next_column,
            };
            value.clear();
            formula.clear();
            let (mut has_value, mut has_formula) = (false, false);
            while let Some(child) = next_child(&mut reader)? {
                let name = child.local_name();
                match name.as_ref() {
                    "v" => xml::append_text(&mut reader, &mut value)?,
                    "is" => xml::append_rich_text(&mut reader, &mut value)?,
                    "f" => xml::append_text(&mut reader, &mut formula)?,
                    _ => _ = reader.read_to_end(child.name()).map_err(xml::from_xml)?,
                }
                has_value |= matches!(name.as_ref(), "v" | "is");
                has_formula |= name.as_ref() == "f";
            }
            let kind = xml::attribute(&tag, "t")?.unwrap_or_default();
            let style = xml::number(&tag, "s")?.unwrap_or_default();
            let (value, formula) = (has_value.then_some(&*value), has_formula.then_some(&*formula));
            self.add(column, Stored { kind: &kind, style, value, formula })?;
        }
        // A row hidden here under another prefix would be lost.
        if xml[reader.buffer_position() as usize..].trim().is_empty() {
            Ok(is_hidden)
        } else {
            Err(unexpected())
        }
    }
}

/// What follows `<f>...</f>` or `<f .../>`.
fn after_formula(xml: &[u8]) -> Option<&[u8]> {
    let (formula, rest) = xml.split_at(1 + memchr::memchr(b'<', &xml[1..])?);
    let after = rest.strip_prefix(b"</f>").or(formula.ends_with(b"/>").then_some(rest));
    after.filter(|_| matches!(formula.get(2), Some(b' ' | b'>' | b'/')))
}

/// The next element inside the one that `reader` is in, or `None` at its end.
fn next_child<'x>(reader: &mut Reader<&'x [u8]>) -> io::Result<Option<BytesStart<'x>>> {
    loop {
        match reader.read_event().map_err(xml::from_xml)? {
            Event::Start(tag) => return Ok(Some(tag)),
            Event::End(_) => return Ok(None),
            Event::Eof => return Err(unexpected()),
            _ => {}
        }
    }
}

fn unexpected() -> io::Error {
    xml::damaged("a row is not written as a spreadsheet writes it")
}
