//! Reads Nomad's services, allocations and nodes, and then follows them.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashSet;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::{Instant, sleep};

use super::api::{Api, Indexed, Name, Read};
use super::wire::{Allocation, ServiceRegistration};
use crate::catalog::Text;
use crate::source::Fault;
use crate::source::cursor::{Cursor, Progress};

const PARALLEL_READS: usize = 8;
/// Changes that come within this time are read together.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const NODES_INTERVAL: Duration = Duration::from_mins(1);

pub enum Change {
    Registrations(Vec<ServiceRegistration>),
    Allocations(Vec<Allocation>),
    OldClients(HashSet<Text>),
    /// A server is behind what was already seen, or was restored from a backup.
    WentBack,
}

pub type Changes<'a> = BoxStream<'a, Result<Change, Fault>>;

/// Everything as the leader has it, and what changes from then on.
pub async fn open(api: &Api) -> Result<(Vec<Change>, Changes<'_>), Fault> {
    let names = api.names(Read::Consistent).await?;
    let registrations = registrations(api, &names, Read::Consistent).await?;
    let allocations = api.allocations(Read::Consistent).await?;
    let listed: HashSet<&Text> = allocations.value.iter().map(|allocation| &allocation.id).collect();
    let orphans = registrations.iter().filter(|registration| !listed.contains(&registration.allocation));
    for namespace in orphans.map(|registration| &registration.namespace).collect::<BTreeSet<_>>() {
        api.confirm_rights(namespace).await?;
    }

    let mut all = vec![Change::Registrations(registrations), Change::Allocations(allocations.value)];
    all.extend(api.old_clients().await.map(Change::OldClients));
    let changes = [follow_services(api, names), follow_allocations(api, allocations.index), follow_nodes(api)];
    Ok((all, stream::select_all(changes).boxed()))
}

/// The list does not say which service changed, so each of them is read.
async fn registrations(
    api: &Api,
    names: &Indexed<BTreeSet<Name>>,
    read: Read,
) -> Result<Vec<ServiceRegistration>, Fault> {
    let one = |name: Name| async move {
        let mut found = api.registrations(&name, read).await?;
        // Another server may answer than the one that gave the list.
        if found.index < names.index {
            found = api.registrations(&name, Read::Consistent).await?;
        }
        Ok(found.value)
    };
    stream::iter(names.value.clone()).map(one).buffer_unordered(PARALLEL_READS).try_concat().await
}

fn follow_services(api: &Api, names: Indexed<BTreeSet<Name>>) -> Changes<'_> {
    let next = move |(mut cursor, known, mut pause): (Cursor, BTreeSet<Name>, Duration)| async move {
        loop {
            sleep(std::mem::replace(&mut pause, SHORTEST_PAUSE)).await;
            let names = api.names(Read::At(cursor)).await?;
            match cursor.advance(names.index) {
                Progress::WaitEnded => continue,
                Progress::WentBack => return Ok(Some((Change::WentBack, (cursor, known, pause)))),
                // A change of the token's rights alters the names, but not the index.
                Progress::Unchanged if names.value == known => continue,
                Progress::Unchanged | Progress::Advanced => {}
            }
            let started = Instant::now();
            let registrations = registrations(api, &names, Read::Stale).await?;
            // Resting as long as it took halves the load from a cluster that never settles.
            let pause = started.elapsed().clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            return Ok(Some((Change::Registrations(registrations), (cursor, names.value, pause))));
        }
    };
    stream::try_unfold((Cursor::after(names.index), names.value, SHORTEST_PAUSE), next).boxed()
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
