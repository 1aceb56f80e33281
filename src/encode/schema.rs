//! Generating Avro schemas from columns, and reading the columns back from such schemas.
//!
//! The order of the JSON properties must not change. A registry gives different text a different id, and every Avro key
//! contains its schema's id.

use serde_json::{Value, json};

use super::names::{NAMESPACE, avro_name, element_type};
use crate::model::{Column, ColumnType, Timestamps};

/// A field property that holds the column's real name, if Avro does not allow that name.
pub(super) const SQL_NAME: &str = "sqlName";
/// A field property that holds the BigQuery type of the column or of its items, if the Avro type does not identify it.
const SQL_TYPE: &str = "sqlType";

/// The schema of a record in viewtide's namespace. `name` must be a valid Avro name.
pub(super) fn generate(name: &str, columns: &[Column], timestamps: Timestamps) -> String {
    top_record(name, columns, timestamps).to_string()
}

pub(super) fn top_record(name: &str, columns: &[Column], timestamps: Timestamps) -> Value {
    record(name, NAMESPACE, &nested_namespace(name), columns, timestamps)
}

/// The namespace of the records that the record of this name contains.
pub(super) fn nested_namespace(name: &str) -> String {
    format!("{NAMESPACE}.{name}_types")
}

/// Records nested in this one go in `nested_namespace`, so that structs of the same name at different paths are
/// distinct types.
fn record(name: &str, namespace: &str, nested_namespace: &str, columns: &[Column], timestamps: Timestamps) -> Value {
    let fields: Vec<_> = columns.iter().map(|column| field(column, nested_namespace, timestamps)).collect();
    json!({"type": "record", "name": name, "namespace": namespace, "fields": fields})
}

fn field(column: &Column, namespace: &str, timestamps: Timestamps) -> Value {
    let name = avro_name(&column.name);
    let mut field =
        json!({"name": name, "type": ["null", avro_type(&column.ty, &name, namespace, timestamps)], "default": null});
    if name != column.name {
        field[SQL_NAME] = column.name.as_str().into();
    }
    if let Some(sql_type) = sql_type(element_type(&column.ty), timestamps) {
        field[SQL_TYPE] = sql_type.into();
    }
    field
}

fn avro_type(ty: &ColumnType, field: &str, namespace: &str, timestamps: Timestamps) -> Value {
    let logical = |base: &str, logical: &str| json!({"type": base, "logicalType": logical});
    // The suffixes keep a record from being named like a primitive, a keyword or a package of generated Java.
    let nested = |fields: &[Column]| {
        record(&format!("{field}_record"), namespace, &format!("{namespace}.{field}_types"), fields, timestamps)
    };
    match (ty, timestamps) {
        (ColumnType::Bool, _) => json!("boolean"),
        (ColumnType::Int64, _) => json!("long"),
        (ColumnType::Float64, _) => json!("double"),
        (ColumnType::Bytes, _) => json!("bytes"),
        (&ColumnType::Decimal { precision, scale }, _) if precision <= ColumnType::NARROW_DIGITS => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        (ColumnType::Date, _) => logical("int", "date"),
        (ColumnType::Time, Timestamps::Micros) => logical("long", "time-micros"),
        (ColumnType::Time, Timestamps::Millis) => logical("int", "time-millis"),
        (ColumnType::Timestamp, Timestamps::Micros) => logical("long", "timestamp-micros"),
        (ColumnType::Timestamp, Timestamps::Millis) => logical("long", "timestamp-millis"),
        (ColumnType::DateTime, Timestamps::Micros) => logical("long", "local-timestamp-micros"),
        (ColumnType::DateTime, Timestamps::Millis) => logical("long", "local-timestamp-millis"),
        (ColumnType::Time | ColumnType::Timestamp | ColumnType::DateTime, Timestamps::String)
        | (ColumnType::String | ColumnType::Json | ColumnType::Geography | ColumnType::Interval, _)
        | (ColumnType::Decimal { .. }, _) => json!("string"),
        (ColumnType::Array(item), _) => {
            json!({"type": "array", "items": avro_type(item, field, namespace, timestamps)})
        }
        (ColumnType::Struct(fields), _) => nested(fields),
        (ColumnType::Range(bound), _) => nested(&ColumnType::range_fields(bound)),
    }
}

/// The value of the [`SQL_TYPE`] property, if the type needs one.
fn sql_type(ty: &ColumnType, timestamps: Timestamps) -> Option<String> {
    match *ty {
        ColumnType::Json | ColumnType::Geography | ColumnType::Interval | ColumnType::Range(_) => Some(ty.to_string()),
        ColumnType::Time | ColumnType::Timestamp | ColumnType::DateTime if timestamps == Timestamps::String => {
            Some(ty.to_string())
        }
        ColumnType::Decimal { precision, scale } if precision > ColumnType::NARROW_DIGITS => {
            Some(format!("BIGNUMERIC({precision}, {scale})"))
        }
        _ => None,
    }
}

