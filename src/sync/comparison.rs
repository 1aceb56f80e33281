//! The comparison: one merge join of the pulled rows, the census and the mirror, which decides about every key while
//! nothing has been sent. So the guards can judge the whole run, and memory does not grow with the number of keys.

use super::context::{Context, ProgressCounter, Stage};
use super::edits::MirrorEdits;
use super::payloads::{Case, PulledRow};
use super::prepare::Prepared;
use super::pull::KeyFilter;
use super::row_errors::Duplicates;
use crate::diff::{Action, Observed, VanishedKeys, decide};
use crate::model::{KeyId, MirrorEntry, Op, Result};
use crate::state::{ExternalSorter, Group, MergeJoin, SortedByKey};

/// What a run is about to do.
pub(super) struct Comparison {
    pub upserts: ExternalSorter<Case>,
    /// How many of them are a `u`.
    pub updates: u64,
    /// The upserts that the pull's first read has not encoded, if there are any.
    pub unencoded: Option<KeyFilter>,
    /// The live keys that the source has deleted or lost. The guard has yet to judge those that have `vanished`.
    pub removals: ExternalSorter<Case>,
    pub vanished: VanishedKeys,
    /// What the mirror learns about the keys that need no record.
    pub edits: MirrorEdits,
    /// Pulled rows that need no record.
    pub unchanged: u64,
    /// Rows below the window that had to be pulled. They are counted here only if the pull is the census.
    pub stragglers: u64,
}

/// Compares a pull that has returned every row in scope, so that a key which it lacks is absent from the view.
pub(super) fn compare_everything(
    cx: &Context<'_>,
    prepared: &Prepared,
    rows: ExternalSorter<PulledRow>,
) -> Result<Comparison> {
    let Prepared { mirror, scope, policy, .. } = prepared;
    let mut comparer = Comparer::new(cx, prepared, rows.len());
    let mut join = MergeJoin::new(mirror.scan(|segment| scope.contains(segment))?, rows.sorted()?);
    while let Some((id, (mirrored, row))) = join.next()? {
        let published = mirrored.map(|entry| entry.payload);
        if let Some(row) = row {
            if let Observed::Fetched(version) = row.payload.observed
                && !policy.window.contains(version.cursor)
                && decide(published.as_ref(), Observed::Listed { cursor: version.cursor }, policy) == Action::Fetch
            {
                comparer.comparison.stragglers += 1;
            }
            comparer.add_pulled(id, published, row)?;
        } else if let Some(entry) = mirrored {
            comparer.add(id, entry.key, Case { published, observed: scope.observe_missing(id) })?;
        }
    }
    comparer.finish()
}

/// Compares a pull of some rows. `findings` are those of the census, and empty if the run has taken none.
pub(super) fn compare_some(
    cx: &Context<'_>,
    prepared: &Prepared,
    findings: ExternalSorter<Observed>,
    rows: ExternalSorter<PulledRow>,
) -> Result<Comparison> {
    let mut comparer = Comparer::new(cx, prepared, rows.len());
    let mut mirror = prepared.mirror.lookup();
    let mut join = MergeJoin::new(findings.sorted()?, rows.sorted()?);
    while let Some((id, (finding, pulled_row))) = join.next()? {
        let published = mirror.entry(id)?;
        // The pull has seen the view later than the census, so it has the last word.
        if let Some(row) = pulled_row {
            comparer.add_pulled(id, published, row)?;
        } else if let Some(finding) = finding {
            comparer.add(id, finding.key, Case { published, observed: finding.payload })?;
        }
    }
    comparer.finish()
}

struct Comparer<'a> {
    prepared: &'a Prepared,
    pulled_rows: u64,
    progress: ProgressCounter<'a>,
    duplicates: Duplicates,
    comparison: Comparison,
}

impl<'a> Comparer<'a> {
    fn new(cx: &Context<'a>, prepared: &'a Prepared, pulled_rows: u64) -> Self {
        let comparison = Comparison {
            upserts: ExternalSorter::new(cx.store.dir()),
            updates: 0,
            unencoded: None,
            removals: ExternalSorter::new(cx.store.dir()),
            vanished: VanishedKeys::default(),
            edits: MirrorEdits::new(cx),
            unchanged: 0,
            stragglers: 0,
        };
        let progress = ProgressCounter::new(cx.host, Stage::Pull, pulled_rows);
        Self { prepared, pulled_rows, progress, duplicates: Duplicates::default(), comparison }
    }

    #[inline]
    fn add_pulled(&mut self, id: KeyId, published: Option<MirrorEntry>, row: Group<'_, PulledRow>) -> Result<()> {
        self.duplicates.add(&row);
        let PulledRow { observed, is_encoded } = row.payload;
        let action = self.add(id, row.key, Case { published, observed })?;
        let comparison = &mut self.comparison;
        match action {
            Action::Keep | Action::Confirm(_) => comparison.unchanged += 1,
            Action::Upsert(..) if !is_encoded => {
                comparison.unencoded.get_or_insert_with(|| KeyFilter::for_rows(self.pulled_rows)).insert(id);
            }
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, id: KeyId, key: &[u8], case: Case) -> Result<Action> {
        self.progress.tick()?;
        let policy = &self.prepared.policy;
        let comparison = &mut self.comparison;
        let action = decide(case.published.as_ref(), case.observed, policy);
        match (action, &case.published) {
            (Action::Upsert(op, _), _) => {
                comparison.updates += u64::from(op == Op::Update);
                comparison.upserts.push(id, case, key)?;
            }
            (Action::Vanished(_), Some(entry)) => {
                comparison.vanished.insert(id, entry);
                comparison.removals.push(id, case, key)?;
            }
            (Action::Delete, _) => comparison.removals.push(id, case, key)?,
            _ => comparison.edits.add(id, key, case.published, action, policy, &[])?,
        }
        Ok(action)
    }

    fn finish(self) -> Result<Comparison> {
        self.duplicates.refuse(self.prepared)?;
        Ok(self.comparison)
    }
}
