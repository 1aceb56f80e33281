//! Whether two values of a column are equal, by the rules of the fingerprint.

use serde_json::Value;

use super::row::Field;
use super::writer::write_json;
use crate::encode::JsonCanonicalizer;
use crate::model::{ColumnType, FieldPath, Timestamps};

pub(super) struct Comparison<'a> {
    /// Fields whose old value is not known. Like untracked ones, they never make a difference.
    pub unknown: &'a [FieldPath],
    /// `Millis` if either value was rounded to milliseconds.
    pub precision: Timestamps,
}

impl Comparison<'_> {
    /// Returns `None` if a value does not fit the column's type.
    pub(super) fn are_equal(&self, column: &Field, before: &Value, after: &Value) -> Option<bool> {
        Some(self.of_field(column, before)? == self.of_field(column, after)?)
    }

    /// Bytes that are the same for two values exactly if these are equal.
    fn of_field(&self, field: &Field, value: &Value) -> Option<Vec<u8>> {
        if !field.is_tracked || field.path.is_within(self.unknown) {
            return Some(Vec::new());
        }
        self.canonical(field, &field.ty, value)
    }

    /// `ty` is the field's own type, or that of its items.
    fn canonical(&self, field: &Field, ty: &ColumnType, value: &Value) -> Option<Vec<u8>> {
        let mut parts = Vec::new();
        match ty {
            _ if value.is_null() => {}
            ColumnType::Array(item_type) => {
                for item in value.as_array()? {
                    parts.push(self.canonical(field, item_type, item)?);
                }
                if field.is_unordered {
                    parts.sort_unstable();
                }
            }
            ColumnType::Struct(_) | ColumnType::Range(_) => {
                for child in &field.fields {
                    parts.push(self.of_field(child, &value[&child.name])?);
                }
            }
            ColumnType::Json => parts.push(JsonCanonicalizer::default().sort(value.as_str()?).to_vec()),
            _ => {
                let mut text = Vec::new();
                write_json(field, ty, value, self.precision, &mut text)?;
                parts.push(text);
            }
        }
        // NULL and an empty array both have no parts. Each part has its length before it, so two cannot run together.
        let mut joined = Vec::new();
        for part in parts {
            joined.extend_from_slice(&part.len().to_le_bytes());
            joined.extend_from_slice(&part);
        }
        Some(joined)
    }
}
