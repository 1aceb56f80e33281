//! `verify`: compares each topic with its view, and with `--repair` mends what has drifted.

use jiff::Timestamp;
use serde::Serialize;
use tracing::{error_span, info};

use super::decoders::Decoders;
use super::dry_run::Probed;
use super::host::{Progress, ViewHost, tuning};
use super::notes::Verified;
use super::readiness::{require_all_ready, require_ready};
use super::run::connect;
use super::services::{Services, state_of};
use super::turns::concurrently;
use super::view_run::sync_view;
use crate::encode::KeyCodec;
use crate::model::{
    Description, Error, ErrorKind, KeyFormat, Options, Registry, Report, ResolvedView, Result, Source, Status, View,
    printable,
};
use crate::sync::{Host, Preview, SchemaHistory, Stage, Tuning};
pub(crate) use crate::verify::Findings;
use crate::verify::{self, Comparison, LocalState, MAX_REPAIR_BYTES, Repairs, VerifyContext};

#[derive(Serialize)]
pub(crate) struct Verification {
    pub run: String,
    pub views: Vec<Verdict>,
}

#[derive(Default, Serialize)]
pub(crate) struct Verdict {
    pub view: String,
    pub topic: String,
    pub status: Status,
    /// Keys that are drifted now, after any repair. `None` if no comparison finished.
    pub drifted: Option<u64>,
    /// What was found before any repair.
    #[serde(flatten)]
    pub findings: Option<Findings>,
    /// The runs that `--repair` made.
    pub repairs: Vec<Report>,
    pub bytes_billed: u64,
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// `repair` has the flags for the runs that mend the drift, if there are to be any.
pub(crate) fn verify(
    services: &Services<'_>,
    views: &[&View],
    repair: Option<&Options>,
    progress: &dyn Progress,
) -> Result<Verification> {
    connect(services, views)?;
    require_all_ready(services, views)?;
    let probed = Probed::new(services, views, progress)?;
    let tuning = tuning();
    let views = concurrently(views, |view| {
        let verdict = Verdict { view: view.name.clone(), topic: view.topic.name.clone(), ..Verdict::default() };
        Verifier { services, view, tuning, progress, probed: &probed, verdict, is_converging: false }.run(repair)
    });
    Ok(Verification { run: services.run.clone(), views })
}

struct Verifier<'a> {
    services: &'a Services<'a>,
    view: &'a View,
    tuning: Tuning,
    progress: &'a dyn Progress,
    probed: &'a Probed<'a>,
    verdict: Verdict,
    /// The outcome of the latest comparison.
    is_converging: bool,
}

