//! A bounded number of places, shared so that no one holder can take them all.
//!
//! A holder gets another place only while it has fewer than are still free. One greedy holder thus
//! stops at half, two at a third each, and there is room for the rest without knowing who they are.

use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

pub struct Shares<Holder>(Arc<Mutex<Places<Holder>>>);

struct Places<Holder> {
    free: usize,
    held: HashMap<Holder, usize>,
}

/// One place, which is given back on drop.
pub struct Permit<Holder: Eq + Hash> {
    shares: Shares<Holder>,
    holder: Holder,
}

impl<Holder: Eq + Hash> Shares<Holder> {
    pub fn new(places: usize) -> Self {
        Self(Arc::new(Mutex::new(Places { free: places, held: HashMap::default() })))
    }

    /// `None` if the holder has used up its share.
    pub fn take(&self, holder: Holder) -> Option<Permit<Holder>>
    where
        Holder: Clone,
    {
        let mut places = self.lock();
        let held = places.held.get(&holder).copied().unwrap_or(0);
        if held >= places.free {
            return None;
        }
        places.free -= 1;
        places.held.insert(holder.clone(), held + 1);
        Some(Permit { shares: Self(Arc::clone(&self.0)), holder })
    }

    fn lock(&self) -> MutexGuard<'_, Places<Holder>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<Holder: Eq + Hash> Drop for Permit<Holder> {
    fn drop(&mut self) {
        let mut places = self.shares.lock();
        places.free += 1;
        match places.held.get_mut(&self.holder) {
            Some(held) if *held > 1 => *held -= 1,
            _ => drop(places.held.remove(&self.holder)),
        }
    }
}

#[test]
fn greedy_holders_leave_room_and_places_come_back() {
    let shares = Shares::new(64);
    let take_all = |holder| Vec::from_iter(std::iter::from_fn(|| shares.take(holder)));
    let taken = ["a", "b", "c"].map(take_all);
    assert_eq!(taken.each_ref().map(Vec::len), [32, 16, 8]);
    drop(taken);
    assert!(shares.lock().held.is_empty());
    assert_eq!(take_all("c").len(), 32);
}
