//! One run's connection to the simulated source, topic and host, with the faults that it meets on the way.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use jiff::Timestamp;

use super::evidence::Evidence;
use super::log::{Headers, RETENTION, Stored};
use super::result::{Failure, KeptResult};
use super::table::{Key, batch, is_selected};
use super::world::World;
use crate::model::{
    Acked, Committed, Description, Error, Identity, Job, LedgerEntry, Op, Options, Outgoing, OutgoingChange, Query,
    QueryResult, Record, ResolvedView, Result, Source, Topic, TopicInfo, View,
};
use crate::sync::{self, Context, Host, Stage, Step, Tuning};

const MAX_RECORD_BYTES: usize = 500;
const MAX_CHANGE_BYTES: usize = 2 * MAX_RECORD_BYTES;

pub(super) struct Attempt<'a> {
    world: &'a World,
    host: usize,
    pub view: View,
    options: Options,
    /// Only an unlucky run meets faults.
    is_unlucky: bool,
    /// Makes a whole run on another host than the given one, while this run is paused.
    pub run_rival: fn(&World, usize),
    met_fault: Cell<bool>,
    is_source_ready: Cell<bool>,
    /// The live keys when this run fenced, and how many of them it has deleted with no approval.
    live_keys_at_fence: Cell<usize>,
    unapproved_deletes: Cell<usize>,
    records: Cell<usize>,
    updates: Cell<usize>,
    /// The host's files at the moment of a crash. A run that only fails would clear its unfinished files away.
    files_at_crash: RefCell<Vec<(PathBuf, Vec<u8>)>>,
    is_announced: Cell<bool>,
    keys_read: RefCell<BTreeSet<Key>>,
    keys_read_as_deleted: RefCell<BTreeSet<Key>>,
    reads_of_last_result: RefCell<Rc<Cell<usize>>>,
    disturbances_at_start: u64,
    /// The producer epoch and the topic id that the fence gave this run.
    epoch: Cell<u64>,
    topic_id: Cell<u64>,
    has_open_transaction: Cell<bool>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(world: &'a World, host: usize, options: Options, is_unlucky: bool) -> Self {
        Self {
            world,
            host,
            view: world.view.borrow().clone(),
            options,
            is_unlucky,
            run_rival: |_, _| {},
            met_fault: false.into(),
            is_source_ready: true.into(),
            live_keys_at_fence: 0.into(),
            unapproved_deletes: 0.into(),
            records: 0.into(),
            updates: 0.into(),
            files_at_crash: RefCell::default(),
            is_announced: false.into(),
            keys_read: RefCell::default(),
            keys_read_as_deleted: RefCell::default(),
            reads_of_last_result: RefCell::default(),
            disturbances_at_start: world.disturbances.get(),
            epoch: 0.into(),
            topic_id: 0.into(),
            has_open_transaction: false.into(),
        }
    }

    pub(super) fn run(&self) -> LedgerEntry {
        let Self { world, host, view, options, .. } = self;
        world.tell(format!("host {host} runs with {options:?}"));
        let commit_after_records = if world.one_in(2) { 1 + world.below(8) as u64 } else { u64::MAX };
        let small_result_bytes = if world.one_in(2) { 0 } else { u64::MAX };
        let cx = Context {
            run: "run",
            view,
            options,
            tuning: Tuning { commit_after_records, small_result_bytes, ..Tuning::default() },
            source: self,
            registry: Some(&world.registry),
            store: &world.store(*host),
            host: self,
        };
        let mut topic = self;
        let entry = sync::run(&cx, &mut topic);
        world.crash_in_merge_after.set(None);
        world.count("results read twice", (self.reads_of_last_result.borrow().get() > 1).into());
        for (file, bytes) in self.files_at_crash.take() {
            fs::write(file, bytes).unwrap();
        }
        world.tell(format!("host {host} ends: {:?}", entry.report));
        entry
    }

    pub(super) fn with_evidence<T>(&self, judge: impl FnOnce(&Evidence<'_>) -> T) -> T {
        judge(&Evidence {
            view: &self.view,
            options: &self.options,
            table: &self.world.table.borrow(),
            log: &self.world.log.borrow(),
            registry: &self.world.registry,
            keys_read: &self.keys_read.borrow(),
            keys_read_as_deleted: &self.keys_read_as_deleted.borrow(),
            today: self.world.today(),
            now: self.world.now(),
            is_source_ready: self.is_source_ready.get(),
            live_keys_at_fence: self.live_keys_at_fence.get(),
            unapproved_deletes: &self.unapproved_deletes,
            records: &self.records,
            updates: &self.updates,
            has_damaged_state: self.world.has_damaged_state.get(),
            met_fault: self.met_fault.get(),
            was_disturbed: self.disturbances_at_start != self.world.disturbances.get(),
            is_announced: self.is_announced.get(),
        })
    }

    pub(super) fn topic_info(&self) -> TopicInfo {
        TopicInfo {
            identity: self.current_identity(),
            partitions: self.world.partitions,
            tombstone_retention: RETENTION,
            max_record_bytes: MAX_RECORD_BYTES,
            max_change_bytes: self.view.changes.is_some().then_some(MAX_CHANGE_BYTES),
            warnings: Vec::new(),
        }
    }

    fn current_identity(&self) -> Identity {
        Identity { cluster_id: None, topic_id: Some(self.world.log.borrow().topic_id.to_string()) }
    }

    /// True once in so many times, and never for a lucky run.
    fn fails_once_in(&self, times: u32) -> bool {
        self.is_unlucky && self.world.one_in(times)
    }

    /// Notes a fault, and returns an error for the caller to fail with if it is that kind of fault.
    fn fault(&self, what: impl Into<String>) -> Error {
        self.met_fault.set(true);
        self.world.tell(what);
        Error::unavailable("simulated")
    }

    fn crash(&self, step: Step) -> Error {
        self.world.count("crashes", 1);
        if step == Step::WritingMirror {
            let files = self.world.files(self.host).into_iter();
            self.files_at_crash.replace(files.map(|file| (file.clone(), fs::read(file).unwrap())).collect());
        }
        self.fault(format!("crash at {step:?}"))
    }

    fn is_on_the_current_topic(&self) -> bool {
        self.topic_id.get() == self.world.log.borrow().topic_id
    }

    fn is_fenced(&self) -> bool {
        self.world.log.borrow().epoch != self.epoch.get()
    }

    fn judge_and_commit(&self) -> Vec<Acked> {
        self.with_evidence(|run| {
            self.world.judge.borrow_mut().check_transaction(run);
            self.world.count("change records", run.log.open_changes().len() as u64);
            for record in run.log.open_records() {
                let is_tombstone = record.headers.as_ref().is_some_and(|headers| headers.op == Op::Delete);
                self.world.count(if is_tombstone { "tombstones" } else { "upserts" }, 1);
            }
        });
        self.world.log.borrow_mut().commit()
    }
}

