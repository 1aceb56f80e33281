//! Query jobs: what BigQuery demands of one, and its life.

use serde_json::{Value, json};

use super::rest::{Answer, table_path};
use super::{Call, Fault, Query, Refusal, Request, Rules, Service, State, Table, integer, partitions};

const MAX_QUERY_BYTES: usize = 1 << 20;

pub(super) struct Job {
    reference: Value,
    /// With the destination table filled in.
    pub configuration: Value,
    pub polls_left: u32,
    pub error: Option<Refusal>,
    pub bytes_billed: u64,
    statistics: Value,
}

#[derive(Default)]
pub(super) struct Stored {
    pub table: Table,
    /// The job that filled it.
    pub job: String,
    pub anonymous: bool,
    pub expires_ms: Option<i64>,
}

impl Job {
    pub(super) fn destination(&self) -> String {
        table_path(&self.configuration["query"]["destinationTable"])
    }

    fn resource(&self) -> Value {
        let (status, statistics) = match &self.error {
            _ if self.polls_left > 0 => (json!({"state": "RUNNING"}), json!({})),
            Some(error) => (json!({"state": "DONE", "errorResult": error.proto()}), json!({})),
            // A job that succeeded can still list errors.
            None => (json!({"state": "DONE", "errors": [{"reason": "backendError"}]}), self.statistics.clone()),
        };
        json!({"jobReference": self.reference, "configuration": self.configuration, "status": status, "statistics": statistics})
    }
}

impl Service {
    pub(super) fn dry_run(&self, request: &Request) -> Answer {
        let mut rules = self.state().rules.clone();
        if let Some(&(_, bytes)) = rules.bytes_estimated_by_sql.iter().find(|(text, _)| request.sql.contains(text)) {
            rules.bytes_estimated = bytes;
        }
        admit(request, &rules)?;
        let fields = self.run(request, &rules)?.fields;
        let mut statistics = statistics(&rules);
        let query = statistics["query"].as_object_mut().unwrap();
        query.remove("totalBytesBilled");
        query.insert("schema".to_owned(), json!({"fields": fields}));
        Ok(json!({
            "jobReference": {"projectId": project(request), "location": rules.location},
            "status": {"state": "DONE"},
            "statistics": statistics,
        }))
    }

    pub(super) fn insert(&self, request: &Request, fault: &Fault) -> Answer {
        let rules = self.state().rules.clone();
        admit(request, &rules)?;
        self.state().check_id_and_labels(request)?;
        let mut job = Job {
            reference: json!({"projectId": project(request), "jobId": request.job, "location": rules.location}),
            configuration: request.body["configuration"].clone(),
            polls_left: if let Fault::RunsFor(polls) = fault { *polls } else { 0 },
            error: None,
            bytes_billed: rules.bytes_billed,
            statistics: statistics(&rules),
        };
        let destination = &mut job.configuration["query"]["destinationTable"];
        let anonymous = destination.is_null();
        if anonymous {
            *destination = json!({"projectId": project(request), "datasetId": "_anonymous", "tableId": request.job});
        }
        let outcome = match fault {
            Fault::JobFails(reason) => Err(Refusal::new(400, reason, "a scripted fault")),
            _ => self.run(request, &rules).and_then(|table| within_limits(table, request, &rules)),
        };
        let mut state = self.state();
        job.error = outcome.and_then(|table| state.store(&job, table, anonymous)).err();
        let resource = job.resource();
        state.jobs.insert(request.job.clone(), job);
        Ok(resource)
    }

    fn run(&self, request: &Request, rules: &Rules) -> Result<Table, Refusal> {
        let sql = &request.sql;
        if rules.reads_drive && !self.state().has_scope(request, "/auth/drive") {
            let message = "Access Denied: BigQuery BigQuery: Permission denied while getting Drive credentials.";
            return Err(Refusal::new(403, "accessDenied", message));
        }
        for (view, column) in &rules.partitioned {
            if !partitions::every_scan_is_bounded(sql, view, column) {
                let message = format!(
                    "Cannot query over table 'base.{view}_rows' without a filter over column(s) '{column}' that can \
                     be used for partition elimination"
                );
                return Err(Refusal::new(400, "invalidQuery", message));
            }
        }
        let table = (self.answer)(&Query { sql, dry_run: request.call == Call::DryRun })?;
        self.capture(sql);
        Ok(table)
    }
}

