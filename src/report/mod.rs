//! The sign-off sheet: one page that a second person reads, prints and signs before the upload.
//!
//! Its figures are those of the published documents and not of the job's records, so that what is signed
//! is what is sent. `files` hashes them, `figures` adds them up, `changes` tells what became of the input,
//! and `page` lays it all out.

mod changes;
mod figures;
mod files;
mod html;
mod page;

use std::path::{Path, PathBuf};

use serde::Serialize;

pub use files::HashedFile;

use crate::error::{Error, Result};
use crate::input::Stamp;
use crate::job::{Finder, Jobs};
use crate::settings::Format;
use crate::storage::{Access, Disk, parent};

/// What [`Jobs::report`] has written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Sheet {
    /// The job that it describes.
    pub job: String,
    /// The page.
    pub path: PathBuf,
    /// The job's documents, where they were read.
    pub files: Vec<HashedFile>,
}

impl Jobs {
    /// Writes the sign-off sheet of a finished job as one HTML page. It replaces only an earlier sheet.
    ///
    /// It fails unless every document is what the job wrote. `from` names files and folders in which to
    /// look for documents, inputs and rejects that have moved.
    pub fn report(&self, id: &str, output: impl AsRef<Path>, from: &[PathBuf]) -> Result<Sheet> {
        let (info, job, disk, output) =
            (self.show(id)?, self.state.job(id)?, &self.state.disk, output.as_ref());
        let Some(sealed) = job.sealed().filter(|_| job.is_done()) else {
            return Err(Error::usage(format!(
                "job {id} is {}, and has no finished document to sign",
                info.state
            )));
        };
        check_name(disk, output)?;
        let (start, summary, finder) = (job.start(), &sealed.summary, Finder::new(disk, from)?);
        let settings = &start.command.settings;

        let paths =
            sealed.documents().map(|(file, extent)| files::find_document(&finder, &file.path, extent));
        let paths = paths.collect::<Result<Vec<_>>>()?;
        let stamps = || Vec::from_iter(paths.iter().map(|path| Stamp::of(path)));
        let before = stamps();
        let hash = |(path, (_, extent)): (&PathBuf, _)| HashedFile::read(disk, path, Some(extent));
        let add_up = || figures::Figures::read(&paths, settings.split_by.is_some());
        let (mut documents, mut figures) = (Ok(Vec::new()), Ok(None));
        let inputs = crate::parallel::pool(2)?.in_place_scope(|scope| {
            scope.spawn(|_| documents = paths.iter().zip(sealed.documents()).map(hash).collect());
            scope.spawn(|_| figures = (settings.format != Format::Xml).then(add_up).transpose());
            changes::Reread::of(&finder, start, sealed, self.budget)
        });
        let (documents, figures) = (documents?, figures?);
        if stamps() != before || figures.as_ref().is_some_and(|figures| !figures.agree_with(summary)) {
            return Err(Error::data(format!(
                "the documents no longer hold what job {id} wrote: do not upload them"
            )));
        }

        let rejects = summary.rejects.as_ref().filter(|_| summary.rejected > 0);
        let rejects =
            rejects.map(|path| changes::Rejected::read(&finder, path, sealed.rejects)).transpose()?.flatten();
        let inputs = inputs?;
        let page =
            page::Page { info: &info, start, summary, documents: &documents, figures, rejects, inputs };
        disk.replace(output, page.render().as_bytes())?;
        Ok(Sheet { job: info.job, path: output.into(), files: documents })
    }
}

/// A slip of the hand must not put the sheet in the place of a document or an input.
fn check_name(disk: &Disk, output: &Path) -> Result<()> {
    if !disk.exists(parent(output))? {
        return Err(Error::usage(format!("there is no folder {}: make it first", parent(output).display())));
    }
    let Some(bytes) = disk.len(output)? else { return Ok(()) };
    let mut start = [0; page::START.len()];
    if output.is_file() && bytes >= start.len() as u64 {
        disk.open(output, Access::Read)?.read_at(&mut start, 0)?;
    }
    if start == page::START.as_bytes() {
        return Ok(());
    }
    Err(Error::decision(format!("{} exists and is no sign-off sheet: choose another name", output.display())))
}
