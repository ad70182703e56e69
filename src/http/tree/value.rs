//! What a key without children holds.

use crate::http::failure::Failure;
use crate::http::replies::{Fragment, to_json};
use crate::http::views::{AddrView, NodeKeyView, ShownInstance};
use crate::key::{Key, Subject};
use crate::lookup::{Hit, View};

pub enum Value {
    Instance(ShownInstance),
    /// A datacenter's name.
    Name(String),
    Json(String),
}

/// `hit` is what `key` gave. `None` for a key with children.
pub fn value(view: View<'_>, key: &Key<'_>, hit: &Hit<'_>) -> Result<Option<Value>, Failure> {
    Ok(Some(match (hit, &key.subject) {
        (
            Hit::Instances(found),
            Subject::Instances { index: Some(index), .. } | Subject::Alias { index: Some(index), .. },
        ) => {
            let endpoint = found.served().get(*index).ok_or_else(|| {
                let count = found.served().len();
                Failure::not_found(format_args!("there is no {key}: {count} are served, and they count from 0"))
            })?;
            Value::Instance(ShownInstance::new(view.snapshot, endpoint))
        }
        (Hit::Node(node), _) => Value::Json(to_json(&NodeKeyView::new(view.snapshot, key, node))),
        (Hit::Addr(addresses), _) => {
            let addresses = addresses.iter().map(|ip| ip.to_string()).collect();
            Value::Json(to_json(&AddrView { key: key.to_string(), addresses }))
        }
        (Hit::Folder(_), Subject::Datacenters(Some(name))) => Value::Name(name.to_string()),
        _ => return Ok(None),
    }))
}

impl Value {
    pub fn into_json(self) -> Fragment {
        match self {
            Self::Name(name) => Fragment::json(&name),
            other => other.into_raw(),
        }
    }

    /// As a key-value store would hold it: a name has no quotes.
    pub fn into_raw(self) -> Fragment {
        match self {
            Self::Instance(entry) => Fragment::Instance(entry),
            Self::Name(text) | Self::Json(text) => Fragment::Text(text),
        }
    }
}
