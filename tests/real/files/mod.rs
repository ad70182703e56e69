//! The file source beside a real Consul agent that is given the same folder. Each test has a
//! network namespace of its own, so the ports in the files are fixed.

mod checks;
mod limits;
mod names;

use std::path::Path;

use crate::support::*;

struct Agent {
    api: Http,
    dns: Dns,
    _process: Process,
}

impl Agent {
    fn start(folder: &Path) -> Self {
        let mut command = program("consul");
        command.args(["agent", "-dev", "-log-level", "warn", "-hcl", "disable_update_check=true", "-config-dir"]);
        let mut process = Process::spawn(command.arg(folder));
        let api = Http::new("http://127.0.0.1:8500");
        process.wait_until("Consul's API", |_| api.is_ok("/v1/agent/self"));
        Self { api, dns: Dns::new(ports::loopback(8600)), _process: process }
    }
}

fn ip(arguments: &str) {
    run(program("ip").args(arguments.split(' '))).success();
}
