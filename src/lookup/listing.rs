//! What lies directly beneath a key, and the list of local services.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::certainty::{Area, Claim, certainty};
use super::{Asker, Certainty, Datacenter, Doubt, Endpoint, Found, Gap, Hit, Outcome, Reach, View};
use crate::catalog::{Coverage, Supplies};
use crate::key::{DEFAULT_NAMESPACE, Group, Key, Kind, Qualifier, Scope, Subject, Tags, encode_segment};

pub struct Child {
    /// What to append to the parent's path: encoded, and with a trailing slash if it has children itself.
    pub segment: String,
    pub content: Content,
}

pub enum Content {
    Instance(Arc<Endpoint>),
    Key(Box<Key<'static>>, Role),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A key without children.
    Leaf,
    Folder,
    /// A tag, which repeats some of its service's instances.
    Tag,
    /// A folder that repeats the local datacenter's, without naming it.
    Local,
    Datacenters,
    Nodes,
}

impl Child {
    fn new(name: &str, scope: Scope<'_>, subject: Subject<'_>, role: Role) -> Self {
        let key = Key { scope: scope.into_owned(), ..Key { scope: Scope::default(), subject }.into_owned() };
        let segment = format!("{}{}", encode_segment(name), if role == Role::Leaf { "" } else { "/" });
        Self { segment, content: Content::Key(Box::new(key), role) }
    }
}

impl<'a> View<'a> {
    /// The DNS name of each local service, and whether one that is not among them is surely absent.
    #[cfg(feature = "xds")]
    pub fn local_service_names(self) -> Outcome<'a, (Vec<String>, bool)> {
        let local = &self.snapshot.local;
        let can_claim = |claim| certainty(self.snapshot, Area::In(Reach::One(local)), claim);
        can_claim(Claim::Listed)?;
        let domain = self.snapshot.rules.domains.first().filter(|_| local.coverage != Coverage::OnDemand);
        let domain = domain.ok_or(Gap::NotListable)?;
        let services = local.services(DEFAULT_NAMESPACE).map(|judged| &judged.service.id.name);
        let names = services.filter_map(|name| Key::service(Scope::default(), name).name(domain));
        Ok((names.collect(), can_claim(Claim::Nothing).is_ok()))
    }

