//! Gives a repeated read its last reply, if that still holds. It is tried before the router, which
//! with the parsing of the request costs more than all the rest.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Arc;

use axum::http::{HeaderMap, Method, Request};
use axum::response::Response;
use bytes::Bytes;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::evaluation::Evaluation;
use super::evaluator::Prepared;
use super::reply::found;
use super::resource::Resource;
use crate::catalog::Text;
use crate::directory::{Directory, OwnedView};
use crate::http::asker::Client;
use crate::http::parameters::{NAMESPACE_HEADER, PARTITION_HEADER, Parameters};
use crate::http::settings::Checked;
use crate::key::Key;
use crate::lookup::Rules;
use crate::usage::{Ask, Meters};

const KEPT_BYTES: u64 = 16 * 1024 * 1024;
/// What an entry costs beside its body, in bytes.
const ENTRY_SIZE: usize = 1024;
/// In bytes. An entry holds parts of its request, which [`ENTRY_SIZE`] must cover.
const LONGEST_REQUEST: usize = 512;

pub struct Repeats {
    directory: Arc<Directory>,
    /// Keyed, so that a client cannot make two requests collide.
    ids: RandomState,
    kept: Cache<u64, Arc<Repeat>, foldhash::fast::RandomState>,
}

/// All that a route may have used to turn a request into a resource.
#[derive(Clone)]
pub struct Occasion {
    /// Of the path, the query, the headers that name a scope, and the caller's zone.
    id: u64,
    caller: Option<IpAddr>,
    zone: Option<Text>,
    settings: Arc<Checked>,
    rules: Arc<Rules>,
}

pub enum Recall {
    Repeated(Response),
    /// The request must be routed. With an occasion, its reply may be kept.
    New(Option<Occasion>),
}

struct Repeat {
    occasion: Occasion,
    resource: Arc<dyn Rendered>,
    evaluation: Evaluation,
    body: Bytes,
    meters: Meters,
}

/// What is still needed of a [`Resource`] once it has a body.
trait Rendered: Send + Sync {
    fn key(&self) -> Option<&Key<'static>>;
    fn response(&self, body: Bytes, index: u64) -> Response;
    fn add_headers(&self, view: &OwnedView, headers: &mut HeaderMap);
}

impl<R: Resource> Rendered for R {
    fn key(&self) -> Option<&Key<'static>> {
        Resource::key(self)
    }

    fn response(&self, body: Bytes, index: u64) -> Response {
        found(self, body.into(), index)
    }

    fn add_headers(&self, view: &OwnedView, headers: &mut HeaderMap) {
        Resource::add_headers(self, view, headers);
    }
}

impl Repeats {
    pub fn new(directory: Arc<Directory>) -> Self {
        let kept = Cache::builder()
            .max_capacity(KEPT_BYTES)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|_, repeat: &Arc<Repeat>| u32::try_from(repeat.body.len() + ENTRY_SIZE).unwrap_or(u32::MAX));
        Self { directory, ids: RandomState::new(), kept: kept.build_with_hasher(Default::default()) }
    }

    pub fn recall<B>(
        &self,
        request: &Request<B>,
        caller: Option<IpAddr>,
        settings: &Arc<Checked>,
        ask: Option<Ask>,
    ) -> Recall {
        if request.method() != Method::GET {
            return Recall::New(None);
        }
        let (uri, view) = (request.uri(), OwnedView::from(self.directory.catalog.snapshot()));
        let (zone, rules) = (Client::calling_from(caller).zone(&view.snapshot), &view.snapshot.rules);
        let scope = [NAMESPACE_HEADER, PARTITION_HEADER].map(|name| request.headers().get(name));
        let id = self.ids.hash_one((uri.path(), uri.query(), scope, &zone));

        let still_holds = |repeat: &Arc<Repeat>| {
            Arc::ptr_eq(&repeat.occasion.settings, settings)
                && Arc::ptr_eq(&repeat.occasion.rules, rules)
                && repeat.evaluation.holds_in(&view.snapshot, repeat.resource.key())
        };
        let Some(repeat) = self.kept.get(&id).filter(still_holds) else {
            // The zone of another client than the caller is not part of the ID.
            let is_for_caller = Parameters::of(uri).is_ok_and(|parameters| !parameters.has("client"));
            let length = uri.path_and_query().map_or(0, |target| target.as_str().len())
                + scope.iter().flatten().map(|value| value.len()).sum::<usize>();
            let occasion = || Occasion { id, caller, zone, settings: Arc::clone(settings), rules: Arc::clone(rules) };
            return Recall::New((is_for_caller && length <= LONGEST_REQUEST).then(occasion));
        };
        ask.inspect(|ask| self.directory.usage.count_all(&repeat.meters, *ask));
        let mut response = repeat.resource.response(repeat.body.clone(), repeat.evaluation.revision.index);
        repeat.resource.add_headers(&view, response.headers_mut());
        Recall::Repeated(response)
    }

    /// Keeps nothing that is costly, since such readers must be paced, and nothing that was fetched.
    pub(super) fn keep<R: Resource>(
        &self,
        occasion: &Occasion,
        resource: &Arc<R>,
        current: &Prepared,
        body: &Bytes,
        meters: Meters,
    ) {
        let has_moved = Client::calling_from(occasion.caller).zone(&current.view.snapshot) != occasion.zone;
        if resource.is_costly() || current.evaluation.has_fetches || has_moved {
            return;
        }
        let (occasion, resource) = (occasion.clone(), Arc::clone(resource));
        let repeat = Repeat { occasion, resource, evaluation: current.evaluation, body: body.clone(), meters };
        self.kept.insert(repeat.occasion.id, Arc::new(repeat));
    }
}
