//! Who opened a stream, kept so that it can be checked again after a reload or a new token file.

use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tonic::Status;
use tonic::metadata::MetadataMap;

use crate::net::credentials;
use crate::secret::Secret;
use crate::xds::settings::Checked;

pub struct Caller {
    pub address: IpAddr,
    token: Option<Secret>,
    settings: Arc<ArcSwap<Checked>>,
}

impl Caller {
    pub fn of(address: IpAddr, metadata: &MetadataMap, settings: Arc<ArcSwap<Checked>>) -> Self {
        let token = credentials(metadata.as_ref(), "bearer").map(|token| token.to_owned().into());
        Self { address, token, settings }
    }

    pub fn check(&self) -> Result<(), Status> {
        let (settings, address) = (self.settings.load(), self.address);
        if !settings.plain.allow.allows(address) {
            let message = format!("{address} may not use this server; add its network to xds.allow");
            return Err(Status::permission_denied(message));
        }
        let Some(file) = &settings.token else { return Ok(()) };
        match &self.token {
            Some(token) if file.all().contains(token.expose().as_bytes()) => Ok(()),
            _ => Err(Status::unauthenticated(
                "the token is missing or wrong; send the one in xds.token_file as \"authorization: Bearer\"",
            )),
        }
    }

    pub fn max_names(&self) -> usize {
        self.settings.load().plain.max_names.get()
    }
}
