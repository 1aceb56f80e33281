//! Projects one column of an old record on today's column and today's privacy settings.
//!
//! The result is built from today's fields, so a field that is now excluded cannot get into it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::row::Field;
use crate::encode::names::element_type;
use crate::model::{ColumnType, FieldPath, HashedHeader, ValueHasher};

/// How the hashing of one field differs between an old record and today.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hashing {
    /// It is clear in both, or hashed under one key in both.
    Same,
    /// It was clear, and is hashed now.
    New,
    /// It is hashed now, and the record has no header. So it was clear, unless a release that hashed values but did
    /// not write the header yet has written it.
    Undeclared,
    /// It was hashed, and is now clear or hashed under another key.
    Incomparable,
}

/// What an old record's header says, and today's key.
#[derive(Clone, Copy)]
pub(super) struct Hashes<'a> {
    pub old: Option<&'a HashedHeader>,
    pub hasher: Option<&'a ValueHasher>,
}

impl Hashes<'_> {
    fn of(&self, field: &Field) -> Hashing {
        let Some(old) = self.old else {
            return if field.is_hashed { Hashing::Undeclared } else { Hashing::Same };
        };
        if !field.path.is_within(&old.paths) {
            return if field.is_hashed { Hashing::New } else { Hashing::Same };
        }
        let has_same_key = self.hasher.is_some_and(|hasher| hasher.key_id() == old.key_id);
        if field.is_hashed && has_same_key { Hashing::Same } else { Hashing::Incomparable }
    }

    /// Whether nothing within this field is hashed differently today.
    pub(super) fn are_same_within(&self, field: &Field) -> bool {
        self.of(field) == Hashing::Same && field.fields.iter().all(|child| self.are_same_within(child))
    }
}

/// Each method returns `None` for a value that does not fit today's type.
pub(super) struct Projection<'a> {
    /// `None` if nothing within the column is hashed differently today.
    hashes: Option<Hashes<'a>>,
    /// Today's value of the column. It is null for a deleted row.
    after: &'a Value,
    /// The fields that the old record lacks, or that cannot be compared. They are null in the result.
    pub unknown: Vec<FieldPath>,
    /// A tracked value has changed, but it is null in the result because it may or may not have been hashed.
    pub has_withheld_change: bool,
}

impl<'a> Projection<'a> {
    pub(super) fn new(hashes: Option<Hashes<'a>>, after: &'a Value) -> Self {
        Self { hashes, after, unknown: Vec::new(), has_withheld_change: false }
    }

    pub(super) fn field(&mut self, field: &Field, old: Value) -> Option<Value> {
        match self.hashes.map_or(Hashing::Same, |hashes| hashes.of(field)) {
            Hashing::Same => self.value(field, &field.ty, old),
            Hashing::Incomparable => Some(self.mark_unknown(field)),
            hashing => self.hash_field(field, old, hashing),
        }
    }

    /// `ty` is the field's own type, or that of its items.
    fn value(&mut self, field: &Field, ty: &ColumnType, old: Value) -> Option<Value> {
        match (ty, old) {
            (_, Value::Null) => Some(Value::Null),
            (ColumnType::Array(item_type), Value::Array(items)) => {
                items.into_iter().map(|item| self.value(field, item_type, item)).collect()
            }
            (ColumnType::Struct(_) | ColumnType::Range(_), Value::Object(members)) => self.record(field, members),
            (ColumnType::Array(_) | ColumnType::Struct(_) | ColumnType::Range(_), _) => None,
            (_, scalar) => Some(scalar),
        }
    }

    fn record(&mut self, field: &Field, mut old: Map<String, Value>) -> Option<Value> {
        let mut projected = Map::with_capacity(field.fields.len());
        for child in &field.fields {
            let value = match take_member(&mut old, &child.name) {
                Some(value) => self.field(child, value)?,
                None => self.mark_unknown(child),
            };
            projected.insert(child.name.clone(), value);
        }
        Some(projected.into())
    }

    fn mark_unknown(&mut self, field: &Field) -> Value {
        if !field.path.is_within(&self.unknown) {
            self.unknown.push(field.path.clone());
        }
        Value::Null
    }

    /// Hashes a STRING or BYTES value, or an array of them.
    fn hash_field(&mut self, field: &Field, mut old: Value, hashing: Hashing) -> Option<Value> {
        let hasher = self.hashes?.hasher?;
        let values = match &mut old {
            Value::Null => return Some(Value::Null),
            Value::Array(items) => items.as_mut_slice(),
            scalar => std::slice::from_mut(scalar),
        };
        for value in values {
            let text = value.as_str()?;
            let hashed = match element_type(&field.ty) {
                ColumnType::Bytes => BASE64_STANDARD.encode(hasher.hash_bytes(&BASE64_STANDARD.decode(text).ok()?)),
                _ => hasher.hash_text(text),
            };
            // A value of this length may be a hash already. Today's value settles that, if it has not changed.
            let is_in_doubt = hashing == Hashing::Undeclared && looks_like(text, &hashed, &field.ty);
            if is_in_doubt && contains(self.after, text) {
                continue;
            }
            if is_in_doubt && !contains(self.after, &hashed) {
                self.has_withheld_change |= field.is_tracked;
                return Some(Value::Null);
            }
            *value = hashed.into();
        }
        Some(old)
    }
}

/// Whether `text` has the form of this hash.
fn looks_like(text: &str, hashed: &str, ty: &ColumnType) -> bool {
    let is_lower_hex = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    text.len() == hashed.len() && (is_lower_hex || *element_type(ty) == ColumnType::Bytes)
}

/// Whether this text is somewhere within `value`.
fn contains(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| contains(item, text)),
        Value::Object(members) => members.values().any(|member| contains(member, text)),
        scalar => scalar == text,
    }
}

/// Names match whatever their letter case, as in BigQuery.
fn take_member(members: &mut Map<String, Value>, name: &str) -> Option<Value> {
    if let Some(value) = members.get_mut(name) {
        return Some(value.take());
    }
    let name = name.to_lowercase();
    let (_, value) = members.iter_mut().find(|(other, _)| other.to_lowercase() == name)?;
    Some(value.take())
}
