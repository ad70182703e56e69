//! How replies that overtake each other are merged.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, advance};

use super::super::failing::Failing;
use super::super::services::{Services, Verdict};
use super::super::{Checks, FailingList, Instances, ServiceChange};
use crate::catalog::{Check, Instance, Node, Status, Text};
use crate::source::Fault;
use crate::source::consul::api::{Read, Stamp};

const WEB: &Text = &Text::const_new("web");

fn instance(id: &str, status: Status) -> Arc<Instance> {
    let node = Arc::new(Node { name: "N1".into(), ..Node::default() });
    let checks = [Check::new(id, "", status, "")].into();
    Arc::new(Instance { id: id.into(), node, checks, ..Instance::default() })
}

/// A read that is asked for now.
async fn read(index: u64, statuses: &[Status]) -> Read<Instances> {
    advance(Duration::from_millis(1)).await;
    let value = statuses.iter().zip(["a", "b"]).map(|(status, id)| instance(id, *status)).collect();
    Read {
        value,
        stamp: Stamp { index, asked: Instant::now(), is_consistent: false, is_streamed: false, translates: false },
    }
}

/// Takes in a list in which instance `a` went critical at that index. Gives whether `web` must be read again.
async fn list(failing: &mut Failing, services: &mut Services, critical_at: Option<u64>) -> bool {
    advance(Duration::from_millis(1)).await;
    let check = |index| json!({"Node": "n1", "CheckID": "a", "ServiceID": "a", "ServiceName": "Web", "Status": "critical", "ModifyIndex": index});
    let list: FailingList =
        critical_at.map(check).iter().map(|check| serde::Deserialize::deserialize(check).unwrap()).collect();
    failing
        .replace(Checks { status: Status::Critical, of_nodes_only: false }, list, services, Instant::now())
        .iter()
        .any(|name| failing.apply(name, services).needs_read)
}

fn status(services: &Services) -> Status {
    services.instances(WEB)[0].status()
}

#[tokio::test(start_paused = true)]
async fn only_a_higher_index_or_the_leader_changes_a_service() {
    let mut services = Services::default();
    let slow = read(9, &[Status::Critical]).await;
    services.accept(WEB, read(10, &[Status::Passing]).await, Instant::now());
    assert_eq!(services.judge(WEB, &slow), Verdict::Outdated);
    assert_eq!(services.judge(WEB, &read(11, &[Status::Critical]).await), Verdict::Accept);
    assert_eq!(services.judge(WEB, &read(4, &[Status::Passing]).await), Verdict::Accept);
    for mut suspect in [read(11, &[]).await, read(4, &[]).await, read(10, &[Status::Critical]).await] {
        assert_eq!(services.judge(WEB, &suspect), Verdict::Doubtful);
        suspect.stamp.is_consistent = true;
        assert_eq!(services.judge(WEB, &suspect), Verdict::Accept);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_leader_may_say_that_a_service_which_was_never_read_is_empty() {
    let mut services = Services::default();
    services.fail(WEB, Fault::new("too large"));
    let mut empty = read(1, &[]).await;
    assert_eq!(services.judge(WEB, &empty), Verdict::Doubtful);
    empty.stamp.is_consistent = true;
    assert_eq!(services.judge(WEB, &empty), Verdict::Accept);
}

#[tokio::test(start_paused = true)]
async fn a_dump_does_not_bring_back_what_a_later_read_with_a_lower_index_lacks() {
    let mut services = Services::default();
    let dump = read(110, &[Status::Passing, Status::Passing]).await;
    services.accept(WEB, read(50, &[Status::Passing]).await, Instant::now());
    assert!(services.may_be_undone_by(WEB, &dump));
    assert!(!services.may_be_undone_by(WEB, &read(120, &[Status::Passing, Status::Passing]).await));
}

#[tokio::test(start_paused = true)]
async fn what_did_not_change_is_shared_and_not_sent() {
    let mut services = Services::default();
    services.accept(WEB, read(1, &[Status::Passing, Status::Passing]).await, Instant::now());
    let before = services.instances(WEB).to_vec();
    assert_eq!(services.take_changes().len(), 1);
    services.accept(WEB, read(2, &[Status::Passing, Status::Passing]).await, Instant::now());
    assert!(services.take_changes().is_empty());

    services.accept(WEB, read(3, &[Status::Passing, Status::Critical]).await, Instant::now());
    let after = services.instances(WEB);
    assert!(Arc::ptr_eq(&before[0], &after[0]) && Arc::ptr_eq(&after[0].node, &after[1].node));
    services.accept(WEB, read(4, &[]).await, Instant::now());
    assert_eq!(services.take_changes(), [ServiceChange { name: WEB.clone(), registration: None, fault: None }]);
    assert_eq!(services.on_node("n1").count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_slow_dump_does_not_undo_a_failure() {
    let (mut services, mut failing) = (Services::default(), Failing::default());
    services.accept(WEB, read(10, &[Status::Passing]).await, Instant::now());
    let dump = read(11, &[Status::Passing, Status::Passing]).await;
    assert!(!list(&mut failing, &mut services, Some(12)).await);
    assert_eq!(status(&services), Status::Critical);
    services.accept(WEB, dump, Instant::now());
    assert!(!failing.apply(WEB, &mut services).needs_read);
    assert_eq!((status(&services), services.instances(WEB).len()), (Status::Critical, 2));

    // Nor does a list undo a recovery that it has not heard of.
    services.accept(WEB, read(13, &[Status::Passing]).await, Instant::now());
    failing.apply(WEB, &mut services);
    assert_eq!(status(&services), Status::Passing);
}

#[tokio::test(start_paused = true)]
async fn a_check_that_leaves_the_list_or_never_entered_it_calls_for_a_read() {
    let (mut services, mut failing) = (Services::default(), Failing::default());
    services.accept(WEB, read(10, &[Status::Passing]).await, Instant::now());
    list(&mut failing, &mut services, Some(11)).await;
    assert!(list(&mut failing, &mut services, None).await);
    assert_eq!(status(&services), Status::Critical);

    services.accept(WEB, read(20, &[Status::Critical]).await, Instant::now());
    assert!(!failing.apply(WEB, &mut services).needs_read, "the list may be behind");
    assert!(list(&mut failing, &mut services, None).await);
}

#[tokio::test(start_paused = true)]
async fn a_failing_check_that_matches_no_instance_is_kept_until_one_turns_up() {
    let (mut services, mut failing) = (Services::default(), Failing::default());
    let slow = read(10, &[Status::Passing]).await;
    list(&mut failing, &mut services, Some(11)).await;
    services.accept(WEB, slow, Instant::now());
    failing.apply(WEB, &mut services);
    assert_eq!(status(&services), Status::Critical);
}

#[tokio::test(start_paused = true)]
async fn a_failing_check_follows_its_instance_whatever_service_it_names() {
    let (mut services, mut failing, renamed) = (Services::default(), Failing::default(), Text::from("renamed"));
    services.accept(&renamed, read(10, &[Status::Passing]).await, Instant::now());
    list(&mut failing, &mut services, Some(11)).await;
    assert_eq!(services.instances(&renamed)[0].status(), Status::Critical);
}

#[tokio::test(start_paused = true)]
async fn a_failing_check_with_a_low_index_calls_for_a_read() {
    let (mut services, mut failing) = (Services::default(), Failing::default());
    services.accept(WEB, read(20, &[Status::Passing]).await, Instant::now());
    assert!(list(&mut failing, &mut services, Some(11)).await);
}
