//! Threads that wait for the disk, so that the others need not.

use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};

use crate::error::{Error, Result};

/// Runs tasks in the order given. After one fails no other runs, so a task may rely on all before it.
pub(crate) struct Background {
    tasks: Queue,
    /// Takes what no task waits for, such as the removal of files, so that the disk is never left idle.
    chores: Queue,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Clone, Default)]
struct Queue {
    /// Without a thread, each task runs at once.
    thread: Option<mpsc::Sender<Box<dyn FnOnce() + Send>>>,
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
        let mut queue = || {
            let (sender, tasks) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
            let start = || thread::Builder::new().spawn(|| tasks.into_iter().for_each(|task| task())).ok();
            let thread = threaded.then(start).flatten().map(|thread| threads.push(thread)).map(|()| sender);
            Queue { thread, failure: failure.clone() }
        };
        let (tasks, chores) = (queue(), queue());
        Self { tasks, chores, threads }
    }

    /// Returns the failure of an earlier task, if there was one.
    pub fn submit(&self, task: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        self.tasks.push(task);
        self.status()
    }

    /// Like [`Self::submit`], but later tasks do not wait for it.
    pub fn submit_chore(&self, chore: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        let chores = self.chores.clone();
        self.submit(move || {
            chores.push(chore);
            Ok(())
        })
    }

    /// Waits for all tasks and chores so far.
    pub fn wait(&self) -> Result<()> {
        self.tasks.drain();
        self.chores.drain();
        self.status()
    }

    fn status(&self) -> Result<()> {
        self.tasks.failure.get().cloned().map_or(Ok(()), Err)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        (self.tasks, self.chores) = Default::default();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
