//! Kills at random moments, beside an uploader.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::*;

/// Takes documents away as soon as they appear, and keeps each in `sent`.
fn with_uploader(sandbox: &Sandbox, work: impl FnOnce()) {
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    fs::create_dir(sandbox.path("sent")).unwrap();
    let (finished, mut taken) = (AtomicBool::new(false), 0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut is_last = false;
            while !is_last {
                is_last = finished.load(Ordering::Relaxed);
                for name in names(sandbox, "out") {
                    taken += 1;
                    let to = sandbox.path(&format!("sent/{taken}-{name}"));
                    fs::rename(sandbox.path(&format!("out/{name}")), to).unwrap();
                }
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        let _finish = Finish(&finished);
        work();
    });
}

/// How often each document was sent.
fn sent(sandbox: &Sandbox) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for name in names(sandbox, "sent") {
        *counts.entry(name.split_once('-').unwrap().1.to_owned()).or_default() += 1;
    }
    counts
}

/// Where the uploader has taken a document between its rename and its record, a person is asked.
fn assert_one_document_each(sandbox: &Sandbox, inputs: usize) -> usize {
    let sent = sent(sandbox);
    assert_eq!((sent.len(), sent.values().max()), (inputs, Some(&1)), "{sent:?}");
    let reasons: Vec<_> =
        names(sandbox, "in/failed").into_iter().filter(|name| name.ends_with(".txt")).collect();
    for name in &reasons {
        let reason = sandbox.read(&format!("in/failed/{name}"));
        assert!(reason.contains("An uploader may have taken it"), "{reason}");
    }
    assert_eq!(names(sandbox, "in/done").len(), 2 * (inputs - reasons.len()));
    assert!(names(sandbox, "in").is_empty());
    assert_eq!(names(sandbox, "in/.paysort"), ["lock"]);
    reasons.len()
}

#[test]
fn kills_at_random_moments_leave_one_document_for_each_input() {
    const INPUTS: u64 = 60;
    for flags in [XML, ""] {
        let (sandbox, mut random) = (sandbox(), fastrand::Rng::with_seed(7));
        (0..INPUTS)
            .for_each(|number| sandbox.write(&format!("in/{number}.csv"), rows(number * 3..number * 3 + 3)));
        with_uploader(&sandbox, || {
            for round in 0..25 {
                let left = names(&sandbox, "in").len();
                let running = start(&sandbox, &format!("{flags} --initiator Round{round}"));
                wait_until(|| left == 0 || names(&sandbox, "in").len() < left);
                std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
                drop(running);
            }
            drain(&sandbox, flags);
        });
        assert_one_document_each(&sandbox, INPUTS as usize);
    }
}

/// `cargo test --release --test watch -- --ignored --nocapture`
#[cfg(target_os = "linux")]
#[test]
#[ignore = "writes 2 GB, and needs a release build"]
fn a_thousand_small_files_and_three_large_ones_under_128_mib_with_kills() {
    const LARGE: u64 = 1_000_000;
    let (sandbox, mut random) = (sandbox(), fastrand::Rng::with_seed(7));
    for number in 0..3 {
        let file = File::create(sandbox.path(&format!("in/large{number}.csv"))).unwrap();
        generator::write_csv(file, Shape::Even, number * LARGE..(number + 1) * LARGE, 1).unwrap();
    }
    for number in 0..1000 {
        let first = 3 * LARGE + number * 20;
        sandbox.write(&format!("in/small{number}.csv"), rows(first..first + 20));
    }
    let (began, mut peak_kib, mut kills) = (Instant::now(), 0, 0);
    let mut small_before_first_large = None;
    with_uploader(&sandbox, || {
        loop {
            let mut running = start(&sandbox, "--once --memory 128MiB");
            let life = if kills < 20 { Duration::from_millis(random.u64(100..1500)) } else { Duration::MAX };
            let born = Instant::now();
            // The kernel's own high-water mark. That of `wait4` would count this process, from before the exec.
            while born.elapsed() < life && running.child.try_wait().unwrap().is_none() {
                let status =
                    fs::read_to_string(format!("/proc/{}/status", running.child.id())).unwrap_or_default();
                let peak = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
                peak_kib = peak_kib.max(peak.map_or(0, |kib| kib.parse::<u64>().unwrap()));
                if small_before_first_large.is_none() && sandbox.has("in/done/large0.csv") {
                    small_before_first_large = Some(names(&sandbox, "in/done").len() / 2 - 1);
                }
                std::thread::sleep(Duration::from_millis(5));
            }
            if running.child.try_wait().unwrap().is_some() {
                break;
            }
            kills += 1;
        }
    });
    let seconds = began.elapsed().as_secs_f64();
    let for_review = assert_one_document_each(&sandbox, 1003);
    let mut ids = std::collections::HashSet::new();
    for name in names(&sandbox, "sent") {
        let path = sandbox.path(&format!("sent/{name}"));
        common::document::each_payment(&path, |payment| assert!(ids.insert(payment.id.clone()))).unwrap();
    }
    assert_eq!(ids.len() as u64, 3 * LARGE + 20_000);
    println!(
        "{seconds:.1} s, {kills} kills, peak {:.1} MiB, {for_review} for review, \
         {small_before_first_large:?} small files done before the first large one",
        peak_kib as f64 / 1024.0
    );
    assert!(peak_kib <= 128 << 10);
}
