//! The envelope: its fields, `changed`, and old values in earlier schemas.

use apache_avro::schema_compatibility::SchemaCompatibility;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::change_support::*;
use super::support::*;
use crate::encode::{PublishedValue, ValueCodec, decode};
use crate::model::arbitrary::{self, Datum};
use crate::model::{Column, ColumnType, FieldPath, Op, ResolvedView, Timestamps, ValueFormat, without_fields};

/// The columns whose change alone changes the fingerprint.
fn changed_by_fingerprint(resolved: &ResolvedView, old: &[Datum], new: &[Datum]) -> Vec<String> {
    let mut changed = Vec::new();
    for (index, column) in resolved.columns.iter().enumerate() {
        let mut mixed = old.to_vec();
        mixed[index] = new[index].clone();
        if fingerprint(resolved, &mixed) != fingerprint(resolved, old) {
            changed.push(column.name.clone());
        }
    }
    changed
}

/// Varies a value in ways that may or may not count as a change: another order, or another value deep inside.
fn vary(ty: &ColumnType, old: &Datum, other: &Datum, rng: &mut fastrand::Rng) -> Datum {
    match (ty, old, other) {
        (ColumnType::Struct(fields), Datum::List(old), Datum::List(other)) => {
            Datum::List(vary_row(fields, old, other, rng))
        }
        (ColumnType::Array(_), Datum::List(items), _) if rng.bool() => {
            Datum::List(items.iter().rev().cloned().collect())
        }
        (ColumnType::Json, Datum::Text(text), _) if rng.bool() => Datum::Text(format!(" {text}")),
        _ if rng.u8(..4) == 0 => other.clone(),
        _ => old.clone(),
    }
}

fn vary_row(columns: &[Column], old: &[Datum], other: &[Datum], rng: &mut fastrand::Rng) -> Vec<Datum> {
    (0..columns.len()).map(|index| vary(&columns[index].ty, &old[index], &other[index], rng)).collect()
}

/// About one in four of the fields of structs.
fn some_fields(columns: &[Column], parent: &FieldPath, rng: &mut fastrand::Rng) -> Vec<FieldPath> {
    let mut paths = Vec::new();
    for column in columns {
        let path = parent.child(&column.name);
        if let ColumnType::Struct(fields) = crate::encode::names::element_type(&column.ty) {
            paths.extend(some_fields(fields, &path, rng));
        }
        if !path.is_column() && rng.u8(..4) == 0 {
            paths.push(path);
        }
    }
    paths
}

/// The same view with some columns and fields left out, and the rest in reverse order.
fn narrowed(resolved: &ResolvedView, rng: &mut fastrand::Rng) -> ResolvedView {
    let mut removed = some_fields(&resolved.columns, &FieldPath::default(), rng);
    for column in &resolved.columns {
        if rng.u8(..4) == 0 {
            removed.push(FieldPath::of_column(&column.name));
        }
    }
    let mut columns: Vec<_> = resolved.columns.iter().rev().filter_map(|it| without_fields(it, &removed)).collect();
    if columns.is_empty() {
        columns.push(resolved.columns[0].clone());
    }
    view_of(&columns, resolved.view.timestamps)
}

/// A row of `from` as a row of `to`. What `from` lacks is NULL.
fn reshaped(from: &[Column], to: &[Column], row: &[Datum]) -> Vec<Datum> {
    let cell = |column: &Column| match from.iter().position(|old| old.name == column.name) {
        Some(index) => reshaped_cell(&from[index].ty, &column.ty, &row[index]),
        None => Datum::Null,
    };
    to.iter().map(cell).collect()
}

fn reshaped_cell(from: &ColumnType, to: &ColumnType, datum: &Datum) -> Datum {
    match (from, to, datum) {
        (ColumnType::Struct(from), ColumnType::Struct(to), Datum::List(row)) => Datum::List(reshaped(from, to, row)),
        (ColumnType::Array(from), ColumnType::Array(to), Datum::List(items)) => {
            Datum::List(items.iter().map(|item| reshaped_cell(from, to, item)).collect())
        }
        _ => datum.clone(),
    }
}

