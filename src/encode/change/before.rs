//! Works out an envelope's `before` and `changed` from the value that was last published.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde_json::Value;

use super::avro_reader;
use super::comparison::Comparison;
use super::origin::{OldHashing, OldSchema};
use super::projection::{Hashes, Projection};
use super::row::{Field, Row};
use super::writer::write_column;
use crate::encode::{avro, sorted_json};
use crate::model::{ColumnType, Error, Registry, Result, Timestamps, ValueFormat};

/// A data record's value as it is on the topic, and that record's `viewtide.hashed` header.
#[derive(Clone, Copy)]
pub(crate) struct PublishedValue<'a> {
    pub bytes: &'a [u8],
    pub hashed: Option<&'a [u8]>,
}

/// An old row in today's schema.
#[derive(Default)]
pub(super) struct Before {
    /// An Avro record without a header, or a JSON object.
    pub bytes: Vec<u8>,
    /// The indexes of the tracked columns that differ from the new row's.
    pub changed: Vec<usize>,
}

/// Remembers each schema and header that it has met, since most old records share a few of them.
pub(super) struct BeforeReader<'a> {
    registry: Option<&'a dyn Registry>,
    subject: String,
    /// `None` for an id whose records cannot be read.
    schemas: HashMap<u32, Option<OldSchema>>,
    hashings: Vec<OldHashing>,
}

/// One column of an old record.
#[derive(Clone, Copy)]
struct OldColumn<'a> {
    bytes: &'a [u8],
    ty: &'a ColumnType,
    timestamps: Timestamps,
    /// Whether the same bytes would mean the same in today's column.
    has_same_encoding: bool,
}

impl<'a> BeforeReader<'a> {
    /// `subject` is that of the data topic's values, and `schema_id` today's id in it.
    pub(super) fn new(row: &Row, schema_id: Option<u32>, subject: String, registry: Option<&'a dyn Registry>) -> Self {
        let schemas = HashMap::from_iter(schema_id.map(|id| (id, Some(OldSchema::of_today(row)))));
        Self { registry, subject, schemas, hashings: Vec::new() }
    }

    /// Fills `before`. Returns false if the old value can never be read. `after` is today's encoded value.
    pub(super) fn read(
        &mut self,
        row: &Row,
        old: PublishedValue<'_>,
        after: Option<&[u8]>,
        before: &mut Before,
    ) -> Result<bool> {
        let after = after.map(|after| split_today(row, after).ok_or_else(not_todays_value)).transpose()?;
        let Some(hashing) = self.hashing_index(row, old.hashed) else { return Ok(false) };
        let old_columns = match row.format {
            ValueFormat::Json => split_json(row, old.bytes),
            ValueFormat::Avro => {
                let Some((id, body)) = avro::split_header(old.bytes) else { return Ok(false) };
                self.fetch_schema(row, id)?;
                let Some(Some(schema)) = self.schemas.get(&id) else { return Ok(false) };
                split_avro(schema, body)
            }
        };
        let Some(old_columns) = old_columns else { return Ok(false) };
        Ok(project_row(row, &old_columns, &self.hashings[hashing], after.as_deref(), before).is_some())
    }

    fn hashing_index(&mut self, row: &Row, header: Option<&[u8]>) -> Option<usize> {
        if let Some(index) = self.hashings.iter().position(|known| known.text.as_deref() == header) {
            return Some(index);
        }
        self.hashings.push(OldHashing::parse(header, row)?);
        Some(self.hashings.len() - 1)
    }

    fn fetch_schema(&mut self, row: &Row, id: u32) -> Result<()> {
        let Entry::Vacant(entry) = self.schemas.entry(id) else { return Ok(()) };
        let text = match self.registry {
            Some(registry) => registry.schema(&self.subject, id)?,
            None => None,
        };
        entry.insert(text.and_then(|text| OldSchema::parse(&text, row)));
        Ok(())
    }
}

fn not_todays_value() -> Error {
    Error::refused("a change record was asked for a value that this run has not encoded")
}

/// The bytes of each column of a value that this run has encoded.
fn split_today<'a>(row: &Row, value: &'a [u8]) -> Option<Vec<&'a [u8]>> {
    if row.format == ValueFormat::Avro {
        let (_, body) = avro::split_header(value)?;
        return avro_reader::split(body, row.columns.iter().map(|column| &column.ty), row.timestamps);
    }
    let members = sorted_json::members(value, row.columns.len())?;
    if members.len() != row.columns.len() {
        return None;
    }
    Some(members.into_iter().map(|(_, text)| text.as_bytes()).collect())
}

