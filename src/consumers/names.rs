//! Names for the columns that only the consumer has.

/// The column for a record's key bytes. It identifies a row also where a part of the key is NULL.
pub(super) const RAW_KEY: &str = "viewtide_key";

/// `wanted`, followed by the lowest number that makes it differ from all that are `taken`, if it needs one.
pub(super) fn unused_name(wanted: &str, taken: &[String]) -> String {
    let mut name = wanted.to_owned();
    let mut number = 1;
    while taken.iter().any(|other| other.eq_ignore_ascii_case(&name)) {
        number += 1;
        name = format!("{wanted}{number}");
    }
    name
}
