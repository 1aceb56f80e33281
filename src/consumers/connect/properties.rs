//! The connector's settings.

use super::table::Table;
use crate::consumers::endpoints::{Endpoints, RegistryEndpoint, RegistryLogin};

const TEXT_CONVERTER: &str = "org.apache.kafka.connect.storage.StringConverter";
const BYTES_CONVERTER: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";
const TRANSFORMS: &str = "org.apache.kafka.connect.transforms";

pub(super) fn text(topic: &str, table: &Table, endpoints: &Endpoints) -> String {
    let mut file = Properties::default();
    file.comment(&format!("A JDBC sink for the topic {topic}, from `viewtide schemas --for connect`."));
    file.comment(&format!("Run {topic}.postgres.sql first. For the placeholders, the worker needs:"));
    file.comment("  config.providers=env");
    file.comment("  config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider");
    file.set("name", topic);
    file.set("connector.class", "io.debezium.connector.jdbc.JdbcSinkConnector");
    file.set("topics", topic);
    file.set("consumer.override.bootstrap.servers", &endpoints.brokers);
    file.set("consumer.override.isolation.level", "read_committed");
    file.set("consumer.override.auto.offset.reset", "earliest");
    for (name, value) in endpoints.login.java_properties("org.apache.kafka", |name| format!("${{env:{name}}}")) {
        file.set(&format!("consumer.override.{name}"), &value);
    }

    file.blank_line();
    file.comment("With stringtype=unspecified, PostgreSQL reads a text as the type of its column.");
    file.set(
        "connection.url",
        "jdbc:postgresql://${env:PGHOST}:${env:PGPORT}/${env:PGDATABASE}?stringtype=unspecified",
    );
    file.set("connection.username", "${env:PGUSER}");
    file.set("connection.password", "${env:PGPASSWORD}");
    // By default each connector holds five connections, and PostgreSQL allows a hundred in all.
    file.set("connection.pool.min_size", "1");
    file.set("connection.pool.acquire_increment", "1");
    file.set("collection.name.format", &table.name);
    file.set("quote.identifiers", "true");
    file.set("schema.evolution", "none");
    file.set("insert.mode", "upsert");
    file.set("delete.enabled", "true");
    file.set("primary.key.mode", "record_key");
    file.set("primary.key.fields", &table.key);

    file.blank_line();
    file.set("key.converter", if table.is_key_text { TEXT_CONVERTER } else { BYTES_CONVERTER });
    match &endpoints.registry {
        Some(registry) => avro_converter(&mut file, registry),
        None => file.set("value.converter", TEXT_CONVERTER),
    }

    file.blank_line();
    match &table.json_column {
        Some(column) => json_transforms(&mut file, column),
        None => avro_transforms(&mut file, table),
    }
    file.set("transforms.key.type", &format!("{TRANSFORMS}.HoistField$Key"));
    file.set("transforms.key.field", &table.key);
    file.text
}

/// Apicurio's converter speaks only Apicurio's own API. Confluent's speaks the API that all other registries have.
fn avro_converter(file: &mut Properties, registry: &RegistryEndpoint) {
    let first_url = registry.url.split(',').next().unwrap_or_default();
    match first_url.split_once("/apis/ccompat/") {
        Some((root, _)) => apicurio_converter(file, root, registry.login),
        None => confluent_converter(file, registry),
    }
}

fn apicurio_converter(file: &mut Properties, root: &str, login: RegistryLogin) {
    file.set("value.converter", "io.apicurio.registry.utils.converter.AvroConverter");
    let mut set = |name: &str, value: &str| file.set(&format!("value.converter.apicurio.{name}"), value);
    set("registry.url", &format!("{root}/apis/registry/v2"));
    set("registry.as-confluent", "true");
    set("registry.use-id", "contentId");
    set("registry.headers.enabled", "false");
    match login {
        RegistryLogin::None => {}
        RegistryLogin::Basic => {
            set("auth.username", "${env:REGISTRY_USERNAME}");
            set("auth.password", "${env:REGISTRY_PASSWORD}");
        }
        // This converter takes no ready token, and fetches its own.
        RegistryLogin::Bearer => {
            set("auth.service.token.endpoint", "${env:REGISTRY_TOKEN_URL}");
            set("auth.client.id", "${env:REGISTRY_CLIENT_ID}");
            set("auth.client.secret", "${env:REGISTRY_CLIENT_SECRET}");
        }
    }
}

fn confluent_converter(file: &mut Properties, registry: &RegistryEndpoint) {
    file.set("value.converter", "io.confluent.connect.avro.AvroConverter");
    let mut set = |name: &str, value: &str| file.set(&format!("value.converter.{name}"), value);
    set("schema.registry.url", &registry.url);
    match registry.login {
        RegistryLogin::None => {}
        RegistryLogin::Basic => {
            set("basic.auth.credentials.source", "USER_INFO");
            set("basic.auth.user.info", "${env:REGISTRY_USERNAME}:${env:REGISTRY_PASSWORD}");
        }
        RegistryLogin::Bearer => {
            set("bearer.auth.credentials.source", "STATIC_TOKEN");
            set("bearer.auth.token", "${env:REGISTRY_TOKEN}");
        }
    }
}

fn json_transforms(file: &mut Properties, column: &str) {
    file.set("transforms", "value,key");
    file.set("transforms.value.type", &format!("{TRANSFORMS}.HoistField$Value"));
    file.set("transforms.value.field", column);
}

fn avro_transforms(file: &mut Properties, table: &Table) {
    let mut included = Vec::new();
    let mut renames = Vec::new();
    let mut casts = Vec::new();
    for field in &table.fields {
        included.push(field.avro_name.as_str());
        if field.column != field.avro_name {
            renames.push(format!("{}:{}", field.avro_name, field.column));
        }
        if field.needs_cast {
            casts.push(format!("{}:int64", field.avro_name));
        }
    }
    if casts.is_empty() {
        file.set("transforms", "fields,key");
    } else {
        file.set("transforms", "numbers,fields,key");
        file.set("transforms.numbers.type", &format!("{TRANSFORMS}.Cast$Value"));
        file.set("transforms.numbers.spec", &casts.join(","));
    }
    file.set("transforms.fields.type", &format!("{TRANSFORMS}.ReplaceField$Value"));
    // The topic's older or newer records may have fields that the table lacks, and those would stop the sink.
    file.set("transforms.fields.include", &included.join(","));
    if !renames.is_empty() {
        file.set("transforms.fields.renames", &renames.join(","));
    }
}

/// A file in the format of `java.util.Properties`.
#[derive(Default)]
struct Properties {
    text: String,
}

impl Properties {
    fn comment(&mut self, line: &str) {
        self.text += &format!("# {line}\n");
    }

    fn blank_line(&mut self) {
        self.text.push('\n');
    }

    /// Java reads the file as Latin-1, so all but printable ASCII is escaped.
    fn set(&mut self, name: &str, value: &str) {
        self.text += &format!("{name}=");
        for unit in value.encode_utf16() {
            match u8::try_from(unit) {
                Ok(b'\\') => self.text += "\\\\",
                Ok(byte @ b' '..=b'~') => self.text.push(char::from(byte)),
                _ => self.text += &format!("\\u{unit:04x}"),
            }
        }
        self.text.push('\n');
    }
}
