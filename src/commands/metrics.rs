//! Prometheus metrics. They are read from the state directory, so they survive a restart and include manual runs.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::services::state_of;
use super::totals::Totals;
use super::turns::concurrently;
use super::view_state::{Failure, ViewState, is_in_future};
use crate::config::Config;
use crate::model::{Error, Result, Status, View};
use crate::state::StateDir;

type Labels = Vec<(&'static str, String)>;

struct GaugeDefinition {
    name: &'static str,
    help: &'static str,
    /// Returns `None` for a view that has no value yet, whose series is then left out.
    value: fn(&ViewMetrics) -> Option<i64>,
}

const GAUGES: [GaugeDefinition; 13] = [
    GaugeDefinition {
        name: "last_success_timestamp_seconds",
        help: "When a run last finished; 0 if none has",
        value: |view| Some(view.state.last_success_at.map_or(0, Timestamp::as_second)),
    },
    GaugeDefinition {
        name: "last_run_failed",
        help: "1 if the last run failed",
        value: |view| Some(view.state.current_failure().is_some().into()),
    },
    GaugeDefinition {
        name: "last_run_duration_seconds",
        help: "How long the last run took, rounded up",
        value: |view| (view.state.recent_runs.first()?.duration.as_secs() + 1).try_into().ok(),
    },
    GaugeDefinition {
        name: "due_timestamp_seconds",
        help: "The first scheduled time after the last success",
        value: |view| view.due_at.map(Timestamp::as_second),
    },
    GaugeDefinition {
        name: "stalled_seconds",
        help: "How long the run that is under way has not advanced; 0 without one",
        value: |view| view.stalled_for.as_secs().try_into().ok(),
    },
    GaugeDefinition {
        name: "waiting_for_source",
        help: "1 if the last run found ready_when not true",
        value: |view| Some(view.state.waiting_for_source.into()),
    },
    GaugeDefinition {
        name: "watermark_moved_timestamp_seconds",
        help: "When a run last moved the watermark",
        value: |view| view.state.watermark_moved_at.map(Timestamp::as_second),
    },
    GaugeDefinition { name: "keys", help: "Live keys on the topic", value: |view| view.state.keys?.try_into().ok() },
    GaugeDefinition {
        name: "deletes_held",
        help: "Vanished keys whose tombstones wait for approval",
        value: |view| view.state.deletes_held.try_into().ok(),
    },
    GaugeDefinition {
        name: "updates_held",
        help: "Updates that exceed max_update_percent and wait for approval",
        value: |view| view.state.updates_held.try_into().ok(),
    },
    GaugeDefinition {
        name: "rows_skipped",
        help: "Rows that the last finished run could not send",
        value: |view| view.state.skipped.try_into().ok(),
    },
    GaugeDefinition {
        name: "last_verify_timestamp_seconds",
        help: "When verify last finished",
        value: |view| {
            let at = view.state.last_verify.as_ref()?.at;
            if is_in_future(at, Timestamp::now()) { None } else { Some(at.as_second()) }
        },
    },
    GaugeDefinition {
        name: "drifted_keys",
        help: "Keys that the last verify left drifted",
        value: |view| view.state.last_verify.as_ref()?.drifted.try_into().ok(),
    },
];

/// Everything that one view's metrics are computed from.
pub(super) struct ViewMetrics {
    labels: Labels,
    state: ViewState,
    totals: Totals,
    /// The first scheduled time after the last success.
    due_at: Option<Timestamp>,
    /// How long the view's run in this process has not advanced.
    pub stalled_for: Duration,
}

impl ViewMetrics {
    pub(super) fn new(config: &Config, view: &View, state: ViewState, totals: Totals) -> Self {
        let mut due_at = None;
        if let Some(schedule) = &config.timings.of(view).schedule
            && let Some(last_success_at) = state.last_success_at
        {
            due_at = schedule.next_after(last_success_at);
        }
        let labels = vec![("view", view.name.clone()), ("topic", view.topic.name.clone())];
        Self { labels, state, totals, due_at, stalled_for: Duration::ZERO }
    }

    fn labels_with(&self, name: &'static str, value: &str) -> Labels {
        let mut labels = self.labels.clone();
        labels.push((name, value.to_owned()));
        labels
    }
}

/// Reads a view's state, and brings its stored totals up to date.
pub(super) fn read(dir: &StateDir) -> (ViewState, Totals) {
    let mut totals = Totals::default();
    let state = ViewState::read_with(dir, |overview| totals = Totals::update(dir, overview));
    (state, totals)
}

/// The metrics in Prometheus's text format.
pub(super) fn render(views: &[ViewMetrics], is_config_valid: bool) -> Result<String> {
    let mut registry = Registry::with_prefix("viewtide");
    let config_valid = ConstGauge::new(i64::from(is_config_valid));
    registry.register("config_valid", "0 while the config file is invalid, and serve runs nothing", config_valid);
    register_gauges(&mut registry, views);
    register_counters(&mut registry, views);
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).map_err(Error::unavailable)?;
    Ok(text)
}

