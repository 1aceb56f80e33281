//! librdkafka's settings in three layers: viewtide's defaults, the user's properties, and what the protocol depends on.

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use crate::model::{Error, KafkaAuth, KafkaSettings, Result};
use crate::redactor::Redactor;

/// Settings reach librdkafka in no fixed order. One layer can override another only if both use the same name, so
/// each alias on the left is replaced by the name on its right.
const ALIASES: [(&str, &str); 8] = [
    ("compression.codec", "compression.type"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("message.send.max.retries", "retries"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

/// The short waits are for idle views, whose whole run is a few round trips. Fetches are small because their limit
/// counts compressed bytes, while each record in the queue takes kilobytes.
const DEFAULTS: [(&str, &str); 15] = [
    ("client.id", "viewtide"),
    ("compression.type", "lz4"),
    ("enable.metrics.push", "false"),
    ("fetch.error.backoff.ms", "50"),
    ("fetch.max.bytes", "524288"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "10"),
    ("linger.ms", "50"),
    // librdkafka refuses a fetch limit below this. A writer sets its own.
    ("message.max.bytes", "500000"),
    ("queued.max.messages.kbytes", "16384"),
    ("queued.min.messages", "5000"),
    ("reconnect.backoff.max.ms", "1000"),
    ("reconnect.backoff.ms", "20"),
    ("retry.backoff.ms", "10"),
    ("socket.keepalive.enable", "true"),
];
const TOKEN_DEFAULTS: [(&str, &str); 2] = [("security.protocol", "SASL_SSL"), ("sasl.mechanism", "OAUTHBEARER")];
/// librdkafka reads this only for its own OIDC client, which is not built in. So viewtide passes it on with each token.
pub(super) const SASL_EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const MAX_BATCH_BYTES: usize = 1_000_000;
/// librdkafka's size check adds a generous estimate of a record's framing. With this margin it never refuses a record
/// that passed ours.
const FRAMING_MARGIN: usize = 1024;

/// What a client is for.
pub(super) enum Role<'a> {
    /// Describes and creates topics, and asks for offsets.
    Admin,
    Writer {
        transactional_id: &'a str,
        batch_bytes: usize,
        record_bytes: usize,
    },
    /// Writes one small record.
    GroupWriter {
        transactional_id: &'a str,
        record_bytes: usize,
    },
    Reader {
        group_id: &'a str,
        read_committed: bool,
        /// Whether it waits for new records, instead of stopping at an end offset.
        follows: bool,
    },
}

/// Rejects every property that librdkafka would reject. The error names only the keys, whereas librdkafka's own message
/// would quote a value.
pub(super) fn check(settings: &KafkaSettings) -> Result<()> {
    let mut facts = Vec::new();
    for (key, value) in librdkafka_properties(settings) {
        let fact = match ClientConfig::new().set(key, value).create_native_config() {
            Ok(_) => continue,
            Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => "is not a librdkafka setting",
            Err(_) => "has a value that this build of librdkafka does not accept",
        };
        facts.push(format!("`{key}` under [kafka.properties] {fact}"));
    }
    if facts.is_empty() {
        return Ok(());
    }
    Err(Error::config(facts.join("; "))
        .remedy("librdkafka's CONFIGURATION.md lists the settings and their values; Java's often differ"))
}

/// The value that clients get for one of the login's settings, from the user or by default.
pub(crate) fn effective<'a>(settings: &'a KafkaSettings, name: &str) -> Option<&'a str> {
    if let Some((_, value)) = librdkafka_properties(settings).filter(|(key, _)| canonical_name(key) == name).last() {
        return Some(value);
    }
    if matches!(settings.auth, KafkaAuth::Properties) {
        return None;
    }
    let (_, default) = TOKEN_DEFAULTS.into_iter().find(|(key, _)| *key == name)?;
    Some(default)
}

fn librdkafka_properties(settings: &KafkaSettings) -> impl Iterator<Item = (&str, &str)> {
    let properties = settings.properties.iter().map(|(key, value)| (key.as_str(), value.expose()));
    properties.filter(|(key, _)| *key != SASL_EXTENSIONS)
}

