//! Plays a random history: rounds on two hosts whose steps interleave, and which may be killed at any step.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::judge::{Judge, Ruling};
use super::world::{Attempt, CLOCK_SKEWS, PARTITIONS, VIEWS, World};
use crate::commands::groups::evidence::Evidence;
use crate::commands::groups::record::{GroupRecord, GroupStatus};
use crate::model::Status;

const STEPS: usize = 300;
const MAX_ROUNDS_AT_ONCE: usize = 3;

pub(super) const EVENTS_TO_COVER: [&str; 10] = [
    "complete",
    "waiting",
    "completed by a retry",
    "killed",
    "record lost",
    "writer fenced",
    "run fenced",
    "state locked",
    "state lost",
    "runs topic recreated",
];

/// How often each event has happened.
pub(super) type Coverage = BTreeMap<&'static str, u64>;

/// How the rounds of a history write their records.
#[derive(Clone, Copy)]
pub(super) struct Protocol {
    pub rule: fn(&Evidence) -> GroupRecord,
    pub fences: bool,
}

struct Round {
    id: usize,
    host: usize,
    views: usize,
    unstarted: Vec<usize>,
    running: Vec<usize>,
    decided: Option<(GroupRecord, Ruling)>,
}

struct History<'a> {
    rng: Rng,
    protocol: Protocol,
    world: World,
    judge: Judge,
    rounds: Vec<Round>,
    /// The attempt that holds each view's transactional id.
    view_writers: BTreeMap<usize, usize>,
    /// The round that holds the group's.
    group_writer: usize,
    coverage: &'a mut Coverage,
}

/// Fails with the judge's complaint.
pub(super) fn play(seed: u64, protocol: Protocol, coverage: &mut Coverage) -> Result<(), String> {
    let mut history = History {
        rng: Rng::with_seed(seed),
        protocol,
        world: World::new(),
        judge: Judge::default(),
        rounds: Vec::new(),
        view_writers: BTreeMap::new(),
        group_writer: 0,
        coverage,
    };
    for now in 1..=STEPS {
        history.world.now = now;
        history.step()?;
    }
    Ok(())
}

impl History<'_> {
    fn step(&mut self) -> Result<(), String> {
        if self.one_in(60) {
            let host = self.rng.usize(..CLOCK_SKEWS.len());
            self.world.ledgers[host].clear();
            self.count("state lost");
        } else if self.one_in(400) {
            self.world.recreate_runs_topic();
            self.count("runs topic recreated");
        } else if self.rounds.is_empty() || (self.rounds.len() < MAX_ROUNDS_AT_ONCE && self.one_in(8)) {
            self.start_round();
        } else if self.one_in(30) {
            self.take_round();
            self.count("killed");
        } else {
            let round = self.take_round();
            return self.advance(round);
        }
        Ok(())
    }

    fn start_round(&mut self) {
        let mut unstarted = Vec::from_iter(0..VIEWS.len());
        self.rng.shuffle(&mut unstarted);
        unstarted.truncate(self.rng.usize(1..=VIEWS.len()));
        let host = self.rng.usize(..CLOCK_SKEWS.len());
        let views = unstarted.len();
        self.rounds.push(Round { id: self.world.now, host, views, unstarted, running: Vec::new(), decided: None });
    }

    fn take_round(&mut self) -> Round {
        self.rounds.swap_remove(self.rng.usize(..self.rounds.len()))
    }

    /// Takes the round's next step, and puts it back unless that was its last.
    fn advance(&mut self, mut round: Round) -> Result<(), String> {
        if let Some(view) = round.unstarted.pop() {
            self.begin_attempt(&mut round, view);
        } else if let Some(&attempt) = round.running.last() {
            if self.advance_attempt(attempt) {
                round.running.pop();
            }
        } else if let Some((record, ruling)) = round.decided.take() {
            if self.group_writer == round.id || !self.protocol.fences {
                return self.commit_record(&round, &record, ruling);
            }
            self.count("writer fenced");
        } else {
            self.decide(&mut round);
        }
        self.rounds.push(round);
        Ok(())
    }

    fn begin_attempt(&mut self, round: &mut Round, view: usize) {
        let id = self.world.attempts.len();
        let began = if self.one_in(20) { None } else { Some(self.world.runs_end.clone()) };
        let mut attempt = Attempt {
            view,
            host: round.host,
            round: round.id,
            began_at: self.world.now,
            began,
            status: None,
            has_committed_data: false,
        };
        let on_this_host = self.rounds.iter().filter(|other| other.host == round.host);
        let is_locked = on_this_host.flat_map(|other| &other.running).any(|&id| self.world.attempts[id].view == view);
        if is_locked {
            // It fails before it can fence a writer or reach the ledger.
            attempt.status = Some(Status::Failed);
            self.count("state locked");
        } else {
            self.view_writers.insert(view, id);
            round.running.push(id);
        }
        self.world.attempts.push(attempt);
    }

    /// Returns whether the attempt has ended.
    fn advance_attempt(&mut self, id: usize) -> bool {
        let Attempt { view, host, .. } = self.world.attempts[id];
        let status = if self.view_writers[&view] != id {
            self.count("run fenced");
            Status::Failed
        } else if self.one_in(3) {
            self.world.commit_data(id, self.rng.usize(..PARTITIONS));
            return false;
        } else if self.one_in(6) {
            Status::Failed
        } else if self.one_in(25) {
            // The run record was not written.
            Status::Attention
        } else {
            let status = if self.one_in(15) { Status::Attention } else { Status::Ok };
            self.world.announce(id, status);
            status
        };
        self.world.attempts[id].status = Some(status);
        self.world.ledgers[host].push(id);
        true
    }

    fn decide(&mut self, round: &mut Round) {
        self.group_writer = round.id;
        let evidence = self.world.evidence(round.id, round.host);
        let record = (self.protocol.rule)(&evidence);
        let ruling = self.judge.examine(&self.world, round.id, round.host, &record);
        round.decided = Some((record, ruling));
    }

    fn commit_record(&mut self, round: &Round, record: &GroupRecord, ruling: Ruling) -> Result<(), String> {
        if self.one_in(10) {
            self.count("record lost");
            return Ok(());
        }
        self.world.last_record = Some(serde_json::to_string(record).unwrap());
        if record.status == GroupStatus::Waiting {
            self.count("waiting");
        } else if round.views == 1 {
            self.count("completed by a retry");
        } else {
            self.count("complete");
        }
        self.judge.commit(ruling, record)
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    fn count(&mut self, event: &'static str) {
        *self.coverage.entry(event).or_default() += 1;
    }
}
