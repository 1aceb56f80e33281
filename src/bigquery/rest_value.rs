//! The values in a REST page, parsed from its JSON.

use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// A value without the `{"f": ...}` and `{"v": ...}` objects that REST wraps it in. Every scalar is text, and a row, a
/// struct and an array are all lists.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum RestValue {
    Null,
    Text(String),
    List(Vec<RestValue>),
}

impl RestValue {
    /// The field at `index` of a row or a struct.
    pub(super) fn field(&self, index: usize) -> Option<&Self> {
        let Self::List(fields) = self else { return None };
        fields.get(index)
    }
}

impl<'de> Deserialize<'de> for RestValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RestValueVisitor)
    }
}

struct RestValueVisitor;

impl<'de> Visitor<'de> for RestValueVisitor {
    type Value = RestValue;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a BigQuery value")
    }

    fn visit_unit<E>(self) -> Result<RestValue, E> {
        Ok(RestValue::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<RestValue, E> {
        Ok(RestValue::Text(text.to_owned()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<RestValue, E> {
        Ok(RestValue::Text(number.to_string()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<RestValue, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element()? {
            list.push(item);
        }
        Ok(RestValue::List(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut wrapper: A) -> Result<RestValue, A::Error> {
        // A wrapper has a single entry, and its key does not matter.
        match wrapper.next_entry::<IgnoredAny, RestValue>()? {
            Some((_, value)) => Ok(value),
            None => Ok(RestValue::Null),
        }
    }
}
