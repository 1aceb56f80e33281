//! The one place that builds Kafka clients. Each gets a thread that serves its events and, in the end, closes it.

use std::ops::Deref;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::client::OAuthToken;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer as _, ProducerContext};
use tokio_util::sync::CancellationToken;

use super::deliveries::Deliveries;
use super::fault::Fault;
use super::health::Health;
use super::properties::{self, Role};
use super::token::Tokens;
use crate::model::{Error, GoogleTokens, KafkaSettings, Result, printable};

/// How soon a client's thread notices that the client was dropped. Events are served as they come.
const SERVE_STEP: Duration = Duration::from_millis(20);
/// How long the end of a run waits for clients to close, so that none is inside OpenSSL when the process exits.
const CLOSE_LIMIT: Duration = Duration::from_millis(500);

pub(super) type Consumer = BaseConsumer<Context<()>>;
pub(super) type Producer = BaseProducer<Context<Arc<Deliveries>>>;

/// What all clients of a run share.
pub(super) struct Shared {
    pub settings: KafkaSettings,
    pub health: Health,
    tokens: Tokens,
}

pub(super) struct Clients {
    shared: Arc<Shared>,
    /// Each client's thread holds a clone, so `closed` disconnects when the last has ended.
    open: Option<Sender<()>>,
    closed: Mutex<Receiver<()>>,
}

/// A client whose events are being served. Dropping it never waits.
pub(super) struct Served<K> {
    client: Arc<K>,
    _dropped: Sender<()>,
}

pub(super) struct Context<T> {
    shared: Arc<Shared>,
    own: T,
}

impl Clients {
    pub(super) fn new(
        settings: &KafkaSettings,
        google: Option<Arc<dyn GoogleTokens>>,
        stop: CancellationToken,
    ) -> Result<Self> {
        properties::check(settings)?;
        let tokens = Tokens::new(settings.auth.clone(), google, stop.clone());
        let shared = Arc::new(Shared { health: Health::new(settings, stop), settings: settings.clone(), tokens });
        let (open, closed) = mpsc::channel();
        Ok(Self { shared, open: Some(open), closed: Mutex::new(closed) })
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    pub(super) fn consumer(&self, role: &Role<'_>) -> Result<Served<Consumer>> {
        // Records go to an `Inbox` and errors to the context, so the poll's own result says nothing new.
        self.build(role, (), |consumer: &Consumer| drop(consumer.poll(SERVE_STEP)))
    }

    pub(super) fn producer(&self, role: &Role<'_>, deliveries: Arc<Deliveries>) -> Result<Served<Producer>> {
        self.build(role, deliveries, |producer: &Producer| {
            if producer.context().own.has_sender_served() {
                thread::sleep(SERVE_STEP)
            } else {
                producer.poll(SERVE_STEP)
            }
        })
    }

    fn build<T, K>(&self, role: &Role<'_>, own: T, serve: fn(&K)) -> Result<Served<K>>
    where
        T: Send + Sync,
        K: FromClientConfigAndContext<Context<T>> + Send + Sync + 'static,
    {
        let context = Context { shared: Arc::clone(&self.shared), own };
        #[expect(clippy::disallowed_methods, reason = "this is the one place")]
        let created = properties::config(&self.shared.settings, role).create_with_context(context);
        let client: Arc<K> = Arc::new(created.map_err(|error| self.unusable(&error))?);
        let (_dropped, dropped) = mpsc::channel();
        let (served, open) = (Arc::clone(&client), self.open.clone());
        let serving = move || {
            while dropped.try_recv() == Err(mpsc::TryRecvError::Empty) {
                serve(&served);
            }
            drop(served);
            drop(open);
        };
        thread::Builder::new().name("kafka-events".into()).spawn(serving).map_err(super::health::no_thread)?;
        Ok(Served { client, _dropped })
    }

    fn unusable(&self, error: &KafkaError) -> Error {
        let detail = match error {
            KafkaError::ClientCreation(reason) => properties::scrub(&self.shared.settings, reason),
            KafkaError::ClientConfig(_, _, key, _) => format!("librdkafka does not accept the value of `{key}`"),
            _ => "a setting holds a NUL character".to_owned(),
        };
        Error::config("the Kafka client cannot start with these settings")
            .detail(detail)
            .remedy("correct [kafka.properties]; a file that it names must exist and be readable")
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.open = None;
        if let Ok(closed) = self.closed.get_mut() {
            closed.recv_timeout(CLOSE_LIMIT).ok();
        }
    }
}

impl<K> Deref for Served<K> {
    type Target = Arc<K>;

    fn deref(&self) -> &Arc<K> {
        &self.client
    }
}

impl<T: Send + Sync> ClientContext for Context<T> {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        use RDKafkaLogLevel::{Alert, Critical, Debug, Emerg};
        // CONF lists the settings with their values.
        if facility == "CONF" {
            return;
        }
        let line = line.strip_prefix("[thrd:").and_then(|rest| rest.split_once("]: ")).map_or(line, |(_, rest)| rest);
        let line = || printable(&properties::scrub(&self.shared.settings, line));
        // librdkafka recovers from most of what it calls an error; the rest comes back as a failed call.
        match (level, facility) {
            (Emerg | Alert | Critical, _) => tracing::warn!(target: "librdkafka", facility, "{}", line()),
            (Debug, _) | (_, "CONFWARN") => tracing::trace!(target: "librdkafka", facility, "{}", line()),
            (_, "FAIL") => {
                tracing::debug!(target: "librdkafka", facility, "{}", line());
                self.shared.health.connection_failed(line());
            }
            _ => tracing::debug!(target: "librdkafka", facility, "{}", line()),
        }
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, error: KafkaError, reason: &str) {
        let reason = properties::scrub(&self.shared.settings, reason);
        self.shared.health.observe(Fault { reason, ..error.into() });
    }

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        let token = self.shared.tokens.get();
        self.shared.health.token_result(token.as_ref().err());
        Ok(token?)
    }
}

impl ConsumerContext for Context<()> {}

impl ProducerContext for Context<Arc<Deliveries>> {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, cost: usize) {
        self.own.report(result, cost);
    }
}
