//! One view on the page.

use std::time::Duration;

use bytesize::ByteSize;
use indicatif::{HumanCount, HumanDuration};
use jiff::Timestamp;
use serde::Serialize;

use super::advice::{Advice, advice_for};
use super::chart::{Bar, bars};
use crate::commands::status::{Concern, ViewStatus};
use crate::commands::turns::Activity;
use crate::model::Status;

/// A run that has not advanced for this long is pointed out.
const LONG_STALL: Duration = Duration::from_secs(300);

/// In the order of the page.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Health {
    Failed,
    Held,
    Attention,
    NeverRun,
    Running,
    Waiting,
    Ok,
}

#[derive(Serialize)]
pub(super) struct Row {
    view: String,
    topic: String,
    pub health: Health,
    label: &'static str,
    /// The last run succeeded, and not too long ago.
    pub is_fresh: bool,
    /// What the run that is under way is doing.
    pub activity: Option<String>,
    last_success: Option<Moment>,
    next_run: Option<Moment>,
    keys: Option<String>,
    last_run: Option<LastRun>,
    bars: Vec<Bar>,
    advice: Vec<Advice>,
}

#[derive(Serialize)]
struct Moment {
    exact: String,
    relative: String,
}

#[derive(Serialize)]
struct LastRun {
    changes: String,
    billed: String,
}

impl Row {
    pub(super) fn new(
        view: &ViewStatus,
        next_run_at: Option<Timestamp>,
        activity: Option<&Activity>,
        now: Timestamp,
    ) -> Self {
        let state = &view.state;
        let mut doing = activity.map(describe);
        if doing.is_none() && state.running.is_some() {
            doing = Some("running".to_owned());
        }
        let health = health(view, doing.is_some());
        let is_stale = view
            .reasons
            .iter()
            .any(|reason| matches!(reason, Concern::Failed(_) | Concern::Overdue(_) | Concern::SuccessInFuture(_)));
        let last_run = state.recent_runs.first().map(|run| LastRun {
            changes: changes(run.created, run.updated, run.deleted),
            billed: ByteSize(run.bytes_billed).to_string(),
        });
        Self {
            view: view.view.clone(),
            topic: view.topic.clone(),
            health,
            label: health.label(),
            is_fresh: state.last_success_at.is_some() && !is_stale && !state.waiting_for_source,
            activity: doing,
            last_success: state.last_success_at.map(|time| Moment::past(time, now)),
            next_run: next_run_at.map(|time| Moment::coming(time, now)),
            keys: state.keys.map(|keys| HumanCount(keys).to_string()),
            last_run,
            bars: bars(&state.recent_runs),
            advice: view.reasons.iter().filter_map(|reason| advice_for(&view.view, reason)).collect(),
        }
    }
}

impl Health {
    fn label(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Held => "held",
            Self::Attention => "attention",
            Self::NeverRun => "never run",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Ok => "ok",
        }
    }
}

fn health(view: &ViewStatus, is_running: bool) -> Health {
    let has_never_run = matches!(view.reasons[..], [Concern::NeverRun]);
    if view.status == Status::Failed {
        Health::Failed
    } else if view.state.deletes_held > 0 || view.state.updates_held > 0 {
        Health::Held
    } else if view.status == Status::Attention && !has_never_run {
        Health::Attention
    } else if is_running {
        Health::Running
    } else if view.state.waiting_for_source {
        Health::Waiting
    } else if has_never_run {
        Health::NeverRun
    } else {
        Health::Ok
    }
}

fn describe(activity: &Activity) -> String {
    let stage = activity.stage.map_or("starting", |stage| stage.name());
    let stalled_for = activity.advanced_at.elapsed();
    if stalled_for >= LONG_STALL {
        return format!("running: {stage}, no progress for {:#}", HumanDuration(stalled_for));
    }
    format!("running: {stage}, {:#}", HumanDuration(activity.started_at.elapsed()))
}

fn changes(created: u64, updated: u64, deleted: u64) -> String {
    let mut parts = Vec::new();
    for (count, word) in [(created, "new"), (updated, "updated"), (deleted, "deleted")] {
        if count > 0 {
            parts.push(format!("{} {word}", HumanCount(count)));
        }
    }
    if parts.is_empty() { "nothing sent".to_owned() } else { parts.join(", ") }
}

impl Moment {
    fn past(time: Timestamp, now: Timestamp) -> Self {
        let age = now.duration_since(time).try_into().unwrap_or_default();
        Self { exact: format!("{time:.0}"), relative: format!("{} ago", HumanDuration(age)) }
    }

    fn coming(time: Timestamp, now: Timestamp) -> Self {
        let relative = match Duration::try_from(time.duration_since(now)) {
            Ok(wait) => format!("in {}", HumanDuration(wait)),
            Err(_) => "due now".to_owned(),
        };
        Self { exact: format!("{time:.0}"), relative }
    }
}
