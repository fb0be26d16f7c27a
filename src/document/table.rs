//! Any table as generic XML, with no payment rules.
//!
//! A head is the key's cells, each with a zero after it. A body is the other cells, already escaped,
//! each after its length.

use wide::u8x16;

use super::markup::{append, entity};
use super::read::forbidden_in;
use super::{Block, Checked, Record, Tally};
use crate::error::{Error, Fault, Flaw, Result};
use crate::input::{CellKind, Row};
use crate::payment::{Text, find_column, is_own_column, no_such_column, unguarded};
use crate::settings::Settings;

/// Stands for a cell's length that takes the next four bytes.
const LONG: u8 = 255;

/// The columns that make the key.
pub(crate) struct Grouping {
    split_by: Option<String>,
    group_by: Vec<String>,
}

impl Grouping {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        let for_payments = [
            ("--map", !settings.map.is_empty()),
            ("--set", !settings.set.is_empty()),
            ("--default", !settings.default.is_empty()),
            ("--keep-latest", settings.keep_latest.is_some()),
            ("--limits", settings.limits.is_some()),
        ];
        if let Some((flag, _)) = for_payments.iter().find(|(_, given)| *given) {
            return Err(Error::usage(format!("{flag} is about payments, and --format xml has only columns")));
        }
        Ok(Self { split_by: settings.split_by.clone(), group_by: settings.group_by.clone() })
    }

    pub(super) fn is_known_header(&self, cell: &str) -> bool {
        let header = [cell.to_owned()];
        self.names().any(|(_, name)| matches!(find_column("", &header, name), Ok(Some(_))))
    }

    /// Each column of a head, and the flag that names it.
    fn names(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let split_by = self.split_by.iter().map(|name| ("--split-by", name));
        split_by.chain(self.group_by.iter().map(|name| ("--group-by", name)))
    }

    fn columns(&self, file: &str, headers: &[String]) -> Result<Vec<usize>> {
        let find = |(flag, name): (_, &String)| {
            find_column(file, headers, name)?.ok_or_else(|| no_such_column(flag, file, headers, name))
        };
        self.names().map(find).collect()
    }
}

/// The columns that become elements.
fn shown(headers: &[String]) -> impl Iterator<Item = usize> {
    (0..headers.len()).filter(|&column| !is_own_column(&headers[column]))
}

pub(crate) struct Binding {
    file: String,
    headers: Vec<String>,
    key: Vec<usize>,
    /// This input's column for each element that is not in the key.
    body: Vec<Option<usize>>,
    guarded: bool,
}

impl Binding {
    pub(super) fn new(grouping: &Grouping, first: &[String], file: &str, headers: &[String]) -> Result<Self> {
        let (key, first_key) = (grouping.columns(file, headers)?, grouping.columns(file, first)?);
        let mut left: Vec<_> = shown(headers).filter(|column| !key.contains(column)).collect();
        let mut take = |name: &String| {
            let exactly = left.iter().position(|&column| headers[column] == *name);
            let loosely =
                || left.iter().position(|&column| headers[column].trim().eq_ignore_ascii_case(name.trim()));
            exactly.or_else(loosely).map(|place| left.remove(place))
        };
        let body = shown(first)
            .filter(|column| !first_key.contains(column))
            .map(|column| take(&first[column]))
            .collect();
        if let Some(&column) = left.first() {
            let problem = format!("{file} has a column \"{}\" that the first input lacks", headers[column]);
            return Err(Error::data(problem).and("Give the input with the most columns first."));
        }
        let guarded = headers.iter().any(|header| is_own_column(header));
        Ok(Self { file: file.into(), headers: headers.to_vec(), key, body, guarded })
    }

