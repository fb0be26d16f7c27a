//! Whole builds with tiny buffers, against SQLite and against plain models.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use crate::budget::Budget;
use crate::{Build, ByteSize, Format, Input, Mode, Resources, Result, Settings, Summary};

const DEBTORS: [&str; 2] = ["DE40123456780000000072", "DE67123456780000000071"];

struct Folder(tempfile::TempDir, u32);

impl Folder {
    fn with_input(csv: &[u8]) -> Self {
        // These tests are about the order, and a disk's syncs would take most of their time.
        let folder = Self(tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap(), 0);
        std::fs::write(folder.path("in.csv"), csv).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Each build has a state folder of its own, so that the ledger lets it through.
    fn build(
        &mut self,
        settings: &Settings,
        budget: Option<Budget>,
        disk: Option<u64>,
    ) -> Result<(Summary, Vec<String>)> {
        self.1 += 1;
        let state_dir = Some(self.path(&format!("state-{}", self.1)));
        let resources = Resources { state_dir, disk: disk.map(ByteSize), ..Resources::default() };
        let (message_id, created_at) = (Some("M".into()), Some("2031-03-03T08:00:00Z".into()));
        let mut build =
            Build::new(Settings { message_id, created_at, ..settings.clone() }).resources(resources);
        build.budget = budget;
        let summary =
            build.input(Input::file(self.path("in.csv"))).run(self.path(&format!("out{}.xml", self.1)))?;
        assert!(summary.peak_work_bytes <= disk.unwrap_or(u64::MAX));
        let documents =
            summary.files.iter().map(|file| std::fs::read_to_string(&file.path).unwrap()).collect();
        Ok((summary, documents))
    }

    /// Builds in memory, spilled and under a cap, and checks that all give the same bytes.
    fn build_every_way(&mut self, settings: &Settings, rng: &mut fastrand::Rng) -> (Summary, Vec<String>) {
        let (summary, plain) = self.build(settings, None, None).unwrap();
        assert_eq!(summary.mode, Mode::InMemory);
        let rejects = || settings.rejects.as_ref().map(|path| std::fs::read(path).unwrap());
        let plain_rejects = rejects();
        for disk in [None, Some(rng.u64(2500..6000) + 3000 * u64::from(settings.rejects.is_some()))] {
            let (spilled, documents) =
                self.build(settings, Some(Budget::tiny(rng.usize(1..=3))), disk).unwrap();
            assert_eq!(spilled.mode, Mode::Spilled);
            assert!(
                documents == plain && rejects() == plain_rejects,
                "the bytes differ under the cap {disk:?}"
            );
            assert_eq!(
                (spilled.rejected, spilled.superseded, &spilled.faults),
                (summary.rejected, summary.superseded, &summary.faults)
            );
        }
        (summary, plain)
    }
}

fn texts<'a>(document: &'a str, element: &str) -> Vec<&'a str> {
    let pieces = document.split(&format!("<{element}>")).skip(1).collect::<Vec<_>>();
    pieces.into_iter().map(|rest| rest.split('<').next().unwrap()).collect()
}

fn transfers() -> Settings {
    let set = [
        ("debtor_name", "Example Works"),
        ("creditor_name", "Sample Supplies"),
        ("creditor_iban", "NL35EXMP0000002002"),
    ];
    Settings { set: set.map(|(field, value)| (field.into(), value.into())).into(), ..Settings::default() }
}

