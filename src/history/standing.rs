//! What is known of one name at some point in the record, and what it serves there.

use std::sync::LazyLock;

use super::answers::{Answer, Answers, Identity, Served, TagList};
use super::report::LOST;
use super::subject::{Name, Subject};
use crate::catalog::Text;

static SEVERAL_TAGS: LazyLock<Answer> = LazyLock::new(|| {
    Answer::Untold("its tags did more than filter the service, and history records only each tag alone".to_owned())
});

#[derive(Clone)]
pub enum Known {
    /// Lines that would tell are lost.
    Nothing,
    /// `None` if the subject does not exist.
    Holds(Option<Answers>),
}

#[derive(Clone)]
pub struct Standing<'n> {
    name: &'n Name,
    /// For each of the name's subjects, and last for `Subject::Sources`.
    pub known: Vec<Known>,
}

/// What decides which instances a name serves.
enum Basis<'s> {
    Lost,
    Absent,
    /// The position of the subject, and an answer for each tag that an instance must have.
    Subject(usize, Vec<(Option<Text>, &'s Answer)>),
}

impl<'n> Standing<'n> {
    pub fn new(name: &'n Name, known: Vec<Known>) -> Self {
        Self { name, known }
    }

    /// While this stays the same, only the instances that a line names can have come or gone.
    pub fn outline(&self) -> Option<(usize, usize)> {
        let Basis::Subject(position, answers) = self.basis() else { return None };
        Some((position, answers.iter().filter(|(tag, _)| tag.is_some()).count()))
    }

    pub fn exists(&self) -> bool {
        self.outline().is_some()
    }

    pub fn is_lost(&self) -> bool {
        self.doubt() == Some(LOST)
    }

    pub fn served(&self) -> Served {
        let basis = self.basis();
        let Basis::Subject(_, answers) = &basis else { return Served::new() };
        let candidates = answers.iter().take(1).flat_map(|(_, answer)| answer.served().keys());
        candidates.filter_map(|identity| Some((identity.clone(), basis.serves(identity)?.clone()))).collect()
    }

    /// Those of these instances that it serves.
    pub fn served_among(&self, identities: &[&Identity]) -> Served {
        let basis = self.basis();
        identities.iter().filter_map(|&identity| Some((identity.clone(), basis.serves(identity)?.clone()))).collect()
    }

    /// Why it is not known what the name served.
    pub fn doubt(&self) -> Option<&str> {
        let may_be_incomplete = match self.basis() {
            Basis::Lost => return Some(LOST),
            Basis::Absent => true,
            Basis::Subject(_, answers) => {
                if let Some(reason) = answers.iter().find_map(|(_, answer)| answer.untold()) {
                    return Some(reason);
                }
                match &answers[..] {
                    [(tag, answer)] => tag.is_some() && answer.is_empty(),
                    _ => self.served().is_empty(),
                }
            }
        };
        match self.known.last().filter(|_| may_be_incomplete)? {
            Known::Nothing => Some(LOST),
            Known::Holds(sources) => sources.as_ref()?.plain.untold(),
        }
    }

    fn basis(&self) -> Basis<'_> {
        let mut subjects = self.name.subjects.iter().zip(&self.known).enumerate();
        let is_last = |position: usize| position + 1 == self.name.subjects.len();
        let deciding = subjects.find_map(|(position, ((subject, labels), known))| match known {
            Known::Holds(Some(answers)) => Some(Basis::Subject(position, behind(answers, labels))),
            // An alias or a pinned name that no line ever spoke of is taken not to have existed.
            Known::Nothing if is_last(position) || matches!(subject, Subject::Service(_)) => Some(Basis::Lost),
            Known::Nothing | Known::Holds(None) => None,
        });
        deciding.unwrap_or(Basis::Absent)
    }
}

/// Labels that together spell a tag with dots stand for that one.
fn behind<'s>(answers: &'s Answers, labels: &[Text]) -> Vec<(Option<Text>, &'s Answer)> {
    let of_tag = |tag: Text| (answers.behind(&tag), tag);
    let tagged = match of_tag(labels.join(".").into()) {
        _ if labels.is_empty() => return vec![(None, &answers.plain)],
        one if labels.len() == 1 || !std::ptr::eq(one.0, &answers.other_tags) => vec![one],
        _ if answers.compares => return vec![(None, &SEVERAL_TAGS)],
        _ => labels.iter().cloned().map(of_tag).collect(),
    };
    tagged.into_iter().map(|(answer, tag)| (Some(tag), answer)).collect()
}

impl Basis<'_> {
    fn serves(&self, identity: &Identity) -> Option<&TagList> {
        let Self::Subject(_, answers) = self else { return None };
        let mut found = None;
        for (tag, answer) in answers {
            found = Some(answer.served().get(identity).filter(|tags| tag.as_ref().is_none_or(|tag| tags.has(tag)))?);
        }
        found
    }
}
