//! A mishap at every call of a job, more of them during its recovery, and an uploader in between.

use super::*;
use crate::storage::simulated::{Call, Mishap};

/// Set it to a number to run every schedule that often, each time with other luck.
const ROUNDS: &str = "PAYSORT_CRASH_ROUNDS";

fn rounds() -> Option<u64> {
    std::env::var(ROUNDS).ok().map(|rounds| rounds.parse().expect("it is a number"))
}

/// What a run has told its caller is true, also after a power cut.
fn check_promise(machine: &Simulated, result: &Result<Summary>, expected: &Expected) {
    match result {
        Ok(summary) => {
            let after = machine.fork();
            after.lose_unsynced();
            let job = state_dir(&after).job(summary.job.as_ref().unwrap()).expect("the job is durable");
            assert!(job.is_done(), "the job's end is durable");
            let outputs = outputs(&after);
            for (path, bytes) in &expected.outputs {
                assert!(outputs.get(path) == Some(bytes), "{} is not durable", path.display());
            }
        }
        Err(error) => assert!(matches!(error.kind(), ErrorKind::Machine | ErrorKind::Decision), "{error}"),
    }
}

/// Lets more befall the machine by chance, and says whether a person may then have to decide.
fn aftermath(case: &Case, machine: &Simulated, calls: usize, expected: &Expected) -> bool {
    let mut is_murky = false;
    for _ in 0..machine.random(4) {
        match machine.random(5) {
            0 => machine.cut_power(),
            1 if case.settings.format != Format::Xml => machine.upload(),
            _ => {
                let mishap = Mishap::ALL[machine.random(Mishap::ALL.len())];
                // Most recoveries are far shorter than the job.
                let nth = machine.random(1 + machine.random(calls));
                let (result, _) = machine.strike(nth, mishap, |disk| case.build(disk));
                if !is_murky {
                    check_promise(machine, &result, expected);
                }
                if mishap != Mishap::PowerCut {
                    continue;
                }
            }
        }
        is_murky = true;
    }
    is_murky
}

/// Strikes every `stride`th call with each mishap. Returns the number of schedules.
fn explore(case: &Case, start: &Simulated, stride: usize) -> usize {
    let expected = case.expected(start);
    let unbroken = start.fork();
    unbroken.take_calls();
    case.build(&unbroken.disk()).unwrap();
    let calls = unbroken.take_calls().len();
    start.gauge(WORK);
    let strike = |mishap| {
        let check = |after: &Simulated, result| {
            check_promise(after, &result, &expected);
            let is_murky = aftermath(case, after, calls, &expected) || mishap == Mishap::PowerCut;
            assert!(!case.finish(after) || is_murky, "only a power cut or an uploader calls for a person");
            expected.check(after);
            assert!(case.resources.disk.is_none_or(|cap| after.peak_bytes() <= cap.0), "--disk was passed");
        };
        start.some_mishaps(&[mishap], stride, |disk| case.build(disk), check)
    };
    Mishap::ALL.map(strike).iter().sum()
}

/// A quick run strikes every `stride`th call.
fn prove(name: &str, case: &Case, stride: usize) {
    let (rounds, stride) = rounds().map_or((1, stride), |rounds| (rounds, 1));
    let schedules: usize = (0..rounds).map(|seed| explore(case, &machine(seed), stride)).sum();
    println!("{name}: {schedules} schedules");
    assert!(schedules >= 50, "the job has become too small to prove much");
}

#[test]
fn a_spilled_job() {
    prove("spilled", &Case::plain(), 1);
}

#[test]
fn a_job_in_memory() {
    prove("in memory", &Case::in_memory(), 1);
}

#[test]
fn a_job_that_syncs_its_work_files() {
    prove("long", &Case::long(), 4);
}

#[test]
fn a_job_under_limits() {
    prove("limited", &Case::limited(&NamedTempFile::new().unwrap()), 7);
}

#[test]
fn a_job_with_rejects_and_corrections() {
    prove("careful", &Case::careful(), 3);
}

#[test]
fn a_long_job_with_rejects_and_corrections() {
    prove("long and careful", &Case { budget: Case::long().budget, ..Case::careful() }, 13);
}

