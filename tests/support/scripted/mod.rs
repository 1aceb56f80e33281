//! A BigQuery server, REST and gRPC, that is as strict as the documented service and fails on cue.
//!
//! It owns the jobs and serves their results; a closure supplies the rows of each query. It depends on nothing else
//! in `support`, so a benchmark can include this directory alone.

mod arrow;
mod capture;
mod jobs;
mod partitions;
mod rest;
mod results;
mod script;
mod storage;
mod table;
mod tokens;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use axum::Router;
use axum::routing::post;
use serde_json::Value;
use tokio::runtime::Runtime;

pub(crate) use rest::Refusal;
use script::Cue;
pub(crate) use script::{Call, Fault, Request};
pub(crate) use storage::ipc_message;
pub(crate) use table::Table;

type Encoder = dyn Fn(&RecordBatch, Option<CompressionType>) -> Vec<u8> + Send + Sync;

/// What the service is like. A test may change it at any time.
#[derive(Clone)]
pub(crate) struct Rules {
    /// Outside US and EU, a job is found only by those who give its location.
    pub location: String,
    /// The one project in which the caller may run jobs and read sessions; `None` is any.
    pub billing_project: Option<String>,
    /// Views that reject a query with no constant bound on this column.
    pub partitioned: BTreeMap<String, String>,
    /// What `tables.get` says of a view's columns, where that is not what a query returns.
    pub stale_schemas: BTreeMap<String, Vec<Value>>,
    pub bytes_estimated: u64,
    /// A dry run gives the size of the first of these texts that its SQL contains, in place of `bytes_estimated`.
    pub bytes_estimated_by_sql: Vec<(&'static str, u64)>,
    pub bytes_billed: u64,
    /// Under row-level security, no job or dry run tells its bytes.
    pub row_level_security: bool,
    /// Larger results need a destination table.
    pub max_anonymous_rows: usize,
    pub page_rows: usize,
    pub batch_rows: usize,
    pub max_streams: usize,
    /// Whether the caller has `roles/bigquery.readSessionUser`.
    pub storage_role: bool,
    /// Whether a read session has every column whatever the caller selected, as an emulator's may.
    pub ignores_selected_fields: bool,
    /// A codec to use whatever the caller asked for.
    pub compression: Option<CompressionType>,
    /// Makes the message of each batch. A benchmark has a quicker way than [`ipc_message`].
    pub encoder: Arc<Encoder>,
    /// If set, calls need a token from this server's `/token`, which lasts this many seconds.
    pub token_seconds: Option<u64>,
    /// The views read a Google Sheet, so a query needs a token with a Drive scope.
    pub reads_drive: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            location: "europe-west2".to_owned(),
            billing_project: None,
            partitioned: BTreeMap::new(),
            stale_schemas: BTreeMap::new(),
            bytes_estimated: 1000,
            bytes_estimated_by_sql: Vec::new(),
            bytes_billed: 10 << 20,
            row_level_security: false,
            max_anonymous_rows: usize::MAX,
            page_rows: 10_000,
            batch_rows: 10_000,
            max_streams: 4,
            storage_role: true,
            ignores_selected_fields: false,
            compression: None,
            encoder: Arc::new(ipc_message),
            token_seconds: None,
            reads_drive: false,
        }
    }
}

/// A query to answer. Of a dry run, only the fields are used.
pub(crate) struct Query<'a> {
    pub sql: &'a str,
    pub dry_run: bool,
}

