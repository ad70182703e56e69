//! What keyway's HTTP API tells of its catalog.

use std::net::SocketAddr;
use std::num::NonZeroU32;

use anyhow::Context;
use reqwest::{RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

use super::Warnings;
use super::listing::Listing;
use super::pace::Pace;
use crate::cli::client::{Client, Connection};
use crate::http::{InstanceView, ServiceView, Status, UNCOUNTED_HEADER};
use crate::key::encode_segment;
use crate::misses::Miss;

pub struct Api {
    client: Client,
    runtime: Runtime,
    pace: Pace,
}

impl Api {
    pub fn new(connection: &Connection, rate: NonZeroU32) -> anyhow::Result<Self> {
        Ok(Self { client: Client::new(connection)?, runtime: crate::cli::runtime()?, pace: Pace::new(rate) })
    }

    pub fn status(&self) -> anyhow::Result<Status> {
        self.fetch(self.request("/status"))
    }

    /// Another datacenter that cannot be listed is only a warning.
    pub fn list(&self, status: &Status, listing: &mut Listing, warnings: &mut Warnings) -> anyhow::Result<()> {
        listing.local = status.datacenter.as_deref().unwrap_or_default().to_ascii_lowercase();
        self.list_datacenter(&listing.local.clone(), listing).context("cannot list keyway's catalog")?;
        let datacenters: Vec<String> = self.fetch(self.request("/v1/catalog/datacenters"))?;
        for name in datacenters.iter().filter(|name| Some(*name) != status.datacenter.as_ref()) {
            listing.datacenter(name);
            if let Err(error) = self.list_datacenter(name, listing) {
                warnings.add(format!("keyway cannot list the names of datacenter {name}: {error:#}"));
            }
        }

        let instances = self.body(self.request("/_consul/service").query(&[("format", "text"), ("health", "any")]))?;
        let instances = String::from_utf8_lossy(instances.as_deref().unwrap_or_default());
        listing.addresses.extend(instances.lines().filter_map(|line| Some(line.parse::<SocketAddr>().ok()?.ip())));
        let misses: Vec<Miss> = self.fetch(self.request("/misses"))?;
        listing.misses = misses.into_iter().map(|miss| miss.name).filter(|name| !name.starts_with('/')).collect();
        Ok(())
    }

    fn list_datacenter(&self, name: &str, listing: &mut Listing) -> anyhow::Result<()> {
        let request = |path| self.request(path).query(&[("dc", name)]);
        listing.add(name, self.fetch(request("/v1/catalog/services"))?, self.fetch(request("/v1/catalog/nodes"))?);
        Ok(())
    }

    /// Those behind a DNS name, whatever their health. None for a name of anything else.
    pub fn instances(&self, name: &str) -> anyhow::Result<Vec<InstanceView>> {
        let body = self.body(self.request(&format!("/name/{}", encode_segment(name))).query(&[("health", "any")]))?;
        let service = body.and_then(|body| serde_json::from_slice::<ServiceView>(&body).ok());
        Ok(service.map(|service| service.instances).unwrap_or_default())
    }

    fn request(&self, path: &str) -> RequestBuilder {
        self.pace.wait();
        self.client.request(path).header(UNCOUNTED_HEADER, "1")
    }

    fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        Ok(self.runtime.block_on(self.client.fetch(request))?.1)
    }

    /// `None` if keyway has nothing to give there.
    fn body(&self, request: RequestBuilder) -> anyhow::Result<Option<Vec<u8>>> {
        self.runtime.block_on(async {
            let response = self.client.in_time(request.send()).await?;
            if response.status() == StatusCode::OK { self.client.body(response).await.map(Some) } else { Ok(None) }
        })
    }
}
