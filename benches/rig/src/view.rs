//! The synthetic view, day by day, and the records that each day should put on a topic.
//!
//! A row that has not been edited is dated in the year before day 0.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Date32Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use ring::hmac;

use crate::columns::{Generator, details, write_avro};
use crate::topic::Tally;

pub(crate) const KEY: &str = "id";
pub(crate) const CURSOR: &str = "_changed_at";
/// 2025-01-01.
const DAY_ZERO: i32 = 20_089;
/// Keys are all distinct, but the other columns repeat after so many batches, far beyond any compressor's reach.
const DISTINCT_BATCHES: usize = 50;
/// The columns that the `hashed` scenario lists in `hash_columns`.
const HASHED: [&str; 2] = ["host", "address"];

#[derive(clap::Args)]
pub(crate) struct Shape {
    pub rows: usize,
    /// Rows of 100 KB.
    #[arg(long)]
    wide: bool,
    /// Rows of only a key, a number and a date.
    #[arg(long, conflicts_with = "wide")]
    narrow: bool,
    /// Expect the records to have `host` and `address` hashed under this key.
    #[arg(long)]
    hash_key: Option<String>,
    /// Each day edits the same share of the rows, and deletes another 0.1%.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=90))]
    edited_percent: u8,
    /// Each day instead edits so many rows that were never edited before, from all over the view, and deletes none.
    #[arg(long, conflicts_with = "edited_percent")]
    scattered_edits: Option<std::num::NonZeroUsize>,
}

pub(crate) struct View {
    shape: Shape,
    pub batch_rows: usize,
    pub schema: SchemaRef,
    keys: Vec<ArrayRef>,
    details: Vec<Details>,
    /// The last two columns, which batches with the same history share.
    versions: HashMap<History, [ArrayRef; 2]>,
}

/// The columns between the key and the last two.
struct Details {
    columns: Vec<ArrayRef>,
    avro: Vec<Vec<u8>>,
}

/// What has happened to the rows of one batch.
#[derive(PartialEq, Eq, Hash)]
struct History {
    rows: usize,
    edits: Vec<Edit>,
    stamp: Option<usize>,
}

/// The latest edit of a row. Rows are counted from the start of their batch.
#[derive(PartialEq, Eq, Hash)]
struct Edit {
    row: usize,
    day: usize,
}

impl View {
    pub(crate) fn new(shape: Shape) -> Self {
        let batch_rows = if shape.wide { 100 } else { 2000 };
        let description_bytes = if shape.wide { 100_000 } else { 160 };
        let kinds = if shape.narrow { Vec::new() } else { details(description_bytes).to_vec() };

        let mut generator = Generator::new();
        let sizes = (0..shape.rows).step_by(batch_rows).map(|start| batch_rows.min(shape.rows - start));
        let keys: Vec<_> = sizes.map(|size| generator.keys(size)).collect();
        let mut all_details = Vec::new();
        for _ in 0..keys.len().min(DISTINCT_BATCHES) {
            let mut details = Details { columns: Vec::new(), avro: vec![Vec::new(); batch_rows] };
            for &(name, kind, nulls) in &kinds {
                let column = generator.column(kind, nulls, batch_rows);
                let published = match &shape.hash_key {
                    Some(key) if HASHED.contains(&name) => hashed(&column, key),
                    _ => column.clone(),
                };
                for (row, out) in details.avro.iter_mut().enumerate() {
                    write_avro(&published, row, out);
                }
                details.columns.push(column);
            }
            all_details.push(details);
        }

        let mut fields = vec![Field::new(KEY, DataType::Utf8, true)];
        for ((name, ..), column) in kinds.iter().zip(&all_details[0].columns) {
            fields.push(Field::new(*name, column.data_type().clone(), true));
        }
        fields.push(Field::new("revision", DataType::Int64, true));
        fields.push(Field::new(CURSOR, DataType::Date32, true));
        let schema = Arc::new(Schema::new(fields));
        Self { shape, batch_rows, schema, keys, details: all_details, versions: HashMap::new() }
    }

    /// The rows on this day. A `stamp` is the day that every row is dated with.
    pub(crate) fn batches(&mut self, day: usize, stamp: Option<usize>) -> Vec<RecordBatch> {
        let mut batches = Vec::new();
        for batch in 0..self.keys.len() {
            let rows = self.keys[batch].len();
            let mut columns = vec![self.keys[batch].clone()];
            columns.extend(self.details_of(batch).columns.iter().map(|column| column.slice(0, rows)));
            columns.extend(self.versions_of(batch, day, stamp));
            let whole = RecordBatch::try_new(self.schema.clone(), columns).expect("the columns are of one length");
            let deleted = self.deleted(day).min(rows);
            batches.push(whole.slice(deleted, rows - deleted));
        }
        batches
    }

