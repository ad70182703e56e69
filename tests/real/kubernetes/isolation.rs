//! An object that cannot be read harms only its own Service.

use super::proxy::{Proxy, SPOILED};
use super::server::{ADMIN, Cluster, endpoint, headless, slice};
use super::throttling::start;
use crate::support::*;

const FRAIL: &str = "frail.service.consul";
const SOUND: &str = "sound.service.consul";

pub fn an_unreadable_object_sets_its_service_aside(cluster: &Cluster) {
    let mut frail = slice("frail", "a", [endpoint("192.0.2.81", true)]);
    for object in [&headless("frail"), &headless("sound"), &frail] {
        cluster.apply(object);
    }
    let proxy = Proxy::to(cluster);
    let keyway = start(cluster, &proxy, json!({"token": ADMIN}));
    let ask = |keyway: &Keyway, name| {
        let reply = keyway.dns().edns(1232).ask(name, A);
        (reply.addresses().join(" "), reply.extended_error())
    };

    frail["endpoints"][0]["hostname"] = SPOILED.into();
    cluster.apply(&frail);
    cluster.apply(&slice("sound", "a", [endpoint("192.0.2.82", true)]));
    eventually_eq("the other Service", || ask(&keyway, SOUND), ("192.0.2.82".to_owned(), None));
    assert_eq!(ask(&keyway, FRAIL), ("192.0.2.81".to_owned(), Some(3)));
    assert!(keyway.get("/status").body.contains("frail-a in endpointslices cannot be read"));
    let fresh = start(cluster, &proxy, json!({"token": ADMIN}));
    assert_eq!((ask(&fresh, SOUND).0.as_str(), fresh.ask(FRAIL, A).code()), ("192.0.2.82", ServFail));

    cluster.apply(&slice("frail", "a", [endpoint("192.0.2.83", true)]));
    for keyway in [&keyway, &fresh] {
        eventually_eq("the mended slice", || ask(keyway, FRAIL), ("192.0.2.83".to_owned(), None));
    }
}
