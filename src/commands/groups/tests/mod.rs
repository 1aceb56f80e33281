//! The rule in random histories, under a judge that knows the true order of events and never sees a cutoff.

mod history;
mod judge;
mod schema;
mod world;

use self::history::{Coverage, Protocol, play};
use super::evidence::Evidence;
use super::record::{GroupRecord, GroupStatus};
use super::rule::next_record;
use crate::model::Status;

const HISTORIES: u64 = 600;
const REAL: Protocol = Protocol { rule: next_record, fences: true };

#[test]
fn every_record_is_true_through_failures_retries_lost_writes_and_rivals() {
    let mut coverage = Coverage::default();
    for seed in 0..HISTORIES {
        if let Err(verdict) = play(seed, REAL, &mut coverage) {
            panic!("seed {seed}: {verdict}");
        }
    }
    println!("{coverage:#?}");
    for event in history::EVENTS_TO_COVER {
        assert!(coverage.get(event).is_some_and(|times| *times >= 100), "too few of {event}: {coverage:#?}");
    }
}

#[test]
fn the_judge_catches_each_planted_bug() {
    let with_rule = |rule| Protocol { rule, ..REAL };
    let bugs = [
        ("writers do not fence each other", Protocol { fences: false, ..REAL }, "the batch is"),
        ("a waiting record ends its batch", with_rule(every_record_ends_a_batch), "the batch is"),
        ("the last record is lost with the state", with_rule(last_record_is_local), "the batch is"),
        ("a run counts for two batches", with_rule(forgets_completion), "was used by the last batch"),
        ("a failure is not carried on", with_rule(forgets_failures), "has failed since"),
        ("the round's failures are ignored", with_rule(ignores_own_failures), "has failed since"),
        ("the ledger is ignored", with_rule(ignores_ledger), "has failed since"),
        ("attention counts as ok", with_rule(attention_is_ok), "did not end ok"),
        ("a crashed run's data is overlooked", with_rule(ignores_later_data), "has later data"),
        ("a failure outdates its own retry", with_rule(failure_has_no_start), "has finished"),
        ("only the last run's offsets are given", with_rule(own_offsets_only), "the offsets of"),
        ("the clocks of two hosts are compared", with_rule(compares_clocks), "has finished"),
        ("cutoffs outlive the runs topic", with_rule(keeps_old_cutoffs), "has finished"),
    ];
    for (name, bug, complaint) in bugs {
        let is_caught = |seed| play(seed, bug, &mut Coverage::default()).is_err_and(|text| text.contains(complaint));
        assert!((0..HISTORIES).any(is_caught), "not caught: {name}");
    }
}

fn with(evidence: &Evidence, change: impl FnOnce(&mut Evidence)) -> GroupRecord {
    let mut evidence = evidence.clone();
    change(&mut evidence);
    next_record(&evidence)
}

fn every_record_ends_a_batch(evidence: &Evidence) -> GroupRecord {
    with(evidence, |evidence| evidence.last.iter_mut().for_each(|last| last.status = GroupStatus::Complete))
}

fn last_record_is_local(evidence: &Evidence) -> GroupRecord {
    with(evidence, |evidence| {
        if evidence.members.iter().all(|member| member.ledger.is_empty()) {
            evidence.last = None;
        }
    })
}

fn forgets_completion(evidence: &Evidence) -> GroupRecord {
    with(evidence, |evidence| evidence.last.iter_mut().for_each(|last| last.recovery.completed = None))
}

fn forgets_failures(evidence: &Evidence) -> GroupRecord {
    with(evidence, |evidence| evidence.last.iter_mut().for_each(|last| last.recovery.failed.clear()))
}

fn ignores_own_failures(evidence: &Evidence) -> GroupRecord {
    with(evidence, |evidence| evidence.members.iter_mut().for_each(|member| member.failure = None))
}

fn ignores_ledger(evidence: &Evidence) -> GroupRecord {
    with(evidence, |evidence| evidence.members.iter_mut().for_each(|member| member.ledger.clear()))
}

fn attention_is_ok(evidence: &Evidence) -> GroupRecord {
    with(evidence, |evidence| {
        for run in evidence.members.iter_mut().filter_map(|member| member.newest_run.as_mut()) {
            run.summary.status = Status::Ok;
        }
    })
}

fn ignores_later_data(evidence: &Evidence) -> GroupRecord {
    with(evidence, |evidence| {
        for record in evidence.members.iter_mut().flat_map(|member| &mut member.data.records) {
            record.run = None;
        }
    })
}

fn failure_has_no_start(evidence: &Evidence) -> GroupRecord {
    with(evidence, |evidence| {
        for failure in evidence.members.iter_mut().filter_map(|member| member.failure.as_mut()) {
            failure.began = None;
        }
    })
}

fn own_offsets_only(evidence: &Evidence) -> GroupRecord {
    let mut record = next_record(evidence);
    for member in &evidence.members {
        let Some(view) = record.views.get_mut(&member.name) else { continue };
        for last in member.data.records.iter().filter(|last| last.run.as_deref() != Some(view.run.as_bytes())) {
            view.offsets.remove(&last.partition);
        }
    }
    record
}

fn compares_clocks(evidence: &Evidence) -> GroupRecord {
    with(evidence, |evidence| {
        let Some(last) = evidence.last.as_ref().filter(|last| last.status == GroupStatus::Complete) else { return };
        let completed_at = last.views.values().map(|view| view.finished_at).max();
        for member in &mut evidence.members {
            member.newest_run.take_if(|run| Some(run.summary.finished_at) <= completed_at);
        }
    })
}

fn keeps_old_cutoffs(evidence: &Evidence) -> GroupRecord {
    with(evidence, |evidence| {
        if let Some(cutoff) = evidence.last.as_ref().and_then(|last| last.recovery.completed.as_ref())
            && !evidence.runs_end.continues(cutoff)
        {
            evidence.runs_end = cutoff.clone();
        }
    })
}
