//! What is kept of each record and each row while the two sides are sorted.

use std::io;

use crate::diff::RowVersion;
use crate::model::KeyId;
use crate::state::Payload;

/// A key's id in the comparison. Unlike the mirror, it does not divide a windowed view by date.
pub(super) fn id_of(key: &[u8]) -> KeyId {
    KeyId::new(0, key)
}

/// The id of a record that is in another partition than its key's. Compaction works within a partition, so such a record
/// is folded on its own, in a segment above 0.
pub(super) fn misplaced_id(key: &[u8], partition: usize) -> KeyId {
    KeyId::new(partition as i32 + 1, key)
}

/// The partition of an id that [`misplaced_id`] made.
pub(super) fn misplaced_partition(id: KeyId) -> Option<i32> {
    (id.segment > 0).then(|| id.segment - 1)
}

/// A record of the topic. The value of its entry is either the column hashes, or the reason why the record
/// cannot be decoded.
#[derive(Clone, Copy)]
pub(super) struct RecordSummary {
    pub row_hash: u128,
    pub is_tombstone: bool,
    pub is_undecodable: bool,
    /// Its headers do not name this view's source.
    pub is_foreign: bool,
    /// It lies before the checkpoint's offsets, so the mirror reflects it.
    pub is_mirrored: bool,
}

impl Payload for RecordSummary {
    fn write(&self, out: &mut Vec<u8>) {
        self.row_hash.write(out);
        self.is_tombstone.write(out);
        self.is_undecodable.write(out);
        self.is_foreign.write(out);
        self.is_mirrored.write(out);
    }

    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(Self {
            row_hash: Payload::read(bytes)?,
            is_tombstone: Payload::read(bytes)?,
            is_undecodable: Payload::read(bytes)?,
            is_foreign: Payload::read(bytes)?,
            is_mirrored: Payload::read(bytes)?,
        })
    }
}

/// A row of the view. The value of its entry is the column hashes.
#[derive(Clone, Copy)]
pub(super) struct RowSummary {
    pub row_hash: u128,
    pub version: RowVersion,
    /// A run could not send it.
    pub is_unsendable: bool,
    /// It meets `delete_when`, so the topic should not have it.
    pub is_deleted: bool,
}

impl Payload for RowSummary {
    fn write(&self, out: &mut Vec<u8>) {
        self.row_hash.write(out);
        self.version.cursor.write(out);
        self.version.fingerprint.write(out);
        self.is_unsendable.write(out);
        self.is_deleted.write(out);
    }

    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(Self {
            row_hash: Payload::read(bytes)?,
            version: RowVersion { cursor: Payload::read(bytes)?, fingerprint: Payload::read(bytes)? },
            is_unsendable: Payload::read(bytes)?,
            is_deleted: Payload::read(bytes)?,
        })
    }
}
