//! What an earlier release has stored opens whole. `stored/make-v1.sh` says what is in `stored/v1`.
//!
//! If a change fails here, migrate the old files or leave the format alone. Never make them anew.

#![cfg(target_os = "linux")]

pub mod common;

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use common::bank::Report;
use common::{Outcome, Sandbox};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// A job's key and its journal hold absolute paths, so the copy must lie where the original was made.
const PLACE: &str = "/tmp/paysort-v1";
const SUPPLIES: &str = "Sample Supplies,DE80123456780000001001";
const PRINT: &str = "Pattern Print,NL35EXMP0000002002";

/// A fresh copy, which one test at a time can have.
struct Stored {
    sandbox: Sandbox,
    _turn: File,
}

impl Stored {
    fn new() -> Self {
        Self::of("v1")
    }

    fn of(folder: &str) -> Self {
        let lock = format!("{PLACE}.lock");
        let turn = File::open(&lock).or_else(|_| File::create(&lock)).unwrap();
        turn.lock().unwrap();
        let _ = fs::remove_dir_all(PLACE);
        let sandbox = Sandbox::at(Path::new(PLACE));
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(folder);
        for entry in walkdir::WalkDir::new(&source) {
            let path = entry.unwrap().into_path();
            if path.is_file() {
                sandbox
                    .write(path.strip_prefix(&source).unwrap().to_str().unwrap(), fs::read(&path).unwrap());
            }
        }
        Self { sandbox, _turn: turn }
    }

    fn run(&self, line: &str) -> Outcome {
        self.sandbox.run(line)
    }

    fn jobs(&self) -> Vec<Value> {
        self.run("jobs list --json").exits(0).json()["jobs"].as_array().unwrap().clone()
    }

    /// The id of the job that read `NAME.*`.
    fn id(&self, name: &str) -> String {
        let reads = |job: &Value| job["inputs"][0].as_str().unwrap().starts_with(&format!("{name}."));
        self.jobs().into_iter().find(reads).expect(name)["job"].as_str().unwrap().into()
    }

    fn show(&self, name: &str) -> Value {
        self.run(&format!("jobs show {} --json", self.id(name))).exits(0).json()
    }

    fn build(&self, row: &str, flags: &str) -> Outcome {
        let header = "end_to_end_id,creditor_name,creditor_iban,amount,execution_date,remittance";
        self.sandbox.write("new.csv", format!("{header}\n{row}\n"));
        self.run(&format!("build new.csv -o new.xml --overwrite --config paysort.toml {flags}"))
    }

    #[track_caller]
    fn is_as_unbroken(&self, name: &str) {
        let digest = Sha256::digest(self.sandbox.read(name));
        let hex: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        assert!(self.sandbox.read("unbroken.sha256").contains(&format!("{hex}  {name}")), "{name} differs");
    }
}

#[test]
fn each_job_is_as_it_was_left() {
    let stored = Stored::new();
    assert_eq!(stored.jobs().len(), 8);
    for (name, state, total) in [
        ("ids", "generated", "10.00"),
        ("no-ids", "generated", "11.00"),
        ("debits", "generated", "7.00"),
        ("limited", "generated", "60.00"),
        ("watched", "generated", "12.00"),
        ("void", "void", "8.00"),
    ] {
        let job = stored.show(name);
        assert_eq!((&job["state"], &job["totals"]["EUR"]), (&json!(state), &json!(total)), "{name}");
    }
    assert_eq!([&stored.show("sorting")["state"], &stored.show("sealed")["state"]], ["running"; 2]);
    let statuses = json!({"unknown": 2, "pending": 0, "accepted": 1, "settled": 0, "rejected": 1, "held": 0});
    assert_eq!(stored.show("ids")["statuses"], statuses);
    let decision = &stored.show("void")["decisions"][0];
    assert_eq!([&decision["action"], &decision["user"]], ["void", "sample (uid 0)"]);

    let again = stored.run("build ids.csv -o ids.xml --config paysort.toml --message-id IDS --json");
    let again = again.exits(0).json();
    assert_eq!((&again["job"], &again["already_done"]), (&json!(stored.id("ids")), &json!(true)));
    stored.run(&format!("report {} -o sheet.html", stored.id("ids"))).exits(0);
    assert!(stored.sandbox.read("sheet.html").contains("Pattern Print"));
}

#[test]
fn the_same_payments_are_refused_and_the_freed_ones_are_not() {
    let stored = Stored::new();
    for (holder, row) in [
        ("ids", format!("A-1,{SUPPLIES},1.10,2140-03-10,Same id and account")),
        ("ids", format!("A-3,{SUPPLIES},3.00,2140-03-16,Same id and amount")),
        ("no-ids", format!(",{PRINT},6.00,2140-03-12,Paper")),
        ("watched", format!("W-1,{PRINT},12.00,2140-03-10,Invoice 9")),
    ] {
        stored.build(&row, "").exits(4).says(&stored.id(holder));
    }
    let club = "--set creditor_name=Club --set creditor_iban=DE83123456780000000074 \
                --set creditor_id=DE98ZZZ09999999999 --set collection_date=2140-03-10";
    let debits = "build debits.csv -o new.xml --format pain.008.001.08 --created-at 2140-03-01T08:00:00Z";
    stored.run(&format!("{debits} {club}")).exits(4).says(&stored.id("debits"));

    stored.build(&format!("A-2,{PRINT},2.00,2140-03-10,Rejected"), "").exits(0);
    stored.build(&format!("V-1,{SUPPLIES},8.00,2140-03-10,Void"), "").exits(0);
    stored.build(&format!(",{PRINT},6.00,2140-03-10,Other paper"), "").exits(0);
    // The catalog has been written anew by now.
    stored.build(&format!("A-4,{SUPPLIES},4.00,2140-03-11,Invoice 4"), "").exits(4).says(&stored.id("ids"));
}

