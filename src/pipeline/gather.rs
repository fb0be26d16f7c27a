//! Reads the inputs into sorted runs: all of them, or under `--disk` one window of the order at a time.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Pipeline;
use super::checkpoint::Durability;
use super::ids::IdRecord;
use super::inputs::{Batch, Inputs, Mark, Pass, changed};
use super::rejects::Rejects;
use super::sift::{Intake, OnBad, Sifter};
use super::verdicts::VerdictReader;
use crate::error::{Cause, Error, Result};
use crate::limits::{Charges, Limits};
use crate::settings::ByteSize;
use crate::sort::{Lane, Merge, Piece, Position, Record, Run, Survey, Totals, Wave, Window, compact};
use crate::storage::{Access, Extent, File, parent};

/// Quick checkpoints are no closer than this, since each lists all runs.
const QUICK_INTERVAL: Duration = Duration::from_millis(100);

/// What is sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Content {
    Ids,
    Payments,
}

/// One window's runs, and how far the pass that makes them has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Fill {
    content: Content,
    pub window: Window,
    pub runs: Vec<Run>,
    /// The records of the window's last group that lie beyond it.
    pub overhang: Totals,
    pub mark: Mark,
    pub intake: Intake,
    /// The runs passed the cap and are gone. The pass goes on, to learn where to cut.
    overflowed: bool,
}

impl Fill {
    /// All payments, in one window.
    pub fn whole(runs: Vec<Run>, mark: Mark) -> Self {
        let (window, overhang, intake) = Default::default();
        Self { content: Content::Payments, window, runs, overhang, mark, intake, overflowed: false }
    }
}

/// Where to cut windows so that they fit.
pub(super) struct Estimate {
    content: Content,
    survey: Survey,
    /// In the survey's bytes.
    room: u64,
}

/// What one worker keeps from wave to wave. Aligned so that no two share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Desk {
    batch: Batch,
    sifter: Sifter,
    id: IdRecord,
    charges: Charges,
    survey: Survey,
    overhang: Totals,
}

struct Worker<'a> {
    desk: &'a mut Desk,
    lane: Lane<'a>,
}

impl AsMut<Batch> for Worker<'_> {
    fn as_mut(&mut self) -> &mut Batch {
        &mut self.desk.batch
    }
}

impl Worker<'_> {
    fn work(
        &mut self,
        fill: &Fill,
        inputs: &Inputs,
        (on_bad, limits): (OnBad, Option<&Limits>),
        surveys: bool,
    ) -> Result<()> {
        let Desk { batch, sifter, id, charges, survey, overhang } = &mut *self.desk;
        let (input, Window { from, until }) = (batch.input, &fill.window);
        let is_windowed = surveys || *from != Position::default();
        let mut push = |head: &[u8], key_len: usize, record: Record| {
            if is_windowed {
                if from.is_after(head, record.line) {
                    return Ok(());
                }
                if let Some(until) = until.as_ref().filter(|until| !until.is_after(head, record.line)) {
                    if head == until.head {
                        *overhang += Totals::one(record.amount);
                    }
                    return Ok(());
                }
                survey.note(head, record.line, record.body.len() + 16);
                if fill.overflowed {
                    return Ok(());
                }
            }
            self.lane.push(head, key_len, record)
        };
        match fill.content {
            Content::Payments => batch.rows(|line, row, verdict| {
                if !sifter.sift((inputs, input), (line, row, verdict), on_bad)? {
                    return Ok(());
                }
                let record = &sifter.record;
                if let Some(limits) = limits {
                    inputs.charge(limits, input, (line, row), record, charges);
                }
                push(
                    record.head(),
                    record.key_len(),
                    Record { line, amount: record.amount, body: record.body() },
                )
            }),
            Content::Ids => batch.rows(|line, row, _| match id.fill(&inputs.list[input].binding, row) {
                Some((head, key_len)) => push(head, key_len, Record { line, amount: 0, body: &[] }),
                None => Ok(()),
            }),
        }?;
        limits.iter().for_each(|limits| limits.resolve(charges));
        Ok(())
    }
}

