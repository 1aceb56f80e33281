//! Checks [`decide`] on every combination of inputs that it can tell apart.

use super::DeleteAction::{Delete, Hold, Retain};
use super::*;
use crate::model::{Cursor, Fingerprint, MirrorEntry, Op, SourceVersion};

const WINDOW_START: Cursor = 10;
const WATERMARK: Cursor = 12;
/// NULL, below the window, at its start, at the watermark, and above it.
const CURSORS: [Option<Cursor>; 5] = [None, Some(9), Some(WINDOW_START), Some(WATERMARK), Some(13)];
const ROW_FINGERPRINT: Fingerprint = Fingerprint(1);
const BOOLS: [bool; 2] = [false, true];

fn entries() -> Vec<Option<MirrorEntry>> {
    let mut entries = vec![None];
    for fingerprint in [None, Some(ROW_FINGERPRINT), Some(Fingerprint(2))] {
        for version in CURSORS.map(SourceVersion::Pulled).into_iter().chain([SourceVersion::Unknown]) {
            for held in BOOLS {
                for adopted in BOOLS {
                    entries.extend(
                        BOOLS.map(|resend_due| Some(MirrorEntry { fingerprint, version, held, adopted, resend_due })),
                    );
                }
            }
        }
    }
    entries
}

fn observations() -> Vec<Observed> {
    let mut observations = vec![Observed::Absent, Observed::Unsendable, Observed::ListedAsDeleted, Observed::Deleted];
    for cursor in CURSORS {
        observations.push(Observed::Listed { cursor });
        let row = RowVersion { cursor, fingerprint: ROW_FINGERPRINT };
        observations.push(Observed::Fetched(row));
        observations.extend([1, 2, 3].map(|before| Observed::Refingerprinted { row, before: Fingerprint(before) }));
    }
    observations
}

fn windows() -> Vec<Window> {
    let mut windows = Vec::new();
    for records_changed in BOOLS {
        let daily = Window {
            watermark: Some(WATERMARK),
            unsettled_from: Some(WINDOW_START),
            from: Some(WINDOW_START),
            full_pull: None,
            takes_census: true,
            records_changed,
        };
        windows.push(daily);
        windows.push(Window { from: None, full_pull: Some(FullPull::Requested), ..daily });
        windows.push(Window {
            watermark: None,
            unsettled_from: None,
            from: None,
            full_pull: Some(FullPull::NoWatermark),
            ..daily
        });
    }
    windows
}

fn delete_policies() -> Vec<DeletePolicy> {
    let mut policies = Vec::new();
    for held in [Delete, Hold, Retain] {
        for adopted in [Delete, Hold, Retain] {
            policies.extend([Delete, Hold, Retain].map(|new| DeletePolicy { held, adopted, new }));
        }
    }
    policies
}

fn policies() -> Vec<Policy> {
    let mut policies = Vec::new();
    for window in windows() {
        for deletes in delete_policies() {
            for is_first_load in BOOLS {
                policies.extend(BOOLS.map(|resend| Policy { window, is_first_load, resend, deletes }));
            }
        }
    }
    policies
}

#[derive(Debug)]
struct Case {
    published: Option<MirrorEntry>,
    observed: Observed,
    policy: Policy,
    action: Action,
    after: Option<MirrorEntry>,
}

fn for_all_inputs(check: impl Fn(&Case)) {
    let policies = policies();
    for published in entries() {
        for observed in observations() {
            for &policy in &policies {
                let action = decide(published.as_ref(), observed, &policy);
                check(&Case { published, observed, policy, action, after: action.entry_after(published, &policy) });
            }
        }
    }
}

#[test]
fn only_a_published_key_that_no_query_returned_is_deleted_and_only_as_the_guard_says() {
    for_all_inputs(|case| {
        let deletes = case.policy.deletes;
        let expected = match (case.published, case.observed) {
            (Some(MirrorEntry { held: true, .. }), Observed::Absent) => Some(deletes.held),
            (Some(MirrorEntry { adopted: true, .. }), Observed::Absent) => Some(deletes.adopted),
            (Some(_), Observed::Absent) => Some(deletes.new),
            _ => None,
        };
        match expected {
            Some(action) => assert_eq!(case.action, Action::Vanished(action), "{case:?}"),
            None => assert!(!matches!(case.action, Action::Vanished(_)), "{case:?}"),
        }
    });
}

#[test]
fn a_published_row_that_the_source_marks_as_deleted_is_pulled_and_tombstoned_whatever_the_guard_says() {
    for_all_inputs(|case| match (case.published, case.observed) {
        (Some(_), Observed::ListedAsDeleted) => assert_eq!(case.action, Action::Fetch, "{case:?}"),
        (Some(_), Observed::Deleted) => assert_eq!(case.action, Action::Delete, "{case:?}"),
        (None, Observed::ListedAsDeleted | Observed::Deleted) => assert_eq!(case.action, Action::Keep, "{case:?}"),
        _ => assert_ne!(case.action, Action::Delete, "{case:?}"),
    });
}

