//! One run of one view, which ends in a report whatever happens: an error, its timeout or a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::Timestamp;
use tracing::{error_span, info, warn};

use super::host::{Progress, ViewHost};
use super::large_results;
use super::notes::show_running;
use super::readiness::ReadinessHost;
use super::services::{Services, state_of};
use crate::model::{Error, ErrorKind, LedgerEntry, Options, Registry, Report, Result, Source, View, printable};
use crate::state::Store;
use crate::sync::{self, Context, Tuning};

pub(super) fn sync_view(
    services: &Services<'_>,
    view: &View,
    options: &Options,
    tuning: Tuning,
    progress: &dyn Progress,
) -> Report {
    // The span has the highest level, so that a warning names its view under any log filter.
    let _span = error_span!("sync", view = %printable(&view.name)).entered();
    let report = try_sync_view(services, view, options, tuning, progress);
    let report = report.unwrap_or_else(|error| Report::new(view).failed(&error));
    if let Some(error) = &report.error {
        info!(cause = %error.replace("\n  ", "; "), "failed");
    } else {
        let Report { pulled, created, updated, unchanged, deleted, watermark, .. } = &report;
        info!(pulled, created, updated, unchanged, deleted, watermark, "finished");
    }
    report
}

/// Fails if the run cannot start, in which case the ledger has no entry for it.
fn try_sync_view(
    services: &Services<'_>,
    view: &View,
    options: &Options,
    tuning: Tuning,
    progress: &dyn Progress,
) -> Result<Report> {
    let services = &services.within_timeout_of(view)?;
    let host = ViewHost { view: &view.name, stop: &services.stop, progress };
    let host = ReadinessHost { host, services, view };
    let started_at = Timestamp::now();
    let holder = format!("process {}, run {}, since {started_at:.0}", std::process::id(), services.run);
    let store = state_of(services.config, view).lock(&holder)?;
    let _running = show_running(store.dir(), &holder);
    let source = services.source(view)?;
    let registry = services.registry_for(view)?.map(|registry| registry as &dyn Registry);
    let kafka = services.kafka()?;
    let cx =
        Context { run: &services.run, view, options, tuning, source: &source, registry, store: &store, host: &host };

    // A panic leaves the topic and the state as a crash would, and the next run recovers from it in the same way.
    let outcome = catch_unwind(AssertUnwindSafe(|| sync::run(&cx, &mut kafka.topic_with_changes(view))));
    if services.config.bigquery.scratch_dataset.is_some() {
        large_results::remember(&state_of(services.config, view), &source.inner);
    }
    let Ok(entry) = outcome else {
        let jobs = source.jobs();
        let report = Report { bytes_billed: jobs.iter().map(|job| job.bytes_billed).sum(), ..Report::new(view) };
        let run = services.run.clone();
        let entry = LedgerEntry { run, started_at, finished_at: Timestamp::now(), report, jobs, ..Default::default() };
        return Ok(record_failure(&store, entry, &panicked()));
    };
    // To the run itself, its timeout looks like any other request to stop.
    let was_stopped = entry.report.cause.as_ref().is_some_and(|cause| cause.kind == ErrorKind::Interrupted);
    if was_stopped && let Some(timeout) = services.timeout_error() {
        return Ok(record_failure(&store, entry, &timeout));
    }
    Ok(entry.report)
}

fn record_failure(store: &Store, mut entry: LedgerEntry, error: &Error) -> Report {
    entry.report = entry.report.failed(error);
    if let Err(error) = store.record(&entry) {
        warn!("the ledger lacks this run's error: {}", error.fact());
    }
    entry.report
}

/// The panic's own message is left out, because it may quote a row.
fn panicked() -> Error {
    Error::refused("the run ended in a panic, which is a bug in viewtide")
        .remedy("nothing is lost; please report it, with the panic's message from the standard error")
}