#[test]
fn the_order_is_that_of_a_staging_table() {
    const WORDS: [&str; 9] = ["", "a", "a b", "ab", "B", "é", "a|b", "10", "9"];
    for seed in 0..12 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let sqlite = rusqlite::Connection::open_in_memory().unwrap();
        sqlite.execute("CREATE TABLE staging (region TEXT, desk TEXT, sequence_no INTEGER)", ()).unwrap();
        let (mut csv, spread) = ("region,desk,number,note\n".to_owned(), rng.usize(1..=WORDS.len()));
        for number in 0..rng.u32(200..500) {
            let region = WORDS[rng.usize(..spread)];
            let desk =
                if seed % 3 == 0 { rng.u32(..1000).to_string() } else { WORDS[rng.usize(..spread)].into() };
            writeln!(csv, "{region},\"{desk}\",{number},{}", rng.u64(..)).unwrap();
            sqlite.execute("INSERT INTO staging VALUES (?, ?, ?)", (region, &desk, number)).unwrap();
        }
        let settings = Settings {
            format: Format::Xml,
            group_by: vec!["region".into(), "desk".into()],
            ..Settings::default()
        };
        let (summary, documents) = Folder::with_input(csv.as_bytes()).build_every_way(&settings, rng);

        let mut query = sqlite
            .prepare("SELECT CAST(sequence_no AS TEXT) FROM staging ORDER BY region, desk, sequence_no")
            .unwrap();
        let expected: Vec<String> =
            query.query_map((), |row| row.get(0)).unwrap().map(Result::unwrap).collect();
        assert_eq!(texts(&documents[0], "number"), expected, "seed {seed}");
        let groups =
            sqlite.query_row("SELECT count(*) FROM (SELECT DISTINCT region, desk FROM staging)", (), |row| {
                row.get::<_, u32>(0)
            });
        assert_eq!(summary.groups, u64::from(groups.unwrap()));
    }
}

#[test]
fn a_split_keeps_every_payment_and_every_cap() {
    for seed in 0..10 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (mut csv, days) = ("end_to_end_id,debtor_iban,execution_date,amount\n".to_owned(), rng.u32(1..6));
        for number in 0..300 {
            writeln!(
                csv,
                "P-{number},{},2031-03-1{},{}.05",
                DEBTORS[rng.usize(..2)],
                rng.u32(..days),
                rng.u32(..900)
            )
            .unwrap();
        }
        let mut folder = Folder::with_input(csv.as_bytes());
        let whole = folder.build(&transfers(), None, None).unwrap().1.remove(0);
        let settings = Settings {
            max_payments: rng.bool().then(|| rng.u64(20..200)),
            max_groups: rng.bool().then(|| rng.u64(1..4)),
            max_bytes: Some(ByteSize(rng.u64(8000..90_000))),
            split_by: rng.bool().then(|| "debtor_iban".into()),
            ..transfers()
        };
        let (_, parts) = folder.build_every_way(&settings, rng);
        assert_eq!(texts(&parts.concat(), "EndToEndId"), texts(&whole, "EndToEndId"), "seed {seed}");
        for part in &parts {
            let counts: Vec<u64> =
                texts(part, "NbOfTxs").iter().map(|count| count.parse().unwrap()).collect();
            let blocks: Vec<_> =
                part.split("<PmtInf>").skip(1).map(|block| texts(block, "EndToEndId").len() as u64).collect();
            assert_eq!((counts[0], &counts[1..]), (blocks.iter().sum(), &blocks[..]));
            assert!(
                counts[0] <= settings.max_payments.unwrap_or(300)
                    && blocks.len() as u64 <= settings.max_groups.unwrap_or(300)
            );
            assert!(part.len() as u64 <= settings.max_bytes.unwrap().0);
            assert!(settings.split_by.is_none() || !DEBTORS.iter().all(|debtor| part.contains(debtor)));
        }
    }
}

