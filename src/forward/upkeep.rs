//! What goes on beside the questions: each route follows its resolv.conf files, and probes its upstreams.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinSet, spawn_blocking};

use super::cache::Cache;
use super::probe::keep_probing;
use super::route::Route;
use crate::reread;

/// Never ends. Dropping it ends the probes too.
pub(super) async fn keep_up(route: Arc<Route>, cache: Arc<Cache>, timeout: Duration) {
    loop {
        let mut probes = JoinSet::new();
        for peer in route.peers().iter() {
            probes.spawn(keep_probing(Arc::clone(peer), route.zone.clone(), timeout));
        }
        servers_changed(&route).await;
        // A VPN's servers know names that the earlier ones denied.
        cache.expire_all();
        tracing::info!("now forwarding to {}", route.describe());
    }
}

async fn servers_changed(route: &Arc<Route>) {
    if !route.servers.can_change() {
        return std::future::pending().await;
    }
    loop {
        tokio::time::sleep(reread::INTERVAL).await;
        let reading = Arc::clone(route);
        if let Ok(servers) = spawn_blocking(move || reading.servers.current()).await
            && route.set_peers(&servers)
        {
            return;
        }
    }
}
