//! What an operator can learn without any service: `status`, `history`, the metrics file and the logs.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::World;
use crate::support::binary::Command;
use crate::support::scripted::{Server, Table};

const CONFIG: &str = "views.t = { key = ['id'], partitions = 1 }";

pub(crate) fn serve_keys(world: &World, keys: impl IntoIterator<Item = u64>) -> Server {
    let rows = keys.into_iter().map(|n| json!([format!("k{n}"), "2025-01-01"]));
    world.serve(Table::of("id STRING, _changed_at DATE", rows))
}

/// The value of the one series of this metric whose labels contain `label`.
#[track_caller]
pub(crate) fn sample(metrics: &str, name: &str, label: &str) -> u64 {
    let prefix = format!("viewtide_{name}{{");
    let lines = Vec::from_iter(metrics.lines().filter(|line| line.starts_with(&prefix) && line.contains(label)));
    assert_eq!(lines.len(), 1, "{name} with {label} in:\n{metrics}");
    lines[0].rsplit_once(' ').unwrap().1.parse().unwrap()
}

#[track_caller]
fn status(world: &World, code: i32) -> Value {
    world.viewtide("status --json").run().exits(code).json()["views"][0].take()
}

#[test]
fn status_and_history_create_nothing_and_work_during_a_run() {
    let world = World::new();
    let server = serve_keys(&world, 0..3);
    world.config(CONFIG);
    world.viewtide("status").run().exits(3).says(&["no run has finished"]);
    assert_eq!(world.viewtide("history --json").run().ok().json(), json!({"runs": []}));
    assert!(!world.path("state").exists());

    let run = world.sync().ok().json()["run"].take();
    let paused = world.viewtide("sync").pause_at("censused");
    let during = status(&world, 0);
    assert!(during["running"].as_str().unwrap().starts_with("process "), "{during}");
    assert_eq!((&during["watermark"], &during["keys"]), (&json!("2025-01-01"), &json!(3)));
    let details = [run.as_str().unwrap(), "range: every row", "census 3", "by partition: 0 = 2", "pull job ", "SELECT"];
    world.viewtide("history --details").run().ok().says(&details);

    paused.kill();
    drop(server);
    assert_eq!(status(&world, 0)["running"], Value::Null);
}

#[test]
fn status_calls_for_a_person_after_a_failure_held_deletes_or_too_long_a_silence() {
    let world = World::new();
    let _server = serve_keys(&world, 0..20);
    world.config(CONFIG);
    world.sync().ok();
    world.viewtide("status --max-age 1ms").run().exits(3).says(&["no run has succeeded since"]);
    world.viewtide("status --max-idle 1ms").run().ok();

    let _server = serve_keys(&world, [1, 1]);
    world.sync().exits(1);
    world.viewtide("status").run().exits(3).says(&["the last run failed", "is not unique"]);

    let _server = serve_keys(&world, 0..5);
    world.sync().exits(3);
    world.viewtide("status").run().exits(3).says(&["--allow-deletes=15"]);

    world.sync_with("--allow-deletes").ok();
    assert!(status(&world, 0)["last_failure"]["error"].as_str().unwrap().contains("not unique"));
    world.viewtide("status --max-idle 1ms").run().exits(3).says(&["stopped advancing"]);

    let runs = world.viewtide("history --json -n 3").run().ok().json()["runs"].take();
    assert_eq!(
        Vec::from_iter(runs.as_array().unwrap().iter().map(|run| &run["status"])),
        ["ok", "attention", "failed"]
    );
    world.viewtide(&format!("history --run {}", runs[2]["run"].as_str().unwrap())).run().ok().says(&["not unique"]);
}

