//! Turns the upstreams that the settings give for one zone into server addresses.

use std::net::SocketAddr;

use anyhow::{Result, ensure};

use super::own::is_own;
use super::resolv_conf::ResolvConf;
use super::settings::Upstream;

pub(super) struct Servers(Vec<Listed>);

enum Listed {
    Address(SocketAddr),
    File(ResolvConf),
}

impl Servers {
    /// `own` holds our DNS listeners.
    pub fn open(upstreams: &[Upstream], own: &[SocketAddr]) -> Result<Self> {
        let open = |upstream: &Upstream| match upstream {
            Upstream::Address(address) => {
                ensure!(
                    !is_own(*address, own),
                    "upstream {address} is this server's own DNS address: forward to another resolver"
                );
                Ok(Listed::Address(*address))
            }
            Upstream::ResolvConf(path) => ResolvConf::open(path, own).map(Listed::File),
        };
        upstreams.iter().map(open).collect::<Result<_>>().map(Self)
    }

    pub fn can_change(&self) -> bool {
        self.0.iter().any(|listed| matches!(listed, Listed::File(_)))
    }

    /// The distinct servers in the order given. It may read files.
    pub fn current(&self) -> Vec<SocketAddr> {
        let all = self.0.iter().flat_map(|listed| match listed {
            Listed::Address(address) => vec![*address],
            Listed::File(file) => file.servers(),
        });
        let mut distinct = Vec::new();
        for address in all {
            if !distinct.contains(&address) {
                distinct.push(address);
            }
        }
        distinct
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_file(content: &[u8], own: &str) -> Result<Vec<String>> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, content)?;
        let found = Servers::open(&[Upstream::ResolvConf(file.path().into())], &[own.parse()?])?.current();
        Ok(found.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn reads_a_file_as_people_save_it() {
        let content = b"\xef\xbb\xbfnameserver 192.0.2.1\r\n# caf\xe9\r\n;nameserver 192.0.2.9\r\n\
            search example\r\n  nameserver\t192.0.2.2# office\r\nnameserver oops\r\nnameserver\r\n\
            nameserver 127.0.0.1\r\nnameserver 192.0.2.1\r\nnameserver fe80::1%7";
        assert_eq!(from_file(content, "127.0.0.1:53").unwrap(), ["192.0.2.1:53", "192.0.2.2:53", "[fe80::1%7]:53"]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_scope_may_name_an_interface() {
        let found = from_file(b"nameserver fe80::1%lo", "127.0.0.1:53");
        assert_eq!(found.unwrap(), ["[fe80::1%1]:53"]);
    }

    #[test]
    fn a_file_that_lists_only_us_gives_no_server() {
        assert!(from_file(b"nameserver 127.0.0.53\n", "0.0.0.0:53").unwrap().is_empty());
    }

    #[test]
    fn a_port_keeps_its_place_in_the_order() {
        let found = from_file(b"nameserver 192.0.2.1:54;first\nnameserver 192.0.2.2\nnameserver [::1]:55", "[::1]:53");
        assert_eq!(found.unwrap(), ["192.0.2.1:54", "192.0.2.2:53", "[::1]:55"]);
    }

    #[test]
    fn knows_its_own_listeners() {
        for (server, listener, expected) in [
            ("127.0.0.1:53", "127.0.0.1:53", true),
            ("0.0.0.0:53", "127.0.0.1:53", true),
            ("[::ffff:127.0.0.1]:53", "127.0.0.1:53", true),
            ("[::1]:53", "[::]:53", true),
            ("127.0.0.53:53", "127.0.0.1:53", false),
            ("127.0.0.1:54", "0.0.0.0:53", false),
            ("[::1]:53", "0.0.0.0:53", false),
            ("203.0.113.77:53", "0.0.0.0:53", false),
        ] {
            let found = Servers::open(&[server.parse().unwrap()], &[listener.parse().unwrap()]);
            assert_eq!(found.is_err(), expected, "{server} on {listener}");
        }
    }
}
