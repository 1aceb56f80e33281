//! `before` under `hash_columns` and `hash_key` as they are today, whatever they were.

use serde_json::{Value, json};

use super::change_support::*;
use super::support::*;
use crate::model::arbitrary::Datum;
use crate::model::{Column, ColumnType, Description, ResolvedView, Secret, Timestamps, View};

const PRIVATE: [&str; 3] = ["email", "owners.photo", "aliases"];

/// A view with these paths hashed under this key.
fn view(hashed: &[&str], key: &str) -> ResolvedView {
    let owner = vec![Column::new("photo", ColumnType::Bytes), Column::new("team", ColumnType::String)];
    let columns = vec![
        Column::new("id", ColumnType::Int64),
        Column::new("status", ColumnType::String),
        Column::new("email", ColumnType::String),
        Column::new("owners", array_of(ColumnType::Struct(owner))),
        Column::new("aliases", array_of(ColumnType::String)),
    ];
    let view = View {
        key: vec!["id".into()],
        cursor: None,
        hash_columns: hashed.iter().map(|&path| path.to_owned()).collect(),
        hash_key: Some(Secret::new(key)),
        ..view_of(&[], Timestamps::Micros).view
    };
    ResolvedView::new(&view, Description { columns, partition: None }).unwrap()
}

fn row(status: &str, private: &str, team: &str) -> Vec<Datum> {
    let owner = Datum::List(vec![Datum::Bytes(private.into()), text(team)]);
    vec![Datum::Int(1), text(status), text(private), Datum::List(vec![owner]), Datum::List(vec![text(private)])]
}

fn without_private_values() -> Value {
    json!({"id": 1, "status": "open", "email": null, "owners": [{"photo": null, "team": "red"}], "aliases": null})
}

#[test]
fn a_value_that_was_clear_or_hashed_alike_is_hashed_once() {
    let new = view(&PRIVATE, "one");
    let old_row = row("open", "ada", "red");
    for format in FORMATS {
        for old in [view(&[], "one"), view(&["email"], "one"), view(&PRIVATE, "one")] {
            let history = History { old: &old, new: &new, format };
            let hashed = as_read(&new, format, &old_row);
            assert_eq!(history.change(&old_row, Some(&old_row)), None);
            assert_eq!(history.change(&old_row, None).unwrap()["before"], hashed);
            let update = history.change(&old_row, Some(&row("open", "bob", "red"))).unwrap();
            assert_eq!([&update["before"], &update["changed"]], [&hashed, &json!(["email", "owners", "aliases"])]);
        }
    }
}

#[test]
fn a_value_under_another_key_or_no_longer_hashed_is_null_and_never_listed() {
    let old = view(&PRIVATE, "one");
    let old_row = row("open", "ada", "red");
    for format in FORMATS {
        for new in [view(&PRIVATE, "two"), view(&[], "one")] {
            let history = History { old: &old, new: &new, format };
            assert_eq!(history.change(&old_row, Some(&row("open", "bob", "red"))), None);
            let update = history.change(&old_row, Some(&row("fixed", "ada", "blue"))).unwrap();
            assert_eq!(update["before"], without_private_values());
            assert_eq!(update["changed"], json!(["status", "owners"]));
        }
    }
}

#[test]
fn a_hash_from_a_release_without_the_header_is_not_hashed_again() {
    let view = view(&PRIVATE, "one");
    let old_row = row("open", "ada", "red");
    for format in FORMATS {
        let history = History { old: &view, new: &view, format };
        let update = history.change_with_header(None, &old_row, Some(&row("open", "ada", "blue"))).unwrap();
        assert_eq!([&update["before"], &update["changed"]], [&as_read(&view, format, &old_row), &json!(["owners"])]);

        // Nothing shows that these were hashes, so they are withheld. The change is still listed.
        let update = history.change_with_header(None, &old_row, Some(&row("open", "bob", "red"))).unwrap();
        assert_eq!(update["before"], without_private_values());
        assert_eq!(update["changed"], json!(["email", "owners", "aliases"]));
    }
}

#[test]
fn a_clear_value_that_looks_like_a_hash_does_not_leak() {
    let lookalike = "0123456789abcdef".repeat(4);
    let old_row = row("open", &lookalike, "red");
    for format in FORMATS {
        let history = History { old: &view(&[], "one"), new: &view(&PRIVATE, "one"), format };
        assert_eq!(history.change(&old_row, Some(&old_row)), None);
        for new_row in [Some(row("fixed", &lookalike, "red")), Some(row("open", "bob", "red")), None] {
            let envelope = history.change(&old_row, new_row.as_deref()).unwrap();
            assert!(!envelope.to_string().contains(&lookalike), "{envelope}");
        }
    }
}

#[test]
fn the_header_names_the_key_and_the_paths_and_a_malformed_one_hides_the_row() {
    let header = view(&PRIVATE, "one").hashed_header().unwrap();
    assert_eq!(&header[16..], ":aliases,email,owners.photo");
    assert_ne!(Some(header), view(&PRIVATE, "two").hashed_header());
    assert_eq!(view(&[], "one").hashed_header(), None);

    let view = view(&PRIVATE, "one");
    for format in FORMATS {
        let history = History { old: &view, new: &view, format };
        let deletion = history.change_with_header(Some("email".into()), &row("open", "ada", "red"), None);
        assert_eq!(deletion.unwrap()["before"], Value::Null);
    }
}
