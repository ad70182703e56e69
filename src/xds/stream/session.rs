//! The life of one stream: it takes the client's requests, and gives it updates.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::Node;
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, try_unfold};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};

use super::caller::Caller;
use super::subscription::{Subscription, Update};
use super::variants::{Request, Variant};
use crate::catalog::{Text, fold};
use crate::lookup::Whereabouts;
use crate::roster::Entry;
use crate::xds::clients::ClientStatus;
use crate::xds::resources::{Kind, WILDCARD, key_of};
use crate::xds::topics::{Inbox, Subject, Topics};

/// How often a quiet stream looks whether its client is still let in, and still in its zone.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// For each stream. Later ones are logged at the debug level.
const MOST_WARNINGS: u32 = 20;
/// In characters, of any text that a client gives about itself.
const LONGEST_TEXT: usize = 500;

pub struct Session {
    caller: Caller,
    topics: Arc<Topics>,
    entry: Entry<ClientStatus>,
    inbox: Arc<Inbox>,
    is_incremental: bool,
    /// `None` until the client has described itself.
    identity: Option<Identity>,
    zone: Option<Text>,
    subscriptions: BTreeMap<Kind, Subscription>,
    warnings: u32,
}

struct Identity {
    id: String,
    zone: Option<Text>,
}

impl Session {
    pub fn new(caller: Caller, topics: Arc<Topics>, is_incremental: bool) -> Self {
        let address = caller.address.to_string();
        let entry =
            topics.clients.streams.enter(ClientStatus { address, incremental: is_incremental, ..Default::default() });
        let (inbox, subscriptions) = (Arc::default(), BTreeMap::new());
        Self { caller, topics, entry, inbox, is_incremental, identity: None, zone: None, subscriptions, warnings: 0 }
    }

    /// `held` is kept for as long as the stream lasts.
    pub fn run<V: Variant>(
        self,
        requests: Streaming<V>,
        stop: CancellationToken,
        held: impl Send + 'static,
    ) -> BoxStream<'static, Result<V::Response, Status>> {
        let step = |mut state: Box<(Self, Streaming<V>, CancellationToken, _)>| async move {
            let (session, requests, stop, _) = &mut *state;
            let next = stop.run_until_cancelled(session.next_update(requests)).await;
            let next = next.unwrap_or_else(|| Err(Status::unavailable("keyway is stopping")))?;
            Ok(next.map(|(kind, update)| (V::response(kind, update), state)))
        };
        try_unfold(Box::new((self, requests, stop, held)), step).boxed()
    }

    /// `None` when the client has ended the stream.
    async fn next_update(&mut self, requests: &mut Streaming<impl Variant>) -> Result<Option<(Kind, Update)>, Status> {
        loop {
            self.caller.check()?;
            self.follow_zone()?;
            for (kind, name) in self.inbox.take() {
                self.subscriptions.entry(kind).and_modify(|subscription| subscription.note_change(name));
            }
            let next = self.subscriptions.iter_mut().find_map(|(kind, one)| Some((*kind, one.next_update()?)));
            if next.is_some() {
                self.topics.clients.updates.fetch_add(1, Relaxed);
                return Ok(next);
            }
            tokio::select! {
                request = requests.message() => match request? {
                    Some(request) => self.handle(request.into())?,
                    None => return Ok(None),
                },
                () = self.inbox.filled() => {}
                () = sleep(CHECK_INTERVAL) => {}
            }
        }
    }

    fn handle(&mut self, Request { node, type_url, names, nonce, rejection }: Request) -> Result<(), Status> {
        if let Some(node) = node.filter(|_| self.identity.is_none()) {
            self.meet(&node);
            self.follow_zone()?;
        }
        let Some(kind) = Kind::of(&type_url) else {
            self.warn("an xDS client asks for a type of resource that keyway does not serve", &type_url);
            return Ok(());
        };
        let subscription =
            self.subscriptions.entry(kind).or_insert_with(|| Subscription::new(kind, self.is_incremental));
        let is_answer = subscription.take_answer(&nonce, rejection.is_some());

        let (rules, mut malformed) = (Arc::clone(&self.topics.directory.catalog.load().rules), None);
        let outcome = subscription.set_names(names, self.caller.max_names(), |name| {
            if name != WILDCARD && key_of(&rules, name).is_none() {
                malformed = Some(name.clone());
            }
            self.topics.follow(Subject::new(kind, name, self.zone.as_ref()), &self.inbox, self.caller.address)
        });
        if let Err(refusal) = &outcome {
            self.topics.clients.refusals.fetch_add(1, Relaxed);
            self.warn("refused an xDS client's names", refusal.message());
        }
        if let Some(name) = malformed {
            self.warn("an xDS client asks for what is no name of instances, such as web.service.consul", &name);
        }
        if let Some(reason) = rejection.filter(|_| is_answer) {
            self.note_rejection(kind, &reason);
        }
        let names = self.subscriptions.values().map(Subscription::count_names).sum();
        self.entry.edit(|status| status.names = names);
        outcome
    }

    fn meet(&mut self, node: &Node) {
        let zone = node.locality.as_ref().map(|locality| locality.zone.trim()).filter(|zone| !zone.is_empty());
        let identity = Identity { id: shortened(&node.id), zone: zone.map(|zone| fold(&shortened(zone))) };
        self.entry
            .edit(|status| (status.id, status.user_agent) = (identity.id.clone(), shortened(&node.user_agent_name)));
        self.identity = Some(identity);
    }

    /// The zone that a client gives comes first. Else it is found from the address, as in DNS.
    fn follow_zone(&mut self) -> Result<(), Status> {
        let given = self.identity.as_ref().and_then(|identity| identity.zone.as_deref());
        let client = given.map_or(Whereabouts::at(self.caller.address), Whereabouts::InZone);
        let zone = self.topics.directory.catalog.load().zone_of(client).map(|(zone, _)| fold(zone));
        if zone == self.zone {
            return Ok(());
        }
        self.entry.edit(|status| status.zone = zone.as_deref().map(str::to_owned));
        self.zone = zone;
        let Some(endpoints) = self.subscriptions.get_mut(&Kind::Endpoints) else { return Ok(()) };
        endpoints.follow_anew(|name| {
            self.topics.follow(
                Subject::new(Kind::Endpoints, name, self.zone.as_ref()),
                &self.inbox,
                self.caller.address,
            )
        })
    }

    fn note_rejection(&mut self, kind: Kind, reason: &str) {
        let reason = shortened(&format!("{kind:?}: {reason}"));
        self.topics.clients.rejections.fetch_add(1, Relaxed);
        self.warn("an xDS client rejected an update, and keeps what it had", &reason);
        self.entry.edit(|status| (status.rejections, status.last_rejection) = (status.rejections + 1, Some(reason)));
    }

    fn warn(&mut self, message: &str, detail: &str) {
        let (client, detail) = (self.caller.address, shortened(detail));
        let node = self.identity.as_ref().map_or("", |identity| &identity.id);
        if self.warnings < MOST_WARNINGS {
            self.warnings += 1;
            tracing::warn!(%client, ?node, ?detail, "{message}");
        } else {
            tracing::debug!(%client, ?node, ?detail, "{message}");
        }
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).collect()
}
