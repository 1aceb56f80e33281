//! Checks each committed record, and the invariant after each run. It sees the log and the table, and never the state.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::change_judge::ChangeJudge;
use super::evidence::{Evidence, Settings};
use super::log::Stored;
use super::table::{Key, RETAINED_DAYS, Row};
use crate::model::{CursorKind, LedgerEntry, OnBadRow, Op, Report, Status};

#[derive(Default)]
pub(super) struct Judge {
    /// Some run may have finished on this topic.
    pub first_load_may_be_done: bool,
    /// A run has announced that it finished, and no record has been purged since.
    pub first_load_is_done: bool,
    /// Keys that an announced run held, and that have not been seen in the view since.
    held: BTreeSet<Key>,
    /// The keys behind each id that a run has given for its hold.
    pub holds: BTreeMap<String, BTreeSet<Key>>,
    /// The columns and settings under which each key was last written.
    written_under: BTreeMap<Vec<u8>, Settings>,
    /// Keys whose records something else has changed since a run last finished undisturbed.
    meddled_with: BTreeSet<Vec<u8>>,
    /// A `--resend` has finished without reaching every key.
    owes_resend: bool,
    last_census: Option<Timestamp>,
    changes: ChangeJudge,
}

/// How far the judge could check a run.
pub(super) enum Verdict {
    RefusedWithCause,
    /// It met a fault or a change, so only its records could be checked.
    Inconclusive,
    /// It took no census, so only the rows of its window could be checked.
    WindowIsRight,
    TopicEqualsView,
}

impl Judge {
    pub(super) fn note_meddling(&mut self, key: &[u8]) {
        self.meddled_with.insert(key.to_vec());
        self.held.clear();
    }

    pub(super) fn note_damage(&mut self, key: &[u8]) {
        self.note_meddling(key);
        self.changes.damaged.insert(key.to_vec());
    }

    pub(super) fn end_holds_of_returned_keys(&mut self, run: &Evidence<'_>) {
        self.held.retain(|key| !run.keys_read.contains(key) && !run.keys_read_as_deleted.contains(key));
    }

    pub(super) fn expect_a_refill(&mut self) {
        self.first_load_is_done = false;
        self.changes.is_out_of_step = true;
        self.held.clear();
    }

    /// Called as a transaction commits. Every record in it must be needed, true and rightly labelled.
    pub(super) fn check_transaction(&mut self, run: &Evidence<'_>) {
        let live = run.log.fold();
        self.changes.check_transaction(run, &live, &self.meddled_with, self.first_load_is_done);
        for record in run.log.open_records() {
            check_update_guard(run, record);
            let before = live.get(&record.key);
            match record.headers.as_ref().unwrap().op {
                Op::Delete => self.check_tombstone(run, record, before),
                op => {
                    self.check_upsert(run, record, op, before);
                    // The row has returned. A rival may act on that before this run has ended.
                    self.held.remove(&run.key_of(&record.key));
                }
            }
            self.written_under.insert(record.key.clone(), run.settings());
        }
    }

    fn check_tombstone(&mut self, run: &Evidence<'_>, record: &Stored, before: Option<&Stored>) {
        let key = run.key_of(&record.key);
        assert!(before.is_some() || self.meddled_with.contains(&record.key), "a redundant tombstone for {key:?}");
        let was_held = self.held.remove(&key);
        let is_expired = run.view.retain.is_some() && key.1 < Some(run.today - RETAINED_DAYS);
        if is_expired || run.keys_read_as_deleted.contains(&key) {
            return;
        }
        assert!(run.view.deletes, "a tombstone for {key:?} in an append-only view");
        assert!(!run.keys_read.contains(&key), "a false tombstone for {key:?}");
        assert!(run.is_source_ready, "{key:?} was deleted while the source was not ready");

        let released = run.options.release.as_ref().and_then(|id| self.holds.get(id));
        if run.options.allow_deletes.is_some() || released.is_some_and(|keys| keys.contains(&key)) {
            return;
        }
        assert!(!was_held, "held {key:?} was deleted without approval");
        let is_view_empty = run.keys_read.is_empty() && run.keys_read_as_deleted.is_empty();
        assert!(!is_view_empty, "{key:?} was deleted from an empty view without approval");
        // `--adopt` may remove any number of another producer's records.
        if before.is_some_and(|before| before.headers.is_some()) {
            let deletes = run.unapproved_deletes.get() + 1;
            run.unapproved_deletes.set(deletes);
            assert!(
                deletes <= 10 || deletes * 10 <= run.live_keys_at_fence,
                "{deletes} keys were deleted past the guard"
            );
        }
    }

