//! Fills one buffer after another for a single consumer, if need be ahead of it.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use crate::error::{Error, Result};

/// Enough to last while the filling thread waits for a core.
const BUFFERS_AHEAD: usize = 6;

/// Tells whether more is to come.
type Fill<B> = Box<dyn FnMut(&mut B) -> Result<bool> + Send>;

pub(crate) struct Refiller<B> {
    /// `None` once it has ended, or has gone to the thread.
    fill: Option<Fill<B>>,
    ahead: Option<Ahead<B>>,
}

struct Ahead<B> {
    used: Sender<B>,
    filled: Receiver<Result<B>>,
    thread: JoinHandle<()>,
}

impl<B: Default + Send + 'static> Refiller<B> {
    pub fn new(fill: impl FnMut(&mut B) -> Result<bool> + Send + 'static) -> Self {
        Self { fill: Some(Box::new(fill)), ahead: None }
    }

    /// Moves the filling to a thread. Dropping `self` waits for the fill under way.
    pub fn work_ahead(&mut self) {
        let Some(mut fill) = self.fill.take() else { return };
        let ((used, to_fill), (done, filled)) = (channel(), channel());
        let work = move || {
            for mut buffer in std::iter::repeat_with(B::default).take(BUFFERS_AHEAD).chain(to_fill) {
                let result = fill(&mut buffer);
                let has_more = matches!(result, Ok(true));
                if done.send(result.map(|_| buffer)).is_err() || !has_more {
                    return;
                }
            }
        };
        self.ahead =
            std::thread::Builder::new().spawn(work).ok().map(|thread| Ahead { used, filled, thread });
    }

    /// Gives `buffer` the next content. There must be more to come.
    pub fn refill(&mut self, buffer: &mut B) -> Result<()> {
        if let Some(fill) = &mut self.fill {
            if !fill(buffer)? {
                self.fill = None;
            }
            return Ok(());
        }
        let stopped = || Error::machine("the thread that reads ahead has stopped, or could not start");
        let Ahead { used, filled, .. } = self.ahead.as_ref().ok_or_else(stopped)?;
        let next = filled.recv().map_err(|_| stopped())??;
        // After the last content, nothing waits for it.
        let _ = used.send(std::mem::replace(buffer, next));
        Ok(())
    }
}

impl<B> Drop for Refiller<B> {
    fn drop(&mut self) {
        if let Some(Ahead { used, filled, thread }) = self.ahead.take() {
            drop((used, filled));
            let _ = thread.join();
        }
    }
}
