//! The supplier against a scripted registry, on a paused clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use super::{OnDemand, Reader, Reading};
use crate::catalog::{Address, Demand, Instance, Supply, Wanted};
use crate::source::{Fault, Supplier};

#[derive(Default)]
struct Data {
    ports: BTreeMap<&'static str, u16>,
    index: u64,
    is_down: bool,
    is_frozen: bool,
}

struct Registry {
    data: watch::Sender<Data>,
    reads: AtomicUsize,
    slots: Arc<Semaphore>,
}

impl Reader for Arc<Registry> {
    async fn read(&self, demand: &Demand, index: u64, _: Option<&Supply>) -> Result<Reading, Fault> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        sleep(Duration::from_millis(5)).await;
        let mut changes = self.data.subscribe();
        timeout(seconds(60), changes.wait_for(|data| !data.is_frozen && (data.index > index || data.is_down)))
            .await
            .ok();
        let data = self.data.borrow();
        if data.is_down {
            return Err(Fault::new("down"));
        }
        let instance = |&port| {
            Supply::Instances(vec![Arc::new(Instance {
                port,
                address: Address::parse("10.0.0.1"),
                ..Instance::default()
            })])
        };
        let supply = data.ports.get(demand.name.as_str()).map_or(Supply::Absent, instance);
        Ok(Reading { supply, index: data.index, stale: false })
    }

    fn watch_permit(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.slots).try_acquire_owned().ok()
    }
}

impl Registry {
    fn set(&self, name: &'static str, port: u16) {
        self.data.send_modify(|data| {
            data.ports.insert(name, port);
            data.index += 1;
        });
    }

