//! A dry run: the real sync code on a store of its own, with services that read and never write. `plan` and `check` use it.

use std::cell::RefCell;
use std::ops::Range;

use tracing::error_span;

use super::host::{Progress, ViewHost, tuning};
use super::read_only::{LookupRegistry, NoRows, ReadOnlyTopic};
use super::services::{Services, state_of};
use crate::kafka::Kafka;
use crate::model::{Description, Error, ErrorKind, Options, Registry, Report, Result, Source, Topic, View, printable};
use crate::registry::SchemaRegistry;
use crate::state::{Store, temporary_folder};
use crate::sync::{self, Context, Preview};

/// Kafka and the registry after one request to each. A service that is down then gives one error, not one for each view.
pub(super) struct Probed<'a> {
    pub services: &'a Services<'a>,
    pub kafka: Result<&'a Kafka>,
    /// `None` if no view needs it.
    pub registry: Option<Result<&'a SchemaRegistry>>,
    /// The warnings that a run would give about the runs topic. `None` if that topic is missing.
    pub runs_topic: Option<Vec<String>>,
    progress: &'a dyn Progress,
}

impl<'a> Probed<'a> {
    pub(super) fn new(services: &'a Services<'a>, views: &[&View], progress: &'a dyn Progress) -> Result<Self> {
        let answer = services.kafka().and_then(|kafka| Ok((kafka, kafka.describe_runs()?)));
        let registry = views.iter().find(|view| view.uses_avro()).map(|view| {
            let registry = services.registry()?;
            // Any answer will do, so the schema is a trivial one.
            registry.lookup(&view.topic.value_subject(), "\"string\"")?;
            Ok(registry)
        });
        if services.stop.is_cancelled() {
            return Err(Error::interrupted());
        }
        let runs_topic = answer.as_ref().ok().and_then(|(_, runs)| runs.clone());
        Ok(Self { services, kafka: answer.map(|(kafka, _)| kafka), registry, runs_topic, progress })
    }

    /// A dry run against the view's real topic, or against an empty one if the topic or Kafka is missing.
    pub(super) fn dry_run(&'a self, view: &'a View) -> Result<DryRun<'a>> {
        let Ok(kafka) = self.kafka else { return self.first_load(view) };
        let Some(mut info) = kafka.describe(&view.topic)? else {
            let mut dry_run = self.first_load(view)?;
            let info = &mut dry_run.topic.info;
            info.max_change_bytes = self.max_change_bytes(view, info.partitions)?;
            return Ok(dry_run);
        };
        // Without the registry, the ids on a topic in use would all look unknown.
        self.registry_for(view).transpose()?;
        info.max_change_bytes = self.max_change_bytes(view, info.partitions)?;
        let bounds = kafka.stable_bounds(&view.topic)?;
        let topic = ReadOnlyTopic { real: Some(kafka.topic(&view.topic)), info, bounds, reads_records: true };
        Ok(DryRun { probed: self, view, topic, new_subjects: RefCell::default() })
    }

    /// A dry run against an empty topic.
    pub(super) fn first_load(&'a self, view: &'a View) -> Result<DryRun<'a>> {
        let mut info = Kafka::info_if_created(&view.topic)?;
        info.max_change_bytes = view.changes.as_ref().map(Kafka::max_change_bytes_if_created);
        let bounds = vec![Range::default(); info.partitions];
        let topic = ReadOnlyTopic { real: None, info, bounds, reads_records: false };
        Ok(DryRun { probed: self, view, topic, new_subjects: RefCell::default() })
    }

    /// The size limit of the view's changes topic, as it is or as a run would create it.
    fn max_change_bytes(&self, view: &View, partitions: usize) -> Result<Option<usize>> {
        let Some(spec) = &view.changes else { return Ok(None) };
        let existing = self.kafka.clone()?.describe_changes(spec, partitions)?;
        Ok(Some(existing.unwrap_or_else(|| Kafka::max_change_bytes_if_created(spec))))
    }

    fn registry_for(&self, view: &View) -> Option<Result<&'a SchemaRegistry>> {
        self.registry.clone().filter(|_| view.uses_avro())
    }
}

pub(super) struct DryRun<'a> {
    probed: &'a Probed<'a>,
    view: &'a View,
    pub topic: ReadOnlyTopic,
    /// The subjects under which the run would have registered a schema.
    pub new_subjects: RefCell<Vec<String>>,
}

impl DryRun<'_> {
    /// The run up to its census. It starts no query.
    pub(super) fn preview(&mut self, description: &Description, options: &Options) -> Result<Preview> {
        self.perform(&NoRows(description), options, sync::preview)?
    }

    /// The whole run. Its queries are billed.
    pub(super) fn run(&mut self, options: &Options) -> Result<Report> {
        let source = self.probed.services.source(self.view)?;
        self.perform(&source, options, |cx, topic| sync::run(cx, topic).report)
    }

    fn perform<T>(
        &mut self,
        source: &dyn Source,
        options: &Options,
        work: impl FnOnce(&Context<'_>, &mut dyn Topic) -> T,
    ) -> Result<T> {
        let view = self.view;
        let services = self.probed.services;
        let _span = error_span!("dry_run", view = %printable(&view.name)).entered();
        let scratch = temporary_folder().map_err(|cause| {
            Error::new(ErrorKind::Unavailable, "cannot make a temporary folder")
                .detail(cause.kind())
                .remedy("point TMPDIR at a writable folder with room for the largest view")
        })?;
        let store = match self.topic.real {
            Some(_) => state_of(services.config, view).link_into(scratch.path())?,
            None => Store::scratch(scratch.path()),
        };
        let registry = LookupRegistry {
            real: self.probed.registry_for(view).and_then(Result::ok),
            key_schema_id: store.load()?.checkpoint().and_then(|checkpoint| checkpoint.contract.key_schema_id),
            new_subjects: &self.new_subjects,
        };
        let cx = Context {
            run: &services.run,
            view,
            options,
            tuning: tuning(),
            source,
            registry: view.uses_avro().then_some(&registry),
            store: &store,
            host: &ViewHost { view: &view.name, stop: &services.stop, progress: self.probed.progress },
        };
        Ok(work(&cx, &mut self.topic))
    }
}
