//! Bytes as dollars.

use serde::Serialize;

use crate::bigquery::Forecast;

/// BigQuery's on-demand list price in the US multi-region.
pub(crate) const USD_PER_TIB: f64 = 6.25;

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Price {
    #[serde(flatten)]
    pub forecast: Forecast,
    pub cost_usd: f64,
}

impl From<Forecast> for Price {
    fn from(forecast: Forecast) -> Self {
        Self { forecast, cost_usd: forecast.bytes_billable as f64 / bytesize::TIB as f64 * USD_PER_TIB }
    }
}

impl FromIterator<Forecast> for Price {
    fn from_iter<I: IntoIterator<Item = Forecast>>(forecasts: I) -> Self {
        forecasts.into_iter().sum::<Forecast>().into()
    }
}
