//! `/v1/health/service/` and `/v1/catalog/`. As in Consul, no policy applies here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::contact::{add_contact, lag};
use crate::catalog::{Node, fold};
use crate::directory::OwnedView;
use crate::http::asker::OwnedAsker;
use crate::http::background::give_way;
use crate::http::context::Context;
use crate::http::failure::{ErrorBody, Failure};
use crate::http::parameters::{Parameters, path_after};
use crate::http::replies::{Document, Fragment, Resource};
use crate::http::streams::Streams;
use crate::http::unanswered::Unanswered;
use crate::http::views::{HealthEntry, ShownInstance};
use crate::key::{Key, Kind, Qualifier, Scope, Subject};
use crate::lookup::{Asker, Gap, Health, Hit, Miss, Verdict, View};

#[derive(Hash)]
struct ServiceHealth {
    key: Key<'static>,
    asker: OwnedAsker,
    node_meta: NodeMeta,
}

#[derive(Hash)]
struct Services {
    key: Key<'static>,
    node_meta: NodeMeta,
}

#[derive(Hash)]
struct Datacenters;

/// `key:value` pairs that a node must have.
#[derive(Hash)]
struct NodeMeta(Vec<String>);

pub fn router() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::default().routes(routes!(health)).routes(routes!(services)).routes(routes!(datacenters))
}

/// A service's instances with their checks, as Consul gives them.
#[utoipa::path(get, path = "/v1/health/service/{*service}", tag = "consul",
    params(
        ("service" = String, Path),
        ("passing" = Option<bool>, Query),
        ("tag" = Option<Vec<String>>, Query),
        ("node-meta" = Option<Vec<String>>, Query, description = "`key:value`"),
        ("dc" = Option<String>, Query),
        ("ns" = Option<String>, Query),
        ("index" = Option<u64>, Query),
        ("wait" = Option<String>, Query),
    ),
    responses(
        (status = 200, description = "Empty for an unknown service", body = Vec<HealthEntry>),
        (status = 503, description = "A source has no data", body = ErrorBody),
    ),
)]
async fn health(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<Response, Failure> {
    let parameters = Parameters::of(&uri)?;
    let name = fold(&path_after(&uri, "/v1/health/service/"));
    let health = if parameters.switch("passing")? { Health::Passing } else { Health::Any };
    let resource = ServiceHealth {
        key: Key::service(scope(&parameters)?, &name).into_owned(),
        asker: OwnedAsker::new(Some(health), parameters.tags()),
        node_meta: NodeMeta::of(&parameters),
    };
    answer(&context, resource, &parameters, &streams).await
}

/// Every service's name, with the tags of its instances.
#[utoipa::path(get, path = "/v1/catalog/services", tag = "consul",
    params(
        ("node-meta" = Option<Vec<String>>, Query, description = "`key:value`"),
        ("dc" = Option<String>, Query),
        ("ns" = Option<String>, Query),
        ("index" = Option<u64>, Query),
        ("wait" = Option<String>, Query),
    ),
    responses(
        (status = 200, description = "Tags by service", body = BTreeMap<String, Vec<String>>),
        (status = 501, description = "The datacenter is not mirrored", body = ErrorBody),
        (status = 503, description = "A source has no data", body = ErrorBody),
    ),
)]
async fn services(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<Response, Failure> {
    let parameters = Parameters::of(&uri)?;
    let key = Key { scope: scope(&parameters)?, subject: Subject::Folder(Kind::SERVICE) };
    answer(&context, Services { key, node_meta: NodeMeta::of(&parameters) }, &parameters, &streams).await
}

/// The datacenters, the local one first.
#[utoipa::path(get, path = "/v1/catalog/datacenters", tag = "consul", responses(
    (status = 200, description = "Their names", body = Vec<String>),
    (status = 503, description = "A source has no data", body = ErrorBody),
))]
async fn datacenters(
    State(context): State<Arc<Context>>,
    Extension(streams): Extension<Streams>,
    uri: Uri,
) -> Result<Response, Failure> {
    answer(&context, Datacenters, &Parameters::of(&uri)?, &streams).await
}

async fn answer(
    context: &Context,
    resource: impl Resource,
    parameters: &Parameters,
    streams: &Streams,
) -> Result<Response, Failure> {
    context.replies.reply(resource, parameters.blocking()?, streams).await
}

/// Also refuses the one parameter that could not be ignored without giving too many instances.
fn scope(parameters: &Parameters) -> Result<Scope<'static>, Failure> {
    if parameters.get("filter").is_some() {
        return Err(Failure::bad_request("filter expressions are not supported; use tag, passing and node-meta"));
    }
    let qualifiers = [
        ("dc", Qualifier::Datacenter),
        ("ns", Qualifier::Namespace),
        ("partition", Qualifier::Partition),
        ("peer", Qualifier::Peer),
        ("sameness-group", Qualifier::SamenessGroup),
    ];
    let given = qualifiers.into_iter().filter_map(|(name, qualifier)| Some((qualifier, parameters.get(name)?)));
    let given = given.filter(|given| *given != (Qualifier::Partition, "default"));
    Ok(given.fold(Scope::default(), |scope, (qualifier, value)| scope.with(qualifier, value.to_ascii_lowercase())))
}