#[test]
fn versions_and_bad_rows_are_judged_as_a_plain_model_does() {
    for seed in 0..10 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let keeps_latest = seed % 2 == 0;
        let mut csv = "end_to_end_id,debtor_iban,execution_date,amount,version,remittance\n".to_owned();
        let mut by_id = BTreeMap::<_, Vec<_>>::new();
        for number in 0..300 {
            let (id, debtor, version, is_good) =
                (rng.u32(..250), DEBTORS[rng.usize(..2)], rng.u32(8..12), rng.u8(..8) > 0);
            let amount = if is_good { "1.50" } else { "-1" };
            writeln!(csv, "P-{id},{debtor},2031-03-1{},{amount},{version},R{number}", rng.u32(..3)).unwrap();
            by_id.entry((debtor, id)).or_default().push((
                if keeps_latest { version } else { 0 },
                is_good,
                format!("R{number}"),
            ));
        }
        let (mut paid, mut superseded) = (Vec::new(), 0);
        for rows in by_id.values() {
            let newest = rows.iter().map(|row| row.0).max().unwrap();
            superseded += rows.iter().filter(|row| row.0 < newest).count() as u64;
            if let [(_, true, text)] = rows.iter().filter(|row| row.0 == newest).collect::<Vec<_>>()[..] {
                paid.push(text.as_str());
            }
        }
        let mut folder = Folder::with_input(csv.as_bytes());
        let (keep_latest, rejects) =
            (keeps_latest.then(|| "version".into()), Some(folder.path("rejects.csv")));
        let (summary, documents) =
            folder.build_every_way(&Settings { keep_latest, rejects, ..transfers() }, rng);
        let mut written = texts(&documents[0], "Ustrd");
        written.sort_unstable();
        paid.sort_unstable();
        assert_eq!(written, paid, "seed {seed}");
        assert_eq!(
            (summary.superseded, summary.rejected),
            (superseded, 300 - superseded - paid.len() as u64)
        );
        let rejects = std::fs::read_to_string(folder.path("rejects.csv")).unwrap();
        assert_eq!(rejects.lines().count() as u64, 1 + summary.rejected);
    }
}

#[test]
fn rows_that_disagree_on_their_block_are_found_in_any_run() {
    let mut csv = "end_to_end_id,debtor_iban,debtor_bic,execution_date,amount\n".to_owned();
    for number in 0..400 {
        let bic = if number == 333 { "AAAADEFF" } else { "EXMPDEFF" };
        writeln!(csv, "P-{number},{},{bic},2031-03-10,1.00", DEBTORS[number % 2]).unwrap();
    }
    let mut folder = Folder::with_input(csv.as_bytes());
    for (budget, disk) in [(None, None), (Some(Budget::tiny(2)), None), (Some(Budget::tiny(1)), Some(3000))] {
        let error = folder.build(&transfers(), budget, disk).unwrap_err();
        let [fault] = &error.faults().first[..] else { panic!("{error}") };
        assert_eq!((fault.line, &*fault.column, &*fault.value), (335, "debtor_bic", "AAAADEFF"));
        assert!(fault.problem.contains("line 3 ") && fault.problem.contains("EXMPDEFF"));
    }
}

#[test]
fn bad_rows_take_one_pass_unless_they_share_an_id() {
    let spaced = "de40 1234 5678 0000 0000 72";
    let twins = [
        ("", 1),
        ("P-7,DE67123456780000000071,2031-03-10,none\n", 1),
        (&*format!(" P-7 ,{spaced},2031-03-10,none\n"), 4),
        (&*format!("P-6,{spaced},2031-03-10,none\n"), 4),
    ];
    for (seed, (twin, passes)) in (0..).zip(twins) {
        let mut csv = "end_to_end_id,debtor_iban,execution_date,amount\n".to_owned();
        for number in 0..300 {
            let amount = if number % 3 == 0 { "none" } else { "1.50" };
            writeln!(csv, "P-{number},{},2031-03-1{},{amount}", DEBTORS[0], number % 2).unwrap();
        }
        let mut folder = Folder::with_input((csv + twin).as_bytes());
        let rejects = folder.path("rejects.csv");
        let settings = Settings { rejects: Some(rejects.clone()), ..transfers() };
        let (summary, documents) = folder.build_every_way(&settings, &mut fastrand::Rng::with_seed(seed));
        assert_eq!(summary.passes, passes, "{twin}");
        let quick = (documents, summary.faults, std::fs::read(&rejects).unwrap());
        // This flag sends a job the careful way from the start.
        let careful = Settings { repeats: crate::Repeats::Skip, ..settings };
        let (summary, documents) = folder.build(&careful, None, None).unwrap();
        assert!(quick == (documents, summary.faults, std::fs::read(&rejects).unwrap()), "{twin}");
    }
}
