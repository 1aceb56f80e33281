//! The blocking client that the rest of the program uses, and its queries with small results.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::budget::Spending;
use super::job::{FinishedJob, QueryExecution};
use super::pages::{FIRST_PAGE_ROWS, PageReader};
use super::resources::RunResources;
use super::rest_value::RestValue;
use super::{auth, scalar};
use crate::model::{BigQuerySettings, Column, ColumnType, CursorKind, Error, Result};

/// The most rows that [`BigQuery::select`] holds in memory.
const MAX_SELECTED_ROWS: u64 = 100_000;
/// How long [`BigQuery::finish`] waits, so that a job is still cancelled if BigQuery is briefly down.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(60);
/// How long it waits once the run has been asked to stop.
const HURRIED_CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);

/// One run's access to BigQuery. Every method blocks, so none may be called from async code.
#[derive(Clone)]
pub(crate) struct BigQuery {
    pub(super) resources: Arc<RunResources>,
    runtime: Handle,
    /// Cancelled when the run is asked to stop.
    pub(super) stop: CancellationToken,
    /// BigQuery stops a job by itself after this long, even if this process has died.
    pub(super) job_timeout: Option<Duration>,
    /// One task for each query and each read. A query's task outlives its result, because it cleans up afterwards.
    tasks: Arc<Mutex<Vec<JoinHandle<()>>>>,
}

/// A result that is read into memory whole. `rows` is empty if `total_rows` is over the caller's limit.
struct SmallResult {
    columns: Vec<Column>,
    total_rows: u64,
    rows: Vec<RestValue>,
}

impl BigQuery {
    /// Sets up the clients without using the network. `runtime` must have worker threads.
    pub(crate) fn connect(
        settings: &BigQuerySettings,
        run_id: &str,
        spending: &Spending,
        runtime: Handle,
        stop: CancellationToken,
    ) -> Result<Self> {
        auth::install_crypto();
        let _runtime_guard = runtime.enter();
        let resources = Arc::new(RunResources::new(settings, run_id, spending)?);
        Ok(Self { resources, runtime: runtime.clone(), stop, job_timeout: None, tasks: Arc::default() })
    }

    /// The same clients and budget, for queries that have a stop and a timeout of their own. It needs its own call to
    /// [`Self::finish`].
    pub(crate) fn limited(&self, stop: CancellationToken, job_timeout: Duration) -> Self {
        Self { stop, job_timeout: Some(job_timeout), tasks: Arc::default(), ..self.clone() }
    }

    /// Runs the `ready_when` query. A NULL or an empty result counts as false.
    pub(crate) fn is_ready(&self, ready_when: &str) -> Result<bool> {
        let SmallResult { columns, total_rows, rows } = self.run_small_query("ready", ready_when, 1)?;
        let is_one_bool_column = matches!(&columns[..], [Column { ty: ColumnType::Bool, .. }]);
        if total_rows > 1 || !is_one_bool_column {
            let types: Vec<_> = columns.iter().map(|column| column.ty.to_string()).collect();
            return Err(Error::refused("`ready_when` must give one BOOL value")
                .detail(format!("it gave {total_rows} row(s) of ({})", types.join(", ")))
                .remedy("write it like SELECT MAX(_changed_at) = CURRENT_DATE() FROM ..."));
        }
        let value = rows.first().and_then(|row| row.field(0));
        Ok(matches!(value, Some(RestValue::Text(text)) if text == "true"))
    }

    /// Runs a query with a small result of scalar columns, and returns each value as text, or `None` for NULL. A
    /// TIMESTAMP is given in ISO 8601. The query counts against the budget.
    pub(crate) fn select(&self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        let SmallResult { columns, total_rows, rows } = self.run_small_query("select", sql, MAX_SELECTED_ROWS)?;
        if total_rows > MAX_SELECTED_ROWS {
            return Err(Error::refused(format!(
                "a query gave {total_rows} rows; at most {MAX_SELECTED_ROWS} were expected"
            )));
        }
        let texts: Option<_> = rows.iter().map(|row| row_as_text(row, &columns)).collect();
        texts.ok_or_else(|| Error::refused("a query gave a value that has no plain text form"))
    }

