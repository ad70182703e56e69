//! The page's list of services. Searching here keeps it quick however many there are.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use serde::Serialize;

use crate::catalog::{Text, fold};
use crate::directory::OwnedView;
use crate::http::background::give_way;
use crate::http::context::Context;
use crate::http::failure::Failure;
use crate::http::parameters::Parameters;
use crate::http::replies::{Document, Fragment, Resource};
use crate::http::streams::Streams;
use crate::http::unanswered::Unanswered;
use crate::key::{Key, Scope};
use crate::lookup::{Asker, Hit, Judged, Snapshot, View};

const ROWS: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Matches {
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

#[derive(Hash)]
struct Search(Text);

/// The mirrored services whose name or a tag contains `?q=`, the closest matches first.
pub async fn services(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<Response, Failure> {
    let text = fold(Parameters::of(&uri)?.get("q").unwrap_or_default().trim());
    context.replies.reply(Search(text), None, &streams).await
}

impl Resource for Search {
    fn key(&self) -> Option<&Key<'static>> {
        None
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        Ok(Document::line(Fragment::json(&search(&owned.snapshot, &self.0)?)))
    }
}

fn search(snapshot: &Snapshot, text: &str) -> Result<Matches, Failure> {
    let closeness = |service: &Judged| match service.service.id.name.find(text) {
        Some(position) => Some(position.min(1)),
        None => service.tags().any(|tag| tag.contains(text)).then_some(2),
    };
    let services = snapshot.services().inspect(|_| give_way());
    let mut matches: Vec<_> = services.filter_map(|service| Some((closeness(service)?, service))).collect();
    matches.sort_unstable_by_key(|&(closeness, service)| {
        give_way();
        let id = &*service.service.id;
        (closeness, &id.name, !snapshot.is_local(id.datacenter.as_deref()), id)
    });

    if matches.is_empty() {
        View::new(snapshot).confirm_nothing().map_err(Failure::cannot_tell)?;
    }

    let row = |service: &Judged| {
        give_way();
        let id = &service.service.id;
        let key = Key::service(Scope::new(id.datacenter.as_deref(), &id.namespace), &id.name);
        let remote = id.datacenter.as_deref().filter(|name| !snapshot.is_local(Some(name)));
        Row {
            key: key.to_string(),
            name: id.name.clone(),
            place: Scope::new(remote, &id.namespace).labels().collect::<Vec<_>>().join("/"),
            served: match View::new(snapshot).lookup(&key, Asker::default()) {
                Ok(Hit::Instances(found)) => found.served().len(),
                _ => 0,
            },
            instances: service.endpoints.iter().filter(|endpoint| !endpoint.instance.by_tag_only).count(),
        }
    };
    let services = matches.iter().take(ROWS).map(|(_, service)| row(service)).collect();
    Ok(Matches { total: matches.len(), services })
}