impl Host for Attempt<'_> {
    fn now(&self) -> Timestamp {
        self.world.now() + self.world.clock_skews.get()[self.host]
    }

    fn require_ready(&self) -> Result<()> {
        if self.is_source_ready.get() {
            return Ok(());
        }
        self.world.count("runs stopped by a source that is no longer ready", 1);
        Err(self.fault("the source is not ready"))
    }

    fn reached(&self, step: Step) -> Result<()> {
        if step == Step::Saved && self.is_on_the_current_topic() {
            self.world.judge.borrow_mut().first_load_may_be_done = true;
        }
        if step == Step::Committed {
            assert!(self.is_on_the_current_topic(), "a commit to a lost topic was believed");
        }
        if step == Step::WritingMirror
            && let Some(entries) = self.world.crash_in_merge_after.get()
        {
            self.world.crash_in_merge_after.set(entries.checked_sub(1));
            if entries == 0 {
                return Err(self.crash(step));
            }
        }
        // Two steps are reached once for every key.
        let rarity = match step {
            Step::Sent => 5,
            Step::WritingMirror => 30,
            _ => 1,
        };
        if self.fails_once_in(30 * rarity) {
            self.world.write_foreign_record();
        }
        if self.fails_once_in(150 * rarity) {
            self.fault(format!("at {step:?}:"));
            self.world.recreate_topic();
        }
        if self.fails_once_in(50 * rarity) {
            self.fault(format!("paused at {step:?}"));
            self.world.change_source();
            (self.run_rival)(self.world, self.host);
        }
        if self.fails_once_in(12 * rarity) {
            return Err(self.crash(step));
        }
        Ok(())
    }

    fn progress(&self, _: Stage, _: u64, _: Option<u64>) -> Result<()> {
        if self.fails_once_in(10) {
            self.world.wait(Tuning::default().commit_after);
        }
        Ok(())
    }
}

