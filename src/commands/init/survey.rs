//! The proposals for several tables.
//!
//! They are made in two steps. The first describes each table and estimates the cost of testing its candidate keys,
//! which is free. The second runs the uniqueness queries, which BigQuery bills.

use std::path::PathBuf;

use bytesize::ByteSize;
use serde::Serialize;

use super::config_text::ConfigText;
use super::draft::{Draft, ViewReport};
use crate::commands::cost::Price;
use crate::commands::services::Services;
use crate::commands::turns::concurrently;
use crate::model::{Error, Result};

pub(crate) struct Survey<'a> {
    pub(super) services: &'a Services<'a>,
    /// The config that the views are to join.
    pub(super) config: ConfigText,
    pub(super) drafts: Vec<Draft>,
}

#[derive(Serialize)]
pub(crate) struct InitReport {
    /// `None` if nothing was written.
    pub config: Option<PathBuf>,
    pub views: Vec<ViewReport>,
    /// The number of uniqueness queries.
    pub queries: usize,
    #[serde(flatten)]
    pub price: Price,
}

impl<'a> Survey<'a> {
    pub(super) fn new(services: &'a Services<'a>, config: ConfigText, drafts: &[Draft]) -> Result<Self> {
        let drafts = concurrently(drafts, |draft| draft.clone().survey(services, &config));
        let drafts = drafts.into_iter().collect::<Result<Vec<_>>>()?;

        // If no view at all can be described, the cause is a role or a setting, and a config would be of no use.
        if drafts.iter().all(|draft| draft.describe_error.is_some())
            && let Some(error) = drafts.iter().find_map(|draft| draft.describe_error.clone())
        {
            return Err(error);
        }
        Ok(Self { services, config, drafts })
    }

    /// What is known of each view so far, and what the uniqueness queries scan.
    pub(crate) fn report(&self) -> InitReport {
        let views: Vec<_> = self.drafts.iter().map(Draft::report).collect();
        let forecasts: Vec<_> = views.iter().filter_map(|view| view.trial).collect();
        InitReport { config: None, views, queries: forecasts.len(), price: forecasts.into_iter().collect() }
    }

    /// `budget_name` is how the user has set `max_bytes_per_run`.
    pub(super) fn prove_keys(&mut self, budget_name: &str) -> Result<()> {
        self.require_within_budget(budget_name)?;
        let proven = concurrently(&self.drafts, |draft| draft.clone().prove_key(self.services, &self.config));
        self.drafts = proven.into_iter().collect::<Result<_>>()?;
        Ok(())
    }

    fn require_within_budget(&self, budget_name: &str) -> Result<()> {
        let Some(budget) = self.services.config.bigquery.max_bytes_per_run else { return Ok(()) };
        let budget = ByteSize(budget);
        let needed = ByteSize(self.report().price.forecast.bytes_billable);
        if needed <= budget {
            return Ok(());
        }
        Err(Error::refused(format!("proving the keys would bill {needed}, over the {budget} of {budget_name}"))
            .detail("no query was started, and no file written")
            .remedy("raise it, or name fewer views; --dry-run shows each one's bytes"))
    }
}
