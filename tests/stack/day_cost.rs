//! What `plan` says that a day of the schedule will bill.

use serde_json::{Value, json};

use crate::support::Scene;
use crate::support::scripted::Call;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// Views whose watermark will be 2025-01-05. The census scans 20 GiB, and a pull 1 GiB a day or 400 GiB in all.
fn scene(views: &[&str]) -> Scene {
    let scene = Scene::new(views, "a=1@1 b=1@5");
    scene.set("defaults = { partitions = 1, value_format = 'json' }");
    scene.server.set(|rules| {
        rules.bytes_estimated_by_sql = vec![
            (">= DATE '2025-01-05'", GIB),
            (">= DATE '2025-01-04'", 2 * GIB),
            (">= DATE", 3 * GIB),
            ("`note`", 400 * GIB),
            ("COUNT(*) AS `_vt_rows`", 5 * GIB),
            ("`_changed_at`", 20 * GIB),
        ];
    });
    scene
}

fn plan(scene: &Scene, args: &str) -> Value {
    scene.viewtide(&format!("plan --json {args}")).run().ok().json()
}

/// In GiB, to one decimal: as configured, without `census_every`, and with it.
fn bills(day: &Value) -> [f64; 3] {
    let gib = |bill: &str| day[bill]["bytes_billable"].as_f64().unwrap() / GIB as f64;
    ["as_configured", "without_census_every", "with_census_every"].map(|bill| (gib(bill) * 10.0).round() / 10.0)
}

/// These are the figures of the example in docs/bigquery.md.
#[test]
fn an_hourly_view_pays_for_24_censuses_or_for_about_one() {
    let scene = scene(&["orders"]);
    scene.set("schedule = '0 * * * *'");
    scene.sync().ok();
    scene.server.forget_requests();
    // 24 times 20 + 1, against 24/23 times 20 + 2 and the other runs' 1.
    for args in ["", "--full", "--from 2025-01-01"] {
        assert_eq!(bills(&plan(&scene, args)["day"]), [504.0, 504.0, 45.9], "{args}");
    }
    let text = scene.viewtide("plan").run().ok().stdout;
    let example =
        include_str!("../../docs/bigquery.md").split("```text\n").find(|block| block.starts_with("an ordinary day"));
    for line in example.unwrap().split("```").next().unwrap().lines().filter(|line| *line != "...") {
        assert!(text.contains(line), "{line}\nis not in\n{text}");
    }

    scene.config("views.orders.census_every = '1d'");
    assert_eq!(bills(&plan(&scene, "")["day"]), [45.9, 504.0, 45.9]);
    assert!(!scene.viewtide("plan").run().ok().stdout.contains("would save"));
    assert!(scene.server.requests(Call::Insert).is_empty());
}

#[test]
fn each_view_is_priced_by_its_own_schedule_and_kind_of_run() {
    let scene = scene(&["daily", "whole", "windowed", "repulled", "manual"]);
    scene.set(
        "schedule = '0 */6 * * *'
         ready_when = 'SELECT TRUE FROM ready'
         views.daily.schedule = '0 6 * * *'
         views.whole.cursor = false
         views.windowed = { key = ['id', '_changed_at'], deletes = false }
         views.repulled.full_pull_every = '2d'
         views.manual.schedule = ''",
    );
    scene.edit("CREATE TABLE ready (n)");
    scene.sync_with("--ignore-ready").ok();
    let plan = plan(&scene, "");
    let day = |name: &str| &plan["views"].as_array().unwrap().iter().find(|view| view["view"] == name).unwrap()["day"];
    assert_eq!(bills(day("daily")), [22.0; 3]);
    assert_eq!(bills(day("whole")), [1600.0; 3]);
    assert_eq!(bills(day("windowed")), [24.0, 24.0, 10.0]);
    assert_eq!(bills(day("repulled")), [273.5, 273.5, 214.0]);
    assert_eq!((&day("manual")["runs"], bills(day("manual"))), (&Value::Null, [0.0; 3]));
    assert_eq!(day("manual")["run_with_census"]["bytes_billable"], 22 * GIB);
    // The daily view runs together with the others, so it adds no question.
    assert_eq!(plan["day"]["ready_when"]["bytes_billable"], 4 * 10 * MIB);
    assert_eq!(bills(&plan["day"]), [1919.5, 1919.5, 1846.0]);
}

#[test]
fn before_the_first_load_the_day_is_an_ordinary_one_and_no_query_is_under_the_minimum() {
    let scene = scene(&["t"]);
    assert_eq!(plan(&scene, "")["day"], Value::Null);
    scene.viewtide("plan").run().ok().says(&["1 view with no `schedule`, an ordinary run bills 23.0 GiB"]);

    scene.config("schedule = '0 6 * * *'");
    let first = plan(&scene, "");
    assert_eq!((&first["views"][0]["day"]["runs"], bills(&first["day"])), (&json!(1.0), [23.0; 3]));
    scene.viewtide("plan").run().ok().says(&["note: t: with no watermark yet"]);

    scene.server.set(|rules| rules.bytes_estimated_by_sql = vec![("SELECT", 0)]);
    assert_eq!(plan(&scene, "")["day"]["as_configured"]["bytes_billable"], 2 * 10 * MIB);
}
