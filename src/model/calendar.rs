//! BigQuery's dates and times as days or microseconds since 1970.

use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime, date};

/// Civil, because `jiff::Timestamp` ends before BigQuery's last day does.
pub(crate) const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
pub(crate) const MICROS_A_DAY: i64 = 86_400_000_000;
/// 0001-01-01 to 9999-12-31.
pub(crate) const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;

pub(crate) fn datetime_micros(text: &str) -> Option<i64> {
    micros(text.parse().ok()?)
}

pub(crate) fn time_micros(text: &str) -> Option<i64> {
    micros(EPOCH.date().to_datetime(text.parse().ok()?))
}

pub(crate) fn date_days(text: &str) -> Option<i32> {
    (micros(text.parse::<Date>().ok()?.into())? / MICROS_A_DAY).try_into().ok()
}

pub(super) fn micros(civil: DateTime) -> Option<i64> {
    civil.duration_since(EPOCH).as_micros().try_into().ok()
}
