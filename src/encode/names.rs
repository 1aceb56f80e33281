//! Avro names for columns and records.

use std::borrow::Cow;
use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

use crate::model::{Column, ColumnType, Error, Result};

pub(super) const NAMESPACE: &str = "viewtide";
/// Avro's primitive types. A record must not be named like one.
const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

/// The full name of the value record of this source view.
pub(crate) fn record_name(table: &str) -> String {
    format!("{NAMESPACE}.{}", short_record_name(table))
}

/// The name of a view's value record, without the namespace.
pub(super) fn short_record_name(table: &str) -> Cow<'_, str> {
    if PRIMITIVES.contains(&table) { sanitized(table).into() } else { avro_name(table) }
}

/// The name itself if Avro allows it, and otherwise a sanitized form. It depends on this name alone, so adding or
/// removing another column never renames a field.
pub(crate) fn avro_name(name: &str) -> Cow<'_, str> {
    let is_legal = name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_allowed);
    if is_legal { name.into() } else { sanitized(name).into() }
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Replaces the characters that Avro forbids, and appends a hash so that `a-b`, `a b` and `a_b` stay distinct.
fn sanitized(name: &str) -> String {
    let prefix = if name.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
    format!("{prefix}{}_{:08x}", name.replace(|c| !is_allowed(c), "_"), xxh3_64(name.as_bytes()) as u32)
}

/// Fails if two columns, or two fields of a struct, get the same Avro name. That can happen because valid names are
/// kept unchanged, so one may equal another's sanitized name.
pub(super) fn check_distinct(columns: &[Column]) -> Result<()> {
    let mut taken = HashMap::new();
    for Column { name, ty } in columns {
        if let Some(other) = taken.insert(avro_name(name), name) {
            return Err(Error::refused(format!(
                "columns {other} and {name} both have the Avro name {}",
                avro_name(name)
            ))
            .remedy("rename one of them in the view, or leave it out with `exclude_columns`"));
        }
        if let ColumnType::Struct(fields) = element_type(ty) {
            check_distinct(fields)?;
        }
    }
    Ok(())
}

/// The type itself, or that of an array's items.
pub(super) fn element_type(ty: &ColumnType) -> &ColumnType {
    if let ColumnType::Array(item) = ty { element_type(item) } else { ty }
}
