//! The rules of a run: which rows to pull, and what to do about each key. Nothing here does any I/O.
//!
//! Start with [`decide`]. `sync` acts on its answers, `plan --diff` counts them, and `verify` uses them to tell a
//! pending change from drift.

mod decide;
mod guard;
mod hold;
mod shrinkage;
mod stragglers;
#[cfg(test)]
mod tests;
mod update_guard;
mod watermark;
mod window;

pub(crate) use decide::{Action, Observed, Policy, RowVersion, decide};
pub(crate) use guard::{Baseline, DeleteAction, DeleteGuard, DeletePolicy, VanishedKeys};
pub(crate) use hold::{Approval, KeySet};
pub(crate) use shrinkage::{peaks_after_run, shrinkage_warning};
pub(crate) use stragglers::Stragglers;
pub(crate) use update_guard::{holds_updates, updates_warning};
pub(crate) use watermark::{CursorEvidence, TopCursors, next_watermark};
pub(crate) use window::{FullPull, INTERVAL_SLACK, Window};
