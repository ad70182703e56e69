//! A source whose two addresses are agents in two datacenters.

use super::agent::{Nomad, SECOND_URL, URL, job, listen};
use super::wait_for_ports;
use crate::support::*;

const WEB: &str = "web.service.consul";

#[test]
fn the_local_datacenter_stays_when_another_address_takes_over() {
    in_namespace(|| {
        let nomad = Nomad::start("");
        let mut client = nomad.add_client();
        let _listeners = [2001, 2002].map(listen);
        // Only the first client runs tasks, so that the second may be killed.
        nomad.run(&job("web", "web", 2001));
        let settings = format!("[[source]]\ntype = 'nomad'\naddresses = ['{SECOND_URL}', '{URL}']");
        let mut keyway = Keyway::builder().settings(settings).args(["--state-dir", "."]).start();
        wait_for_ports(keyway.dns(), "web.service.east.consul", &[2001]);
        assert!(keyway.ask(WEB, A).is_nxdomain(), "the first address is in `west`, which has no instance");

        client.kill();
        nomad.run(&job("more", "web", 2002));
        wait_for_ports(keyway.dns(), "web.service.east.consul", &[2001, 2002]);
        assert!(keyway.ask(WEB, A).is_nxdomain());

        keyway.stop();
        keyway.restart();
        keyway.wait_for_state("live");
        assert!(keyway.ask(WEB, A).is_nxdomain());
    });
}
