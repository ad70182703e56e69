//! A request for a key, in each of its formats.

use super::children::{Child, Role, children};
use super::find::{Hit, Value, find};
use super::prometheus::target_group;
use super::walk::{Forms, Leaf, Walk, rows};
use crate::directory::Resolved;
use crate::http::answers::{Document, Gap, JSON, Part, Question, to_json};
use crate::http::parameters::Selection;
use crate::http::views::{FolderView, ServiceHead};
use crate::key::{Key, Subject};
use crate::lookup::{Found, Outcome, View};

#[derive(Hash)]
pub struct KeyQuestion {
    pub key: Key<'static>,
    pub selection: Selection,
    pub format: Format,
}

#[derive(Hash, PartialEq, Eq)]
pub enum Format {
    View,
    /// With the path as the request spelled it.
    Recursive(String),
    Text,
    Prometheus,
}

impl Question for KeyQuestion {
    fn key(&self) -> Option<&Key<'static>> {
        matches!(self.key.subject, Subject::Instances { .. } | Subject::Node(_)).then_some(&self.key)
    }

    fn content_type(&self) -> &'static str {
        if self.format == Format::Text { "text/plain; charset=utf-8" } else { JSON }
    }

    fn document(&self, resolved: &Resolved) -> Result<Document, Gap> {
        let hit = find(resolved.view(), &self.key, self.selection.filter())?;
        let targets = || self.leaves(resolved, &hit, &self.key.to_string(), Forms::Targets);
        Ok(match &self.format {
            Format::View => self.view(resolved.view(), &hit)?,
            Format::Recursive(path) => {
                let leaves = self.leaves(resolved, &hit, path, Forms::Instances)?;
                let members =
                    rows(leaves, |path, value| Some(vec![Part::Text(to_json(&path) + ":"), value.into_json()]));
                Document::list(vec![Part::Fixed("{")], members, "}\n")
            }
            Format::Text => {
                let lines = rows(targets()?, |_, value| {
                    let line = match value {
                        Value::Instance(entry) => entry.target()?,
                        Value::Name(text) | Value::Json(text) => text,
                    };
                    Some(vec![Part::Text(line + "\n")])
                });
                Document::new(lines.flatten())
            }
            Format::Prometheus => Document::array(rows(targets()?, |path, value| {
                let Value::Instance(entry) = value else { return None };
                let key = Key::from_path(&path).ok()?;
                Some(vec![Part::json(&target_group(&entry, key.scope.namespace())?)])
            })),
        })
    }
}

impl KeyQuestion {
    /// The key's own value, or else those beneath it.
    fn leaves(
        &self,
        resolved: &Resolved,
        hit: &Hit<'_>,
        path: &str,
        forms: Forms,
    ) -> Result<Box<dyn Iterator<Item = Leaf> + Send>, Gap> {
        if let Some(value) = hit.value(resolved.view(), &self.key)? {
            return Ok(Box::new(std::iter::once(Ok((path.to_owned(), value)))));
        }
        let mut walk = Walk::new(resolved, &self.selection, forms);
        walk.add(&format!("{}/", path.trim_end_matches('/')), children(&resolved.snapshot, &self.key, hit)?);
        Ok(Box::new(walk.begin(Some(hit))?))
    }

    fn view(&self, view: View<'_>, hit: &Hit<'_>) -> Result<Document, Gap> {
        if let Some(value) = hit.value(view, &self.key)? {
            return Ok(Document::line(value.into_json()));
        }
        let children = children(view.snapshot, &self.key, hit)?;
        if let Hit::Instances(found) = hit {
            return Ok(self.service(view, found, children));
        }
        let segments = children.into_iter().map(|child| child.segment).collect();
        Ok(Document::line(Part::json(&FolderView::new(&self.key, segments))))
    }

    /// A [`ServiceView`](crate::http::ServiceView), with its instances one part each.
    fn service(&self, view: View<'_>, found: &Found<'_>, children: Vec<Child>) -> Document {
        let (mut segments, mut instances) = (Vec::new(), Vec::new());
        for Child { segment, role } in children {
            match role {
                Role::Instance(entry) => instances.push([Part::Instance(entry)]),
                _ if self.is_served(view, &segment) => {}
                _ => continue,
            }
            segments.push(segment);
        }
        let mut head = to_json(&ServiceHead::new(view.snapshot, &self.key, found, segments));
        head.pop();
        let open = vec![Part::Text(head), Part::Fixed(",\"Index\":"), Part::Index, Part::Fixed(",\"Instances\":[")];
        Document::list(open, instances.into_iter(), "]}\n")
    }

    /// A tag that only filtered-out instances have is not shown, or they would wake a watcher.
    fn is_served(&self, view: View<'_>, tag_segment: &str) -> bool {
        Key::from_path(&format!("{}/{tag_segment}", self.key))
            .is_ok_and(|key| matches!(view.lookup(&key, self.selection.filter()), Outcome::Found(_)))
    }
}
