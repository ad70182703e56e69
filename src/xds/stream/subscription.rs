//! What one stream wants of one type of resource, and what it has been told.
//!
//! Only one update is under way at a time, and the next is made when the client has answered it. So
//! nothing is queued for a slow client but names, and it skips to the latest version of each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tonic::Status;

use super::second_tries::SecondTries;
use super::unlisted::Unlisted;
use crate::catalog::Text;
use crate::xds::resources::{Kind, Resource, Resources, Version, WILDCARD, cluster};
use crate::xds::topics::Reader;

/// In bytes. An update takes no further resource past this, since gRPC refuses one over 4 MiB.
const FULL_UPDATE: usize = 1 << 20;
/// In bytes. No DNS name is this long, even with escapes.
const LONGEST_NAME: usize = 1024;

/// What a request says of the names that the client wants.
pub enum Names {
    All {
        names: Vec<String>,
        holds_some: bool,
    },
    /// `held` has the versions that it kept from an earlier stream.
    Changes {
        added: Vec<String>,
        dropped: Vec<String>,
        held: Vec<(String, String)>,
    },
}

pub struct Update {
    pub version: Version,
    pub nonce: String,
    pub batch: Batch,
}

#[derive(Clone, Default)]
pub struct Batch {
    pub resources: Vec<Arc<Resource>>,
    pub removed: Vec<Text>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Told {
    Has(Version),
    Absent,
}

pub struct Subscription {
    kind: Kind,
    is_incremental: bool,
    /// By name, or [`WILDCARD`].
    readers: HashMap<Text, Reader>,
    told: HashMap<Text, Told>,
    /// The names of the readers that may have news.
    changed: BTreeSet<Text>,
    /// Until the client names something, to name nothing is to ask for everything.
    wants_all_by_default: bool,
    /// The client is waiting for an update, even one that changes nothing.
    owes_update: bool,
    /// It kept resources from an earlier stream, and state of the world does not say which.
    holds_unknown: bool,
    updates_sent: u64,
    unanswered: Option<Batch>,
    second_tries: SecondTries,
    unlisted: Unlisted,
    /// `max_names`, as of the last request.
    limit: usize,
}

impl Subscription {
    pub fn new(kind: Kind, is_incremental: bool) -> Self {
        Self {
            kind,
            is_incremental,
            readers: HashMap::default(),
            told: HashMap::default(),
            changed: BTreeSet::new(),
            wants_all_by_default: kind.has_wildcard(),
            owes_update: false,
            holds_unknown: false,
            updates_sent: 0,
            unanswered: None,
            second_tries: SecondTries::default(),
            unlisted: Unlisted::default(),
            limit: 0,
        }
    }

    pub fn count_names(&self) -> usize {
        self.readers.len() - usize::from(self.readers.contains_key(WILDCARD))
    }

    pub fn set_names(
        &mut self,
        names: Names,
        limit: usize,
        mut follow: impl FnMut(&Text) -> Result<Reader, Status>,
    ) -> Result<(), Status> {
        self.limit = limit;
        let (added, dropped, held) = self.as_changes(names);
        if added.len().max(held.len()) > limit {
            return Err(too_many(limit));
        }
        for name in dropped {
            self.drop_name(&name);
        }
        for name in added {
            if !self.readers.contains_key(&name) {
                self.readers.insert(name.clone(), follow(&name)?);
            }
            // A client that asks again may have forgotten what it was told.
            self.told.remove(&name);
            self.owes_update |= name == WILDCARD || self.is_sent_whole();
            self.changed.insert(name);
        }
        if self.updates_sent == 0 && self.told.is_empty() {
            self.told.extend(held.into_iter().map(|(name, version)| (name, Told::Has(version))));
        }
        if self.count_names() > limit { Err(too_many(limit)) } else { Ok(()) }
    }

    /// The names to add and to drop, and the versions that the client holds.
    fn as_changes(&mut self, names: Names) -> (Vec<Text>, Vec<Text>, Vec<(Text, Version)>) {
        let bounded = |name: String| (name.len() <= LONGEST_NAME).then(|| Text::from(name));
        let all_bounded = |names: Vec<String>| Vec::from_iter(names.into_iter().filter_map(bounded));
        match names {
            Names::All { names, holds_some } => {
                self.holds_unknown = holds_some && self.updates_sent == 0;
                self.wants_all_by_default &= names.is_empty();
                let by_default = self.wants_all_by_default.then(|| WILDCARD.into());
                let mut wanted: HashSet<Text> = all_bounded(names).into_iter().chain(by_default).collect();
                let dropped = self.readers.keys().filter(|name| !wanted.remove(*name)).cloned().collect();
                (wanted.into_iter().collect(), dropped, Vec::new())
            }
            Names::Changes { added, dropped, held } => {
                let wants_all = std::mem::take(&mut self.wants_all_by_default) && added.is_empty();
                let added = if wants_all { vec![WILDCARD.into()] } else { all_bounded(added) };
                let held =
                    held.into_iter().filter_map(|(name, version)| Some((bounded(name)?, Version::parse(&version))));
                (added, all_bounded(dropped), held.collect())
            }
        }
    }

    fn drop_name(&mut self, name: &Text) {
        self.readers.remove(name);
        self.changed.remove(name);
        if name == WILDCARD {
            self.told.retain(|name, _| self.readers.contains_key(name));
        } else if self.readers.contains_key(WILDCARD) {
            // The client cannot know whether the wildcard covers it, and must be told either way.
            self.told.entry(name.clone()).and_modify(|told| *told = Told::Has(Version::UNKNOWN));
            self.changed.insert(WILDCARD.into());
        } else {
            self.told.remove(name);
        }
    }

