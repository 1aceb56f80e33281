//! What a run has learnt about keys. The mirror gets it only once Kafka has committed.

use std::collections::BTreeSet;

use super::context::{Context, Stage};
use super::prepare::Prepared;
use crate::diff::{Action, Policy};
use crate::model::{KeyId, MirrorEntry, Result};
use crate::state::{Edit, ExternalSorter, Mirror};

pub(super) struct MirrorEdits {
    edits: ExternalSorter<Edit>,
    /// The segments in which a row was skipped.
    incomplete_segments: BTreeSet<i32>,
}

impl MirrorEdits {
    pub(super) fn new(cx: &Context<'_>) -> Self {
        Self { edits: ExternalSorter::new(cx.store.dir()), incomplete_segments: BTreeSet::new() }
    }

    /// Notes the action that a key has ended with. `value` is what the mirror is to store for an upsert.
    #[inline]
    pub(super) fn add(
        &mut self,
        id: KeyId,
        key: &[u8],
        published: Option<MirrorEntry>,
        action: Action,
        policy: &Policy,
        value: &[u8],
    ) -> Result<()> {
        if action == Action::Skip {
            self.incomplete_segments.insert(id.segment);
        }
        match action.entry_after(published, policy) {
            Some(entry) if matches!(action, Action::Upsert(..)) => {
                self.edits.push_with_value(id, Edit::Replace(entry), key, value)
            }
            entry if entry == published => Ok(()),
            // The mirror has these keys already.
            Some(entry) => self.edits.push(id, Edit::Amend(entry), &[]),
            None => self.edits.push(id, Edit::Remove, &[]),
        }
    }

    /// Writes the mirror's next generation.
    pub(super) fn apply(self, cx: &Context<'_>, prepared: &Prepared) -> Result<Mirror> {
        let is_confirmed = |segment| {
            if self.incomplete_segments.contains(&segment) {
                return Some(false);
            }
            (prepared.policy.window.takes_census && prepared.scope.contains(segment)).then_some(true)
        };
        let progress = cx.merge_progress(Stage::Save, self.edits.len());
        prepared.mirror.merge(self.edits, |_, _, edit| Ok(edit), is_confirmed, progress)
    }
}