#[test]
fn what_was_used_of_a_limit_counts() {
    let stored = Stored::new();
    let pay =
        |party, amount, day| stored.build(&format!("N-1,{party},{amount},{day},x"), "--limits limits.csv");
    pay(SUPPLIES, "40.01", "2140-04-12").exits(1).says("40.00 EUR left");
    pay(PRINT, "90.01", "2140-04-13").exits(1).says("90.00 EUR left");
    pay(SUPPLIES, "40.00", "2140-04-12").exits(0);
}

#[test]
fn later_answers_join_the_stored_one() {
    let stored = Stored::new();
    let id = stored.id("ids");
    let document = stored.sandbox.read("ids.xml");
    let blocks = common::bank::texts(&document, "PmtInfId");
    let reports = [
        // Older than the stored answer, so it changes nothing.
        Report::new("IDS", 0, "").block(blocks[0], "").payment("A-2", "ACCP"),
        Report::new("IDS", 9, "").block(blocks[1], "ACSC").payment("A-4", "RJCT AC01"),
        Report::new("DEBITS", 9, "").block("", "").instruction("OWN-1", "", "ACCP"),
    ];
    for report in reports {
        stored.sandbox.write("later.xml", report.text());
        stored.run("confirm later.xml").exits(0);
    }
    assert_eq!(
        [&stored.show("ids")["state"], &stored.show("debits")["state"]],
        ["partly_rejected", "confirmed"]
    );

    stored.run(&format!("export {id} --status rejected -o again.csv")).exits(0);
    let export = stored.sandbox.read("again.csv");
    let rows: Vec<_> = export.lines().collect();
    assert!(rows.len() == 3 && rows[0].contains(",version,"), "it comes from the input: {export}");
    assert!(["A-2", "AC04", "Closed last spring"].iter().all(|text| rows[1].contains(text)), "{export}");
    assert!(["A-4", "AC01"].iter().all(|text| rows[2].contains(text)), "{export}");
}

#[test]
fn interrupted_jobs_finish_with_the_right_bytes() {
    let stored = Stored::new();
    let (sorting, sealed) = (stored.id("sorting"), stored.id("sealed"));
    // A release with another version of checkpoints redoes the work, but must not take it for damage.
    let resumed =
        stored.run("build sorting.csv.zst -o sorting.xml --format xml --group-by region --json").exits(0);
    assert_eq!(resumed.json()["job"], sorting);
    assert!(!resumed.stderr.contains("damaged"), "{}", resumed.stderr);
    stored.is_as_unbroken("sorting.xml");

    fs::remove_file(stored.sandbox.path("sealed.csv")).unwrap();
    stored.run(&format!("jobs retry {sealed}")).exits(0);
    stored.is_as_unbroken("sealed.xml");
    stored.build(&format!("T-1,{SUPPLIES},11.00,2140-03-10,Invoice 7"), "").exits(4).says(&sealed);
}

#[test]
fn versions_that_were_sorted_in_part_are_all_compared() {
    let stored = Stored::of("v1-versions");
    let rows = zstd::decode_all(File::open(stored.sandbox.path("versions.csv.zst")).unwrap()).unwrap();
    stored.sandbox.write("versions.csv", rows);
    let job = stored.id("versions");
    let flags = "--config paysort.toml --keep-latest version --rejects rejects.csv --json";
    let resumed = stored.run(&format!("build versions.csv -o versions.xml {flags}")).exits(0).json();
    assert_eq!((&resumed["job"], &resumed["totals"]["EUR"]), (&json!(job), &json!("60.00")));
}

#[test]
fn an_open_ticket_is_filed_and_gives_no_second_document() {
    let stored = Stored::new();
    let desk =
        fs::read_dir(stored.sandbox.path("inbox/.paysort")).unwrap().map(|entry| entry.unwrap().path());
    let input =
        desk.into_iter().find(|path| path.extension().is_some_and(|ending| ending == "input")).unwrap();
    restamp(&input);
    stored.run("watch inbox --outbox outbox --once --config paysort.toml").exits(0);
    assert!(stored.sandbox.read("inbox/done/watched.csv.summary.json").contains(&stored.id("watched")));
    assert_eq!(fs::read_dir(stored.sandbox.path("outbox")).unwrap().count(), 0);
}

/// A ticket knows its input by inode and time, which no copy keeps.
fn restamp(input: &Path) {
    let (path, file) = (input.with_extension("ticket"), input.metadata().unwrap());
    let line = fs::read_to_string(&path).unwrap();
    let mut ticket: Value = serde_json::from_str(&line[line.find('{').unwrap()..]).unwrap();
    ticket["stamp"]["inode"] = json!(file.ino());
    ticket["stamp"]["modified"] = json!([file.mtime(), file.mtime_nsec()]);
    let record = format!("paysort-ticket/1 {ticket}");
    fs::write(path, format!("{:08x} {record}\n", crc32fast::hash(record.as_bytes()))).unwrap();
}
