//! The steps before the first row is read: describe, fence and recover.

use std::cell::RefCell;

use super::context::{Context, Stage, Step};
use super::holds::{HoldState, approval};
use super::journal::Journal;
use super::keys::KeyScheme;
use super::marks::apply_marks;
use super::recover::{DAMAGED_MIRROR, Recovered, Recovery};
use super::schema_ids::{envelope_schema_id, key_schema_id, value_schema_id};
use super::scope::Scope;
use super::snapshot::TopicSnapshot;
use super::topic_schema::{SchemaHistory, TopicSchema};
use crate::diff::{Approval, DeletePolicy, Policy, Window};
use crate::model::{Error, ResolvedView, Result, RunRecord, Selection, Topic, TopicContract, ValueFormat};
use crate::state::{Checkpoint, Mirror};

/// Everything that is known before the first row is read.
pub(super) struct Prepared {
    /// Its columns are spelled as the topic spells them.
    pub resolved: ResolvedView,
    /// The same view under the last run's settings, if those gave its rows other fingerprints.
    pub under_last_settings: Option<ResolvedView>,
    pub snapshot: TopicSnapshot,
    pub keys: KeyScheme,
    /// `None` for JSON values.
    pub value_schema_id: Option<u32>,
    /// `None` unless the view has change records in Avro.
    pub envelope_schema_id: Option<u32>,
    /// The checkpoint to build on. It already has this run's columns and schema id.
    pub checkpoint: Checkpoint,
    /// It equals the topic at the snapshot's end offsets.
    pub mirror: Mirror,
    /// It holds every delete, until the guard has judged.
    pub policy: Policy,
    pub approval: Approval,
    pub scope: Scope,
}

/// How a run finds out which keys the view has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RunKind {
    /// The pull returns every row in scope, and the topic has none of them yet.
    Load,
    /// The pull returns every row in scope, so a census query would add nothing.
    WholePull,
    /// A census query lists the keys, and the pull returns the window and the stragglers.
    CensusAndPull,
    /// It does not find out: between two censuses, a run sees only the window.
    WindowOnly,
}

impl Prepared {
    pub(super) fn kind(&self) -> RunKind {
        let window = &self.policy.window;
        let pulls_whole_scope = window.from.is_none() || self.keys.window_part.is_some();
        if !window.takes_census {
            RunKind::WindowOnly
        } else if !pulls_whole_scope {
            RunKind::CensusAndPull
        } else if self.mirror.keys_in(|segment| self.scope.contains(segment)) == 0 {
            RunKind::Load
        } else {
            RunKind::WholePull
        }
    }

    /// The rows that the pull fetches, unless a census query adds stragglers.
    pub(super) fn rows_to_pull(&self) -> Selection {
        if self.keys.window_part.is_some() {
            // A windowed run pulls whole dates.
            return self.scope.selection();
        }
        Selection { from: self.policy.window.from, ..Selection::default() }
    }
}

