//! `usage.json` in the state folder. These structs are the format; docs/state-file.md describes it.

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::meter::Client;
use super::{Pause, Reading, Usage, Watched};
use crate::catalog::{ServiceId, Text};
use crate::moment::Moment;
use crate::state::JsonFile;

pub const FILE: JsonFile = JsonFile { name: "usage.json", version: 1, max_mebibytes: 512 };

#[derive(Deserialize, Serialize)]
struct Body {
    since: Moment,
    watched_seconds: u64,
    saved: Option<Moment>,
    #[serde(default)]
    pauses: Vec<Pause>,
    services: Vec<Saved>,
}

#[derive(Deserialize, Serialize)]
struct Saved {
    service: Text,
    namespace: Text,
    datacenter: Option<Text>,
    dns: u64,
    http: u64,
    xds: u64,
    last_asked: Option<Moment>,
    clients: Vec<(IpAddr, Moment)>,
}

/// Returns the size of the file, once it is on the disk.
pub fn save(folder: &Path, usage: &Usage) -> io::Result<u64> {
    let (Watched { since, total }, now) = (usage.watched(), Moment::now());
    let services = usage.all().into_iter().map(|meter| {
        let ServiceId { datacenter, namespace, name } = ServiceId::clone(&meter.id);
        let Reading { dns, http, xds, last_asked, clients, .. } = meter.read(now);
        let clients = clients.iter().map(|client| (client.address, client.last_asked)).collect();
        Saved { service: name, namespace, datacenter, dns, http, xds, last_asked, clients }
    });
    let (watched_seconds, pauses) = (total.as_secs(), usage.pauses.get().cloned().unwrap_or_default());
    FILE.save(folder, &Body { since, watched_seconds, saved: Some(now), pauses, services: services.collect() })
}

pub fn load(folder: &Path, usage: &Usage) -> anyhow::Result<()> {
    let Some(Body { since, watched_seconds, saved, mut pauses, services }) = FILE.load(folder, |_| Ok(()))? else {
        return Ok(());
    };
    let reading = |Saved { service, namespace, datacenter, dns, http, xds, last_asked, clients }| {
        let id = ServiceId::new(datacenter.as_deref(), &namespace, &service);
        let clients = clients.into_iter().map(|(address, last_asked)| Client { address, last_asked }).collect();
        (Arc::new(id), Reading { dns, http, xds, watchers: 0, last_asked, clients })
    };
    let watched = Watched { since, total: Duration::from_secs(watched_seconds) };
    usage.restore(watched, services.into_iter().map(reading).collect());
    pauses.extend(saved.map(|saved| (saved, Moment::now())));
    usage.restore_pauses(pauses);
    Ok(())
}
