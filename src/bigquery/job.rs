//! Running one query: its dry run, the job or jobs that it takes, and the cleanup afterwards.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use gcp_bigquery_client::model::job::Job as JobRequest;
use gcp_bigquery_client::model::job_configuration::JobConfiguration;
use gcp_bigquery_client::model::job_configuration_query::JobConfigurationQuery;
use gcp_bigquery_client::model::job_reference::JobReference;
use gcp_bigquery_client::model::table_reference::TableReference;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, error_span};
use uuid::Uuid;

use super::budget::CostEstimate;
use super::error::{ApiError, Cause};
use super::resources::RunResources;
use super::timeouts::JOB_RETRY_DEADLINE;
use super::wire;
use crate::model::{Error, Job, Result, printable};
use crate::retry::{RetryPolicy, scaled};

/// How long a job that was just inserted may be "not found".
const NEW_JOB_GRACE: Duration = Duration::from_secs(30);
/// As long as BigQuery keeps a result of its own. A job and a read session each last at most six hours, so this covers
/// the job and three reads.
const SCRATCH_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// How long a cancelled query waits for a job or table that is being created, so that it can undo it.
const CREATION_GRACE: Duration = Duration::from_secs(2);
/// BigQuery normally holds a poll open while the job runs. In case it answers at once, polls are spaced by an interval
/// that starts here and doubles.
const FIRST_POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A job that succeeded.
#[derive(Clone)]
pub(super) struct FinishedJob {
    pub reference: JobReference,
    /// The table that holds the result, which is what Storage Read reads.
    pub table: Option<TableReference>,
    /// Whether that table is a scratch table, rather than BigQuery's own temporary one.
    pub is_in_scratch: bool,
    pub total_rows: u64,
    /// Holds the result's schema, and at most as many rows as were asked for.
    pub first_page: wire::Page,
    /// The job's span. Read the result inside it.
    pub span: Span,
}

/// One query. It usually takes one job, but a job that fails may be replaced by another.
pub(super) struct QueryExecution {
    pub resources: Arc<RunResources>,
    view: Option<String>,
    /// Each job's `jobTimeoutMs`.
    job_timeout: Option<Duration>,
    /// Whether even the first job writes to a scratch table.
    expects_large_result: bool,
    /// What the run reports about this query: its SQL, its latest job id and its bytes.
    report: Mutex<Job>,
    /// The lock is held during a call that creates a job or a table, so that cancellation can wait for that call.
    to_clean_up: tokio::sync::Mutex<ToCleanUp>,
}

/// What must be cancelled or deleted in BigQuery when the query ends.
#[derive(Default)]
struct ToCleanUp {
    running_job: Option<JobReference>,
    scratch: Option<TableReference>,
}

impl QueryExecution {
    pub(super) fn new(resources: Arc<RunResources>, view: Option<&str>, purpose: &str, sql: &str) -> Self {
        let report = Job { purpose: purpose.to_owned(), sql: sql.to_owned(), ..Job::default() };
        let view = view.map(str::to_owned);
        Self {
            resources,
            view,
            job_timeout: None,
            expects_large_result: false,
            report: Mutex::new(report),
            to_clean_up: Default::default(),
        }
    }

    pub(super) fn with_timeout(self, job_timeout: Option<Duration>) -> Self {
        Self { job_timeout, ..self }
    }

    pub(super) fn expecting_large_result(self, expects_large_result: bool) -> Self {
        Self { expects_large_result, ..self }
    }

    pub(super) fn report(&self) -> MutexGuard<'_, Job> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The span of one job.
    ///
    /// It has the error level so that no verbosity filters it out. It repeats the view, because a JSON log line shows
    /// only the innermost span. It must never hold the SQL, which can contain keys.
    fn job_span(&self, job_id: Option<&str>) -> Span {
        let purpose = self.report().purpose.clone();
        let view = self.view.as_deref().map(printable).map(tracing::field::display);
        error_span!("job", view, %purpose, job_id = job_id.map(tracing::field::display))
    }

    /// Has BigQuery validate the query and estimate its size, which is free.
    pub(super) async fn dry_run(&self) -> Result<wire::Job, ApiError> {
        let job_id = unique_name();
        let span = self.job_span(Some(&job_id));
        let mut request = self.request(job_id, None, None);
        if let Some(JobConfiguration { dry_run, query: Some(query), .. }) = &mut request.configuration {
            *dry_run = Some(true);
            // A cached result would be estimated at zero bytes, but may have expired by the time the job runs.
            query.use_query_cache = Some(false);
        }
        let job = self.resources.api.dry_run(&request).instrument(span).await?;
        if let Some(error) = job.failure() {
            return Err(error);
        }
        Ok(job)
    }

