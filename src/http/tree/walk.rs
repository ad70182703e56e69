//! Every key with a value beneath a path, made as it is needed and from one snapshot.

use super::value::{Value, value};
use crate::catalog::Demand;
use crate::directory::OwnedView;
use crate::http::asker::OwnedAsker;
use crate::http::background::give_way;
use crate::http::failure::Failure;
use crate::http::replies::Fragment;
use crate::http::unanswered::Unanswered;
use crate::http::views::ShownInstance;
use crate::key::Key;
use crate::lookup::{Child, Content, Gap, Hit, Outcome, Role, View};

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
    view: OwnedView,
    asker: OwnedAsker,
    forms: Forms,
    /// With their paths as the request spelled them, the next one last.
    pending: Vec<(String, Content)>,
    /// Why some service was left out that may have instances.
    doubt: Option<Failure>,
}

/// A path and its value, or the names that must be fetched to know them.
pub type Leaf = Result<(String, Value), Vec<Demand>>;

enum Visited {
    Value(Option<Value>),
    Children(Vec<Child>),
}

impl Walk {
    pub fn new(view: &OwnedView, asker: &OwnedAsker, forms: Forms) -> Self {
        Self { view: view.clone(), asker: asker.clone(), forms, pending: Vec::new(), doubt: None }
    }

    /// Puts these first. `folder` is the text that their segments are appended to.
    pub fn add(&mut self, folder: &str, mut children: Vec<Child>) {
        children.retain(|child| match child.content {
            Content::Instance(_) | Content::Key(_, Role::Leaf | Role::Folder) => true,
            Content::Key(_, Role::Tag | Role::Local) => self.forms != Forms::Targets,
            Content::Key(_, Role::Datacenters) => self.forms == Forms::Store,
            Content::Key(_, Role::Nodes) => false,
        });
        if self.forms == Forms::Store {
            children.sort_by(|a, b| a.segment.cmp(&b.segment));
        }
        let with_path = |child: Child| (format!("{folder}{}", child.segment), child.content);
        self.pending.extend(children.into_iter().rev().map(with_path));
    }

    /// `hit` is what the request's own `key` gave. Nothing beneath a service is a result in itself;
    /// nothing beneath a folder may only mean that a source is missing.
    pub fn begin(mut self, hit: Option<&Hit<'_>>) -> Result<impl Iterator<Item = Leaf> + use<>, Unanswered> {
        let first = self.next();
        if first.is_none() && !matches!(hit, Some(Hit::Instances(_))) {
            self.view.view().confirm_nothing().map_err(Failure::cannot_tell)?;
            self.doubt.take().map_or(Ok(()), Err)?;
        }
        Ok(first.into_iter().chain(self))
    }

    fn visit<'a>(&self, view: View<'a>, key: &Key<'_>, role: Role) -> Outcome<'a, Visited> {
        let hit = view.lookup(key, self.asker.borrowed())?;
        match role {
            Role::Leaf => Ok(Visited::Value(value(view, key, &hit).ok().flatten())),
            _ => view.children(key, &hit).map(Visited::Children),
        }
    }
}

impl Iterator for Walk {
    type Item = Leaf;

    fn next(&mut self) -> Option<Leaf> {
        loop {
            give_way();
            let (path, content) = self.pending.pop()?;
            let view = self.view.view();
            let (key, role) = match content {
                Content::Instance(endpoint) => {
                    return Some(Ok((path, Value::Instance(ShownInstance::new(view.snapshot, &endpoint)))));
                }
                Content::Key(key, role) => (key, role),
            };
            match self.visit(view, &key, role) {
                Ok(Visited::Value(Some(value))) => return Some(Ok((path, value))),
                Ok(Visited::Children(children)) => self.add(&path, children),
                Err(Gap::NeedsFetch(demands)) => return Some(Err(demands)),
                // One service or datacenter must not take the rest of a listing with it.
                Err(Gap::CannotTell(doubt)) => self.doubt = Some(Failure::cannot_tell(doubt)),
                Ok(Visited::Value(None)) | Err(Gap::Unknown(..) | Gap::NeedsRelay | Gap::NotListable) => {}
            }
        }
    }
}

/// A document's rows: one for each leaf that `row` wants.
pub fn rows(
    leaves: impl Iterator<Item = Leaf>,
    mut row: impl FnMut(String, Value) -> Option<Vec<Fragment>>,
) -> impl Iterator<Item = Vec<Fragment>> {
    leaves.filter_map(move |leaf| match leaf {
        Ok((path, value)) => row(path, value),
        Err(demands) => Some(vec![Fragment::Needs(demands)]),
    })
}
