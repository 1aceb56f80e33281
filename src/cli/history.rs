//! `viewtide history`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZero;

use clap::Args;

use super::context::Context;
use super::exit::Exit;
use super::format::{Table, bytes, count, known_bytes};
use super::options::ViewSelection;
use super::reports::held;
use crate::commands::history::history;
use crate::model::{LedgerEntry, Result, printable};

#[derive(Args)]
pub(super) struct HistoryArgs {
    #[command(flatten)]
    views: ViewSelection,

    /// How many runs of each view; the ledger keeps the newest 100
    #[arg(long, short = 'n', value_name = "N", default_value = "10")]
    limit: NonZero<usize>,

    /// Only the run with this id, as in a record's `viewtide.run` header, or with an id that starts so
    #[arg(long, value_name = "ID")]
    run: Option<String>,

    /// Also show each run's id, range, stages, offsets, jobs and SQL
    #[arg(long)]
    details: bool,
}

pub(super) fn run(args: &HistoryArgs, context: &Context) -> Result<Exit> {
    let config = context.load_config()?;
    let views = args.views.select(&config)?;
    let history = history(&config, &views, args.limit.get(), args.run.as_deref())?;
    context.output.result(&history, || {
        if history.runs.is_empty() {
            return format!("no such run is recorded in {}", config.state_dir.display());
        }
        text(&history.runs, args.details)
    })?;
    Ok(Exit::Done)
}

/// A table of the runs, followed by a paragraph for each run that has more to show.
fn text(runs: &[LedgerEntry], with_details: bool) -> String {
    let mut text = table(runs);
    for entry in runs {
        let mut lines = if with_details { details(entry) } else { Vec::new() };
        for warning in &entry.report.warnings {
            lines.push(format!("warning: {warning}"));
        }
        if let Some(error) = &entry.report.error {
            lines.push(format!("error: {error}"));
        }
        if !lines.is_empty() {
            let indented = lines.join("\n").replace('\n', "\n  ");
            text += &format!("\n\n{:.0} {}:\n  {indented}", entry.started_at, printable(&entry.report.view));
        }
    }
    text
}

fn table(runs: &[LedgerEntry]) -> String {
    let mut table = Table::new(
        &["started", "view", "status", "watermark"],
        &["took", "pulled", "created", "updated", "deleted", "held", "skipped", "billed"],
    );
    for entry in runs {
        let report = &entry.report;
        let duration = entry.finished_at.duration_since(entry.started_at);
        table.row([
            format!("{:.0}", entry.started_at),
            report.view.clone(),
            report.status.word().to_owned(),
            report.watermark.as_deref().unwrap_or("-").to_owned(),
            format!("{:.1} s", duration.as_secs_f64()),
            count(report.pulled),
            count(report.created),
            count(report.updated),
            count(report.deleted),
            held(report.deletes_held, report.updates_held),
            count(report.skipped),
            bytes(report.bytes_billed),
        ]);
    }
    table.render()
}

fn details(entry: &LedgerEntry) -> Vec<String> {
    let range = match &entry.pulled_from {
        Some(cursor) => format!("from {cursor}"),
        None => "every row".to_owned(),
    };
    let census = if entry.report.censused { count(entry.census) } else { "not taken".to_owned() };
    let mut lines = vec![
        format!("run: {}", entry.run),
        format!("range: {range}"),
        format!(
            "rows: replayed {}, census {census}, stragglers {}, pulled {}, unchanged {}",
            count(entry.replayed),
            count(entry.stragglers),
            count(entry.report.pulled),
            count(entry.report.unchanged),
        ),
        format!("stages in ms: {}", pairs(&entry.stage_ms)),
        format!("last offset by partition: {}", pairs(&entry.offsets)),
        format!("schema ids: key {}, value {}", schema_id(entry.key_schema_id), schema_id(entry.value_schema_id)),
    ];
    if !entry.changes_offsets.is_empty() {
        lines.push(format!("last offset of the changes topic by partition: {}", pairs(&entry.changes_offsets)));
    }
    for job in &entry.jobs {
        let id = job.id.as_deref().unwrap_or("not started");
        let estimated = known_bytes(job.bytes_estimated, job.bytes_unknown);
        let billed = known_bytes(job.bytes_billed, job.bytes_unknown);
        lines.push(format!("{} job {id}: estimated {estimated}, billed {billed}", job.purpose));
        lines.extend(job.sql.lines().map(|line| format!("  {line}")));
    }
    lines
}

fn schema_id(id: Option<u32>) -> String {
    match id {
        Some(id) => id.to_string(),
        None => "none".to_owned(),
    }
}

fn pairs(map: &BTreeMap<String, impl Display>) -> String {
    if map.is_empty() {
        return "none".to_owned();
    }
    let pairs: Vec<_> = map.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    pairs.join(", ")
}
