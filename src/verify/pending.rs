//! Predicts what the next sync will do about a key. A difference is pending, not drift, if that sync will publish it.

use std::collections::BTreeMap;

use super::context::{LocalState, VerifyContext};
use super::summaries::id_of;
use crate::diff::{
    Action, Approval, DeleteGuard, DeletePolicy, Observed, Policy, RowVersion, VanishedKeys, Window, decide,
};
use crate::model::{Cursor, MirrorEntry, Options, Record, Result, TopicContract};
use crate::state::{Checkpoint, ExternalSorter, Mirror, SortedByKey};
use crate::sync::{TopicSnapshot, baseline, segment_of};

pub(super) struct PendingChanges {
    policy: Policy,
    is_windowed: bool,
    checkpoint: Checkpoint,
    mirror: Mirror,
}

impl PendingChanges {
    /// The inner error says why the local state cannot predict anything.
    pub(super) fn new(
        cx: &VerifyContext<'_>,
        state: LocalState,
        snapshot: &TopicSnapshot,
    ) -> Result<Result<Self, &'static str>> {
        let resolved = cx.resolved;
        let checkpoint = match snapshot.validate(state.checkpoint) {
            Ok(checkpoint) => checkpoint,
            Err(reason) => return Ok(Err(reason)),
        };
        if checkpoint.contract != TopicContract::new(resolved, cx.key_schema_id, snapshot.info.partitions) {
            return Ok(Err("the view's source or key has changed"));
        }
        if checkpoint.finished_at.is_none() {
            return Ok(Err("no run has finished with this state"));
        }
        let Some(mirror) = state.mirror.filter(|mirror| mirror.is_intact(|_| true)) else {
            return Ok(Err("the mirror is damaged, or a run has just replaced it"));
        };

        // A difference that waits for the next census is no drift either.
        let with_census = Options { census: true, ..Options::default() };
        let policy = Policy {
            window: Window::new(resolved, &checkpoint.last_pull(), &with_census, snapshot.read_at)?,
            is_first_load: !checkpoint.first_load_done,
            resend: false,
            deletes: DeletePolicy::HOLD_ALL,
        };
        Ok(Ok(Self {
            policy,
            is_windowed: resolved.window_part().is_some() && checkpoint.window_part == resolved.window_part(),
            checkpoint,
            mirror,
        }))
    }

    /// Copies the mirror's entries, because a run may replace its files at any time.
    pub(super) fn copy_entries_into(&self, copy: &mut ExternalSorter<MirrorEntry>) -> Result<()> {
        let mut entries = self.mirror.scan(|_| true)?;
        while let Some((_, entry)) = entries.next()? {
            copy.push(id_of(entry.key), entry.payload, &[])?;
        }
        Ok(())
    }

    pub(super) fn mirror_reflects(&self, record: &Record<'_>) -> bool {
        self.checkpoint.positions.get(record.partition).is_some_and(|position| record.offset < position.next)
    }

    /// Whether the next sync will pull this row and find that it has to be sent.
    pub(super) fn will_send(
        &self,
        published: Option<&MirrorEntry>,
        row: RowVersion,
        rows_by_date: &BTreeMap<Option<Cursor>, u64>,
    ) -> bool {
        let is_pulled = self.will_pull(published, row.cursor, Observed::Listed { cursor: row.cursor }, rows_by_date);
        is_pulled && matches!(decide(published, Observed::Fetched(row), &self.policy), Action::Upsert(..))
    }

    /// Whether the next sync will pull this row, which meets `delete_when`, and send a tombstone for it.
    pub(super) fn will_delete_marked(
        &self,
        published: Option<&MirrorEntry>,
        cursor: Option<Cursor>,
        rows_by_date: &BTreeMap<Option<Cursor>, u64>,
    ) -> bool {
        self.will_pull(published, cursor, Observed::ListedAsDeleted, rows_by_date)
            && self.will_delete_expired(published)
    }

    /// Whether the next sync will send a tombstone for a key that `retain` no longer keeps.
    pub(super) fn will_delete_expired(&self, published: Option<&MirrorEntry>) -> bool {
        decide(published, Observed::Deleted, &self.policy) == Action::Delete
    }

    fn will_pull(
        &self,
        published: Option<&MirrorEntry>,
        cursor: Option<Cursor>,
        listed: Observed,
        rows_by_date: &BTreeMap<Option<Cursor>, u64>,
    ) -> bool {
        if !self.is_windowed {
            return decide(published, listed, &self.policy) == Action::Fetch;
        }
        let rows_now = rows_by_date.get(&cursor).copied().unwrap_or_default();
        self.policy.window.reads_date(cursor, self.mirror.confirmed_rows(segment_of(cursor)), rows_now)
    }

    pub(super) fn watermark(&self) -> Option<Cursor> {
        self.policy.window.watermark
    }

    /// Whether the next sync will find that this key has vanished.
    pub(super) fn will_find_vanished(&self, published: Option<&MirrorEntry>) -> bool {
        matches!(decide(published, Observed::Absent, &self.policy), Action::Vanished(_))
    }

    /// What the delete guard will say in the next sync.
    pub(super) fn delete_guard(
        &self,
        cx: &VerifyContext<'_>,
        snapshot: &TopicSnapshot,
        vanished: &VanishedKeys,
        is_view_empty: bool,
    ) -> Result<DeleteGuard> {
        let run_record = if vanished.all().count > 0 { snapshot.run_record(cx.topic)? } else { None };
        let baseline = baseline(&self.checkpoint, &self.mirror, run_record, is_view_empty);
        Ok(DeleteGuard::judge(&cx.resolved.view, &Approval::None, vanished, baseline))
    }
}
