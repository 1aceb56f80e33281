//! The update guard: holds a whole run back when so many rows have changed that the source is more likely broken.

use super::guard::is_over_the_limit;
use super::window::Window;
use crate::model::{Options, View};

/// `keys` is the number of live keys before the run.
pub(crate) fn holds_updates(view: &View, updates: u64, keys: u64) -> bool {
    view.max_update_percent.is_some_and(|max_percent| is_over_the_limit(updates, keys, max_percent))
}

pub(crate) fn updates_warning(view: &View, options: &Options, window: &Window, updates: u64, keys: u64) -> String {
    let mut cause = format!("{updates} of {keys} rows have changed");
    if window.records_changed {
        cause += ", or differ for the new columns or settings";
    }
    // A plain run might not read these rows, and would then end the hold without sending them.
    let remedy = if options.reads_more_rows() {
        "repeat this command with `--allow-updates`".to_owned()
    } else {
        format!("run `viewtide sync {} --allow-updates`", view.name)
    };
    format!(
        "{cause}, which is more than `max_update_percent` allows, so nothing was sent; if the source is right, {remedy}"
    )
}
