//! The facts that most instances lack. They share one allocation, so that an instance without any
//! of them pays for a pointer only.

use super::{Extras, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Details {
    pub kind: ServiceKind,
    pub ports: Vec<NamedPort>,
    pub locality: Locality,
    pub extras: Option<Box<Extras>>,
}

/// Consul's `Kind`, with `Connect.Native` as one more case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum ServiceKind {
    #[default]
    Typical,
    /// It joins the service mesh itself, with no proxy.
    ConnectNative,
    /// A sidecar for the service with this name.
    ConnectProxy { destination: Text },
    /// A gateway, with the kind as Consul spells it, such as `mesh-gateway`.
    Gateway(Text),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NamedPort {
    pub name: Text,
    pub port: u16,
}

/// Where the registry says that something runs. A part that it does not give is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Locality {
    pub region: Text,
    pub zone: Text,
}

impl Details {
    pub const NONE: &'static Self = &Self {
        kind: ServiceKind::Typical,
        ports: Vec::new(),
        locality: Locality { region: Text::const_new(""), zone: Text::const_new("") },
        extras: None,
    };

    pub fn extras(&self) -> &Extras {
        self.extras.as_deref().unwrap_or(Extras::NONE)
    }

    /// The value for [`Instance::details`](super::Instance::details): `None` if it says nothing.
    pub fn boxed(self) -> Option<Box<Self>> {
        (self != *Self::NONE).then(|| Box::new(self))
    }
}
