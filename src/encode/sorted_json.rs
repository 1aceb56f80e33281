//! A canonical form of JSON text, with sorted keys and no whitespace, so that equal documents hash alike. Numbers and
//! strings stay as written, so no digit is lost.

use std::fmt;

use serde::Deserializer as _;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::json;

/// Values that are nested deeper are copied unsorted. This bounds the recursion, and how often a byte is parsed.
const MAX_DEPTH: usize = 64;

/// The raw text of a key, with its quotes, and of its value. An array's item has an empty key.
type Member<'a> = (&'a str, &'a str);

/// Puts JSON texts into the canonical form. It reuses its buffers from one text to the next.
#[derive(Default)]
pub(crate) struct JsonCanonicalizer<'a> {
    /// A stack of the members of every object and array that is being written, outermost first.
    members: Vec<Member<'a>>,
    sorted: Vec<u8>,
}

impl<'a> JsonCanonicalizer<'a> {
    /// Returns the canonical form of `text`, or `text` unchanged if it is not JSON.
    pub(crate) fn sort(&mut self, text: &'a str) -> &[u8] {
        self.members.clear();
        self.sorted.clear();
        let value = text.trim_matches([' ', '\t', '\n', '\r']);
        // Objects and arrays are validated while they are written, so only a scalar needs checking here.
        let is_json = value.starts_with(['{', '[']) || serde_json::from_str::<&RawValue>(value).is_ok();
        if is_json && write_sorted(value, 0, &mut self.members, &mut self.sorted).is_ok() {
            &self.sorted
        } else {
            text.as_bytes()
        }
    }
}

/// The direct members of a JSON object, which probably has about `expected` of them. `None` if it is no object.
pub(super) fn members(object: &[u8], expected: usize) -> Option<Vec<Member<'_>>> {
    let mut members = Vec::with_capacity(expected);
    let mut parser = serde_json::Deserializer::from_str(str::from_utf8(object).ok()?);
    parser.deserialize_map(MemberCollector(&mut members)).ok()?;
    parser.end().ok()?;
    Some(members)
}

fn write_sorted<'a>(
    value: &'a str,
    depth: usize,
    members: &mut Vec<Member<'a>>,
    out: &mut Vec<u8>,
) -> serde_json::Result<()> {
    let brackets = match value.as_bytes().first() {
        Some(b'{') if depth < MAX_DEPTH => *b"{}",
        Some(b'[') if depth < MAX_DEPTH => *b"[]",
        _ => {
            out.extend_from_slice(value.as_bytes());
            return Ok(());
        }
    };
    let start = members.len();
    let mut parser = serde_json::Deserializer::from_str(value);
    parser.deserialize_any(MemberCollector(members))?;
    parser.end()?;
    // The sort is stable, so an array's items and an object's duplicate keys keep their order.
    members[start..].sort_by_key(|&(name, _)| name);
    let written = json::write_list(brackets, start..members.len(), out, |index, out| {
        let (name, value) = members[index];
        if !name.is_empty() {
            out.extend_from_slice(name.as_bytes());
            out.push(b':');
        }
        write_sorted(value, depth + 1, members, out)
    });
    members.truncate(start);
    written
}

/// Pushes the direct members of one object or array, as raw text.
struct MemberCollector<'a, 'b>(&'b mut Vec<Member<'a>>);

impl<'a> Visitor<'a> for MemberCollector<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some((name, value)) = object.next_entry::<&RawValue, &RawValue>()? {
            self.0.push((name.get(), value.get()));
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<(), A::Error> {
        while let Some(item) = array.next_element::<&RawValue>()? {
            self.0.push(("", item.get()));
        }
        Ok(())
    }
}
