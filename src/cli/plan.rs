//! `viewtide plan`.

use clap::Args;

use super::context::Context;
use super::exit::Exit;
use super::format::{group_by_message, known_bytes, pluralize, short_list};
use super::options::{RunFlags, ViewSelection};
use super::summary::summary;
use super::{costs, reports};
use crate::commands::Services;
use crate::commands::plan::{Plan, ViewPlan, plan};
use crate::model::{Report, Result};

#[derive(Args)]
pub(super) struct PlanArgs {
    #[command(flatten)]
    views: ViewSelection,

    /// Also count what would be sent; this runs the queries, and BigQuery bills them
    #[arg(long)]
    pub diff: bool,

    /// Also show the next run's SQL
    #[arg(long)]
    sql: bool,

    #[command(flatten)]
    flags: RunFlags,
}

pub(super) fn run(args: &PlanArgs, context: &Context) -> Result<Exit> {
    let config = context.load_config()?;
    let services = Services::new(&config, context.stop.clone());
    let views = args.views.select(&config)?;
    let plan = plan(&services, &views, &args.flags.options(), args.diff, &context.progress)?;
    context.output.view_errors(plan.views.iter().map(|view| (&view.view, &view.error)));
    context.output.run_warnings(&diffs(&plan));
    context.output.result(&plan, || text(&plan, args.sql, context.output.verbose))?;
    Ok(Exit::worst_of(plan.views.iter().map(|view| view.status)))
}

fn diffs(plan: &Plan) -> Vec<&Report> {
    plan.views.iter().filter_map(|view| view.diff.as_ref()).collect()
}

fn text(plan: &Plan, shows_sql: bool, verbose: bool) -> String {
    let mut paragraphs = vec![notes(plan, verbose).join("\n")];
    if shows_sql {
        paragraphs.extend(plan.views.iter().map(sql_script));
    }
    let diffs = diffs(plan);
    if !diffs.is_empty() {
        paragraphs.push(format!("{}\nThis is what a run would send now. Nothing was sent.", reports::table(&diffs)));
    }
    paragraphs.extend(new_topics(plan, verbose));
    paragraphs.push(costs::next_run_table(plan, verbose));
    if let Some(day) = &plan.day {
        paragraphs.push(costs::day_table(plan, day, verbose));
    }
    let mut last_lines = costs::conclusions(plan);
    last_lines.push(summary(plan.views.iter().map(|view| (&view.view, view.status))));
    paragraphs.push(last_lines.join("\n"));

    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.join("\n\n")
}

/// Those on the whole plan come first, since a missing service or a passed budget puts all the rest in doubt.
fn notes(plan: &Plan, verbose: bool) -> Vec<String> {
    let mut lines: Vec<_> = plan.notes.iter().map(|note| format!("note: {note}")).collect();
    let mut by_view = Vec::new();
    for view in &plan.views {
        by_view.extend(view.notes.iter().map(|note| (view.view.as_str(), note.clone())));
        if let Some(day) = &view.day
            && let Some(assumption) = day.assumption
        {
            by_view.push((view.view.as_str(), assumption.to_owned()));
        }
    }
    for (views, note) in group_by_message(by_view, verbose) {
        lines.push(format!("note: {views}: {note}"));
    }
    lines
}

fn new_topics(plan: &Plan, verbose: bool) -> Option<String> {
    let topics: Vec<_> = plan.topics_to_create.as_ref()?.iter().map(String::as_str).collect();
    if topics.is_empty() {
        None
    } else if verbose {
        Some(format!("Topics to create:\n  {}", topics.join("\n  ")))
    } else {
        Some(format!("{} to create: {}", pluralize(topics.len(), "topic"), short_list(&topics)))
    }
}

/// The view's queries, as a script that can be pasted into BigQuery's console.
fn sql_script(view: &ViewPlan) -> String {
    let mut lines = Vec::new();
    for query in &view.queries {
        lines.push(format!(
            "-- {}: {}, {}",
            view.view,
            query.purpose,
            known_bytes(query.forecast.bytes, query.forecast.bytes_unknown)
        ));
        lines.push(format!("{};", query.sql));
    }
    lines.join("\n")
}
