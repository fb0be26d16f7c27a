//! The inputs: the generator's transfers, edited for a case and saved in its kind of file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use csv::{QuoteStyle, WriterBuilder};
use flate2::{Compression, write::GzEncoder};
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};
use serde::{Deserialize, Serialize, Serializer};

use crate::Result;
use crate::generator::{self, COLUMNS, Shape};

const SEED: u64 = 1;
const MERCHANTS: u64 = 200_000;

// Places in the generator's `COLUMNS`.
const DEBTOR_NAME: usize = 1;
const DEBTOR_IBAN: usize = 2;
const DATE: usize = 4;
const AMOUNT: usize = 6;
const CREDITOR_NAME: usize = 7;

type Row = Vec<String>;

#[derive(Clone, Copy)]
pub struct Input {
    pub shape: Shape,
    pub edit: Edit,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    None,
    /// Thirty more columns, which no payment uses.
    Wide,
    /// Keys of about 200 bytes that differ only at their end.
    LongKeys,
    Greek,
    Sorted,
    Reversed,
    /// Every second amount is no number.
    HalfBad,
    Debits,
    /// Every field that one SEPA transfer can hold.
    Full,
    /// A column for [`write_limits`]. One merchant has 80% of the rows.
    Merchants,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Csv,
    Quoted,
    /// With decimal commas.
    Semicolons,
    Gzip,
    Jsonl,
    Xlsx,
}

const GREEK_NAMES: [&str; 4] =
    ["Δείγμα Προμήθειες", "Παράδειγμα Εκδόσεις", "Υπόδειγμα Τρόφιμα", "Πρότυπο Μηχανήματα"];

// Added columns and their values, in which `#` is the row's number.
const DEBIT_CELLS: &[(&str, &str)] =
    &[("creditor_id", "DE98ZZZ09999999999"), ("mandate_id", "MANDATE-#"), ("mandate_date", "2029-11-05")];
const FULL_CELLS: &[(&str, &str)] = &[
    ("instruction_id", "INSTR-#"),
    ("purpose", "GDDS"),
    ("category_purpose", "SUPP"),
    ("batch_booking", "true"),
    ("priority", "NORM"),
    ("charge_bearer", "SLEV"),
    ("ultimate_debtor_name", "Sample Branch #"),
    ("ultimate_creditor_name", "Sample Trading #"),
    ("debtor_street", "Example Street"),
    ("debtor_building", "12"),
    ("debtor_postcode", "12345"),
    ("debtor_town", "Exampleton"),
    ("debtor_country", "DE"),
    ("debtor_address_line", "Second floor"),
    ("creditor_street", "Sample Avenue"),
    ("creditor_building", "#"),
    ("creditor_postcode", "54321"),
    ("creditor_town", "Sampleville"),
    ("creditor_country", "DE"),
    ("creditor_address_line", "Unit #"),
];

impl Input {
    pub fn file_name(self, rows: u64) -> String {
        let extension = match self.source {
            Source::Csv | Source::Quoted | Source::Semicolons => "csv",
            Source::Gzip => "csv.gz",
            Source::Jsonl => "jsonl",
            Source::Xlsx => "xlsx",
        };
        format!("{:?}-{:?}-{:?}-{rows}.{extension}", self.shape, self.edit, self.source).to_lowercase()
    }

    pub fn good_rows(self, rows: u64) -> u64 {
        if self.edit == Edit::HalfBad { rows.div_ceil(2) } else { rows }
    }

    pub fn columns(self) -> Row {
        let mut columns = COLUMNS.map(String::from).to_vec();
        match self.edit {
            Edit::Wide => columns.extend((1..=30).map(|number| format!("extra_{number:02}"))),
            Edit::Merchants => columns.push("merchant".to_owned()),
            Edit::Debits => {
                // The creditor orders a debit, so the parties change places.
                (0..3).for_each(|offset| columns.swap(DEBTOR_NAME + offset, CREDITOR_NAME + offset));
                columns[DATE] = "collection_date".to_owned();
            }
            _ => {}
        }
        columns.extend(self.added_cells().iter().map(|&(name, _)| name.to_owned()));
        columns
    }

