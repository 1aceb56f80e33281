//! The manifest, which lists the files of one generation of the mirror, and the names of those files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::format::Extent;

/// Every file of a mirror has a name that starts with this.
pub(super) const FILE_PREFIX: &str = "mirror-";

/// How a checkpoint refers to a manifest. Generation 0 is the empty mirror, which has no file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Generation {
    pub(super) number: u64,
    pub(super) checksum: u64,
}

/// The manifest's file, as JSON. A release that does not know its format cannot parse it, and rebuilds the mirror.
#[derive(Serialize, Deserialize)]
pub(super) enum ManifestFile {
    #[serde(rename = "format 2")]
    Format2(BTreeMap<i32, Segment>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Segment {
    /// The base, and then the deltas from the oldest to the newest.
    pub layers: Vec<Layer>,
    pub keys: u64,
    /// The keys whose cursor is known.
    pub confirmed_keys: u64,
    /// A pull has confirmed every row that the view had in this segment, so `confirmed_keys` is their number.
    pub is_confirmed: bool,
}

impl Segment {
    pub(super) fn is_format_1(&self) -> bool {
        self.layers.iter().any(|layer| matches!(layer.root, Root::Format1 { .. }))
    }
}

/// One file of entries, sorted by key hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Layer {
    /// The generation that wrote the file. Later generations reuse it.
    pub generation: u64,
    /// Removals count too.
    pub entries: u64,
    pub root: Root,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Root {
    Block(Extent),
    #[serde(skip)]
    Format1 {
        checksum: u64,
    },
}

pub(super) fn manifest_file_name(generation: u64) -> String {
    format!("{FILE_PREFIX}{generation}.json")
}

pub(super) fn layer_file_name(generation: u64, segment: i32) -> String {
    format!("{FILE_PREFIX}{generation}.{segment}.keys")
}
