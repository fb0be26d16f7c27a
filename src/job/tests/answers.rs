//! `confirm`, `jobs void` and `jobs accept` happen wholly or not at all, whichever call fails.

use std::path::Path;

use tempfile::NamedTempFile;

use super::bank::{Report, texts};
use super::{Case, OUT, STATE, machine, rows, state_dir};
use crate::error::{ErrorKind, Result};
use crate::ledger::{Remarks, Status};
use crate::storage::Disk;
use crate::storage::simulated::{Mishap, Simulated};

pub(super) fn saved(report: &Report) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, report.text()).unwrap();
    file
}

/// All that the ledger knows of each job, read from all its files.
fn knowledge(machine: &Simulated) -> Vec<String> {
    let state = state_dir(machine);
    let describe = |claim: &crate::ledger::Claim| {
        let mut statuses = state.ledger.statuses(claim).unwrap();
        let (remarks, mut counted) = (Remarks::open(&state.disk, &state.job_dir(&claim.job)), claim.counts());
        let mut text = format!("released {}, {:?}:", claim.released, claim.clashes.values());
        for place in 0..claim.payments() as u32 {
            let (status, remark) =
                (statuses.status(place).unwrap(), statuses.statement(place).unwrap().remark);
            counted[status] -= 1;
            text += &format!(" {status}{}", remarks.get(remark).unwrap_or_default());
        }
        text
    };
    state.ledger.catalog().unwrap().all().map(|claim| describe(&claim.unwrap())).collect()
}

/// Strikes `command` at each call. It must leave the old knowledge or the new, and the new for good
/// once it has said so or has been run again.
fn check_atomic(start: &Simulated, command: impl Fn(&Disk) -> Result<()>) -> Vec<String> {
    let is_done =
        |result: Result<()>| result.map_or_else(|error| error.kind() == ErrorKind::Decision, |()| true);
    let (before, unbroken) = (knowledge(start), start.fork());
    assert!(is_done(command(&unbroken.disk())));
    let after = knowledge(&unbroken);
    assert_ne!(before, after);
    let schedules = start.each_mishap(&Mishap::ALL, &command, |machine, result| {
        let cut = machine.fork();
        cut.cut_power();
        let allowed = if is_done(result) { [&after; 2] } else { [&before, &after] };
        assert!(allowed.contains(&&knowledge(machine)) && allowed.contains(&&knowledge(&cut)));
        assert!(is_done(command(&machine.disk())));
        machine.lose_unsynced();
        assert_eq!(knowledge(machine), after);
    });
    assert!(schedules > 50, "{schedules}");
    after
}

/// Job M has 40 payments. The bank has rejected P-00 and P-01, and job N has P-00 again.
fn two_jobs(seed: u64) -> (Simulated, Case, String) {
    let (start, first, mut second) = (machine(seed), Case::of(&rows(40, "1.00")), Case::of(&rows(1, "1.00")));
    let disk = start.disk();
    first.build(&disk).unwrap();
    let document = String::from_utf8(start.files(OUT).pop_first().unwrap().1).unwrap();
    let block = texts(&document, "PmtInfId")[0].to_owned();
    start.upload();
    let report = Report::new("M", 1, "").block("", "").payment("P-00", "RJCT NARR !").payment("P-01", "RJCT");
    first.jobs(&disk).confirm(&[saved(&report)]).unwrap();
    second.settings.message_id = Some("N".into());
    second.build(&disk).unwrap();
    (start, first, block)
}

fn confirm_batch(start: &Simulated, case: &Case, block: &str) -> Vec<String> {
    let reports = [
        Report::new("M", 2, "ACCP").block(block, "").payment("P-03", "RJCT NARR ?"),
        Report::new("N", 2, "PART").count("PDNG", 1),
        Report::new("M", 3, "").block(block, "PART").payment("P-06", "ACSC"),
    ];
    let reports = reports.each_ref().map(saved);
    check_atomic(start, |disk| case.jobs(disk).confirm(&reports).map(drop))
}

#[test]
fn a_batch_of_reports_is_one_step() {
    let (start, case, block) = two_jobs(1);
    let first = format!("released false, [1]: accepted rejected? settled{}", " accepted".repeat(37));
    assert_eq!(confirm_batch(&start, &case, &block), [first, "released false, [1]: pending".into()]);
}

#[test]
#[should_panic(expected = "is damaged")]
fn the_sync_of_a_status_file_is_needed() {
    let (start, case, block) = two_jobs(2);
    start.ignore_syncs(|path| path.to_string_lossy().contains("/status."));
    confirm_batch(&start, &case, &block);
}

#[test]
fn a_decision_is_one_step() {
    let (start, case, _) = two_jobs(3);
    let jobs = case.jobs(&start.disk());
    jobs.confirm(&[saved(&Report::new("M", 2, "PDNG"))]).unwrap_err();
    let second = jobs.list().unwrap().into_iter().find(|job| job.payments == 1).unwrap().job;
    let voided = check_atomic(&start, |disk| case.jobs(disk).void(&second).map(drop));
    assert!(voided[0].starts_with("released false, []") && voided[1] == "released true, []: unknown");
    let accepted = check_atomic(&start, |disk| case.jobs(disk).accept(&second).map(drop));
    assert!(accepted[0].starts_with("released false, [1]"));
    assert_eq!(accepted[1], "released false, []: accepted");
}

#[test]
fn reports_leave_one_status_file() {
    let (start, case, block) = two_jobs(4);
    let reports = [saved(&Report::new("M", 2, "").block(&block, "PART").payment("P-03", "RJCT"))];
    let confirm = |disk: &Disk| case.jobs(disk).confirm(&reports);
    start.each_mishap(&[Mishap::Kill], confirm, |machine, _| {
        assert_eq!(confirm(&machine.disk()).unwrap().jobs[0].statuses[Status::Rejected.name()], 3);
        // The catalog, two indexes and the statuses.
        let files = machine.files(Path::new(STATE).join("ledger"));
        assert_eq!(files.keys().filter(|path| !path.ends_with("lock")).count(), 4, "{:?}", files.keys());
    });
}
