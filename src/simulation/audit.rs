//! Runs `verify` and `verify --repair`, and checks what they say against what the next run does.

use super::attempt::Attempt;
use super::log::Stored;
use super::operator::{run, settle, thorough};
use super::world::{BACKUP, World};
use crate::encode::KeyCodec;
use crate::model::{KeyFormat, Options, Registry, ResolvedView, Source, Status};
use crate::verify::{self, Comparison, LocalState, MAX_REPAIR_BYTES, VerifyContext};

/// Ordinary changes must show as pending, and the next run must send exactly those.
pub(super) fn verify_pending_changes(world: &World) {
    if !settle_and_verify(world) {
        return;
    }
    world.change_source();
    let findings = compare(world).findings;
    assert_eq!(findings.drifted(), 0, "verify calls a pending change drift");
    let before = world.log.borrow().fold();
    let report = run(world, 0, thorough(Options::default()), false).report;
    let pending = &findings.pending;
    assert_eq!(
        [pending.created, pending.deleted, findings.deletes_held, findings.skipped],
        [report.created, report.deleted, report.deletes_held, report.skipped],
    );
    // The report also counts records that are written again with the same values.
    let changed_rows = Attempt::new(world, 0, Options::default(), false).with_evidence(|run| {
        let after = run.log.fold();
        let has_changed =
            |old: &&Stored| after.get(&old.key).is_some_and(|new| run.tracked_values(new) != run.tracked_values(old));
        before.values().filter(has_changed).count()
    });
    assert_eq!(pending.updated, changed_rows as u64);
    world.count("pending changes verified", report.created + report.updated);
}

/// Damage that no ordinary run can see must be found and mended.
pub(super) fn repair_hidden_drift(world: &World) {
    if !settle_and_verify(world) {
        return;
    }
    // The repair corrects only this host's mirror. Another host would need a repair of its own.
    for disk in 1..=BACKUP {
        world.wipe(disk);
    }
    let damaged_records = damage_the_log(world);
    if world.one_in(2) {
        world.change_source_silently();
    }
    let found = compare(world);
    assert_eq!(found.findings.missing.count + found.findings.extra.count, damaged_records);
    world.count("drifted keys repaired", found.findings.drifted());

    let repair = Options { repair: Some(found.repairs.keys), ..Options::default() };
    assert_ne!(run(world, 0, Options { allow_updates: true, ..repair }, false).report.status, Status::Failed);
    assert_eq!(compare(world).findings.drifted(), 0, "the repair has left drift");
}

/// Brings the topic up to date, and checks that `verify` agrees. Returns false if `verify` cannot be exact, because of a
/// foreign record that a run had to keep, or a damaged segment that no run has needed.
fn settle_and_verify(world: &World) -> bool {
    settle(world, Options::default());
    let comparison = compare(world);
    if comparison.warnings.iter().any(|warning| warning.contains("counts as drift too"))
        || comparison.findings.foreign > 0
    {
        return false;
    }
    assert_eq!(comparison.findings.drifted(), 0, "verify finds drift right after a run");
    true
}

/// Garbles or loses one key's records, or turns a tombstone back into a row, with no change to the offsets. Returns how
/// many keys that has made missing or extra.
fn damage_the_log(world: &World) -> u64 {
    let attempt = Attempt::new(world, 0, Options::default(), false);
    let rows = world.table.borrow().rows(&attempt.view);
    let row_of = |key: &[u8]| {
        let key = attempt.with_evidence(|run| run.key_of(key));
        rows.iter().find(|row| row.key == key)
    };
    let live = world.log.borrow().fold();

    let sendable = live.keys().filter(|key| row_of(key).is_some_and(|row| !row.content.is_large));
    let key = world.choose(sendable.cloned());
    if world.one_in(3) {
        let (Some(key), Some(model)) = (key, live.values().next()) else { return 0 };
        world.disturb(format!("{} gets another key's value", key.escape_ascii()));
        world.log.borrow_mut().overwrite(&key, model);
        world.judge.borrow_mut().note_damage(&key);
        return 0;
    }
    let damaged = if world.one_in(2) {
        key.inspect(|key| world.log.borrow_mut().erase(key))
    } else {
        let deleted = world.log.borrow().tombstoned_keys().into_iter().filter(|key| row_of(key).is_none());
        let key = world.choose(deleted.filter(|_| attempt.view.deletes));
        let Some(model) = live.values().next() else { return 0 };
        key.inspect(|key| world.log.borrow_mut().overwrite(key, model))
    };
    let Some(key) = damaged else { return 0 };
    world.disturb(format!("the log is damaged at {}", key.escape_ascii()));
    world.judge.borrow_mut().note_damage(&key);
    1
}

/// Compares the topic with the view, on the first host.
fn compare(world: &World) -> Comparison {
    let attempt = Attempt::new(world, 0, Options::default(), false);
    let view = &attempt.view;
    let resolved = ResolvedView::new(view, attempt.describe(view).unwrap()).unwrap();
    let key_schema_id = match view.key_format {
        KeyFormat::Avro => {
            world.registry.lookup(&view.topic.key_subject(), &KeyCodec::schema(&resolved.key_columns())).unwrap()
        }
        KeyFormat::String => None,
    };
    let store = world.store(0);
    let checkpoint = store.load().unwrap();
    let mirror = checkpoint.checkpoint().and_then(|checkpoint| store.mirror(checkpoint));
    let cx = VerifyContext {
        run: "run",
        resolved: &resolved,
        source: &attempt,
        topic: &&attempt,
        topic_info: attempt.topic_info(),
        key_schema_id,
        refusal: None,
        host: &attempt,
        workers: 0,
        scratch: store.dir(),
        max_repair_bytes: MAX_REPAIR_BYTES,
    };
    let mut decode = |value: &[u8]| Ok(Ok(world.registry.decode(value)));
    let comparison = verify::compare(&cx, LocalState { checkpoint, mirror }, &mut decode).unwrap();
    world.tell(format!("verify finds {}", serde_json::json!(comparison.findings)));
    comparison
}
