//! Threads that wait for the disk, so that the others need not.
//!
//! ```text
//! writes ──► tasks ──► chores
//! ```
//!
//! Each piece of work passes through the queues before its own. So it runs after all that came earlier in
//! those, and a sync holds up no later write.

use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};

use crate::error::{Error, Result};

/// Writes rest when so many tasks lag behind them: each may hold a file open, or a checkpoint back.
const LAGGING_TASKS: usize = 6;
/// More than a job's buffers let it queue, as a rule.
const QUEUED: usize = 256;

/// After one piece of work fails no other starts, so a task may rely on all writes and tasks before it.
pub(crate) struct Background {
    writes: Queue,
    tasks: Queue,
    /// Takes what no task waits for, such as the removal of files, so that the disk is never left idle.
    chores: Queue,
    threads: Vec<JoinHandle<()>>,
}

/// What a task will have made.
pub(crate) struct Promise<T>(mpsc::Receiver<T>);

#[derive(Clone, Default)]
struct Queue {
    /// Without a thread, each task runs at once.
    thread: Option<mpsc::SyncSender<Box<dyn FnOnce() + Send>>>,
    failure: Arc<OnceLock<Error>>,
}

impl Queue {
    fn push(&self, task: impl FnOnce() -> Result<()> + Send + 'static) {
        let failure = self.failure.clone();
        let guarded = move || {
            if failure.get().is_none()
                && let Err(error) = task()
            {
                let _ = failure.set(error);
            }
        };
        match &self.thread {
            Some(thread) => thread.send(Box::new(guarded)).expect("a background thread has panicked"),
            None => guarded(),
        }
    }

    /// The step that takes a task from the queue before into this one.
    fn admit(self, task: impl FnOnce() -> Result<()> + Send + 'static) -> impl FnOnce() -> Result<()> + Send {
        move || {
            self.push(task);
            Ok(())
        }
    }

    fn drain(&self) {
        let (done, waiting) = mpsc::channel();
        self.push(move || {
            let _ = done.send(());
            Ok(())
        });
        assert!(waiting.recv().is_ok() || self.failure.get().is_some(), "a background thread has panicked");
    }
}

impl Background {
    /// Without threads, the order of all calls is repeatable.
    pub fn new(threaded: bool) -> Self {
        let (failure, mut threads) = (Arc::<OnceLock<Error>>::default(), Vec::new());
        let mut queue = |room| {
            let (sender, tasks) = mpsc::sync_channel::<Box<dyn FnOnce() + Send>>(room);
            let start = || thread::Builder::new().spawn(|| tasks.into_iter().for_each(|task| task())).ok();
            let thread = threaded.then(start).flatten().map(|thread| threads.push(thread)).map(|()| sender);
            Queue { thread, failure: failure.clone() }
        };
        let (writes, tasks, chores) = (queue(QUEUED), queue(LAGGING_TASKS), queue(QUEUED));
        Self { writes, tasks, chores, threads }
    }

    /// Returns the failure of earlier work, if there was one.
    pub fn submit(&self, task: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        self.submit_write(self.tasks.clone().admit(task))
    }

    /// Like [`Self::submit`], but it does not wait for earlier tasks.
    pub fn submit_write(&self, write: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        self.writes.push(write);
        self.status()
    }

    /// Like [`Self::submit`], but later tasks do not wait for it.
    pub fn submit_chore(&self, chore: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        self.submit(self.chores.clone().admit(chore))
    }

    /// Like [`Self::submit`], for a task whose result [`Self::redeem`] gives.
    pub fn promise<T: Send + 'static>(
        &self,
        task: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Promise<T>> {
        let (keep, promise) = mpsc::channel();
        self.submit(move || task().map(|made| _ = keep.send(made))).map(|()| Promise(promise))
    }

    pub fn redeem<T>(&self, Promise(promise): Promise<T>) -> Result<T> {
        promise.recv().map_err(|_| self.wait().expect_err("only a failure breaks a promise"))
    }

    /// Waits for all work so far.
    pub fn wait(&self) -> Result<()> {
        [&self.writes, &self.tasks, &self.chores].into_iter().for_each(Queue::drain);
        self.status()
    }

    fn status(&self) -> Result<()> {
        self.tasks.failure.get().cloned().map_or(Ok(()), Err)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        (self.writes, self.tasks, self.chores) = Default::default();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
