//! The steps of a run, in order. The module's documentation says why this order is safe.

use tracing::warn;

use super::census::{Census, take_census};
use super::context::{Context, Stage, Step};
use super::deletes::{find_vanished, send_tombstones};
use super::journal::Journal;
use super::prepare::{Prepared, prepare};
use super::pull::{Pulled, pull};
use super::save::{next_checkpoint, next_mirror};
use super::writer::Writer;
use crate::diff::{CursorEvidence, DeleteGuard, Policy, Window, shrinkage_warning};
use crate::model::{Error, LedgerEntry, Recovery, ResolvedView, Result, RunRecord, Selection, Topic};
use crate::state::Checkpoint;

/// Runs one view and records the outcome in the ledger, whatever it is.
pub(crate) fn run(cx: &Context<'_>, topic: &mut dyn Topic) -> LedgerEntry {
    let mut journal = Journal::new(cx);
    match publish(cx, topic, &mut journal) {
        Ok(checkpoint) => {
            let Err(error) = announce(cx, topic, &journal.entry, &checkpoint) else {
                // The ledger got this entry together with the checkpoint.
                return journal.entry;
            };
            journal.call_attention(format!("the run has finished, but its run record was not written: {error}"));
        }
        Err(error) => {
            journal.close();
            journal.entry.report = journal.entry.report.failed(&error);
        }
    }
    if let Err(error) = cx.store.record(&journal.entry) {
        warn!("this run is missing from the ledger: {}", error.fact());
    }
    journal.entry
}

/// What a run has decided by the time that it starts its census.
pub(crate) struct Preview {
    /// Its columns are spelled as the topic spells them.
    pub resolved: ResolvedView,
    pub window: Window,
    /// The rows that the census reads.
    pub scope: Selection,
    /// Why the mirror was rebuilt from the topic, if it was.
    pub rebuilt: Option<String>,
    /// Whether the run writes records again although their rows have not changed.
    pub resends: bool,
}

/// Takes a run up to its census, and fails wherever the run would. It is meant for a scratch store and a read-only topic.
pub(crate) fn preview(cx: &Context<'_>, topic: &mut dyn Topic) -> Result<Preview> {
    let mut journal = Journal::new(cx);
    let prepared = prepare(cx, topic, &mut journal)?;
    Ok(Preview {
        resolved: prepared.resolved,
        window: prepared.policy.window,
        scope: prepared.scope.selection(),
        rebuilt: journal.entry.rebuilt,
        resends: cx.options.adopt || cx.options.resend,
    })
}

/// Every step up to and including the save.
fn publish(cx: &Context<'_>, topic: &mut dyn Topic, journal: &mut Journal<'_>) -> Result<Checkpoint> {
    let prepared = prepare(cx, topic, journal)?;

    journal.begin(Stage::Census)?;
    let mut census = take_census(cx, &prepared, journal.entry.started_at)?;
    journal.entry.report.censused = true;
    journal.entry.census = census.keys;
    journal.entry.stragglers = census.stragglers;
    cx.host.reached(Step::Censused)?;

    let mut writer = Writer::new(cx, topic, &prepared.snapshot, prepared.resolved.hashed_header());
    let sent = send_changes(cx, &prepared, &mut census, &mut writer, journal);
    // A run that fails still reports what Kafka has committed.
    writer.report_committed(&mut journal.entry);
    let (pulled, guard) = sent?;

    journal.begin(Stage::Save)?;
    let positions = writer.positions();
    let cursors = CursorEvidence {
        listed: census.top_cursors,
        pulled: pulled.top_cursors,
        is_view_whole: guard.held == 0 && prepared.scope.is_everything(),
    };
    let policy = Policy { deletes: guard.policy, ..prepared.policy };
    let mirror = next_mirror(cx, &prepared, &census.index, pulled, &policy)?;
    cx.host.reached(Step::MirrorWritten)?;

    journal.close();
    let checkpoint = next_checkpoint(&prepared, &mirror, positions, &cursors, &guard, &journal.entry);
    if guard.deleted > 0
        && let Some(warning) = shrinkage_warning(&checkpoint.peaks, mirror.keys())
    {
        journal.warn(warning);
    }
    // The report shows the new watermark only once the save has succeeded.
    let mut entry = journal.entry.clone();
    entry.report.watermark = checkpoint.watermark_text();
    cx.store.save(&checkpoint, &mirror, Some(&entry))?;
    journal.entry = entry;
    Ok(checkpoint)
}

/// Sends the upserts and then the tombstones, and commits them.
fn send_changes(
    cx: &Context<'_>,
    prepared: &Prepared,
    census: &mut Census,
    writer: &mut Writer<'_>,
    journal: &mut Journal<'_>,
) -> Result<(Pulled, DeleteGuard)> {
    journal.begin(Stage::Pull)?;
    let pulled = pull(cx, prepared, census, writer, journal)?;

    journal.begin(Stage::Tombstones)?;
    let vanished = find_vanished(cx, &prepared.scope, census)?;
    let guard = vanished.judge(cx, prepared, census, writer.topic())?;
    send_tombstones(cx, vanished, &prepared.scope, &Policy { deletes: guard.policy, ..prepared.policy }, writer)?;
    writer.commit()?;

    journal.entry.report.deletes_held = guard.held;
    journal.entry.report.hold.clone_from(&guard.hold);
    if let Some(warning) = guard.warning(&cx.view.name) {
        journal.call_attention(warning);
    }
    Ok((pulled, guard))
}

/// Writes the run record.
fn announce(cx: &Context<'_>, topic: &mut dyn Topic, entry: &LedgerEntry, checkpoint: &Checkpoint) -> Result<()> {
    cx.host.reached(Step::Saved)?;
    let record = RunRecord {
        run: entry.run.clone(),
        report: entry.report.clone(),
        topic_id: checkpoint.identity.topic_id.clone(),
        offsets: entry.offsets.clone(),
        changes_offsets: entry.changes_offsets.clone(),
        finished_at: entry.finished_at,
        keys: checkpoint.keys.unwrap_or_default(),
        recovery: Recovery {
            contract: checkpoint.contract.clone(),
            reached: checkpoint.positions.iter().map(|position| position.next).collect(),
            columns: checkpoint.columns.clone(),
            layout: checkpoint.layout.clone(),
            peaks: checkpoint.peaks.clone(),
        },
    };
    let json = serde_json::to_vec(&record).map_err(Error::unavailable)?;
    topic.announce(&json)?;
    cx.host.reached(Step::Announced)
}
