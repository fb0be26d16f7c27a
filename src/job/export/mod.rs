//! Writes some of a job's payments as rows that `build` reads, each with its status and the bank's reason.
//!
//! The ledger knows only lines and places, so the rows come from the job's input, or else its documents.

mod from_documents;
mod selection;

use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::build::Host;
use super::command::given_settings;
use super::history::{Job, Sealed};
use super::{Finder, Jobs, PrivateFolder};
use crate::document::Form;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::input::{Placed, Row};
use crate::ledger::{Claim, Status};
use crate::pipeline::{Inputs, Named, Opener, Rejects};
use crate::settings::Settings;
use crate::storage::parent;
use selection::{Order, Selected, Selection};

/// What [`Jobs::export`] is to write.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Export {
    /// The payments of these statuses; all if there is none.
    pub statuses: Vec<Status>,
    /// Where the job's inputs or documents are if they have moved: each file, or their folder.
    pub from: Vec<PathBuf>,
    /// Whether to replace another file at the output's name.
    pub overwrite: bool,
}

/// What [`Jobs::export`] has written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// The job's id.
    pub job: String,
    /// The CSV file.
    pub path: PathBuf,
    /// Its rows.
    pub payments: u64,
    /// Whether they come from the job's input, and so have all its columns.
    pub from_input: bool,
    /// The flags with which `paysort build` reads the file as the job read its input.
    pub flags: Vec<String>,
}

struct Exporter<'a> {
    host: &'a Host,
    job: &'a Job,
    sealed: &'a Sealed,
    claim: &'a Claim,
    export: &'a Export,
    finder: Finder<'a>,
    output: &'a Path,
    scratch: PrivateFolder,
}

impl Jobs {
    /// Writes payments of a job to a CSV file that only its owner can read.
    pub fn export(&self, id: &str, export: &Export, output: impl AsRef<Path>) -> Result<Exported> {
        let (host, job, claim, output) =
            (self.host()?, self.state.job(id)?, self.state.claim(id)?, output.as_ref());
        let Some((claim, sealed)) = claim.as_ref().zip(job.seals().last()) else {
            return Err(Error::usage(format!(
                "the ledger has no payments of job {id}: it is unfinished, generic XML, or past the retention"
            )));
        };
        if !parent(output).exists() {
            return Err(Error::usage(format!("there is no {}", parent(output).display())));
        }
        let finder = Finder::new(&self.state.disk, &export.from)?;
        let scratch =
            PrivateFolder::new(&self.state.disk, &self.state.work_root(&host.resources)?, "export")?;
        let exporter = Exporter { host: &host, job: &job, sealed, claim, export, finder, output, scratch };
        let (export_file, from_input) = match exporter.read_inputs() {
            Ok(export_file) => (export_file, true),
            Err(why) if is_beyond_searching(&why) => return Err(why),
            Err(why) => {
                let Some(documents) = exporter.find_documents()? else {
                    return Err(Error::data(format!(
                        "neither the input nor the documents of job {id} are as they were: {}",
                        why.message()
                    ))
                    .and("Say where the one or the other is with --from PATH."));
                };
                let note = format!(
                    "{}; the rows come from the job's documents, with no other columns",
                    why.message()
                );
                host.monitor.note(&note);
                (exporter.read_documents(&documents)?, false)
            }
        };
        let payments = export_file.publish(&exporter)?;
        Ok(Exported {
            job: id.into(),
            path: output.into(),
            payments,
            from_input,
            flags: flags(&job.start().command.settings),
        })
    }
}

/// Whether another place to look would not help.
fn is_beyond_searching(error: &Error) -> bool {
    error.kind() == ErrorKind::Machine && error.cause() != Cause::Other
}

/// The settings that hold for a job's exported rows too, as words of a command line.
fn flags(settings: &Settings) -> Vec<String> {
    // The export is UTF-8 and has no sheets, and the decisions on one document are not those on the next.
    let (encoding, sheet, rejects, message_id, created_at, replace, repeats) = Default::default();
    let lasting =
        Settings { encoding, sheet, rejects, message_id, created_at, replace, repeats, ..settings.clone() };
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let mut words = Vec::new();
    for (name, value) in given_settings(&lasting) {
        let values = match &value {
            Value::Object(pairs) => {
                pairs.iter().map(|(field, value)| format!("{field}={}", text(value))).collect()
            }
            Value::Array(items) => items.iter().map(text).collect(),
            single => vec![text(single)],
        };
        let flag = format!("--{}", name.replace('_', "-"));
        for value in values {
            // On its own, such a value would be taken for a flag.
            words.extend(if value.starts_with('-') {
                vec![format!("{flag}={value}")]
            } else {
                vec![flag.clone(), value]
            });
        }
    }
    words
}

