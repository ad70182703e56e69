//! A follower that resumes, beside one that reads a whole plain feed, with real gateways.

use std::sync::Arc;

use fastrand::Rng;
use futures_util::StreamExt;

use super::held::Held;
use super::mirror::Mirror;
use crate::catalog::{
    Address, Check, Contents, Instance, KeywayId, Node, PartName, ServiceId, Standing, Status, Update,
};
use crate::directory::Directory;
use crate::feed::{OFFER_HEADER, PACKED, Subset, Unpacker, parse};
use crate::http::fixture::Fixture;
use crate::lookup::{Catalog, fixture};

const SOURCES: [&str; 2] = ["one", "two"];

/// What each source has.
type World = [Vec<Instance>; 2];

struct Gateway {
    directory: Arc<Directory>,
    http: Fixture,
}

struct Follower {
    mirror: Mirror,
    catalog: Catalog,
}

/// A catalog as it was sent.
struct Sent {
    lines: Vec<String>,
    bytes: usize,
}

impl Gateway {
    fn new() -> Self {
        let directory = Arc::new(Directory::new(Catalog::start(fixture::layout(&SOURCES, ""))));
        Self { http: Fixture::new(Arc::clone(&directory)), directory }
    }

    /// Each time in another order, as registries have none.
    async fn learn(&self, world: &World, random: &mut Rng) {
        for (source, mut instances) in SOURCES.into_iter().zip(world.clone()) {
            // The first instance on a node gives the listed version, and every seventh node is not listed.
            let listed = instances.iter().rev().filter(|instance| !instance.node.name.ends_with('7'));
            let listed: Vec<_> = listed.map(|one| Node { checks: [].into(), ..Node::clone(&one.node) }).collect();
            random.shuffle(&mut instances);
            let mut contents = fixture::contents(None, instances);
            listed.into_iter().for_each(|node| contents.add_node(None, Arc::new(node)));
            self.directory.catalog.sink(source).publish([Update::Reset(contents)]).await;
        }
    }

    /// Packed if anything is `held`, even nothing.
    async fn catalog(&self, held: Option<&Arc<Held>>) -> Sent {
        let offer = match held {
            Some(held) => held.offer().await.map(|offer| offer.header()),
            None => None,
        };
        let coding = held.map(|_| ("accept-encoding", PACKED));
        let headers: Vec<_> = coding.into_iter().chain(offer.as_deref().map(|offer| (OFFER_HEADER, offer))).collect();
        let mut body = self.http.get_with("/feed", &headers).await.into_body().into_data_stream();
        let (mut text, mut bytes, mut unpacker) = (Vec::new(), offer.map_or(0, |offer| offer.len()), Unpacker::new());
        while !String::from_utf8_lossy(&text).contains(r#""synced""#) {
            let chunk = body.next().await.unwrap().unwrap();
            bytes += chunk.len();
            text.extend(if held.is_some() { unpacker.unpack_whole(chunk) } else { chunk.into() });
        }
        Sent { lines: String::from_utf8(text).unwrap().lines().map(str::to_owned).collect(), bytes }
    }
}

impl Follower {
    fn new() -> Self {
        let mirror = Mirror::new(Vec::new(), Subset::default(), KeywayId::default());
        Self { mirror, catalog: Catalog::start(fixture::layout(&["feed"], "")) }
    }

    fn restart(&mut self) {
        self.mirror = Mirror::new(self.catalog.snapshot().sources[0].saved(), Subset::default(), KeywayId::default());
    }

    async fn connect(&mut self, gateway: &Gateway, is_packed: bool) -> Sent {
        let held = is_packed.then(|| Arc::new(self.mirror.held()));
        let sent = gateway.catalog(held.as_ref()).await;
        self.mirror.connect("the feed".into(), true);
        held.into_iter().for_each(|held| self.mirror.expect_packed(held));
        sent
    }

    async fn read(&mut self, lines: &[String]) -> Result<(), String> {
        for line in lines {
            let parsed = parse(line.as_bytes(), &mut self.mirror.nodes);
            let updates = self.mirror.apply(parsed)?;
            if !updates.is_empty() {
                self.catalog.sink("feed").publish(updates).await;
            }
        }
        Ok(())
    }

    /// Returns the bytes that it took.
    async fn sync(&mut self, gateway: &Gateway, is_packed: bool) -> usize {
        let sent = self.connect(gateway, is_packed).await;
        self.read(&sent.lines).await.unwrap();
        sent.bytes
    }

    fn parts(&self) -> Vec<(PartName, Standing, Contents)> {
        let snapshot = self.catalog.snapshot();
        snapshot.parts().map(|(_, part)| (part.name.clone(), part.standing, part.contents.clone())).collect()
    }
}

