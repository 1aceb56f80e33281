//! The status page, in a real browser. With `VIEWTIDE_SCREENSHOTS=DIR`, these tests also save what they see.

use serde_json::json;

use super::browser::Browser;
use super::faults::is_job_of;
use super::serving::{Serving, TOKEN};
use crate::support::Scene;
use crate::support::scripted::Fault;

const HEALTHY: &str = "v_assets";
const HELD: &str = "v_findings";
const FAILED: &str = "v_tickets";
const RUNNING: &str = "v_persons";
const NEVER_RUN: &str = "v_owner_details";

fn order(browser: &mut Browser) -> serde_json::Value {
    browser
        .eval("[...document.querySelectorAll('li')].map(li => `${li.dataset.view} ${li.firstElementChild.innerText}`)")
}

/// Shows the page on a desktop and on a phone, in both colour schemes.
fn assert_fits_every_screen(browser: &mut Browser, name: &str) {
    for (screen, width, height) in [("phone", 375, 1100), ("desktop", 1100, 680)] {
        let mut backgrounds = Vec::new();
        for scheme in ["dark", "light"] {
            browser.emulate(width, height, scheme);
            let overflows = "[...document.querySelectorAll('html, li')].some(it => it.scrollWidth > it.clientWidth)";
            assert_eq!(browser.eval(overflows), false, "{screen}");
            backgrounds.push(browser.eval("getComputedStyle(document.body).backgroundColor"));
            browser.screenshot(&format!("{name}-{screen}-{scheme}"));
        }
        assert_ne!(backgrounds[0], backgrounds[1]);
    }
}

#[test]
fn the_page_puts_trouble_first_shows_no_key_refreshes_itself_and_notices_that_the_server_is_gone() {
    let scene = Scene::new(&[HEALTHY, HELD, FAILED, RUNNING, NEVER_RUN], "private-key=1@1");
    let distant_hour = (jiff::Timestamp::now().as_second() / 3600 + 12) % 24;
    scene.config(&format!(
        "api_token = '{TOKEN}'\nschedule = '0 {distant_hour} * * *'\nviews.{NEVER_RUN}.schedule = ''
         defaults = {{ partitions = 1, topic_config = {{ 'max.message.bytes' = 2000 }} }}"
    ));
    let active = [HEALTHY, HELD, FAILED, RUNNING];
    let mut rows = 0;
    for new_rows in [400, 12, 0, 60] {
        for view in active.iter().filter(|_| new_rows > 0) {
            scene.fill(view, rows..rows + new_rows, 1);
        }
        rows += new_rows;
        scene.sync_with(&active.join(" ")).ok();
    }
    scene.edit(&format!("DELETE FROM {HELD} WHERE n > 300"));
    scene.edit(&format!("UPDATE {FAILED} SET note = '{}' WHERE id = 'private-key'", "x".repeat(5000)));
    scene.server.always(is_job_of(RUNNING), Fault::RunsFor(u32::MAX));
    let serving = Serving::start(&scene);
    serving.request(&active.map(|view| format!("view={view}")).join("&"));
    for view in [HEALTHY, HELD, FAILED] {
        serving.at_rest(view);
    }
    assert!(serving.view(FAILED)["last_failure"]["error"].as_str().unwrap().contains("private-key"));
    let html = serving.get("").unwrap();
    assert!(!html.contains("private-key") && !html.contains(TOKEN), "{html}");

    let mut browser = Browser::start();
    browser.open(&serving.url);
    assert_eq!(browser.text("h1"), "3 views need attention");
    let expected =
        [(FAILED, "failed"), (HELD, "held"), (NEVER_RUN, "never run"), (RUNNING, "running"), (HEALTHY, "ok")];
    assert_eq!(order(&mut browser), json!(expected.map(|(view, label)| format!("{view} {label}"))));
    assert!(browser.text("li.failed").contains("a row is too large"));
    let held = browser.text("li.held");
    let hold = scene.viewtide(&format!("held {HELD} --json")).run().json()["views"][0]["hold"].take();
    let release = format!("viewtide sync {HELD} --release {}", hold.as_str().unwrap());
    assert!(held.contains("171 deletes are held") && held.contains(&release), "{held}");
    let bars = "[...document.querySelectorAll('li.failed rect')].map(bar => bar.classList[0]).join(' ')";
    assert_eq!(browser.eval(bars), "failed ok ok ok ok");
    assert!(browser.text("li.ok").contains("20.0 MiB billed"));
    assert_fits_every_screen(&mut browser, "five");

    // The config's error quotes this name, which must stay text.
    scene.set("'<img src=x>' = 1");
    let serving = serving.hang_up();
    browser.wait_until("document.title.startsWith('The config is invalid')");
    assert!(browser.text("#config-error").contains("<img src=x>"));
    assert_eq!(browser.eval("[document.images.length, document.getElementById('gone').hidden]"), json!([0, true]));
    browser.screenshot("invalid");

    for event in &browser.events {
        assert!(event["method"] != "Log.entryAdded" && event["method"] != "Runtime.exceptionThrown", "{event}");
        if let Some(url) = event["params"]["request"]["url"].as_str() {
            assert!(url == format!("{}/", serving.url) || url.starts_with("data:"), "{url}");
        }
    }
    serving.stop();
    browser.wait_until("!document.getElementById('gone').hidden");
    assert!(browser.text("#gone").contains("does not answer"));
    browser.screenshot("gone");
}

