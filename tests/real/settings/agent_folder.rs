//! `--consul-config`, beside a real agent that was started from the same folder.

use std::fs;
use std::net::SocketAddr;

use super::*;
use crate::support::keyway::Builder;
use crate::support::namespace::cover_file;

/// A development server with its usual ports, and a keyway that is given nothing but its folder.
struct Agent {
    _process: Process,
    folder: tempfile::TempDir,
}

impl Agent {
    #[track_caller]
    fn start(hcl: &str) -> Self {
        let folder = tempfile::TempDir::new().unwrap();
        let common = r#"disable_update_check = true  bind_addr = "127.0.0.1"  addresses { dns = "127.0.0.1" }
                        service { name = "web" address = "10.9.9.9" port = 80 }"#;
        fs::write(folder.path().join("common.hcl"), common).unwrap();
        fs::write(folder.path().join("own.hcl"), hcl).unwrap();
        let mut process = Process::spawn(program("consul").args(["agent", "-dev", "-config-dir"]).arg(folder.path()));
        process.wait_until("Consul to start", |process| process.stdout().contains("Consul agent running"));
        Self { _process: process, folder }
    }

    fn keyway(&self) -> Builder {
        Keyway::builder().settings("[[source]]\ntype = 'consul'").arg("--consul-config").arg(self.folder.path())
    }

    fn dns(&self) -> Dns {
        Dns::new("127.0.0.1:8600".parse().unwrap())
    }

    #[track_caller]
    fn assert_keyway_follows(&self) {
        let keyway = self.keyway().start();
        eventually_eq("web from Consul", || self.dns().addresses("web.service.consul"), ["10.9.9.9"]);
        eventually_eq("web from keyway", || keyway.addresses("web.service.consul"), ["10.9.9.9"]);
    }
}

fn upstreams(keyway: &Builder) -> Vec<String> {
    let settings: toml::Table = keyway.run("check").success().parse().unwrap();
    settings["forward"]["upstreams"].clone().try_into().unwrap()
}

