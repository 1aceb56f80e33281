//! A schema registry with Confluent's API.
//!
//! schema_registry_converter makes the calls, with two exceptions. Its compatibility check uses a path that not every
//! registry has. And it tells an HTTP status only in prose, so a request that fails with no registry error code, as
//! at a proxy, is made once more directly to learn the status. Every request here is idempotent.

mod failure;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use reqwest::header::CONTENT_TYPE;
use schema_registry_converter::async_impl::schema_registry::{SrSettings, get_all_versions, perform_sr_call};
use schema_registry_converter::error::SRCError;
use schema_registry_converter::schema_registry_common::SrCall;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use self::failure::Failure;
pub(crate) use self::failure::INCOMPATIBLE_REMEDY;
use crate::model::{Error, GoogleTokens, Registry, RegistryAuth, RegistrySettings, Result, Secret};

const REQUEST_LIMIT: Duration = Duration::from_secs(15);
/// For a call with its retries. Also how long the other views take a registry's silence on trust.
const PATIENCE: Duration = Duration::from_secs(30);
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(4);

pub(crate) struct SchemaRegistry {
    settings: RegistrySettings,
    google: Option<Arc<dyn GoogleTokens>>,
    runtime: Handle,
    stop: CancellationToken,
    session: Mutex<Option<Arc<Session>>>,
    unreachable: Mutex<Option<(Instant, Error)>>,
    /// Views take turns: Apicurio's embedded database deadlocks on registrations that overlap.
    registering: Mutex<()>,
}

/// The clients for one set of credentials.
struct Session {
    settings: RegistrySettings,
    client: SrSettings,
    direct: OnceLock<Result<reqwest::Client, Failure>>,
}

/// A request as it goes over HTTP: a POST if it has a body.
struct Request<'a> {
    path: String,
    body: Option<&'a str>,
}

impl SchemaRegistry {
    /// Does not wait for the network.
    pub(crate) fn connect(
        settings: &RegistrySettings,
        google: Option<Arc<dyn GoogleTokens>>,
        runtime: Handle,
        stop: CancellationToken,
    ) -> Result<Self> {
        if matches!(settings.auth, RegistryAuth::Google) && google.is_none() {
            return Err(Error::config("the registry has `auth = \"google\"`, but there are no Google credentials")
                .remedy("remove `auth = \"none\"` under [bigquery], or give the registry another login"));
        }
        // An error means that a provider is installed already.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no second C library")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let (session, unreachable, registering) = Default::default();
        Ok(Self { settings: settings.clone(), google, runtime, stop, session, unreachable, registering })
    }

    /// With the subject's latest version; true if it has none. Writes nothing.
    pub(crate) fn is_compatible(&self, subject: &str, schema: &str) -> Result<bool> {
        let body = body(schema);
        let request = Request { path: format!("compatibility/subjects/{subject}/versions/latest"), body: Some(&body) };
        let answer = self.call(&format!("check a schema for {subject}"), async |session| {
            session.direct(&request).await?["is_compatible"].as_bool().ok_or(Failure::NotARegistry)
        })?;
        Ok(answer.unwrap_or(true))
    }

    /// `None` if the registry says that the subject, version or schema is missing.
    fn call<T>(&self, doing: &str, attempt: impl AsyncFn(&Session) -> Result<T, Failure>) -> Result<Option<T>> {
        let unreachable = || self.unreachable.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, error)) = unreachable().as_ref().filter(|(since, _)| since.elapsed() < PATIENCE) {
            return Err(error.clone());
        }
        let session = self.session()?;
        let outcome = self.runtime.block_on(self.stop.run_until_cancelled(async {
            let attempts = (|| attempt(&session)).retry(RETRIES).when(Failure::may_pass);
            tokio::time::timeout(PATIENCE, attempts).await.unwrap_or(Err(Failure::silence()))
        }));
        match outcome.ok_or_else(Error::interrupted)? {
            Ok(answer) => Ok(Some(answer)),
            Err(failure) if failure.is_missing() => Ok(None),
            Err(failure) => {
                let error = failure.error(&self.settings.url, doing);
                if matches!(failure, Failure::Unreachable(_)) {
                    *unreachable() = Some((Instant::now(), error.clone()));
                }
                Err(error)
            }
        }
    }

    /// The crate fixes a token when its client is built, so a new Google token needs a new session.
    fn session(&self) -> Result<Arc<Session>> {
        let token = match (&self.settings.auth, &self.google) {
            (RegistryAuth::Google, Some(google)) => Some(google.token()?.access_token),
            _ => None,
        };
        let mut current = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(session) = current.as_ref().filter(|session| token.is_none() || session.token() == token.as_ref()) {
            return Ok(Arc::clone(session));
        }
        let auth = token.map_or_else(|| self.settings.auth.clone(), RegistryAuth::Bearer);
        let session = Session::new(RegistrySettings { url: self.settings.url.clone(), auth })?;
        Ok(Arc::clone(current.insert(Arc::new(session))))
    }
}

