//! Free checks before a run: what its queries would cost, and whether the credentials allow them.

use serde::Serialize;
use tracing::Instrument;

use super::budget::{CostEstimate, TABLE_MINIMUM};
use super::client::BigQuery;
use super::job::QueryExecution;
use crate::model::{Error, Result};

/// The size of a query, according to its dry run.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Forecast {
    /// The bytes that the query would process.
    pub bytes: u64,
    /// The same with BigQuery's rounding and minimum applied, which is how the budget counts it.
    pub bytes_billable: u64,
    /// BigQuery did not tell the whole size, so the numbers above are only a lower bound.
    pub bytes_unknown: bool,
}

impl Forecast {
    /// The same, billed no less than a query that reads anything at all.
    pub(crate) fn at_least_the_minimum(self) -> Self {
        if self.bytes_unknown {
            return self;
        }
        Self { bytes_billable: self.bytes_billable.max(TABLE_MINIMUM), ..self }
    }

    /// The size of this many such queries. The number is an average, and need not be whole.
    pub(crate) fn times(self, queries: f64) -> Self {
        let scale = |bytes: u64| (bytes as f64 * queries).round() as u64;
        Self {
            bytes: scale(self.bytes),
            bytes_billable: scale(self.bytes_billable),
            bytes_unknown: self.bytes_unknown && queries > 0.0,
        }
    }
}

impl std::iter::Sum for Forecast {
    fn sum<I: Iterator<Item = Self>>(forecasts: I) -> Self {
        forecasts.fold(Self::default(), |sum, next| Self {
            bytes: sum.bytes.saturating_add(next.bytes),
            bytes_billable: sum.bytes_billable.saturating_add(next.bytes_billable),
            bytes_unknown: sum.bytes_unknown || next.bytes_unknown,
        })
    }
}

impl BigQuery {
    /// Dry-runs a query.
    pub(crate) fn forecast(&self, sql: &str) -> Result<Forecast> {
        let execution = QueryExecution::new(self.resources.clone(), None, "estimate", sql);
        let statistics = self.block_on(async { Ok(execution.dry_run().await?) })?.statistics;
        let estimate = CostEstimate::from_dry_run(&statistics);
        Ok(Forecast {
            bytes: statistics.bytes_processed().unwrap_or(0),
            bytes_billable: estimate.min_bytes,
            bytes_unknown: estimate.is_unbounded(),
        })
    }

    /// Runs a job that reads no table, and opens a read session on its result.
    /// The outer error is the job's. The inner result is the session's, or `None` if the config reads by REST.
    pub(crate) fn try_job_and_storage(&self) -> Result<Option<Result<()>>> {
        let execution = QueryExecution::new(self.resources.clone(), None, "check", "SELECT 1 AS one");
        self.block_on(async {
            let finished = execution.run(0).await?;
            let Some(storage) = &self.resources.storage else { return Ok(None) };
            if let Err(error) = storage.open(finished.table.as_ref(), Vec::new()).instrument(finished.span).await {
                return Ok(Some(Err(Error::denied("Storage Read is not available").detail(error.detail))));
            }
            Ok(Some(Ok(())))
        })
    }
}