#[test]
fn the_metrics_file_counts_every_run_once_and_is_written_after_a_failure_too() {
    let world = World::new();
    let _server = serve_keys(&world, 0..3);
    world.config(CONFIG);
    let sync = |code| {
        world.sync_with("--metrics-file viewtide.prom").exits(code);
        fs::read_to_string(world.path("viewtide.prom")).unwrap()
    };
    let billed = world.sync().ok().reports()[0].bytes_billed;
    let metrics = sync(0);
    assert_eq!(sample(&metrics, "keys", r#"view="t""#), 3);
    assert_eq!(["created", "unchanged"].map(|outcome| sample(&metrics, "rows_total", outcome)), [3, 3]);
    // The first load has started one query, and the second run two.
    assert_eq!(sample(&metrics, "billed_bytes_total", ""), 3 * billed);
    assert_eq!(fs::metadata(world.path("viewtide.prom")).unwrap().permissions().mode() & 0o777, 0o644);
    world.sync_with("--metrics-file missing/viewtide.prom").exits(3).says(&["cannot write the metrics"]);

    let _server = serve_keys(&world, [1, 1]);
    let metrics = sync(1);
    assert_eq!(["\"ok\"", "failed"].map(|status| sample(&metrics, "runs_total", status)), [3, 1]);
    assert_eq!(sample(&metrics, "last_run_failed", ""), 1);
    assert!(sample(&metrics, "last_success_timestamp_seconds", "") > 0);

    world.set("state_dir = 'viewtide.toml'");
    assert_eq!(sample(&sync(1), "last_run_failed", ""), 1, "a failure that no ledger could record");
}

#[test]
fn a_source_that_is_not_ready_stops_sync_and_verify_and_shows_as_waiting_not_as_failed() {
    let world = World::new();
    world.config(&format!("ready_when = 'SELECT FALSE'\n{CONFIG}"));
    world.sync_with("--metrics-file viewtide.prom").exits(1).says(&["the source is not ready"]);
    world.viewtide("verify").run().exits(1).says(&["the source is not ready"]);
    assert!(!world.topic("t").exists());
    let metrics = fs::read_to_string(world.path("viewtide.prom")).unwrap();
    assert_eq!(["waiting_for_source", "last_run_failed"].map(|name| sample(&metrics, name, "")), [1, 0]);

    world.config(&format!("ready_when = 'SELECT 1'\n{CONFIG}"));
    world.sync().exits(1);
    world.viewtide("status").run().exits(3).says(&["the last run failed", "must give one BOOL"]);
}

#[test]
fn with_json_logs_every_line_on_stderr_is_json_errors_included() {
    let world = World::new();
    let _server = serve_keys(&world, [1, 1]);
    world.config(CONFIG);
    let run = world.sync_with("--log-format json -v").exits(1);
    let lines = Vec::from_iter(run.stderr.lines().map(|line| line.parse::<Value>().expect(line)));
    assert!(lines.iter().any(|line| line["span"]["view"] == "t"), "{run:?}");
    let last = lines.last().unwrap();
    assert!(last["level"] == "ERROR" && last["message"].as_str().unwrap().contains("not unique"), "{run:?}");
}

/// The folder and everything below it.
fn tree(path: &Path) -> Vec<PathBuf> {
    let mut paths = vec![path.to_owned()];
    for entry in fs::read_dir(path).into_iter().flatten() {
        paths.extend(tree(&entry.unwrap().path()));
    }
    paths
}

fn set_modes(path: &Path, folders: u32, files: u32) {
    for path in tree(path) {
        fs::set_permissions(&path, fs::Permissions::from_mode(if path.is_dir() { folders } else { files })).unwrap();
    }
}

fn open_to_others(path: &Path) -> Vec<PathBuf> {
    tree(path).into_iter().filter(|path| path.metadata().unwrap().mode() & 0o077 != 0).collect()
}

#[test]
fn the_state_is_private_to_its_owner_even_if_it_was_not_before() {
    let world = World::new();
    let _server = serve_keys(&world, 0..3);
    world.config(CONFIG);
    let state = world.path("state");
    world.sync().ok();
    assert_eq!(open_to_others(&state), [""; 0].map(PathBuf::from));

    set_modes(&state, 0o755, 0o644);
    world.sync().ok();
    assert_eq!(open_to_others(&state), [""; 0].map(PathBuf::from));

    fs::write(state.join("someone-elses"), "").unwrap();
    set_modes(&state, 0o755, 0o644);
    world.sync().ok();
    assert_eq!(open_to_others(&state), [state.clone(), state.join("someone-elses")], "a shared folder stays shared");
}

#[test]
fn status_and_history_work_on_a_read_only_state_directory() {
    let world = World::new();
    let _server = serve_keys(&world, 0..3);
    world.config(CONFIG);
    world.sync().ok();
    let state = world.path("state");
    let contents = || Vec::from_iter(tree(&state).into_iter().map(|path| (fs::read(&path).ok(), path)));
    let before = contents();
    set_modes(&state, 0o500, 0o400);

    let viewtide = |command: &str| {
        if state.metadata().unwrap().uid() != 0 {
            return world.viewtide(&format!("{command} --json")).run();
        }
        // Modes bind root only once it has given up this capability.
        let args = ["--bounding-set=-dac_override", env!("CARGO_BIN_EXE_viewtide"), command, "--json"];
        Command::of_program("setpriv", &world.path("")).args(args).run()
    };
    assert_eq!(viewtide("status").ok().json()["views"][0]["keys"], 3);
    assert_eq!(viewtide("history").ok().json()["runs"][0]["created"], 3);
    viewtide("sync").exits(1).says(&["Permission denied", "the user that owns `state_dir`"]);
    assert!(contents() == before);
    set_modes(&state, 0o700, 0o600);
}
