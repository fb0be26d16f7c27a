//! Where the documents differ from the input: the rows that were set aside, and the text that was converted.

use std::path::Path;

use super::files::HashedFile;
use crate::budget::Budget;
use crate::document::{Checked, Form, Record, Tally};
use crate::error::{Error, ErrorKind, Result};
use crate::input::Chunk;
use crate::job::{Finder, Sealed, Start};
use crate::monitor::Monitor;
use crate::payment::unguarded;
use crate::pipeline::{Inputs, Named, Opener, REJECTS_START};
use crate::settings::Resources;
use crate::storage::{Extent, parent};

const SHOWN_ROWS: usize = 25;
/// A longer reason or row is shown by its start.
const SHOWN_CHARS: usize = 320;

/// The start of a job's rejects file.
pub(super) struct Rejected {
    pub file: HashedFile,
    pub rows: Vec<RejectedRow>,
}

pub(super) struct RejectedRow {
    pub input: String,
    pub line: String,
    pub reason: String,
    pub cells: String,
}

fn shortened(text: &str) -> String {
    let cut = text.char_indices().nth(SHOWN_CHARS);
    cut.map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

impl Rejected {
    /// `None` if the file is gone, or is no longer what the job wrote.
    pub fn read(finder: &Finder, original: &Path, extent: Extent) -> Result<Option<Self>> {
        // A later job gives a rejects file a number, and a person may have mended the rows in it.
        let Some(path) = finder.by_content(extent, &finder.files_in(parent(original))?)? else {
            return Ok(None);
        };
        let file = HashedFile::read(finder.disk, &path, Some(extent))?;
        let read = || -> csv::Result<Vec<RejectedRow>> {
            // The separator is that of the input, and follows the first header.
            let mut start = [0; REJECTS_START.len() + 1];
            std::io::Read::read_exact(&mut std::fs::File::open(&path)?, &mut start)?;
            let mut reader = csv::ReaderBuilder::new()
                .delimiter(start[REJECTS_START.len()])
                .flexible(true)
                .from_path(&path)?;
            let row = |record: csv::StringRecord| {
                let mut cells = record.iter().map(unguarded);
                let [input, line, reason] = [(); 3].map(|()| shortened(cells.next().unwrap_or_default()));
                let cells = shortened(&cells.filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join(" · "));
                RejectedRow { input, line, reason, cells }
            };
            reader.records().take(SHOWN_ROWS).map(|record| record.map(row)).collect()
        };
        let rows =
            read().map_err(|error| Error::machine(format!("cannot read {}: {error}", path.display())))?;
        Ok(Some(Self { file, rows }))
    }
}

/// One text before and after, where it first stands.
pub(super) struct Conversion {
    pub input: String,
    pub line: u64,
    pub column: String,
    pub before: String,
    pub after: String,
}

/// Inputs that are still what the job read.
pub(super) struct Reread {
    pub files: Vec<HashedFile>,
    pub conversions: Vec<Conversion>,
    /// Whether there are other conversions than those.
    pub has_more: bool,
}

impl Reread {
    /// `None` if an input or the profile is gone or has changed.
    pub fn of(
        finder: &Finder,
        start: &Start,
        sealed: &Sealed,
        budget: Option<Budget>,
    ) -> Result<Option<Self>> {
        let budget = budget.map_or_else(|| Budget::new(&Resources::default()), Ok)?;
        for named in finder.inputs(&start.command) {
            match Self::read(finder, &named, start, sealed, budget) {
                Err(error) if error.kind() == ErrorKind::Machine => return Err(error),
                Ok(Some(reread)) => return Ok(Some(reread)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn read(
        finder: &Finder,
        named: &[Named],
        start: &Start,
        sealed: &Sealed,
        budget: Budget,
    ) -> Result<Option<Self>> {
        let settings = &start.command.settings;
        let form = Form::new(settings, start.header.today()?)?;
        let opener =
            || Opener { form: &form, settings, budget, scratch: std::env::temp_dir(), scratch_cap: None };
        let inputs = Inputs::bind(named, opener())?;
        let pool = crate::parallel::pool(1)?;
        if !form.has_profile_of(start.rules)
            || !inputs.still_reach(&sealed.read, &pool, &Monitor::default())?
        {
            return Ok(None);
        }
        let files = named
            .iter()
            .map(|file| HashedFile::read(finder.disk, &file.path, None))
            .collect::<Result<_>>()?;
        let mut reread = Self { files, conversions: Vec::new(), has_more: false };

        let (mut chunk, mut record, mut faults) = (Chunk::default(), Record::default(), Vec::new());
        let mut tally = Tally::default();
        for (input, file) in inputs.list.iter().zip(named).filter(|_| sealed.summary.converted_texts > 0) {
            let (Some(plan), mut source) = (input.binding.plan(), opener().open(&file.path, &file.name)?)
            else {
                break;
            };
            while !reread.has_more && source.next_chunk(&mut chunk)? {
                source.decoder().decode(&mut chunk, |row| {
                    let known = tally.converted_texts;
                    if plan.check(row, &mut record, &mut tally, &mut faults) == Checked::Good
                        && tally.converted_texts > known
                    {
                        plan.conversions(row)
                            .into_iter()
                            .for_each(|texts| reread.note(&input.name, row.line, texts));
                    }
                    faults.clear();
                    Ok(())
                })?;
            }
        }
        inputs.check_untouched().map(|()| Some(reread))
    }

    fn note(&mut self, input: &str, line: u64, [column, before, after]: [String; 3]) {
        let before = shortened(&before);
        if self.conversions.iter().any(|known| known.before == before) {
            return;
        }
        self.has_more = self.conversions.len() == SHOWN_ROWS;
        if !self.has_more {
            self.conversions.push(Conversion { input: input.into(), line, column, before, after });
        }
    }
}
