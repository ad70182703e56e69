//! Consul as a peer: a client agent that answers from its cache, as on a production host.
//! The development server would be an unfair one, since it indents its JSON.

use super::{Place, Registry, Server};
use crate::fleet;
use crate::machine::Core;
use crate::support::{free_port, program};

pub fn start(registry: &Registry) -> Server {
    let place = Place::new();
    let server = &registry.consul.api.json("/v1/agent/self")["Member"]["Port"];
    let (dns, http, lan) = (place.dns.port(), place.http.port(), free_port());
    let mut command = program("consul");
    command
        .args(["agent", "-bind", "127.0.0.1", "-client", "127.0.0.1", "-node", "agent", "-data-dir", "data"])
        .args(["-log-level", "warn", "-retry-join", &format!("127.0.0.1:{server}")])
        .args(["-hcl", "disable_update_check=true dns_config{use_cache=true}"])
        .args(["-hcl", &format!("ports{{dns={dns} http={http} serf_lan={lan} grpc=-1}}")]);
    place.spawn(Core::Server, &mut command).once_it_resolves(&fleet::domain_name(0))
}
