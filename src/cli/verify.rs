//! `viewtide verify`.

use clap::Args;

use super::context::Context;
use super::exit::Exit;
use super::format::{Table, bytes, count};
use super::options::ViewSelection;
use super::summary::{summary, urgency};
use crate::commands::Services;
use crate::commands::verify::{Findings, Verdict, verify};
use crate::model::{Options, Result, Status, printable};

#[derive(Args)]
pub(super) struct VerifyArgs {
    #[command(flatten)]
    views: ViewSelection,

    /// Sync, sending or deleting each drifted key too, and then compare again
    #[arg(long)]
    repair: bool,

    /// Send the repairs even if there are more than `max_update_percent` allows
    #[arg(long, requires = "repair")]
    allow_updates: bool,
}

pub(super) fn run(args: &VerifyArgs, context: &Context) -> Result<Exit> {
    let config = context.load_config()?;
    let services = Services::new(&config, context.stop.clone());
    let views = args.views.select(&config)?;
    let repair = args.repair.then(|| Options { allow_updates: args.allow_updates, ..Options::default() });
    let report = verify(&services, &views, repair.as_ref(), &context.progress)?;
    context.output.view_errors(report.views.iter().map(|view| (&view.view, &view.error)));
    context.output.result(&report, || text(&report.views, context.output.verbose))?;
    Ok(Exit::worst_of(report.views.iter().map(|view| view.status)))
}

/// A paragraph for each view that has something to show, and then a table of all views.
fn text(verdicts: &[Verdict], verbose: bool) -> String {
    let mut sorted: Vec<_> = verdicts.iter().collect();
    sorted.sort_by_key(|verdict| urgency(verdict.status));
    let mut paragraphs = Vec::new();
    for verdict in &sorted {
        let lines: Vec<_> = details(verdict).iter().map(|line| printable(line)).collect();
        let is_uneventful = verdict.status == Status::Ok && verdict.warnings.is_empty() && verdict.repairs.is_empty();
        if !lines.is_empty() && (verbose || !is_uneventful) {
            paragraphs.push(format!("{}:\n  {}", printable(&verdict.view), lines.join("\n  ")));
        }
    }
    paragraphs.push(table(&sorted));
    paragraphs.push(summary(verdicts.iter().map(|verdict| (&verdict.view, verdict.status))));
    paragraphs.join("\n\n")
}

fn table(verdicts: &[&Verdict]) -> String {
    let mut table =
        Table::new(&["view", "status"], &["rows", "matching", "pending", "missing", "extra", "different", "billed"]);
    for verdict in verdicts {
        table.row([verdict.view.clone(), verdict.status.word().to_owned()].into_iter().chain(sums(&[verdict])));
    }
    if verdicts.len() > 1 {
        table.row(["total".to_owned(), String::new()].into_iter().chain(sums(verdicts)));
    }
    table.render()
}

fn sums(verdicts: &[&Verdict]) -> [String; 7] {
    let compared: Vec<_> = verdicts.iter().filter_map(|verdict| verdict.findings.as_ref()).collect();
    let sum = |field: fn(&Findings) -> u64| {
        if compared.is_empty() {
            return "-".to_owned();
        }
        count(compared.iter().map(|findings| field(findings)).sum())
    };
    [
        sum(|findings| findings.rows),
        sum(|findings| findings.matching),
        sum(|findings| findings.pending.created + findings.pending.updated + findings.pending.deleted),
        sum(|findings| findings.missing.count),
        sum(|findings| findings.extra.count),
        sum(|findings| findings.different.count),
        bytes(verdicts.iter().map(|verdict| verdict.bytes_billed).sum()),
    ]
}

fn details(verdict: &Verdict) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(findings) = &verdict.findings {
        lines.extend(describe_findings(findings));
    }
    lines.extend(verdict.warnings.iter().cloned());
    for repair in &verdict.repairs {
        lines.push(format!(
            "the repair sent {} created, {} updated and {} deleted",
            count(repair.created),
            count(repair.updated),
            count(repair.deleted),
        ));
    }
    if let Some(last_repair) = verdict.repairs.last() {
        lines.extend(last_repair.warnings.iter().cloned());
    }
    if verdict.error.is_none() {
        lines.extend(conclusion(verdict));
    }
    lines
}

fn conclusion(verdict: &Verdict) -> Option<String> {
    let drifted = verdict.drifted.unwrap_or_default();
    let was_repaired = !verdict.repairs.is_empty();
    if was_repaired && drifted == 0 {
        Some("no drift is left".to_owned())
    } else if was_repaired {
        Some(format!("{} key(s) are still drifted; run verify again to list them", count(drifted)))
    } else if drifted > 0 {
        Some(format!("to mend the drift, run `viewtide verify {} --repair`", verdict.view))
    } else {
        None
    }
}

fn describe_findings(findings: &Findings) -> Vec<String> {
    let mut lines = Vec::new();
    for (kind, drift) in findings.kinds() {
        if drift.count == 0 {
            continue;
        }
        let lead_in = if drift.count > drift.examples.len() as u64 { ", such as" } else { ":" };
        lines.push(format!("{} {kind}{lead_in}", count(drift.count)));
        lines.extend(drift.examples.iter().map(|example| format!("  {example}")));
    }
    if !findings.columns.is_empty() {
        let columns: Vec<_> =
            findings.columns.iter().map(|(name, keys)| format!("{name} ({})", count(*keys))).collect();
        lines.push(format!("columns that differ: {}", columns.join(", ")));
    }
    let expected_differences = [
        ("changes that wait for a sync that works", findings.blocked),
        ("held deletes", findings.deletes_held),
        ("rows that cannot be sent", findings.skipped),
        ("keys that have left the view and stay, as `deletes` is false", findings.retained),
    ];
    for (label, keys) in expected_differences {
        if keys > 0 {
            lines.push(format!("{label}: {}", count(keys)));
        }
    }
    lines
}
