//! The task that keeps one topic up to date.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::hosts::Hosts;
use super::{Board, Subject, Topics};
use crate::directory::OwnedView;
use crate::key::Key;
use crate::lookup::{Asker, Gap, Hit, View, Whereabouts};
use crate::xds::resources::{self, Kind, Ranking, Resources, WILDCARD, key_of};

/// A topic is left alone for this many times as long as it took to encode, which bounds its cost under churn.
const PAUSE_FACTOR: u32 = 9;
/// A shorter pause is not worth a timer, which takes a millisecond or two.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
/// For a name that means nothing. Every change wakes it, and only a reload can give it a meaning.
const IDLE_PAUSE: Duration = Duration::from_secs(1);

pub async fn run(topics: Arc<Topics>, board: Arc<Board>) {
    let (directory, subject) = (&topics.directory, &board.subject);
    let mut hosts = Hosts::new(&topics.hosts);
    // The input index that the posted result is of, unless more than the mirror went into it.
    let mut posted_at = None;
    loop {
        let rules = Arc::clone(&directory.catalog.load().rules);
        let key = key_of(&rules, &subject.name);
        let mut wake_ups = directory.wake_ups(key.as_ref());
        let mut view = OwnedView::from(directory.catalog.snapshot());
        if !Arc::ptr_eq(&rules, &view.snapshot.rules) {
            continue;
        }

        let (input_index, mut pause) = (view.snapshot.input_index(key.as_ref()), Duration::ZERO);
        if posted_at != Some(input_index) {
            if let Some(key) = key.as_ref().filter(|_| subject.kind == Kind::Endpoints) {
                directory.fetch_for(&mut view, key, subject.asker()).await;
                let used = view.view().used_by(key, &view.view().lookup(key, subject.asker()));
                board.set_meters(directory.usage.meters(&view.snapshot, used), &directory.usage);
            }
            let started = Instant::now();
            let is_news = board.post(subject.resources(view.view(), key.as_ref(), &mut hosts));
            topics.clients.encodings.fetch_add(is_news.into(), Relaxed);
            posted_at = view.fetched.is_empty().then_some(input_index);
            pause = started.elapsed() * PAUSE_FACTOR;
        }
        if key.is_none() && subject.name != WILDCARD {
            pause = IDLE_PAUSE;
        }

        let (has_fetches, pause_ends) = (!view.fetched.is_empty(), Instant::now() + pause);
        drop((view, rules, key));
        tokio::select! {
            () = wake_ups.next(has_fetches) => {}
            () = hosts.changed() => posted_at = None,
        }
        if pause >= SHORTEST_PAUSE {
            sleep_until(pause_ends).await;
        }
    }
}

impl Subject {
    fn asker(&self) -> Asker<'_> {
        Asker { client: self.zone.as_deref().map_or(Whereabouts::Anywhere, Whereabouts::InZone), ..Asker::default() }
    }

    /// `None` if keyway cannot tell. Only endpoints and the wildcard depend on the catalog: a service
    /// that is gone keeps its cluster, without endpoints, so that its clients see it come back.
    fn resources(&self, view: View<'_>, key: Option<&Key<'_>>, hosts: &mut Hosts<'_>) -> Option<Resources> {
        match self.kind {
            Kind::Cluster if self.name == WILDCARD => {
                let (names, is_complete) = view.local_service_names().ok()?;
                let clusters = resources::all(names.iter().map(|name| resources::cluster(name)));
                Some(Resources { may_lack_some: !is_complete, ..clusters })
            }
            _ if self.name == WILDCARD => Some(Resources::default()),
            Kind::Endpoints => {
                let ranking = self.ranking(view, key)?;
                let addresses = hosts.addresses_for(ranking.host_names())?;
                Some(resources::all([ranking.into_resource(&self.name, addresses)?]))
            }
            Kind::Cluster => Some(resources::all(key.map(|_| resources::cluster(&self.name)))),
            Kind::Listener => Some(resources::all(key.map(|_| resources::listener(&self.name)))),
            Kind::Route => Some(resources::all(key.map(|_| resources::route(&self.name)))),
        }
    }

    fn ranking(&self, view: View<'_>, key: Option<&Key<'_>>) -> Option<Ranking> {
        let Some(key) = key else { return Some(Ranking::default()) };
        match view.lookup(key, self.asker()) {
            Ok(Hit::Instances(found)) => {
                let standbys = view.standbys(key, &found, self.asker());
                Some(Ranking::new(std::iter::once(&found).chain(&standbys), &view.snapshot.rules.zones))
            }
            Ok(_) | Err(Gap::Unknown(..)) => Some(Ranking::default()),
            Err(Gap::CannotTell(_) | Gap::NeedsFetch(_) | Gap::NeedsRelay | Gap::NotListable) => None,
        }
    }
}
