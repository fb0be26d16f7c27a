//! A file system in memory that fails, is killed or loses power at a chosen call.
//!
//! It promises no more than POSIX does: a file's bytes are safe after its sync, and a name after its
//! folder's. A scenario is a closure over a [`Disk`]; paths are absolute.
//!
//! ```text
//! let start = Simulated::new(seed, &["/simulated/out"]);
//! build(&start.disk());                               // whatever comes before
//! start.each_mishap(&Mishap::ALL, scenario, |after, result| {
//!     scenario(&after.disk());                        // recover, then check `after`
//! });
//! ```

mod calls;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fastrand::Rng;

use super::Disk;
use tree::Tree;

/// What happens at the chosen call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mishap {
    /// The call fails and does nothing. A failed sync loses the data, yet the cache still serves it.
    Error,
    /// The call fails, but has acted: a write in part, anything else in full.
    LateError,
    /// From this call on, no file can be made or written.
    DiskFull,
    /// The process dies. The cache survives.
    Kill,
    /// What was not synced is kept, lost or torn, each change on its own.
    PowerCut,
    /// Like `Error`, for the calls that change nothing. The others count only those that do.
    ReadError,
}

impl Mishap {
    pub const ALL: [Self; 6] =
        [Self::Error, Self::LateError, Self::DiskFull, Self::Kill, Self::PowerCut, Self::ReadError];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Read,
    Create,
    Write,
    Resize,
    Sync,
    Rename,
    Remove,
}

/// A moment at which a file got a name that an uploader looks for.
#[derive(Clone)]
pub(crate) struct Sighting {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    tree: Arc<Tree>,
}

impl Sighting {
    /// The disk, had the power failed at that moment and taken all that was not synced.
    pub fn at_worst(&self) -> Simulated {
        let after = Simulated::new(0, &[]);
        after.machine().tree = Tree::clone(&self.tree);
        after.lose_unsynced();
        after
    }
}

fn is_document(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "xml")
}

#[derive(Clone)]
struct Machine {
    tree: Tree,
    rng: Rng,
    boots: u32,
    locked: BTreeSet<PathBuf>,
    /// The calls that are left before the mishap.
    armed: Option<(usize, Mishap)>,
    struck: Option<Mishap>,
    ignores_sync: fn(&Path) -> bool,
    log: Vec<(Call, PathBuf)>,
    sightings: Vec<Sighting>,
    /// A folder, and the most bytes that it has held.
    gauge: Option<(PathBuf, u64)>,
    /// What has befallen it, for the message of a failed test.
    story: Vec<String>,
}

impl Machine {
    fn measure(&mut self, written: &Path) {
        if let Some((dir, peak)) = self.gauge.as_mut().filter(|(dir, _)| written.starts_with(dir)) {
            let mut held = 0;
            self.tree.walk(self.tree.find(dir).unwrap(), dir, &mut |_, bytes| held += bytes.len() as u64);
            *peak = held.max(*peak);
        }
    }
}

/// Clones are the same machine; see [`Simulated::fork`].
#[derive(Clone)]
pub(crate) struct Simulated(Arc<Mutex<Machine>>);

impl Simulated {
    /// A machine that has these folders.
    pub fn new(seed: u64, folders: &[&str]) -> Self {
        let (locked, log, sightings, story) = Default::default();
        let new = Self(Arc::new(Mutex::new(Machine {
            tree: Tree::new(),
            rng: Rng::with_seed(seed),
            boots: 0,
            locked,
            armed: None,
            struck: None,
            ignores_sync: |_| false,
            log,
            sightings,
            gauge: None,
            story,
        })));
        folders.iter().for_each(|folder| new.disk().create_dirs(Path::new(folder)).unwrap());
        new.take_calls();
        new.machine().story.push(format!("seed {seed}"));
        new
    }

