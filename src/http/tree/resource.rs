//! A request for a key, in each of its formats.

use super::prometheus::target_group;
use super::value::{Value, value};
use super::walk::{Forms, Leaf, Walk, rows};
use crate::directory::OwnedView;
use crate::http::asker::OwnedAsker;
use crate::http::background::give_way;
use crate::http::replies::{Document, Fragment, JSON, Resource, to_json};
use crate::http::unanswered::Unanswered;
use crate::http::views::{FolderView, ServiceHead, ShownInstance};
use crate::key::{Key, Subject};
use crate::lookup::{Catalog, Child, Content, Found, Hit, Used, View};

#[derive(Hash)]
pub struct KeyResource {
    pub key: Key<'static>,
    pub asker: OwnedAsker,
    pub format: Format,
}

#[derive(Clone, Hash, PartialEq, Eq)]
pub enum Format {
    View,
    /// With the path as the request spelled it.
    Recursive(String),
    Text,
    Prometheus,
}

impl Resource for KeyResource {
    fn key(&self) -> Option<&Key<'static>> {
        matches!(self.key.subject, Subject::Instances { .. } | Subject::Node(_) | Subject::Alias { .. })
            .then_some(&self.key)
    }

    fn uses<'a>(&self, view: View<'a>) -> Used<'a> {
        self.key().map(|key| view.used_by(key, &view.lookup(key, self.asker.borrowed()))).unwrap_or_default()
    }

    fn content_type(&self) -> &'static str {
        if self.format == Format::Text { "text/plain; charset=utf-8" } else { JSON }
    }

    async fn successor(&self, catalog: &Catalog) -> Self {
        Self { asker: self.asker.moved(catalog).await, key: self.key.clone(), format: self.format.clone() }
    }

    fn document(&self, owned: &OwnedView) -> Result<Document, Unanswered> {
        let hit = owned.view().lookup(&self.key, self.asker.borrowed()).map_err(Unanswered::about(&self.key))?;
        let targets = || self.leaves(owned, &hit, &self.key.to_string(), Forms::Targets);
        Ok(match &self.format {
            Format::View => self.view(owned.view(), &hit)?,
            Format::Recursive(path) => {
                let leaves = self.leaves(owned, &hit, path, Forms::Instances)?;
                let members =
                    rows(leaves, |path, value| Some(vec![Fragment::Text(to_json(&path) + ":"), value.into_json()]));
                Document::list(vec![Fragment::Fixed("{")], members, "}\n")
            }
            Format::Text => {
                let lines = rows(targets()?, |_, value| {
                    let line = match value {
                        Value::Instance(entry) => entry.target()?,
                        Value::Name(text) | Value::Json(text) => text,
                    };
                    Some(vec![Fragment::Text(line + "\n")])
                });
                Document::new(lines.flatten())
            }
            Format::Prometheus => Document::array(rows(targets()?, |_, value| {
                let Value::Instance(entry) = value else { return None };
                Some(vec![Fragment::json(&target_group(&entry)?)])
            })),
        })
    }
}

impl KeyResource {
    /// The key's own value, or else those beneath it.
    fn leaves<'a>(
        &self,
        owned: &'a OwnedView,
        hit: &Hit<'a>,
        path: &str,
        forms: Forms,
    ) -> Result<Box<dyn Iterator<Item = Leaf> + Send>, Unanswered> {
        if let Some(value) = value(owned.view(), &self.key, hit)? {
            return Ok(Box::new(std::iter::once(Ok((path.to_owned(), value)))));
        }
        let mut walk = Walk::new(owned, &self.asker, forms);
        walk.add(
            &format!("{}/", path.trim_end_matches('/')),
            owned.view().children(&self.key, hit).map_err(Unanswered::about(&self.key))?,
        );
        Ok(Box::new(walk.begin(Some(hit))?))
    }

    fn view<'a>(&self, view: View<'a>, hit: &Hit<'a>) -> Result<Document, Unanswered> {
        if let Some(value) = value(view, &self.key, hit)? {
            return Ok(Document::line(value.into_json()));
        }
        let children = view.children(&self.key, hit).map_err(Unanswered::about(&self.key))?;
        if let Hit::Instances(found) = hit {
            return Ok(self.service(view, found, children));
        }
        let segments = children.into_iter().map(|child| child.segment).collect();
        Ok(Document::line(Fragment::json(&FolderView::new(&self.key, segments))))
    }

    /// A [`ServiceView`](crate::http::ServiceView), with its instances one fragment each.
    fn service(&self, view: View<'_>, found: &Found<'_>, children: Vec<Child>) -> Document {
        let (mut segments, mut instances) = (Vec::new(), Vec::new());
        for Child { segment, content } in children {
            give_way();
            match content {
                Content::Instance(endpoint) => {
                    instances.push([Fragment::Instance(ShownInstance::new(view.snapshot, &endpoint))])
                }
                Content::Key(tag, _) if self.is_served(view, &tag) => {}
                Content::Key(..) => continue,
            }
            segments.push(segment);
        }
        let mut head = to_json(&ServiceHead::new(view.snapshot, &self.key, found, segments));
        head.pop();
        let open = vec![
            Fragment::Text(head),
            Fragment::Fixed(",\"Index\":"),
            Fragment::Index,
            Fragment::Fixed(",\"Instances\":["),
        ];
        Document::list(open, instances.into_iter(), "]}\n")
    }

    /// A tag that only filtered-out instances have is not shown, or they would wake a watcher.
    fn is_served(&self, view: View<'_>, tag: &Key<'_>) -> bool {
        matches!(view.lookup(tag, self.asker.borrowed()), Ok(Hit::Instances(found)) if !found.is_empty())
    }
}
