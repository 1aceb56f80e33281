//! Runs `token_command`, and reads what it prints.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::Token;
use crate::kafka::health::no_thread;
use crate::model::{Error, Result, Secret};

pub(super) const COMMAND_LIMIT: Duration = Duration::from_secs(20);
const COMMAND_STEP: Duration = Duration::from_millis(5);
const LONGEST_OUTPUT: u64 = 64 << 10;
/// For a token that comes with no expiry: short, since the command may have printed one from its own cache.
const ASSUMED_LIFE: SignedDuration = SignedDuration::from_mins(1);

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

/// No error quotes the command or what it printed: either may hold a secret.
pub(super) fn run(command: &[Secret], dir: &Path, limit: Duration, stop: &CancellationToken) -> Result<String> {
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
    let reader = thread::Builder::new().spawn(read).map_err(no_thread)?;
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

pub(super) fn parse(output: &str, now: Timestamp) -> Result<Token> {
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
