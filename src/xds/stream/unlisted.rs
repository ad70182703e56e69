//! The clusters that a wildcard client keeps though the list lacks them, while an optional source has no data.

use foldhash::HashSet;

use crate::catalog::Text;
use crate::xds::resources::Resources;

/// There is room for the longest list so far and a stream's limit of names. So whatever a failing source takes with
/// it fits, and only names that go on coming and going can fill it. The earlier ones stay.
#[derive(Default)]
pub struct Unlisted {
    kept: HashSet<Text>,
    most_listed: usize,
}

impl Unlisted {
    /// `held` are the names that the client has, and does not ask for by name.
    pub fn update<'a>(&mut self, list: &Resources, held: impl Iterator<Item = &'a Text>, limit: usize) {
        self.most_listed = self.most_listed.max(list.by_name.len());
        let before = std::mem::take(&mut self.kept);
        if list.may_lack_some {
            let (earlier, later): (Vec<_>, Vec<_>) =
                held.filter(|name| !list.by_name.contains_key(*name)).partition(|name| before.contains(*name));
            let room = self.most_listed.saturating_add(limit);
            self.kept = earlier.into_iter().chain(later).take(room).cloned().collect();
        }
    }

    pub fn keeps(&self, name: &Text) -> bool {
        self.kept.contains(name)
    }
}