    /// Runs `work` until it ends or `cancel` fires. Call [`Self::clean_up`] afterwards in either case.
    pub(super) async fn until_cancelled<T>(
        &self,
        cancel: &CancellationToken,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let cancelled = async {
            cancel.cancelled().await;
            // Let a call that creates a job or a table finish first, or the cleanup could overtake it.
            drop(timeout(CREATION_GRACE, self.to_clean_up.lock()).await);
        };
        tokio::select! {
            biased;
            () = cancelled => Err(Error::interrupted()),
            outcome = work => outcome,
        }
    }

    /// Cancels the job if it is still running, and deletes the scratch table if there is one.
    pub(super) async fn clean_up(&self) {
        let job_id = self.report().id.clone();
        self.cancel_and_delete().instrument(self.job_span(job_id.as_deref())).await;
    }

    async fn cancel_and_delete(&self) {
        let ToCleanUp { running_job, scratch } = std::mem::take(&mut *self.to_clean_up.lock().await);
        if let Some(job) = running_job
            && let Err(error) = self.retry_until_found(|| self.resources.api.cancel_job(&job)).await
            // The job never started.
            && error.cause != Cause::NotFound
        {
            tracing::warn!(detail = ?error.detail, "a job could not be cancelled, and may run on in BigQuery");
        }
        if let Some(table) = scratch
            && let Err(error) = self.resources.api.delete_table(&table).await
        {
            tracing::warn!(table = table.table_id, detail = ?error.detail, "a scratch table is left to expire");
        }
    }

    /// Starts jobs until one succeeds, within the budget. The first page of the result has at most `first_page_rows`.
    pub(super) async fn run(&self, first_page_rows: usize) -> Result<FinishedJob> {
        // Only a budget needs the dry run.
        let mut estimate = None;
        if self.resources.budget.is_some() {
            estimate = Some(self.estimate_cost().await?);
        }
        let mut scratch = None;
        if self.expects_large_result {
            scratch = self.create_scratch_table().await?;
        }
        // One query's failing jobs say nothing about the other calls, so they have a policy of their own.
        let new_jobs = RetryPolicy::new(JOB_RETRY_DEADLINE);
        let mut backoff = new_jobs.backoff();
        loop {
            let mut reservation = None;
            if let Some(budget) = &self.resources.budget
                && let Some(estimate) = estimate
            {
                reservation = Some(budget.reserve(estimate).await?);
            }
            let cap = reservation.as_ref().map(|reservation| reservation.cap);
            let cap_was_lowered = reservation.as_ref().is_some_and(|reservation| reservation.cap_was_lowered);

            let job_id = unique_name();
            let span = self.job_span(Some(&job_id));
            let ended = self.run_job(job_id, cap, scratch.clone(), first_page_rows).instrument(span.clone()).await?;
            self.note_bill(ended.bytes_billed);
            if let Some(reservation) = reservation {
                reservation.settle(ended.bytes_billed);
            }
            let error = match ended.result {
                Ok(finished) => return Ok(finished),
                Err(error) => error,
            };

            if error.cause == Cause::JobTransient {
                backoff.wait_to_retry(ApiError { retryable: true, ..error }).instrument(span).await?;
            } else if error.cause == Cause::ResponseTooLarge && scratch.is_none() {
                scratch = self.create_scratch_table().instrument(span).await?;
                if scratch.is_none() {
                    return Err(error.into());
                }
            } else if error.cause == Cause::BytesBilledLimitExceeded
                && cap_was_lowered
                && let Some(estimate) = &mut estimate
            {
                estimate.raise();
            } else {
                return Err(error.into());
            }
        }
    }

    fn note_bill(&self, bytes_billed: Option<u64>) {
        let mut report = self.report();
        if let Some(bytes) = bytes_billed {
            report.bytes_billed += bytes;
        } else {
            report.bytes_unknown = true;
            self.resources.warn_of_hidden_bill();
        }
    }

    async fn estimate_cost(&self) -> Result<CostEstimate> {
        let statistics = self.dry_run().await?.statistics;
        self.report().bytes_estimated = statistics.bytes_processed().unwrap_or(0);
        Ok(CostEstimate::from_dry_run(&statistics))
    }