#[test]
fn no_error_or_warning_brings_a_key_onto_the_page() {
    let scene = Scene::new(&["doubled", "foreign", "skipped"], "private-key=1@1");
    scene.edit("INSERT INTO doubled SELECT * FROM doubled");
    scene.topic("foreign").create(2, &[]);
    scene.topic("foreign").produce("private-key", Some(b"{}"));
    scene.edit(&format!("UPDATE skipped SET note = '{}'", "x".repeat(5000)));
    scene.config(&format!(
        "api_token = '{TOKEN}'
         views.skipped = {{ on_bad_row = 'skip', topic_config = {{ 'max.message.bytes' = 2000 }} }}"
    ));
    scene.sync().exits(1);
    let serving = Serving::start(&scene);
    for view in ["doubled", "foreign", "skipped"] {
        assert!(serving.view(view)["concerns"].to_string().contains("private-key"), "{view}");
    }
    let html = serving.get("").unwrap();
    assert!(["is not unique", "the topic holds", "were skipped"].iter().all(|text| html.contains(text)), "{html}");
    assert!(!html.contains("private-key"), "{html}");
    serving.stop();
}

#[test]
fn among_300_views_the_one_that_failed_is_on_the_first_screen() {
    let scene = Scene::new(&["zz_doubled"], "a=1@1");
    scene.edit("INSERT INTO zz_doubled SELECT * FROM zz_doubled");
    let long_name = |n| format!("views.v_asset_attributes_by_organisation_and_environment_{n:03} = {{}}\n");
    scene.config(&format!("api_token = '{TOKEN}'\n{}", String::from_iter((1..300).map(long_name))));
    let serving = Serving::start(&scene);
    serving.request("view=zz_doubled");
    serving.at_rest("zz_doubled");

    let mut browser = Browser::start();
    browser.open(&serving.url);
    let order = order(&mut browser);
    assert_eq!((order.as_array().unwrap().len(), &order[0]), (300, &json!("zz_doubled failed")));
    assert_fits_every_screen(&mut browser, "many");
    assert_eq!(browser.eval("document.querySelector('li').getBoundingClientRect().bottom < innerHeight"), true);
    serving.stop();
}

#[test]
fn the_page_shows_held_updates_with_the_command_that_allows_them() {
    let scene = Scene::new(&["t"], "");
    scene.fill("t", 0..20, 1);
    scene.config(&format!("api_token = '{TOKEN}'\nviews.t.max_update_percent = 10"));
    scene.sync().ok();
    scene.edit("UPDATE t SET note = 'changed'");
    scene.sync().exits(3);
    let page = Serving::start(&scene).get("").unwrap();
    for text in ["class=\"held\"", "20 updates are held", "viewtide sync t --allow-updates"] {
        assert!(page.contains(text), "{text} is not in {page}");
    }
}