    /// `hit` is what `key` gave.
    pub fn children(self, key: &Key<'_>, hit: &Hit<'a>) -> Outcome<'a, Vec<Child>> {
        self.children_starting(key, hit, "")
    }

    /// May leave out services whose names do not begin with `start`. confd reads a prefix for every
    /// service of a template, and that must not sort the whole catalog.
    pub fn children_starting(self, key: &Key<'_>, hit: &Hit<'a>, start: &str) -> Outcome<'a, Vec<Child>> {
        match hit {
            Hit::Instances(found) => Ok(of_service(key, found)),
            Hit::Node(_) | Hit::Addr(_) => Ok(Vec::new()),
            Hit::Folder(reach) => {
                let area = area_of(key, *reach);
                certainty(self.snapshot, area, Claim::Listed)?;
                let children = self.of_folder(key, *reach, start).ok_or(Gap::NotListable)?;
                if children.is_empty() {
                    certainty(self.snapshot, area, Claim::Nothing)?;
                }
                Ok(children)
            }
        }
    }

    /// Fails unless a search of the whole catalog that found nothing can be believed.
    pub fn confirm_nothing(self) -> Result<Certainty, Doubt<'a>> {
        certainty(self.snapshot, Area::Everywhere, Claim::Nothing)
    }

    /// That of a reply about this key, or with `None` about the whole catalog.
    pub fn certainty(self, key: Option<&Key<'_>>) -> Certainty {
        let of_area = |area| certainty(self.snapshot, area, Claim::Exists).unwrap_or_default();
        let Some(key) = key.filter(|_| !self.snapshot.is_all_live || !self.fetched.is_empty()) else {
            return of_area(Area::Everywhere);
        };
        match self.lookup(key, Asker::default()) {
            Ok(Hit::Instances(found)) => found.certainty,
            Ok(Hit::Node(found)) => found.certainty,
            Ok(Hit::Folder(reach)) => of_area(area_of(key, reach)),
            Err(Gap::Unknown(_, certainty)) => certainty,
            Ok(Hit::Addr(_)) | Err(_) => of_area(Area::Everywhere),
        }
    }

    /// `None` if it is not wholly mirrored.
    fn of_folder(self, key: &Key<'_>, reach: Reach<'a>, start: &str) -> Option<Vec<Child>> {
        let (scope, namespace) = (&key.scope, key.scope.namespace());
        let datacenters = || reach.datacenters(self.snapshot);
        let qualifiers = [Qualifier::Peer, Qualifier::SamenessGroup, Qualifier::Partition, Qualifier::Port];
        let is_unmirrored_namespace = datacenters().any(|datacenter| datacenter.supplies() == Supplies::Namespaces)
            && !datacenters().any(|datacenter| datacenter.has_namespace(namespace));
        if is_unmirrored_namespace
            || datacenters().any(|datacenter| datacenter.coverage == Coverage::OnDemand)
            || qualifiers.into_iter().any(|qualifier| scope.get(qualifier).is_some())
        {
            return None;
        }

        let qualified = |qualifier, name: &str| {
            Child::new(name, scope.clone().with(qualifier, name.to_owned()), Subject::Scope, Role::Folder)
        };
        let inside = |name, subject, role| Child::new(name, scope.clone(), subject, role);
        Some(match &key.subject {
            Subject::Scope => self.of_scope(scope, reach),
            Subject::Qualifier(Qualifier::Datacenter) if scope.datacenter().is_none() => {
                self.datacenter_names().map(|name| qualified(Qualifier::Datacenter, name)).collect()
            }
            Subject::Qualifier(Qualifier::Namespace) if scope.get(Qualifier::Namespace).is_none() => {
                self.other_namespaces(reach).map(|name| qualified(Qualifier::Namespace, name)).collect()
            }
            Subject::Datacenters(None) => self
                .datacenter_names()
                .map(|name| inside(name, Subject::Datacenters(Some(name.into())), Role::Leaf))
                .collect(),
            Subject::Datacenters(Some(_)) => Vec::new(),
            Subject::Folder(Kind::Instances(group @ (Group::Service | Group::Instance))) => {
                let services = datacenters().flat_map(|datacenter| datacenter.services(namespace));
                let aliases = &self.snapshot.rules.aliases;
                let is_here = |name: &&str| {
                    let own = Key { scope: scope.clone().into_owned(), subject: Subject::untagged(*group, name) }
                        .into_owned();
                    aliases.shadowed(name).any(|key| *key == own)
                };
                let names = services
                    .map(|judged| judged.service.id.name.as_str())
                    .chain(aliases.shadowed_services().filter(is_here));
                let names = names.filter(|name| name.starts_with(start));
                sorted(names).map(|name| inside(name, Subject::untagged(*group, name), Role::Folder)).collect()
            }
            Subject::Instances { group: Group::Instance, name, .. } => {
                let services = datacenters().filter_map(|datacenter| datacenter.service(namespace, name));
                let of_id = |id: &str| {
                    let tags = Tags::from_iter([id.to_owned().into()]);
                    let subject =
                        Subject::Instances { group: Group::Instance, name: name.to_string().into(), tags, index: None };
                    Child::new(id, scope.clone(), subject, Role::Folder)
                };
                sorted(services.flat_map(|judged| judged.id_index().ids())).map(of_id).collect()
            }
            Subject::Folder(Kind::Node) if matches!(reach, Reach::One(_)) => {
                let names = datacenters().flat_map(|datacenter| datacenter.nodes.names()).map(|name| name.as_str());
                sorted(names).map(|name| inside(name, Subject::Node(name.into()), Role::Leaf)).collect()
            }
            _ => return None,
        })
    }

    fn of_scope(self, scope: &Scope<'_>, reach: Reach<'a>) -> Vec<Child> {
        let is_root = *scope == Scope::default();
        let role = if is_root { Role::Local } else { Role::Folder };
        let inside = |name, subject, role| Child::new(name, scope.clone(), subject, role);

        let mut children = vec![inside(Kind::SERVICE.keyword(), Subject::Folder(Kind::SERVICE), role)];
        if scope.get(Qualifier::Namespace).is_none() {
            if matches!(reach, Reach::One(_)) {
                children.push(inside(Kind::Node.keyword(), Subject::Folder(Kind::Node), Role::Nodes));
            }
            if self.other_namespaces(reach).next().is_some() {
                children.push(inside(Qualifier::Namespace.label(), Subject::Qualifier(Qualifier::Namespace), role));
            }
        }
        if is_root {
            children.push(inside("datacenters", Subject::Datacenters(None), Role::Datacenters));
            children.extend(self.datacenter_names().map(datacenter_folder));
        }
        children.sort_by(|a, b| a.segment.cmp(&b.segment));
        children
    }

    fn datacenter_names(self) -> impl Iterator<Item = &'a str> {
        sorted(self.snapshot.datacenters().filter_map(|datacenter| datacenter.name.as_deref()))
    }

    fn other_namespaces(self, reach: Reach<'a>) -> impl Iterator<Item = &'a str> {
        let namespaces = reach.datacenters(self.snapshot).flat_map(Datacenter::namespaces);
        sorted(namespaces.filter(|name| *name != DEFAULT_NAMESPACE))
    }
}

/// Any source may know of another datacenter, so a listing that names them rests on all.
fn area_of<'a>(key: &Key<'_>, reach: Reach<'a>) -> Area<'a> {
    match key.subject {
        Subject::Datacenters(_) | Subject::Qualifier(Qualifier::Datacenter) => Area::Everywhere,
        Subject::Scope if key.scope == Scope::default() => Area::Everywhere,
        _ => Area::In(reach),
    }
}

/// Indexes, then the tags of all instances, served or not.
fn of_service(key: &Key<'_>, found: &Found<'_>) -> Vec<Child> {
    let indexed =
        |(index, endpoint): (usize, _)| Child { segment: index.to_string(), content: Content::Instance(endpoint) };
    let mut children: Vec<Child> = found.served().iter().cloned().enumerate().map(indexed).collect();
    if let Subject::Instances { group, name, tags, .. } = &key.subject
        && tags.is_empty()
    {
        children.extend(sorted(found.services.iter().flat_map(|service| service.tags())).map(|tag| {
            let tags = Tags::from_iter([tag.into()]);
            let subject = Subject::Instances { group: *group, name: name.clone(), tags, index: None };
            Child::new(tag, key.scope.clone(), subject, Role::Tag)
        }));
    }
    children
}

/// Two segments, `dc/<name>/`, where the name alone would be misread.
fn datacenter_folder(name: &str) -> Child {
    let scope = Scope::new(Some(name), DEFAULT_NAMESPACE);
    let segment = scope.labels().map(|label| format!("{}/", encode_segment(label))).collect();
    Child { segment, ..Child::new(name, scope, Subject::Scope, Role::Folder) }
}

/// Without repeats, and without the empty name, which no key can spell.
fn sorted<'a>(names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    names.filter(|name| !name.is_empty()).collect::<BTreeSet<_>>().into_iter()
}
