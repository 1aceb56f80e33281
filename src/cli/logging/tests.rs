use std::fs;

use serde_json::{Value, json};
use tracing::{debug, error, error_span, info, info_span, trace, warn};
use tracing_subscriber::prelude::*;

use super::filter::{LogFilter, Verbosity};
use super::json::JsonLine;

fn filter(flags: u8, rust_log: &str) -> LogFilter {
    LogFilter::new(Verbosity { flags, logs_progress: true, prints_run_warnings: false }, rust_log)
}

/// The JSON lines that `log` writes through this filter.
fn capture(filter: &LogFilter, log: impl FnOnce()) -> Vec<Value> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let lines = tracing_subscriber::fmt::layer().with_writer(file.reopen().unwrap()).json().event_format(JsonLine);
    tracing::subscriber::with_default(tracing_subscriber::registry().with(lines).with(filter.layer()), log);
    fs::read_to_string(file.path()).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Logs one line of each kind, and returns the messages that passed the filter.
fn logged(flags: u8, rust_log: &str) -> String {
    let lines = capture(&filter(flags, rust_log), || {
        error!("error");
        warn!("warn");
        info!("info");
        debug!("debug");
        trace!(target: "viewtide::kafka::writer", "kafka");
        trace!(target: "librdkafka", "librdkafka");
        error!(target: "hyper::client", "library");
        error!(target: "viewtide_lookalike", "library");
    });
    let messages: Vec<_> = lines.iter().map(|line| line["message"].as_str().unwrap()).collect();
    messages.join(" ")
}

#[test]
fn rust_log_sets_the_level_of_everything_or_of_one_target() {
    assert_eq!(logged(0, ""), "error warn info");
    assert_eq!(logged(0, "warn"), "error warn");
    assert_eq!(logged(0, "debug"), "error warn info debug");
    assert_eq!(logged(0, "viewtide::kafka=trace,"), "error warn info kafka");
    assert_eq!(logged(0, "warn, librdkafka=trace"), "error warn librdkafka");
    assert_eq!(logged(0, "off"), "error");
}

#[test]
fn verbose_flags_raise_a_bare_level_but_not_that_of_a_named_target() {
    assert_eq!(logged(1, "warn"), "error warn info debug");
    assert_eq!(logged(3, "librdkafka=off"), "error warn info debug kafka");
}

#[test]
fn no_directive_turns_on_a_librarys_lines() {
    for rust_log in ["trace", "hyper", "trace,hyper=trace", "hyper::client=trace", "=trace", "viewtide_lookalike"] {
        assert_eq!(logged(3, rust_log), "error warn info debug kafka librdkafka", "{rust_log}");
    }
}

#[test]
fn what_is_ignored_of_rust_log_is_named_and_changes_nothing() {
    for (rust_log, expected) in [
        ("viewtide=loud", "malformed"),
        ("debug,a=b=c", "malformed"),
        ("debgu", "`debgu` in RUST_LOG is ignored"),
        ("hyper=debug", "`hyper` in RUST_LOG is ignored"),
    ] {
        let warnings = filter(0, rust_log).warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(expected), "{warnings:?}");
        assert_eq!(logged(0, rust_log), "error warn info");
    }
    assert_eq!(filter(0, "warn,viewtide::sync=debug,librdkafka").warnings, [""; 0]);
}

#[test]
fn a_json_line_names_its_view_from_inside_nested_spans() {
    let mut lines = capture(&filter(0, ""), || {
        let _verify = error_span!("verify", view = "t").entered();
        let _sync = error_span!("sync", view = "t").entered();
        let _stage = info_span!("stage", name = "pull").entered();
        let _job = error_span!("job", view = "t", purpose = "pull").entered();
        let _commit = info_span!("commit").entered();
        info!(records = 2, "committed");
    });
    let timestamp = lines[0].as_object_mut().unwrap().remove("timestamp").unwrap();
    timestamp.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let expected = json!({
        "level": "INFO",
        "message": "committed",
        "records": 2,
        "span": { "view": "t", "name": "sync" },
        "spans": [
            { "name": "verify", "fields": { "view": "t" } },
            { "name": "sync", "fields": { "view": "t" } },
            { "name": "stage", "fields": { "name": "pull" } },
            { "name": "job", "fields": { "view": "t", "purpose": "pull" } },
            { "name": "commit", "fields": {} },
        ],
    });
    assert_eq!(lines, [expected]);
}

#[test]
fn a_line_names_its_view_when_only_its_own_module_is_logged() {
    let lines = capture(&filter(0, "off,viewtide::kafka=debug"), || {
        let _sync = error_span!("sync", view = "t").entered();
        debug!(target: "viewtide::kafka", "sent");
    });
    assert_eq!(lines[0]["span"]["view"], "t");
}
