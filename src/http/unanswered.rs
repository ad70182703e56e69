//! The one place where a lookup that gave nothing becomes a status.

use axum::http::StatusCode;

use super::failure::Failure;
use crate::catalog::Demand;
use crate::key::Key;
use crate::lookup::{Gap, Miss};

/// Why there is no document.
pub enum Unanswered {
    Failure(Failure),
    Needs(Vec<Demand>),
}

impl Unanswered {
    /// For `map_err` on the outcome for `key`.
    pub fn about(key: &Key<'_>) -> impl Fn(Gap<'_>) -> Self {
        move |gap| {
            Self::Failure(match gap {
                Gap::NeedsFetch(demands) => return Self::Needs(demands),
                Gap::Unknown(miss, _) => Failure::not_found(describe(miss, key)),
                Gap::CannotTell(doubt) => Failure::cannot_tell(doubt),
                Gap::NeedsRelay => Failure::new(
                    StatusCode::NOT_IMPLEMENTED,
                    "only Consul's DNS knows virtual addresses, sameness groups and this named port; ask over DNS",
                ),
                Gap::NotListable => Failure::new(
                    StatusCode::NOT_IMPLEMENTED,
                    format_args!("{key} is not wholly mirrored, so it cannot be listed; ask for a name beneath it"),
                ),
            })
        }
    }
}

fn describe(miss: Miss, key: &Key<'_>) -> String {
    match miss {
        Miss::Datacenter => format!("{key} is in no known datacenter; /_consul/datacenters lists them"),
        Miss::Namespace => format!("there is no namespace {:?}; /_consul/ns lists them", key.scope.namespace()),
        Miss::Service => format!("no source has {key}; /explain{key} gives similar names"),
        Miss::Instance => format!("no source has {key}; the folder above it lists the IDs"),
        Miss::Node => format!("no source has {key}; /_consul/node lists the nodes"),
    }
}

impl From<Failure> for Unanswered {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

/// For a result that has all the names that it needs.
impl From<Unanswered> for Failure {
    fn from(unanswered: Unanswered) -> Self {
        match unanswered {
            Unanswered::Failure(failure) => failure,
            Unanswered::Needs(_) => Self::cannot_tell("the name has not been fetched yet"),
        }
    }
}
