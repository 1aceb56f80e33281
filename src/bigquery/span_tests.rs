//! Tests that a job's log lines carry its span, although they are written on tokio's threads.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Level, dispatcher, error_span};

use super::BigQuery;
use crate::model::{
    BigQuerySettings, Column, ColumnType, Description, Next, Query, ResolvedView, Selection, Source, TableName, View,
};

/// A BigQuery whose job has one row, on a second page. Each distinct request fails once, which logs a retry.
async fn fail_once_then_answer(
    State(seen): State<Arc<Mutex<HashSet<Uri>>>>,
    uri: Uri,
    _body: String,
) -> (StatusCode, Json<Value>) {
    if seen.lock().unwrap().insert(uri.clone()) {
        let error = json!({"code": 503, "message": "try again", "status": "UNAVAILABLE", "errors": []});
        return (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"error": error})));
    }
    if uri.path().ends_with("/jobs") {
        return (StatusCode::OK, Json(json!({"status": {"state": "DONE"}})));
    }
    let fields = json!([{"name": "id", "type": "STRING"}, {"name": "_changed_at", "type": "DATE"}]);
    let mut page = json!({"jobComplete": true, "totalRows": "1", "schema": {"fields": fields}});
    if uri.to_string().contains("pageToken") {
        page["rows"] = json!([{"f": [{"v": "a"}, {"v": "2026-03-10"}]}]);
    } else {
        page["pageToken"] = "second".into();
    }
    (StatusCode::OK, Json(page))
}

fn filtered_view() -> ResolvedView {
    let source = TableName { project: "p".into(), dataset: "d".into(), table: "t".into() };
    let mut view = View::new("things", source, "topic", vec!["id".into()]);
    view.filter = Some("id != 'private-value'".into());
    let columns = vec![Column::new("id", ColumnType::String), Column::new("_changed_at", ColumnType::Date)];
    ResolvedView::new(&view, Description { columns, partition: None }).unwrap()
}

#[test]
fn log_lines_name_the_view_and_the_job_but_not_the_sql() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let writer = Mutex::new(log.reopen().unwrap());
    let subscriber = tracing_subscriber::fmt().with_max_level(Level::DEBUG).with_ansi(false).with_writer(writer);
    let dispatch = Dispatch::new(subscriber.finish());
    // While only one dispatcher exists, tracing lets the first thread that reaches a log statement decide whether it
    // is enabled. That could be the thread of another test.
    let _second_dispatch = Dispatch::new(NoSubscriber::default());
    let _default = dispatcher::set_default(&dispatch);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .on_thread_start(move || std::mem::forget(dispatcher::set_default(&dispatch)))
        .build()
        .unwrap();

    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let endpoint = Some(format!("http://{}", listener.local_addr().unwrap()));
    let server = Router::new().fallback(fail_once_then_answer).with_state(Arc::default());
    runtime.spawn(axum::serve(listener, server).into_future());
    let settings = BigQuerySettings {
        endpoint,
        anonymous: true,
        project: "p".into(),
        billing_project: "p".into(),
        ..Default::default()
    };
    let bigquery =
        BigQuery::connect(&settings, "run", &Default::default(), runtime.handle().clone(), CancellationToken::new())
            .unwrap();

    let source = bigquery.source("things");
    let query = Query::Pull(Selection::default());
    let _span = error_span!("sync", view = %"things").entered();
    let result = source.start(&filtered_view(), &query).unwrap();
    let rows = result.rows();
    while !matches!(rows.next(Duration::MAX).unwrap(), Next::Complete) {}

    let job_id = source.jobs()[0].id.clone().unwrap();
    let spans = format!("sync{{view=things}}:job{{view=things purpose=pull job_id={job_id}}}");
    let log = std::fs::read_to_string(log.path()).unwrap();
    let retries: Vec<_> = log.lines().filter(|line| line.contains("repeating a call")).collect();
    // One retry each for starting the job, polling it, and fetching the second page.
    assert_eq!(retries.len(), 3, "{log}");
    assert!(retries.iter().all(|line| line.contains(&spans)), "{log}");
    assert!(!log.contains("private-value"), "{log}");
}
