//! The sorted runs that a job has at one time: of all rows, or under `--disk` of one window of the order.

use serde::{Deserialize, Serialize};

use super::Pipeline;
use super::checkpoint::Durability;
use super::inputs::Mark;
use super::sift::Intake;
use crate::error::{Cause, Error, Result};
use crate::settings::ByteSize;
use crate::sort::{Merge, Piece, Position, Run, Survey, Totals, Window, compact};

/// What is sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Content {
    Ids,
    Payments,
}

/// One window's runs, and how far the pass that makes them has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Fill {
    pub content: Content,
    pub window: Window,
    pub runs: Vec<Run>,
    /// The records of the window's last group that lie beyond it.
    pub overhang: Totals,
    pub mark: Mark,
    pub intake: Intake,
    /// The runs passed the cap and are gone. The pass goes on, to learn where to cut.
    pub overflowed: bool,
    /// Whether the heads of ids state the scale of their versions. Release 0.1.0 marks each as a number.
    #[serde(default)]
    pub states_scales: bool,
}

impl Fill {
    /// All payments, in one window.
    pub fn whole(runs: Vec<Run>, mark: Mark) -> Self {
        Self { runs, mark, ..Self::new(Content::Payments, Window::default()) }
    }

    fn new(content: Content, window: Window) -> Self {
        let (runs, overhang, mark, intake) = Default::default();
        Self { content, window, runs, overhang, mark, intake, overflowed: false, states_scales: true }
    }
}

/// Where to cut windows so that they fit.
pub(super) struct Estimate {
    content: Content,
    survey: Survey,
    /// In the survey's bytes.
    room: u64,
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
                .for_each(|piece| self.tools.monitor.go_on().and_then(|()| each(piece)))?;
            next = fill.window.until;
        }
        Ok(())
    }

    /// Runs that hold `from` and at least some of what follows, few enough for one merge.
    pub(super) fn fill(&mut self, content: Content, from: &Position) -> Result<&Fill> {
        let sorts_versions = content == Content::Ids && self.tools.settings.keep_latest.is_some();
        let covers = |fill: &Fill| {
            let Window { from: start, until } = &fill.window;
            fill.content == content
                && (fill.states_scales || !sorts_versions)
                && start <= from
                && until.as_ref().is_none_or(|until| from < until)
        };
        let estimate = self.estimate.as_ref().filter(|estimate| estimate.content == content);
        let mut until = estimate.and_then(|estimate| estimate.survey.cut(from, estimate.room)).cloned();
        loop {
            let is_new = !self.progress.fill.as_ref().is_some_and(covers);
            if is_new {
                self.drop_fill()?;
                let window = Window { from: from.clone(), until: until.clone() };
                self.progress.fill = Some(Fill::new(content, window));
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
        self.open_aside()?;
        self.progress.intake = Some(std::mem::take(&mut self.current().intake));
        (self.progress.read, self.progress.has_spilled) = (mark, true);
        self.passes += 1;
        Ok(())
    }

    pub(super) fn current(&mut self) -> &mut Fill {
        self.progress.fill.as_mut().expect("a fill is under way")
    }

    /// Runs a step that writes partition files. If they would pass the cap, the fill gives them all up.
    pub(super) fn within_cap(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        match step(self) {
            Err(error) if error.cause() == Cause::OverCap => {
                let fill = self.current();
                (fill.runs, fill.overflowed) = (Vec::new(), true);
                self.save(Durability::Synced)?;
                self.tools.background.wait()?;
                self.spill.keep_only(&[self.budget.sort.label], self.progress.runs())
            }
            result => result,
        }
    }

    pub(super) fn compact(&mut self, memory: usize) -> Result<()> {
        let (spill, sizes, pool) = (self.spill.clone(), self.budget.sort, self.tools.pool);
        while !self.current().runs.iter().any(Run::is_in_memory) {
            self.note_files();
            let runs = &mut self.current().runs;
            if !pool.install(|| compact(runs, memory, &spill, &sizes))? {
                break;
            }
            self.save(if self.cadence().is_overdue() { Durability::Full } else { Durability::Synced })?;
            self.tools.background.wait()?;
            self.tools.monitor.go_on()?;
        }
        Ok(())
    }
}

/// `amount * part / whole`, without overflow.
pub(super) fn share_of(amount: u64, part: u64, whole: u64) -> u64 {
    u64::try_from(u128::from(amount) * u128::from(part) / u128::from(whole.max(1))).unwrap_or(u64::MAX)
}
