//! Every form of name, what it means in the model, and how to ask a keyway for it.

use axum::body::to_bytes;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;
use hickory_proto::rr::rdata::opt::{EdnsCode, EdnsOption};
use serde::Deserialize;

use super::keyway::Keyway;
use super::world::Registry::{self, Cluster, East, Fetched, FileA, FileB, Mirrored, West};
use super::world::{Registered, SERVICES, SLOTS, Set, Version, bit};
use crate::dns::Face;
use crate::dns::fixture::question;

pub struct Question {
    pub name: Option<(&'static str, RecordType)>,
    pub path: Option<&'static str>,
    /// The registries that hold its instances, and those that it fails over to.
    pub registries: &'static [Registry],
    pub failover: &'static [Registry],
    /// Whether the answer names the instances. If not, it only says that there are some.
    pub names_instances: bool,
    wants: fn(service: &str, slot: usize, instance: Registered) -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// `is_stale` is `None` where the reply has no way to say.
    Given {
        instances: Set,
        is_empty: bool,
        is_stale: Option<bool>,
    },
    CannotTell,
}

const LOCAL: &[Registry] = &[East, FileA, FileB, Cluster];

const fn of_instances(
    name: &'static str,
    path: &'static str,
    registries: &'static [Registry],
    wants: fn(&str, usize, Registered) -> bool,
) -> Question {
    Question {
        name: Some((name, RecordType::A)),
        path: Some(path),
        registries,
        failover: &[],
        names_instances: true,
        wants,
    }
}

const fn of_existence(
    name: &'static str,
    kind: RecordType,
    registries: &'static [Registry],
    wants: fn(&str, usize, Registered) -> bool,
) -> Question {
    Question { name: Some((name, kind)), path: None, registries, failover: &[], names_instances: false, wants }
}

fn web(service: &str, _: usize, instance: Registered) -> bool {
    service == "web" && instance.is_passing
}

fn db(service: &str, _: usize, instance: Registered) -> bool {
    service == "db" && instance.is_passing
}

fn primary(service: &str, slot: usize, instance: Registered) -> bool {
    db(service, slot, instance) && instance.is_primary
}

fn first_web(service: &str, slot: usize, _: Registered) -> bool {
    service == "web" && slot == 0
}

pub const QUESTIONS: [Question; 19] = [
    of_instances("web.service.consul", "/_consul/service/web", LOCAL, web),
    Question {
        name: Some(("_web._tcp.service.consul", RecordType::SRV)),
        ..of_instances("", "/name/web.service.consul", LOCAL, web)
    },
    of_instances("primary.db.service.consul", "/_consul/service/db/primary", LOCAL, primary),
    of_instances(
        "v1.primary.db.service.consul",
        "/_consul/service/db?tag=v1&tag=primary",
        LOCAL,
        |service, slot, instance| primary(service, slot, instance) && instance.is_v1,
    ),
    of_instances("web.service.dc1.consul", "/_consul/dc1/service/web", LOCAL, web),
    of_instances("primary.db.service.dc2.consul", "/_consul/dc2/service/db/primary", &[West], primary),
    of_instances("web.service.dc3.consul", "/_consul/dc3/service/web", &[Mirrored], web),
    of_instances("web.service.dc4.consul", "/_consul/dc4/service/web", &[Fetched], web),
    of_instances("db.service.all.consul", "/_consul/all/service/db", &Registry::ALL, db),
    of_instances("nearest.query.dc2.consul", "/_consul/dc2/query/nearest", &[West], db),
    Question {
        failover: &[West],
        ..of_instances("api.service.consul", "/_consul/service/api", LOCAL, |service, _, one| {
            service == "api" && one.is_passing
        })
    },
    Question {
        path: Some("/_consul/node/east"),
        ..of_existence("east.node.consul", RecordType::A, &[East], first_web)
    },
    Question {
        path: Some("/_consul/dc2/node/west"),
        ..of_existence("west.node.dc2.consul", RecordType::A, &[West], first_web)
    },
    of_existence("0.0.4.10.in-addr.arpa", RecordType::PTR, &[FileA], first_web),
    of_existence("db.default.svc.cluster.local", RecordType::A, &[Cluster], |service, _, _| service == "db"),
    of_existence("web.example.com", RecordType::A, LOCAL, web),
    Question { name: None, ..of_instances("", "/v1/health/service/web?passing", LOCAL, web) },
    Question {
        name: None,
        path: Some("/v1/kv/_consul/service/db/primary/?keys"),
        ..of_existence("", RecordType::A, LOCAL, primary)
    },
    Question {
        name: None,
        path: Some("/v1/catalog/services"),
        ..of_existence("", RecordType::A, LOCAL, |_, _, _| true)
    },
];

impl Question {
    /// What one version of a registry has for it.
    pub fn select(&self, registry: Registry, version: &Version) -> Set {
        let slots = (0..SERVICES.len()).flat_map(|service| (0..SLOTS).map(move |slot| (service, slot)));
        let is_wanted = |&(service, slot): &(usize, usize)| {
            version[service][slot].is_some_and(|instance: Registered| (self.wants)(SERVICES[service], slot, instance))
        };
        slots.filter(is_wanted).map(|(service, slot)| bit(registry.address(service, slot))).sum()
    }