/// `None` where Consul gives an empty result for a name that it does not know.
fn find_as_consul<'a>(view: View<'a>, key: &Key<'_>, asker: Asker<'_>) -> Result<Option<Hit<'a>>, Unanswered> {
    match view.lookup_unaliased(key, asker) {
        Err(Gap::Unknown(Miss::Datacenter, _)) => {
            let message = "No path to datacenter; /v1/catalog/datacenters lists them";
            Err(Failure::new(StatusCode::INTERNAL_SERVER_ERROR, message).into())
        }
        Err(Gap::Unknown(..)) => Ok(None),
        outcome => outcome.map(Some).map_err(Unanswered::about(key)),
    }
}

impl ServiceHealth {
    /// With its datacenter named, which turns failover off.
    fn placed_key(&self, owned: &OwnedView) -> Key<'static> {
        let mut key = self.key.clone();
        if let Some(name) = owned.snapshot.local.name.as_deref().filter(|_| key.scope.datacenter().is_none()) {
            key.scope = key.scope.with(Qualifier::Datacenter, name.to_owned());
        }
        key
    }
}

impl Resource for ServiceHealth {
    fn key(&self) -> Option<&Key<'static>> {
        Some(&self.key)
    }

    fn add_headers(&self, owned: &OwnedView, headers: &mut HeaderMap) {
        add_contact(headers, lag(owned, Some(&self.placed_key(owned))));
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        let key = self.placed_key(owned);
        let verdicts = match find_as_consul(owned.view(), &key, self.asker.borrowed())? {
            Some(Hit::Instances(found)) => found.verdicts(),
            _ => Vec::new(),
        };
        let entries = verdicts
            .into_iter()
            .filter(|(_, verdict)| verdict.is_served() || *verdict == Verdict::OnOtherNode)
            .filter(|(endpoint, _)| self.node_meta.matches(&endpoint.instance.node))
            .map(|(endpoint, _)| [Fragment::HealthEntry(ShownInstance::new(&owned.snapshot, endpoint))]);
        Ok(Document::array(entries.collect::<Vec<_>>().into_iter()))
    }
}

impl Resource for Services {
    fn key(&self) -> Option<&Key<'static>> {
        None
    }

    fn add_headers(&self, owned: &OwnedView, headers: &mut HeaderMap) {
        add_contact(headers, lag(owned, Some(&self.key)));
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        let mut tags_by_name: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        if let Some(hit @ Hit::Folder(reach)) = find_as_consul(owned.view(), &self.key, Asker::default())? {
            // For its verdict on whether the list is whole.
            owned.view().children(&self.key, &hit).map_err(Unanswered::about(&self.key))?;
            let datacenters = reach.datacenters(&owned.snapshot);
            for service in datacenters.flat_map(|datacenter| datacenter.services(self.key.scope.namespace())) {
                give_way();
                let instances = service.endpoints.iter().map(|endpoint| &endpoint.instance);
                for instance in instances.filter(|instance| self.node_meta.matches(&instance.node)) {
                    let tags = instance.tags.iter().map(|tag| tag.as_str());
                    tags_by_name.entry(&instance.service).or_default().extend(tags);
                }
            }
        }
        Ok(Document::line(Fragment::json(&tags_by_name)))
    }
}

impl Resource for Datacenters {
    fn key(&self) -> Option<&Key<'static>> {
        None
    }

    fn add_headers(&self, owned: &OwnedView, headers: &mut HeaderMap) {
        add_contact(headers, lag(owned, None));
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        let key = Key { scope: Scope::default(), subject: Subject::Datacenters(None) };
        // For its verdict on whether the list is whole.
        let view = owned.view();
        view.lookup(&key, Asker::default())
            .and_then(|hit| view.children(&key, &hit))
            .map_err(Unanswered::about(&key))?;
        let names: Vec<_> = owned.snapshot.datacenters().filter_map(|datacenter| datacenter.name.as_ref()).collect();
        Ok(Document::line(Fragment::json(&names)))
    }
}

impl NodeMeta {
    fn of(parameters: &Parameters) -> Self {
        Self(parameters.all("node-meta").map(str::to_owned).collect())
    }

    fn matches(&self, node: &Node) -> bool {
        self.0.iter().all(|wanted| {
            let wanted = wanted.split_once(':').unwrap_or((wanted, ""));
            node.meta.iter().any(|pair| pair == wanted)
        })
    }
}
