//! `drains.json` in the state folder. These structs are the format; docs/state-file.md describes it.

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::time::SystemTime;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{Drain, MOST_DRAINS};
use crate::catalog::{ServiceId, Text};
use crate::state::JsonFile;

pub const FILE: JsonFile = JsonFile { name: "drains.json", version: 1, max_mebibytes: 8 };

#[derive(Deserialize, Serialize)]
struct Body {
    drains: Vec<Saved>,
}

#[derive(Deserialize, Serialize)]
struct Saved {
    service: Text,
    namespace: Text,
    datacenter: Option<Text>,
    instance: Text,
    #[serde(with = "humantime_serde")]
    since: SystemTime,
    #[serde(with = "humantime_serde")]
    until: SystemTime,
    reason: String,
    by: Option<IpAddr>,
}

/// Returns once they are on the disk.
pub fn save(folder: &Path, drains: &[Drain]) -> io::Result<()> {
    let entry = |drain: &Drain| {
        let Drain { service: ServiceId { datacenter, namespace, name }, instance, since, until, reason, by } =
            drain.clone();
        Saved { service: name, namespace, datacenter, instance, since, until, reason, by }
    };
    FILE.save(folder, &Body { drains: drains.iter().map(entry).collect() }).map(drop)
}

pub fn load(folder: &Path) -> anyhow::Result<Vec<Drain>> {
    let body = FILE.load(folder, |Body { drains }| {
        ensure!(drains.len() <= MOST_DRAINS, "it has more than {MOST_DRAINS} drains");
        Ok(())
    })?;
    let drain = |Saved { service, namespace, datacenter, instance, since, until, reason, by }| Drain {
        service: ServiceId::new(datacenter.as_deref(), &namespace, &service),
        instance,
        since,
        until,
        reason,
        by,
    };
    Ok(body.into_iter().flat_map(|body| body.drains).map(drain).collect())
}
