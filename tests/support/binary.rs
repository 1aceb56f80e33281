//! Running the real binary: to its end, or up to a failpoint.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};

use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use super::stack::wait_for;

/// The failpoints, in a run's order. `sent` is reached after each record, and `writing-mirror` for each entry.
pub(crate) const STEPS: [&str; 10] = [
    "fenced",
    "recovered",
    "censused",
    "sent",
    "committing",
    "committed",
    "writing-mirror",
    "mirror-written",
    "saved",
    "announced",
];
/// The failpoints of a group's record, which follows the runs.
const GROUP_STEPS: [&str; 2] = ["group-decided", "group-sent"];

pub(crate) struct Command {
    command: process::Command,
    /// Holds the output and the pause file.
    files: TempDir,
}

impl Command {
    /// The binary that was built with these tests, which has failpoints.
    pub(crate) fn new(dir: &Path) -> Self {
        Self::of_program(env!("CARGO_BIN_EXE_viewtide"), dir)
    }

    /// Inherits only `PATH`, so no proxy or credentials of the developer's reach the program.
    pub(crate) fn of_program(program: impl AsRef<OsStr>, dir: &Path) -> Self {
        let mut command = process::Command::new(program);
        command.current_dir(dir).env_clear().env("HOME", dir).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        Self { command, files: TempDir::new().unwrap() }
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn commit_every(self, records: u64) -> Self {
        self.env("VIEWTIDE_COMMIT_EVERY", records.to_string())
    }

    /// The periodic commit comes when a transaction is this old, instead of after a minute.
    pub(crate) fn commit_after_ms(self, millis: u64) -> Self {
        self.env("VIEWTIDE_COMMIT_AFTER_MS", millis.to_string())
    }

    /// No file can grow past this many KiB: a write fails, as on a full disk.
    pub(crate) fn file_size_limit(self, kib: u64) -> Self {
        let Self { command: inner, files } = self;
        let mut command = process::Command::new("sh");
        command.args(["-c", &format!("trap '' XFSZ; ulimit -f {}; exec \"$0\" \"$@\"", kib * 2)]);
        command.arg(inner.get_program()).args(inner.get_args()).current_dir(inner.get_current_dir().unwrap());
        command.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Self { command, files }
    }

    pub(crate) fn run(self) -> Run {
        self.spawn().wait()
    }

    pub(crate) fn spawn(self) -> Running {
        let Self { mut command, files } = self;
        let file = |name| File::create(files.path().join(name)).unwrap();
        let child = command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap();
        Running { child, files }
    }

    /// Returns once the binary is waiting at `step`, or at `step:n` for the nth time.
    #[track_caller]
    pub(crate) fn pause_at(self, step: &str) -> Running {
        let name = step.split(':').next().unwrap();
        assert!(STEPS.contains(&name) || GROUP_STEPS.contains(&name), "{step} is no failpoint");
        let file = self.files.path().join("paused");
        let mut running = self.env("VIEWTIDE_PAUSE_AT", step).env("VIEWTIDE_PAUSE_FILE", &file).spawn();
        running.wait_until(step, |_| file.exists());
        running
    }
}

/// Killed when dropped.
pub(crate) struct Running {
    child: Child,
    files: TempDir,
}

impl Running {
    /// Fails at once if the process ends first.
    #[track_caller]
    pub(crate) fn wait_until(&mut self, what: &str, mut reached: impl FnMut(&Self) -> bool) {
        let ended = wait_for(what, || if reached(self) { Some(None) } else { self.ended().map(Some) });
        if let Some(run) = ended {
            panic!("the run ended before {what}: {run:?}");
        }
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.ended().is_some()
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Lets it go on from its failpoint.
    pub(crate) fn resume(self) -> Self {
        fs::remove_file(self.file("paused")).unwrap();
        self
    }

    /// `INT`, `TERM`, `STOP` or `CONT`.
    pub(crate) fn signal(self, name: &str) -> Self {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        self
    }

    /// SIGKILL.
    pub(crate) fn kill(mut self) -> Run {
        self.child.kill().unwrap();
        self.wait()
    }

    pub(crate) fn wait(mut self) -> Run {
        wait_for("the run to end", || self.ended())
    }

    /// What it has written so far.
    pub(crate) fn output(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.file(stream)).unwrap()).into_owned()
    }

    fn ended(&mut self) -> Option<Run> {
        let status = self.child.try_wait().unwrap()?;
        let run = Run { code: status.code(), stdout: self.output("stdout"), stderr: self.output("stderr") };
        assert!(!run.stderr.contains("panicked at"), "viewtide panicked: {run:?}");
        Some(run)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = (self.child.kill(), self.child.wait());
            eprintln!("killed a run that had logged:\n{}", self.output("stderr"));
        }
    }
}

/// A finished process.
pub(crate) struct Run {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code}: {self:?}");
        self
    }

    /// Each of these is in its output, on either stream.
    #[track_caller]
    pub(crate) fn says(self, texts: &[&str]) -> Self {
        for text in texts {
            assert!(self.stderr.contains(text) || self.stdout.contains(text), "expected {text:?}: {self:?}");
        }
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("stdout is not JSON ({error}): {self:?}"))
    }

    #[track_caller]
    pub(crate) fn reports(&self) -> Vec<Report> {
        serde_json::from_value(self.json()["views"].take()).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub(crate) fn report(&self, view: &str) -> Report {
        let report = self.reports().into_iter().find(|report| report.view == view);
        report.unwrap_or_else(|| panic!("no report of {view}: {self:?}"))
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit code {:?}\n--- stdout\n{}\n--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}

/// One view's part of `sync --json`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Report {
    pub view: String,
    pub topic: String,
    pub status: String,
    pub watermark_before: Option<String>,
    pub watermark: Option<String>,
    pub censused: bool,
    pub pulled: u64,
    pub created: u64,
    pub updated: u64,
    pub unchanged: u64,
    pub deleted: u64,
    pub deletes_held: u64,
    pub skipped: u64,
    pub bytes_billed: u64,
    pub warnings: Vec<String>,
    pub error: Option<String>,
}

impl Report {
    /// Created, updated and deleted.
    pub(crate) fn sent(&self) -> (u64, u64, u64) {
        (self.created, self.updated, self.deleted)
    }

    /// The view failed, and its error has each of these.
    #[track_caller]
    pub(crate) fn assert_failed(&self, texts: &[&str]) {
        assert_eq!(self.status, "failed", "{self:?}");
        let error = self.error.as_deref().unwrap();
        for text in texts {
            assert!(error.contains(text), "expected {text:?} in: {error}");
        }
    }
}
