//! Reads the start of a file to find its separator and its header.

use super::{Csv, plain};
use crate::error::{Error, Result};
use crate::input::Defect;
use crate::input::chunk::{self, Cells};
use crate::input::header::{self, Search};
use crate::input::{MAX_COLUMNS, Opening, lines};
use crate::settings::Format;
use crate::vector::Processor;

/// In the order in which they win a tie.
const DELIMITERS: [u8; 4] = *b",;\t|";

/// What stands above the rows.
pub(in crate::input) struct Layout {
    pub csv: Csv,
    pub columns: Vec<String>,
    pub header_line: u64,
    /// Rows above the header that hold something.
    pub title_rows: usize,
    /// The offset and the line of what follows the header.
    pub body: (u64, u64),
}

impl Layout {
    /// `head` is the start of the text.
    pub fn find(head: &[u8], file: &str, opening: &Opening<'_>) -> Result<Self> {
        if !matches!(head.last(), Some(b'\n' | b'\r')) {
            let defect = Defect::new(
                "row_length",
                "the first line is too long for a header",
                "check that the file is a table",
            );
            return Err(defect.showing(head).at(file, 1));
        }
        // The bytes are checked below as far as the header, and later with their rows. Until then a
        // stand-in of the same length keeps the offsets.
        let mut text = String::with_capacity(head.len());
        for part in head.utf8_chunks() {
            text.push_str(part.valid());
            text.extend(part.invalid().iter().map(|_| '?'));
        }
        let (declared, start) = sep_line(&text).unzip();
        let delimiters = match declared.or(opening.settings.delimiter) {
            Some(named) if named.is_ascii() && !matches!(named, '"' | '\n' | '\r') => &[named as u8][..],
            Some(named) => {
                let rule = "it must be one ASCII character, and neither a quote nor a line end";
                return Err(Error::usage(format!("{named:?} cannot be the delimiter of {file}: {rule}")));
            }
            None => &DELIMITERS,
        };
        let readings =
            delimiters.iter().map(|&delimiter| Reading::new(&text, start.unwrap_or(0), delimiter, opening));
        let reading = readings.rev().max_by_key(Reading::rank).expect("there is a delimiter");
        reading.layout(head, &text, opening).map_err(|(line, defect)| defect.at(file, line))
    }
}

/// The separator that a first line such as `sep=;` names, and where the next line starts.
fn sep_line(text: &str) -> Option<(char, usize)> {
    let end = text.find(['\n', '\r'])?;
    let (word, rest) = text[..end].trim_start_matches('"').split_at_checked(4)?;
    let delimiter = rest.chars().next().filter(|_| word.eq_ignore_ascii_case("sep="))?;
    let is_alone = rest.chars().all(|c| c == delimiter || c == '"' || c == ' ');
    is_alone.then(|| (delimiter, lines::after_break(text.as_bytes(), end)))
}

/// One of the first rows.
struct Candidate {
    start: usize,
    /// Where the next row starts.
    next: usize,
    cells: usize,
    used_width: usize,
    is_misquoted: bool,
}

/// The first rows as one separator splits them.
struct Reading {
    delimiter: u8,
    rows: Vec<Candidate>,
    header: usize,
    known_names: usize,
}

impl Reading {
    fn new(text: &str, mut start: usize, delimiter: u8, opening: &Opening<'_>) -> Self {
        let (mut rows, mut search) = (Vec::new(), Search::new(opening.is_known_header));
        let mut cells = Cells::default();
        while start < text.len() && search.wants_more() {
            if let Some(end) = plain::empty_row(&text.as_bytes()[start..], delimiter) {
                start = lines::after_break(text.as_bytes(), start + end);
                continue;
            }
            let (end, is_misquoted) = split(&text[start..], delimiter, &mut cells);
            let next = lines::after_break(text.as_bytes(), start + end);
            search.offer(cells.iter());
            let used_width = header::used_width(cells.iter());
            rows.push(Candidate { start, next, cells: cells.spans.len(), used_width, is_misquoted });
            start = next;
        }
        Self { delimiter, rows, header: search.header, known_names: search.likeness.known }
    }

    /// The right separator finds known names, or else gives the rows as many cells as the header.
    fn rank(&self) -> (usize, bool, bool, usize) {
        let Some((header, body)) = self.rows[self.header..].split_first() else {
            // Nothing but this separator: the file is empty.
            return (usize::MAX, true, true, 0);
        };
        let fitting = body.iter().filter(|row| row.cells == header.cells).count();
        (self.known_names, header.cells > 1, 2 * fitting >= body.len(), header.cells)
    }

    fn layout(&self, head: &[u8], text: &str, opening: &Opening<'_>) -> Result<Layout, (u64, Defect)> {
        let (header, body) =
            self.rows[self.header..].split_first().ok_or_else(|| (1, Defect::no_header()))?;
        chunk::as_utf8(&head[..header.next], 1)?;
        let header_line = 1 + lines::count(&head[..header.start]);
        let mut cells = Cells::default();
        split(&text[header.start..], self.delimiter, &mut cells);
        if header.is_misquoted {
            let defect = Defect::new("quote", "the header has a stray quote", "close or remove the quote");
            return Err((header_line, defect.showing(&head[header.start..])));
        }
        if header.cells > MAX_COLUMNS {
            return Err((header_line, Defect::wide_row()));
        }
        // Where the header ends in separators, the rows may or may not: most of them decide for all.
        let count = |cells: usize| body.iter().filter(|row| row.cells == cells).count();
        let width =
            if count(header.used_width) > count(header.cells) { header.used_width } else { header.cells };
        let used = body.iter().filter(|row| row.cells == width).map(|row| row.used_width);
        let columns = used.fold(header.used_width.max(1), usize::max);
        let allows_rows_in_cells = opening.settings.format == Format::Xml;
        let processor = Processor::detect();
        Ok(Layout {
            csv: Csv { delimiter: self.delimiter, width, columns, allows_rows_in_cells, processor },
            columns: header::column_names(cells.iter(), columns),
            header_line,
            title_rows: self.header,
            body: (header.next as u64, 1 + lines::count(&head[..header.next])),
        })
    }
}

/// Splits the first row. Gives its end and whether it has a stray quote, which ends with its line.
fn split(text: &str, delimiter: u8, cells: &mut Cells) -> (usize, bool) {
    cells.clear();
    let parsed = plain::parse(text.as_bytes(), delimiter, |cell| {
        if cells.spans.len() <= MAX_COLUMNS {
            cells.push(|out| cell.write(text, out));
        }
    });
    if let Ok(row @ plain::Parsed { misquoted: None, .. }) = parsed {
        return (row.end, false);
    }
    let end = text.find(['\n', '\r']).unwrap_or(text.len());
    cells.clear();
    for cell in text[..end].split(char::from(delimiter)).take(MAX_COLUMNS + 1) {
        cells.push(|out| out.push_str(cell));
    }
    (end, true)
}
