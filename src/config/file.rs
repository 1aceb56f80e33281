//! The top level of `viewtide.toml`.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde::Deserialize;
use toml::Spanned;

use super::bigquery::BigQueryTable;
use super::group::GroupTable;
use super::hash_key::HashKey;
use super::kafka::KafkaTable;
use super::registry::RegistryTable;
use super::running::{ApiToken, Timeout};
use super::schedule::CronPattern;
use super::setting::Setting;
use super::values::{FilePath, OrBlank, Sql};
use super::view_table::ViewTable;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ConfigFile {
    pub state_dir: Option<Setting<FilePath>>,
    pub ready_when: Option<Setting<OrBlank<Sql>>>,
    pub schedule: Option<Setting<CronPattern>>,
    pub time_zone: Option<Setting<TimeZone>>,
    pub timeout: Option<Setting<Timeout>>,
    pub api_token: Option<Setting<ApiToken>>,
    pub hash_key: Option<Setting<HashKey>>,
    pub bigquery: Option<Spanned<BigQueryTable>>,
    pub kafka: Option<Spanned<KafkaTable>>,
    pub registry: Option<Spanned<RegistryTable>>,
    #[serde(default)]
    pub defaults: ViewTable,
    #[serde(default)]
    pub views: BTreeMap<String, Spanned<ViewTable>>,
    #[serde(default)]
    pub groups: BTreeMap<String, Spanned<GroupTable>>,
}
