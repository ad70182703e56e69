//! keyway's HTTP face beside a real Consul, and under Consul's own client, Prometheus, curl and jq.

mod consul_cli;
mod differential;
mod read_through;
mod readers;
mod recipes;
mod templates;

use std::process::Command;

use reqwest::Method;

use crate::support::*;

fn mirroring(consul: &Consul) -> Keyway {
    Keyway::builder().args(["--consul", &consul.url()]).start()
}

/// `consul <arguments>`, with keyway for its agent.
fn consul_cli(keyway: &Keyway, arguments: &[&str]) -> Command {
    let mut command = program("consul");
    command.args(arguments).env("CONSUL_HTTP_ADDR", keyway.url());
    command
}

fn put(consul: &Consul, key: &str, value: impl Into<Vec<u8>>) {
    let path = format!("/v1/kv/{}", key.replace('%', "%25"));
    Response::fetch(consul.api.request(Method::PUT, &path).body(value.into())).unwrap().ok();
}

fn web(host: u8) -> Instance {
    Instance::new("web", &format!("10.0.0.{host}"), 80)
}
