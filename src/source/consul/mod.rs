//! The Consul source: a mirror of the local datacenter and of any others that the settings list,
//! the remaining names on demand, and the key-value store.

mod api;
mod budget;
mod datacenters;
mod kv;
mod mirror;
mod names;
mod settings;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::ensure;
use futures_util::future::join_all;
pub use settings::Settings;
use tokio::sync::oneshot;

use self::api::Api;
use self::budget::{Budget, MAX_MIRRORED_DATACENTERS};
use self::datacenters::{Datacenters, Poll};
use self::mirror::{Mirror, Role};
use super::on_demand::OnDemand;
use super::{Built, Context, repeat};
use crate::catalog::{Contents, Coverage, Text, fold};

impl Settings {
    pub fn build(&self, mut context: Context) -> anyhow::Result<Built> {
        let held = context.take_held_main().unwrap_or_default();
        let mirrored = self.mirrored(&held);
        ensure!(
            mirrored.len() <= MAX_MIRRORED_DATACENTERS,
            "mirror_datacenters has more than {MAX_MIRRORED_DATACENTERS} names; leave the rest to be fetched on demand"
        );
        let remote = self.remote(Arc::clone(&context.resolver))?;
        // A community server refuses these parameters even with the only value that it has.
        let unless_default = |name: &Option<String>| name.clone().filter(|name| !name.is_empty() && name != "default");
        let api = Arc::new(Api {
            budget: Budget::new(&remote, mirrored.len()),
            datacenters: Datacenters::new(mirrored.clone(), &held.topology),
            namespace: unless_default(&self.namespace),
            partition: unless_default(&self.partition),
            remote,
            context,
        });
        Ok(Built {
            supplier: Some(Arc::new(OnDemand::new(names::Names::new(Arc::clone(&api))))),
            kv: Some(Arc::new(kv::Store::new(Arc::clone(&api)))),
            task: Box::pin(run(api, mirrored.into_keys().collect(), held, self.learn_servers)),
        })
    }

    /// The datacenters to mirror, and how each is covered until it has been read.
    fn mirrored(&self, held: &Contents) -> BTreeMap<Text, Coverage> {
        let coverage = |name: &Text| match held.topology.datacenters.get(name) {
            Some(Coverage::Mirrored) => Coverage::Mirrored,
            _ => Coverage::OnDemand,
        };
        self.mirror_datacenters
            .iter()
            .map(|name| fold(name.trim()))
            .map(|name| (name.clone(), coverage(&name)))
            .collect()
    }
}

async fn run(api: Arc<Api>, others: Vec<Text>, held: Contents, learns_servers: bool) {
    let is_other = |datacenter: &Option<Text>| datacenter.as_ref().is_some_and(|name| others.contains(name));
    let mut carried = held.clone();
    carried.services.retain(|id, _| is_other(&id.datacenter));
    carried.nodes.retain(|id, _| is_other(&id.datacenter));

    let (started, has_started) = oneshot::channel();
    let local = Mirror::new(&api, Role::Local { start: Some((carried.clone(), started)), learns_servers }, None, &held);
    drop(held);
    // The catalog ignores updates that come before the local datacenter's first sync.
    let the_rest = async {
        has_started.await.ok();
        // One list can serve a whole fleet, so it may name the local datacenter too.
        let others = others.into_iter().filter(|name| api.datacenters.local().as_ref() != Some(name));
        let mirror = |name| Mirror::new(&api, Role::Remote { last_fault: None }, Some(name), &carried);
        let mirrors = join_all(others.map(mirror).map(repeat));
        drop(carried);
        tokio::join!(mirrors, repeat(Poll(&api)));
    };
    tokio::join!(repeat(local), the_rest);
}
