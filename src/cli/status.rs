//! `viewtide status`.

use std::time::Duration;

use clap::Args;
use jiff::Timestamp;

use super::context::Context;
use super::exit::Exit;
use super::format::{Table, count, group_by_message};
use super::options::ViewSelection;
use super::reports::held;
use super::summary::{summary, urgency};
use crate::commands::status::{AgeLimits, StatusReport, ViewStatus, status};
use crate::model::{Result, Status, printable};

#[derive(Args)]
pub(super) struct StatusArgs {
    #[command(flatten)]
    views: ViewSelection,

    /// A view is overdue if its last success is older than this, and than the last scheduled time
    #[arg(long, value_name = "DURATION", default_value = "36h", value_parser = humantime::parse_duration)]
    max_age: Duration,

    /// The source has stopped if no view's watermark has moved for this long
    #[arg(long, value_name = "DURATION", default_value = "3d", value_parser = humantime::parse_duration)]
    max_idle: Duration,
}

pub(super) fn run(args: &StatusArgs, context: &Context) -> Result<Exit> {
    let config = context.load_config()?;
    let views = args.views.select(&config)?;
    let limits = AgeLimits { max_age: args.max_age, max_idle: args.max_idle };
    let report = status(&config, &views, limits);
    context.output.result(&report, || text(&report, context.output.verbose))?;
    let all_ok = report.views.iter().all(|view| view.status == Status::Ok);
    Ok(if all_ok { Exit::Done } else { Exit::Attention })
}

fn text(report: &StatusReport, verbose: bool) -> String {
    let mut views: Vec<_> = report.views.iter().collect();
    views.sort_by_key(|view| urgency(view.status));
    let mut table =
        Table::new(&["view", "status", "last success", "watermark", "moved", "verified"], &["keys", "held"]);
    let mut all_notes = Vec::new();
    for view in views {
        table.row(row(view, report.at));
        for note in notes(view, report.at) {
            all_notes.push((view.view.as_str(), note));
        }
    }
    let mut paragraphs = Vec::new();
    for (views, note) in group_by_message(all_notes, verbose) {
        paragraphs.push(format!("{views}: {note}"));
    }
    paragraphs.push(table.render());
    paragraphs.push(summary(report.views.iter().map(|view| (&view.view, view.status))));
    paragraphs.join("\n\n")
}

fn row(view: &ViewStatus, now: Timestamp) -> [String; 8] {
    let state = &view.state;
    let mut status = view.status.word().to_owned();
    if state.running.is_some() {
        status += ", running";
    } else if state.waiting_for_source {
        status += ", waiting";
    }
    let idle = if view.idle { ", idle" } else { "" };
    [
        view.view.clone(),
        status,
        or_dash(state.last_success_at.map(|time| ago(time, now))),
        or_dash(state.watermark.clone()),
        or_dash(state.watermark_moved_at.map(|time| ago(time, now) + idle)),
        or_dash(state.last_verify.as_ref().map(|verified| ago(verified.at, now))),
        or_dash(state.keys.map(count)),
        held(state.deletes_held, state.updates_held),
    ]
}

fn notes(view: &ViewStatus, now: Timestamp) -> Vec<String> {
    let state = &view.state;
    let mut notes = view.concerns.clone();
    if let Some(holder) = &state.running {
        notes.push(format!("a run is in progress: {}", printable(holder)));
    }
    if state.waiting_for_source {
        notes.push("the last run found `ready_when` not true".to_owned());
    }
    if let Some(failure) = &state.last_failure
        && state.current_failure().is_none()
    {
        let fact = failure.error.lines().next().unwrap_or_default();
        notes.push(format!("the last failure was {}, and a run has succeeded since: {fact}", ago(failure.at, now)));
    }
    notes
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".to_owned())
}

fn ago(time: Timestamp, now: Timestamp) -> String {
    // A time in the future, as after the clock was set back, counts as now.
    let age = Duration::try_from(now.duration_since(time)).unwrap_or_default();
    format!("{:#} ago", indicatif::HumanDuration(age))
}