/// `value` with exactly the members that these fields have. One that it lacks is null.
fn with_fields(value: &Value, ty: &ColumnType) -> Value {
    match (value, ty) {
        (Value::Array(items), ColumnType::Array(ty)) => items.iter().map(|item| with_fields(item, ty)).collect(),
        (Value::Object(_), ColumnType::Struct(fields)) => {
            fields.iter().map(|field| (field.name.clone(), with_fields(&value[&field.name], &field.ty))).collect()
        }
        _ => value.clone(),
    }
}

proptest! {
    #![proptest_config(arbitrary::config(200))]

    #[test]
    fn an_update_has_both_rows_and_lists_what_the_fingerprint_sees(
        (mut resolved, rows) in views_with_rows(),
        seed: u64,
    ) {
        let mut rng = fastrand::Rng::with_seed(seed);
        resolved.ignored = (0..resolved.columns.len()).filter(|_| rng.u8(..5) == 0).collect();
        resolved.unordered = (0..resolved.columns.len()).filter(|_| rng.bool()).collect();
        resolved.ignored_fields = some_fields(&resolved.columns, &FieldPath::default(), &mut rng);
        for (format, other) in FORMATS.into_iter().flat_map(|format| rows.iter().map(move |row| (format, row))) {
            let old = &rows[0];
            let new = vary_row(&resolved.columns, old, other, &mut rng);
            let changed = changed_by_fingerprint(&resolved, old, &new);
            let expected = (!changed.is_empty()).then(|| json!({
                "op": "u",
                "before": as_read(&resolved, format, old),
                "after": as_read(&resolved, format, &new),
                "changed": changed,
                "run": "run-1",
                "ts_ms": -7,
            }));
            prop_assert_eq!(History { old: &resolved, new: &resolved, format }.change(old, Some(&new)), expected);
        }
    }

    #[test]
    fn an_old_row_is_projected_on_todays_columns_and_only_shared_ones_are_compared(
        (wide, rows) in views_with_rows(),
        seed: u64,
    ) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let narrow = narrowed(&wide, &mut rng);
        let first = &rows[0];
        let second = vary_row(&wide.columns, first, &rows[rows.len() - 1], &mut rng);
        let row_of = |view: &ResolvedView, row: &[Datum]| reshaped(&wide.columns, &view.columns, row);
        let mut changed = changed_by_fingerprint(&narrow, &row_of(&narrow, first), &row_of(&narrow, &second));
        for format in FORMATS {
            for (old, new) in [(&wide, &narrow), (&narrow, &wide)] {
                let history = History { old, new, format };
                let old_row = row_of(old, first);
                let before = with_fields(&as_read(old, format, &old_row), &ColumnType::Struct(new.columns.clone()));
                let deletion = history.change(&old_row, None).unwrap();
                prop_assert_eq!(deletion["before"].to_string(), before.to_string());
                prop_assert_eq!(history.change(&old_row, Some(&row_of(new, first))), None);

                changed.sort_by_key(|name| new.columns.iter().position(|column| column.name == *name));
                let update = history.change(&old_row, Some(&row_of(new, &second)));
                let found = update.map(|update| (update["before"].clone(), update["changed"].clone()));
                prop_assert_eq!(found, (!changed.is_empty()).then(|| (before, json!(changed))));
            }
        }
    }

    #[test]
    fn another_timestamps_setting_alone_is_no_change((old, rows) in views_with_rows()) {
        for timestamps in [Timestamps::Micros, Timestamps::Millis, Timestamps::String] {
            let new = view_of(&old.columns, timestamps);
            let was_rounded = old.view.timestamps == Timestamps::Millis;
            for format in FORMATS {
                let history = History { old: &old, new: &new, format };
                let coarser = if was_rounded { &old } else { &new };
                prop_assert_eq!(&history.change(&rows[0], None).unwrap()["before"], &as_read(coarser, format, &rows[0]));
                // A JSON value does not say that it was rounded.
                if format == ValueFormat::Avro || !was_rounded {
                    prop_assert_eq!(history.change(&rows[0], Some(&rows[0])), None);
                }
            }
        }
    }

    #[test]
    fn the_envelope_evolves_compatibly_with_its_row(wide in views(), seed: u64) {
        let narrow = narrowed(&wide, &mut fastrand::Rng::with_seed(seed));
        let [wide, narrow] = [wide, narrow].map(|view| decode::parse(&envelope_schema(&view)).unwrap());
        prop_assert!(SchemaCompatibility::mutual_read(&wide, &narrow).is_ok());
    }

    #[test]
    fn a_damaged_old_value_never_fails_a_run((resolved, rows) in views_with_rows(), seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        for format in FORMATS {
            let mut bytes = published(&resolved, format, NEW_ID, &rows[0]);
            let after = bytes.clone();
            let position = rng.usize(..bytes.len());
            bytes[position] = rng.u8(..);
            let before = Some(PublishedValue { bytes: &bytes, hashed: None });
            let registry = OneSchema::default();
            let written = encoder(&resolved, format, &registry).write(Op::Update, before, Some(&after), 0, &mut vec![]);
            prop_assert!(written.is_ok());
        }
    }
}

