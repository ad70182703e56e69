//! The feed source: follows another keyway, or any program that writes the feed protocol.

mod demand;
mod endpoint;
mod follower;
mod held;
mod interest;
mod kv;
mod lines;
mod mirror;
#[cfg(test)]
mod resume_tests;
mod standing;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures_util::future::{FutureExt, OptionFuture, join};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use self::endpoint::Endpoint;
use self::follower::Follower;
use self::interest::Messenger;
#[cfg(test)]
pub use self::mirror::Mirror;
use super::{Built, Context, Origin, remote, repeat};
use crate::feed::Subset;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Read apart from the other keys, by `config::sources`.
    #[serde(flatten, skip_deserializing)]
    pub remote: remote::Settings,
    #[serde(skip_serializing_if = "Subset::is_everything")]
    pub services: Subset,
    #[serde(with = "humantime_serde")]
    pub heartbeat_timeout: Duration,
    /// A unix socket is an HTTP server, such as keyway's own, and not a bare stream.
    pub http_over_unix: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            remote: remote::Settings::default(),
            services: Subset::default(),
            heartbeat_timeout: Duration::from_secs(15),
            http_over_unix: false,
        }
    }
}

impl Settings {
    pub fn describe(&self) -> String {
        let addresses: Vec<String> = self.remote.addresses.iter().map(Origin::to_string).collect();
        let feed = format!("the feed at {}", addresses.join(" or "));
        match &self.services.patterns().collect::<Vec<_>>()[..] {
            [] => feed,
            patterns => format!("{feed} (only {}; other services are unknown here)", patterns.join(", ")),
        }
    }

    pub fn build(&self, context: Context) -> anyhow::Result<Built> {
        ensure!(!self.remote.addresses.is_empty(), "the feed has no address; add one to addresses");
        ensure!(
            !self.heartbeat_timeout.is_zero(),
            "heartbeat_timeout must be longer than the feed's heartbeat interval"
        );
        let endpoints = self.remote.addresses.iter().map(|origin| Endpoint::new(origin, self, &context.resolver));
        let endpoints: Arc<[Endpoint]> = endpoints.collect::<anyhow::Result<_>>()?;
        let (in_use, followed) = watch::channel(0);
        let kv = kv::store(Arc::clone(&endpoints), followed.clone());
        let messenger =
            Messenger::new(Arc::clone(&endpoints), followed.clone(), self.services.clone(), &context.interest);
        let lag = messenger.as_ref().map(|messenger| Arc::clone(&messenger.lag) as _);
        let supplier = demand::supplier(Arc::clone(&endpoints), followed);
        let follower = Follower::new(context, self.services.clone(), endpoints, in_use);
        let task = join(repeat(follower), OptionFuture::from(messenger.map(repeat))).map(drop);
        Ok(Built { supplier: Some(supplier), kv, lag, ..Built::new(task) })
    }
}
