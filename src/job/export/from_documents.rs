//! Rows out of a job's documents, spelled so that the job's own flags read them.

use std::path::PathBuf;

use jiff::civil::Date;

use super::selection::{Order, Selection};
use super::{ExportFile, Exporter};
use crate::document::place_of_instruction_id;
use crate::document::read::{PainEvent, PainReader};
use crate::error::Result;
use crate::input::{CellKind, OwnedRow, Row};
use crate::payment::loose;
use crate::pipeline::Rejects;
use crate::settings::Settings;

struct Column {
    header: String,
    /// The field's name and its place in the document's rows. `None` for a column that no document holds.
    field: Option<(String, usize)>,
}

/// A column for each field but those of `--set`, and for each other that a flag names.
fn columns(fields: Vec<String>, settings: &Settings) -> Vec<Column> {
    let is_same = |one: &str, other: &str| loose(one) == loose(other);
    let mut columns = Vec::<Column>::new();
    for (place, name) in fields.into_iter().enumerate() {
        let mapped = settings.map.iter().find(|(field, _)| is_same(field, &name));
        let header = mapped.map_or(&name, |(_, column)| column).clone();
        let is_set = settings.set.keys().any(|field| is_same(field, &name));
        if !is_set && !columns.iter().any(|column| column.header == header) {
            columns.push(Column { header, field: Some((name, place)) });
        }
    }
    for header in settings.group_by.iter().chain(&settings.split_by).chain(&settings.keep_latest) {
        let names =
            columns.iter().flat_map(|its| its.field.iter().map(|(name, _)| name).chain([&its.header]));
        if !names.chain(settings.set.keys()).any(|name| is_same(name, header)) {
            columns.push(Column { header: header.clone(), field: None });
        }
    }
    columns
}

impl Column {
    fn cell(&self, row: &Row, settings: &Settings) -> String {
        let Some((name, place)) = &self.field else {
            // Each payment is in a document once, so any version will do.
            return if settings.keep_latest.as_ref() == Some(&self.header) { "0" } else { "" }.into();
        };
        let text = row.cell(*place);
        match name.as_str() {
            "amount" if settings.decimal == Some(',') => text.replace('.', ","),
            "end_to_end_id" if text == "NOTPROVIDED" => String::new(),
            "instruction_id" if place_of_instruction_id(text.as_bytes()).is_some() => String::new(),
            _ if name.ends_with("_date") => {
                let spell =
                    |format: &String| jiff::fmt::strtime::format(format, text.parse::<Date>().ok()?).ok();
                settings.date_format.as_ref().and_then(spell).unwrap_or_else(|| text.into())
            }
            _ => text.into(),
        }
    }
}

impl Exporter<'_> {
    /// `None` unless each is found as it was written.
    pub(super) fn find_documents(&self) -> Result<Option<Vec<PathBuf>>> {
        let files = self.sealed.documents();
        files.map(|(file, extent)| self.finder.by_content(extent, std::slice::from_ref(&file.path))).collect()
    }

    pub(super) fn read_documents(&self, documents: &[PathBuf]) -> Result<ExportFile> {
        let command = &self.job.start().command;
        let (settings, names) = (&command.settings, command.inputs.iter().map(|input| input.name.clone()));
        let columns = columns(PainReader::open(&documents[0])?.columns(), settings);
        let headers = columns.iter().map(|column| column.header.clone()).collect();
        let mut selection = Selection::new(self, Order::Place)?;
        let layout =
            Rejects::with_columns(names, headers, settings.delimiter).rejected_in(self.rejected_in());
        let mut export_file = ExportFile::new(self.output, &layout, &selection)?;
        let (mut places, mut row) = (0..=u32::MAX, OwnedRow::default());
        for document in documents {
            PainReader::open(document)?.for_each(|event| {
                let PainEvent::Payment(payment) = event else { return self.host.monitor.go_on() };
                let Some(selected) = selection.take(places.next().unwrap_or(u32::MAX))? else {
                    return Ok(());
                };
                let cells: Vec<_> =
                    columns.iter().map(|column| column.cell(&payment.row(), settings)).collect();
                let (input, line) = self.sealed.read.locate(selected.line);
                row.fill(line, cells.iter().map(|cell| (cell.as_str(), CellKind::Text)));
                export_file.push(&layout, input, &row.row(), &selected)
            })?;
        }
        Ok(export_file)
    }
}
