//! Looks up an alias: the first of its targets that has instances, or a split among them.

use smallvec::SmallVec;

use super::joining::{Manner, Side};
use super::outcome::Worth;
use super::policy::{Choice, Matched};
use super::{Asker, Certainty, Doubt, Found, Gap, Hit, Judged, Miss, Outcome, View};

/// What the result must inherit from every target that was looked at, chosen or not.
#[derive(Default)]
struct Consulted<'a> {
    services: SmallVec<[&'a Judged; 4]>,
    certainty: Certainty,
    depends_on_zone: bool,
}

impl<'a> View<'a> {
    pub(super) fn through_alias(self, matched: &Matched<'_>, asker: Asker<'_>) -> Outcome<'a> {
        let targets = &matched.alias.targets;
        if let [_] = targets[..] {
            return self.target(matched, 0, asker);
        }
        let mut consulted = Consulted::default();
        let positions = (0..targets.len()).filter(|position| targets[*position].weight > 0);
        let outcomes = positions.map(|position| {
            let outcome = self.target(matched, position, asker);
            consulted.note(&outcome);
            (outcome, targets[position].weight)
        });
        let mut outcome = match matched.alias.choice {
            Choice::First => first_with_instances(outcomes.map(|(outcome, _)| outcome)),
            Choice::Split => split(outcomes),
        };
        consulted.pass_on(&mut outcome);
        outcome
    }

    fn target(self, matched: &Matched<'_>, position: usize, asker: Asker<'_>) -> Outcome<'a> {
        match matched.with_key(position, |key| self.lookup_unaliased(key, asker)) {
            // Consul's DNS would be asked for the alias, which it does not know.
            Some(Err(Gap::NeedsRelay)) => {
                Err(Doubt::Fetch("only Consul's own DNS knows a target of this alias").into())
            }
            Some(outcome) => outcome,
            None => Err(NOTHING),
        }
    }
}

const NOTHING: Gap<'static> = Gap::Unknown(Miss::Service, Certainty::Sure);

/// Instances that are served only for want of better count once the later targets have none.
fn first_with_instances<'a>(outcomes: impl Iterator<Item = Outcome<'a>>) -> Outcome<'a> {
    let mut best = Err(NOTHING);
    for outcome in outcomes {
        let worth = Worth::of_hit(&outcome);
        if worth > Worth::of_hit(&best) {
            best = outcome;
        }
        if matches!(worth, Worth::Final | Worth::CannotTell) {
            break;
        }
    }
    best
}

fn split<'a>(outcomes: impl Iterator<Item = (Outcome<'a>, u32)>) -> Outcome<'a> {
    let mut sides = Vec::new();
    let mut otherwise = Err(NOTHING);
    for (outcome, weight) in outcomes {
        match (Worth::of_hit(&outcome), outcome) {
            (Worth::Final | Worth::Failing, Ok(Hit::Instances(found))) => sides.push(Side { found, weight }),
            (Worth::Final | Worth::CannotTell, outcome) => return outcome,
            (Worth::Empty, outcome) if otherwise.is_err() => otherwise = outcome,
            _ => {}
        }
    }
    if sides.iter().any(|side| side.found.tally().healthy > 0) {
        sides.retain(|side| side.found.tally().healthy > 0);
    }
    Found::joined(sides, Manner::Split).map_or(otherwise, |found| Ok(Hit::Instances(found)))
}

impl<'a> Consulted<'a> {
    fn note(&mut self, outcome: &Outcome<'a>) {
        let certainty = match outcome {
            Ok(Hit::Instances(found)) => {
                self.services.extend(found.consulted());
                self.depends_on_zone |= found.depends_on_zone;
                found.certainty
            }
            Ok(Hit::Node(found)) => found.certainty,
            Ok(Hit::Addr(_) | Hit::Folder(_)) => Certainty::Sure,
            Err(Gap::Unknown(_, certainty)) => *certainty,
            Err(_) => Certainty::STALE_FETCH,
        };
        self.certainty = self.certainty.and(certainty);
    }

    fn pass_on(self, outcome: &mut Outcome<'a>) {
        match outcome {
            Ok(Hit::Instances(found)) => {
                found.note_tried(self.services);
                (found.certainty, found.depends_on_zone) = (self.certainty, self.depends_on_zone)
            }
            Ok(Hit::Node(found)) => found.certainty = self.certainty,
            Err(Gap::Unknown(_, certainty)) => *certainty = self.certainty,
            Ok(Hit::Addr(_) | Hit::Folder(_)) | Err(_) => {}
        }
    }
}
