//! A mishap at every call of what a person decides.

use super::*;
use crate::storage::simulated::{Call, Mishap};

/// A machine on which the job was killed as the `part`th document was about to get its name, or just after.
fn killed(case: &Case, part: usize, has_left: bool) -> Simulated {
    let unbroken = machine(1);
    case.build(&unbroken.disk()).unwrap();
    let rename = (Call::Rename, unbroken.sightings()[part].path.clone());
    let nth = unbroken.take_calls().iter().position(|call| *call == rename).unwrap();
    let machine = machine(1);
    let _ = machine.strike(nth + usize::from(has_left), Mishap::Kill, |disk| case.build(disk));
    machine
}

/// The same, but the power failed.
fn in_doubt(case: &Case, part: usize, has_left: bool) -> (Simulated, String) {
    let machine = killed(case, part, has_left);
    machine.lose_unsynced();
    let error = case.build(&machine.disk()).unwrap_err();
    let job = case.last_job(&machine);
    assert_eq!((error.kind(), job.state), (ErrorKind::Decision, State::NeedsReview));
    assert!(error.message().contains(&format!("paysort jobs accept {}", job.job)), "{error}");
    (machine, job.job)
}

fn maybe_cut_power(machine: &Simulated) {
    if machine.random(2) == 0 {
        machine.cut_power();
    }
}

#[test]
fn retry_and_accept_publish_each_document_once() {
    for (case, part) in [(Case::in_memory(), 0), (Case::split(), 1)] {
        for has_left in [false, true] {
            let (expected, (start, id)) = (case.expected(&machine(1)), in_doubt(&case, part, has_left));
            let decide = |disk: &Disk| match has_left {
                true => case.jobs(disk).accept(&id).map(drop),
                false => case.jobs(disk).retry(&id).map(drop),
            };
            start.each_mishap(&Mishap::ALL, decide, |after, _| {
                maybe_cut_power(after);
                case.finish(after);
                expected.check(after);
            });
        }
    }
}

#[test]
fn a_retry_by_habit_does_not_publish_twice() {
    let case = Case::in_memory();
    let (start, id) = in_doubt(&case, 0, false);
    start.each_mishap(
        &[Mishap::PowerCut, Mishap::Kill],
        |disk| case.jobs(disk).retry(&id),
        |after, _| {
            after.upload();
            let _ = case.jobs(&after.disk()).retry(&id);
            assert!(after.sightings().len() <= 1);
        },
    );
}

#[test]
fn a_void_job_frees_its_payments_and_never_goes_on() {
    let case = Case::in_memory();
    let finished = machine(1);
    let id = case.build(&finished.disk()).unwrap().job.unwrap();
    finished.upload();
    for (start, id) in [(finished, id), in_doubt(&case, 0, false)] {
        let before = start.sightings().len();
        start.each_mishap(
            &Mishap::ALL,
            |disk| case.jobs(disk).void(&id),
            |after, result| {
                maybe_cut_power(after);
                let jobs = case.jobs(&after.disk());
                if jobs.show(&id).unwrap().state != State::Void {
                    assert!(result.is_err(), "the decision is durable");
                    assert_eq!(case.build(&after.disk()).unwrap_err().kind(), ErrorKind::Decision);
                    jobs.void(&id).unwrap();
                }
                assert_ne!(case.build(&after.disk()).unwrap().job.unwrap(), id);
                after.cut_power();
                assert_eq!(jobs.show(&id).unwrap().state, State::Void);
                assert_eq!(after.sightings().len(), before + 1);
                case.build(&after.disk()).unwrap();
                check_tidy(after);
            },
        );
    }
}

#[test]
fn a_replacement_takes_the_place_of_the_old_documents() {
    for (old, mut new) in
        [(Case::in_memory(), Case::of(&rows(4, "2.00"))), (Case::split(), Case::in_memory())]
    {
        let start = machine(1);
        let old_id = old.build(&start.disk()).unwrap().job.unwrap();
        (new.settings.replace, new.settings.message_id) = (Some(old_id.clone()), Some("N".into()));
        let (expected, before) = (new.expected(&start), start.sightings().len());
        start.each_mishap(
            &Mishap::ALL,
            |disk| new.build(disk),
            |after, _| {
                maybe_cut_power(after);
                let jobs = new.jobs(&after.disk());
                if let Err(error) = new.build(&after.disk()) {
                    let job = jobs.list().unwrap().into_iter().find(|job| job.state == State::NeedsReview);
                    let id = job.unwrap_or_else(|| panic!("{error}")).job;
                    match after.sightings().len() > before {
                        true => drop(jobs.accept(&id).unwrap()),
                        false => drop(jobs.retry(&id).unwrap()),
                    }
                }
                assert_eq!(jobs.show(&old_id).unwrap().state, State::Void);
                assert_eq!(
                    state_dir(after).ledger.catalog().unwrap().live_claims([None; 2]).all().count(),
                    1
                );
                expected.check(after);
            },
        );
    }
}

