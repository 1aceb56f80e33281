//! Groups under `serve`.

use super::faults::is_job_of;
use super::serving::{LEAP_DAY, Serving, TOKEN};
use crate::groups::story;
use crate::support::Scene;
use crate::support::scripted::Fault;
use crate::support::stack::wait_for;

#[test]
fn a_stuck_view_delays_no_other_group_and_a_retry_completes_the_batch() {
    let scene = Scene::new(&["stuck", "shared", "unlucky"], "a=1@1");
    let groups = "groups = { slow.views = ['stuck', 'shared'], quick.views = ['shared', 'unlucky'] }";
    scene.config(&format!("{LEAP_DAY}\napi_token = '{TOKEN}'\n{groups}"));
    scene.server.always(is_job_of("stuck"), Fault::RunsFor(u32::MAX));
    // This view's first attempt fails, in the same round as the stuck one.
    scene.server.script(is_job_of("unlucky"), [Fault::JobFails("quotaExceeded")]);
    let serving = Serving::start(&scene);
    wait_for("the first batch", || story(&scene, "quick").contains(&"1 complete".to_owned()).then_some(()));
    serving.at_rest("shared");
    serving.at_rest("unlucky");
    assert!(serving.runs("unlucky", "failed") >= 1);

    serving.request("view=shared&view=unlucky");
    wait_for("the second batch", || story(&scene, "quick").contains(&"2 complete".to_owned()).then_some(()));
    wait_for("the other group's record", || (story(&scene, "slow") == ["1 waiting stuck"]).then_some(()));
    assert!(serving.view("stuck")["running"].is_string());
    serving.stop();
    // One record for the first round, one for the retry, and one for the request.
    assert_eq!(story(&scene, "quick").len(), 3);
}