pub(super) fn prepare(cx: &Context<'_>, topic: &mut dyn Topic, journal: &mut Journal<'_>) -> Result<Prepared> {
    journal.begin(Stage::Connect)?;
    let loaded = cx.store.load()?;
    let report = &mut journal.entry.report;
    report.watermark_before = loaded.checkpoint().and_then(Checkpoint::watermark_text);
    report.watermark = report.watermark_before.clone();

    let description = cx.source.describe(cx.view)?;
    let at_source = ResolvedView::new(cx.view, description.clone())?;

    let mut info = topic.fence()?;
    let topic = &*topic;
    report.warnings.append(&mut info.warnings);
    let snapshot = TopicSnapshot::take(topic, info, cx.host)?;
    cx.host.reached(Step::Fenced)?;

    // The run record matters only if the checkpoint does not tell the topic's whole story.
    let checkpoint = snapshot.validate(loaded);
    let finished = checkpoint.as_ref().ok().filter(|checkpoint| checkpoint.first_load_done);
    let is_current = finished.is_some_and(|checkpoint| snapshot.ends_at(checkpoint));
    let run_record = if is_current { None } else { snapshot.run_record(topic)? };
    let history = SchemaHistory::gather(&at_source, checkpoint.as_ref().ok(), run_record, cx.registry)?;
    let mut schema = history.fit(&at_source, &description)?;

    let old_contract =
        run_record.map(|record| &record.recovery.contract).or(finished.map(|finished| &finished.contract));
    let key_schema_id = key_schema_id(&schema.resolved, cx.registry, old_contract, topic, &snapshot)?;
    let keys = KeyScheme::new(&schema.resolved, key_schema_id)?;
    let contract = TopicContract::new(&schema.resolved, key_schema_id, snapshot.info.partitions);
    journal.entry.key_schema_id = key_schema_id;

    journal.begin(Stage::Recover)?;
    let recovery = Recovery {
        cx,
        topic,
        snapshot: &snapshot,
        contract: &contract,
        keys: &keys,
        history: &history,
        json_sample: RefCell::default(),
    };
    let mut recovered = recovery.run(checkpoint, journal)?;
    if cx.view.census_every.is_some() && !is_last_run(&recovered.checkpoint, snapshot.run_record(topic)?) {
        // Another host may hold deletes. A run without a census would overwrite the only record of that.
        recovered.checkpoint.last_census = None;
    }
    let sampled = recovery.json_sample.borrow().columns(&at_source.columns);
    if !sampled.is_empty() {
        schema = history.clone().with_sample(sampled).fit(&at_source, &description)?;
    }
    if !cx.options.resend {
        history.refuse_renamed_hidden_column(&schema)?;
    }
    let Scoped { mut checkpoint, mirror, window, scope } =
        scope_or_rebuild(&recovery, &schema.resolved, recovered, journal)?;
    let hold_state = HoldState { checkpoint: &checkpoint, mirror: &mirror, snapshot: &snapshot, topic };
    let approval = approval(cx.view, cx.options, &hold_state)?;

    let value_schema_id = match cx.registry {
        Some(registry) if cx.view.value_format == ValueFormat::Avro => {
            Some(value_schema_id(&schema, registry, &mut checkpoint.value_schemas, cx.options.resend)?)
        }
        _ => None,
    };
    let envelope_schema_id = envelope_schema_id(&schema, cx.registry)?;
    if checkpoint.first_load_done {
        for warning in history.warnings(&schema) {
            journal.warn(warning);
        }
    }
    let under_last_settings = history.under_last_settings(&schema);
    let TopicSchema { resolved, all_columns, layout } = schema;
    checkpoint.columns = all_columns;
    checkpoint.layout = Some(layout);
    checkpoint.contract = contract;
    journal.entry.value_schema_id = value_schema_id;
    journal.entry.pulled_from = window.from.map(|from| resolved.cursor_kind.format(from));
    cx.host.reached(Step::Recovered)?;

    let policy = Policy {
        window,
        is_first_load: !checkpoint.first_load_done,
        resend: cx.options.resend,
        deletes: DeletePolicy::HOLD_ALL,
    };
    Ok(Prepared {
        resolved,
        under_last_settings,
        snapshot,
        keys,
        value_schema_id,
        envelope_schema_id,
        checkpoint,
        mirror,
        policy,
        approval,
        scope,
    })
}

fn is_last_run(checkpoint: &Checkpoint, newest: Option<&RunRecord>) -> bool {
    newest.is_some_and(|record| checkpoint.was_saved_by(record))
}

/// A recovered state, with the part of it that this run looks at.
struct Scoped {
    checkpoint: Checkpoint,
    mirror: Mirror,
    window: Window,
    scope: Scope,
}

/// Only the segments in scope are checked for damage, so damage can turn up after the recovery and need a second one.
fn scope_or_rebuild(
    recovery: &Recovery<'_>,
    resolved: &ResolvedView,
    recovered: Recovered,
    journal: &mut Journal<'_>,
) -> Result<Scoped> {
    if let Some(scoped) = find_scope(recovery, resolved, &recovered, journal)? {
        return Ok(scoped);
    }
    let rebuilt = recovery.rebuild(Some(recovered.checkpoint), DAMAGED_MIRROR, journal)?;
    find_scope(recovery, resolved, &rebuilt, journal)?.ok_or_else(|| {
        Error::unavailable("the mirror was damaged again right after it was rebuilt")
            .remedy(format!("check the disk that holds {}", recovery.cx.store.dir().display()))
    })
}

/// `None` if a segment of the mirror that the run needs is damaged.
fn find_scope(
    recovery: &Recovery<'_>,
    resolved: &ResolvedView,
    recovered: &Recovered,
    journal: &Journal<'_>,
) -> Result<Option<Scoped>> {
    let cx = recovery.cx;
    let Recovered { checkpoint, mirror } = recovered;
    let Some(mirror) = apply_marks(cx, mirror, recovery.keys)? else { return Ok(None) };

    let window = Window::new(resolved, &checkpoint.last_pull(), cx.options, journal.entry.started_at)?;
    let scope = Scope::find(cx, resolved, &window, &mirror, journal.entry.started_at)?;
    // A run without a census reads few blocks, and checks each as it does.
    if window.takes_census && !mirror.is_intact(|segment| scope.contains(segment)) {
        return Ok(None);
    }
    Ok(Some(Scoped { checkpoint: checkpoint.clone(), mirror, window, scope }))
}