    pub(super) fn check(
        &self,
        row: &Row,
        record: &mut Record,
        tally: &mut Tally,
        faults: &mut Vec<Fault>,
    ) -> Checked {
        let earlier = faults.len();
        faults.extend(row.fault(&self.file, &self.headers));
        // Appends a cell, and gives the length that it has then.
        let mut add = |column: usize, escaped: bool, out: &mut Vec<u8>| {
            let start = out.len();
            if self.guarded || row.kind(column) == CellKind::Unusable || !copy_plain(row, column, out) {
                self.add_carefully(row, column, escaped, out, faults);
            }
            out.len() - start
        };
        record.fill(|out| {
            for &column in &self.key {
                add(column, false, out);
                out.push(0);
            }
            if self.key.is_empty() {
                out.push(0);
            }
            let key_len = out.len();
            for column in &self.body {
                let at = out.len();
                out.push(0);
                let len = column.map_or(0, |column| add(column, true, out));
                out[at] = len.min(LONG.into()) as u8;
                if len >= LONG.into() {
                    out.splice(at + 1..at + 1, (len as u32).to_le_bytes());
                }
            }
            key_len
        });
        if faults.len() > earlier {
            return Checked::Bad;
        }
        tally.payments += 1;
        Checked::Good
    }

    #[inline(never)]
    fn add_carefully(
        &self,
        row: &Row,
        column: usize,
        escaped: bool,
        out: &mut Vec<u8>,
        faults: &mut Vec<Fault>,
    ) {
        let cell = if self.guarded { unguarded(row.cell(column)) } else { row.cell(column) };
        if let Some(flaw) = flaw(cell, row.kind(column)).filter(|_| row.defect.is_none()) {
            faults.push(flaw.at(&self.file, row.line, &self.headers[column], cell));
        }
        if escaped { escape(cell.as_bytes(), false, out) } else { out.extend_from_slice(cell.as_bytes()) }
    }
}

/// Appends a cell, if it plainly needs neither an entity nor a closer look.
#[inline(always)]
fn copy_plain(row: &Row, column: usize, out: &mut Vec<u8>) -> bool {
    let (start, end) = row.spans[column];
    let (padded, len, before) = (&row.text.as_bytes()[start as usize..], (end - start) as usize, out.len());
    for (index, window) in padded.as_chunks::<32>().0.iter().enumerate() {
        out.extend_from_slice(window);
        let [low, high]: [u8x16; 2] = bytemuck::cast(*window);
        let plain = (suspects(low) | suspects(high) << 16).trailing_zeros() as usize;
        if 32 * index + plain >= len {
            out.truncate(before + len);
            return true;
        }
        if plain < 32 {
            break;
        }
    }
    out.truncate(before);
    false
}

/// A bit for each byte that may need an entity or be barred. 0xEF starts U+FFFE and U+FFFF.
#[inline(always)]
fn suspects(bytes: u8x16) -> u32 {
    let is = |byte| bytes.simd_eq(u8x16::splat(byte));
    (bytes.min(u8x16::splat(0x1F)).simd_eq(bytes) | is(b'&') | is(b'<') | is(b'>') | is(0xEF)).to_bitmask()
}

fn flaw(cell: &str, kind: CellKind) -> Option<Flaw> {
    if kind == CellKind::Unusable {
        return Some(Flaw::unusable_cell());
    }
    forbidden_in(cell).map(|(_, flaw)| Flaw { kind: "character", ..flaw })
}

fn escape(text: &[u8], in_quotes: bool, out: &mut Vec<u8>) {
    for piece in text.split_inclusive(|&byte| entity(byte, in_quotes).is_some()) {
        out.extend_from_slice(piece);
        if let Some(entity) = piece.last().and_then(|&byte| entity(byte, in_quotes)) {
            out.pop();
            out.extend_from_slice(entity);
        }
    }
}

/// A header as a name that parsers of every edition of XML take.
fn element_name(header: &str) -> String {
    let is_letter = |c: char| {
        c.is_ascii_alphabetic()
            || c.is_alphabetic()
                && matches!(c, 'À'..='\u{131}' | '\u{134}'..='\u{13E}' | '\u{141}'..='\u{148}' | '\u{14A}'..='\u{17E}'
                    | 'Ά'..='ώ' | 'Ё'..='Ќ' | 'Ў'..='я' | 'ё'..='ќ' | 'א'..='ת' | 'ء'..='غ' | 'ف'..='ي'
                    | 'ぁ'..='ゔ' | 'ァ'..='ヺ' | '一'..='龥' | '가'..='힣')
    };
    let kept = |c: char| if is_letter(c) || c.is_ascii_digit() || matches!(c, '-' | '.') { c } else { '_' };
    let name: String = header.trim().chars().map(kept).collect();
    if name.starts_with(|c| is_letter(c) || c == '_') { name } else { format!("_{name}") }
}