    fn reads(&self) -> usize {
        self.reads.load(Ordering::Relaxed)
    }
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn start(slots: usize) -> (Arc<Registry>, OnDemand<Arc<Registry>>) {
    let slots = Arc::new(Semaphore::new(slots));
    let registry = Arc::new(Registry { data: watch::Sender::default(), reads: 0.into(), slots });
    registry.set("web", 80);
    (Arc::clone(&registry), OnDemand::new(registry))
}

/// The port, if the name exists, and whether it is stale.
async fn ask(supplier: &dyn Supplier, name: &str) -> Result<(Option<u16>, bool), Fault> {
    let name = name.into();
    let demand =
        Demand { wanted: Wanted::Service, name, datacenter: None, namespace: None, partition: None, peer: None };
    let delivery = supplier.get(&demand).await?;
    let port = if let Supply::Instances(instances) = &*delivery.supply { Some(instances[0].port) } else { None };
    Ok((port, delivery.stale))
}

#[tokio::test(start_paused = true)]
async fn a_name_is_read_once_then_watched_until_idle() {
    let (registry, supplier) = start(1);
    let answers = join_all((0..50).map(|_| ask(&supplier, "web"))).await;
    assert!(answers.iter().all(|answer| *answer == Ok((Some(80), false))));
    sleep(seconds(10)).await;
    assert_eq!(registry.reads(), 2, "one read and one watch");

    let mut changes = supplier.changes();
    registry.set("web", 81);
    timeout(Duration::from_millis(100), changes.changed()).await.unwrap().unwrap();
    assert_eq!(ask(&supplier, "web").await, Ok((Some(81), false)));

    sleep(seconds(130)).await;
    let reads = registry.reads();
    registry.set("web", 82);
    sleep(seconds(130)).await;
    assert_eq!((registry.reads(), registry.slots.available_permits()), (reads, 1));
    assert_eq!(ask(&supplier, "web").await, Ok((Some(82), false)));
}

#[tokio::test(start_paused = true)]
async fn names_without_a_watch_are_polled() {
    let (registry, supplier) = start(0);
    assert_eq!(ask(&supplier, "web").await, Ok((Some(80), false)));
    assert_eq!(ask(&supplier, "new").await, Ok((None, false)));
    let changes = supplier.changes();
    registry.set("web", 81);
    registry.set("new", 90);
    sleep(seconds(3)).await;
    assert!(changes.has_changed().unwrap());
    assert_eq!(ask(&supplier, "web").await, Ok((Some(81), false)));
    assert_eq!(ask(&supplier, "new").await, Ok((Some(90), false)));
}

#[tokio::test(start_paused = true)]
async fn an_outage_gives_stale_data_or_a_fault_but_never_absence() {
    let (registry, supplier) = start(1);
    ask(&supplier, "web").await.unwrap();
    ask(&supplier, "absent").await.unwrap();
    registry.data.send_modify(|data| data.is_down = true);
    for pause in [3, 600] {
        sleep(seconds(pause)).await;
        assert_eq!(ask(&supplier, "web").await, Ok((Some(80), true)));
        assert_eq!(ask(&supplier, "absent").await, Err(Fault::new("down")));
        assert_eq!(ask(&supplier, "unread").await, Err(Fault::new("down")));
    }
    registry.data.send_modify(|data| data.is_down = false);
    sleep(seconds(6)).await;
    assert_eq!(ask(&supplier, "web").await, Ok((Some(80), false)));
}

#[tokio::test(start_paused = true)]
async fn a_silent_registry_does_not_keep_a_client_waiting() {
    let (registry, supplier) = start(1);
    registry.data.send_modify(|data| data.is_frozen = true);
    let started = Instant::now();
    assert!(ask(&supplier, "web").await.is_err());
    assert!(ask(&supplier, "web").await.is_err());
    assert!(started.elapsed() <= seconds(2));
    assert_eq!(registry.reads(), 1);
}

#[tokio::test(start_paused = true)]
async fn random_names_get_no_watch_and_few_reads_and_displace_nothing() {
    let (registry, supplier) = start(8);
    ask(&supplier, "web").await.unwrap();
    let names: Vec<String> = (0..10_000).map(|number| format!("random-{number}")).collect();
    let answers = join_all(names.iter().map(|name| ask(&supplier, name))).await;
    assert!(answers.iter().all(|answer| matches!(answer, Err(_) | Ok((None, false)))));
    sleep(seconds(30)).await;
    assert!(registry.reads() < 700, "{} reads", registry.reads());
    assert_eq!(registry.slots.available_permits(), 7);
    registry.data.send_modify(|data| data.is_down = true);
    assert_eq!(ask(&supplier, "web").await.unwrap().0, Some(80));
}

#[tokio::test(start_paused = true)]
async fn dns_does_not_wait_for_a_name_again_until_it_changes() {
    use hickory_proto::op::Message;
    use hickory_proto::rr::{RData, RecordType};

    use crate::catalog::{Contents, Coverage, Supplies, Topology, Update};
    use crate::dns::Face;
    use crate::dns::fixture::{Fixture, question};

    let (registry, supplier) = start(1);
    let (datacenter, datacenters) = (Some("dc1".into()), [("dc2".into(), Coverage::OnDemand)].into());
    let topology = Arc::new(Topology { datacenter, datacenters, supplies: Supplies::Names, ..Topology::default() });
    let dns = Fixture::serving([]).await;
    dns.catalog().sink("main").publish([Update::Reset(Contents { topology, ..Contents::default() })]).await;
    dns.directory().set_suppliers(vec![("main".into(), Arc::new(supplier))]);
    // The port, whether the answer is stale, and whether it had to wait.
    let ask = async |name| {
        let (reply, has_waited) =
            dns.reply_after_waiting(&question(name, RecordType::SRV, Some(1232)), Face::Internal).await;
        let reply = Message::from_vec(&reply).unwrap();
        let RData::SRV(srv) = &reply.answers[0].data else { panic!("{reply}") };
        (srv.port, reply.edns.as_ref().unwrap().option(15.into()).is_some(), has_waited)
    };
    let (remote, all) = ("web.service.dc2.consul", "web.service.all.consul");
    assert_eq!(
        [ask(remote).await, ask(remote).await, ask(all).await],
        [(80, false, true), (80, false, false), (80, false, false)]
    );

    registry.set("web", 81);
    sleep(seconds(1)).await;
    assert_eq!([ask(remote).await, ask(all).await], [(81, false, true), (81, false, false)]);
    registry.data.send_modify(|data| data.is_down = true);
    sleep(Duration::from_millis(50)).await;
    assert_eq!([ask(remote).await, ask(remote).await], [(81, true, true), (81, true, false)]);
}
