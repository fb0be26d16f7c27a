//! Splits the rows of a chunk into cells.

use super::{Csv, plain};
use crate::error::{Count, Result};
use crate::input::chunk::{self, Cells, Chunk};
use crate::input::lines::{self, Found};
use crate::input::{Defect, MAX_COLUMNS, Row};
use crate::vector::{self, BLOCK, Kernel, Vector};

struct Decode<'a, F> {
    csv: &'a Csv,
    file: &'a str,
    chunk: &'a mut Chunk,
    each: F,
}

impl<F: FnMut(&Row<'_>) -> Result<()>> Kernel for Decode<'_, F> {
    type Output = Result<()>;

    #[inline(always)]
    fn run(self, vector: impl Vector) -> Result<()> {
        self.csv.decode_with(vector, self.file, self.chunk, self.each)
    }
}

impl Csv {
    pub fn decode(
        &self,
        file: &str,
        chunk: &mut Chunk,
        each: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.processor.run(Decode { csv: self, file, chunk, each })
    }

    #[inline(always)]
    fn decode_with(
        &self,
        vector: impl Vector,
        file: &str,
        chunk: &mut Chunk,
        mut each: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let bytes = &chunk.buffer[..chunk.length + Row::PADDING];
        let mut line = chunk.lines.start;
        let text = chunk::as_utf8(bytes, line).map_err(|(line, defect)| defect.at(file, line))?;
        let is_empty = |start: usize| plain::empty_row(&bytes[start..], self.delimiter).is_some();
        let last = lines::last_row(bytes, &chunk.ends, is_empty).filter(|_| chunk.is_last);
        let spans = &mut chunk.spans;
        spans.resize(self.width + SPARE_SPANS, (0, 0));
        let mut next = 0;
        for &marked_end in &chunk.ends {
            let (start, end) = (next, (marked_end & !Found::MARK) as usize);
            next = lines::after_break(bytes, end);
            let mut breaks = 0;
            if !is_empty(start) {
                let split = Split { text: bytes, start, end, delimiter: self.delimiter, spans };
                let defect;
                let mut row = if marked_end & Found::MARK == 0
                    && split.run(vector)
                    && spans[self.columns..self.width].iter().all(|(start, end)| start == end)
                {
                    Row {
                        line,
                        text,
                        spans: &spans[..self.columns],
                        kinds: &[],
                        defect: None,
                        is_last: false,
                    }
                } else {
                    let copied = self.copy_cells(&text[start..next], &mut chunk.cells);
                    (defect, breaks) = copied.map_err(|defect| defect.at(file, line))?;
                    chunk.cells.finish(line, self.columns, defect.as_ref())
                };
                row.is_last = last == Some(start);
                each(&row)?;
            }
            line += 1 + breaks;
        }
        Ok(())
    }

    /// Takes a row that is irregular or has a defect. Gives the defect, and the line breaks in its cells.
    #[inline(never)]
    fn copy_cells(&self, text: &str, cells: &mut Cells) -> Result<(Option<Defect>, u64), Defect> {
        cells.clear();
        let parsed = plain::parse(text.as_bytes(), self.delimiter, |cell| {
            if cells.spans.len() < MAX_COLUMNS {
                cells.push(|out| cell.write(text, out));
            }
        });
        let row = parsed.expect("a chunk holds whole rows");
        if row.cells > MAX_COLUMNS {
            return Err(Defect::wide_row());
        }
        let defect = if let Some(column) = row.misquoted {
            let cure = "put quotes around the whole cell, and write each quote inside it twice";
            let defect = Defect::new("quote", "the cell goes on after its closing quote", cure);
            Some(
                defect
                    .showing(cells.cell(column).as_bytes())
                    .in_column((column < self.columns).then_some(column)),
            )
        } else if row.cells != self.width {
            let problem =
                format!("the row has {}, but the header has {}", Count(row.cells as u64, "cell"), self.width);
            let delimiter = char::from(self.delimiter);
            let cure = if row.cells > self.width {
                format!("put quotes around a cell that holds {delimiter:?}")
            } else {
                format!("add the missing cells, or a {delimiter:?} for each that is empty")
            };
            Some(Defect::new("cell_count", problem, cure).showing(text.as_bytes()))
        } else {
            cells.trim_to(self.columns)
        };
        Ok((defect, row.breaks))
    }
}

/// [`Split`] writes past the last cell, to save itself branches.
const SPARE_SPANS: usize = BLOCK + 1;

/// Finds the cells of a regular row. Gives `false` if it has too few or too many, or a doubled quote.
struct Split<'a> {
    text: &'a [u8],
    start: usize,
    end: usize,
    delimiter: u8,
    spans: &'a mut [(u32, u32)],
}

impl Split<'_> {
    #[inline(always)]
    fn run(self, vector: impl Vector) -> bool {
        let Self { text, start, end, delimiter, spans } = self;
        let width = spans.len() - SPARE_SPANS;
        let (mut cell, mut quote_count, mut in_quotes) = (0, 0, 0);
        spans[0].0 = start as u32;
        let mut at = start;
        while at < end {
            let block = vector::block_at(text, at);
            let in_row = vector::first(end - at);
            let mut delimiters = vector.equal(block, delimiter) & in_row;
            let quotes = vector.equal(block, b'"') & in_row;
            if quotes | in_quotes != 0 {
                let quoted = vector::between(quotes) ^ in_quotes;
                delimiters &= !quoted;
                in_quotes = vector::carried(quoted);
                quote_count += quotes.count_ones();
            }
            let slots = &mut spans[cell..cell + SPARE_SPANS];
            cell += delimiters.count_ones() as usize;
            // Four at a time, wanted or not: how often this loops then hardly differs from row to row.
            for group in 0..BLOCK / 4 {
                for slot in 4 * group..4 * group + 4 {
                    let position = at as u32 + delimiters.trailing_zeros();
                    (slots[slot].1, slots[slot + 1].0) = (position, position + 1);
                    delimiters &= delimiters.wrapping_sub(1);
                }
                if delimiters == 0 {
                    break;
                }
            }
            if cell >= width {
                return false;
            }
            at += BLOCK;
        }
        spans[cell].1 = end as u32;
        if quote_count > 0 {
            for (start, end) in &mut spans[..=cell] {
                let quote = u32::from(text[*start as usize] == b'"');
                (*start, *end) = (*start + quote, *end - quote);
                quote_count -= 2 * quote;
            }
        }
        cell + 1 == width && quote_count == 0
    }
}
