//! A Knative Route: the host names under which a service is reached.

use hyper::Uri;
use serde::Deserialize;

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
    observed_generation: Option<i64>,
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

/// `None` unless it is ready.
pub(super) fn parse(json: &str, metadata: &Metadata) -> serde_json::Result<Option<Route>> {
    let Wire { status } = serde_json::from_str(json)?;
    let Some(status) = status.filter(|status| status.is_ready(metadata)) else { return Ok(None) };
    let address = status.address.unwrap_or_default();
    let internal = [address.url, status.domain_internal, address.hostname].iter().flatten().find_map(|url| host(url));

    let label = |name: &&str| metadata.labels.as_ref()?.get(*name);
    let is_private = VISIBILITY_LABELS.iter().filter_map(label).any(|value| value == "cluster-local");
    // Where no domain is configured, the URL is the internal one.
    let inside = format!("{}.{}.svc.", metadata.name, metadata.namespace);
    let is_public = |host: &Text| !is_private && Some(host) != internal.as_ref() && !host.starts_with(&inside);
    let external = [status.url, status.domain].iter().flatten().find_map(|url| host(url)).filter(is_public);
    Ok(Some(Route { internal, external }))
}

impl Status {
    fn is_ready(&self, metadata: &Metadata) -> bool {
        let is_current = self.observed_generation.is_none_or(|observed| Some(observed) == metadata.generation);
        is_current && self.conditions.iter().flatten().any(|one| one.r#type == "Ready" && one.status == "True")
    }
}

/// Of a URL, or of a bare name.
fn host(url: &str) -> Option<Text> {
    Some(fold(url.parse::<Uri>().ok()?.host()?.trim_end_matches('.'))).filter(|host| !host.is_empty())
}
