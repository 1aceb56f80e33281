//! Local state: a cache of each topic at recorded offsets, and the sorting on disk that keeps memory flat.
//!
//! `state_dir` has one folder for each topic. It holds a sled database, with the checkpoint and the ledger, and the
//! mirror's files.

mod checkpoint;
mod compaction;
mod database;
mod fault;
mod join;
mod ledger;
mod mirror;
mod overview;
mod payload;
mod privacy;
mod seal;
mod sorter;
mod store;
mod stored;
#[cfg(test)]
mod tests;

pub(crate) use checkpoint::{Checkpoint, Position};
pub(crate) use join::{Group, MergeJoin, SortedByKey};
pub(crate) use ledger::RecordedRun;
#[cfg(test)]
pub(crate) use mirror::Layering;
pub(crate) use mirror::{Edit, Mirror, MirrorLookup};
pub(crate) use overview::Overview;
pub(crate) use payload::Payload;
pub(crate) use privacy::temporary_folder;
pub(crate) use sorter::{ExternalSorter, Sorted};
pub(crate) use store::{Loaded, StateDir, Store};
