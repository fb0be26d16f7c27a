//! The pattern of parallel work: take a piece in turn, work on it freely, hand it in in order. Beside it,
//! a [`Refiller`] reads ahead of work that cannot be shared.

mod refiller;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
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

/// Each worker calls `take` alone until one gets `false`, then `work` beside the others, then `commit`.
///
/// Of several errors, that of the earliest piece is returned, as if one thread had done it all.
/// There must be no more workers than the pool has threads.
pub(crate) fn in_order<W: Send>(
    pool: &ThreadPool,
    workers: &mut [W],
    take: impl FnMut(&mut W) -> Result<bool> + Send,
    work: impl Fn(&mut W) -> Result<()> + Sync,
    commit: Option<Commit<'_, W>>,
) -> Result<()> {
    let source = Mutex::new((take, 0u64));
    let sink = commit.map(Mutex::new);
    let (turn, turn_passed) = (AtomicU64::new(0), Condvar::new());
    let ended = AtomicBool::new(false);
    let failure = Mutex::new(None::<(u64, Error)>);

    let failed_before = |piece| lock(&failure).as_ref().is_some_and(|(earliest, _)| *earliest < piece);
    let note = |piece, result: Result<()>| {
        let Err(error) = result else { return true };
        ended.store(true, Ordering::Relaxed);
        let mut failure = lock(&failure);
        if failure.as_ref().is_none_or(|(earliest, _)| piece < *earliest) {
            *failure = Some((piece, error));
        }
        false
    };
    let run = |worker: &mut W| loop {
        let piece = {
            let (take, next) = &mut *lock(&source);
            let taken = if ended.load(Ordering::Relaxed) { Ok(false) } else { take(worker) };
            if !matches!(taken, Ok(true)) {
                ended.store(true, Ordering::Relaxed);
                note(*next, taken.map(drop));
                return;
            }
            *next += 1;
            *next - 1
        };
        let worked = note(piece, unwind_to_error(|| work(worker)));
        if let Some(sink) = &sink {
            let my_turn = || turn.load(Ordering::Acquire) == piece;
            spin_until(|| my_turn().then_some(()));
            let mut commit =
                turn_passed.wait_while(lock(sink), |_| !my_turn()).expect("commits do not unwind");
            if worked && !failed_before(piece) {
                note(piece, unwind_to_error(|| commit(worker)));
            }
            turn.store(piece + 1, Ordering::Release);
            drop(commit);
            turn_passed.notify_all();
        }
    };
    pool.scope(|scope| workers.iter_mut().for_each(|worker| scope.spawn(|_| run(worker))));
    failure.into_inner().expect("no holder panics").map_or(Ok(()), |(_, error)| Err(error))
}

/// A bug in one worker must not leave the others waiting for its turn.
fn unwind_to_error(step: impl FnOnce() -> Result<()>) -> Result<()> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(Error::machine("paysort has met a bug of its own; nothing is published")))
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

    fn count_to(last: u32, failing: &[u32]) -> (Vec<u32>, Result<()>) {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        let (mut next, mut committed) = (0, Vec::new());
        let result = in_order(
            &pool,
            &mut [0; 4],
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
        assert_eq!(count_to(2000, &[]).0, (1..=2000).collect::<Vec<_>>());
    }

    #[test]
    fn stops_at_the_earliest_error() {
        let (committed, result) = count_to(2000, &[500, 501, 502]);
        assert_eq!(result.unwrap_err().message(), "500");
        assert_eq!(committed, (1..500).collect::<Vec<_>>());
    }
}
