//! The page's list of services. Searching here keeps it quick however many there are.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use serde::Serialize;

use crate::catalog::{Text, fold};
use crate::http::context::Context;
use crate::http::failure::Failure;
use crate::http::parameters::Parameters;
use crate::key::{Key, Scope};
use crate::lookup::{Asker, Hit, Judged, View};

const ROWS: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Matches {
    total: usize,
    services: Vec<Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Row {
    key: String,
    name: Text,
    /// The datacenter and namespace, where they are not the usual ones.
    place: String,
    served: usize,
    instances: usize,
}

/// The mirrored services whose name or a tag contains `?q=`, the closest matches first.
pub async fn services(State(context): State<Arc<Context>>, uri: Uri) -> Result<Json<Matches>, Failure> {
    let text = fold(Parameters::of(&uri)?.get("q").unwrap_or_default().trim());
    let snapshot = context.directory.catalog.snapshot();
    let closeness = |service: &Judged| match service.service.id.name.find(text.as_str()) {
        Some(position) => Some(position.min(1)),
        None => service.tags().any(|tag| tag.contains(text.as_str())).then_some(2),
    };
    let mut matches: Vec<_> = snapshot.services().filter_map(|service| Some((closeness(service)?, service))).collect();
    matches.sort_unstable_by_key(|&(closeness, service)| {
        let id = &*service.service.id;
        (closeness, &id.name, !snapshot.is_local(id.datacenter.as_deref()), id)
    });

    if matches.is_empty() {
        View::new(&snapshot).confirm_nothing().map_err(Failure::cannot_tell)?;
    }

    let row = |service: &Judged| {
        let id = &service.service.id;
        let key = Key::service(Scope::new(id.datacenter.as_deref(), &id.namespace), &id.name);
        let remote = id.datacenter.as_deref().filter(|name| !snapshot.is_local(Some(name)));
        Row {
            key: key.to_string(),
            name: id.name.clone(),
            place: Scope::new(remote, &id.namespace).labels().collect::<Vec<_>>().join("/"),
            served: match View::new(&snapshot).lookup(&key, Asker::default()) {
                Ok(Hit::Instances(found)) => found.served().len(),
                _ => 0,
            },
            instances: service.endpoints.iter().filter(|endpoint| !endpoint.instance.by_tag_only).count(),
        }
    };
    let services = matches.iter().take(ROWS).map(|(_, service)| row(service)).collect();
    Ok(Json(Matches { total: matches.len(), services }))
}