impl Verifier<'_> {
    fn run(mut self, repair: Option<&Options>) -> Verdict {
        let outcome = self.compare_and_repair(repair);
        self.record_for_status();

        let mut verdict = self.verdict;
        let last_repair = verdict.repairs.last();
        verdict.error = match outcome {
            Ok(()) => last_repair.and_then(|report| report.error.clone()),
            Err(error) => Some(error.to_string()),
        };
        verdict.status = if verdict.error.is_some() {
            Status::Failed
        } else if self.is_converging && last_repair.is_none_or(|report| report.status == Status::Ok) {
            Status::Ok
        } else {
            Status::Attention
        };
        verdict
    }

    fn compare_and_repair(&mut self, repair: Option<&Options>) -> Result<()> {
        let comparison = self.compare()?;
        self.verdict.findings = Some(comparison.findings);
        if let Some(flags) = repair {
            self.repair(comparison.repairs, flags)?;
        }
        Ok(())
    }

    /// Syncs with the drifted keys forgotten, and compares again to prove the result.
    ///
    /// If there are more keys than fit in one round, that round is a full pull, which mends every row that changed with no
    /// new cursor. Further rounds take the rest.
    fn repair(&mut self, mut repairs: Repairs, flags: &Options) -> Result<()> {
        loop {
            // The comparison may have taken hours, so the source is asked again.
            require_ready(self.services, self.view)?;
            let drifted_before = self.verdict.drifted;
            let was_partial = repairs.is_partial;
            let status = self.sync(repairs, flags);
            if status == Status::Failed || self.is_converging {
                return Ok(());
            }
            repairs = self.compare()?.repairs;
            let has_progressed = self.verdict.drifted < drifted_before;
            if !was_partial || repairs.keys.is_empty() || !has_progressed {
                return Ok(());
            }
        }
    }

    fn sync(&mut self, repairs: Repairs, flags: &Options) -> Status {
        let options = Options { full: repairs.is_partial, repair: Some(repairs.keys), ..flags.clone() };
        let report = sync_view(self.services, self.view, &options, self.tuning, self.progress);
        let status = report.status;
        self.verdict.bytes_billed += report.bytes_billed;
        self.verdict.repairs.push(report);
        // They described the topic before this run.
        self.verdict.warnings.clear();
        status
    }

    fn compare(&mut self) -> Result<Comparison> {
        let _span = error_span!("verify", view = %printable(&self.view.name)).entered();
        let source = self.services.source(self.view)?;
        let outcome = self.compare_with(&source);
        self.verdict.bytes_billed += source.jobs().iter().map(|job| job.bytes_billed).sum::<u64>();

        let mut comparison = outcome?;
        let findings = &comparison.findings;
        info!(rows = findings.rows, matching = findings.matching, drifted = findings.drifted(), "compared");
        self.verdict.drifted = Some(findings.drifted());
        self.is_converging = findings.is_converging();
        self.verdict.warnings.append(&mut comparison.warnings);
        Ok(comparison)
    }

    fn compare_with(&self, source: &dyn Source) -> Result<Comparison> {
        let Self { services, view, progress, .. } = *self;
        let host = ViewHost { view: &view.name, stop: &services.stop, progress };
        host.progress(Stage::Connect, 0, None)?;
        let (topic, topic_info) = services.existing_topic(view)?;
        let description = source.describe(view)?;
        let (resolved, refusal) = match self.preview_next_sync(&description) {
            Ok(preview) => (preview.resolved, None),
            Err(error) if error.kind() == ErrorKind::Refused => (self.spelled_as_on_topic(&description)?, Some(error)),
            Err(error) => return Err(error),
        };
        let key_schema_id = self.key_schema_id(&resolved)?;

        let folder = state_of(services.config, view);
        let checkpoint = folder.load()?;
        let mirror = checkpoint.checkpoint().and_then(|checkpoint| folder.mirror(checkpoint));
        // The system's temporary folder is the last resort, since it may be held in memory.
        let scratch = if folder.path().is_dir() { folder.path().to_owned() } else { std::env::temp_dir() };
        let cx = VerifyContext {
            run: &services.run,
            resolved: &resolved,
            source,
            topic: &topic,
            topic_info,
            key_schema_id,
            refusal,
            host: &host,
            workers: self.tuning.workers,
            scratch: &scratch,
            max_repair_bytes: max_repair_bytes(),
        };
        let mut decoders = Decoders::new(services, view);
        verify::compare(&cx, LocalState { checkpoint, mirror }, &mut |value| decoders.value(value))
    }

    /// The run's own code tells whether the next sync will start, and how the topic spells the columns.
    fn preview_next_sync(&self, description: &Description) -> Result<Preview> {
        let mut dry_run = self.probed.dry_run(self.view)?;
        // Without a checkpoint nothing counts as pending, so it is not worth a second read of the whole topic.
        dry_run.topic.reads_records = state_of(self.services.config, self.view).load()?.checkpoint().is_some();
        dry_run.preview(description, &Options::default())
    }

    /// A sync that will not start has no preview, but the comparison still needs the topic's spelling of the columns.
    fn spelled_as_on_topic(&self, description: &Description) -> Result<ResolvedView> {
        let at_source = ResolvedView::new(self.view, description.clone())?;
        let loaded = state_of(self.services.config, self.view).load()?;
        let registry = self.view.uses_avro().then(|| self.services.registry()).transpose()?;
        let registry = registry.map(|registry| registry as &dyn Registry);
        let history = SchemaHistory::gather(&at_source, loaded.checkpoint(), None, registry)?;
        // A retyped column fits no topic. The refusal already says so.
        Ok(history.fit(&at_source, description).map_or(at_source, |schema| schema.resolved))
    }

    /// Looks the schema up, and never registers it.
    fn key_schema_id(&self, resolved: &ResolvedView) -> Result<Option<u32>> {
        if self.view.key_format != KeyFormat::Avro {
            return Ok(None);
        }
        let subject = self.view.topic.key_subject();
        let id = self.services.registry()?.lookup(&subject, &KeyCodec::schema(&resolved.key_columns()))?;
        id.map(Some).ok_or_else(|| {
            Error::refused(format!("the registry's subject {subject} has no schema for this key"))
                .detail("the view has not been synced, its key has changed, or the registry was replaced")
                .remedy(format!("run `viewtide sync {}`, which tells these apart", self.view.name))
        })
    }

    fn record_for_status(&mut self) {
        let (Some(findings), Some(drifted)) = (&self.verdict.findings, self.verdict.drifted) else { return };
        let note = Verified { at: Timestamp::now(), drifted, repaired: findings.drifted().saturating_sub(drifted) };
        if let Err(error) = state_of(self.services.config, self.view).put_note(Verified::NOTE, &note) {
            self.verdict.warnings.push(format!("`status` will not know of this result: {}", error.fact()));
        }
    }
}

fn max_repair_bytes() -> usize {
    #[cfg(feature = "failpoints")]
    if let Some(bytes) = super::failpoints::repair_bytes() {
        return bytes;
    }
    MAX_REPAIR_BYTES
}
