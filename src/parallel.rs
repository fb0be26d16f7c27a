//! The pattern of parallel work: take a piece in turn, work on it freely, hand it in in order. Beside it,
//! a [`Refiller`] reads ahead of work that cannot be shared.

mod refiller;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

pub(crate) use refiller::Refiller;

use crate::error::{Error, Result};

pub(crate) fn pool(threads: usize) -> Result<ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|error| Error::machine(format!("cannot start {threads} threads: {error}")))
}

/// Runs once for each piece, in the order in which the pieces were taken.
pub(crate) type Commit<'a, W> = &'a mut (dyn FnMut(&mut W) -> Result<()> + Send);

/// A thread calls `take` alone, until one gets `false`, then `work` beside the others. Whichever thread is
/// at hand when a piece's turn comes calls `commit`.
///
/// With more workers than the pool has threads, a thread whose piece must wait goes on with a spare one.
/// Of several errors, that of the earliest piece is returned, as if one thread had done it all.
pub(crate) fn in_order<'w, W: Send>(
    pool: &ThreadPool,
    workers: &'w mut [W],
    take: impl FnMut(&mut W) -> Result<bool> + Send,
    work: impl Fn(&mut W) -> Result<()> + Sync,
    commit: Option<Commit<'_, W>>,
) -> Result<()> {
    let (owned, spare) = workers.split_at_mut(workers.len().min(pool.current_num_threads()));
    let source = Mutex::new((take, 0u64));
    let sink = commit.map(|commit| Sink::new(commit, spare));
    let ended = AtomicBool::new(false);
    let failure = Mutex::new(None::<(u64, Error)>);

    let has_failed_by = |piece| lock(&failure).as_ref().is_some_and(|(earliest, _)| *earliest <= piece);
    let note = |piece, result: Result<()>| {
        let Err(error) = result else { return };
        ended.store(true, Ordering::Relaxed);
        let mut failure = lock(&failure);
        if failure.as_ref().is_none_or(|(earliest, _)| piece < *earliest) {
            *failure = Some((piece, error));
        }
    };
    let run = |mut worker: &'w mut W| loop {
        let piece = {
            let (take, next) = &mut *lock(&source);
            let taken = if ended.load(Ordering::Relaxed) { Ok(false) } else { take(&mut *worker) };
            if !matches!(taken, Ok(true)) {
                ended.store(true, Ordering::Relaxed);
                return note(*next, taken.map(drop));
            }
            *next += 1;
            *next - 1
        };
        note(piece, contain(|| work(&mut *worker)));
        if let Some(sink) = &sink {
            worker = sink.exchange(piece, worker, |piece, worker, commit| {
                if !has_failed_by(piece) {
                    note(piece, contain(|| commit(worker)));
                }
            });
        }
    };
    pool.scope(|scope| owned.iter_mut().for_each(|worker| scope.spawn(|_| run(worker))));
    failure.into_inner().expect("no holder panics").map_or(Ok(()), |(_, error)| Err(error))
}

/// Where pieces wait for their turn.
struct Sink<'a, 'c, W> {
    line: Mutex<Line<'a, 'c, W>>,
    has_free: Condvar,
}

struct Line<'a, 'c, W> {
    /// `None` while a thread is committing.
    commit: Option<Commit<'c, W>>,
    turn: u64,
    done: Vec<(u64, &'a mut W)>,
    free: Vec<&'a mut W>,
}

impl<'a, 'c, W> Sink<'a, 'c, W> {
    fn new(commit: Commit<'c, W>, spare: &'a mut [W]) -> Self {
        let line = Line { commit: Some(commit), turn: 0, done: Vec::new(), free: spare.iter_mut().collect() };
        Self { line: Mutex::new(line), has_free: Condvar::new() }
    }

    /// Takes a finished piece, commits all whose turn has come, and gives a free worker.
    fn exchange(&self, piece: u64, worker: &'a mut W, run: impl Fn(u64, &mut W, Commit<'_, W>)) -> &'a mut W {
        let mut line = lock(&self.line);
        line.done.push((piece, worker));
        while let Some(next) = line.done.iter().position(|(piece, _)| *piece == line.turn)
            && let Some(commit) = line.commit.take()
        {
            let (piece, worker) = line.done.swap_remove(next);
            drop(line);
            run(piece, worker, commit);
            line = lock(&self.line);
            (line.commit, line.turn) = (Some(commit), piece + 1);
            line.free.push(worker);
            self.has_free.notify_one();
        }
        let at_once = line.free.pop();
        drop(line);
        at_once.or_else(|| spin_until(|| self.line.try_lock().ok()?.free.pop())).unwrap_or_else(|| {
            let line = self.has_free.wait_while(lock(&self.line), |line| line.free.is_empty());
            line.expect("commits do not unwind").free.pop().expect("one was just seen")
        })
    }
}

/// Turns a panic into an error: a bug must not leave other workers waiting for a turn, or end a watcher.
pub(crate) fn contain<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(Error::machine("paysort has met a bug of its own")))
}

/// A turn lasts microseconds, which is less than it takes to wake a sleeping thread.
fn spin_until<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    const PATIENCE: Duration = Duration::from_micros(300);
    attempt().or_else(|| {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            std::thread::yield_now();
            if let Some(done) = attempt() {
                return Some(done);
            }
        }
        None
    })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    spin_until(|| mutex.try_lock().ok()).unwrap_or_else(|| mutex.lock().expect("another worker has panicked"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count_to(last: u32, workers: usize, failing: &[u32]) -> (Vec<u32>, Result<()>) {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        let (mut next, mut committed) = (0, Vec::new());
        let result = in_order(
            &pool,
            &mut vec![0; workers],
            |piece| {
                next += 1;
                *piece = next;
                Ok(next <= last)
            },
            |piece| if failing.contains(piece) { Err(Error::data(piece.to_string())) } else { Ok(()) },
            Some(&mut |piece| {
                committed.push(*piece);
                Ok(())
            }),
        );
        (committed, result)
    }

    #[test]
    fn commits_every_piece_in_order() {
        for workers in [1, 4, 7] {
            assert_eq!(count_to(2000, workers, &[]).0, (1..=2000).collect::<Vec<_>>());
        }
    }

    #[test]
    fn stops_at_the_earliest_error() {
        for workers in [4, 7] {
            let (committed, result) = count_to(2000, workers, &[500, 501, 502]);
            assert_eq!(result.unwrap_err().message(), "500");
            assert_eq!(committed, (1..500).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_spare_worker_goes_on_while_an_earlier_piece_is_late() {
        let (third_begun, mut next) = (std::sync::Barrier::new(2), 0);
        let take = |piece: &mut u32| {
            next += 1;
            *piece = next;
            Ok(next <= 3)
        };
        // The first piece ends only once the third has begun, and the second waits for its turn till then.
        let work = |piece: &mut u32| {
            (*piece != 2).then(|| third_begun.wait());
            Ok(())
        };
        let mut committed = Vec::new();
        let mut commit = |piece: &mut u32| {
            committed.push(*piece);
            Ok(())
        };
        in_order(&pool(2).unwrap(), &mut [0; 3], take, work, Some(&mut commit)).unwrap();
        assert_eq!(committed, [1, 2, 3]);
    }
}
