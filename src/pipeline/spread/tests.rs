//! Jobs whose tasks run in this process, with tiny buffers and bad luck, against the same jobs on one host.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::order::report_path;
use super::{Call, Crew, run_task};
use crate::budget::Budget;
use crate::storage::Disk;
use crate::{Build, ByteSize, Event, Format, Input, Resources, Result, Settings, Summary};

const DEBTORS: [&str; 2] = ["DE40123456780000000072", "DE67123456780000000071"];

type Mishap = Box<dyn Fn(&Call) + Send + Sync>;

struct Unlucky {
    tasks: usize,
    rng: Mutex<fastrand::Rng>,
    /// The name and the size of each step that was run.
    steps: Mutex<Vec<(String, usize)>>,
    before_step: Mishap,
}

impl Unlucky {
    fn new(tasks: usize, before_step: impl Fn(&Call) + Send + Sync + 'static) -> Arc<Self> {
        let rng = fastrand::Rng::with_seed(tasks as u64).into();
        Arc::new(Self { tasks, rng, steps: Mutex::default(), before_step: Box::new(before_step) })
    }

    fn sizes_of(&self, step: &str) -> Vec<usize> {
        self.steps.lock().unwrap().iter().filter(|(name, _)| name == step).map(|&(_, size)| size).collect()
    }
}

impl Crew for Unlucky {
    fn tasks(&self) -> usize {
        self.tasks
    }

    fn threads(&self) -> usize {
        1
    }

    /// Some tasks die just before they report and run again, and some run twice at once.
    fn run(&self, call: &Call) -> Result<()> {
        (self.before_step)(call);
        self.steps.lock().unwrap().push((call.step.into(), call.tasks.len()));
        let (rng, mut tasks, order) = (&mut *self.rng.lock().unwrap(), call.tasks.to_vec(), call.order);
        rng.shuffle(&mut tasks);
        for task in tasks {
            let budget = Budget::tiny(rng.usize(1..=2));
            let attempt = || run_task(&Disk::system(), order, task, Some(budget)).unwrap();
            std::thread::scope(|scope| match rng.u8(..6) {
                0 => {
                    attempt();
                    std::fs::remove_file(report_path(order, task)).unwrap();
                    attempt();
                }
                1 => {
                    scope.spawn(attempt);
                    attempt();
                }
                _ => attempt(),
            });
        }
        Ok(())
    }
}

struct Folder {
    root: tempfile::TempDir,
    inputs: usize,
    notes: Arc<Mutex<String>>,
}