impl Registry for SchemaRegistry {
    fn lookup(&self, subject: &str, schema: &str) -> Result<Option<u32>> {
        let body = body(schema);
        let request = Request { path: format!("subjects/{subject}"), body: Some(&body) };
        self.call(&format!("look up a schema of {subject}"), async |session| {
            session.id(SrCall::PostForVersion(subject, &body), &request).await
        })
    }

    fn register(&self, subject: &str, schema: &str) -> Result<u32> {
        let (body, doing) = (body(schema), format!("register a schema for {subject}"));
        let request = Request { path: format!("subjects/{subject}/versions"), body: Some(&body) };
        let _turn = self.registering.lock().unwrap_or_else(PoisonError::into_inner);
        self.call(&doing, async |session| session.id(SrCall::PostNew(subject, &body), &request).await)?
            .ok_or_else(|| Failure::NotARegistry.error(&self.settings.url, &doing))
    }

    fn versions(&self, subject: &str) -> Result<Vec<String>> {
        let (path, doing) = (format!("subjects/{subject}/versions"), format!("read the schemas of {subject}"));
        let list = Request { path: path.clone(), body: None };
        let numbers = self.call(&doing, async |session| {
            session.checked(get_all_versions(&session.client, subject.to_owned()).await, &list).await
        })?;
        let mut numbers = numbers.unwrap_or_default();
        numbers.sort_unstable();
        let version = |number| {
            let (call, path) = (SrCall::GetBySubjectAndVersion(subject, number), format!("{path}/{number}"));
            self.call(&doing, async |session| session.text(call, &path).await).transpose()
        };
        numbers.into_iter().filter_map(version).collect()
    }

    fn schema(&self, id: u32) -> Result<Option<String>> {
        let path = format!("schemas/ids/{id}");
        self.call(&format!("read schema {id}"), async |session| session.text(SrCall::GetById(id), &path).await)
    }
}

impl Session {
    fn new(settings: RegistrySettings) -> Result<Self> {
        let mut builder = SrSettings::new_builder(settings.url.clone());
        match &settings.auth {
            RegistryAuth::Basic { username, password } => {
                builder.set_basic_authorization(username, Some(password.expose()))
            }
            RegistryAuth::Bearer(token) => builder.set_token_authorization(token.expose()),
            RegistryAuth::None | RegistryAuth::Google => &mut builder,
        };
        let client = builder.set_timeout(REQUEST_LIMIT).build().map_err(|error| {
            Error::unavailable("cannot set up a client for the schema registry")
                .detail(failure::root_cause(&error))
                .remedy("install the system's CA certificates, or point SSL_CERT_FILE at a file of them")
        })?;
        Ok(Self { settings, client, direct: OnceLock::new() })
    }

    fn token(&self) -> Option<&Secret> {
        if let RegistryAuth::Bearer(token) = &self.settings.auth { Some(token) } else { None }
    }

    async fn id(&self, call: SrCall<'_>, request: &Request<'_>) -> Result<u32, Failure> {
        self.checked(perform_sr_call(&self.client, call).await, request).await?.id.ok_or(Failure::NotARegistry)
    }

    async fn text(&self, call: SrCall<'_>, path: &str) -> Result<String, Failure> {
        let request = Request { path: path.to_owned(), body: None };
        self.checked(perform_sr_call(&self.client, call).await, &request).await?.schema.ok_or(Failure::NotARegistry)
    }

    async fn checked<T>(&self, outcome: Result<T, SRCError>, request: &Request<'_>) -> Result<T, Failure> {
        match outcome.map_err(|error| Failure::of(&error)) {
            Ok(answer) => Ok(answer),
            Err(Some(failure)) => Err(failure),
            Err(None) => Err(self.direct(request).await.err().unwrap_or(Failure::Passing)),
        }
    }

    async fn direct(&self, request: &Request<'_>) -> Result<Value, Failure> {
        let build = || reqwest::Client::builder().timeout(REQUEST_LIMIT).build().map_err(|it| Failure::transport(&it));
        let client = self.direct.get_or_init(build).as_ref().map_err(Failure::clone)?;
        let url = format!("{}/{}", self.settings.url, request.path);
        let builder = match request.body {
            Some(body) => {
                client.post(url).header(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json").body(body.to_owned())
            }
            None => client.get(url),
        };
        let builder = match &self.settings.auth {
            RegistryAuth::Basic { username, password } => builder.basic_auth(username, Some(password.expose())),
            RegistryAuth::Bearer(token) => builder.bearer_auth(token.expose()),
            RegistryAuth::None | RegistryAuth::Google => builder,
        };
        let response = builder.send().await.map_err(|error| Failure::transport(&error))?;
        let status = response.status();
        let bytes = response.bytes().await.map_err(|error| Failure::transport(&error))?;
        let answer = serde_json::from_slice(&bytes).unwrap_or_default();
        if status.is_success() { Ok(answer) } else { Err(Failure::answer(status.as_u16(), &answer)) }
    }
}

fn body(schema: &str) -> String {
    json!({ "schema": schema }).to_string()
}
