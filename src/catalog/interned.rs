//! Values that many instances repeat, such as tags and meta. Equal ones are stored once.

use std::fmt;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::Text;

/// The values of one type that are in use.
pub(super) struct Pool<T>(LazyLock<Mutex<HashSet<Arc<T>>>>);

/// Text that is often the same, or empty, in a third of the room of a [`Text`].
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(from = "Text", into = "Text")]
pub struct SharedText(Option<Arc<Text>>);

impl<T: Eq + Hash> Pool<T> {
    pub const fn new() -> Self {
        Self(LazyLock::new(Mutex::default))
    }

    pub fn share(&self, value: T) -> Arc<T> {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = values.get(&value) {
            return Arc::clone(known);
        }
        // Unused values go before the table grows, which keeps it in proportion to those in use.
        if values.len() == values.capacity() {
            values.retain(|known| Arc::strong_count(known) > 1);
            let in_use = values.len();
            values.reserve(in_use);
        }
        let new = Arc::new(value);
        values.insert(Arc::clone(&new));
        new
    }
}

impl From<Text> for SharedText {
    fn from(text: Text) -> Self {
        static TEXTS: Pool<Text> = Pool::new();
        Self((!text.is_empty()).then(|| TEXTS.share(text)))
    }
}

impl From<&str> for SharedText {
    fn from(text: &str) -> Self {
        Text::from(text).into()
    }
}

impl From<SharedText> for Text {
    fn from(text: SharedText) -> Self {
        Self::clone(&text)
    }
}

impl Deref for SharedText {
    type Target = Text;

    fn deref(&self) -> &Text {
        static EMPTY: Text = Text::const_new("");
        self.0.as_deref().unwrap_or(&EMPTY)
    }
}

impl fmt::Debug for SharedText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl fmt::Display for SharedText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

#[test]
fn equal_values_are_shared_and_unused_ones_are_freed() {
    let pool = Pool::new();
    let (kept, dropped) = (pool.share(-1), Arc::downgrade(&pool.share(-2)));
    assert!((0..100).any(|number| *pool.share(number) == number && dropped.strong_count() == 0));
    assert!(Arc::ptr_eq(&kept, &pool.share(-1)));
}
