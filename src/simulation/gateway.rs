//! The gateway, with stand-ins for its sources: they turn the world's changes into replies, which
//! reach the catalog late and out of order.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use tokio::sync::watch;

use super::keyway::{Keyway, Settings};
use super::world::{Registry, World};
use crate::catalog::{
    ClusterZone, Contents, Coverage, Delivery, Demand, Extent, Identity, PartName, SourceSpec, Supplier, Supplies,
    Supply, Text, Topology, Update, Wanted,
};
use crate::fault::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    East,
    West,
    Files,
    Cluster,
}

struct Reply {
    source: Source,
    /// Replies about different services may overtake each other. Nothing overtakes any other reply.
    service: Option<usize>,
    updates: Vec<Update>,
}

pub struct Gateway {
    pub keyway: Keyway,
    world: Arc<Mutex<World>>,
    /// As in the settings. The sources are unnamed, so their names follow this order.
    order: [Source; 4],
    in_flight: Vec<Reply>,
    /// What each file held when it was last read.
    files: [super::world::Version; 2],
}

const FILES: [Registry; 2] = [Registry::FileA, Registry::FileB];

/// `ttl` changes the rules, and no answer.
pub fn policy(ttl: u8) -> String {
    format!(
        "defaults.ttl = '{ttl}s'
         services.api.failover = ['dc2']
         services.web = {{ external = true, external_addresses = ['203.0.113.1'] }}"
    )
}

fn name(position: usize) -> Text {
    format!("source-{position}").into()
}

fn specs(order: [Source; 4]) -> Vec<SourceSpec> {
    let spec = |(position, source): (usize, Source)| SourceSpec {
        identity: Identity { name: name(position), reads: vec![format!("{source:?}").into()] },
        required: source != Source::Cluster,
        max_stale: (source == Source::Cluster).then_some(Duration::from_mins(10)),
        hold_removals: Duration::ZERO,
        names_datacenter: matches!(source, Source::East | Source::West),
        cluster: if source == Source::Cluster { ClusterZone::Yes } else { ClusterZone::No },
    };
    order.into_iter().enumerate().map(spec).collect()
}

fn topology(registry: Registry) -> Topology {
    let own = registry.datacenter().map(Text::from);
    let listed = ["dc1", "dc2", "dc3", "dc4"].map(|name| (name.into(), Coverage::OnDemand));
    let consul = Topology { supplies: Supplies::Names, ..Topology::default() };
    match registry {
        Registry::East | Registry::West => Topology { datacenter: own, datacenters: listed.into(), ..consul },
        Registry::Mirrored => Topology { datacenters: [("dc3".into(), Coverage::Mirrored)].into(), ..consul },
        _ => Topology { cluster: registry == Registry::Cluster, ..Topology::default() },
    }
}

fn part(registry: Registry) -> PartName {
    PartName::own(match registry {
        Registry::Mirrored => Extent::Datacenter("dc3".into()),
        Registry::FileA | Registry::FileB => Extent::File(format!("{registry:?}").into()),
        _ => Extent::Main,
    })
}

impl Source {
    fn of(registry: Registry) -> Option<Self> {
        match registry {
            Registry::East | Registry::Mirrored => Some(Self::East),
            Registry::West => Some(Self::West),
            Registry::FileA | Registry::FileB => Some(Self::Files),
            Registry::Cluster => Some(Self::Cluster),
            Registry::Fetched => None,
        }
    }
}

impl Gateway {
    pub async fn start(world: Arc<Mutex<World>>) -> Self {
        let order = [Source::East, Source::West, Source::Files, Source::Cluster];
        let keyway = Keyway::start(Settings { sources: specs(order), datacenter: None, policy: policy(0) }, None).await;
        let mut gateway = Self { keyway, world, order, in_flight: Vec::new(), files: Default::default() };
        gateway.start_sources();
        gateway
    }

    pub async fn restart(&mut self, keeps_state: bool) {
        self.keyway.restart(keeps_state).await;
        self.start_sources();
    }

    /// The first source stays first, since it names the local datacenter.
    pub async fn reload(&mut self, random: &mut Rng) {
        random.shuffle(&mut self.order[1..]);
        let datacenter = (random.u8(..4) == 0).then(|| "dc1".to_owned());
        self.keyway.reload(Settings { sources: specs(self.order), datacenter, policy: policy(random.u8(..2)) }).await;
        self.start_sources();
    }

    fn start_sources(&mut self) {
        self.in_flight.clear();
        let consul = |(position, source): (usize, &Source)| {
            let own = match source {
                Source::East => Registry::East,
                Source::West => Registry::West,
                Source::Files | Source::Cluster => return None,
            };
            Some((name(position), Arc::new(OnDemand { world: Arc::clone(&self.world), own }) as Arc<dyn Supplier>))
        };
        self.keyway.directory.set_suppliers(self.order.iter().enumerate().filter_map(consul).collect());
        [Registry::East, Registry::West, Registry::FileA, Registry::Cluster]
            .into_iter()
            .for_each(|one| self.resync(one));
    }