fn instance(random: &mut Rng, services: u32) -> Instance {
    let (number, rack) = (random.u8(..40), if random.u8(..20) == 0 { "moved" } else { "usual" });
    let node = Node {
        name: format!("Node-{number}").into(),
        address: Address::parse(&format!("10.1.0.{number}")),
        meta: [("rack", rack)].into_iter().collect(),
        checks: [Check::new("serfHealth", "", if random.bool() { Status::Passing } else { Status::Critical }, "")]
            .into(),
        ..Node::default()
    };
    let service = format!("s{}", random.u32(..services));
    fixture::at(&service, &format!("10.0.{}.{}", random.u8(..), random.u8(..)), random.u16(1..)).on(node)
}

fn world(random: &mut Rng, services: u32) -> World {
    [3, 1].map(|share| (0..services * share).map(|_| instance(random, services)).collect())
}

fn change(world: &mut World, random: &mut Rng, services: u32) {
    let instances = &mut world[random.usize(..2)];
    let position = random.usize(..instances.len().max(1));
    match (random.u8(..4), instances.get_mut(position)) {
        (0, Some(_)) => drop(instances.remove(position)),
        (1, Some(one)) => *one = one.clone().checked("http", Status::Critical),
        (2, Some(one)) => *one = one.clone().tagged(&["canary"]),
        _ => instances.push(instance(random, services)),
    }
}

#[tokio::test]
async fn a_resumed_follower_ends_as_a_fresh_one_and_a_broken_sync_changes_nothing() {
    let mut resumed = 0;
    for seed in 0..8 {
        let mut random = Rng::with_seed(seed);
        let services = random.u32(1..30);
        let (mut world, gateways, mut follower) =
            (world(&mut random, services), [(); 2].map(|()| Gateway::new()), Follower::new());
        for step in 0..20 {
            (0..random.u8(..5)).for_each(|_| change(&mut world, &mut random, services));
            let gateway = &gateways[random.usize(..2)];
            gateway.learn(&world, &mut random).await;
            if random.u8(..4) == 0 {
                gateway
                    .directory
                    .catalog
                    .sink(SOURCES[random.usize(..2)])
                    .publish([Update::Fault("down".into())])
                    .await;
            }
            if random.u8(..4) == 0 {
                follower.restart();
            }
            if random.bool() {
                let (before, sent) = (follower.parts(), follower.connect(gateway, true).await);
                let synced = sent.lines.iter().position(|line| line.contains(r#""synced""#)).unwrap();
                follower.read(&sent.lines[..random.usize(..=synced)]).await.unwrap();
                assert_eq!(follower.parts(), before, "seed {seed}, step {step}");
            }
            // Some of the time the gateway is an older one.
            let sent = follower.connect(gateway, random.u8(..5) > 0).await;
            follower.read(&sent.lines).await.unwrap();

            let mut fresh = Follower::new();
            let whole = fresh.connect(gateway, false).await;
            fresh.read(&whole.lines).await.unwrap();
            assert_eq!(follower.parts(), fresh.parts(), "seed {seed}, step {step}");
            let upserts = |sent: &Sent| sent.lines.iter().filter(|line| line.contains(r#""type":"upsert""#)).count();
            resumed += usize::from(upserts(&sent) < upserts(&whole));
        }
    }
    assert!(resumed > 60, "{resumed}");
}

#[tokio::test]
async fn another_gateway_sends_little_more_than_what_changed() {
    let mut random = Rng::with_seed(1);
    let (mut world, gateways, mut follower) =
        (world(&mut random, 1000), [(); 2].map(|()| Gateway::new()), Follower::new());
    gateways[0].learn(&world, &mut random).await;
    let (plain, first) = (gateways[0].catalog(None).await.bytes, follower.sync(&gateways[0], true).await);
    (0..3).for_each(|_| change(&mut world, &mut random, 1000));
    gateways[1].learn(&world, &mut random).await;
    let again = follower.sync(&gateways[1], true).await;
    assert!(first * 5 < plain && again * 20 < first, "{plain} {first} {again}");
}

#[tokio::test]
async fn a_packed_catalog_that_does_not_fit_is_refused_whole() {
    let mut random = Rng::with_seed(2);
    let (gateway, mut follower) = (Gateway::new(), Follower::new());
    gateway.learn(&world(&mut random, 20), &mut random).await;

    let mut sent = follower.connect(&gateway, true).await;
    sent.lines.retain(|line| !line.contains(r#""type":"nodes""#));
    assert!(follower.read(&sent.lines).await.unwrap_err().contains("does not fit"));

    follower.sync(&gateway, true).await;
    let before = follower.parts();
    for (old, new, refusal) in [(r#""except":[]"#, r#""except":[0,1,2]"#, "mistook"), ("except", "but", "does not fit")]
    {
        let sent = follower.connect(&gateway, true).await;
        let lines: Vec<_> = sent.lines.iter().map(|line| line.replace(old, new)).collect();
        assert!(follower.read(&lines).await.unwrap_err().contains(refusal));
        assert_eq!(follower.parts(), before);
    }
    assert!(follower.catalog.snapshot().service(&ServiceId::new(None, "default", "s1")).is_some());
}