impl Source for Attempt<'_> {
    fn describe(&self, _: &View) -> Result<Description> {
        Ok(Description { columns: self.world.table.borrow().columns(), partition: None })
    }

    fn start(&self, resolved: &ResolvedView, query: &Query) -> Result<Box<dyn QueryResult>> {
        if self.fails_once_in(3) {
            self.world.count("changes between census and pull", matches!(query, Query::Pull(_)).into());
            self.world.change_source();
        }
        let mut rows = self.world.table.borrow().source_rows(&self.view);
        if self.fails_once_in(4) && self.view.deletes {
            self.world.disturb("some rows are away for the length of one query");
            rows.retain(|_| !self.world.one_in(3));
        }
        if self.fails_once_in(25) && self.view.deletes {
            self.world
                .disturb("the source starts to rebuild the view, which lacks a few rows until this run has ended");
            self.is_source_ready.set(false);
        }
        if !self.is_source_ready.get() {
            rows.retain(|row| row.key.0.as_ref().is_none_or(|id| !id.ends_with('7')));
        }
        if let Query::Census(selection) | Query::Pull(selection) = query {
            rows.retain(|row| is_selected(row, selection));
            for row in &rows {
                let keys = if row.is_deleted { &self.keys_read_as_deleted } else { &self.keys_read };
                keys.borrow_mut().insert(row.key.clone());
            }
        }
        self.world.rng.borrow_mut().shuffle(&mut rows);

        let result = batch(&rows, resolved, query);
        let batch_rows = 8 + self.world.below(30);
        let mut failure = None;
        if self.fails_once_in(20) {
            let answers = 2 * result.num_rows().div_ceil(batch_rows);
            let error = self.fault("a read breaks off");
            failure = Some(Failure {
                reads_before: self.world.below(2),
                answers_before: self.world.below(answers + 1),
                error,
            });
        }
        let reads = Rc::new(Cell::new(0));
        self.reads_of_last_result.replace(reads.clone());
        Ok(Box::new(KeptResult {
            rows: result,
            key_positions: query.key_positions(resolved),
            batch_rows,
            failure,
            reads,
        }))
    }

    fn jobs(&self) -> Vec<Job> {
        Vec::new()
    }
}

