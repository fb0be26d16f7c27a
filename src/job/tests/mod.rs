//! Jobs on the simulated file system: a small job of each kind, and what must hold whatever befalls it.

mod answers;
#[path = "../../../tests/common/bank.rs"]
pub mod bank;
mod crashes;
mod damage;
mod decisions;
mod model;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::state_dir::StateDir;
use super::{Build, Input, JobInfo, Jobs, State, Summary};
use crate::budget::Budget;
use crate::error::{ErrorKind, Result};
use crate::settings::{ByteSize, Format, Resources, Settings};
use crate::storage::Disk;
use crate::storage::simulated::{Sighting, Simulated};

const OUT: &str = "/simulated/out";
const STATE: &str = "/simulated/state";
const WORK: &str = "/simulated/state/work";

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// Transfers in three groups. The first has the amount `first`.
fn rows(count: usize, first: &str) -> String {
    let mut csv = String::from("end_to_end_id,execution_date,amount,creditor_name,remittance,version\n");
    for row in 0..count {
        let amount = if row == 0 { first.into() } else { format!("{row}.{:02}", row * 7 % 100) };
        let noise = xxhash_rust::xxh3::xxh3_128(&row.to_le_bytes());
        let _ =
            writeln!(csv, "P-{row:02},2031-03-1{},{amount},Sample {row:02},Invoice {noise},01", row * 5 % 3);
    }
    csv
}

/// A command, with buffers so small that it spills, merges and checkpoints.
struct Case {
    input: NamedTempFile,
    settings: Settings,
    resources: Resources,
    budget: Budget,
}

impl Case {
    fn of(csv: &str) -> Self {
        let input = NamedTempFile::new().unwrap();
        std::fs::write(&input, csv).unwrap();
        let set = [
            ("debtor_name", "Example Works"),
            ("debtor_iban", "DE40123456780000000072"),
            ("creditor_iban", "DE80123456780000001001"),
        ];
        let settings = Settings {
            set: set.map(|(field, value)| (field.into(), value.into())).into(),
            message_id: Some("M".into()),
            created_at: Some("2031-03-03T08:00:00Z".into()),
            ..Settings::default()
        };
        let resources = Resources { state_dir: Some(STATE.into()), ..Resources::default() };
        Self { input, settings, resources, budget: Budget::tiny(1) }
    }

    fn plain() -> Self {
        Self::of(&rows(24, "1.00"))
    }

    /// It syncs its work files and saves a checkpoint at every chance, as a job of hours does.
    fn long() -> Self {
        let mut case = Self::plain();
        case.budget.checkpoint_interval = Duration::ZERO;
        case
    }

    fn in_memory() -> Self {
        Self::of(&rows(4, "1.00"))
    }

    /// Two bad rows and a correction.
    fn careful() -> Self {
        let mut case =
            Self::of(&(rows(20, "none") + "P-03,2031-03-11,9.99,Other,Text,02\nP-X,never,1,A,B,1\n"));
        case.settings.rejects = Some(Path::new(OUT).join("rejects.csv"));
        case.settings.keep_latest = Some("version".into());
        case
    }

    /// Bad rows in several waves, which the quick way sets aside.
    fn with_bad_rows() -> Self {
        let rows = rows(24, "none").replace("P-04,2031", "P-04,never").replace("P-13,2031", "P-13,never");
        let mut case = Self::of(&rows);
        case.settings.rejects = Some(Path::new(OUT).join("rejects.csv"));
        case
    }

    /// The last two payments are too large.
    fn limited(limits: &NamedTempFile) -> Self {
        std::fs::write(
            limits,
            "scope,per,currency,max_amount,max_count\n,total,EUR,,99\n,payment,EUR,10.00,\n",
        )
        .unwrap();
        let mut case = Self::of(&rows(12, "1.00"));
        case.settings.rejects = Some(Path::new(OUT).join("rejects.csv"));
        case.settings.limits = Some(limits.path().into());
        case
    }

    fn split() -> Self {
        let mut case = Self::of(&rows(12, "1.00"));
        case.settings.max_payments = Some(5);
        case
    }

    fn capped() -> Self {
        let mut case = Self::plain();
        case.resources.disk = Some(ByteSize(1300));
        case
    }

    fn generic() -> Self {
        let group_by = vec!["execution_date".into()];
        Self { settings: Settings { format: Format::Xml, group_by, ..Settings::default() }, ..Self::plain() }
    }

