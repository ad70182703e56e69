//! What only Consul's HTTP API or settings can tell: the names and domains that keyway lacks.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

use super::Warnings;
use super::domains::Domains;
use super::listing::Listing;
use crate::config::{self, Settings};
use crate::http::Status;
use crate::source::remote::{Remote, Request};
use crate::source::{Fault, FaultKind, Kind, Resolver};

/// Consul leaves out of its lists what a token may not read, and older versions do not say so.
const LIMITED_TOKEN: &str = "Consul limits this command's token, so services that it hides from both that and \
    keyway's are not compared; set CONSUL_HTTP_TOKEN to one that reads every service, node, query and the agent";

pub struct Agent {
    settings: Settings,
    /// The operator gave the way to it, so it must answer.
    is_named: bool,
    has_its_settings: bool,
    remote: Remote,
    runtime: Runtime,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Description {
    debug_config: DebugConfig,
}

#[derive(Deserialize)]
struct DebugConfig {
    #[serde(rename = "DNSDomain")]
    domain: String,
    #[serde(rename = "DNSAltDomain", default)]
    alt_domain: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PreparedQuery {
    #[serde(rename = "ID")]
    id: String,
    name: String,
}

struct SystemResolver;

impl Agent {
    pub fn new(url: Option<String>, consul_config: Option<String>, keyway: Option<&Status>) -> anyhow::Result<Self> {
        let (is_named, has_its_settings) = (url.is_some() || consul_config.is_some(), consul_config.is_some());
        // A token goes only to an address that the operator gave, and never to one that keyway names.
        let has_variables = std::env::vars_os()
            .any(|(name, value)| name.as_encoded_bytes().starts_with(b"CONSUL_") && !value.is_empty());
        let url = url.or_else(|| read_by(keyway?).filter(|_| !is_named && !has_variables));
        let settings = config::load_agent(url, consul_config)?;
        let source =
            settings.sources.iter().find_map(|one| if let Kind::Consul(own) = &one.kind { Some(own) } else { None });
        let remote = source.context("no Consul agent is set")?.remote(Arc::new(SystemResolver))?;
        Ok(Self { settings, is_named, has_its_settings, remote, runtime: crate::cli::runtime()? })
    }

    /// All of it only adds questions. The answers come from the two DNS servers.
    pub fn add_to(
        &self,
        listing: &mut Listing,
        domains: &mut Domains<'_>,
        warnings: &mut Warnings,
    ) -> anyhow::Result<()> {
        let datacenters: Vec<String> = match self.get(Request::get("/v1/catalog/datacenters")) {
            Ok(names) => names,
            Err(fault) if self.is_named => anyhow::bail!("cannot read Consul's HTTP API: {fault}"),
            Err(fault) => {
                warnings.add(format!(
                    "an alt_domain, services and prepared queries that only Consul has are not compared; \
                     give its HTTP address with --consul or --consul-config ({fault})"
                ));
                return Ok(());
            }
        };
        self.add_domains(domains, warnings)?;
        for name in &datacenters {
            if let Err(fault) = self.add_datacenter(name, listing) {
                warnings.add(format!("names that only Consul has in datacenter {name} are not compared: {fault}"));
            }
        }
        Ok(())
    }

    fn add_domains(&self, domains: &mut Domains<'_>, warnings: &mut Warnings) -> anyhow::Result<()> {
        self.settings.domains().iter().try_for_each(|domain| domains.consider(domain.as_str()))?;
        let description = self.get::<Description>(Request::get("/v1/agent/self"));
        if description.as_ref().is_err_and(|fault| fault.kind() == FaultKind::Denied) {
            warnings.add(LIMITED_TOKEN.to_owned());
        }
        match description {
            Ok(Description { debug_config }) => {
                domains.consider(&debug_config.domain)?;
                domains.consider(&debug_config.alt_domain)?;
            }
            Err(_) if self.has_its_settings => {}
            Err(fault) => warnings.add(format!(
                "an alt_domain that only Consul has is not compared; give the agent's settings with --consul-config ({fault})"
            )),
        }
        Ok(())
    }

    fn add_datacenter(&self, name: &str, listing: &mut Listing) -> Result<(), Fault> {
        let request = |path| Request::get(path).query("dc", name).query("stale", "");
        listing.add(name, self.get(request("/v1/catalog/services"))?, self.get(request("/v1/catalog/nodes"))?);
        let queries: Option<Vec<PreparedQuery>> = self.get(request("/v1/query"))?;
        let names =
            queries.into_iter().flatten().map(|query| if query.name.is_empty() { query.id } else { query.name });
        listing.datacenter(name).queries.extend(names.map(|name| name.to_ascii_lowercase()));
        Ok(())
    }

    fn get<T: DeserializeOwned>(&self, request: Request) -> Result<T, Fault> {
        self.runtime.block_on(async { self.remote.send(&request).await?.success().await?.json().await })
    }
}

/// The agent that keyway reads, if it speaks plain HTTP. `/status` tells a source's type only by its usual name.
fn read_by(keyway: &Status) -> Option<String> {
    let source = keyway.sources.iter().find(|source| source.name.starts_with("consul"))?;
    let address = source.address.as_deref()?.split(' ').next()?;
    address.starts_with("http://").then(|| address.to_owned())
}

#[async_trait]
impl Resolver for SystemResolver {
    async fn resolve(&self, host: &str) -> Result<Vec<IpAddr>, Fault> {
        let found = tokio::net::lookup_host((host, 0)).await;
        Ok(found.map_err(|error| Fault::new(format!("cannot resolve {host}: {error}")))?.map(|one| one.ip()).collect())
    }
}
