//! `/ui/detail`: all that the page shows of one name or key, with its long lists cut to a page.
//!
//! The path comes as a parameter, since a browser would rewrite `\` and `..` in a URL's own path.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use percent_encoding::percent_decode_str;
use serde::Serialize;

use super::needle::Needle;
use super::node::{self, NodeDetail};
use super::paged::{Offset, Paged};
use super::service::{self, ServiceDetail};
use super::target::Target;
use crate::catalog::{Text, fold};
use crate::directory::OwnedView;
use crate::http::background::give_way;
use crate::http::context::Context;
use crate::http::explain::findings::{self, Findings};
use crate::http::explain::{Explanation, Present};
use crate::http::failure::Failure;
use crate::http::parameters::Parameters;
use crate::http::replies::{Document, Fragment, Resource};
use crate::http::streams::Streams;
use crate::http::unanswered::Unanswered;
use crate::key::{Group, Key, Subject};
use crate::lookup::{Asker, Child, Content, Gap, Hit, View, Whereabouts};

#[derive(Hash)]
struct Request {
    target: Target,
    narrowing: Narrowing,
    /// Explains as for a client there, and by default as for one with no zone.
    zone: Option<Text>,
    present: Present,
}

/// Which rows of the detail's long list to give.
#[derive(Hash)]
pub struct Narrowing {
    pub needle: Needle,
    pub offset: Offset,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Detail {
    title: String,
    /// Without its instances, which are in `service`.
    #[serde(flatten)]
    explanation: Explanation,
    service: Option<ServiceDetail>,
    node: Option<NodeDetail>,
    children: Option<Paged<Link>>,
    /// What a name under `addr` spells.
    addresses: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Link {
    pub name: String,
    pub path: String,
}

pub async fn detail(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<Response, Failure> {
    let parameters = Parameters::of(&uri)?;
    parameters.allow_only(&["path", "find", "offset", "zone"])?;
    let snapshot = context.directory.catalog.snapshot();
    let request = Request {
        target: Target::from_path(parameters.get("path").unwrap_or_default(), &snapshot.rules),
        narrowing: Narrowing { needle: Needle::new(parameters.all("find")), offset: Offset::of(&parameters)? },
        zone: parameters.get("zone").map(fold),
        present: Present::of(&snapshot, context.directory.lags()),
    };
    drop(snapshot);
    context.replies.reply(request, None, &streams).await
}

impl Resource for Request {
    fn key(&self) -> Option<&Key<'static>> {
        None
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        let detail = match &self.target {
            Target::Key(key) => self.of_key(owned.view(), key)?,
            Target::Malformed { text, cause } => {
                let Findings { explanation, .. } =
                    findings::of_malformed(&owned.snapshot, &self.present.lags, text, cause);
                Detail { title: text.clone(), explanation, ..Detail::default() }
            }
        };
        Ok(Document::line(Fragment::json(&detail)))
    }
}

impl Request {
    fn of_key(&self, view: View<'_>, key: &Key<'static>) -> Result<Detail, Unanswered> {
        let client = self.zone.as_deref().map_or(Whereabouts::Anywhere, Whereabouts::InZone);
        let asker = Asker { client, ..Asker::default() };
        let outcome = match view.lookup(key, asker) {
            Err(Gap::NeedsFetch(demands)) => return Err(Unanswered::Needs(demands)),
            outcome => outcome,
        };
        let Findings { explanation, instances } = findings::of_key(view, &self.present.lags, key, asker);
        let mut detail = Detail { title: title(key), explanation, ..Detail::default() };
        match (&outcome, &key.subject) {
            (Ok(Hit::Instances(found)), _) => {
                detail.service = Some(service::detail(view, key, Some(found), instances, &self.narrowing));
            }
            // A service that is gone still has a past and clients.
            (Err(_), Subject::Instances { .. } | Subject::Alias { .. }) => {
                detail.service = Some(service::detail(view, key, None, instances, &self.narrowing));
            }
            (Ok(Hit::Node(found)), _) => detail.node = Some(node::detail(view, found, &self.narrowing)?),
            (Err(Gap::Unknown(..)), Subject::Node(name)) => {
                detail.node = node::detail_of_unlisted(view, &key.scope, name, &self.narrowing);
            }
            (Ok(Hit::Addr(addresses)), _) => detail.addresses = addresses.iter().map(|ip| ip.to_string()).collect(),
            (Ok(folder @ Hit::Folder(_)), _) => {
                detail.children = Some(self.links(view.children(key, folder).map_err(Unanswered::about(key))?));
            }
            (Err(_), _) => {}
        }
        Ok(detail)
    }

    fn links(&self, children: Vec<Child>) -> Paged<Link> {
        let named = children.into_iter().inspect(|_| give_way()).filter_map(|Child { segment, content }| {
            let Content::Key(key, _) = content else { return None };
            let name = percent_decode_str(&segment).decode_utf8_lossy().into_owned();
            self.narrowing.needle.is_in(&name).then_some((name, key))
        });
        self.narrowing.offset.page(named.collect(), |(name, key)| Link { name, path: key.to_string() })
    }
}

/// Such as `web tagged canary in dc2`.
fn title(key: &Key<'_>) -> String {
    let what = match &key.subject {
        Subject::Instances { group: Group::Service, name, tags, index } => {
            let tags = (!tags.is_empty()).then(|| format!(" tagged {}", tags.join(" and ")));
            let index = index.map(|index| format!(", instance {index}"));
            format!("{name}{}{}", tags.unwrap_or_default(), index.unwrap_or_default())
        }
        Subject::Node(name) => format!("Node {name}"),
        Subject::Alias { name, .. } => return name.to_string(),
        _ => return percent_decode_str(&key.to_string()).decode_utf8_lossy().into_owned(),
    };
    let place: Vec<_> = key.scope.labels().collect();
    if place.is_empty() { what } else { format!("{what} in {}", place.join("/")) }
}
