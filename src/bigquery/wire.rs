//! Our own models of some REST responses. Those of gcp-bigquery-client lack the RANGE type, and a decimal's precision
//! and scale.

use gcp_bigquery_client::model::job_reference::JobReference;
use gcp_bigquery_client::model::job_status::JobStatus;
use gcp_bigquery_client::model::table_reference::TableReference;
use serde::{Deserialize, Deserializer};

use super::error::ApiError;
use super::rest_value::RestValue;
use crate::model::{Column, ColumnType, Error, Result};

/// The parts of a job resource that we use.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Job {
    pub job_reference: JobReference,
    pub status: JobStatus,
    pub configuration: QuerySection<Configuration>,
    pub statistics: JobStatistics,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct JobStatistics {
    pub query: Statistics,
    pub row_level_security_statistics: RowLevelSecurity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RowLevelSecurity {
    pub row_level_security_applied: bool,
}

impl JobStatistics {
    /// `None` if BigQuery hides the number.
    pub(super) fn bytes_processed(&self) -> Option<u64> {
        self.unless_hidden(self.query.total_bytes_processed)
    }

    /// `None` if BigQuery hides the number.
    pub(super) fn bytes_billed(&self) -> Option<u64> {
        self.unless_hidden(self.query.total_bytes_billed)
    }

    /// Under row-level security BigQuery leaves a size out, and a zero in its place says nothing either.
    fn unless_hidden(&self, bytes: Option<u64>) -> Option<u64> {
        if self.row_level_security_statistics.row_level_security_applied && bytes == Some(0) {
            return None;
        }
        bytes
    }
}

/// A job's configuration has a section for each kind of job. Ours are all queries.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct QuerySection<T> {
    pub query: T,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Configuration {
    pub destination_table: Option<TableReference>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Statistics {
    pub schema: Schema,
    #[serde(deserialize_with = "optional_u64")]
    pub total_bytes_processed: Option<u64>,
    pub total_bytes_processed_accuracy: Option<String>,
    #[serde(deserialize_with = "optional_u64")]
    pub total_bytes_billed: Option<u64>,
    pub referenced_tables: Vec<serde::de::IgnoredAny>,
}

/// Only a dry run reports a schema, so any other job can be fetched with the typed client and converted.
impl From<gcp_bigquery_client::model::job::Job> for Job {
    fn from(job: gcp_bigquery_client::model::job::Job) -> Self {
        let destination_table = job.configuration.and_then(|configuration| configuration.query?.destination_table);
        let statistics = job.statistics.unwrap_or_default();
        let total_bytes_billed = statistics.query.and_then(|query| query.total_bytes_billed?.parse().ok());
        let row_level_security = statistics.row_level_security_statistics.unwrap_or_default();
        let row_level_security_applied = row_level_security.row_level_security_applied == Some(true);
        Self {
            job_reference: job.job_reference.unwrap_or_default(),
            status: job.status.unwrap_or_default(),
            configuration: QuerySection { query: Configuration { destination_table } },
            statistics: JobStatistics {
                query: Statistics { total_bytes_billed, ..Statistics::default() },
                row_level_security_statistics: RowLevelSecurity { row_level_security_applied },
            },
        }
    }
}

impl Job {
    /// Whether the job has ended, in success or in failure.
    pub(super) fn is_done(&self) -> bool {
        self.status.state.as_deref() == Some("DONE")
    }

    /// The job's error, if it has failed.
    pub(super) fn failure(&self) -> Option<ApiError> {
        self.status.error_result.as_ref().map(ApiError::from_failed_job)
    }
}

/// A response of `jobs.getQueryResults`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Page {
    pub job_complete: bool,
    pub schema: Schema,
    #[serde(deserialize_with = "optional_u64")]
    pub total_rows: Option<u64>,
    pub page_token: Option<String>,
    pub rows: Vec<RestValue>,
    /// The length of the response's body.
    #[serde(skip)]
    pub bytes: usize,
}

/// The parts of a table resource that we use.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Table {
    pub schema: Schema,
    pub time_partitioning: Partitioning,
    pub range_partitioning: Partitioning,
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct Partitioning {
    pub field: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Schema {
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Field {
    name: String,
    r#type: String,
    mode: Option<String>,
    fields: Vec<Field>,
    #[serde(deserialize_with = "optional_u64")]
    precision: Option<u64>,
    #[serde(deserialize_with = "optional_u64")]
    scale: Option<u64>,
    range_element_type: Option<Box<Field>>,
}

impl Schema {
    pub(super) fn columns(&self) -> Result<Vec<Column>> {
        self.fields.iter().map(Field::column).collect()
    }
}

impl Field {
    pub(super) fn column(&self) -> Result<Column> {
        let ty = self.item_type().ok_or_else(|| {
            Error::refused(format!("column {} has the type {}, which viewtide cannot read", self.name, self.r#type))
                .remedy("publish a view that leaves the column out, or casts it to STRING")
        })?;
        let repeated = self.mode.as_deref() == Some("REPEATED");
        Ok(Column::new(&self.name, if repeated { ColumnType::Array(Box::new(ty)) } else { ty }))
    }

    /// The field's type, ignoring whether it is repeated. Returns `None` for a type that we cannot read.
    fn item_type(&self) -> Option<ColumnType> {
        Some(match self.r#type.as_str() {
            "BOOLEAN" | "BOOL" => ColumnType::Bool,
            "INTEGER" | "INT64" => ColumnType::Int64,
            "FLOAT" | "FLOAT64" => ColumnType::Float64,
            "STRING" => ColumnType::String,
            "BYTES" => ColumnType::Bytes,
            "NUMERIC" => self.decimal(ColumnType::NUMERIC)?,
            "BIGNUMERIC" => self.decimal(ColumnType::BIGNUMERIC)?,
            "DATE" => ColumnType::Date,
            "TIME" => ColumnType::Time,
            "TIMESTAMP" => ColumnType::Timestamp,
            "DATETIME" => ColumnType::DateTime,
            "JSON" => ColumnType::Json,
            "GEOGRAPHY" => ColumnType::Geography,
            "INTERVAL" => ColumnType::Interval,
            "RANGE" => ColumnType::Range(Box::new(self.range_element_type.as_ref()?.item_type()?)),
            "RECORD" | "STRUCT" => {
                ColumnType::Struct(self.fields.iter().map(|field| field.column().ok()).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// The decimal type with the field's declared precision and scale, or `default` if it declares none.
    fn decimal(&self, default: ColumnType) -> Option<ColumnType> {
        let Some(precision) = self.precision else { return Some(default) };
        let scale = self.scale.unwrap_or(0);
        if !(1..=76).contains(&precision) || scale > precision {
            return None;
        }
        Some(ColumnType::Decimal { precision: precision as u8, scale: scale as u8 })
    }
}

/// Reads a 64-bit integer, which Google's JSON gives as a string.
fn optional_u64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let RestValue::Text(digits) = RestValue::deserialize(deserializer)? else { return Ok(None) };
    digits.parse().map(Some).map_err(serde::de::Error::custom)
}
