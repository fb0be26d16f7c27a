//! All that the command shows: results on standard output, and progress, notes and errors on standard error.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::{ProgressBar, ProgressStyle};
use paysort::{Error, Event, Printable, Stage};
use serde::Serialize;
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

pub(super) struct Terminal {
    json: AtomicBool,
    bar: ProgressBar,
}

/// A closed pipe is no reason to report a published document as a failure.
fn write_lines(mut stream: impl Write, text: &str) {
    let _ = stream
        .write_all(text.lines().map(|line| format!("{}\n", Printable(line))).collect::<String>().as_bytes());
}

impl Terminal {
    pub fn new(json: bool) -> Self {
        let bar =
            if std::io::stderr().is_terminal() { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%").expect("the template is valid");
        Self { json: json.into(), bar: bar.with_style(style) }
    }

    pub fn use_json(&self, json: bool) {
        self.json.fetch_or(json, Ordering::Relaxed);
    }

    pub fn is_json(&self) -> bool {
        self.json.load(Ordering::Relaxed)
    }

    pub fn listener(&self) -> impl Fn(Event<'_>) + Send + Sync + 'static {
        let bar = self.bar.clone();
        move |event| match event {
            Event::Progress { stage, done, total } if !bar.is_hidden() => {
                let name = if stage == Stage::Writing { "writing" } else { "reading" };
                if bar.message() != name {
                    bar.set_length(total);
                    bar.set_message(name);
                }
                bar.set_position(done);
            }
            Event::Note(note) => bar.suspend(|| write_lines(std::io::stderr(), &format!("note: {note}"))),
            _ => {}
        }
    }

    /// A flag that a signal sets. A second signal ends the process at once, which is safe too.
    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        let flag = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)) {
            let _ = signal_hook::flag::register_conditional_shutdown(signal, 3, flag.clone());
            let _ = signal_hook::flag::register(signal, flag.clone());
        }
        // With a handler, passing `ulimit -f` is an error of the write and not the end of the process.
        let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
        flag
    }

    /// Prints a result, as JSON or as `text` words it.
    pub fn show<T: Serialize>(&self, result: &T, text: impl FnOnce(&T) -> String) {
        self.bar.finish_and_clear();
        if self.is_json() {
            let _ = writeln!(std::io::stdout(), "{}", json!(result));
        } else {
            write_lines(std::io::stdout(), &text(result));
        }
    }

    /// Like [`Self::show`], for a list so long that one JSON value of it all would take much memory.
    pub fn show_list<T: Serialize>(&self, name: &str, list: &[T], text: impl FnOnce(&[T]) -> String) {
        if !self.is_json() {
            return self.show(&list, |list| text(list));
        }
        let items: Vec<_> = list.iter().map(|item| json!(item).to_string()).collect();
        let _ = writeln!(std::io::stdout(), "{{{}:[{}]}}", json!(name), items.join(","));
    }

    pub fn warn(&self, text: &str) {
        self.bar.finish_and_clear();
        write_lines(std::io::stderr(), text);
    }

    pub fn fail(&self, error: &Error) {
        self.warn(&format!("error: {error}"));
        let kind = error.kind();
        let failure = json!({"error": error.message(), "kind": kind, "exit": kind.exit_status(), "faults": error.faults()});
        self.show(&failure, |_| String::new());
    }
}

/// Under `nohup` a hangup is ignored, and a handler would undo that.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills in the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        signal == SIGHUP
            && libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// "1 payment", "12,000 payments".
pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

/// One line below a heading, or nothing if there is no value.
pub(super) fn detail(label: &str, value: &str) -> String {
    if value.is_empty() { String::new() } else { format!("  {label:<10} {}\n", value.replace('\n', " ")) }
}
