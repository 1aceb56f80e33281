//! The Flink type that reads each column from the topic, and the expression that gives it its real type.

use std::collections::BTreeSet;

use super::syntax::identifier;
use super::times;
use crate::consumers::unreadable::{Obstacle, RENAME};
use crate::encode::avro_name;
use crate::model::{Column, ColumnType, Timestamps, ValueFormat, View};

/// The limit of Flink's parser, in UTF-16 units.
const MAX_NAME_LENGTH: usize = 256;

const LONG_NAME: Obstacle = Obstacle { reason: "Flink takes names of up to 256 characters", remedy: RENAME };
const TIME_IN_ARRAY: Obstacle = Obstacle {
    reason: "Flink would see the times inside an array as plain numbers, and cannot convert an array's items",
    remedy: "set value_format = \"json\" to get them as timestamps, or timestamps = \"string\" to get them as text",
};

pub(super) struct Mapping {
    /// The type in the table.
    pub declared: String,
    /// The type in the view.
    exposed: String,
    /// The value in the view.
    pub expression: String,
    /// Whether the expression does more than rename fields, which a cast does also inside an array.
    converts: bool,
}

impl Mapping {
    fn unchanged(ty: &str, value: &str) -> Self {
        Self { declared: ty.to_owned(), exposed: ty.to_owned(), expression: value.to_owned(), converts: false }
    }

    fn converted(declared: &str, exposed: &str, expression: String) -> Self {
        Self { declared: declared.to_owned(), exposed: exposed.to_owned(), expression, converts: true }
    }

    /// Flink casts a row by position, so a cast gives the fields their real names.
    fn renamed(declared: String, exposed: String, value: &str) -> Self {
        let expression = if declared == exposed { value.to_owned() } else { format!("CAST({value} AS {exposed})") };
        Self { declared, exposed, expression, converts: false }
    }
}

pub(super) struct Mapper {
    format: ValueFormat,
    timestamps: Timestamps,
    notes: BTreeSet<&'static str>,
}

impl Mapper {
    pub(super) fn new(view: &View) -> Self {
        Self { format: view.value_format, timestamps: view.timestamps, notes: BTreeSet::new() }
    }

