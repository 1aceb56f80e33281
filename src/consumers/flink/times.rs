//! Flink SQL that turns a number or a text from the topic into a time, to the microsecond and in any session time zone.
//!
//! Flink's functions for this stop at milliseconds. Only a cast from text keeps microseconds, and a cast to
//! TIMESTAMP_LTZ reads the text in the session's zone, where some times are ambiguous. So the fraction is cast on a
//! fixed day, and the distance from that day is added as an interval, which keeps the fraction and ignores the zone.

/// No time zone changed its offset on this day.
const FIXED_DAY: &str = "2020-02-05";
/// Its start in UTC, in seconds since 1970.
const FIXED_DAY_SECONDS: i64 = 1_580_860_800;

/// The start of the fixed day in the session's zone, in seconds since 1970.
fn local_fixed_day_seconds() -> String {
    format!("TIMESTAMPDIFF(SECOND, TO_TIMESTAMP_LTZ(0, 3), CAST('{FIXED_DAY} 00:00:00' AS TIMESTAMP_LTZ(3)))")
}

pub(super) fn timestamp_from_micros(micros: &str) -> String {
    from_micros(micros, "TIMESTAMP_LTZ(6)", &local_fixed_day_seconds())
}

pub(super) fn datetime_from_micros(micros: &str) -> String {
    from_micros(micros, "TIMESTAMP(6)", &FIXED_DAY_SECONDS.to_string())
}

fn from_micros(micros: &str, ty: &str, fixed_day_seconds: &str) -> String {
    // MOD alone is negative before 1970.
    let fraction = format!("MOD(MOD({micros}, 1000000) + 1000000, 1000000)");
    let on_fixed_day = format!("CAST('{FIXED_DAY} 00:00:00.' || LPAD(CAST({fraction} AS STRING), 6, '0') AS {ty})");
    let seconds = format!("({micros} - {fraction}) / 1000000");
    format!("{on_fixed_day}\n    + ({seconds}\n      - {fixed_day_seconds}) * INTERVAL '1' SECOND")
}

/// `text` is like `2026-03-01T12:34:56.789Z`.
pub(super) fn timestamp_from_text(text: &str) -> String {
    let on_fixed_day = format!("CAST('{FIXED_DAY} ' || REPLACE(SUBSTR({text}, 12), 'Z', '') AS TIMESTAMP_LTZ(6))");
    let days = format!("CAST(TIMESTAMPDIFF(DAY, DATE '1970-01-01', CAST(SUBSTR({text}, 1, 10) AS DATE)) AS BIGINT)");
    format!("{on_fixed_day}\n    + ({days} * 86400\n      - {}) * INTERVAL '1' SECOND", local_fixed_day_seconds())
}

pub(super) fn datetime_from_text(text: &str) -> String {
    format!("CAST(REPLACE({text}, 'T', ' ') AS TIMESTAMP(6))")
}

/// The text that a JSON value has for the same TIME. `count` is in units of which a second has ten to the `digits`.
pub(super) fn time_text(count: &str, digits: u32) -> String {
    let per_second = 10_u32.pow(digits);
    let datetime = format!("TIMESTAMP '1970-01-01 00:00:00' + ({count} / {per_second}) * INTERVAL '1' SECOND");
    let whole = format!("SUBSTR(CAST({datetime} AS STRING), 12, 8)");
    let fraction = format!("LPAD(CAST(MOD({count}, {per_second}) AS STRING), {digits}, '0')");
    format!("{whole}\n    || REGEXP_REPLACE('.' || {fraction}, '[.]?0+$', '')")
}
