//! Synthetic values for the columns of a finding, as Arrow and as Avro.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray, TimestampMicrosecondArray};
use arrow_schema::DataType;
use fastrand::Rng;
use uuid::fmt::Hyphenated;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Uuid,
    /// One of so many words.
    Label(usize),
    /// About so many bytes of words.
    Prose(usize),
    Address,
    Count(i64),
    Score,
    Flag,
    Instant,
}

/// The columns between the key and the last two: name, kind, and how many in a hundred are NULL.
pub(crate) fn details(description_bytes: usize) -> [(&'static str, Kind, u8); 27] {
    use Kind::{Address, Count, Flag, Instant, Label, Prose, Score, Uuid};
    [
        ("asset_id", Uuid, 0),
        ("definition_id", Uuid, 0),
        ("owner_id", Uuid, 10),
        ("title", Prose(50), 0),
        ("description", Prose(description_bytes), 0),
        ("remediation", Prose(70), 20),
        ("path", Prose(30), 10),
        ("host", Prose(16), 0),
        ("address", Address, 5),
        ("status", Label(5), 0),
        ("severity", Label(5), 0),
        ("category", Label(40), 0),
        ("connector", Label(12), 0),
        ("environment", Label(6), 5),
        ("product", Label(2000), 5),
        ("protocol", Label(4), 30),
        ("port", Count(65_536), 30),
        ("age_days", Count(2000), 0),
        ("occurrences", Count(50), 0),
        ("base_score", Score, 5),
        ("risk_score", Score, 0),
        ("exploitable", Flag, 0),
        ("overdue", Flag, 0),
        ("first_found", Instant, 0),
        ("last_found", Instant, 0),
        ("due", Instant, 20),
        ("fixed", Instant, 70),
    ]
}

pub(crate) struct Generator {
    rng: Rng,
    words: Vec<String>,
}

impl Generator {
    pub(crate) fn new() -> Self {
        let mut rng = Rng::with_seed(1);
        let words = (0..5000).map(|_| (0..rng.usize(3..12)).map(|_| rng.lowercase()).collect()).collect();
        Self { rng, words }
    }

    /// The same values as a column of UUIDs without NULLs, in no more memory than they need.
    pub(crate) fn keys(&mut self, rows: usize) -> ArrayRef {
        // `column` draws these to decide which values are NULL.
        for _ in 0..rows {
            self.rng.u8(..100);
        }
        let mut keys = StringBuilder::with_capacity(rows, rows * Hyphenated::LENGTH);
        let mut text = [0; Hyphenated::LENGTH];
        for _ in 0..rows {
            keys.append_value(uuid::Uuid::from_u128(self.rng.u128(..)).hyphenated().encode_lower(&mut text));
        }
        Arc::new(keys.finish())
    }

    pub(crate) fn column(&mut self, kind: Kind, percent_null: u8, rows: usize) -> ArrayRef {
        let present: Vec<_> = (0..rows).map(|_| self.rng.u8(..100) >= percent_null).collect();
        let (present, rng) = (present.into_iter(), &mut self.rng);
        match kind {
            Kind::Count(most) => Arc::new(Int64Array::from_iter(present.map(|p| p.then(|| rng.i64(0..most))))),
            Kind::Score => Arc::new(Float64Array::from_iter(present.map(|p| p.then(|| rng.f64() * 10.0)))),
            Kind::Flag => Arc::new(BooleanArray::from_iter(present.map(|p| p.then(|| rng.bool())))),
            Kind::Instant => {
                let micros = present.map(|p| p.then(|| rng.i64(1_600_000_000_000..1_730_000_000_000) * 1000));
                Arc::new(TimestampMicrosecondArray::from_iter(micros).with_timezone("UTC"))
            }
            _ => Arc::new(StringArray::from_iter(present.map(|p| p.then(|| self.text(kind))))),
        }
    }

    fn text(&mut self, kind: Kind) -> String {
        let rng = &mut self.rng;
        match kind {
            Kind::Label(labels) => self.words[rng.usize(..labels)].clone(),
            Kind::Address => format!("10.{}.{}.{}", rng.u8(..), rng.u8(..), rng.u8(..)),
            Kind::Prose(bytes) => {
                let (mut text, length) = (String::new(), rng.usize(bytes / 2..bytes * 3 / 2));
                while text.len() < length {
                    // Zipf's law, as in a natural language.
                    let rank = (self.words.len() as f64).powf(rng.f64()) as usize;
                    text.extend([&self.words[rank - 1], " "]);
                }
                text
            }
            _ => uuid::Uuid::from_u128(rng.u128(..)).to_string(),
        }
    }
}

pub(crate) fn bigquery_type(column: &dyn Array) -> &'static str {
    match column.data_type() {
        DataType::Utf8 => "STRING",
        DataType::Int64 => "INTEGER",
        DataType::Float64 => "FLOAT",
        DataType::Boolean => "BOOLEAN",
        DataType::Date32 => "DATE",
        _ => "TIMESTAMP",
    }
}

/// One cell as a `["null", T]` union. It shares no code with any contender.
pub(crate) fn write_avro(column: &dyn Array, row: usize, out: &mut Vec<u8>) {
    write_long(column.is_valid(row).into(), out);
    match column.data_type() {
        _ if column.is_null(row) => {}
        DataType::Utf8 => {
            let text = column.as_string::<i32>().value(row);
            write_long(text.len() as i64, out);
            out.extend(text.as_bytes());
        }
        DataType::Int64 => write_long(column.as_primitive::<Int64Type>().value(row), out),
        DataType::Float64 => out.extend(column.as_primitive::<Float64Type>().value(row).to_le_bytes()),
        DataType::Boolean => out.push(column.as_boolean().value(row).into()),
        DataType::Date32 => write_long(column.as_primitive::<Date32Type>().value(row).into(), out),
        _ => write_long(column.as_primitive::<TimestampMicrosecondType>().value(row), out),
    }
}

pub(crate) fn write_long(value: i64, out: &mut Vec<u8>) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest > 0x7f {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}
