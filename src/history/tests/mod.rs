mod disk;
mod names;

use tempfile::TempDir;

use super::*;
use crate::catalog::{self, Layout, Status, Update};
use crate::lookup::fixture::{at, contents, layout};

const WEB: &str = "web.service.consul";

/// A catalog with one source, and its history.
struct Run {
    catalog: Catalog,
    history: Arc<History>,
}

fn web(number: u8) -> catalog::Instance {
    at("web", &format!("10.0.0.{number}"), 80)
}

impl Run {
    /// `restored` is in the catalog before history starts, as the state file's instances are.
    async fn start(
        policy: &str,
        folder: Option<&TempDir>,
        restored: impl IntoIterator<Item = catalog::Instance>,
    ) -> Self {
        let catalog = Catalog::start(Layout { datacenter: Some("dc1".into()), ..layout(&["main"], policy) });
        catalog.sink("main").publish([Update::Reset(contents(None, restored))]).await;
        let history = History::new(&catalog, folder.map(TempDir::path), Settings::default());
        history.save();
        Self { catalog, history }
    }

    /// Returns a moment at which these are served.
    async fn set(&self, instances: impl IntoIterator<Item = catalog::Instance>) -> Moment {
        self.apply(Update::Reset(contents(None, instances))).await
    }

    async fn apply(&self, update: Update) -> Moment {
        self.catalog.sink("main").publish([update]).await;
        self.now()
    }

    async fn reload(&self, policy: &str) {
        self.catalog.configure(Layout { datacenter: Some("dc1".into()), ..layout(&["main"], policy) }).await;
    }

    fn now(&self) -> Moment {
        Moment::now().max(Moment::from_micros(self.catalog.load().index))
    }

    fn key(&self, name: &str) -> Key<'static> {
        self.catalog.load().rules.key_of(name).unwrap_or_else(|| Key::alias(name).into_owned())
    }

    /// The last octet of each address.
    fn at(&self, name: &str, time: Moment) -> Result<Vec<u8>, Refusal> {
        let served = self.history.served_at(&self.key(name), time)?;
        Ok(served.instances.iter().map(last_octet).collect())
    }

    fn changes(&self, name: &str) -> Changes {
        self.history.changes_of(&self.key(name), None, 100).unwrap()
    }

    /// Such as `-2 <reason>`.
    fn told(&self, name: &str) -> Vec<String> {
        self.changes(name).changes.iter().map(|change| format!("{} {}", brief(change), change.reason)).collect()
    }
}

fn last_octet(instance: &Instance) -> u8 {
    instance.address.parse::<std::net::Ipv4Addr>().unwrap().octets()[3]
}

fn brief(change: &Change) -> String {
    format!("{}{}", if change.change == Direction::Added { '+' } else { '-' }, last_octet(&change.instance))
}