impl Folder {
    fn with_inputs(inputs: &[impl AsRef<[u8]>]) -> Self {
        let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let folder = Self { root, inputs: inputs.len(), notes: Arc::default() };
        for (number, content) in inputs.iter().enumerate() {
            std::fs::write(folder.path(&format!("in-{number}")), content).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Runs in the folder `name`, which has a state folder of its own.
    fn build(&self, name: &str, settings: &Settings, crew: Option<&Arc<Unlucky>>) -> Result<Summary> {
        let dir = self.path(name);
        std::fs::create_dir_all(&dir).unwrap();
        let (message_id, created_at) = (Some("M".into()), Some("2031-03-03T08:00:00Z".into()));
        let rejects = settings.rejects.as_ref().map(|name| dir.join(name));
        let (resources, notes) =
            (Resources { state_dir: Some(dir.join("state")), ..Resources::default() }, self.notes.clone());
        let mut build =
            Build::new(Settings { message_id, created_at, rejects, ..settings.clone() }).resources(resources);
        build.crew = crew.map(|crew| crew.clone() as _);
        build.budget = (name == "spread").then(|| Budget::tiny(2));
        build.budget.iter_mut().for_each(|budget| budget.sort.merge_bytes *= 20);
        let build = build.on_event(move |event| {
            if let Event::Note(note) = event {
                writeln!(notes.lock().unwrap(), "{note}").unwrap();
            }
        });
        let inputs = (0..self.inputs).map(|number| Input::file(self.path(&format!("in-{number}"))));
        inputs.fold(build, Build::input).run(dir.join("out.xml"))
    }

    /// Checks that tasks give the files and the counts, or the error, of one host.
    #[track_caller]
    fn compare(&self, settings: &Settings, crew: &Arc<Unlucky>) -> Result<Summary> {
        let told = |result: &Result<Summary>| match result.clone() {
            Ok(Summary { rows, payments, rejected, groups, totals, faults, warnings, .. }) => {
                format!("{rows} {payments} {rejected} {groups} {totals:?} {faults:?} {warnings:?}")
            }
            Err(error) => error.to_string(),
        };
        let (alone, spread) =
            (self.build("alone", settings, None), self.build("spread", settings, Some(crew)));
        assert_eq!(told(&spread), told(&alone));
        assert!(files_in(&self.path("spread")) == files_in(&self.path("alone")), "the files differ");
        spread
    }

    fn has_noted(&self, words: &str) -> bool {
        self.notes.lock().unwrap().contains(words)
    }
}

/// All but the state folder, and the manifest, which names the job.
fn files_in(dir: &Path) -> Vec<(String, Vec<u8>)> {
    let names = Disk::system().list(dir).unwrap().into_iter();
    let names = names.filter(|name| name != "state" && !name.ends_with(".json"));
    names.map(|name| (name.clone(), std::fs::read(dir.join(name)).unwrap())).collect()
}

fn transfers() -> Settings {
    let set = [
        ("debtor_name", "Example Works"),
        ("creditor_name", "Sample Supplies"),
        ("creditor_iban", "NL35EXMP0000002002"),
    ];
    Settings { set: set.map(|(field, value)| (field.into(), value.into())).into(), ..Settings::default() }
}

fn table() -> Settings {
    Settings { format: Format::Xml, group_by: vec!["key".into()], ..Settings::default() }
}

/// Every third row has no id, and so gets one that depends on its place.
fn transfer_rows(numbers: std::ops::Range<u32>, rng: &mut fastrand::Rng) -> String {
    let (mut csv, days) = ("end_to_end_id,debtor_iban,execution_date,amount\n".to_owned(), rng.u32(1..5));
    for number in numbers {
        let id = if number % 3 == 0 { String::new() } else { format!("P-{number}") };
        writeln!(csv, "{id},{},2031-03-1{},{}.05", DEBTORS[rng.usize(..8) / 7], rng.u32(..days), number + 1)
            .unwrap();
    }
    csv + &"\n".repeat(rng.usize(..3))
}

#[test]
fn any_text_is_cut_between_its_rows() {
    for seed in 0..8 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (end, keys) = (["\n", "\r\n", "\r"][seed as usize % 3], [1, 4, 1000][rng.usize(..3)]);
        let mut csv = format!("{}key,number,note{end}", if rng.bool() { "\u{FEFF}" } else { "" });
        for number in 0..300 {
            let note =
                ["plain", "\"a, \"\"b\"\"\"", "\"two\nlines\"", "\"\n\nx\r\ny,z\n\"", "é"][rng.usize(..5)];
            let blank = if rng.u8(..10) == 0 { format!(",,{end}{end}") } else { String::new() };
            write!(csv, "k{},{number},{note}{end}{blank}", rng.u32(..keys)).unwrap();
        }
        let (folder, crew) = (Folder::with_inputs(&[csv.trim_end()]), Unlucky::new(rng.usize(2..9), |_| {}));
        assert_eq!(folder.compare(&table(), &crew).unwrap().payments, 300);
        assert_eq!([crew.sizes_of("gather"), crew.sizes_of("render")], [[crew.tasks]; 2], "seed {seed}");
        assert!(!folder.has_noted("itself") && !folder.has_noted("rebuilding"), "seed {seed}");
    }
}

#[test]
fn a_cut_inside_a_cell_that_looks_like_rows_is_dropped() {
    let rows = |count| "a,1\n".repeat(count);
    let csv = format!("key,note\n{}b,\"{}\"\n{}", rows(1000), rows(1000), rows(2500));
    let (folder, crew) = (Folder::with_inputs(&[csv]), Unlucky::new(4, |_| {}));
    assert_eq!(folder.compare(&table(), &crew).unwrap().payments, 3501);
    assert_eq!((crew.sizes_of("scan").len(), crew.sizes_of("gather")), (2, vec![3]));
}

#[test]
fn several_inputs_and_splits_give_the_same_documents() {
    for seed in 0..8 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let packed = zstd::encode_all(transfer_rows(100..140, rng).as_bytes(), 1).unwrap();
        let inputs = [
            transfer_rows(0..100, rng).into(),
            packed,
            transfer_rows(0..0, rng).into(),
            transfer_rows(140..300, rng).into(),
        ];
        let mut settings = transfers();
        match seed % 4 {
            0 => settings.max_payments = Some([1, 7, 50, 75][rng.usize(..4)]),
            1 => settings.max_bytes = Some(ByteSize(rng.u64(3000..30_000))),
            2 => (settings.max_groups, settings.rejects) = (Some(2), Some("rejects.csv".into())),
            _ => {}
        }
        let (folder, crew) = (Folder::with_inputs(&inputs), Unlucky::new(rng.usize(1..9), |_| {}));
        assert_eq!(folder.compare(&settings, &crew).unwrap().payments, 300);
        assert_eq!(crew.sizes_of("render"), [crew.tasks], "seed {seed}");
        assert!(!folder.has_noted("itself") && !folder.has_noted("rebuilding"), "seed {seed}");

        // One host recognises the inputs that the tasks have read, and any change to them.
        assert!(folder.build("spread", &settings, None).unwrap().already_done);
        let changed = String::from_utf8_lossy(&inputs[3]).replace(",250.05", ",250.06");
        std::fs::write(folder.path("in-3"), changed).unwrap();
        assert!(folder.build("spread", &settings, None).unwrap_err().message().contains("exists"));
    }
}

