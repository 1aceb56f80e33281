//! A row's key as bytes, and those bytes as text.

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use serde_json::value::RawValue;

use super::avro::KeyReader;
use super::cell::{self, Cell, Field, Unencodable};
use super::{avro, json, names, schema, text};
use crate::model::{Column, ColumnType, Error, Result, Timestamps, printable};

/// `timestamps` never applies to a key: two rows could get the same one.
const EXACT: Timestamps = Timestamps::Micros;
/// How many characters of a value a message shows.
const SHOWN: usize = 100;

type Parts = Vec<Option<String>>;

/// Byte strings packed into one buffer.
pub(crate) struct Keys {
    bytes: Vec<u8>,
    /// One more than there are keys.
    offsets: Vec<usize>,
    nulls: Option<NullBuffer>,
}

impl Keys {
    /// `None` for a NULL single-column key.
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<&[u8]> {
        let is_null = self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        (!is_null).then(|| &self.bytes[self.offsets[row]..self.offsets[row + 1]])
    }
}

pub(crate) struct KeyCodec {
    columns: Vec<Column>,
    layout: Layout,
}

#[derive(Clone, Copy)]
enum Layout {
    Plain,
    JsonArray,
    Avro(u32),
}

impl KeyCodec {
    /// The text of `viewtide.Key`. It must never change by a byte, since its id is part of every key.
    pub(crate) fn schema(key: &[Column]) -> String {
        schema::text("Key", key, EXACT)
    }

    /// Writes Avro under this id of [`Self::schema`], or text without one.
    pub(crate) fn new(key: &[Column], schema_id: Option<u32>) -> Result<Self> {
        key.iter().try_for_each(Column::require_key_type)?;
        let layout = match (key, schema_id) {
            ([], _) => return Err(Error::config("the key has no columns").remedy("name at least one in `key`")),
            (_, Some(id)) => names::check_distinct(key).map(|()| Layout::Avro(id))?,
            ([_], None) => Layout::Plain,
            (_, None) => Layout::JsonArray,
        };
        Ok(Self { columns: key.to_vec(), layout })
    }

    /// `columns` are the key's, in its order.
    pub(crate) fn encode(&self, columns: &[ArrayRef]) -> Result<Keys> {
        let fields = cell::bind(&self.columns, columns)?;
        let rows = columns.first().map_or(0, |column| column.len());
        let nulls = if let [only] = &fields[..] { only.cells.nulls.cloned() } else { None };
        let mut keys = Keys { bytes: Vec::with_capacity(rows * 32), offsets: Vec::with_capacity(rows + 1), nulls };
        keys.offsets.push(0);
        for row in 0..rows {
            self.write(&fields, row, &mut keys.bytes).map_err(|fault| {
                Error::refused(format!("key {fault}")).remedy("correct the row, or leave it out with `filter`")
            })?;
            keys.offsets.push(keys.bytes.len());
        }
        Ok(keys)
    }

    fn write(&self, fields: &[Field<'_>], row: usize, out: &mut Vec<u8>) -> Result<(), Unencodable> {
        self.lay_out(out, |place, out| {
            let field = &fields[place];
            self.write_part(field.cells.get(row), out).map_err(|fault| fault.within(&field.name))
        })
    }

    /// Writes what surrounds the parts, and calls `part` with the place of each.
    fn lay_out<E>(
        &self,
        out: &mut Vec<u8>,
        mut part: impl FnMut(usize, &mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut places = 0..self.columns.len();
        match self.layout {
            Layout::Plain => part(0, out),
            Layout::JsonArray => json::list(*b"[]", places, out, part),
            Layout::Avro(id) => {
                avro::frame(id, out);
                places.try_for_each(|place| part(place, out))
            }
        }
    }

    #[inline(always)]
    fn write_part(&self, cell: Option<Cell<'_>>, out: &mut Vec<u8>) -> Result<(), Unencodable> {
        match self.layout {
            Layout::Plain => cell.map_or(Ok(()), |cell| text::write(&cell, out)),
            Layout::JsonArray => json::nullable(cell, EXACT, out),
            Layout::Avro(_) => avro::nullable(cell, EXACT, out),
        }
    }

    /// Each part as text. `None` unless [`Self::encode`] could have written exactly these bytes: another spelling of
    /// the same values is another key to Kafka.
    pub(crate) fn parts(&self, key: &[u8]) -> Option<Parts> {
        let parts = match self.layout {
            Layout::Plain => vec![Some(str::from_utf8(key).ok()?.to_owned())],
            Layout::JsonArray => json_parts(key)?,
            Layout::Avro(_) => self.avro_parts(key)?,
        };
        let is_complete = parts.len() == self.columns.len() && parts != [None];
        (is_complete && self.bytes_of(&parts)? == key).then_some(parts)
    }

    fn avro_parts(&self, key: &[u8]) -> Option<Parts> {
        let mut reader = KeyReader(avro::unframe(key)?.1);
        let parts = self.columns.iter().map(|column| match reader.nullable(&column.ty, &mut Vec::new())? {
            Some(cell) => text::string(&cell).map(Some),
            None => Some(None),
        });
        parts.collect()
    }

    fn bytes_of(&self, parts: &Parts) -> Option<Vec<u8>> {
        let (mut bytes, mut buffer) = (Vec::with_capacity(64), Vec::new());
        let written = self.lay_out(&mut bytes, |place, out| {
            let cell = match &parts[place] {
                Some(part) => Some(text::parse(&self.columns[place].ty, part, &mut buffer).ok_or(())?),
                None => None,
            };
            self.write_part(cell, out).map_err(drop)
        });
        written.ok().map(|()| bytes)
    }

    /// The key for a message, such as `a = "x", b = NULL`.
    pub(crate) fn describe(&self, key: &[u8]) -> String {
        let Some(parts) = self.parts(key) else {
            let more = if key.len() > SHOWN { "..." } else { "" };
            return format!("bytes \"{}\"{more}", key[..key.len().min(SHOWN)].escape_ascii());
        };
        let parts = self.columns.iter().zip(parts).map(|(column, part)| {
            let value = part.map_or_else(|| "NULL".to_owned(), |part| literal(&column.ty, &part));
            format!("{} = {value}", printable(&column.name))
        });
        parts.collect::<Vec<_>>().join(", ")
    }
}

fn json_parts(key: &[u8]) -> Option<Parts> {
    let parts = serde_json::from_slice::<Vec<&RawValue>>(key).ok()?.into_iter().map(|part| match part.get() {
        "null" => Some(None),
        quoted if quoted.starts_with('"') => serde_json::from_str(quoted).ok(),
        bare => Some(Some(bare.to_owned())),
    });
    parts.collect()
}

fn literal(ty: &ColumnType, part: &str) -> String {
    match (ty, part.char_indices().nth(SHOWN)) {
        (ColumnType::Bool | ColumnType::Int64 | ColumnType::Float64 | ColumnType::Decimal { .. }, _) => part.to_owned(),
        (_, Some((cut, _))) => format!("{:?}...", &part[..cut]),
        (_, None) => format!("{part:?}"),
    }
}
