//! One stretch of following the API server: from a full list until a fault.

use std::ops::ControlFlow;

use foldhash::HashSet;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;

use super::Settings;
use super::api::{Login, PATIENCE};
use super::mirror::Mirror;
use super::objects::Kind;
use super::reflector::{Event, Reflector, Scope};
use crate::catalog::Update;
use crate::source::service_parts::ServiceParts;
use crate::source::{Attempt, Context, Fault, repeat};

/// Reflectors wait when this many events are queued.
const QUEUE: usize = 256;

pub struct Session {
    settings: Settings,
    context: Context,
    mirror: Mirror,
    parts: ServiceParts,
    login: Login,
}

impl Session {
    pub fn new(settings: Settings, mut context: Context) -> Self {
        let parts = ServiceParts::new(&std::mem::take(&mut context.held));
        Self { settings, context, mirror: Mirror::default(), parts, login: Login::default() }
    }

    fn scopes(&self) -> HashSet<Scope> {
        let Settings { namespaces, knative, .. } = &self.settings;
        let namespaces = namespaces.iter().cloned().map(Some).chain(namespaces.is_empty().then_some(None));
        let kinds = || [Kind::Service, Kind::Slice].into_iter().chain(knative.then_some(Kind::Route));
        namespaces.flat_map(|namespace| kinds().map(move |kind| Scope { kind, namespace: namespace.clone() })).collect()
    }
}

impl Attempt for Session {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        let api = self.login.finish(self.settings.clone(), PATIENCE).await?;
        let (scopes, context) = (self.scopes(), &self.context);
        context.sink.send([Update::Address(api.server.clone())]).await;
        let (events, queue) = mpsc::channel(QUEUE);
        let follow = |scope: &Scope| repeat(Reflector::new(&api, context, scope.clone(), events.clone()));
        let mut reflectors: FuturesUnordered<_> = scopes.iter().map(follow).collect();
        tokio::select! {
            fault = api.until_silent() => Err(fault),
            result = publish(&mut self.mirror, &mut self.parts, context, scopes, queue) => result.map(ControlFlow::Continue),
            _ = reflectors.next() => Ok(ControlFlow::Continue(())),
        }
    }

    async fn failed(&mut self, fault: Fault) {
        self.context.report(&fault).await;
    }
}

/// Publishes nothing until every scope has been listed, so that no Service lacks its endpoints.
async fn publish(
    mirror: &mut Mirror,
    parts: &mut ServiceParts,
    context: &Context,
    mut awaited: HashSet<Scope>,
    mut queue: mpsc::Receiver<Event>,
) -> Result<(), Fault> {
    let mut throttled: HashSet<Scope> = HashSet::default();
    let mut is_synced = false;
    let mut events = Vec::new();
    while queue.recv_many(&mut events, QUEUE).await > 0 {
        let mut has_resumed = false;
        for event in events.drain(..) {
            match event {
                Event::Listed(scope, items) => {
                    mirror.replace(&scope, items);
                    awaited.remove(&scope);
                }
                Event::Watching(scope) => has_resumed |= throttled.remove(&scope),
                Event::Changed(item) => mirror.apply(item),
                Event::Unreadable(scope) => drop(awaited.remove(&scope)),
                Event::Throttled(scope, fault) => {
                    throttled.insert(scope);
                    context.report(&fault).await;
                }
                Event::Failed(fault) => return Err(fault),
            }
        }
        if is_synced {
            let mut updates = mirror.updates();
            updates.extend((has_resumed && throttled.is_empty()).then_some(Update::Live));
            context.sink.send(parts.route(updates, &mirror.unreadable())).await;
        } else if awaited.is_empty() && throttled.is_empty() {
            is_synced = true;
            context.sink.send(parts.route(vec![Update::Reset(mirror.contents())], &mirror.unreadable())).await;
        }
    }
    Ok(())
}