/// For each of today's columns, the old one of its name.
fn split_avro<'a>(schema: &'a OldSchema, body: &'a [u8]) -> Option<Vec<Option<OldColumn<'a>>>> {
    let parts = avro_reader::split(body, schema.columns.iter().map(|column| &column.ty), schema.timestamps)?;
    let mut columns = Vec::with_capacity(schema.matches.len());
    for found in &schema.matches {
        columns.push(found.map(|found| OldColumn {
            bytes: parts[found.index],
            ty: &schema.columns[found.index].ty,
            timestamps: schema.timestamps,
            has_same_encoding: found.has_same_encoding,
        }));
    }
    Some(columns)
}

/// The same for JSON, which does not say what its types and its `timestamps` were. They are taken to be today's.
fn split_json<'a>(row: &'a Row, value: &'a [u8]) -> Option<Vec<Option<OldColumn<'a>>>> {
    let members = sorted_json::members(value, row.columns.len())?;
    let mut columns = Vec::with_capacity(row.columns.len());
    for (index, column) in row.columns.iter().enumerate() {
        let has_exact_name = |(name, _): &&(&str, &str)| *name == column.json_name;
        let mut member = members.get(index).filter(has_exact_name).or_else(|| members.iter().find(has_exact_name));
        if member.is_none() {
            let wanted = column.json_name.to_lowercase();
            member = members.iter().find(|(name, _)| name.to_lowercase() == wanted);
        }
        columns.push(member.map(|(_, text)| OldColumn {
            bytes: text.as_bytes(),
            ty: &column.ty,
            timestamps: row.timestamps,
            has_same_encoding: true,
        }));
    }
    Some(columns)
}

/// Returns `None` if a value does not fit today's type.
fn project_row(
    row: &Row,
    old_columns: &[Option<OldColumn<'_>>],
    hashing: &OldHashing,
    after: Option<&[&[u8]]>,
    before: &mut Before,
) -> Option<()> {
    let Before { bytes: out, changed } = before;
    out.clear();
    changed.clear();
    for (index, column) in row.columns.iter().enumerate() {
        if row.format == ValueFormat::Json {
            out.push(if index == 0 { b'{' } else { b',' });
            out.extend_from_slice(column.json_name.as_bytes());
            out.push(b':');
        }
        let Some(old) = old_columns[index] else {
            write_column(row, column, &Value::Null, out)?;
            continue;
        };
        let after = after.map(|after| after[index]);
        if project_column(row, column, old, hashing.differences(index, row), after, out)? {
            changed.push(index);
        }
    }
    if row.format == ValueFormat::Json {
        out.push(b'}');
    }
    Some(())
}

/// Appends the old column in today's form, and returns whether it counts as changed.
fn project_column(
    row: &Row,
    column: &Field,
    old: OldColumn<'_>,
    hashes: Option<Hashes<'_>>,
    after: Option<&[u8]>,
    out: &mut Vec<u8>,
) -> Option<bool> {
    // These bytes show nothing that today's record does not.
    if old.has_same_encoding && after == Some(old.bytes) {
        out.extend_from_slice(old.bytes);
        return Some(false);
    }
    let is_compared = column.is_tracked && after.is_some();
    // Only an Avro schema proves that the old bytes hold no field that is now excluded.
    let can_copy = row.format == ValueFormat::Avro && old.has_same_encoding && hashes.is_none();
    if can_copy && (column.compares_as_bytes || !is_compared) {
        out.extend_from_slice(old.bytes);
        return Some(is_compared);
    }

    let after = match after {
        Some(bytes) => read_column(row.format, bytes, &column.ty, row.timestamps)?,
        None => Value::Null,
    };
    let mut projection = Projection::new(hashes, &after);
    let before = projection.field(column, read_column(row.format, old.bytes, old.ty, old.timestamps)?)?;
    write_column(row, column, &before, out)?;
    if !is_compared {
        return Some(false);
    }
    let precision = if old.timestamps == Timestamps::Millis { Timestamps::Millis } else { row.timestamps };
    let comparison = Comparison { unknown: &projection.unknown, precision };
    Some(projection.has_withheld_change || !comparison.are_equal(column, &before, &after)?)
}

fn read_column(format: ValueFormat, bytes: &[u8], ty: &ColumnType, timestamps: Timestamps) -> Option<Value> {
    match format {
        ValueFormat::Avro => avro_reader::read(bytes, ty, timestamps),
        ValueFormat::Json => serde_json::from_slice(bytes).ok(),
    }
}
