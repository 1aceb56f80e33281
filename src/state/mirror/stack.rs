//! Reads several layers of a segment as one. For each key, the newest layer that has it counts.

use std::io;
use std::path::Path;

use super::layer_reader::LayerReader;
use super::manifest::Layer;
use crate::model::MirrorEntry;

/// It only moves forwards.
#[derive(Default)]
pub(super) struct LayerStack {
    newest_first: Vec<LayerReader>,
}

/// A layer that stands at the key that was asked for.
pub(super) struct Found<'a> {
    /// `None` if the layer removes the key.
    pub entry: Option<MirrorEntry>,
    pub layer: &'a LayerReader,
}

impl LayerStack {
    /// `layers` go from the oldest to the newest.
    pub(super) fn open(dir: &Path, segment: i32, layers: &[Layer]) -> io::Result<Self> {
        let readers = layers.iter().rev().map(|layer| LayerReader::open(dir, segment, layer));
        Ok(Self { newest_first: readers.collect::<io::Result<_>>()? })
    }

    /// The lowest hash that has not been passed.
    #[inline]
    pub(super) fn next_hash(&self) -> Option<u128> {
        self.newest_first.iter().filter_map(|layer| Some(layer.current()?.hash)).min()
    }

    /// Passes every hash below this one.
    #[inline]
    pub(super) fn skip_to(&mut self, hash: u128) -> io::Result<()> {
        self.newest_first.iter_mut().try_for_each(|layer| layer.skip_to(hash))
    }

    /// Every lower hash must have been passed.
    #[inline]
    pub(super) fn find(&self, hash: u128) -> Option<Found<'_>> {
        for layer in &self.newest_first {
            if let Some(current) = layer.current()
                && current.hash == hash
            {
                return Some(Found { entry: current.entry, layer });
            }
        }
        None
    }

    /// Passes this hash. Every lower one must have been passed.
    #[inline]
    pub(super) fn pass(&mut self, hash: u128) -> io::Result<()> {
        for layer in &mut self.newest_first {
            if layer.current().is_some_and(|current| current.hash == hash) {
                layer.advance()?;
            }
        }
        Ok(())
    }
}