    /// What a reader should know of the columns so far that have no type of their own in Flink.
    pub(super) fn notes(self) -> BTreeSet<&'static str> {
        self.notes
    }

    pub(super) fn name_on_topic(&self, name: &str) -> String {
        match self.format {
            ValueFormat::Avro => avro_name(name).into_owned(),
            ValueFormat::Json => name.to_owned(),
        }
    }

    /// `value` is the SQL for the column in the table.
    pub(super) fn column(&mut self, column: &Column, value: &str) -> Result<Mapping, Obstacle> {
        self.check_name(&column.name)?;
        self.map(&column.ty, value, false)
    }

    fn check_name(&self, name: &str) -> Result<(), Obstacle> {
        let length = name.encode_utf16().count().max(self.name_on_topic(name).encode_utf16().count());
        if length > MAX_NAME_LENGTH { Err(LONG_NAME) } else { Ok(()) }
    }

    fn map(&mut self, ty: &ColumnType, value: &str, in_array: bool) -> Result<Mapping, Obstacle> {
        let unchanged = |ty: &str| Ok(Mapping::unchanged(ty, value));
        match ty {
            ColumnType::Bool => unchanged("BOOLEAN"),
            ColumnType::Int64 => unchanged("BIGINT"),
            ColumnType::Float64 => unchanged("DOUBLE"),
            ColumnType::Bytes => unchanged("BYTES"),
            ColumnType::Date => unchanged("DATE"),
            ColumnType::String | ColumnType::Json | ColumnType::Geography | ColumnType::Interval => unchanged("STRING"),
            &ColumnType::Decimal { precision, scale } if precision <= ColumnType::NARROW_DIGITS => {
                unchanged(&format!("DECIMAL({precision}, {scale})"))
            }
            ColumnType::Decimal { .. } => {
                self.notes.insert("BIGNUMERIC is text, because a DECIMAL has at most 38 digits.");
                unchanged("STRING")
            }
            ColumnType::Time => {
                self.notes.insert("TIME is text, because the TIME of Flink loses digits of the second.");
                Ok(self.time(value))
            }
            ColumnType::Timestamp | ColumnType::DateTime => Ok(self.timestamp_or_datetime(ty, value, in_array)),
            ColumnType::Array(item) => {
                let item = self.map(item, "item", true)?;
                if item.converts {
                    return Err(TIME_IN_ARRAY);
                }
                Ok(Mapping::renamed(format!("ARRAY<{}>", item.declared), format!("ARRAY<{}>", item.exposed), value))
            }
            ColumnType::Struct(fields) => self.row(fields, value, in_array),
            ColumnType::Range(bound) => self.row(&ColumnType::range_fields(bound), value, in_array),
        }
    }

    fn time(&self, value: &str) -> Mapping {
        if self.format == ValueFormat::Json {
            return Mapping::unchanged("STRING", value);
        }
        match self.timestamps {
            Timestamps::Micros => Mapping::converted("BIGINT", "STRING", times::time_text(value, 6)),
            Timestamps::Millis => Mapping::converted("INT", "STRING", times::time_text(value, 3)),
            Timestamps::String => Mapping::unchanged("STRING", value),
        }
    }

    fn timestamp_or_datetime(&mut self, ty: &ColumnType, value: &str, in_array: bool) -> Mapping {
        let is_instant = *ty == ColumnType::Timestamp;
        let digits = if self.timestamps == Timestamps::Millis { 3 } else { 6 };
        let exposed = if is_instant { format!("TIMESTAMP_LTZ({digits})") } else { format!("TIMESTAMP({digits})") };
        if self.format == ValueFormat::Json {
            return Mapping::unchanged(&exposed, value);
        }
        // Flink's Avro format has no TIMESTAMP_LTZ, and takes any number in a TIMESTAMP for milliseconds.
        let from_number = |expression| Mapping::converted("BIGINT", &exposed, expression);
        let from_text = |expression| Mapping::converted("STRING", &exposed, expression);
        match self.timestamps {
            Timestamps::Micros if is_instant => from_number(times::timestamp_from_micros(value)),
            Timestamps::Micros => from_number(times::datetime_from_micros(value)),
            Timestamps::Millis if !is_instant => Mapping::unchanged(&exposed, value),
            Timestamps::Millis if in_array => {
                self.notes.insert("Inside an array, a TIMESTAMP has no time zone, and shows the time in UTC.");
                Mapping::unchanged("TIMESTAMP(3)", value)
            }
            Timestamps::Millis => from_number(format!("TO_TIMESTAMP_LTZ({value}, 3)")),
            Timestamps::String if in_array => {
                self.notes.insert("Inside an array, a TIMESTAMP or DATETIME is text in ISO 8601.");
                Mapping::unchanged("STRING", value)
            }
            Timestamps::String if is_instant => from_text(times::timestamp_from_text(value)),
            Timestamps::String => from_text(times::datetime_from_text(value)),
        }
    }

    fn row(&mut self, fields: &[Column], value: &str, in_array: bool) -> Result<Mapping, Obstacle> {
        let mut declared = Vec::new();
        let mut exposed = Vec::new();
        let mut expressions = Vec::new();
        let mut converts = false;
        for field in fields {
            self.check_name(&field.name)?;
            let name_on_topic = identifier(&self.name_on_topic(&field.name));
            let mapping = self.map(&field.ty, &format!("{value}.{name_on_topic}"), in_array)?;
            declared.push(format!("{name_on_topic} {}", mapping.declared));
            exposed.push(format!("{} {}", identifier(&field.name), mapping.exposed));
            expressions.push(mapping.expression);
            converts |= mapping.converts;
        }
        let declared = format!("ROW<{}>", declared.join(", "));
        let exposed = format!("ROW<{}>", exposed.join(", "));
        if !converts {
            return Ok(Mapping::renamed(declared, exposed, value));
        }
        let row = format!("CAST(ROW(\n    {}\n  ) AS {exposed})", expressions.join(",\n    "));
        Ok(Mapping::converted(&declared, &exposed, format!("CASE WHEN {value} IS NOT NULL THEN {row} END")))
    }
}