impl Topic for &Attempt<'_> {
    fn fence(&mut self) -> Result<TopicInfo> {
        self.epoch.set(self.world.log.borrow_mut().fence());
        self.topic_id.set(self.world.log.borrow().topic_id);
        self.live_keys_at_fence.set(self.world.log.borrow().fold().len());
        Ok(self.topic_info())
    }

    fn identity(&self) -> Result<Identity> {
        Ok(self.current_identity())
    }

    fn bounds(&self) -> Result<Vec<Range<i64>>> {
        Ok(self.world.log.borrow().bounds())
    }

    fn read(&self, offsets: &[Range<i64>], visit: &mut dyn FnMut(&Record<'_>) -> Result<()>) -> Result<()> {
        for (range, log) in offsets.iter().zip(self.bounds()?) {
            if range.start < log.start || range.end > log.end || range.start > range.end {
                return Err(Error::unavailable("offset out of range"));
            }
        }
        let stalls_after = self.fails_once_in(4).then(|| self.world.below(12));
        let mut records_read = 0;
        for (partition, mut unread) in offsets.iter().cloned().enumerate() {
            loop {
                // The log is not kept borrowed, because the cleaner may run in the middle of the read.
                let Some(stored) = self.world.log.borrow().first_in(partition, unread.clone()) else { break };
                unread.start = stored.offset + 1;
                let headers = stored.headers.as_ref();
                let fingerprint = headers.and_then(|headers| headers.fingerprint).map(|fingerprint| fingerprint.text());
                visit(&Record {
                    partition,
                    offset: stored.offset,
                    key: Some(&stored.key),
                    value: stored.value.as_deref(),
                    op: headers.map(|headers| headers.op.as_str().as_bytes()),
                    source: headers.map(|headers| headers.source.as_bytes()),
                    fingerprint: fingerprint.as_ref().map(|text| &text[..]),
                    ..Record::default()
                })?;
                records_read += 1;
                if stalls_after == Some(records_read) {
                    self.fault("the read stalls for as long as tombstones are kept");
                    self.world.compact();
                    self.world.wait(RETENTION);
                    self.world.compact();
                }
            }
        }
        Ok(())
    }

    fn last_run_record(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.world.log.borrow().run_record.clone())
    }

    fn send(&mut self, record: &Outgoing<'_>) -> Result<()> {
        assert!(record.size() <= MAX_RECORD_BYTES, "a record that the topic would refuse");
        self.has_open_transaction.set(true);
        // A record for a topic that has been replaced is acknowledged, and lost.
        if !self.is_fenced() && self.is_on_the_current_topic() {
            let fingerprint = record.upsert.map(|(_, fingerprint)| fingerprint);
            self.world.log.borrow_mut().append(Stored {
                partition: record.partition,
                offset: 0,
                key: record.key.to_vec(),
                value: record.upsert.map(|(value, _)| value.to_vec()),
                headers: Some(Headers { op: record.op, source: record.source.to_owned(), fingerprint }),
                cleaned_at: None,
            });
        }
        Ok(())
    }

    fn send_change(&mut self, record: &OutgoingChange<'_>) -> Result<()> {
        assert!(record.size() <= MAX_CHANGE_BYTES, "a change record that the topic would refuse");
        self.has_open_transaction.set(true);
        if !self.is_fenced() && self.is_on_the_current_topic() {
            self.world.log.borrow_mut().append_change(Stored {
                partition: record.partition,
                offset: 0,
                key: record.key.to_vec(),
                value: Some(record.envelope.to_vec()),
                headers: None,
                cleaned_at: None,
            });
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<Committed> {
        // An empty transaction commits even when its producer is fenced.
        if !self.has_open_transaction.take() {
            return Ok(Committed { data: vec![Acked::default(); self.world.partitions], changes: Vec::new() });
        }
        if self.is_fenced() {
            self.world.count("commits refused to a fenced run", 1);
            return Err(self.fault("fenced"));
        }
        if !self.fails_once_in(10) {
            return Ok(Committed { data: self.judge_and_commit(), changes: Vec::new() });
        }
        self.world.count("commits of unknown outcome", 1);
        if self.world.one_in(2) {
            self.judge_and_commit();
            return Err(self.fault("a commit times out and lands"));
        }
        Err(self.fault("a commit times out and is lost"))
    }

    fn announce(&mut self, run_record: &[u8]) -> Result<()> {
        if self.is_fenced() || self.fails_once_in(15) {
            return Err(self.fault("the run record is lost"));
        }
        self.world.log.borrow_mut().run_record = Some(run_record.to_vec());
        self.is_announced.set(true);
        // A rival may read the run record before this run has ended.
        self.with_evidence(|run| self.world.judge.borrow_mut().end_holds_of_returned_keys(run));
        if self.is_on_the_current_topic() {
            self.world.judge.borrow_mut().first_load_is_done = true;
        }
        Ok(())
    }
}
