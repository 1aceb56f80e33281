//! Everything that a history shares between its runs: the services, the hosts' disks, the clock and the random
//! numbers.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use tempfile::TempDir;

use super::judge::Judge;
use super::log::{Log, Stored};
use super::registry::Schemas;
use super::table::{Family, RETAINED_DAYS, Table};
use crate::model::{Cursor, CursorKind, KeyFormat, OnBadRow, TableName, TopicSpec, ValueFormat, View, partition_of};
use crate::state::{Checkpoint, Layering, Mirror, Store};

/// How often each kind of event has happened.
pub(super) type Tally = BTreeMap<&'static str, u64>;

pub(super) const HOSTS: usize = 2;
/// The disk after the hosts' own, which holds a backup.
pub(super) const BACKUP: usize = HOSTS;

pub(super) const CENSUS_EVERY: Duration = Duration::from_secs(2 * 86_400);
/// With these sizes, a few dozen keys fill many blocks and deltas.
pub(super) const LAYERING: Layering = Layering { block_bytes: 100, max_deltas: 2, base_ratio: 1 };

pub(super) struct World {
    seed: u64,
    pub partitions: usize,
    /// How far each host's clock is ahead.
    pub clock_skews: Cell<[Duration; HOSTS]>,
    pub rng: RefCell<Rng>,
    pub view: RefCell<View>,
    pub table: RefCell<Table>,
    pub log: RefCell<Log>,
    pub registry: Schemas,
    pub judge: RefCell<Judge>,
    pub tally: RefCell<Tally>,
    /// Counts changes to the source and the topic that no run made.
    pub disturbances: Cell<u64>,
    pub has_damaged_state: Cell<bool>,
    /// The next run crashes once it has handled this many entries of a new mirror.
    pub crash_in_merge_after: Cell<Option<usize>>,
    clock: Cell<Timestamp>,
    disks: TempDir,
    story: RefCell<Vec<String>>,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let family = rng.choice([Family::Entity, Family::Association, Family::History, Family::Staging]).unwrap();
        let partitions = rng.usize(1..4);
        let mut log = Log::default();
        log.recreate(partitions);
        log.writes_begin_markers = rng.u8(..4) == 0;
        let mut clock_skews = [Duration::ZERO; HOSTS];
        if rng.bool() {
            clock_skews[rng.usize(..HOSTS)] = Duration::from_secs(600);
        }
        let today = 20_454;
        let world = Self {
            seed,
            partitions,
            clock_skews: clock_skews.into(),
            view: view(family, &mut rng).into(),
            table: Table::new(family, &mut rng, today).into(),
            rng: rng.into(),
            log: log.into(),
            registry: Schemas::default(),
            judge: RefCell::default(),
            tally: RefCell::default(),
            disturbances: Cell::new(0),
            has_damaged_state: false.into(),
            crash_in_merge_after: None.into(),
            clock: Timestamp::from_second(today * 86_400).unwrap().into(),
            disks: TempDir::new().unwrap(),
            story: RefCell::new(vec![format!("{family:?}")]),
        };
        for disk in 0..=BACKUP {
            fs::create_dir(world.disk(disk)).unwrap();
        }
        world
    }

    pub(super) fn one_in(&self, times: u32) -> bool {
        self.rng.borrow_mut().u32(..times) == 0
    }

    pub(super) fn below(&self, limit: usize) -> usize {
        self.rng.borrow_mut().usize(..limit)
    }

    pub(super) fn choose<T>(&self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let items = Vec::from_iter(items);
        self.rng.borrow_mut().choice(items)
    }

    /// Adds a line to the story that a failure prints.
    pub(super) fn tell(&self, event: impl Into<String>) {
        self.story.borrow_mut().push(event.into());
    }

    pub(super) fn count(&self, what: &'static str, times: u64) {
        if times > 0 {
            *self.tally.borrow_mut().entry(what).or_default() += times;
        }
    }

    pub(super) fn now(&self) -> Timestamp {
        self.clock.set(self.clock.get() + Duration::from_millis(1));
        self.clock.get()
    }

    pub(super) fn wait(&self, time: Duration) {
        self.clock.set(self.clock.get() + time);
        self.table.borrow_mut().age(self.today());
    }

    pub(super) fn today(&self) -> Cursor {
        CursorKind::Date.at(self.clock.get()).unwrap()
    }

    pub(super) fn change_source(&self) {
        let change = self.table.borrow_mut().change(&mut self.rng.borrow_mut(), self.today());
        self.disturb(format!("source: {change}"));
    }

    /// Only a full pull or `verify` can find such a change.
    pub(super) fn change_source_silently(&self) {
        self.disturb("rows change with no new date");
        self.table.borrow_mut().change_silently(&mut self.rng.borrow_mut(), &self.view.borrow());
    }

    pub(super) fn compact(&self) {
        self.tell("the cleaner runs");
        self.count("tombstones expired", self.log.borrow_mut().compact(self.now()));
    }

    /// Another producer overwrites or tombstones one of the topic's keys.
    pub(super) fn write_foreign_record(&self) {
        let Some(key) = self.choose(self.log.borrow().fold().into_keys()) else { return };
        let value = self.one_in(2).then(|| b"{}".to_vec());
        self.disturb(format!("a foreign record for {}: {value:?}", key.escape_ascii()));
        self.judge.borrow_mut().note_meddling(&key);
        let partition = partition_of(&key, self.partitions);
        self.log.borrow_mut().append_foreign(Stored {
            partition,
            offset: 0,
            key,
            value,
            headers: None,
            cleaned_at: None,
        });
    }

    pub(super) fn recreate_topic(&self) {
        self.disturb("the topic is recreated");
        self.log.borrow_mut().recreate(self.partitions);
        self.judge.take();
    }

    pub(super) fn disturb(&self, event: impl Into<String>) {
        self.disturbances.set(self.disturbances.get() + 1);
        self.tell(event);
    }

    pub(super) fn disk(&self, host: usize) -> PathBuf {
        self.disks.path().join(host.to_string())
    }

    pub(super) fn store(&self, host: usize) -> Store {
        Store::scratch(&self.disk(host)).with_layering(LAYERING)
    }

    pub(super) fn mirror(&self, host: usize) -> Option<(Checkpoint, Mirror)> {
        let store = self.store(host);
        let checkpoint = store.load().unwrap().checkpoint()?.clone();
        let mirror = store.mirror(&checkpoint)?;
        Some((checkpoint, mirror))
    }

    pub(super) fn wipe(&self, disk: usize) {
        for file in self.files(disk) {
            fs::remove_file(file).unwrap();
        }
    }

    pub(super) fn files(&self, host: usize) -> Vec<PathBuf> {
        let mut files: Vec<_> = fs::read_dir(self.disk(host)).unwrap().map(|file| file.unwrap().path()).collect();
        files.sort();
        files
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}\nVIEWTIDE_SIM_SEED={} VIEWTIDE_SIM_HISTORIES=1", self.story.get_mut().join("\n"), self.seed);
        }
    }
}

