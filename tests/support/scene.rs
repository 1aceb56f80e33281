//! A world whose tables live in SQLite, behind the scripted server. It runs the SQL of plain views, windows and
//! stragglers included, in a fraction of the emulator's time.

use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex};

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::{Value, json};

use super::emulator::Rows;
use super::scripted::{Refusal, Server, Table};
use super::{World, judge};

/// Each table has the columns `id`, `part` and `note` (STRING), `n` (INT64) and `_changed_at` (DATE).
/// Unless the config says otherwise, a view is keyed on `id` and its topic has two partitions.
pub(crate) struct Scene {
    world: World,
    warehouse: Arc<Mutex<Warehouse>>,
    pub server: Server,
}

struct Warehouse {
    db: Connection,
    description: String,
}

impl Deref for Scene {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Scene {
    /// A table and a view of each of these names, each with these rows, written as for [`Self::put`].
    pub(crate) fn new(views: &[&str], rows: &str) -> Self {
        let db = Connection::open_in_memory().unwrap();
        let warehouse = Arc::new(Mutex::new(Warehouse { db, description: String::new() }));
        let served = Arc::clone(&warehouse);
        let server = Server::start(move |query| {
            let Rows { fields, rows } = served.lock().unwrap().query(query.sql)?;
            let cells = |row: &Value| Value::from_iter(row.as_object().unwrap().values().map(|v| json!({"v": v})));
            Ok(Table::from_rest(fields, rows.iter().map(|row| json!({"f": cells(row)})).collect()))
        });
        let world = World::new();
        world.set(&format!("bigquery = {{ endpoint = '{0}', storage_endpoint = '{0}' }}", server.url));
        world.set("defaults = { key = ['id'], partitions = 2 }");
        let scene = Self { world, warehouse, server };
        for view in views {
            scene.edit(&format!("CREATE TABLE `{view}` (id, part, note, n, _changed_at)"));
            scene.set(&format!("views.{view} = {{}}"));
            scene.put(view, rows);
        }
        scene
    }

    /// Runs a script in SQLite's dialect.
    #[track_caller]
    pub(crate) fn edit(&self, script: &str) {
        self.warehouse.lock().unwrap().db.execute_batch(script).unwrap();
    }

    /// Adds or replaces rows. `a=5@2` has the id `a`, the `n` 5 and the date 2025-01-02.
    pub(crate) fn put(&self, table: &str, rows: &str) {
        for row in rows.split_whitespace() {
            let [id, n, day] = row.split(['=', '@']).collect::<Vec<_>>()[..] else { panic!("{row} is not a row") };
            self.edit(&format!(
                "DELETE FROM `{table}` WHERE id = '{id}';
                 INSERT INTO `{table}` VALUES ('{id}', NULL, NULL, {n}, '2025-01-0{day}')"
            ));
        }
    }

    /// Adds a row `k<n>` for each of these numbers.
    pub(crate) fn fill(&self, table: &str, numbers: Range<u32>, day: u8) {
        let rows: Vec<_> = numbers.map(|n| format!("('k{n}', NULL, NULL, {n}, '2025-01-0{day}')")).collect();
        self.edit(&format!("INSERT INTO `{table}` VALUES {}", rows.join(", ")));
    }

    pub(crate) fn remove(&self, table: &str, ids: &str) {
        ids.split(' ').for_each(|id| self.edit(&format!("DELETE FROM `{table}` WHERE id = '{id}'")));
    }

    pub(crate) fn describe_columns_as(&self, description: &str) {
        description.clone_into(&mut self.warehouse.lock().unwrap().description);
    }

    /// The folded topic equals the table, and no record is redundant.
    #[track_caller]
    pub(crate) fn assert_mirrors(&self, view: &str) {
        let events = self.topic(view).events();
        judge::assert_folds_to(&events, &self.rows(view), &["_changed_at"]);
        judge::assert_no_redundant_record(&events, &["_changed_at"]);
    }

    /// Only the first half of that, for a topic that has lost some of its history or was resent.
    #[track_caller]
    pub(crate) fn assert_folds(&self, view: &str) {
        judge::assert_folds_to(&self.topic(view).events(), &self.rows(view), &["_changed_at"]);
    }

    fn rows(&self, table: &str) -> Rows {
        let rows = self.warehouse.lock().unwrap().query(&format!("SELECT * FROM `{table}`"));
        rows.unwrap_or_else(|_| panic!("there is no table {table}"))
    }
}

impl Warehouse {
    fn query(&self, sql: &str) -> Result<Rows, Refusal> {
        let refusal = |error: rusqlite::Error| Refusal::new(400, "invalidQuery", error.to_string());
        let mut statement = self.db.prepare(&in_sqlites_dialect(sql)).map_err(refusal)?;
        let names: Vec<_> = statement.column_names().map(str::to_owned).collect();
        let cell = |value: ValueRef<'_>| match value {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => number.to_string().into(),
            text => text.as_str().unwrap().into(),
        };
        let rows = statement.query_map([], |row| {
            Ok(names.iter().zip(0..).map(|(name, i)| (name, cell(row.get_ref_unwrap(i)))).collect())
        });
        let rows = rows.map_err(refusal)?.map(Result::unwrap).collect();
        Ok(Rows { fields: names.iter().map(|name| self.field(name)).collect(), rows })
    }

    fn field(&self, name: &str) -> Value {
        let ty = match name {
            "n" => "INTEGER",
            "_changed_at" | "_vt_cursor" => "DATE",
            _ => "STRING",
        };
        json!({"name": name, "type": ty, "mode": "NULLABLE", "description": self.description})
    }
}

/// Dates are text, and a table is found by its own name whatever its project and dataset.
fn in_sqlites_dialect(sql: &str) -> String {
    let sql = sql.replace("DATE '", "'");
    let (select, rest) = sql.split_once("FROM ").unwrap();
    let (path, rest) = rest.split_once(' ').unwrap_or((rest, ""));
    format!("{select}FROM `{}` {rest}", path.rsplit('.').next().unwrap().trim_matches('`'))
}
