//! The steps of a run, in order. The module's documentation says why this order is safe.

use tracing::warn;

use super::context::{Context, Stage, Step};
use super::journal::Journal;
use super::load::load;
use super::prepare::{RunKind, prepare};
use super::reconcile::reconcile;
use super::save::save;
use super::scope::Scope;
use crate::diff::Window;
use crate::model::{Error, LedgerEntry, Query, Recovery, ResolvedView, Result, RunRecord, Selection, Topic};
use crate::state::Checkpoint;

/// Runs one view and records the outcome in the ledger, whatever it is.
pub(crate) fn run(cx: &Context<'_>, topic: &mut dyn Topic) -> LedgerEntry {
    let mut journal = Journal::new(cx);
    match publish(cx, topic, &mut journal) {
        Ok(None) => journal.close(),
        Ok(Some(checkpoint)) => {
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
    /// The run's queries, as they are if the census finds no straggler.
    pub queries: Vec<Query>,
    /// Why the mirror was rebuilt from the topic, if it was.
    pub rebuilt: Option<String>,
    /// Whether the run writes records again although their rows have not changed.
    pub resends: bool,
}

/// Takes a run up to its census, and fails wherever the run would. It is meant for a scratch store and a read-only topic.
pub(crate) fn preview(cx: &Context<'_>, topic: &mut dyn Topic) -> Result<Preview> {
    let mut journal = Journal::new(cx);
    let prepared = prepare(cx, topic, &mut journal)?;
    let mut queries = Vec::new();
    if Scope::counts_dates(&prepared.resolved, &prepared.policy.window) {
        queries.push(Query::DateCounts);
    }
    if prepared.kind() == RunKind::CensusAndPull {
        queries.push(Query::Census(prepared.scope.selection()));
    }
    queries.push(Query::Pull(prepared.rows_to_pull()));
    Ok(Preview {
        queries,
        resolved: prepared.resolved,
        window: prepared.policy.window,
        scope: prepared.scope.selection(),
        rebuilt: journal.entry.rebuilt,
        resends: cx.options.adopt || cx.options.resend,
    })
}

/// Every step up to and including the save. `None` if the update guard has held the run, which then has not finished.
fn publish(cx: &Context<'_>, topic: &mut dyn Topic, journal: &mut Journal<'_>) -> Result<Option<Checkpoint>> {
    let prepared = prepare(cx, topic, journal)?;
    journal.begin(Stage::Census)?;
    let outcome = if prepared.kind() == RunKind::Load {
        Some(load(cx, &prepared, topic, journal)?)
    } else {
        reconcile(cx, &prepared, topic, journal)?
    };
    outcome.map(|outcome| save(cx, &prepared, outcome, journal)).transpose()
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
