//! Checks finished documents, ours or another tool's.
//!
//! The reader finds what is wrong with the XML and its elements. An `Inspection` counts and adds, hands
//! each part to a `Judge` of the profile's rules, and sends every id through the sorter.

mod findings;
mod ids;
mod inspection;
mod judge;
#[cfg(test)]
mod round_trip;
mod totals;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::error::{Count, Error, Faults, Result};
use crate::pipeline::Budget;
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
    // A wrong profile is the caller's error, whatever the files hold.
    profile.map(crate::payment::profile_text).transpose()?;
    let workplace = Workplace::new(&Budget::new(resources)?, resources)?;
    let (mut verified, mut faults) = (Vec::new(), Faults::default());
    for path in paths {
        match inspection::inspect(path.as_ref(), profile, &workplace)? {
            Ok(document) => verified.push(document),
            Err(found) => faults.append(found),
        }
    }
    if faults.total > 0 {
        let bad = Count((paths.len() - verified.len()) as u64, "file");
        return Err(Error::data(format!("{bad} of {} did not pass", paths.len())).with_faults(faults));
    }
    warn_of_shared_message_ids(&mut verified);
    Ok(verified)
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
