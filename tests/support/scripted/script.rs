//! What a test sees of each request, and what it can make go wrong.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use tonic::Status;

use super::{Refusal, Service};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    /// A HEAD request, which only tests the address.
    Ping,
    Token,
    DryRun,
    Insert,
    GetJob,
    /// `jobs.getQueryResults` with `maxResults=0`, which only waits for the job.
    Wait,
    /// `jobs.getQueryResults` for rows.
    Page,
    Cancel,
    GetTable,
    ListTables,
    CreateTable,
    DeleteTable,
    CreateSession,
    ReadRows,
    Unknown,
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub call: Call,
    pub at: Instant,
    /// Of a REST resource from `projects/` on, or of the table or stream read.
    pub path: String,
    /// The URL's, or a gRPC message's numbers.
    pub params: BTreeMap<String, String>,
    pub body: Value,
    /// The `selected_fields` of a read session. None means every column.
    pub selected_fields: Vec<String>,
    pub token: Option<String>,
    /// Whether both of the headers that Google wants ask for a compressed response.
    pub accepts_gzip: bool,
    /// The id of the job that it concerns, if any.
    pub job: String,
    /// That job's text, or the dry run's.
    pub sql: String,
    /// Its `viewtide` label, such as `census` or `pull`.
    pub purpose: String,
}

impl Request {
    pub(super) fn new(call: Call, path: &str, authorization: Option<&str>) -> Self {
        let token = authorization.and_then(|header| header.strip_prefix("Bearer ")).map(str::to_owned);
        let (params, body, job, sql, purpose) = Default::default();
        Self {
            call,
            at: Instant::now(),
            path: path.to_owned(),
            params,
            body,
            selected_fields: Vec::new(),
            token,
            accepts_gzip: false,
            job,
            sql,
            purpose,
        }
    }

    pub(crate) fn number(&self, param: &str) -> Option<usize> {
        self.params.get(param)?.parse().ok()
    }

    pub(crate) fn is(&self, call: Call, purpose: &str) -> bool {
        self.call == call && self.purpose == purpose
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// Nothing goes wrong this time.
    Pass,
    /// Something happens first, and then the call is answered as usual.
    Before(Hook),
    /// REST: this status and reason.
    Error(u16, &'static str),
    /// REST: this error, in Google's own words.
    Refused(Refusal),
    /// REST: this status, with a body that is not JSON.
    Text(u16, &'static str),
    /// REST: the call takes effect, and then the connection breaks.
    LostAnswer,
    /// On `Insert`: the job is accepted, and ends with this reason.
    JobFails(&'static str),
    /// On `Insert`: the job is still running for this many polls. Cancelling stops it.
    RunsFor(u32),
    /// On `Page`: no rows, and a token to go on with.
    EmptyPage,
    /// On `ReadRows`: messages with no rows, for ever.
    EmptyMessages,
    /// On `Page` or `ReadRows`: one page or batch, and then a clean end, though rows remain.
    Short,
    /// On `CreateSession` or `ReadRows`: this status, after so many batches.
    Grpc(usize, Status),
}

impl Fault {
    pub(crate) fn before(hook: impl Fn() + Send + Sync + 'static) -> Self {
        Self::Before(Hook(Arc::new(hook)))
    }
}

#[derive(Clone)]
pub(crate) struct Hook(Arc<dyn Fn() + Send + Sync>);

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a hook")
    }
}

pub(super) struct Cue {
    pub when: Box<dyn Fn(&Request) -> bool + Send>,
    pub faults: VecDeque<Fault>,
    /// What every request meets once the faults have run out.
    pub lasting: Option<Fault>,
}

impl Cue {
    fn draw(&mut self) -> Option<Fault> {
        self.faults.pop_front().or_else(|| self.lasting.clone())
    }
}

impl Service {
    /// Logs the request and draws its fault. Blocks while a hook runs.
    pub(super) fn receive(&self, request: &mut Request) -> Fault {
        let mut state = self.state();
        if let Some(table) = state.tables.get(&request.path).filter(|_| request.job.is_empty()) {
            request.job.clone_from(&table.job);
        }
        let configuration =
            state.jobs.get(&request.job).map_or(&request.body["configuration"], |job| &job.configuration);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        (request.sql, request.purpose) =
            (text(&configuration["query"]["query"]), text(&configuration["labels"]["viewtide"]));
        state.log.push(request.clone());
        let fault = state.cues.iter_mut().filter(|cue| (cue.when)(request)).find_map(Cue::draw);
        drop(state);
        if let Some(Fault::Before(hook)) = &fault {
            hook.0();
        }
        fault.unwrap_or(Fault::Pass)
    }
}
