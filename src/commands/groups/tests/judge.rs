//! Judges each record by the true order of events.
//!
//! A failure that has left no trace where the writer could look allows either answer. Any other case has one.

use std::collections::{BTreeMap, BTreeSet};

use super::world::{Announcement, VIEWS, World};
use crate::commands::groups::record::{GroupRecord, GroupStatus};
use crate::model::Status;

#[derive(Default)]
pub(super) struct Judge {
    complete_records: u64,
    /// When the last complete record was decided.
    completed_at: Option<usize>,
    /// The failed attempts that the writer of a committed record knew of.
    reported: BTreeSet<usize>,
    /// By view, when a failure with an unknown start was last reported. It may have outdated any earlier run.
    vaguely_failed_at: BTreeMap<usize, usize>,
}

/// The judgement of a record as of the moment when it was decided. It counts only if the record is committed.
pub(super) struct Ruling {
    decided_at: usize,
    complaint: Option<String>,
    known_failures: BTreeSet<usize>,
    vague_failures: Vec<usize>,
}

impl Judge {
    pub(super) fn examine(&self, world: &World, round: usize, host: usize, record: &GroupRecord) -> Ruling {
        let mut ruling = Ruling {
            decided_at: world.now,
            complaint: None,
            known_failures: BTreeSet::new(),
            vague_failures: Vec::new(),
        };
        for (id, attempt) in world.attempts.iter().enumerate().filter(|(_, attempt)| attempt.has_gone_wrong()) {
            let ledger = &world.ledgers[host];
            let follows_run_in_ledger = world
                .newest_announcement(attempt.view)
                .is_some_and(|run| run.at < attempt.began_at && ledger.contains(&run.attempt) && ledger.contains(&id));
            if attempt.round == round || follows_run_in_ledger {
                ruling.known_failures.insert(id);
            }
            if attempt.round == round && attempt.began.is_none() {
                ruling.vague_failures.push(attempt.view);
            }
        }
        ruling.complaint = self.check(world, &ruling, record).err();
        ruling
    }

    pub(super) fn commit(&mut self, ruling: Ruling, record: &GroupRecord) -> Result<(), String> {
        if record.batch != self.complete_records + 1 {
            return Err(format!("the batch is {} after {} complete records", record.batch, self.complete_records));
        }
        if let Some(complaint) = ruling.complaint {
            return Err(format!("{complaint}: {record:?}"));
        }
        self.reported.extend(ruling.known_failures);
        self.vaguely_failed_at.extend(ruling.vague_failures.iter().map(|&view| (view, ruling.decided_at)));
        if record.status == GroupStatus::Complete {
            self.complete_records += 1;
            self.completed_at = Some(ruling.decided_at);
        }
        Ok(())
    }

    fn check(&self, world: &World, ruling: &Ruling, record: &GroupRecord) -> Result<(), String> {
        if (record.status == GroupStatus::Complete) != record.waiting_for.is_empty() {
            return Err("the status contradicts waiting_for".to_owned());
        }
        for (view, name) in VIEWS.into_iter().enumerate() {
            let is_awaited = record.waiting_for.iter().any(|awaited| awaited == name);
            if is_awaited == record.views.contains_key(name) {
                return Err(format!("{name} is in both lists or in neither"));
            }
            let Some(run) = world.newest_announcement(view) else {
                if is_awaited {
                    continue;
                }
                return Err(format!("{name} has no run record"));
            };
            let objection = self.objection(world, ruling, run);
            if is_awaited {
                if objection.is_none() && !self.may_have_failed_since(world, ruling, run) {
                    return Err(format!("{name} has finished"));
                }
                continue;
            }
            if let Some(objection) = objection {
                return Err(format!("{name} {objection}"));
            }
            let listed = &record.views[name];
            let offsets = world.data[view].records.iter().map(|last| (last.partition, last.offset)).collect();
            if listed.run != world.attempts[run.attempt].run_id() || listed.offsets != offsets {
                return Err(format!("the run or the offsets of {name} are wrong"));
            }
        }
        Ok(())
    }

    /// Why the run must not count, if there is a reason.
    fn objection(&self, world: &World, ruling: &Ruling, run: &Announcement) -> Option<&'static str> {
        if world.attempts[run.attempt].status != Some(Status::Ok) {
            return Some("did not end ok");
        }
        if self.completed_at.is_some_and(|time| run.at < time) {
            return Some("was used by the last batch");
        }
        for id in later_attempts(world, run) {
            if world.attempts[id].has_committed_data {
                return Some("has later data");
            }
            if self.reported.contains(&id) || ruling.known_failures.contains(&id) {
                return Some("has failed since");
            }
        }
        None
    }

    fn may_have_failed_since(&self, world: &World, ruling: &Ruling, run: &Announcement) -> bool {
        let view = world.attempts[run.attempt].view;
        let has_vague_failure = ruling.vague_failures.contains(&view)
            || self.vaguely_failed_at.get(&view).is_some_and(|&time| run.at < time);
        has_vague_failure || later_attempts(world, run).into_iter().any(|id| world.attempts[id].has_gone_wrong())
    }
}

/// The attempts of the same view that began after the run had finished.
fn later_attempts(world: &World, run: &Announcement) -> Vec<usize> {
    let view = world.attempts[run.attempt].view;
    let is_later = |&id: &usize| world.attempts[id].view == view && world.attempts[id].began_at > run.at;
    (0..world.attempts.len()).filter(is_later).collect()
}
