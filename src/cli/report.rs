//! `report`.

use std::path::PathBuf;

use clap::Args;
use paysort::{Jobs, Result};

use super::Common;
use super::terminal::Terminal;

#[derive(Args)]
pub(super) struct Report {
    /// The job, as `paysort jobs list` names it
    job: String,
    /// The page to write; it replaces only an earlier sheet
    #[arg(short, long, value_name = "SHEET.html")]
    output: PathBuf,
    /// A file or a folder where the job's documents, input or rejects are now; repeats
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
}

impl Report {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<()> {
        let sheet = Jobs::open(common.resources())?.report(&self.job, &self.output, &self.from)?;
        terminal.show(&sheet, |sheet| {
            let files = sheet.files.iter().map(|file| format!("{}  {}\n", file.sha256, file.path.display()));
            format!(
                "{} is the sign-off sheet of job {}, for:\n{}",
                sheet.path.display(),
                sheet.job,
                String::from_iter(files)
            )
        });
        Ok(())
    }
}
