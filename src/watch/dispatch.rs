//! The watcher's one loop: scan the inbox, give each free lane a ticket, and hear how they end.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::Scope;
use std::time::{Duration, Instant};

use super::folders::Folders;
use super::inbox::{Arrival, Inbox};
use super::lanes::JobLane;
use super::live::{LiveSettings, Sources};
use super::news::{News, WatchEvent, Watched};
use super::ticket::{Terms, Ticket};
use super::work::{Ending, Worker};
use super::{Watch, WatchOptions};
use crate::error::{Error, Result};
use crate::job::Jobs;
use crate::storage::return_freed_memory;

/// How soon a request to stop is heard, and the usual time between two scans.
const TICK: Duration = Duration::from_millis(100);
const METRICS_INTERVAL: Duration = Duration::from_secs(1);
const CLEAN_INTERVAL: Duration = Duration::from_secs(3600);
/// The pause for a ticket that cannot even be filed, in units of `--retry-after`.
const STUCK_PAUSE: u32 = 64;

/// What a lane tells when it is free again.
struct Finished {
    lane: usize,
    /// `None` after cleaning.
    work: Option<Worked>,
}

struct Worked {
    ticket: Arc<Ticket>,
    ending: Result<Ending>,
}

#[derive(Clone, Copy)]
struct Pause {
    since: Instant,
    length: Duration,
}

struct Open {
    ticket: Arc<Ticket>,
    /// `None` while it is at work.
    pause: Option<Pause>,
}

struct Dispatcher<'a> {
    options: &'a WatchOptions,
    folders: &'a Folders,
    state_dir: &'a Path,
    news: &'a News,
    workers: Vec<Worker<'a>>,
    is_busy: Vec<bool>,
    sender: Sender<Finished>,
    inbox: Inbox<'a>,
    live: LiveSettings<'a>,
    open: Vec<Open>,
    next_cleaning: Instant,
    has_cleaned: bool,
    metrics_fail: bool,
}

pub(super) fn run(Watch { options, config, listener, stop }: Watch) -> Result<Watched> {
    if options.marker.as_ref().is_some_and(|ending| ending.is_empty() || ending.contains('/')) {
        return Err(Error::usage("--marker is the ending of a name, such as .ready"));
    }
    return_freed_memory();
    let sources = Sources::look(&config)?;
    let lanes = JobLane::divide(&sources.config.resources)?;
    let folders = &Folders::open(&options)?;
    if let Some(path) = &options.metrics
        && crate::storage::parent(path).canonicalize().is_ok_and(|dir| dir == folders.inbox)
    {
        return Err(Error::usage(
            "--metrics is in the inbox, and would be taken as input: name another folder",
        ));
    }
    let state_dir = &prepare_state(&sources)?;
    let (options, news, halt) = (&options, &News::new(listener), &Arc::default());
    let mut tickets = Ticket::recover(folders, state_dir)?;
    for ticket in &mut tickets {
        // After a change of --memory, only the largest lane is sure to take it.
        if lanes.get(ticket.lane).is_none_or(|lane| lane.memory != ticket.lane_bytes) {
            ticket.lane = lanes.len() - 1;
        }
    }
    let at_once = Some(Pause { since: Instant::now(), length: Duration::ZERO });
    let (sender, finished) = channel();
    let mut dispatcher = Dispatcher {
        options,
        folders,
        state_dir,
        news,
        workers: lanes.iter().map(|lane| Worker { options, folders, news, lane, stop: halt }).collect(),
        is_busy: vec![false; lanes.len()],
        sender,
        inbox: Inbox::new(&folders.inbox, options, news),
        live: LiveSettings::new(config, sources, folders, state_dir)?,
        open: tickets.into_iter().map(|ticket| Open { ticket: ticket.into(), pause: at_once }).collect(),
        next_cleaning: Instant::now() + CLEAN_INTERVAL,
        has_cleaned: false,
        metrics_fail: false,
    };
    dispatcher.write_metrics()?;
    let (inbox, resumed) = (folders.inbox.clone(), dispatcher.open.len());
    news.tell(WatchEvent::Watching { inbox, lanes: lanes.len(), resumed });

    let result = std::thread::scope(|scope| {
        let result = dispatcher.serve(scope, &finished, &stop);
        halt.store(true, Ordering::Relaxed);
        result
    });
    let heard = finished.try_iter().try_for_each(|finished| dispatcher.hear(finished));
    dispatcher.keep_metrics();
    result.and(heard).map(|()| Watched { stopped: stop.load(Ordering::Relaxed), ..dispatcher.counts() })
}

/// Makes the state folder before the lanes could race to, and gives its path.
fn prepare_state(sources: &Sources) -> Result<std::path::PathBuf> {
    let open = || Jobs::open(sources.config.resources.clone()).map(|jobs| jobs.state);
    open()?.create()?;
    // Only now can its parents be resolved.
    Ok(open()?.root)
}

