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

pub use settings::Settings;

use super::{Built, Context, repeat};

impl Settings {
    pub fn build(&self, context: Context) -> anyhow::Result<Built> {
        let reporter = Context { held: Vec::new(), ..context.clone() };
        let api = api::Api::new(self, reporter)?;
        Ok(Built::new(repeat(session::Session::new(api, context, self.check_interval))))
    }
}
