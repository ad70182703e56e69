//! Asks both keyways for every name from every zone, and holds the answers against the model.

use std::net::IpAddr;

use axum::body::to_bytes;
use hickory_proto::op::Message;
use hickory_proto::rr::rdata::opt::{ClientSubnet, EdnsOption};
use hickory_proto::rr::{RData, RecordType};

use super::events::Simulation;
use super::model::{
    Expected, SLOTS, Seen, Slots, ZONES, address_of, eligible, of_list, of_name, of_split, slot_of, tag_of,
};
use crate::catalog::Status;
use crate::dns::fixture::{Transport, question};
use crate::simulation::keyway::Keyway;
use crate::simulation::past::Past;

const NAMES: [(&str, Option<&str>); 3] = [
    ("web.service.consul", None),
    ("stable.web.service.consul", Some("stable")),
    ("canary.web.service.consul", Some("canary")),
];

/// One name as one client gets it.
struct Given {
    addresses: Slots,
    tree: Slots,
    /// Each SRV record's instance, priority and weight.
    srv: Vec<(usize, u16, u16)>,
}

impl Simulation {
    pub async fn check(&self, seen: &mut Seen) -> Result<(), String> {
        self.plain_readers_lose_no_name_to_a_probe()?;
        for (tier, keyway) in [&self.gateway, &self.follower.keyway].into_iter().enumerate() {
            for zone in (0..ZONES).map(Some).chain([None]) {
                let checked = self.check_client(keyway, zone, seen).await;
                checked.map_err(|violation| format!("tier {tier}, zone {zone:?}: {violation}"))?;
            }
            for slot in 0..SLOTS {
                let name = format!("web-{}-80.web.instance.consul", address_of(slot));
                if slots_in(&ask(keyway, &name, RecordType::A, None))
                    != Slots::from_iter(self.slots[slot].known().map(|_| slot))
                {
                    return Err(format!("tier {tier}: {name} does not follow its registration alone"));
                }
            }
        }
        Ok(())
    }

    /// What the model gives a client in no zone, where it is sure of that.
    pub fn note_model(&self, past: &mut Past) {
        self.gateway.history.catch_up();
        if self.slots.iter().any(|slot| slot.is_held_down().is_none()) {
            return;
        }
        let seen = &mut Seen::new();
        let mut expected = |tag| of_name(&self.slots, tag, None, seen);
        let mut names = Vec::from_iter(NAMES.map(|(name, tag)| (name, vec![expected(tag)])));
        let [[canary, stable], sides] = [(); 2].map(|()| [expected(Some("canary")), expected(Some("stable"))]);
        names.extend([("list.corp", vec![of_list(canary, stable, seen)]), ("split.corp", of_split(sides, seen))]);
        for (name, sides) in names {
            let slots = sides.iter().flat_map(|side| &side.all);
            past.note(&self.gateway, name, Some(slots.copied().map(address_of).collect()));
        }
    }

    async fn check_client(&self, keyway: &Keyway, zone: Option<u8>, seen: &mut Seen) -> Result<(), String> {
        let is_exact = self.slots.iter().all(|slot| slot.is_held_down().is_some());
        let expected = |tag, seen: &mut Seen| of_name(&self.slots, tag, zone, seen);
        let sides = |seen: &mut Seen| [expected(Some("canary"), seen), expected(Some("stable"), seen)];
        let mut names = Vec::from_iter(NAMES.map(|(name, tag)| (name, tag, vec![expected(tag, seen)])));
        let [canary, stable] = sides(seen);
        names.push(("list.corp", None, vec![of_list(canary, stable, seen)]));
        names.push(("split.corp", None, of_split(sides(seen), seen)));

        for (name, tag, sides) in names {
            let (given, eligible) = (Given::ask(keyway, name, zone).await, eligible(&self.slots, tag));
            let is_sound = |slots: &Slots| slots.is_subset(&eligible) && slots.is_empty() == eligible.is_empty();
            let violation = match [&given.addresses, &given.tree, &given.in_srv()].into_iter().all(is_sound) {
                false => Some("it is empty and the truth is not, or it serves what is failing or drained"),
                true => given.differs_from(&sides).filter(|_| is_exact),
            };
            if let Some(violation) = violation {
                let (Given { addresses, tree, srv }, near) =
                    (given, Vec::from_iter(sides.iter().map(|side| &side.near)));
                return Err(format!(
                    "{name}: {violation}; A {addresses:?}, tree {tree:?}, SRV {srv:?}; expected {near:?}"
                ));
            }
        }
        Ok(())
    }

