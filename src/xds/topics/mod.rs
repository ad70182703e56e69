//! A topic is one name, followed and encoded once for all the streams that ask for it. It lasts
//! for as long as one of them does.

mod follow;
mod hosts;

use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use self::hosts::HostResolver;
use super::clients::Clients;
use super::resources::{Kind, Resources};
use crate::catalog::Text;
use crate::directory::Directory;
use crate::net::shares::{Permit, Shares};
use crate::source::Resolver;
use crate::usage::{Ask, Face, Meters, Usage, Watch};

const MOST_TOPICS: usize = 200_000;

pub struct Topics {
    pub directory: Arc<Directory>,
    pub clients: Arc<Clients>,
    open: Mutex<HashMap<Subject, Topic>>,
    /// A topic counts against the address that first asked for it.
    places: Shares<IpAddr>,
    hosts: HostResolver,
    next_reader: AtomicU64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Subject {
    kind: Kind,
    name: Text,
    zone: Option<Text>,
}

struct Topic {
    board: Arc<Board>,
    _following: AbortOnDropHandle<()>,
    _place: Permit<IpAddr>,
}

/// Where a topic's task leaves its result for the readers.
struct Board {
    subject: Subject,
    /// `None` while keyway cannot tell.
    latest: Mutex<Option<Arc<Resources>>>,
    audience: Mutex<Audience>,
}

#[derive(Default)]
struct Audience {
    /// By reader number.
    seats: HashMap<u64, Seat>,
    /// Of the services that the readers use.
    meters: Meters,
}

struct Seat {
    inbox: Arc<Inbox>,
    client: IpAddr,
    _watches: Vec<Watch>,
}

/// One stream's hold on a topic.
pub struct Reader {
    topics: Arc<Topics>,
    board: Arc<Board>,
    number: u64,
}

/// The topics of one stream that have changed since it last looked.
#[derive(Default)]
pub struct Inbox {
    changed: Mutex<HashSet<(Kind, Text)>>,
    filled: Notify,
}

impl Subject {
    pub fn new(kind: Kind, name: &Text, zone: Option<&Text>) -> Self {
        Self { kind, name: name.clone(), zone: zone.filter(|_| kind == Kind::Endpoints).cloned() }
    }
}

impl Topics {
    pub fn new(directory: Arc<Directory>, resolver: Arc<dyn Resolver>, clients: Arc<Clients>) -> Arc<Self> {
        Arc::new(Self {
            hosts: HostResolver::new(Arc::clone(&directory), resolver),
            directory,
            clients,
            open: Mutex::default(),
            places: Shares::new(MOST_TOPICS),
            next_reader: AtomicU64::new(0),
        })
    }

    pub fn follow(self: &Arc<Self>, subject: Subject, inbox: &Arc<Inbox>, client: IpAddr) -> Result<Reader, Status> {
        let mut open = lock(&self.open);
        let board = match open.get(&subject) {
            Some(topic) => Arc::clone(&topic.board),
            None => {
                let topic = self.start(subject.clone(), client)?;
                Arc::clone(&open.entry(subject).or_insert(topic).board)
            }
        };
        let number = self.next_reader.fetch_add(1, Relaxed);
        let mut audience = lock(&board.audience);
        let seat = Seat::take(Arc::clone(inbox), client, &audience.meters, &self.directory.usage);
        audience.seats.insert(number, seat);
        drop(audience);
        Ok(Reader { topics: Arc::clone(self), board, number })
    }

    fn start(self: &Arc<Self>, subject: Subject, client: IpAddr) -> Result<Topic, Status> {
        let no_room = || Status::resource_exhausted("this address follows too many names; ask for fewer");
        let _place = self.places.take(client).ok_or_else(no_room)?;
        let board = Arc::new(Board { subject, latest: Mutex::default(), audience: Mutex::default() });
        let following = tokio::spawn(follow::run(Arc::clone(self), Arc::clone(&board)));
        Ok(Topic { board, _following: AbortOnDropHandle::new(following), _place })
    }
}

impl Board {
    /// Returns whether there was something new to send.
    fn post(&self, resources: Option<Resources>) -> bool {
        let mut latest = lock(&self.latest);
        if latest.as_deref() == resources.as_ref() {
            return false;
        }
        let is_known = resources.is_some();
        *latest = resources.map(Arc::new);
        drop(latest);
        for Seat { inbox, .. } in lock(&self.audience).seats.values().filter(|_| is_known) {
            lock(&inbox.changed).insert((self.subject.kind, self.subject.name.clone()));
            inbox.filled.notify_one();
        }
        is_known
    }

    /// Makes every reader a user of these services, unless it is one already.
    fn set_meters(&self, meters: Meters, usage: &Usage) {
        let mut audience = lock(&self.audience);
        if audience.meters != meters {
            for seat in audience.seats.values_mut() {
                *seat = Seat::take(Arc::clone(&seat.inbox), seat.client, &meters, usage);
            }
            audience.meters = meters;
        }
    }
}

impl Seat {
    /// A subscription counts as one ask, and then as a watcher.
    fn take(inbox: Arc<Inbox>, client: IpAddr, meters: &Meters, usage: &Usage) -> Self {
        usage.count_all(meters, Ask::now(Face::Xds, Some(client)));
        Self { inbox, client, _watches: meters.watch(Some(client)) }
    }
}

impl Reader {
    /// `None` while keyway cannot tell.
    pub fn latest(&self) -> Option<Arc<Resources>> {
        lock(&self.board.latest).clone()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut open = lock(&self.topics.open);
        let mut audience = lock(&self.board.audience);
        audience.seats.remove(&self.number);
        if audience.seats.is_empty() {
            open.remove(&self.board.subject);
        }
    }
}

impl Inbox {
    pub fn take(&self) -> HashSet<(Kind, Text)> {
        std::mem::take(&mut lock(&self.changed))
    }

    pub async fn filled(&self) {
        self.filled.notified().await;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
