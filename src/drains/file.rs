//! `drains.json` in the state folder. These structs are the format; docs/state-file.md describes it.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::{Drain, MOST_DRAINS};
use crate::catalog::{ServiceId, Text};
use crate::state::folder;
use crate::text;

pub const NAME: &str = "drains.json";
const VERSION: u32 = 1;
const MAX_MEBIBYTES: u64 = 8;

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Deserialize, Serialize)]
struct File {
    version: u32,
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
    let text = serde_json::to_vec_pretty(&File { version: VERSION, drains: drains.iter().map(entry).collect() })?;
    folder::replace(folder, NAME, |mut file| {
        io::Write::write_all(&mut file, &text)?;
        file.sync_all()
    })
}

/// A file that cannot be used is moved aside, so that the next save does not destroy it.
pub fn load(folder: &Path) -> anyhow::Result<Vec<Drain>> {
    let path = folder.join(NAME);
    if fs::symlink_metadata(&path).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return Ok(Vec::new());
    }
    read(&path).with_context(|| {
        let aside = folder::unused_name(folder, NAME);
        match fs::rename(&path, &aside) {
            Ok(()) => format!("cannot use {}, which is kept as {}", path.display(), aside.display()),
            Err(_) => format!("cannot use {}", path.display()),
        }
    })
}

fn read(path: &Path) -> anyhow::Result<Vec<Drain>> {
    let text = text::read(path, MAX_MEBIBYTES)?;
    let Versioned { version } = serde_json::from_str(&text)?;
    ensure!(version == VERSION, "it has version {version}, and this keyway reads {VERSION}");
    let File { drains, .. } = serde_json::from_str(&text)?;
    ensure!(drains.len() <= MOST_DRAINS, "it has more than {MOST_DRAINS} drains");
    let drain = |Saved { service, namespace, datacenter, instance, since, until, reason, by }| Drain {
        service: ServiceId::new(datacenter.as_deref(), &namespace, &service),
        instance,
        since,
        until,
        reason,
        by,
    };
    Ok(drains.into_iter().map(drain).collect())
}
