//! Drains: instances that an operator has taken out for a while. This is the list of them, which is
//! saved before it is put in force, and which reaches the catalog as an observation.

mod effect;
mod file;

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use tokio::sync::{Mutex, Notify};

pub use self::effect::{Effect, matching};
use crate::catalog::{Drained, InstanceFilter, Observation, ServiceId, Text};
use crate::directory::Directory;
use crate::lookup::Snapshot;
use crate::metrics::gauge;
use crate::problems::{Reporter, Topic};

pub const MOST_DRAINS: usize = 1024;
/// Ends are times of day, so a clock that is set is noticed within this time.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub struct Drain {
    /// Without a datacenter for the local one, whose name may change.
    pub service: ServiceId,
    /// An ID, a node or an address, as the operator gave it.
    pub instance: Text,
    pub since: SystemTime,
    pub until: SystemTime,
    pub reason: String,
    /// `None` for a caller on a unix socket.
    pub by: Option<IpAddr>,
}

pub struct Drains {
    directory: Arc<Directory>,
    /// `None` without `state_dir`.
    folder: Option<PathBuf>,
    in_force: ArcSwap<Vec<Drain>>,
    /// Held from the check of a change until it is in force, so that two drains cannot each count
    /// on the other's instance.
    changing: Mutex<()>,
    changed: Notify,
    lost_file: Reporter,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("cannot tell which instances there are: {0}")]
    CannotTell(String),
    #[error("no source mirrors the service {0:?}")]
    NoService(Text),
    #[error("no instance of {service:?} has the ID, node or address {instance:?}; keyway explain lists them")]
    NoInstance { service: Text, instance: Text },
    #[error("that would leave {0:?} with no instance to serve; add --force, or ?force, if it is meant")]
    LastInstance(Text),
    #[error("there are {MOST_DRAINS} drains, which is the limit; end some first")]
    TooMany,
    #[error("it is drained with other instances, as {0:?}; undrain that")]
    PartOfWider(Text),
    #[error("nothing is changed, because the drains cannot be saved in state_dir: {0}")]
    NotSaved(std::io::Error),
}

impl Drain {
    fn is_same(&self, service: &ServiceId, instance: &str) -> bool {
        self.service == *service && self.instance.eq_ignore_ascii_case(instance)
    }

    fn observed(&self) -> Drained {
        let until = humantime::format_rfc3339_seconds(self.until);
        let separator = if self.reason.is_empty() { "" } else { ": " };
        let output = format!("drained until {until}{separator}{}", self.reason);
        Drained { service: self.service.clone(), instances: InstanceFilter::new(&self.instance), output }
    }

    fn log(&self, event: &str, caller: Option<IpAddr>) {
        let caller = caller.map_or_else(|| "a unix socket".to_owned(), |ip| ip.to_string());
        let Self { service, instance, reason, .. } = self;
        let until = humantime::format_rfc3339_seconds(self.until);
        tracing::warn!(service = ?service.name, ?instance, caller, %until, ?reason, "{event}");
    }
}

impl Drains {
    /// An empty list. Call [`Drains::restore`] before anything is served.
    pub fn new(directory: Arc<Directory>, folder: Option<PathBuf>) -> Arc<Self> {
        let (in_force, changing, changed) = Default::default();
        Arc::new(Self {
            directory,
            folder,
            in_force,
            changing,
            changed,
            lost_file: Reporter::new(Topic::State, file::FILE.name),
        })
    }

    /// Puts the saved drains in force. A file that cannot be read is set aside and reported.
    pub async fn restore(&self) {
        match self.folder.as_deref().map(file::load) {
            Some(Ok(saved)) => self.put_in_force(unexpired(&saved)).await,
            Some(Err(error)) => {
                let message = format!("{error:#}; the instances that it drained are served, so drain them again");
                tracing::error!("{message}");
                self.lost_file.report(message);
            }
            None => {}
        }
    }

    /// The oldest first.
    pub fn list(&self) -> Arc<Vec<Drain>> {
        self.in_force.load_full()
    }

    pub fn are_saved(&self) -> bool {
        self.folder.is_some()
    }

