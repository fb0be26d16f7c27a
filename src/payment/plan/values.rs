//! Single values of a row: its id, its version, and what it is grouped or limited by.

use std::io::Write;

use super::{Plan, ValueSource, trimmed};
use crate::error::{Error, Fault, Flaw};
use crate::input::{CellKind, Row};
use crate::payment::field::Rule;
use crate::payment::version::Scale;
use crate::payment::{
    Field, Money, Record, Unpacker, Version, cell, currency_decimals, find_column, no_such_column, quick,
};
use crate::vector::Portable;

/// The longest value of a column of `--group-by` or `--split-by`.
const MAX_GROUP_BYTES: usize = 1024;

impl Plan {
    /// Puts the value of `--split-by` before the key, and those of `--group-by` after it.
    pub(super) fn lengthen_key(&self, row: &Row, record: &mut Record) -> Result<(), Box<Fault>> {
        let mut head = std::mem::take(&mut record.longer_head);
        let add = |source: &ValueSource, head: &mut Vec<u8>| {
            let start = head.len();
            self.value(*source, row, record, head);
            if let ValueSource::Column(column) = *source {
                let value = &head[start..];
                let flaw = if row.kind(column) == CellKind::Unusable {
                    Some(Flaw::unusable_cell())
                } else {
                    let problem = "a value to group by has at most 1024 bytes, and no NUL";
                    (value.len() > MAX_GROUP_BYTES || value.contains(&0))
                        .then(|| Flaw::new("too_long", problem, "shorten it"))
                };
                if let Some(flaw) = flaw {
                    return Err(Box::new(flaw.at(
                        &self.file,
                        row.line,
                        &self.headers[column],
                        row.cell(column),
                    )));
                }
            }
            head.push(0);
            Ok(())
        };
        self.split_by.iter().try_for_each(|source| add(source, &mut head))?;
        head.extend_from_slice(&record.bytes[..record.key_len]);
        self.group_by.iter().try_for_each(|source| add(source, &mut head))?;
        let key_len = head.len();
        head.extend_from_slice(&record.bytes[record.key_len..record.head_len]);
        (record.longer_head, record.key_len) = (head, key_len);
        Ok(())
    }

    /// Appends the ordering account and the end-to-end id, each with a zero, and gives the id's column and text.
    #[inline]
    pub fn payment_id<'a>(&'a self, row: &Row<'a>, out: &mut Vec<u8>) -> Option<(&'a str, &'a str)> {
        let (column, id) = self.written(row, Field::EndToEndId);
        if id.is_empty() || id == "NOTPROVIDED" {
            return None;
        }
        let in_row = self.mapping.column(Field::OwnIban).and_then(|column| {
            let (start, end) = row.spans[column];
            let (window, len) =
                (row.text.as_bytes()[start as usize..].first_chunk()?, (end - start) as usize);
            (len > 0 && quick::is_compact(Portable, window, len)).then_some((window, len))
        });
        if let Some((window, len)) = in_row {
            out.extend_from_slice(&window[..32]);
            out.truncate(out.len() - 32 + len);
        } else {
            self.append_account(row, out);
        }
        out.push(0);
        out.extend_from_slice(id.as_bytes());
        out.push(0);
        Some((column, id))
    }

    fn append_account(&self, row: &Row, out: &mut Vec<u8>) {
        match self.written(row, Field::OwnIban).1 {
            "" => out.extend_from_slice(self.written(row, Field::OwnAccount).1.as_bytes()),
            iban if iban
                .bytes()
                .fold(true, |plain, byte| plain & matches!(byte, b'0'..=b'9' | b'A'..=b'Z')) =>
            {
                out.extend_from_slice(iban.as_bytes());
            }
            iban => {
                let mut text = String::new();
                cell::compact(iban, &mut text);
                out.extend_from_slice(text.as_bytes());
            }
        }
    }

    /// The column of this header, or else of the field of this name.
    pub fn column(&self, name: &str) -> Option<usize> {
        let by_header = find_column(&self.file, &self.headers, name).ok().flatten();
        by_header.or_else(|| self.mapping.column(self.rules.field(name)?))
    }

    /// The field of this name if it has a source, or else the column. A field's column stands for the field.
    pub fn source(&self, name: &str) -> Option<ValueSource> {
        let has_source = |field: &Field| self.sourced & field.bit() != 0;
        self.rules.field(name).filter(has_source).map(ValueSource::Field).or_else(|| {
            let column = self.column(name)?;
            let field = Field::all(self.rules.debit).find(|&field| {
                self.mapping.column(field) == Some(column) && self.mapping.joined(field).is_none()
            });
            Some(field.map_or(ValueSource::Column(column), ValueSource::Field))
        })
    }

    /// As [`Plan::source`], for a name that `flag` cannot do without.
    pub fn demand_source(&self, flag: &str, name: &str) -> Result<ValueSource, Error> {
        self.source(name).ok_or_else(|| no_such_column(flag, &self.file, &self.headers, name))
    }

    /// Appends a good row's value: a field as the document states it, a column without spaces around it.
    pub fn value(&self, source: ValueSource, row: &Row, record: &Record, out: &mut Vec<u8>) {
        match source {
            ValueSource::Column(column) => out.extend_from_slice(trimmed(self.cell(row, column)).as_bytes()),
            ValueSource::Field(Field::Amount) => {
                let decimals = currency_decimals(record.currency).unwrap_or_default();
                let _ = write!(out, "{}", Money { units: record.amount.into(), decimals });
            }
            // The profile's own stands in for an empty cell.
            ValueSource::Field(field @ Field::ChargeBearer) => {
                Unpacker(&record.bytes[record.starts[field as usize].into()..]).any(field, out);
            }
            ValueSource::Field(field) => {
                if let Some(packed) = record.packed(field) {
                    Unpacker(packed).any(field, out);
                }
            }
        }
    }

    /// The row's cell of `--keep-latest`; the same for all rows without that flag.
    pub fn version(&self, row: &Row) -> Result<Version, Box<Fault>> {
        let Some(versions) = &self.versions else { return Ok(Version::default()) };
        let (column, cell) = (versions.column, self.cell(row, versions.column));
        let fault = |flaw: Flaw| Box::new(flaw.at(&self.file, row.line, &self.headers[column], cell));
        versions.read(cell, row.kind(column)).map_err(fault)
    }

    /// The fault of a row that has an id, and a version that cannot be read.
    #[inline(never)]
    pub(super) fn version_fault(&self, row: &Row) -> Option<Box<Fault>> {
        let has_id = !matches!(self.written(row, Field::EndToEndId).1, "" | "NOTPROVIDED");
        has_id.then(|| self.version(row).err()).flatten()
    }

    /// What the first rows have in the column of `--keep-latest`.
    pub fn version_scale(&self) -> Option<Scale> {
        self.versions.as_ref()?.scale
    }

    /// Each text of a row that conversion changes: its column, and the text before and after.
    pub fn conversions(&self, row: &Row) -> Vec<[String; 3]> {
        let texts =
            Field::all(self.rules.debit).filter(|field| matches!(field.rule(), Rule::Name | Rule::Text(_)));
        let conversion = |field| {
            let (column, before) = self.written_in_full(row, field);
            let after = self.rules.normalise(field, &before).ok().filter(|after| *after != before)?;
            Some([column.into(), before.into(), after])
        };
        texts.filter_map(conversion).collect()
    }
}
