//! Results read over Storage Read.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_ipc::CompressionType;
use serde_json::json;
use tonic::Status;
use tonic::metadata::MetadataValue;

use super::{assert_loaded, serving};
use crate::support::World;
use crate::support::scripted::{Call, Fault, Server, Table};
use crate::support::stack::wait_for;

fn one_stream_of_pairs(rows: u64) -> (World, Server) {
    let (world, server) = serving(rows);
    server.set(|rules| (rules.max_streams, rules.batch_rows) = (1, 2));
    (world, server)
}

#[test]
fn several_streams_are_read_at_once() {
    let (world, server) = serving(100);
    server.set(|rules| rules.batch_rows = 7);
    let arrived = AtomicUsize::new(0);
    let meet = Fault::before(move || {
        arrived.fetch_add(1, Ordering::SeqCst);
        wait_for("a second stream", || (arrived.load(Ordering::SeqCst) > 1).then_some(()));
    });
    server.always(|request| request.is(Call::ReadRows, "pull"), meet);
    world.sync().ok();

    let reads: Vec<_> = server.requests(Call::ReadRows).into_iter().filter(|read| read.purpose == "pull").collect();
    let streams: BTreeSet<_> = reads.iter().map(|read| &read.path).collect();
    // A first load reads the result twice: its keys, and then its rows.
    assert_eq!((streams.len(), reads.len()), (2 * 4, 2 * 4), "a stream that was kept waiting would be opened again");
    assert!(server.requests(Call::Page).is_empty());
    assert_loaded(&world, 100);
}

#[test]
fn either_compression_gives_the_same_rows() {
    let (world, server) = serving(500);
    server.set(|rules| rules.compression = Some(CompressionType::ZSTD));
    world.sync().ok();
    server.set(|rules| rules.compression = Some(CompressionType::LZ4_FRAME));
    assert_eq!(world.sync().ok().report("t").unchanged, 500);
    assert_loaded(&world, 500);
}

#[test]
fn a_broken_stream_resumes_at_the_rows_taken() {
    let (world, server) = one_stream_of_pairs(12);
    let mut throttled = Status::resource_exhausted("slow down");
    // A RetryInfo whose delay is one nanosecond.
    throttled.metadata_mut().insert_bin("google.rpc.retryinfo-bin", MetadataValue::from_bytes(&[0x0a, 2, 0x10, 1]));
    let breaks =
        [Status::unavailable("gone"), Status::unknown("?"), Status::internal("Received RST_STREAM"), throttled];
    // The keys are read first. The breaks hit the read whose rows are sent.
    let faults = [Fault::Pass].into_iter().chain(breaks.map(|status| Fault::Grpc(1, status)));
    server.script(|request| request.is(Call::ReadRows, "pull"), faults);
    server.script(|request| request.is(Call::CreateSession, "pull"), [Fault::Grpc(0, Status::unavailable("soon"))]);
    assert_eq!(world.sync().ok().report("t").pulled, 12);

    let reads = server.requests(Call::ReadRows).into_iter().filter(|read| read.purpose == "pull");
    assert_eq!(reads.map(|read| read.number("offset").unwrap()).collect::<Vec<_>>(), [0, 0, 2, 4, 6, 8]);
    assert_loaded(&world, 12);
}

#[test]
fn a_stream_that_ends_early_or_for_good_fails_the_view_with_no_tombstone() {
    let (world, server) = one_stream_of_pairs(8);
    world.sync().ok();
    let expired = Fault::Grpc(1, Status::failed_precondition("the session has expired"));
    let no_quota = Fault::Grpc(1, Status::resource_exhausted("no quota is left"));
    for (fault, cause) in [(Fault::Short, "8"), (expired, "expired"), (no_quota, "quota")] {
        server.always(|request| request.call == Call::ReadRows, fault);
        world.sync().exits(1).report("t").assert_failed(&[cause]);
        server.recover();
    }
    assert_loaded(&world, 8);
}

#[test]
fn a_message_past_grpcs_default_limit_is_read() {
    let world = World::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = || (0..100_000).map(|_| random.alphanumeric()).collect::<String>();
    let rows: Vec<_> = (0..50).map(|n| json!([n.to_string(), noise(), super::DAY])).collect();
    let _server = world.serve(Table::of("id STRING, text STRING, _changed_at DATE", rows.clone()));
    world.config("views.t.key = ['id']");
    assert_eq!(world.sync().ok().report("t").created, 50);
    assert_eq!(world.topic("t").fold()["49"]["text"], rows[49][1]);
}

#[test]
fn an_empty_view_loads_as_an_empty_topic() {
    let (world, _server) = serving(0);
    let report = world.sync().ok().report("t");
    assert_eq!((report.pulled, report.watermark), (0, None));
    assert!(world.topic("t").exists());
}

#[test]
fn without_the_role_rows_come_over_rest_unless_storage_was_demanded() {
    let (world, server) = serving(5);
    server.set(|rules| (rules.storage_role, rules.page_rows) = (false, 2));
    world.set("bigquery.read = 'storage'");
    world.sync().exits(1).report("t").assert_failed(&["roles/bigquery.readSessionUser"]);

    world.set("bigquery.read = 'auto'");
    server.forget_requests();
    world.sync().ok().says(&["REST", "roles/bigquery.readSessionUser"]);
    assert!(server.requests(Call::ReadRows).is_empty());
    assert_loaded(&world, 5);
}

#[test]
fn a_result_whose_streams_give_no_row_is_read_over_rest_and_not_paid_for_again() {
    let (world, server) = serving(8);
    server.set(|rules| rules.batch_rows = 2);
    server.always(|request| request.call == Call::ReadRows, Fault::Grpc(0, Status::resource_exhausted("no quota")));
    world.sync().ok().says(&["REST", "no quota"]);
    assert_eq!(server.requests(Call::Insert).len(), 1);
    assert_loaded(&world, 8);
}