    /// A source's reply when it starts, or finds that its registry has gone or come back.
    pub fn resync(&mut self, registry: Registry) {
        let Some(source) = Source::of(registry) else { return };
        let world = Arc::clone(&self.world);
        let world = world.lock().unwrap();
        let whole = |registry: Registry| {
            let mut contents = Contents { topology: Arc::new(topology(registry)), ..Contents::default() };
            registry.add_to(world.truth(registry), &mut contents);
            let update = if world.is_up(registry) { Update::Reset(contents) } else { Update::Fault("down".into()) };
            Update::InPart(part(registry), vec![update])
        };
        let updates = match source {
            Source::East if world.is_up(Registry::East) => vec![whole(Registry::East), whole(Registry::Mirrored)],
            Source::East => vec![whole(Registry::East)],
            Source::West | Source::Cluster => vec![whole(registry)],
            Source::Files => self.read_files(&world),
        };
        self.in_flight.push(Reply { source, service: None, updates });
    }

    /// A broken file's last good definitions move to a part of their own.
    fn read_files(&mut self, world: &World) -> Vec<Update> {
        let (mut good, mut updates) = (Contents::default(), Vec::new());
        for (file, last_read) in FILES.into_iter().zip(&mut self.files) {
            if world.is_up(file) {
                *last_read = *world.truth(file);
                file.add_to(last_read, &mut good);
                updates.push(Update::DropPart(part(file)));
            } else {
                let mut last_good = Contents::default();
                file.add_to(last_read, &mut last_good);
                updates
                    .push(Update::InPart(part(file), vec![Update::Reset(last_good), Update::Fault("broken".into())]));
            }
        }
        updates.push(Update::Reset(good));
        updates
    }

    /// A source's reply when a service has changed in its registry.
    pub fn notice(&mut self, registry: Registry, service: usize) {
        let world = self.world.lock().unwrap();
        let (version, is_reachable) = (*world.truth(registry), world.is_reachable(registry));
        drop(world);
        match Source::of(registry).filter(|_| is_reachable) {
            Some(Source::Files) => self.resync(registry),
            Some(source) => {
                let id = registry.service_id(service);
                let mut updates = vec![match registry.registration(&version, service) {
                    Some(registration) => Update::Upsert(id, registration),
                    None => Update::Remove(id),
                }];
                let (node_id, node) = registry.node(&version);
                updates.extend((service == 0).then_some(Update::Node(node_id, node)));
                let updates = vec![Update::InPart(part(registry), updates)];
                self.in_flight.push(Reply { source, service: Some(service), updates });
            }
            None => {}
        }
    }

    /// False if no reply was in flight.
    pub async fn deliver_one(&mut self, random: &mut Rng) -> bool {
        let may_arrive = |position: &usize| {
            let reply = &self.in_flight[*position];
            let mut earlier = self.in_flight[..*position].iter().filter(|earlier| earlier.source == reply.source);
            earlier.all(|earlier| earlier.service.zip(reply.service).is_some_and(|(one, other)| one != other))
        };
        let Some(position) = random.choice(Vec::from_iter((0..self.in_flight.len()).filter(may_arrive))) else {
            return false;
        };
        let reply = self.in_flight.remove(position);
        let source = name(self.order.iter().position(|source| *source == reply.source).unwrap());
        self.keyway.directory.catalog.sink(&source).publish(reply.updates).await;
        true
    }
}

/// A Consul's on-demand names. Only the second one has the prepared query, which gives `db`.
struct OnDemand {
    world: Arc<Mutex<World>>,
    own: Registry,
}

#[async_trait]
impl Supplier for OnDemand {
    async fn get(&self, demand: &Demand) -> Result<Delivery, Fault> {
        let world = self.world.lock().unwrap();
        let is_named = |one: &Registry| one.datacenter() == demand.datacenter.as_deref().or(self.own.datacenter());
        let registry = Registry::ALL.into_iter().find(is_named).unwrap();
        // The agent that the gateway uses may be down while its datacenter can still be reached.
        let is_consul = matches!(registry, Registry::East | Registry::West);
        if !world.is_up(self.own) || !(is_consul || world.is_up(registry)) {
            return Err(Fault::new("down"));
        }
        let version = world.truth(registry);
        let instances = |name: &str| {
            let service = super::world::SERVICES.iter().position(|known| *known == name)?;
            Some(registry.registration(version, service)?.instances.clone())
        };
        let supply = match demand.wanted {
            Wanted::Service => instances(&demand.name).map(Supply::Instances),
            Wanted::Query if registry == Registry::West => {
                let mut instances = instances("db").unwrap_or_default();
                instances.retain(|instance| instance.status() == crate::catalog::Status::Passing);
                Some(Supply::Query {
                    service: "db".into(),
                    datacenter: "dc2".into(),
                    instances,
                    ttl: None,
                    ordered: false,
                })
            }
            Wanted::Node => Some(registry.node(version))
                .filter(|(id, _)| id.name == demand.name)
                .and_then(|(_, node)| node)
                .map(Supply::Node),
            _ => None,
        };
        Ok(Delivery { supply: Arc::new(supply.unwrap_or(Supply::Absent)), stale: false, lease: None })
    }

    fn changes(&self) -> watch::Receiver<()> {
        watch::channel(()).1
    }
}
