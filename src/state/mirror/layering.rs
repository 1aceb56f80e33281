//! When a run's changes become a delta of their own, and when they are merged with older layers.

use super::manifest::Segment;

/// The sizes that shape a mirror's files. They affect only its cost, so tests can make them small.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layering {
    /// A block ends once it has this size. A lookup reads one entry block and at most one index block in each layer.
    pub block_bytes: usize,
    /// Every read of a key has to ask each delta.
    pub max_deltas: usize,
    /// The deltas are merged into the base once the base has no more than this many times their entries.
    pub base_ratio: u64,
}

impl Default for Layering {
    fn default() -> Self {
        Self { block_bytes: 8 << 10, max_deltas: 8, base_ratio: 8 }
    }
}

impl Layering {
    /// How many of the segment's oldest layers stay as they are. The others are merged with the changes into one.
    pub(super) fn layers_to_keep(&self, segment: &Segment, changes: u64) -> usize {
        let Some((base, deltas)) = segment.layers.split_first() else { return 0 };
        let delta_entries = changes + deltas.iter().map(|delta| delta.entries).sum::<u64>();
        if segment.is_format_1() || delta_entries * self.base_ratio >= base.entries {
            return 0;
        }
        if deltas.len() < self.max_deltas {
            return segment.layers.len();
        }

        // Many small runs must not rewrite the base, or their cost would follow the number of keys. So they are merged
        // with each other, and with an older delta only once they have outgrown it.
        let mut kept = segment.layers.len() - 1;
        let mut merged_entries = changes + segment.layers[kept].entries;
        while kept > 1 && segment.layers[kept - 1].entries <= merged_entries {
            kept -= 1;
            merged_entries += segment.layers[kept].entries;
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::mirror::format::Extent;
    use crate::state::mirror::manifest::{Layer, Root};

    #[test]
    fn many_small_runs_on_a_large_base_write_a_few_times_their_changes_and_keep_few_layers() {
        const BASE: u64 = 20_000_000;
        const CHANGES: u64 = 1000;
        const RUNS: u64 = 10_000;
        let root = Root::Block(Extent { offset: 0, length: 0, checksum: 0 });
        let layer = |entries| Layer { generation: 0, entries, root };
        let layering = Layering::default();
        let mut segment = Segment { layers: vec![layer(BASE)], ..Segment::default() };
        let mut written = 0;
        let mut new_bases = 0;
        for _ in 0..RUNS {
            let kept = layering.layers_to_keep(&segment, CHANGES);
            let merged: u64 = segment.layers.drain(kept..).map(|layer| layer.entries).sum();
            let entries = if kept == 0 { BASE } else { merged + CHANGES };
            segment.layers.push(layer(entries));
            written += entries;
            new_bases += u64::from(kept == 0);
            assert!(segment.layers.len() <= 1 + layering.max_deltas);
        }
        assert_eq!(new_bases, RUNS * CHANGES * layering.base_ratio / BASE);
        assert!(written <= 15 * RUNS * CHANGES, "{written}");
    }
}