#[test]
fn faults_are_those_of_one_host() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let (first, second) = (transfer_rows(0..150, rng), transfer_rows(150..300, rng));
    let spoil = |good: &str, bad: &[u8]| {
        let (before, after) = second.split_once(good).unwrap();
        [before.as_bytes(), bad, after.as_bytes()].concat()
    };
    let faults = [
        spoil(",200.05", b",ten"),
        spoil("P-200,", b"\"P-200,"),
        spoil("P-200", b"\xFF"),
        [second.as_bytes(), first.lines().nth(2).unwrap().as_bytes()].concat(),
    ];
    for (number, spoilt) in faults.iter().enumerate() {
        let inputs = [first.as_bytes(), spoilt];
        let error = Folder::with_inputs(&inputs).compare(&transfers(), &Unlucky::new(5, |_| {})).unwrap_err();
        assert!(error.faults().first.iter().any(|fault| fault.file.ends_with("in-1")), "{error}");

        let (settings, crew) =
            (Settings { rejects: Some("rejects.csv".into()), ..transfers() }, Unlucky::new(5, |_| {}));
        let rejected =
            Folder::with_inputs(&inputs).compare(&settings, &crew).ok().map(|summary| summary.rejected);
        assert_eq!(rejected, [Some(1), None, None, Some(2)][number]);
        assert_eq!(crew.sizes_of("screen").last(), rejected.map(|_| &5));
    }
}

#[test]
fn rows_that_disagree_are_found_also_at_a_cut() {
    let row = |number, name| format!("P-{number},{},{name},2031-03-10,1.00\n", DEBTORS[0]);
    let rows = String::from_iter((0..8).map(|number| row(number, if number < 4 { "A" } else { "B" })));
    let mut settings = transfers();
    settings.set.remove("debtor_name");
    let folder = Folder::with_inputs(&["end_to_end_id,debtor_iban,debtor_name,execution_date,amount\n"
        .to_owned()
        + &rows]);
    let error = folder.compare(&settings, &Unlucky::new(2, |_| {})).unwrap_err();
    assert_eq!(error.faults().by_kind["disagreement"], 1);
}

#[test]
fn damage_between_two_steps_is_repaired() {
    let cases = [
        ("count", ".part"),
        ("render", ".part"),
        ("measure", ".report"),
        ("screen", ".tmp"),
        ("screen", ".index"),
    ];
    for (step, ending) in cases {
        let folder = Folder::with_inputs(&[transfer_rows(0..200, &mut fastrand::Rng::with_seed(2))]);
        let (root, once) = (folder.path("spread"), std::sync::Once::new());
        let crew = Unlucky::new(3, move |call| {
            let spoil = |path: PathBuf| {
                std::fs::write(&path, vec![7; path.metadata().unwrap().len() as usize]).unwrap()
            };
            let files = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
            if call.step == step && ending == ".report" {
                once.call_once(|| std::fs::write(report_path(call.order, 0), "torn").unwrap());
            } else if call.step == step {
                once.call_once(|| {
                    files.filter(|path| path.to_string_lossy().ends_with(ending)).for_each(spoil)
                });
            }
        });
        folder.compare(&transfers(), &crew).unwrap();
        assert!(folder.has_noted("rebuilding"), "{step} {ending}");
    }
}
