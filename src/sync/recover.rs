//! Recovery: decides how far the checkpoint can be trusted, and brings the mirror up to the topic's end.
//!
//! It either finds the mirror current, replays the records that it has not seen, or rebuilds it from the whole topic.

use std::cell::RefCell;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use tracing::{info, warn};

use super::columns::JsonSample;
use super::context::Context;
use super::contract::{contract_violation, other_source};
use super::journal::Journal;
use super::keys::KeyScheme;
use super::replay::Replay;
use super::snapshot::TopicSnapshot;
use super::topic_schema::SchemaHistory;
use crate::model::{Error, Record, Result, Topic, TopicContract, ValueFormat};
use crate::state::{Checkpoint, Mirror};

pub(super) const DAMAGED_MIRROR: &str = "the mirror is damaged, missing or from another run";
const TOO_OLD: &str = "the state is older than the topic's tombstone retention";
/// A rebuild that outlasts the tombstone retention reads the topic at most this often, to get two equal results.
const MAX_REBUILD_READS: usize = 3;

/// A checkpoint whose mirror equals the topic at the snapshot's end offsets.
pub(super) struct Recovered {
    pub checkpoint: Checkpoint,
    pub mirror: Mirror,
}

pub(super) struct Recovery<'a> {
    pub cx: &'a Context<'a>,
    pub topic: &'a dyn Topic,
    pub snapshot: &'a TopicSnapshot,
    /// The contract that this run's config asks for.
    pub contract: &'a TopicContract,
    pub keys: &'a KeyScheme,
    pub history: &'a SchemaHistory,
    /// What the replayed JSON records show of their columns.
    pub json_sample: RefCell<JsonSample>,
}

