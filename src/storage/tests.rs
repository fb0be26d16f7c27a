use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc;

use super::simulated::{Mishap, Simulated};
use super::system::System;
use super::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Note(String);

impl Stored for Note {
    const NAME: &'static str = "note";
    const VERSION: u32 = 1;
}

fn note(number: usize) -> Note {
    Note(number.to_string().repeat(200))
}

const FILE: &str = "/folder/file";

fn machine(seed: u64) -> Simulated {
    Simulated::new(seed, &["/folder"])
}

#[test]
fn a_power_cut_spares_only_what_was_synced() {
    let outcomes = |syncs_file: bool, syncs_name: bool| -> BTreeSet<_> {
        let outcome = |seed| {
            let machine = machine(seed);
            let file = machine.disk().open(FILE.as_ref(), Access::Create).unwrap();
            file.write_at(&[7; 300], 0).unwrap();
            syncs_file.then(|| file.sync().unwrap());
            syncs_name.then(|| machine.disk().sync_dir("/folder".as_ref()).unwrap());
            machine.cut_power();
            match machine.disk().read(FILE.as_ref()).unwrap().as_deref() {
                None => "gone",
                Some([]) => "empty",
                Some(bytes) if bytes == [7; 300] => "whole",
                Some(_) => "torn",
            }
        };
        (0..50).map(outcome).collect()
    };
    assert_eq!(outcomes(true, true), ["whole"].into());
    assert_eq!(outcomes(true, false), ["whole", "gone"].into());
    assert_eq!(outcomes(false, true), ["whole", "empty", "torn"].into());
}

#[test]
fn a_replaced_file_is_old_or_new() {
    let (start, path) = (machine(1), Path::new(FILE));
    note(1).save(&start.disk(), path).unwrap();
    for _ in 0..20 {
        start.each_mishap(
            &Mishap::ALL,
            |disk| note(2).save(disk, path),
            |after, _| {
                after.cut_power();
                let found = Note::load(&after.disk(), path).unwrap().unwrap();
                assert!([note(1), note(2)].contains(&found));
            },
        );
    }
}

#[test]
fn a_journal_keeps_every_record_that_it_confirmed() {
    let open = |disk: &Disk| Journal::<Note>::open(disk, FILE.as_ref());
    // Appends up to three records, and says how many there surely are.
    let append = |disk: &Disk| {
        let Ok(mut journal) = open(disk) else { return 0 };
        let first = journal.records().len();
        (first..first + 3)
            .take_while(|&number| journal.append(note(number)).is_ok())
            .last()
            .map_or(0, |n| n + 1)
    };
    machine(1).each_mishap(&Mishap::ALL, append, |after, confirmed| {
        after.each_mishap(&Mishap::ALL, append, |after, later| {
            after.cut_power();
            let journal = open(&after.disk()).unwrap();
            assert!(journal.records().len() >= confirmed.max(later));
            assert!(journal.records().iter().enumerate().all(|(number, found)| *found == note(number)));
        });
    });
}

#[test]
fn damage_before_a_good_record_is_no_torn_tail() {
    let (disk, path) = (machine(1).disk(), Path::new(FILE));
    let mut journal = Journal::open(&disk, path).unwrap();
    (0..3).for_each(|number| journal.append(note(number)).unwrap());
    let whole = disk.read(path).unwrap().unwrap();
    for at in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= 1;
        disk.replace(path, &bytes).unwrap();
        match Journal::<Note>::open(&disk, path) {
            Ok(journal) => assert!(at >= whole.len() / 3 * 2 && journal.is_torn(), "byte {at}"),
            Err(error) => assert!(at < whole.len() / 3 * 2 && error.cause() == Cause::Damage, "byte {at}"),
        }
    }
}

#[test]
fn a_later_format_is_named_and_not_misread() {
    #[derive(Serialize, Deserialize)]
    struct Later;
    impl Stored for Later {
        const NAME: &'static str = "note";
        const VERSION: u32 = 2;
    }
    let disk = machine(1).disk();
    Later.save(&disk, FILE.as_ref()).unwrap();
    assert!(Note::load(&disk, FILE.as_ref()).unwrap_err().message().contains("the format note/2"));
}

#[test]
fn the_linux_calls_and_the_portable_ones_agree() {
    for portable in [false, true] {
        let (disk, folder) = (Disk::new(Arc::new(System { portable })), tempfile::tempdir().unwrap());
        let dir = folder.path().join("made/here");
        let (staged, name, lock) = (dir.join("staged"), dir.join("name"), folder.path().join("lock"));
        disk.create_dirs(&dir).unwrap();

        let bytes: Vec<u8> = (0..5 * BLOCK + 17).map(|at| (at % 251) as u8).collect();
        let (background, buffers) =
            (Background::new(true), Arc::new(Buffers::new(2 * BLOCK, 16 * BLOCK, !portable)));
        let mut kept = Extent::default();
        for piece in bytes.chunks(2 * BLOCK + 100) {
            let mut stream =
                StreamWriter::open(&disk, &staged, kept.bytes, &background, buffers.clone()).unwrap();
            stream.write(piece).unwrap();
            stream.sync().unwrap();
            kept.append(Extent::of(piece));
            background.wait().unwrap();
        }
        assert_eq!(kept, Extent::of(&bytes));

        disk.replace(&name, b"earlier").unwrap();
        let refused = disk.rename(&staged, &name, false).unwrap_err();
        assert_eq!(refused.cause(), Cause::Io(io::ErrorKind::AlreadyExists));
        assert_eq!(disk.read(&name).unwrap().unwrap(), b"earlier");
        disk.remove(&name).unwrap();
        disk.rename(&staged, &name, false).unwrap();
        assert_eq!(disk.list(&dir).unwrap(), ["name"]);
        assert_eq!(disk.read(&name).unwrap().unwrap(), bytes);

        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&name), mode(&dir)), (0o600, 0o700));
        let _held = disk.lock(&lock).unwrap();
        assert!(disk.try_lock(&lock).unwrap().is_none());
        assert_eq!(disk.uptime_id(&dir).is_some(), !portable && cfg!(target_os = "linux"));
    }
}

#[test]
fn a_task_follows_the_writes_before_it_and_holds_up_none_after_it() {
    let (background, (log, logged), (go_on, held)) =
        (Background::new(true), mpsc::channel(), mpsc::channel());
    let tell = |to: &mpsc::Sender<_>, what: &'static str| {
        let to = to.clone();
        move || to.send(what).map_err(|_| Error::machine("nobody listens"))
    };
    background.submit_write(tell(&log, "write")).unwrap();
    let task = tell(&log, "task");
    background.submit(move || held.recv().map_or(Ok(()), |_| task())).unwrap();
    background.submit_chore(tell(&log, "chore")).unwrap();
    background.submit_write(tell(&log, "later write")).unwrap();
    background.submit_write(tell(&go_on, "")).unwrap();
    background.wait().unwrap();
    assert_eq!(Vec::from_iter(logged.try_iter()), ["write", "later write", "task", "chore"]);
}

#[test]
fn a_failed_write_stops_the_tasks_behind_it_and_breaks_their_promises() {
    let (background, (fail, failure)) = (Background::new(true), mpsc::channel());
    let kept = background.promise(|| Ok(1)).unwrap();
    assert_eq!(background.redeem(kept).unwrap(), 1);
    background.submit_write(move || Err(failure.recv().unwrap())).unwrap();
    let broken = background.promise(|| Ok(2)).unwrap();
    fail.send(Error::machine("the disk is gone")).unwrap();
    assert_eq!(background.redeem(broken).unwrap_err().message(), "the disk is gone");
}