    fn machine(&self) -> MutexGuard<'_, Machine> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn disk(&self) -> Disk {
        Disk::new(Arc::new(self.clone()))
    }

    /// A copy that goes its own way, with other luck.
    pub fn fork(&self) -> Self {
        let mut machine = self.machine();
        let rng = machine.rng.fork();
        Self(Arc::new(Mutex::new(Machine { rng, ..machine.clone() })))
    }

    /// A seeded number below `bound`.
    pub fn random(&self, bound: usize) -> usize {
        self.machine().rng.usize(..bound)
    }

    /// Runs `scenario` with a mishap at its `nth` call, from 0, and then lets the machine work again.
    /// Also returns whether the scenario got that far.
    pub fn strike<T>(&self, nth: usize, mishap: Mishap, scenario: impl FnOnce(&Disk) -> T) -> (T, bool) {
        self.machine().armed = Some((nth, mishap));
        self.machine().story.push(format!("{mishap:?} at call {nth}"));
        let result = self.explaining(|| scenario(&self.disk()));
        self.machine().armed = None;
        let struck = self.machine().struck.take();
        if struck == Some(Mishap::PowerCut) {
            self.cut_power();
        }
        (result, struck.is_some())
    }

    /// For each mishap and each call of `scenario`, strikes a fork there and hands it to `check` with
    /// what the scenario returned. Returns the number of these schedules.
    pub fn each_mishap<T>(
        &self,
        mishaps: &[Mishap],
        scenario: impl Fn(&Disk) -> T,
        check: impl FnMut(&Self, T),
    ) -> usize {
        self.some_mishaps(mishaps, 1, scenario, check)
    }

    /// The same for one call in every `stride`.
    pub fn some_mishaps<T>(
        &self,
        mishaps: &[Mishap],
        stride: usize,
        scenario: impl Fn(&Disk) -> T,
        mut check: impl FnMut(&Self, T),
    ) -> usize {
        let mut run = |mishap, nth| {
            let fork = self.fork();
            let (result, struck) = fork.strike(nth, mishap, &scenario);
            struck.then(|| fork.explaining(|| check(&fork, result)))
        };
        let calls = || (self.random(stride)..).step_by(stride);
        mishaps.iter().map(|&mishap| calls().map_while(|nth| run(mishap, nth)).count()).sum()
    }

    /// If `work` panics, prints what has befallen the machine, and its last calls.
    pub fn explaining<T>(&self, work: impl FnOnce() -> T) -> T {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let Machine { story, log, .. } = &*self.machine();
            eprintln!("schedule: {}", story.join(", "));
            let last = &log[log.len().saturating_sub(20)..];
            last.iter().for_each(|(call, path)| eprintln!("  {call:?} {}", path.display()));
            std::panic::resume_unwind(panic)
        })
    }

    /// A power cut between two runs.
    pub fn cut_power(&self) {
        let Machine { tree, rng, boots, story, .. } = &mut *self.machine();
        // Luck with each of many changes would hardly ever lose them all.
        let is_total = rng.u8(..4) == 0;
        tree.cut_power((!is_total).then_some(rng));
        *boots += 1;
        story.push("power cut".into());
    }

    /// The power cut that spares nothing.
    pub fn lose_unsynced(&self) {
        self.machine().tree.cut_power(None);
        self.cut_power();
    }

    /// Makes the syncs of some files and folders do nothing, to show that a test needs them.
    pub fn ignore_syncs(&self, of: fn(&Path) -> bool) {
        self.machine().ignores_sync = of;
    }

    /// The calls that changed something, since this was last called.
    pub fn take_calls(&self) -> Vec<(Call, PathBuf)> {
        std::mem::take(&mut self.machine().log)
    }

    /// Every time that a file got a name in `.xml`. No crash undoes that: it may have been sent.
    pub fn sightings(&self) -> Vec<Sighting> {
        self.machine().sightings.clone()
    }

    /// Takes every document away for good, as an uploader does.
    pub fn upload(&self) {
        for path in self.files("/").into_keys().filter(|path| is_document(path)) {
            self.disk().remove(&path).unwrap();
            self.disk().sync_dir(super::parent(&path)).unwrap();
            self.machine().story.push("upload".into());
        }
    }

    /// All files in and below a folder.
    pub fn files(&self, dir: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
        let (Machine { tree, .. }, mut files) = (&*self.machine(), BTreeMap::new());
        if let Ok(inode) = tree.find(dir.as_ref()) {
            tree.walk(inode, dir.as_ref(), &mut |path, bytes| drop(files.insert(path.into(), bytes.into())));
        }
        files
    }

    /// From now on, keeps the most bytes that a folder has held.
    pub fn gauge(&self, dir: impl Into<PathBuf>) {
        self.machine().gauge = Some((dir.into(), 0));
    }

    pub fn peak_bytes(&self) -> u64 {
        self.machine().gauge.as_ref().map_or(0, |(_, peak)| *peak)
    }
}
