//! The rows of a table are the same wherever chunks, passes and shares end.

use std::io::Write;

use super::*;
use crate::error::Cause;
use crate::input::Span;
use crate::{Build, ByteSize, Resources};

const HEADER: &str = "end_to_end_id,creditor_name,creditor_iban,amount\n";
const PAYMENTS: &str = "A,Sample,NL35EXMP0000002002,1.10\n\nB,\"Two\nlines\",NL35EXMP0000002002,2.20\n";
const TOTALS: &str = "Total,,,3.30\n";
const FOOTER: &str = "Page 1 of 1,,,\n\n,,,\nSigned:,Sample,,\nChecked:,,,\na,,,\nb,,,\nc,,,\nThe end,,,\n\n";

fn settings() -> Settings {
    let set = [("debtor_name", "Example Works"), ("debtor_iban", "DE40123456780000000072")];
    let set = set.into_iter().chain([("execution_date", "2031-03-10")]);
    let set = set.map(|(field, value)| (field.into(), value.into())).collect();
    Settings { set, created_at: Some("2031-03-03T08:00:00Z".into()), ..Settings::default() }
}

fn workbook(csv: &str) -> Vec<u8> {
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet();
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(csv.as_bytes());
    for (row, record) in (0..).zip(reader.records()) {
        (0..).zip(&record.unwrap()).for_each(|(column, cell)| _ = sheet.write(row, column, cell).unwrap());
    }
    book.save_to_buffer().unwrap()
}

fn gzip(csv: &str) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(csv.as_bytes()).and_then(|()| packed.finish()).unwrap()
}

struct Table {
    folder: tempfile::TempDir,
    settings: Settings,
    form: Form,
    pool: ThreadPool,
}

impl Table {
    fn new(bytes: &[u8]) -> Self {
        let (folder, settings) = (tempfile::tempdir().unwrap(), settings());
        std::fs::write(folder.path().join("in"), bytes).unwrap();
        let form = Form::new(&settings, jiff::civil::date(2031, 3, 3)).unwrap();
        Self { folder, settings, form, pool: crate::parallel::pool(1).unwrap() }
    }

    fn inputs(&self) -> Inputs<'_> {
        let Self { folder, settings, form, .. } = self;
        let budget = Budget::tiny(1);
        let opener = Opener { form, settings, budget, scratch: folder.path().into(), scratch_cap: None };
        Inputs::bind(&[Named { name: "in".into(), path: folder.path().join("in") }], opener).unwrap()
    }

    /// Adds the first cell of each row of up to so many chunks, with `!` after the last of the table.
    fn read(&self, inputs: &Inputs, from: Mark, chunks: u64, rows: &mut Vec<String>) -> Mark {
        let (monitor, rows, until) =
            (Monitor::default(), Mutex::new(rows), from.chunks.saturating_add(chunks));
        let work = |batch: &mut Batch| {
            batch.rows(|Placed { row, .. }, _| {
                rows.lock().unwrap().push(format!("{}{}", row.cell(0), if row.is_last { "!" } else { "" }));
                Ok(())
            })
        };
        let mut pass = Pass::new(inputs, from, None, &monitor);
        pass.read(&self.pool, &mut [Batch::default()], |_, mark| mark.chunks == until, work, None).unwrap();
        pass.mark
    }
}

/// As another run would find them.
fn afresh<'i, 'a>(inputs: &'i mut Inputs<'a>, chunk_bytes: usize) -> &'i Inputs<'a> {
    inputs.opener.budget.chunk_bytes = chunk_bytes;
    (inputs.spare, inputs.list[0].table_end) = Default::default();
    inputs
}

/// What follows the payments, and the rows that are read of it all.
fn cases() -> Vec<(String, String)> {
    let notes = "Page 1 of 1|Signed:|Checked:|a|b|c|The end";
    let mut cases = vec![
        (format!("{TOTALS}{FOOTER}"), "Total!".to_owned()),
        (format!("{TOTALS}The end"), "Total!".into()),
        (FOOTER.into(), format!("{notes}!")),
        (format!("Sum,,,1.00\n{FOOTER}{TOTALS}{FOOTER}"), format!("Sum|{notes}|Total!")),
    ];
    for late in ["C,Sample,NL35EXMP0000002002,1.00\n", "C,,,1.00\n", "C,NL35EXMP0000002002,,\n"] {
        cases.push((format!("{TOTALS}{FOOTER}{late}{FOOTER}"), format!("Total|{notes}|C|{notes}!")));
    }
    cases.into_iter().map(|(end, rows)| (format!("{HEADER}{PAYMENTS}{end}"), format!("A|B|{rows}"))).collect()
}

#[test]
fn a_footer_is_found_with_chunks_of_any_size() {
    for (index, (csv, expected)) in cases().iter().enumerate() {
        // Opening a file is slow in a debug build, so only the first case has a size for each byte.
        let steps = if index == 0 { [1, 9, 60] } else { [37, 90, 450] };
        let kinds = [(csv.as_bytes(), csv.len()), (&gzip(csv), csv.len()), (&workbook(csv), 1500)];
        for ((bytes, most), step) in kinds.into_iter().zip(steps) {
            let table = Table::new(bytes);
            let mut inputs = table.inputs();
            for chunk_bytes in (1..most).step_by(step) {
                let mut rows = Vec::new();
                table.read(afresh(&mut inputs, chunk_bytes), Mark::default(), u64::MAX, &mut rows);
                assert_eq!(&rows.join("|"), expected, "chunks of {chunk_bytes}");
            }
        }
    }
}

