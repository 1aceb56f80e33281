//! `plan`: what the next run would ask, cost and create, and with `--diff` what it would send.

use bytesize::ByteSize;
use serde::Serialize;

use super::cost::{Day, DayEstimator, Price, USD_PER_TIB, ViewDay};
use super::dry_run::Probed;
use super::host::Progress;
use super::readiness::{questions, require_all_ready};
use super::services::Services;
use super::turns::concurrently;
use crate::bigquery::{BigQuery, Forecast, sql};
use crate::diff::FullPull;
use crate::model::{Error, ErrorKind, Options, Report, ResolvedView, Result, Source, Status, View};
use crate::sync::Preview;

#[derive(Serialize)]
pub(crate) struct Plan {
    pub views: Vec<ViewPlan>,
    /// `None` if Kafka could not be asked.
    pub topics_to_create: Option<Vec<String>>,
    #[serde(flatten)]
    pub total: Price,
    pub usd_per_tib: f64,
    /// `None` if no view has a schedule.
    pub day: Option<Day>,
    pub notes: Vec<String>,
}

#[derive(Default, Serialize)]
pub(crate) struct ViewPlan {
    pub view: String,
    pub topic: String,
    pub status: Status,
    pub creates_topic: bool,
    /// The changes topic, if a run would create it. It is listed in the plan's `topics_to_create`.
    #[serde(skip)]
    new_changes_topic: Option<String>,
    pub registers: Vec<String>,
    pub watermark: Option<String>,
    /// The lowest cursor of the window.
    pub pull_from: Option<String>,
    /// Why every row is read, if it is.
    pub full_pull: Option<&'static str>,
    pub queries: Vec<PlannedQuery>,
    #[serde(flatten)]
    pub total: Price,
    /// `None` if the view could not be planned.
    pub day: Option<ViewDay>,
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct PlannedQuery {
    pub purpose: &'static str,
    pub sql: String,
    #[serde(flatten)]
    pub forecast: Forecast,
}

pub(crate) fn plan(
    services: &Services<'_>,
    views: &[&View],
    options: &Options,
    diff: bool,
    progress: &dyn Progress,
) -> Result<Plan> {
    let bigquery = services.bigquery()?;
    let ready_when =
        questions(services.config, views).into_iter().map(|sql| bigquery.forecast(sql)).collect::<Result<Vec<_>>>()?;
    let probed = Probed::new(services, views, progress)?;
    let mut notes = unreachable_services(&probed);
    if diff && let Err(error) = require_all_ready(services, views) {
        if error.kind() != ErrorKind::NotReady {
            return Err(error);
        }
        notes.push("`ready_when` is not true: a run would not start now, and these counts may mislead".to_owned());
    }
    let mut new_groups_topic = None;
    if let Ok(kafka) = probed.kafka
        && let Some(group) = services.config.groups_of(views).first()
    {
        match kafka.describe_groups(&group.topic) {
            Ok(Some(warnings)) => notes.extend(warnings),
            Ok(None) => new_groups_topic = Some(group.topic.name.clone()),
            Err(error) => notes.push(format!("planned without the groups topic: {}", error.fact())),
        }
    }
    let days = DayEstimator::new(services.config, bigquery, views);
    let views = concurrently(views, |view| {
        let mut plan = ViewPlan { view: view.name.clone(), topic: view.topic.name.clone(), ..ViewPlan::default() };
        if let Err(error) = plan.fill(&probed, &days, view, options, diff) {
            plan.status = Status::Failed;
            plan.error = Some(error.to_string());
        }
        plan
    });
    if services.stop.is_cancelled() {
        return Err(Error::interrupted());
    }
    let total: Price = views.iter().map(|view| view.total.forecast).chain(ready_when).collect();
    notes.extend(over_budget(services, total.forecast).map(|error| error.to_string()));
    let topics_to_create = probed.kafka.as_ref().ok().map(|kafka| {
        let new_views = views.iter().filter(|view| view.creates_topic);
        let mut topics: Vec<_> = new_views.map(|view| view.topic.clone()).collect();
        topics.extend(views.iter().filter_map(|view| view.new_changes_topic.clone()));
        if probed.runs_topic.is_none() {
            topics.push(kafka.runs_topic().name);
        }
        topics.extend(new_groups_topic);
        topics
    });
    let day = days.total(views.iter().map(|view| view.day.as_ref()))?;
    Ok(Plan { views, topics_to_create, total, usd_per_tib: USD_PER_TIB, day, notes })
}

/// Notes on the services that the plan had to do without.
fn unreachable_services(probed: &Probed<'_>) -> Vec<String> {
    match (&probed.kafka, &probed.registry) {
        (Err(error), _) => vec![format!("planned with BigQuery alone, each view as a first load: {}", error.fact())],
        (_, Some(Err(error))) => vec![format!("planned without the schema registry: {}", error.fact())],
        _ => Vec::new(),
    }
}

impl ViewPlan {
    fn fill(
        &mut self,
        probed: &Probed<'_>,
        days: &DayEstimator<'_>,
        view: &View,
        options: &Options,
        diff: bool,
    ) -> Result<()> {
        let bigquery = probed.services.bigquery()?;
        let description = probed.services.source(view)?.describe(view)?;
        let resolved = ResolvedView::new(view, description.clone())?;
        let mut dry_run = probed.dry_run(view)?;
        self.creates_topic = probed.kafka.is_ok() && dry_run.topic.real.is_none();
        if let Ok(kafka) = probed.kafka
            && let Some(changes) = &view.changes
            && !kafka.has_topic(changes)?
        {
            self.new_changes_topic = Some(changes.name.clone());
        }

        dry_run.topic.reads_records = false;
        let preview = dry_run.preview(&description, options)?;
        self.registers = dry_run.new_subjects.take();
        self.watermark = preview.window.watermark.map(|watermark| resolved.cursor_kind.format(watermark));
        self.pull_from = preview.window.from.map(|from| resolved.cursor_kind.format(from));
        self.full_pull = full_pull_reason(&preview);
        self.notes = rebuild_note(&preview).into_iter().chain(pruning_note(&resolved)).collect();
        self.queries = queries(bigquery, &preview.resolved, &preview)?;
        self.total = self.queries.iter().map(|query| query.forecast).collect();
        // `--from` moves the window of one run, and not that of an ordinary day.
        let ordinary =
            if options.from.is_some() { dry_run.preview(&description, &Options::default())? } else { preview };
        self.day = Some(days.view(&ordinary.resolved, ordinary.window.unsettled_from)?);

        if diff {
            dry_run.topic.reads_records = true;
            let report = dry_run.run(options)?;
            self.status = report.status;
            self.error = report.error.clone();
            self.diff = Some(report);
        }
        Ok(())
    }
}

/// The run's queries as they are if the census finds no late or returning row.
pub(super) fn queries(bigquery: &BigQuery, resolved: &ResolvedView, preview: &Preview) -> Result<Vec<PlannedQuery>> {
    let mut planned = Vec::new();
    for query in &preview.queries {
        let sql = sql::query(resolved, query);
        planned.push(PlannedQuery { purpose: query.purpose(), forecast: bigquery.forecast(&sql)?, sql });
    }
    Ok(planned)
}

pub(super) fn over_budget(services: &Services<'_>, total: Forecast) -> Option<Error> {
    let budget = services.config.bigquery.max_bytes_per_run.filter(|budget| total.bytes_billable > *budget)?;
    let needed = ByteSize(total.bytes_billable);
    let budget = ByteSize(budget);
    Some(
        Error::refused(format!("the next run would bill about {needed}, over the {budget} of `max_bytes_per_run`"))
            .remedy("raise it, publish fewer columns, or load a few views at a time"),
    )
}

pub(super) fn rebuild_note(preview: &Preview) -> Option<String> {
    let reason = preview.rebuilt.as_ref()?;
    let unchanged_rows =
        if preview.resends { "unchanged rows may be sent again, as `r`" } else { "it resends nothing" };
    Some(format!("{reason}, so the next run reads the whole topic and the whole view; {unchanged_rows}"))
}

fn full_pull_reason(preview: &Preview) -> Option<&'static str> {
    Some(match preview.window.full_pull? {
        FullPull::NoCursor => "the view has no cursor",
        _ if preview.rebuilt.is_some() => "the state is rebuilt",
        FullPull::NoWatermark => "there is no watermark yet",
        FullPull::Resend => "--resend",
        FullPull::Requested => "--full",
        FullPull::ConfigChanged => "columns or settings have changed",
        FullPull::Due => "full_pull_every is due",
    })
}

fn pruning_note(resolved: &ResolvedView) -> Option<String> {
    let cursor = resolved.cursor_column()?;
    sql::scans_every_version(resolved).then(|| {
        format!(
            "`latest_by` defeats pruning: it does not start with the cursor, {}, so every pull scans all versions of all keys",
            crate::model::printable(&cursor.name)
        )
    })
}
