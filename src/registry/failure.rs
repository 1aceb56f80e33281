//! Why a registry request failed, told by status and error code.

use std::error::Error as StdError;
use std::{io, iter};

use schema_registry_converter::error::SRCError;
use schema_registry_converter::schema_registry_common::RawError;
use serde_json::Value;

use crate::model::Error;

/// The registry's codes for a missing subject, version and schema. A 404 without one is a wrong URL.
const MISSING: [u32; 3] = [40401, 40402, 40403];
const LONGEST_MESSAGE: usize = 600;
pub(crate) const INCOMPATIBLE_REMEDY: &str = "undo the change to the columns, or publish the view to a new `topic`; \
                                              if every consumer can cope, relax the subject's compatibility level instead";

#[derive(Clone, Debug)]
pub(super) enum Failure {
    Answer {
        status: u16,
        code: u32,
        message: String,
    },
    Unreachable(String),
    Untrusted(String),
    /// A success whose body is not what a registry sends.
    NotARegistry,
    /// It failed, and worked when it was repeated.
    Passing,
}

impl Failure {
    /// `None` if the registry answered, but with no code that tells the status.
    pub(super) fn of(error: &SRCError) -> Option<Self> {
        let Some(raw) = error.source().and_then(|source| source.downcast_ref::<RawError>()) else {
            // The crate calls a request retriable if it got no response.
            return Some(if error.retriable { Self::transport(error) } else { Self::NotARegistry });
        };
        // A code is the status, or the status and two more digits.
        let status = [raw.error_code, raw.error_code / 100].into_iter().find(|status| (400..600).contains(status))?;
        Some(Self::Answer { status: status as u16, code: raw.error_code, message: raw.message.clone() })
    }

    pub(super) fn answer(status: u16, body: &Value) -> Self {
        let code = body["error_code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(0);
        let message = body["message"].as_str().or(body["error"]["message"].as_str()).unwrap_or_default();
        Self::Answer { status, code, message: message.to_owned() }
    }

    pub(super) fn transport(error: &(dyn StdError + 'static)) -> Self {
        let untrusted = causes(error).any(|it| matches!(it.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))));
        if untrusted { Self::Untrusted(root_cause(error)) } else { Self::Unreachable(root_cause(error)) }
    }

    pub(super) fn silence() -> Self {
        Self::Unreachable("it did not answer in time".into())
    }

    pub(super) fn is_missing(&self) -> bool {
        matches!(self, Self::Answer { code, .. } if MISSING.contains(code))
    }

    /// A 409 is most often an incompatible schema, but Apicurio also gives it when two registrations race.
    pub(super) fn may_pass(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Passing | Self::Answer { status: 408 | 409 | 429 | 500.., .. })
    }

    pub(super) fn error(&self, url: &str, doing: &str) -> Error {
        match self {
            Self::Answer { status, message, .. } => {
                answered(*status, &message.chars().take(LONGEST_MESSAGE).collect::<String>(), url, doing)
            }
            Self::Unreachable(cause) => Error::unavailable(format!("cannot reach the schema registry at {url}"))
                .detail(cause)
                .remedy("check that it is up, and `url` under [registry]"),
            Self::Untrusted(cause) => {
                Error::denied(format!("the certificate of the schema registry at {url} is untrusted"))
                    .detail(cause)
                    .remedy("add its CA to the system's certificates, or to the file that SSL_CERT_FILE names")
            }
            Self::NotARegistry => wrong_url(url, doing).detail("its answer is not a registry's"),
            Self::Passing => failed(doing).detail("it fails on and off"),
        }
    }
}

fn answered(status: u16, message: &str, url: &str, doing: &str) -> Error {
    let error = match status {
        // Its message is left out, as it may quote the credentials.
        401 => {
            return Error::denied(format!("the schema registry at {url} rejected the credentials (HTTP 401)"))
                .remedy("check `username` and `password`, `token` or `auth` under [registry]");
        }
        403 => Error::denied(format!("not authorized to {doing} in the schema registry"))
            .remedy("grant that, or have the files that `viewtide schemas` writes registered for you"),
        404 | 405 => wrong_url(url, doing),
        409 => Error::refused(format!("cannot {doing}: it is incompatible with an earlier version"))
            .remedy(INCOMPATIBLE_REMEDY),
        408 | 429 | 500.. => failed(doing),
        _ => Error::refused(format!("the schema registry refused to {doing}"))
            .remedy("check the mode and the rules of the registry and of the subject"),
    };
    error.detail(format!("HTTP {status} {message}").trim_end())
}

fn wrong_url(url: &str, doing: &str) -> Error {
    Error::refused(format!("cannot {doing}: there is no schema registry at {url}")).remedy(
        "`url` under [registry] must be the root of a Confluent-compatible API, such as Apicurio's /apis/ccompat/v7",
    )
}

fn failed(doing: &str) -> Error {
    Error::unavailable(format!("the schema registry failed to {doing}")).remedy("check its health and run again")
}

pub(super) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    // An I/O error's `source` skips the error that it wraps.
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}
