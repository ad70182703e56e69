use super::*;
use crate::catalog::{Check, Coverage, PartName};

fn failing(instance: catalog::Instance) -> catalog::Instance {
    catalog::Instance { checks: [Check::new("http", "", Status::Critical, "502 Bad Gateway")].into(), ..instance }
}

/// These local instances, from a source that also knows of `dc2`.
fn beside_dc2(coverage: Coverage, instances: impl IntoIterator<Item = catalog::Instance>) -> Update {
    let (datacenter, datacenters) = (Some("dc1".into()), [("dc2".into(), coverage)].into());
    let supplies = catalog::Supplies::Names;
    let topology = Arc::new(catalog::Topology { datacenter, datacenters, supplies, ..Default::default() });
    Update::Reset(catalog::Contents { topology, ..contents(None, instances) })
}

#[tokio::test]
async fn each_change_has_its_check_or_other_cause() {
    let run = Run::start("", None, [web(1), web(2)]).await;
    let first = run.now();
    let failed = run.set([web(1), failing(web(2))]).await;
    run.set([web(1), web(2)]).await;
    run.set([catalog::Instance { port: 81, ..web(1) }, web(3)]).await;
    assert_eq!(
        run.told(WEB),
        [
            "-2 check http is critical: 502 Bad Gateway; source main reported it",
            "+2 it has no checks (until then: check http is critical: 502 Bad Gateway); source main reported it",
            "-1 its address or port changed; source main reported it",
            "-2 it is no longer registered; source main reported it",
            "+1 its address or port changed; it has no checks; source main reported it",
            "+3 it is new; it has no checks; source main reported it",
        ]
    );
    assert_eq!([first, failed, run.now()].map(|time| run.at(WEB, time).unwrap()), [vec![1, 2], vec![1], vec![1, 3]]);
    assert!(matches!(run.at(WEB, first.less(Duration::from_secs(60))), Err(Refusal::Forgotten(_))));
    assert!(matches!(run.at("wbe.service.consul", first), Err(Refusal::NoSuchName(_))));
    assert!(matches!(run.at("web.service.all.consul", first), Err(Refusal::NotRecorded(_))));
}

#[tokio::test]
async fn a_tag_has_a_history_of_its_own() {
    let run = Run::start("defaults.fail_open = true", None, [web(1).tagged(&["Primary", "v1.2"]), web(2)]).await;
    let first = run.now();
    run.set([web(1), web(2).tagged(&["primary"])]).await;
    let failing_open = run.set([web(1), failing(web(2).tagged(&["primary"]))]).await;
    assert_eq!(
        run.told("primary.web.service.consul"),
        [
            "-1 it lost the tag \"primary\"; source main reported it",
            "+2 it gained the tag \"primary\"; source main reported it"
        ]
    );
    assert_eq!(run.at("primary.web.service.consul", failing_open).unwrap(), [2]);
    assert_eq!(run.at(WEB, failing_open).unwrap(), [1]);
    assert!(matches!(run.at("v1.primary.web.service.consul", failing_open), Err(Refusal::Untold(_))));
    for name in ["v1.2.web.service.consul", "_web._primary.service.dc1.consul"] {
        assert_eq!(run.at(name, first).unwrap(), [1], "{name}");
    }
    let all = run.history.changes(None, 10).changes;
    assert_eq!(
        Vec::from_iter(all.iter().map(|change| format!("{} {}", brief(change), change.name))),
        [
            "-1 Primary.web.service.consul",
            "-1 v1.2.web.service.consul",
            "+2 primary.web.service.consul",
            "-2 web.service.consul"
        ]
    );
}

#[tokio::test]
async fn failover_shows_under_the_name_that_fails_over_alone() {
    let run = Run::start("defaults.failover = ['dc2']", None, []).await;
    let both = |local| {
        let mut both = contents(None, [local]);
        both.services.extend(contents(Some("dc2"), [web(9)]).services);
        Update::Reset(both)
    };
    run.apply(both(web(1))).await;
    let failed_over = run.apply(both(failing(web(1)))).await;
    run.apply(both(web(1))).await;
    assert_eq!(
        run.told(WEB)[1..4],
        [
            "-1 check http is critical: 502 Bad Gateway; source main reported it",
            "+9 failover to datacenter dc2; it has no checks; source main reported it",
            "-9 the name no longer leads to it in web.service.dc2.consul; source main reported it",
        ]
    );
    let names = [WEB, "web.service.dc1.consul", "web.service.dc2.consul"];
    assert_eq!(names.map(|name| run.at(name, failed_over).unwrap()), [vec![9], vec![], vec![9]]);
    assert_eq!(Vec::from_iter(run.changes(names[1]).changes.iter().map(brief)), ["+1", "-1", "+1"]);
}

