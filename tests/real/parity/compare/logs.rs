//! `--names` reads the query logs that the real programs write.

use std::process::Command;

use super::planted::groups;
use super::{compare, mirror, report};
use crate::support::*;

const ASKED: [(&str, RecordType); 3] =
    [("web.service.consul", A), ("_web._tcp.consul", SRV), ("1.0.0.10.in-addr.arpa", PTR)];

/// Asks the questions, and gives the log once it has them all.
fn log_of(dns: Dns, log: impl Fn() -> String) -> String {
    for (name, kind) in ASKED {
        eventually("an answer", || dns.try_ask(name, kind).is_ok());
    }
    eventually_some("every query in the log", || {
        Some(log()).filter(|log| ASKED.iter().all(|(name, _)| log.contains(name)))
    })
}

fn log_of_program(command: &mut Command, port: u16) -> String {
    let process = Process::spawn(command);
    log_of(Dns::new(ports::loopback(port)), || process.stdout() + &process.stderr())
}

#[test]
fn each_programs_log_gives_its_queries() {
    let consul = Consul::builder().hcl(r#"dns_config { service_ttl { "*" = "5s" } }"#).start();
    consul.register(&Instance::new("web", "10.0.0.1", 80));
    let keyway = mirror(&consul, "domain = 'consul'");

    let mut logs = Vec::new();
    for format in ["text", "json"] {
        let logging = mirror(&consul, &format!("log = {{ queries = true, format = '{format}' }}"));
        logs.push(log_of(logging.dns(), || logging.log()));
        let mut monitor = program("consul");
        monitor.args(["monitor", "-log-level=debug", &format!("-log-json={}", format == "json")]);
        let mut monitor = Process::spawn(monitor.env("CONSUL_HTTP_ADDR", consul.url()));
        monitor.wait_until("Consul's log", |monitor| {
            consul.api.is_ok("/v1/status/leader") && !monitor.stdout().is_empty()
        });
        logs.push(log_of(consul.dns(), || monitor.stdout()));
    }
    let (port, upstream) = (free_port(), consul.dns().server.port());
    let flags = format!(
        "--keep-in-foreground --conf-file=/dev/null --pid-file= --no-resolv --no-hosts --bind-interfaces \
         --listen-address=127.0.0.1 --port={port} --server=127.0.0.1#{upstream} --log-queries --log-facility=-"
    );
    logs.push(log_of_program(program("dnsmasq").args(flags.split(' ')), port));
    let port = free_port();
    keyway.write(
        "unbound.conf",
        format!(
            "server:\n interface: 127.0.0.1@{port}\n username: \"\"\n chroot: \"\"\n pidfile: \"\"\n use-syslog: no\n \
             log-queries: yes\n module-config: iterator\n local-zone: . static\n"
        ),
    );
    logs.push(log_of_program(program("unbound").arg("-dc").arg(keyway.path("unbound.conf")), port));
    let port = free_port();
    keyway.write("Corefile", format!(".:{port} {{\n bind 127.0.0.1\n log\n forward . 127.0.0.1:{upstream}\n}}\n"));
    logs.push(log_of_program(program("coredns").arg("-conf").arg(keyway.path("Corefile")), port));

    for log in logs {
        keyway.write("log", &log);
        let found = report(&compare(&consul, &keyway, "--json --names log"), 7);
        assert_eq!(groups(&found), ["ttl: _web._tcp.consul SRV, web.service.consul A"], "{log}");
        assert_eq!(found["Compared"], 3, "{log}");
    }

    let saved = "\u{feff}name,type\r\nweb.service.consul,A\r\n\r\nweb.service.consul,SVR\r\n10.0.0.1";
    keyway.write("names.csv", Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes)));
    let output = compare(&consul, &keyway, "--json --names names.csv");
    assert!(output.stderr.contains("names.csv, line 4: no name or query in \"web.service.consul,SVR\""), "{output:?}");
    let found = report(&output, 7);
    assert_eq!((&found["Compared"], &found["UnreadLines"]), (&json!(2), &json!([1, 4])));
}
