//! The one text form of each scalar, shared by JSON values, string keys and Avro strings.

use std::fmt;
use std::io::Write;
use std::ops::RangeInclusive;

use arrow_buffer::i256;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::cell::{Cell, Clock, Unencodable};
use crate::model::ColumnType;
use crate::model::calendar::{DAYS, EPOCH, MICROS_A_DAY, date_days, datetime_micros, time_micros};

const MICROS: RangeInclusive<i64> = *DAYS.start() * MICROS_A_DAY..=(*DAYS.end() + 1) * MICROS_A_DAY - 1;
const OUTSIDE_THE_YEARS: &str = "a date outside the years 1 to 9999";

/// Avro could carry more, but what has no text could not be read back or verified.
#[inline]
pub(super) fn checked_days(days: i32) -> Result<i64, Unencodable> {
    Some(days.into()).filter(|days| DAYS.contains(days)).ok_or_else(|| Unencodable::new(OUTSIDE_THE_YEARS))
}

#[inline]
pub(super) fn checked_micros(micros: i64, clock: Clock) -> Result<i64, Unencodable> {
    match clock {
        Clock::Time if !(0..MICROS_A_DAY).contains(&micros) => Err(Unencodable::new("a time outside the day")),
        _ if !MICROS.contains(&micros) => Err(Unencodable::new(OUTSIDE_THE_YEARS)),
        _ => Ok(micros),
    }
}

pub(super) fn write(cell: &Cell<'_>, out: &mut Vec<u8>) -> Result<(), Unencodable> {
    match *cell {
        Cell::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Cell::Int(value) => show(value, out),
        Cell::Float(value) => float(value, out),
        Cell::Text(value) => out.extend_from_slice(value.as_bytes()),
        Cell::Bytes(value) => show(base64::display::Base64Display::new(value, &BASE64_STANDARD), out),
        Cell::Decimal(unscaled, scale) => decimal(unscaled, scale, out),
        Cell::WideDecimal(unscaled, scale) => decimal(unscaled, scale, out),
        Cell::Date(days) => show(civil(checked_days(days)? * MICROS_A_DAY).date(), out),
        Cell::Clock(micros, clock) => {
            let civil = civil(checked_micros(micros, clock)?);
            match clock {
                Clock::Time => show(civil.time(), out),
                Clock::DateTime => show(civil, out),
                Clock::Timestamp => show(format_args!("{civil}Z"), out),
            }
        }
        Cell::Array(..) | Cell::Record(..) => return Err(Unencodable::new("a value that has no plain text")),
    }
    Ok(())
}

pub(super) fn string(cell: &Cell<'_>) -> Option<String> {
    let mut text = Vec::new();
    write(cell, &mut text).ok()?;
    String::from_utf8(text).ok()
}

fn show(value: impl fmt::Display, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = write!(out, "{value}");
}

fn civil(micros: i64) -> DateTime {
    EPOCH.saturating_add(SignedDuration::from_micros(micros))
}

/// The shortest digits that read back exactly. The notation is chosen here because JSON libraries change theirs.
fn float(value: f64, out: &mut Vec<u8>) {
    if value.is_nan() {
        out.extend_from_slice(b"NaN");
    } else if value.is_infinite() {
        out.extend_from_slice(if value < 0.0 { b"-Infinity" } else { b"Infinity" });
    } else if value != 0.0 && !(1e-5..1e16).contains(&value.abs()) {
        show(format_args!("{value:e}"), out);
    } else {
        show(format_args!("{value}{}", if value.fract() == 0.0 { ".0" } else { "" }), out);
    }
}

/// Plain notation without trailing zeros, as BigQuery prints it.
fn decimal(unscaled: impl fmt::Display, scale: u8, out: &mut Vec<u8>) {
    let (start, scale) = (out.len(), usize::from(scale));
    show(unscaled, out);
    let first_digit = start + usize::from(out[start] == b'-');
    let zeros = (scale + 1).saturating_sub(out.len() - first_digit);
    out.resize(out.len() + zeros, b'0');
    out[first_digit..].rotate_right(zeros);
    let point = out.len() - scale;
    let fraction = out[point..].iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1);
    out.truncate(point + fraction);
    if fraction > 0 {
        out.insert(point, b'.');
    }
}

/// Reads what [`write`] writes for a key's type, and some other spellings. Decoded BYTES live in `buffer`.
pub(super) fn parse<'a>(ty: &ColumnType, text: &'a str, buffer: &'a mut Vec<u8>) -> Option<Cell<'a>> {
    Some(match *ty {
        ColumnType::Bool => Cell::Bool(text.parse().ok()?),
        ColumnType::Int64 => Cell::Int(text.parse().ok()?),
        ColumnType::Float64 => Cell::Float(text.parse().ok()?),
        ColumnType::String => Cell::Text(text),
        ColumnType::Bytes => {
            *buffer = BASE64_STANDARD.decode(text).ok()?;
            Cell::Bytes(buffer)
        }
        ColumnType::Decimal { precision, scale } if precision <= ColumnType::NARROW_DIGITS => {
            Cell::Decimal(unscaled(text, scale)?.to_i128()?, scale)
        }
        ColumnType::Decimal { scale, .. } => Cell::WideDecimal(unscaled(text, scale)?, scale),
        ColumnType::Date => Cell::Date(date_days(text)?),
        ColumnType::Time => Cell::Clock(time_micros(text)?, Clock::Time),
        ColumnType::Timestamp => Cell::Clock(datetime_micros(text.strip_suffix('Z')?)?, Clock::Timestamp),
        ColumnType::DateTime => Cell::Clock(datetime_micros(text)?, Clock::DateTime),
        _ => return None,
    })
}

fn unscaled(text: &str, scale: u8) -> Option<i256> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = format!("{whole}{fraction:0<width$}", width = usize::from(scale));
    // 77 digits, a leading zero and a sign.
    let is_plausible = digits.is_ascii() && digits.len() < 80 && fraction.len() <= usize::from(scale);
    is_plausible.then(|| i256::from_string(&digits))?
}
