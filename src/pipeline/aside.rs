//! Keeps the rows that `--rejects` sets aside: their text in the rejects file, and their ids in an index.
//!
//! A bad row keeps its id, so no good row with the same id may be paid. The quick way screens the ids that
//! were set aside along with those that were written, and so needs no pass of its own for them.

use std::sync::Arc;

use super::rejects::Rejects;
use super::sift::{Intake, Sifter, doubt};
use super::{Pipeline, Target};
use crate::error::{Error, ErrorKind, Result};
use crate::ledger::{Index, IndexWriter};
use crate::storage::{Buffers, Extent, StreamWriter, parent};

/// The disk is idle while rows are read, so it syncs the text in such steps, and not when the document waits.
const SYNC_BYTES: usize = 16 << 20;

/// Takes the bad rows of one pass, in input order.
pub(super) struct Aside<'a> {
    text: StreamWriter<'a>,
    unsynced_bytes: usize,
    /// `None` on the careful way, which has settled the ids.
    ids: Option<IndexWriter<'a>>,
}

impl Aside<'_> {
    /// Empties the sifter of what it has set aside from one chunk.
    pub fn take(&mut self, sifter: &mut Sifter, intake: &mut Intake) -> Result<()> {
        if sifter.rejects.is_empty() {
            return Ok(());
        }
        self.text.write(&sifter.rejects)?;
        self.unsynced_bytes += sifter.rejects.len();
        if self.unsynced_bytes >= SYNC_BYTES {
            self.sync()?;
        }
        intake.rejects.append(Extent::of(&sifter.rejects));
        self.ids.iter_mut().try_for_each(|ids| ids.extend(&sifter.rejected_ids))?;
        sifter.rejects.clear();
        sifter.rejected_ids.clear();
        Ok(())
    }

    /// Lets a checkpoint rest on all that was taken. Even a quick one needs the text synced: the file is
    /// published, so no checksum would catch what a failed sync has lost of it.
    pub fn flush(&mut self, intake: &mut Intake) -> Result<()> {
        self.sync()?;
        if let Some(ids) = &mut self.ids {
            intake.rejected_ids = Some(ids.flush()?.clone()).filter(|ids| ids.entries() > 0);
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        if std::mem::take(&mut self.unsynced_bytes) > 0 { self.text.sync() } else { Ok(()) }
    }
}

impl<'a> Pipeline<'a> {
    /// Goes on after what the fill has counted. `None` without `--rejects`.
    pub(super) fn open_aside(&mut self) -> Result<Option<(Rejects<'a>, Aside<'a>)>> {
        let (disk, target) = (self.tools.disk, self.tools.target);
        let Some(path) = &target.rejects else { return Ok(None) };
        let layout = Rejects::new(self.inputs()?, self.tools.settings.decimal, true);
        let (bytes, backlog) = self.budget.rejects_buffers();
        let buffers = Arc::new(Buffers::new(bytes, backlog, self.inputs()?.bytes() > 64 << 20));
        let (background, intake) = (self.tools.background, &mut self.current().intake);
        let mut text = StreamWriter::open(disk, path, intake.rejects.bytes, background, buffers)?;
        disk.sync_dir(parent(path))?;
        if intake.rejects.bytes == 0 {
            let header = layout.header(&["paysort_reason"]);
            text.write(&header)?;
            text.sync()?;
            intake.rejects = Extent::of(&header);
        }
        let index = intake
            .rejected_ids
            .clone()
            .unwrap_or_else(|| Index::new(Target::rejected_ids_name(&target.index_name)));
        // The quick way has no verdicts, so their memory is free.
        let slab_entries = IndexWriter::entries_in(self.budget.verdicts.wave_bytes);
        let ids = (!self.progress.is_careful && self.tools.form.is_payments())
            .then(|| IndexWriter::open(disk, &target.index_dir, index, slab_entries));
        Ok(Some((layout, Aside { text, unsynced_bytes: 0, ids: ids.transpose()? })))
    }

    /// Until the ids are screened, the payments may be refused for a row that shares its id with a bad one.
    pub(super) fn or_doubt(&self, error: Error) -> Error {
        let blames_rows = matches!(error.kind(), ErrorKind::Data | ErrorKind::Usage);
        if blames_rows && self.intake().rejected_ids.is_some() { doubt() } else { error }
    }

    /// The indexes of the documents, and that of the ids that were set aside.
    pub(super) fn with_rejected_ids(&self, indexes: &[Index]) -> Vec<Index> {
        indexes.iter().chain(&self.intake().rejected_ids).cloned().collect()
    }
}
