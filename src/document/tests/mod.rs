//! Rows to documents, with a sort of one `Vec` in place of the engine.

mod pain;
mod table;

use std::collections::BTreeMap;

use super::*;
use crate::error::{Error, Faults};
use crate::input::CellKind;

/// A Monday.
pub(crate) const TODAY: Date = Date::constant(2031, 3, 3);

/// The header and the rows of text whose cells are parted by `delimiter`.
pub(crate) fn table(text: &str, delimiter: u8) -> (Vec<String>, Vec<OwnedRow>) {
    let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text.as_bytes());
    let headers = reader.headers().unwrap().iter().map(String::from).collect();
    let rows = reader.records().zip(2..).map(|(cells, line)| {
        let mut row = OwnedRow::default();
        row.fill(line, cells.unwrap().iter().map(|cell| (cell, CellKind::Text)));
        row
    });
    (headers, rows.collect())
}

pub(crate) fn build(settings: &Settings, text: &str) -> Result<String> {
    let (headers, rows) = table(text, settings.delimiter.map_or(b',', |c| c as u8));
    let form = Form::new(settings, TODAY)?;
    let binding = form.bind("in.csv", &headers, &rows)?;
    let (mut record, mut tally, mut found) = (Record::default(), Tally::default(), Vec::new());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for row in &rows {
        if binding.check(&row.row(), &mut record, &mut tally, &mut found) == Checked::Good {
            let group = groups.entry((record.head().to_vec(), record.key_len())).or_default();
            group.push((record.amount, record.body().to_vec()));
        }
    }
    if !found.is_empty() {
        let mut faults = Faults::default();
        found.into_iter().for_each(|fault| faults.add(fault));
        return Err(Error::data("bad rows").with_faults(faults));
    }
    tally.check_whole(settings)?;

    let (renderer, mut block, mut out, mut places) =
        (form.renderer(&headers), Block::default(), Vec::new(), 0..);
    let sum = Sum(tally.control_sum());
    let message = Message { id: "M-1", created_at: "2031-03-03T08:00:00Z", payments: tally.payments, sum };
    renderer.header(&message, &groups.keys().next().unwrap().0, &mut out);
    let mut written = Sum::default();
    for (number, ((head, key_len), payments)) in groups.iter().enumerate() {
        let sum = payments.iter().map(|(amount, _)| u128::from(*amount)).sum();
        renderer.block(head, *key_len, &mut block);
        written.add(&block, sum);
        renderer.open_block(&block, format!("B-{number}").as_bytes(), payments.len() as u64, sum, &mut out);
        for ((amount, body), place) in payments.iter().zip(&mut places) {
            renderer.payment(&block, place, *amount, body, &mut out, |_| {});
        }
        renderer.close_block(&mut out);
    }
    renderer.footer(&mut out);
    assert_eq!(written, sum);
    Ok(String::from_utf8(out).unwrap())
}

/// Settings from TOML, with one ordering party and day set unless `toml` has a `[set]` of its own.
pub(crate) fn settings(toml: &str) -> Settings {
    let mut settings: Settings = toml::from_str(toml).unwrap();
    let own_party: &[_] = match settings.format {
        _ if toml.contains("[set]") => &[],
        Format::Xml => &[],
        Format::Transfer09 | Format::Transfer03 => &[
            ("debtor_name", "Example Works"),
            ("debtor_iban", "DE89370400440532013000"),
            ("execution_date", "2031-03-10"),
        ],
        Format::Debit08 | Format::Debit02 => &[
            ("creditor_name", "Example Club"),
            ("creditor_iban", "DE89370400440532013000"),
            ("creditor_id", "DE98ZZZ09999999999"),
            ("collection_date", "2031-03-10"),
        ],
    };
    settings.set.extend(own_party.iter().map(|&(field, value)| (field.into(), value.into())));
    settings
}

/// The text of each element of this name, as an XML parser reads it.
pub(crate) fn texts(document: &str, name: &str) -> Vec<String> {
    let tree = roxmltree::Document::parse(document).unwrap();
    let elements = tree.descendants().filter(|node| node.tag_name().name() == name);
    elements.map(|node| node.text().unwrap_or_default().into()).collect()
}
