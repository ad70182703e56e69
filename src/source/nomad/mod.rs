//! The Nomad source: native services, filtered by their allocations' states and check results.

mod api;
mod attribution;
mod client;
mod datacenter;
mod declaration;
mod mirror;
mod poll;
mod poller;
mod session;
mod settings;
mod tables;
#[cfg(test)]
mod tests;
mod wire;

use std::sync::Arc;

pub use settings::Settings;

use super::{Built, Context, repeat};
use crate::lag::Polled;

impl Settings {
    pub fn build(&self, context: Context) -> anyhow::Result<Built> {
        let reporter = Context { held: Vec::new(), ..context.clone() };
        let api = api::Api::new(self, reporter)?;
        let task = repeat(session::Session::new(api, context, self.check_interval));
        Ok(Built { lag: Some(Arc::new(Polled(self.check_interval))), ..Built::new(task) })
    }
}