#[test]
fn a_footer_is_found_by_a_run_that_resumes_anywhere() {
    let (csv, expected) = &cases()[0];
    for table in [csv.as_bytes(), &gzip(csv), &workbook(csv)].map(Table::new) {
        let (mut inputs, mut mark, mut rows) = (table.inputs(), Mark::default(), Vec::new());
        while !mark.is_complete {
            mark = table.read(afresh(&mut inputs, 1), mark, 1, &mut rows);
        }
        assert_eq!(&rows.join("|"), expected);
        assert!(inputs.still_reach(&mark, &table.pool, &Monitor::default()).unwrap());
    }
}

#[test]
fn a_footer_is_found_by_tasks_whose_shares_end_anywhere() {
    for (csv, expected) in cases().into_iter().step_by(5) {
        let table = Table::new(csv.as_bytes());
        let whole = table.inputs();
        let cuts = csv.match_indices('\n').map(|(end, _)| end + 1);
        for cut in cuts.filter(|&cut| cut >= HEADER.len() + PAYMENTS.len() && !csv[cut..].trim().is_empty()) {
            let (line, cut, mut rows) = (csv[..cut].lines().count() as u64 + 1, cut as u64, Vec::new());
            for span in [Span { end: cut, ..Span::WHOLE }, Span { start: cut, line, ..Span::WHOLE }] {
                let share = [Stretch { input: 0, span, line_base: 0 }];
                let inputs = Inputs::of_share(&whole.listed().unwrap(), &share, whole.opener().clone());
                table.read(&inputs.unwrap(), Mark::default(), u64::MAX, &mut rows);
            }
            assert_eq!(rows.join("|"), expected, "cut before line {line}");
        }
    }
}

#[test]
fn a_workbooks_texts_count_under_the_cap() {
    let row = |number| format!("{number:035},Sample,NL35EXMP0000002002,1.00\n");
    let table = Table::new(&workbook(&(HEADER.to_owned() + &String::from_iter((0..1000).map(row)))));
    let path = |name: &str| table.folder.path().join(name);
    let build = |source_bytes, cap: Option<u64>, name: &str| {
        let resources =
            Resources { state_dir: Some(path(name)), disk: cap.map(ByteSize), ..Resources::default() };
        let mut build =
            Build::new(Settings { message_id: Some("M".into()), ..settings() }).resources(resources);
        build.budget.insert(Budget::tiny(1)).source_bytes = source_bytes;
        let output = path(&format!("{name}.xml"));
        let summary = build.input(crate::Input::file(path("in"))).run(&output)?;
        Ok::<_, Error>((summary.peak_work_bytes, summary.passes, std::fs::read(output).unwrap()))
    };
    // With 4 KiB, all but 2 of the 39 kB of ids go to the file.
    let (runs, passes, document) = build(1 << 20, Some(1 << 20), "in-memory").unwrap();
    let (both, ..) = build(4 << 10, Some(1 << 20), "roomy").unwrap();
    assert!((36_000..39_000).contains(&(both - runs)), "{both} and {runs}");

    let refusal = build(4 << 10, Some(30_000), "capped").unwrap_err();
    assert!(refusal.cause() == Cause::OverCap && refusal.message().contains("--memory"), "{refusal}");
    let cap = both - runs / 2;
    let (peak, more_passes, capped) = build(4 << 10, Some(cap), "capped").unwrap();
    assert!(peak <= cap && more_passes > passes && capped == document);
}

#[test]
fn workbooks_with_texts_on_disk_are_open_one_at_a_time() {
    let table = Table::new(b"");
    let path = |name: &str| table.folder.path().join(name);
    let files = ["A", "B", "C"].map(|name| {
        let row = |number| format!("{name}{number:034},Sample,NL35EXMP0000002002,1.00\n");
        let csv = HEADER.to_owned() + &String::from_iter((0..200).map(row));
        std::fs::write(path(name), workbook(&csv)).unwrap();
        Named { name: name.into(), path: path(name) }
    });
    let (Table { settings, form, .. }, mut budget) = (&table, Budget::tiny(3));
    budget.source_bytes = 4 << 10;
    let opener = Opener { form, settings, budget, scratch: path("scratch"), scratch_cap: None };
    let one = Inputs::bind(&files[..1], opener.clone()).unwrap().scratch_bytes();
    let inputs = Inputs::bind(&files, opener).unwrap();
    assert!(one > 0 && inputs.scratch_bytes() == one);

    let (monitor, pool) = (Monitor::default(), crate::parallel::pool(3).unwrap());
    let (rows, mut order) = (Mutex::new([0; 3]), Vec::new());
    let work = |batch: &mut Batch| {
        if cfg!(target_os = "linux") {
            let open = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
            let open = open.flat_map(|entry| std::fs::read_link(entry.path()));
            assert_eq!(open.filter(|file| file.starts_with(path("scratch"))).count(), 1);
        }
        batch.rows(|placed, _| {
            rows.lock().unwrap()[placed.input] += 1;
            Ok(())
        })
    };
    let mut commit = |batch: &mut Batch| {
        order.push(batch.input);
        Ok(())
    };
    let (mut pass, mut batches) =
        (Pass::new(&inputs, Mark::default(), None, &monitor), <[Batch; 3]>::default());
    pass.read(&pool, &mut batches, |_, _| false, work, Some(&mut commit)).unwrap();
    order.dedup();
    assert_eq!((rows.into_inner().unwrap(), order), ([200; 3], vec![0, 1, 2]));
    assert!(pass.mark.is_complete && inputs.still_reach(&pass.mark, &table.pool, &monitor).unwrap());
}
