//! A load: the mirror has no key in scope, so there is nothing to compare with, and rows are sent as they arrive.
//!
//! It starts one query. The result's keys are read first, so that duplicates stop the run before it sends.

use arrow_array::RecordBatch;

use super::batches::for_each_batch;
use super::census::Listing;
use super::context::{Context, Stage, Step};
use super::edits::MirrorEdits;
use super::journal::Journal;
use super::payloads::Case;
use super::prepare::Prepared;
use super::pull::PullTally;
use super::row_reader::{PulledBatch, RowReader};
use super::save::Outcome;
use super::sender::{Due, Sender};
use crate::diff::{DeleteGuard, TopCursors};
use crate::model::{Query, Result, Rows, Topic, partition_of};

pub(super) fn load(
    cx: &Context<'_>,
    prepared: &Prepared,
    topic: &mut dyn Topic,
    journal: &mut Journal<'_>,
) -> Result<Outcome> {
    let result = cx.source.start(&prepared.resolved, &Query::Pull(prepared.scope.selection()))?;
    journal.entry.census = Listing::read(cx, prepared, &*result.keys(), journal.entry.started_at)?.count_unique()?;
    journal.entry.report.censused = true;
    cx.host.reached(Step::Censused)?;

    journal.begin(Stage::Pull)?;
    let mut sender = Sender::new(cx, prepared, topic, prepared.policy, MirrorEdits::new(cx))?;
    let sending = send_rows(cx, prepared, &*result.rows(), &mut sender, journal);
    let (cursors, sent) = sender.finish(sending, journal)?;
    Ok(Outcome { sent, listed_cursors: cursors, pulled_cursors: cursors, guard: DeleteGuard::IDLE })
}

fn send_rows(
    cx: &Context<'_>,
    prepared: &Prepared,
    rows: &dyn Rows,
    sender: &mut Sender<'_>,
    journal: &mut Journal<'_>,
) -> Result<TopCursors> {
    let reader = RowReader::new(prepared, cx.run);
    let read = |batch: &RecordBatch| {
        let batch = reader.read(batch, |_| true)?;
        Ok((order_by_partition(&batch, prepared.snapshot.info.partitions), batch))
    };
    let mut tally = PullTally::new(prepared, journal);
    for_each_batch(rows, cx.tuning.workers, read, |batch| {
        cx.host.progress(Stage::Pull, journal.entry.report.pulled, rows.total())?;
        if let Some((order, batch)) = batch {
            for position in order {
                let row = &batch.keyed.rows[position];
                let Some(id) = tally.count(row, journal)? else { continue };
                journal.entry.report.unchanged += u64::from(row.is_deleted);
                let case = Case { published: None, observed: batch.observed[position] };
                sender.send(
                    &Due { id, key: batch.keyed.key(position), case, value: batch.values.get(position) },
                    journal,
                )?;
            }
        }
        sender.writer.commit_if_due()
    })?;
    // Nothing can vanish in a load. The stage still has the last commit, as in any run.
    journal.begin(Stage::Tombstones)?;
    Ok(tally.finish(journal))
}

/// The producer batches by partition, and is much faster on records that it has allocated one after another.
fn order_by_partition(batch: &PulledBatch, partitions: usize) -> Vec<usize> {
    let mut order = Vec::from_iter(0..batch.keyed.rows.len());
    order.sort_by_cached_key(|&position| partition_of(batch.keyed.key(position), partitions));
    order
}
