//! A key as a DNS name.

use super::domain::fits_wire;
use super::scope::Rest;
use super::{
    ALL_DATACENTERS, ANY_DATACENTER, Addresses, Domain, Group, Key, Kind, Label, Labels, NameBuffer, Scope, Subject,
    Tags, UDP_TAG, is_host_name, wire_labels,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameForm {
    Plain,
    /// `_web._tcp.consul`, which has SRV records and no others.
    SrvOnly,
}

impl<'a> Key<'a> {
    /// Parses what stands left of the domain. `None` if no key has this shape.
    pub fn from_labels(labels: Labels<'a>) -> Option<(Self, NameForm)> {
        let (scope, rest) = Scope::parse(|index| labels.get(index))?;
        let (subject, form) = match rest {
            Rest::Nothing => (Subject::Scope, NameForm::Plain),
            Rest::Qualifier(qualifier) => (Subject::Qualifier(qualifier), NameForm::Plain),
            Rest::Kind(kind, at) => (subject(kind, labels.skip(at))?, NameForm::Plain),
            Rest::Underscore(at) if at + 1 == labels.len() => (Subject::Folder(Kind::SERVICE), NameForm::Plain),
            Rest::Underscore(at) => (rfc2782_service(labels.skip(at))?, NameForm::SrvOnly),
        };
        Some((Self { scope, subject }, form))
    }

    /// Parses a name as people type it, in any case and with or without the trailing dot.
    pub fn from_name(name: &str, domains: &[Domain]) -> Option<Key<'static>> {
        let name = name.strip_suffix('.').unwrap_or(name);
        let wire: Vec<u8> = fits_wire(name).then(|| wire_labels(name).chain([0]).collect())?;
        let mut buffer = NameBuffer::default();
        let labels = buffer.load(&wire)?;
        let inner = domains.iter().filter_map(|domain| labels.strip(domain)).min_by_key(|inner| inner.len())?;
        Key::from_labels(inner).map(|(key, _)| key.into_owned())
    }

    /// The DNS name without the trailing dot. `None` for a key that resolvers cannot ask for: an
    /// index, or a label with a colon or over 63 bytes, or a service with a dot in its name.
    pub fn name(&self, domain: &Domain) -> Option<String> {
        let spellable = match &self.subject {
            Subject::Datacenters(_) | Subject::Instances { index: Some(_), .. } => false,
            Subject::Instances { group: Group::Service, name, .. } => !name.contains('.'),
            Subject::Instances { group, name, tags, .. } => {
                tags.is_empty() && (*group == Group::Query || !name.contains('.'))
            }
            _ => true,
        };
        let mut labels = self.labels();
        if self.scope.datacenter() == Some(ANY_DATACENTER) {
            *labels.iter_mut().find(|label| *label == ANY_DATACENTER)? = ALL_DATACENTERS.into();
        }
        labels.reverse();
        labels.push(domain.as_str().into());
        let name = labels.join(".");
        (spellable && is_host_name(&name) && self.scope.labels().all(|label| !label.contains('.'))).then_some(name)
    }
}

fn subject(kind: Kind, labels: Labels<'_>) -> Option<Subject<'_>> {
    let Some(first) = labels.get(0) else {
        return Some(Subject::Folder(kind));
    };
    Some(match kind {
        Kind::Instances(Group::Service) => rfc2782_service(labels).unwrap_or_else(|| Subject::Instances {
            group: Group::Service,
            name: first.into(),
            tags: (1..labels.len()).filter_map(|index| labels.get(index).map(Label::from)).collect(),
            index: None,
        }),
        Kind::Instances(Group::Query) => {
            Subject::untagged(Group::Query, rfc2782(labels).map_or(labels.as_str(), |(name, _)| name))
        }
        // Consul ignores what stands left of a mesh service's name.
        Kind::Instances(group) => Subject::untagged(group, first),
        Kind::Node => Subject::Node(labels.as_str().into()),
        Kind::Addr => Subject::Addr(Addresses::parse(labels.as_str())?),
        Kind::Virtual => Subject::Virtual(first.into()),
    })
}

/// The name without its underscore, and the protocol label with it.
fn rfc2782(labels: Labels<'_>) -> Option<(&str, &str)> {
    if labels.len() != 2 {
        return None;
    }
    let protocol = labels.get(0).filter(|label| label.starts_with('_'))?;
    Some((labels.get(1)?.strip_prefix('_')?, protocol))
}

fn rfc2782_service(labels: Labels<'_>) -> Option<Subject<'_>> {
    let (name, protocol) = rfc2782(labels)?;
    let tag = match protocol {
        "_tcp" => None,
        UDP_TAG => Some(UDP_TAG),
        other => other.strip_prefix('_'),
    };
    Some(Subject::Instances {
        group: Group::Service,
        name: name.into(),
        tags: Tags::from_iter(tag.map(Label::from)),
        index: None,
    })
}
