//! A topic, a registry and a source for a dry run. None of them can write, fence or start a billed query.

use std::cell::RefCell;
use std::ops::Range;
use std::time::Duration;

use serde_json::Value;

use crate::kafka::KafkaTopic;
use crate::model::{
    Acked, Committed, Description, Error, Identity, Job, Next, Outgoing, OutgoingChange, Query, QueryResult, Record,
    Registry, ResolvedView, Result, Rows, Source, Topic, TopicInfo, View,
};
use crate::registry::{INCOMPATIBLE_REMEDY, SchemaRegistry};

/// Stands in for the id of a schema that a run would register. No real schema has it, since registries count from 1.
const UNREGISTERED: u32 = 0;

pub(super) struct ReadOnlyTopic {
    /// `None` for a topic that does not exist.
    pub real: Option<KafkaTopic>,
    pub info: TopicInfo,
    pub bounds: Vec<Range<i64>>,
    /// If false, the topic appears to have no records. That saves a long read where only the window is wanted.
    pub reads_records: bool,
}

impl Topic for ReadOnlyTopic {
    fn fence(&mut self) -> Result<TopicInfo> {
        Ok(self.info.clone())
    }

    fn identity(&self) -> Result<Identity> {
        Ok(self.info.identity.clone())
    }

    fn bounds(&self) -> Result<Vec<Range<i64>>> {
        Ok(self.bounds.clone())
    }

    fn read(&self, offsets: &[Range<i64>], visit: &mut dyn FnMut(&Record<'_>) -> Result<()>) -> Result<()> {
        match &self.real {
            Some(topic) if self.reads_records => topic.read(offsets, visit),
            _ => Ok(()),
        }
    }

    fn last_run_record(&self) -> Result<Option<Vec<u8>>> {
        self.real.as_ref().map_or(Ok(None), Topic::last_run_record)
    }

    fn send(&mut self, _: &Outgoing<'_>) -> Result<()> {
        Ok(())
    }

    fn send_change(&mut self, _: &OutgoingChange<'_>) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self) -> Result<Committed> {
        let data = vec![Acked::default(); self.info.partitions];
        let changes = if self.info.max_change_bytes.is_some() { data.clone() } else { Vec::new() };
        Ok(Committed { data, changes })
    }

    fn announce(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

pub(super) struct LookupRegistry<'a> {
    /// `None` acts as an empty registry.
    pub real: Option<&'a SchemaRegistry>,
    /// The id that the topic's keys carry.
    pub key_schema_id: Option<u32>,
    pub new_subjects: &'a RefCell<Vec<String>>,
}

impl Registry for LookupRegistry<'_> {
    fn lookup(&self, subject: &str, schema: &str) -> Result<Option<u32>> {
        self.real.map_or(Ok(None), |registry| registry.lookup(subject, schema))
    }

    fn register(&self, subject: &str, schema: &str) -> Result<u32> {
        let Some(registry) = self.real else { return Ok(UNREGISTERED) };
        if !registry.is_compatible(subject, schema)? {
            return Err(Error::refused(format!(
                "the new schema for {subject} is incompatible with the registered one"
            ))
            .remedy(INCOMPATIBLE_REMEDY));
        }
        self.new_subjects.borrow_mut().push(subject.to_owned());
        // A registry gives a known schema its old id again, even after its subject was deleted.
        let Some(id) = self.key_schema_id else { return Ok(UNREGISTERED) };
        let json = |text: &str| text.parse::<Value>().ok();
        let is_key_schema = registry.schema(subject, id)?.is_some_and(|known| json(&known) == json(schema));
        Ok(if is_key_schema { id } else { UNREGISTERED })
    }

    fn versions(&self, subject: &str) -> Result<Vec<String>> {
        self.real.map_or(Ok(Vec::new()), |registry| registry.versions(subject))
    }

    fn schema(&self, subject: &str, id: u32) -> Result<Option<String>> {
        self.real.map_or(Ok(None), |registry| registry.schema(subject, id))
    }
}

/// A view with its real columns, whose queries are never started.
pub(super) struct NoRows<'a>(pub &'a Description);

impl Source for NoRows<'_> {
    fn describe(&self, _: &View) -> Result<Description> {
        Ok(self.0.clone())
    }

    fn start(&self, _: &ResolvedView, _: &Query) -> Result<Box<dyn QueryResult>> {
        Ok(Box::new(Empty))
    }

    fn jobs(&self) -> Vec<Job> {
        Vec::new()
    }
}

struct Empty;

impl QueryResult for Empty {
    fn rows(&self) -> Box<dyn Rows + '_> {
        Box::new(Empty)
    }

    fn keys(&self) -> Box<dyn Rows + '_> {
        Box::new(Empty)
    }
}

impl Rows for Empty {
    fn next(&self, _: Duration) -> Result<Next> {
        Ok(Next::Complete)
    }

    fn total(&self) -> Option<u64> {
        Some(0)
    }
}