/// What was published under a schema that viewtide generated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ParsedSchema {
    /// The record's full name.
    pub name: String,
    pub columns: Vec<Column>,
}

/// Reads a key or value schema back, however a registry has reformatted it. `None` if viewtide cannot have written it.
pub(crate) fn parse_own_schema(schema_text: &str) -> Option<ParsedSchema> {
    let schema: Value = serde_json::from_str(schema_text).ok()?;
    let name = schema["name"].as_str()?;
    let (namespace, name) = match name.rsplit_once('.') {
        Some(qualified) => qualified,
        None => (schema["namespace"].as_str()?, name),
    };
    if namespace != NAMESPACE || schema["type"] != "record" {
        return None;
    }
    Some(ParsedSchema { name: format!("{namespace}.{name}"), columns: columns(&schema)? })
}

/// The `timestamps` setting that one of viewtide's schemas was generated with. `None` if it has no column with a time of
/// day, or if viewtide cannot have written it.
pub(crate) fn time_unit(schema_text: &str) -> Option<Timestamps> {
    parse_own_schema(schema_text)?;
    time_unit_in(&serde_json::from_str(schema_text).ok()?)
}

fn time_unit_in(schema: &Value) -> Option<Timestamps> {
    let logical_type = schema["logicalType"].as_str().unwrap_or_default();
    if logical_type.ends_with("-micros") {
        return Some(Timestamps::Micros);
    }
    if logical_type.ends_with("-millis") {
        return Some(Timestamps::Millis);
    }
    if matches!(schema[SQL_TYPE].as_str(), Some("TIME" | "TIMESTAMP" | "DATETIME")) {
        return Some(Timestamps::String);
    }
    match schema {
        Value::Array(items) => items.iter().find_map(time_unit_in),
        Value::Object(properties) => properties.values().find_map(time_unit_in),
        _ => None,
    }
}

fn columns(record: &Value) -> Option<Vec<Column>> {
    let mut columns = Vec::new();
    for field in record["fields"].as_array()? {
        let name = field[SQL_NAME].as_str().or(field["name"].as_str())?;
        let ty = column_type(&field["type"], field[SQL_TYPE].as_str())?;
        columns.push(Column::new(name, ty));
    }
    Some(columns)
}

/// The inverse of [`avro_type`].
fn column_type(avro: &Value, sql_type: Option<&str>) -> Option<ColumnType> {
    if let Some(branches) = avro.as_array() {
        return column_type(branches.iter().find(|branch| *branch != "null")?, sql_type);
    }
    let digits = |property: &Value| u8::try_from(property.as_u64()?).ok();
    // A registry may spell a primitive either as `"long"` or as `{"type": "long"}`.
    let type_name = avro.as_str().or(avro["type"].as_str())?;
    Some(match (type_name, avro["logicalType"].as_str()) {
        ("boolean", None) => ColumnType::Bool,
        ("long", None) => ColumnType::Int64,
        ("double", None) => ColumnType::Float64,
        ("bytes", None) => ColumnType::Bytes,
        ("string", None) => match sql_type {
            Some(sql_type) => parse_sql_type(sql_type)?,
            None => ColumnType::String,
        },
        ("bytes", Some("decimal")) => {
            ColumnType::Decimal { precision: digits(&avro["precision"])?, scale: digits(&avro["scale"]).unwrap_or(0) }
        }
        (_, Some("date")) => ColumnType::Date,
        (_, Some("time-micros" | "time-millis")) => ColumnType::Time,
        (_, Some("timestamp-micros" | "timestamp-millis")) => ColumnType::Timestamp,
        (_, Some("local-timestamp-micros" | "local-timestamp-millis")) => ColumnType::DateTime,
        ("array", _) => ColumnType::Array(column_type(&avro["items"], sql_type)?.into()),
        ("record", _) if sql_type.is_some_and(|name| name.starts_with("RANGE")) => {
            ColumnType::Range(columns(avro)?.pop()?.ty.into())
        }
        ("record", _) => ColumnType::Struct(columns(avro)?),
        _ => return None,
    })
}

/// The type that an Avro string with this [`SQL_TYPE`] stands for.
fn parse_sql_type(sql_type: &str) -> Option<ColumnType> {
    if let Some(digits) = sql_type.strip_prefix("BIGNUMERIC(") {
        let (precision, scale) = digits.strip_suffix(')')?.split_once(", ")?;
        return Some(ColumnType::Decimal { precision: precision.parse().ok()?, scale: scale.parse().ok()? });
    }
    use ColumnType::{DateTime, Geography, Interval, Json, Time, Timestamp};
    [Json, Geography, Interval, Time, Timestamp, DateTime].into_iter().find(|ty| ty.to_string() == sql_type)
}
