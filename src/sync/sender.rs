//! Carries out the decision about one key: sends its records, and notes what the mirror must learn from that.

use super::change_events::ChangeEvents;
use super::context::Context;
use super::edits::MirrorEdits;
use super::journal::Journal;
use super::payloads::Case;
use super::prepare::Prepared;
use super::row_errors::{skip, unsendable};
use super::row_reader::Value;
use super::writer::{Records, Writer};
use crate::diff::{Action, DeleteAction, Observed, Policy, decide};
use crate::model::{Error, KeyId, Op, Result, Topic};
use crate::state::Position;

pub(super) struct Sender<'a> {
    prepared: &'a Prepared,
    /// The run's policy, with the guard's verdict.
    policy: Policy,
    pub writer: Writer<'a>,
    changes: Option<ChangeEvents<'a>>,
    edits: MirrorEdits,
}

/// What is left to save once Kafka has committed.
pub(super) struct Sent {
    pub positions: Vec<Position>,
    pub edits: MirrorEdits,
}

/// A key on its way to the topic.
pub(super) struct Due<'a> {
    pub id: KeyId,
    pub key: &'a [u8],
    pub case: Case,
    /// The row's value, if the pull has returned one.
    pub value: Option<Value<'a>>,
}

impl<'a> Sender<'a> {
    pub(super) fn new(
        cx: &'a Context<'a>,
        prepared: &'a Prepared,
        topic: &'a mut dyn Topic,
        policy: Policy,
        edits: MirrorEdits,
    ) -> Result<Self> {
        let writer = Writer::new(cx, topic, &prepared.snapshot, prepared.resolved.hashed_header());
        Ok(Self { prepared, policy, writer, changes: ChangeEvents::new(cx, prepared)?, edits })
    }

    #[inline]
    pub(super) fn send(&mut self, due: &Due<'_>, journal: &mut Journal<'_>) -> Result<()> {
        let published = due.case.published;
        // The comparison has decided too, but before the delete guard gave its verdict.
        let mut action = decide(published.as_ref(), due.case.observed, &self.policy);
        if let Err(reason) = self.write_records(due, action)? {
            let resolved = &self.prepared.resolved;
            skip(resolved, unsendable(&self.prepared.keys.codec.describe(due.key), &reason), journal)?;
            action = decide(published.as_ref(), Observed::Unsendable, &self.policy);
        }
        let stored_value = match (&mut self.changes, due.value) {
            (Some(changes), Some(Ok(value))) => changes.stored_form(value),
            _ => &[],
        };
        self.edits.add(due.id, due.key, published, action, &self.policy, stored_value)
    }

    /// Commits, unless `sending` has failed. Either way the report gets what Kafka has committed.
    pub(super) fn finish<T>(mut self, sending: Result<T>, journal: &mut Journal<'_>) -> Result<(T, Sent)> {
        let outcome = sending.and_then(|outcome| self.writer.commit().map(|()| outcome));
        self.writer.report_committed(&mut journal.entry);
        Ok((outcome?, Sent { positions: self.writer.positions(), edits: self.edits }))
    }

    /// The inner error says why the key's records cannot be sent. None of them has been sent then.
    #[inline]
    fn write_records(&mut self, due: &Due<'_>, action: Action) -> Result<Result<(), String>> {
        let (op, upsert) = match action {
            Action::Upsert(op, row) => match due.value.ok_or_else(missing_from_second_read)? {
                Ok(value) => (op, Some((value, row.fingerprint))),
                Err(reason) => return Ok(Err(reason.to_owned())),
            },
            Action::Delete | Action::Vanished(DeleteAction::Delete) => (Op::Delete, None),
            _ => return Ok(Ok(())),
        };
        let mut envelope = None;
        if let Some(changes) = &mut self.changes {
            envelope = changes.envelope(due.id, op, upsert.map(|(value, _)| value))?;
        }
        self.writer.send(&Records { key: due.key, op, upsert, envelope, is_published: due.case.published.is_some() })
    }
}

fn missing_from_second_read() -> Error {
    Error::unavailable("BigQuery returned other rows when the same result was read again")
        .remedy("nothing is lost; run again")
}