    /// Replaces an earlier drain of the same spelling. Returns once readers see it.
    pub async fn add(&self, drain: Drain, is_forced: bool) -> Result<Effect, Refusal> {
        let _changing = self.changing.lock().await;
        let effect = Effect::of(&self.directory.catalog.snapshot(), &drain)?;
        if effect.empties_service && !is_forced {
            return Err(Refusal::LastInstance(drain.service.name));
        }
        let mut all = unexpired(&self.list());
        all.retain(|other| !other.is_same(&drain.service, &drain.instance));
        if all.len() >= MOST_DRAINS {
            return Err(Refusal::TooMany);
        }
        all.push(drain.clone());
        self.commit(all).await?;
        drain.log("drained", drain.by);
        Ok(effect)
    }

    /// Ends the drains of these instances, however they were spelled. Returns those that ended.
    pub async fn remove(
        &self,
        service: &ServiceId,
        instance: &str,
        caller: Option<IpAddr>,
    ) -> Result<Vec<Drain>, Refusal> {
        let _changing = self.changing.lock().await;
        let mut all = unexpired(&self.list());
        let ended = take_out(&mut all, &self.directory.catalog.snapshot(), service, instance)?;
        if !ended.is_empty() {
            self.commit(all).await?;
        }
        ended.iter().for_each(|drain| drain.log("undrained", caller));
        Ok(ended)
    }

    /// Ends each drain when its time is up. It never ends itself.
    pub async fn expire(self: Arc<Self>) {
        loop {
            let first_end = self.list().iter().map(|drain| drain.until).min();
            let left = first_end.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default());
            tokio::select! {
                () = self.changed.notified() => continue,
                Some(()) = async { tokio::time::sleep(left?.min(LONGEST_SLEEP)).await; Some(()) } => {}
            }
            let _changing = self.changing.lock().await;
            let (before, after) = (self.list(), unexpired(&self.list()));
            for drain in before.iter().filter(|drain| !after.contains(drain)) {
                tracing::info!(service = ?drain.service.name, instance = ?drain.instance, "a drain has expired");
            }
            // The file may keep them, since it holds their ends.
            self.put_in_force(after).await;
        }
    }

    async fn commit(&self, all: Vec<Drain>) -> Result<(), Refusal> {
        if let Some(folder) = self.folder.clone() {
            let saved = all.clone();
            let written = tokio::task::spawn_blocking(move || file::save(&folder, &saved)).await;
            written.unwrap_or_else(|error| Err(error.into())).map_err(Refusal::NotSaved)?;
            self.lost_file.clear();
        }
        self.put_in_force(all).await;
        self.changed.notify_one();
        Ok(())
    }

    async fn put_in_force(&self, all: Vec<Drain>) {
        self.directory.catalog.observe(vec![Observation::Drains(all.iter().map(Drain::observed).collect())]).await;
        self.in_force.store(Arc::new(all));
    }
}

fn unexpired(drains: &[Drain]) -> Vec<Drain> {
    let now = SystemTime::now();
    drains.iter().filter(|drain| drain.until > now).cloned().collect()
}

/// Takes out the drain with this spelling, and those that cover nothing but these instances.
fn take_out(
    all: &mut Vec<Drain>,
    snapshot: &Snapshot,
    service: &ServiceId,
    instance: &str,
) -> Result<Vec<Drain>, Refusal> {
    let wanted = InstanceFilter::new(instance);
    let covered = |drain: &Drain| match drain.service == *service {
        true => matching(snapshot, service, &drain.instance).unwrap_or_default(),
        false => Vec::new(),
    };
    let is_ended = |drain: &mut Drain| {
        let covered = covered(drain);
        drain.is_same(service, instance)
            || (!covered.is_empty() && covered.iter().all(|one| wanted.matches(&one.instance)))
    };
    let ended: Vec<_> = all.extract_if(.., is_ended).collect();
    if ended.is_empty() {
        // A mistyped name must not pass for an instance that was not drained.
        matching(snapshot, service, instance)?;
        if let Some(wider) = all.iter().find(|drain| covered(drain).iter().any(|one| wanted.matches(&one.instance))) {
            return Err(Refusal::PartOfWider(wider.instance.clone()));
        }
    }
    Ok(ended)
}

impl Collector for Drains {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        gauge(&mut encoder, "drains", "Drains that are in force", self.list().len() as f64)
    }
}

impl fmt::Debug for Drains {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drains").finish_non_exhaustive()
    }
}