#[test]
fn clean_never_lets_a_payment_out_twice() {
    let case = Case::split();
    let expected = case.expected(&machine(1));
    machine(1).each_mishap(
        &[Mishap::Kill, Mishap::PowerCut],
        |disk| case.build(disk),
        |after, _| {
            let clean = |disk: &Disk| case.jobs(disk).clean(Duration::ZERO, false);
            let mishap = Mishap::ALL[after.random(Mishap::ALL.len())];
            let _ = after.strike(after.random(25), mishap, clean);
            maybe_cut_power(after);
            clean(&after.disk()).unwrap();
            if case.jobs(&after.disk()).list().unwrap().is_empty() {
                assert_eq!(after.files(OUT).len() + after.files(WORK).len(), 0);
                assert_eq!(state_dir(after).ids().unwrap(), [""; 0]);
            }
            case.finish(after);
            expected.check(after);
        },
    );
}

#[test]
fn a_changed_input_starts_over_until_a_document_has_left() {
    let case = Case::plain();
    let (old, new) = (rows(24, "1.00"), rows(24, "2.00"));
    std::fs::write(&case.input, &new).unwrap();
    let expected = case.expected(&machine(1));
    let build_old = |disk: &Disk| {
        std::fs::write(&case.input, &old).unwrap();
        case.build(disk)
    };
    machine(1).each_mishap(&[Mishap::Kill], build_old, |after, _| {
        std::fs::write(&case.input, &new).unwrap();
        if after.sightings().is_empty() {
            let _ = after.strike(after.random(40), Mishap::Kill, |disk| case.build(disk));
            case.build(&after.disk()).unwrap();
            expected.check(after);
        } else {
            after.upload();
            assert_eq!(case.build(&after.disk()).unwrap_err().kind(), ErrorKind::Decision);
            assert_eq!(after.sightings().len(), 1);
        }
    });
}

#[test]
fn nothing_is_skipped_for_an_interrupted_job() {
    let (first, mut second) = (Case::in_memory(), Case::of(&rows(6, "1.00")));
    let machine = killed(&first, 0, false);
    let id = first.last_job(&machine).job;
    (second.settings.repeats, second.settings.message_id) =
        (crate::settings::Repeats::Skip, Some("N".into()));
    let error = second.build(&machine.disk()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Decision);
    assert!(error.message().contains(&format!("job {id} is interrupted")), "{error}");
    first.jobs(&machine.disk()).retry(&id).unwrap();
    machine.upload();
    assert_eq!(second.build(&machine.disk()).unwrap().payments, 2);
}

#[test]
fn a_resumed_job_skips_only_what_is_still_held() {
    let (first, mut second) = (Case::in_memory(), Case::long());
    (second.settings.repeats, second.settings.message_id) =
        (crate::settings::Repeats::Skip, Some("N".into()));
    let start = machine(1);
    let id = first.build(&start.disk()).unwrap().job.unwrap();
    start.upload();
    let unbroken = start.fork();
    unbroken.take_calls();
    second.build(&unbroken.disk()).unwrap();
    let is_staged = |path: &Path| path.parent() == Some(Path::new(OUT));
    let writes =
        unbroken.take_calls().iter().position(|(call, path)| *call == Call::Write && is_staged(path));
    let _ = start.strike(writes.unwrap(), Mishap::Kill, |disk| second.build(disk));

    let paid_after = |change: &dyn Fn(Jobs)| {
        let machine = start.fork();
        change(first.jobs(&machine.disk()));
        let summary = second.build(&machine.disk()).unwrap();
        assert!(machine.files(WORK).is_empty() && outputs(&machine).len() == 1);
        (summary.payments, summary.skipped, summary.resumed_rows)
    };
    let answer = |status| {
        let report = answers::saved(&bank::Report::new("M", 1, status));
        move |jobs: Jobs| drop(jobs.confirm(&[report.path()]).unwrap())
    };
    assert_eq!(paid_after(&drop), (20, 4, 24));
    assert_eq!(paid_after(&answer("ACCP")), (20, 4, 24));
    assert_eq!(paid_after(&answer("RJCT")), (24, 0, 0));
    assert_eq!(paid_after(&|jobs| drop(jobs.void(&id).unwrap())), (24, 0, 0));
}

