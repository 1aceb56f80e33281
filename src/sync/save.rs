//! Saves the mirror and the checkpoint after a run that Kafka has committed.

use super::context::{Context, Stage, Step};
use super::journal::Journal;
use super::prepare::Prepared;
use super::sender::Sent;
use crate::diff::{CursorEvidence, DeleteGuard, TopCursors, next_watermark, peaks_after_run, shrinkage_warning};
use crate::model::{ConfigHashes, LastCensus, LedgerEntry, Peak, Result, SinceCensus};
use crate::state::Checkpoint;

/// What a run has seen and committed.
pub(super) struct Outcome {
    pub sent: Sent,
    pub listed_cursors: TopCursors,
    pub pulled_cursors: TopCursors,
    pub guard: DeleteGuard,
}

pub(super) fn save(
    cx: &Context<'_>,
    prepared: &Prepared,
    outcome: Outcome,
    journal: &mut Journal<'_>,
) -> Result<Checkpoint> {
    let Prepared { resolved, checkpoint: old, policy, scope, .. } = prepared;
    let Outcome { sent, listed_cursors, pulled_cursors, guard } = outcome;
    let window = &policy.window;
    journal.begin(Stage::Save)?;
    let mirror = sent.edits.apply(cx, prepared)?;
    cx.host.reached(Step::MirrorWritten)?;

    journal.close();
    let entry = &journal.entry;
    let cursors = CursorEvidence {
        listed: listed_cursors,
        pulled: pulled_cursors,
        is_view_whole: window.takes_census && guard.held == 0 && scope.is_everything(),
    };
    let checkpoint = Checkpoint {
        mirror: mirror.generation(),
        positions: sent.positions,
        watermark: next_watermark(resolved, old.watermark.as_ref(), window, &cursors, entry.finished_at),
        config_hashes: Some(ConfigHashes::of(resolved)),
        first_load_done: true,
        keys: Some(mirror.keys()),
        deletes_held: guard.held,
        holds_unknown: false,
        finished_at: Some(entry.finished_at),
        full_pull_at: if window.full_pull.is_some() { Some(entry.started_at) } else { old.full_pull_at },
        peaks: peaks_after_run(&earlier_peaks(old, &guard, entry), entry.finished_at, mirror.keys()),
        last_census: last_census(prepared, entry),
        since_census: since_census(prepared),
        ..old.clone()
    };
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

/// Deletes that an operator has approved, or that the source has made on purpose, are no reason for a warning.
fn earlier_peaks(old: &Checkpoint, guard: &DeleteGuard, entry: &LedgerEntry) -> Vec<Peak> {
    let mut peaks = if guard.needed_approval { Vec::new() } else { old.peaks.clone() };
    let deleted_on_purpose = entry.report.deleted.saturating_sub(guard.deleted);
    for peak in &mut peaks {
        peak.keys = peak.keys.saturating_sub(deleted_on_purpose);
    }
    peaks
}

fn last_census(prepared: &Prepared, entry: &LedgerEntry) -> Option<LastCensus> {
    // Every run must look at such keys again, and the window need not contain them.
    let has_unfinished_keys = entry.report.deletes_held > 0 || entry.report.skipped > 0;
    if has_unfinished_keys {
        return None;
    }
    if prepared.policy.window.takes_census {
        return Some(LastCensus::new(&prepared.resolved.view, entry.started_at));
    }
    prepared.checkpoint.last_census
}

fn since_census(prepared: &Prepared) -> Option<SinceCensus> {
    let window = &prepared.policy.window;
    if window.takes_census {
        return None;
    }
    let first = SinceCensus { pulled_from: window.from?, keys: prepared.mirror.keys() };
    let since = prepared.checkpoint.since_census.unwrap_or(first);
    Some(SinceCensus { pulled_from: since.pulled_from.min(first.pulled_from), ..since })
}
