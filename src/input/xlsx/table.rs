//! Chooses the sheet, and finds its header.

use std::io;
use std::sync::Arc;

use super::cells::RowParser;
use super::package::{Package, Part};
use super::scratch::TextCache;
use super::sheet::{Rows, Sheet};
use super::workbook::{SheetEntry, Workbook};
use crate::error::{Error, Result};
use crate::input::Defect;
use crate::input::chunk::Cells;
use crate::input::file::InputFile;
use crate::input::header::{self, Likeness, Search};
use crate::input::{Dialect, Kind, Opening};
use crate::settings::Format;

/// A cell at most this far to the right of the header still belongs to the table.
const UNNAMED_COLUMNS: usize = 8;

/// The sheet to read.
pub(in crate::input) struct Table {
    pub sheet: Sheet,
    pub columns: Vec<String>,
    pub dialect: Dialect,
}

/// What the first rows of a sheet show.
#[derive(Clone, Copy, Default)]
struct Survey {
    header_line: u64,
    title_rows: usize,
    likeness: Likeness,
    has_rows: bool,
}

impl Table {
    pub fn find(file: &InputFile, opening: &Opening<'_>) -> Result<Self> {
        Self::try_find(file, opening).map_err(|error| file.error(error, 1))
    }

    fn try_find(file: &InputFile, opening: &Opening<'_>) -> io::Result<Self> {
        let package = Package::open(file)?;
        let (workbook, entries) = Workbook::read(&package, opening)?;
        let parts = entries.iter().map(|entry| package.part(&entry.part)).collect::<io::Result<Vec<_>>>()?;
        let surveys = parts.iter().map(|part| Ok(survey(&workbook, part, opening)?.0));
        let surveys = surveys.collect::<io::Result<Vec<_>>>()?;
        let chosen = match &opening.settings.sheet {
            Some(name) => named(name, &entries, file.name()),
            None => only_fitting(&entries, &surveys, file.name()),
        };
        let chosen = chosen.map_err(io::Error::other)?;
        let (entry, part) = (&entries[chosen], parts[chosen].clone());
        let (Survey { header_line, title_rows, .. }, columns) = survey(&workbook, &part, opening)?;
        if columns.is_empty() {
            let problem = format!("the sheet \"{}\" is empty", entry.name);
            return Err(Defect::new("no_header", problem, "name another with --sheet").into());
        }
        let others = entries
            .iter()
            .zip(&surveys)
            .filter(|(other, survey)| survey.has_rows && other.name != entry.name);
        let dialect = Dialect {
            kind: Kind::Workbook,
            sheet: Some(entry.name.clone()),
            other_sheets: others.map(|(other, _)| other.name.clone()).collect(),
            header_line,
            title_rows,
            ..Dialect::default()
        };
        let sheet = Sheet {
            file: file.clone(),
            workbook: Arc::new(workbook),
            part,
            header_line,
            columns: columns.len(),
            ignores_notes: opening.settings.format != Format::Xml,
        };
        Ok(Self { sheet, columns, dialect })
    }
}

/// Also gives the names of the columns.
fn survey(workbook: &Workbook, part: &Part, opening: &Opening<'_>) -> io::Result<(Survey, Vec<String>)> {
    let (mut cells, mut header_cells, mut texts) = (Cells::default(), Cells::default(), TextCache::default());
    let mut parser = RowParser::new(workbook, &mut cells, &mut texts);
    let (mut survey, mut search) = (Survey::default(), Search::new(opening.is_known_header));
    let (mut named, mut width) = (0, 0);
    let mut rows = Rows::open(part)?;
    while let Some(xml) = rows.current().filter(|_| search.wants_more()) {
        parser.parse(xml)?;
        if !parser.is_empty() {
            if search.offer(parser.cells.iter()) {
                named = header::used_width(parser.cells.iter());
                (survey.header_line, survey.has_rows, width) = (rows.number, false, named);
                std::mem::swap(parser.cells, &mut header_cells);
            } else {
                survey.has_rows = true;
                width = width.max(header::used_width(parser.cells.iter().take(named + UNNAMED_COLUMNS)));
            }
        }
        rows.advance()?;
    }
    let survey = Survey { title_rows: search.header, likeness: search.likeness, ..survey };
    Ok((survey, header::column_names(header_cells.iter(), width)))
}

fn named(name: &str, entries: &[SheetEntry], file: &str) -> Result<usize> {
    let loosely = |name: &str| name.trim().to_lowercase();
    let exact = entries.iter().position(|entry| entry.name == name);
    exact.or_else(|| entries.iter().position(|entry| loosely(&entry.name) == loosely(name))).ok_or_else(
        || {
            Error::usage(format!(
                "{file} has no sheet \"{name}\"; --sheet takes one of {}",
                list(entries.iter())
            ))
        },
    )
}

/// The one visible sheet that may hold the rows. Taking the first of several might pay last month again.
fn only_fitting(entries: &[SheetEntry], surveys: &[Survey], file: &str) -> Result<usize> {
    let visible = || (0..entries.len()).filter(|&sheet| !entries[sheet].is_hidden);
    let rank = |&sheet: &usize| {
        let Survey { likeness, has_rows, .. } = surveys[sheet];
        (likeness.known.min(Likeness::CERTAIN), has_rows, likeness.filled > 0)
    };
    let best = visible().rev().max_by_key(rank).ok_or_else(|| Defect::no_header().at(file, 1))?;
    let rivals: Vec<_> =
        visible().filter(|sheet| rank(sheet) == rank(&best)).map(|sheet| &entries[sheet]).collect();
    if rivals.len() > 1 && surveys[best].has_rows {
        let sheets = list(rivals.into_iter());
        return Err(Error::data(format!(
            "several sheets of {file} may hold the rows: {sheets}; name one with --sheet"
        )));
    }
    Ok(best)
}

fn list<'a>(entries: impl Iterator<Item = &'a SheetEntry>) -> String {
    entries.map(|entry| format!("\"{}\"", entry.name)).collect::<Vec<_>>().join(", ")
}
