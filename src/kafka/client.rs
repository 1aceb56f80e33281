//! The one place that builds Kafka clients. Each gets a thread that polls for its events and finally closes it.

use std::ops::Deref;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::client::NativeClient;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer as _, ProducerContext};
use tokio_util::sync::CancellationToken;

use super::deliveries::Deliveries;
use super::fault::{Fault, cannot_spawn};
use super::health::Health;
use super::login;
use super::properties::{self, Role};
use super::token::{TokenCache, TokenRefresher};
use crate::model::{Error, GoogleTokens, KafkaSettings, Result, printable};

/// How soon a client's thread notices that the client was dropped. Events do not wait for this.
const EVENT_POLL_TIMEOUT: Duration = Duration::from_millis(20);
/// How long the end of a run waits for clients to close, so that none is inside OpenSSL when the process exits.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) type Consumer = BaseConsumer<Context<()>>;
pub(super) type Producer = BaseProducer<Context<Arc<Deliveries>>>;

/// What all clients of a run share.
pub(super) struct Shared {
    pub settings: KafkaSettings,
    pub health: Health,
    /// `None` unless the login is OAUTHBEARER.
    tokens: Option<TokenCache>,
}

impl Shared {
    /// Makes text from librdkafka safe to show. It may quote a property, or a broker that quotes a login.
    fn redact(&self, text: &str) -> String {
        self.health.credentials.redact(&properties::redact(&self.settings, text))
    }
}

pub(super) struct ClientFactory {
    shared: Arc<Shared>,
    /// Each client's thread holds a clone of this sender, so `closed` disconnects when the last thread has ended.
    open: Option<Sender<()>>,
    closed: Mutex<Receiver<()>>,
}

/// A client with a thread that polls for its events. That thread closes the client, so dropping this never blocks.
pub(super) struct PolledClient<K> {
    client: Arc<K>,
    /// Dropping this tells the thread to end.
    _keep_polling: Sender<()>,
}

pub(super) struct Context<T> {
    shared: Arc<Shared>,
    /// A producer's [`Deliveries`]. A consumer has nothing here.
    state: T,
}

impl ClientFactory {
    pub(super) fn new(
        settings: &KafkaSettings,
        google: Option<Arc<dyn GoogleTokens>>,
        stop: CancellationToken,
    ) -> Result<Self> {
        properties::check(settings)?;
        login::check_mechanism(settings)?;
        let mut tokens = None;
        if login::uses_tokens(settings) {
            tokens = Some(TokenCache::new(settings, google, stop.clone())?);
        }
        let shared = Arc::new(Shared { health: Health::new(settings, stop), settings: settings.clone(), tokens });
        let (open, closed) = mpsc::channel();
        Ok(Self { shared, open: Some(open), closed: Mutex::new(closed) })
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    pub(super) fn consumer(&self, role: &Role<'_>) -> Result<PolledClient<Consumer>> {
        // Records go to a `FetchQueue` and errors go to the context, so the poll's result can be ignored.
        let poll = |consumer: &Consumer| drop(consumer.poll(EVENT_POLL_TIMEOUT));
        self.build(role, (), poll, |consumer| consumer.client().native_client())
    }

    pub(super) fn producer(&self, role: &Role<'_>, deliveries: Arc<Deliveries>) -> Result<PolledClient<Producer>> {
        let poll = |producer: &Producer| {
            if producer.context().state.take_sender_polled() {
                thread::sleep(EVENT_POLL_TIMEOUT)
            } else {
                producer.poll(EVENT_POLL_TIMEOUT)
            }
        };
        self.build(role, deliveries, poll, |producer| producer.client().native_client())
    }

    fn build<T, K>(
        &self,
        role: &Role<'_>,
        state: T,
        poll: fn(&K),
        native: fn(&K) -> &NativeClient,
    ) -> Result<PolledClient<K>>
    where
        T: Send + Sync,
        K: FromClientConfigAndContext<Context<T>> + Send + Sync + 'static,
    {
        let context = Context { shared: Arc::clone(&self.shared), state };
        #[expect(clippy::disallowed_methods, reason = "this is the one place")]
        let created = properties::config(&self.shared.settings, role).create_with_context(context);
        let client: Arc<K> = Arc::new(created.map_err(|error| self.creation_error(&error))?);
        let (keep_polling, handle_dropped) = mpsc::channel();
        let polled = Arc::clone(&client);
        let open = self.open.clone();
        let shared = Arc::clone(&self.shared);
        let event_loop = move || {
            let mut refresher = TokenRefresher::default();
            while handle_dropped.try_recv() == Err(mpsc::TryRecvError::Empty) {
                if let Some(tokens) = &shared.tokens {
                    refresher.refresh_if_due(native(&polled), tokens, &shared.health);
                }
                poll(&polled);
            }
            // Close the client before telling the factory that this thread has ended.
            drop(polled);
            drop(open);
        };
        thread::Builder::new().name("kafka-events".into()).spawn(event_loop).map_err(cannot_spawn)?;
        Ok(PolledClient { client, _keep_polling: keep_polling })
    }

    fn creation_error(&self, error: &KafkaError) -> Error {
        let detail = match error {
            KafkaError::ClientCreation(reason) => self.shared.redact(reason),
            KafkaError::ClientConfig(_, _, key, _) => format!("librdkafka does not accept the value of `{key}`"),
            _ => "a setting holds a NUL character".to_owned(),
        };
        Error::config("the Kafka client cannot start with these settings")
            .detail(detail)
            .remedy("correct [kafka.properties]; a file that it names must exist and be readable")
    }
}

impl Drop for ClientFactory {
    fn drop(&mut self) {
        self.open = None;
        if let Ok(closed) = self.closed.get_mut() {
            closed.recv_timeout(CLOSE_TIMEOUT).ok();
        }
    }
}

impl<K> Deref for PolledClient<K> {
    type Target = Arc<K>;

    fn deref(&self) -> &Arc<K> {
        &self.client
    }
}

impl<T: Send + Sync> ClientContext for Context<T> {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        use RDKafkaLogLevel::{Alert, Critical, Debug, Emerg};
        // The CONF facility lists the settings with their values, which may be secret.
        if facility == "CONF" {
            return;
        }
        let line = || printable(&self.shared.redact(strip_thread_name(line)));
        // librdkafka recovers from most of what it calls an error, and the rest comes back as a failed call. So only
        // the levels above that are warnings.
        if matches!(level, Emerg | Alert | Critical) {
            tracing::warn!(target: "librdkafka", facility, "{}", line());
        } else if matches!(level, Debug) || facility == "CONFWARN" {
            tracing::trace!(target: "librdkafka", facility, "{}", line());
        } else {
            tracing::debug!(target: "librdkafka", facility, "{}", line());
            if facility == "FAIL" {
                self.shared.health.record_connection_error(line());
            }
        }
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, error: KafkaError, reason: &str) {
        let reason = self.shared.redact(reason);
        self.shared.health.record_client_error(Fault { reason, ..error.into() });
    }
}

impl ConsumerContext for Context<()> {}

impl ProducerContext for Context<Arc<Deliveries>> {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, opaque: usize) {
        self.state.report(result, opaque);
    }
}

/// Removes the `[thrd:name]: ` with which librdkafka starts a log line.
fn strip_thread_name(line: &str) -> &str {
    if line.starts_with("[thrd:")
        && let Some((_, message)) = line.split_once("]: ")
    {
        return message;
    }
    line
}
