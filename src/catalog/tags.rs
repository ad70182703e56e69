//! An instance's tags. Most instances of a service have the same ones, so equal lists are stored once.

use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::Text;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(from = "Box<[Text]>")]
pub struct Tags(Arc<[Text]>);

impl From<Box<[Text]>> for Tags {
    fn from(tags: Box<[Text]>) -> Self {
        static LISTS: LazyLock<Mutex<HashSet<Arc<[Text]>>>> = LazyLock::new(Mutex::default);
        let mut lists = LISTS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = lists.get(&*tags) {
            return Self(Arc::clone(known));
        }
        // Unused lists go before the table grows, which keeps it in proportion to those in use.
        if lists.len() == lists.capacity() {
            lists.retain(|list| Arc::strong_count(list) > 1);
            let in_use = lists.len();
            lists.reserve(in_use);
        }
        let tags = Arc::from(tags);
        lists.insert(Arc::clone(&tags));
        Self(tags)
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
        &self.0
    }
}

#[test]
fn equal_lists_are_shared_and_unused_ones_are_freed() {
    let of = |tag: String| Tags::from_iter([tag.into()]);
    let (kept, dropped) = (of("kept".into()), Arc::downgrade(&of("dropped".into()).0));
    assert!((0..1_000_000).any(|number| of(number.to_string()).len() == 1 && dropped.strong_count() == 0));
    assert!(Arc::ptr_eq(&kept.0, &of("kept".into()).0));
}
