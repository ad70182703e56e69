//! The tree as a key-value store, where a prefix is a run of bytes and not of whole segments.

use axum::http::StatusCode;

use crate::directory::Resolved;
use crate::http::Failure;
use crate::http::answers::{Document, Gap, JSON, Part, Question, to_json};
use crate::http::parameters::Selection;
use crate::http::tree::children::{Child, Role, children, children_near};
use crate::http::tree::find::{Hit, Value, find};
use crate::http::tree::walk::{Forms, Leaf, Walk, rows};
use crate::key::{Key, Subject};
use crate::lookup::{Filter, View};

/// Every key of the tree starts with this.
pub const TREE: &str = "_consul/";

#[derive(Hash)]
pub struct StoreRead {
    path: String,
    shape: Shape,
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

impl Question for StoreRead {
    fn key(&self) -> Option<&Key<'static>> {
        self.service.as_ref()
    }

    fn content_type(&self) -> &'static str {
        if self.shape == Shape::Raw { "text/plain; charset=utf-8" } else { JSON }
    }

    fn document(&self, resolved: &Resolved) -> Result<Document, Gap> {
        if self.shape.is_listing() {
            let mut rows = self.rows(resolved)?.peekable();
            rows.peek().ok_or_else(missing)?;
            return Ok(Document::array(rows));
        }
        let key = Key::from_path(&self.path).ok().filter(|_| !self.path.ends_with('/')).ok_or_else(missing)?;
        let hit = find(resolved.view(), &key, Filter::default())?;
        let value = hit.value(resolved.view(), &key)?.ok_or_else(missing)?;
        Ok(match self.shape {
            Shape::Raw => Document::new([value.into_raw()]),
            _ => Document::array(std::iter::once(pair(&self.path, value))),
        })
    }
}

impl StoreRead {
    /// `path` lies in the tree or, for a listing, is a prefix of [`TREE`].
    pub fn new(path: &str, shape: Shape) -> Self {
        // `service/web` also matches `service/web2`, but `service/web/` does not.
        let folder = path.rsplit_once('/').and_then(|(folder, _)| Key::from_path(folder).ok());
        let service = folder.filter(|key| matches!(key.subject, Subject::Instances { .. }));
        Self { path: path.to_owned(), shape, service }
    }

    /// A listing's elements, in the order of their keys.
    pub fn rows(&self, resolved: &Resolved) -> Result<impl Iterator<Item = Vec<Part>> + Send + use<>, Gap> {
        let (shape, prefix_len) = (self.shape.clone(), self.path.len());
        let mut last = String::new();
        Ok(rows(self.leaves(resolved)?, move |mut path, value| {
            let Shape::Keys { separator } = &shape else { return Some(pair(&path, value)) };
            if let Some(at) = path.get(prefix_len..)?.find(separator).filter(|_| !separator.is_empty()) {
                path.truncate(prefix_len + at + separator.len());
            }
            (path != last).then(|| {
                last = path;
                vec![Part::json(&last)]
            })
        }))
    }

    fn leaves(&self, resolved: &Resolved) -> Result<impl Iterator<Item = Leaf> + Send + use<>, Gap> {
        let view = resolved.view();
        let path = if self.path.starts_with(TREE) { &self.path } else { TREE };
        let (folder, partial) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));

        // What the whole path names decides whether keyway can tell. The names that merely start
        // the same way are added as far as they are known.
        let own = existing(view, path)?;
        let mut start = match &own {
            Some((key, hit)) if partial.is_empty() => children(view.snapshot, key, hit)?,
            _ if partial.is_empty() => Vec::new(),
            _ => {
                if let Some((key, hit @ Hit::Folder(_))) = &own {
                    children(view.snapshot, key, hit)?;
                }
                match longer_names(view, folder, partial) {
                    Err(Gap::Failure(failure)) if own.is_some() || failure.status == StatusCode::NOT_IMPLEMENTED => {
                        Vec::new()
                    }
                    other => other?,
                }
            }
        };
        if !partial.is_empty() {
            start.push(Child { segment: partial.to_owned(), role: Role::Leaf });
            start.push(Child { segment: format!("{partial}/"), role: Role::Folder });
        }
        let mut walk = Walk::new(resolved, &Selection::default(), Forms::Store);
        walk.add(folder, start);
        Ok(walk.begin(own.as_ref().map(|(_, hit)| hit))?)
    }
}

/// `None` if there is no such key.
fn existing<'a>(view: View<'a>, path: &str) -> Result<Option<(Key<'static>, Hit<'a>)>, Gap> {
    let Ok(key) = Key::from_path(path) else { return Ok(None) };
    match find(view, &key, Filter::default()) {
        Ok(hit) => Ok(Some((key, hit))),
        Err(Gap::Failure(failure)) if failure.status == StatusCode::NOT_FOUND => Ok(None),
        Err(gap) => Err(gap),
    }
}

/// The folder's children that start with `partial` and go on, spelled with the request's case.
fn longer_names(view: View<'_>, folder: &str, partial: &str) -> Result<Vec<Child>, Gap> {
    let Some((key, hit)) = existing(view, folder)? else { return Ok(Vec::new()) };
    let rest = |segment: &str| {
        let (start, rest) = segment.split_at_checked(partial.len())?;
        (start.eq_ignore_ascii_case(partial) && !matches!(rest, "" | "/")).then(|| rest.to_owned())
    };
    let unescaped = partial.split('%').next().unwrap_or_default();
    let candidates = children_near(view.snapshot, &key, &hit, &unescaped.to_ascii_lowercase())?;
    let respell = |child: Child| Some(Child { segment: format!("{partial}{}", rest(&child.segment)?), ..child });
    Ok(candidates.into_iter().filter_map(respell).collect())
}

/// The tree keeps no history of single keys, so both indexes are the reply's.
fn pair(path: &str, value: Value) -> Vec<Part> {
    vec![
        Part::Text(format!("{{\"LockIndex\":0,\"Key\":{},\"Flags\":0,\"Value\":\"", to_json(&path))),
        Part::Base64(Box::new(value.into_raw())),
        Part::Fixed("\",\"CreateIndex\":"),
        Part::Index,
        Part::Fixed(",\"ModifyIndex\":"),
        Part::Index,
        Part::Fixed("}"),
    ]
}

fn missing() -> Failure {
    Failure::not_found("there is no such key")
}
