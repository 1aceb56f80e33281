//! What an ordinary day of the schedule bills, with and without `census_every`.
//!
//! On an ordinary day the first load is over, no run fails, and no row comes late. Each kind of run is sized by dry
//! runs, and multiplied by how often the schedule gives it.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::price::Price;
use super::timetable::{RunsPerDay, SECONDS_PER_DAY, Timetable};
use crate::bigquery::{BigQuery, Forecast, sql};
use crate::commands::readiness::by_question;
use crate::config::Config;
use crate::model::{Cursor, Lookback, Query, ResolvedView, Result, Selection, View};

/// The interval that is priced for a view that sets none.
const ASSUMED_CENSUS_EVERY: Duration = Duration::from_secs(SECONDS_PER_DAY as u64);

/// A day of all views that have a schedule.
#[derive(Serialize)]
pub(crate) struct Day {
    #[serde(flatten)]
    pub bills: Bills,
    /// The part of each bill that `ready_when` causes.
    pub ready_when: Price,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Bills {
    pub as_configured: Price,
    pub without_census_every: Price,
    /// With each view's own `census_every`, or with one day where it has none.
    pub with_census_every: Price,
}

#[derive(Serialize)]
pub(crate) struct ViewDay {
    /// Runs in an average day. `None` if the view has no schedule, and then its bills are zero.
    pub runs: Option<f64>,
    /// The view's own setting.
    pub census_every: Option<String>,
    #[serde(flatten)]
    pub bills: Bills,
    /// One ordinary run without `census_every`.
    pub run_with_census: Price,
    pub run_between_censuses: Price,
    /// What had to be assumed of the window.
    pub assumption: Option<&'static str>,
}

pub(in crate::commands) struct DayEstimator<'a> {
    config: &'a Config,
    bigquery: &'a BigQuery,
    views: &'a [&'a View],
    /// One for each distinct schedule.
    timetables: Vec<Timetable>,
    now: Timestamp,
}

impl<'a> DayEstimator<'a> {
    pub(in crate::commands) fn new(config: &'a Config, bigquery: &'a BigQuery, views: &'a [&'a View]) -> Self {
        let mut estimator = Self { config, bigquery, views, timetables: Vec::new(), now: Timestamp::now() };
        for view in views {
            if let Some(schedule) = &config.timings.of(view).schedule
                && estimator.timetable_of(view).is_none()
            {
                estimator.timetables.push(Timetable::new(schedule, estimator.now));
            }
        }
        estimator
    }

    fn timetable_of(&self, view: &View) -> Option<&Timetable> {
        let schedule = self.config.timings.of(view).schedule.as_ref()?;
        self.timetables.iter().find(|timetable| timetable.schedule == *schedule)
    }

    /// `unsettled_from` is the view's watermark minus its `lookback`, if it has a watermark.
    pub(in crate::commands) fn view(&self, resolved: &ResolvedView, unsettled_from: Option<Cursor>) -> Result<ViewDay> {
        let view = &resolved.view;
        let mut sizes = RunSizes::new(self.bigquery, resolved, unsettled_from, self.now);
        let timetable = self.timetable_of(view);
        let runs = timetable.map(|timetable| timetable.times_per_day(&[]));
        let days_between_runs = days_between(runs.unwrap_or_default());
        let run_with_census = sizes.run_with_census(days_between_runs)?;
        let run_between_censuses = sizes.run_between_censuses(days_between_runs)?;

        let mut bills = Bills::default();
        if let Some(timetable) = timetable {
            let census_every = view.census_every.unwrap_or(ASSUMED_CENSUS_EVERY);
            let runs_without = timetable.runs_per_day(Duration::ZERO, view.full_pull_every);
            let runs_with = timetable.runs_per_day(census_every, view.full_pull_every);
            bills.without_census_every = sizes.day(runs_without, days_between_runs, days_between_runs)?;
            let days_between_censuses = days_between(runs_with.censuses + runs_with.full_pulls).max(days_between_runs);
            bills.with_census_every = sizes.day(runs_with, days_between_runs, days_between_censuses)?;
            bills.as_configured =
                if view.census_every.is_some() { bills.with_census_every } else { bills.without_census_every };
        }
        Ok(ViewDay {
            runs,
            census_every: view.census_every.map(|interval| humantime::format_duration(interval).to_string()),
            bills,
            run_with_census: run_with_census.into(),
            run_between_censuses: run_between_censuses.into(),
            assumption: sizes.assumption,
        })
    }

    /// Takes each view's day in the views' order, and `None` for a view that failed. Returns `None` if no view has a
    /// schedule.
    pub(in crate::commands) fn total<'d>(
        &self,
        days: impl Iterator<Item = Option<&'d ViewDay>>,
    ) -> Result<Option<Day>> {
        if self.timetables.is_empty() {
            return Ok(None);
        }
        let ready_when = self.ready_when()?;
        let mut parts = vec![Bills::all(ready_when)];
        for (view, day) in self.views.iter().zip(days) {
            if let Some(day) = day {
                parts.push(day.bills);
            } else if self.timetable_of(view).is_some() {
                parts.push(Bills::all(Forecast { bytes_unknown: true, ..Forecast::default() }.into()));
            }
        }
        Ok(Some(Day { bills: parts.into_iter().collect(), ready_when }))
    }

    /// Views that have the same question and are due at the same time share one query.
    fn ready_when(&self) -> Result<Price> {
        let mut forecasts = Vec::new();
        for group in by_question(self.config, self.views) {
            let Some(sql) = &self.config.timings.of(group[0]).ready_when else { continue };
            let mut counted: Vec<&Timetable> = Vec::new();
            let mut queries = 0.0;
            for timetable in group.iter().filter_map(|view| self.timetable_of(view)) {
                if !counted.iter().any(|other| other.schedule == timetable.schedule) {
                    queries += timetable.times_per_day(&counted);
                    counted.push(timetable);
                }
            }
            forecasts.push(self.bigquery.forecast(sql)?.times(queries));
        }
        Ok(forecasts.into_iter().collect())
    }
}

