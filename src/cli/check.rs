//! `keyway check`: everything that `serve` would refuse, without listening or connecting.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Context as _;
use async_trait::async_trait;
use serde::Serialize;

use super::output;
use crate::catalog::Layout;
use crate::config::{self, Flags, Loaded, Settings};
use crate::dns::Upstreams;
use crate::lookup::{Catalog, Rules};
use crate::net::tls::Certificate;
use crate::source::{self, Context, Fault, Kind, Resolver};

struct Offline;

pub fn run(flags: &Flags) -> anyhow::Result<()> {
    let Loaded { settings, warnings, .. } = config::load(flags)?;
    warnings.iter().for_each(|warning| output::note("warning", warning));
    // Building needs a runtime. Nothing drives this one, so no task ever starts.
    let runtime = super::runtime()?;
    let _entered = runtime.enter();
    faces(&settings)?;
    for source in &settings.sources {
        check_source(source, &settings).with_context(|| format!("source {}", source.name))?;
    }
    output::print(settings.to_toml()?.as_bytes())?;
    Ok(())
}

fn faces(Settings { dns, http, forward, .. }: &Settings) -> anyhow::Result<()> {
    Upstreams::new(dns, forward, &dns.listen, &Arc::default())?;
    if let Some(tls) = &dns.tls
        && has_its_files("dns.tls", tls)?
    {
        Certificate::load(&tls.cert_file, &tls.key_file)?;
    }
    let mut http = http.clone();
    if !has_its_files("http", &http)? {
        (http.token_file, http.tls) = (None, None);
    }
    http.check().map(drop)
}

fn check_source(source: &source::Settings, settings: &Settings) -> anyhow::Result<()> {
    let has_files = has_its_files(&format!("source {}", source.name), &source.kind)?;
    match &source.kind {
        Kind::File(own) => own.check()?.iter().for_each(|warning| output::note("warning", warning)),
        // Loading a kubeconfig can run its credential plugin, which goes online.
        #[cfg(feature = "kubernetes")]
        Kind::Kubernetes(_) => {}
        kind if has_files => {
            let catalog = Catalog::start(Layout { sources: Vec::new(), datacenter: None, rules: Rules::default() });
            let (sink, host) = (catalog.sink(&source.name), settings.host.clone());
            kind.build(Context { sink, stats: Arc::default(), held: None, host, resolver: Arc::new(Offline) })?;
        }
        _ => {}
    }
    Ok(())
}

/// Warns of each token, certificate and kubeconfig that cannot be read. Settings are often checked
/// on a machine, or by a user, that does not have them.
fn has_its_files(place: &str, table: &impl Serialize) -> anyhow::Result<bool> {
    let mut has_all = true;
    for (key, value) in toml::Table::try_from(table)? {
        let names_file = key.ends_with("_file") || key.ends_with("_path") || key == "kubeconfig";
        if let Some(inner) = value.as_table() {
            has_all &= has_its_files(place, inner)?;
        } else if let Some(path) = value.as_str().filter(|_| names_file)
            && let Err(error) = nix::unistd::access(path, nix::unistd::AccessFlags::R_OK)
        {
            output::note(
                "warning",
                &format!("{place}: {key} {path} cannot be read, and serve needs it: {}", error.desc()),
            );
            has_all = false;
        }
    }
    Ok(has_all)
}

#[async_trait]
impl Resolver for Offline {
    async fn resolve(&self, _: &str) -> Result<Vec<IpAddr>, Fault> {
        Err(Fault::new("keyway check resolves no names"))
    }
}
