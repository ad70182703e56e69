//! The keys of a Nomad source, and the `NOMAD_*` variables that override them.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderName;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::source::Resolver;
use crate::source::remote::{self, Environment, Origin, Remote, Target};

const DEFAULT_PORT: u16 = 4646;
const CHECK_INTERVALS: std::ops::RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_hours(1);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Read apart from the other keys, by `config::sources`.
    #[serde(flatten, skip_deserializing)]
    pub remote: remote::Settings,
    /// The default is the agent's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// How often each allocation's check results are read.
    #[serde(deserialize_with = "check_interval", serialize_with = "humantime_serde::serialize")]
    pub check_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { remote: remote::Settings::default(), region: None, check_interval: Duration::from_secs(2) }
    }
}

impl Settings {
    /// Lays the registry's usual variables over the file's values. `NOMAD_NAMESPACE` is not among
    /// them: Nomad sets it in every task, where it would hide all other namespaces.
    pub fn apply_environment(&mut self, variable: &dyn Fn(&str) -> Option<String>) -> anyhow::Result<()> {
        let environment = Environment(variable);
        self.remote.apply_environment(&environment, "NOMAD", "NOMAD_ADDR", "NOMAD_TOKEN")?;
        environment.overlay("NOMAD_REGION", &mut self.region);
        self.remote.tls.skip_verify = environment.flag("NOMAD_SKIP_VERIFY")?.unwrap_or(self.remote.tls.skip_verify);
        Ok(())
    }

    pub fn describe(&self) -> String {
        let addresses: Vec<String> = self.origins().iter().map(Origin::to_string).collect();
        let region = self.region.as_ref().map(|region| format!(", region {region}")).unwrap_or_default();
        format!("Nomad at {}{region}", addresses.join(" or "))
    }

    pub(super) fn remote(&self, resolver: Arc<dyn Resolver>) -> anyhow::Result<Remote> {
        let credentials = self.remote.credentials(HeaderName::from_static("x-nomad-token"))?;
        let (addresses, tls) = (self.origins(), self.remote.tls.clone());
        // Without `stale` it would hang while there is no leader, which would look like a frozen agent.
        let probe = "/v1/status/leader?stale";
        Remote::new(Target { product: "Nomad", addresses, tls, credentials, probe }, resolver)
    }

    pub(super) fn origins(&self) -> Vec<Origin> {
        self.remote.addresses_or_local(DEFAULT_PORT)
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
        let remote = toml::from_str("addresses = ['a:1']\ntoken_file = '/token'").unwrap();
        let mut settings = Settings { remote, ..Settings::default() };
        let variables = [("NOMAD_ADDR", "https://b:2"), ("NOMAD_TOKEN", "t"), ("NOMAD_REGION", "eu")];
        let variable = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        settings.apply_environment(&variable).unwrap();
        assert_eq!(settings.describe(), "Nomad at https://b:2, region eu");
        assert_eq!((settings.remote.token.unwrap().expose(), settings.remote.token_file), ("t", None));
    }

    #[test]
    fn an_interval_that_would_flood_nomad_is_refused() {
        let error = toml::from_str::<Settings>("check_interval = '0s'").unwrap_err();
        assert!(error.to_string().contains("from \"100ms\""), "{error}");
    }
}
