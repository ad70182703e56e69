//! The Consul source: a mirror of the local datacenter and of any others that the settings list,
//! the remaining names on demand, and the key-value store.

mod api;
mod budget;
mod datacenters;
mod driver;
mod inherited;
mod kv;
mod mirror;
mod names;
mod settings;
mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::ensure;
use futures_util::future::join_all;
pub use settings::Settings;
use tokio::sync::oneshot;

use self::api::Api;
use self::budget::{Budget, MAX_MIRRORED_DATACENTERS};
use self::datacenters::{Datacenters, Poll};
use self::driver::{DatacenterReader, Driver, Publisher, SERVERS};
use self::inherited::{Inherited, mirror_of};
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
        let remote = self.remote(Arc::clone(&context.resolver))?;
        // A community server refuses these parameters even with the only value that it has.
        let unless_default = |name: &Option<String>| name.clone().filter(|name| !name.is_empty() && name != "default");
        let api = Arc::new(Api {
            budget: Budget::new(&remote, mirrored.len()),
            datacenters: Datacenters::new(mirrored.clone(), &inherited.local.topology),
            namespace: unless_default(&self.namespace),
            partition: unless_default(&self.partition),
            learns_servers: self.learn_servers,
            remote,
            context,
        });
        Ok(Built {
            supplier: Some(Arc::new(OnDemand::new(names::Names::new(Arc::clone(&api))))),
            kv: Some(Arc::new(kv::Store::new(Arc::clone(&api)))),
            task: Box::pin(run(api, mirrored, inherited)),
        })
    }
}

async fn run(api: Arc<Api>, mirrored: BTreeSet<Text>, inherited: Inherited) {
    let Inherited { local, mut remote, updates } = inherited;
    if !updates.is_empty() {
        api.context.sink.send(updates).await;
    }
    let servers = local.services.iter().find(|(id, _)| id.name == SERVERS);
    api.learn(servers.map_or(&[], |(_, servers)| &servers.instances));

    let (synced, has_synced) = oneshot::channel();
    let reader = |datacenter| DatacenterReader::new(Arc::clone(&api), datacenter);
    let local = Driver::new(mirror_of(local), reader(None), Publisher::local(Arc::clone(&api), synced));
    let the_rest = async {
        // Only the first sync tells which datacenter is the local one.
        has_synced.await.ok();
        let others = mirrored.into_iter().filter(|name| api.datacenters.local().as_ref() != Some(name));
        let drivers = join_all(others.map(|name| {
            let mirror = mirror_of(remote.remove(&name).unwrap_or_default());
            repeat(Driver::new(mirror, reader(Some(name.clone())), Publisher::remote(Arc::clone(&api), name)))
        }));
        drop(remote);
        tokio::join!(drivers, repeat(Poll(&api)));
    };
    tokio::join!(repeat(local), the_rest);
}
