//! The services that wait to be read again: in order, each at most once, and a few at a time.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::Query;
use crate::catalog::Text;
use crate::source::consul::budget::LOCAL_READS;

#[derive(Default)]
pub struct Rereads {
    order: VecDeque<Text>,
    needs_leader: HashMap<Text, bool>,
    unanswered: usize,
}

impl Rereads {
    /// Any server may answer.
    pub fn add(&mut self, name: &Text) {
        if !self.needs_leader.contains_key(name) {
            self.needs_leader.insert(name.clone(), false);
            self.order.push_back(name.clone());
        }
    }

    /// The leader must answer.
    pub fn confirm(&mut self, name: &Text) {
        self.add(name);
        self.needs_leader.insert(name.clone(), true);
    }

    pub fn next(&mut self) -> Option<Query> {
        if self.unanswered >= LOCAL_READS {
            return None;
        }
        let (name, needs_leader) = self.needs_leader.remove_entry(&self.order.pop_front()?)?;
        self.unanswered += 1;
        Some(if needs_leader { Query::Confirm(name) } else { Query::Reread(name) })
    }

    pub fn answered(&mut self) {
        self.unanswered = self.unanswered.saturating_sub(1);
    }
}
