//! The view's rows as an uncompressed Avro file, for a contender that cannot read from the scripted server.

use std::io::Write;
use std::path::Path;

use arrow_schema::DataType;
use serde_json::{Value, json};

use crate::Result;
use crate::columns::write_long;
use crate::view::{Shape, View};

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_MARKER: &[u8; 16] = b"viewtide's bench";
const BLOCK_BYTES: usize = 64 << 10;

/// Writes the rows of day 0, and prints each column's name and Avro type. Dates and timestamps are plain numbers, which
/// Avro writes in the same bytes.
pub(crate) fn write(shape: Shape, path: &Path) -> Result<()> {
    let mut view = View::new(shape);
    let columns: Vec<_> =
        view.schema.fields().iter().map(|it| (it.name().clone(), avro_type(it.data_type()))).collect();
    let fields: Value = columns.iter().map(|(name, ty)| json!({"name": name, "type": ["null", ty]})).collect();
    let schema = json!({"type": "record", "name": "record", "fields": fields}).to_string();

    // The metadata is a map of one entry.
    let mut bytes = MAGIC.to_vec();
    write_long(1, &mut bytes);
    write_bytes(b"avro.schema", &mut bytes);
    write_bytes(schema.as_bytes(), &mut bytes);
    write_long(0, &mut bytes);
    bytes.extend(SYNC_MARKER);

    let mut block = Block::default();
    view.for_each_change(0, |_, avro| {
        if block.values.len() >= BLOCK_BYTES {
            block.move_to(&mut bytes);
        }
        block.rows += 1;
        block.values.extend(avro.expect("day 0 deletes nothing"));
    });
    block.move_to(&mut bytes);

    let mut file = std::fs::File::create(path)?;
    file.write_all(&bytes)?;
    // Writing it back later would disturb a measurement.
    file.sync_all()?;
    println!("{}", json!(columns));
    Ok(())
}

#[derive(Default)]
struct Block {
    rows: i64,
    values: Vec<u8>,
}

impl Block {
    fn move_to(&mut self, out: &mut Vec<u8>) {
        write_long(self.rows, out);
        write_bytes(&self.values, out);
        out.extend(SYNC_MARKER);
        *self = Self::default();
    }
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend(bytes);
}

fn avro_type(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Utf8 => "string",
        DataType::Float64 => "double",
        DataType::Boolean => "boolean",
        DataType::Date32 => "int",
        _ => "long",
    }
}
