//! Any run but a load: it finds out all that differs between the view and the mirror, has the guards judge that, and
//! only then sends it.

use super::census::{Census, Listing};
use super::comparison::{Comparison, compare_everything, compare_some};
use super::context::{Context, ProgressCounter, Stage, Step};
use super::holds::baseline;
use super::journal::Journal;
use super::payloads::Case;
use super::prepare::{Prepared, RunKind};
use super::pull::{EncodedValues, Pull};
use super::save::Outcome;
use super::sender::{Due, Sender};
use crate::diff::{DeleteGuard, Policy, TopCursors, VanishedKeys, holds_updates, updates_warning};
use crate::model::{Query, Result, Topic};
use crate::state::{ExternalSorter, SortedByKey};

/// `None` if the update guard has held the run.
pub(super) fn reconcile(
    cx: &Context<'_>,
    prepared: &Prepared,
    topic: &mut dyn Topic,
    journal: &mut Journal<'_>,
) -> Result<Option<Outcome>> {
    let Some(differences) = find_differences(cx, prepared, journal)? else { return Ok(None) };
    let Differences { comparison, values, listed_cursors, pulled_cursors } = differences;
    let Comparison { upserts, removals, vanished, edits, .. } = comparison;
    let guard = judge_deletes(cx, prepared, &vanished, journal.entry.census == 0, topic)?;

    let policy = Policy { deletes: guard.policy, ..prepared.policy };
    let mut sender = Sender::new(cx, prepared, topic, policy, edits)?;
    let sending = send_all(cx, Stage::Pull, upserts, values, &mut sender, journal).and_then(|()| {
        journal.begin(Stage::Tombstones)?;
        send_all(cx, Stage::Tombstones, removals, EncodedValues::new(cx), &mut sender, journal)
    });
    let ((), sent) = sender.finish(sending, journal)?;

    journal.entry.report.deletes_held = guard.held;
    journal.entry.report.hold.clone_from(&guard.hold);
    if let Some(warning) = guard.warning(&cx.view.name) {
        journal.call_attention(warning);
    }
    Ok(Some(Outcome { sent, listed_cursors, pulled_cursors, guard }))
}

/// What a run has found, with all that it needs to send it.
struct Differences {
    comparison: Comparison,
    values: EncodedValues,
    listed_cursors: TopCursors,
    pulled_cursors: TopCursors,
}

/// Takes the census if one is due, pulls, and compares. `None` if the update guard holds the run.
fn find_differences(cx: &Context<'_>, prepared: &Prepared, journal: &mut Journal<'_>) -> Result<Option<Differences>> {
    let kind = prepared.kind();
    let census = if kind == RunKind::CensusAndPull { Some(take_census(cx, prepared, journal)?) } else { None };
    cx.host.reached(Step::Censused)?;

    journal.begin(Stage::Pull)?;
    let selection = census.as_ref().map_or_else(|| prepared.rows_to_pull(), |census| census.to_pull.clone());
    let result = cx.source.start(&prepared.resolved, &Query::Pull(selection))?;
    let Pull { rows, mut values, top_cursors: pulled_cursors } = Pull::read(cx, prepared, &*result, journal)?;

    let mut listed_cursors = pulled_cursors;
    let comparison = if let Some(census) = census {
        listed_cursors = census.top_cursors;
        compare_some(cx, prepared, census.findings, rows)?
    } else if kind == RunKind::WholePull {
        journal.entry.census = rows.len();
        let comparison = compare_everything(cx, prepared, rows)?;
        journal.entry.stragglers = comparison.stragglers;
        journal.entry.report.censused = true;
        comparison
    } else {
        // The pull may lack the row that set the watermark. Without that cursor, an ordinary new one could be taken for
        // an outlier, since nothing would lie close below it.
        listed_cursors.add(prepared.policy.window.watermark);
        compare_some(cx, prepared, ExternalSorter::new(cx.store.dir()), rows)?
    };
    journal.entry.report.unchanged += comparison.unchanged;

    if let Some(warning) = judge_updates(cx, prepared, comparison.updates) {
        journal.entry.report.updates_held = comparison.updates;
        journal.entry.report.deletes_held = prepared.checkpoint.deletes_held;
        journal.call_attention(warning);
        return Ok(None);
    }
    if let Some(unencoded) = &comparison.unencoded {
        values.add_from(cx, prepared, &*result, unencoded)?;
    }
    Ok(Some(Differences { comparison, values, listed_cursors, pulled_cursors }))
}

fn take_census(cx: &Context<'_>, prepared: &Prepared, journal: &mut Journal<'_>) -> Result<Census> {
    let result = cx.source.start(&prepared.resolved, &Query::Census(prepared.scope.selection()))?;
    let census = Listing::read(cx, prepared, &*result.rows(), journal.entry.started_at)?.compare_with_mirror()?;
    journal.entry.census = census.keys;
    journal.entry.stragglers = census.stragglers;
    journal.entry.report.censused = true;
    Ok(census)
}

/// Returns the warning, if the update guard holds the run.
fn judge_updates(cx: &Context<'_>, prepared: &Prepared, updates: u64) -> Option<String> {
    let keys = prepared.mirror.keys();
    if cx.options.allow_updates || !holds_updates(cx.view, updates, keys) {
        return None;
    }
    Some(updates_warning(cx.view, cx.options, &prepared.policy.window, updates, keys))
}

/// Call this only after the census and the pull are both proven complete.
fn judge_deletes(
    cx: &Context<'_>,
    prepared: &Prepared,
    vanished: &VanishedKeys,
    is_view_empty: bool,
    topic: &dyn Topic,
) -> Result<DeleteGuard> {
    let mut run_record = None;
    if cx.view.deletes && vanished.all().count > 0 {
        // A source that is being rebuilt looks like one that has lost rows, and it may have begun since the run did.
        cx.host.require_ready()?;
        run_record = prepared.snapshot.run_record(topic)?;
    }
    let baseline = baseline(&prepared.checkpoint, &prepared.mirror, run_record, is_view_empty);
    Ok(DeleteGuard::judge(cx.view, &prepared.approval, vanished, baseline))
}

/// Sends the records of these keys, with their values if they have any.
fn send_all(
    cx: &Context<'_>,
    stage: Stage,
    cases: ExternalSorter<Case>,
    values: EncodedValues,
    sender: &mut Sender<'_>,
    journal: &mut Journal<'_>,
) -> Result<()> {
    let mut progress = ProgressCounter::new(cx.host, stage, cases.len());
    let mut cases = cases.sorted()?;
    let mut values = values.sorted()?;
    while let Some((id, case)) = cases.next()? {
        progress.tick()?;
        // Some rows were encoded in case they had changed, and have not.
        while values.peek_id().is_some_and(|next| next < id) {
            progress.tick()?;
            values.next()?;
            sender.writer.commit_if_due()?;
        }
        let value = values.take(id)?.map(EncodedValues::value_of);
        sender.send(&Due { id, key: case.key, case: case.payload, value }, journal)?;
        sender.writer.commit_if_due()?;
    }
    Ok(())
}
