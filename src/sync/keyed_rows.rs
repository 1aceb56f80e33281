//! What the census and the pull both tell of each row: its key, its cursor, and whether it meets `delete_when`.

use arrow_array::{ArrayRef, RecordBatch};

use super::keys::KeyScheme;
use super::prepare::Prepared;
use crate::encode::Keys;
use crate::model::{Cursor, KeyId, Result};

pub(super) struct KeyedRows {
    pub rows: Vec<KeyedRow>,
    keys: Keys,
}

#[derive(Clone, Copy)]
pub(super) struct KeyedRow {
    /// `None` for a NULL key.
    pub id: Option<KeyId>,
    pub cursor: Option<Cursor>,
    pub is_deleted: bool,
}

impl KeyedRows {
    pub(super) fn of_census(prepared: &Prepared, batch: &RecordBatch) -> Result<Self> {
        let resolved = &prepared.resolved;
        let (batch, deleted) = resolved.split_deleted(batch)?;
        Self::new(&prepared.keys, &batch.columns()[..resolved.key.len()], resolved.census_cursors(&batch)?, deleted)
    }

    /// Also returns the published columns.
    pub(super) fn of_pull(prepared: &Prepared, batch: &RecordBatch) -> Result<(Self, RecordBatch)> {
        let resolved = &prepared.resolved;
        let (batch, deleted) = resolved.split_deleted(batch)?;
        Ok((Self::new(&prepared.keys, &resolved.key_arrays(&batch), resolved.cursors(&batch)?, deleted)?, batch))
    }

    fn new(scheme: &KeyScheme, key: &[ArrayRef], cursors: Vec<Option<Cursor>>, deleted: Vec<bool>) -> Result<Self> {
        let keys = scheme.codec.encode(key)?;
        let mut rows = Vec::with_capacity(cursors.len());
        for (position, (cursor, is_deleted)) in cursors.into_iter().zip(deleted).enumerate() {
            let id = keys.get(position).map(|key| scheme.id_of_row(key, cursor));
            rows.push(KeyedRow { id, cursor, is_deleted });
        }
        Ok(Self { rows, keys })
    }

    /// The bytes of a row's key. They are empty for a NULL key.
    #[inline]
    pub(super) fn key(&self, position: usize) -> &[u8] {
        self.keys.get(position).unwrap_or_default()
    }
}
