//! Validation with `xmllint`. The schemas belong to others and are not in the repository: the variable
//! `PAYSORT_SCHEMAS` names a folder of them, as in `.ci/run`. Without it, nothing is validated.

use std::path::{Path, PathBuf};
use std::process::Command;

/// Checks a document against the ISO schema of `format`, and against the banks' own for `profile` if
/// the folder has one. Generic `xml` has no schema.
#[track_caller]
pub fn validate(document: &Path, format: &str, profile: &str) {
    let Some(folder) = std::env::var_os("PAYSORT_SCHEMAS").map(PathBuf::from) else { return };
    if format == "xml" {
        return;
    }
    let subset = match profile {
        "dk" => Some(folder.join(format!("{format}_GBIC_5.xsd"))),
        "swiss" => Some(folder.join(format!("{format}.ch.03.xsd"))),
        _ => None,
    };
    let iso = folder.join(format!("{format}.xsd"));
    for schema in [iso].into_iter().chain(subset.filter(|path| path.exists())) {
        let xmllint = Command::new("xmllint")
            .args(["--noout", "--stream", "--schema"])
            .arg(&schema)
            .arg(document)
            .output();
        let xmllint = xmllint.expect("PAYSORT_SCHEMAS is set, so xmllint must be installed");
        let complaints = String::from_utf8_lossy(&xmllint.stderr);
        assert!(xmllint.status.success(), "not valid under {}:\n{complaints}", schema.display());
    }
}
