//! Checks finished documents, ours or another tool's.
//!
//! The reader finds what is wrong with the XML and its elements. An `Inspection` counts and adds, hands
//! each part to a `Judge` of the profile's rules, and sends every id through the sorter.

mod findings;
mod ids;
mod inspection;
mod judge;
#[cfg(test)]
mod tests;
mod totals;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use crate::document::read::PainReader;
use crate::error::{Count, Error, Faults, Result};
use crate::input::is_pipe;
use crate::monitor::Monitor;
use crate::settings::{Format, Resources};
use ids::Workplace;

/// A document in which [`verify`] found no fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// The file, as it was named.
    pub path: PathBuf,
    /// The version that its namespace names.
    pub format: Format,
    /// Its `MsgId`.
    pub message_id: String,
    /// How many payments it holds.
    pub payments: u64,
    /// How many blocks (`PmtInf`) it holds.
    pub groups: u64,
    /// The exact sum of all amounts, whatever their currency.
    pub control_sum: String,
    /// The exact sum in each currency.
    pub totals: BTreeMap<String, String>,
    /// What some banks do not like, though the profile allows it.
    pub warnings: Vec<String>,
}

/// Streams pain.001 and pain.008 documents and checks their XML, counts, sums, ids and payments.
///
/// `profile` is as in [`Settings::profile`](crate::Settings::profile). Dates are judged from the day on
/// which a document says it was made. Ids that do not fit in memory go to a private folder in
/// [`Resources::work_dir`], or else in the system's temporary folder.
///
/// # Errors
///
/// One of kind [`Data`](crate::ErrorKind::Data) holds the faults of all the files. The
/// [`column`](crate::Fault::column) of each is the XPath of its element.
///
/// # Examples
///
/// ```no_run
/// let verified = paysort::verify(&["out.xml"], Some("dk"), &paysort::Resources::default())?;
/// println!("{} payments, {} in all", verified[0].payments, verified[0].control_sum);
/// # Ok::<(), paysort::Error>(())
/// ```
pub fn verify(
    paths: &[impl AsRef<Path>],
    profile: Option<&str>,
    resources: &Resources,
) -> Result<Vec<Verified>> {
    paths.iter().fold(Verify::new(profile, resources), Verify::file).run()
}

/// [`verify`] for documents that need not be files, and with a way to stop.
///
/// ```no_run
/// let verify = paysort::Verify::new(None, &paysort::Resources::default());
/// let verified = verify.file("out.xml").reader("standard input", std::io::stdin()).run()?;
/// # Ok::<(), paysort::Error>(())
/// ```
#[must_use]
pub struct Verify {
    documents: Vec<Document>,
    profile: Option<String>,
    resources: Resources,
    monitor: Monitor,
}

struct Document {
    path: PathBuf,
    /// Its bytes, if `path` is only a name.
    reader: Option<Box<dyn Read + Send>>,
}

impl Document {
    fn open(self, has_threads: bool) -> Result<PainReader> {
        let Self { path, reader } = self;
        let name = path.display().to_string();
        match reader {
            Some(reader) => PainReader::new(&name, reader),
            None if is_pipe(&path) => {
                PainReader::new(&name, File::open(&path).map_err(|error| Error::io("open", &path, &error))?)
            }
            None => {
                let mut reader = PainReader::open(&path)?;
                if has_threads {
                    reader.read_ahead();
                }
                Ok(reader)
            }
        }
    }
}

impl Verify {
    /// A check with no document yet.
    pub fn new(profile: Option<&str>, resources: &Resources) -> Self {
        let (documents, monitor) = Default::default();
        Self { documents, profile: profile.map(String::from), resources: resources.clone(), monitor }
    }

    /// Adds a file or a named pipe.
    pub fn file(mut self, path: impl AsRef<Path>) -> Self {
        self.documents.push(Document { path: path.as_ref().into(), reader: None });
        self
    }

    /// Adds the bytes of a document. Messages and [`Verified::path`] call it `name`.
    pub fn reader(mut self, name: impl Into<String>, reader: impl Read + Send + 'static) -> Self {
        self.documents.push(Document { path: name.into().into(), reader: Some(Box::new(reader)) });
        self
    }

    /// Once `flag` is set, the check removes its work files and ends with an error.
    pub fn stop_on(mut self, flag: Arc<AtomicBool>) -> Self {
        self.monitor.stop = flag;
        self
    }

    /// Checks every document, and fails as [`verify`] does.
    pub fn run(self) -> Result<Vec<Verified>> {
        let (profile, count) = (self.profile.as_deref(), self.documents.len());
        // A wrong profile is the caller's error, whatever the files hold.
        profile.map(crate::payment::profile_text).transpose()?;
        let workplace = Workplace::new(&self.resources, self.monitor)?;
        let (mut verified, mut faults) = (Vec::new(), Faults::default());
        for document in self.documents {
            let inspected = inspection::inspect(document, profile, &workplace);
            // The signal may have ended the writer of a pipe too, and then the document is not at fault.
            workplace.monitor.go_on()?;
            match inspected? {
                Ok(document) => verified.push(document),
                Err(found) => faults.append(found),
            }
        }
        if faults.total > 0 {
            let bad = Count((count - verified.len()) as u64, "file");
            return Err(Error::data(format!("{bad} of {count} did not pass")).with_faults(faults));
        }
        warn_of_shared_message_ids(&mut verified);
        Ok(verified)
    }
}

fn warn_of_shared_message_ids(documents: &mut [Verified]) {
    let mut first = HashMap::new();
    for Verified { path, message_id, warnings, .. } in documents {
        if let Some(other) = first.get(message_id) {
            warnings.push(format!("{other} has the same message id, and a bank takes each id once"));
        }
        first.entry(&*message_id).or_insert(path.display());
    }
}
