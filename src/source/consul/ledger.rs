//! How far behind each of the source's mirrors may be, from what they note.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::mirror::{Note, Span};
use crate::catalog::{ServiceId, Text};
use crate::lag::Lag;

/// By lower-cased datacenter.
#[derive(Default)]
pub struct Ledger(Mutex<BTreeMap<Text, Page>>);

#[derive(Default)]
struct Page {
    unread: Option<Span>,
    watched: HashSet<Text>,
    /// The services that were read by themselves since the first unread change.
    read: HashMap<Text, Instant>,
}

impl Ledger {
    pub fn note(&self, datacenter: &Text, note: Note) {
        let mut pages = self.pages();
        let page = pages.entry(datacenter.clone()).or_default();
        match note {
            Note::Unread(unread) => {
                if unread.map(|span| span.first) != page.unread.map(|span| span.first) {
                    page.read.retain(|_, asked| unread.is_some_and(|span| *asked > span.first));
                }
                page.unread = unread;
            }
            Note::Read(name, asked) if page.unread.is_some() => drop(page.read.insert(name, asked)),
            Note::Read(..) => {}
            Note::Watched(name) => drop(page.watched.insert(name)),
            Note::Unwatched(name) => drop(page.watched.remove(&name)),
        }
    }

    pub fn forget(&self, datacenter: &Text) {
        self.pages().remove(datacenter);
    }

    fn pages(&self) -> MutexGuard<'_, BTreeMap<Text, Page>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Page {
    fn behind_since(&self, name: &Text) -> Option<Instant> {
        self.unread.filter(|_| !self.watched.contains(name))?.behind_since(self.read.get(name).copied())
    }
}

impl Lag for Ledger {
    fn behind(&self, service: Option<&ServiceId>) -> Option<Duration> {
        let pages = self.pages();
        let since = match service {
            Some(id) => id.datacenter.as_ref().and_then(|name| pages.get(name)?.behind_since(&id.name)),
            None => pages.values().filter_map(|page| Some(page.unread?.first)).min(),
        };
        Some(since.map_or(Duration::ZERO, |since| since.elapsed()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_service_is_behind_since_the_first_change_after_its_last_read() {
        let (ledger, dc1, first) = (Ledger::default(), Text::from("dc1"), Instant::now());
        let seconds = |name| ledger.behind(Some(&ServiceId::new(Some("dc1"), "default", name))).unwrap().as_secs();
        let all = || (["watched", "read", "other"].map(seconds), ledger.behind(None).unwrap().as_secs());
        ledger.note(&dc1, Note::Watched("watched".into()));
        ledger.note(&dc1, Note::Unread(Some(Span { first, last: first })));
        advance(Duration::from_secs(5)).await;
        ledger.note(&dc1, Note::Read("read".into(), Instant::now()));
        advance(Duration::from_secs(2)).await;
        assert_eq!(all(), ([0, 0, 7], 7));

        ledger.note(&dc1, Note::Unread(Some(Span { first, last: Instant::now() })));
        assert_eq!(all(), ([0, 2, 7], 7));
        ledger.note(&dc1, Note::Unwatched("watched".into()));
        assert_eq!(all(), ([7, 2, 7], 7));
        ledger.note(&dc1, Note::Unread(None));
        assert_eq!(all(), ([0, 0, 0], 0));
    }
}
