//! The checks of one view. After a problem, those that do not depend on the failed one still run.

use super::cursor_name;
use super::findings::Findings;
use super::rows::RowChecks;
use super::setup;
use crate::bigquery::{BigQuery, Forecast};
use crate::commands::dry_run::Probed;
use crate::commands::plan;
use crate::model::{Description, Error, Options, ResolvedView, Source, TopicSpec, View};
use crate::registry::SchemaRegistry;
use crate::sync::Preview;

/// Without a destination table, BigQuery holds a result of up to 10 GB compressed. A smaller scan always fits.
const MAX_SAFE_SCAN_BYTES: u64 = 10_000_000_000;

#[derive(Default)]
pub(super) struct ViewCheck {
    pub findings: Findings,
    /// `None` if a problem ended the checks before they reached the view's rows.
    pub resolved: Option<ResolvedView>,
    /// What the queries of the view's next run would scan.
    pub forecast: Forecast,
}

impl ViewCheck {
    /// `bigquery` is `None` if no query can run.
    pub(super) fn run(probed: &Probed<'_>, bigquery: Option<&BigQuery>, view: &View, has_transactions: bool) -> Self {
        let mut check = Self::default();
        if has_transactions && let Ok(kafka) = probed.kafka {
            check.findings.require(kafka.check_transactions(&view.topic));
        }
        let is_data_topic_usable = check.check_topic(probed, view);
        let is_changes_topic_usable = check.check_changes_topic(probed, view);
        let is_topic_usable = is_data_topic_usable && is_changes_topic_usable;
        if let Some(bigquery) = bigquery {
            check.check_source(probed, bigquery, view, is_topic_usable);
        }
        check
    }

    /// Returns whether a run could use the topic, or create it.
    fn check_topic(&mut self, probed: &Probed<'_>, view: &View) -> bool {
        let Ok(kafka) = probed.kafka else { return false };
        let Some(existing) = self.findings.require(kafka.describe(&view.topic)) else { return false };
        if existing.is_none() {
            return setup::check_topic_creation(kafka, &view.topic, &mut self.findings);
        }
        if let Some(advice) = self.findings.require(kafka.advice_on_topic(&view.topic)) {
            self.findings.advice.extend(advice);
        }
        // The checks that follow read the topic, and would only report a missing right again.
        if self.findings.require(kafka.check_read_and_write(&view.topic)).is_none() {
            return false;
        }
        self.findings.require(kafka.check_no_foreign_transaction(&view.topic));
        true
    }

    /// Returns whether a run could use the view's changes topic or create it, or whether the view has none.
    fn check_changes_topic(&mut self, probed: &Probed<'_>, view: &View) -> bool {
        let Some(spec) = &view.changes else { return true };
        let Ok(kafka) = probed.kafka else { return false };
        // A problem with the data topic has been reported already.
        let Ok(data) = kafka.describe(&view.topic) else { return false };
        let partitions = data.map_or(view.topic.partitions as usize, |data| data.partitions);
        let Some(existing) = self.findings.require(kafka.describe_changes(spec, partitions)) else { return false };
        if existing.is_none() {
            let spec = TopicSpec { partitions: partitions as i32, ..spec.clone() };
            return setup::check_topic_creation(kafka, &spec, &mut self.findings);
        }
        if let Some(advice) = self.findings.require(kafka.advice_on_changes_topic(spec)) {
            self.findings.advice.extend(advice);
        }
        // A run reads this topic only to find the offsets for a group's record.
        if probed.services.config.groups_of(&[view]).is_empty() {
            self.findings.require(kafka.check_write(spec));
        } else {
            self.findings.require(kafka.check_read_and_write(spec));
        }
        true
    }

    fn check_source(&mut self, probed: &Probed<'_>, bigquery: &BigQuery, view: &View, is_topic_usable: bool) {
        let Some(source) = self.findings.require(probed.services.source(view)) else { return };
        let Some(description) = self.findings.require(source.describe(view)) else { return };
        let Some(resolved) = self.findings.require(ResolvedView::new(view, description.clone())) else { return };
        self.findings.advice.extend(source.advice(&resolved));
        self.findings.advice.extend(cursor_name::advice(&resolved));

        let preview = self.preview_run(probed, view, &description, is_topic_usable);
        if let Some(preview) = &preview {
            let Some(queries) = self.findings.require(plan::queries(bigquery, &resolved, preview)) else { return };
            self.forecast = queries.iter().map(|query| query.forecast).sum();
            let has_large_scan = queries.iter().any(|query| query.forecast.bytes > MAX_SAFE_SCAN_BYTES);
            if has_large_scan && probed.services.config.bigquery.scratch_dataset.is_none() {
                self.findings.advice.push(result_may_be_too_large());
            }
        }

        // Without a preview, the census's range is unknown, so all rows are checked.
        let scope = preview.map(|preview| preview.scope).unwrap_or_default();
        RowChecks { bigquery, resolved: &resolved, description: &description, scope }.run(&mut self.findings);
        self.resolved = Some(resolved);
    }

    /// Runs the start of a sync as a dry run, so that the run's own code checks the state, the topic's contract,
    /// foreign records and the schemas.
    fn preview_run(
        &mut self,
        probed: &Probed<'_>,
        view: &View,
        description: &Description,
        is_topic_usable: bool,
    ) -> Option<Preview> {
        // A broken topic or registry has been reported already. A first load into an empty topic does not report it
        // again, and still checks the schemas.
        let lacks_registry = view.uses_avro() && matches!(probed.registry, Some(Err(_)));
        let dry_run = if is_topic_usable && !lacks_registry { probed.dry_run(view) } else { probed.first_load(view) };
        let mut dry_run = self.findings.require(dry_run)?;
        let preview = self.findings.require(dry_run.preview(description, &Options::default()))?;
        let has_registry_login = probed.services.registry().is_ok_and(SchemaRegistry::has_login);
        if has_registry_login && !dry_run.new_subjects.borrow().is_empty() {
            self.findings.advice.push(registration_is_untried());
        }
        if let Some(note) = plan::rebuild_note(&preview) {
            let remedy = "expected on a new host; otherwise keep `state_dir` on a disk that outlives the run";
            self.findings.advice.push(Error::refused(note).remedy(remedy));
        }
        Some(preview)
    }
}

fn result_may_be_too_large() -> Error {
    Error::refused("a query of the next run scans over 10 GB, and its result may be too large for BigQuery to hold")
        .remedy("set `scratch_dataset` under [bigquery] to a dataset in the same location that viewtide may write to")
}

fn registration_is_untried() -> Error {
    Error::refused("the next run registers a schema, and the right to do that cannot be tried without using it")
        .remedy("give the registry's login write access, or register the files that `viewtide schemas` writes")
}
