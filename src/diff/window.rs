//! The window: the rows that a run pulls whatever the census finds, and whether it takes a census at all.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::model::{
    Column, ConfigHashes, Cursor, CursorKind, Error, LastCensus, LastPull, Options, ResolvedView, Result, Watermark,
};

/// A census or a full pull is due once this share of its interval has passed.
///
/// Daily runs start a little earlier or later each day. Without this slack, "24h" would often mean two days.
pub(crate) const INTERVAL_SLACK: f64 = 0.95;

const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

/// Why a run pulls every row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FullPull {
    NoCursor,
    NoWatermark,
    Resend,
    Requested,
    ConfigChanged,
    Due,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    /// The watermark that this run starts from.
    pub watermark: Option<Cursor>,
    /// Rows at or above this cursor may still change without a new one. It is the watermark minus `lookback`.
    pub unsettled_from: Option<Cursor>,
    /// The lowest cursor that is pulled: `unsettled_from`, or `None` for a full pull.
    pub from: Option<Cursor>,
    pub full_pull: Option<FullPull>,
    /// Without a census, the run sees only the window.
    pub takes_census: bool,
    /// The columns or settings have changed in a way that alters the record of an unchanged row.
    pub records_changed: bool,
}

impl Window {
    pub(crate) fn new(resolved: &ResolvedView, last: &LastPull, options: &Options, now: Timestamp) -> Result<Self> {
        let requested = match (&options.from, resolved.cursor_column()) {
            (Some(text), Some(cursor)) => parse_from(cursor, resolved.cursor_kind, text)?,
            _ => Cursor::MAX,
        };
        // `--from` only moves it back. Moving it forward would skip the edits that share the old watermark's cursor.
        let trusted = trusted_watermark(resolved, last, now);
        let watermark = trusted.map(|watermark| watermark.value.min(requested));
        let mut unsettled_from = trusted.map(|watermark| {
            let newest = watermark.below_outlier.unwrap_or(watermark.value).min(requested);
            newest.saturating_sub(resolved.lookback).max(resolved.cursor_kind.lowest())
        });
        let hashes = ConfigHashes::of(resolved);
        let last_hashes = last.config_hashes.unwrap_or(hashes);

        let full_pull = if resolved.cursor.is_none() {
            Some(FullPull::NoCursor)
        } else if watermark.is_none() {
            Some(FullPull::NoWatermark)
        } else if options.resend {
            Some(FullPull::Resend)
        } else if options.full {
            Some(FullPull::Requested)
        } else if last_hashes != hashes {
            Some(FullPull::ConfigChanged)
        } else if is_full_pull_due(resolved, last, now) {
            Some(FullPull::Due)
        } else {
            None
        };
        let takes_census = full_pull.is_some() || is_census_due(resolved, last, options, now);
        if takes_census && let Some(since) = last.since_census {
            // A row may have been away while those runs moved the watermark past it, and be back with the same cursor.
            unsettled_from = unsettled_from.min(Some(since.pulled_from));
        }
        let from = if full_pull.is_some() { None } else { unsettled_from };
        Ok(Self {
            watermark,
            unsettled_from,
            from,
            full_pull,
            takes_census,
            records_changed: last_hashes.records != hashes.records,
        })
    }

    /// A NULL cursor is in every window, since nothing tells when such a row has changed.
    #[inline]
    pub(crate) fn contains(&self, cursor: Option<Cursor>) -> bool {
        match (cursor, self.from) {
            (Some(cursor), Some(from)) => cursor >= from,
            _ => true,
        }
    }

    /// Whether the source has moved on from this cursor, so that a row cannot change and keep it.
    pub(super) fn is_settled(&self, cursor: Option<Cursor>) -> bool {
        match (cursor, self.unsettled_from) {
            (Some(cursor), Some(unsettled_from)) => cursor < unsettled_from,
            _ => false,
        }
    }

    /// Whether a windowed view reads a date: it is in the window, or its number of rows is not the one last confirmed.
    pub(crate) fn reads_date(&self, date: Option<Cursor>, confirmed_rows: Option<u64>, rows_now: u64) -> bool {
        self.contains(date) || confirmed_rows != Some(rows_now)
    }
}

/// The last run's watermark, unless it says nothing about this view or was set by a clock that ran far ahead.
fn trusted_watermark<'a>(resolved: &ResolvedView, last: &'a LastPull, now: Timestamp) -> Option<&'a Watermark> {
    let watermark = last.watermark.as_ref().filter(|watermark| watermark.applies_to(resolved))?;
    // Such a clock takes rows that are dated in the future for present ones. An integer cursor does not depend on it.
    let is_from_the_future = watermark.moved_at.duration_since(now) > MAX_CLOCK_SKEW;
    if is_from_the_future && watermark.kind != CursorKind::Int64 {
        return None;
    }
    Some(watermark)
}

fn is_full_pull_due(resolved: &ResolvedView, last: &LastPull, now: Timestamp) -> bool {
    let Some(interval) = resolved.view.full_pull_every else { return false };
    let Some(last_full_pull) = last.full_pull_at else { return true };
    has_passed(interval, last_full_pull, now)
}

fn is_census_due(resolved: &ResolvedView, last: &LastPull, options: &Options, now: Timestamp) -> bool {
    let (Some(interval), Some(census)) = (resolved.view.census_every, last.last_census) else { return true };
    let has_other_settings = census != LastCensus::new(&resolved.view, census.at);
    options.needs_census() || has_other_settings || has_passed(interval, census.at, now)
}

fn has_passed(interval: Duration, since: Timestamp, now: Timestamp) -> bool {
    now.duration_since(since).unsigned_abs() >= interval.mul_f64(INTERVAL_SLACK)
}

fn parse_from(cursor: &Column, kind: CursorKind, text: &str) -> Result<Cursor> {
    const DAYS_TO_2026: Cursor = 20_454;

    kind.parse(text).ok_or_else(|| {
        let example = kind.units_per_day().map_or(1000, |day| day * DAYS_TO_2026);
        Error::config(format!(
            "--from {text} is no value for the cursor {}, which has the type {}",
            cursor.name, cursor.ty
        ))
        .remedy(format!("write it like {}", kind.format(example)))
    })
}
