//! Nothing is lost and nothing is sent twice, whatever befalls the process, its state or its topic.

mod adoption;
mod bad_rows;
mod compaction;
mod crashes;
mod layers;
mod offsets;
mod periodic_commit;
mod refusals;
mod rivals;
mod state;
mod stops;
mod topics;
mod upgrade;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::Scene;
use crate::support::binary::{Report, Running};
use crate::support::stack::wait_for;

fn state_of(scene: &Scene, view: &str) -> PathBuf {
    scene.path("state").join(scene.topic(view).name)
}

fn lose_state(scene: &Scene) {
    fs::remove_dir_all(scene.path("state")).unwrap();
}

/// Makes `to` a copy of the folder `from`, and nothing else.
fn copy_folder(from: &Path, to: &Path) {
    if to.exists() {
        fs::remove_dir_all(to).unwrap();
    }
    assert!(std::process::Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

/// A run of `t` that waits before its commit, once the broker has this many records of its open transaction.
fn open_transaction(scene: &Scene, records: i64) -> Running {
    let length = || scene.topic("t").log_ends().iter().sum::<i64>();
    let before = length();
    let running = scene.viewtide("sync --json t").pause_at("committing");
    wait_for("the records to reach the broker", || (length() >= before + records).then_some(()));
    running
}

#[track_caller]
fn assert_rebuilt(report: &Report, reason: &str) {
    let warnings = report.warnings.concat();
    assert!(warnings.contains(reason) && warnings.contains("rebuilt from the topic"), "{report:?}");
}
