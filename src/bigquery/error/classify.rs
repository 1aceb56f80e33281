//! Classifying the errors of calls to BigQuery. We go by the reason code and the status, never by the message text,
//! which Google may change.

use std::time::Duration;

use gcp_bigquery_client::error::BQError;
use gcp_bigquery_client::google::rpc;
use gcp_bigquery_client::model::error_proto::ErrorProto;
use prost::Message;
use serde_json::Value;
use tonic::Code;

use crate::retry::Fault;

/// A proxy's error can be a whole HTML page, so details are cut to this length.
pub(super) const MAX_DETAIL_CHARS: usize = 1000;

/// Why a call or a job failed. This decides whether it is retried, and which remedy the user is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::bigquery) enum Cause {
    /// There was no response, or it could not be parsed. Retry the call.
    Unreachable,
    /// The service had a temporary problem. Retry the call.
    Transient,
    /// The job failed for a temporary reason. Retrying the call cannot help, but a new job can.
    JobTransient,
    Unauthenticated,
    /// The caller lacks a BigQuery permission.
    Denied,
    /// Google's API front end refused the call, as it does when the caller may not use the user project.
    Forbidden,
    /// Google has put the operation on a deny list, usually to protect the service.
    Blocked,
    /// A proxy wants credentials of its own.
    ProxyLogin,
    Quota,
    Billing,
    /// The query takes too much CPU for the bytes that it scans.
    BillingTier,
    /// The result needs a destination table.
    ResponseTooLarge,
    /// The job would bill more than its `maximumBytesBilled`.
    BytesBilledLimitExceeded,
    /// The query is invalid, or lacks a required partition filter.
    Invalid,
    Resources,
    NotFound,
    /// The result of a job that succeeded is no longer there.
    ResultExpired,
    /// A job or a table of this name exists already.
    Duplicate,
    /// The job was cancelled.
    Stopped,
    /// The job ran into its time limit.
    TimedOut,
    Other,
}

/// A failed call or job. It becomes an [`Error`] once no retry or fallback is left.
#[derive(Clone, Debug)]
pub(in crate::bigquery) struct ApiError {
    pub cause: Cause,
    pub detail: String,
    /// Whether the same call may work in a moment.
    pub retryable: bool,
    /// Whether BigQuery itself sent the error.
    pub is_answer: bool,
    /// The delay that the service asked for before a retry, or zero.
    pub retry_after: Duration,
}

impl ApiError {
    pub(in crate::bigquery) fn new(cause: Cause, detail: impl AsRef<str>) -> Self {
        let detail = detail.as_ref().chars().take(MAX_DETAIL_CHARS).collect();
        let retryable = matches!(cause, Cause::Unreachable | Cause::Transient);
        Self { cause, detail, retryable, is_answer: cause != Cause::Unreachable, retry_after: Duration::ZERO }
    }

    /// The same error, for a call that reads the result of a job that succeeded.
    pub(in crate::bigquery) fn of_finished_result(self) -> Self {
        if self.cause == Cause::NotFound { Self { cause: Cause::ResultExpired, ..self } } else { self }
    }

    /// Includes the whole chain of `error`'s sources, because a transport error keeps its real cause there.
    pub(in crate::bigquery) fn with_sources(cause: Cause, error: &(dyn std::error::Error + 'static)) -> Self {
        let chain: Vec<_> = std::iter::successors(Some(error), |error| error.source()).map(|e| e.to_string()).collect();
        Self::new(cause, chain.join(": "))
    }

    /// Classifies an HTTP error response, whose body need not be JSON.
    pub(in crate::bigquery) fn from_http(status: u16, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = String::from_utf8_lossy(body);
        let error = &json["error"];
        let reason = error["errors"][0]["reason"].as_str();
        let message = error["message"].as_str().unwrap_or(text.trim());
        Self::classify(status, reason, message)
    }

    /// Classifies a job's `errorResult`. The job has ended, so a transient error calls for a new job, not for a retry.
    pub(in crate::bigquery) fn from_failed_job(error: &ErrorProto) -> Self {
        let error = Self::classify(0, error.reason.as_deref(), error.message.as_deref().unwrap_or_default());
        if error.retryable { Self::new(Cause::JobTransient, error.detail) } else { error }
    }

    /// The reason takes precedence over the HTTP status: a 403, for example, can be a mere rate limit.
    fn classify(status: u16, reason: Option<&str>, message: &str) -> Self {
        let cause = match (reason.unwrap_or_default(), status) {
            ("backendError" | "internalError" | "rateLimitExceeded" | "badGateway", _) => Cause::Transient,
            ("tableUnavailable", _) => Cause::Transient,
            ("jobBackendError" | "jobInternalError" | "jobRateLimitExceeded", _) => Cause::JobTransient,
            ("accessDenied", _) => Cause::Denied,
            ("forbidden", _) => Cause::Forbidden,
            ("blocked", _) => Cause::Blocked,
            ("billingTierLimitExceeded", _) => Cause::BillingTier,
            ("timeout", _) => Cause::TimedOut,
            ("quotaExceeded", _) => Cause::Quota,
            ("billingNotEnabled", _) => Cause::Billing,
            ("responseTooLarge", _) => Cause::ResponseTooLarge,
            ("bytesBilledLimitExceeded", _) => Cause::BytesBilledLimitExceeded,
            ("invalid" | "invalidQuery" | "notImplemented", _) => Cause::Invalid,
            ("resourcesExceeded", _) => Cause::Resources,
            ("stopped", _) => Cause::Stopped,
            ("notFound", _) | (_, 404) => Cause::NotFound,
            ("duplicate", _) | (_, 409) => Cause::Duplicate,
            (_, 401) => Cause::Unauthenticated,
            (_, 403) => Cause::Denied,
            (_, 407) => Cause::ProxyLogin,
            (_, 408 | 429 | 500..) => Cause::Transient,
            _ => Cause::Other,
        };
        let detail = match reason {
            Some(reason) => format!("{reason}: {message}"),
            None => format!("HTTP {status}: {message}"),
        };
        Self::new(cause, detail)
    }
}

impl Fault for ApiError {
    fn is_transient(&self) -> bool {
        self.retryable
    }

