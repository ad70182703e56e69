//! `/v1/query/<name>/execute`: a prepared query, which Consul runs and keyway holds as it does for DNS.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::contact::{add_contact, add_translation, lag};
use super::entries::{HealthRow, Shape, Site};
use super::narrowing::Narrowing;
use super::openapi::{Common, Failures, QueryResult};
use super::request::{ApiRequest, unanswered};
use crate::catalog::fold;
use crate::directory::OwnedView;
use crate::http::context::Context;
use crate::http::failure::{ErrorBody, Failure};
use crate::http::parameters::invalid;
use crate::http::replies::{Document, Fragment, Resource, to_json};
use crate::http::unanswered::Unanswered;
use crate::key::{Group, Key, Subject};
use crate::lookup::{Asker, Gap, Hit, Miss, Used, View};

#[derive(Hash)]
struct Execution {
    key: Key<'static>,
    narrowing: Narrowing,
    limit: usize,
}

pub fn router() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::default().routes(routes!(execute))
}

/// A prepared query's result.
#[utoipa::path(get, path = "/v1/query/{name}/execute", tag = "consul",
    params(
        ("name" = String, Path, description = "Its name or ID"),
        ("limit" = Option<usize>, Query, description = "At most this many instances"),
        ("near" = Option<String>, Query, description = "A node whose instances come first"),
        Common,
    ),
    responses(
        (status = 200, description = "The instances that the query selects", body = QueryResult),
        (status = 404, description = "Consul has no such query", body = ErrorBody),
        Failures,
    ),
)]
async fn execute(request: ApiRequest) -> Result<Response, Failure> {
    if request.parameters.switch("connect")? {
        let message = "keyway cannot add connect to a prepared query; set Connect in the query's definition";
        return Err(Failure::new(StatusCode::NOT_IMPLEMENTED, message));
    }
    let limit = match request.parameters.get("limit") {
        None | Some("0") => usize::MAX,
        Some(text) => text.parse().map_err(|_| invalid("limit", text, "a number of instances"))?,
    };
    let name = fold(request.name("/v1/query/").strip_suffix("/execute").unwrap_or_default());
    let key = Key { scope: request.scope.clone(), subject: Subject::untagged(Group::Query, &name) }.into_owned();
    request.answer(Execution { key, narrowing: Narrowing::default().with_near(&request), limit }).await
}

impl Resource for Execution {
    fn key(&self) -> Option<&Key<'static>> {
        Some(&self.key)
    }

    fn uses<'a>(&self, view: View<'a>) -> Used<'a> {
        view.used_by(&self.key, &view.lookup_unaliased(&self.key, Asker::default()))
    }

    fn add_headers(&self, owned: &OwnedView, headers: &mut HeaderMap) {
        add_contact(headers, lag(owned, Some(&self.key)));
        add_translation(headers, owned);
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        let found = match owned.view().lookup_unaliased(&self.key, Asker::default()) {
            Ok(Hit::Instances(found)) => found,
            Ok(_) | Err(Gap::Unknown(Miss::Service, _)) => {
                return Err(Failure::not_found("Query not found; Consul's /v1/query lists them").into());
            }
            Err(gap) => return Err(unanswered(&self.key)(gap)),
        };
        let (snapshot, id) = (&owned.snapshot, &found.service.service.id);
        let site = Site::new(snapshot, id.datacenter.as_deref());
        let rows =
            found.served().iter().map(|one| HealthRow { site: site.clone(), instance: Arc::clone(&one.instance) });
        let rows = self.narrowing.apply(rows, snapshot)?;

        let has_failed_over =
            id.datacenter.as_deref() != self.key.scope.datacenter().or(snapshot.local.name.as_deref());
        let ttl = match found.policy().ttl.as_secs() {
            0 => String::new(),
            seconds => format!("{seconds}s"),
        };
        let head = format!(
            r#"{{"Service":{},"Datacenter":{},"Failovers":{},"DNS":{{"TTL":"{ttl}"}},"Nodes":["#,
            to_json(&id.name),
            to_json(&site.datacenter),
            u8::from(has_failed_over),
        );
        let rows = rows.into_iter().take(self.limit).map(|row| [row.into_fragment()]);
        Ok(Document::list(vec![Fragment::Text(head)], rows, "]}\n"))
    }
}
