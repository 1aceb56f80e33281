//! Writes a projected column in today's format. Each function returns `None` for a value that does not fit its type.

use serde_json::Value;

use super::row::{Field, Row};
use crate::encode::avro::{self, NULL_BRANCH, VALUE_BRANCH};
use crate::encode::cell::Cell;
use crate::encode::{json, text};
use crate::model::{ColumnType, Timestamps, ValueFormat};

pub(super) fn write_column(row: &Row, column: &Field, value: &Value, out: &mut Vec<u8>) -> Option<()> {
    match row.format {
        ValueFormat::Avro => write_nullable_avro(column, value, row.timestamps, out),
        ValueFormat::Json => write_json(column, &column.ty, value, row.timestamps, out),
    }
}

fn write_nullable_avro(field: &Field, value: &Value, timestamps: Timestamps, out: &mut Vec<u8>) -> Option<()> {
    if value.is_null() {
        out.push(NULL_BRANCH);
        return Some(());
    }
    out.push(VALUE_BRANCH);
    write_avro(field, &field.ty, value, timestamps, out)
}

/// `ty` is the field's own type, or that of its items.
fn write_avro(field: &Field, ty: &ColumnType, value: &Value, timestamps: Timestamps, out: &mut Vec<u8>) -> Option<()> {
    match ty {
        ColumnType::Array(item_type) => {
            let items = value.as_array()?;
            if !items.is_empty() {
                avro::write_long(items.len() as i64, out);
            }
            for item in items {
                write_avro(field, item_type, item, timestamps, out)?;
            }
            avro::write_long(0, out);
        }
        ColumnType::Struct(_) | ColumnType::Range(_) => {
            for child in &field.fields {
                write_nullable_avro(child, &value[&child.name], timestamps, out)?;
            }
        }
        _ => avro::write_value(scalar(ty, value, &mut Vec::new())?, timestamps, out).ok()?,
    }
    Some(())
}

/// `ty` is the field's own type, or that of its items.
pub(super) fn write_json(
    field: &Field,
    ty: &ColumnType,
    value: &Value,
    timestamps: Timestamps,
    out: &mut Vec<u8>,
) -> Option<()> {
    if value.is_null() {
        return json::write_nullable(None, timestamps, out).ok();
    }
    match ty {
        ColumnType::Array(item_type) => {
            let write_item = |item, out: &mut Vec<u8>| write_json(field, item_type, item, timestamps, out).ok_or(());
            json::write_list(*b"[]", value.as_array()?, out, write_item).ok()
        }
        ColumnType::Struct(_) | ColumnType::Range(_) => {
            let write_member = |child: &Field, out: &mut Vec<u8>| {
                out.extend_from_slice(child.json_name.as_bytes());
                out.push(b':');
                write_json(child, &child.ty, &value[&child.name], timestamps, out).ok_or(())
            };
            json::write_list(*b"{}", &field.fields, out, write_member).ok()
        }
        _ => json::write_nullable(Some(scalar(ty, value, &mut Vec::new())?), timestamps, out).ok(),
    }
}

/// A BYTES value is decoded into `buffer`.
fn scalar<'a>(ty: &ColumnType, value: &'a Value, buffer: &'a mut Vec<u8>) -> Option<Cell<'a>> {
    match ty {
        ColumnType::Bool => value.as_bool().map(Cell::Bool),
        ColumnType::Int64 => value.as_i64().map(Cell::Int),
        ColumnType::Float64 if value.is_number() => value.as_f64().map(Cell::Float),
        ColumnType::Json | ColumnType::Geography | ColumnType::Interval => value.as_str().map(Cell::Text),
        _ => text::parse(ty, value.as_str()?, buffer),
    }
}
