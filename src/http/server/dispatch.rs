//! What all listeners share, and the way from an admitted request to its reply.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use axum::Router;
use axum::body::HttpBody;
use axum::http::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use prometheus_client::registry::Registry;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use crate::catalog::Text;
use crate::directory::Directory;
use crate::drains::Drains;
use crate::history::History;
use crate::http::access::{Access, Caller};
use crate::http::background::Batches;
use crate::http::consul::{KvProxy, KvSaver};
use crate::http::context::Context;
use crate::http::metrics::Metrics;
use crate::http::replies::{Recall, Replies};
use crate::http::routes;
use crate::http::settings::Checked;
use crate::http::streams::Streams;
use crate::http::unshared::Unshared;
use crate::http::usage::is_counted;
use crate::kv::Kv;
use crate::misses::Misses;
use crate::net::Connections;
use crate::process::Process;
use crate::usage::{Ask, Face};
use crate::xds;

pub struct Server {
    pub(super) context: Arc<Context>,
    pub(super) connections: Arc<Connections>,
    pub(super) metrics: Metrics,
    kv_proxy: Arc<KvProxy>,
    router: Router,
}

/// What the operator's routes show beside the catalog.
pub struct Records {
    pub drains: Arc<Drains>,
    pub history: Arc<History>,
    pub misses: Arc<Misses>,
    pub xds_clients: Arc<xds::Clients>,
    pub process: Arc<Process>,
}

impl Server {
    /// `/metrics` encodes the registry, after the server has added its own metrics to it.
    pub fn new(
        directory: Arc<Directory>,
        Records { drains, history, misses, xds_clients, process }: Records,
        mut registry: Registry,
        settings: Checked,
    ) -> Arc<Self> {
        let (connections, kv_proxy) = (Arc::default(), Arc::new(KvProxy::new(Arc::clone(&directory))));
        let metrics = Metrics::register(&mut registry, &connections);
        let access = Arc::new(Access { settings: ArcSwap::from_pointee(settings), changed: Notify::new() });
        let background = Arc::default();
        let replies = Replies::new(Arc::clone(&directory), &background, metrics.rendered_bytes.clone());
        let reports = Batches::new(Arc::clone(&background));
        let context = Arc::new(Context {
            directory,
            drains,
            replies,
            background,
            reports,
            history,
            history_reads: Arc::default(),
            unshared: Unshared::default(),
            misses,
            xds_clients,
            process,
            registry,
            access,
        });
        let router = routes::router(Arc::clone(&context), Arc::clone(&kv_proxy));
        Arc::new(Self { context, connections, metrics, kv_proxy, router })
    }

    /// Called at start and on every reload.
    pub fn set_kv(&self, stores: Vec<(Text, Arc<dyn Kv>)>) {
        self.kv_proxy.set(stores);
    }

    /// Loads the KV replies that `save_kv` left in the state folder. The result keeps saving them until `stop`.
    pub async fn restore_kv(&self, folder: PathBuf, stop: CancellationToken) -> impl Future<Output = ()> + use<> {
        let saver = KvSaver::restore(folder, Arc::clone(&self.kv_proxy), Arc::clone(&self.context.access)).await;
        saver.keep_saving(stop)
    }

    /// Called on every reload. Open connections keep their certificate and time limits.
    pub fn configure(&self, settings: Checked) {
        self.context.access.settings.store(Arc::new(settings));
        self.context.access.changed.notify_waiters();
    }

    pub(super) fn settings(&self) -> Guard<Arc<Checked>> {
        self.context.access.settings.load()
    }

    /// Answers a request that has passed the access check. `stop` ends it, if it lasts.
    pub(in crate::http) async fn dispatch(
        &self,
        mut request: Request<impl HttpBody<Data = Bytes, Error: Into<axum::BoxError>> + Send + 'static>,
        client: Option<IpAddr>,
        stop: &CancellationToken,
    ) -> Response {
        let ask = is_counted(&request).then(|| Ask::now(Face::Http, client));
        let occasion = match self.context.replies.repeats.recall(&request, client, &self.settings(), ask) {
            Recall::Repeated(response) => return response,
            Recall::New(occasion) => occasion,
        };
        let caller = Caller::of(client, &request);
        request.extensions_mut().insert(Streams {
            access: Arc::clone(&self.context.access),
            watchers: self.metrics.watchers.clone(),
            stop: stop.clone(),
            caller: caller.clone(),
            ask,
            occasion,
        });
        // Boxed, since hyper moves this future for every request.
        let Ok(response) = Box::pin(self.router.clone().call(request)).await;
        // A blocking request may have outlasted its token.
        caller.check(&self.settings()).map_or_else(IntoResponse::into_response, |()| response)
    }
}
