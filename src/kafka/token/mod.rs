//! OAUTHBEARER tokens, from `token_command` or from Google. One token serves all clients of a run.

mod command;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use rdkafka::client::OAuthToken;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use self::command::{COMMAND_LIMIT, parse, run};
use crate::model::{Error, GoogleToken, GoogleTokens, KafkaAuth, Result, Secret};

/// Google's own Kafka login handler reads this too.
const PRINCIPAL_VARIABLE: &str = "GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL";

pub(super) struct Tokens {
    auth: KafkaAuth,
    google: Option<Arc<dyn GoogleTokens>>,
    stop: CancellationToken,
    /// With the time at which to replace it.
    cached: Mutex<Option<(Token, Timestamp)>>,
}

#[derive(Clone, Debug)]
struct Token {
    text: Secret,
    expiry: Timestamp,
}

impl Tokens {
    pub(super) fn new(auth: KafkaAuth, google: Option<Arc<dyn GoogleTokens>>, stop: CancellationToken) -> Self {
        Self { auth, google, stop, cached: Mutex::default() }
    }

    pub(super) fn get(&self) -> Result<OAuthToken> {
        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Timestamp::now();
        let token = match &*cached {
            Some((token, renew)) if now < *renew => token.clone(),
            _ => {
                let token = self.fetch(now)?;
                // librdkafka asks again at four fifths of a token's life, and must then get a new one.
                *cached = Some((token.clone(), now + token.expiry.duration_since(now) / 2));
                token
            }
        };
        let (text, lifetime_ms) = (token.text.expose().to_owned(), token.expiry.as_millisecond());
        // The broker takes the principal from the token; this name is only for librdkafka's logs.
        Ok(OAuthToken { token: text, principal_name: "viewtide".into(), lifetime_ms })
    }

    fn fetch(&self, now: Timestamp) -> Result<Token> {
        match (&self.auth, &self.google) {
            (KafkaAuth::TokenCommand { command, dir }, _) => parse(&run(command, dir, COMMAND_LIMIT, &self.stop)?, now),
            (KafkaAuth::Google, Some(google)) => wrap(&google.token()?, std::env::var(PRINCIPAL_VARIABLE).ok(), now),
            _ => Err(Error::config("Kafka's OAUTHBEARER login has no source of tokens")
                .remedy("under [kafka], set `token_command`, or `auth = \"google\"` with Google credentials")),
        }
    }
}

/// Google's brokers want the access token as the third part of something shaped like a JWT.
fn wrap(google: &GoogleToken, principal: Option<String>, now: Timestamp) -> Result<Token> {
    let principal =
        principal.filter(|name| !name.is_empty()).or_else(|| google.principal.clone()).ok_or_else(|| {
            Error::denied("Google's Kafka needs the account's email address, which these credentials do not tell")
                .remedy(format!("set {PRINCIPAL_VARIABLE} to it, or use `impersonate`"))
        })?;
    let header = json!({ "typ": "JWT", "alg": "GOOG_OAUTH2_TOKEN" });
    let (issued, expires) = (now.as_second(), google.valid_until.as_second());
    let claims = json!({ "iss": "Google", "sub": principal, "scope": "kafka", "iat": issued, "exp": expires });
    let parts = [&header.to_string(), &claims.to_string(), google.access_token.expose()];
    let text = Secret::new(parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join("."));
    Ok(Token { text, expiry: google.valid_until })
}
