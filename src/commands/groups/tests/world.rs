//! A model of Kafka and of the hosts' ledgers, and the true history of each attempt.

use jiff::Timestamp;

use crate::commands::groups::evidence::{AnnouncedRun, Evidence, Failure, Member, RunRecovery, RunSummary};
use crate::commands::groups::record::GroupRecord;
use crate::kafka::{LastRecord, LogEnd, TopicTail};
use crate::model::Status;

pub(super) const VIEWS: [&str; 3] = ["a", "b", "c"];
pub(super) const PARTITIONS: usize = 2;
/// How far each host's clock is ahead, in seconds.
pub(super) const CLOCK_SKEWS: [i64; 2] = [0, 100_000];

/// One attempt of one view. Times are steps of the history.
pub(super) struct Attempt {
    pub view: usize,
    pub host: usize,
    pub round: usize,
    pub began_at: usize,
    /// `None` if Kafka did not say where the runs topic ended.
    pub began: Option<LogEnd>,
    /// `None` while it runs, and for good if it was killed.
    pub status: Option<Status>,
    pub has_committed_data: bool,
}

impl Attempt {
    pub(super) fn run_id(&self) -> String {
        format!("run-{}", self.round)
    }

    pub(super) fn has_gone_wrong(&self) -> bool {
        self.status.is_some_and(|status| status != Status::Ok)
    }
}

pub(super) struct Announcement {
    pub attempt: usize,
    pub at: usize,
    pub run: AnnouncedRun,
}

#[derive(Default)]
pub(super) struct World {
    pub now: usize,
    pub attempts: Vec<Attempt>,
    /// The runs topic.
    pub announcements: Vec<Announcement>,
    pub runs_end: LogEnd,
    pub data: [TopicTail; VIEWS.len()],
    /// The attempts in each host's ledger, oldest first.
    pub ledgers: [Vec<usize>; CLOCK_SKEWS.len()],
    /// The groups topic's last record, as it was serialized.
    pub last_record: Option<String>,
}

impl World {
    pub(super) fn new() -> Self {
        let mut world = Self::default();
        world.recreate_runs_topic();
        for tail in &mut world.data {
            tail.end.offsets = vec![0; PARTITIONS];
        }
        world
    }

    pub(super) fn recreate_runs_topic(&mut self) {
        self.announcements.clear();
        self.runs_end = LogEnd { topic_id: Some(format!("runs-{}", self.now)), offsets: vec![0; PARTITIONS] };
    }

    /// Commits one record, which takes an offset, as does its transaction's marker.
    pub(super) fn commit_data(&mut self, attempt: usize, partition: usize) {
        let attempt = &mut self.attempts[attempt];
        attempt.has_committed_data = true;
        let tail = &mut self.data[attempt.view];
        tail.records.retain(|record| record.partition != partition);
        let offset = tail.end.offsets[partition];
        tail.records.push(LastRecord { partition, offset, run: Some(attempt.run_id().into_bytes()), value: None });
        tail.end.offsets[partition] += 2;
    }

    pub(super) fn announce(&mut self, id: usize, status: Status) {
        let attempt = &self.attempts[id];
        let partition = attempt.view % PARTITIONS;
        let summary = RunSummary {
            run: attempt.run_id(),
            status,
            watermark: None,
            finished_at: Timestamp::from_second(self.now as i64 + CLOCK_SKEWS[attempt.host]).unwrap(),
            topic_id: None,
            recovery: RunRecovery { reached: self.data[attempt.view].end.offsets.clone() },
        };
        let run = AnnouncedRun { partition, offset: self.runs_end.offsets[partition], summary };
        self.runs_end.offsets[partition] += 2;
        self.announcements.push(Announcement { attempt: id, at: self.now, run });
    }

    pub(super) fn newest_announcement(&self, view: usize) -> Option<&Announcement> {
        self.announcements.iter().rfind(|announcement| self.attempts[announcement.attempt].view == view)
    }

    /// What this round would read now.
    pub(super) fn evidence(&self, round: usize, host: usize) -> Evidence {
        let last = self.last_record.as_ref().map(|json| serde_json::from_str::<GroupRecord>(json).unwrap());
        let members = (0..VIEWS.len()).map(|view| self.member(view, round, host)).collect();
        Evidence { group: "g".to_owned(), last, runs_end: self.runs_end.clone(), members }
    }

    fn member(&self, view: usize, round: usize, host: usize) -> Member {
        let own_attempt = self.attempts.iter().find(|attempt| attempt.view == view && attempt.round == round);
        let failure = own_attempt.filter(|attempt| attempt.has_gone_wrong());
        let ledger = self.ledgers[host].iter().rev().map(|&id| &self.attempts[id]).filter(|entry| entry.view == view);
        Member {
            name: VIEWS[view].to_owned(),
            topic: format!("gold.{}", VIEWS[view]),
            newest_run: self.newest_announcement(view).map(|announcement| announcement.run.clone()),
            failure: failure.map(|attempt| Failure { began: attempt.began.clone() }),
            ledger: ledger.map(|entry| (entry.run_id(), entry.status.unwrap())).collect(),
            data: self.data[view].clone(),
            changes: TopicTail::default(),
        }
    }
}
