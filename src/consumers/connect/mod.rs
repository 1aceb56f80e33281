//! `<topic>.connect.properties` for Debezium's JDBC sink, and `<topic>.postgres.sql` for the table that it writes to.
//!
//! The table has the view's columns with their real types. What the sink cannot write as such, it writes to an extra
//! column as it is on the topic, and a trigger converts it.

mod properties;
mod syntax;
mod table;
mod types;

use self::table::Table;
use super::endpoints::Endpoints;
use crate::model::{ResolvedView, Result};

pub(crate) struct Files {
    pub properties: String,
    pub postgres_sql: String,
}

pub(crate) fn files(resolved: &ResolvedView, endpoints: &Endpoints) -> Result<Files> {
    let table = Table::new(resolved)?;
    let topic = &resolved.view.topic.name;
    Ok(Files { properties: properties::text(topic, &table, endpoints), postgres_sql: table.sql(topic) })
}
