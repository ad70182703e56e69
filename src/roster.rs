//! A list of the clients that are connected now, for `/status`. What admits them bounds it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Debug)]
pub struct Roster<T>(Mutex<Entries<T>>);

#[derive(Debug)]
struct Entries<T> {
    by_number: BTreeMap<u64, T>,
    entered: u64,
}

/// One client's entry, which is removed on drop.
pub struct Entry<T> {
    roster: Arc<Roster<T>>,
    number: u64,
}

impl<T> Default for Roster<T> {
    fn default() -> Self {
        Self(Mutex::new(Entries { by_number: BTreeMap::new(), entered: 0 }))
    }
}

impl<T> Roster<T> {
    pub fn enter(self: &Arc<Self>, client: T) -> Entry<T> {
        let mut entries = self.entries();
        let number = entries.entered;
        entries.entered += 1;
        entries.by_number.insert(number, client);
        Entry { roster: Arc::clone(self), number }
    }

    /// The oldest first.
    pub fn list(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.entries().by_number.values().cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.entries().by_number.len()
    }

    fn entries(&self) -> MutexGuard<'_, Entries<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(feature = "xds")]
impl<T> Entry<T> {
    pub fn edit(&self, edit: impl FnOnce(&mut T)) {
        self.roster.entries().by_number.get_mut(&self.number).map(edit);
    }
}

impl<T> Drop for Entry<T> {
    fn drop(&mut self) {
        self.roster.entries().by_number.remove(&self.number);
    }
}
