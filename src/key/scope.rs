//! Where a key points: datacenter, namespace and the rarer qualifiers. Names and paths share
//! this grammar, since one is the other read backwards.

use smallvec::SmallVec;

use super::{DEFAULT_NAMESPACE, Kind, Label, is_host_name, owned, path::DATACENTERS};

/// In the order in which a key spells them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Qualifier {
    Datacenter,
    Peer,
    SamenessGroup,
    Partition,
    Namespace,
    Port,
}

impl Qualifier {
    const ALL: [Self; 6] =
        [Self::Datacenter, Self::Peer, Self::SamenessGroup, Self::Partition, Self::Namespace, Self::Port];

    pub fn label(self) -> &'static str {
        match self {
            Self::Datacenter => "dc",
            Self::Peer => "peer",
            Self::SamenessGroup => "sg",
            Self::Partition => "ap",
            Self::Namespace => "ns",
            Self::Port => "port",
        }
    }

    fn parse(label: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|qualifier| qualifier.label() == label)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope<'a>([Option<Label<'a>>; Qualifier::ALL.len()]);

/// What follows the scope, with the position of the first label that is still unread.
pub(super) enum Rest {
    Nothing,
    Qualifier(Qualifier),
    Kind(Kind, usize),
    /// An RFC 2782 name that leaves out `service`.
    Underscore(usize),
}

impl<'a> Scope<'a> {
    /// The usual scope. The default namespace is left out, as people write it.
    pub fn new(datacenter: Option<&'a str>, namespace: &'a str) -> Self {
        let mut scope = Self::default();
        scope.0[Qualifier::Datacenter as usize] = datacenter.map(Label::from);
        scope.0[Qualifier::Namespace as usize] = (namespace != DEFAULT_NAMESPACE).then(|| namespace.into());
        scope
    }

    pub fn with(mut self, qualifier: Qualifier, value: impl Into<Label<'a>>) -> Self {
        self.0[qualifier as usize] = Some(value.into());
        self
    }

    pub fn get(&self, qualifier: Qualifier) -> Option<&str> {
        self.0[qualifier as usize].as_deref()
    }

    pub fn datacenter(&self) -> Option<&str> {
        self.get(Qualifier::Datacenter)
    }

    pub fn namespace(&self) -> &str {
        self.get(Qualifier::Namespace).unwrap_or(DEFAULT_NAMESPACE)
    }

    pub fn into_owned(self) -> Scope<'static> {
        Scope(self.0.map(|value| value.map(owned)))
    }

    /// Reads labels in key order up to the keyword. `instance` is the keyword only where the labels
    /// make no sense with it as a datacenter or namespace, so a real one of that name keeps its names.
    pub(super) fn parse(label: impl Fn(usize) -> Option<&'a str>) -> Option<(Self, Rest)> {
        let mut scope = Self::default();
        let mut at = 0;
        let rest = loop {
            let Some(current) = label(at) else { break Rest::Nothing };
            if let Some(kind) = Kind::parse(current) {
                break Rest::Kind(kind, at + 1);
            }
            if current.starts_with('_') {
                break Rest::Underscore(at);
            }
            let (qualifier, value, width) = match (Qualifier::parse(current), label(at + 1)) {
                (Some(qualifier), None) => break Rest::Qualifier(qualifier),
                (Some(qualifier), Some(next)) if at > 0 || !is_datacenter_before(qualifier, next) => {
                    (qualifier, next, 2)
                }
                _ if at == 0 => (Qualifier::Datacenter, current, 1),
                // Consul Enterprise's `<service>.service.<namespace>.<datacenter>`.
                (_, Some(next)) if at == 1 && Kind::parse(next).is_some() => (Qualifier::Namespace, current, 1),
                _ => return Self::parse_up_to_instance(&label),
            };
            if scope.0[qualifier as usize].replace(value.into()).is_some() {
                return None;
            }
            at += width;
        };
        let in_two_places = scope.datacenter().is_some() && scope.get(Qualifier::Peer).is_some();
        (!in_two_places).then_some((scope, rest))
    }

    #[cold]
    fn parse_up_to_instance(label: &dyn Fn(usize) -> Option<&'a str>) -> Option<(Self, Rest)> {
        let keyword = (0..).map_while(label).position(|one| one == Kind::INSTANCE.keyword())?;
        let scope = match Self::parse(|at| label(at).filter(|_| at < keyword))? {
            (scope, Rest::Nothing) => scope,
            (_, Rest::Qualifier(_)) if keyword == 1 => Self::new(label(0), DEFAULT_NAMESPACE),
            _ => return None,
        };
        Some((scope, Rest::Kind(Kind::INSTANCE, keyword + 1)))
    }

    /// `<subject>.<kind>.<scope>`, to be followed by a domain. `None` if DNS cannot spell it.
    pub fn name_of(&self, kind: Kind, subject: &str) -> Option<String> {
        let mut labels: SmallVec<[&str; 8]> = self.labels().collect();
        if labels.iter().any(|label| label.contains('.')) {
            return None;
        }
        labels.extend([kind.keyword(), subject]);
        labels.reverse();
        Some(labels.join(".")).filter(|name| is_host_name(name))
    }

    /// In key order. A lone datacenter goes without `dc`, unless its name would be misread.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        let bare = self.0.iter().flatten().count() == 1 && self.datacenter().is_some_and(can_stand_bare);
        Qualifier::ALL
            .into_iter()
            .filter_map(|qualifier| Some([qualifier.label(), self.get(qualifier)?]))
            .flatten()
            .skip(usize::from(bare))
    }
}

/// `sg` and `ap` are likely names for a datacenter, as in `web.service.sg.consul`. `ns` and `dc`
/// are not, while `ingress` is a likely name for a namespace.
fn is_datacenter_before(qualifier: Qualifier, next: &str) -> bool {
    !matches!(qualifier, Qualifier::Datacenter | Qualifier::Namespace)
        && (Kind::parse(next).is_some() || next.starts_with('_'))
}

fn can_stand_bare(datacenter: &str) -> bool {
    Kind::parse(datacenter).is_none()
        && Qualifier::parse(datacenter).is_none()
        && !datacenter.starts_with('_')
        && datacenter != DATACENTERS
}
