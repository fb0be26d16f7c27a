//! A thread that waits for the disk, so that the others need not.

use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};

use crate::error::{Error, Result};

type Task = Box<dyn FnOnce() + Send>;

/// Runs tasks in the order given. After one fails no other runs, so a task may rely on all before it.
pub(crate) struct Background {
    queue: Option<(mpsc::Sender<Task>, JoinHandle<()>)>,
    failure: Arc<OnceLock<Error>>,
}

impl Background {
    /// Without a thread, each task runs at once, which makes the order of all calls repeatable.
    pub fn new(threaded: bool) -> Self {
        let (sender, tasks) = mpsc::channel::<Task>();
        let start = || thread::Builder::new().spawn(|| tasks.into_iter().for_each(|task| task())).ok();
        let queue = threaded.then(start).flatten().map(|thread| (sender, thread));
        Self { queue, failure: Arc::default() }
    }

    /// Returns the failure of an earlier task, if there was one.
    pub fn submit(&self, task: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        let failure = self.failure.clone();
        let guarded = move || {
            if failure.get().is_none()
                && let Err(error) = task()
            {
                let _ = failure.set(error);
            }
        };
        match &self.queue {
            Some((sender, _)) => sender.send(Box::new(guarded)).expect("the background thread has panicked"),
            None => guarded(),
        }
        self.status()
    }

    /// Waits for all tasks so far.
    pub fn wait(&self) -> Result<()> {
        let (done, waiting) = mpsc::channel();
        self.submit(move || {
            let _ = done.send(());
            Ok(())
        })
        .ok();
        let reached = waiting.recv().is_ok();
        self.status()?;
        assert!(reached, "the background thread has panicked");
        Ok(())
    }

    fn status(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.queue.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
