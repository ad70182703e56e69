//! An instance's tags. Most instances of a service have the same ones, so equal lists are stored
//! once, and work on tags is done once for each list.

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use super::Text;
use super::interned::Pool;

const DECLARATION_PREFIX: &str = "keyway-";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tags(Arc<List>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct List {
    tags: Box<[Text]>,
    /// The positions of the tags that have the form `keyway-<key>=<value>`.
    declarations: Box<[usize]>,
}

/// What a pair of meta, or a tag's two halves, declares to keyway: the key without its prefix, and the value.
pub fn declaration<'a>((key, value): (&'a str, &'a str)) -> Option<(&'a str, &'a str)> {
    let (prefix, key) = key.split_at_checked(DECLARATION_PREFIX.len())?;
    prefix.eq_ignore_ascii_case(DECLARATION_PREFIX).then(|| (key.trim(), value.trim()))
}

impl Tags {
    /// The same for all instances that have the same tags.
    pub fn list_id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(super) fn declarations(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.declarations.iter().filter_map(|position| declaration(self[*position].split_once('=')?))
    }
}

impl From<Box<[Text]>> for Tags {
    fn from(tags: Box<[Text]>) -> Self {
        static LISTS: Pool<List> = Pool::new();
        let declares = |position: &usize| tags[*position].split_once('=').and_then(declaration).is_some();
        let declarations = (0..tags.len()).filter(declares).collect();
        Self(LISTS.share(List { tags, declarations }))
    }
}

impl Default for Tags {
    fn default() -> Self {
        static NONE: LazyLock<Tags> = LazyLock::new(|| Tags::from_iter([]));
        NONE.clone()
    }
}

impl FromIterator<Text> for Tags {
    fn from_iter<I: IntoIterator<Item = Text>>(tags: I) -> Self {
        Box::from_iter(tags).into()
    }
}

impl Deref for Tags {
    type Target = [Text];

    fn deref(&self) -> &[Text] {
        &self.0.tags
    }
}

#[test]
fn equal_lists_are_shared_and_unused_ones_are_freed() {
    let of = |tag: String| Tags::from_iter([tag.into()]);
    let (kept, dropped) = (of("kept".into()), Arc::downgrade(&of("dropped".into()).0));
    assert!((0..1_000_000).any(|number| of(number.to_string()).len() == 1 && dropped.strong_count() == 0));
    assert_eq!(kept.list_id(), of("kept".into()).list_id());
}
