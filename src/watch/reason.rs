//! The note beside a failed input. A job's error is worded for a person who can run its command again,
//! so its advice is restated for one who can only move the file.

use std::path::Path;

use super::inbox::Content;
use super::ticket::Ticket;
use crate::error::{Advice, Error};

/// `job` is one that stays because it may have published, and `filed` is where the input goes.
pub(super) fn reason(ticket: &Ticket, error: &Error, job: Option<&str>, filed: &Path) -> String {
    let mut why =
        restated(error.clone(), job).to_string().replace(&*ticket.input.to_string_lossy(), &ticket.file());
    if error.lacks_room() {
        why += "\nA watcher gives one job only a share of --memory and --disk, so it needs about twice that.";
    }
    let next = match job {
        Some(job) => {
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
            "Nothing was published from this file. When the cause is mended, move it back into the inbox."
                .into()
        }
    };
    format!("{why}\n\n{next}\n\nticket {}, {:.0}\n", ticket.id, jiff::Timestamp::now())
}

fn restated(error: Error, job: Option<&str>) -> Error {
    match job {
        // `jobs retry` needs the input where the watcher had it, so a job that can be void is built anew instead.
        Some(job) => {
            let anew = format!("`paysort jobs void {job}`, and move this file back into the inbox");
            error.restated(Advice::RetryOrVoid, &anew)
        }
        // The job is gone by now.
        None => error.restated(Advice::Resume, ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_advice_is_restated() {
        let review = Error::decision("- it has not: run ").advising(Advice::RetryOrVoid, "this or that");
        let anew = "- it has not: run `paysort jobs void J`, and move this file back into the inbox";
        assert_eq!(restated(review, Some("J")).message(), anew);

        let failure =
            Error::machine("see `paysort jobs retry K`").advising(Advice::Resume, "\nResume.").and("More.");
        assert_eq!(restated(failure.clone(), Some("J")).message(), failure.message());
        assert_eq!(restated(failure, None).message(), "see `paysort jobs retry K`\nMore.");
    }
}