#[test]
fn a_skipped_payment_that_is_freed_at_any_moment_is_paid_or_named() {
    let (first, mut second) = (Case::in_memory(), Case::of(&rows(6, "1.00")));
    (second.settings.repeats, second.settings.message_id) =
        (crate::settings::Repeats::Skip, Some("N".into()));
    let start = machine(1);
    let id = first.build(&start.disk()).unwrap().job.unwrap();
    start.upload();
    let (moved, mut outcomes) = (tempfile::tempdir().unwrap(), std::collections::BTreeSet::new());
    let check = |killed: &Simulated, _| {
        for has_input in [true, false] {
            let machine = killed.fork();
            let had_left = machine.sightings().len() == 2;
            first.jobs(&machine.disk()).void(&id).unwrap();
            if !has_input {
                std::fs::rename(&second.input, moved.path().join("input")).unwrap();
            }
            let summary = second.build(&machine.disk());
            if !has_input {
                std::fs::rename(moved.path().join("input"), &second.input).unwrap();
            }
            let Ok(summary) = summary else {
                assert!(!has_input);
                continue;
            };
            let warns = summary.warnings.iter().any(|warning| warning.contains(&id));
            let is_fixed = had_left || !has_input;
            assert_eq!((summary.payments, summary.skipped), if is_fixed { (2, 4) } else { (6, 0) });
            assert_eq!(warns, is_fixed);
            assert_eq!(outputs(&machine).len(), 1);
            outcomes.insert((has_input, summary.payments, warns));
        }
    };
    start.each_mishap(&[Mishap::Kill], |disk| second.build(disk), check);
    assert!(outcomes.contains(&(true, 6, false)) && outcomes.contains(&(false, 2, true)));
}

#[test]
fn a_job_whose_parts_have_left_cannot_be_given_up() {
    let case = Case::split();
    let (machine, id) = in_doubt(&case, 2, false);
    let (jobs, review) = (case.jobs(&machine.disk()), case.build(&machine.disk()).unwrap_err().to_string());
    assert!(review.contains("out-0001.xml to") && !review.contains("jobs void"), "{review}");
    case.jobs(&machine.fork().disk()).void(&id).unwrap();
    machine.upload();
    assert!(jobs.void(&id).unwrap_err().message().contains("out-0001.xml, which is no longer in place"));
    assert_eq!(jobs.retry(&id).unwrap().payments, 12);
}

#[test]
fn a_part_that_had_not_left_is_not_accepted() {
    let case = Case::split();
    let machine = killed(&case, 2, false);
    let info = case.jobs(&machine.disk()).accept(&case.last_job(&machine).job).unwrap();
    assert_eq!((info.state, info.statuses["unknown"], machine.sightings().len()), (State::Generated, 12, 3));
}

#[test]
fn only_a_retry_finishes_a_job_whose_input_changed_between_parts() {
    let case = Case::split();
    let (expected, machine) = (case.expected(&machine(1)), killed(&case, 1, false));
    let id = case.last_job(&machine).job;
    std::fs::write(&case.input, rows(12, "2.00")).unwrap();
    let error = case.build(&machine.disk()).unwrap_err();
    assert_eq!((error.kind(), machine.sightings().len()), (ErrorKind::Decision, 1));
    assert!(error.message().contains(&format!("paysort jobs retry {id}")), "{error}");
    assert_eq!(case.jobs(&machine.disk()).retry(&id).unwrap().job, Some(id));
    expected.check(&machine);
}

#[test]
fn clean_names_the_unfinished_jobs_that_are_too_recent() {
    let (case, machine) = (Case::plain(), machine(1));
    let (result, _) = machine.strike(40, Mishap::DiskFull, |disk| case.build(disk));
    assert!(result.unwrap_err().message().contains("free some room"));
    let jobs = case.jobs(&machine.disk());
    let spared = jobs.clean(Duration::from_secs(3600), false).unwrap();
    assert_eq!((spared.recent_jobs.len(), spared.jobs.len(), spared.paths.len()), (1, 0, 0));
    assert_eq!(jobs.clean(Duration::ZERO, false).unwrap().jobs, spared.recent_jobs);
}