#[test]
fn a_listed_row_is_left_unread_only_if_it_is_old_and_was_confirmed_at_that_very_cursor() {
    for_all_inputs(|case| {
        let Observed::Listed { cursor } = case.observed else { return };
        let is_old = cursor == Some(9) && case.policy.window.from.is_some();
        let is_confirmed = case.published.is_some_and(|entry| entry.version == SourceVersion::Pulled(Some(9)));
        assert_eq!(case.action, if is_old && is_confirmed { Action::Keep } else { Action::Fetch }, "{case:?}");
    });
}

#[test]
fn a_fetched_row_is_sent_exactly_if_it_differs_or_is_to_be_resent() {
    for_all_inputs(|case| {
        let (Observed::Fetched(row) | Observed::Refingerprinted { row, .. }) = case.observed else {
            return assert!(!matches!(case.action, Action::Upsert(..) | Action::Confirm(_)), "{case:?}");
        };
        let differs = case.published.and_then(|entry| entry.fingerprint) != Some(row.fingerprint);
        if differs || case.policy.resend || case.published.is_some_and(|entry| entry.resend_due) {
            assert!(matches!(case.action, Action::Upsert(_, sent) if sent == row), "{case:?}");
        } else {
            assert_eq!(case.action, Action::Confirm(row), "{case:?}");
        }
    });
}

#[test]
fn a_change_is_labelled_c_or_u_and_every_other_upsert_r() {
    for_all_inputs(|case| {
        let Action::Upsert(op, row) = case.action else { return };
        let window = case.policy.window;
        let on_topic = case.published.and_then(|entry| entry.fingerprint);
        let is_same = on_topic == Some(row.fingerprint)
            || matches!(case.observed, Observed::Refingerprinted { before, .. } if on_topic == Some(before));
        let is_unmoved = case.published.is_some_and(|entry| entry.version == SourceVersion::Pulled(row.cursor));
        let cannot_have_changed = is_unmoved
            && window.watermark.is_some()
            && row.cursor == Some(9)
            && case.observed == Observed::Fetched(row);
        let expected = if case.policy.is_first_load || is_same || (window.records_changed && cannot_have_changed) {
            Op::Read
        } else if case.published.is_some() {
            Op::Update
        } else {
            Op::Create
        };
        assert_eq!(op, expected, "{case:?}");
    });
}

#[test]
fn the_mirror_has_a_key_afterwards_exactly_if_the_topic_does() {
    for_all_inputs(|case| {
        let is_live = match case.action {
            Action::Upsert(..) => true,
            Action::Delete | Action::Vanished(Delete) => false,
            _ => case.published.is_some(),
        };
        assert_eq!(case.after.is_some(), is_live, "{case:?}");
    });
}

#[test]
fn a_row_that_was_sent_or_confirmed_is_not_sent_again() {
    for_all_inputs(|case| {
        let (Observed::Fetched(row) | Observed::Refingerprinted { row, .. }) = case.observed else { return };
        let next_run = Policy { resend: false, ..case.policy };
        assert_eq!(decide(case.after.as_ref(), case.observed, &next_run), Action::Confirm(row), "{case:?}");
    });
}

#[test]
fn a_row_that_was_due_and_not_confirmed_is_fetched_by_the_next_run_at_any_cursor() {
    for_all_inputs(|case| {
        if case.observed == Observed::Unsendable {
            assert_eq!(case.action, Action::Skip, "{case:?}");
        }
        if !matches!(case.action, Action::Fetch | Action::Skip | Action::Vanished(_)) {
            return;
        }
        for cursor in CURSORS {
            let next = decide(case.after.as_ref(), Observed::Listed { cursor }, &case.policy);
            assert_eq!(next, Action::Fetch, "{case:?}");
        }
        let is_resend_still_owed = case.after.is_none_or(|entry| entry.resend_due);
        assert!(!case.policy.resend || is_resend_still_owed, "{case:?}");
    });
}

#[test]
fn a_hold_is_remembered_until_the_key_is_back_in_the_view() {
    for_all_inputs(|case| {
        let was_held = case.published.is_some_and(|entry| entry.held);
        let expected = match case.action {
            Action::Vanished(Hold) => true,
            Action::Vanished(Retain) | Action::Keep => was_held,
            _ => false,
        };
        assert_eq!(case.after.is_some_and(|entry| entry.held), expected, "{case:?}");
    });
}