    /// Runs one job to its end, which may be a failure. An error means that we do not know how the job ended, or what
    /// it billed. `cap` is the job's `maximumBytesBilled`.
    async fn run_job(
        &self,
        job_id: String,
        cap: Option<u64>,
        scratch: Option<TableReference>,
        first_page_rows: usize,
    ) -> Result<EndedJob> {
        let is_in_scratch = scratch.is_some();
        let (reference, inserted) = match self.start(job_id, cap, scratch).await {
            Ok(started) => started,
            // The job may or may not have started.
            Err(error) if self.report().id.is_some() => return Err(error.into()),
            Err(error) => return Ok(EndedJob { bytes_billed: Some(0), result: Err(error) }),
        };
        let (job, first_page) = self.wait(&reference, inserted, first_page_rows).await?;
        self.to_clean_up.lock().await.running_job = None;
        let result = if let Some(error) = job.failure() {
            Err(error)
        } else if let Some(total_rows) = first_page.total_rows {
            let table = job.configuration.query.destination_table;
            Ok(FinishedJob { reference, table, is_in_scratch, total_rows, first_page, span: Span::current() })
        } else {
            Err(ApiError::new(Cause::Other, "the finished query does not tell its number of rows"))
        };
        let mut bytes_billed = job.statistics.bytes_billed();
        // A job that failed often has no statistics, and is not billed.
        if bytes_billed.is_none() && job.status.error_result.is_some() {
            bytes_billed = Some(0);
        }
        Ok(EndedJob { bytes_billed, result })
    }

    /// Inserts the job. It is noted for cleanup before the call, because it may start even if no response arrives.
    async fn start(
        &self,
        id: String,
        cap: Option<u64>,
        scratch: Option<TableReference>,
    ) -> Result<(JobReference, wire::Job), ApiError> {
        let request = self.request(id.clone(), cap, scratch);
        let mut reference = JobReference {
            job_id: Some(id.clone()),
            location: self.resources.expected_job_location(),
            project_id: None,
        };
        let mut to_clean_up = self.to_clean_up.lock().await;
        to_clean_up.running_job = Some(reference.clone());
        self.report().id = Some(id);
        let api = &self.resources.api;
        let attempts = AtomicU32::new(0);
        // Every attempt sends the same job id, so at most one job starts.
        let insert = || {
            attempts.fetch_add(1, Ordering::Relaxed);
            api.insert_job(&request)
        };
        let job = match api.retries.retry(insert).await {
            Ok(job) => job,
            // An earlier attempt started the job, and its response was lost.
            Err(error) if error.cause == Cause::Duplicate => self.get_existing_job(&reference).await?,
            Err(error) if error.retryable => return Err(error),
            Err(refusal) => {
                let mut started = None;
                if attempts.load(Ordering::Relaxed) > 1 {
                    started = self.find_job(&reference).await?;
                }
                let Some(job) = started else {
                    // BigQuery refused the job, so there is nothing to cancel or to report.
                    to_clean_up.running_job = None;
                    self.report().id = None;
                    return Err(refusal);
                };
                job
            }
        };
        reference.location = job.job_reference.location.clone().or(reference.location);
        to_clean_up.running_job = Some(reference.clone());
        Ok((reference, job))
    }

