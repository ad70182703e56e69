//! What is remembered of a resource's result, and how a result gets its index.
//!
//! The catalog's indexes only bound when a result last changed. So each result's fingerprint is
//! remembered, with the index at which it was first seen. A client waits only while it holds exactly
//! that index: one from before a restart, from another replica or from the future is answered at once.

use tokio::time::Instant;

use crate::catalog::INDEX_STEP;
use crate::key::Key;
use crate::lookup::{Snapshot, View};

/// One state of a result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Revision {
    /// What clients see as `X-Consul-Index`.
    pub index: u64,
    pub fingerprint: u64,
}

#[derive(Clone, Copy)]
pub struct Evaluation {
    pub revision: Revision,
    /// The [`Snapshot::input_index`] of the snapshot that was evaluated.
    pub input_index: u64,
    /// Whether it used on-demand names, which change without the input index.
    pub has_fetches: bool,
    /// The digest of what it fetched, if that has one.
    pub fetched: Option<u64>,
    /// Of the body, roughly, in bytes.
    pub size: usize,
    /// Watchers do not evaluate again before this, which bounds their cost under churn.
    pub pause_until: Instant,
}

impl Evaluation {
    pub fn holds_in(&self, snapshot: &Snapshot, key: Option<&Key<'_>>) -> bool {
        !self.has_fetches && self.input_index == snapshot.input_index(key)
    }

    /// As [`Self::holds_in`], for a view that may have fetched listings.
    pub fn holds_for(&self, view: View<'_>, key: Option<&Key<'_>>) -> bool {
        if view.fetched.is_empty() {
            return self.holds_in(view.snapshot, key);
        }
        self.fetched.is_some()
            && self.fetched == view.fetched.digest()
            && self.input_index == view.snapshot.input_index(key)
    }

    /// Evaluations run side by side, so one of an older snapshot may finish after a newer one.
    pub fn is_older_than(&self, other: &Self) -> bool {
        self.input_index < other.input_index
    }

    /// Equal results share an index, and different ones never do.
    pub fn index_beside(&self, remembered: &Self) -> u64 {
        if self.revision.fingerprint == remembered.revision.fingerprint {
            remembered.revision.index
        } else if self.is_older_than(remembered) {
            self.revision.index.min(remembered.revision.index.saturating_sub(INDEX_STEP))
        } else {
            self.revision.index.max(remembered.revision.index + INDEX_STEP)
        }
    }
}

#[test]
fn two_different_results_never_share_an_index_and_a_late_one_is_recognised() {
    let evaluation = |input_index, fingerprint| {
        let revision = Revision { index: input_index, fingerprint };
        Evaluation { revision, input_index, has_fetches: false, fetched: None, size: 0, pause_until: Instant::now() }
    };
    let remembered = evaluation(1000, 1);
    for (input, fingerprint, index, is_late) in
        [(2000, 1, 1000, false), (2000, 2, 2000, false), (1000, 2, 1100, false), (500, 2, 500, true)]
    {
        let found = evaluation(input, fingerprint);
        assert_eq!((found.index_beside(&remembered), found.is_older_than(&remembered)), (index, is_late), "{input}");
    }
}
