//! Reading from BigQuery.
//!
//! A query passes through these modules in order:
//!
//! 1. [`sql`] writes its text.
//! 2. [`job`] runs it as a BigQuery job, within the run's byte [`budget`].
//! 3. [`storage`] reads the result over the Storage Read API, or [`pages`] reads it over REST.
//! 4. [`result_schema`] converts it to the same Arrow types, whichever way it was read.
//! 5. [`queue`] hands the batches to the blocking threads of the run, within the limits of [`memory`].
//!
//! [`client`] is the entry point, [`source`] takes the first two steps, and [`query_result`] takes the others for
//! each read of the result.

mod api;
mod arrays;
mod auth;
mod budget;
mod client;
mod describe;
mod error;
mod job;
mod large_results;
mod memory;
mod pages;
mod preflight;
mod query_result;
mod queue;
mod resources;
mod rest_arrays;
mod rest_value;
mod result_schema;
mod scalar;
mod source;
pub(crate) mod sql;
mod storage;
mod storage_arrays;
mod timeouts;
mod wire;

#[cfg(test)]
mod query_result_tests;
#[cfg(test)]
mod span_tests;
#[cfg(test)]
mod value_tests;

pub(crate) use auth::google_tokens;
pub(crate) use budget::Spending;
pub(crate) use client::BigQuery;
pub(crate) use preflight::Forecast;
pub(crate) use source::ViewSource;