    /// The names of the dataset's tables and views.
    pub(crate) fn tables(&self) -> Result<Vec<String>> {
        let RunResources { api, settings, .. } = &*self.resources;
        self.block_on(async { Ok(api.list_tables(&settings.project, &settings.dataset).await?) })
    }

    /// Waits for jobs to be cancelled and scratch tables to be deleted. Drop every query's result first, since
    /// that is what cancels an unfinished query.
    pub(crate) fn finish(&self) {
        let tasks = std::mem::take(&mut *self.tasks.lock().unwrap_or_else(PoisonError::into_inner));
        let has_finished = self.runtime.block_on(async {
            let interrupted = async {
                self.stop.cancelled().await;
                sleep(HURRIED_CLEANUP_TIMEOUT).await;
            };
            tokio::select! {
                _ = futures::future::join_all(tasks) => true,
                () = sleep(CLEANUP_TIMEOUT) => false,
                () = interrupted => false,
            }
        });
        if !has_finished {
            tracing::warn!(
                "BigQuery has not confirmed that every job has stopped; scratch tables expire by themselves"
            );
        }
    }

    fn run_small_query(&self, purpose: &str, sql: &str, max_rows: u64) -> Result<SmallResult> {
        let execution = QueryExecution::new(self.resources.clone(), None, purpose, sql).with_timeout(self.job_timeout);
        let stop = self.stop.clone();
        let (sender, receiver) = tokio::sync::oneshot::channel();
        self.spawn(async move {
            let work = async {
                let job = execution.run(FIRST_PAGE_ROWS).await?;
                let span = job.span.clone();
                read_small_result(&execution.resources, job, max_rows).instrument(span).await
            };
            let result = execution.until_cancelled(&stop, work).await;
            // Sending fails only if the run was stopped, and then nobody needs the result.
            let _ = sender.send(result);
            execution.clean_up().await;
        });
        self.block_on(async { receiver.await.map_err(|_| Error::unavailable("a query stopped unexpectedly"))? })
    }

    /// Blocks until `work` is done or the run is stopped.
    pub(super) fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match self.runtime.block_on(self.stop.run_until_cancelled(work)) {
            Some(result) => result,
            None => Err(Error::interrupted()),
        }
    }

    /// Starts a task that [`Self::finish`] waits for. It runs in the caller's span, so its log lines name the view.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.runtime.spawn(task.in_current_span());
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner).push(task);
    }
}

async fn read_small_result(resources: &RunResources, job: FinishedJob, max_rows: u64) -> Result<SmallResult> {
    let columns = job.first_page.schema.columns()?;
    let mut result = SmallResult { columns, total_rows: job.total_rows, rows: Vec::new() };
    if result.total_rows > max_rows {
        return Ok(result);
    }
    let mut pages = PageReader::new(&resources.api, job);
    while let Some(rows) = pages.next().await? {
        result.rows.extend(rows);
    }
    Ok(result)
}

/// Returns `None` if a value is missing, is an array or a struct, or is a malformed timestamp.
fn row_as_text(row: &RestValue, columns: &[Column]) -> Option<Vec<Option<String>>> {
    let mut texts = Vec::with_capacity(columns.len());
    for (index, column) in columns.iter().enumerate() {
        let text = match row.field(index)? {
            RestValue::Null => None,
            RestValue::Text(text) if column.ty == ColumnType::Timestamp => {
                Some(CursorKind::Timestamp.format(scalar::timestamp_micros(text)?))
            }
            RestValue::Text(text) => Some(text.clone()),
            RestValue::List(_) => return None,
        };
        texts.push(text);
    }
    Some(texts)
}
