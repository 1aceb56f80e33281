//! Confluent-framed Avro, decoded by apache-avro with the registry's schema.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{NamesRef, RecordField, ResolvedSchema};
use apache_avro::types::Value as Avro;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use reqwest::Method;
use serde_json::Value;

use super::stack;

/// The registry's id of the schema that these bytes were written with.
pub(crate) fn schema_id(framed: &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(*framed.strip_prefix(&[0])?.first_chunk()?))
}

/// The registered text of the schema that these bytes were written with.
pub(crate) fn schema_text(framed: &[u8]) -> String {
    let url = format!("{}/schemas/ids/{}", stack::registry(), schema_id(framed).expect("framed Avro"));
    let (_, answer) = stack::http(Method::GET, &url, None).unwrap();
    answer["schema"].as_str().unwrap_or_else(|| panic!("{url}: {answer}")).to_owned()
}

/// `None` if the bytes are not framed. Fields have their columns' names.
/// Dates and times become ISO 8601, decimals text without trailing zeros,
/// bytes base64, and floats that JSON lacks `NaN`, `Infinity` and `-Infinity`.
pub(crate) fn decode(framed: &[u8]) -> Option<Value> {
    static SCHEMAS: LazyLock<Mutex<HashMap<u32, Arc<Schema>>>> = LazyLock::new(Mutex::default);
    let id = schema_id(framed)?;
    let known = SCHEMAS.lock().unwrap().get(&id).cloned();
    let schema = known.unwrap_or_else(|| Arc::new(Schema::parse_str(&schema_text(framed)).unwrap()));
    SCHEMAS.lock().unwrap().insert(id, schema.clone());
    let mut body = &framed[5..];
    let value = GenericDatumReader::builder(&schema).build().unwrap().read_value(&mut body).unwrap();
    assert!(body.is_empty(), "{} bytes follow the record", body.len());
    Some(to_json(value, &schema, ResolvedSchema::new(&schema).unwrap().get_names()))
}

fn to_json(value: Avro, schema: &Schema, names: &NamesRef<'_>) -> Value {
    match (value, schema) {
        (value, Schema::Ref { name }) => to_json(value, names[name], names),
        (Avro::Union(branch, value), Schema::Union(union)) => {
            to_json(*value, &union.variants()[branch as usize], names)
        }
        (Avro::Array(items), Schema::Array(array)) => {
            items.into_iter().map(|v| to_json(v, &array.items, names)).collect()
        }
        (Avro::Record(values), Schema::Record(record)) => {
            let fields = values.into_iter().zip(&record.fields);
            fields.map(|((_, value), field)| (column_name(field), to_json(value, &field.schema, names))).collect()
        }
        (Avro::Decimal(decimal), Schema::Decimal(ty)) => {
            decimal_text(&Vec::try_from(decimal).unwrap(), ty.scale).into()
        }
        (Avro::Bytes(bytes), _) => BASE64_STANDARD.encode(bytes).into(),
        (Avro::Double(number), _) => float(number),
        (Avro::Date(days), _) => civil(i64::from(days) * 86_400_000_000).date().to_string().into(),
        (Avro::TimeMillis(millis), _) => civil(i64::from(millis) * 1000).time().to_string().into(),
        (Avro::TimeMicros(micros), _) => civil(micros).time().to_string().into(),
        (Avro::TimestampMillis(millis), _) => format!("{}Z", civil(millis * 1000)).into(),
        (Avro::TimestampMicros(micros), _) => format!("{}Z", civil(micros)).into(),
        (Avro::LocalTimestampMillis(millis), _) => civil(millis * 1000).to_string().into(),
        (Avro::LocalTimestampMicros(micros), _) => civil(micros).to_string().into(),
        (plain, _) => plain.try_into().unwrap(),
    }
}

fn column_name(field: &RecordField) -> &str {
    field.custom_attributes.get("sqlName").and_then(Value::as_str).unwrap_or(&field.name)
}

pub(crate) fn civil(micros: i64) -> DateTime {
    date(1970, 1, 1).at(0, 0, 0, 0) + SignedDuration::from_micros(micros)
}

pub(crate) fn float(number: f64) -> Value {
    if number.is_finite() { number.into() } else { number.to_string().replace("inf", "Infinity").into() }
}

fn decimal_text(twos_complement: &[u8], scale: usize) -> String {
    let sign = if twos_complement[0] >= 0x80 { -1 } else { 0 };
    let unscaled = twos_complement.iter().fold(sign, |sum: i128, &byte| sum << 8 | i128::from(byte));
    let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    trim_zeros(&format!("{}{whole}.{fraction}", if unscaled < 0 { "-" } else { "" }))
}

pub(crate) fn trim_zeros(decimal: &str) -> String {
    if decimal.contains('.') { decimal.trim_end_matches('0').trim_end_matches('.') } else { decimal }.to_owned()
}
