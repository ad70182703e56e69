//! Blocking queries and `?watch`: woken by their own result, and by nothing else.

use super::*;

const V1: [&str; 7] = [
    "/_consul/service/web/v1",
    "/_consul/service/web?tag=v1",
    "/_consul/service?recurse&tag=v1",
    "/name/v1.web.service.consul?format=text",
    "/v1/kv/_consul/service/web/v1?recurse",
    "/v1/kv/_consul/service/web/v1/1",
    "/v1/health/service/web?tag=v1&passing",
];

#[test]
fn only_a_change_of_its_own_result_ends_a_wait() {
    let first = instance("web", 1, &["v1"]);
    let keyway = Keyway::serving(catalog(&[first.clone(), instance("web", 2, &["v2"]), instance("db", 3, &[])]));
    let before = V1.map(|path| keyway.get(path));

    // Between two requests: another tag's instance, and another service's removal.
    change(&keyway, &[first.clone(), instance("web", 4, &["v3"])]);
    let waiting: Vec<_> = V1.iter().zip(&before).map(|(path, before)| wait_on(&keyway, path, index(before))).collect();

    // During the wait: a new node, and an instance that is not served.
    change(&keyway, &[first.clone(), failing(instance("web", 5, &["v1"])), instance("cache", 6, &[])]);
    assert!(waiting.iter().all(|request| !request.is_finished()));

    change(&keyway, &[first, instance("web", 7, &["v1"])]);
    for ((path, before), request) in V1.iter().zip(&before).zip(waiting) {
        let after = request.join().unwrap().ok();
        assert_ne!(after.body, before.body, "{path}");
        assert_eq!(after.body, keyway.get(path).body, "{path}");
        assert!(index(&after) > index(before), "{path}");
    }
}

#[test]
fn a_wait_that_runs_out_gives_the_same_result_and_index() {
    let keyway = demo();
    let before = keyway.get("/_consul/service/web");
    let started = std::time::Instant::now();
    let after = keyway.get(&blocking("/_consul/service/web", index(&before), "0.3s")).ok();
    assert!(started.elapsed().as_millis() >= 300);
    assert_eq!((index(&after), after.body), (index(&before), before.body));
}

#[test]
fn a_key_can_be_awaited_before_it_exists_and_until_it_goes() {
    let keyway = Keyway::serving(catalog(&[instance("db", 1, &[])]));
    let absent = keyway.get("/_consul/service/web");
    assert_eq!(absent.status, 404);
    let request = wait_on(&keyway, "/_consul/service/web", index(&absent));
    change(&keyway, &[instance("web", 1, &[])]);
    let present = request.join().unwrap().ok();

    let request = wait_on(&keyway, "/_consul/service/web", index(&present));
    change(&keyway, &[]);
    assert_eq!(request.join().unwrap().status, 404);
}

/// These waits outlast the client's own time limit, so a request that blocks fails the test.
#[test]
fn a_change_is_not_missed_between_requests_across_a_restart_or_with_an_index_from_the_future() {
    let mut keyway = Keyway::serving(catalog(&[instance("web", 1, &[])]));
    let since = |keyway: &Keyway, index| keyway.get(&blocking("/_consul/service/web", index, "10m")).ok();
    let first = since(&keyway, 0);

    change(&keyway, &[instance("web", 2, &[])]);
    let second = since(&keyway, index(&first));
    assert_eq!(addresses(&second.json()), ["10.0.0.2"]);

    keyway.kill();
    keyway.write_catalog(catalog(&[instance("web", 3, &[])]));
    keyway.restart();
    keyway.wait_ready();
    let third = since(&keyway, index(&second));
    assert_eq!(addresses(&third.json()), ["10.0.0.3"]);
    assert!(index(&third) > index(&second));

    assert_eq!(since(&keyway, u64::MAX).body, third.body);
}

#[test]
fn a_watch_gives_one_line_for_each_change() {
    let keyway = Keyway::serving(catalog(&[instance("db", 1, &[])]));
    let mut lines = watch(&keyway, "/_consul/service/web?watch");
    assert_eq!(lines.next().unwrap()["Status"], 404);

    change(&keyway, &[instance("web", 1, &[])]);
    assert_eq!(addresses(&lines.next().unwrap()), ["10.0.0.1"]);

    change(&keyway, &[instance("web", 1, &[]), failing(instance("web", 2, &["new"]))]);
    change(&keyway, &[failing(instance("web", 1, &[]))]);
    assert_eq!(lines.next().unwrap()["Instances"], json!([]));

    drop(lines);
    eventually("the watcher's place to be free", || watchers(&keyway) == 0.0);
}

#[test]
fn shutdown_answers_those_who_wait_and_ends_watches() {
    let mut keyway = demo();
    let before = keyway.get("/_consul/service/web");
    let lines = watch(&keyway, "/_consul/service/web?watch");
    let request = wait_on(&keyway, "/_consul/service/web", index(&before));
    let _idle = std::net::TcpStream::connect(keyway.addr("http")).unwrap();
    assert!(keyway.stop().success());
    assert_eq!(request.join().unwrap().ok().body, before.body);
    assert_eq!(lines.collect::<Vec<_>>(), [before.json()]);
    assert!(!keyway.log().contains("slow HTTP clients"));
}
