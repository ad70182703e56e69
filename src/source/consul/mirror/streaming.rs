//! Since Consul 1.10 an agent answers a watch on a service from a view of its own, which a stream
//! feeds. A stream that has stalled looks like a service that does not change. Lists and plain reads
//! go to the servers, so they are what shows it.

#[derive(Default)]
pub struct Streaming {
    pub is_in_use: bool,
    /// [`Query::Streaming`](super::Query::Streaming) has been asked since the last sync.
    pub is_asked: bool,
    /// The highest index that any watch on a service has reported.
    heard_index: u64,
    /// The index of the list of services at the last heartbeat.
    expected_index: u64,
}

impl Streaming {
    pub fn restart(&mut self, names_index: u64) {
        (self.is_asked, self.heard_index, self.expected_index) = (false, names_index, names_index);
    }

    pub fn note_report(&mut self, index: u64) {
        self.heard_index = self.heard_index.max(index);
    }

    /// Called at each heartbeat. Every registration moves the list of services and wakes one watch,
    /// so a registration that no watch has reported a whole heartbeat later was missed.
    pub fn has_missed_a_registration(&mut self, names_index: u64) -> bool {
        let expected = std::mem::replace(&mut self.expected_index, names_index);
        let has_missed = self.is_in_use && self.heard_index < expected;
        self.note_report(expected);
        has_missed
    }
}
