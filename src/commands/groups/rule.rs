//! The rule that gives a group's next record. It does no I/O and reads no clock.
//!
//! A member has finished if its newest run record says `ok`, and nothing has outdated that record. Three things do:
//!
//! - The last complete record. A run counts towards one batch only.
//! - A later attempt that did not end `ok`.
//! - A later run that has committed data and has not finished, because it crashed or is still under way.

use std::collections::BTreeMap;

use super::evidence::{AnnouncedRun, Evidence, Member, RunSummary};
use super::record::{Cutoffs, FinishedView, GroupRecord, GroupStatus};
use crate::kafka::{LastRecord, LogEnd, TopicTail};
use crate::model::Status;

pub(super) fn next_record(evidence: &Evidence) -> GroupRecord {
    let mut cutoffs = cutoffs(evidence);
    let mut views = BTreeMap::new();
    let mut waiting_for = Vec::new();
    for member in &evidence.members {
        if let Some(run) = &member.newest_run
            && counts(run, member, &cutoffs)
        {
            views.insert(member.name.clone(), finished_view(member, &run.summary));
        } else {
            waiting_for.push(member.name.clone());
        }
    }
    let mut status = GroupStatus::Waiting;
    if waiting_for.is_empty() {
        status = GroupStatus::Complete;
        cutoffs = Cutoffs { completed: Some(evidence.runs_end.clone()), failed: BTreeMap::new() };
    }
    let batch = next_batch(evidence.last.as_ref());
    GroupRecord { group: evidence.group.clone(), batch, status, waiting_for, views, recovery: cutoffs }
}

fn next_batch(last: Option<&GroupRecord>) -> u64 {
    let Some(last) = last else { return 1 };
    match last.status {
        GroupStatus::Complete => last.batch.saturating_add(1),
        GroupStatus::Waiting => last.batch,
    }
}

/// The last record's cutoffs, moved on by the failures that this host knows of.
fn cutoffs(evidence: &Evidence) -> Cutoffs {
    let now = &evidence.runs_end;
    let mut cutoffs = evidence.last.as_ref().map(|last| last.recovery.clone()).unwrap_or_default();
    // If the runs topic was recreated, all of its records are newer than any cutoff.
    cutoffs.completed.take_if(|cutoff| !now.continues(cutoff));
    cutoffs.failed.retain(|_, cutoff| now.continues(cutoff));

    for member in &evidence.members {
        let Some(began) = failure_began(member, now) else { continue };
        // A slow round may report a failure that is older than one which is known already.
        let is_latest = cutoffs.failed.get(&member.topic).is_none_or(|known| began.continues(known));
        if is_latest && now.continues(began) {
            cutoffs.failed.insert(member.topic.clone(), began.clone());
        }
    }
    cutoffs
}

/// Where the member's failed attempt began. A run record after that point is a retry's or a rival's, and still counts.
fn failure_began<'a>(member: &'a Member, now: &'a LogEnd) -> Option<&'a LogEnd> {
    if has_failed_since_newest_run(member) {
        return Some(now);
    }
    let failure = member.failure.as_ref()?;
    // If the start is unknown, it is safer to wait for another run than to complete the batch.
    Some(failure.began.as_ref().unwrap_or(now))
}

/// The ledger knows of failures that no group record has told of, as when Kafka was down. It can order them only
/// against its own runs.
fn has_failed_since_newest_run(member: &Member) -> bool {
    let Some(newest_run) = &member.newest_run else { return false };
    let Some((_, latest_status)) = member.ledger.first() else { return false };
    *latest_status != Status::Ok && member.ledger.iter().any(|(run, _)| *run == newest_run.summary.run)
}

fn counts(run: &AnnouncedRun, member: &Member, cutoffs: &Cutoffs) -> bool {
    let is_before = |cutoff: &LogEnd| run.offset < cutoff.offset(run.partition);
    let is_used = cutoffs.completed.as_ref().is_some_and(is_before);
    let has_failed_since = cutoffs.failed.get(&member.topic).is_some_and(is_before);
    run.summary.status == Status::Ok && !is_used && !has_failed_since && is_as_left_by(&run.summary, &member.data)
}

/// Whether a consumer that reads to the end of the topic gets all of this run, and no part of a later one.
fn is_as_left_by(run: &RunSummary, data: &TopicTail) -> bool {
    let left = LogEnd { topic_id: run.topic_id.clone(), offsets: run.recovery.reached.clone() };
    let is_from_later_run = |record: &LastRecord| {
        let is_another_runs = record.run.as_ref().is_some_and(|id| id != run.run.as_bytes());
        is_another_runs && record.offset >= left.offset(record.partition)
    };
    data.end.continues(&left) && !data.records.iter().any(is_from_later_run)
}

fn finished_view(member: &Member, run: &RunSummary) -> FinishedView {
    let offsets = |tail: &TopicTail| tail.records.iter().map(|record| (record.partition, record.offset)).collect();
    FinishedView {
        topic: member.topic.clone(),
        run: run.run.clone(),
        watermark: run.watermark.clone(),
        finished_at: run.finished_at,
        offsets: offsets(&member.data),
        changes_offsets: offsets(&member.changes),
    }
}
