//! Times every command and every way into the library, at several sizes, with no peer.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use paysort::{Build, Input, Resources, Settings};

use crate::generator::{self, COLUMNS, CREATED_AT, Shape};
use crate::measure::{self, Usage};
use crate::{Options, Result, bank, cases, report};

/// What a stop needs before it starts.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    EmptyState,
    /// What the stop before it has left.
    TheJob,
    /// That, and the bank's answer to it.
    AnAnswer,
}

/// A title and a shell command. `$P` is paysort, `$B` the flags of a build, and `$L` this program.
#[rustfmt::skip]
const STOPS: &[(&str, Needs, &str)] = {
    use Needs::*;
    &[
        ("`init`", EmptyState, "$P init in.csv"),
        ("`check`", EmptyState, "$P check in.csv $B"),
        ("`build`", EmptyState, "$P build in.csv -o run/out.xml $B"),
        ("`build` again, with nothing to do", TheJob, "$P build in.csv -o run/out.xml $B"),
        ("`verify`", TheJob, "$P verify run/out.xml"),
        ("`report`", TheJob, "$P report $(ls run/state/jobs) -o run/sheet.html"),
        ("`confirm`, one payment in a hundred rejected", AnAnswer, "$P confirm run/answer.xml"),
        ("`export` of those", TheJob, "$P export $(ls run/state/jobs) --status rejected -o run/rows.csv"),
        ("`jobs list`", TheJob, "$P jobs list"),
        ("`build --memory 32MiB`", EmptyState, "$P build in.csv -o run/out.xml $B --memory 32MiB"),
        ("`build --threads 1`", EmptyState, "$P build in.csv -o run/out.xml $B --threads 1"),
        ("`build --disk`, a third of the input", EmptyState, "$P build in.csv -o run/out.xml $B --disk $THIRD"),
        ("`build --keep-latest`", EmptyState, "$P build in.csv -o run/out.xml $B --keep-latest execution_date"),
        ("`build --max-payments 100000`", EmptyState, "$P build in.csv -o run/out.xml $B --max-payments 100000"),
        ("`build --format pain.001.001.03`", EmptyState, "$P build in.csv -o run/out.xml $B --format pain.001.001.03"),
        ("`build` from a pipe", EmptyState, "cat in.csv | $P build - -o run/out.xml $B"),
        ("`watch --once`", EmptyState, "mkdir run/in run/out && ln in.csv run/in && $P watch run/in --outbox run/out --once --created-at $NOW"),
        ("`cluster --local --tasks 2`", EmptyState, "$P cluster in.csv -o run/out.xml $B --local --tasks 2"),
        ("library, `Input::file`", EmptyState, "$L library file $ROWS"),
        ("library, `Input::reader`", EmptyState, "$L library reader $ROWS"),
        ("library, `Input::rows`", EmptyState, "$L library rows $ROWS"),
    ]
};

pub fn run(options: &Options, sizes: &[u64], only: &str) -> Result<()> {
    let folder = options.scratch()?;
    let stops: Vec<_> =
        STOPS.iter().filter(|(title, ..)| only.split('|').any(|part| title.contains(part))).collect();
    let mut cells = vec![String::new(); stops.len()];
    for &rows in sizes {
        let tour = Tour { options, folder: folder.path(), rows };
        tour.write_inputs()?;
        let mut usages: Vec<Vec<Usage>> = stops.iter().map(|_| Vec::new()).collect();
        for _ in 0..options.rounds {
            for ((title, needs, line), usages) in stops.iter().zip(&mut usages) {
                usages.push(tour.time(*needs, line).map_err(|error| format!("{title}: {error}"))?);
                eprintln!("{rows} rows, {title}: {:.3?}", usages[usages.len() - 1].time);
            }
        }
        for (cell, usages) in cells.iter_mut().zip(usages) {
            let times: Vec<Duration> = usages.iter().map(|usage| usage.time).collect();
            let memory = usages.iter().map(|usage| usage.memory_bytes >> 20).max().unwrap_or(0);
            *cell += &format!(" {:.3} s, {memory} MiB |", report::spread(&times)[1]);
        }
    }
    println!("| rows |{}", String::from_iter(sizes.iter().map(|rows| format!(" {rows} |"))));
    println!("| --- |{}", " ---: |".repeat(sizes.len()));
    stops.iter().zip(cells).for_each(|((title, ..), cells)| println!("| {title} |{cells}"));
    Ok(())
}

struct Tour<'a> {
    options: &'a Options,
    folder: &'a Path,
    rows: u64,
}

impl Tour<'_> {
    fn write_inputs(&self) -> Result<()> {
        let _ = fs::remove_dir_all(self.folder.join("run"));
        cases::EVEN.input.write(self.rows, &self.folder.join("in.csv"))
    }

    fn time(&self, needs: Needs, line: &str) -> Result<Usage> {
        let run = self.folder.join("run");
        if needs == Needs::EmptyState {
            let _ = fs::remove_dir_all(&run);
            fs::create_dir(&run)?;
        }
        if needs == Needs::AnAnswer {
            // In a process of its own: what this one has ever held would count as its children's memory.
            measure::run(
                Command::new(std::env::current_exe()?).arg("answer").current_dir(&run),
                &run.join("log"),
                None,
            )?;
        }
        let third = (fs::metadata(self.folder.join("in.csv"))?.len() / 3).max(1 << 20);
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(self.folder).env("PAYSORT_STATE_DIR", run.join("state"));
        shell.env("P", &self.options.paysort).env("L", std::env::current_exe()?).env("NOW", CREATED_AT);
        shell.env("B", format!("--message-id M --created-at {CREATED_AT} {}", self.options.flags));
        shell.env("THIRD", third.to_string()).env("ROWS", self.rows.to_string());
        measure::run(&mut shell, &self.folder.join("log"), None)
    }
}

/// Writes a status report that rejects every hundredth payment of the tour's document.
pub fn answer() -> Result<()> {
    let (mut answer, mut payments) = (bank::Report::new("M", 0, "PART"), 0);
    for line in BufReader::new(File::open("out.xml")?).lines() {
        let line = line?;
        if line.starts_with("<PmtInf>") {
            answer = answer.block(bank::texts(&line, "PmtInfId")[0], "PART");
        } else if line.starts_with("<CdtTrfTxInf>") {
            if payments % 100 == 0 {
                answer = answer.payment(bank::texts(&line, "EndToEndId")[0], "RJCT AC04");
            }
            payments += 1;
        }
    }
    Ok(fs::write("answer.xml", answer.text())?)
}

/// One build through the library, in the tour's folder.
pub fn library(way: &str, count: u64) -> Result<()> {
    let input = match way {
        "file" => Input::file("in.csv"),
        "reader" => Input::reader("in.csv", File::open("in.csv")?),
        // Making up each row would take longer than the build, so a few come round with new ids.
        _ => Input::rows("rows", |rows| {
            let few: Vec<_> = generator::transfers(Shape::Even, 0..count.min(50_000), 1).collect();
            rows.push(COLUMNS)?;
            (0..count).zip(few.iter().cycle()).try_for_each(|(number, [_, rest @ ..])| {
                rows.push([&format!("E2E-{number:012}")].into_iter().chain(rest))
            })
        }),
    };
    let (mut settings, mut resources) = (Settings::default(), Resources::default());
    (settings.created_at, resources.state_dir) = (Some(CREATED_AT.into()), Some("run/state".into()));
    let summary = Build::new(settings).resources(resources).input(input).run("run/out.xml")?;
    if summary.payments == count { Ok(()) } else { Err("payments are missing".into()) }
}
