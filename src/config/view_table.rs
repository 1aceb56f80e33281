//! The keys of a `[views.NAME]` table or of `[defaults]`, and what each one sets in a [`View`].

use std::time::Duration;

use serde::Deserialize;

use super::problem::Result;
use super::properties::TopicConfig;
use super::raw::{Raw, Written};
use super::running::Timeout;
use super::schedule::CronPattern;
use super::setting::{Parse, Setting, value};
use super::units::{Interval, Percent};
use super::user_sql::{self, ComputedColumns, EmbeddedSql};
use super::values::{ColumnName, Columns, Count, NonEmptyColumns, OrBlank, Sql, Text};
use crate::model::{KeyFormat, Lookback, OnBadRow, Timestamps, ValueFormat, View};

pub(super) const MAX_PARTITIONS: i32 = 10_000;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ViewTable {
    pub source: Option<Setting<Text>>,
    pub query: Option<Setting<EmbeddedSql>>,
    pub computed: Option<Setting<ComputedColumns>>,
    pub topic: Option<Setting<Text>>,
    pub key: Option<Setting<NonEmptyColumns>>,
    pub cursor: Option<Setting<CursorColumn>>,
    pub lookback: Option<Setting<Lookback>>,
    pub latest_by: Option<Setting<Columns>>,
    pub filter: Option<Setting<OrBlank<Sql>>>,
    pub snapshot: Option<Setting<LatestSnapshot>>,
    pub columns: Option<Setting<NonEmptyColumns>>,
    pub exclude_columns: Option<Setting<Columns>>,
    pub hash_columns: Option<Setting<Columns>>,
    pub ignore_changes: Option<Setting<Columns>>,
    pub unordered: Option<Setting<Columns>>,
    pub deletes: Option<Setting<bool>>,
    pub delete_when: Option<Setting<OrBlank<EmbeddedSql>>>,
    pub retain: Option<Setting<OrBlank<Retention>>>,
    pub max_delete_percent: Option<Setting<Percent>>,
    pub max_update_percent: Option<Setting<OrBlank<Percent>>>,
    pub full_pull_every: Option<Setting<OrBlank<Interval>>>,
    pub census_every: Option<Setting<OrBlank<CensusInterval>>>,
    pub changes: Option<Setting<bool>>,
    pub changes_topic: Option<Setting<Text>>,
    pub changes_retention: Option<Setting<OrBlank<Retention>>>,
    pub on_bad_row: Option<Setting<OnBadRow>>,
    pub partitions: Option<Setting<Count<MAX_PARTITIONS>>>,
    pub topic_config: Option<Setting<TopicConfig>>,
    pub key_format: Option<Setting<KeyFormat>>,
    pub value_format: Option<Setting<ValueFormat>>,
    pub timestamps: Option<Setting<Timestamps>>,
    pub schedule: Option<Setting<OrBlank<CronPattern>>>,
    pub ready_when: Option<Setting<OrBlank<Sql>>>,
    pub timeout: Option<Setting<Timeout>>,
}

