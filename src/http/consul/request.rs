//! What every read of Consul's API has: where it points, and how long it waits.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;

use crate::http::asker::Client;
use crate::http::context::Context;
use crate::http::failure::Failure;
use crate::http::parameters::{NAMESPACE_HEADER, PARTITION_HEADER, Parameters, path_after};
use crate::http::replies::Resource;
use crate::http::streams::Streams;
use crate::http::unanswered::Unanswered;
use crate::key::{Key, Qualifier, Scope};
use crate::lookup::{Gap, Miss};

pub struct ApiRequest {
    pub context: Arc<Context>,
    pub parameters: Parameters,
    pub scope: Scope<'static>,
    uri: Uri,
    streams: Streams,
}

impl FromRequestParts<Arc<Context>> for ApiRequest {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, context: &Arc<Context>) -> Result<Self, Failure> {
        let parameters = Parameters::of(&parts.uri)?;
        if parameters.has("consistent") && (parameters.has("stale") || parameters.has("cached")) {
            return Err(Failure::bad_request("consistent contradicts stale and cached; send one of them"));
        }
        let streams = parts.extensions.remove().ok_or_else(|| Failure::cannot_tell("the request was not admitted"))?;
        let scope = scope(&parameters, &parts.headers);
        Ok(Self { context: Arc::clone(context), parameters, scope, uri: parts.uri.clone(), streams })
    }
}

impl ApiRequest {
    /// What follows `prefix` in the path.
    pub fn name(&self, prefix: &str) -> String {
        path_after(&self.uri, prefix).into_owned()
    }

    /// Whose zone counts.
    pub fn client(&self) -> Result<Client, Failure> {
        self.parameters.client(self.streams.caller.client)
    }

    pub async fn answer(&self, resource: impl Resource) -> Result<Response, Failure> {
        self.context.replies.reply(resource, self.parameters.blocking()?, &self.streams).await
    }
}

fn scope(parameters: &Parameters, headers: &HeaderMap) -> Scope<'static> {
    let header = |name| headers.get(name)?.to_str().ok().filter(|value| !value.is_empty());
    let partition = parameters.get("partition").or_else(|| header(PARTITION_HEADER));
    let qualifiers = [
        (Qualifier::Datacenter, parameters.get("datacenter").or_else(|| parameters.get("dc"))),
        (Qualifier::Namespace, parameters.get("ns").or_else(|| header(NAMESPACE_HEADER))),
        (Qualifier::Partition, partition.filter(|name| *name != "default")),
        (Qualifier::Peer, parameters.get("peer")),
        (Qualifier::SamenessGroup, parameters.get("sameness-group")),
    ];
    let given = qualifiers.into_iter().filter_map(|(qualifier, value)| Some((qualifier, value?)));
    given.fold(Scope::default(), |scope, (qualifier, value)| scope.with(qualifier, value.to_ascii_lowercase()))
}

/// As [`Unanswered::about`], but with Consul's status for an unknown datacenter.
pub fn unanswered(key: &Key<'_>) -> impl Fn(Gap<'_>) -> Unanswered {
    move |gap| match gap {
        Gap::Unknown(Miss::Datacenter, _) => {
            let message = "No path to datacenter; /v1/catalog/datacenters lists them";
            Failure::new(StatusCode::INTERNAL_SERVER_ERROR, message).into()
        }
        gap => Unanswered::about(key)(gap),
    }
}
