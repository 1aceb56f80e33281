//! Arrow IPC messages that are put together from columns which were compressed before.
//!
//! Arrow compresses each buffer by itself, and all columns but the key repeat from batch to batch. So the source can
//! serve a view of any size, and compress little more than its keys.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::{
    BodyCompression, BodyCompressionArgs, Buffer, CompressionType, FieldNode, Message, MessageArgs, MessageHeader,
    MetadataVersion, RecordBatchArgs,
};
use flatbuffers::FlatBufferBuilder;

use crate::scripted::ipc_message;
use crate::view::KEY;

/// A message starts with these bytes, and then has the length of its metadata.
const CONTINUATION: [u8; 4] = [0xff; 4];
const PREFIX_BYTES: usize = 8;
/// The body starts at a multiple of this, as it does in the messages of Arrow's own writer.
const ALIGNMENT: usize = 64;

/// The address of each of a column's buffers, its offset, its length and the codec.
type Place = (Vec<usize>, usize, usize, Option<CompressionType>);

pub(crate) struct Messages {
    /// Keys do not repeat, so keeping them takes memory for every row.
    keeps_keys: bool,
    kept: Mutex<HashMap<Place, Arc<EncodedColumn>>>,
}

struct EncodedColumn {
    nodes: Vec<FieldNode>,
    /// Where each buffer lies in `body`.
    buffers: Vec<Buffer>,
    body: Vec<u8>,
    /// Held so that no other column can take its place in memory.
    _column: ArrayRef,
}

impl Messages {
    pub(crate) fn new(keeps_keys: bool) -> Self {
        Self { keeps_keys, kept: Mutex::default() }
    }

    pub(crate) fn encode(&self, batch: &RecordBatch, codec: Option<CompressionType>) -> Vec<u8> {
        let mut columns = Vec::new();
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            if field.name() == KEY && !self.keeps_keys {
                columns.push(Arc::new(EncodedColumn::new(column, codec)));
            } else {
                columns.push(self.kept_column(column, codec));
            }
        }
        join(&columns, batch.num_rows(), codec)
    }

    fn kept_column(&self, column: &ArrayRef, codec: Option<CompressionType>) -> Arc<EncodedColumn> {
        let data = column.to_data();
        let addresses = data.buffers().iter().map(|buffer| buffer.as_ptr().addr()).collect();
        let mut kept = self.kept.lock().expect("no encoder panics");
        let entry = kept.entry((addresses, data.offset(), data.len(), codec));
        entry.or_insert_with(|| Arc::new(EncodedColumn::new(column, codec))).clone()
    }
}

impl EncodedColumn {
    /// Takes apart the message of a batch that has only this column.
    fn new(column: &ArrayRef, codec: Option<CompressionType>) -> Self {
        let batch = RecordBatch::try_from_iter([("only", column.clone())]).expect("one column is a batch");
        let bytes = ipc_message(&batch, codec);
        let message = arrow_ipc::root_as_message(&bytes[PREFIX_BYTES..]).expect("Arrow reads its own message");
        let header = message.header_as_record_batch().expect("the message is a batch");
        Self {
            nodes: header.nodes().into_iter().flatten().copied().collect(),
            buffers: header.buffers().into_iter().flatten().copied().collect(),
            body: bytes[bytes.len() - message.bodyLength() as usize..].to_vec(),
            _column: column.clone(),
        }
    }
}

fn join(columns: &[Arc<EncodedColumn>], rows: usize, codec: Option<CompressionType>) -> Vec<u8> {
    let mut nodes = Vec::new();
    let mut buffers = Vec::new();
    let mut body_bytes = 0;
    for column in columns {
        nodes.extend_from_slice(&column.nodes);
        for buffer in &column.buffers {
            buffers.push(Buffer::new(body_bytes + buffer.offset(), buffer.length()));
        }
        body_bytes += column.body.len() as i64;
    }

    let mut builder = FlatBufferBuilder::new();
    let compression =
        codec.map(|codec| BodyCompression::create(&mut builder, &BodyCompressionArgs { codec, ..Default::default() }));
    let header = RecordBatchArgs {
        length: rows as i64,
        nodes: Some(builder.create_vector(&nodes)),
        buffers: Some(builder.create_vector(&buffers)),
        compression,
        ..Default::default()
    };
    let metadata = MessageArgs {
        version: MetadataVersion::V5,
        header_type: MessageHeader::RecordBatch,
        header: Some(arrow_ipc::RecordBatch::create(&mut builder, &header).as_union_value()),
        bodyLength: body_bytes,
        ..Default::default()
    };
    let root = Message::create(&mut builder, &metadata);
    builder.finish(root, None);

    let body_start = (PREFIX_BYTES + builder.finished_data().len()).next_multiple_of(ALIGNMENT);
    let mut message = Vec::with_capacity(body_start + body_bytes as usize);
    message.extend(CONTINUATION);
    message.extend(((body_start - PREFIX_BYTES) as u32).to_le_bytes());
    message.extend(builder.finished_data());
    message.resize(body_start, 0);
    for column in columns {
        message.extend(&column.body);
    }
    message
}