/// What never happens is priced as if it happened daily.
fn days_between(times_per_day: f64) -> f64 {
    if times_per_day > 0.0 { 1.0 / times_per_day } else { 1.0 }
}

impl Bills {
    fn all(price: Price) -> Self {
        Self { as_configured: price, without_census_every: price, with_census_every: price }
    }
}

impl FromIterator<Self> for Bills {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let parts: Vec<_> = parts.into_iter().collect();
        Self {
            as_configured: parts.iter().map(|part| part.as_configured.forecast).collect(),
            without_census_every: parts.iter().map(|part| part.without_census_every.forecast).collect(),
            with_census_every: parts.iter().map(|part| part.with_census_every.forecast).collect(),
        }
    }
}

/// The size of each kind of run of one view.
struct RunSizes<'a> {
    bigquery: &'a BigQuery,
    resolved: &'a ResolvedView,
    /// The lowest cursor that a run would pull right after another. `None` prices every pull as one of all rows.
    window_from: Option<Cursor>,
    assumption: Option<&'static str>,
    /// By SQL, since different kinds of run often have the same query.
    forecasts: HashMap<String, Forecast>,
}

impl<'a> RunSizes<'a> {
    fn new(bigquery: &'a BigQuery, resolved: &'a ResolvedView, unsettled_from: Option<Cursor>, now: Timestamp) -> Self {
        let mut sizes =
            Self { bigquery, resolved, window_from: unsettled_from, assumption: None, forecasts: HashMap::new() };
        if resolved.cursor.is_none() {
            return sizes;
        }
        match (resolved.cursor_kind.at(now), unsettled_from) {
            (Some(_), Some(_)) => {}
            (Some(present), None) => {
                sizes.window_from = Some(present.saturating_sub(resolved.lookback));
                sizes.assumption =
                    Some("with no watermark yet, an ordinary pull is priced as if the source were current");
            }
            (None, Some(_)) => {
                sizes.assumption = Some("an INT64 cursor tells no time, so every pull is priced as the next one");
            }
            (None, None) => {
                sizes.assumption =
                    Some("with an INT64 cursor and no watermark yet, every pull is priced as a full one");
            }
        }
        sizes
    }

    fn day(&mut self, runs: RunsPerDay, days_between_runs: f64, days_between_censuses: f64) -> Result<Price> {
        let mut parts = vec![
            self.run_with_census(days_between_censuses)?.times(runs.censuses),
            self.run_between_censuses(days_between_runs)?.times(runs.between_censuses),
        ];
        if runs.full_pulls > 0.0 {
            parts.push(self.full_pull()?.times(runs.full_pulls));
        }
        Ok(parts.into_iter().collect())
    }

    /// Its pull reaches back to where the window stood at the previous census.
    fn run_with_census(&mut self, days_since_census: f64) -> Result<Forecast> {
        let pull = self.pull(self.window(days_since_census))?;
        if self.resolved.cursor.is_none() {
            return Ok(pull);
        }
        let is_windowed = self.resolved.window_part().is_some();
        let census = if is_windowed { Query::DateCounts } else { Query::Census(Selection::default()) };
        Ok([self.forecast(&census)?, pull].into_iter().sum())
    }

    fn run_between_censuses(&mut self, days_since_run: f64) -> Result<Forecast> {
        self.pull(self.window(days_since_run))
    }

    fn full_pull(&mut self) -> Result<Forecast> {
        let mut from = None;
        if let Some(retain) = self.resolved.view.retain
            && let Some(distance) = self.resolved.cursor_kind.lookback_distance(Lookback::Time(retain))
        {
            from = self.window_from.map(|from| from.saturating_add(self.resolved.lookback).saturating_sub(distance));
        }
        self.pull(from)
    }

    /// The lowest cursor of a pull that has this many days to catch up with. The rows to come cannot be measured, so
    /// the latest days' rows stand for them.
    fn window(&self, days: f64) -> Option<Cursor> {
        let units_per_day = self.resolved.cursor_kind.units_per_day().unwrap_or(0);
        let distance = (days * units_per_day as f64).round() as Cursor;
        Some(self.window_from?.saturating_sub(distance))
    }

    fn pull(&mut self, from: Option<Cursor>) -> Result<Forecast> {
        let from = from.map(|from| from.max(self.resolved.cursor_kind.lowest()));
        self.forecast(&Query::Pull(Selection { from, ..Selection::default() }))
    }

    fn forecast(&mut self, query: &Query) -> Result<Forecast> {
        let sql = sql::query(self.resolved, query);
        if let Some(known) = self.forecasts.get(&sql) {
            return Ok(*known);
        }
        // A window that is empty at this moment would be free, but an ordinary run finds rows in it.
        let forecast = self.bigquery.forecast(&sql)?.at_least_the_minimum();
        self.forecasts.insert(sql, forecast);
        Ok(forecast)
    }
}
