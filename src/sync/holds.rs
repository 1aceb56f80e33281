//! What earlier runs have held, and which of it this run may release.

use super::snapshot::TopicSnapshot;
use crate::diff::{Approval, Baseline, KeySet};
use crate::model::{Error, Options, Result, RunRecord, Topic, View};
use crate::state::{Checkpoint, Mirror, SortedByKey};

/// Passes each key that the mirror marks as held to `visit`, and returns the set of them.
pub(crate) fn held_keys(mirror: &Mirror, mut visit: impl FnMut(&[u8])) -> Result<KeySet> {
    let mut held = KeySet::default();
    let mut entries = mirror.scan(|_| true)?;
    while let Some((id, entry)) = entries.next()? {
        if entry.payload.held {
            held.insert(id);
            visit(entry.key);
        }
    }
    Ok(held)
}

/// What the delete guard measures against. `run_record` is the newest one on the runs topic.
pub(crate) fn baseline(
    checkpoint: &Checkpoint,
    mirror: &Mirror,
    run_record: Option<&RunRecord>,
    is_view_empty: bool,
) -> Baseline {
    // Keys that runs without a census have added must not make a mass deletion look small.
    let keys = checkpoint.since_census.map(|since| since.keys).or(checkpoint.keys);
    let mut baseline = Baseline {
        published: mirror.keys(),
        keys_after_last_run: keys,
        holds_unknown: checkpoint.holds_unknown,
        is_view_empty,
    };
    // The record is usually from a later run on another host. It may also be older, if this host failed to write its
    // own. Clocks cannot tell which, so the more cautious figure of the two counts.
    if let Some(record) = run_record
        && !checkpoint.was_saved_by(record)
    {
        baseline.keys_after_last_run = Some(record.keys.min(keys.unwrap_or(u64::MAX)));
        baseline.holds_unknown |= record.report.deletes_held > 0;
    }
    baseline
}

/// The state that [`approval`] checks a hold's id against.
pub(super) struct HoldState<'a> {
    pub checkpoint: &'a Checkpoint,
    pub mirror: &'a Mirror,
    pub snapshot: &'a TopicSnapshot,
    pub topic: &'a dyn Topic,
}

/// Fails if `--release` names another hold than the current one.
pub(super) fn approval(view: &View, options: &Options, state: &HoldState<'_>) -> Result<Approval> {
    let Some(requested) = &options.release else {
        return Ok(options.allow_deletes.map_or(Approval::None, Approval::UpTo));
    };
    let marked = held_keys(state.mirror, |_| {})?.hold_id(&view.topic.name);
    if marked.as_ref() == Some(requested) {
        return Ok(Approval::HeldKeys);
    }
    let Some(record) = state.snapshot.run_record(state.topic)? else {
        return Err(not_the_current_hold(view, requested, marked));
    };
    if record.report.hold.as_ref() != Some(requested) {
        return Err(not_the_current_hold(view, requested, record.report.hold.clone().or(marked)));
    }
    if state.checkpoint.was_saved_by(record) && !state.checkpoint.holds_unknown {
        // A release was interrupted, and the mirror marks the rest of the hold.
        return Ok(Approval::HeldKeys);
    }
    Ok(Approval::ExactSet(requested.clone()))
}

fn not_the_current_hold(view: &View, requested: &str, current: Option<String>) -> Error {
    let detail = match current {
        Some(current) => format!("the current hold is {current}, which is another set of keys"),
        None => "no hold is known".to_owned(),
    };
    let name = &view.name;
    Error::refused(format!("--release {requested} is not the current hold of {name}")).detail(detail).remedy(format!(
        "nothing was sent; run `viewtide sync {name}`, and review the keys that `viewtide held {name}` then lists"
    ))
}
