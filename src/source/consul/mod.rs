//! The Consul source: a mirror of the local datacenter and of any others that the settings list,
//! the remaining names on demand, and the key-value store.

mod api;
mod budget;
mod bulk;
mod claims;
mod datacenters;
mod driver;
mod inherited;
mod kv;
mod ledger;
mod listed;
mod mirror;
mod names;
mod permits;
mod settings;
mod waits;
mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::ensure;
use futures_util::future::join_all;
pub use settings::Settings;
use tokio::sync::oneshot;

use self::api::Api;
use self::budget::{Budget, MAX_MIRRORED_DATACENTERS};
use self::datacenters::{Datacenters, Poll, Tenancy};
use self::driver::{DatacenterReader, Driver, Publisher, SERVERS};
use self::inherited::{Inherited, mirror_of};
use self::waits::{LONGEST_WAIT, SHORTEST_WAIT, Waits};
use super::kv::Store;
use super::on_demand::OnDemand;
use super::{Built, Context, repeat};
use crate::catalog::{Text, fold};

impl Settings {
    pub fn build(&self, mut context: Context) -> anyhow::Result<Built> {
        let mirrored: BTreeSet<Text> = self.mirror_datacenters.iter().map(|name| fold(name.trim())).collect();
        let inherited = Inherited::new(std::mem::take(&mut context.held), &mirrored);
        ensure!(
            mirrored.len() <= MAX_MIRRORED_DATACENTERS,
            "mirror_datacenters has more than {MAX_MIRRORED_DATACENTERS} names; leave the rest to be fetched on demand"
        );
        let remote = self.remote(Arc::clone(&context.resolver))?.reporting_to(&context.sink);
        let max_wait = self.max_wait.unwrap_or(LONGEST_WAIT);
        ensure!((SHORTEST_WAIT..=LONGEST_WAIT).contains(&max_wait), "max_wait must be between \"1s\" and \"10m\"");
        let given = |name: &Option<String>| name.as_deref().filter(|name| !name.is_empty()).map(Text::from);
        let tenancy = Tenancy { namespace: given(&self.namespace), partition: given(&self.partition) };
        let api = Arc::new(Api {
            budget: Budget::new(&remote, mirrored.len(), self.max_watches),
            datacenters: Datacenters::new(mirrored.clone(), &inherited.local.topology, tenancy),
            waits: Waits::new(max_wait).into(),
            ledger: Arc::default(),
            is_streaming: false.into(),
            started: tokio::time::Instant::now(),
            learns_servers: self.learn_servers,
            remote,
            context,
        });
        Ok(Built {
            supplier: Some(Arc::new(OnDemand::new(names::Names::new(Arc::clone(&api))))),
            kv: Some(Arc::new(Store::new(kv::Keys(Arc::clone(&api))))),
            lag: Some(Arc::clone(&api.ledger) as _),
            task: Box::pin(run(api, mirrored, inherited)),
        })
    }
}

async fn run(api: Arc<Api>, mirrored: BTreeSet<Text>, inherited: Inherited) {
    let Inherited { local, mut remote, mut set_aside, updates } = inherited;
    if !updates.is_empty() {
        api.context.sink.send(updates).await;
    }
    let servers = local.services.iter().find(|(id, _)| id.name == SERVERS);
    api.learn(servers.map_or(&[], |(_, servers)| &servers.instances));

    let (synced, has_synced) = oneshot::channel();
    let reader = |datacenter| DatacenterReader::new(Arc::clone(&api), datacenter);
    let own = local.topology.datacenter.as_ref().and_then(|name| set_aside.remove(name)).unwrap_or_default();
    let local = Driver::new(mirror_of(local), reader(None), Publisher::local(Arc::clone(&api), own, synced));
    let the_rest = async {
        // Only the first sync tells which datacenter is the local one.
        has_synced.await.ok();
        let others = mirrored.into_iter().filter(|name| api.datacenters.local().as_ref() != Some(name));
        let drivers = join_all(others.map(|name| {
            let mirror = mirror_of(remote.remove(&name).unwrap_or_default());
            let publisher = Publisher::remote(Arc::clone(&api), set_aside.remove(&name).unwrap_or_default(), &name);
            repeat(Driver::new(mirror, reader(Some(name)), publisher))
        }));
        drop(remote);
        tokio::join!(drivers, repeat(Poll(&api)));
    };
    tokio::join!(repeat(local), the_rest);
}