#[test]
fn a_job_that_sets_rows_aside_in_one_pass() {
    prove("aside", &Case::with_bad_rows(), 3);
}

#[test]
fn no_power_cut_brings_back_the_ids_of_the_rejects() {
    for seed in 0..20 {
        let machine = machine(seed);
        Case::with_bad_rows().build(&machine.disk()).unwrap();
        machine.cut_power();
        check_tidy(&machine);
    }
}

#[test]
fn a_split_job() {
    prove("split", &Case::split(), 2);
}

#[test]
fn a_job_in_several_passes() {
    assert!(Case::capped().build(&machine(0).disk()).unwrap().passes > 2);
    prove("capped", &Case::capped(), 3);
}

#[test]
fn generic_xml() {
    prove("generic", &Case::generic(), 3);
}

#[test]
fn a_job_on_two_threads() {
    prove("threads", &Case { budget: Budget::tiny(2), ..Case::plain() }, 5);
}

/// Every pair: a kill at each call of the job, and a power cut at each call of its recovery.
#[test]
fn a_power_cut_in_the_recovery_from_a_kill() {
    let case = Case::in_memory();
    let (rounds, stride) = rounds().map_or((1, 12), |rounds| (rounds, 1));
    let (expected, mut schedules) = (case.expected(&machine(0)), 0);
    for seed in 0..rounds {
        let build = |disk: &Disk| case.build(disk);
        machine(seed).each_mishap(&[Mishap::Kill, Mishap::Error], build, |after, _| {
            schedules += after.some_mishaps(&[Mishap::PowerCut], stride, build, |after, _| {
                case.finish(after);
                expected.check(after);
            });
        });
    }
    println!("pairs: {schedules} schedules");
}

#[test]
fn exit_3_means_that_nothing_is_published() {
    let case = Case::in_memory();
    let survived = [Mishap::Error, Mishap::LateError, Mishap::DiskFull, Mishap::ReadError];
    machine(1).each_mishap(
        &survived,
        |disk| case.build(disk),
        |after, result| match result {
            Err(error) if error.kind() == ErrorKind::Machine => assert!(after.sightings().is_empty()),
            Err(error) => assert!(error.message().contains("IS published") && after.sightings().len() == 1),
            Ok(_) => assert_eq!(after.sightings().len(), 1),
        },
    );
}

#[test]
fn a_full_disk_says_how_much_room_is_needed() {
    for case in [Case::plain(), Case { budget: Budget::tiny(2), ..Case::plain() }] {
        machine(1).some_mishaps(
            &[Mishap::DiskFull],
            3,
            |disk| case.build(disk),
            |_, result| {
                let message = result.err().map(|error| error.to_string()).unwrap_or_default();
                if message.contains(".part") || message.contains(".tmp") {
                    assert!(message.contains("are needed"), "{message}");
                }
            },
        );
    }
}

#[test]
fn the_proof_fails_without_any_one_kind_of_sync() {
    fn is(path: &Path, end: &str) -> bool {
        path.to_str().unwrap().ends_with(end)
    }
    let kinds: [fn(&Path) -> bool; 9] = [
        |path| is(path, ".tmp"),
        |path| is(path, ".index"),
        |path| is(path, "catalog.new"),
        |path| is(path, "journal"),
        |path| is(path, "/out"),
        |path| is(path, "/ledger"),
        |path| is(path, "/jobs"),
        |path| is(path.parent().unwrap(), "/jobs"),
        |path| is(path, "/state"),
    ];
    for (number, kind) in kinds.into_iter().enumerate() {
        let start = machine(1);
        start.ignore_syncs(kind);
        let proof = std::panic::AssertUnwindSafe(|| explore(&Case::in_memory(), &start, 3));
        assert!(std::panic::catch_unwind(proof).is_err(), "sync {number} is not missed");
    }
}

#[test]
fn a_small_job_makes_few_syncs() {
    let machine = machine(1);
    Case::generic().build(&machine.disk()).unwrap();
    machine.upload();
    machine.take_calls();
    Case::in_memory().build(&machine.disk()).unwrap();
    let syncs: Vec<_> = machine.take_calls().into_iter().filter(|(call, _)| *call == Call::Sync).collect();
    assert!(syncs.len() <= 13, "{syncs:#?}");
}
