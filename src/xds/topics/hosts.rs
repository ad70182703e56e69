//! Resolves the instances whose address is a host name, since a client rejects a whole update for
//! an endpoint that is not an IP address.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::catalog::Text;
use crate::directory::{Directory, OwnedView};
use crate::lookup::{Asker, Gap, Hit};
use crate::source::Resolver;
use crate::xds::resources::HostAddresses;

const REFRESH: Duration = Duration::from_secs(10);
/// Over all topics.
const AT_ONCE: usize = 32;

pub struct HostResolver {
    directory: Arc<Directory>,
    resolver: Arc<dyn Resolver>,
    turns: Semaphore,
}

/// The host names of one topic.
pub struct Hosts<'a> {
    resolver: &'a HostResolver,
    /// A name keeps its last addresses while it cannot be resolved.
    addresses: HostAddresses,
    /// One for each name, which also waits until the name is due.
    attempts: FuturesUnordered<BoxFuture<'a, Attempt>>,
    /// The names in `attempts`, which may be more than are wanted now.
    attempted: HashSet<Text>,
    /// The names from the first look whose first attempt has not ended. `None` before that look.
    awaited: Option<BTreeSet<Text>>,
}

/// A name, and its addresses if they could be found.
type Attempt = (Text, Option<Vec<IpAddr>>);

impl HostResolver {
    pub fn new(directory: Arc<Directory>, resolver: Arc<dyn Resolver>) -> Self {
        Self { directory, resolver, turns: Semaphore::new(AT_ONCE) }
    }

    /// keyway's own names are looked up here, since the sources' resolver ignores health.
    async fn resolve(&self, host: &str) -> Option<Vec<IpAddr>> {
        let _turn = self.turns.acquire().await;
        let mut view = OwnedView::from(self.directory.catalog.snapshot());
        let Some(key) = view.snapshot.rules.key_of(host) else {
            let resolved = self.resolver.resolve(host).await;
            return resolved.inspect_err(|fault| tracing::debug!(%fault, "cannot resolve an xDS endpoint")).ok();
        };
        self.directory.fetch_for(&mut view, &key, Asker::default()).await;
        match view.view().lookup(&key, Asker::default()) {
            Ok(Hit::Instances(found)) => {
                let best = found.served().iter().filter(|one| Some(one.priority) == found.selection().best_priority());
                Some(best.flat_map(|one| one.addresses().iter()).collect())
            }
            Ok(Hit::Node(found)) => Some(found.addresses.iter().collect()),
            Ok(Hit::Addr(addresses)) => Some(addresses.iter().collect()),
            Ok(Hit::Folder(_)) | Err(Gap::Unknown(..)) => Some(Vec::new()),
            Err(_) => None,
        }
    }
}

impl<'a> Hosts<'a> {
    pub fn new(resolver: &'a HostResolver) -> Self {
        let (addresses, attempts, attempted) = Default::default();
        Self { resolver, addresses, attempts, attempted, awaited: None }
    }

    /// Starts to resolve the names that are new. `None` until those of the first look have been
    /// tried, so that a client from another replica does not lose their endpoints meanwhile.
    pub fn addresses_for(&mut self, wanted: BTreeSet<Text>) -> Option<&HostAddresses> {
        self.addresses.retain(|host, _| wanted.contains(host));
        for host in &wanted {
            self.addresses.entry(host.clone()).or_default();
            if self.attempted.insert(host.clone()) {
                self.attempt(host.clone(), Duration::ZERO);
            }
        }
        self.awaited.get_or_insert(wanted).is_empty().then_some(&self.addresses)
    }

    /// Completes when [`Self::addresses_for`] has something new to give.
    pub async fn changed(&mut self) {
        while let Some((host, mut found)) = self.attempts.next().await {
            let was_last_awaited = self.awaited.as_mut().is_some_and(|all| all.remove(&host) && all.is_empty());
            let mut is_news = false;
            if let Some(known) = self.addresses.get_mut(&host) {
                found.iter_mut().for_each(|addresses| addresses.sort_unstable());
                is_news = found.is_some() && found != *known;
                *known = found.or(known.take());
                self.attempt(host, REFRESH);
            } else {
                self.attempted.remove(&host);
            }
            if is_news || was_last_awaited {
                return;
            }
        }
        std::future::pending().await
    }

    fn attempt(&mut self, host: Text, delay: Duration) {
        let resolver = self.resolver;
        let attempt = async move {
            sleep(delay).await;
            let found = resolver.resolve(&host).await;
            (host, found)
        };
        self.attempts.push(attempt.boxed());
    }
}
