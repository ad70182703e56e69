//! The keys of a Consul source, and the `CONSUL_*` variables that override them.

use std::path::PathBuf;
use std::sync::Arc;

use reqwest::header::HeaderName;
use serde::{Deserialize, Serialize};

use crate::secret::Secret;
use crate::source::Resolver;
use crate::source::remote::{Credentials, Environment, Origin, Remote, Target, Tls, Token};

const DEFAULT_PORT: u16 = 8500;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Alternatives. None means the agent on this host.
    pub addresses: Vec<Origin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<Secret>,
    /// Wins over `token`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_file: Option<PathBuf>,
    /// `user:password`, for a proxy in front of Consul.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basic_auth: Option<Secret>,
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
    #[serde(skip_serializing_if = "Tls::is_default")]
    pub tls: Tls,
}

impl Settings {
    /// Lays the registry's usual variables over the file's values.
    pub fn apply_environment(&mut self, variable: &dyn Fn(&str) -> Option<String>) -> anyhow::Result<()> {
        let environment = Environment(variable);
        if let Some(address) = environment.parse("CONSUL_HTTP_ADDR")? {
            self.addresses = vec![address];
        }
        if let Some(token) = environment.get("CONSUL_HTTP_TOKEN") {
            (self.token, self.token_file) = (Some(token), None);
        }
        environment.overlay("CONSUL_HTTP_TOKEN_FILE", &mut self.token_file);
        environment.overlay("CONSUL_HTTP_AUTH", &mut self.basic_auth);
        environment.overlay("CONSUL_NAMESPACE", &mut self.namespace);
        environment.overlay("CONSUL_PARTITION", &mut self.partition);
        environment.overlay("CONSUL_CACERT", &mut self.tls.ca_file);
        environment.overlay("CONSUL_CAPATH", &mut self.tls.ca_path);
        environment.overlay("CONSUL_CLIENT_CERT", &mut self.tls.cert_file);
        environment.overlay("CONSUL_CLIENT_KEY", &mut self.tls.key_file);
        environment.overlay("CONSUL_TLS_SERVER_NAME", &mut self.tls.server_name);
        self.https = environment.flag("CONSUL_HTTP_SSL")?.unwrap_or(self.https);
        self.tls.skip_verify =
            environment.flag("CONSUL_HTTP_SSL_VERIFY")?.map_or(self.tls.skip_verify, |verify| !verify);
        Ok(())
    }

    pub fn describe(&self) -> String {
        let addresses: Vec<String> = self.origins().iter().map(Origin::to_string).collect();
        format!("Consul at {}", addresses.join(" or "))
    }

    pub(super) fn remote(&self, resolver: Arc<dyn Resolver>) -> anyhow::Result<Remote> {
        let credentials = Credentials {
            header: HeaderName::from_static("x-consul-token"),
            token: Token::new(self.token.as_ref(), self.token_file.as_deref())?,
            basic_auth: self.basic_auth.clone(),
        };
        let (addresses, tls) = (self.origins(), self.tls.clone());
        Remote::new(Target { product: "Consul", addresses, tls, credentials, probe: "/v1/status/leader" }, resolver)
    }

    fn origins(&self) -> Vec<Origin> {
        let local = self.addresses.is_empty().then(|| Origin::loopback(DEFAULT_PORT));
        let origins = self.addresses.iter().cloned().chain(local);
        origins.map(|origin| if self.https { origin.secured() } else { origin }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(file: &str, variables: &[(&str, &str)]) -> anyhow::Result<Settings> {
        let mut settings: Settings = toml::from_str(file)?;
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
        assert_eq!((replaced.token.unwrap().expose(), replaced.token_file), ("t", None));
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
