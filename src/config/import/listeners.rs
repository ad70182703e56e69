//! Where the agent's API listens, and the certificates that it takes to talk to it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use super::Import;
use super::agent::Setting;
use crate::net::template::{self, Unusable};
use crate::net::tls::Pem;
use crate::source::consul;
use crate::source::remote::{Origin, Scheme, Tls};

const HTTP_PORT: u16 = 8500;

/// One of the agent's two APIs.
#[derive(Default)]
struct Api {
    /// Loopback first. None if it is turned off.
    origins: Vec<Origin>,
    port: u16,
    /// The keys that have a say in it.
    settings: Vec<Setting>,
}

impl Import<'_> {
    /// Plain HTTP is preferred where the agent has both, since it needs no access to the agent's key.
    pub(super) fn listeners(&mut self, source: &mut consul::Settings) -> anyhow::Result<()> {
        let is_directed = !source.remote.addresses.is_empty();
        let client_addr = self.agent.take_given("client_addr");
        let http = self.api("http", Some(HTTP_PORT), client_addr.as_ref(), is_directed)?;
        let https = self.api("https", None, client_addr.as_ref(), is_directed)?;
        self.warn_of_dns_clients(client_addr.as_ref());

        if !is_directed {
            let wants_https = !https.origins.is_empty() && (source.https || http.origins.is_empty());
            let api = if wants_https { &https } else { &http };
            if let (Some(setting), []) = (api.settings.first(), &api.origins[..]) {
                return Err(setting.error("the agent has neither HTTP nor HTTPS; give another agent with --consul"));
            }
            if api.origins != [Origin::loopback(HTTP_PORT)] {
                source.remote.addresses.clone_from(&api.origins);
            }
        }

        let uses_tls = |origin: &Origin| origin.scheme() == Scheme::Https || source.https;
        let addresses = &source.remote.addresses;
        let is_agent = |api: &Api| !addresses.is_empty() && addresses.iter().all(|origin| api.is_at(origin));
        if is_agent(&https) && addresses.iter().any(uses_tls) {
            let hosts: Vec<_> = addresses.iter().map(|origin| origin.host().trim_matches(['[', ']'])).collect();
            return self.certificates(&mut source.remote.tls, &hosts);
        }
        if is_directed && !is_agent(&http) {
            let reason = "the Consul source has an address of its own, so it needs its own TLS settings too";
            self.warnings
                .extend(http.settings.iter().chain(&https.settings).map(|setting| setting.not_applied(reason)));
        }
        Ok(())
    }

    fn api(
        &mut self,
        scheme: &str,
        usual_port: Option<u16>,
        client_addr: Option<&Setting>,
        is_directed: bool,
    ) -> anyhow::Result<Api> {
        let port_setting = self.agent.take_given(&format!("ports.{scheme}"));
        let own_addresses = self.agent.take_given(&format!("addresses.{scheme}"));
        let port = match &port_setting {
            Some(setting) => u16::try_from(setting.read::<i32>()?).ok().filter(|port| *port != 0),
            None => usual_port,
        };
        let mut api = Api::default();
        if let Some(port) = port {
            api.port = port;
            api.origins = match own_addresses.as_ref().or(client_addr) {
                Some(setting) => self.origins(setting, scheme, port, is_directed)?,
                None => Vec::from_iter(origin("127.0.0.1", scheme, port)),
            };
        }
        api.settings.extend(port_setting.into_iter().chain(own_addresses));
        Ok(api)
    }

    /// A host that has no address yet is an error, so that keyway is restarted, unless the source goes elsewhere.
    fn origins(
        &mut self,
        setting: &Setting,
        scheme: &str,
        port: u16,
        is_directed: bool,
    ) -> anyhow::Result<Vec<Origin>> {
        let listed = match template::expand(&setting.read::<String>()?) {
            Ok(listed) => listed,
            Err(_) if is_directed => "127.0.0.1".to_owned(),
            Err(unusable @ Unusable::NoAddress) => return Err(setting.error(unusable)),
            Err(unusable) => {
                let warning = setting.not_applied(&format!("{unusable} with --consul; until then it tries 127.0.0.1"));
                self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
                "127.0.0.1".to_owned()
            }
        };
        let invalid = |word: &str| setting.error(format!("{word:?} is neither an IP address nor unix:///path"));
        let origins = listed.split_whitespace().map(|word| origin(word, scheme, port).ok_or_else(|| invalid(word)));
        let mut origins = origins.collect::<anyhow::Result<Vec<_>>>()?;
        origins.sort_by_key(|origin| !is_loopback(origin));
        origins.dedup();
        Ok(origins)
    }

    /// `client_addr` is also where the agent answers DNS, perhaps to other hosts.
    fn warn_of_dns_clients(&mut self, client_addr: Option<&Setting>) {
        let is_wider = |setting: &&Setting| !matches!(setting.node.as_str(), Some("127.0.0.1"));
        if let Some(setting) = client_addr.filter(is_wider).filter(|_| !(self.is_set)("dns.listen")) {
            let reason = "keyway's own DNS stays on 127.0.0.1; give it other addresses with --dns";
            self.warnings.push(setting.remark(reason));
        }
    }

    /// Fills in what the source's own `tls` table and the `CONSUL_*` variables leave open.
    fn certificates(&mut self, tls: &mut Tls, hosts: &[&str]) -> anyhow::Result<()> {
        let [ca_file, ca_path, cert_file, key_file] =
            ["ca_file", "ca_path", "cert_file", "key_file"].map(|key| self.for_https(key));
        let path = |setting: &Option<Setting>| setting.as_ref().map(Setting::read::<PathBuf>).transpose();

        if tls.ca_file.is_some() || tls.ca_path.is_some() || tls.skip_verify {
            let reason = "the Consul source's own TLS settings say whom to trust";
            self.warnings.extend(ca_file.iter().chain(&ca_path).map(|setting| setting.not_applied(reason)));
        } else if ca_file.is_some() || ca_path.is_some() {
            (tls.ca_file, tls.ca_path) = (path(&ca_file)?, path(&ca_path)?);
        } else {
            // An agent that names no CA is known by its own certificate, or the chain in that file.
            tls.ca_file = path(&cert_file)?;
        }

        // An agent's certificate is made for its role, and often lacks the address that it listens on.
        if let (None, Some(file)) = (&tls.server_name, path(&cert_file)?) {
            tls.server_name = Pem::File(file).name_unless_valid_for(hosts);
        }

        if tls.cert_file.is_none() && tls.key_file.is_none() && self.asks_for_client_certificate()? {
            (tls.cert_file, tls.key_file) = (path(&cert_file)?, path(&key_file)?);
        }

        if cert_file.is_none() {
            let automatic = self.agent.take("auto_encrypt").or_else(|| self.agent.take("auto_config"));
            let reason = "the agent gets its certificate from the service mesh's CA, and keeps it in memory; \
                          give keyway that CA with CONSUL_CACERT, and any client certificate that the agent asks for";
            self.warnings.extend(automatic.map(|setting| setting.not_applied(reason)));
        }
        Ok(())
    }

    /// A key of the `tls` table, or its top-level form from before Consul 1.12.
    fn for_https(&mut self, key: &str) -> Option<Setting> {
        ["tls.https.", "tls.defaults.", ""]
            .into_iter()
            .find_map(|table| self.agent.take_given(&format!("{table}{key}")))
    }

    fn asks_for_client_certificate(&mut self) -> anyhow::Result<bool> {
        let mut flag = |key| self.agent.take_given(key).map(|setting| setting.read::<bool>()).transpose();
        let by_older_key = flag("verify_incoming_https")?.filter(|is_on| *is_on);
        let for_https = flag("tls.https.verify_incoming")?.or(by_older_key);
        Ok(for_https.or(flag("tls.defaults.verify_incoming")?).or(flag("verify_incoming")?).unwrap_or(false))
    }
}

impl Api {
    fn is_at(&self, given: &Origin) -> bool {
        let is_same_host = |own: &Origin| own.host() == given.host() || (is_loopback(own) && is_loopback(given));
        self.origins.contains(given) || (given.port() == self.port && self.origins.iter().any(is_same_host))
    }
}

/// An agent that listens on every address is reached on loopback.
fn origin(address: &str, scheme: &str, port: u16) -> Option<Origin> {
    if address.starts_with("unix://") {
        return address.parse().ok();
    }
    let ip = match address.trim_matches(['[', ']']).parse().ok()? {
        IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    format!("{scheme}://{}", SocketAddr::new(ip, port)).parse().ok()
}

fn is_loopback(origin: &Origin) -> bool {
    origin.ip().map_or(origin.host() == "localhost", |ip| ip.is_loopback())
}
