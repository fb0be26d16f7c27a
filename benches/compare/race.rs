//! One case from start to end: the input, a checked warm-up, and the timed rounds.

use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use xxhash_rust::xxh3::Xxh3;

use crate::cases::{Case, EVEN, Task};
use crate::generator::{self, CREATED_AT, Shape};
use crate::input::{self, Edit};
use crate::layout::{Layout, TEXT_COLUMNS};
use crate::measure::{self, Usage};
use crate::peers::{Job, Peer};
use crate::{Options, Result, document};

/// The ledger is filled by jobs of this size.
const EARLIER_JOB_ROWS: u64 = 5_000_000;

// Names in the benchmark's folder.
/// The working folder of a run, emptied before each.
const RUN: &str = "run";
const OUTPUT: &str = "run/out.xml";
/// paysort's state folder, and the peers' place for work files.
const SCRATCH: &str = "run/scratch";
const LEDGER: &str = "ledger";
const LIMITS: &str = "limits.csv";
const TO_VERIFY: &str = "verify.xml";

/// One program in a race, and what was measured of it.
pub struct Entrant {
    /// `None` is paysort.
    pub peer: Option<Peer>,
    command: Command,
    pub times: Vec<Duration>,
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    pub output_bytes: u64,
}

pub struct Standings {
    pub rows: u64,
    pub input_bytes: u64,
    /// paysort comes first.
    pub entrants: Vec<Entrant>,
    /// The peers that did not run, and what they need.
    pub absent: Vec<(Peer, &'static str)>,
    /// The times to write as many bytes as paysort's document has.
    pub floors: Vec<Duration>,
}

impl Entrant {
    fn new(peer: Option<Peer>, command: Command) -> Self {
        Self { peer, command, times: Vec::new(), memory_bytes: 0, disk_bytes: 0, output_bytes: 0 }
    }

    pub fn title(&self) -> &'static str {
        self.peer.map_or("paysort", Peer::title)
    }
}

pub struct Race<'a> {
    pub case: &'a Case,
    pub options: &'a Options,
    /// Shared by all cases, so that an input or a ledger is made once.
    pub folder: &'a Path,
}

