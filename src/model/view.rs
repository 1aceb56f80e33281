//! A view as the config and the catalog define it, before its real columns are known.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Secret;

/// Column names here are as typed; [`super::ResolvedView`] matches them to the real ones.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub name: String,
    /// The topic's records name this as their source, also if `query` is read in its place.
    pub source: TableName,
    pub query: Option<String>,
    /// Columns that replace the source's or are added to them, in the config's order.
    pub computed: Vec<Computed>,
    pub topic: TopicSpec,
    /// The changes topic. It is created with the data topic's real number of partitions, whatever this spec says.
    pub changes: Option<TopicSpec>,
    pub key: Vec<String>,
    /// `None` for `cursor = false`: every run compares every row.
    pub cursor: Option<String>,
    /// For a catalog history view, the names that its native partition column may have. Otherwise empty.
    pub history_dates: Vec<String>,
    pub lookback: Lookback,
    /// Of several rows with one key, the one that is highest in these columns wins. Empty if keys are unique.
    pub latest_by: Vec<String>,
    pub filter: Option<String>,
    /// `snapshot = "latest"`: only the rows with the view's largest cursor are published.
    pub latest_snapshot: bool,
    pub columns: Option<Vec<String>>,
    pub exclude_columns: Vec<String>,
    pub hash_columns: Vec<String>,
    pub hash_key: Option<Secret>,
    pub ignore_changes: Vec<String>,
    pub unordered: Vec<String>,
    /// Names in the four lists above that came from the catalog or `[defaults]`, which this view may lack.
    pub inherited_names: Vec<String>,
    pub deletes: bool,
    /// A SQL condition for the rows that the source has marked as deleted.
    pub delete_when: Option<String>,
    /// In a windowed view, dates that lie further than this below the watermark are deleted.
    pub retain: Option<Duration>,
    pub max_delete_percent: f64,
    /// `None` turns the update guard off.
    pub max_update_percent: Option<f64>,
    pub full_pull_every: Option<Duration>,
    /// `None` takes a census in every run.
    pub census_every: Option<Duration>,
    pub on_bad_row: OnBadRow,
    pub key_format: KeyFormat,
    pub value_format: ValueFormat,
    pub timestamps: Timestamps,
}

impl View {
    pub(crate) const DEFAULT_CURSOR: &str = "_changed_at";

    /// A view with every setting at its default.
    pub(crate) fn new(name: &str, source: TableName, topic: &str, key: Vec<String>) -> Self {
        Self {
            name: name.to_owned(),
            source,
            query: None,
            computed: Vec::new(),
            topic: TopicSpec { name: topic.to_owned(), partitions: 6, config: BTreeMap::new() },
            changes: None,
            key_format: if key.len() == 1 { KeyFormat::String } else { KeyFormat::Avro },
            key,
            cursor: Some(Self::DEFAULT_CURSOR.to_owned()),
            history_dates: Vec::new(),
            lookback: Lookback::Count(0),
            latest_by: Vec::new(),
            filter: None,
            latest_snapshot: false,
            columns: None,
            exclude_columns: Vec::new(),
            hash_columns: Vec::new(),
            hash_key: None,
            ignore_changes: Vec::new(),
            unordered: Vec::new(),
            inherited_names: Vec::new(),
            deletes: true,
            delete_when: None,
            retain: None,
            max_delete_percent: 10.0,
            max_update_percent: None,
            full_pull_every: None,
            census_every: None,
            on_bad_row: OnBadRow::Fail,
            value_format: ValueFormat::Avro,
            timestamps: Timestamps::Micros,
        }
    }

    /// The expression of the computed column of this name, if there is one.
    pub(crate) fn computed_sql(&self, name: &str) -> Option<&str> {
        let computed = self.computed.iter().find(|computed| computed.name.to_lowercase() == name.to_lowercase())?;
        Some(&computed.sql)
    }

    /// Whether `filter` restricts every scan of the source. `latest_by` and `snapshot` must see the rows that fail it.
    pub(crate) fn filters_every_scan(&self) -> bool {
        self.latest_by.is_empty() && !self.latest_snapshot
    }

    pub(crate) fn uses_avro(&self) -> bool {
        self.key_format == KeyFormat::Avro || self.value_format == ValueFormat::Avro
    }
}

/// A column whose value is a SQL expression over the source's own columns.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Computed {
    pub name: String,
    pub sql: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TableName {
    pub project: String,
    pub dataset: String,
    pub table: String,
}

impl TableName {
    /// The name that stands for a view's `query`. It is the view's own, so that an edit of the query is no new source.
    pub(crate) fn of_query(view: &str) -> Self {
        Self { project: String::new(), dataset: String::new(), table: view.to_owned() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.dataset.is_empty() {
            return f.write_str(&self.table);
        }
        write!(f, "{}.{}.{}", self.project, self.dataset, self.table)
    }
}

/// How to create the topic if it is missing.
#[derive(Clone, Debug)]
pub(crate) struct TopicSpec {
    pub name: String,
    pub partitions: i32,
    /// The user's `topic_config`, which overrides viewtide's defaults. A changes topic's also has its cleanup policy
    /// and retention.
    pub config: BTreeMap<String, String>,
}

impl TopicSpec {
    /// The transactional id and the consumer group. It starts with the topic's name, so one prefix ACL covers all three.
    pub(crate) fn transactional_id(&self) -> String {
        format!("{}.viewtide", self.name)
    }

    pub(crate) fn key_subject(&self) -> String {
        format!("{}-key", self.name)
    }

    pub(crate) fn value_subject(&self) -> String {
        format!("{}-value", self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lookback {
    Time(Duration),
    /// A distance on an INT64 cursor. Zero is valid for every kind of cursor.
    Count(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnBadRow {
    Fail,
    Skip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum KeyFormat {
    String,
    Avro,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ValueFormat {
    Avro,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Timestamps {
    Micros,
    Millis,
    String,
}