type Answer = dyn Fn(&Query<'_>) -> Result<Table, Refusal> + Send + Sync;

struct Service {
    answer: Box<Answer>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    rules: Rules,
    cues: Vec<Cue>,
    log: Vec<Request>,
    /// What the service would tolerate, but a careful client never does.
    lapses: Vec<String>,
    jobs: BTreeMap<String, jobs::Job>,
    /// Results and scratch tables, by their path: `projects/P/datasets/D/tables/T`.
    tables: BTreeMap<String, jobs::Stored>,
    streams: BTreeMap<String, storage::Stream>,
    tokens: Vec<tokens::Token>,
}

impl Service {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Listens on loopback until it is dropped, and then fails the test if the client had a lapse.
pub(crate) struct Server {
    /// For both `endpoint` and `storage_endpoint`.
    pub url: String,
    service: Arc<Service>,
    runtime: Option<Runtime>,
}

impl Server {
    /// The closure may block.
    pub(crate) fn start(answer: impl Fn(&Query<'_>) -> Result<Table, Refusal> + Send + Sync + 'static) -> Self {
        let service = Arc::new(Service { answer: Box::new(answer), state: Mutex::default() });
        let read = "/google.cloud.bigquery.storage.v1.BigQueryRead";
        let router = Router::new()
            .route(&format!("{read}/CreateReadSession"), post(storage::create_session))
            .route(&format!("{read}/ReadRows"), post(storage::read_rows))
            .fallback(rest::handle)
            .with_state(service.clone());
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let listener = axum::serve::ListenerExt::tap_io(listener, |socket| drop(socket.set_nodelay(true)));
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { url, service, runtime: Some(runtime) }
    }

    pub(crate) fn set(&self, change: impl FnOnce(&mut Rules)) {
        change(&mut self.service.state().rules);
    }

    /// Each later request that `when` accepts meets the next of these faults, until they run out.
    /// The test fails if some are never met.
    pub(crate) fn script(
        &self,
        when: impl Fn(&Request) -> bool + Send + 'static,
        faults: impl IntoIterator<Item = Fault>,
    ) {
        let faults = faults.into_iter().collect();
        self.service.state().cues.push(Cue { when: Box::new(when), faults, lasting: None });
    }

    /// Each request that `when` accepts meets this fault, until [`Self::recover`].
    pub(crate) fn always(&self, when: impl Fn(&Request) -> bool + Send + 'static, fault: Fault) {
        self.service.state().cues.push(Cue { when: Box::new(when), faults: [].into(), lasting: Some(fault) });
    }

    pub(crate) fn recover(&self) {
        self.service.state().cues.retain(|cue| cue.lasting.is_none());
    }

    /// The requests of this kind so far, oldest first.
    pub(crate) fn requests(&self, call: Call) -> Vec<Request> {
        self.service.state().log.iter().filter(|request| request.call == call).cloned().collect()
    }

    /// The `selected_fields` of each read session that was asked for on this job's result, oldest first.
    pub(crate) fn sessions(&self, job: &str) -> Vec<Vec<String>> {
        let of_job = self.requests(Call::CreateSession).into_iter().filter(|request| request.job == job);
        of_job.map(|request| request.selected_fields).collect()
    }

    /// Drops every result, scratch table and read session, as BigQuery does after a day.
    pub(crate) fn expire_results(&self) {
        let mut state = self.service.state();
        state.tables.clear();
        state.streams.clear();
    }

    pub(crate) fn forget_requests(&self) {
        self.service.state().log.clear();
    }

    /// The caller's own tables that still exist, each with its expiry time in milliseconds since 1970.
    pub(crate) fn scratch_tables(&self) -> BTreeMap<String, Option<i64>> {
        let state = self.service.state();
        let own = state.tables.iter().filter(|(_, table)| !table.anonymous);
        own.map(|(path, table)| (path.clone(), table.expires_ms)).collect()
    }

    pub(crate) fn newest_token(&self) -> Option<String> {
        self.service.state().tokens.last().map(|token| token.text.clone())
    }

    /// The tokens that have not expired.
    pub(crate) fn valid_tokens(&self) -> Vec<String> {
        let state = self.service.state();
        state.tokens.iter().filter(|token| token.is_valid()).map(|token| token.text.clone()).collect()
    }

    /// What the jobs have really billed, whatever they told.
    pub(crate) fn bytes_billed(&self) -> u64 {
        self.service.state().jobs.values().filter(|job| job.error.is_none()).map(|job| job.bytes_billed).sum()
    }

    pub(crate) fn running_jobs(&self) -> usize {
        self.service.state().jobs.values().filter(|job| job.polls_left > 0).count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
        let state = self.service.state();
        if !std::thread::panicking() {
            assert!(state.lapses.is_empty(), "the client broke BigQuery's contract: {:#?}", state.lapses);
            let unmet: Vec<_> = state.cues.iter().flat_map(|cue| &cue.faults).collect();
            assert!(unmet.is_empty(), "no request met these faults: {unmet:?}");
        }
    }
}

/// An absent list is an empty one.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// REST takes a 64-bit integer as a number or as text.
fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}
