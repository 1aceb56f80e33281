//! The vocabulary that every other module shares, and the traits that a run needs of the outside world.

#[cfg(test)]
pub(crate) mod arbitrary;
pub(crate) mod calendar;
mod change;
mod column;
mod column_finder;
mod cursor;
mod error;
mod field_path;
mod hashed_header;
mod layout;
mod mirror_entry;
mod near_miss;
mod options;
mod pasted_key;
mod privacy;
mod report;
mod resolved_view;
#[cfg(test)]
mod resolved_view_tests;
mod settings;
mod source;
mod topic;
mod value_hasher;
mod view;
mod watermark;

pub(crate) use change::{Fingerprint, Op, header, partition_of};
pub(crate) use column::{Column, ColumnType};
pub(crate) use cursor::{Cursor, CursorKind};
pub use error::Error;
pub(crate) use error::{ErrorKind, Result, closest, is_unsafe_for_terminal, name_list, printable};
pub(crate) use field_path::{FieldPath, without_fields};
pub(crate) use hashed_header::HashedHeader;
pub(crate) use layout::{Peak, RecordLayout};
pub(crate) use mirror_entry::{KeyId, MirrorEntry, SourceVersion};
pub(crate) use options::{DriftedKey, Options};
pub(crate) use pasted_key::looks_like_a_key;
pub(crate) use privacy::UnmatchedName;
pub(crate) use report::{Job, LedgerEntry, Recovery, RunRecord, TopicContract};
pub use report::{Report, RunReport, Status};
pub(crate) use resolved_view::{Description, ResolvedView};
pub(crate) use settings::{
    BigQuerySettings, GoogleToken, GoogleTokens, KafkaAuth, KafkaSettings, ReadMode, RegistryAuth, RegistrySettings,
    Secret,
};
pub(crate) use source::{Batch, Next, Query, QueryResult, Rows, Selection, Source};
pub(crate) use topic::{Acked, Committed, Identity, Outgoing, OutgoingChange, Record, Registry, Topic, TopicInfo};
pub(crate) use value_hasher::ValueHasher;
pub(crate) use view::{Computed, KeyFormat, Lookback, OnBadRow, TableName, Timestamps, TopicSpec, ValueFormat, View};
pub(crate) use watermark::{ConfigHashes, LastCensus, LastPull, SinceCensus, Watermark, hash_json};
