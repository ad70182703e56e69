//! Blocking requests wait on both sides while the catalog changes.

use std::thread::{self, JoinHandle};

use super::differences::{Used, essence};
use super::{Pair, encoded};
use crate::support::*;

const SERVICES: &str = "/v1/catalog/services?";
const ALL_CHECKS: &str = "/v1/health/state/any?";

/// What a change does besides altering bodies.
#[derive(Clone, Copy, PartialEq)]
enum Touches {
    /// An instance comes, goes or is registered differently.
    Registration,
    /// The address of a node with instances.
    Address,
    Neither,
}

/// One side's state before a change, and the request that waits for the next.
struct Waiting {
    index: u64,
    body: Value,
    request: JoinHandle<Option<Response>>,
}

impl Waiting {
    fn start(http: &Http, path: &str) -> Self {
        let reply = http.get(path).ok();
        let (http, index) = (http.clone(), index(&reply));
        let path = format!("{path}&index={index}&wait=50s");
        Self { index, body: essence(reply.json()), request: thread::spawn(move || http.try_get(&path).ok()) }
    }

    #[track_caller]
    fn assert_woken(self, what: &str) {
        eventually(what, || self.request.is_finished());
        assert!(index(&self.request.join().unwrap().unwrap().ok()) > self.index, "{what}");
    }
}

fn index(reply: &Response) -> u64 {
    reply.header("X-Consul-Index").unwrap().parse().unwrap()
}

fn watched() -> Vec<String> {
    let routes = [
        "health/service/web?",
        "health/service/web?passing",
        "health/service/db?",
        "health/service/later?",
        "health/connect/web?",
        "health/checks/web?",
        "health/node/watched?",
        "health/state/critical?",
        "catalog/service/web?",
        "catalog/nodes?",
        "catalog/node/watched?",
        "catalog/node-services/watched?",
        "catalog/nodes?dc=dc2",
        "health/state/critical?dc=dc2",
        "health/service/web?dc=dc2",
    ];
    let filtered = format!("/v1/health/service/web?filter={}", encoded("canary in Service.Tags"));
    let paths = routes.iter().map(|route| format!("/v1/{route}"));
    paths.chain([filtered, SERVICES.to_owned(), ALL_CHECKS.to_owned()]).collect()
}

pub fn compare(pair: &Pair, used: &mut Used) {
    let (consul, on_node) = (&pair.local, |service, port| Instance::new(service, "10.250.0.1", port).node("watched"));
    let (web, moved) = (on_node("web", 1), on_node("web", 1).field("Port", 2).tags(&["canary"]));
    let proxy =
        on_node("web-proxy", 3).field("Kind", "connect-proxy").field("Proxy", json!({"DestinationServiceName": "web"}));
    let write = |route: &str, body: Value| drop(consul.api.put(&format!("/v1/catalog/{route}"), &body).ok());
    let unchecked = json!({"Node": "watched", "SkipNodeUpdate": true, "Service": {"Service": "db", "ID": "unchecked"}});
    let chatter = json!({"Node": "watched", "CheckID": "service:web-1", "Name": "health", "ServiceID": "web-1",
        "Status": "passing", "Output": "ok"});
    let changes: [(&str, Touches, &dyn Fn()); 15] = [
        ("a node comes", Touches::Neither, &|| write("register", web.node.clone())),
        ("a node without services fails", Touches::Neither, &|| consul.set_node_check("watched", "disk", "critical")),
        ("it recovers", Touches::Neither, &|| consul.set_node_check("watched", "disk", "passing")),
        ("an instance comes", Touches::Registration, &|| consul.register(&web)),
        ("a passing check's output changes", Touches::Neither, &|| {
            write("register", json!({"Node": "watched", "SkipNodeUpdate": true, "Check": chatter}))
        }),
        ("an instance fails", Touches::Neither, &|| consul.set_status(&web, "critical")),
        ("its port and tags change", Touches::Registration, &|| consul.register(&moved)),
        ("an instance without checks comes", Touches::Registration, &|| write("register", unchecked.clone())),
        ("a proxy comes", Touches::Registration, &|| consul.register(&proxy)),
        ("a service comes", Touches::Registration, &|| consul.register(&on_node("later", 4))),
        ("a node with services fails", Touches::Neither, &|| consul.set_node_check("watched", "disk", "critical")),
        ("its address changes", Touches::Address, &|| {
            write("register", json!({"Node": "watched", "Address": "10.250.0.2"}))
        }),
        ("an instance goes", Touches::Registration, &|| consul.deregister(&web)),
        ("a node goes", Touches::Registration, &|| write("deregister", json!({"Node": "watched"}))),
        ("another datacenter changes", Touches::Neither, &|| pair.remote.register(&web.clone().status("critical"))),
    ];

    let paths = watched();
    let settle = |used: &mut Used, when: &str| {
        paths.iter().for_each(|path| assert_eq!(pair.mismatch(path, used), None, "after {when}"));
    };
    settle(used, "the start");
    for (what, touches, change) in changes {
        let waiting = |http: &Http| Vec::from_iter(paths.iter().map(|path| Waiting::start(http, path)));
        let (of_consul, of_keyway) = (waiting(&consul.api), waiting(&pair.keyway.http()));
        change();
        settle(used, what);
        for ((path, theirs), ours) in paths.iter().zip(of_consul).zip(of_keyway) {
            let (now, context) = (consul.api.get(path).ok(), format!("{path} when {what}"));
            let shows_it = essence(now.json()) != theirs.body;
            if shows_it && index(&now) < theirs.index {
                ours.assert_woken(&format!("keyway to end {context}"));
                used.insert("more-wake-ups");
            } else if shows_it || (path == SERVICES && touches == Touches::Registration) {
                theirs.assert_woken(&format!("Consul to end {context}"));
                ours.assert_woken(&format!("keyway to end {context}"));
            } else if path == ALL_CHECKS && touches != Touches::Neither {
                ours.assert_woken(&format!("keyway to end {context}"));
                used.extend((index(&now) == theirs.index).then_some("more-wake-ups"));
            } else {
                assert_eq!(index(&pair.keyway.get(path)), ours.index, "{context}");
                assert!(!ours.request.is_finished(), "{context}");
                used.extend(theirs.request.is_finished().then_some("fewer-wake-ups"));
            }
        }
    }
}
