//! What the commands do. This module wires the services to the decisions in `sync`, and prints nothing.

pub(crate) mod check;
pub(crate) mod cost;
mod decoders;
mod dry_run;
#[cfg(feature = "failpoints")]
mod failpoints;
mod groups;
pub(crate) mod held;
pub(crate) mod history;
mod host;
pub(crate) mod init;
mod keys;
mod large_results;
pub(crate) mod metrics;
mod notes;
pub(crate) mod plan;
mod read_only;
mod readiness;
mod round;
mod run;
pub(crate) mod schemas;
pub(crate) mod serve;
mod services;
mod source;
pub(crate) mod status;
pub(crate) mod tail;
mod timeout;
mod totals;
mod turns;
pub(crate) mod verify;
mod view_run;
mod view_state;

pub(crate) use host::Progress;
pub use run::{SyncOptions, sync};
pub(crate) use run::{failed_views, sync_views};
pub(crate) use services::{Services, runtime};