    pub fn label(&self) -> &'static str {
        self.name.map(|(name, _)| name).or(self.path).unwrap_or_default()
    }

    /// Also gives whether the answer had to be fetched.
    pub async fn over_dns(&self, keyway: &Keyway) -> Option<(Answer, bool)> {
        const STALE: [u8; 2] = [0, 3];
        let (name, kind) = self.name?;
        let face = if name.ends_with("example.com") { Face::External } else { Face::Internal };
        let (bytes, was_fetched) = keyway.dns.reply_after_waiting(&question(name, kind, Some(4096)), face).await;
        let reply = Message::from_vec(&bytes).unwrap();
        let error = reply.edns.as_ref().and_then(|edns| edns.option(EdnsCode::from(15)));
        let is_stale = Some(matches!(error, Some(EdnsOption::Unknown(_, data)) if data.starts_with(&STALE)));
        let addresses =
            reply.all_sections().filter_map(|record| record.data.ip_addr()).filter(|_| self.names_instances);
        let instances = addresses.map(|ip| address_bit(&ip.to_string())).sum();
        let answer = match reply.metadata.response_code {
            ResponseCode::NoError | ResponseCode::NXDomain => {
                Answer::Given { instances, is_empty: reply.answers.is_empty(), is_stale }
            }
            // With no upstream, this is what a name gets that would be forwarded.
            ResponseCode::Refused => Answer::Given { instances, is_empty: true, is_stale: None },
            _ => Answer::CannotTell,
        };
        Some((answer, was_fetched))
    }

    pub async fn over_http(&self, keyway: &Keyway) -> Option<Answer> {
        let path = self.path?;
        let (head, body) = keyway.http.get(path).await.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        let lost_leader = head.headers.get("x-consul-knownleader").map(|known| known == "false");
        let given = |entries: Vec<HealthEntry>, is_stale| {
            let instances = entries.iter().map(|entry| address_bit(&entry.service.address)).sum();
            Answer::Given { instances, is_empty: entries.is_empty(), is_stale }
        };
        Some(match head.status.as_u16() {
            503 => Answer::CannotTell,
            404 => Answer::Given { instances: 0, is_empty: true, is_stale: lost_leader },
            200 if path.starts_with("/v1/health") => given(serde_json::from_slice(&body).unwrap(), lost_leader),
            200 if path.starts_with("/v1/") => {
                Answer::Given { instances: 0, is_empty: body.trim_ascii() == b"{}", is_stale: lost_leader }
            }
            200 => match serde_json::from_slice(&body).unwrap() {
                KeyView { stale, instances: Some(entries) } => given(entries, Some(stale)),
                KeyView { stale, instances: None } => {
                    Answer::Given { instances: 0, is_empty: false, is_stale: Some(stale) }
                }
            },
            // While the local datacenter is not mirrored, it cannot be listed.
            501 if path == "/v1/catalog/services" => Answer::CannotTell,
            other => panic!("{path} gave {other}: {}", String::from_utf8_lossy(&body)),
        })
    }
}

fn address_bit(address: &str) -> Set {
    bit(address.parse().unwrap())
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct KeyView {
    stale: bool,
    instances: Option<Vec<HealthEntry>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HealthEntry {
    service: ServiceView,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ServiceView {
    address: String,
}
