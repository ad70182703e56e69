//! A Knative Route: the host names under which a service is reached.

use std::sync::Arc;

use hyper::Uri;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Metadata;
use crate::catalog::{Route, Text, fold};

const VISIBILITY_LABELS: [&str; 2] = ["networking.knative.dev/visibility", "serving.knative.dev/visibility"];

#[derive(Deserialize)]
struct Wire {
    status: Option<Status>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    traffic: Option<Vec<IgnoredAny>>,
    conditions: Option<Vec<Condition>>,
    url: Option<String>,
    domain: Option<String>,
    address: Option<Address>,
    domain_internal: Option<String>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: Text,
    status: Text,
}

#[derive(Default, Deserialize)]
struct Address {
    url: Option<String>,
    hostname: Option<String>,
}

#[derive(PartialEq)]
pub struct KnativeRoute {
    pub hosts: Arc<Route>,
    /// False for one that is not ready and shows no sign that it ever was.
    pub has_served: bool,
}

/// `None` if it has failed, or has no status yet. A rollout makes a Route `Ready=Unknown` while the
/// earlier revisions go on serving, so that alone takes nothing away.
pub(super) fn parse(json: &str, metadata: &Metadata) -> serde_json::Result<Option<KnativeRoute>> {
    let Wire { status: Some(status) } = serde_json::from_str(json)? else { return Ok(None) };
    let ready = status.conditions.iter().flatten().find(|condition| condition.r#type == "Ready");
    let has_served = match ready.map(|condition| condition.status.as_str()) {
        Some("False") => return Ok(None),
        Some("True") => true,
        _ => status.traffic.is_some_and(|targets| !targets.is_empty()),
    };
    let address = status.address.unwrap_or_default();
    let internal = [address.url, status.domain_internal, address.hostname].iter().flatten().find_map(|url| host(url));

    let label = |name: &&str| metadata.labels.as_ref()?.get(*name);
    let is_private = VISIBILITY_LABELS.iter().filter_map(label).any(|value| value == "cluster-local");
    // Where no domain is configured, the URL is the internal one.
    let inside = format!("{}.{}.svc.", metadata.name, metadata.namespace);
    let is_public = |host: &Text| !is_private && Some(host) != internal.as_ref() && !host.starts_with(&inside);
    let external = [status.url, status.domain].iter().flatten().find_map(|url| host(url)).filter(is_public);
    Ok(Some(KnativeRoute { hosts: Arc::new(Route { internal, external }), has_served }))
}

/// Of a URL, or of a bare name.
fn host(url: &str) -> Option<Text> {
    Some(fold(url.parse::<Uri>().ok()?.host()?.trim_end_matches('.'))).filter(|host| !host.is_empty())
}
