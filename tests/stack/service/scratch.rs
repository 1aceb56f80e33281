//! Results that are too large for an anonymous table, or that expire.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{assert_loaded, rows, serving};
use crate::support::World;
use crate::support::scripted::{Call, Fault, Server};

fn too_large() -> (World, Server) {
    let (world, server) = serving(5);
    server.set(|rules| rules.max_anonymous_rows = 4);
    world.set("bigquery.scratch_dataset = 'scratch'");
    (world, server)
}

#[test]
fn a_result_that_is_too_large_asks_for_a_scratch_dataset_and_not_for_a_role() {
    let (world, _server) = too_large();
    world.unset("bigquery.scratch_dataset");
    let report = world.sync().exits(1).report("t");
    report.assert_failed(&["too large", "scratch_dataset"]);
    let error = report.error.unwrap();
    assert!(!["denied", "permission", "roles/"].iter().any(|word| error.contains(word)), "{error}");
}

#[test]
fn a_large_result_goes_through_a_scratch_table_that_is_then_deleted() {
    let (world, server) = too_large();
    for read in ["storage", "rest"] {
        server.forget_requests();
        world.set(&format!("bigquery.read = '{read}'"));
        assert_eq!(world.sync().ok().report("t").pulled, 5);
        let created = server.requests(Call::CreateTable);
        assert!(!created.is_empty() && created.iter().all(|table| table.path.contains("/datasets/scratch/")));
        assert_eq!(server.scratch_tables(), [].into());
    }
    assert_loaded(&world, 5);
}

#[test]
fn a_failed_run_deletes_its_scratch_tables_and_a_killed_one_leaves_them_to_expire() {
    let (world, server) = too_large();
    world.set("bigquery.read = 'storage'");
    server.always(|request| request.call == Call::ReadRows, Fault::Grpc(0, tonic::Status::not_found("gone")));
    world.sync().exits(1);
    assert!(!server.requests(Call::CreateTable).is_empty());
    assert_eq!(server.scratch_tables(), [].into());

    server.recover();
    server.always(
        |request| request.call == Call::Insert && request.body.to_string().contains("scratch"),
        Fault::RunsFor(u32::MAX),
    );
    let mut running = world.viewtide("sync").spawn();
    running.wait_until("a scratch table", |_| !server.scratch_tables().is_empty());
    running.kill();
    for (table, expires) in server.scratch_tables() {
        let left = Timestamp::from_millisecond(expires.expect(&table)).unwrap().duration_since(Timestamp::now());
        let read_session = SignedDuration::from_hours(6);
        assert!(read_session < left && left < SignedDuration::from_hours(48), "{table} expires in {left}");
    }
}

#[test]
fn a_result_that_was_too_large_is_not_computed_twice_again_until_it_has_shrunk() {
    let (world, server) = too_large();
    // Whether each job of a full pull had a scratch table.
    let pulls = |server: &Server| {
        server.forget_requests();
        world.sync_with("--full --allow-deletes=5").ok();
        let pulls = server.requests(Call::Insert).into_iter().filter(|insert| insert.purpose == "pull");
        pulls.map(|pull| pull.body["configuration"]["query"]["destinationTable"].is_object()).collect::<Vec<_>>()
    };
    assert_eq!(pulls(&server), [false, true]);
    assert_eq!(pulls(&server), [true]);

    let server = world.serve(rows(1));
    assert_eq!(pulls(&server), [true]);
    assert_eq!(pulls(&server), [false]);
}

#[test]
fn a_result_that_expires_before_it_is_read_fails_the_run_and_says_so() {
    let (world, server) = serving(5);
    let server = Arc::new(server);
    let weak = Arc::downgrade(&server);
    let expire = Fault::before(move || weak.upgrade().unwrap().expire_results());
    server.script(|request| request.call == Call::CreateSession, [expire]);
    world.sync().exits(1).report("t").assert_failed(&["result expired", "run again"]);
    let job = &server.requests(Call::CreateSession)[0].job;
    assert_eq!(server.sessions(job).len(), 1);

    world.sync().ok();
    assert_loaded(&world, 5);
}
