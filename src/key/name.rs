//! A key as a DNS name.

use super::scope::Rest;
use super::{
    ALL_DATACENTERS, ANY_DATACENTER, Addresses, Domain, Group, Key, Kind, Label, Labels, NameBuffer, Qualifier, Scope,
    Subject, Tags, UDP_TAG, text,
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
        let wire = text::wire(&text::parse(name)?)?;
        let mut buffer = NameBuffer::default();
        let labels = buffer.load(&wire)?;
        let inner = domains.iter().filter_map(|domain| labels.strip(domain)).min_by_key(|inner| inner.len())?;
        Key::from_labels(inner).map(|(key, _)| key.into_owned())
    }

    /// The DNS name that leads to this key, without the trailing dot. It need not be a host name,
    /// since a label may hold any byte. `None` if there is none, as for an index or a label over 63 bytes.
    pub fn name(&self, domain: &Domain) -> Option<String> {
        if let Subject::Alias { name, index } = &self.subject {
            return index.is_none().then(|| name.to_string());
        }
        let mut key = self.clone();
        if key.scope.datacenter() == Some(ANY_DATACENTER) {
            key.scope = key.scope.with(Qualifier::Datacenter, ALL_DATACENTERS);
        }
        key.spelled(domain, Dots::Separate).or_else(|| key.spelled(domain, Dots::Escaped))
    }

    /// Its labels and the domain with dots between them, whether or not DNS could ask for that.
    pub fn dotted(&self, domain: &Domain) -> String {
        let labels = self.labels();
        labels.iter().rev().map(AsRef::as_ref).chain([domain.as_str()]).collect::<Vec<&str>>().join(".")
    }

    /// `None` unless a query for the name would be read as this key.
    fn spelled(&self, domain: &Domain, dots: Dots) -> Option<String> {
        let mut expected = self.clone();
        if let (Dots::Separate, Subject::Instances { tags, .. }) = (dots, &mut expected.subject) {
            // Lookup joins these labels again where the service has the dotted tag.
            *tags = tags.iter().flat_map(|tag| tag.rsplit('.')).map(|label| label.to_owned().into()).collect();
        }
        let in_key_order = expected.labels();
        let mut labels: Vec<&str> = in_key_order.iter().rev().map(AsRef::as_ref).collect();
        let spans_labels = matches!(
            self.subject,
            Subject::Node(_) | Subject::Addr(_) | Subject::Instances { group: Group::Query, .. }
        );
        if let (Dots::Separate, true, Some(&first)) = (dots, spans_labels, labels.first()) {
            labels.splice(..1, first.split('.'));
        }
        labels.extend(domain.as_str().split('.'));

        let mut buffer = NameBuffer::default();
        let (parsed, _) = Key::from_labels(buffer.load(&text::wire(&labels)?)?.strip(domain)?)?;
        (parsed.into_owned() == expected.clone().into_owned()).then(|| text::spell(&labels))
    }
}

/// How to spell a dot in a tag, or in the name of a node or a query.
#[derive(Clone, Copy)]
enum Dots {
    /// Between two labels, as people write it.
    Separate,
    /// Within a label, which is the only way for a service's name.
    Escaped,
}

fn subject(kind: Kind, labels: Labels<'_>) -> Option<Subject<'_>> {
    let Some(first) = labels.get(0) else {
        return Some(Subject::Folder(kind));
    };
    let with_tags = |group| Subject::Instances {
        group,
        name: first.into(),
        tags: (1..labels.len()).filter_map(|index| labels.get(index).map(Label::from)).collect(),
        index: None,
    };
    Some(match kind {
        Kind::Instances(Group::Service) => rfc2782_service(labels).unwrap_or_else(|| with_tags(Group::Service)),
        Kind::Instances(Group::Instance) => with_tags(Group::Instance),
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
