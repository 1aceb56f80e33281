//! The part of the view and of the mirror that a run looks at.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use jiff::Timestamp;

use super::batches::for_each_batch;
use super::context::{Context, Host, Stage};
use super::keys::{date_of, is_expired, segment_of};
use crate::diff::{Observed, Stragglers, TopCursors, Window};
use crate::model::{Cursor, Error, KeyId, Lookback, Query, ResolvedView, Result, Selection, Source};
use crate::state::Mirror;

/// Everything, unless the view is windowed. Then it is the window and the older dates whose number of rows has changed.
#[derive(Default)]
pub(super) struct Scope {
    selection: Selection,
    /// The first date that `retain` keeps. Earlier ones are read from the mirror, to delete them, and not from the view.
    retained_from: Option<Cursor>,
}

impl Scope {
    pub(super) fn find(
        cx: &Context<'_>,
        resolved: &ResolvedView,
        window: &Window,
        mirror: &Mirror,
        now: Timestamp,
    ) -> Result<Self> {
        if !Self::is_partial(resolved, window) {
            return Ok(Self::default());
        }
        let mut counts = DateCounts(Vec::new());
        if Self::counts_dates(resolved, window) {
            counts = DateCounts::read(cx.source, resolved, cx.host)?;
        }
        let retained_from = counts.retained_from(resolved, window.watermark, now);
        let mut changed_dates = Stragglers::new(resolved);
        for (date, rows) in counts.0 {
            let is_old = !window.contains(Some(date)) && Some(date) >= retained_from;
            if is_old && window.reads_date(Some(date), mirror.confirmed_rows(segment_of(Some(date))), rows) {
                changed_dates.add(date, || None);
            }
        }
        Ok(Self { selection: changed_dates.into_selection(window.from.max(retained_from)), retained_from })
    }

    fn is_partial(resolved: &ResolvedView, window: &Window) -> bool {
        resolved.window_part().is_some() && (window.from.is_some() || resolved.view.retain.is_some())
    }

    /// The counts are how a windowed view finds late rows, so a run without a census does not ask for them.
    pub(super) fn counts_dates(resolved: &ResolvedView, window: &Window) -> bool {
        Self::is_partial(resolved, window) && window.takes_census
    }

    pub(super) fn contains(&self, segment: i32) -> bool {
        self.selection.covers(date_of(segment)) || is_expired(segment, self.retained_from)
    }

    pub(super) fn is_everything(&self) -> bool {
        self.selection.from.is_none()
    }

    /// The rows that the view's queries read.
    pub(super) fn selection(&self) -> Selection {
        self.selection.clone()
    }

    /// What it means that no query has returned this key.
    pub(super) fn observe_missing(&self, id: KeyId) -> Observed {
        if is_expired(id.segment, self.retained_from) { Observed::Deleted } else { Observed::Absent }
    }
}

/// Each date of a windowed view, with its number of rows.
pub(crate) struct DateCounts(Vec<(Cursor, u64)>);

impl DateCounts {
    pub(crate) fn read(source: &dyn Source, resolved: &ResolvedView, host: &dyn Host) -> Result<Self> {
        let mut all = Vec::new();
        let result = source.start(resolved, &Query::DateCounts)?;
        let rows = result.rows();
        let as_it_is = |batch: &RecordBatch| Ok(batch.clone());
        for_each_batch(&*rows, 0, as_it_is, |batch| {
            host.progress(Stage::Census, 0, None)?;
            let Some(batch) = batch else { return Ok(()) };
            let dates = resolved.cursor_kind.values(batch.column(0))?;
            let counts = batch.column(1).as_primitive_opt::<Int64Type>();
            let counts = counts.ok_or_else(|| Error::unavailable("the row counts did not arrive as integers"))?;
            for (date, count) in dates.into_iter().zip(counts) {
                // Rows with no date are in every window, so their number does not matter.
                if let Some(date) = date {
                    all.push((date, count.unwrap_or_default() as u64));
                }
            }
            Ok(())
        })?;
        Ok(Self(all))
    }

    /// The first date that `retain` keeps. It is measured from the watermark that this run will leave, so that a first
    /// load or a rebuild does not send rows which the next run would delete.
    pub(crate) fn retained_from(
        &self,
        resolved: &ResolvedView,
        watermark: Option<Cursor>,
        now: Timestamp,
    ) -> Option<Cursor> {
        let kind = resolved.cursor_kind;
        let days = kind.lookback_distance(Lookback::Time(resolved.view.retain?))?;
        let mut dates = TopCursors::new(kind, now);
        for &(date, _) in &self.0 {
            dates.add(Some(date));
        }
        Some(watermark.max(dates.largest())?.saturating_sub(days).max(kind.lowest()))
    }
}
