//! The lookup's outcomes in HTTP's terms: something to show, or a status.

use axum::http::StatusCode;

use crate::http::Failure;
use crate::http::answers::{Gap, Part, to_json};
use crate::http::views::{AddrView, Entry, NodeKeyView};
use crate::key::{Addresses, Key, Subject};
use crate::lookup::{Filter, Found, FoundNode, Miss, Outcome, Reach, View};

pub enum Hit<'a> {
    /// There may be none that is served.
    Instances(Found<'a>),
    Node(FoundNode<'a>),
    Addr(Addresses),
    Folder(Reach<'a>),
}

/// What a key without children holds.
pub enum Value {
    Instance(Entry),
    /// A datacenter's name.
    Name(String),
    Json(String),
}

pub fn find<'a>(view: View<'a>, key: &Key<'_>, filter: Filter<'_>) -> Result<Hit<'a>, Gap> {
    Err(Gap::Failure(match view.lookup(key, filter) {
        Outcome::Found(found) | Outcome::Empty(found) => return Ok(Hit::Instances(found)),
        Outcome::Node(node) => return Ok(Hit::Node(node)),
        Outcome::Addr(addresses) => return Ok(Hit::Addr(addresses)),
        Outcome::Folder(reach) => return Ok(Hit::Folder(reach)),
        Outcome::NeedsFetch(demands) => return Err(Gap::Needs(demands)),
        Outcome::Unknown(miss) => Failure::not_found(describe(miss, key)),
        Outcome::CannotTell(doubt) => Failure::cannot_tell(doubt),
        Outcome::NeedsRelay => Failure::new(
            StatusCode::NOT_IMPLEMENTED,
            "only Consul's DNS knows virtual addresses, sameness groups and named ports; ask for this name over DNS",
        ),
    }))
}

fn describe(miss: Miss, key: &Key<'_>) -> String {
    match miss {
        Miss::Datacenter => format!("{key} is in no known datacenter; /_consul/datacenters lists them"),
        Miss::Namespace => format!("there is no namespace {:?}; /_consul/ns lists them", key.scope.namespace()),
        Miss::Service => format!("no source has {key}; /explain{key} gives similar names"),
        Miss::Node => format!("no source has {key}; /_consul/node lists the nodes"),
    }
}

impl Hit<'_> {
    /// `None` for a key with children.
    pub fn value(&self, view: View<'_>, key: &Key<'_>) -> Result<Option<Value>, Failure> {
        Ok(Some(match (self, &key.subject) {
            (Self::Instances(found), Subject::Instances { index: Some(index), .. }) => {
                let endpoint = found.served().get(*index).ok_or_else(|| {
                    let count = found.served().len();
                    Failure::not_found(format_args!("there is no {key}: {count} are served, and they count from 0"))
                })?;
                Value::Instance(Entry::new(view.snapshot, endpoint))
            }
            (Self::Node(node), _) => Value::Json(to_json(&NodeKeyView::new(view.snapshot, key, node))),
            (Self::Addr(addresses), _) => {
                let addresses = addresses.iter().map(|ip| ip.to_string()).collect();
                Value::Json(to_json(&AddrView { key: key.to_string(), addresses }))
            }
            (Self::Folder(_), Subject::Datacenters(Some(name))) => Value::Name(name.to_string()),
            _ => return Ok(None),
        }))
    }
}

impl Value {
    pub fn into_json(self) -> Part {
        match self {
            Self::Name(name) => Part::json(&name),
            other => other.into_raw(),
        }
    }

    /// As a key-value store would hold it: a name has no quotes.
    pub fn into_raw(self) -> Part {
        match self {
            Self::Instance(entry) => Part::Instance(entry),
            Self::Name(text) | Self::Json(text) => Part::Text(text),
        }
    }
}
