//! The delete guard: holds tombstones back when so many keys have vanished that the source is more likely broken.

use super::hold::{Approval, KeySet};
use crate::model::{KeyId, MirrorEntry, View};

/// This many keys may change or vanish in a view of any size, unless that empties it.
pub(super) const ALWAYS_ALLOWED: u64 = 10;

/// What becomes of a key that has vanished from the view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeleteAction {
    /// Send a tombstone.
    Delete,
    /// Keep the record until the key returns or an operator releases it.
    Hold,
    /// Keep the record for good, because the view has `deletes = false`.
    Retain,
}

/// The action for each kind of vanished key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DeletePolicy {
    /// Keys that an earlier run has held.
    pub held: DeleteAction,
    /// Keys that only another producer has ever published, and that `--adopt` has taken over.
    pub adopted: DeleteAction,
    /// All other keys.
    pub new: DeleteAction,
}

impl DeletePolicy {
    /// The policy until the guard has judged: it deletes nothing.
    pub(crate) const HOLD_ALL: Self = Self::all(DeleteAction::Hold);

    const fn all(action: DeleteAction) -> Self {
        Self { held: action, adopted: action, new: action }
    }

    pub(super) fn action_for(&self, entry: &MirrorEntry) -> DeleteAction {
        if entry.held {
            self.held
        } else if entry.adopted {
            self.adopted
        } else {
            self.new
        }
    }
}

/// The vanished keys, by the kinds of [`DeletePolicy`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct VanishedKeys {
    held: KeySet,
    adopted: KeySet,
    new: KeySet,
}

impl VanishedKeys {
    pub(crate) fn insert(&mut self, id: KeyId, entry: &MirrorEntry) {
        if entry.held {
            self.held.insert(id);
        } else if entry.adopted {
            self.adopted.insert(id);
        } else {
            self.new.insert(id);
        }
    }

    pub(crate) fn all(&self) -> KeySet {
        self.held + self.adopted + self.new
    }

    /// The keys that get this action under the policy.
    fn with_action(&self, action: DeleteAction, policy: &DeletePolicy) -> KeySet {
        let mut keys = KeySet::default();
        for (kind, its_action) in [(self.held, policy.held), (self.adopted, policy.adopted), (self.new, policy.new)] {
            if its_action == action {
                keys = keys + kind;
            }
        }
        keys
    }
}

/// What the guard measures the vanished keys against.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Baseline {
    /// The live keys in the mirror when this run began.
    pub published: u64,
    /// The live keys after the last finished run that took a census, if that is known.
    pub keys_after_last_run: Option<u64>,
    /// An earlier run holds deletes, or may do so, and the mirror does not know of which keys.
    pub holds_unknown: bool,
    pub is_view_empty: bool,
}

/// The guard's verdict on one run.
#[derive(Clone, Debug)]
pub(crate) struct DeleteGuard {
    pub policy: DeletePolicy,
    /// The numbers of keys that are deleted and that stay held.
    pub deleted: u64,
    pub held: u64,
    /// The id of the keys that stay held.
    pub hold: Option<String>,
    /// Some of the deletes go out only because an operator has approved them.
    pub needed_approval: bool,
    vanished: u64,
    baseline: Baseline,
}

impl DeleteGuard {
    /// The verdict on a run in which no key can have vanished.
    pub(crate) const IDLE: Self = Self {
        policy: DeletePolicy::HOLD_ALL,
        deleted: 0,
        held: 0,
        hold: None,
        needed_approval: false,
        vanished: 0,
        baseline: Baseline { published: 0, keys_after_last_run: None, holds_unknown: false, is_view_empty: false },
    };

    pub(crate) fn judge(view: &View, approval: &Approval, vanished: &VanishedKeys, baseline: Baseline) -> Self {
        let topic = &view.topic.name;
        let unapproved = unapproved_policy(view, vanished, &baseline);
        let would_hold = vanished.with_action(DeleteAction::Hold, &unapproved);
        let policy = match approval {
            _ if would_hold.count == 0 => unapproved,
            Approval::UpTo(most) if would_hold.count <= *most => DeletePolicy::all(DeleteAction::Delete),
            Approval::ExactSet(id) if would_hold.hold_id(topic).as_ref() == Some(id) => {
                DeletePolicy::all(DeleteAction::Delete)
            }
            Approval::HeldKeys => {
                // The other keys are judged as if the released ones had been deleted by an earlier run.
                let others = VanishedKeys { held: KeySet::default(), ..*vanished };
                let remaining = Baseline { published: baseline.published - vanished.held.count, ..baseline };
                DeletePolicy { held: DeleteAction::Delete, ..unapproved_policy(view, &others, &remaining) }
            }
            _ => unapproved,
        };
        let held = vanished.with_action(DeleteAction::Hold, &policy);
        Self {
            policy,
            deleted: vanished.with_action(DeleteAction::Delete, &policy).count,
            held: held.count,
            hold: held.hold_id(topic),
            needed_approval: held.count < would_hold.count,
            vanished: vanished.all().count,
            baseline,
        }
    }

    /// Tells the operator why deletes are held, if any are, and how to release them.
    pub(crate) fn warning(&self, view: &str) -> Option<String> {
        let hold = self.hold.as_ref()?;
        let held = self.held;
        let mut finding = format!("{} of {} keys have vanished", self.vanished, self.baseline.published);
        if self.baseline.is_view_empty {
            finding = "the view is empty".to_owned();
        } else if self.baseline.holds_unknown {
            finding += ", and an earlier run whose state is lost or on another host may have held them";
        }
        Some(format!(
            "{finding}, so {held} deletes are held; `viewtide held {view}` lists them; if those rows are really gone, \
             run `viewtide sync {view} --release {hold}` (--allow-deletes={held} would compare only their number)"
        ))
    }
}

/// What the guard allows on its own.
fn unapproved_policy(view: &View, vanished: &VanishedKeys, baseline: &Baseline) -> DeletePolicy {
    if !view.deletes {
        return DeletePolicy::all(DeleteAction::Retain);
    }
    if baseline.is_view_empty || baseline.holds_unknown {
        return DeletePolicy::HOLD_ALL;
    }
    // An earlier producer's leftovers are what `--adopt` was asked to remove, so they do not count.
    let is_too_many = is_mass_deletion(vanished.held.count + vanished.new.count, baseline, view);
    let new = if is_too_many { DeleteAction::Hold } else { DeleteAction::Delete };
    DeletePolicy { held: DeleteAction::Hold, adopted: DeleteAction::Delete, new }
}

fn is_mass_deletion(vanished: u64, baseline: &Baseline, view: &View) -> bool {
    // Keys that an unfinished run has added must not make a mass deletion look small.
    let keys = baseline.published.min(baseline.keys_after_last_run.unwrap_or(u64::MAX));
    is_over_the_limit(vanished, keys, view.max_delete_percent)
}

pub(super) fn is_over_the_limit(affected: u64, keys: u64, max_percent: f64) -> bool {
    let percent = (affected as f64 * 100.0 / keys.max(1) as f64).min(100.0);
    affected > ALWAYS_ALLOWED && percent > max_percent
}
