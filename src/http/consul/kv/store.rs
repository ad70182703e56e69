//! The tree as a key-value store, where a prefix is a run of bytes and not of whole segments.

use axum::http::HeaderMap;

use crate::directory::OwnedView;
use crate::http::asker::OwnedAsker;
use crate::http::consul::contact::{add_contact, lag};
use crate::http::failure::Failure;
use crate::http::replies::{Document, Fragment, JSON, Resource, to_json};
use crate::http::tree::value::{Value, value};
use crate::http::tree::walk::{Forms, Leaf, Walk, rows};
use crate::http::unanswered::Unanswered;
use crate::key::{Key, Subject};
use crate::lookup::{Asker, Catalog, Child, Content, Gap, Hit, Outcome, Role, Used, View};

/// Every key of the tree starts with this.
pub const TREE: &str = "_consul/";

#[derive(Clone, Hash)]
pub struct StoreRead {
    path: String,
    shape: Shape,
    asker: OwnedAsker,
    /// Set if the read can match keys of this one service only.
    service: Option<Key<'static>>,
}

#[derive(Clone, Hash, PartialEq, Eq)]
pub enum Shape {
    Pair,
    Raw,
    Pairs,
    Keys { separator: String },
}

impl Shape {
    pub fn is_listing(&self) -> bool {
        matches!(self, Self::Pairs | Self::Keys { .. })
    }
}

impl Resource for StoreRead {
    fn key(&self) -> Option<&Key<'static>> {
        self.service.as_ref()
    }

    fn uses<'a>(&self, view: View<'a>) -> Used<'a> {
        let key = self.service.clone().or_else(|| Key::from_path(&self.path).ok());
        key.map(|key| view.used_by(&key, &view.lookup(&key, self.asker.borrowed()))).unwrap_or_default()
    }

    fn content_type(&self) -> &'static str {
        if self.shape == Shape::Raw { "text/plain; charset=utf-8" } else { JSON }
    }

    fn add_headers(&self, owned: &OwnedView, headers: &mut HeaderMap) {
        add_contact(headers, lag(owned, self.service.as_ref().or(Key::from_path(&self.path).ok().as_ref())));
    }

    async fn successor(&self, catalog: &Catalog) -> Self {
        Self { asker: self.asker.moved(catalog).await, ..self.clone() }
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        if self.shape.is_listing() {
            let mut rows = self.rows(owned)?.peekable();
            rows.peek().ok_or_else(missing)?;
            return Ok(Document::array(rows));
        }
        let key = Key::from_path(&self.path).ok().filter(|_| !self.path.ends_with('/')).ok_or_else(missing)?;
        let hit = owned.view().lookup(&key, self.asker.borrowed()).map_err(Unanswered::about(&key))?;
        let value = value(owned.view(), &key, &hit)?.ok_or_else(missing)?;
        Ok(match self.shape {
            Shape::Raw => Document::new([value.into_raw()]),
            _ => Document::array(std::iter::once(pair(&self.path, value))),
        })
    }
}

impl StoreRead {
    /// `path` lies in the tree or, for a listing, is a prefix of [`TREE`].
    pub fn new(path: &str, shape: Shape, asker: OwnedAsker) -> Self {
        // `service/web` also matches `service/web2`, but `service/web/` does not.
        let folder = path.rsplit_once('/').and_then(|(folder, _)| Key::from_path(folder).ok());
        let service = folder.filter(|key| matches!(key.subject, Subject::Instances { .. }));
        Self { path: path.to_owned(), shape, asker, service }
    }

    /// A listing's elements, in the order of their keys.
    pub fn rows(&self, owned: &OwnedView) -> Result<impl Iterator<Item = Vec<Fragment>> + Send + use<>, Unanswered> {
        let (shape, prefix_len) = (self.shape.clone(), self.path.len());
        let mut last = String::new();
        Ok(rows(self.leaves(owned)?, move |mut path, value| {
            let Shape::Keys { separator } = &shape else { return Some(pair(&path, value)) };
            if let Some(at) = path.get(prefix_len..)?.find(separator).filter(|_| !separator.is_empty()) {
                path.truncate(prefix_len + at + separator.len());
            }
            (path != last).then(|| {
                last = path;
                vec![Fragment::json(&last)]
            })
        }))
    }

