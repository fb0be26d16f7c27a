//! `verify`.

use std::path::PathBuf;

use clap::Args;
use paysort::{Result, Verified};
use serde_json::json;

use super::Common;
use super::flags::ResourceFlags;
use super::terminal::{Terminal, count};

#[derive(Args)]
#[command(mut_arg("work_dir", |arg| arg.help("Where work files go [default: the system's temporary folder]")))]
#[command(mut_arg("disk", |arg| arg.help("The most bytes of work files at one time [default: no cap]")))]
pub(super) struct Verify {
    /// pain.001 or pain.008 documents, from any tool; - is standard input
    #[arg(required = true, value_name = "FILE.xml")]
    files: Vec<PathBuf>,
    /// A bank's rules: sepa (the default), dk, swiss, iso, or a TOML file
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<String>,
    #[command(flatten)]
    resources: ResourceFlags,
}

impl Verify {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<()> {
        let resources = self.resources.over(common.resources());
        let verify = paysort::Verify::new(self.profile.as_deref(), &resources).stop_on(terminal.stop_flag());
        let add = |verify: paysort::Verify, path: &PathBuf| match path.as_os_str() == "-" {
            true => verify.reader("standard input", std::io::stdin()),
            false => verify.file(path),
        };
        let documents = self.files.iter().fold(verify, add).run()?;
        for Verified { path, warnings, .. } in &documents {
            warnings
                .iter()
                .for_each(|warning| terminal.warn(&format!("note: {}: {warning}", path.display())));
        }
        terminal.show(&json!({"files": documents}), |_| documents.iter().map(describe).collect());
        Ok(())
    }
}

fn describe(document: &Verified) -> String {
    let Verified { path, format, message_id, payments, groups, totals, .. } = document;
    let totals: Vec<_> = totals.iter().map(|(currency, total)| format!("{total} {currency}")).collect();
    format!(
        "{} has passed: {}, message {message_id}, {} in {}, {}\n",
        path.display(),
        format.name(),
        count(*payments, "payment"),
        count(*groups, "group"),
        totals.join(" + ")
    )
}
