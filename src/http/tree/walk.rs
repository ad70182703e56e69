//! Every key with a value beneath a path, made as it is needed and from one snapshot.

use axum::http::StatusCode;

use super::children::{Child, Role, children, confirm_empty};
use super::find::{Hit, Value, find};
use crate::catalog::Demand;
use crate::directory::Resolved;
use crate::http::Failure;
use crate::http::answers::{Gap, Part};
use crate::http::parameters::Selection;
use crate::key::Key;

/// Which of the keys beneath a folder are wanted. Nodes are listed only from their own folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Forms {
    /// Each instance once.
    Targets,
    /// Every key of each instance.
    Instances,
    /// Those and the datacenters' names, in the byte order of a key-value store.
    Store,
}

pub struct Walk {
    resolved: Resolved,
    selection: Selection,
    forms: Forms,
    /// Paths as the request spelled them, the next one last.
    pending: Vec<(String, Role)>,
    /// Why some service was left out that may have instances.
    doubt: Option<Failure>,
}

/// A path and its value, or the names that must be fetched to know them.
pub type Leaf = Result<(String, Value), Vec<Demand>>;

impl Walk {
    pub fn new(resolved: &Resolved, selection: &Selection, forms: Forms) -> Self {
        Self { resolved: resolved.clone(), selection: selection.clone(), forms, pending: Vec::new(), doubt: None }
    }

    /// Puts these first. `folder` is the text that their segments are appended to.
    pub fn add(&mut self, folder: &str, mut children: Vec<Child>) {
        children.retain(|child| match child.role {
            Role::Instance(_) | Role::Leaf | Role::Folder => true,
            Role::Tag | Role::Local => self.forms != Forms::Targets,
            Role::Datacenters => self.forms == Forms::Store,
            Role::Nodes => false,
        });
        if self.forms == Forms::Store {
            children.sort_by(|a, b| a.segment.cmp(&b.segment));
        }
        self.pending.extend(children.into_iter().rev().map(|child| (format!("{folder}{}", child.segment), child.role)));
    }

    /// `start` is what the request's own key gave. Nothing beneath a service is a result in itself;
    /// nothing beneath a folder may only mean that a source is missing.
    pub fn begin(mut self, start: Option<&Hit<'_>>) -> Result<impl Iterator<Item = Leaf> + use<>, Failure> {
        let first = self.next();
        if first.is_none() && !matches!(start, Some(Hit::Instances(_))) {
            confirm_empty(&self.resolved.snapshot)?;
            self.doubt.take().map_or(Ok(()), Err)?;
        }
        Ok(first.into_iter().chain(self))
    }

    /// The path's value if it has one; a folder's children are added instead.
    fn visit(&mut self, path: &str) -> Result<Option<Value>, Gap> {
        let key = Key::from_path(path).map_err(Failure::not_found)?;
        let view = self.resolved.view();
        let hit = find(view, &key, self.selection.filter())?;
        if !path.ends_with('/') {
            return Ok(hit.value(view, &key)?);
        }
        let children = children(view.snapshot, &key, &hit)?;
        drop(hit);
        self.add(path, children);
        Ok(None)
    }
}

impl Iterator for Walk {
    type Item = Leaf;

    fn next(&mut self) -> Option<Leaf> {
        loop {
            let (path, role) = self.pending.pop()?;
            if let Role::Instance(entry) = role {
                return Some(Ok((path, Value::Instance(entry))));
            }
            match self.visit(&path) {
                Ok(Some(value)) => return Some(Ok((path, value))),
                Err(Gap::Needs(demands)) => return Some(Err(demands)),
                // A datacenter that is not mirrored, or a service with nothing here whose failover
                // is down. Neither may take the rest of a listing with it.
                Err(Gap::Failure(failure)) if failure.status == StatusCode::SERVICE_UNAVAILABLE => {
                    self.doubt = Some(failure)
                }
                Ok(None) | Err(Gap::Failure(_)) => {}
            }
        }
    }
}

/// A document's rows: one for each leaf that `row` wants.
pub fn rows(
    leaves: impl Iterator<Item = Leaf>,
    mut row: impl FnMut(String, Value) -> Option<Vec<Part>>,
) -> impl Iterator<Item = Vec<Part>> {
    leaves.filter_map(move |leaf| match leaf {
        Ok((path, value)) => row(path, value),
        Err(demands) => Some(vec![Part::Needs(demands)]),
    })
}
