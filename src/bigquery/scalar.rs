//! Exact conversions between BigQuery's text forms and numbers. None goes through a float.

use arrow_buffer::i256;

use crate::model::ColumnType;

const TEN: i256 = i256::from_i128(10);
const NANOS_A_SECOND: u128 = 1_000_000_000;

/// The number in `text` times ten to the `scale`, if that is a whole number.
pub(super) fn decimal(text: &str, scale: u8) -> Option<i256> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (negative, digits) = signed(mantissa);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let fraction = fraction.trim_end_matches('0');
    // Summed with its sign, because the lowest value has no positive twin.
    let value = whole.chars().chain(fraction.chars()).try_fold(i256::ZERO, |sum, digit| {
        let digit = i128::from(digit.to_digit(10)?);
        sum.checked_mul(TEN)?.checked_add(i256::from_i128(if negative { -digit } else { digit }))
    })?;
    shift(value, i64::from(scale) + i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64)
}

/// `value` times ten to the `places`, if that is a whole number.
pub(super) fn shift(value: i256, places: i64) -> Option<i256> {
    if places == 0 || value == i256::ZERO {
        return Some(value);
    }
    let factor = TEN.checked_pow(places.unsigned_abs().try_into().ok()?)?;
    if places > 0 { value.checked_mul(factor) } else { (value % factor == i256::ZERO).then(|| value / factor) }
}

/// A test of whether an unscaled value has at most this many digits. BIGNUMERIC claims 76 and uses all 256 bits.
pub(super) fn fits(precision: u8, scale: u8) -> impl Fn(&i256) -> bool {
    let unbounded = ColumnType::Decimal { precision, scale } == ColumnType::BIGNUMERIC;
    let limit = TEN.checked_pow(precision.into()).filter(|_| !unbounded);
    move |value| limit.is_none_or(|limit| -limit < *value && *value < limit)
}

/// Microseconds, as asked for; or seconds with a point or an exponent, from a server that ignores the request.
pub(super) fn timestamp_micros(text: &str) -> Option<i64> {
    match text.contains(['.', 'e', 'E']) {
        true => decimal(text, 6)?.to_i128()?.try_into().ok(),
        false => text.parse().ok(),
    }
}

/// `[-]Y-M [-]D [-]H:M:S[.F]`, with the fraction in groups of three digits.
pub(super) fn interval_text(months: i32, days: i32, nanos: i128) -> String {
    let sign = |negative| if negative { "-" } else { "" };
    let (months_sign, time_sign) = (sign(months < 0), sign(nanos < 0));
    let (years, months) = (months.unsigned_abs() / 12, months.unsigned_abs() % 12);
    let (seconds, fraction) = (nanos.unsigned_abs() / NANOS_A_SECOND, nanos.unsigned_abs() % NANOS_A_SECOND);
    let fraction = format!(".{fraction:09}");
    let fraction = fraction.trim_end_matches("000").trim_end_matches('.');
    let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!("{months_sign}{years}-{months} {days} {time_sign}{hours}:{minutes}:{seconds}{fraction}")
}

/// The same interval as [`interval_text`] writes it.
pub(super) fn canonical_interval(text: &str) -> Option<String> {
    let [year_month, days, time] = parts(text, ' ')?;
    let ((months_negative, year_month), (time_negative, time)) = (signed(year_month), signed(time));
    let ([years, months], [hours, minutes, seconds]) = (parts(year_month, '-')?, parts(time, ':')?);
    let number = |digits: &str| digits.parse::<u32>().ok().map(i128::from);
    let months = i32::try_from(number(years)? * 12 + number(months)?).ok()?;
    let seconds = i128::from(u64::try_from(decimal(seconds, 9)?.to_i128()?).ok()?);
    let nanos = (number(hours)? * 60 + number(minutes)?) * 60 * NANOS_A_SECOND as i128 + seconds;
    let (months, nanos) = (if months_negative { -months } else { months }, if time_negative { -nanos } else { nanos });
    Some(interval_text(months, days.parse().ok()?, nanos))
}

fn parts<const N: usize>(text: &str, separator: char) -> Option<[&str; N]> {
    text.split(separator).collect::<Vec<_>>().try_into().ok()
}

fn signed(text: &str) -> (bool, &str) {
    text.strip_prefix('-').map_or((false, text), |rest| (true, rest))
}
