//! The keys of a Consul source, and the `CONSUL_*` variables that override them.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderName;
use serde::{Deserialize, Serialize};

use crate::source::Resolver;
use crate::source::remote::{self, Environment, Origin, Remote, Target};

const DEFAULT_PORT: u16 = 8500;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Read apart from the other keys, by `config::sources`.
    #[serde(flatten, skip_deserializing)]
    pub remote: remote::Settings,
    /// Uses HTTPS even for an address that does not say so.
    pub https: bool,
    /// The Enterprise namespace that names without one are in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<String>,
    /// Other datacenters to mirror whole, rather than name by name on demand.
    pub mirror_datacenters: Vec<String>,
    /// Also fails over to the servers that the catalog lists.
    pub learn_servers: bool,
    /// The most services that get a watch each. A larger catalog is followed in bulk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_watches: Option<usize>,
    /// The longest that a blocking query waits.
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub max_wait: Option<Duration>,
}

impl Settings {
    /// Lays the registry's usual variables over the file's values.
    pub fn apply_environment(&mut self, variable: &dyn Fn(&str) -> Option<String>) -> anyhow::Result<()> {
        let environment = Environment(variable);
        self.remote.apply_environment(&environment, "CONSUL", "CONSUL_HTTP_ADDR", "CONSUL_HTTP_TOKEN")?;
        environment.overlay("CONSUL_HTTP_TOKEN_FILE", &mut self.remote.token_file);
        environment.overlay("CONSUL_NAMESPACE", &mut self.namespace);
        environment.overlay("CONSUL_PARTITION", &mut self.partition);
        self.https = environment.flag("CONSUL_HTTP_SSL")?.unwrap_or(self.https);
        if let Some(verify) = environment.flag("CONSUL_HTTP_SSL_VERIFY")? {
            self.remote.tls.skip_verify = !verify;
        }
        Ok(())
    }

    pub fn describe(&self) -> String {
        let addresses: Vec<String> = self.origins().iter().map(Origin::to_string).collect();
        format!("Consul at {}", addresses.join(" or "))
    }

    pub fn remote(&self, resolver: Arc<dyn Resolver>) -> anyhow::Result<Remote> {
        let credentials = self.remote.credentials(HeaderName::from_static("x-consul-token"))?;
        let (addresses, tls) = (self.origins(), self.remote.tls.clone());
        Remote::new(Target { product: "Consul", addresses, tls, credentials, probe: "/v1/status/leader" }, resolver)
    }

    fn origins(&self) -> Vec<Origin> {
        let origins = self.remote.addresses_or_local(DEFAULT_PORT).into_iter();
        origins.map(|origin| if self.https { origin.secured() } else { origin }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(file: &str, variables: &[(&str, &str)]) -> anyhow::Result<Settings> {
        let mut settings = Settings { remote: toml::from_str(file)?, ..Settings::default() };
        let variable =
            |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string());
        settings.apply_environment(&variable).map(|()| settings)
    }

    #[test]
    fn variables_beat_the_file_unless_they_are_empty() {
        let file = "addresses = ['a:1', 'b:2']\ntoken_file = '/token'";
        let kept = with(file, &[("CONSUL_HTTP_ADDR", ""), ("CONSUL_HTTP_TOKEN", " ")]).unwrap();
        assert_eq!(kept, with(file, &[]).unwrap());
        assert_eq!(kept.describe(), "Consul at http://a:1 or http://b:2");

        let variables = [("CONSUL_HTTP_ADDR", "c:3"), ("CONSUL_HTTP_SSL", "True"), ("CONSUL_HTTP_TOKEN", "t")];
        let replaced = with(file, &variables).unwrap();
        assert_eq!(replaced.describe(), "Consul at https://c:3");
        assert_eq!((replaced.remote.token.unwrap().expose(), replaced.remote.token_file), ("t", None));
    }

    #[test]
    fn the_default_is_the_local_agent() {
        assert_eq!(Settings::default().describe(), "Consul at http://127.0.0.1:8500");
    }

    #[test]
    fn a_bad_variable_is_named() {
        for name in ["CONSUL_HTTP_ADDR", "CONSUL_HTTP_SSL", "CONSUL_HTTP_SSL_VERIFY"] {
            assert!(with("", &[(name, "maybe")]).unwrap_err().to_string().contains(name));
        }
    }
}