impl Recovery<'_> {
    /// `checkpoint` is the outcome of [`TopicSnapshot::validate`].
    pub(super) fn run(
        &self,
        checkpoint: Result<Checkpoint, &'static str>,
        journal: &mut Journal<'_>,
    ) -> Result<Recovered> {
        let mut checkpoint = match checkpoint {
            Ok(checkpoint) => checkpoint,
            Err(reason) => return self.rebuild(None, reason, journal),
        };
        if self.starts_new_contract(&checkpoint)? {
            // The holds are all that outlives the old contract.
            let mut fresh = Checkpoint::new(checkpoint.identity, self.contract.clone());
            fresh.holds_unknown = checkpoint.holds_unknown || checkpoint.deletes_held > 0;
            return self.rebuild(Some(fresh), "the view's source or key has changed", journal);
        }
        if checkpoint.window_part != self.keys.window_part {
            return self.rebuild(Some(checkpoint), "the view has become, or stopped being, windowed", journal);
        }
        if checkpoint.has_values != self.cx.view.changes.is_some() {
            return self.rebuild(Some(checkpoint), "`changes` has been turned on or off", journal);
        }
        let Some(mirror) = self.cx.store.mirror(&checkpoint) else {
            return self.rebuild(Some(checkpoint), DAMAGED_MIRROR, journal);
        };
        mirror.remove_other_generations();
        if !checkpoint.first_load_done {
            // Another host may have finished the first load.
            checkpoint.first_load_done = self.snapshot.run_record(self.topic)?.is_some();
        }
        if self.snapshot.ends_at(&checkpoint) {
            return Ok(self.at_end_of_log(checkpoint, mirror));
        }
        self.catch_up(checkpoint, &mirror, journal)
    }

    /// Reads the whole topic into a new mirror. `earlier` is this topic's checkpoint, if only its mirror is in doubt.
    pub(super) fn rebuild(
        &self,
        earlier: Option<Checkpoint>,
        reason: &str,
        journal: &mut Journal<'_>,
    ) -> Result<Recovered> {
        let entry = &mut journal.entry;
        let is_first_run = self.snapshot.is_empty() && entry.report.watermark_before.is_none();
        if !is_first_run {
            warn!("{reason}: rebuilding the state from the topic");
            entry.report.warnings.push(format!("{reason}, so the state was rebuilt from the topic"));
            entry.rebuilt = Some(reason.to_owned());
        }
        self.cx.store.invalidate()?;
        entry.report.watermark = None;

        let lacks_checkpoint_and_run_record = earlier.is_none() && self.snapshot.run_record(self.topic)?.is_none();
        let mut checkpoint =
            earlier.unwrap_or_else(|| Checkpoint::new(self.snapshot.info.identity.clone(), self.contract.clone()));
        checkpoint.watermark = None;
        checkpoint.window_part = self.keys.window_part;
        checkpoint.has_values = self.cx.view.changes.is_some();
        let run_record = self.snapshot.run_record(self.topic)?;
        // Only a mirror knows which keys are held.
        let has_holds = checkpoint.deletes_held > 0 || run_record.is_some_and(|record| record.report.deletes_held > 0);
        checkpoint.holds_unknown |= has_holds;
        if let Some(record) = run_record {
            checkpoint.first_load_done = true;
            checkpoint.peaks.clone_from(&record.recovery.peaks);
            if let Some(refusal) = contract_violation(&record.recovery.contract, self.contract) {
                return Err(refusal);
            }
        }
        let mirror = self.read_whole_topic(&mut checkpoint, lacks_checkpoint_and_run_record, journal)?;
        self.finish(checkpoint, mirror)
    }

    /// A read that outlasts the tombstone retention can see a record and then miss its tombstone. The read after it
    /// sees neither, so two slow reads that agree have missed nothing.
    fn read_whole_topic(
        &self,
        checkpoint: &mut Checkpoint,
        lacks_checkpoint_and_run_record: bool,
        journal: &mut Journal<'_>,
    ) -> Result<Mirror> {
        let mut previous: Option<Mirror> = None;
        for _ in 0..MAX_REBUILD_READS {
            let started = self.cx.host.now();
            let replay = self.read(&self.snapshot.bounds, !self.history.knows_columns())?;
            // With neither a checkpoint nor a run record, nothing tells whether the run that wrote these records held deletes.
            checkpoint.holds_unknown |= lacks_checkpoint_and_run_record && replay.has_viewtide_records;
            let was_slow = replay.records() > 0 && self.is_older_than(started, self.snapshot.tombstone_retention_ms());
            // In a topic that viewtide has filled, a foreign record may have replaced one of its own.
            let is_takeover = !checkpoint.first_load_done && !replay.has_viewtide_records;
            let mirror = apply_replay(replay, &self.cx.store.empty_mirror(), is_takeover, checkpoint, journal)?;
            if !was_slow || previous.is_some_and(|previous| previous.has_same_entries(&mirror)) {
                return Ok(mirror);
            }
            previous = Some(mirror);
        }
        Err(Error::unavailable(
            "reading the topic takes longer than its delete.retention.ms, so a delete could be missed",
        )
        .remedy("raise delete.retention.ms on the topic"))
    }

    /// Replays the records after the checkpoint's offsets, unless a tombstone among them may have expired.
    fn catch_up(&self, mut checkpoint: Checkpoint, mirror: &Mirror, journal: &mut Journal<'_>) -> Result<Recovered> {
        let retention_ms = checkpoint.tombstone_retention_ms.min(self.snapshot.tombstone_retention_ms());
        let is_too_old = self.is_older_than(checkpoint.read_at, retention_ms);
        if is_too_old {
            return self.rebuild(Some(checkpoint), TOO_OLD, journal);
        }
        let partitions = checkpoint.positions.iter().zip(&self.snapshot.bounds);
        let unseen: Vec<_> = partitions.map(|(position, log)| position.next..log.end).collect();
        // The run that wrote these records may have died before it could record a new column.
        let replay = self.read(&unseen, true)?;
        let has_become_too_old = self.is_older_than(checkpoint.read_at, retention_ms);
        if has_become_too_old {
            return self.rebuild(Some(checkpoint), TOO_OLD, journal);
        }
        if !mirror.is_intact(|segment| replay.touches(segment)) {
            return self.rebuild(Some(checkpoint), DAMAGED_MIRROR, journal);
        }
        info!(records = replay.records(), "replayed the topic's tail, which the state had not seen");
        // If another run has written since the checkpoint, a foreign record may have replaced one of that run's.
        let other_run = self.snapshot.run_record(self.topic)?.filter(|record| !checkpoint.was_saved_by(record));
        let mirror_has_every_own_key = other_run.is_none() && !replay.has_viewtide_records;
        let mirror = apply_replay(replay, mirror, mirror_has_every_own_key, &mut checkpoint, journal)?;
        self.finish(checkpoint, mirror)
    }

    fn read(&self, offsets: &[Range<i64>], samples_json: bool) -> Result<Replay<'_>> {
        let mut sample = self.json_sample.borrow_mut();
        let sample = (samples_json && self.contract.value_format == ValueFormat::Json).then_some(&mut *sample);
        Replay::read(self.cx, self.topic, self.keys, self.contract, offsets, sample)
    }

    /// Whether the config asks for another contract than the checkpoint's, and may have it. An error if it may not.
    fn starts_new_contract(&self, checkpoint: &Checkpoint) -> Result<bool> {
        let old = &checkpoint.contract;
        let has_new_source = old.source != self.contract.source;
        let mut refusal = contract_violation(old, self.contract);
        if refusal.is_none() && has_new_source && !self.cx.options.adopt {
            refusal = Some(other_source(&old.source, &self.contract.source));
        }
        let Some(refusal) = refusal else { return Ok(has_new_source) };
        if checkpoint.first_load_done {
            return Err(refusal);
        }
        // No run has finished, so the new settings are allowed, but only if the topic has no committed record.
        let refuse_at_first_record = &mut |_: &Record<'_>| Err(refusal.clone());
        self.topic.read(&self.snapshot.bounds, refuse_at_first_record)?;
        Ok(true)
    }

    /// A time that lies ahead means that the clock has gone back. Its age is then unknown, so it counts as old.
    fn is_older_than(&self, time: Timestamp, limit_ms: u64) -> bool {
        match Duration::try_from(self.cx.host.now().duration_since(time)) {
            Ok(age) => age.as_millis() >= limit_ms.into(),
            Err(_) => true,
        }
    }

    /// Saves at once, so that a long replay is not repeated, and a first load that dies has recorded its contract.
    fn finish(&self, checkpoint: Checkpoint, mirror: Mirror) -> Result<Recovered> {
        let recovered = self.at_end_of_log(checkpoint, mirror);
        // A sample is not stored. If it stops this run, the next one must read the same records again.
        if self.json_sample.borrow().is_empty() {
            self.cx.store.save(&recovered.checkpoint, &recovered.mirror, None)?;
        }
        Ok(recovered)
    }

    fn at_end_of_log(&self, mut checkpoint: Checkpoint, mirror: Mirror) -> Recovered {
        self.history.copy_into(&mut checkpoint);
        checkpoint.mirror = mirror.generation();
        checkpoint.positions = self.snapshot.end_positions();
        checkpoint.read_at = self.snapshot.read_at;
        checkpoint.tombstone_retention_ms = self.snapshot.tombstone_retention_ms();
        Recovered { checkpoint, mirror }
    }
}

/// Merges the replayed records into the mirror, and notes in the checkpoint what else they tell.
fn apply_replay(
    replay: Replay<'_>,
    mirror: &Mirror,
    mirror_has_every_own_key: bool,
    checkpoint: &mut Checkpoint,
    journal: &mut Journal<'_>,
) -> Result<Mirror> {
    journal.entry.replayed += replay.records();
    checkpoint.first_load_done |= replay.proves_first_load_done;
    if replay.records() == 0 {
        return Ok(mirror.clone());
    }
    // The replayed keys have to be pulled again, and only a census finds those below the window.
    checkpoint.last_census = None;
    let (mirror, schema_ids) = replay.merge_into(mirror, mirror_has_every_own_key)?;
    for id in schema_ids {
        checkpoint.value_schemas.entry(id).or_default();
    }
    Ok(mirror)
}
