//! Damage to any file of an interrupted job is repaired or reported, and never published.

use super::*;
use crate::storage::Access;
use crate::storage::simulated::Mishap;

/// Flips a bit, punches a hole, cuts, fills with another file's bytes, or removes.
fn harm(machine: &Simulated, path: &Path, files: &Files) {
    let (disk, mut bytes) = (machine.disk(), files[path].clone());
    let (at, len) = (machine.random(bytes.len()), bytes.len());
    match machine.random(5) {
        0 => bytes[at] ^= 1 << machine.random(8),
        1 => bytes[at..len.min(at + 100)].fill(0),
        2 => bytes.truncate(at),
        3 => {
            bytes.clone_from(files.values().nth(machine.random(files.len())).unwrap());
            bytes.resize(len, 0);
        }
        _ => return disk.remove(path).unwrap(),
    }
    let file = disk.open(path, Access::Create).unwrap();
    file.write_at(&bytes, 0).and_then(|()| file.sync()).unwrap();
}

/// All that a job can make again: not its journal, nor the catalog.
fn work_files(machine: &Simulated) -> Files {
    let mut files = machine.files("/");
    files.retain(|path, bytes| {
        let name = path.file_name().unwrap().to_str().unwrap();
        let is_output = path.starts_with(OUT) && !name.starts_with('.');
        !bytes.is_empty() && !is_output && !["journal", "catalog"].contains(&name)
    });
    files
}

fn repairs(case: &Case, stride: usize) {
    let expected = case.expected(&machine(1));
    machine(1).some_mishaps(
        &[Mishap::Kill],
        stride,
        |disk| case.build(disk),
        |killed, _| {
            let files = work_files(killed);
            for path in files.keys().filter(|_| killed.sightings().is_empty()) {
                let after = killed.fork();
                harm(&after, path, &files);
                println!("harmed {}", path.display());
                after.explaining(|| {
                    case.finish(&after);
                    expected.check(&after);
                });
            }
        },
    );
}

#[test]
fn a_spilled_job_repairs_any_work_file() {
    repairs(&Case::plain(), 5);
}

#[test]
fn a_careful_job_repairs_any_work_file() {
    repairs(&Case::careful(), 4);
}

#[test]
fn a_split_job_repairs_any_work_file() {
    repairs(&Case::split(), 5);
}

#[test]
fn a_damaged_journal_never_leads_to_a_second_publication() {
    for case in [Case::in_memory(), Case::split()] {
        machine(1).each_mishap(
            &[Mishap::Kill],
            |disk| case.build(disk),
            |killed, _| {
                let files = killed.files(STATE);
                let journal = files.keys().find(|path| path.ends_with("journal"));
                let Some(journal) = journal.filter(|_| !killed.sightings().is_empty()) else { return };
                for _ in 0..8 {
                    let after = killed.fork();
                    after.upload();
                    harm(&after, journal, &files);
                    let _ = case.build(&after.disk());
                    let _ = case.jobs(&after.disk()).clean(Duration::ZERO, false);
                    let _ = case.build(&after.disk());
                    let seen = after.sightings();
                    assert!(seen.is_sorted_by(|one, next| one.path < next.path), "a document left twice");
                }
            },
        );
    }
}
