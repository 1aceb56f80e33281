//! What the generated files say. `examples/tests` runs them in Flink and in Connect.

use super::*;
use crate::model::{
    Column, ColumnType, Description, RegistryAuth, RegistrySettings, ResolvedView, Secret, TableName, Timestamps,
    ValueFormat, View,
};

const SECRET: &str = "s3cret";

/// A view whose key is its first column, `id`.
fn resolved(columns: &[(&str, ColumnType)], adjust: impl FnOnce(&mut View)) -> ResolvedView {
    let mut view = View::new("orders", TableName::of_query("orders"), "shop.orders", vec!["id".to_owned()]);
    view.cursor = None;
    adjust(&mut view);
    let mut all = vec![Column::new("id", ColumnType::String)];
    all.extend(columns.iter().map(|(name, ty)| Column::new(*name, ty.clone())));
    ResolvedView::new(&view, Description { columns: all, partition: None }).unwrap()
}

fn endpoints_with(properties: &[(&str, &str)], url: &str, auth: RegistryAuth) -> Endpoints {
    let property = |name: &str| properties.iter().find(|(key, _)| *key == name).map(|(_, value)| *value);
    let registry = RegistryEndpoint::new(&RegistrySettings { url: url.to_owned(), auth });
    Endpoints { brokers: "kafka:9092".to_owned(), login: KafkaLogin::new(property), registry: Some(registry) }
}

fn endpoints() -> Endpoints {
    endpoints_with(&[], "http://registry:8081", RegistryAuth::None)
}

fn all_files(view: &ResolvedView, endpoints: &Endpoints) -> String {
    let connect = connect::files(view, endpoints).unwrap();
    [flink::sql(view, endpoints).unwrap(), connect.properties, connect.postgres_sql].join("\n")
}

fn array(item: ColumnType) -> ColumnType {
    ColumnType::Array(item.into())
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part} in:\n{text}");
    }
}

#[test]
fn a_view_that_needs_no_conversion_is_one_plain_table() {
    let text =
        all_files(&resolved(&[("total", ColumnType::Decimal { precision: 10, scale: 2 })], |_| {}), &endpoints());
    assert_has(&text, &["CREATE TABLE `orders` (", "PRIMARY KEY (`id`)", "PRIMARY KEY (\"id\")"]);
    assert_has(&text, &["`total` DECIMAL(10, 2)", "\"total\" numeric(10, 2)"]);
    assert!(!text.contains("CREATE VIEW") && !text.contains("TRIGGER"), "{text}");
}

#[test]
fn each_kind_of_login_gets_placeholders_and_no_value_of_the_config() {
    let view = resolved(&[("n", ColumnType::Int64)], |_| {});
    let basic = RegistryAuth::Basic { username: SECRET.to_owned(), password: Secret::new(SECRET) };
    let scram = [
        ("security.protocol", "sasl_ssl"),
        ("sasl.mechanism", "SCRAM-SHA-512"),
        ("sasl.username", SECRET),
        ("sasl.password", SECRET),
        ("ssl.ca.pem", SECRET),
    ];
    let mutual_tls = [("security.protocol", "SSL"), ("ssl.certificate.pem", SECRET), ("ssl.key.pem", SECRET)];
    let token = [("security.protocol", "SASL_SSL"), ("sasl.mechanism", "OAUTHBEARER"), ("ssl.ca.location", "probe")];
    let apicurio = "https://a/apis/ccompat/v7,https://b/apis/ccompat/v7";

    let with_scram = all_files(&view, &endpoints_with(&scram, "https://registry", basic));
    assert_has(
        &with_scram,
        &[
            "'properties.security.protocol' = 'SASL_SSL'",
            "shaded.org.apache.kafka.common.security.scram.ScramLoginModule required username=\"${KAFKA_USERNAME}\"",
            "consumer.override.sasl.mechanism=SCRAM-SHA-512\n",
            "consumer.override.ssl.truststore.location=${env:KAFKA_CA_FILE}\n",
            "value.converter=io.confluent.connect.avro.AvroConverter\n",
            "value.converter.basic.auth.user.info=${env:REGISTRY_USERNAME}:${env:REGISTRY_PASSWORD}\n",
        ],
    );
    let with_tls = all_files(&view, &endpoints_with(&mutual_tls, apicurio, RegistryAuth::Bearer(Secret::new(SECRET))));
    assert_has(
        &with_tls,
        &["${KAFKA_KEYSTORE_FILE}", "${REGISTRY_TOKEN}", "registry.url=https://a/apis/registry/v2\n", "CLIENT_SECRET}"],
    );
    assert!(!with_tls.contains("sasl."), "{with_tls}");
    let with_token = all_files(&view, &endpoints_with(&token, "https://registry", RegistryAuth::Google));
    assert_has(
        &with_token,
        &["OAuthBearerLoginModule required;", "${env:KAFKA_LOGIN_HANDLER}", "${env:REGISTRY_TOKEN}"],
    );
    assert!(!with_token.contains("truststore"), "{with_token}");
    for text in [with_scram, with_tls, with_token] {
        assert!(!text.contains(SECRET), "{text}");
    }
}

