//! What a run would cost and be allowed, found out for free.

use serde::Serialize;

use super::BigQuery;
use super::budget::Cost;
use super::job::Execution;
use crate::model::{Error, Result};

/// A query's size, by its dry run.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Forecast {
    pub bytes: u64,
    /// With BigQuery's rounding and minimum, as the budget counts it.
    pub bytes_billable: u64,
}

impl std::iter::Sum for Forecast {
    fn sum<I: Iterator<Item = Self>>(forecasts: I) -> Self {
        forecasts.fold(Self::default(), |sum, next| Self {
            bytes: sum.bytes.saturating_add(next.bytes),
            bytes_billable: sum.bytes_billable.saturating_add(next.bytes_billable),
        })
    }
}

impl BigQuery {
    pub(crate) fn forecast(&self, sql: &str) -> Result<Forecast> {
        let execution = Execution::new(self.service.clone(), None, "estimate", sql);
        let statistics = self.block_on(async { Ok(execution.dry_run().await?) })?.statistics.query;
        Ok(Forecast {
            bytes: statistics.total_bytes_processed.unwrap_or(0),
            bytes_billable: Cost::of(&statistics).least,
        })
    }

    /// Runs a job that reads no table, and opens a read session on its result.
    /// The outer error is the job's. The inner result is the session's, or `None` if the config reads by REST.
    pub(crate) fn try_job_and_storage(&self) -> Result<Option<Result<()>>> {
        let execution = Execution::new(self.service.clone(), None, "check", "SELECT 1 AS one");
        self.block_on(async {
            let finished = execution.run(0).await?;
            let Some(storage) = &self.service.storage else { return Ok(None) };
            let opened = storage.open(&finished).await.map(drop);
            Ok(Some(opened.map_err(|fault| Error::denied("Storage Read is not available").detail(fault.detail))))
        })
    }
}
