//! Gathers the evidence for a group's next record, and commits that record.

use std::collections::HashMap;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tracing::debug;

use super::evidence::{AnnouncedRun, Evidence, Failure, Member};
use super::record::GroupRecord;
use super::rule::next_record;
#[cfg(feature = "failpoints")]
use crate::commands::failpoints::pause_at;
use crate::commands::services::{Services, runtime, state_of};
use crate::commands::turns::concurrently;
use crate::config::Group;
use crate::kafka::{LastRecord, LogEnd, TopicTail};
use crate::model::{Error, ErrorKind, Result, Status, View};
use crate::state::Overview;

/// Writers that have fenced each other wait for random and growing times, so that one of them gets through.
const RIVALRY_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(8))
    .with_max_times(10)
    .with_jitter();

pub(super) struct Publisher<'a> {
    pub services: &'a Services<'a>,
    pub group: &'a Group,
    /// This round's attempts that did not end `ok`, by view.
    pub failures: &'a HashMap<String, Failure>,
}

impl Publisher<'_> {
    pub(super) fn publish(&self, warnings: &mut Vec<String>) -> Result<GroupRecord> {
        let mut delays = RIVALRY_BACKOFF.build();
        loop {
            let error = match self.try_publish(warnings) {
                Err(error) if error.kind() == ErrorKind::Fenced => error,
                outcome => return outcome,
            };
            let Some(delay) = delays.next() else { return Err(error) };
            debug!("another writer has taken the group; trying again in {delay:.1?}");
            // A stop ends the wait, and then the next call to Kafka.
            runtime()?.block_on(async { self.services.stop.run_until_cancelled(tokio::time::sleep(delay)).await });
        }
    }

    /// Everything is read after the fence, so the record knows all that any earlier record knew.
    fn try_publish(&self, warnings: &mut Vec<String>) -> Result<GroupRecord> {
        let kafka = self.services.kafka()?;
        let writer = kafka.fence_group(&self.group.topic, &self.group.name, warnings)?;
        let mut last = None;
        if let Some(value) = writer.last_record()? {
            last = Some(serde_json::from_slice(&value).map_err(|_| self.foreign_record())?);
        }
        let runs_end = kafka.end_of_runs()?;
        let views = self.services.config.members(self.group);
        let members = concurrently(&views, |view| self.member(view, &runs_end)).into_iter().collect::<Result<_>>()?;

        let record = next_record(&Evidence { group: self.group.name.clone(), last, runs_end, members });
        #[cfg(feature = "failpoints")]
        pause_at("group-decided", &self.services.stop);
        writer.send(&serde_json::to_vec(&record).map_err(Error::unavailable)?)?;
        #[cfg(feature = "failpoints")]
        pause_at("group-sent", &self.services.stop);
        writer.commit()?;
        Ok(record)
    }

    fn member(&self, view: &View, runs_end: &LogEnd) -> Result<Member> {
        let kafka = self.services.kafka()?;
        let newest_run = kafka.newest_run_record(&view.topic.name, runs_end)?.and_then(parse_run_record);
        // The data topic is read last, so that it shows any run that commits while the others are read.
        let mut changes = TopicTail::default();
        if let Some(topic) = &view.changes {
            changes = kafka.tail_of(topic)?;
        }
        Ok(Member {
            name: view.name.clone(),
            topic: view.topic.name.clone(),
            newest_run,
            failure: self.failures.get(&view.name).cloned(),
            ledger: self.ledger(view),
            data: kafka.tail_of(&view.topic)?,
            changes,
        })
    }

    /// A ledger that cannot be read is as good as a lost one.
    fn ledger(&self, view: &View) -> Vec<(String, Status)> {
        let Ok(overview) = Overview::read(&state_of(self.services.config, view)) else { return Vec::new() };
        overview.runs.into_iter().map(|run| (run.entry.run, run.entry.report.status)).collect()
    }

    /// Starting again at batch 1 could make consumers act twice or not at all, so that is left to a person.
    fn foreign_record(&self) -> Error {
        let Group { name, topic, .. } = self.group;
        Error::refused(format!("the last record with the key {name} on {} is not a group record", topic.name))
            .detail("without it, the next batch's number is unknown")
            .remedy("produce the group's last good record again, or a tombstone to start again at batch 1")
    }
}

/// A tombstone or another producer's record tells of no run. The member's next run replaces it.
fn parse_run_record(record: LastRecord) -> Option<AnnouncedRun> {
    let summary = serde_json::from_slice(&record.value?).ok()?;
    Some(AnnouncedRun { partition: record.partition, offset: record.offset, summary })
}