    /// Fetches a job that may not exist.
    async fn find_job(&self, job: &JobReference) -> Result<Option<wire::Job>, ApiError> {
        let api = &self.resources.api;
        match api.retries.retry(|| api.get_job(job)).await {
            Ok(job) => Ok(Some(job)),
            Err(error) if error.cause == Cause::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn get_existing_job(&self, job: &JobReference) -> Result<wire::Job, ApiError> {
        self.retry_until_found(|| self.resources.api.get_job(job)).await
    }

    /// Retries a call about a job. BigQuery may briefly fail to find a new job, so "not found" is retried for a while too.
    async fn retry_until_found<T, F>(&self, call: impl Fn() -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        let first_missed_at = OnceLock::new();
        let attempt = || async {
            let mut result = call().await;
            if let Err(error) = &mut result
                && error.cause == Cause::NotFound
            {
                error.retryable = first_missed_at.get_or_init(Instant::now).elapsed() < scaled(NEW_JOB_GRACE);
            }
            result
        };
        self.resources.api.retries.retry(attempt).await
    }

    /// Waits for the job to end. Returns its final state and, unless it failed, the first page of its result.
    async fn wait(&self, reference: &JobReference, mut job: wire::Job, rows: usize) -> Result<(wire::Job, wire::Page)> {
        let mut page = wire::Page::default();
        let mut interval = FIRST_POLL_INTERVAL;
        while job.failure().is_none() {
            let polled_at = Instant::now();
            if !page.job_complete {
                match self.retry_until_found(|| self.poll(reference, rows)).await? {
                    PollOutcome::Page(response) => page = response,
                    PollOutcome::Failed(job) => return Ok((*job, page)),
                }
            }
            // The page lacks the bytes billed and the result table, so fetch the job itself too.
            if page.job_complete && !job.is_done() {
                job = self.get_existing_job(reference).await?;
            }
            if page.job_complete && job.is_done() {
                break;
            }
            sleep_until(polled_at + interval).await;
            interval = (interval * 2).min(MAX_POLL_INTERVAL);
        }
        Ok((job, page))
    }

    /// Asks once for the first page of the result.
    async fn poll(&self, reference: &JobReference, rows: usize) -> Result<PollOutcome, ApiError> {
        let mut error = match self.resources.api.get_query_results(reference, None, rows).await {
            Ok(page) => return Ok(PollOutcome::Page(page)),
            Err(error) => error,
        };
        if error.cause == Cause::Unreachable {
            return Err(error);
        }
        // The call also fails when the job has failed. Only the job's own status tells which of the two happened.
        match self.resources.api.get_job(reference).await {
            Ok(job) if job.failure().is_some() => return Ok(PollOutcome::Failed(Box::new(job))),
            Err(status_error) if status_error.retryable => return Err(status_error),
            _ => {}
        }
        // The job is not known to have failed, so poll it again rather than pay for a second one.
        if error.cause == Cause::JobTransient {
            error.retryable = true;
        }
        Err(error)
    }

    /// Creates a table for a result that is too large for a temporary one. We create it, rather than the job, so that
    /// it has an expiry even if this process dies. Returns `None` without a `scratch_dataset`.
    async fn create_scratch_table(&self) -> Result<Option<TableReference>> {
        let Some((project, dataset)) = &self.resources.settings.scratch_dataset else {
            return Ok(None);
        };
        let table = TableReference::new(project, dataset, &unique_name());
        let mut to_clean_up = self.to_clean_up.lock().await;
        self.resources.api.create_table(&table, SCRATCH_LIFETIME).await.map_err(|error| {
            Error::from(error).remedy(format!(
                "`scratch_dataset` {project}.{dataset} must exist, and viewtide needs roles/bigquery.dataEditor on it"
            ))
        })?;
        to_clean_up.scratch = Some(table.clone());
        Ok(Some(table))
    }

    fn request(&self, job_id: String, cap: Option<u64>, scratch: Option<TableReference>) -> JobRequest {
        let RunResources { settings, run_id, .. } = &*self.resources;
        let Job { sql, purpose, .. } = self.report().clone();
        let mut labels = HashMap::new();
        labels.insert("viewtide".to_owned(), label_value(&purpose));
        labels.insert("viewtide_run".to_owned(), label_value(run_id));
        if let Some(view) = &self.view {
            labels.insert("viewtide_view".to_owned(), label_value(view));
        }
        let query = JobConfigurationQuery {
            query: sql,
            use_legacy_sql: Some(false),
            maximum_bytes_billed: cap.map(|cap| cap.min(i64::MAX as u64).to_string()),
            write_disposition: scratch.as_ref().map(|_| "WRITE_TRUNCATE".to_owned()),
            destination_table: scratch,
            ..Default::default()
        };
        let project_id = Some(settings.billing_project.clone());
        let location = settings.location.clone();
        let job_timeout_ms = self.job_timeout.map(|timeout| timeout.as_millis().clamp(1, i32::MAX as u128).to_string());
        JobRequest {
            configuration: Some(JobConfiguration {
                query: Some(query),
                labels: Some(labels),
                job_timeout_ms,
                ..Default::default()
            }),
            job_reference: Some(JobReference { job_id: Some(job_id), location, project_id }),
            ..Default::default()
        }
    }
}

/// A job that succeeded, failed or was refused.
struct EndedJob {
    /// `None` if BigQuery hides it.
    bytes_billed: Option<u64>,
    result: Result<FinishedJob, ApiError>,
}

enum PollOutcome {
    /// The page says whether the job is complete.
    Page(wire::Page),
    Failed(Box<wire::Job>),
}

fn unique_name() -> String {
    format!("viewtide_{}", Uuid::new_v4().simple())
}

/// Makes `text` a valid label. BigQuery refuses capitals, most punctuation, and more than 63 characters.
fn label_value(text: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c.to_ascii_lowercase() } else { '_' };
    text.chars().map(legal).take(63).collect()
}
