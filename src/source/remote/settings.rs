//! The keys that every source with a server has, and the variables that override them.

use std::path::PathBuf;

use reqwest::header::{AUTHORIZATION, HeaderName};
use serde::{Deserialize, Serialize};

use super::{Credentials, Environment, Origin, Tls, Token};
use crate::secret::{Secret, SecretFile};

/// Written in a source's table beside the keys of its own type.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Alternatives, in order of preference.
    pub addresses: Vec<Origin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<Secret>,
    /// Wins over `token`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_file: Option<PathBuf>,
    /// `user:password`, for a proxy in front of the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basic_auth: Option<Secret>,
    #[serde(skip_serializing_if = "Tls::is_default")]
    pub tls: Tls,
}

impl Settings {
    /// Applies the variables that Consul and Nomad have in common. Those of the address and the
    /// token are named in full, and the names of the others start with `prefix`.
    pub fn apply_environment(
        &mut self,
        environment: &Environment,
        prefix: &str,
        address: &str,
        token: &str,
    ) -> anyhow::Result<()> {
        if let Some(address) = environment.parse(address)? {
            self.addresses = vec![address];
        }
        if let Some(token) = environment.get(token) {
            (self.token, self.token_file) = (Some(token), None);
        }
        environment.overlay(&format!("{prefix}_HTTP_AUTH"), &mut self.basic_auth);
        environment.overlay(&format!("{prefix}_CACERT"), &mut self.tls.ca_file);
        environment.overlay(&format!("{prefix}_CAPATH"), &mut self.tls.ca_path);
        environment.overlay(&format!("{prefix}_CLIENT_CERT"), &mut self.tls.cert_file);
        environment.overlay(&format!("{prefix}_CLIENT_KEY"), &mut self.tls.key_file);
        environment.overlay(&format!("{prefix}_TLS_SERVER_NAME"), &mut self.tls.server_name);
        Ok(())
    }

    /// With no address given, the agent on this host is meant.
    pub fn addresses_or_local(&self, port: u16) -> Vec<Origin> {
        if self.addresses.is_empty() { vec![Origin::loopback(port)] } else { self.addresses.clone() }
    }

    /// Reads the token file. `header` carries the token.
    pub fn credentials(&self, header: HeaderName) -> anyhow::Result<Credentials> {
        Ok(self.credentials_with(header, self.token_file.as_deref().map(SecretFile::open).transpose()?))
    }

    /// As [`Settings::credentials`], towards another keyway.
    pub fn keyway_credentials(&self) -> anyhow::Result<Credentials> {
        let file = self.token_file.as_deref().map(SecretFile::open_rotating).transpose()?;
        Ok(self.credentials_with(AUTHORIZATION, file))
    }

    fn credentials_with(&self, header: HeaderName, file: Option<SecretFile>) -> Credentials {
        Credentials { header, token: Token::new(self.token.as_ref(), file), basic_auth: self.basic_auth.clone() }
    }
}