#[test]
fn the_agent_is_reached_where_its_folder_says() {
    in_namespace(|| {
        add_interface("eth0", &["10.0.0.5/24"]);
        let sockets = tempfile::TempDir::new().unwrap();
        for hcl in [
            r#"client_addr = "{{ GetInterfaceIP \"eth0\" }}"  ports { http = 18500 }"#.to_owned(),
            format!(r#"client_addr = "10.0.0.5"  addresses {{ http = "unix://{}/http" }}"#, sockets.path().display()),
        ] {
            Agent::start(&hcl).assert_keyway_follows();
        }
    });
}

#[test]
fn an_agent_with_only_https_is_reached_with_its_own_certificates() {
    in_namespace(|| {
        add_interface("eth0", &["10.0.0.5/24"]);
        let ca = Ca::generate();
        let own = ca.issue("agent", &["client.dc1.consul"]);
        let https = format!(
            r#"client_addr = "10.0.0.5"  ports {{ http = -1 https = 8501 }}  cert_file = {:?}  key_file = {:?}"#,
            own.cert, own.key
        );
        Agent::start(&format!("{https} verify_incoming_https = true  ca_file = {:?}", ca.cert)).assert_keyway_follows();
        Agent::start(&https).assert_keyway_follows();
    });
}

#[test]
fn templates_give_the_addresses_that_they_give_the_agent() {
    const TEMPLATES: [&str; 23] = [
        r#"GetPrivateIP"#,
        r#"GetPrivateIPs"#,
        r#"GetPublicIP"#,
        r#"GetPublicIPs"#,
        r#"GetInterfaceIP "eth""#,
        r#"GetInterfaceIP `^docker\d$`"#,
        r#"GetInterfaceIPs "eth1""#,
        r#"GetAllInterfaces | join "address" " ""#,
        r#"GetDefaultInterfaces | attr "address""#,
        r#"GetPrivateInterfaces | join "address" " ""#,
        r#"GetPublicInterfaces | join "address" " ""#,
        r#"GetPrivateInterfaces | include "network" "10.0.0.0/8" | attr "address""#,
        r#"GetAllInterfaces | include "network" "10.1.0.0/24|172.16.0.0/12" | join "address" " ""#,
        r#"GetAllInterfaces | include "name" "^eth" | include "flags" "forwardable|up" | join "address" " ""#,
        r#"GetAllInterfaces | exclude "flags" "loopback" | exclude "type" "IPv6" | join "address" " ""#,
        r#"GetAllInterfaces | include "flag" "global unicast" | join "address" " ""#,
        r#"GetAllInterfaces | include "flag" "link-local unicast" | join "address" " ""#,
        r#"GetAllInterfaces | include "flag" "up|broadcast" | join "address" " ""#,
        r#"GetAllInterfaces | include "RFC" "1918" | sort "-name,address" | join "address" " ""#,
        r#"GetAllInterfaces | include "rfc" "6598" | join "address" " ""#,
        r#"GetAllInterfaces | include "rfc" "4193" | join "address" " ""#,
        r#"GetAllInterfaces | include "address" "^192\\.168" | attr "address""#,
        r#"GetPrivateInterfaces | include "type" "ipv4" | sort "size" | offset 1 | limit 2 | join "address" " ""#,
    ];
    in_namespace(|| {
        add_interface("docker0", &["172.17.0.1/17"]);
        add_interface("eth0", &["10.1.0.5/16", "100.64.0.5/10", "169.254.7.7/18", "2001:470::5/48"]);
        add_interface("eth1", &["192.168.1.5/24", "11.0.0.5/25", "192.0.2.5/26", "fd00::5/64", "2600::5/56"]);
        add_interface("eth2", &["10.2.0.5/27"]);
        ip("link set eth2 down");
        ip("route add default via 192.168.1.1 dev eth1");
        let mut wrong = Vec::new();
        for template in TEMPLATES {
            let agent = Agent::start(&format!("recursors = [{:?}]", format!("{{{{ {template} }}}}")));
            let own = Http::new("http://127.0.0.1:8500").json("/v1/agent/self")["DebugConfig"]["DNSRecursors"].take();
            let with_port = |ip: &Value| SocketAddr::new(ip.as_str().unwrap().parse().unwrap(), 53).to_string();
            let expected: Vec<_> = own.as_array().unwrap().iter().map(with_port).collect();
            let actual = upstreams(&agent.keyway());
            if actual != expected {
                wrong.push(format!("{template}: {actual:?}, and not {expected:?}"));
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    });
}

#[test]
fn a_recursor_may_be_a_host_name() {
    in_namespace(|| {
        cover_file("/etc/hosts", "127.0.0.1 localhost\n::1 resolver.test\n127.0.0.7 resolver.test\n");
        cover_file("/etc/resolv.conf", "nameserver 127.0.0.1\n");
        let catalog = json!({"service": {"name": "db", "address": "10.8.8.8", "port": 1}});
        let _resolver = Keyway::builder().dns("127.0.0.7:5353").args(["--domain", "corp"]).catalog(catalog).start();
        let agent = Agent::start(r#"recursors = ["resolver.test:5353"]"#);
        assert_eq!(agent.dns().addresses("db.service.corp"), ["10.8.8.8"]);
        assert_eq!(agent.keyway().start().addresses("db.service.corp"), ["10.8.8.8"]);

        let importing = |hcl: &str| Keyway::builder().file("a.hcl", hcl).args(["--consul-config", "a.hcl"]);
        let partly = importing(r#"recursors = ["absent.test", "resolver.test"]"#);
        assert_eq!(upstreams(&partly), ["127.0.0.7:53"]);
        assert!(partly.run("check").stderr.contains("not applied: \"absent.test\" does not resolve"));
        assert!(importing(r#"recursors = ["absent.test"]"#).run("check").failure().contains("does not resolve"));
    });
}

#[test]
fn a_token_that_the_agent_has_saved_is_reported() {
    in_namespace(|| {
        let data = tempfile::TempDir::new().unwrap();
        let agent = Agent::start(&format!(
            r#"data_dir = {:?}  primary_datacenter = "dc1"
               acl {{ enabled = true  enable_token_persistence = true  tokens {{ master = "root" default = "root" }} }}"#,
            data.path()
        ));
        let warnings = |keyway: Builder| keyway.run("check").stderr;
        assert!(!warnings(agent.keyway()).contains("set-agent-token"));
        eventually("the agent to take a token", || {
            run(program("consul").args(["acl", "set-agent-token", "-token", "root", "default", "hunter2"])).code
                == Some(0)
        });
        let shown = warnings(agent.keyway());
        assert!(shown.contains("acl-tokens.json holds a token") && !shown.contains("hunter2"), "{shown}");
        assert!(!warnings(agent.keyway().env("CONSUL_HTTP_TOKEN", "own")).contains("acl-tokens.json"));
    });
}
