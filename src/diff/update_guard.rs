//! The update guard: holds a whole run back when so many rows have changed that the source is more likely broken.

use super::guard::is_over_the_limit;
use crate::model::View;

/// `keys` is the number of live keys before the run.
pub(crate) fn holds_updates(view: &View, updates: u64, keys: u64) -> bool {
    view.max_update_percent.is_some_and(|max_percent| is_over_the_limit(updates, keys, max_percent))
}

pub(crate) fn updates_warning(view: &View, updates: u64, keys: u64) -> String {
    let name = &view.name;
    format!(
        "{updates} of {keys} rows have changed, which is more than `max_update_percent` allows, so nothing was sent; \
         if the source is right, run `viewtide sync {name} --allow-updates`"
    )
}