/// One child of a row's element.
struct Element {
    /// The markup since the last cell, padded so that a short one is copied in one go.
    before: Vec<u8>,
    before_len: usize,
    /// Its place in the head, if it is not in the body.
    in_key: Option<usize>,
}

pub(crate) struct Renderer {
    elements: Vec<Element>,
    end: Vec<u8>,
    markup_bytes: usize,
    key_columns: usize,
    pub(super) splits: bool,
}

impl Renderer {
    pub(super) fn new(grouping: &Grouping, headers: &[String]) -> Self {
        let key = grouping.columns("", headers).unwrap_or_default();
        let (mut elements, mut markup) = (Vec::new(), String::from("<Payment>"));
        for column in shown(headers) {
            let name = element_name(&headers[column]);
            let mut before = format!("{markup}<{name}>").into_bytes();
            let before_len = before.len();
            before.resize(before_len.max(48), 0);
            elements.push(Element {
                before,
                before_len,
                in_key: key.iter().position(|&known| known == column),
            });
            markup = format!("</{name}>");
        }
        let end = format!("{markup}</Payment>\n").into_bytes();
        let markup_bytes = elements.iter().map(|element| element.before_len).sum::<usize>() + end.len() + 64;
        Self { elements, end, markup_bytes, key_columns: key.len(), splits: grouping.split_by.is_some() }
    }

    pub(super) fn block(&self, head: &[u8], block: &mut Block) {
        block.head.clear();
        block.head.extend_from_slice(head);
        block.key_cells.resize_with(self.key_columns, Vec::new);
        for (escaped, cell) in block.key_cells.iter_mut().zip(head.split(|&byte| byte == 0)) {
            escaped.clear();
            escape(cell, false, escaped);
            escaped.extend_from_slice(&[0; 32]);
        }
    }

    pub(super) fn open_block(&self, block: &Block, out: &mut Vec<u8>) {
        let skipped = usize::from(self.splits);
        let joined = self.key_columns > skipped + 1;
        out.extend_from_slice(b"<PaymentGroup key=\"");
        for (place, cell) in
            block.head.split(|&byte| byte == 0).take(self.key_columns).skip(skipped).enumerate()
        {
            if place > 0 {
                out.push(b'|');
            }
            let mut rest = cell;
            while let Some(at) = memchr::memchr2(b'|', b'\\', rest).filter(|_| joined) {
                escape(&rest[..at], true, out);
                out.extend_from_slice(&[b'\\', rest[at]]);
                rest = &rest[at + 1..];
            }
            escape(rest, true, out);
        }
        out.extend_from_slice(b"\">\n");
    }

    pub(super) fn row(&self, block: &Block, mut body: &[u8], out: &mut Vec<u8>) {
        append(
            out,
            self.markup_bytes + body.len() + 5 * block.head.len(),
            false,
            #[inline(always)]
            |w| {
                for element in &self.elements {
                    match element.before.as_array::<48>() {
                        Some(short) => w.part(short, element.before_len),
                        None => w.raw(&element.before),
                    }
                    if let Some(padded) = element.in_key.map(|place| &block.key_cells[place]) {
                        w.plain(Text { padded, len: padded.len() - 32 });
                        continue;
                    }
                    let (len, padded) = match *body {
                        [LONG, a, b, c, d, ref rest @ ..] => {
                            (u32::from_le_bytes([a, b, c, d]) as usize, rest)
                        }
                        _ => (body[0].into(), &body[1..]),
                    };
                    w.plain(Text { padded, len });
                    body = &padded[len..];
                }
                w.raw(&self.end);
            },
        );
    }
}