    fn check_upsert(&self, run: &Evidence<'_>, record: &Stored, op: Op, before: Option<&Stored>) {
        if self.meddled_with.contains(&record.key) {
            return;
        }
        let key = run.key_of(&record.key);
        let settings = run.settings();
        let old_settings = self.written_under.get(&record.key);
        // `--resend` also resends, in later runs, the rows that it had to hold or skip.
        let is_resend =
            run.options.resend || self.owes_resend || before.is_some_and(|before| run.is_from_another_source(before));

        let is_repeat = before.is_some_and(|before| run.tracked_values(before) == run.tracked_values(record));
        let has_new_fingerprint = old_settings.is_some_and(|old| old.ignores_noise != settings.ignores_noise);
        assert!(!is_repeat || is_resend || has_new_fingerprint, "a redundant upsert for {key:?}");

        if op == Op::Read {
            let is_snapshot_record = before.is_some() && (is_resend || old_settings != Some(&settings));
            assert!(!self.first_load_is_done || is_snapshot_record, "a change to {key:?} was labelled r");
        } else {
            assert!(self.first_load_may_be_done, "{key:?} was labelled as a change during the first load");
            assert!(!is_repeat || has_new_fingerprint, "{key:?} was labelled as a change, but no value has changed");
            assert_eq!(op == Op::Update, before.is_some(), "{key:?} has the wrong op");
        }
    }

    /// Called when a run has ended, however it did.
    pub(super) fn check_outcome(&mut self, run: &Evidence<'_>, entry: &LedgerEntry) -> Verdict {
        let report = &entry.report;
        let mut rows = run.table.rows(run.view);
        let live = run.log.fold();
        self.end_holds_of_returned_keys(run);
        if report.status == Status::Failed {
            return check_failure(run, entry, &rows, &live);
        }
        if report.updates_held > 0 {
            assert!(exceeds_update_limit(run, report.updates_held as usize), "a run was held within the limit");
            assert_eq!((report.status, run.records.get()), (Status::Attention, 0), "a held run has sent records");
            assert!(has_kept_watermark(report) && !run.is_announced, "a held run counts as finished");
            return Verdict::RefusedWithCause;
        }
        if !report.censused {
            return self.check_run_without_census(run, report, &rows, &live);
        }
        self.last_census = Some(run.now);
        let has_missed_keys = report.skipped > 0 || live.len() > rows.len() || report.deletes_held > 0;
        if run.options.resend && (run.was_disturbed || has_missed_keys) {
            self.owes_resend = true;
        }
        if run.was_disturbed {
            return Verdict::Inconclusive;
        }

        let mut unmatched = by_key(run, &live);
        if run.view.retain.is_some()
            && let Some(watermark) = &report.watermark
        {
            let first_date = CursorKind::Date.parse(watermark).map(|date| date - RETAINED_DAYS);
            assert!(unmatched.keys().all(|key| key.1 >= first_date), "an expired key is still live");
            rows.retain(|row| row.date >= first_date);
        }
        let mut stale_rows = 0;
        for row in &rows {
            stale_rows += u64::from(is_stale(run, row, unmatched.remove(&row.key)));
        }
        assert_eq!(report.skipped, stale_rows, "the report miscounts the rows that it skipped");
        let surplus = if run.view.deletes { unmatched.len() as u64 } else { 0 };
        assert_eq!(report.deletes_held, surplus, "the topic has keys that the view lacks: {:?}", unmatched.keys());
        assert_eq!(report.hold.is_some(), surplus > 0);
        if let Some(id) = &report.hold {
            let keys = BTreeSet::from_iter(unmatched.keys().cloned());
            assert_eq!(*self.holds.entry(id.clone()).or_insert_with(|| keys.clone()), keys, "one id names two holds");
        }
        if run.is_announced && run.view.deletes {
            self.held = unmatched.into_keys().collect();
        }
        self.changes.check_fold(run, &live, &self.meddled_with);
        self.meddled_with.clear();
        Verdict::TopicEqualsView
    }

