//! A map whose values last only while somebody holds them.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError, Weak};

pub struct InUse<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K: Eq + Hash, V: Default> InUse<K, V> {
    /// The value that others hold for `key`, or else a new one.
    pub fn get(&self, key: K) -> Arc<V> {
        let mut map = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = map.get(&key).and_then(Weak::upgrade) {
            return value;
        }
        // Sweeping only before the map would grow keeps it near the size of what is in use.
        if map.len() == map.capacity() {
            map.retain(|_, value| value.strong_count() > 0);
            let in_use = map.len();
            map.reserve(in_use);
        }
        let value = Arc::default();
        map.insert(key, Arc::downgrade(&value));
        value
    }
}

impl<K, V> Default for InUse<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

#[test]
fn a_value_is_shared_while_it_is_held_and_then_forgotten() {
    let map = InUse::<u32, u8>::default();
    let held = map.get(0);
    (1..10_000).for_each(|key| drop(map.get(key)));
    assert!(Arc::ptr_eq(&held, &map.get(0)));
    assert!(map.0.lock().unwrap().len() < 16);
}
