//! The scripted BigQuery server, with the synthetic view behind it.

use std::sync::{Arc, RwLock};

use arrow_array::cast::AsArray;
use arrow_array::types::Date32Type;
use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use jiff::civil::{Date, date};
use serde_json::json;

use crate::Result;
use crate::columns::bigquery_type;
use crate::messages::Messages;
use crate::scripted::{Query, Refusal, Server, Table};
use crate::topic::Tally;
use crate::view::{CURSOR, Shape, View};

/// The keys of a larger view are compressed each time that they are read, rather than held in memory twice.
const KEPT_ROWS: usize = 2_000_000;

/// A line `DAY` moves the view to that day. `DAY STAMP` also gives every row one date, which changes nothing.
pub(crate) fn serve(shape: Shape) -> Result<()> {
    let messages = Messages::new(shape.rows <= KEPT_ROWS);
    let mut view = View::new(shape);
    let batch_rows = view.batch_rows;
    let table = Arc::new(RwLock::new(Table::default()));
    let served = table.clone();
    let server = Server::start(move |query| answer(&served.read().expect("no writer panics"), query, batch_rows));
    server.set(|rules| rules.encoder = Arc::new(move |batch, codec| messages.encode(batch, codec)));
    println!("{}", server.url);
    for line in std::io::stdin().lines() {
        let numbers: Vec<usize> = line?.split_whitespace().map(str::parse).collect::<std::result::Result<_, _>>()?;
        let day = *numbers.first().ok_or("a line needs a day")?;
        let stamp = numbers.get(1).copied();
        *table.write().expect("no reader panics") = table_of(view.batches(day, stamp));
        println!("{}", if stamp.is_some() { Tally::default() } else { view.changes(day) }.json());
    }
    Ok(())
}

fn table_of(batches: Vec<RecordBatch>) -> Table {
    let columns = batches[0].schema_ref().fields().iter().zip(batches[0].columns());
    let fields = columns.map(|(field, column)| json!({"name": field.name(), "type": bigquery_type(column)})).collect();
    Table { fields, batches, ..Table::default() }
}

fn answer(table: &Table, query: &Query<'_>, batch_rows: usize) -> std::result::Result<Table, Refusal> {
    if query.dry_run {
        return Ok(Table { fields: table.fields.clone(), ..Table::default() }.select(query.sql));
    }
    let Some((_, condition)) = query.sql.split_once("WHERE") else { return Ok(table.select(query.sql)) };
    let from = window(condition).ok_or_else(|| Refusal::new(400, "invalidQuery", format!("no window: {condition}")))?;
    let batches = rows_from(&table.batches, from, batch_rows);
    Ok(Table { fields: table.fields.clone(), batches, ..Table::default() }.select(query.sql))
}

/// The rows of this date or later. Batches that the window has thinned out are joined until they are full again.
fn rows_from(batches: &[RecordBatch], from: i32, batch_rows: usize) -> Vec<RecordBatch> {
    let join = |batches: &[RecordBatch]| concat_batches(batches[0].schema_ref(), batches).expect("one schema");
    let mut full = Vec::new();
    let mut thinned = Vec::new();
    for batch in batches {
        let wanted = BooleanArray::from_unary(batch[CURSOR].as_primitive::<Date32Type>(), |date| date >= from);
        if wanted.false_count() == 0 {
            full.push(batch.clone());
        } else if wanted.true_count() > 0 {
            thinned.push(filter_record_batch(batch, &wanted).expect("one flag a row"));
            if thinned.iter().map(RecordBatch::num_rows).sum::<usize>() >= batch_rows {
                full.push(join(&std::mem::take(&mut thinned)));
            }
        }
    }
    if !thinned.is_empty() {
        full.push(join(&thinned));
    }
    full
}

/// The first day of a condition that is a cursor window and nothing else.
fn window(condition: &str) -> Option<i32> {
    let rest = condition.trim().strip_prefix("(_vt.`_changed_at` >= DATE '")?;
    let from: Date = rest.strip_suffix("' OR _vt.`_changed_at` IS NULL)")?.parse().ok()?;
    Some((from - date(1970, 1, 1)).get_days())
}
