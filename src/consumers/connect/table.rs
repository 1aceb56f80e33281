//! The table in PostgreSQL: its columns, where the sink writes each field, and the trigger that fills the rest.

use super::syntax::{derived_name, identifier, is_safe_for_sink, literal, stored_name};
use super::types::{self, Delivery, postgres_type};
use crate::consumers::names::{RAW_KEY, unused_name};
use crate::consumers::unreadable::{Obstacle, RENAME, Unreadable};
use crate::encode::avro_name;
use crate::model::{Column, ColumnType, Error, KeyFormat, ResolvedView, Result, Timestamps, ValueFormat};

const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];
const SYSTEM_NAME: Obstacle = Obstacle { reason: "PostgreSQL has a system column of this name", remedy: RENAME };
const SAME_START: Obstacle =
    Obstacle { reason: "PostgreSQL keeps 63 bytes of a name, and another column has the same", remedy: RENAME };

pub(super) struct Table {
    pub name: String,
    /// The primary key, which the sink fills from the record's key.
    pub key: String,
    pub is_key_text: bool,
    /// The column for the whole of a JSON value.
    pub json_column: Option<String>,
    /// The fields of an Avro value.
    pub fields: Vec<Field>,
    /// The columns' names as PostgreSQL stores them.
    names: Vec<String>,
    declarations: Vec<String>,
    /// The lines of the trigger's body.
    statements: Vec<String>,
    /// The view's key columns, if they are not the primary key.
    indexed: Vec<String>,
}

pub(super) struct Field {
    pub avro_name: String,
    /// The column that the sink writes it to.
    pub column: String,
    /// Whether Connect must turn it back into a number first.
    pub needs_cast: bool,
}

impl Table {
    pub(super) fn new(resolved: &ResolvedView) -> Result<Self> {
        let view = &resolved.view;
        // The sink accepts a space in a column's name, but not in a table's.
        if !is_safe_for_sink(&view.name) || view.name.contains(' ') {
            return Err(Error::refused(format!("the sink cannot write to a table that is called {}", view.name))
                .detail(
                    "the table is named after the view, and that name must have no dot or space, and at most 63 bytes",
                )
                .remedy("no file was written; rename the view in the config, and keep its `source` and `topic`"));
        }
        let mut table = Self {
            name: view.name.clone(),
            key: String::new(),
            is_key_text: false,
            json_column: None,
            fields: Vec::new(),
            names: Vec::new(),
            declarations: Vec::new(),
            statements: Vec::new(),
            indexed: Vec::new(),
        };
        let mut unreadable = Unreadable::default();
        for column in &resolved.columns {
            if SYSTEM_COLUMNS.contains(&column.name.as_str()) {
                unreadable.add(&column.name, SYSTEM_NAME);
            }
            if table.names.iter().any(|earlier| earlier == stored_name(&column.name)) {
                unreadable.add(&column.name, SAME_START);
            }
            table.declare(&column.name, &postgres_type(&column.ty));
        }
        table.add_key(resolved);
        if view.value_format == ValueFormat::Json {
            table.fill_from_json(&resolved.columns);
        } else {
            for column in &resolved.columns {
                if let Err(obstacle) = table.fill_from_avro(column, view.timestamps) {
                    unreadable.add(&column.name, obstacle);
                }
            }
        }
        unreadable.refuse_any("Connect's JDBC sink")?;
        Ok(table)
    }

    fn declare(&mut self, name: &str, ty: &str) {
        self.names.push(stored_name(name).to_owned());
        self.declarations.push(format!("{} {ty}", identifier(name)));
    }

    fn assign(&mut self, column: &Column, expression: &str) {
        self.statements.push(format!("NEW.{} := {expression};", identifier(&column.name)));
    }