    /// What a run must send on this day, if one ran the day before.
    pub(crate) fn changes(&mut self, day: usize) -> Tally {
        let mut tally = Tally::default();
        self.for_each_change(day, |key, avro| tally.add(key, avro));
        tally
    }

    /// Visits the key and the Avro value of each record of this day. On day 0, that is every row.
    pub(crate) fn for_each_change(&mut self, day: usize, mut visit: impl FnMut(&[u8], Option<&[u8]>)) {
        let deleted = self.deleted(day);
        let mut value = Vec::new();
        for batch in 0..self.keys.len() {
            let versions = self.versions_of(batch, day, None);
            let keys = &self.keys[batch];
            let key = |row| keys.as_string::<i32>().value(row).as_bytes();
            for row in self.deleted(day.saturating_sub(1))..deleted.min(keys.len()) {
                visit(key(row), None);
            }
            let changed: Vec<_> = if day == 0 {
                (0..keys.len()).collect()
            } else {
                let of_today = self.edits(batch, day).into_iter().filter(|edit| edit.day == day);
                of_today.map(|edit| edit.row).filter(|&row| row >= deleted).collect()
            };
            for row in changed {
                value.clear();
                write_avro(keys, row, &mut value);
                value.extend(&self.details_of(batch).avro[row]);
                for column in &versions {
                    write_avro(column, row, &mut value);
                }
                visit(key(row), Some(&value));
            }
        }
    }

    fn details_of(&self, batch: usize) -> &Details {
        &self.details[batch % self.details.len()]
    }

    fn versions_of(&mut self, batch: usize, day: usize, stamp: Option<usize>) -> [ArrayRef; 2] {
        let history = History { rows: self.keys[batch].len(), edits: self.edits(batch, day), stamp };
        self.versions.entry(history).or_insert_with_key(History::revisions_and_dates).clone()
    }

    /// The rows of a batch that have been edited up to this day. Day 0 has edits too, which set the first watermark.
    fn edits(&self, batch: usize, day: usize) -> Vec<Edit> {
        let rows = self.keys[batch].len();
        let Some(edits_per_day) = self.shape.scattered_edits else {
            let first_edited = 100 - usize::from(self.shape.edited_percent);
            return (0..rows).filter(|row| row % 100 >= first_edited).map(|row| Edit { row, day }).collect();
        };
        // The view is cut into one stretch for each edit of a day, and day N edits row N of every stretch.
        let stretch_rows = self.shape.rows / edits_per_day;
        assert!(day < stretch_rows, "every row has been edited before day {day}");
        let in_batch = batch * self.batch_rows..batch * self.batch_rows + rows;
        let mut edits = Vec::new();
        for stretch in in_batch.start / stretch_rows..in_batch.end.div_ceil(stretch_rows).min(edits_per_day.get()) {
            for day in 0..=day {
                let row = stretch * stretch_rows + day;
                if in_batch.contains(&row) {
                    edits.push(Edit { row: row - in_batch.start, day });
                }
            }
        }
        edits
    }

    /// So many rows are gone from the start of each batch.
    fn deleted(&self, day: usize) -> usize {
        if self.shape.scattered_edits.is_some() { 0 } else { day * self.batch_rows / 1000 }
    }
}

impl History {
    fn revisions_and_dates(&self) -> [ArrayRef; 2] {
        let mut revisions = vec![0; self.rows];
        let mut dates: Vec<_> = (0..self.rows).map(|row| DAY_ZERO - 1 - (row * 7919 % 365) as i32).collect();
        for edit in &self.edits {
            revisions[edit.row] = edit.day as i64;
            dates[edit.row] = DAY_ZERO + edit.day as i32;
        }
        if let Some(stamp) = self.stamp {
            dates.fill(DAY_ZERO + stamp as i32);
        }
        [Arc::new(Int64Array::from(revisions)), Arc::new(Date32Array::from(dates))]
    }
}

fn hashed(column: &ArrayRef, key: &str) -> ArrayRef {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
    let hex_digest = |text: &str| -> String {
        hmac::sign(&key, text.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    };
    Arc::new(column.as_string::<i32>().iter().map(|text| text.map(hex_digest)).collect::<StringArray>())
}
