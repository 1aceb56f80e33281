//! The envelope and its Avro schema. Its fields have Debezium's names.

use std::convert::Infallible;

use serde_json::{Value, json};

use super::before::{Before, BeforeReader, PublishedValue};
use super::row::Row;
use crate::encode::avro::{self, NULL_BRANCH, VALUE_BRANCH};
use crate::encode::names::NAMESPACE;
use crate::encode::{KeyCodec, json, schema};
use crate::model::{Error, KeyFormat, Op, Registry, ResolvedView, Result, ValueFormat};

/// Encodes the change records of one run of one view.
pub(crate) struct ChangeEncoder<'a> {
    row: Row,
    /// `None` for JSON.
    envelope_schema_id: Option<u32>,
    run: String,
    reader: BeforeReader<'a>,
    /// Reused from one record to the next.
    before: Before,
}

/// One envelope. The rows are Avro records without a header, or JSON objects.
struct Envelope<'a> {
    op: Op,
    before: Option<&'a [u8]>,
    after: Option<&'a [u8]>,
    changed: &'a [usize],
    ts_ms: i64,
}

impl<'a> ChangeEncoder<'a> {
    /// The Avro schema of the envelope, for the subject `<changes topic>-value`. `record_name` is the full name of the
    /// data topic's record. `before` and `after` are that very record, so the envelope evolves as it does.
    ///
    /// An Avro key also needs [`Self::key_schema`] in the subject `<changes topic>-key`. Its bytes carry a schema id,
    /// but some deserializers, such as Kafka Connect's, look that schema up in the subject of the topic that they read.
    pub(crate) fn schema(resolved: &ResolvedView, record_name: &str) -> String {
        let name = record_name.rsplit('.').next().unwrap_or(record_name);
        let row = schema::top_record(name, &resolved.columns, resolved.view.timestamps);
        // The other records of this namespace all end in `_record`, so no column can clash with this name.
        let envelope = json!({
            "type": "record",
            "name": "Envelope",
            "namespace": schema::nested_namespace(name),
            "fields": [
                {"name": "op", "type": "string"},
                {"name": "before", "type": ["null", row], "default": null},
                {"name": "after", "type": ["null", format!("{NAMESPACE}.{name}")], "default": null},
                {"name": "changed", "type": {"type": "array", "items": "string"}},
                {"name": "run", "type": "string"},
                {"name": "ts_ms", "type": "long"},
            ],
        });
        envelope.to_string()
    }

    /// The schema for the subject `<changes topic>-key`, which is the data topic's. `None` if keys are not Avro.
    pub(crate) fn key_schema(resolved: &ResolvedView) -> Option<String> {
        (resolved.view.key_format == KeyFormat::Avro).then(|| KeyCodec::schema(&resolved.key_columns()))
    }

    /// With the ids of today's row and of [`Self::schema`], envelopes are Avro. With neither, they are JSON.
    /// `registry` is asked once for each earlier schema that an old value carries.
    pub(crate) fn new(
        resolved: &ResolvedView,
        value_schema_id: Option<u32>,
        envelope_schema_id: Option<u32>,
        registry: Option<&'a dyn Registry>,
        run: &str,
    ) -> Result<Self> {
        if value_schema_id.is_some() != envelope_schema_id.is_some() {
            return Err(Error::refused("a row and its change record must have the same format"));
        }
        let format = if value_schema_id.is_some() { ValueFormat::Avro } else { ValueFormat::Json };
        let row = Row::new(resolved, format);
        let reader = BeforeReader::new(&row, value_schema_id, resolved.view.topic.value_subject(), registry);
        Ok(Self { row, envelope_schema_id, run: run.to_owned(), reader, before: Before::default() })
    }

    /// Appends the envelope. `after` is today's value of the data record.
    ///
    /// Returns false, and appends nothing, for an `r`, and for a `u` in which no tracked column that both rows have
    /// differs. If `before` is `None` or can never be read, it is written as null, and a `u` lists every tracked column.
    pub(crate) fn write(
        &mut self,
        op: Op,
        before: Option<PublishedValue<'_>>,
        after: Option<&[u8]>,
        ts_ms: i64,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        if op == Op::Read {
            return Ok(false);
        }
        let has_before = match before {
            Some(old) if op != Op::Create => self.reader.read(&self.row, old, after, &mut self.before)?,
            _ => false,
        };
        if !has_before {
            self.before.changed.clear();
        }
        if op == Op::Update && !has_before {
            let columns = &self.row.columns;
            self.before.changed.extend((0..columns.len()).filter(|&index| columns[index].is_tracked));
        }
        if op == Op::Update && has_before && self.before.changed.is_empty() {
            return Ok(false);
        }

        let before = has_before.then_some(self.before.bytes.as_slice());
        let mut envelope = Envelope { op, before, after, changed: &self.before.changed, ts_ms };
        match self.envelope_schema_id {
            Some(id) => {
                envelope.after = after.and_then(avro::split_header).map(|(_, body)| body);
                self.write_avro(id, &envelope, out);
            }
            None => self.write_json(&envelope, out),
        }
        Ok(true)
    }

    fn write_avro(&self, schema_id: u32, envelope: &Envelope<'_>, out: &mut Vec<u8>) {
        avro::write_header(schema_id, out);
        avro::write_bytes(envelope.op.as_str().as_bytes(), out);
        for row in [envelope.before, envelope.after] {
            out.push(if row.is_some() { VALUE_BRANCH } else { NULL_BRANCH });
            out.extend_from_slice(row.unwrap_or_default());
        }
        if !envelope.changed.is_empty() {
            avro::write_long(envelope.changed.len() as i64, out);
        }
        for &index in envelope.changed {
            avro::write_bytes(self.row.columns[index].name.as_bytes(), out);
        }
        avro::write_long(0, out);
        avro::write_bytes(self.run.as_bytes(), out);
        avro::write_long(envelope.ts_ms, out);
    }

    fn write_json(&self, envelope: &Envelope<'_>, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"op":""#);
        out.extend_from_slice(envelope.op.as_str().as_bytes());
        out.extend_from_slice(br#"","before":"#);
        out.extend_from_slice(envelope.before.unwrap_or(b"null"));
        out.extend_from_slice(br#","after":"#);
        out.extend_from_slice(envelope.after.unwrap_or(b"null"));
        out.extend_from_slice(br#","changed":"#);
        let Ok(()) = json::write_list(*b"[]", envelope.changed, out, |&index, out| {
            out.extend_from_slice(self.row.columns[index].json_name.as_bytes());
            Ok::<_, Infallible>(())
        });
        let run = Value::from(self.run.as_str());
        out.extend_from_slice(format!(r#","run":{run},"ts_ms":{}}}"#, envelope.ts_ms).as_bytes());
    }
}
