//! `viewtide check`.

use clap::Args;

use super::context::Context;
use super::exit::Exit;
use super::format::{list, pluralize};
use super::options::ViewSelection;
use crate::commands::Services;
use crate::commands::check::{CheckReport, Finding, check};
use crate::model::{Result, name_list, printable};

#[derive(Args)]
pub(super) struct CheckArgs {
    #[command(flatten)]
    views: ViewSelection,
}

pub(super) fn run(args: &CheckArgs, context: &Context) -> Result<Exit> {
    let config = context.load_config()?;
    let services = Services::new(&config, context.stop.clone());
    let views = args.views.select(&config)?;
    let report = check(&services, &views, &context.progress)?;
    context.output.result(&report, || text(&report, views.len(), context.output.verbose))?;
    Ok(if report.problems.is_empty() { Exit::Done } else { Exit::Failed })
}

fn text(report: &CheckReport, views: usize, verbose: bool) -> String {
    let mut paragraphs = Vec::new();
    for finding in &report.problems {
        paragraphs.push(paragraph("problem", finding, verbose));
    }
    for finding in &report.advice {
        paragraphs.push(paragraph("advice", finding, verbose));
    }
    if !report.unconfigured.is_empty() {
        let names = printable(&name_list(&report.unconfigured));
        paragraphs.push(format!("note: no view has these as its source: {names}\n  `viewtide add VIEW...` adds them"));
    }
    if verbose && !report.passed.is_empty() {
        let lines: Vec<_> = report.passed.iter().map(|text| format!("ok: {}", printable(text))).collect();
        paragraphs.push(lines.join("\n"));
    }
    paragraphs.push(summary(report, views, verbose));
    paragraphs.join("\n\n")
}

fn summary(report: &CheckReport, views: usize, verbose: bool) -> String {
    let mut line = format!("{}: {} passed", pluralize(views, "view"), pluralize(report.passed.len(), "check"));
    if !verbose && !report.passed.is_empty() {
        line += " (-v lists them)";
    }
    if !report.advice.is_empty() {
        line += &format!(", with {} of advice", pluralize(report.advice.len(), "piece"));
    }
    if report.problems.is_empty() {
        return format!("{line}. No problems.");
    }
    format!("{line}. {}, which `sync` would meet too.", pluralize(report.problems.len(), "problem"))
}

fn paragraph(label: &str, finding: &Finding, verbose: bool) -> String {
    let mut heading = format!("{label}: ");
    if !finding.views.is_empty() {
        let views: Vec<_> = finding.views.iter().map(String::as_str).collect();
        heading += &format!("{}: ", list(&views, verbose));
    }
    let mut lines = vec![heading + &finding.message];
    lines.extend(finding.detail.clone());
    lines.extend(finding.remedy.clone());
    lines.join("\n  ")
}
