//! Lets a test stop a run at a named step, to kill it or to change the world under it. Not in release builds.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use tokio_util::sync::CancellationToken;

use crate::sync::{Step, Tuning};

fn name(step: Step) -> &'static str {
    match step {
        Step::Fenced => "fenced",
        Step::Recovered => "recovered",
        Step::Censused => "censused",
        Step::Sent => "sent",
        Step::Committing => "committing",
        Step::Committed => "committed",
        Step::WritingMirror => "writing-mirror",
        Step::MirrorWritten => "mirror-written",
        Step::Saved => "saved",
        Step::Announced => "announced",
    }
}

pub(super) fn pause_if_asked(step: Step, stop: &CancellationToken) {
    pause_at(name(step), stop);
}

/// At `VIEWTIDE_PAUSE_AT=<step>[:<nth time>]`, creates `VIEWTIDE_PAUSE_FILE` and waits until it is removed.
pub(super) fn pause_at(step: &str, stop: &CancellationToken) {
    static TIMES: AtomicU64 = AtomicU64::new(0);
    let Ok(at) = env::var("VIEWTIDE_PAUSE_AT") else { return };
    let (wanted, nth) = at.split_once(':').unwrap_or((&at, "1"));
    if wanted != step {
        return;
    }
    let times_reached = TIMES.fetch_add(1, Ordering::Relaxed) + 1;
    if nth.parse() != Ok(times_reached) {
        return;
    }
    let Some(file) = env::var_os("VIEWTIDE_PAUSE_FILE").map(PathBuf::from) else { return };
    if fs::write(&file, wanted).is_err() {
        return;
    }
    while file.exists() && !stop.is_cancelled() {
        thread::sleep(Duration::from_millis(5));
    }
}

/// With `VIEWTIDE_PANIC_IN=<view>`, that view's run unwinds after its first record, as it would in a panic.
pub(super) fn panic_if_asked(step: Step, view: &str) {
    if step == Step::Sent && env::var("VIEWTIDE_PANIC_IN").is_ok_and(|wanted| wanted == view) {
        std::panic::resume_unwind(Box::new("a failpoint"));
    }
}

/// `VIEWTIDE_COMMIT_EVERY=<n>` commits after every n records. `VIEWTIDE_COMMIT_AFTER_MS=<n>` sets the age at which a
/// transaction gets its periodic commit. `VIEWTIDE_SMALL_RESULT_BYTES=<n>` sets the size above which a result is read twice.
pub(super) fn adjust(mut tuning: Tuning) -> Tuning {
    if let Some(records) = number("VIEWTIDE_COMMIT_EVERY") {
        tuning.commit_after_records = records;
    }
    if let Some(millis) = number("VIEWTIDE_COMMIT_AFTER_MS") {
        tuning.commit_after = Duration::from_millis(millis);
    }
    if let Some(bytes) = number("VIEWTIDE_SMALL_RESULT_BYTES") {
        tuning.small_result_bytes = bytes;
    }
    // The simulation never has a worker thread, so the integration tests have one even on a small machine.
    tuning.workers = tuning.workers.max(1);
    tuning
}

/// `VIEWTIDE_REPAIR_BYTES=<n>` makes a round of `verify --repair` hold only so many bytes of keys.
pub(super) fn repair_bytes() -> Option<usize> {
    number("VIEWTIDE_REPAIR_BYTES")
}

fn number<T: FromStr>(variable: &str) -> Option<T> {
    env::var(variable).ok()?.parse().ok()
}
