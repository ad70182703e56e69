//! The keys of a Nomad source, and the `NOMAD_*` variables that override them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderName;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::secret::Secret;
use crate::source::Resolver;
use crate::source::remote::{Credentials, Environment, Origin, Remote, Target, Tls, Token};

const DEFAULT_PORT: u16 = 4646;
const CHECK_INTERVALS: std::ops::RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_hours(1);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Alternatives. None means the agent on this host.
    pub addresses: Vec<Origin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<Secret>,
    /// Wins over `token`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_file: Option<PathBuf>,
    /// `user:password`, for a proxy in front of Nomad.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basic_auth: Option<Secret>,
    /// The default is the agent's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// How often each allocation's check results are read.
    #[serde(deserialize_with = "check_interval", serialize_with = "humantime_serde::serialize")]
    pub check_interval: Duration,
    #[serde(skip_serializing_if = "Tls::is_default")]
    pub tls: Tls,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            addresses: Vec::new(),
            token: None,
            token_file: None,
            basic_auth: None,
            region: None,
            check_interval: Duration::from_secs(2),
            tls: Tls::default(),
        }
    }
}

impl Settings {
    /// Lays the registry's usual variables over the file's values. `NOMAD_NAMESPACE` is not among
    /// them: Nomad sets it in every task, where it would hide all other namespaces.
    pub fn apply_environment(&mut self, variable: &dyn Fn(&str) -> Option<String>) -> anyhow::Result<()> {
        let environment = Environment(variable);
        if let Some(address) = environment.parse("NOMAD_ADDR")? {
            self.addresses = vec![address];
        }
        if let Some(token) = environment.get("NOMAD_TOKEN") {
            (self.token, self.token_file) = (Some(token), None);
        }
        environment.overlay("NOMAD_HTTP_AUTH", &mut self.basic_auth);
        environment.overlay("NOMAD_REGION", &mut self.region);
        environment.overlay("NOMAD_CACERT", &mut self.tls.ca_file);
        environment.overlay("NOMAD_CAPATH", &mut self.tls.ca_path);
        environment.overlay("NOMAD_CLIENT_CERT", &mut self.tls.cert_file);
        environment.overlay("NOMAD_CLIENT_KEY", &mut self.tls.key_file);
        environment.overlay("NOMAD_TLS_SERVER_NAME", &mut self.tls.server_name);
        self.tls.skip_verify = environment.flag("NOMAD_SKIP_VERIFY")?.unwrap_or(self.tls.skip_verify);
        Ok(())
    }

    pub fn describe(&self) -> String {
        let addresses: Vec<String> = self.origins().iter().map(Origin::to_string).collect();
        let region = self.region.as_ref().map(|region| format!(", region {region}")).unwrap_or_default();
        format!("Nomad at {}{region}", addresses.join(" or "))
    }

    pub(super) fn remote(&self, resolver: Arc<dyn Resolver>) -> anyhow::Result<Remote> {
        let credentials = Credentials {
            header: HeaderName::from_static("x-nomad-token"),
            token: Token::new(self.token.as_ref(), self.token_file.as_deref())?,
            basic_auth: self.basic_auth.clone(),
        };
        let (addresses, tls) = (self.origins(), self.tls.clone());
        // Without `stale` it would hang while there is no leader, which would look like a frozen agent.
        let probe = "/v1/status/leader?stale";
        Remote::new(Target { product: "Nomad", addresses, tls, credentials, probe }, resolver)
    }

    fn origins(&self) -> Vec<Origin> {
        let local = self.addresses.is_empty().then(|| Origin::loopback(DEFAULT_PORT));
        self.addresses.iter().cloned().chain(local).collect()
    }
}

fn check_interval<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let interval = Some(humantime_serde::deserialize(deserializer)?);
    interval
        .filter(|interval| CHECK_INTERVALS.contains(interval))
        .ok_or_else(|| D::Error::custom("write a duration from \"100ms\" to \"1h\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_beat_the_file() {
        let mut settings: Settings = toml::from_str("addresses = ['a:1']\ntoken_file = '/token'").unwrap();
        let variables = [("NOMAD_ADDR", "https://b:2"), ("NOMAD_TOKEN", "t"), ("NOMAD_REGION", "eu")];
        let variable = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        settings.apply_environment(&variable).unwrap();
        assert_eq!(settings.describe(), "Nomad at https://b:2, region eu");
        assert_eq!((settings.token.unwrap().expose(), settings.token_file), ("t", None));
    }

    #[test]
    fn an_interval_that_would_flood_nomad_is_refused() {
        let error = toml::from_str::<Settings>("check_interval = '0s'").unwrap_err();
        assert!(error.to_string().contains("from \"100ms\""), "{error}");
    }
}
