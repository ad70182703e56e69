//! Routes, with a stand-in for Knative's CRD.

use super::server::{ADMIN, Cluster, path_of, service};
use crate::support::*;

const KEY: &str = "/_consul/service/hello";
const INTERNAL: &str = "hello.default.svc.cluster.local";

/// `keyway` was started before the CRD existed.
pub fn routes_are_picked_up_when_they_appear(cluster: &Cluster, keyway: &Keyway) {
    let domains = || {
        let view = keyway.get(KEY).json();
        json!([view["DomainInternal"], view["Domain"]])
    };
    let without_route = json!(["hello.service.dc1.consul", null]);
    cluster.apply(&service("ingress", json!({"clusterIP": "10.96.0.40", "ports": [{"port": 80}]})));
    cluster
        .apply(&service("hello", json!({"type": "ExternalName", "externalName": "ingress.default.svc.cluster.local"})));
    eventually_eq("the plain Service", domains, without_route.clone());
    assert_eq!(keyway.wait_for_state("live"), "");

    cluster.apply(&definition());
    eventually("the CRD", || cluster.api.is_ok("/apis/serving.knative.dev/v1/routes"));
    let metadata = json!({"name": "hello", "namespace": "default"});
    let mut route = json!({"apiVersion": "serving.knative.dev/v1", "kind": "Route", "metadata": metadata});
    cluster.apply(&route);
    let mut set_status = |ready: &str, mut status: Value| {
        status["observedGeneration"] = 1.into();
        status["conditions"] = json!([{"type": "Ready", "status": ready}]);
        route["status"] = status;
        cluster.apply_text(&format!("{}/status", path_of(&route)), route.to_string());
    };
    let urls = |url: &str| json!({"url": format!("https://{url}"), "address": {"url": format!("http://{INTERNAL}")}});

    set_status("Unknown", urls("hello.example.com"));
    let new_keyway = || cluster.keyway(ADMIN).start().get(KEY).json()["Domain"].take();
    assert_eq!(new_keyway(), Value::Null, "a Route that has never been ready");
    set_status("True", urls("hello.example.com"));
    eventually_eq("the Route's names", domains, json!([INTERNAL, "hello.example.com"]));
    assert_eq!(keyway.addresses(keyway.json(KEY)["DomainInternal"].as_str().unwrap()), ["10.96.0.40"]);

    let mut rolling_out = urls("next.example.com");
    set_status("Unknown", rolling_out.clone());
    eventually_eq("the names during a rollout", domains, json!([INTERNAL, "next.example.com"]));
    rolling_out["traffic"] = json!([{"revisionName": "hello-1", "percent": 100}]);
    set_status("Unknown", rolling_out);
    assert_eq!(new_keyway(), "next.example.com");

    set_status("True", urls(INTERNAL));
    eventually_eq("a cluster-local Route", domains, json!([INTERNAL, null]));
    set_status("False", urls("hello.example.com"));
    eventually_eq("a Route that is not ready", domains, without_route.clone());
    set_status("True", json!({"domain": "old.example.com", "domainInternal": INTERNAL}));
    eventually_eq("the older fields", domains, json!([INTERNAL, "old.example.com"]));

    cluster.delete(&definition());
    eventually_eq("the Route to go with its CRD", domains, without_route);
    assert_eq!(keyway.wait_for_state("live"), "");
}

fn definition() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "routes.serving.knative.dev"},
        "spec": {
            "group": "serving.knative.dev", "scope": "Namespaced", "names": {"plural": "routes", "kind": "Route"},
            "versions": [{"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema}],
        },
    })
}