impl Race<'_> {
    pub fn run(&self) -> Result<Standings> {
        let input = self.input(self.case)?;
        let mut entrants = vec![Entrant::new(None, self.prepare_paysort(&input)?)];
        let mut absent = Vec::new();
        for &peer in self.case.peers.iter().filter(|peer| self.options.wants(peer)) {
            match peer.lacks(self.case.input.source, self.options) {
                Some(need) => absent.push((peer, need)),
                None => entrants.push(Entrant::new(Some(peer), self.peer_command(peer, &input)?)),
            }
        }
        self.warm_up(&mut entrants)?;

        let mut floors = Vec::new();
        for round in 1..=self.options.rounds {
            for entrant in &mut entrants {
                let usage = self.run_once(entrant, None)?;
                eprintln!("{}, round {round}: {} {:.3?}", self.case.name, entrant.title(), usage.time);
                entrant.times.push(usage.time);
                entrant.memory_bytes = entrant.memory_bytes.max(usage.memory_bytes);
            }
            self.clear()?;
            if self.case.task != Task::Verify {
                floors.push(measure::write_floor(&self.path(OUTPUT), entrants[0].output_bytes)?);
            }
        }
        let read = if self.case.task == Task::Verify { self.path(TO_VERIFY) } else { input.clone() };
        let input_bytes = fs::metadata(read)?.len();
        if input != self.path(&EVEN.input.file_name(self.rows())) {
            fs::remove_file(input)?;
        }
        Ok(Standings { rows: self.rows(), input_bytes, entrants, absent, floors })
    }

    /// The untimed round. It finds each entrant's work disk, and holds its document against paysort's.
    fn warm_up(&self, entrants: &mut [Entrant]) -> Result<()> {
        let mut expected = None;
        for entrant in entrants {
            let title = entrant.title();
            eprintln!("{}, warm-up: {title}", self.case.name);
            entrant.disk_bytes = self.run_once(entrant, Some(&self.path(SCRATCH)))?.disk_bytes;
            if self.case.task == Task::Verify {
                continue;
            }
            entrant.output_bytes = fs::metadata(self.path(OUTPUT))?.len();
            if entrant.peer == Some(Peer::Even) {
                continue;
            }
            let (count, digest) = digest(&self.path(OUTPUT)).map_err(|error| format!("{title}: {error}"))?;
            let due = self.case.input.good_rows(self.rows());
            if count != due {
                return Err(format!("{title} wrote {count} payments, not {due}").into());
            }
            if digest != *expected.get_or_insert(digest) {
                return Err(format!("{title} and paysort differ in their payments, order or blocks").into());
            }
        }
        Ok(())
    }

    fn run_once(&self, entrant: &mut Entrant, watched: Option<&Path>) -> Result<Usage> {
        self.clear()?;
        if self.case.task == Task::BuildAfterOthers && entrant.peer.is_none() {
            self.execute(
                Command::new("cp").arg("-pR").arg(self.path(LEDGER).join(".")).arg(self.path(SCRATCH)),
            )?;
        }
        entrant.command.current_dir(self.path(RUN)).env("TMPDIR", self.path(SCRATCH));
        measure::run(&mut entrant.command, &self.path("log"), watched)
    }

    /// Makes what the task needs, and gives paysort's command.
    fn prepare_paysort(&self, input: &Path) -> Result<Command> {
        let mut build = self.build(input);
        build.args(self.case.flags.split_whitespace());
        match self.case.task {
            Task::Build => {}
            Task::BuildAfterOthers if self.path(LEDGER).exists() => {}
            Task::BuildAfterOthers => self.fill_ledger()?,
            Task::BuildWithLimits => {
                input::write_limits(&self.path(LIMITS))?;
                build.arg("--limits").arg(self.path(LIMITS));
            }
            Task::Verify => {
                self.clear()?;
                self.execute(&mut build)?;
                fs::rename(self.path(OUTPUT), self.path(TO_VERIFY))?;
                let mut verify = self.paysort("verify");
                verify.arg(self.path(TO_VERIFY));
                return Ok(verify);
            }
        }
        Ok(build)
    }

    /// Builds other payments of the same accounts and dates, so that none can be passed over by its date.
    fn fill_ledger(&self) -> Result<()> {
        self.clear()?;
        let ids = self.options.rows..self.options.rows + self.options.earlier();
        for first in ids.clone().step_by(EARLIER_JOB_ROWS as usize) {
            eprintln!(
                "{}: {} of {} earlier payments",
                self.case.name,
                first - ids.start,
                ids.end - ids.start
            );
            let input = self.path(&format!("earlier-{first}.csv"));
            let rows = first..ids.end.min(first + EARLIER_JOB_ROWS);
            generator::write_csv(File::create(&input)?, Shape::Even, rows, first + 1)?;
            self.execute(&mut self.build(&input))?;
            fs::remove_file(input)?;
            fs::remove_file(self.path(OUTPUT))?;
        }
        Ok(fs::rename(self.path(SCRATCH), self.path(LEDGER))?)
    }

    fn peer_command(&self, peer: Peer, input: &Path) -> Result<Command> {
        match (peer, &self.options.schemas) {
            (Peer::Even, _) => Ok(self.build(&self.input(&EVEN)?)),
            (Peer::Xmllint, Some(schemas)) => {
                let mut xmllint = Command::new("xmllint");
                xmllint.args(["--noout", "--stream", "--schema"]);
                xmllint.args([schemas.join("pain.001.001.09.xsd"), self.path(TO_VERIFY)]);
                Ok(xmllint)
            }
            _ => Job {
                peer,
                input: input.to_owned(),
                source: self.case.input.source,
                columns: self.case.input.columns(),
                text_columns: TEXT_COLUMNS.iter().map(|&ending| ending.to_owned()).collect(),
                has_bad_amounts: self.case.input.edit == Edit::HalfBad,
                layout: Layout::named(self.case.layout)?,
                output: self.path(OUTPUT),
                scratch: self.path(SCRATCH),
                postgres: self.options.postgres.clone(),
            }
            .command(&self.options.python),
        }
    }

    /// The input of `case` at this race's size. Another process makes it: the peak memory that the kernel
    /// reports for a child is never below its parent's, so this one must stay small.
    fn input(&self, case: &Case) -> Result<PathBuf> {
        let path = self.path(&case.input.file_name(self.rows()));
        if !path.exists() {
            let mut generate = Command::new(std::env::current_exe()?);
            self.execute(generate.args(["generate", case.name, &self.rows().to_string()]).arg(&path))?;
        }
        Ok(path)
    }

    fn paysort(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.options.paysort);
        command.arg(subcommand).env("PAYSORT_STATE_DIR", self.path(SCRATCH));
        command
    }

    fn build(&self, input: &Path) -> Command {
        let mut command = self.paysort("build");
        command.arg(input).arg("-o").arg(self.path(OUTPUT)).args(["--created-at", CREATED_AT]);
        command.args(self.options.flags.split_whitespace());
        command
    }

    fn execute(&self, command: &mut Command) -> Result<()> {
        measure::run(command.current_dir(self.folder), &self.path("log"), None).map(drop)
    }

    fn clear(&self) -> Result<()> {
        if self.path(RUN).exists() {
            fs::remove_dir_all(self.path(RUN))?;
        }
        Ok(fs::create_dir_all(self.path(SCRATCH))?)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn rows(&self) -> u64 {
        self.options.rows.min(self.case.max_rows)
    }
}

/// The number of payments in a document, and a hash of them with their order and blocks.
fn digest(document: &Path) -> Result<(u64, u64)> {
    let (mut count, mut hasher) = (0, Xxh3::new());
    document::each_payment(document, |payment| {
        count += 1;
        payment.hash(&mut hasher);
    })?;
    Ok((count, hasher.finish()))
}
