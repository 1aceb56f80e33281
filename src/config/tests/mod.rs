//! Every test goes through `Config`, with text as a user would write it.

mod columns;
mod docs;
mod file;
mod groups;
mod running;
mod services;
mod spellings;
mod views;

use std::path::Path;

use super::Config;
use crate::model::{ErrorKind, Result, View};

const PATH: &str = "/etc/viewtide/viewtide.toml";
const HOME: &str = "[bigquery]\nproject = 'acme'\ndataset = 'gold'\n";
const SECRET: &str = "hunter2";

fn env(name: &str) -> Option<String> {
    let value = match name {
        "SECRET" => SECRET,
        "AWKWARD" => " a\"b'\\ # ${SECRET}\n",
        "EMPTY" => "",
        "TWELVE" => "12",
        "NO" => "False",
        _ => return None,
    };
    Some(value.to_owned())
}

fn parse(text: &str) -> Result<Config> {
    Config::parse(text, Path::new(PATH), &env)
}

/// `rest` follows a working `[bigquery]` table, from line 4 on.
fn config(rest: &str) -> Config {
    parse(&format!("{HOME}{rest}")).unwrap_or_else(|error| panic!("{rest}\n{error}"))
}

/// The last view of a config.
fn view(rest: &str) -> View {
    config(rest).views.pop().unwrap()
}

/// Checks that the file is refused at `line`, for `cause`, with no secret shown.
#[track_caller]
fn file_refused(text: &str, line: usize, cause: &str) {
    let Err(error) = parse(text) else { panic!("accepted:\n{text}") };
    let shown = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(shown.starts_with(&format!("{PATH}:{line}: ")) && shown.contains(cause), "{text:.500}\n{shown}");
    assert!(!format!("{error:?}").contains(SECRET), "{shown}");
}

/// The same for what follows a working `[bigquery]` table, whose last line is at fault.
#[track_caller]
fn refused(rest: &str, cause: &str) {
    file_refused(&format!("{HOME}{rest}"), 3 + rest.lines().count(), cause);
}