pub(super) fn config(settings: &KafkaSettings, role: &Role<'_>) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set_log_level(RDKafkaLogLevel::Debug);
    set(&mut config, &DEFAULTS);
    if !matches!(settings.auth, KafkaAuth::Properties) {
        set(&mut config, &TOKEN_DEFAULTS);
    }
    for (key, value) in librdkafka_properties(settings) {
        config.set(canonical_name(key), value);
    }
    set(&mut config, &[("bootstrap.servers", &settings.brokers), ("allow.auto.create.topics", "false")]);
    config.remove("group.id").remove("transactional.id");
    match *role {
        // Offset queries follow the isolation level, and a partition's end must count uncommitted records.
        Role::Admin => set(&mut config, &[("isolation.level", "read_uncommitted")]),
        Role::Writer { transactional_id, batch_bytes, record_bytes } => {
            configure_writer(&mut config, transactional_id, batch_bytes, record_bytes)
        }
        Role::GroupWriter { transactional_id, record_bytes } => {
            configure_group_writer(&mut config, transactional_id, record_bytes)
        }
        Role::Reader { group_id, read_committed, follows } => {
            configure_reader(&mut config, group_id, read_committed, follows)
        }
    }
    config
}

fn canonical_name(key: &str) -> &str {
    match ALIASES.iter().find(|(alias, _)| *alias == key) {
        Some((_, name)) => name,
        None => key,
    }
}

fn configure_writer(config: &mut ClientConfig, transactional_id: &str, batch_bytes: usize, record_bytes: usize) {
    let fixed = [
        ("transactional.id", transactional_id),
        ("transaction.timeout.ms", "600000"),
        ("enable.idempotence", "true"),
        ("acks", "all"),
        ("delivery.report.only.error", "false"),
        ("batch.size", &batch_bytes.clamp(1, MAX_BATCH_BYTES).to_string()),
        ("message.max.bytes", &(record_bytes + FRAMING_MARGIN).to_string()),
        // The `budget` module limits the queue, so librdkafka's own limits are lifted.
        ("queue.buffering.max.messages", "0"),
        ("queue.buffering.max.kbytes", "1048576"),
    ];
    set(config, &fixed);
}

/// All groups share a topic, so a transaction that a killed writer has left open holds up the readers of every group.
/// Its timeout is short enough that the broker aborts it before they give up.
fn configure_group_writer(config: &mut ClientConfig, transactional_id: &str, record_bytes: usize) {
    configure_writer(config, transactional_id, record_bytes, record_bytes);
    set(config, &[("transaction.timeout.ms", "10000"), ("linger.ms", "0")]);
    // librdkafka refuses values of these that exceed the transaction's timeout, and derives them from it otherwise.
    config.remove("socket.timeout.ms").remove("message.timeout.ms");
}

fn configure_reader(config: &mut ClientConfig, group_id: &str, read_committed: bool, follows: bool) {
    let fixed = [
        ("group.id", group_id),
        ("isolation.level", if read_committed { "read_committed" } else { "read_uncommitted" }),
        ("auto.offset.reset", "error"),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("enable.partition.eof", "true"),
    ];
    set(config, &fixed);
    if follows {
        config.set("fetch.wait.max.ms", "500");
    }
}

fn set(config: &mut ClientConfig, pairs: &[(&str, &str)]) {
    config.extend(pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
}

/// A redactor for the properties that are credentials.
pub(super) fn credentials(settings: &KafkaSettings) -> Redactor {
    let redactor = Redactor::default();
    for (key, value) in &settings.properties {
        if key.ends_with(".password") || key == "ssl.key.pem" {
            redactor.add(value.expose());
        }
    }
    redactor
}

/// Replaces each property's value with its key in text from librdkafka, since a value may be a secret.
pub(super) fn redact(settings: &KafkaSettings, text: &str) -> String {
    // Small numbers and words as short as `ssl` are not secrets, and would match all over the text.
    let may_be_secret = |value: &str| value.len() > 3 && value.parse::<u16>().is_err();
    let mut properties: Vec<_> =
        settings.properties.iter().filter(|(_, value)| may_be_secret(value.expose())).collect();
    // The longest value goes first, because it may contain a shorter one.
    properties.sort_by_key(|(_, value)| std::cmp::Reverse(value.expose().len()));
    let mut text = text.to_owned();
    for (key, value) in properties {
        text = text.replace(value.expose(), &format!("<{key}>"));
    }
    text
}
