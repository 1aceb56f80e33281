//! One run of one view: the protocol. The rules for single keys are in [`crate::diff`]. The source, the topic, the
//! registry and the clock are reached through traits, so that the simulation can drive this very code.
//!
//! # Invariants
//!
//! 1. **The topic is the truth.** The checkpoint and its mirror are a cache: the mirror equals the fold of the topic's
//!    committed records before the checkpoint's offsets. It may know less about a record than the topic does, but never
//!    anything false.
//! 2. **One writer.** A run fences all earlier writers before it reads the topic's end offsets. From then on, no earlier
//!    run can commit, and a later run fences this one.
//! 3. **Only differences are sent.** A row is compared with a mirror that has been brought up to the topic's end, so a
//!    change that an earlier run committed is not sent again, however that run ended.
//! 4. **No change is skipped.** A run that takes a census leaves a row unread only if it is below the window and the mirror
//!    has confirmed it at its present cursor. Every other row is pulled: new, late, returning, skipped, or replayed from
//!    the topic. A run without a census pulls only the window. The next census reaches back over all such runs, so it
//!    finds whatever it would have found without them.
//! 5. **A tombstone needs proof.** The key must be absent from a result that lists every key, and from the pull. Each
//!    result must have delivered as many rows as BigQuery reported, and the source must still be ready. Then either the
//!    delete guard must allow it, or an operator must have approved it. Only `delete_when` and `retain` delete without
//!    that, since they rest on what the source has and not on what it lacks.
//! 6. **State follows Kafka.** The checkpoint, and with it the watermark, is saved only after Kafka has committed.
//! 7. **The topic is a contract.** Keys, formats, names, types and time units stay as the first records had them. A run that
//!    cannot keep them refuses before it writes to Kafka or to the registry.
//! 8. **A change record shares its data record's transaction.** So invariant 3 covers it, and no run needs to read the
//!    changes topic. Its `before` is the value in the mirror, which by invariant 1 is the last committed one.
//!
//! # The steps, and why they come in this order
//!
//! | Step | Why it comes here | What a crash after it leaves |
//! |---|---|---|
//! | Describe | Before the fence, so that a mistyped view creates no topic. It reads no row. | Nothing. |
//! | Fence | Before the end offsets are read, or an earlier writer could commit behind them. Before any row is read, or a paused run could publish old rows over newer ones. | Any earlier open transaction is aborted. |
//! | Recover | Before any comparison, by invariant 3. It replays the records after the checkpoint's offsets, or rebuilds the mirror from the whole topic if the checkpoint cannot be trusted. | The old checkpoint, none, or a new one with later offsets. Recovery never advances the watermark. |
//! | Census | Before the pull, because it finds the stragglers that the pull must add. A pull of every row needs none, since it lists every key itself. | Nothing. |
//! | Pull | Reads the rows, and sorts their fingerprints by key. | Nothing. |
//! | Compare | After the pull, because a key that the census missed and the pull returned is alive. Before anything is sent, so that duplicate keys and the update guard stop a run whole. | Nothing. |
//! | Send | The upserts, and then the tombstones. It commits now and then, so that no transaction outlives the broker's timeout. | Some committed records, and an open transaction that the next fence aborts. |
//! | Commit | Before the save, by invariant 6. | Records after the checkpoint's offsets. The next run replays them into the mirror, pulls their rows again, finds them equal and sends nothing. |
//! | Write the mirror | New files, flushed before the checkpoint names them. This is also when deltas are merged and format 1 is converted. | Files that no checkpoint names. The next run deletes them. |
//! | Save | One flushed write to sled switches mirror, offsets and watermark together. Old mirror files go afterwards. | The old checkpoint or the new one, whole. |
//! | Announce | Last, so that a consumer who sees the run record can rely on everything before it. | A finished run. Without its run record, consumers hear of the next run. |
//!
//! A load, into a mirror with no key in scope, has nothing to compare with. It checks the result's keys for duplicates,
//! and then sends the rows as they arrive. See `load.rs`; every other run is in `reconcile.rs`.
//!
//! The reverse order of commit and save would lose changes: a crash between them would leave a mirror that claims
//! records which Kafka then aborts, and no later run would send those rows.
//!
//! # What makes a replay safe
//!
//! Compaction may remove a tombstone once it is older than `delete.retention.ms`. A replay that missed one would keep a
//! deleted key in the mirror, and would not send that row when it returns. So a checkpoint is replayed only while it is
//! younger than that retention, and otherwise the mirror is rebuilt. See `recover.rs`.
//!
//! The offsets in a checkpoint skip only records that this run is sure to have written itself. See `offsets.rs`.

mod batches;
mod census;
mod change_events;
mod columns;
mod comparison;
mod context;
mod contract;
mod edits;
mod holds;
mod journal;
mod keyed_rows;
mod keys;
mod load;
mod marks;
mod offsets;
mod payloads;
mod prepare;
mod pull;
mod reconcile;
mod recover;
mod replay;
mod row_errors;
mod row_reader;
mod run;
mod save;
mod schema_ids;
mod scope;
mod sender;
mod snapshot;
mod stored_value;
mod topic_schema;
mod writer;

pub(crate) use batches::for_each_batch;
pub(crate) use context::{Context, Host, ProgressCounter, Stage, Step, Tuning};
pub(crate) use holds::{baseline, held_keys};
pub(crate) use keys::{KeyScheme, is_expired, segment_of};
pub(crate) use row_errors::not_unique;
pub(crate) use run::{Preview, preview, run};
pub(crate) use scope::DateCounts;
pub(crate) use snapshot::TopicSnapshot;
pub(crate) use topic_schema::SchemaHistory;
