//! Each column's type in PostgreSQL, and the SQL that makes a value of it from what the sink delivers.

use crate::consumers::unreadable::Obstacle;
use crate::model::{ColumnType, Timestamps};

const USE_JSON: &str = "set value_format = \"json\", which PostgreSQL takes apart by itself";
const RECORD: Obstacle = Obstacle { reason: "the sink takes no STRUCT or RANGE from Avro", remedy: USE_JSON };
const ARRAY_ITEMS: Obstacle = Obstacle { reason: "the sink takes no array of this type from Avro", remedy: USE_JSON };
const FLOAT_ITEMS: Obstacle =
    Obstacle { reason: "the sink rounds the items of an Avro array to 32 bits", remedy: USE_JSON };

pub(super) fn postgres_type(ty: &ColumnType) -> String {
    let name = match ty {
        ColumnType::Bool => "boolean",
        ColumnType::Int64 => "bigint",
        ColumnType::Float64 => "double precision",
        // How PostgreSQL reads the signs of an interval depends on the session's IntervalStyle.
        ColumnType::String | ColumnType::Geography | ColumnType::Interval => "text",
        ColumnType::Bytes => "bytea",
        // The largest values have a digit more than the type's precision says.
        &ColumnType::BIGNUMERIC => "numeric",
        ColumnType::Decimal { precision, scale } => return format!("numeric({precision}, {scale})"),
        ColumnType::Date => "date",
        ColumnType::Time => "time",
        ColumnType::Timestamp => "timestamptz",
        ColumnType::DateTime => "timestamp",
        ColumnType::Json | ColumnType::Struct(_) => "jsonb",
        ColumnType::Array(item) => return format!("{}[]", postgres_type(item)),
        ColumnType::Range(bound) => match **bound {
            ColumnType::Date => "daterange",
            ColumnType::DateTime => "tsrange",
            _ => "tstzrange",
        },
    };
    name.to_owned()
}

/// Converts a value of a JSON record. `text` is SQL that gives it as the operator `->>` does.
pub(super) fn from_json(ty: &ColumnType, text: &str) -> String {
    match ty {
        ColumnType::Bytes => format!("decode({text}, 'base64')"),
        ColumnType::Array(item) => {
            each_item(&format!("json_array_elements_text({text}::json)"), &from_json(item, "item"))
        }
        ColumnType::Range(bound) => {
            let start = from_json(bound, &format!("({text}::json ->> 'start')"));
            let end = from_json(bound, &format!("({text}::json ->> 'end')"));
            format!("CASE WHEN {text} IS NOT NULL THEN {}({start}, {end}) END", postgres_type(ty))
        }
        _ => format!("{text}::{}", postgres_type(ty)),
    }
}

fn each_item(items: &str, expression: &str) -> String {
    format!("ARRAY(SELECT {expression} FROM {items} WITH ORDINALITY AS items (item, place) ORDER BY place)")
}

/// How a field of an Avro record reaches its column.
pub(super) enum Delivery {
    /// The sink can write it to a column of its real type.
    Direct,
    /// The sink writes it to a column of another type, and `expression` converts that.
    Raw { ty: &'static str, expression: String },
}

/// `raw` is the SQL for the column that the sink writes to, in case that is another.
pub(super) fn from_avro(ty: &ColumnType, timestamps: Timestamps, raw: &str) -> Result<Delivery, Obstacle> {
    match ty {
        ColumnType::Struct(_) | ColumnType::Range(_) => Err(RECORD),
        ColumnType::Array(item) => array_from_avro(item, timestamps, raw),
        _ if has_time(ty) && timestamps != Timestamps::String => {
            Ok(Delivery::Raw { ty: "bigint", expression: from_count(ty, timestamps, raw) })
        }
        _ => Ok(Delivery::Direct),
    }
}

fn array_from_avro(item: &ColumnType, timestamps: Timestamps, raw: &str) -> Result<Delivery, Obstacle> {
    match item {
        ColumnType::Bool | ColumnType::Int64 => Ok(Delivery::Direct),
        ColumnType::Float64 => Err(FLOAT_ITEMS),
        ColumnType::String | ColumnType::Geography | ColumnType::Interval => Ok(Delivery::Direct),
        ColumnType::Struct(_) | ColumnType::Range(_) => Err(RECORD),
        _ if is_avro_string(item, timestamps) => {
            Ok(Delivery::Raw { ty: "text[]", expression: format!("{raw}::{}[]", postgres_type(item)) })
        }
        _ if has_time(item) && !becomes_java_date(item, timestamps) => {
            let expression = each_item(&format!("unnest({raw})"), &from_count(item, timestamps, "item"));
            Ok(Delivery::Raw { ty: "bigint[]", expression })
        }
        _ => Err(ARRAY_ITEMS),
    }
}

fn has_time(ty: &ColumnType) -> bool {
    matches!(ty, ColumnType::Time | ColumnType::Timestamp | ColumnType::DateTime)
}

fn is_avro_string(ty: &ColumnType, timestamps: Timestamps) -> bool {
    match *ty {
        ColumnType::Json => true,
        ColumnType::Decimal { precision, .. } => precision > ColumnType::NARROW_DIGITS,
        _ => has_time(ty) && timestamps == Timestamps::String,
    }
}

/// Whether Connect turns this time into a `java.util.Date`, which the sink would write without a zone. All other times
/// stay numbers or text.
pub(super) fn becomes_java_date(ty: &ColumnType, timestamps: Timestamps) -> bool {
    timestamps == Timestamps::Millis && matches!(ty, ColumnType::Time | ColumnType::Timestamp)
}

/// Converts a count of milliseconds or microseconds.
fn from_count(ty: &ColumnType, timestamps: Timestamps, count: &str) -> String {
    let is_millis = timestamps == Timestamps::Millis;
    let unit = if is_millis { "interval '1 millisecond'" } else { "interval '1 microsecond'" };
    if *ty == ColumnType::Time {
        return format!("time '00:00' + {count} * {unit}");
    }
    // An interval is multiplied in floating point, which is exact for the part of a day but not for the whole count.
    let per_day: i64 = if is_millis { 86_400_000 } else { 86_400_000_000 };
    let datetime = format!("timestamp 'epoch' + {count} / {per_day} * interval '1 day' + {count} % {per_day} * {unit}");
    if *ty == ColumnType::Timestamp { format!("({datetime}) AT TIME ZONE 'UTC'") } else { datetime }
}