impl State {
    fn check_id_and_labels(&mut self, request: &Request) -> Result<(), Refusal> {
        let labels = request.body["configuration"]["labels"].as_object();
        if request.job.is_empty() || labels.is_none() {
            self.lapses.push(format!("a job lacks its own id or labels: {}", request.body));
        }
        let only =
            |text: &str, letter: fn(&char) -> bool| text.chars().all(|c| letter(&c) || "0123456789_-".contains(c));
        let mut texts = labels.into_iter().flatten().flat_map(|(key, value)| [key.as_str(), value.as_str().unwrap()]);
        if !only(&request.job, char::is_ascii_alphabetic)
            || !texts.all(|text| text.len() <= 63 && only(text, char::is_ascii_lowercase))
        {
            return Err(Refusal::new(400, "invalid", "Invalid job id or label"));
        }
        if self.jobs.contains_key(&request.job) {
            return Err(Refusal::new(409, "duplicate", format!("Already Exists: Job {}", request.job)));
        }
        Ok(())
    }

    fn store(&mut self, job: &Job, table: Table, anonymous: bool) -> Result<(), Refusal> {
        let (path, query) = (job.destination(), &job.configuration["query"]);
        if query["createDisposition"] == "CREATE_NEVER" && !self.tables.contains_key(&path) {
            return Err(Refusal::not_found(&path));
        }
        let stored = self.tables.entry(path).or_default();
        if stored.table.len() > 0 && query["writeDisposition"] != "WRITE_TRUNCATE" {
            return Err(Refusal::new(409, "duplicate", "Already Exists: the destination table has rows"));
        }
        (stored.table, stored.anonymous) = (table, anonymous);
        job.reference["jobId"].as_str().unwrap().clone_into(&mut stored.job);
        Ok(())
    }

    /// Finds the request's job, which has by then run a little longer.
    pub(super) fn job(&mut self, request: &Request) -> Result<&mut Job, Refusal> {
        let location = &self.rules.location;
        let located =
            request.params.get("location").map_or(["US", "EU"].contains(&location.as_str()), |l| l == location);
        let job =
            self.jobs.get_mut(&request.job).filter(|job| located && job.reference["projectId"] == project(request));
        let job = job.ok_or_else(|| Refusal::not_found(&format!("Job {}", request.job)))?;
        job.polls_left = job.polls_left.saturating_sub(1);
        Ok(job)
    }

    pub(super) fn poll(&mut self, request: &Request) -> Answer {
        let job = self.job(request)?;
        if request.call == Call::GetJob {
            return Ok(job.resource());
        }
        if job.polls_left > 0 {
            (job.polls_left, job.error) = (0, Some(Refusal::new(400, "stopped", "Job execution was cancelled")));
        }
        Ok(json!({"job": job.resource()}))
    }
}

fn project(request: &Request) -> &str {
    request.path.split('/').nth(1).unwrap()
}

/// What is refused before there is a job.
fn admit(request: &Request, rules: &Rules) -> Result<(), Refusal> {
    if rules.billing_project.as_ref().is_some_and(|allowed| allowed != project(request)) {
        let message = format!("Access Denied: Project {}: no bigquery.jobs.create permission", project(request));
        return Err(Refusal::new(403, "accessDenied", message));
    }
    if let Some(other) = request.body["jobReference"]["location"].as_str().filter(|given| *given != rules.location) {
        return Err(Refusal::not_found(&format!("Dataset p:d was not found in location {other}")));
    }
    if request.body["configuration"]["query"]["useLegacySql"] != false {
        return Err(Refusal::new(400, "invalid", "Invalid table name: try using standard SQL"));
    }
    if request.sql.len() > MAX_QUERY_BYTES {
        return Err(Refusal::new(400, "invalid", "The query is too large"));
    }
    Ok(())
}

fn within_limits(table: Table, request: &Request, rules: &Rules) -> Result<Table, Refusal> {
    let query = &request.body["configuration"]["query"];
    let needed = rules.bytes_billed.max(rules.bytes_estimated);
    if let Some(cap) = integer(&query["maximumBytesBilled"]).filter(|cap| (*cap as u64) < needed) {
        let message = format!("Query exceeded limit for bytes billed: {cap}. {needed} or higher required.");
        return Err(Refusal::new(400, "bytesBilledLimitExceeded", message));
    }
    if query["destinationTable"].is_null() && table.len() > rules.max_anonymous_rows {
        return Err(Refusal::new(403, "responseTooLarge", "Response too large to return."));
    }
    Ok(table)
}

fn statistics(rules: &Rules) -> Value {
    if rules.row_level_security {
        return json!({"query": {"statementType": "SELECT"}, "rowLevelSecurityStatistics": {"rowLevelSecurityApplied": true}});
    }
    let (processed, billed) = (rules.bytes_estimated.to_string(), rules.bytes_billed.to_string());
    json!({"totalBytesProcessed": processed, "query": {"totalBytesProcessed": processed, "totalBytesBilled": billed, "statementType": "SELECT"}})
}
