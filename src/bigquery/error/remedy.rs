//! What the user is told about a failure that no retry or fallback has mended.
//!
//! Google gives one reason code to mistakes that have different remedies, so the remedy also goes by the message. If
//! Google rewords a message, the remedy only becomes the general one of its cause.

use super::classify::{ApiError, Cause};
use crate::model::Error;

const LATER: &str = "nothing is lost; run again later";

impl From<ApiError> for Error {
    fn from(api_error: ApiError) -> Self {
        let (error, remedy) = explain(api_error.cause, &api_error.detail.to_lowercase());
        let error = error.detail(api_error.detail).remedy(remedy);
        // A pipeline may drop a view and create it again, and asking for a missing one costs nothing.
        if api_error.retryable || api_error.cause == Cause::NotFound { error.passing() } else { error }
    }
}

fn explain(cause: Cause, message: &str) -> (Error, &'static str) {
    match cause {
        Cause::Unreachable => (
            Error::unavailable("BigQuery cannot be reached"),
            "check the network, and `endpoint` under [bigquery] if it is set",
        ),
        Cause::Transient | Cause::JobTransient => (Error::unavailable("BigQuery keeps failing"), LATER),
        Cause::Unauthenticated if message.contains("iam.serviceaccounts.getaccesstoken") => (
            Error::denied("the credentials may not act as the service account"),
            "grant them roles/iam.serviceAccountTokenCreator on the account in `impersonate`",
        ),
        Cause::Unauthenticated => (
            Error::denied("there are no Google credentials that BigQuery accepts"),
            "set `credentials_file` under [bigquery], or run `gcloud auth application-default login`",
        ),
        Cause::Denied | Cause::Forbidden => explain_denial(message),
        Cause::Blocked => (
            Error::unavailable("Google has blocked this operation for now"),
            "run again later; if it stays so, ask Google Cloud support",
        ),
        Cause::ProxyLogin => (
            Error::denied("the proxy on the way to BigQuery wants a login"),
            "put the user and the password in HTTPS_PROXY",
        ),
        Cause::Quota => (
            Error::unavailable("a BigQuery quota is used up"),
            "raise the quota that the message names, on the billing project's Quotas page, or run again when it has \
             been replenished",
        ),
        Cause::Billing => (
            Error::refused("billing is not enabled for the project that runs the queries"),
            "enable it, or set `billing_project` under [bigquery]",
        ),
        Cause::BillingTier => (
            Error::refused("the query needs too much CPU for on-demand pricing"),
            "simplify the view's joins, materialise it as a table, or use a `billing_project` that has a reservation",
        ),
        Cause::ResponseTooLarge => (
            Error::refused("the result is too large for BigQuery to hold in a temporary table"),
            "set `scratch_dataset` under [bigquery] to a dataset in the same location that viewtide may write to",
        ),
        Cause::BytesBilledLimitExceeded => (
            Error::refused("the query would bill more than is left of `max_bytes_per_run`"),
            "raise `max_bytes_per_run`, or publish fewer columns",
        ),
        Cause::Invalid => (
            Error::refused("BigQuery rejected the query"),
            "correct the view, or the SQL in `query`, `computed`, `filter`, `delete_when` or `ready_when`",
        ),
        Cause::Resources => (
            Error::refused("the query needs more resources than BigQuery gives it"),
            "publish fewer columns, or materialise the view as a table",
        ),
        // A table that is missing from a dataset in the right location is "not found in location" too.
        Cause::NotFound if message.contains("not found: dataset") && message.contains("in location") => (
            Error::refused("the dataset is not in the location where the query ran, or does not exist"),
            "remove `location` under [bigquery], or set it to the dataset's; `scratch_dataset` must be there too. If \
             the location is right, check `project` and `dataset`",
        ),
        Cause::NotFound => (
            Error::refused("BigQuery did not find what was asked for"),
            "check the view's name, and `project`, `dataset` and `location` under [bigquery]",
        ),
        Cause::ResultExpired => (
            Error::unavailable("the query's result expired or was deleted before it was read to its end").passing(),
            "nothing is lost; run again. A result lasts for at most 24 hours, so a run must read it in less",
        ),
        Cause::Stopped => (Error::unavailable("the query was cancelled in BigQuery"), LATER),
        Cause::TimedOut => (
            Error::unavailable("the query ran into a time limit in BigQuery"),
            "raise the limit, publish fewer columns, or materialise the view as a table",
        ),
        Cause::Duplicate | Cause::Other => (Error::unavailable("a call to BigQuery failed"), LATER),
    }
}