impl ViewTable {
    /// Overrides the view's settings with those that this table has.
    ///
    /// `source`, `query`, `topic`, `key`, `key_format` and the keys of the changes topic depend on more than one table,
    /// so they are resolved separately. The keys that say when a view runs go into its `Timing`.
    pub(super) fn apply_to(&self, view: &mut View) {
        set(&mut view.cursor, &self.cursor);
        set(&mut view.lookback, &self.lookback);
        set(&mut view.latest_by, &self.latest_by);
        set(&mut view.filter, &self.filter);
        set(&mut view.latest_snapshot, &self.snapshot);
        set(&mut view.ignore_changes, &self.ignore_changes);
        set(&mut view.unordered, &self.unordered);
        set(&mut view.deletes, &self.deletes);
        set(&mut view.delete_when, &self.delete_when);
        set(&mut view.retain, &self.retain);
        set(&mut view.max_delete_percent, &self.max_delete_percent);
        set(&mut view.full_pull_every, &self.full_pull_every);
        set(&mut view.max_update_percent, &self.max_update_percent);
        set(&mut view.census_every, &self.census_every);
        set(&mut view.on_bad_row, &self.on_bad_row);
        set(&mut view.topic.partitions, &self.partitions);
        set(&mut view.value_format, &self.value_format);
        set(&mut view.timestamps, &self.timestamps);
        if let Some(columns) = value(&self.columns) {
            view.columns = Some(columns);
        }
        // Replacing these lists would publish a private column as soon as a view hides one of its own.
        view.exclude_columns.extend(value(&self.exclude_columns).unwrap_or_default());
        view.hash_columns.extend(value(&self.hash_columns).unwrap_or_default());
        user_sql::merge(&mut view.computed, value(&self.computed).unwrap_or_default());
        view.topic.config.extend(value(&self.topic_config).unwrap_or_default());
    }
}

fn set<P: Parse>(field: &mut P::Output, setting: &Option<Setting<P>>) {
    if let Some(value) = value(setting) {
        *field = value;
    }
}

/// The `cursor` key: a column's name, or `false` for none. A column that is called so is written in backticks.
pub(super) struct CursorColumn;

impl Parse for CursorColumn {
    type Output = Option<String>;

    fn parse(raw: &Raw) -> Result<Option<String>> {
        if raw.verbatim()?.trim().eq_ignore_ascii_case("false") {
            return Ok(None);
        }
        if raw.is_written(Written::Bare) {
            return Err(raw.invalid("must be text in quotes").remedy("name a column, or write false for none"));
        }
        ColumnName::parse(raw).map(Some)
    }
}

/// The `census_every` key.
pub(super) struct CensusInterval;

impl Parse for CensusInterval {
    type Output = Duration;

    fn parse(raw: &Raw) -> Result<Duration> {
        let interval = Duration::parse(raw)?;
        if interval.is_zero() {
            return Err(raw
                .invalid("is zero, which could mean always or never")
                .remedy("write a duration such as \"1d\", or \"\" for a census in every run"));
        }
        Ok(interval)
    }
}

/// The `retain` and `changes_retention` keys.
pub(super) struct Retention;

impl Parse for Retention {
    type Output = Duration;

    fn parse(raw: &Raw) -> Result<Duration> {
        let retention = Duration::parse(raw)?;
        if retention.is_zero() {
            return Err(raw
                .invalid("is zero, which could mean everything or nothing")
                .remedy("write a number of days such as \"90d\", or \"\" to keep everything"));
        }
        Ok(retention)
    }
}

/// The `snapshot` key: true for `"latest"`, and false for `"all"`.
pub(super) struct LatestSnapshot;

impl Parse for LatestSnapshot {
    type Output = bool;

    fn parse(raw: &Raw) -> Result<bool> {
        raw.one_of(&[("all", false), ("latest", true)])
    }
}

impl Parse for OnBadRow {
    type Output = Self;

    fn parse(raw: &Raw) -> Result<Self> {
        raw.one_of(&[("fail", Self::Fail), ("skip", Self::Skip)])
    }
}

impl Parse for KeyFormat {
    type Output = Self;

    fn parse(raw: &Raw) -> Result<Self> {
        raw.one_of(&[("string", Self::String), ("avro", Self::Avro)])
    }
}

impl Parse for ValueFormat {
    type Output = Self;

    fn parse(raw: &Raw) -> Result<Self> {
        raw.one_of(&[("avro", Self::Avro), ("json", Self::Json)])
    }
}

impl Parse for Timestamps {
    type Output = Self;

    fn parse(raw: &Raw) -> Result<Self> {
        raw.one_of(&[("micros", Self::Micros), ("millis", Self::Millis), ("string", Self::String)])
    }
}
