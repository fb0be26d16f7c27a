//! Turns the lines of a chunk into rows.

use std::convert::Infallible;

use super::plain::{self, Parser};
use super::{Keys, Lines, flat};
use crate::error::Result;
use crate::input::chunk::{self, Cells, Chunk};
use crate::input::lines::{self, Grammar};
use crate::input::{CellKind, Defect, Row};
use crate::vector::Processor;

impl Keys {
    pub fn decode(
        &self,
        file: &str,
        chunk: &mut Chunk,
        mut each: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let Chunk { buffer, length, ends, lines, is_last, spans, kinds, cells, .. } = chunk;
        let bytes = &buffer[..*length + Row::PADDING];
        let text = chunk::as_utf8(bytes, lines.start).map_err(|(line, defect)| defect.at(file, line))?;
        let last =
            is_last.then(|| lines::last_row(bytes, ends, |start| Lines.empty_row(&bytes[start..]).is_some()));
        let columns = self.names().len();
        spans.resize(columns, (0, 0));
        kinds.resize(columns, CellKind::Text);
        let (mut parser, mut seen, processor) =
            (Parser::default(), vec![false; columns], Processor::detect());
        for (line, (start, end)) in lines.clone().zip(lines::rows(bytes, ends)) {
            let is_last = last == Some(Some(start));
            match processor.run(flat::Split { text: bytes, start, end, keys: self, spans, kinds }) {
                Some(0) => {}
                Some(_) => each(&Row { line, text, spans, kinds, defect: None, is_last })?,
                None => {
                    let copied = self.copy_cells(&text[start..end], &mut parser, &mut seen, cells);
                    let defect = copied.map_err(|defect| defect.at(file, line))?;
                    if (defect.is_none() && !cells.text.is_empty()) || !plain::is_empty(&bytes[start..end]) {
                        each(&Row { is_last, ..cells.finish(line, columns, defect.as_ref()) })?;
                    }
                }
            }
        }
        Ok(())
    }

    /// A line with a defect keeps the values that could be read, and is itself one more cell.
    fn copy_cells(
        &self,
        line: &str,
        parser: &mut Parser,
        seen: &mut [bool],
        cells: &mut Cells,
    ) -> Result<Option<Defect>, Defect> {
        cells.clear();
        seen.fill(false);
        let (mut repeated, mut has_unknown_key) = (None, false);
        let parsed = parser.parse(line, |key, value| match self.column(key.as_bytes()) {
            None => has_unknown_key = true,
            Some(column) if seen[column] => repeated = repeated.or(Some(column)),
            Some(column) => {
                seen[column] = true;
                let Ok(()) = cells.set(column, |out| Ok::<_, Infallible>(value.write(out)));
            }
        });
        let defect = match parsed {
            Err(error) => {
                let problem =
                    format!("this is not a JSON object: {} at byte {}", error.error_type, error.index + 1);
                Defect::new("json", problem, "write one whole object on each line")
            }
            Ok(()) if has_unknown_key => {
                return Err(Defect::new(
                    "damaged_file",
                    "the file changed while it was read",
                    "wait until it is complete",
                ));
            }
            Ok(()) if repeated.is_some() => {
                Defect::new("repeated_key", "the line has this key twice", "remove one")
            }
            Ok(()) => return Ok(None),
        };
        cells.spans.resize(seen.len(), (0, 0));
        cells.push(|out| out.push_str(line));
        Ok(Some(defect.showing(line.as_bytes()).in_column(repeated)))
    }
}
