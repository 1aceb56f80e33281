//! `viewtide sync`.

use std::path::PathBuf;

use clap::Args;

use super::context::Context;
use super::exit::Exit;
use super::options::{RunFlags, ViewSelection};
use super::output::Output;
use super::reports;
use super::summary::summary;
use crate::commands::{Services, failed_views, metrics, sync_views};
use crate::model::{Result, RunReport};

#[derive(Args)]
pub(super) struct SyncArgs {
    #[command(flatten)]
    views: ViewSelection,

    #[command(flatten)]
    flags: RunFlags,

    /// Do not ask `ready_when`
    #[arg(long)]
    ignore_ready: bool,

    /// Write Prometheus metrics to this file when the run ends, however it ends
    #[arg(long, value_name = "FILE")]
    metrics_file: Option<PathBuf>,
}

pub(super) fn run(args: &SyncArgs, context: &Context) -> Result<Exit> {
    let config = context.load_config()?;
    let mut services = Services::new(&config, context.stop.clone());
    services.ignores_ready = args.ignore_ready;
    let views = args.views.select(&config)?;
    let outcome = sync_views(&services, &views, &args.flags.options(), &context.progress);

    // The metrics are written before the outcome is looked at, because a failed run must show in them too.
    let mut metrics_exit = Exit::Done;
    if let Some(path) = &args.metrics_file
        && let Err(error) = metrics::write_file(path, &config, &views, &failed_views(&views, &outcome))
    {
        context.output.error(&error.to_string());
        metrics_exit = Exit::Attention;
    }

    let report = outcome?;
    context.output.view_errors(report.views.iter().map(|view| (&view.view, &view.error)));
    context.output.run_warnings(&Vec::from_iter(&report.views));
    context.output.result(&report, || text(&report))?;
    let views_exit = Exit::worst_of(report.views.iter().map(|view| view.status));
    Ok(views_exit.max(metrics_exit))
}

/// For `serve`, whose log has shown the warnings already.
pub(super) fn print_report(report: &RunReport, output: &Output) -> Result<()> {
    output.view_errors(report.views.iter().map(|view| (&view.view, &view.error)));
    output.result(report, || text(report))
}

fn text(report: &RunReport) -> String {
    let table = reports::table(&Vec::from_iter(&report.views));
    let summary = summary(report.views.iter().map(|view| (&view.view, view.status)));
    format!("{table}\n\n{summary}")
}
