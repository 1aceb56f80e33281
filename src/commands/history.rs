//! `history`: past runs, read from each view's ledger.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::services::state_of;
use super::turns::concurrently;
use crate::config::Config;
use crate::model::{LedgerEntry, Result, View};

#[derive(Serialize)]
pub(crate) struct History {
    /// Newest first.
    #[serde(serialize_with = "with_whole_reports")]
    pub runs: Vec<LedgerEntry>,
}

/// The ledger leaves these two fields out where they have their usual values. A script should not need to know those.
fn with_whole_reports<S: Serializer>(runs: &[LedgerEntry], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(runs.iter().map(|entry| {
        let mut fields = json!(entry);
        fields["censused"] = entry.report.censused.into();
        fields["updates_held"] = entry.report.updates_held.into();
        fields
    }))
}

/// Each view's newest `limit` runs. With `id_prefix`, only the runs whose id starts with it.
pub(crate) fn history(config: &Config, views: &[&View], limit: usize, id_prefix: Option<&str>) -> Result<History> {
    let id_prefix = id_prefix.unwrap_or_default();
    let ledgers = concurrently(views, |view| state_of(config, view).ledger(usize::MAX));
    let mut dated_runs = Vec::new();
    for ledger in ledgers {
        // A view's runs keep the ledger's order whatever their clocks said, so none counts as later than its successor.
        let mut latest_possible = Timestamp::now();
        for entry in ledger?.into_iter().filter(|entry| entry.run.starts_with(id_prefix)).take(limit) {
            latest_possible = latest_possible.min(entry.started_at);
            dated_runs.push((latest_possible, entry));
        }
    }
    dated_runs.sort_by_key(|(time, _)| Reverse(*time));
    Ok(History { runs: dated_runs.into_iter().map(|(_, entry)| entry).collect() })
}