    fn command(&self, disk: &Disk) -> Build<'static> {
        let input = Input::file(&self.input);
        let mut build = Build::new(self.settings.clone()).resources(self.resources.clone()).input(input);
        (build.disk, build.budget) = (disk.clone(), Some(self.budget));
        build
    }

    fn build(&self, disk: &Disk) -> Result<Summary> {
        self.command(disk).run(Path::new(OUT).join("out.xml"))
    }

    fn jobs(&self, disk: &Disk) -> Jobs {
        let mut jobs = Jobs::on(disk, self.resources.clone()).unwrap();
        jobs.budget = Some(self.budget);
        jobs
    }

    fn last_job(&self, machine: &Simulated) -> JobInfo {
        self.jobs(&machine.disk()).list().unwrap().pop().expect("there is a job")
    }

    /// What an unbroken run adds to the machine.
    fn expected(&self, start: &Simulated) -> Expected {
        let unbroken = start.fork();
        self.build(&unbroken.disk()).unwrap();
        Expected { sightings: unbroken.sightings(), outputs: outputs(&unbroken) }
    }

    /// Runs the command until its job is done, as an operator does who knows what has left. Returns
    /// whether that knowledge was needed.
    fn finish(&self, machine: &Simulated) -> bool {
        let (disk, jobs) = (machine.disk(), self.jobs(&machine.disk()));
        // Generic XML has no ledger, so a finished job whose document is gone is simply built again.
        let is_done = || jobs.list().unwrap().last().is_some_and(|job| job.state == State::Generated);
        if self.settings.format == Format::Xml && is_done() && outputs(machine).is_empty() {
            jobs.clean(Duration::ZERO, false).unwrap();
            return false;
        }
        let Err(error) = self.build(&disk) else { return false };
        assert_eq!(error.kind(), ErrorKind::Decision, "{error}");
        let job = self.last_job(machine);
        if job.state != State::NeedsReview {
            assert!(error.message().contains(&job.job), "the ledger names the finished job: {error}");
            return false;
        }
        let (left, is_in_doubt) = (machine.sightings(), error.message().contains("jobs accept"));
        if !is_in_doubt {
            // It has failed three times.
            let Err(error) = jobs.retry(&job.job) else { return false };
            assert!(error.message().contains("jobs accept"), "{error}");
            return self.finish(machine);
        }
        if left.iter().any(|seen| error.message().contains(&format!("publishing {}", seen.path.display()))) {
            jobs.accept(&job.job).unwrap();
        } else {
            jobs.retry(&job.job).unwrap();
        }
        true
    }
}

fn machine(seed: u64) -> Simulated {
    Simulated::new(seed, &[OUT])
}

fn state_dir(machine: &Simulated) -> StateDir {
    StateDir::locate(&machine.disk(), &Resources { state_dir: Some(STATE.into()), ..Resources::default() })
        .unwrap()
}

/// The files in the output's folder, without the job's id, which holds the time.
fn outputs(machine: &Simulated) -> Files {
    let mut files = machine.files(OUT);
    if let Some(manifest) = files.get_mut(&Path::new(OUT).join("out.manifest.json")) {
        let mut json: serde_json::Value = serde_json::from_slice(manifest).unwrap();
        json["job"].take();
        *manifest = json.to_string().into();
    }
    files
}

struct Expected {
    sightings: Vec<Sighting>,
    outputs: Files,
}

impl Expected {
    /// Each document was published once with the right bytes, and nothing else is left behind.
    fn check(&self, machine: &Simulated) {
        let (seen, outputs) = (machine.sightings(), outputs(machine));
        let names =
            |sightings: &[Sighting]| sightings.iter().map(|seen| seen.path.clone()).collect::<Vec<_>>();
        assert_eq!(names(&seen), names(&self.sightings), "not one publication of each document");
        for (seen, expected) in seen.iter().zip(&self.sightings) {
            assert!(seen.bytes == expected.bytes, "{} was published with other bytes", seen.path.display());
            check_claimed(seen);
        }
        for (path, bytes) in &outputs {
            assert!(self.outputs.get(path) == Some(bytes), "{} is litter or wrong", path.display());
        }
        for path in self.outputs.keys().filter(|path| !names(&seen).contains(path)) {
            assert!(outputs.contains_key(path), "{} is missing", path.display());
        }
        check_tidy(machine);
    }
}

/// When the document got its name, a power cut could no longer take its claim from the ledger.
fn check_claimed(seen: &Sighting) {
    let text = str::from_utf8(&seen.bytes).unwrap();
    let Some((_, rest)) = text.split_once("<MsgId>") else { return };
    let (id, state) = (rest.split_once('<').unwrap().0, state_dir(&seen.at_worst()));
    let catalog = state.ledger.catalog().expect("the ledger is durable");
    let mut claims = catalog.live_claims([None; 2]).all().map(Result::unwrap);
    let claim = claims.find(|claim| claim.messages.iter().any(|message| message.id == id));
    let claim = claim.expect("the claim is durable");
    claim.usage.iter().for_each(|usage| state.ledger.check_usage(usage).expect("the usage is durable"));
    for index in &claim.indexes {
        let reader = index.reader(&state.disk, state.ledger.dir());
        reader
            .and_then(|mut reader| reader.visit(&(0..=u64::MAX), |_| Ok(())))
            .expect("the index is durable");
    }
}

/// The state folder holds journals, locks and the ledger, and nothing else.
fn check_tidy(machine: &Simulated) {
    let state = state_dir(machine);
    let claims: Vec<_> = state.ledger.catalog().unwrap().all().map(Result::unwrap).collect();
    let claimed: Vec<_> = claims.iter().flat_map(|claim| claim.files()).collect();
    for path in machine.files(STATE).keys().filter(|path| !path.starts_with(state.root.join("locks"))) {
        let name = path.file_name().unwrap().to_str().unwrap();
        let is_kept =
            ["journal", "catalog", "catalog.new", "lock"].contains(&name) || claimed.contains(&name);
        assert!(is_kept, "{} is litter", path.display());
    }
}
