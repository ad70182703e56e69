//! The rows of the manual's table, each as the one change that it allows.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::*;

pub const DIFFERENCES: [&str; 12] = [
    "indexes",
    "fields-not-kept",
    "passing-output",
    "empty-values",
    "order",
    "query-result",
    "bad-requests",
    "newer-behaviour",
    "own-address",
    "other-routes",
    "fewer-wake-ups",
    "more-wake-ups",
];

pub type Used = BTreeSet<&'static str>;
type Object = serde_json::Map<String, Value>;
type Edit = fn(&mut Value);

/// What is done to both bodies, in this order.
const EDITS: [(&str, Edit); 5] = [
    ("indexes", |value| each_object(value, &|object| remove(object, &["CreateIndex", "ModifyIndex"]))),
    ("fields-not-kept", |value| {
        each_object(value, &|object| remove(object, &["Notes", "Definition", "Config", "MeshGateway", "Expose"]))
    }),
    ("passing-output", |value| each_object(value, &drop_passing_output)),
    ("empty-values", |value| each_object(value, &fill_nulls)),
    ("order", sort),
];

/// The rows that account for how the replies differ, or else the difference.
pub fn explain(path: &str, consul: &Consul, theirs: &Response, ours: &Response) -> Result<Used, String> {
    let (route, query) = path.split_once('?').unwrap_or((path, ""));
    let only = |row| Ok(Used::from([row]));
    match (theirs.status, ours.status) {
        (200, 200) if route.starts_with("/v1/status/") && ours.body.contains("127.0.0.1:") => {
            return only("own-address");
        }
        (200, 200) => {}
        (same, other) if same == other => return Ok(Used::new()),
        (500, 400) if theirs.body.contains("boolean expression") && ours.body.contains("at character") => {
            return only("bad-requests");
        }
        (500, 404) if theirs.body.contains("Query not found") => return only("bad-requests"),
        (200, 400) if route == "/v1/health/state/poorly" => return only("bad-requests"),
        (200, 400) if ours.body.contains("does not keep") => return only("fields-not-kept"),
        (404, 200) if route.starts_with("/v1/health/ingress/") && ours.json() == json!([]) => {
            return only("newer-behaviour");
        }
        (200, 501) if route == "/v1/agent/services" => return only("other-routes"),
        _ => {
            return Err(format!(
                "Consul: {} {:.300}\nkeyway: {} {:.300}",
                theirs.status, theirs.body, ours.status, ours.body
            ));
        }
    }
    for header in ["Content-Type", "X-Consul-KnownLeader", "X-Consul-Translate-Addresses"] {
        let must_match = route != "/v1/catalog/datacenters";
        if must_match && theirs.header(header) != ours.header(header) {
            return Err(format!("{header}: {:?} and {:?}", theirs.header(header), ours.header(header)));
        }
    }

    let (mut used, mut bodies) = (Used::new(), [theirs.json(), ours.json()]);
    if route == "/v1/catalog/services" && query.starts_with("filter=") {
        bodies[0] = services_with_filter(consul, &bodies[0], query);
        used.insert("newer-behaviour");
    }
    if route.starts_with("/v1/query/") {
        remove(bodies[0].as_object_mut().unwrap(), &["Index", "LastContact", "KnownLeader", "ConsistencyLevel"]);
        used.insert("query-result");
    }
    for (row, edit) in EDITS {
        if bodies[0] != bodies[1] {
            bodies.iter_mut().for_each(edit);
            used.insert(row);
        }
    }
    if bodies[0] == bodies[1] { Ok(used) } else { Err(first_difference(&bodies[0], &bodies[1])) }
}

/// A body with nothing left in it that a row allows to differ.
pub fn essence(mut body: Value) -> Value {
    EDITS.iter().for_each(|(_, edit)| edit(&mut body));
    body
}

/// What a Consul that filters this list gives: the names and tags of the instances that pass.
fn services_with_filter(consul: &Consul, all: &Value, query: &str) -> Value {
    let mut tags_by_name: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for name in all.as_object().unwrap().keys() {
        for entry in consul.api.json(&format!("/v1/catalog/service/{name}?{query}")).as_array().unwrap() {
            let tags = entry["ServiceTags"].as_array().unwrap().iter().map(|tag| tag.as_str().unwrap().to_owned());
            tags_by_name.entry(entry["ServiceName"].as_str().unwrap().to_owned()).or_default().extend(tags);
        }
    }
    json!(tags_by_name)
}

fn each_object(value: &mut Value, edit: &dyn Fn(&mut Object)) {
    match value {
        Value::Array(elements) => elements.iter_mut().for_each(|element| each_object(element, edit)),
        Value::Object(object) => {
            edit(object);
            object.values_mut().for_each(|member| each_object(member, edit));
        }
        _ => {}
    }
}

fn remove(object: &mut Object, fields: &[&str]) {
    object.retain(|name, _| !fields.contains(&name.as_str()));
}

fn drop_passing_output(object: &mut Object) {
    if object.get("Status").is_some_and(|status| status == "passing") {
        remove(object, &["Output"]);
    }
}

fn fill_nulls(object: &mut Object) {
    let has_node = object.get("Node").is_some_and(Value::is_object);
    for (name, value) in object.iter_mut().filter(|(_, value)| value.is_null()) {
        match name.as_str() {
            "TaggedAddresses" | "Meta" | "NodeMeta" | "ServiceMeta" => *value = json!({}),
            "Tags" | "ServiceTags" | "Checks" | "Nodes" => *value = json!([]),
            "Services" if has_node => *value = json!([]),
            _ => {}
        }
    }
}

/// An instance's tags keep their order.
fn sort(value: &mut Value) {
    match value {
        Value::Array(elements) => {
            elements.iter_mut().for_each(sort);
            elements.sort_by_cached_key(Value::to_string);
        }
        Value::Object(object) => {
            object.iter_mut().filter(|(name, _)| !name.ends_with("Tags")).for_each(|(_, member)| sort(member));
        }
        _ => {}
    }
}

fn first_difference(theirs: &Value, ours: &Value) -> String {
    let inner = match (theirs, ours) {
        (Value::Array(theirs), Value::Array(ours)) if theirs.len() == ours.len() => {
            theirs.iter().zip(ours).find(|(a, b)| a != b)
        }
        (Value::Object(theirs), Value::Object(ours)) if theirs.keys().eq(ours.keys()) => {
            theirs.values().zip(ours.values()).find(|(a, b)| a != b && (a.is_object() || a.is_array()))
        }
        _ => None,
    };
    match inner {
        Some((theirs, ours)) => first_difference(theirs, ours),
        None => format!("Consul: {:.900}\nkeyway: {:.900}", theirs.to_string(), ours.to_string()),
    }
}
