//! The SQL path: load a staging table, then select `ORDER BY group_key, sequence_no`.
//! Neither database keeps a journal, so both are as fast as they can be, and neither could resume.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;

use rusqlite::{Connection, params_from_iter};

use crate::Result;
use crate::layout::{Layout, Piece, pieces};
use crate::peers::Job;

/// SQLite's page cache and PostgreSQL's `work_mem`: half of paysort's default memory.
const CACHE_KIB: u32 = 128 * 1024;

pub fn sqlite(job: &Job) -> Result<()> {
    let db = Connection::open(job.scratch.join("staging.db"))?;
    db.execute_batch(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -{CACHE_KIB}; BEGIN;
         CREATE TABLE payments (sequence_no INTEGER PRIMARY KEY, {} TEXT)",
        job.columns.join(" TEXT, ")
    ))?;
    let mut insert =
        db.prepare(&format!("INSERT INTO payments VALUES (NULL{})", ", ?".repeat(job.columns.len())))?;
    let (mut reader, mut row) = (csv::Reader::from_path(&job.input)?, csv::StringRecord::new());
    while reader.read_record(&mut row)? {
        insert.execute(params_from_iter(&row))?;
    }
    let key = job.layout.key.join(", ");
    db.execute_batch(&format!("CREATE INDEX by_key ON payments ({key}); {}; COMMIT", total_blocks(&key)))?;

    let mut out = BufWriter::with_capacity(1 << 20, File::create(&job.output)?);
    for query in document(&job.layout, |cents| format!("printf('%d.%02d', {cents} / 100, {cents} % 100)")) {
        let mut query = db.prepare(&query)?;
        let mut lines = query.query([])?;
        while let Some(line) = lines.next()? {
            out.write_all(line.get_ref(0)?.as_bytes()?)?;
            out.write_all(b"\n")?;
        }
    }
    Ok(out.flush()?)
}

/// Works in a schema of its own and rolls back, so it touches no table of the server's and leaves none.
pub fn postgres(job: &Job, server: &str) -> Result<()> {
    let schema = format!("paysort_benchmark_{}", std::process::id());
    let load = format!(
        "BEGIN; CREATE SCHEMA {schema}; SET search_path = {schema}; SET work_mem = {CACHE_KIB};
         CREATE UNLOGGED TABLE payments (sequence_no bigserial, {} text COLLATE \"C\")",
        job.columns.join(" text COLLATE \"C\", ")
    );
    let copy = format!("COPY payments ({}) FROM STDIN CSV HEADER", job.columns.join(", "));
    let total = format!("{}; ANALYZE payments, blocks", total_blocks(&job.layout.key.join(", ")));
    let queries = document(&job.layout, |cents| format!("({cents} / 100.0)::numeric(18, 2)"));

    let mut psql = Command::new("psql");
    psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-v", "FETCH_COUNT=20000", "-d", server]);
    for statement in [load, copy, total].into_iter().chain(queries).chain(["ROLLBACK".to_owned()]) {
        psql.arg("-c").arg(statement);
    }
    psql.env("PGCLIENTENCODING", "UTF8").stdin(File::open(&job.input)?).stdout(File::create(&job.output)?);
    if psql.status()?.success() { Ok(()) } else { Err("psql failed".into()) }
}

fn total_blocks(key: &str) -> String {
    format!(
        "CREATE TABLE blocks AS SELECT {key}, count(*) n, sum(CAST(replace(amount, '.', '') AS BIGINT)) cents,
           min(sequence_no) first_no, max(sequence_no) last_no FROM payments GROUP BY {key};
         CREATE INDEX blocks_by_key ON blocks ({key})"
    )
}

/// Queries whose rows are the document's lines. `money` gives the SQL that spells a number of cents.
fn document(layout: &Layout, money: fn(&str) -> String) -> [String; 3] {
    let Layout { key, block_end, tail, .. } = layout;
    let key = key.join(", ");
    let head = expression(&layout.head, "sum(n)", &money("sum(cents)"));
    let [block, payment] =
        [&layout.block, &layout.payment].map(|part| expression(part, "n", &money("cents")));
    let body = format!(
        "SELECT CASE WHEN sequence_no = first_no THEN {block} || '\n' ELSE '' END || {payment}
           || CASE WHEN sequence_no = last_no THEN '\n{block_end}' ELSE '' END
         FROM payments JOIN blocks USING ({key}) ORDER BY {key}, sequence_no"
    );
    [format!("SELECT {head} FROM blocks"), body, format!("SELECT '{tail}'")]
}

fn expression(template: &str, count: &str, total: &str) -> String {
    let terms = pieces(template).map(|piece| match piece {
        Piece::Markup(markup) => format!("'{markup}'"),
        Piece::Value("n") => count.to_owned(),
        Piece::Value("total") => total.to_owned(),
        Piece::Value(column) => column.to_owned(),
        Piece::Text(column) => format!("replace(replace({column}, '&', '&amp;'), '<', '&lt;')"),
    });
    terms.collect::<Vec<_>>().join(" || ")
}