impl Pipeline<'_> {
    /// Visits all pieces in order, window by window.
    pub(super) fn scan(
        &mut self,
        content: Content,
        mut each: impl FnMut(&Piece) -> Result<()>,
    ) -> Result<()> {
        let mut next = Some(Position::default());
        while let Some(from) = next {
            let fill = self.fill(content, &from)?.clone();
            Merge::new(&self.spill, &fill.runs, &from)?
                .for_each(|piece| self.monitor.go_on().and_then(|()| each(piece)))?;
            next = fill.window.until;
        }
        Ok(())
    }

    /// Runs that hold `from` and at least some of what follows, few enough for one merge.
    pub(super) fn fill(&mut self, content: Content, from: &Position) -> Result<&Fill> {
        let covers = |fill: &Fill| {
            let Window { from: start, until } = &fill.window;
            fill.content == content && start <= from && until.as_ref().is_none_or(|until| from < until)
        };
        let estimate = self.estimate.as_ref().filter(|estimate| estimate.content == content);
        let mut until = estimate.and_then(|estimate| estimate.survey.cut(from, estimate.room)).cloned();
        loop {
            let is_new = !self.progress.fill.as_ref().is_some_and(covers);
            if is_new {
                self.drop_fill()?;
                let (runs, overhang, mark, intake) = Default::default();
                let window = Window { from: from.clone(), until: until.clone() };
                self.progress.fill =
                    Some(Fill { content, window, runs, overhang, mark, intake, overflowed: false });
            }
            let (survey, room) = self.gather()?;
            if !self.current().overflowed {
                return Ok(self.current());
            }
            self.drop_fill()?;
            // A pass that another run began has surveyed only a part.
            if is_new {
                let room = room.min(survey.bytes() / 10 * 8);
                let Some(cut) = survey.cut(from, room).cloned() else {
                    let cap = ByteSize(self.spill.cap().unwrap_or(0));
                    return Err(Error::machine(format!("--disk {cap} is too small for this job: raise it")));
                };
                match (&mut self.estimate, until.replace(cut)) {
                    (Some(estimate), Some(_)) => estimate.room = estimate.room.min(room),
                    (estimate, _) => *estimate = Some(Estimate { content, survey, room }),
                }
            }
        }
    }

    /// Takes the runs of all rows, which others have gathered, for its own.
    pub(super) fn adopt(&mut self, runs: Vec<Run>, mark: Mark, intake: Intake) -> Result<()> {
        self.progress.fill = Some(Fill { intake, ..Fill::whole(runs, mark.clone()) });
        self.open_rejects(true)?;
        self.progress.intake = Some(std::mem::take(&mut self.current().intake));
        (self.progress.read, self.progress.has_spilled) = (mark, true);
        self.passes += 1;
        Ok(())
    }

    pub(super) fn current(&mut self) -> &mut Fill {
        self.progress.fill.as_mut().expect("a fill is under way")
    }

    /// Finishes the current fill. Under a cap, returns a survey of its window and how much of that fits.
    fn gather(&mut self) -> Result<(Survey, u64)> {
        let mut desks: Vec<_> = (0..self.budget.threads).map(|_| Desk::default()).collect();
        let mut room = 0;
        if !self.current().mark.is_complete {
            room = self.read_waves(&mut desks)?;
        }
        self.within_cap(|pipeline| pipeline.compact(pipeline.budget.sort.merge_bytes))?;
        let mut survey = Survey::default();
        desks.into_iter().for_each(|desk| survey.absorb(desk.survey));
        Ok((survey, room / 100 * 85))
    }

    fn read_waves(&mut self, desks: &mut [Desk]) -> Result<u64> {
        let (inputs, spill, monitor, sizes) =
            (self.inputs()?, self.spill.clone(), self.monitor, self.budget.sort);
        spill.keep_only(&[sizes.label], self.progress.runs())?;
        let content = self.current().content;
        // The verdicts that come of the ids need room too.
        let thirds = if content == Content::Ids { 2 } else { 3 };
        let others = spill.used_bytes().saturating_sub(self.current().runs.iter().map(Run::bytes).sum());
        let spare_bytes = spill.cap().map(|cap| cap.saturating_sub(others) / 3 * thirds);
        let is_first = content == Content::Payments && self.progress.intake.is_none();
        let (lines, verdicts) = (self.progress.read.clone(), self.progress.verdicts.clone());
        let rejects = self.open_rejects(is_first)?;
        // Counters are in no checkpoint, so the payments of a resumed pass are counted afterwards.
        let sees_all = is_first && self.current().mark == Mark::default();
        let mut meter = if sees_all { self.new_meter(true)? } else { None };
        let limits = self.limits.as_ref().filter(|_| sees_all).map(|limits| limits.rules.clone());
        let on_bad = match &verdicts {
            _ if !is_first => OnBad::Skip,
            None => OnBad::Doubt,
            Some(_) => OnBad::Report(&lines, rejects.as_ref().map(|(layout, _)| layout)),
        };
        let verdicts = VerdictReader::new(&spill, verdicts.as_deref().unwrap_or_default())?;
        let mut pass = Pass::new(inputs, self.current().mark.clone(), verdicts, monitor);
        desks.iter_mut().for_each(|desk| desk.id.has_versions = self.settings.keep_latest.is_some());
        self.passes += 1;

        let (mut wave, mut room, mut last_save) = (None, 0, None::<Instant>);
        while !pass.mark.is_complete {
            let current = match &mut wave {
                Some(wave) => wave,
                None => wave.insert(Wave::new(&sizes, desks.len(), inputs.bytes())?),
            };
            let mut fill = self.progress.fill.take().expect("a fill is under way");
            let mut intake = std::mem::take(&mut fill.intake);
            let mut report = |worker: &mut Worker| {
                let sifter = &mut worker.desk.sifter;
                intake.faults.append(std::mem::take(&mut sifter.intake.faults));
                if let Some((_, file)) = rejects.as_ref().filter(|_| !sifter.rejects.is_empty()) {
                    file.write_at(&sifter.rejects, intake.rejects.bytes)?;
                    intake.rejects.append(Extent::of(&sifter.rejects));
                    sifter.rejects.clear();
                }
                meter.as_mut().map_or(Ok(()), |meter| meter.count(&mut worker.desk.charges))
            };
            // The first wave ends by its size alone, so that a job's mode does not depend on the clock.
            let (started, has_spilled) = (pass.mark.clone(), self.progress.has_spilled);
            let pause = |worker: &Worker, now: &Mark| {
                worker.lane.is_full()
                    || monitor.must_stop()
                    || (has_spilled && now.is_beyond(&started) && self.sync_is_due())
            };
            let mut workers: Vec<_> =
                desks.iter_mut().zip(current.lanes()).map(|(desk, lane)| Worker { desk, lane }).collect();
            let work = |worker: &mut Worker| {
                worker.work(
                    &fill,
                    inputs,
                    (on_bad, limits.as_deref()),
                    spare_bytes.is_some() || fill.window.until.is_some(),
                )
            };
            let reports = matches!(on_bad, OnBad::Report(..)) || limits.is_some();
            pass.read(self.pool, &mut workers, pause, work, if reports { Some(&mut report) } else { None })?;
            for desk in desks.iter_mut() {
                intake.absorb(std::mem::take(&mut desk.sifter.intake));
                fill.overhang += std::mem::take(&mut desk.overhang);
            }

            let (wave_bytes, surveyed) =
                (current.bytes(), desks.iter().map(|desk| desk.survey.bytes()).sum::<u64>());
            let in_memory =
                pass.mark.is_complete && fill.runs.is_empty() && wave_bytes <= sizes.in_memory_bytes;
            if room == 0 && wave_bytes > 0 {
                let by_memory = share_of(surveyed, sizes.in_memory_bytes as u64, wave_bytes as u64);
                room = by_memory.max(spare_bytes.unwrap_or(0));
            }
            let is_worn = current.is_worn();
            let flushed = self.pool.install(|| current.flush((!in_memory).then_some(&*spill)));
            self.progress.has_spilled |= !in_memory;
            // The fill moves on only together with the runs that hold its rows.
            (fill.intake, fill.mark) = (intake, pass.mark.clone());
            self.progress.fill = Some(fill);
            self.note_pass(&pass.mark)?;
            if pass.mark.is_complete && is_first {
                self.progress.intake = Some(std::mem::take(&mut self.current().intake));
                self.limits.iter_mut().for_each(|limits| limits.meter = meter.take());
            }
            let step = self.within_cap(|pipeline| {
                pipeline.current().runs.extend(flushed?);
                let stored = pipeline.current().runs.iter().map(Run::bytes).sum();
                if let Some(spare) = spare_bytes.filter(|_| stored > 0 && !in_memory) {
                    if stored > spare {
                        return Err(spill.over_cap(others + stored));
                    }
                    room = room.max(share_of(surveyed, spare, stored));
                }
                // Runs are left to pile up, as most jobs end before any must be merged twice.
                let piled_up = 8 * sizes.merge_bytes;
                if is_worn || !Run::fit(&pipeline.current().runs, piled_up) {
                    wave = None;
                }
                pipeline.compact(piled_up)
            });
            if let Err(error) = step {
                self.progress.fill = None;
                let unread = inputs.bytes().saturating_sub(pass.bytes_read());
                return Err(self.lacks_room(
                    error,
                    spill.dir(),
                    (wave_bytes as u64 + unread / 10 * 6, "the work files"),
                ));
            }

            let ends_long_pass = pass.mark.is_complete && self.syncs_partitions();
            if !in_memory && (monitor.must_stop() || self.sync_is_due() || ends_long_pass) {
                self.save(Durability::Full)?;
            } else if !in_memory
                && (pass.mark.is_complete || last_save.is_none_or(|at| at.elapsed() >= QUICK_INTERVAL))
            {
                self.save(Durability::Quick)?;
                last_save = Some(Instant::now());
            }
            monitor.go_on()?;
        }
        Ok(room)
    }

    /// Keeps the furthest mark, and makes sure that every pass has seen the same input.
    pub(super) fn note_pass(&mut self, mark: &Mark) -> Result<()> {
        let known = &mut self.progress.read;
        if mark.is_complete && known.is_joined() {
            *known = mark.clone();
        }
        if mark.is_complete && known.is_complete && mark != known {
            return Err(changed("the input"));
        }
        if mark.is_beyond(known) {
            *known = mark.clone();
        }
        Ok(())
    }

    /// Runs a step that writes partition files. If they would pass the cap, the fill gives them all up.
    fn within_cap(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        match step(self) {
            Err(error) if error.cause() == Cause::OverCap => {
                let fill = self.current();
                (fill.runs, fill.overflowed) = (Vec::new(), true);
                self.save(Durability::Synced)?;
                self.background.wait()?;
                self.spill.keep_only(&[self.budget.sort.label], self.progress.runs())
            }
            result => result,
        }
    }

    fn compact(&mut self, memory: usize) -> Result<()> {
        let (spill, sizes, pool) = (self.spill.clone(), self.budget.sort, self.pool);
        while !self.current().runs.iter().any(Run::is_in_memory) {
            self.note_files();
            let runs = &mut self.current().runs;
            if !pool.install(|| compact(runs, memory, &spill, &sizes))? {
                break;
            }
            self.save(if self.sync_is_due() { Durability::Full } else { Durability::Synced })?;
            self.background.wait()?;
            self.monitor.go_on()?;
        }
        Ok(())
    }

    /// The rejects file, cut back to what the fill has counted, if this pass writes one.
    fn open_rejects(&mut self, is_first: bool) -> Result<Option<(Rejects, File)>> {
        let Some(path) = self.target.rejects.clone().filter(|_| is_first) else { return Ok(None) };
        let layout = Rejects::new(self.inputs()?, self.settings.decimal);
        let file = self.disk.open(&path, Access::Update)?;
        self.disk.sync_dir(parent(&path))?;
        let written = &mut self.current().intake.rejects;
        file.set_len(written.bytes)?;
        if written.bytes == 0 {
            let header = layout.header(&["paysort_reason"]);
            file.write_at(&header, 0)?;
            *written = Extent::of(&header);
        }
        Ok(Some((layout, file)))
    }
}

/// `amount * part / whole`, without overflow.
pub(super) fn share_of(amount: u64, part: u64, whole: u64) -> u64 {
    u64::try_from(u128::from(amount) * u128::from(part) / u128::from(whole.max(1))).unwrap_or(u64::MAX)
}
