//! A registry's address, as people write it.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::secret::Secret;
use crate::source::{Fault, Resolver};

const FORMS: &str = "write host:port, http://host:port, https://host:port or unix:///path";

/// Prints and serialises without the credentials that it may hold.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Origin {
    scheme: Scheme,
    /// An IPv6 address keeps its brackets.
    host: String,
    port: u16,
    path: String,
    login: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
    Unix,
    /// A bare stream, which only a feed can be.
    Tcp,
}

impl Origin {
    pub fn loopback(port: u16) -> Self {
        Self { scheme: Scheme::Http, host: "127.0.0.1".into(), port, path: String::new(), login: None }
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn socket_path(&self) -> Option<&Path> {
        (self.scheme == Scheme::Unix).then(|| Path::new(&self.path))
    }

    /// What goes before the path of every request. It has no trailing slash.
    pub fn prefix(&self) -> &str {
        if self.scheme == Scheme::Unix { "" } else { &self.path }
    }

    /// For an address that was given with the path of an endpoint, such as `/feed`.
    pub fn without_suffix(mut self, suffix: &str) -> Self {
        if let Some(rest) = self.prefix().strip_suffix(suffix) {
            self.path = rest.to_owned();
        }
        self
    }

    /// Turns plain HTTP into HTTPS, and leaves the other schemes alone.
    pub fn secured(self) -> Self {
        Self { scheme: if self.scheme == Scheme::Http { Scheme::Https } else { self.scheme }, ..self }
    }

    /// `user:password`, if the address had them.
    pub(super) fn login(&self) -> Option<&Secret> {
        self.login.as_ref()
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host.trim_matches(['[', ']']).parse().ok()
    }

    /// The same service on another machine. A host name stays, for the certificate's sake.
    pub(super) fn moved_to(&self, ip: IpAddr) -> Self {
        let host = match (self.ip(), ip) {
            (None, _) => self.host.clone(),
            (_, IpAddr::V4(ip)) => ip.to_string(),
            (_, IpAddr::V6(ip)) => format!("[{ip}]"),
        };
        Self { host, ..self.clone() }
    }

    /// Every address of the host, and at least one. Not for a unix socket.
    pub async fn resolve(&self, resolver: &dyn Resolver) -> Result<Vec<SocketAddr>, Fault> {
        let ips = match self.ip() {
            Some(ip) => vec![ip],
            None => resolver.resolve(&self.host).await?,
        };
        if ips.is_empty() {
            return Err(Fault::new(format!("{} has no address; check the name, or give an IP address", self.host)));
        }
        Ok(ips.into_iter().map(|ip| SocketAddr::new(ip, self.port)).collect())
    }
}

impl FromStr for Origin {
    type Err = String;

    /// No error quotes the text, which may hold a password or a token.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (named, rest) = text.split_once("://").map_or((None, text), |(scheme, rest)| (Some(scheme), rest));
        let (scheme, usual_port) = match named.map(str::to_ascii_lowercase).as_deref() {
            None => (Scheme::Http, None),
            Some("http") => (Scheme::Http, Some(80)),
            Some("https") => (Scheme::Https, Some(443)),
            Some("tcp") => (Scheme::Tcp, None),
            Some("unix") if rest.is_empty() => return Err("the socket's path is missing; write unix:///path".into()),
            Some("unix") => {
                return Ok(Self {
                    scheme: Scheme::Unix,
                    host: "localhost".into(),
                    path: rest.into(),
                    ..Self::loopback(80)
                });
            }
            Some(_) => return Err(format!("the address has an unknown scheme; {FORMS}")),
        };
        // Under a scheme of no meaning the parser keeps a port that is the usual one.
        let url = Url::parse(&format!("any://{rest}")).map_err(|error| format!("not an address ({error}); {FORMS}"))?;
        let host = url.host_str().filter(|host| Url::parse(&format!("http://{host}")).is_ok());
        let host = host.ok_or_else(|| format!("the address has no valid host; {FORMS}"))?;
        let port = url.port().or(usual_port).filter(|port| *port != 0);
        let port = port.ok_or("the address has no port; add one, as in host:8500")?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err("an address takes nothing after ? or #; give a token with token or token_file".into());
        }
        let login = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            Secret::from(percent_decode_str(&login).decode_utf8_lossy().into_owned())
        });
        Ok(Self { scheme, host: host.to_ascii_lowercase(), port, path: url.path().trim_end_matches('/').into(), login })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, path, .. } = self;
        match self.scheme {
            Scheme::Http => write!(f, "http://{host}:{port}{path}"),
            Scheme::Https => write!(f, "https://{host}:{port}{path}"),
            Scheme::Tcp => write!(f, "tcp://{host}:{port}{path}"),
            Scheme::Unix => write!(f, "unix://{path}"),
        }
    }
}

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_prints_in_full_and_parses_back() {
        for (written, printed) in [
            ("127.0.0.1:8500", "http://127.0.0.1:8500"),
            (" Consul.Example:80/ ", "http://consul.example:80"),
            ("HTTPS://consul.example", "https://consul.example:443"),
            ("http://[::1]:8500/behind/proxy/", "http://[::1]:8500/behind/proxy"),
            ("unix:///run/consul.sock", "unix:///run/consul.sock"),
            ("tcp://gateway:9000", "tcp://gateway:9000"),
        ] {
            let origin: Origin = written.parse().unwrap();
            assert_eq!(origin.to_string(), printed);
            assert_eq!(printed.parse(), Ok(origin));
        }
    }

    #[test]
    fn mistakes_get_a_remedy() {
        for (written, remedy) in [
            ("consul", "host:8500"),
            ("", "host:port"),
            ("ftp://consul:21", "host:port"),
            ("consul:99999", "host:port"),
            ("::1:8500", "host:port"),
            ("unix://", "unix:///path"),
        ] {
            let error = written.parse::<Origin>().unwrap_err();
            assert!(error.contains(remedy), "{written}: {error}");
        }
    }

    #[test]
    fn credentials_never_print() {
        let origin: Origin = "https://me:hunter%402@consul:8501".parse().unwrap();
        assert_eq!(origin.login().unwrap().expose(), "me:hunter@2");
        assert!(!format!("{origin} {origin:?} {}", serde_json::json!(origin)).contains("hunter"));
        for bad in ["me:hunter2@consul", "http://me:hunter2@consul:x", "consul:8500?token=hunter2"] {
            assert!(!bad.parse::<Origin>().unwrap_err().contains("hunter"));
        }
    }
}
