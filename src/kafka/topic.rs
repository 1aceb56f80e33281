//! One view's topic.

use std::ops::Range;
use std::sync::Arc;

use super::cluster::Cluster;
use super::login;
use super::reader::{NO_END, RangeRead};
use super::writer::{Described, Writer};
use crate::model::{
    Committed, Error, Identity, Outgoing, OutgoingChange, Record, Result, Topic, TopicInfo, TopicSpec, partition_of,
};

/// A topic's newest run record is nearly always within this many offsets of the runs topic's end.
const RECENT_OFFSETS: i64 = 2000;

pub(crate) struct KafkaTopic {
    // Fields drop in order, and the last owner of the cluster waits for the writer to close.
    writer: Option<Writer>,
    cluster: Arc<Cluster>,
    spec: TopicSpec,
    changes: Option<TopicSpec>,
    /// Both the transactional id and the group id.
    transactional_id: String,
}

impl KafkaTopic {
    pub(super) fn new(cluster: Arc<Cluster>, spec: TopicSpec, changes: Option<TopicSpec>) -> Self {
        Self { writer: None, cluster, transactional_id: spec.transactional_id(), spec, changes }
    }

    /// Visits committed records from these offsets on, as they arrive. A stop ends it with [`Error::interrupted`].
    pub(crate) fn follow(&self, from: &[i64], visit: &mut dyn FnMut(&Record<'_>) -> Result<()>) -> Result<()> {
        let ranges: Vec<_> = from.iter().map(|&start| start..NO_END).collect();
        self.read(&ranges, visit)
    }

    fn writer(&mut self) -> Result<&mut Writer> {
        self.writer.as_mut().ok_or_else(|| Error::refused(format!("{} was written before its fence", self.spec.name)))
    }
}

impl Topic for KafkaTopic {
    fn fence(&mut self) -> Result<TopicInfo> {
        if self.writer.is_some() {
            return Err(Error::refused(format!("{} cannot be taken twice in one run", self.spec.name)));
        }
        let mut warnings = Vec::new();
        if let Some(mistake) = login::forgotten_protocol(self.cluster.settings()) {
            let (_, remedy) = mistake.explanation();
            warnings.push(format!("{}; {}", mistake.fact(), remedy.unwrap_or_default()));
        }
        let data = self.cluster.ensure_topic(&self.spec, &mut warnings)?;
        let info = data.info(&self.spec.name)?;
        let runs = self.cluster.ensure_runs_topic(&mut warnings)?;
        let mut changes = None;
        if let Some(spec) = &self.changes {
            let description = self.cluster.ensure_changes_topic(spec, info.partitions, &mut warnings)?;
            changes = Some(Described { name: &spec.name, description });
        }
        let max_change_bytes = changes.as_ref().map(|changes| changes.description.max_record_bytes());
        let data = Described { name: &self.spec.name, description: data };
        let runs = Described { name: &self.cluster.settings().runs_topic, description: runs };
        self.writer = Some(Writer::fence(&self.cluster, &self.transactional_id, &data, changes.as_ref(), &runs)?);
        Ok(TopicInfo { max_change_bytes, warnings, ..info })
    }

    fn identity(&self) -> Result<Identity> {
        self.cluster.identity(&self.spec.name)
    }

    fn bounds(&self) -> Result<Vec<Range<i64>>> {
        self.cluster.bounds(&self.spec.name)
    }

    fn read(&self, ranges: &[Range<i64>], visit: &mut dyn FnMut(&Record<'_>) -> Result<()>) -> Result<()> {
        RangeRead { topic: &self.spec.name, group_id: &self.transactional_id, read_committed: true, ranges }
            .run(&self.cluster, visit)
    }

    fn last_run_record(&self) -> Result<Option<Vec<u8>>> {
        let topic = &self.cluster.settings().runs_topic;
        let key = self.spec.name.as_bytes();
        let Some(bounds) = self.cluster.bounds_if_exists(topic)? else { return Ok(None) };
        let partition = partition_of(key, bounds.len());
        let Range { start, end } = bounds[partition];
        let recent = start.max(end - RECENT_OFFSETS);
        let mut ranges = vec![0..0; bounds.len()];
        for range in [recent..end, start..recent] {
            ranges[partition] = range;
            let mut newest = None;
            // This reads uncommitted records, so that another view's open transaction cannot block it.
            let read = RangeRead { topic, group_id: &self.transactional_id, read_committed: false, ranges: &ranges };
            read.run(&self.cluster, &mut |record| {
                if record.key == Some(key) {
                    newest = Some(record.value.map(<[u8]>::to_vec));
                }
                Ok(())
            })?;
            if let Some(value) = newest {
                return Ok(value);
            }
        }
        Ok(None)
    }

    fn send(&mut self, record: &Outgoing<'_>) -> Result<()> {
        self.writer()?.send(record)
    }

    fn send_change(&mut self, record: &OutgoingChange<'_>) -> Result<()> {
        self.writer()?.send_change(record)
    }

    fn commit(&mut self) -> Result<Committed> {
        self.writer()?.commit()
    }

    fn announce(&mut self, run_record: &[u8]) -> Result<()> {
        self.writer()?.announce(run_record)
    }
}
