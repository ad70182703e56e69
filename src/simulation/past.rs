//! What names should have served at moments in a run, held against history at its end.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use super::keyway::Keyway;
use crate::history::{Changes, Direction, Instance};
use crate::key::Subject;
use crate::moment::Moment;

/// Of each name. All its moments are checked against its list of changes, which is read only once.
const MOMENTS_ASKED: usize = 4;

pub type Addresses = BTreeSet<Ipv4Addr>;

/// By name. `None` stands for "cannot tell".
#[derive(Default)]
pub struct Past(BTreeMap<&'static str, Vec<(Moment, Option<Addresses>)>>);

impl Past {
    pub fn note(&mut self, keyway: &Keyway, name: &'static str, served: Option<Addresses>) {
        let snapshot_time = Moment::from_micros(keyway.directory.catalog.load().index);
        self.0.entry(name).or_default().push((Moment::now().max(snapshot_time), served));
    }

    /// History may be unsure of a name only where that was empty, could not be told, or has several tags.
    pub fn assert_is_history_of(&self, keyway: &Keyway) {
        let (mut exact, mut all) = (0, 0);
        for (name, moments) in &self.0 {
            let key = keyway.directory.catalog.load().rules.key_of(name).unwrap();
            let has_several_tags = matches!(&key.subject, Subject::Instances { tags, .. } if tags.len() > 1);
            let changes = keyway.history.changes_of(&key, None, usize::MAX).unwrap();
            assert!(changes.changes.len() > 3, "{name} hardly changed");
            let told = replay(&changes, moments.iter().map(|(time, _)| *time));
            for (position, ((time, expected), told)) in moments.iter().zip(told).enumerate() {
                let may_be_unsure = has_several_tags || expected.as_ref().is_none_or(Addresses::is_empty);
                assert!(
                    told == *expected || (told.is_none() && may_be_unsure),
                    "{name} at {time}: {told:?}, not {expected:?}"
                );
                (exact, all) = (exact + usize::from(told == *expected), all + 1);
                if position % moments.len().div_ceil(MOMENTS_ASKED) == 0 {
                    let asked = keyway.history.served_at(&key, *time).ok();
                    assert_eq!(asked.map(|served| addresses(&served.instances)), told, "{name} at {time}");
                }
            }
        }
        assert!(exact * 10 > all * 8, "history was exact for only {exact} of {all} answers");
    }
}

fn addresses<'a>(instances: impl IntoIterator<Item = &'a Instance>) -> Addresses {
    instances.into_iter().map(|instance| instance.address.parse().unwrap()).collect()
}

/// What the list of changes says was served at each of these moments.
fn replay(history: &Changes, moments: impl Iterator<Item = Moment>) -> impl Iterator<Item = Option<Addresses>> {
    let (mut served, mut changes) = (history.before.clone(), history.changes.iter().peekable());
    moments.map(move |time| {
        while let Some(change) = changes.next_if(|change| change.time <= time) {
            let is_it = |one: &Instance| (&one.id, &one.address) == (&change.instance.id, &change.instance.address);
            let position = served.iter().position(is_it);
            match (change.change, position) {
                (Direction::Added, None) => served.push(change.instance.clone()),
                (Direction::Removed, Some(position)) => drop(served.remove(position)),
                _ => panic!("{change:?} changes nothing"),
            }
        }
        let is_in_gap = history.gaps.iter().any(|gap| gap.from <= time && time < gap.to);
        (!is_in_gap).then(|| addresses(&served))
    })
}
