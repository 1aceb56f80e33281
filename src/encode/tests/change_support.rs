//! Helpers for the tests of the envelope. They read it with apache-avro or serde_json, and never with our own code.

use std::cell::Cell;

use serde_json::Value;

use crate::encode::{ChangeEncoder, Decoder, PublishedValue, ValueCodec, record_name};
use crate::model::arbitrary::{Datum, to_batch};
use crate::model::{Error, Op, Registry, ResolvedView, Result, ValueFormat};

pub(super) const FORMATS: [ValueFormat; 2] = [ValueFormat::Avro, ValueFormat::Json];
pub(super) const OLD_ID: u32 = 1;
pub(super) const NEW_ID: u32 = 2;
const ENVELOPE_ID: u32 = 3;

/// A registry that has at most one schema, under [`OLD_ID`].
#[derive(Default)]
pub(super) struct OneSchema {
    pub text: Option<String>,
    pub is_down: bool,
    pub fetches: Cell<usize>,
}

impl Registry for OneSchema {
    fn lookup(&self, _: &str, _: &str) -> Result<Option<u32>> {
        panic!("the encoder only fetches schemas")
    }

    fn register(&self, _: &str, _: &str) -> Result<u32> {
        panic!("the encoder only fetches schemas")
    }

    fn versions(&self, _: &str) -> Result<Vec<String>> {
        panic!("the encoder only fetches schemas")
    }

    fn schema(&self, _: &str, id: u32) -> Result<Option<String>> {
        self.fetches.set(self.fetches.get() + 1);
        if self.is_down {
            return Err(Error::unavailable("the registry is down"));
        }
        Ok(self.text.clone().filter(|_| id == OLD_ID))
    }
}

/// A row's value on the data topic, hashed as the view says.
pub(super) fn published(resolved: &ResolvedView, format: ValueFormat, id: u32, row: &[Datum]) -> Vec<u8> {
    let batch = to_batch(&resolved.columns, &[row.to_vec()]);
    let mut arrays = batch.columns().to_vec();
    if let Some(hasher) = &resolved.hasher {
        for (array, column) in arrays.iter_mut().zip(&resolved.columns) {
            *array = hasher.hash_column(&column.name, array.clone()).unwrap();
        }
    }
    let batch = arrow_array::RecordBatch::try_new(batch.schema(), arrays).unwrap();
    let codec = ValueCodec::new(resolved, (format == ValueFormat::Avro).then_some(id));
    let mut value = Vec::new();
    codec.bind(&batch).unwrap().write(0, &mut value).unwrap();
    value
}

/// What a consumer of the data topic reads for this row.
pub(super) fn as_read(resolved: &ResolvedView, format: ValueFormat, row: &[Datum]) -> Value {
    decode(&ValueCodec::schema(resolved), format, &published(resolved, format, NEW_ID, row))
}

fn decode(schema: &str, format: ValueFormat, bytes: &[u8]) -> Value {
    match format {
        ValueFormat::Avro => Decoder::new(schema).unwrap().decode(bytes).unwrap(),
        ValueFormat::Json => serde_json::from_slice(bytes).unwrap(),
    }
}

pub(super) fn envelope_schema(resolved: &ResolvedView) -> String {
    ChangeEncoder::schema(resolved, &record_name(&resolved.view.source.table))
}

pub(super) fn encoder<'a>(resolved: &ResolvedView, format: ValueFormat, registry: &'a OneSchema) -> ChangeEncoder<'a> {
    let is_avro = format == ValueFormat::Avro;
    ChangeEncoder::new(resolved, is_avro.then_some(NEW_ID), is_avro.then_some(ENVELOPE_ID), Some(registry), "run-1")
        .unwrap()
}

/// A topic whose view has changed from `old` to `new`, or has stayed the same.
pub(super) struct History<'a> {
    pub old: &'a ResolvedView,
    pub new: &'a ResolvedView,
    pub format: ValueFormat,
}

impl History<'_> {
    /// The envelope for an update of the old row, or for its deletion if there is no new one.
    pub(super) fn change(&self, old_row: &[Datum], new_row: Option<&[Datum]>) -> Option<Value> {
        self.change_with_header(self.old.hashed_header(), old_row, new_row)
    }

    pub(super) fn change_with_header(
        &self,
        header: Option<String>,
        old_row: &[Datum],
        new_row: Option<&[Datum]>,
    ) -> Option<Value> {
        let is_same_schema = ValueCodec::schema(self.old) == ValueCodec::schema(self.new);
        let bytes = published(self.old, self.format, if is_same_schema { NEW_ID } else { OLD_ID }, old_row);
        let before = PublishedValue { bytes: &bytes, hashed: header.as_deref().map(str::as_bytes) };
        let op = if new_row.is_some() { Op::Update } else { Op::Delete };
        self.envelope(op, Some(before), new_row)
    }

    pub(super) fn envelope(&self, op: Op, before: Option<PublishedValue<'_>>, row: Option<&[Datum]>) -> Option<Value> {
        let registry = OneSchema { text: Some(ValueCodec::schema(self.old)), ..OneSchema::default() };
        let after = row.map(|row| published(self.new, self.format, NEW_ID, row));
        let mut out = b"kept".to_vec();
        let is_written = encoder(self.new, self.format, &registry).write(op, before, after.as_deref(), -7, &mut out);
        let envelope = out.strip_prefix(b"kept").unwrap();
        assert_eq!(is_written.unwrap(), !envelope.is_empty());
        (!envelope.is_empty()).then(|| decode(&envelope_schema(self.new), self.format, envelope))
    }
}