    fn is_answer(&self) -> bool {
        self.is_answer
    }

    fn retry_after(&self) -> Duration {
        self.retry_after
    }

    fn log_retry(&self) {
        tracing::debug!(detail = ?self.detail, "repeating a call to BigQuery");
    }
}

impl From<reqwest::Error> for ApiError {
    fn from(error: reqwest::Error) -> Self {
        Self::with_sources(if error.is_builder() { Cause::Other } else { Cause::Unreachable }, &error)
    }
}

impl From<BQError> for ApiError {
    fn from(error: BQError) -> Self {
        match error {
            BQError::ResponseError { error: response } => {
                let error = response.error;
                let reason = error.errors.first().and_then(|first| first.get("reason"));
                Self::classify(error.code.try_into().unwrap_or(0), reason.map(String::as_str), &error.message)
            }
            BQError::RequestError(error) => error.into(),
            other => Self::new(Cause::Other, other.to_string()),
        }
    }
}

/// `google.rpc.RetryInfo`, which the generated client lacks.
#[derive(Message)]
pub(super) struct RetryInfo {
    #[prost(message, optional, tag = "1")]
    pub delay: Option<Delay>,
}

/// `google.protobuf.Duration`.
#[derive(Message)]
pub(super) struct Delay {
    #[prost(uint64, tag = "1")]
    pub seconds: u64,
    #[prost(uint32, tag = "2")]
    pub nanos: u32,
}

/// The delay that the server asks for before a retry, if it asks for one.
fn requested_delay(status: &tonic::Status) -> Option<Duration> {
    let encoded = encoded_retry_info(status)?;
    let retry_info = RetryInfo::decode(&*encoded).ok()?;
    let delay = retry_info.delay.unwrap_or_default();
    Some(Duration::from_secs(delay.seconds).saturating_add(Duration::from_nanos(delay.nanos.into())))
}

/// Google sends `RetryInfo` either among the status's details or in a trailer of its own.
fn encoded_retry_info(status: &tonic::Status) -> Option<Vec<u8>> {
    if let Ok(decoded) = rpc::Status::decode(status.details()) {
        for detail in decoded.details {
            if detail.type_url.ends_with("google.rpc.RetryInfo") {
                return Some(detail.value);
            }
        }
    }
    let trailer = status.metadata().get_bin("google.rpc.retryinfo-bin")?;
    Some(trailer.to_bytes().ok()?.to_vec())
}

impl From<tonic::Status> for ApiError {
    fn from(status: tonic::Status) -> Self {
        let retry_after = requested_delay(&status);
        let cause = match status.code() {
            // A reset stream arrives as INTERNAL or CANCELLED.
            Code::Unavailable | Code::Unknown | Code::Internal | Code::Cancelled => Cause::Transient,
            Code::DeadlineExceeded | Code::Aborted => Cause::Transient,
            Code::ResourceExhausted if retry_after.is_some() => Cause::Transient,
            Code::ResourceExhausted => Cause::Quota,
            Code::Unauthenticated => Cause::Unauthenticated,
            Code::PermissionDenied => Cause::Denied,
            Code::NotFound => Cause::NotFound,
            _ => Cause::Other,
        };
        // A status that tonic made from a connection's error has that error as its source.
        let is_answer = std::error::Error::source(&status).is_none();
        let detail = format!("Storage Read, {:?}: {}", status.code(), status.message());
        Self { retry_after: retry_after.unwrap_or_default(), is_answer, ..Self::new(cause, detail) }
    }
}
