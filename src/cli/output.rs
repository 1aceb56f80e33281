//! Results go to stdout and errors to stderr. Text from outside is escaped before it reaches a terminal.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

use super::format::group_by_message;
use super::options::LogFormat;
use super::summary::urgency;
use crate::model::{Error, Report, Result, is_unsafe_for_terminal, printable};

pub(super) struct Output {
    json: bool,
    log_format: LogFormat,
    /// Whether `-v` asks for the detail that the text otherwise leaves out.
    pub verbose: bool,
    /// Whether errors or warnings stand above the result, which an empty line then sets apart.
    has_led_with_trouble: AtomicBool,
}

impl Output {
    pub(super) fn new(json: bool, log_format: LogFormat, verbose: bool) -> Self {
        Self { json, log_format, verbose, has_led_with_trouble: AtomicBool::new(false) }
    }

    pub(super) fn is_json(&self) -> bool {
        self.json
    }

    /// Whether neither the result nor the log is meant for a program.
    pub(super) fn is_for_people(&self) -> bool {
        !self.json && self.log_format == LogFormat::Text
    }

    /// Prints the value under `--json`, and otherwise the text.
    pub(super) fn result(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let escaped = if self.json {
            let json = serde_json::to_string(value).map_err(Error::unavailable)?;
            terminal_safe_json(&json)
        } else {
            let lines: Vec<_> = text().lines().map(printable).collect();
            lines.join("\n")
        };
        if self.has_led_with_trouble.swap(false, Ordering::Relaxed) && self.is_for_people() {
            print_to_stderr("");
        }
        // A closed pipe is not an error here, so that the exit code still gives the command's own outcome.
        if let Err(cause) = writeln!(io::stdout(), "{escaped}")
            && cause.kind() != io::ErrorKind::BrokenPipe
        {
            return Err(write_error(cause));
        }
        Ok(())
    }

    /// Takes each view's name and its error, if it has one. Views with the same error share one message.
    pub(super) fn view_errors<'a>(&self, views: impl Iterator<Item = (&'a String, &'a Option<String>)>) {
        let mut errors = Vec::new();
        for (view, error) in views {
            if let Some(error) = error {
                errors.push((view.as_str(), error.clone()));
            }
        }
        for (views, error) in group_by_message(errors, self.verbose || !self.is_for_people()) {
            self.error(&format!("{views}: {error}"));
            self.has_led_with_trouble.store(true, Ordering::Relaxed);
        }
    }

    /// Prints the warnings of these runs, each once however many views have it. A program finds them in the result or
    /// in the log.
    pub(super) fn run_warnings(&self, reports: &[&Report]) {
        if !self.is_for_people() {
            return;
        }
        // The warning that made a run ask for attention comes before those that are only worth knowing.
        let mut reports = reports.to_vec();
        reports.sort_by_key(|report| urgency(report.status));
        let mut warnings = Vec::new();
        for report in reports {
            warnings.extend(report.warnings.iter().map(|warning| (report.view.as_str(), warning.clone())));
        }
        for (views, warning) in group_by_message(warnings, self.verbose) {
            let lines: Vec<_> = warning.lines().map(printable).collect();
            print_to_stderr(&format!("warning: {views}: {}", lines.join("\n")));
            self.has_led_with_trouble.store(true, Ordering::Relaxed);
        }
    }

    /// Tells the user something while the command is still working.
    pub(super) fn notice(&self, message: &str) {
        match self.log_format {
            LogFormat::Json => tracing::info!("{message}"),
            LogFormat::Text => print_to_stderr(&printable(message)),
        }
    }

    /// Reports an error that left the command without a result. Under `--json` it takes the result's place.
    pub(super) fn command_error(&self, error: &Error) {
        let message = error.to_string();
        self.error(&message);
        if self.json {
            // If stdout cannot be written, the message is still on stderr.
            let _ = self.result(&serde_json::json!({ "error": message }), String::new);
        }
    }

    pub(super) fn error(&self, message: &str) {
        match self.log_format {
            LogFormat::Json => tracing::error!("{message}"),
            LogFormat::Text => print_to_stderr(&format!("error: {message}")),
        }
    }
}

/// `eprintln!` would panic if stderr is closed. There is nowhere to report that, so the failure is ignored.
fn print_to_stderr(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// The error for a failed write to stdout. A closed pipe counts as an interrupt.
pub(super) fn write_error(cause: io::Error) -> Error {
    if cause.kind() == io::ErrorKind::BrokenPipe {
        return Error::interrupted();
    }
    Error::unavailable("cannot write the output").detail(cause)
}

/// Escapes the characters that JSON allows in strings and that some terminals obey.
pub(super) fn terminal_safe_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if is_unsafe_for_terminal(c) {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    safe
}