fn register_gauges(registry: &mut Registry, views: &[ViewMetrics]) {
    for gauge in GAUGES {
        let family = Family::<Labels, Gauge>::default();
        for view in views {
            if let Some(value) = (gauge.value)(view) {
                family.get_or_create(&view.labels).set(value);
            }
        }
        registry.register(gauge.name, gauge.help, family);
    }
}

/// Every series is exported even while it is zero. Otherwise PromQL's `increase` would miss its first increment.
fn register_counters(registry: &mut Registry, views: &[ViewMetrics]) {
    let runs = Family::<Labels, Counter>::default();
    let rows = Family::<Labels, Counter>::default();
    let billed_bytes = Family::<Labels, Counter>::default();
    for view in views {
        for status in [Status::Ok, Status::Attention, Status::Failed] {
            let total = view.totals.runs.get(status.word()).copied().unwrap_or(0);
            runs.get_or_create(&view.labels_with("status", status.word())).inc_by(total);
        }
        for outcome in Totals::OUTCOMES {
            let total = view.totals.rows.get(outcome).copied().unwrap_or(0);
            rows.get_or_create(&view.labels_with("outcome", outcome)).inc_by(total);
        }
        billed_bytes.get_or_create(&view.labels).inc_by(view.totals.bytes_billed);
    }
    registry.register("runs", "Runs, by how they ended", runs);
    registry.register("rows", "Rows, by what a run did with them", rows);
    registry.register("billed_bytes", "Bytes that BigQuery billed for runs", billed_bytes);
}

/// `failed` names the views that this process has just seen fail. With a broken disk, the ledger does not show them.
pub(crate) fn write_file(path: &Path, config: &Config, views: &[&View], failed: &[String]) -> Result<()> {
    let metrics = concurrently(views, |view| {
        let (mut state, totals) = read(&state_of(config, view));
        if failed.contains(&view.name) {
            // The metrics show only that there is a failure.
            state.add_failure(Failure { at: Timestamp::now(), error: String::new(), summary: None });
        }
        ViewMetrics::new(config, view, state, totals)
    });
    let text = render(&metrics, true)?;
    replace_file(path, &text).map_err(|cause| {
        Error::unavailable(format!("cannot write the metrics to {}", path.display()))
            .detail(cause)
            .remedy("give --metrics-file a file in a folder that exists and is writable")
    })
}

/// Replaces the file atomically, so that a collector never reads half of it.
fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    // Only its owner can read a temporary file, and the collector runs as another user.
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.persist(&path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn names_in(text: &str) -> BTreeSet<String> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.filter_map(|word| word.strip_prefix("viewtide_")).map(str::to_owned).collect()
    }

    #[test]
    fn the_manual_lists_every_metric_and_the_alerts_use_no_other() {
        let dir = tempfile::tempdir().unwrap();
        let text = "bigquery = { project = 'p', dataset = 'd' }\n[views.v_findings]";
        let config = Config::parse(text, &dir.path().join("viewtide.toml"), &|_| None).unwrap();
        let view = ViewMetrics::new(&config, &config.views[0], ViewState::default(), Totals::default());
        let mut names = names_in(&render(&[view], true).unwrap());
        names.extend(GAUGES.map(|gauge| gauge.name.to_owned()));
        let page = include_str!("../../docs/monitoring.md");
        let table =
            page.lines().skip_while(|line| !line.starts_with("| Metric |")).map_while(|row| row.split('|').nth(1));
        assert_eq!(names, table.flat_map(names_in).collect(), "the table of metrics");
        assert_eq!(names, names_in(page), "the whole page");
        assert!(names_in(include_str!("../../deploy/alerts.yaml")).is_subset(&names));
    }
}
