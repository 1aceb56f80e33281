//! Makes the change record that goes with a data record, from the value that the mirror has stored for its key.

use super::context::Context;
use super::prepare::Prepared;
use super::stored_value;
use crate::encode::ChangeEncoder;
use crate::model::{KeyId, Op, Result};
use crate::state::MirrorLookup;

pub(super) struct ChangeEvents<'a> {
    cx: &'a Context<'a>,
    encoder: ChangeEncoder<'a>,
    mirror: MirrorLookup<'a>,
    /// The `viewtide.hashed` header of this run's records.
    hashed: Option<String>,
    buffer: Vec<u8>,
}

impl<'a> ChangeEvents<'a> {
    /// `None` for a view without `changes`.
    pub(super) fn new(cx: &'a Context<'a>, prepared: &'a Prepared) -> Result<Option<Self>> {
        if cx.view.changes.is_none() {
            return Ok(None);
        }
        let Prepared { resolved, value_schema_id, envelope_schema_id, mirror, .. } = prepared;
        let encoder = ChangeEncoder::new(resolved, *value_schema_id, *envelope_schema_id, cx.registry, cx.run)?;
        Ok(Some(Self { cx, encoder, mirror: mirror.lookup(), hashed: resolved.hashed_header(), buffer: Vec::new() }))
    }

    /// `after` is the data record's value. Returns `None` if that record stands for no change of a row.
    pub(super) fn envelope(&mut self, id: KeyId, op: Op, after: Option<&[u8]>) -> Result<Option<&[u8]>> {
        let before = match op {
            Op::Read => return Ok(None),
            Op::Create => None,
            Op::Update | Op::Delete => stored_value::read(self.mirror.value(id)?),
        };
        self.buffer.clear();
        let now_ms = self.cx.host.now().as_millisecond();
        let is_change = self.encoder.write(op, before, after, now_ms, &mut self.buffer)?;
        Ok(is_change.then_some(self.buffer.as_slice()))
    }

    /// What the mirror must store for a record with this value, so that it can be a later change's `before`.
    pub(super) fn stored_form(&mut self, value: &[u8]) -> &[u8] {
        self.buffer.clear();
        stored_value::write(value, self.hashed.as_deref().map(str::as_bytes), &mut self.buffer);
        &self.buffer
    }
}