    fn leaves(&self, owned: &OwnedView) -> Result<impl Iterator<Item = Leaf> + Send + use<>, Unanswered> {
        let view = owned.view();
        let path = if self.path.starts_with(TREE) { &self.path } else { TREE };
        let (folder, partial) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));

        // What the whole path names decides whether keyway can tell. The names that merely start
        // the same way are added as far as they are known.
        let own = existing(view, path, self.asker.borrowed())?;
        let mut start = Vec::new();
        if let Some((key, hit)) = own.as_ref().filter(|(_, hit)| partial.is_empty() || matches!(hit, Hit::Folder(_))) {
            let children = view.children(key, hit).map_err(Unanswered::about(key))?;
            start.extend(children.into_iter().filter(|_| partial.is_empty()));
        }
        if !partial.is_empty() {
            if let Ok(parent) = Key::from_path(folder) {
                match longer_names(view, &parent, partial) {
                    Ok(children) => start.extend(children),
                    Err(Gap::Unknown(..) | Gap::NotListable | Gap::NeedsRelay) => {}
                    Err(Gap::CannotTell(_)) if own.is_some() => {}
                    Err(gap) => return Err(Unanswered::about(&parent)(gap)),
                }
            }
            // The last segment may name a value and a folder: `0` is an index, and `0/` a tag.
            for (segment, role) in [(partial.to_owned(), Role::Leaf), (format!("{partial}/"), Role::Folder)] {
                let key = Key::from_path(&format!("{folder}{segment}"));
                start.extend(key.ok().map(|key| Child { segment, content: Content::Key(Box::new(key), role) }));
            }
        }
        let mut walk = Walk::new(owned, &self.asker, Forms::Store);
        walk.add(folder, start);
        walk.begin(own.as_ref().map(|(_, hit)| hit))
    }
}

/// `None` if there is no such key.
fn existing<'a>(view: View<'a>, path: &str, asker: Asker<'_>) -> Result<Option<(Key<'static>, Hit<'a>)>, Unanswered> {
    let Ok(key) = Key::from_path(path) else { return Ok(None) };
    match view.lookup(&key, asker) {
        Ok(hit) => Ok(Some((key, hit))),
        Err(Gap::Unknown(..)) => Ok(None),
        Err(gap) => Err(Unanswered::about(&key)(gap)),
    }
}

/// The folder's children that start with `partial` and go on, spelled with the request's case.
fn longer_names<'a>(view: View<'a>, folder: &Key<'_>, partial: &str) -> Outcome<'a, Vec<Child>> {
    let hit = view.lookup(folder, Asker::default())?;
    let rest = |segment: &str| {
        let (start, rest) = segment.split_at_checked(partial.len())?;
        (start.eq_ignore_ascii_case(partial) && !matches!(rest, "" | "/")).then(|| rest.to_owned())
    };
    let unescaped = partial.split('%').next().unwrap_or_default();
    let candidates = view.children_starting(folder, &hit, &unescaped.to_ascii_lowercase())?;
    let respell = |child: Child| Some(Child { segment: format!("{partial}{}", rest(&child.segment)?), ..child });
    Ok(candidates.into_iter().filter_map(respell).collect())
}

/// The tree keeps no history of single keys, so both indexes are the reply's.
fn pair(path: &str, value: Value) -> Vec<Fragment> {
    vec![
        Fragment::Text(format!("{{\"LockIndex\":0,\"Key\":{},\"Flags\":0,\"Value\":\"", to_json(&path))),
        Fragment::Base64(Box::new(value.into_raw())),
        Fragment::Fixed("\",\"CreateIndex\":"),
        Fragment::Index,
        Fragment::Fixed(",\"ModifyIndex\":"),
        Fragment::Index,
        Fragment::Fixed("}"),
    ]
}

fn missing() -> Failure {
    Failure::not_found("there is no such key")
}