    pub fn write(self, rows: u64, path: &Path) -> Result<()> {
        let file = File::create(path)?;
        let (columns, table) = (self.columns(), self.rows(rows));
        let mut csv = WriterBuilder::new();
        match self.source {
            Source::Csv if self.edit == Edit::None => {
                Ok(generator::write_csv(file, self.shape, 0..rows, SEED)?)
            }
            Source::Csv => write_csv(&csv, file, columns, table),
            Source::Quoted => write_csv(csv.quote_style(QuoteStyle::Always), file, columns, table),
            Source::Semicolons => write_csv(csv.delimiter(b';'), file, columns, table),
            Source::Gzip => {
                let mut gzip = GzEncoder::new(file, Compression::default());
                write_csv(&csv, &mut gzip, columns, table)?;
                Ok(gzip.try_finish()?)
            }
            Source::Jsonl => write_jsonl(file, &columns, table),
            Source::Xlsx => write_xlsx(file, columns, table),
        }
    }

    fn added_cells(self) -> &'static [(&'static str, &'static str)] {
        match self.edit {
            Edit::Debits => DEBIT_CELLS,
            Edit::Full => FULL_CELLS,
            _ => &[],
        }
    }

    fn rows(self, rows: u64) -> impl Iterator<Item = Row> {
        let groups = groups_in_order();
        (0..).zip(generator::transfers(self.shape, 0..rows, SEED)).map(move |(number, transfer): (u64, _)| {
            let mut row = Row::from(transfer);
            match self.edit {
                Edit::Wide => row.extend((1..=30).map(|column| format!("note {}", number * column % 99_991))),
                Edit::LongKeys => row[DEBTOR_NAME].insert_str(0, &"Sample Holding / ".repeat(10)),
                Edit::Greek => row[CREDITOR_NAME] = format!("{} {number}", GREEK_NAMES[number as usize % 4]),
                Edit::Sorted | Edit::Reversed => {
                    let place = if self.edit == Edit::Sorted { number } else { rows - 1 - number };
                    let group = &groups[(place * groups.len() as u64 / rows) as usize];
                    [row[DEBTOR_IBAN], row[DATE], row[DEBTOR_NAME]] = group.clone();
                }
                Edit::HalfBad if number % 2 == 1 => row[AMOUNT] = "pending".to_owned(),
                Edit::Merchants if number % 5 == 0 => {
                    row.push(format!("M{}", number / 5 * 7_919 % MERCHANTS))
                }
                Edit::Merchants => row.push("M0".to_owned()),
                _ => {}
            }
            if self.source == Source::Semicolons {
                row[AMOUNT] = row[AMOUNT].replace('.', ",");
            }
            row.extend(self.added_cells().iter().map(|(_, value)| value.replace('#', &number.to_string())));
            row
        })
    }
}

/// The account, date and name of each group of [`Shape::Even`].
fn groups_in_order() -> Vec<[String; 3]> {
    let mut groups = Vec::new();
    for debtor in 0..2000 {
        let (iban, name) = generator::debtor(debtor);
        groups.extend((0..5).map(|day| [iban.clone(), generator::date(day), name.clone()]));
    }
    groups.sort();
    groups
}

fn write_csv(
    dialect: &WriterBuilder,
    out: impl Write,
    columns: Row,
    rows: impl Iterator<Item = Row>,
) -> Result<()> {
    let mut out = dialect.from_writer(out);
    [columns].into_iter().chain(rows).try_for_each(|row| out.write_record(row))?;
    Ok(out.flush()?)
}

fn write_jsonl(file: File, columns: &Row, rows: impl Iterator<Item = Row>) -> Result<()> {
    let mut out = BufWriter::new(file);
    for row in rows {
        serde_json::Serializer::new(&mut out).collect_map(columns.iter().zip(&row))?;
        writeln!(out)?;
    }
    Ok(out.flush()?)
}

/// As a spreadsheet saves it: shared strings, amounts as numbers and dates as dates.
fn write_xlsx(file: File, columns: Row, rows: impl Iterator<Item = Row>) -> Result<()> {
    let mut workbook = Workbook::new();
    let date = Format::new().set_num_format("yyyy-mm-dd");
    let sheet = workbook.add_worksheet().write_row(0, 0, columns)?;
    for (line, row) in (1..).zip(rows) {
        for (column, cell) in (0..).zip(row) {
            match usize::from(column) {
                AMOUNT => sheet.write(line, column, cell.parse::<f64>()?),
                DATE => sheet.write_with_format(line, column, &ExcelDateTime::parse_from_str(&cell)?, &date),
                _ => sheet.write(line, column, cell),
            }?;
        }
    }
    Ok(workbook.save_to_writer(file)?)
}

/// A daily limit for each merchant, high enough that every payment passes.
pub fn write_limits(path: &Path) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    writeln!(out, "scope,per,currency,max_amount,max_count")?;
    for merchant in 0..MERCHANTS {
        writeln!(out, "merchant=M{merchant},day,EUR,900000000000.00,1000000000")?;
    }
    Ok(out.flush()?)
}
