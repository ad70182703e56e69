//! The HTTP face.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::directory::Directory;
use crate::misses::Misses;
use crate::source::Kv;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: Vec<Listen>,
    pub token_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(untagged)]
pub enum Listen {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl std::str::FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Tcp).map_err(|error| error.to_string())
    }
}

/// Bound by the caller, or inherited from systemd.
pub enum Listener {
    Tcp(tokio::net::TcpListener),
    Unix(tokio::net::UnixListener),
}

/// Settings whose files have been read, so that putting them in force cannot fail.
pub struct Checked;

impl Settings {
    pub fn check(&self) -> anyhow::Result<Checked> {
        Ok(Checked)
    }

    /// `http` or `https`, for TCP listeners.
    pub fn scheme(&self) -> &'static str {
        "http"
    }
}

pub struct Server;

impl Server {
    /// `/metrics` encodes the registry, after the server has added its own metrics to it.
    pub fn new(_: Arc<Directory>, _: Arc<Misses>, _: prometheus_client::registry::Registry, _: Checked) -> Arc<Self> {
        Arc::new(Self)
    }

    /// Called at start and on every reload.
    pub fn set_kv(&self, _: Option<Arc<dyn Kv>>) {}

    /// Called on every reload.
    pub fn configure(&self, _: Checked) {}

    /// Once `stop` fires: stops accepting, ends watches, and returns when requests in flight are done.
    pub async fn serve(self: Arc<Self>, _: Listener, stop: CancellationToken) {
        stop.cancelled().await;
    }
}