fn small_view(types: &[ColumnType]) -> ResolvedView {
    view_of(&lettered_columns(types), Timestamps::Micros)
}

#[test]
fn each_op_has_its_own_rows() {
    let mut view = small_view(&[ColumnType::Int64, ColumnType::String]);
    view.ignored = vec![0];
    let row = [Datum::Int(1), text("x")];
    let shown = json!({"a": 1, "b": "x"});
    let expected = |op, before: &Value, after: &Value, changed: &[&str]| json!({"op": op, "before": before, "after": after, "changed": changed, "run": "run-1", "ts_ms": -7});
    let null = &Value::Null;
    for format in FORMATS {
        let history = History { old: &view, new: &view, format };
        assert_eq!(history.envelope(Op::Create, None, Some(&row)), Some(expected("c", null, &shown, &[])));
        assert_eq!(history.envelope(Op::Update, None, Some(&row)), Some(expected("u", null, &shown, &["b"])));
        assert_eq!(history.change(&row, None), Some(expected("d", &shown, null, &[])));
        assert_eq!(history.envelope(Op::Delete, None, None), Some(expected("d", null, null, &[])));
        assert_eq!(history.envelope(Op::Read, None, Some(&row)), None);
    }
}

#[test]
fn a_respelled_column_is_the_same_column() {
    let view = |column, field| {
        let fields = vec![Column::new(field, ColumnType::Int64)];
        view_of(&[Column::new(column, ColumnType::Struct(fields))], Timestamps::Micros)
    };
    let row = |number| [Datum::List(vec![Datum::Int(number)])];
    for format in FORMATS {
        let history = History { old: &view("Größe", "CM"), new: &view("größe", "cm"), format };
        assert_eq!(history.change(&row(1), Some(&row(1))), None);
        let update = history.change(&row(1), Some(&row(2))).unwrap();
        assert_eq!([&update["before"], &update["changed"]], [&json!({"größe": {"cm": 1}}), &json!(["größe"])]);
    }
}

#[test]
fn an_old_value_of_another_type_or_an_unknown_schema_is_null() {
    let old = small_view(&[ColumnType::Int64, ColumnType::Int64]);
    let new = small_view(&[ColumnType::Int64, ColumnType::Timestamp]);
    let row = [Datum::Int(1), Datum::Int(2)];
    for format in FORMATS {
        let history = History { old: &old, new: &new, format };
        let unknown = PublishedValue { bytes: &[0, 0, 0, 0, 99, 0, 0], hashed: None };
        for update in [history.change(&row, Some(&row)), history.envelope(Op::Update, Some(unknown), Some(&row))] {
            let update = update.unwrap();
            assert_eq!([&update["before"], &update["changed"]], [&Value::Null, &json!(["a", "b"])]);
        }
    }
}

#[test]
fn an_old_schema_is_fetched_once_and_an_outage_is_an_error() {
    let old = small_view(&[ColumnType::Int64]);
    let new = small_view(&[ColumnType::Int64, ColumnType::Bool]);
    let bytes = published(&old, ValueFormat::Avro, OLD_ID, &[Datum::Int(1)]);
    let before = Some(PublishedValue { bytes: &bytes, hashed: None });
    for is_down in [false, true] {
        let registry = OneSchema { text: Some(ValueCodec::schema(&old)), is_down, ..OneSchema::default() };
        let mut encoder = encoder(&new, ValueFormat::Avro, &registry);
        for _ in 0..2 {
            let mut out = Vec::new();
            assert_eq!(encoder.write(Op::Delete, before, None, 0, &mut out).is_err(), is_down);
            assert_eq!(out.is_empty(), is_down);
        }
        assert_eq!(registry.fetches.get(), if is_down { 2 } else { 1 });
    }
}
