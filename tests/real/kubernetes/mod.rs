//! The Kubernetes source against a real API server. One is slow to start, so the checks share two.

mod access;
mod certificates;
mod cluster_local;
mod endpoints;
mod isolation;
mod knative;
mod outage;
mod proxy;
mod relay;
mod server;
mod shipped;
mod throttling;

use server::{ADMIN, Cluster};

use crate::support::*;

#[test]
fn names_follow_the_cluster() {
    in_namespace(|| {
        let cluster = Cluster::start();
        // A proxy in the environment must not be used.
        let keyway = cluster
            .keyway(ADMIN)
            .settings("cluster_pods = 'insecure'")
            .env("HTTPS_PROXY", format!("http://{}", free_addr()))
            .start();
        cluster_local::answers_equal_coredns(&cluster, &keyway);
        cluster_local::pod_names_need_their_setting(&cluster);
        cluster_local::a_ttl_of_zero_is_kept(&cluster, &keyway);
        endpoints::a_name_above_a_live_port_exists(&cluster, &keyway);
        endpoints::readiness_and_ports_decide_what_is_served(&cluster, &keyway);
        endpoints::one_address_may_have_two_numbers_for_a_port(&cluster, &keyway);
        endpoints::a_bad_port_or_address_harms_nothing_else(&cluster, &keyway);
        knative::routes_are_picked_up_when_they_appear(&cluster, &keyway);
        access::refusals_are_named_and_namespaces_need_fewer_rights(&cluster);
        access::certificates_and_plugins_log_in(&cluster);
        certificates::every_form_of_certificate_logs_in(&cluster);
        isolation::an_unreadable_object_sets_its_service_aside(&cluster);
        shipped::the_manifests_run_with_their_own_rights(&cluster);
    });
}

#[test]
fn answers_outlast_relists_and_outages() {
    in_namespace(|| {
        let mut cluster = Cluster::start();
        throttling::a_throttled_watch_resumes(&cluster);
        throttling::a_slow_plugin_is_no_outage(&cluster);
        outage::a_relist_shows_no_gap(&cluster);
        outage::a_frozen_or_restarted_server_leaves_stale_answers(&mut cluster);
    });
}

#[track_caller]
fn wait_for_addresses(dns: Dns, name: &str, expected: &[&str]) {
    eventually_eq(&format!("the addresses of {name}"), || dns.addresses(name), expected);
}
