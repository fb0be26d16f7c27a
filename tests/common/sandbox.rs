//! A fresh folder, with a state folder of its own, in which a test runs the command.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::{NamedTempFile, TempDir};

use super::document::{self, Payment};
use super::generator::{self, Shape};

const PAYSORT: &str = env!("CARGO_BIN_EXE_paysort");

/// Turns a hang into a failure. Far above what any test needs on a busy machine.
const PATIENCE: Duration = Duration::from_secs(300);

/// The command's working folder, deleted on drop. Names are relative to it; the state is in `state/`.
pub struct Sandbox {
    folder: TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// An empty folder under `target/`.
    pub fn new() -> Self {
        Self { folder: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap() }
    }

    /// An empty folder at exactly this path, which must be free.
    pub fn at(path: &Path) -> Self {
        let mut builder = tempfile::Builder::new();
        let folder =
            builder.prefix(path.file_name().unwrap()).rand_bytes(0).tempdir_in(path.parent().unwrap());
        Self { folder: folder.unwrap() }
    }

    /// The full path of `name`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Whether there is a file or folder of this name.
    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Copies a file in, and gives its name.
    pub fn copy(&self, source: &Path) -> String {
        let name = source.file_name().unwrap().to_str().unwrap();
        self.write(name, fs::read(source).unwrap());
        name.to_owned()
    }

    /// Writes a CSV file of transfers; the same ones for the same shape and count.
    pub fn generate(&self, name: &str, shape: Shape, rows: u64) {
        generator::write_csv(File::create(self.path(name)).unwrap(), shape, 0..rows, 1).unwrap();
    }

    /// A file's text.
    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    /// A document's payments, in its order.
    #[track_caller]
    pub fn payments(&self, name: &str) -> Vec<Payment> {
        let mut payments = Vec::new();
        document::each_payment(&self.path(name), |payment| payments.push(payment.clone())).expect(name);
        payments
    }

    /// Runs `paysort` to its end, with the words of `line` as arguments.
    pub fn run(&self, line: &str) -> Outcome {
        Running::start(self.command().args(line.split_whitespace())).wait()
    }

    /// `paysort` with no arguments yet, for [`Running::start`]: where an argument holds a space,
    /// standard input matters, or the test acts while the command runs.
    pub fn command(&self) -> Command {
        let mut command = Command::new(PAYSORT);
        command.current_dir(&self.folder).env("PAYSORT_STATE_DIR", self.path("state")).stdin(Stdio::null());
        command
    }
}

/// Waits for something that a running command does.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A command at work. It is killed on drop, so that a failed test leaves no process.
pub struct Running {
    /// The process, to signal or to feed.
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Starts the command. Its output goes to files, which unlike pipes never fill up.
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let child = command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn();
        Self { child: child.expect("the command starts"), stdout, stderr }
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for its end, and gives the most memory that it was seen to hold, without the program's own file.
    #[cfg(target_os = "linux")]
    pub fn peak_anonymous_kib(&mut self) -> u64 {
        let (status, mut peak) = (format!("/proc/{}/status", self.child.id()), 0);
        wait_until(|| {
            let status = fs::read_to_string(&status).unwrap_or_default();
            let kib = status.split_once("RssAnon:").and_then(|(_, rest)| rest.split_whitespace().next());
            peak = peak.max(kib.map_or(0, |kib| kib.parse().unwrap()));
            self.child.try_wait().unwrap().is_some()
        });
        peak
    }

    /// Closes its standard input and waits for its end.
    pub fn wait(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let start = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                let text = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
                let (stdout, stderr) = (text(&self.stdout), text(&self.stderr));
                return Outcome { exit: status.code(), stdout, stderr };
            }
            assert!(start.elapsed() < PATIENCE, "the command hangs");
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// How a command ended. The checks panic, and can be chained.
#[derive(Debug)]
pub struct Outcome {
    /// The exit status; `None` after death by a signal.
    pub exit: Option<i32>,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Outcome {
    /// Checks the exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.exit, Some(status), "wrong exit status; standard error:\n{}", self.stderr);
        self
    }

    /// Checks that standard error holds `words` in any letter case; a number, with no digit beside it.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let message = self.stderr.to_lowercase();
        let found = if words.bytes().all(|byte| byte.is_ascii_digit()) {
            message.split(|c: char| !c.is_ascii_digit()).any(|number| number == words)
        } else {
            message.contains(&words.to_lowercase())
        };
        assert!(found, "standard error lacks {words:?}:\n{}", self.stderr);
        self
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).expect(&self.stdout)
    }
}
