//! Reads Nomad's services, allocations and nodes, and then follows them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashSet;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::time::{Instant, sleep};

use super::api::{Api, Indexed, Read};
use super::wire::{Allocation, Name, ServiceRegistration};
use crate::catalog::Text;
use crate::source::cursor::{Cursor, Progress};
use crate::source::{Fault, FaultKind};

const PARALLEL_READS: usize = 8;
/// Changes that come within this time are read together.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// If more services than this cannot be read, the fault is Nomad's.
const MOST_UNREADABLE: usize = 16;
const NODES_INTERVAL: Duration = Duration::from_mins(1);

pub enum Change {
    Services(Services),
    Allocations(Vec<Allocation>),
    OldClients(HashSet<Text>),
    /// A server is behind what was already seen, or was restored from a backup.
    WentBack,
}

#[derive(Default)]
pub struct Services {
    pub registrations: Vec<ServiceRegistration>,
    pub unreadable: BTreeMap<Name, Fault>,
}

pub type Changes<'a> = BoxStream<'a, Result<Change, Fault>>;

/// Everything as the leader has it, and what changes from then on.
pub async fn open(api: &Api) -> Result<(Vec<Change>, Changes<'_>), Fault> {
    let names = api.names(Read::Consistent).await?;
    let services = services(api, &names, Read::Consistent).await?;
    let allocations = api.allocations(Read::Consistent).await?;
    let listed: HashSet<&Text> = allocations.value.iter().map(|allocation| &allocation.id).collect();
    let orphans = services.registrations.iter().filter(|registration| !listed.contains(&registration.allocation));
    for namespace in orphans.map(|registration| &registration.namespace).collect::<BTreeSet<_>>() {
        api.confirm_rights(namespace).await?;
    }

    let is_complete = services.unreadable.is_empty();
    let mut all = vec![Change::Services(services), Change::Allocations(allocations.value)];
    all.extend(api.old_clients().await.map(Change::OldClients));
    let changes =
        [follow_services(api, names, is_complete), follow_allocations(api, allocations.index), follow_nodes(api)];
    Ok((all, stream::select_all(changes).boxed()))
}

/// The list does not say which service changed, so each of them is read.
async fn services(api: &Api, names: &Indexed<BTreeSet<Name>>, read: Read) -> Result<Services, Fault> {
    let one = |name: Name| async move {
        let found = match api.registrations(&name, read).await {
            // Another server may answer than the one that gave the list.
            Ok(found) if found.index < names.index => api.registrations(&name, Read::Consistent).await,
            found => found,
        };
        (name, found)
    };
    let mut replies = stream::iter(names.value.clone()).map(one).buffer_unordered(PARALLEL_READS);
    let mut services = Services::default();
    while let Some((name, reply)) = replies.next().await {
        match reply {
            Ok(found) => services.registrations.extend(found.value),
            Err(fault) if is_about_one_service(&fault) && services.unreadable.len() < MOST_UNREADABLE => {
                services.unreadable.insert(name, fault);
            }
            Err(fault) => return Err(fault),
        }
    }
    Ok(services)
}

fn is_about_one_service(fault: &Fault) -> bool {
    match fault.kind() {
        FaultKind::TooLarge | FaultKind::Malformed | FaultKind::NotFound => true,
        FaultKind::Other => matches!(fault.status(), Some(300..=500)),
        _ => false,
    }
}

/// `is_complete` says whether each of `names` could be read.
fn follow_services(api: &Api, names: Indexed<BTreeSet<Name>>, is_complete: bool) -> Changes<'_> {
    struct Position {
        cursor: Cursor,
        /// `None` while a service is unreadable, so that each reply leads to another try.
        known: Option<BTreeSet<Name>>,
        pause: Duration,
    }
    let next = move |mut position: Position| async move {
        loop {
            sleep(std::mem::replace(&mut position.pause, SHORTEST_PAUSE)).await;
            let names = api.names(Read::At(position.cursor)).await?;
            match position.cursor.advance(names.index) {
                Progress::WaitEnded => continue,
                Progress::WentBack => return Ok(Some((Change::WentBack, position))),
                // A change of the token's rights alters the names, but not the index.
                Progress::Unchanged if position.known.as_ref() == Some(&names.value) => continue,
                Progress::Unchanged | Progress::Advanced => {}
            }
            let started = Instant::now();
            let services = services(api, &names, Read::Stale).await?;
            // Resting as long as it took halves the load from a cluster that never settles.
            position.pause = started.elapsed().clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            position.known = services.unreadable.is_empty().then_some(names.value);
            return Ok(Some((Change::Services(services), position)));
        }
    };
    let (cursor, known) = (Cursor::after(names.index), is_complete.then_some(names.value));
    stream::try_unfold(Position { cursor, known, pause: SHORTEST_PAUSE }, next).boxed()
}

fn follow_allocations(api: &Api, index: u64) -> Changes<'_> {
    let next = move |(mut cursor, mut pause): (Cursor, Duration)| async move {
        loop {
            sleep(pause).await;
            let Indexed { index, value } = api.allocations(Read::At(cursor)).await?;
            // The whole list comes each time, so a long one is read less often.
            pause = Duration::from_micros(200 * value.len() as u64).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            let change = match cursor.advance(index) {
                Progress::WaitEnded => continue,
                Progress::WentBack => Change::WentBack,
                Progress::Unchanged | Progress::Advanced => Change::Allocations(value),
            };
            return Ok(Some((change, (cursor, pause))));
        }
    };
    stream::try_unfold((Cursor::after(index), SHORTEST_PAUSE), next).boxed()
}

/// A failure is no fault: old clients are then told by their allocations, which declare no checks.
fn follow_nodes(api: &Api) -> Changes<'_> {
    let read = move |()| async move {
        sleep(NODES_INTERVAL).await;
        Some(Ok(Change::OldClients(api.old_clients().await.ok()?)))
    };
    stream::repeat(()).filter_map(read).boxed()
}
