//! What a run reports: to its caller, in the ledger and on the runs topic.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Column, Error, ErrorKind, KeyFormat, Peak, RecordLayout, ResolvedView, ValueFormat, View};

/// The outcome of one run over one or more views.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunReport {
    /// The run's id, as in the `viewtide.run` header of its records.
    pub run: String,
    /// One report per view, in the config's order.
    pub views: Vec<Report>,
}

/// How a view's run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// The topic equals the view.
    #[default]
    Ok,
    /// The run finished, but a person should read its warnings: deletes or updates were held, rows were skipped, or
    /// the run record could not be written.
    Attention,
    /// The run did not finish, and the watermark has not moved.
    Failed,
}

impl Status {
    /// The status as JSON spells it.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Attention => "attention",
            Self::Failed => "failed",
        }
    }
}

/// The outcome of one view's run. Of a failed run, `created`, `updated` and `deleted` count what Kafka committed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Report {
    /// The view's name in the config.
    pub view: String,
    /// The topic that it is published to.
    pub topic: String,
    /// How the run ended.
    pub status: Status,
    /// The watermark that the run found: ISO 8601, or digits for an INT64 cursor.
    pub watermark_before: Option<String>,
    /// The watermark that the run left.
    pub watermark: Option<String>,
    /// Whether the run took a census. If not, vanished keys and late rows wait for the next one.
    #[serde(default = "every_run_took_a_census")]
    pub censused: bool,
    /// Rows read in full from BigQuery.
    pub pulled: u64,
    /// Rows sent whose key was new.
    pub created: u64,
    /// Rows sent whose key the topic had.
    pub updated: u64,
    /// Rows read and not sent, because the topic had them as they are.
    pub unchanged: u64,
    /// Tombstones sent.
    pub deleted: u64,
    /// Vanished keys whose tombstones wait for approval.
    pub deletes_held: u64,
    /// The id of those keys, which `sync --release` takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    /// Updates that exceed `max_update_percent` and wait for approval. If there are any, the run has sent nothing.
    pub updates_held: u64,
    /// Rows that could not be sent, under `on_bad_row = "skip"`.
    pub skipped: u64,
    /// What BigQuery billed for this view's queries.
    pub bytes_billed: u64,
    /// What a person should know.
    pub warnings: Vec<String>,
    /// Why the run failed, and the remedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What this process knows of `error` beyond its text.
    #[serde(skip)]
    pub(crate) cause: Option<Cause>,
}

/// That was so in the releases that did not write `censused`.
fn every_run_took_a_census() -> bool {
    true
}

/// Why a run failed, for the code that retries it or shows it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cause {
    pub kind: ErrorKind,
    /// See [`Error::may_pass`].
    pub may_pass: bool,
    /// See [`Error::summary`].
    pub summary: String,
}

impl Report {
    pub(crate) fn new(view: &View) -> Self {
        Self { view: view.name.clone(), topic: view.topic.name.clone(), ..Self::default() }
    }

    /// The view did not start, because its `ready_when` was not true.
    pub(crate) fn is_waiting_for_source(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.kind == ErrorKind::NotReady)
    }

    pub(crate) fn failed(self, error: &Error) -> Self {
        let cause = Cause { kind: error.kind(), may_pass: error.may_pass(), summary: error.summary() };
        Self { status: Status::Failed, error: Some(error.to_string()), cause: Some(cause), ..self }
    }
}

/// One query, as the ledger keeps it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Job {
    /// `census`, `pull` or `counts`.
    pub purpose: String,
    pub sql: String,
    /// `None` if the query was refused before it started.
    pub id: Option<String>,
    pub bytes_estimated: u64,
    pub bytes_billed: u64,
    /// BigQuery hid the query's bytes, so both numbers are zero.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub bytes_unknown: bool,
}

