//! Names and quoting for PostgreSQL.

use xxhash_rust::xxh3::xxh3_64;

const MAX_NAME_BYTES: usize = 63;

pub(super) fn identifier(name: &str) -> String {
    format!("\"{}\"", stored_name(name).replace('"', "\"\""))
}

pub(super) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The name that PostgreSQL stores. It cuts a name in a query in the same way, so the full name still works there.
pub(super) fn stored_name(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

/// `name` and `suffix`, short enough to be stored whole with a number after it. A hash stands for what is cut off.
pub(super) fn derived_name(name: &str, suffix: &str) -> String {
    const MAX_KEPT_BYTES: usize = 40;
    if name.len() <= MAX_KEPT_BYTES {
        return format!("{name}{suffix}");
    }
    let kept = &name[..name.floor_char_boundary(MAX_KEPT_BYTES)];
    format!("{kept}_{:08x}{suffix}", xxh3_64(name.as_bytes()) as u32)
}

/// Whether a name survives Connect's lists of settings, and the sink, which escapes nothing in the SQL that it builds.
pub(super) fn is_safe_for_sink(name: &str) -> bool {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c));
    is_plain && name.trim() == name && name.len() <= MAX_NAME_BYTES
}
