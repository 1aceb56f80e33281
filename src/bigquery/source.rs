//! The [`Source`] of one view. Each query runs as a tokio task, which cleans up once the result is dropped.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio::sync::watch;

use super::client::BigQuery;
use super::describe::describe;
use super::job::{FinishedJob, QueryExecution};
use super::large_results::LargeResults;
use super::pages::FIRST_PAGE_ROWS;
use super::query_result::StartedQuery;
use super::result_schema::ResultSchema;
use super::sql;
use crate::model::{Cursor, Description, Job, Next, Query, QueryResult, ResolvedView, Result, Source, View};

pub(crate) struct ViewSource {
    bigquery: BigQuery,
    view: String,
    /// Every query started so far, kept for the run's report.
    executions: Mutex<Vec<Arc<QueryExecution>>>,
    /// Under `snapshot = "latest"`, the view's largest cursor once it is known.
    snapshot: OnceLock<Option<Cursor>>,
    large_results: Arc<Mutex<LargeResults>>,
}

impl BigQuery {
    /// The source for the view of this name.
    pub(crate) fn source(&self, view_name: &str) -> ViewSource {
        let view = view_name.to_owned();
        ViewSource {
            bigquery: self.clone(),
            view,
            executions: Mutex::default(),
            snapshot: OnceLock::new(),
            large_results: Arc::default(),
        }
    }
}

impl Source for ViewSource {
    fn describe(&self, view: &View) -> Result<Description> {
        self.bigquery.block_on(describe(&self.bigquery.resources, view))
    }

    fn start(&self, resolved: &ResolvedView, query: &Query) -> Result<Box<dyn QueryResult>> {
        let purpose = query.purpose();
        let sql = sql::query_in_snapshot(resolved, query, self.latest_snapshot(resolved)?);
        let mut rows_schema = ResultSchema::new(query.columns(resolved));
        if matches!(query, Query::Pull(_)) {
            rows_schema = rows_schema.with_hasher(resolved.hasher.clone());
        }
        // A key or a cursor is never hashed.
        let keys_schema = ResultSchema::projected(query.columns(resolved), query.key_positions(resolved));
        // A pull of a window is usually far smaller than a pull of everything.
        let is_window = matches!(query, Query::Census(rows) | Query::Pull(rows) if rows.from.is_some());
        let kind = if is_window { format!("{purpose} of a window") } else { purpose.to_owned() };
        Ok(Box::new(self.start_sql(purpose, kind, &sql, rows_schema, keys_schema)))
    }

    fn jobs(&self) -> Vec<Job> {
        let executions = self.executions.lock().unwrap_or_else(PoisonError::into_inner);
        executions.iter().map(|execution| execution.report().clone()).collect()
    }
}

impl ViewSource {
    /// Which queries need a scratch table. A command can fill this from an earlier run, and keep it for the next.
    pub(crate) fn large_results(&self) -> MutexGuard<'_, LargeResults> {
        self.large_results.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queries of one `kind` are expected to have results of a similar size.
    fn start_sql(
        &self,
        purpose: &str,
        kind: String,
        sql: &str,
        rows_schema: ResultSchema,
        keys_schema: ResultSchema,
    ) -> StartedQuery {
        let resources = self.bigquery.resources.clone();
        let execution = QueryExecution::new(resources, Some(&self.view), purpose, sql);
        let execution = execution.expecting_large_result(self.large_results().contains(&kind));
        let execution = Arc::new(execution.with_timeout(self.bigquery.job_timeout));
        self.executions.lock().unwrap_or_else(PoisonError::into_inner).push(execution.clone());
        let (sender, outcome) = watch::channel(None);
        let cancel = self.bigquery.stop.child_token();
        let started =
            StartedQuery { bigquery: self.bigquery.clone(), outcome, cancel: cancel.clone(), rows_schema, keys_schema };
        let large_results = self.large_results.clone();
        self.bigquery.spawn(async move {
            let ended = execution.until_cancelled(&cancel, run_job(&execution)).await;
            let mut is_in_scratch = false;
            if let Ok(job) = &ended
                && job.is_in_scratch
            {
                is_in_scratch = true;
                large_results.lock().unwrap_or_else(PoisonError::into_inner).record(&kind, job.total_rows);
            }
            sender.send_replace(Some(ended));
            if is_in_scratch {
                // The table must stay for as long as another read may start.
                cancel.cancelled().await;
            }
            execution.clean_up().await;
        });
        started
    }

    /// The cursor of the snapshot to read. It is fetched once, so all the queries of a run read the same snapshot.
    /// Returns `None` if the view takes every snapshot, or has no row with a cursor.
    fn latest_snapshot(&self, resolved: &ResolvedView) -> Result<Option<Cursor>> {
        if !resolved.view.latest_snapshot {
            return Ok(None);
        }
        if let Some(&known) = self.snapshot.get() {
            return Ok(known);
        }
        let schema = ResultSchema::new(Vec::from_iter(resolved.cursor_column().cloned()));
        let sql = sql::latest_snapshot(resolved);
        let result = self.start_sql("snapshot", "snapshot".to_owned(), &sql, schema.clone(), schema);
        let rows = result.rows();
        let mut latest = None;
        loop {
            match rows.next(Duration::MAX)? {
                Next::Batch(batch) => latest = resolved.cursor_kind.values(batch.rows.column(0))?.pop().flatten(),
                Next::Waiting => {}
                Next::Complete => return Ok(*self.snapshot.get_or_init(|| latest)),
            }
        }
    }
}

async fn run_job(execution: &QueryExecution) -> Result<FinishedJob> {
    let resources = &*execution.resources;
    // Storage Read delivers the whole result, so the first REST page need not carry any rows.
    let first_page_rows = if resources.usable_storage().is_some() { 0 } else { FIRST_PAGE_ROWS };
    execution.run(first_page_rows).await
}
