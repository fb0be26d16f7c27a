//! One pass over the inputs that makes a fill's runs, wave by wave, with a checkpoint after each.

use std::time::{Duration, Instant};

use super::Pipeline;
use super::aside::Aside;
use super::checkpoint::Durability;
use super::desk::{Brief, Desk, Worker};
use super::fill::{Content, share_of};
use super::ids::IdRecord;
use super::inputs::{Mark, Pass, changed};
use super::meter::Meter;
use super::sift::{OnBad, Reporting};
use super::verdicts::VerdictReader;
use crate::error::{Faults, Result};
use crate::sort::{Run, Survey, Wave};
use crate::storage::return_freed_memory;

/// Quick checkpoints are no closer than this, since each lists all runs.
const QUICK_INTERVAL: Duration = Duration::from_millis(100);

/// What a pass carries from one wave to the next.
struct Gathering<'a> {
    pass: Pass<'a>,
    brief: Brief<'a>,
    desks: &'a mut [Desk],
    /// `None` while its memory is given back.
    wave: Option<Wave>,
    aside: Option<Aside<'a>>,
    meter: Option<Meter>,
    /// The bytes that the cap leaves for the runs.
    spare_bytes: Option<u64>,
    /// How many of the survey's bytes would fit, by the best guess so far.
    room: u64,
}

impl<'a> Pipeline<'a> {
    /// Finishes the current fill. Under a cap, returns a survey of its window and how much of that fits.
    pub(super) fn gather(&mut self) -> Result<(Survey, u64)> {
        let mut desks: Vec<_> = (0..self.budget.threads).map(|_| Desk::default()).collect();
        for desk in &mut desks {
            desk.id = IdRecord::new(self.tools.settings, self.suspects.clone());
        }
        let room = if self.current().mark.is_complete { 0 } else { self.read_waves(&mut desks)? };
        self.within_cap(|pipeline| pipeline.compact(pipeline.budget.sort.merge_bytes))?;
        let mut survey = Survey::default();
        desks.into_iter().for_each(|desk| survey.absorb(desk.survey));
        Ok((survey, room / 100 * 85))
    }

    fn read_waves(&mut self, desks: &mut [Desk]) -> Result<u64> {
        let (inputs, spill, start) = (self.inputs()?, self.spill.clone(), self.current().mark.clone());
        let spare_bytes = self.spare_bytes()?;
        // The first pass over the payments is the one that accounts for the rows.
        let is_first = self.current().content == Content::Payments && self.progress.intake.is_none();
        let (rejects, aside) = if is_first { self.open_aside()?.unzip() } else { (None, None) };
        // Counters are in no checkpoint, so the payments of a resumed pass are counted afterwards.
        let sees_all = is_first && start == Mark::default();
        let meter = if sees_all { self.new_meter(true)? } else { None };
        let limits = self.limits.as_ref().filter(|_| sees_all).map(|limits| limits.rules.clone());
        let (lines, verdicts) = (self.progress.read.clone(), &self.progress.verdicts);
        let reporting = Reporting { lines, rejects: rejects.as_ref(), is_debit: self.tools.form.is_debit() };
        let on_bad = match verdicts {
            _ if !is_first => OnBad::Skip,
            None if rejects.is_none() => OnBad::Doubt,
            _ => OnBad::Report(&reporting),
        };
        let verdicts = VerdictReader::new(&spill, verdicts.as_deref().unwrap_or_default())?;
        let mut gathering = Gathering {
            pass: Pass::new(inputs, start, verdicts, self.tools.monitor),
            brief: Brief { inputs, on_bad, limits: limits.as_deref(), surveys: spare_bytes.is_some() },
            desks,
            wave: None,
            aside,
            meter,
            spare_bytes,
            room: 0,
        };
        if self.passes > 0 {
            return_freed_memory();
        }
        self.passes += 1;

        let (started, mut last_save) = (Instant::now(), None);
        while !gathering.pass.mark.is_complete {
            self.read_wave(&mut gathering)?;
            if gathering.pass.mark.is_complete && is_first {
                self.progress.intake = Some(std::mem::take(&mut self.current().intake));
                self.limits.iter_mut().for_each(|limits| limits.meter = gathering.meter.take());
            }
            if self.store_wave(&mut gathering)? {
                let read = gathering.pass.bytes_read();
                let millis =
                    share_of(started.elapsed().as_millis() as u64, inputs.bytes().saturating_sub(read), read);
                self.save_reading(Duration::from_millis(millis), &mut last_save)?;
            }
            self.tools.monitor.go_on()?;
        }
        Ok(gathering.room)
    }

    fn spare_bytes(&mut self) -> Result<Option<u64>> {
        self.spill.keep_only(&[self.budget.sort.label], self.progress.runs())?;
        let own: u64 = self.current().runs.iter().map(Run::bytes).sum();
        // The verdicts that come of the ids need room too.
        let thirds = if self.current().content == Content::Ids { 2 } else { 3 };
        let others = self.spill.used_bytes().saturating_sub(own);
        Ok(self.spill.cap().map(|cap| cap.saturating_sub(others) / 3 * thirds))
    }

