//! What a request wants beyond its key, in a form that a kept reply can be filed under.

use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

use crate::catalog::{Text, fold};
use crate::lookup::{Asker, Catalog, Health, Snapshot, Whereabouts};

/// How often a request that lasts looks whether its client is in another zone now.
const ZONE_CHECK: Duration = Duration::from_secs(2);

/// A [`Whereabouts`] that owns its text.
#[derive(Clone, Default, Hash)]
pub enum Client {
    #[default]
    Anywhere,
    OnThisHost,
    In(IpNet),
    InZone(Text),
}

/// An [`Asker`] that owns its text. It hashes by the client's zone and not by the client, so that
/// all clients of a zone share one reply.
#[derive(Clone, Default)]
pub struct OwnedAsker {
    pub health: Option<Health>,
    pub tags: Vec<String>,
    client: Client,
    zone: Option<Text>,
}

impl Client {
    /// `None` is a unix socket.
    pub fn calling_from(caller: Option<IpAddr>) -> Self {
        caller.map_or(Self::OnThisHost, |ip| Self::In(ip.to_canonical().into()))
    }

    pub fn borrowed(&self) -> Whereabouts<'_> {
        match self {
            Self::Anywhere => Whereabouts::Anywhere,
            Self::OnThisHost => Whereabouts::OnThisHost,
            Self::In(subnet) => Whereabouts::In(*subnet),
            Self::InZone(zone) => Whereabouts::InZone(zone),
        }
    }

    pub fn zone(&self, snapshot: &Snapshot) -> Option<Text> {
        snapshot.zone_of(self.borrowed()).map(|(zone, _)| fold(zone))
    }
}

impl OwnedAsker {
    /// For no client in particular.
    pub fn new(health: Option<Health>, tags: Vec<String>) -> Self {
        Self { health, tags, ..Self::default() }
    }

    pub fn for_client(self, client: Client, snapshot: &Snapshot) -> Self {
        Self { zone: client.zone(snapshot), client, ..self }
    }

    pub fn borrowed(&self) -> Asker<'_> {
        let client = self.zone.as_deref().map_or(Whereabouts::Anywhere, Whereabouts::InZone);
        Asker { health: self.health, tags: &self.tags, client }
    }

    /// Waits until its client is in another zone, as after a reload or once its node is known.
    pub async fn moved(&self, catalog: &Catalog) -> Self {
        if matches!(self.client, Client::Anywhere | Client::InZone(_)) {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(ZONE_CHECK).await;
            let zone = self.client.zone(&catalog.load());
            if zone != self.zone {
                return Self { zone, ..self.clone() };
            }
        }
    }
}

impl Hash for OwnedAsker {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.health, &self.tags, &self.zone).hash(state);
    }
}