#[tokio::test]
async fn a_failover_to_a_fetched_name_is_a_gap_that_keeps_the_failing_check() {
    let run = Run::start("defaults.failover = ['dc2']", None, []).await;
    run.apply(beside_dc2(Coverage::OnDemand, [web(1)])).await;
    let failed_over = run.apply(beside_dc2(Coverage::OnDemand, [failing(web(1))])).await;
    assert_eq!(run.told(WEB)[1], "-1 check http is critical: 502 Bad Gateway; source main reported it");
    assert!(matches!(run.at(WEB, failed_over), Err(Refusal::Untold(cause)) if cause.contains("fetched on demand")));

    let deregistered = run.apply(beside_dc2(Coverage::OnDemand, [])).await;
    assert!(matches!(run.at(WEB, deregistered), Err(Refusal::Untold(_))));
    assert!(run.at("web.service.dc1.consul", deregistered).unwrap().is_empty());
}

#[tokio::test]
async fn a_healthy_instance_does_not_pass_for_removed_while_its_service_fails_over() {
    let run = Run::start("defaults.failover = ['dc2']\ndefaults.min_healthy = 2", None, [web(1), web(2)]).await;
    let (one, two) = (|| failing(web(1)), || failing(web(2)));
    for instances in [[web(1), web(2)], [one(), web(2)], [one(), two()], [web(1), two()], [web(1), web(2)]] {
        let is_failing_over = instances.iter().any(|instance| instance.status() == Status::Critical);
        let time = run.apply(beside_dc2(Coverage::OnDemand, instances)).await;
        assert_eq!(matches!(run.at(WEB, time), Err(Refusal::Untold(_))), is_failing_over);
    }
    for changes in [run.changes(WEB).changes, run.history.changes(None, 10).changes] {
        assert_eq!(Vec::from_iter(changes.iter().map(brief)), ["-1", "-2", "+1", "+2"]);
    }
    assert_eq!(run.at(WEB, run.now()).unwrap(), [1, 2]);
}

#[tokio::test]
async fn an_alias_follows_the_healthy_instances_of_a_target_that_fails_over() {
    let policy = "[services.web]\nfailover = ['dc2']\nmin_healthy = 2\n[aliases]\n\
        'one.corp' = 'web.service.consul'\n\
        'first.corp' = ['gone.service.consul', 'web.service.consul', 'db.service.consul']\n\
        'split.corp' = { 'web.service.consul' = 1, 'db.service.consul' = 1 }";
    let db = || at("db", "10.0.0.5", 1);
    let run = Run::start(policy, None, [web(1), web(2), db()]).await;
    let (one, two) = (|| failing(web(1)), || failing(web(2)));
    for [a, b] in [[web(1), web(2)], [one(), web(2)], [one(), two()], [web(1), two()], [web(1), web(2)]] {
        run.apply(beside_dc2(Coverage::OnDemand, [a, b, db()])).await;
    }
    for name in ["one.corp", "first.corp", "split.corp"] {
        let Changes { changes, gaps, .. } = run.changes(name);
        assert_eq!(Vec::from_iter(changes.iter().map(brief)), ["-1", "-2", "+1", "+2"], "{name}");
        assert_eq!(gaps.len(), 1, "{name}");
    }
}

#[tokio::test]
async fn a_backend_on_both_sides_of_a_split_stays_one_during_a_failover() {
    let policy = "[services.web]\nfailover = ['dc2']\nmin_healthy = 2\n\
        [aliases]\n'split.corp' = { 'web.service.consul' = 1, 'www.service.consul' = 1 }";
    let twin = || catalog::Instance { id: "twin".into(), service: "www".into(), ..web(2) };
    let run = Run::start(policy, None, [web(1), web(2), twin()]).await;
    for first in [web(1), failing(web(1)), web(1)] {
        run.apply(beside_dc2(Coverage::OnDemand, [first, web(2), twin()])).await;
    }
    assert_eq!(Vec::from_iter(run.changes("split.corp").changes.iter().map(brief)), ["-1", "+1"]);
}

