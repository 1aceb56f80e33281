//! Tests of reading one result several times, against the scripted server.

#[path = "../../tests/support/scripted/mod.rs"]
#[allow(dead_code, reason = "the integration tests use the rest")]
mod scripted;

use std::time::Duration;

use arrow_array::RecordBatch;
use serde_json::json;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use self::scripted::{Call, Fault, Server, Table};
use super::{BigQuery, ViewSource};
use crate::model::{
    BigQuerySettings, Column, ColumnType, Description, Lookback, Next, Query, QueryResult, ReadMode, ResolvedView,
    Result, Rows, Selection, Source, TableName, View,
};

const ROWS: usize = 5;

/// A view whose key is its last two columns in reverse. The last one is also the cursor.
struct Fixture {
    server: Server,
    resolved: ResolvedView,
    bigquery: BigQuery,
    source: ViewSource,
    _runtime: Runtime,
}

impl Fixture {
    fn new(read: ReadMode, id_name: &str) -> Self {
        let rows = (0..ROWS).map(|n| json!(["text", format!("k{n}"), n.to_string(), (n == 1).to_string()]));
        let table = Table::of(&format!("payload STRING, {id_name} STRING, n INTEGER, _vt_deleted BOOLEAN"), rows);
        let server = Server::start(move |_| Ok(table.clone()));
        server.set(|rules| {
            rules.page_rows = 2;
            rules.batch_rows = 2;
            rules.max_streams = 1;
        });

        let name = TableName { project: "p".into(), dataset: "d".into(), table: "t".into() };
        let mut view = View::new("t", name, "topic", vec!["n".into(), id_name.into()]);
        view.cursor = Some("n".into());
        view.lookback = Lookback::Count(0);
        view.delete_when = Some("n = 1".into());
        let columns = vec![
            Column::new("payload", ColumnType::String),
            Column::new(id_name, ColumnType::String),
            Column::new("n", ColumnType::Int64),
        ];
        let resolved = ResolvedView::new(&view, Description { columns, partition: None }).unwrap();

        let settings = BigQuerySettings {
            endpoint: Some(server.url.clone()),
            storage_endpoint: Some(server.url.clone()),
            anonymous: true,
            read,
            project: "p".into(),
            billing_project: "p".into(),
            scratch_dataset: Some(("p".into(), "scratch".into())),
            ..Default::default()
        };
        let runtime = Runtime::new().unwrap();
        let stop = CancellationToken::new();
        let bigquery =
            BigQuery::connect(&settings, "run", &Default::default(), runtime.handle().clone(), stop).unwrap();
        Self { server, resolved, source: bigquery.source("t"), bigquery, _runtime: runtime }
    }

    fn pull(&self) -> Box<dyn QueryResult> {
        self.source.start(&self.resolved, &Query::Pull(Selection::default())).unwrap()
    }

    fn sessions(&self) -> Vec<Vec<String>> {
        self.server.sessions(self.source.jobs()[0].id.as_ref().unwrap())
    }

    /// Reads the keys and then the rows, and checks that the keys are the census's columns of those rows.
    fn assert_keys_match_rows(&self, result: &dyn QueryResult) {
        let keys = read_all(&*result.keys()).unwrap();
        let rows = read_all(&*result.rows()).unwrap();
        assert_eq!(rows.iter().map(RecordBatch::num_rows).sum::<usize>(), ROWS);
        let projected: Vec<_> = rows.iter().map(|batch| batch.project(&[2, 1, 2, 3]).unwrap()).collect();
        assert_eq!(keys, projected);
        let census: Vec<_> = Query::Census(Selection::default()).columns(&self.resolved);
        assert_eq!(*keys[0].schema().fields(), census.iter().map(Column::arrow).collect());
    }
}

fn read_all(rows: &dyn Rows) -> Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    loop {
        match rows.next(Duration::MAX)? {
            Next::Batch(batch) => batches.push(batch.rows),
            Next::Waiting => {}
            Next::Complete => return Ok(batches),
        }
    }
}

#[test]
fn one_job_gives_its_keys_and_its_rows_whether_or_not_the_server_selects_fields() {
    for ignores_selected_fields in [false, true] {
        let fixture = Fixture::new(ReadMode::Storage, "id");
        fixture.server.set(|rules| rules.ignores_selected_fields = ignores_selected_fields);
        fixture.assert_keys_match_rows(&*fixture.pull());
        assert_eq!(fixture.server.requests(Call::Insert).len(), 1);
        assert_eq!(fixture.sessions(), [vec!["id", "n", "_vt_deleted"], vec![]]);
    }
}

#[test]
fn a_key_with_an_unusual_name_is_taken_from_a_read_of_every_column() {
    let fixture = Fixture::new(ReadMode::Storage, "größe-id");
    fixture.assert_keys_match_rows(&*fixture.pull());
    assert_eq!(fixture.sessions(), [Vec::<String>::new(), Vec::new()]);
}

#[test]
fn rest_gives_the_keys_and_the_rows_also_as_a_fallback() {
    for read in [ReadMode::Rest, ReadMode::Auto] {
        let fixture = Fixture::new(read, "id");
        fixture.server.set(|rules| rules.storage_role = false);
        fixture.assert_keys_match_rows(&*fixture.pull());
        assert_eq!(fixture.server.requests(Call::Insert).len(), 1);
    }
}

#[test]
fn each_read_proves_its_own_completeness() {
    let fixture = Fixture::new(ReadMode::Storage, "id");
    fixture.server.script(|request| request.call == Call::ReadRows, [Fault::Pass, Fault::Short]);
    let result = fixture.pull();
    read_all(&*result.keys()).unwrap();
    let error = read_all(&*result.rows()).unwrap_err().to_string();
    assert!(error.contains("delivered 2 rows of a result that has 5"), "{error}");
    fixture.assert_keys_match_rows(&*result);
}

#[test]
fn a_scratch_table_outlives_every_read_and_goes_with_the_result() {
    let fixture = Fixture::new(ReadMode::Storage, "id");
    fixture.server.set(|rules| rules.max_anonymous_rows = 1);
    let result = fixture.pull();
    assert!(matches!(result.rows().next(Duration::MAX), Ok(Next::Batch(_))));
    fixture.assert_keys_match_rows(&*result);
    assert_eq!(fixture.server.scratch_tables().len(), 1);
    drop(result);
    fixture.bigquery.finish();
    assert_eq!(fixture.server.scratch_tables(), [].into());
}

#[test]
fn an_expired_result_says_so_and_leaves_storage_read_in_use() {
    for read in [ReadMode::Auto, ReadMode::Storage, ReadMode::Rest] {
        let fixture = Fixture::new(read, "id");
        let result = fixture.pull();
        read_all(&*result.keys()).unwrap();
        fixture.server.expire_results();
        let error = read_all(&*result.rows()).unwrap_err().to_string();
        assert!(error.contains("result expired"), "{error}");
        assert_eq!(fixture.bigquery.resources.usable_storage().is_some(), read != ReadMode::Rest);
    }
}