    /// Reads until the wave is full or a checkpoint is due. The fill moves on at once, so nothing may be
    /// saved until the wave is stored.
    fn read_wave(&mut self, gathering: &mut Gathering) -> Result<()> {
        let Gathering { pass, brief, desks, wave, aside, meter, .. } = gathering;
        let sizes = if aside.is_some() { self.budget.sort_beside_rejects() } else { self.budget.sort };
        let wave = match wave {
            Some(wave) => wave,
            None => wave.insert(Wave::new(&sizes, desks.len(), brief.inputs.bytes())?),
        };
        let mut fill = self.progress.fill.take().expect("a fill is under way");
        let mut intake = std::mem::take(&mut fill.intake);
        let mut commit = |Worker { desk, .. }: &mut Worker| {
            let sifter = &mut desk.sifter;
            intake.faults.append(std::mem::take(&mut sifter.intake.faults));
            sifter.has_shown_enough = intake.faults.first.len() == Faults::KEPT;
            aside.iter_mut().try_for_each(|aside| aside.take(sifter, &mut intake))?;
            meter.as_mut().map_or(Ok(()), |meter| meter.count(&mut desk.charges))
        };
        let needs_order = matches!(brief.on_bad, OnBad::Report(..)) || brief.limits.is_some();
        // The first wave ends by its size alone, so that a job's mode does not depend on the clock.
        let is_due = |now: &Mark| {
            self.progress.has_spilled && now.is_beyond(&fill.mark) && self.cadence().is_overdue()
        };
        let pause = |worker: &Worker, now: &Mark| {
            worker.lane.is_full() || self.tools.monitor.must_stop() || is_due(now)
        };
        let mut workers: Vec<_> =
            desks.iter_mut().zip(wave.lanes()).map(|(desk, lane)| Worker { desk, lane }).collect();
        let work = |worker: &mut Worker| worker.work(&fill, brief);
        pass.read(
            self.tools.pool,
            &mut workers,
            pause,
            work,
            if needs_order { Some(&mut commit) } else { None },
        )?;

        aside.iter_mut().try_for_each(|aside| aside.flush(&mut intake))?;
        for desk in desks.iter_mut() {
            intake.absorb(std::mem::take(&mut desk.sifter.intake));
            fill.overhang += std::mem::take(&mut desk.overhang);
        }
        (fill.intake, fill.mark) = (intake, pass.mark.clone());
        self.note_pass(&pass.mark)?;
        self.progress.fill = Some(fill);
        Ok(())
    }

    /// Sorts the wave into runs. Returns whether they went into files.
    fn store_wave(&mut self, gathering: &mut Gathering) -> Result<bool> {
        let Gathering { pass, brief, desks, wave, spare_bytes, room, .. } = gathering;
        let (spill, sizes, full) =
            (self.spill.clone(), self.budget.sort, wave.as_mut().expect("it was just read"));
        let (wave_bytes, is_worn) = (full.bytes() as u64, full.is_worn());
        let is_only = pass.mark.is_complete && self.current().runs.is_empty();
        let spills = !is_only || wave_bytes > sizes.in_memory_bytes as u64;
        self.progress.has_spilled |= spills;
        let flushed = self.tools.pool.install(|| full.flush(spills.then_some(&*spill)));

        let surveyed = desks.iter().map(|desk| desk.survey.bytes()).sum();
        if *room == 0 && wave_bytes > 0 {
            *room =
                share_of(surveyed, sizes.in_memory_bytes as u64, wave_bytes).max(spare_bytes.unwrap_or(0));
        }
        let stored = self.within_cap(|pipeline| {
            let runs = &mut pipeline.current().runs;
            runs.extend(flushed?);
            let bytes = runs.iter().map(Run::bytes).sum();
            if let Some(spare) = spare_bytes.filter(|_| spills && bytes > 0) {
                if bytes > spare {
                    return Err(spill.over_cap(bytes));
                }
                *room = share_of(surveyed, spare, bytes).max(*room);
            }
            // Runs are left to pile up, as most jobs end before any must be merged twice.
            let piled_up = 8 * sizes.merge_bytes;
            if is_worn || !Run::fit(runs, piled_up) {
                *wave = None;
            }
            pipeline.compact(piled_up)
        });
        stored.map(|()| spills).map_err(|error| {
            self.progress.fill = None;
            let unread = brief.inputs.bytes().saturating_sub(pass.bytes_read());
            self.lacks_room(error, spill.dir(), (wave_bytes + unread / 10 * 6, "the work files"))
        })
    }

    fn save_reading(&mut self, still_to_read: Duration, last_quick: &mut Option<Instant>) -> Result<()> {
        let (is_complete, cadence) = (self.current().mark.is_complete, self.cadence());
        if self.tools.monitor.must_stop()
            || cadence.is_due(still_to_read)
            || (is_complete && cadence.has_synced)
        {
            self.save(Durability::Full)
        } else if is_complete || last_quick.is_none_or(|at| at.elapsed() >= QUICK_INTERVAL) {
            *last_quick = Some(Instant::now());
            self.save(Durability::Quick)
        } else {
            Ok(())
        }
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
}
