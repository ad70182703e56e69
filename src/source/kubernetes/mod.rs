//! The Kubernetes source: Services, their EndpointSlices, and Knative's Routes.

mod access;
mod api;
mod connection;
mod mirror;
mod objects;
mod reflector;
mod registration;
mod session;
mod settings;
#[cfg(test)]
mod tests;

pub use settings::Settings;

use super::{Built, Context, repeat};

impl Settings {
    pub fn build(&self, context: Context) -> anyhow::Result<Built> {
        access::Access::read(self)?;
        Ok(Built::new(repeat(session::Session::new(self.clone(), context))))
    }
}