    fn check_run_without_census(
        &self,
        run: &Evidence<'_>,
        report: &Report,
        rows: &[Row],
        live: &BTreeMap<Vec<u8>, Stored>,
    ) -> Verdict {
        if run.was_disturbed {
            return Verdict::Inconclusive;
        }
        let interval = run.view.census_every.expect("a run skipped its census unasked");
        assert!(self.last_census.is_some_and(|at| run.now < at + interval), "a census is overdue");
        assert!(self.held.is_empty() && !run.options.census, "a run skipped a census that was needed");

        let watermark = report.watermark_before.as_ref().and_then(|text| run.table.cursor_kind.parse(text));
        let mut records = by_key(run, live);
        let window = rows.iter().filter(|row| row.date.is_none() || row.date >= watermark);
        let stale_rows = window.filter(|row| is_stale(run, row, records.remove(&row.key))).count();
        assert!(report.skipped >= stale_rows as u64, "the report lacks rows that were skipped");
        Verdict::WindowIsRight
    }
}

fn by_key<'a>(run: &Evidence<'_>, live: &'a BTreeMap<Vec<u8>, Stored>) -> BTreeMap<Key, &'a Stored> {
    live.values().map(|record| (run.key_of(&record.key), record)).collect()
}

/// Whether the row's record is wrong or missing, which only a row that cannot be sent may be.
fn is_stale(run: &Evidence<'_>, row: &Row, record: Option<&Stored>) -> bool {
    let record = record.filter(|record| run.registry.can_read(record.value.as_ref().unwrap()));
    let is_right = record.is_some_and(|record| run.tracked_values(record) == run.expected_values(row));
    assert!(is_right || run.is_unsendable(row), "the topic has {record:?} for {row:?}");
    !is_right
}

fn check_update_guard(run: &Evidence<'_>, record: &Stored) {
    run.records.set(run.records.get() + 1);
    let updates = run.updates.get() + usize::from(record.headers.as_ref().unwrap().op == Op::Update);
    run.updates.set(updates);
    assert!(!exceeds_update_limit(run, updates) || run.was_disturbed, "{updates} updates were sent past the guard");
}

fn exceeds_update_limit(run: &Evidence<'_>, updates: usize) -> bool {
    let Some(max_percent) = run.view.max_update_percent else { return false };
    let is_large_share = updates as f64 * 100.0 > max_percent * run.live_keys_at_fence as f64;
    updates > 10 && is_large_share && !run.options.allow_updates
}

fn has_kept_watermark(report: &Report) -> bool {
    report.watermark.is_none() || report.watermark == report.watermark_before
}

fn check_failure(run: &Evidence<'_>, entry: &LedgerEntry, rows: &[Row], live: &BTreeMap<Vec<u8>, Stored>) -> Verdict {
    let report = &entry.report;
    assert!(has_kept_watermark(report), "a failed run moved the watermark");

    let has_bad_row = run.view.on_bad_row == OnBadRow::Fail && rows.iter().any(|row| run.is_unsendable(row));
    let has_foreign_record = !run.options.adopt
        && live.values().any(|record| record.headers.is_none() || run.is_from_another_source(record));
    let names_an_old_hold = report.error.as_ref().is_some_and(|error| error.contains("is not the current hold"));
    let is_unreadable = !run.options.resend && run.registry.was_replaced();
    let found_damage = run.has_damaged_state && report.error.as_ref().is_some_and(|error| error.contains("is damaged"));
    if has_bad_row || has_foreign_record || is_unreadable || names_an_old_hold || found_damage {
        return Verdict::RefusedWithCause;
    }
    assert!(run.was_disturbed || run.met_fault, "a run failed for no reason");
    Verdict::Inconclusive
}