impl Exporter<'_> {
    /// What marks the rows as payments to send again, if they are.
    fn rejected_in(&self) -> Option<&str> {
        let statuses = &self.export.statuses;
        let are_rejected = !statuses.is_empty() && statuses.iter().all(|&status| status == Status::Rejected);
        are_rejected.then(|| self.claim.first_job())
    }

    /// The error is that of the likeliest files.
    fn read_inputs(&self) -> Result<ExportFile> {
        let (command, mut first_error) = (&self.job.start().command, None);
        for files in self.finder.inputs(command) {
            match self.read_files(&files) {
                Err(why) if !is_beyond_searching(&why) => first_error = first_error.or(Some(why)),
                result => return result,
            }
        }
        let names = Vec::from_iter(command.inputs.iter().map(|input| input.name.as_str()));
        Err(first_error.unwrap_or_else(|| Error::data(format!("the input {} is gone", names.join(" or ")))))
    }

    fn read_files(&self, files: &[Named]) -> Result<ExportFile> {
        let (Host { pool, monitor, budget, .. }, start) = (self.host, self.job.start());
        let settings = &start.command.settings;
        let changed = || {
            let paths: Vec<_> = files.iter().map(|file| file.path.display().to_string()).collect();
            Error::data(format!("{} is not what the job read", paths.join(" with ")))
        };
        let or_changed = |error: Error| if error.kind() == ErrorKind::Machine { error } else { changed() };
        let form = Form::new(settings, start.header.today()?)?;
        let mut selection = Selection::new(self, Order::Line)?;
        let opener = Opener {
            form: &form,
            settings,
            budget: *budget,
            scratch: self.scratch.path().into(),
            scratch_cap: None,
        };
        let inputs = pool.install(|| Inputs::bind(files, opener)).map_err(or_changed)?;
        let layout = Rejects::new(&inputs, settings.decimal, false).rejected_in(self.rejected_in());
        let mut export_file = ExportFile::new(self.output, &layout, &selection)?;
        let digest = inputs.visit_rows(pool, monitor, |Placed { input, line, row }| {
            selection.take(line)?.map_or(Ok(()), |selected| export_file.push(&layout, input, row, &selected))
        });
        let (digest, read) = (digest.map_err(or_changed)?, &self.sealed.read);
        // The tasks of a cluster have cut the input elsewhere, so their digest is another.
        let is_same = match read.is_joined() {
            true => inputs.still_reach(read, pool, monitor).map_err(or_changed)?,
            false => digest == read.digest,
        };
        if is_same { inputs.check_untouched().map(|()| export_file) } else { Err(changed()) }
    }
}

/// The file while it is written, under a hidden name.
struct ExportFile {
    file: BufWriter<NamedTempFile>,
    row: Vec<u8>,
    rows: u64,
    expected: u64,
}

impl ExportFile {
    fn new(output: &Path, layout: &Rejects, selection: &Selection) -> Result<Self> {
        let (private, folder) = (std::fs::Permissions::from_mode(0o600), parent(output));
        let file = tempfile::Builder::new()
            .prefix(".paysort-")
            .suffix(".tmp")
            .permissions(private)
            .tempfile_in(folder);
        let file = file.map_err(|error| Error::io("create a file in", folder, &error))?;
        let (file, row) =
            (BufWriter::with_capacity(256 << 10, file), layout.header(&["paysort_status", "paysort_reason"]));
        let mut export_file = Self { file, row, rows: 0, expected: selection.payments };
        export_file.write_row().map(|()| export_file)
    }

    fn push(&mut self, layout: &Rejects, input: usize, row: &Row, selected: &Selected) -> Result<()> {
        layout.row(input, row, &[selected.status.name(), selected.reason], &mut self.row);
        self.rows += 1;
        self.write_row()
    }

    fn write_row(&mut self) -> Result<()> {
        let written = self.file.write_all(&self.row);
        self.row.clear();
        written.map_err(|error| Error::io("write", self.file.get_ref().path(), &error))
    }

    /// Returns the number of rows.
    fn publish(mut self, Exporter { host, output, export, job, sealed, .. }: &Exporter) -> Result<u64> {
        if self.rows != self.expected {
            let message = format!("found {} of {} payments, so nothing is written", self.rows, self.expected);
            return Err(Error::machine(message));
        }
        let (disk, staged) = (&host.state.disk, self.file.get_ref().path().to_owned());
        let synced = self.file.flush().and_then(|()| self.file.get_ref().as_file().sync_all());
        synced.map_err(|error| Error::io("write", &staged, &error))?;
        if let Ok(taken) = output.canonicalize() {
            let inputs = job.start().command.inputs.iter().flat_map(|input| &input.path);
            let mut sources =
                inputs.chain(sealed.summary.files.iter().map(|file| &file.path)).chain(&export.from);
            if !taken.is_file() || sources.any(|path| path.canonicalize().is_ok_and(|path| path == taken)) {
                return Err(Error::usage(format!(
                    "{} is no file that an export may replace",
                    output.display()
                )));
            }
            if disk.holds(output, disk.read_extent(&staged)?)? {
                return Ok(self.rows);
            }
        }
        disk.rename(&staged, output, export.overwrite).map_err(|error| match error.cause() {
            Cause::Io(std::io::ErrorKind::AlreadyExists) => super::outputs::taken(host, output),
            _ => error,
        })?;
        disk.sync_dir(parent(output)).map(|()| self.rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_never_reads_as_a_flag() {
        let words = |name: &str| flags(&Settings { initiator: Some(name.into()), ..Settings::default() });
        assert_eq!(words("Example Works"), ["--initiator", "Example Works"]);
        assert_eq!(words("-x"), ["--initiator=-x"]);
    }
}