    /// A single column whose text PostgreSQL parses is the primary key itself. Any other key is stored as bytes, since
    /// a primary key has no NULL part, and the sink's DELETE would not match one.
    fn add_key(&mut self, resolved: &ResolvedView) {
        let key_columns = resolved.key_columns();
        if let [column] = &key_columns[..]
            && resolved.view.key_format == KeyFormat::String
            && matches!(column.ty, ColumnType::String | ColumnType::Int64 | ColumnType::Date)
            && is_safe_for_sink(&column.name)
        {
            self.key = column.name.clone();
            self.is_key_text = true;
            return;
        }
        let key = unused_name(RAW_KEY, &self.names);
        self.declare(&key, "bytea");
        self.key = key;
        self.indexed = key_columns.iter().map(|column| identifier(&column.name)).collect();
    }

    /// The sink needs a schema, which a JSON value lacks. So it writes the value as one text.
    fn fill_from_json(&mut self, columns: &[Column]) {
        let json_column = unused_name("viewtide_value", &self.names);
        self.declare(&json_column, "json");
        self.delete_if_null(&json_column);
        for column in columns {
            if column.name != self.key {
                let text = format!("(NEW.{} ->> {})", identifier(&json_column), literal(&column.name));
                self.assign(column, &types::from_json(&column.ty, &text));
            }
        }
        self.json_column = Some(json_column);
    }

    /// The sink rejects a tombstone that has the schema of a text. So that is written like any value, as a NULL.
    fn delete_if_null(&mut self, json_column: &str) {
        let key = identifier(&self.key);
        self.statements.extend([
            format!("IF NEW.{} IS NULL THEN -- a tombstone", identifier(json_column)),
            format!("  DELETE FROM {} AS existing WHERE existing.{key} = NEW.{key};", identifier(&self.name)),
            "  RETURN NULL;".to_owned(),
            "END IF;".to_owned(),
        ]);
    }

    fn fill_from_avro(&mut self, column: &Column, timestamps: Timestamps) -> Result<(), Obstacle> {
        let avro_name = avro_name(&column.name).into_owned();
        let raw_name = unused_name(&derived_name(&avro_name, "__raw"), &self.names);
        let raw = format!("NEW.{}", identifier(&raw_name));
        let target = match types::from_avro(&column.ty, timestamps, &raw)? {
            Delivery::Direct if is_safe_for_sink(&column.name) => column.name.clone(),
            Delivery::Direct => {
                self.declare(&raw_name, &postgres_type(&column.ty));
                self.assign(column, &raw);
                raw_name
            }
            Delivery::Raw { ty, expression } => {
                self.declare(&raw_name, ty);
                self.assign(column, &expression);
                raw_name
            }
        };
        let needs_cast = types::becomes_java_date(&column.ty, timestamps);
        self.fields.push(Field { avro_name, column: target, needs_cast });
        Ok(())
    }

    /// It is one transaction, since the table without its trigger would fill with NULLs and give no error.
    pub(super) fn sql(&self, topic: &str) -> String {
        let table = identifier(&self.name);
        let columns = self.declarations.join(",\n  ");
        let mut text = format!("-- The table for the topic {topic}, from `viewtide schemas --for connect`.\n");
        text += "SET client_encoding = 'UTF8';\nBEGIN;\n\n";
        text += &format!("CREATE TABLE {table} (\n  {columns},\n  PRIMARY KEY ({})\n);\n", identifier(&self.key));
        if !self.indexed.is_empty() {
            text += &format!("CREATE INDEX ON {table} ({});\n", self.indexed.join(", "));
        }
        if !self.statements.is_empty() {
            text += &self.trigger_sql();
        }
        text + "\nCOMMIT;\n"
    }

    fn trigger_sql(&self) -> String {
        let table = identifier(&self.name);
        let function = identifier(&derived_name(&self.name, "__convert"));
        let body = format!("BEGIN\n  {}\n  RETURN NEW;\nEND", self.statements.join("\n  "));
        let mut quote = "$$".to_owned();
        while body.contains(&quote) {
            quote.insert(1, 'q');
        }
        format!(
            "\n-- The sink writes to the last columns what it cannot convert. This fills the real columns from them.\n\
             CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql AS {quote}\n{body}\n{quote};\n\
             CREATE TRIGGER viewtide_convert BEFORE INSERT OR UPDATE ON {table}\n  \
             FOR EACH ROW EXECUTE FUNCTION {function}();\n"
        )
    }
}
