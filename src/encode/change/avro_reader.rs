//! Reads the Avro that viewtide writes, one column at a time. Each method returns `None` for bytes that do not fit.

use serde_json::{Map, Number, Value};

use crate::encode::avro::{NULL_BRANCH, VALUE_BRANCH, read_unscaled};
use crate::encode::cell::{Cell, TimeKind};
use crate::encode::text;
use crate::model::{Column, ColumnType, Timestamps};

/// The bytes of each column of a record, if they make up the whole `body`.
pub(super) fn split<'a, 'b>(
    body: &'a [u8],
    types: impl ExactSizeIterator<Item = &'b ColumnType>,
    timestamps: Timestamps,
) -> Option<Vec<&'a [u8]>> {
    let mut reader = Reader { rest: body, timestamps };
    let mut columns = Vec::with_capacity(types.len());
    for ty in types {
        let start = reader.rest;
        reader.skip_nullable(ty)?;
        columns.push(&start[..start.len() - reader.rest.len()]);
    }
    reader.rest.is_empty().then_some(columns)
}

/// One column's value, as `value_format = "json"` would give it.
pub(super) fn read(column: &[u8], ty: &ColumnType, timestamps: Timestamps) -> Option<Value> {
    Reader { rest: column, timestamps }.read_nullable(ty)
}

struct Reader<'a> {
    rest: &'a [u8],
    timestamps: Timestamps,
}

impl<'a> Reader<'a> {
    fn skip_nullable(&mut self, ty: &ColumnType) -> Option<()> {
        if self.has_value()? { self.skip(ty) } else { Some(()) }
    }

    fn skip(&mut self, ty: &ColumnType) -> Option<()> {
        match ty {
            ColumnType::Bool => self.take(1).map(drop),
            ColumnType::Float64 => self.take(8).map(drop),
            ColumnType::Int64 | ColumnType::Date => self.long().map(drop),
            ColumnType::Time | ColumnType::Timestamp | ColumnType::DateTime
                if self.timestamps != Timestamps::String =>
            {
                self.long().map(drop)
            }
            ColumnType::Array(item) => self.for_each_item(|reader| reader.skip(item)),
            ColumnType::Struct(fields) => fields.iter().try_for_each(|field| self.skip_nullable(&field.ty)),
            ColumnType::Range(bound) => {
                self.skip_nullable(bound)?;
                self.skip_nullable(bound)
            }
            // Every other type is an Avro `string` or `bytes`.
            _ => self.bytes().map(drop),
        }
    }

    fn read_nullable(&mut self, ty: &ColumnType) -> Option<Value> {
        if self.has_value()? { self.read(ty) } else { Some(Value::Null) }
    }

    fn read(&mut self, ty: &ColumnType) -> Option<Value> {
        match ty {
            ColumnType::Bool => Some((self.take(1)? != [0]).into()),
            ColumnType::Int64 => Some(self.long()?.into()),
            ColumnType::Float64 => {
                let float = f64::from_le_bytes(self.take(8)?.try_into().ok()?);
                match Number::from_f64(float) {
                    Some(finite) => Some(finite.into()),
                    None => as_text(&Cell::Float(float)),
                }
            }
            ColumnType::Bytes => as_text(&Cell::Bytes(self.bytes()?)),
            &ColumnType::Decimal { precision, scale } if precision <= ColumnType::NARROW_DIGITS => {
                as_text(&Cell::WideDecimal(read_unscaled(self.bytes()?)?, scale))
            }
            ColumnType::Date => as_text(&Cell::Date(self.long()?.try_into().ok()?)),
            ColumnType::Time => self.time(TimeKind::Time),
            ColumnType::Timestamp => self.time(TimeKind::Timestamp),
            ColumnType::DateTime => self.time(TimeKind::DateTime),
            ColumnType::Array(item) => {
                let mut items = Vec::new();
                self.for_each_item(|reader| {
                    items.push(reader.read(item)?);
                    Some(())
                })?;
                Some(items.into())
            }
            ColumnType::Struct(fields) => self.record(fields),
            ColumnType::Range(bound) => self.record(&ColumnType::range_fields(bound)),
            _ => self.string(),
        }
    }

    fn record(&mut self, fields: &[Column]) -> Option<Value> {
        let mut object = Map::with_capacity(fields.len());
        for field in fields {
            object.insert(field.name.clone(), self.read_nullable(&field.ty)?);
        }
        Some(object.into())
    }

    fn time(&mut self, kind: TimeKind) -> Option<Value> {
        match self.timestamps {
            Timestamps::Micros => as_text(&Cell::Micros(self.long()?, kind)),
            Timestamps::Millis => as_text(&Cell::Micros(self.long()?.checked_mul(1000)?, kind)),
            Timestamps::String => self.string(),
        }
    }

    fn for_each_item(&mut self, mut visit: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        loop {
            let count = self.length()?;
            if count == 0 {
                return Some(());
            }
            for _ in 0..count {
                visit(self)?;
            }
        }
    }

    /// Reads the branch of a union `["null", T]`.
    fn has_value(&mut self) -> Option<bool> {
        match self.take(1)? {
            [NULL_BRANCH] => Some(false),
            [VALUE_BRANCH] => Some(true),
            _ => None,
        }
    }

    fn string(&mut self) -> Option<Value> {
        Some(str::from_utf8(self.bytes()?).ok()?.into())
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.length()?;
        self.take(length)
    }

    /// A number of bytes or items. Each takes at least a byte, so there cannot be more than the bytes that remain.
    fn length(&mut self) -> Option<usize> {
        let length = usize::try_from(self.long()?).ok()?;
        (length <= self.rest.len()).then_some(length)
    }

    fn long(&mut self) -> Option<i64> {
        let mut zigzag = 0_u64;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.rest.split_off_first()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        None
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..length)
    }
}

fn as_text(cell: &Cell<'_>) -> Option<Value> {
    text::string(cell).map(Value::String)
}