impl<'a> Dispatcher<'a> {
    fn serve<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, '_>,
        finished: &Receiver<Finished>,
        stop: &AtomicBool,
    ) -> Result<()>
    where
        'a: 'scope,
    {
        let quiet = self.options.quiet;
        let scan_interval = (quiet / 4).clamp(Duration::from_millis(5), TICK);
        let (mut next_scan, mut metrics_at) = (Instant::now(), Instant::now());
        while !stop.load(Ordering::Relaxed) {
            let start = Instant::now();
            if start >= next_scan {
                self.live.refresh(quiet, self.news);
                let has_ticket = |name: &OsStr| self.open.iter().any(|open| open.ticket.name == name);
                self.inbox.scan(has_ticket)?;
                if self.options.once && self.is_idle() && self.has_cleaned {
                    break;
                }
                // A large or slow folder gets at most a tenth of the time.
                next_scan = start + scan_interval.max(start.elapsed() * 10);
            }
            for lane in 0..self.workers.len() {
                self.fill(lane, scope)?;
            }
            if metrics_at.elapsed() >= METRICS_INTERVAL {
                self.keep_metrics();
                metrics_at = Instant::now();
            }
            let wait = next_scan.saturating_duration_since(Instant::now()).min(TICK);
            finished.recv_timeout(wait).into_iter().try_for_each(|finished| self.hear(finished))?;
        }
        Ok(())
    }

    fn is_idle(&self) -> bool {
        self.open.is_empty() && self.inbox.coming() == 0 && !self.is_busy.contains(&true)
    }

    /// Starts a free lane on its next piece of work, if there is any.
    fn fill<'scope>(&mut self, lane: usize, scope: &'scope Scope<'scope, '_>) -> Result<()>
    where
        'a: 'scope,
    {
        if self.is_busy[lane] {
            return Ok(());
        }
        let ticket = if self.is_time_to_clean() {
            (self.next_cleaning, self.has_cleaned) = (Instant::now() + CLEAN_INTERVAL, true);
            if self.open.is_empty() {
                let forgotten = self.live.forget_old_limits(self.options.clean_after);
                forgotten.unwrap_or_else(|error| self.news.trouble("clean up", &error));
            }
            None
        } else {
            let Some(ticket) = self.next_ticket(lane)? else { return Ok(()) };
            Some(ticket)
        };
        let (worker, sender) = (self.workers[lane], self.sender.clone());
        let spawned = std::thread::Builder::new().spawn_scoped(scope, move || {
            let work = ticket.map(|ticket| Worked { ending: worker.work(&ticket), ticket });
            if work.is_none() {
                worker.clean();
            }
            return_freed_memory();
            let _ = sender.send(Finished { lane, work });
        });
        self.is_busy[lane] = true;
        spawned.map(drop).map_err(|error| Error::machine(format!("cannot start a thread: {error}")))
    }

    /// At the first lull, and then each hour whatever the load.
    fn is_time_to_clean(&self) -> bool {
        Instant::now() >= self.next_cleaning || (!self.has_cleaned && self.is_idle())
    }

    /// A ticket that is open comes before a new one, since its work files take up the lane's disk.
    fn next_ticket(&mut self, lane: usize) -> Result<Option<Arc<Ticket>>> {
        let is_due = |open: &&mut Open| open.pause.is_some_and(|pause| pause.since.elapsed() >= pause.length);
        if let Some(open) = self.open.iter_mut().filter(is_due).find(|open| open.ticket.lane == lane) {
            open.pause = None;
            return Ok(Some(open.ticket.clone()));
        }
        let is_stuck = self.open.iter().any(|open| open.ticket.lane == lane);
        if is_stuck || self.live.are_changing(self.options.quiet) {
            return Ok(None);
        }
        let Some(arrival) = self.inbox.next(|arrival| self.workers[lane].lane.takes(arrival)) else {
            return Ok(None);
        };
        let settings = &self.live.settings;
        let is_promised = |document: &Path| self.open.iter().any(|open| open.ticket.output == document);
        let outputs = self.folders.outputs(&arrival.name, settings.rejects.as_deref(), is_promised)?;
        let (desk, marker) = (&self.folders.desk, self.options.marker.as_deref());
        let lane_bytes = self.workers[lane].lane.memory;
        let terms = Terms { desk, state_dir: self.state_dir, marker, settings, lane, lane_bytes };
        let ticket = Arc::new(Ticket::new(arrival, outputs, terms));
        self.open.push(Open { ticket: ticket.clone(), pause: None });
        Ok(Some(ticket))
    }

    fn hear(&mut self, Finished { lane, work }: Finished) -> Result<()> {
        self.is_busy[lane] = false;
        let Some(Worked { ticket, ending }) = work else { return Ok(()) };
        self.open.retain(|open| open.ticket.id != ticket.id);
        match ending {
            Ok(Ending::Closed) => {}
            Ok(Ending::Outgrown) => {
                let Ticket { stamp, content, .. } = *ticket;
                let weight = self.workers[lane].lane.heaviest + 1;
                self.inbox.put_back(Arrival { name: ticket.name.clone(), stamp, content, weight });
            }
            Err(error) if self.options.once => return Err(error),
            stopped_or_stuck => {
                if let Err(error) = stopped_or_stuck {
                    self.news.trouble(&format!("finish with {}", ticket.file()), &error);
                }
                let length = self.options.retry_after.saturating_mul(STUCK_PAUSE);
                self.open.push(Open { ticket, pause: Some(Pause { since: Instant::now(), length }) });
            }
        }
        Ok(())
    }

    fn running(&self) -> usize {
        self.open.iter().filter(|open| open.pause.is_none()).count()
    }

    fn counts(&self) -> Watched {
        Watched {
            waiting: (self.inbox.waiting() + self.open.len() - self.running()) as u64,
            ..self.news.counts()
        }
    }

    fn write_metrics(&self) -> Result<()> {
        self.options.metrics.iter().try_for_each(|path| self.counts().write_metrics(path, self.running()))
    }

    /// Payments go on without their metrics, and the log hears of it once.
    fn keep_metrics(&mut self) {
        let written = self.write_metrics();
        if let (false, Err(error)) = (self.metrics_fail, &written) {
            self.news.trouble("write the metrics", error);
        }
        self.metrics_fail = written.is_err();
    }
}
