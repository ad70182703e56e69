//! One [`Key`] for both spellings of a name: `primary.db.service.dc1.consul` and
//! `/_consul/dc1/service/db/primary`. A key holds lower-cased labels, never a joined string.

mod addresses;
mod domain;
mod labels;
mod name;
mod path;
mod pattern;
mod scope;
#[cfg(test)]
mod tests;
mod text;

use std::borrow::Cow;

use smallvec::SmallVec;

pub use addresses::Addresses;
pub use domain::{Domain, is_host_name, wire_labels};
pub use labels::{Labels, NameBuffer};
pub use name::NameForm;
pub use path::{ROOT, encode_segment};
pub use pattern::Pattern;
pub use scope::{Qualifier, Scope};
pub use text::parse_labels;

/// Borrowed from the packet on the DNS path, owned elsewhere.
pub type Label<'a> = Cow<'a, str>;

/// In key order: `primary.qa.db` gives `qa`, then `primary`.
pub type Tags<'a> = SmallVec<[Label<'a>; 4]>;

/// The namespace of a key that names none.
pub const DEFAULT_NAMESPACE: &str = "default";

/// Stands for every datacenter, unless a real one has this name.
pub const ALL_DATACENTERS: &str = "all";

/// Always stands for every datacenter.
pub const ANY_DATACENTER: &str = "*";

/// The tag of `_web._udp`. It filters by `udp` only where an instance has that tag.
pub const UDP_TAG: &str = "_udp";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key<'a> {
    pub scope: Scope<'a>,
    pub subject: Subject<'a>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject<'a> {
    /// The scope itself: `/_consul`, `/_consul/dc1`.
    Scope,
    /// A qualifier that still lacks its value: `/_consul/ns`.
    Qualifier(Qualifier),
    /// `/_consul/service`, `/_consul/node`.
    Folder(Kind),
    /// `/_consul/datacenters`, or one entry of it.
    Datacenters(Option<Label<'a>>),
    /// Anything that resolves to instances. `index` picks one of those served.
    Instances {
        group: Group,
        name: Label<'a>,
        tags: Tags<'a>,
        index: Option<usize>,
    },
    Node(Label<'a>),
    Addr(Addresses),
    Virtual(Label<'a>),
    /// An alias whose name is no key's, at `/name/<name>`. Its scope is empty.
    Alias {
        name: Label<'a>,
        index: Option<usize>,
    },
}

/// The ways to name a set of instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    Service,
    Query,
    Connect,
    Ingress,
    /// One instance of a service. The labels of its ID stand where tags would.
    Instance,
}

/// The keyword between a key's scope and its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Instances(Group),
    Node,
    Addr,
    Virtual,
}

impl Kind {
    pub const SERVICE: Self = Self::Instances(Group::Service);

    pub const INSTANCE: Self = Self::Instances(Group::Instance);

    /// `instance` is left out, since it may also be a datacenter; see [`Scope::parse`].
    pub fn parse(label: &str) -> Option<Self> {
        Some(match label {
            "service" => Self::SERVICE,
            "query" => Self::Instances(Group::Query),
            "connect" => Self::Instances(Group::Connect),
            "ingress" => Self::Instances(Group::Ingress),
            "node" => Self::Node,
            "addr" => Self::Addr,
            "virtual" => Self::Virtual,
            _ => return None,
        })
    }

    pub fn keyword(self) -> &'static str {
        match self {
            Self::Instances(Group::Service) => "service",
            Self::Instances(Group::Query) => "query",
            Self::Instances(Group::Connect) => "connect",
            Self::Instances(Group::Ingress) => "ingress",
            Self::Instances(Group::Instance) => "instance",
            Self::Node => "node",
            Self::Addr => "addr",
            Self::Virtual => "virtual",
        }
    }
}

impl<'a> Key<'a> {
    /// The untagged key of a service. `name` must be lower-cased.
    pub fn service(scope: Scope<'a>, name: &'a str) -> Self {
        Self { scope, subject: Subject::untagged(Group::Service, name) }
    }

    /// `name` must be lower-cased.
    pub fn alias(name: &'a str) -> Self {
        Self { scope: Scope::default(), subject: Subject::Alias { name: name.into(), index: None } }
    }

    /// Which one of the served instances it picks, if any.
    pub fn index(&self) -> Option<usize> {
        match self.subject {
            Subject::Instances { index, .. } | Subject::Alias { index, .. } => index,
            _ => None,
        }
    }

    /// The name of the only services that its outcome depends on, if there are such.
    pub fn service_name(&self) -> Option<&str> {
        match &self.subject {
            // A mesh name also depends on the proxies, which have names of their own.
            Subject::Instances { group, name, .. } if *group != Group::Connect => Some(name),
            _ => None,
        }
    }

    pub fn into_owned(self) -> Key<'static> {
        let subject = match self.subject {
            Subject::Scope => Subject::Scope,
            Subject::Qualifier(qualifier) => Subject::Qualifier(qualifier),
            Subject::Folder(kind) => Subject::Folder(kind),
            Subject::Datacenters(name) => Subject::Datacenters(name.map(owned)),
            Subject::Instances { group, name, tags, index } => {
                Subject::Instances { group, name: owned(name), tags: tags.into_iter().map(owned).collect(), index }
            }
            Subject::Node(name) => Subject::Node(owned(name)),
            Subject::Addr(addresses) => Subject::Addr(addresses),
            Subject::Virtual(name) => Subject::Virtual(owned(name)),
            Subject::Alias { name, index } => Subject::Alias { name: owned(name), index },
        };
        Key { scope: self.scope.into_owned(), subject }
    }

    /// The labels after the root, in key order and without the index.
    fn labels(&self) -> Vec<Label<'_>> {
        let mut labels: Vec<Label<'_>> = self.scope.labels().map(Cow::from).collect();
        match &self.subject {
            Subject::Scope => {}
            Subject::Qualifier(qualifier) => labels.push(qualifier.label().into()),
            Subject::Folder(kind) => labels.push(kind.keyword().into()),
            Subject::Datacenters(name) => {
                labels.push(path::DATACENTERS.into());
                labels.extend(name.as_deref().map(Cow::from));
            }
            Subject::Instances { group, name, tags, .. } => {
                labels.extend([Kind::Instances(*group).keyword(), name].map(Cow::from));
                labels.extend(tags.iter().map(|tag| Cow::from(&**tag)));
            }
            Subject::Node(name) => labels.extend([Kind::Node.keyword(), name].map(Cow::from)),
            Subject::Addr(addresses) => {
                labels.extend([Kind::Addr.keyword().into(), addresses.to_string().into()]);
            }
            Subject::Virtual(name) => labels.extend([Kind::Virtual.keyword(), name].map(Cow::from)),
            Subject::Alias { name, .. } => labels.push(Cow::from(&**name)),
        }
        labels
    }
}

impl<'a> Subject<'a> {
    pub fn untagged(group: Group, name: &'a str) -> Self {
        Self::Instances { group, name: name.into(), tags: Tags::new(), index: None }
    }
}

fn owned(label: Label<'_>) -> Label<'static> {
    Cow::Owned(label.into_owned())
}