    /// An older follower goes by the statuses of the checks that the feed gives it.
    fn plain_readers_lose_no_name_to_a_probe(&self) -> Result<(), String> {
        let snapshot = self.gateway.directory.catalog.snapshot();
        let fed = snapshot.services().flat_map(|judged| judged.unyielding()).map(|endpoint| &endpoint.instance);
        let passing = Vec::from_iter(fed.filter(|instance| instance.status() == Status::Passing));
        for (name, tag) in NAMES {
            let has_any = passing.iter().any(|instance| tag.is_none_or(|tag| instance.has_tag(tag)));
            if has_any == eligible(&self.slots, tag).is_empty() {
                return Err(format!("for an older follower, {name} has instances: {has_any}"));
            }
        }
        Ok(())
    }
}

impl Given {
    async fn ask(keyway: &Keyway, name: &str, zone: Option<u8>) -> Self {
        let client = zone.map(|zone| format!("&client=10.0.{zone}.200")).unwrap_or_default();
        let body = keyway.http.get(&format!("/name/{name}?format=text{client}")).await.into_body();
        let text = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
        let tree = text.lines().filter_map(|line| line.strip_suffix(":80")?.parse().ok()).map(slot_of).collect();
        let reply = ask(keyway, name, RecordType::SRV, zone);
        let srv = reply.answers.iter().map(|record| {
            let RData::SRV(srv) = &record.data else { panic!("{record} is no SRV record") };
            (usize::from_str_radix(&srv.target.to_ascii()[6..8], 16).unwrap(), srv.priority, srv.weight)
        });
        Self { addresses: slots_in(&ask(keyway, name, RecordType::A, zone)), tree, srv: srv.collect() }
    }

    fn in_srv(&self) -> Slots {
        self.srv.iter().map(|(slot, ..)| *slot).collect()
    }

    fn differs_from(&self, sides: &[Expected]) -> Option<&'static str> {
        let near: Slots = sides.iter().flat_map(|side| &side.near).copied().collect();
        let all: Slots = sides.iter().flat_map(|side| &side.all).copied().collect();
        let weight_of = |tag: &str| {
            let own = self.srv.iter().filter(|(slot, priority, _)| *priority == 1 && tag_of(*slot) == tag);
            own.map(|(.., weight)| f64::from(*weight)).sum::<f64>()
        };
        if !sides.is_empty() && sides.iter().all(|side| side.near != self.addresses) {
            Some("A is not one side's instances for this client")
        } else if self.tree != near {
            Some("the tree differs")
        } else if self.in_srv() != all
            || self.srv.iter().any(|(slot, priority, _)| near.contains(slot) != (*priority == 1))
        {
            Some("SRV does not give all, with the client's own first")
        } else {
            (sides.len() == 2 && (weight_of("stable") / weight_of("canary") - 19.0).abs() > 0.01)
                .then_some("the split is not 95 to 5")
        }
    }
}

fn ask(keyway: &Keyway, name: &str, kind: RecordType, zone: Option<u8>) -> Message {
    let mut query = Message::from_vec(&question(name, kind, Some(4096))).unwrap();
    if let Some(zone) = zone {
        let subnet = ClientSubnet::new([10, 0, zone, 0].into(), 24, 0);
        query.edns.as_mut().unwrap().options_mut().insert(EdnsOption::Subnet(subnet));
    }
    Message::from_vec(&keyway.dns.reply(&query.to_vec().unwrap(), Transport::Udp).unwrap()).unwrap()
}

fn slots_in(reply: &Message) -> Slots {
    let slot = |ip| if let IpAddr::V4(address) = ip { slot_of(address) } else { panic!("{ip} was never registered") };
    reply.answers.iter().filter_map(|record| record.data.ip_addr()).map(slot).collect()
}
