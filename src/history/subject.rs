//! What history is filed under, and which of those subjects a name or a change leads to.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::report::Refusal;
use crate::catalog::{Coverage, ServiceId, Text};
use crate::key::{self, Group, Key, Qualifier, UDP_TAG};
use crate::lookup::{Rules, Snapshot};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// Its plain answer is untold while some source has no data. An absent name then proves nothing.
    Sources,
    /// With its tags. The local datacenter is `None`.
    Service(ServiceId),
    /// A local service's names that spell out the datacenter, if its other names may fail over.
    Pinned(ServiceId),
    /// By its name in the primary domain.
    Alias(Text),
    /// It exists while this datacenter's names are fetched on demand. An absent name there then proves nothing.
    Datacenter(Text),
}

/// The aliases that have no wildcard, under one version of the rules.
pub struct AliasIndex {
    pub rules: Arc<Rules>,
    /// By the name of a target's service. Under `None` are those that may depend on any.
    by_service: HashMap<Option<Text>, Vec<Subject>>,
}

/// A name as history can answer for it.
pub struct Name {
    pub shown: String,
    /// At each moment, the first of these that exists gives the answer. Each has the tags that apply to it.
    pub subjects: Vec<(Subject, Vec<Text>)>,
}

impl Subject {
    /// The key of its plain name. `None` if it has none under these rules.
    pub fn key(&self, snapshot: &Snapshot) -> Option<Key<'static>> {
        match self {
            Self::Sources | Self::Datacenter(_) => None,
            Self::Service(id) => Some(id.key().into_owned()),
            Self::Pinned(id) => Some(id.in_datacenter(Some(snapshot.local.name.as_ref()?)).key().into_owned()),
            Self::Alias(name) => snapshot.rules.key_of(name),
        }
    }

    /// The DNS name of one of its forms.
    pub fn name(&self, tag: Option<&str>, rules: &Rules) -> String {
        let plain = match self {
            Self::Sources | Self::Datacenter(_) => String::new(),
            Self::Service(id) | Self::Pinned(id) => rules.name_of(&id.key()),
            Self::Alias(name) => name.to_string(),
        };
        tag.map(|tag| format!("{tag}.{plain}")).unwrap_or(plain)
    }
}

impl AliasIndex {
    pub fn new(rules: &Arc<Rules>) -> Self {
        let mut by_service: HashMap<_, Vec<_>> = HashMap::default();
        for key in rules.aliases.exact_keys() {
            for (_, target) in rules.aliases.find(&key).iter().flat_map(|alias| alias.keys()) {
                let subject = Subject::Alias(rules.name_of(&key).into());
                by_service.entry(target.service_name().map(Text::from)).or_default().push(subject);
            }
        }
        Self { rules: Arc::clone(rules), by_service }
    }

    /// All that a change to this service may bear on. Its datacenter is `None` for the local one.
    pub fn touched_by(&self, id: &ServiceId) -> impl Iterator<Item = Subject> {
        let aliases = [Some(id.name.clone()), None].into_iter().filter_map(|name| self.by_service.get(&name));
        of_service(id).chain(aliases.flatten().cloned())
    }

    /// Every subject that may exist in this snapshot.
    pub fn all_in(&self, snapshot: &Snapshot) -> BTreeSet<Subject> {
        let services = snapshot.services().flat_map(|judged| of_service(&snapshot.relative(&judged.service.id)));
        let datacenters = snapshot.remote.iter().filter_map(|remote| remote.name.clone().map(Subject::Datacenter));
        let aliases = self.by_service.values().flatten().cloned();
        services.chain(datacenters).chain(aliases).chain([Subject::Sources]).collect()
    }
}

/// The local namesake of a remote service may fail over to it.
fn of_service(id: &ServiceId) -> impl Iterator<Item = Subject> + use<> {
    let (remote, local) = (id.datacenter.is_some().then(|| id.clone()), id.in_datacenter(None));
    remote.map(Subject::Service).into_iter().chain([Subject::Service(local.clone()), Subject::Pinned(local)])
}

impl Name {
    pub fn of(key: &Key<'_>, snapshot: &Snapshot) -> Result<Self, Refusal> {
        let rules = &snapshot.rules;
        if let Some(wildcard) = rules.aliases.find(key).filter(|matched| matched.alias.name.is_wildcard) {
            return match &wildcard.keys().map(|(_, target)| target).collect::<Vec<_>>()[..] {
                [only] => Ok(Self { shown: rules.name_of(key), subjects: Self::of_service(only, snapshot)? }),
                targets => {
                    let names: Vec<_> = targets.iter().map(|target| rules.name_of(target)).collect();
                    Err(Refusal::NotRecorded(format!(
                        "a wildcard's choice among targets; ask for {}",
                        names.join(" or ")
                    )))
                }
            };
        }
        let shown = rules.name_of(key);
        let mut subjects = vec![(Subject::Alias(shown.as_str().into()), Vec::new())];
        match Self::of_service(key, snapshot) {
            Ok(of_service) => subjects.extend(of_service),
            Err(_) if key.index().is_none() && matches!(key.subject, key::Subject::Alias { .. }) => {}
            Err(_) if key.index().is_none() && rules.aliases.find(key).is_some() => {}
            Err(refusal) => return Err(refusal),
        }
        Ok(Self { shown, subjects })
    }

    fn of_service(key: &Key<'_>, snapshot: &Snapshot) -> Result<Vec<(Subject, Vec<Text>)>, Refusal> {
        let not_recorded = |what: &str| Err(Refusal::NotRecorded(what.to_owned()));
        let (scope, datacenter) = (&key.scope, key.scope.datacenter());
        let key::Subject::Instances { group: Group::Service, name, tags, index: None } = &key.subject else {
            return not_recorded("this kind of name; ask for a service, one of its tags, or an alias");
        };
        let beyond_mirror = [Qualifier::Peer, Qualifier::SamenessGroup, Qualifier::Partition, Qualifier::Port];
        if beyond_mirror.into_iter().any(|qualifier| scope.get(qualifier).is_some()) {
            return not_recorded("peers, partitions, sameness groups or named ports; ask for the service itself");
        }
        match snapshot.datacenter(datacenter) {
            Some(known) if known.coverage == Coverage::OnDemand => {
                return not_recorded("names that are fetched on demand; add this datacenter to mirror_datacenters");
            }
            None if matches!(datacenter, Some(key::ALL_DATACENTERS | key::ANY_DATACENTER)) => {
                return not_recorded("all datacenters at once; ask for each");
            }
            _ => {}
        }
        let id = snapshot.relative(&ServiceId::new(datacenter, scope.namespace(), name));
        // In the order in which DNS spells them.
        let labels: Vec<Text> = tags.iter().rev().filter(|tag| *tag != UDP_TAG).map(|tag| Text::from(&**tag)).collect();
        let pinned = (datacenter.is_some() && id.datacenter.is_none()).then(|| Subject::Pinned(id.clone()));
        // Where the name is looked for while no mirror has the service.
        let remote = match datacenter {
            Some(_) => Vec::from_iter(id.datacenter.clone()),
            None => snapshot.rules.operator_policy(name).failover.to_vec(),
        };
        let remote = remote.into_iter().map(Subject::Datacenter);
        Ok(pinned
            .into_iter()
            .chain([Subject::Service(id)])
            .chain(remote)
            .map(|subject| (subject, labels.clone()))
            .collect())
    }
}
