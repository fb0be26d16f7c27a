//! A plain external sort on the `extsort` crate.
//!
//! The crate is unstable, returns nothing when its last segment is exactly full, and takes a cut segment
//! for a whole one. So the row's number is in the key, a filler goes in at the fatal counts, and what
//! comes out is counted.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use extsort::{ExternalSorter, Sortable};
use quick_xml::escape::minimal_escape;

use crate::Result;
use crate::layout::{Piece, pieces};
use crate::peers::Job;

/// About half of paysort's default memory.
const SEGMENT_ROWS: usize = 500_000;
const SEPARATOR: char = '\0';

/// The key's cells, the row's number and all its cells, in one string that sorts as the rows must.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Item(String);

impl Sortable for Item {
    fn encode<W: Write>(&self, out: &mut W) -> io::Result<()> {
        out.write_all(&(self.0.len() as u32).to_le_bytes())?;
        out.write_all(self.0.as_bytes())
    }

    fn decode<R: Read>(segment: &mut R) -> io::Result<Self> {
        let mut length = [0; 4];
        segment.read_exact(&mut length)?;
        let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
        segment.read_exact(&mut bytes)?;
        String::from_utf8(bytes).map(Self).map_err(io::Error::other)
    }
}

#[derive(Clone, Copy, Default)]
struct Totals {
    count: usize,
    cents: u64,
}

pub fn run(job: &Job) -> Result<()> {
    let layout = &job.layout;
    let place = |name: &str| job.columns.iter().position(|column| column == name);
    let key_places: Vec<_> = layout.key.iter().filter_map(|name| place(name)).collect();
    let amount_place = place("amount").ok_or("no amount column")?;

    let sorter = ExternalSorter::new().with_segment_size(SEGMENT_ROWS).with_sort_dir(job.scratch.clone());
    let mut sorter = sorter.with_parallel_sort().pushed();
    let (mut all, mut blocks) = (Totals::default(), HashMap::<String, Totals>::new());
    let (mut reader, mut row) = (csv::Reader::from_path(&job.input)?, csv::StringRecord::new());
    while reader.read_record(&mut row)? {
        let key: String = key_places.iter().map(|&place| &row[place]).collect();
        let mut item = String::with_capacity(key.len() + row.as_slice().len() + 32);
        item.extend([&key, "\0", &format!("{:010}", all.count)]);
        for cell in &row {
            item.push(SEPARATOR);
            item.push_str(cell);
        }
        sorter.push(Item(item))?;
        let cents: u64 = row[amount_place].replace('.', "").parse()?;
        for totals in [&mut all, blocks.entry(key).or_default()] {
            *totals = Totals { count: totals.count + 1, cents: totals.cents + cents };
        }
    }
    if all.count % (SEGMENT_ROWS + 1) == 0 {
        sorter.push(Item(String::new()))?;
    }

    let [head, block, payment] = [&layout.head, &layout.block, &layout.payment].map(|template| {
        let placed = |piece| match piece {
            Piece::Value(name) | Piece::Text(name) => (piece, place(name)),
            Piece::Markup(_) => (piece, None),
        };
        pieces(template).map(placed).collect::<Vec<_>>()
    });
    let mut out = BufWriter::with_capacity(1 << 20, File::create(&job.output)?);
    render(&mut out, &head, &[], all)?;
    let (mut written, mut block_end) = (0, 0);
    for item in sorter.done()? {
        let Item(item) = item?;
        let parts: Vec<_> = item.split(SEPARATOR).collect();
        let [key, _number, cells @ ..] = parts.as_slice() else { continue };
        if written == block_end {
            render(&mut out, &block, cells, blocks[*key])?;
            block_end += blocks[*key].count;
        }
        render(&mut out, &payment, cells, all)?;
        written += 1;
        if written == block_end {
            writeln!(out, "{}", layout.block_end)?;
        }
    }
    if written != all.count {
        return Err(format!("extsort took {} rows and gave back {written}", all.count).into());
    }
    writeln!(out, "{}", layout.tail)?;
    Ok(out.flush()?)
}

/// Writes one line from pieces and the places of their cells.
fn render(
    out: &mut impl Write,
    pieces: &[(Piece, Option<usize>)],
    cells: &[&str],
    totals: Totals,
) -> io::Result<()> {
    for piece in pieces {
        match *piece {
            (Piece::Markup(markup), _) => out.write_all(markup.as_bytes()),
            (Piece::Text(_), Some(place)) => out.write_all(minimal_escape(cells[place]).as_bytes()),
            (_, Some(place)) => out.write_all(cells[place].as_bytes()),
            (Piece::Value("n"), None) => write!(out, "{}", totals.count),
            (_, None) => write!(out, "{}.{:02}", totals.cents / 100, totals.cents % 100),
        }?;
    }
    out.write_all(b"\n")
}
