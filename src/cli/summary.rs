//! The last line of a command's text, which says how its views fared.

use super::format::{pluralize, short_list};
use crate::model::Status;

/// Sorts the views that failed first, and then those that need attention.
pub(super) fn urgency(status: Status) -> u8 {
    match status {
        Status::Failed => 0,
        Status::Attention => 1,
        Status::Ok => 2,
    }
}

/// "43 views: 1 failed (a), 2 need attention (b, c), 40 ok." It names them, as their messages may have left the screen.
pub(super) fn summary<'a>(views: impl Iterator<Item = (&'a String, Status)>) -> String {
    let views: Vec<_> = views.collect();
    let names_with = |wanted: Status| -> Vec<&str> {
        views.iter().filter(|(_, status)| *status == wanted).map(|(name, _)| name.as_str()).collect()
    };
    let failed = names_with(Status::Failed);
    let attention = names_with(Status::Attention);
    let ok = names_with(Status::Ok);

    let mut parts = Vec::new();
    if !failed.is_empty() {
        parts.push(format!("{} failed ({})", failed.len(), short_list(&failed)));
    }
    if !attention.is_empty() {
        let verb = if attention.len() == 1 { "needs" } else { "need" };
        parts.push(format!("{} {verb} attention ({})", attention.len(), short_list(&attention)));
    }
    if !ok.is_empty() || parts.is_empty() {
        parts.push(format!("{} ok", ok.len()));
    }
    format!("{}: {}.", pluralize(views.len(), "view"), parts.join(", "))
}
