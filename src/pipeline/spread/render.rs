//! Each task renders one window twice: first for its size, then to its place in the documents.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::order::{Setup, Work, name_of};
use super::patch::{Patch, Slot};
use super::windows::Samples;
use super::{PREFIX, unique};
use crate::error::{Error, Result};
use crate::ledger::{Index, IndexWriter};
use crate::parallel::in_order;
use crate::pipeline::checkpoint::Durability;
use crate::pipeline::fill::{Content, Fill};
use crate::pipeline::inputs::changed;
use crate::pipeline::render::{Batch, Rendered, Slicer, miscount};
use crate::pipeline::split::Part;
use crate::pipeline::{Mark, Outcome, Pipeline, Target};
use crate::sort::{Merge, Position, Run, Totals, Window};
use crate::storage::{Access, Extent, Stored, parent};

/// All that decides the bytes of the documents, and which task writes them.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Layout {
    runs: Vec<Run>,
    parts: Vec<Part>,
    /// Each with the place of its first payment.
    pub windows: Vec<(Window, u64)>,
    /// Of each window, once it is measured.
    slots: Vec<Vec<Slot>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Patched {
    /// Of each slot.
    slots: Vec<(Extent, Rendered)>,
    groups: u64,
    index: Option<Index>,
    /// The file that holds the seams, one after the other.
    seams: (String, Extent),
}

/// Names the *drafts*: the documents while tasks write to them. A name stands for one set of files, so
/// that no report speaks of bytes that went into an earlier one.
#[derive(Serialize, Deserialize)]
struct Drafts(String);

impl Stored for Drafts {
    const NAME: &'static str = "paysort-task-drafts";
    const VERSION: u32 = 1;
}