    /// For a client that is in another zone now.
    pub fn follow_anew(&mut self, mut follow: impl FnMut(&Text) -> Result<Reader, Status>) -> Result<(), Status> {
        for (name, reader) in &mut self.readers {
            *reader = follow(name)?;
            self.changed.insert(name.clone());
        }
        Ok(())
    }

    pub fn note_change(&mut self, name: Text) {
        if self.readers.contains_key(&name) {
            self.changed.insert(name);
        }
    }

    /// Returns whether it answers the update that is under way. A rejected version stays as told,
    /// so it is not sent again.
    pub fn take_answer(&mut self, nonce: &str, is_rejection: bool) -> bool {
        let Some(batch) = self.unanswered.take_if(|_| nonce.parse() == Ok(self.updates_sent)) else { return false };
        if is_rejection && !self.is_sent_whole() && batch.resources.len() + batch.removed.len() > 1 {
            self.second_tries.add(batch, self.limit);
            self.second_tries.retain_resources(|one| is_as_told(one, &self.told));
        }
        true
    }

    pub fn next_update(&mut self) -> Option<Update> {
        if self.unanswered.is_some() {
            return None;
        }
        let batch =
            if self.is_sent_whole() { self.everything()? } else { self.news().or_else(|| self.second_try())? };
        (self.unanswered, self.owes_update) = (Some(batch.clone()), false);
        self.updates_sent += 1;
        Some(Update { version: self.version(), nonce: self.updates_sent.to_string(), batch })
    }

    /// Whether each update must list all resources, so that to leave one out is to delete it.
    fn is_sent_whole(&self) -> bool {
        !self.is_incremental && self.kind.has_wildcard()
    }

    /// `None` if nothing changed, or if keyway cannot tell about some name.
    fn everything(&mut self) -> Option<Batch> {
        if std::mem::take(&mut self.changed).is_empty() {
            return None;
        }
        let mut all = BTreeMap::new();
        for (name, reader) in &self.readers {
            let latest = reader.latest().filter(|latest| !(latest.may_lack_some && self.holds_unknown))?;
            all.extend(latest.by_name.iter().map(|(name, resource)| (name.clone(), Arc::clone(resource))));
            if name != WILDCARD {
                continue;
            }
            self.unlisted.update(
                &latest,
                self.told.keys().filter(|name| !self.readers.contains_key(*name)),
                self.limit,
            );
            // Only a list of clusters may lack some, and a cluster follows from its name.
            for name in self.told.keys().filter(|name| self.unlisted.keeps(name)) {
                all.entry(name.clone()).or_insert_with(|| Arc::new(cluster(name)));
            }
        }
        let told = all.iter().map(|(name, resource)| (name.clone(), Told::Has(resource.version))).collect();
        let is_news = std::mem::replace(&mut self.told, told) != self.told;
        (is_news || self.owes_update).then(|| Batch { resources: all.into_values().collect(), removed: Vec::new() })
    }

    fn news(&mut self) -> Option<Batch> {
        let (mut batch, mut size, mut is_owed) = (Batch::default(), 0, false);
        while size < FULL_UPDATE
            && let Some(name) = self.changed.pop_first()
        {
            let Some(latest) = self.readers.get(&name).and_then(Reader::latest) else { continue };
            is_owed |= self.owes_update && name == WILDCARD;
            batch.removed.extend(self.removals(&name, &latest));
            for resource in latest.by_name.values() {
                if size >= FULL_UPDATE {
                    self.changed.insert(name);
                    break;
                }
                let told = Told::Has(resource.version);
                if self.told.insert(resource.name.clone(), told) != Some(told) {
                    size += resource.message.value.len() + resource.name.len();
                    batch.resources.push(Arc::clone(resource));
                }
            }
        }
        (is_owed || !batch.is_empty()).then_some(batch)
    }

    /// What the client must be told is absent, now that the reader of `name` has `latest`.
    fn removals(&mut self, name: &Text, latest: &Resources) -> Vec<Text> {
        if !self.is_incremental {
            return Vec::new();
        }
        if name == WILDCARD {
            self.unlisted.update(latest, self.told.keys().filter(|name| !self.readers.contains_key(*name)), self.limit);
            let is_gone = |name: &Text| {
                !latest.by_name.contains_key(name) && !self.readers.contains_key(name) && !self.unlisted.keeps(name)
            };
            return self.told.extract_if(|name, _| is_gone(name)).map(|(name, _)| name).collect();
        }
        let is_news = latest.by_name.is_empty() && self.told.insert(name.clone(), Told::Absent) != Some(Told::Absent);
        Vec::from_iter(is_news.then(|| name.clone()))
    }

    fn second_try(&mut self) -> Option<Batch> {
        loop {
            let mut batch = self.second_tries.pop()?;
            if batch.keep_current(&self.told) {
                return Some(batch);
            }
        }
    }

    /// That of all that the client has been told, in whatever order.
    fn version(&self) -> Version {
        Version::of_all(self.told.values().filter_map(|told| if let Told::Has(one) = told { Some(*one) } else { None }))
    }
}

impl Batch {
    fn is_empty(&self) -> bool {
        self.resources.is_empty() && self.removed.is_empty()
    }

    /// Drops what a later update has overtaken. Returns whether anything is left.
    fn keep_current(&mut self, told: &HashMap<Text, Told>) -> bool {
        self.resources.retain(|one| is_as_told(one, told));
        self.removed.retain(|name| !matches!(told.get(name), Some(Told::Has(_))));
        !self.is_empty()
    }
}

fn is_as_told(resource: &Resource, told: &HashMap<Text, Told>) -> bool {
    told.get(&resource.name) == Some(&Told::Has(resource.version))
}

fn too_many(limit: usize) -> Status {
    Status::resource_exhausted(format!("a stream may ask for {limit} names of one type; raise xds.max_names"))
}
