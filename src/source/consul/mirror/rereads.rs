//! The services that wait to be read again: in order, and each at most once.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::catalog::Text;
use crate::source::consul::api::Mode;

#[derive(Default)]
pub struct Rereads {
    order: VecDeque<Text>,
    modes: HashMap<Text, Mode>,
}

impl Rereads {
    pub fn add(&mut self, name: &Text, mode: Mode) {
        let queued = self.modes.entry(name.clone()).or_insert_with(|| {
            self.order.push_back(name.clone());
            mode
        });
        if mode == Mode::Consistent {
            *queued = mode;
        }
    }

    pub fn next(&mut self) -> Option<(Text, Mode)> {
        self.modes.remove_entry(&self.order.pop_front()?)
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}
