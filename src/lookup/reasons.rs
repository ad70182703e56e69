//! A verdict in words.

use super::{Endpoint, Health, Verdict};
use crate::catalog::{Address, Check, DRAIN_CHECK, Instance, PROBE_CHECK, Status};
use crate::key::is_host_name;

/// `line` is the worst state that is served.
pub fn reason(endpoint: &Endpoint, verdict: &Verdict, line: Health) -> String {
    let instance = &endpoint.instance;
    let not_passing = || checks(instance, |status| status != Status::Passing);
    let mut reason = match verdict {
        Verdict::Served if endpoint.status != Status::Passing => {
            format!("{}, which the health setting allows", not_passing())
        }
        Verdict::Served if instance.unchecked => "unchecked: it has checks that its source cannot run".to_owned(),
        Verdict::Served if instance.all_checks().next().is_none() => "it has no checks".to_owned(),
        Verdict::Served => "its checks pass".to_owned(),
        Verdict::InGrace => "only its node's agent is failing, and grace has not run out".to_owned(),
        Verdict::FailedOpen => format!("{}, but nothing is healthy and fail_open is set", not_passing()),
        Verdict::LastResort => format!("{}, but nothing better is left", doubt(endpoint)),
        Verdict::Unreachable | Verdict::HeldDown => doubt(endpoint),
        Verdict::Drained => {
            instance.check(DRAIN_CHECK).map(|check| format!("{} ({DRAIN_CHECK})", check.output)).unwrap_or_default()
        }
        Verdict::InOtherZone => {
            "prefer = \"zone\" found enough in the client's zone, so it is in SRV answers only".to_owned()
        }
        Verdict::LacksTag(tag) => format!("it lacks the tag {tag:?}"),
        Verdict::LacksPort(name) => format!("it has no port named {name:?}"),
        Verdict::Yielded => {
            "it yields: its source has been stale for 5 minutes, and as many live instances pass".to_owned()
        }
        Verdict::NeedsTag => format!("this port is served only by its tag: {}", instance.tags.join(", ")),
        Verdict::Unhealthy => checks(instance, |status| !line.admits(status)),
        Verdict::OnOtherNode => "prefer = \"node\" found a healthy instance on this host".to_owned(),
    };
    if let Some(fault) = address_fault(endpoint).filter(|_| verdict.is_served()) {
        reason += &format!("; {fault}, so DNS leaves it out");
    }
    reason
}

/// Why keyway itself doubts an instance that its registry calls healthy.
fn doubt(endpoint: &Endpoint) -> String {
    match endpoint.instance.check(PROBE_CHECK) {
        Some(check) if check.output.is_empty() => format!("it fails probes ({PROBE_CHECK})"),
        Some(check) => format!("it fails probes ({PROBE_CHECK}): {}", check.output),
        None => "it is held down: it has not passed for the whole of hold_down since its last failure".to_owned(),
    }
}

/// Why no DNS record can hold its address.
pub fn address_fault(endpoint: &Endpoint) -> Option<String> {
    match endpoint.address() {
        None => Some("it has no address".to_owned()),
        Some(Address::Host(host)) if !is_host_name(host.strip_suffix('.').unwrap_or(&host)) => {
            Some(format!("its address {host:?} is neither an IP address nor a host name"))
        }
        Some(_) => None,
    }
}

fn checks(instance: &Instance, is_at_fault: impl Fn(Status) -> bool) -> String {
    let of_node = instance.node.checks.iter().map(|check| ("node check", check));
    let all = of_node.chain(instance.checks.iter().map(|check| ("check", check)));
    let faults = all.filter(|(_, check)| is_at_fault(check.status));
    faults.map(|(kind, check)| describe(kind, check)).collect::<Vec<_>>().join("; ")
}

fn describe(kind: &str, check: &Check) -> String {
    let id = &check.id;
    let state = if check.is_maintenance() {
        format!("in maintenance ({id})")
    } else if check.name.is_empty() || *check.name == *id {
        format!("{kind} {id} is {}", check.status.as_str())
    } else {
        format!("{kind} {id} ({}) is {}", check.name, check.status.as_str())
    };
    match check.output.lines().map(str::trim).find(|line| !line.is_empty()) {
        Some(output) => format!("{state}: {output}"),
        None => state,
    }
}
