//! The result of a query that has been started. Each read of it is a tokio task that fills a queue of batches.

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::client::BigQuery;
use super::error::Cause;
use super::job::FinishedJob;
use super::pages::{PAGE_BYTES, PageReader};
use super::queue::{BatchQueue, QueryRows, ReaderGuard};
use super::resources::RunResources;
use super::result_schema::ResultSchema;
use super::storage::SessionOutcome;
use crate::model::{Batch, Error, QueryResult, Result, Rows};

/// The memory to reserve for one page. Its JSON, its parsed values and its Arrow batch exist at the same time.
const PAGE_MEMORY: usize = 3 * PAGE_BYTES;

/// How the query ended, or `None` while it runs.
pub(super) type JobOutcome = watch::Receiver<Option<Result<FinishedJob>>>;

pub(super) struct StartedQuery {
    pub bigquery: BigQuery,
    pub outcome: JobOutcome,
    /// Cancels the query and its reads, and has its scratch table deleted. It is a child of the run's stop token.
    pub cancel: CancellationToken,
    pub rows_schema: ResultSchema,
    pub keys_schema: ResultSchema,
}

impl QueryResult for StartedQuery {
    fn rows(&self) -> Box<dyn Rows + '_> {
        Box::new(self.read(self.rows_schema.clone()))
    }

    fn keys(&self) -> Box<dyn Rows + '_> {
        Box::new(self.read(self.keys_schema.clone()))
    }
}

impl Drop for StartedQuery {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

impl StartedQuery {
    fn read(&self, schema: ResultSchema) -> QueryRows {
        let rows = QueryRows { queue: BatchQueue::new(), cancel: self.cancel.child_token() };
        let guard = ReaderGuard(rows.queue.clone());
        let cancel = rows.cancel.clone();
        let resources = self.bigquery.resources.clone();
        let outcome = self.outcome.clone();
        self.bigquery.spawn(async move {
            let queue = &guard.0;
            let work = async {
                let job = finished_job(outcome).await?;
                let span = job.span.clone();
                read_result(&resources, job, schema, queue).instrument(span).await
            };
            match cancel.run_until_cancelled(work).await {
                Some(ended) => queue.end(ended),
                None => queue.end(Err(Error::interrupted())),
            }
        });
        rows
    }
}

async fn finished_job(mut outcome: JobOutcome) -> Result<FinishedJob> {
    loop {
        if let Some(ended) = outcome.borrow_and_update().clone() {
            return ended;
        }
        if outcome.changed().await.is_err() {
            return Err(Error::unavailable("a query stopped unexpectedly").remedy("run again"));
        }
    }
}

/// Reads a job's result into the queue, over Storage Read if possible and over REST otherwise.
async fn read_result(
    resources: &RunResources,
    job: FinishedJob,
    mut schema: ResultSchema,
    queue: &Arc<BatchQueue>,
) -> Result<()> {
    // An empty result may come without a schema. That is harmless, since there are no values to misread.
    if job.total_rows > 0 || !job.first_page.schema.fields.is_empty() {
        schema.bind(&job.first_page.schema.columns()?)?;
    }
    let schema = Arc::new(schema);
    queue.set_total_rows(job.total_rows);
    if job.total_rows == 0 && job.first_page.rows.is_empty() {
        return Ok(());
    }
    queue.first_read.cancelled().await;
    if let Some(storage) = resources.usable_storage() {
        let outcome = match storage.open(job.table.as_ref(), schema.selected_fields()).await {
            Ok(session) => storage.read(session, schema.clone(), queue).await?,
            Err(error) => SessionOutcome::Unreadable(error),
        };
        let SessionOutcome::Unreadable(error) = outcome else { return Ok(()) };
        if error.cause == Cause::NotFound {
            fail_if_expired(resources, &job).await?;
        }
        // No row has been delivered yet, so REST can take over without duplicating any.
        resources.fall_back_to_rest(error)?;
    }
    read_pages(resources, job, &schema, queue).await
}

/// Asks REST whether the result is gone. That would be no fault of Storage Read, and no reason for other views to avoid it.
async fn fail_if_expired(resources: &RunResources, job: &FinishedJob) -> Result<()> {
    match resources.api.get_query_results(&job.reference, None, 0).await {
        Err(error) if error.cause == Cause::NotFound => Err(error.of_finished_result().into()),
        _ => Ok(()),
    }
}

async fn read_pages(
    resources: &RunResources,
    job: FinishedJob,
    schema: &ResultSchema,
    queue: &BatchQueue,
) -> Result<()> {
    let mut pages = PageReader::new(&resources.api, job);
    loop {
        let expected_bytes = if pages.will_fetch() { PAGE_MEMORY } else { 0 };
        let mut permit = queue.memory.reserve_batch(expected_bytes).await;
        let Some(rows) = pages.next().await? else { return Ok(()) };
        let batch = schema.batch_from_rest(&rows)?;
        permit.lease.resize(Batch::bytes_of(&batch));
        queue.push(batch, permit)?;
    }
}
