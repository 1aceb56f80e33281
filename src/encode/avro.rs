//! Avro's binary encoding in the Confluent wire format, written straight from Arrow.

use std::ops::Range;

use arrow_buffer::i256;

use super::cell::{Cell, Field, TypedArray, float_bytes, millis};
use super::text;
use super::unencodable::Unencodable;
use crate::model::Timestamps;

/// The Confluent header is this byte, followed by the schema id in four big-endian bytes.
const MAGIC_BYTE: u8 = 0;
/// Every field is a union `["null", T]`. These are its branch indexes 0 and 1, in zigzag encoding.
pub(super) const NULL_BRANCH: u8 = 0;
pub(super) const VALUE_BRANCH: u8 = 2;

/// The schema id of a key or a value, if it starts with a Confluent header.
pub(crate) fn schema_id(framed: &[u8]) -> Option<u32> {
    split_header(framed).map(|(id, _)| id)
}

/// Splits a key or a value into its schema id and its Avro body.
pub(super) fn split_header(framed: &[u8]) -> Option<(u32, &[u8])> {
    let (id, body) = framed.strip_prefix(&[MAGIC_BYTE])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), body))
}

pub(super) fn write_header(schema_id: u32, out: &mut Vec<u8>) {
    out.push(MAGIC_BYTE);
    out.extend_from_slice(&schema_id.to_be_bytes());
}

pub(super) fn write_record(
    fields: &[Field<'_>],
    row: usize,
    timestamps: Timestamps,
    out: &mut Vec<u8>,
) -> Result<(), Unencodable> {
    for field in fields {
        write_nullable(field.cells.get(row), timestamps, out).map_err(|error| error.in_field(&field.name))?;
    }
    Ok(())
}

#[inline(always)]
pub(super) fn write_nullable(
    cell: Option<Cell<'_>>,
    timestamps: Timestamps,
    out: &mut Vec<u8>,
) -> Result<(), Unencodable> {
    out.push(if cell.is_some() { VALUE_BRANCH } else { NULL_BRANCH });
    match cell {
        Some(cell) => write_value(cell, timestamps, out),
        None => Ok(()),
    }
}

#[inline(always)]
pub(super) fn write_value(cell: Cell<'_>, timestamps: Timestamps, out: &mut Vec<u8>) -> Result<(), Unencodable> {
    match cell {
        Cell::Bool(value) => out.push(value.into()),
        Cell::Int(value) => write_long(value, out),
        Cell::Float(value) => out.extend_from_slice(&float_bytes(value)),
        Cell::Text(value) => write_bytes(value.as_bytes(), out),
        Cell::Bytes(value) => write_bytes(value, out),
        Cell::Decimal(unscaled, _) => write_decimal(unscaled, out),
        Cell::WideDecimal(unscaled, scale) => write_as_string(&Cell::WideDecimal(unscaled, scale), out)?,
        Cell::Date(days) => write_long(text::checked_days(days)?, out),
        Cell::Micros(micros, kind) => match timestamps {
            Timestamps::Micros => write_long(text::checked_micros(micros, kind)?, out),
            Timestamps::Millis => write_long(millis(text::checked_micros(micros, kind)?), out),
            Timestamps::String => write_as_string(&Cell::Micros(micros, kind), out)?,
        },
        Cell::Array(items, range) => write_array(items, range, timestamps, out)?,
        Cell::Record(fields, row) => write_record(fields, row, timestamps, out)?,
    }
    Ok(())
}

/// Writes all items as one block, and then the empty block that ends an array.
fn write_array(
    items: &TypedArray<'_>,
    range: Range<usize>,
    timestamps: Timestamps,
    out: &mut Vec<u8>,
) -> Result<(), Unencodable> {
    if !range.is_empty() {
        write_long(range.len() as i64, out);
    }
    for index in range {
        write_value(items.item(index)?, timestamps, out)?;
    }
    out.push(0);
    Ok(())
}

/// Writes an Avro `int` or `long`: zigzag encoded, then seven bits to a byte, lowest first.
#[inline(always)]
pub(super) fn write_long(value: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

#[inline(always)]
pub(super) fn write_bytes(value: &[u8], out: &mut Vec<u8>) {
    write_long(value.len() as i64, out);
    out.extend_from_slice(value);
}

/// Writes the shortest two's complement form, as Java's `BigInteger` does.
fn write_decimal(unscaled: i128, out: &mut Vec<u8>) {
    // Count the leading bits that merely repeat the sign. One of them has to stay.
    let spare_sign_bits = (unscaled ^ (unscaled >> 127)).leading_zeros() - 1;
    write_bytes(&unscaled.to_be_bytes()[spare_sign_bits as usize / 8..], out);
}

/// Writes a cell's text form as an Avro string. The length comes first but is known last, so it is appended and then
/// rotated to the front, which avoids a temporary buffer.
fn write_as_string(cell: &Cell<'_>, out: &mut Vec<u8>) -> Result<(), Unencodable> {
    let start = out.len();
    text::write(cell, out)?;
    let length = out.len() - start;
    write_long(length as i64, out);
    out[start..].rotate_left(length);
    Ok(())
}

/// Reads a decimal's unscaled value from its big-endian two's complement form.
pub(super) fn read_unscaled(bytes: &[u8]) -> Option<i256> {
    let is_negative = *bytes.first()? >= 0x80;
    let sign_extension = if is_negative { 0xff } else { 0 };
    let mut wide = [sign_extension; 32];
    let start = wide.len().checked_sub(bytes.len())?;
    wide[start..].copy_from_slice(bytes);
    Some(i256::from_be_bytes(wide))
}