#[tokio::test]
async fn the_time_before_a_datacenter_was_mirrored_is_a_gap() {
    let run = Run::start("", None, []).await;
    let fetched = run.apply(beside_dc2(Coverage::OnDemand, [])).await;
    let empty = run.apply(beside_dc2(Coverage::Mirrored, [])).await;
    let id = catalog::ServiceId::new(Some("dc2"), "default", "web");
    let mirrored = run.apply(Update::Upsert(id, Arc::new(vec![Arc::new(web(9).tagged(&["v1"]))].into()))).await;
    for name in ["web.service.dc2.consul", "v1.web.service.dc2.consul"] {
        assert!(matches!(run.at(name, fetched), Err(Refusal::Untold(_))), "{name}");
        assert_eq!([empty, mirrored].map(|time| run.at(name, time).unwrap()), [vec![], vec![9]], "{name}");
    }
}

#[tokio::test]
async fn an_alias_keeps_its_history_through_reloads() {
    let aliases =
        |target: &str| format!("[aliases]\n'app.corp' = '{target}.service.consul'\n'*.lan' = '*.service.consul'");
    let run = Run::start(&aliases("web"), None, [web(1), at("db", "10.0.0.5", 1)]).await;
    let first = run.now();
    run.reload(&format!("{}\n'web.service.consul' = 'db.service.consul'", aliases("db"))).await;
    let shadowed = run.now();
    assert_eq!(
        run.told("app.corp")[0],
        "-1 the name no longer leads to it in web.service.consul; the settings changed"
    );
    assert_eq!(run.at("db.lan", first).unwrap(), [5]);

    run.reload("").await;
    for name in ["app.corp", WEB] {
        assert_eq!([first, shadowed].map(|time| run.at(name, time).unwrap()), [[1], [5]], "{name}");
    }
    assert_eq!(Vec::from_iter(run.changes(WEB).changes.iter().map(brief)), ["-1", "+5", "-5", "+1"]);
}

#[tokio::test]
async fn a_name_that_could_not_be_told_does_not_pass_for_empty() {
    let run = Run::start("", None, [web(1), failing(at("db", "10.0.0.5", 1))]).await;
    let part = PartName::own(catalog::Extent::File("broken".into()));
    let in_doubt = run.apply(Update::InPart(part.clone(), vec![Update::Fault("line 3".into())])).await;
    let sure = run.apply(Update::DropPart(part)).await;
    assert_eq!(run.at(WEB, in_doubt).unwrap(), [1]);
    for name in ["db.service.consul", "canary.web.service.consul"] {
        assert!(matches!(run.at(name, in_doubt), Err(Refusal::Untold(cause)) if cause.contains("line 3")), "{name}");
        assert!(run.at(name, sure).unwrap().is_empty());
        assert!(matches!(&run.changes(name).gaps[..], [gap] if gap.from <= in_doubt && gap.to <= sure), "{name}");
    }
    assert_eq!((run.changes(WEB).gaps.len(), run.history.changes(None, 10).gaps.len()), (0, 1));
}

#[tokio::test]
async fn a_truncated_list_starts_from_what_was_served_then() {
    let run = Run::start("", None, [web(1)]).await;
    for last in 2..=5 {
        run.set((1..=last).map(web)).await;
    }
    let Changes { before, changes, truncated, .. } = run.history.changes_of(&run.key(WEB), None, 2).unwrap();
    assert_eq!(Vec::from_iter(before.iter().map(last_octet)), [1, 2, 3]);
    let of_all = run.history.changes(None, 2);
    for (changes, truncated) in [(changes, truncated), (of_all.changes, of_all.truncated)] {
        assert_eq!(
            (Vec::from_iter(changes.iter().map(brief)), truncated),
            (vec!["+4".to_owned(), "+5".to_owned()], true)
        );
    }
}

#[tokio::test]
async fn falling_behind_is_a_gap_and_not_a_wrong_answer() {
    let run = Run::start("", None, [web(1)]).await;
    let mut moments = Vec::new();
    for round in 0..1100_u32 {
        moments.push(run.set([web(2 + (round % 200) as u8)]).await);
    }
    assert!(matches!(run.at(WEB, moments[10]), Err(Refusal::NotWatching(_))));
    assert_eq!(run.at(WEB, moments[1099]).unwrap(), [101]);
}
