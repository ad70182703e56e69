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
use crate::net::descriptors;
use crate::net::tls::Certificate;
use crate::source::{self, Context, Fault, Kind, Resolver};
use crate::{app, problems};

struct Offline;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    flags: Flags,
    /// Also fail if this host lacks a token, certificate, address or folder that a start or reload needs
    #[arg(long, env = "KEYWAY_STRICT", hide_env = true, value_parser = switch)]
    strict: bool,
}

/// What a file that cannot be read counts as.
#[derive(Clone, Copy, PartialEq)]
enum Missing {
    /// Settings are often checked on a machine, or by a user, that does not have their files.
    Warning,
    Error,
}

pub fn run(Arguments { flags, strict }: &Arguments) -> anyhow::Result<()> {
    let Loaded { settings, warnings, is_blank } = config::load(flags)?;
    warnings.iter().chain(&app::unused_zones(&settings)).for_each(|warning| output::note("warning", warning));
    // Building needs a runtime. Nothing drives this one, so no task ever starts.
    let runtime = super::runtime()?;
    let _entered = runtime.enter();
    let missing = if *strict { Missing::Error } else { Missing::Warning };
    faces(&settings, missing)?;
    for source in &settings.sources {
        check_source(source, &settings, missing).with_context(|| format!("source {}", source.name))?;
    }
    if *strict {
        anyhow::ensure!(!is_blank, app::BLANK_SETTINGS);
        app::check_host(&settings)?;
        descriptors::raise_limit();
        let lowered = app::fit_limits(&mut settings.clone());
        lowered.iter().filter(|one| one.is_serious()).for_each(|one| output::note("warning", &one.to_string()));
    }
    output::print(settings.to_toml()?.as_bytes())?;
    Ok(())
}

/// An empty variable counts as unset, as for every other flag.
fn switch(value: &str) -> Result<bool, std::str::ParseBoolError> {
    if value.is_empty() { Ok(false) } else { value.parse() }
}

fn faces(settings: &Settings, missing: Missing) -> anyhow::Result<()> {
    let Settings { dns, http, xds, forward, .. } = settings;
    let _upstreams = Upstreams::new(dns, forward, &app::dns_addresses(settings), &Arc::default())?;
    problems::current().iter().for_each(|report| output::note("warning", &report.message));
    if let Some(tls) = &dns.tls
        && is_to_be_loaded("dns.tls", tls, missing)?
    {
        Certificate::load(&tls.cert_file, &tls.key_file)?;
    }
    if is_to_be_loaded("xds", xds, missing)? {
        xds.check()?;
    }
    let mut http = http.clone();
    if !is_to_be_loaded("http", &http, missing)? {
        (http.token_file, http.admin_token_file, http.tls) = (None, None, None);
    }
    http.check().map(drop)
}

fn check_source(source: &source::Settings, settings: &Settings, missing: Missing) -> anyhow::Result<()> {
    let has_files = is_to_be_loaded(&format!("source {}", source.name), &source.kind, missing)?;
    match &source.kind {
        Kind::File(own) => own.check(&settings.host)?.iter().for_each(|warning| output::note("warning", warning)),
        // Its default kubeconfig, or the pod's own account, exists only where it runs.
        #[cfg(feature = "kubernetes")]
        Kind::Kubernetes(_) if missing == Missing::Warning => {}
        kind if has_files => {
            let catalog = Catalog::start(Layout { sources: Vec::new(), datacenter: None, rules: Rules::default() });
            let (sink, host) = (catalog.sink(&source.name), settings.host.clone());
            kind.build(Context {
                sink,
                stats: Arc::default(),
                held: Vec::new(),
                keyway: Default::default(),
                host,
                interest: Default::default(),
                resolver: Arc::new(Offline),
            })?;
        }
        _ => {}
    }
    Ok(())
}

/// Loading a table with a missing file gives the very error that `serve` would.
fn is_to_be_loaded(place: &str, table: &impl Serialize, missing: Missing) -> anyhow::Result<bool> {
    match missing {
        Missing::Error => Ok(true),
        Missing::Warning => has_its_files(place, table),
    }
}

/// Warns of each token, certificate and kubeconfig that cannot be read.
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