impl Pipeline<'_> {
    /// Has the tasks write and screen the documents. `None` if that is left to this process.
    pub(in crate::pipeline) fn write_by_tasks(
        &mut self,
        parts: &[Part],
        samples: Option<Samples>,
    ) -> Result<Option<Outcome>> {
        if self.intake().tally.payments == 0 || self.progress.written.payments() > 0 {
            return Ok(None);
        }
        let Some(setup) = self.setup()? else { return Ok(None) };
        self.fill(Content::Payments, &Position::default())?;
        if self.current().window != Window::default() {
            return Ok(None);
        }
        let samples = samples.map_or_else(|| self.share_own_runs(setup.tasks), Ok)?;
        let runs = self.current().runs.clone();
        let windows = self.find_windows(&setup, &runs, samples)?;
        let mut layout = Layout { runs, parts: parts.to_vec(), windows, slots: Vec::new() };
        layout.slots = self.step(&setup, Work::Measure(layout.clone()))?.all()?;
        let mut lengths = vec![0; parts.len()];
        for Slot { part, bytes, .. } in layout.slots.iter_mut().flatten() {
            *bytes = lengths[*part]..lengths[*part] + bytes.end;
            lengths[*part] = bytes.end;
        }

        let drafts = self.make_drafts(&setup, &layout)?;
        let patches: Vec<Patched> = self.step(&setup, Work::Render(layout.clone(), drafts.clone()))?.all()?;
        let extents = self.add_up(&layout, &patches)?;
        for (slots, patched) in layout.slots.iter().zip(&patches) {
            self.write_seams(&drafts, slots, &patched.seams)?;
        }
        let indexes = Vec::from_iter(patches.iter().filter_map(|patched| patched.index.clone()));
        let written = layout.slots.into_iter().zip(&patches).map(|(slots, patched)| {
            slots.into_iter().zip(patched.slots.iter().map(|&(extent, _)| extent)).collect()
        });
        let repeats = self.screen_by_tasks(&setup, &drafts, written.collect(), &indexes)?;
        if self.inputs()?.listed()? != setup.inputs {
            return Err(changed("the input"));
        }
        for part in 0..parts.len() {
            self.tools.disk.rename(&self.draft(&drafts, part), &self.tools.target.staged(part), true)?;
        }
        self.tools.disk.sync_dir(parent(&self.tools.target.output))?;
        Ok(Some(Outcome {
            extents,
            groups: patches.iter().map(|patched| patched.groups).sum(),
            indexes,
            repeats,
        }))
    }

    /// Puts the runs that this process has sorted where tasks find them, also after a resume.
    fn share_own_runs(&mut self, windows: usize) -> Result<Samples> {
        let spill = self.spill.clone();
        self.current().runs.iter_mut().try_for_each(|run| run.persist(&spill))?;
        self.progress.has_spilled = true;
        self.save(Durability::Full)?;
        self.tools.background.wait()?;
        let runs = self.current().runs.clone();
        self.sample(&runs, windows, 0)
    }

    pub(super) fn draft(&self, drafts: &str, part: usize) -> PathBuf {
        Target::stage(
            &self.tools.target.output,
            &self.tools.target.job,
            format_args!("{PREFIX}{drafts}-{}", part + 1),
        )
    }

    pub(super) fn remove_drafts(&self) -> Result<()> {
        self.remove_all(
            &self.tools.target.output.with_file_name(Target::staged_prefix(&self.tools.target.job) + PREFIX),
        )
    }

    fn make_drafts(&self, setup: &Setup, layout: &Layout) -> Result<String> {
        let (disk, parts) = (self.tools.disk, 0..layout.parts.len());
        let record = self.task_file(&format!("drafts-{}", name_of(&(setup, layout))?));
        if let Some(Drafts(name)) = Drafts::load(disk, &record)?
            && parts.clone().all(|part| disk.exists(&self.draft(&name, part)).unwrap_or(false))
        {
            return Ok(name);
        }
        self.remove_drafts()?;
        let drafts = Drafts(unique());
        parts
            .into_iter()
            .try_for_each(|part| disk.open(&self.draft(&drafts.0, part), Access::Create).map(drop))?;
        disk.sync_dir(parent(&self.tools.target.output))?;
        drafts.save(disk, &record).map(|()| drafts.0)
    }

    /// Makes the checks of one host on what the tasks have counted, and gives the extent of each document.
    fn add_up(&self, layout: &Layout, patches: &[Patched]) -> Result<Vec<Extent>> {
        let mut documents = vec![(Extent::default(), Rendered::default()); layout.parts.len()];
        let patches = patches.iter().flat_map(|patched| &patched.slots);
        for (slot, (extent, rendered)) in layout.slots.iter().flatten().zip(patches) {
            documents[slot.part].0.append(*extent);
            documents[slot.part].1.add(rendered);
        }
        let mut totals = Totals::default();
        for ((_, rendered), part) in documents.iter().zip(&layout.parts) {
            totals += rendered.check(part)?;
        }
        self.check_written(totals)?;
        Ok(documents.into_iter().map(|(extent, _)| extent).collect())
    }

    fn write_seams(&self, drafts: &str, slots: &[Slot], (name, extent): &(String, Extent)) -> Result<()> {
        let path = self.task_file(name);
        if !self.tools.disk.holds(&path, *extent)? {
            return Err(Error::damage(&path, "its checksum is wrong"));
        }
        let (seams, mut read) = (self.tools.disk.open(&path, Access::Read)?, 0);
        for slot in slots {
            for seam in slot.seams().into_iter().filter(|seam| !seam.is_empty()) {
                let mut bytes = vec![0; (seam.end - seam.start) as usize];
                seams.read_at(&mut bytes, read)?;
                read += bytes.len() as u64;
                let draft = self.tools.disk.open(&self.draft(drafts, slot.part), Access::Patch)?;
                draft.write_at(&bytes, seam.start)?;
                draft.sync()?;
            }
        }
        Ok(())
    }

    /// The slots of a window, each as if it started its document.
    pub(super) fn measure_window(&self, layout: &Layout, task: usize) -> Result<Vec<Slot>> {
        let mut slots = Vec::<Slot>::new();
        self.each_batch(layout, task, |batch| {
            let before = slots.pop_if(|slot| slot.part == batch.part).map_or(0, |slot| slot.bytes.end);
            slots.push(Slot {
                part: batch.part,
                bytes: 0..before + batch.extent.bytes,
                ends_part: batch.ends_part,
            });
            Ok(())
        })?;
        Ok(slots)
    }

    pub(super) fn render_window(&self, layout: &Layout, task: usize, drafts: &str) -> Result<Patched> {
        let (disk, Target { index_dir, index_name, .. }) = (self.tools.disk, self.tools.target);
        let index = self.tools.form.is_payments().then(|| {
            IndexWriter::open(disk, index_dir, Index::new(index_name.clone()), self.budget.slab_entries)
        });
        let (mut index, mut seams, mut slots, mut open) = (index.transpose()?, Vec::new(), Vec::new(), None);
        let finish = |(patch, rendered): (Patch, Rendered)| patch.finish().map(|extent| (extent, rendered));
        let groups = self.each_batch(layout, task, |batch| {
            if open.is_none() {
                let slot = layout.slots[task].get(slots.len()).filter(|slot| slot.part == batch.part);
                let slot = slot.ok_or_else(|| miscount("a part of the document was not measured"))?;
                open = Some((Patch::open(disk, &self.draft(drafts, slot.part), slot)?, Rendered::default()));
            }
            let (patch, rendered) = open.as_mut().expect("it was just opened");
            patch.write(&batch.text, batch.extent, &mut seams)?;
            rendered.add(&batch.rendered);
            slots.extend(open.take_if(|_| batch.ends_part).map(finish).transpose()?);
            index.iter_mut().try_for_each(|index| batch.enter(index))
        })?;
        slots.extend(open.map(finish).transpose()?);

        let index = index.as_mut().map(|index| index.flush().cloned()).transpose()?;
        if index.is_some() {
            disk.sync_with_name(&index_dir.join(index_name))?;
        }
        let name = format!("seams-{}", unique());
        disk.replace(&self.task_file(&name), &seams)?;
        Ok(Patched { slots, groups, index, seams: (name, Extent::of(&seams)) })
    }

    /// Renders a window, and gives the number of blocks that start in it.
    fn each_batch(
        &self,
        layout: &Layout,
        task: usize,
        mut each: impl FnMut(&Batch) -> Result<()> + Send,
    ) -> Result<u64> {
        let (Layout { runs, parts, .. }, (window, place)) = (layout, &layout.windows[task]);
        // The merge does not end with the window, so it knows the totals of every group that starts there.
        let (fill, mut merge) =
            (Fill::whole(Vec::new(), Mark::default()), Merge::new(&self.spill, runs, &window.from)?);
        let mut slicer = Slicer::of_window(window, *place, parts, &merge);
        let (renderer, header, is_debit) = (self.renderer(), self.tools.header, self.tools.form.is_debit());
        let mut batches: Vec<_> = (0..self.budget.batches).map(|_| Batch::default()).collect();
        let batch_bytes = self.budget.batch_bytes;
        let take = |batch: &mut Batch| slicer.fill(batch, &mut merge, (&fill, parts), batch_bytes);
        let render = |batch: &mut Batch| {
            batch.render(&renderer, header, parts, is_debit);
            Ok(())
        };
        in_order(self.tools.pool, &mut batches, take, render, Some(&mut |batch| each(batch)))?;
        Ok(slicer.groups)
    }
}
