//! Where a consumer finds Kafka and the registry, and which kind of login each asks for.

use crate::model::{RegistryAuth, RegistrySettings};

pub(crate) struct Endpoints {
    pub brokers: String,
    pub login: KafkaLogin,
    /// `None` if the values are JSON. A key is always read as plain text or bytes.
    pub registry: Option<RegistryEndpoint>,
}

/// It holds no text from the config, so it cannot hold a secret.
pub(crate) struct KafkaLogin {
    protocol: &'static str,
    mechanism: &'static str,
    has_own_ca: bool,
    has_client_certificate: bool,
}

/// How a consumer's file spells what only its user can fill in.
pub(super) type Placeholder = fn(&str) -> String;

impl KafkaLogin {
    /// `property` gives the value that viewtide's own clients have for a librdkafka setting.
    pub(crate) fn new<'a>(property: impl Fn(&str) -> Option<&'a str>) -> Self {
        let one_of = |name: &str, known: [&'static str; 4]| {
            let value = property(name).unwrap_or_default().trim();
            known.into_iter().find(|known| known.eq_ignore_ascii_case(value)).unwrap_or(known[0])
        };
        // `probe` stands for the system's CAs.
        let is_set = |name: &str| property(name).is_some_and(|value| !matches!(value, "" | "probe"));
        Self {
            protocol: one_of("security.protocol", ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]),
            mechanism: one_of("sasl.mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]),
            has_own_ca: is_set("ssl.ca.location") || is_set("ssl.ca.pem"),
            has_client_certificate: is_set("ssl.certificate.location")
                || is_set("ssl.certificate.pem")
                || is_set("ssl.keystore.location"),
        }
    }

    /// The same login for Java's client, whose classes are in `package`.
    pub(super) fn java_properties(&self, package: &str, placeholder: Placeholder) -> Vec<(&'static str, String)> {
        let mut properties = vec![("security.protocol", self.protocol.to_owned())];
        if self.protocol.starts_with("SASL") {
            properties.push(("sasl.mechanism", self.mechanism.to_owned()));
            let security = format!("{package}.common.security");
            if self.mechanism == "OAUTHBEARER" {
                let module = format!("{security}.oauthbearer.OAuthBearerLoginModule");
                properties.push(("sasl.jaas.config", format!("{module} required;")));
                properties.push(("sasl.login.callback.handler.class", placeholder("KAFKA_LOGIN_HANDLER")));
            } else {
                let module =
                    if self.mechanism == "PLAIN" { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
                let username = placeholder("KAFKA_USERNAME");
                let password = placeholder("KAFKA_PASSWORD");
                let login = format!("{security}.{module} required username=\"{username}\" password=\"{password}\";");
                properties.push(("sasl.jaas.config", login));
            }
        }
        let uses_tls = self.protocol.ends_with("SSL");
        if uses_tls && self.has_own_ca {
            properties.push(("ssl.truststore.type", "PEM".to_owned()));
            properties.push(("ssl.truststore.location", placeholder("KAFKA_CA_FILE")));
        }
        if uses_tls && self.has_client_certificate {
            properties.push(("ssl.keystore.type", "PKCS12".to_owned()));
            properties.push(("ssl.keystore.location", placeholder("KAFKA_KEYSTORE_FILE")));
            properties.push(("ssl.keystore.password", placeholder("KAFKA_KEYSTORE_PASSWORD")));
        }
        properties
    }
}

pub(crate) struct RegistryEndpoint {
    /// Comma-separated, and without credentials.
    pub(super) url: String,
    pub(super) login: RegistryLogin,
}

#[derive(Clone, Copy)]
pub(super) enum RegistryLogin {
    None,
    Basic,
    Bearer,
}

impl RegistryEndpoint {
    pub(crate) fn new(settings: &RegistrySettings) -> Self {
        let login = match settings.auth {
            RegistryAuth::None => RegistryLogin::None,
            RegistryAuth::Basic { .. } => RegistryLogin::Basic,
            RegistryAuth::Bearer(_) | RegistryAuth::Google => RegistryLogin::Bearer,
        };
        Self { url: settings.url.clone(), login }
    }
}
