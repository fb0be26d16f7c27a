//! The note beside a failed input. A job's error is worded for a person who can run its command again,
//! so its advice is restated for one who can only move the file.

use std::path::Path;

use super::inbox::Content;
use super::ticket::Ticket;
use crate::error::{Cause, Error};
use crate::job::retry_or_void;

/// Whatever lacks memory names the flag in its cure. A cell's value is no cure.
pub(super) fn lacks_room(error: &Error) -> bool {
    let mut cures = error.faults().first.iter().map(|fault| fault.cure.as_str()).chain([error.message()]);
    error.cause() == Cause::OverCap || cures.any(|cure| cure.contains("--memory"))
}

/// `job` is one that stays because it may have published, and `filed` is where the input goes.
pub(super) fn reason(ticket: &Ticket, error: &Error, job: Option<&str>, filed: &Path) -> String {
    let mut why = error.to_string().replace(&*ticket.input.to_string_lossy(), &ticket.file());
    if lacks_room(error) {
        why += "\nA watcher gives one job only a share of --memory and --disk, so it needs about twice that.";
    }
    let next = match job {
        Some(job) => {
            why = without_retry(&why, job);
            let paths = [filed, &ticket.input].map(Path::to_string_lossy);
            let link = shlex::try_join(paths.iter().map(|path| &**path)).expect("a path holds no NUL");
            format!(
                "A document of job {job} MAY HAVE BEEN PUBLISHED. Do not move this file back into the inbox before \
                 you know: `paysort jobs show` tells more.\n\
                 If `paysort jobs retry` or `jobs accept` says that the input is gone, run this and then that again:\n  \
                 ln -s {link}"
            )
        }
        None if ticket.content == Content::Report => {
            "A report can be read any number of times: to try again, move it back into the inbox.".into()
        }
        None => {
            // The last line of a machine's error tells how to resume a job that is gone by now.
            let resumes =
                |line: &str| line.starts_with("The same command") || line.contains("paysort jobs retry");
            why = Vec::from_iter(why.lines().filter(|line| !resumes(line))).join("\n");
            "Nothing was published from this file. When the cause is mended, move it back into the inbox."
                .into()
        }
    };
    format!("{why}\n\n{next}\n\nticket {}, {:.0}\n", ticket.id, jiff::Timestamp::now())
}

/// `jobs retry` needs the input where the watcher had it, so a job that can be void is built anew instead.
fn without_retry(text: &str, job: &str) -> String {
    text.replace(
        &retry_or_void(job),
        &format!("`paysort jobs void {job}`, and move this file back into the inbox"),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_filed_input_is_built_anew_and_not_retried() {
        let review = format!("- it has not: run {}", super::retry_or_void("J"));
        let advice = "- it has not: run `paysort jobs void J`, and move this file back into the inbox";
        assert_eq!(super::without_retry(&review, "J"), advice);
    }
}