/// One run of one view, as `history` shows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LedgerEntry {
    pub run: String,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    #[serde(flatten, with = "stored_report")]
    pub report: Report,
    /// The lowest cursor of the window; `None` for a full pull.
    pub pulled_from: Option<String>,
    /// Why the mirror was rebuilt from the topic, if it was.
    pub rebuilt: Option<String>,
    /// Records read back from the topic.
    pub replayed: u64,
    /// Keys that the census counted.
    pub census: u64,
    pub stragglers: u64,
    pub jobs: Vec<Job>,
    pub key_schema_id: Option<u32>,
    pub value_schema_id: Option<u32>,
    /// The last data record of each partition written.
    pub offsets: BTreeMap<String, i64>,
    /// The same for the changes topic.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub changes_offsets: BTreeMap<String, i64>,
    pub stage_ms: BTreeMap<String, u64>,
}

/// A report in the ledger leaves out `censused` and `updates_held` where they have the values that an entry of an
/// earlier release implies. Such an entry therefore reads and writes back unchanged.
mod stored_report {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
    use serde_json::{Map, Value};

    use super::{Report, Status};

    fn implied_censused(report: &Report) -> bool {
        report.status != Status::Failed
    }

    pub(super) fn serialize<S: Serializer>(report: &Report, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = serde_json::to_value(report).and_then(Map::<String, Value>::deserialize);
        let mut fields = fields.map_err(ser::Error::custom)?;
        if report.censused == implied_censused(report) {
            fields.shift_remove("censused");
        }
        if report.updates_held == 0 {
            fields.shift_remove("updates_held");
        }
        fields.serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Report, D::Error> {
        let fields = Value::deserialize(deserializer)?;
        let mut report = Report::deserialize(&fields).map_err(de::Error::custom)?;
        if fields.get("censused").is_none() {
            report.censused = implied_censused(&report);
        }
        Ok(report)
    }
}

/// What a topic can never change once it has records: the source, and all that decides a record's key bytes, partition
/// and format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TopicContract {
    pub source: String,
    pub key: Vec<Column>,
    pub key_format: KeyFormat,
    pub value_format: ValueFormat,
    pub key_schema_id: Option<u32>,
    pub partitions: usize,
}

impl TopicContract {
    pub(crate) fn new(resolved: &ResolvedView, key_schema_id: Option<u32>, partitions: usize) -> Self {
        let View { source, key_format, value_format, .. } = resolved.view.clone();
        Self {
            source: source.to_string(),
            key: resolved.key_columns(),
            key_format,
            value_format,
            key_schema_id,
            partitions,
        }
    }
}

/// The value that a finished run writes to the runs topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunRecord {
    pub run: String,
    #[serde(flatten)]
    pub report: Report,
    pub topic_id: Option<String>,
    /// The last data record of each partition written.
    pub offsets: BTreeMap<String, i64>,
    /// The same for the changes topic.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub changes_offsets: BTreeMap<String, i64>,
    pub finished_at: Timestamp,
    /// Live keys on the topic.
    pub keys: u64,
    /// Meant for viewtide itself, on a host that has no state.
    pub recovery: Recovery,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Recovery {
    #[serde(rename = "binding")]
    pub contract: TopicContract,
    /// For each partition, an offset that the log had reached.
    pub reached: Vec<i64>,
    /// These three are as in the checkpoint. The first release did not write them.
    #[serde(default)]
    pub columns: Vec<Column>,
    #[serde(default)]
    pub layout: Option<RecordLayout>,
    #[serde(default)]
    pub peaks: Vec<Peak>,
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_entry_of_an_earlier_release_took_a_census_unless_it_failed() {
        for (status, censused) in [("ok", true), ("attention", true), ("failed", false)] {
            let entry: LedgerEntry = from_value(json!({ "status": status })).unwrap();
            assert_eq!(entry.report.censused, censused, "{status}");
        }
    }

    #[test]
    fn the_ledger_keeps_whether_a_run_took_a_census_and_held_updates() {
        for status in [Status::Ok, Status::Failed] {
            for (censused, updates_held) in [(true, 0), (false, 12)] {
                let report = Report { status, censused, updates_held, ..Report::default() };
                let entry = LedgerEntry { report, ..LedgerEntry::default() };
                assert_eq!(from_value::<LedgerEntry>(json!(entry)).unwrap(), entry);
            }
        }
    }
}
