//! One view's topic.

use std::ops::Range;
use std::sync::Arc;

use super::cluster::Cluster;
use super::reader::{ENDLESS, Reading};
use super::writer::Writer;
use crate::model::{Acked, Error, Identity, Outgoing, Record, Result, Topic, TopicInfo, TopicSpec, partition_of};

/// A topic's newest run record is nearly always among this many of the last offsets.
const RECENT_RUNS: i64 = 2000;

pub(crate) struct KafkaTopic {
    // Fields drop in order, and the last owner of the cluster waits for the writer to close.
    writer: Option<Writer>,
    cluster: Arc<Cluster>,
    spec: TopicSpec,
    id: String,
    partitions: usize,
}

impl KafkaTopic {
    pub(super) fn new(cluster: Arc<Cluster>, spec: TopicSpec) -> Self {
        Self { writer: None, cluster, id: spec.client_id(), spec, partitions: 0 }
    }

    /// Visits committed records from these offsets on, as they come. `stop` ends it with [`Error::interrupted`].
    pub(crate) fn follow(&self, from: &[i64], visit: &mut dyn FnMut(&Record<'_>) -> Result<()>) -> Result<()> {
        self.read(&from.iter().map(|&start| start..ENDLESS).collect::<Vec<_>>(), visit)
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
        let data = self.cluster.ensure(&self.spec, &mut warnings)?;
        let info = data.info(&self.spec.name)?;
        let runs = self.cluster.ensure_runs(&mut warnings)?;
        self.writer = Some(Writer::fence(&self.cluster, &self.spec.name, &self.id, &data, &runs)?);
        self.partitions = info.partitions;
        Ok(TopicInfo { warnings, ..info })
    }

    fn identity(&self) -> Result<Identity> {
        self.cluster.identity(&self.spec.name)
    }

    fn bounds(&self) -> Result<Vec<Range<i64>>> {
        self.cluster.bounds(&self.spec.name)
    }

    fn read(&self, spans: &[Range<i64>], visit: &mut dyn FnMut(&Record<'_>) -> Result<()>) -> Result<()> {
        Reading { topic: &self.spec.name, group: &self.id, committed: true, spans }.run(&self.cluster, visit)
    }

    fn last_run_record(&self) -> Result<Option<Vec<u8>>> {
        let (topic, key) = (&self.cluster.settings().runs_topic, self.spec.name.as_bytes());
        let Some(bounds) = self.cluster.bounds_if_any(topic)? else { return Ok(None) };
        let partition = partition_of(key, bounds.len());
        let Range { start, end } = bounds[partition];
        let recent = start.max(end - RECENT_RUNS);
        let mut spans = vec![0..0; bounds.len()];
        for span in [recent..end, start..recent] {
            spans[partition] = span;
            let mut newest = None;
            // Uncommitted, so that another view's open transaction cannot block it.
            Reading { topic, group: &self.id, committed: false, spans: &spans }.run(&self.cluster, &mut |record| {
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

    fn commit(&mut self) -> Result<Vec<Acked>> {
        let mut acked = self.writer()?.commit()?;
        acked.truncate(self.partitions);
        Ok(acked)
    }

    fn announce(&mut self, run_record: &[u8]) -> Result<()> {
        self.writer()?.announce(run_record)
    }
}