#[test]
fn flink_refuses_numbers_that_are_times_in_an_array_until_a_setting_mends_them() {
    let visit = ColumnType::Struct(vec![Column::new("at", ColumnType::Timestamp)]);
    let columns = [("visits", array(visit)), ("slots", array(ColumnType::Time)), ("days", array(ColumnType::Date))];
    let error_with = |adjust: fn(&mut View)| flink::sql(&resolved(&columns, adjust), &endpoints()).err();

    let error = error_with(|_| {}).unwrap();
    assert_eq!(error.fact(), "Flink cannot read these columns exactly: visits, slots");
    assert_has(&error.to_string(), &["value_format = \"json\"", "timestamps = \"string\""]);
    assert!(error_with(|view| view.timestamps = Timestamps::Millis).unwrap().fact().ends_with(": slots"));
    assert!(error_with(|view| view.timestamps = Timestamps::String).is_none());
    assert!(error_with(|view| view.value_format = ValueFormat::Json).is_none());
}

#[test]
fn names_that_a_consumer_cannot_hold_are_refused() {
    let long = |length: usize, end: &str| "n".repeat(length) + end;
    let flink_takes = |name: &str| flink::sql(&resolved(&[(name, ColumnType::Bool)], |_| {}), &endpoints()).is_ok();
    assert!(flink_takes(&long(256, "")));
    assert!(!flink_takes(&long(257, "")));
    // Its Avro name is nine characters longer.
    assert!(!flink_takes(&long(250, "-")));

    let names = [long(63, "a"), long(63, "b"), "xmin".to_owned(), "XMAX".to_owned()];
    let columns: Vec<_> = names.iter().map(|name| (name.as_str(), ColumnType::Bool)).collect();
    let error = connect::files(&resolved(&columns, |_| {}), &endpoints()).err().unwrap();
    assert!(error.fact().ends_with(&format!("exactly: {}, xmin", names[1])), "{error}");
    assert_has(&error.to_string(), &["`computed`"]);

    for name in ["a.b".to_owned(), "a b".to_owned(), long(64, "")] {
        let error = connect::files(&resolved(&[], |view| view.name = name), &endpoints()).err().unwrap();
        assert_has(&error.to_string(), &["rename the view"]);
    }
}

#[test]
fn names_stay_text_and_never_meet_the_extra_columns() {
    let columns = [
        ("a`b\"c'd$$", ColumnType::Int64),
        ("größe", ColumnType::Int64),
        ("at", ColumnType::Timestamp),
        ("at__raw", ColumnType::Int64),
        ("viewtide_key", ColumnType::Int64),
    ];
    let composite = |view: &mut View| view.key.push("at".to_owned());
    assert_has(
        &all_files(&resolved(&columns, composite), &endpoints()),
        &[
            " AS `a``b\"c'd$$`",
            "PRIMARY KEY (`viewtide_key2`)",
            "primary.key.fields=viewtide_key2\n",
            ":gr\\u00f6\\u00dfe,at:at__raw2\n",
            "AS $q$\nBEGIN\n  NEW.\"a`b\"\"c'd$$\" := ",
        ],
    );
    let json = resolved(&columns, |view| view.value_format = ValueFormat::Json);
    assert_has(&connect::files(&json, &endpoints()).unwrap().postgres_sql, &["->> 'a`b\"c''d$$')"]);
}