/// One kind of refusal, known by any of some lower-case phrases.
struct Denial {
    phrases: &'static [&'static str],
    fact: &'static str,
    remedy: &'static str,
}

const DENIALS: [Denial; 10] = [
    Denial {
        phrases: &["policy tag"],
        fact: "BigQuery denied access to a column that a policy tag protects",
        remedy: "add the column to the view's `exclude_columns`, or grant roles/datacatalog.categoryFineGrainedReader on the tag",
    },
    Denial {
        phrases: &["drive credentials", "google drive scope"],
        fact: "BigQuery denied access to a file in Google Drive that the view reads",
        remedy: "set scopes = [\"https://www.googleapis.com/auth/drive.readonly\"] under [bigquery], and share the file \
                 with the account; a gcloud login needs `gcloud auth application-default login --scopes` instead",
    },
    Denial {
        phrases: &["insufficientpermissions", "insufficient authentication scopes"],
        fact: "the access token lacks the scope for BigQuery",
        remedy: "give the VM, the node pool or the gcloud login the cloud-platform scope, or set `credentials_file` \
                 under [bigquery]",
    },
    Denial {
        phrases: &["accessnotconfigured", "has not been used in project"],
        fact: "an API is not enabled in the billing project",
        remedy: "enable the API that the message names, or set `billing_project` under [bigquery]",
    },
    Denial {
        phrases: &["vpc service controls"],
        fact: "a VPC Service Controls perimeter denied the call",
        remedy: "run viewtide inside the perimeter, or have an ingress rule added for its account",
    },
    Denial {
        phrases: &["serviceusage.services.use"],
        fact: "the account may not use the billing project's quota",
        remedy: "grant roles/serviceusage.serviceUsageConsumer on the billing project",
    },
    Denial {
        phrases: &["bigquery.jobs.create"],
        fact: "BigQuery denied the right to run queries",
        remedy: "grant roles/bigquery.jobUser on the billing project, or set `billing_project` under [bigquery]",
    },
    Denial {
        phrases: &["bigquery.readsessions."],
        fact: "BigQuery denied the use of Storage Read",
        remedy: "grant roles/bigquery.readSessionUser on the billing project, or set `read = \"rest\"` under [bigquery]",
    },
    Denial {
        phrases: &["bigquery.tables.create", "bigquery.tables.updatedata"],
        fact: "BigQuery denied the right to write a result table",
        remedy: "grant roles/bigquery.dataEditor on `scratch_dataset`",
    },
    Denial {
        phrases: &["permission to query table", "bigquery.tables.get", "bigquery.tables.list"],
        fact: "BigQuery denied access to a table, or the table does not exist",
        remedy: "check the name, and grant roles/bigquery.dataViewer on it; for a table behind the view, making the view \
                 an authorized view is enough",
    },
];

fn explain_denial(message: &str) -> (Error, &'static str) {
    for denial in &DENIALS {
        if denial.phrases.iter().any(|phrase| message.contains(phrase)) {
            return (Error::denied(denial.fact), denial.remedy);
        }
    }
    let remedy = "grant roles/bigquery.dataViewer on the dataset, and roles/bigquery.jobUser and \
                  roles/bigquery.readSessionUser on the billing project";
    (Error::denied("BigQuery denied access"), remedy)
}