fn view(family: Family, rng: &mut Rng) -> View {
    let key: &[_] = match family {
        Family::Entity | Family::Staging => &["id"],
        Family::Association => &["id", "part"],
        Family::History => &["id", View::DEFAULT_CURSOR],
    };
    let source = TableName { project: "p".into(), dataset: "d".into(), table: "v".into() };
    let mut view = View::new("v", source, "d.v", key.iter().map(|&name| name.to_owned()).collect());
    view.exclude_columns = vec!["version".into()];
    view.deletes = family != Family::History;
    view.on_bad_row = OnBadRow::Skip;
    if family == Family::Staging {
        view.latest_by = vec!["version".into()];
    }
    match (family, rng.u8(..6)) {
        (Family::History, 0..2) => view.retain = Some(Duration::from_secs(RETAINED_DAYS as u64 * 86_400)),
        (Family::History, _) => {}
        (_, 0) => {
            view.cursor = None;
            view.exclude_columns.push(View::DEFAULT_CURSOR.into());
        }
        (_, 1) => view.delete_when = Some("op = 'D'".into()),
        _ => {}
    }
    if rng.bool() {
        view.key_format = KeyFormat::String;
        view.value_format = ValueFormat::Json;
    }
    view.changes = rng.bool().then(|| changes_topic(&view));
    view.census_every = (rng.u8(..3) == 0).then_some(CENSUS_EVERY);
    view.max_update_percent = (rng.u8(..4) == 0).then_some(30.0);
    view
}

pub(super) fn changes_topic(view: &View) -> TopicSpec {
    TopicSpec { name: "d.v.changes".into(), ..view.topic.clone() }
}
