//! OAUTHBEARER tokens, from `token_command` or from Google. One token serves all clients of a run.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use rdkafka::client::OAuthToken;
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::model::{Error, GoogleToken, GoogleTokens, KafkaAuth, Result, Secret};

const COMMAND_LIMIT: Duration = Duration::from_secs(20);
const COMMAND_STEP: Duration = Duration::from_millis(5);
const LONGEST_OUTPUT: u64 = 64 << 10;
/// For a token that comes with no expiry: short, since the command may have printed one from its own cache.
const ASSUMED_LIFE: SignedDuration = SignedDuration::from_mins(1);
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

#[derive(Deserialize)]
struct Printed {
    #[serde(alias = "access_token")]
    token: String,
    expiry: Option<Expiry>,
    expires_in: Option<u32>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Expiry {
    Time(Timestamp),
    UnixSeconds(f64),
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

/// No error quotes the command or what it printed: either may hold a secret.
fn run(command: &[Secret], dir: &Path, limit: Duration, stop: &CancellationToken) -> Result<String> {
    let (program, arguments) = command.split_first().ok_or_else(|| failed("it is empty"))?;
    let mut child = Command::new(program.expose())
        .args(arguments.iter().map(Secret::expose))
        .current_dir(dir)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(|error| failed(format!("it could not be started: {error}")))?;
    let output = collect(&mut child, limit, stop);
    if output.is_err() && child.kill().is_ok() {
        child.wait().ok();
    }
    output
}

fn collect(child: &mut Child, limit: Duration, stop: &CancellationToken) -> Result<String> {
    let stdout = child.stdout.take().ok_or_else(|| failed("it has no output"))?;
    let read = move || std::io::read_to_string(stdout.take(LONGEST_OUTPUT));
    let reader = thread::Builder::new().spawn(read).map_err(super::health::no_thread)?;
    let since = Instant::now();
    loop {
        match child.try_wait().map_err(failed)? {
            Some(status) if !status.success() => return Err(failed(format!("it ended with {status}"))),
            Some(_) if reader.is_finished() => break,
            _ if stop.is_cancelled() => return Err(Error::interrupted()),
            _ if since.elapsed() > limit => return Err(failed(format!("it did not finish within {limit:?}"))),
            _ => thread::sleep(COMMAND_STEP),
        }
    }
    let output = reader.join().ok().and_then(|output| output.ok()).ok_or_else(|| failed("its output is not text"))?;
    if output.len() as u64 == LONGEST_OUTPUT { Err(failed("its output is too long for a token")) } else { Ok(output) }
}

fn parse(output: &str, now: Timestamp) -> Result<Token> {
    let output = output.trim();
    let printed = if output.starts_with('{') {
        serde_json::from_str(output).map_err(|_| failed("its JSON lacks `token`, or has an expiry in another form"))?
    } else {
        Printed { token: output.to_owned(), expiry: None, expires_in: None }
    };
    if printed.token.is_empty() || !printed.token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(failed("it printed nothing, or more than a token"));
    }
    let expiry = match (printed.expiry, printed.expires_in) {
        (Some(Expiry::Time(time)), _) => time,
        (Some(Expiry::UnixSeconds(seconds)), _) => Timestamp::from_second(seconds as i64)
            .map_err(|_| failed("its `expiry` is too large for seconds since 1970; is it in milliseconds?"))?,
        (None, seconds) => now + seconds.map_or(ASSUMED_LIFE, |seconds| SignedDuration::from_secs(seconds.into())),
    };
    if expiry <= now {
        return Err(failed(format!("its token expired at {expiry}")));
    }
    Ok(Token { text: Secret::new(printed.token), expiry })
}

fn failed(detail: impl std::fmt::Display) -> Error {
    Error::denied("`token_command` gave no token for Kafka").detail(detail).remedy(
        "run it by hand: it must print only the token, or JSON with `token` and `expiry` (RFC 3339, or Unix seconds)",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn shell(script: &str) -> Vec<Secret> {
        ["sh", "-c", script].map(Secret::new).to_vec()
    }

    #[test]
    fn a_token_is_read_bare_or_from_json() {
        for (output, life) in [
            ("abc\r\n", 60),
            (r#"{"token": "abc", "expiry": 1800000900}"#, 900),
            (r#"{"token": "abc", "expiry": "2027-01-15T08:15:00Z"}"#, 900),
            (r#"{"access_token": "abc", "expires_in": 900, "token_type": "Bearer"}"#, 900),
        ] {
            let token = parse(output, NOW).unwrap();
            assert_eq!((token.text.expose(), token.expiry.duration_since(NOW).as_secs()), ("abc", life), "{output}");
        }
    }

    #[test]
    fn a_failing_command_is_explained_without_its_output() {
        for (script, cause) in [
            ("echo hunter2; echo hunter2 >&2; exit 3", "exit status: 3"),
            ("echo Logged in; echo hunter2", "more than a token"),
            ("true", "printed nothing"),
            (r#"echo '{"token": "hunter2", "expiry": "hunter2"}'"#, "another form"),
            (r#"echo '{"token": "hunter2", "expiry": 1}'"#, "expired"),
            (r#"echo '{"token": "hunter2", "expiry": 1800000900000}'"#, "milliseconds"),
        ] {
            let output = run(&shell(script), Path::new("."), COMMAND_LIMIT, &CancellationToken::new());
            let error = output.and_then(|output| parse(&output, NOW)).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_command_that_hangs_is_ended() {
        let error = run(&shell("exec sleep 600"), Path::new("."), Duration::from_millis(50), &CancellationToken::new());
        assert!(error.unwrap_err().to_string().contains("did not finish"));
    }

    #[test]
    fn one_run_of_the_command_serves_every_client() {
        let dir = tempfile::tempdir().unwrap();
        let auth = KafkaAuth::TokenCommand { command: shell("echo x >> runs; echo abc"), dir: dir.path().into() };
        let tokens = Tokens::new(auth, None, CancellationToken::new());
        assert_eq!([tokens.get().unwrap().token, tokens.get().unwrap().token], ["abc", "abc"]);
        assert_eq!(std::fs::read_to_string(dir.path().join("runs")).unwrap(), "x\n");
    }

    #[test]
    fn a_google_token_is_wrapped_with_its_principal() {
        let valid_until = NOW + SignedDuration::from_secs(900);
        let google = GoogleToken { access_token: Secret::new("ya29.abc"), valid_until, principal: None };
        assert!(wrap(&google, None, NOW).unwrap_err().to_string().contains(PRINCIPAL_VARIABLE));
        let token = wrap(&google, Some("sync@example.com".into()), NOW).unwrap();
        let decode = |part| String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).unwrap();
        assert_eq!(
            token.text.expose().split('.').map(decode).collect::<Vec<_>>(),
            [
                r#"{"typ":"JWT","alg":"GOOG_OAUTH2_TOKEN"}"#,
                r#"{"iss":"Google","sub":"sync@example.com","scope":"kafka","iat":1800000000,"exp":1800000900}"#,
                "ya29.abc",
            ]
        );
    }
}
